"""The one gate that every voltage passes."""

import math
from collections import deque
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from poreloop.drivers.rig import Pulse, Rig, Stamp
from poreloop.errors import PoreloopError
from poreloop.units import Seconds

_CAP_MV = {"bilayer": 200.0, "sin": 500.0}
_LONGEST_RAMP_S = 3600.0
_REMEMBERED_VOLTAGES = 1000  # far more than can be on their way through a rig


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    """The gate refuses any voltage past these limits. They are not a membrane's breakdown voltages."""

    membrane: Literal["bilayer", "sin"] = "bilayer"
    """A bilayer caps every voltage at ±200 mV, and silicon nitride at ±500 mV."""
    cap_mv: Annotated[float, Meta(gt=0, le=10_000)] | None = None
    """A cap of your own, in place of the membrane's."""
    max_pulse: Seconds = Seconds(0.1)
    """The longest pulse."""
    max_ejections_per_s: Annotated[int, Meta(ge=1, le=1000)] = 20
    """The most pulses of any kind in any one second."""
    max_reversals_per_s: Annotated[int, Meta(ge=1, le=1000)] = 50
    """The most steps and ramps against the bias that a program may make in any one second."""
    hang_after: Seconds | None = None
    """The loop counts as hung once it has been silent for this long, beyond one block. By default 300 ms on real
    hardware, and otherwise 5 s.
    """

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
    """Refuses what is past the limits, and never clamps. Rates are counted in samples, so they hold unpaced too.

    Its voltages are the membrane's. The rig gets each with the offset added, and the cap holds for both.
    """

    def __init__(self, rig: Rig, limits: Limits) -> None:
        self.limits = replace(limits, cap_mv=min(limits.highest_mv, rig.reach_mv))
        self.bias_mv = rig.source.bias_mv  # the user's; None where a recording does not say
        self.output_mv = self.bias_mv  # the last that the rig confirmed, which a program may have chosen
        self.offset_mv = 0.0
        self.zeroed = False
        self.resume_mv: float | None = None  # the bias before 0 V was latched
        self.pulse_stop = 0  # of the latest pulse
        self._rig = rig
        self._loaded: Pulse | None = None
        self._ramp = (0, 0, 0.0)  # the latest one's start, stop and first voltage
        self._pulses: deque[int] = deque(maxlen=limits.max_ejections_per_s)
        self._reversals: deque[int] = deque()
        self._asked_mv: dict[float, float] = {}  # by what the rig was given

    @property
    def headroom_mv(self) -> float:
        """The largest size that passes at both polarities."""
        cap_mv = self.limits.highest_mv
        return math.nextafter(cap_mv - abs(self.offset_mv), 0) if self.offset_mv else cap_mv

    @property
    def reversals_left(self) -> int:
        while self._reversals and self._rig.acquired - self._reversals[0] > self._rig.source.rate_hz:
            self._reversals.popleft()
        return self.limits.max_reversals_per_s - len(self._reversals)

    @property
    def ramping(self) -> bool:
        return self._rig.acquired < self._ramp[1]

    def check_unlatched(self) -> None:
        if self.zeroed:
            raise PoreloopError("0 V is latched. Only `poreloop ctl resume`, or the monitor's Resume, lifts that.")

    def check_voltage(self, mv: float, offset_mv: float | None = None) -> None:
        self.limits.check_voltage(mv)
        offset_mv = self.offset_mv if offset_mv is None else offset_mv
        if not abs(mv + offset_mv) <= self.limits.highest_mv:
            raise PoreloopError(
                f"{mv:g} mV with an offset of {offset_mv:g} mV is refused: "
                f"the cap is ±{self.limits.highest_mv:g} mV (see [limits])."
            )

    def set_bias(self, mv: float, *, apply: bool = True) -> Stamp:
        """Take this as the bias. Without `apply`, the output goes there only when a program lets go of it."""
        self.check_unlatched()
        self._check_step(mv)
        stamp = self._hold(mv) if apply else Stamp(self._rig.acquired)
        self.bias_mv = mv
        return stamp

    def set_offset(self, offset_mv: float) -> None:
        self.check_unlatched()
        self._check_step(self.output_mv or 0.0)
        for mv in (0.0, self.bias_mv, self.output_mv):
            self.check_voltage(mv or 0.0, offset_mv)
        self._count_reversal((self.output_mv or 0.0) + offset_mv)
        self.offset_mv, self._loaded = offset_mv, None
        self._hold(self.output_mv or 0.0)

    def step(self, mv: float, ramp_s: float | None = None) -> Stamp:
        """Hold a program's voltage, at once or after a ramp. A line between two that pass is inside the cap."""
        self.check_unlatched()
        self._check_step(mv)
        now = self._rig.acquired
        if ramp_s and not (ramp_s <= _LONGEST_RAMP_S and hasattr(self._rig, "ramp")):
            raise PoreloopError(f"A ramp needs a rig that can play one, and lasts at most {_LONGEST_RAMP_S:g} s.")
        self._count_reversal(mv)
        if mv == self.output_mv and not self.ramping:
            return Stamp(now)
        if not ramp_s:
            return self._hold(mv)
        from_mv = self.voltage_at(now)
        stamp = self._rig.ramp(self._for_rig(mv), ramp_s)
        self._ramp = (stamp.sample, stamp.sample + max(1, round(ramp_s * self._rig.source.rate_hz)), from_mv)
        self.output_mv = mv
        return stamp

    def halt_ramp(self) -> None:
        if self.ramping:
            self._hold(self.voltage_at(self._rig.acquired))

    def return_to_bias(self) -> None:
        if not self.zeroed and (self.output_mv != self.bias_mv or self.ramping):
            self._hold(self.bias_mv or 0.0)

    def voltage_at(self, sample: int) -> float:
        """The latest step's voltage, or the latest ramp's at that sample."""
        (start, stop, from_mv), to_mv = self._ramp, self.output_mv or 0.0
        return to_mv if sample >= stop else from_mv + (to_mv - from_mv) * max(sample - start, 0) / (stop - start)

    def without_offset(self, rig_mv: float) -> float:
        """The voltage that was asked for, where the rig reports this one."""
        return self._asked_mv.get(rig_mv, rig_mv - self.offset_mv)

    def zero(self) -> Stamp:
        """Latch 0 V, with no offset and all pulses off."""
        if not self.zeroed:
            self.zeroed, self.resume_mv = True, self.bias_mv
        stamp = self._hold(0.0)
        self.bias_mv = self.output_mv
        return stamp

    def resume(self, mv: float | None = None) -> None:
        """Lift the latch, and return to the bias or go to another. Only a user's word may lead here."""
        if not self.zeroed:
            raise PoreloopError("0 V is not latched, so there is nothing to resume.")
        adjusting = self._rig.adjustable or mv is not None
        mv = (self.resume_mv or 0.0) if mv is None else mv
        if adjusting:
            self._check_step(mv)
        self.zeroed, self.resume_mv = False, None
        if adjusting:
            self.set_bias(mv)

    def load(self, pulse: Pulse) -> None:
        """Get a pulse ready ahead of its need. Not while one is playing."""
        if pulse != self._loaded:
            self.limits.check_pulse(pulse)
            self.check_voltage(pulse.mv)
            self._loaded = None  # a load that fails half-way leaves nothing that can be trusted
            self._rig.load_pulse(pulse._replace(mv=pulse.mv + self.offset_mv))
            self._loaded = pulse

    def hindrance(self) -> str | None:
        """Why no pulse may be played now, if none may."""
        if self.zeroed:
            return "0 V is latched"
        if self.bias_mv == 0 and self.output_mv == 0:
            return "the bias is 0 mV"
        now = self._rig.acquired
        if now < self.pulse_stop:
            return "a pulse is under way"
        if self.ramping:
            return "a ramp is under way"
        if len(self._pulses) == self._pulses.maxlen and now - self._pulses[0] <= self._rig.source.rate_hz:
            return f"the limit of {self.limits.max_ejections_per_s} pulses a second"
        return None

    def eject(self, pulse: Pulse) -> Stamp:
        if reason := self.hindrance():
            raise PoreloopError(f"No pulse: {reason}.")
        self.load(pulse)
        stamp = self._rig.eject()
        self._for_rig(pulse.mv)
        start = stamp.sample + stamp.uncertainty
        self.pulse_stop = start + pulse.samples(self._rig.source.rate_hz)
        self._pulses.append(start)
        return stamp

    def _count_reversal(self, mv: float) -> None:
        sign = self.bias_mv or 1.0
        if mv * sign < 0 <= (self.output_mv or 0.0) * sign:
            if not self.reversals_left:
                most = self.limits.max_reversals_per_s
                raise PoreloopError(f"{mv:g} mV is refused: the limit is {most} reversals a second (see [limits]).")
            self._reversals.append(self._rig.acquired)

    def _check_step(self, mv: float) -> None:
        self.check_voltage(mv)
        if not self._rig.adjustable:
            raise PoreloopError("The bias of a recording cannot be changed.")
        if mv and self._rig.objection:
            raise PoreloopError(self._rig.objection)

    def _for_rig(self, mv: float) -> float:
        rig_mv = mv if self.zeroed else mv + self.offset_mv
        if len(self._asked_mv) > _REMEMBERED_VOLTAGES:
            del self._asked_mv[next(iter(self._asked_mv))]
        self._asked_mv[rig_mv] = mv
        return rig_mv

    def _hold(self, mv: float) -> Stamp:
        stamp = self._rig.set_bias(self._for_rig(mv))
        self.pulse_stop = min(self.pulse_stop, stamp.sample)
        self._ramp = (0, 0, 0.0)
        if self._rig.adjustable:
            self.output_mv = mv
        return stamp
