"""The one gate that every voltage passes."""

from collections import deque
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from poreloop.drivers.rig import Pulse, Rig, Stamp
from poreloop.errors import PoreloopError
from poreloop.units import Seconds

_CAP_MV = {"bilayer": 200.0, "sin": 500.0}


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    membrane: Literal["bilayer", "sin"] = "bilayer"
    cap_mv: Annotated[float, Meta(gt=0, le=10_000)] | None = None  # by default, the membrane's
    max_pulse: Seconds = Seconds(0.1)
    max_ejections_per_s: Annotated[int, Meta(ge=1, le=1000)] = 20  # pulses of any kind
    hang_after: Seconds | None = None  # silence after which the supervisor ends the loop

    @property
    def highest_mv(self) -> float:
        return self.cap_mv or _CAP_MV[self.membrane]

    def check_voltage(self, mv: float) -> None:
        if not abs(mv) <= self.highest_mv:  # written so that NaN fails too
            raise PoreloopError(f"{mv:g} mV is refused: the cap is ±{self.highest_mv:g} mV (see [limits]).")

    def check_pulse(self, pulse: Pulse) -> None:
        self.check_voltage(pulse.mv)
        if not 0 < pulse.duration_s <= self.max_pulse:
            raise PoreloopError(
                f"A pulse of {pulse.duration_s * 1000:g} ms is refused: "
                f"it must last more than 0 and at most {self.max_pulse * 1000:g} ms (see [limits])."
            )


class Gate:
    """Refuses what is past the limits, and never clamps. Rates are counted in samples, so they hold unpaced too."""

    def __init__(self, rig: Rig, limits: Limits) -> None:
        self.limits = replace(limits, cap_mv=min(limits.highest_mv, rig.reach_mv))
        self.bias_mv = rig.source.bias_mv  # the last that the rig confirmed; None where a recording does not say
        self.zeroed = False
        self.resume_mv: float | None = None  # the bias before 0 V was latched
        self.pulse_start = self.pulse_stop = 0  # of the latest pulse
        self._rig = rig
        self._loaded: Pulse | None = None
        self._recent: deque[int] = deque(maxlen=limits.max_ejections_per_s)

    def set_bias(self, mv: float) -> Stamp:
        self.check_unlatched()
        return self._apply_bias(mv)

    def check_unlatched(self) -> None:
        if self.zeroed:
            raise PoreloopError("0 V is latched. Only `poreloop ctl resume`, or the monitor's Resume, lifts that.")

    def resume(self, mv: float | None = None) -> None:
        """Lift the latch, and return to the bias or go to another. Only a user's word may lead here."""
        if not self.zeroed:
            raise PoreloopError("0 V is not latched, so there is nothing to resume.")
        if self._rig.adjustable or mv is not None:
            self._apply_bias((self.resume_mv or 0.0) if mv is None else mv)
        self.zeroed, self.resume_mv = False, None

    def _apply_bias(self, mv: float) -> Stamp:
        self.limits.check_voltage(mv)
        if not self._rig.adjustable:
            raise PoreloopError("The bias of a recording cannot be changed.")
        if mv and self._rig.objection:
            raise PoreloopError(self._rig.objection)
        return self._hold(mv)

    def zero(self) -> Stamp:
        """Latch 0 V, with all pulses off."""
        if not self.zeroed:
            self.zeroed, self.resume_mv = True, self.bias_mv
        return self._hold(0.0)

    def load(self, pulse: Pulse) -> None:
        """Get a pulse ready ahead of its need. Not while one is playing."""
        if pulse != self._loaded:
            self.limits.check_pulse(pulse)
            self._loaded = None  # a load that fails half-way leaves nothing that can be trusted
            self._rig.load_pulse(pulse)
            self._loaded = pulse

    def hindrance(self) -> str | None:
        """Why no pulse may be played now, if none may."""
        if self.zeroed:
            return "0 V is latched"
        if self.bias_mv == 0:
            return "the bias is 0 mV"
        now = self._rig.acquired
        if now < self.pulse_stop:
            return "a pulse is under way"
        if len(self._recent) == self._recent.maxlen and now - self._recent[0] <= self._rig.source.rate_hz:
            return f"the limit of {self.limits.max_ejections_per_s} pulses a second"
        return None

    def eject(self, pulse: Pulse) -> Stamp:
        if reason := self.hindrance():
            raise PoreloopError(f"No pulse: {reason}.")
        self.load(pulse)
        stamp = self._rig.eject()
        self.pulse_start = stamp.sample + stamp.uncertainty
        self.pulse_stop = self.pulse_start + pulse.samples(self._rig.source.rate_hz)
        self._recent.append(self.pulse_start)
        return stamp

    def _hold(self, mv: float) -> Stamp:
        stamp = self._rig.set_bias(mv)
        self.pulse_stop = min(self.pulse_stop, stamp.sample)
        if self._rig.adjustable:
            self.bias_mv = mv
        return stamp
