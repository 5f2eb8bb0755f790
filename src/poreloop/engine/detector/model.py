"""The one model of the open pore: what would flow now if the pore were empty, and why that has changed."""

import math
from collections import deque
from typing import Literal, NamedTuple

import numpy as np

from poreloop.engine.detector.frames import FRAME, NEVER, Record, fields_of
from poreloop.engine.detector.levels import Level, LevelFit, fit_level, is_doubled
from poreloop.engine.detector.open_level import NOISE_MEMORY, PORE, renew_thresholds
from poreloop.engine.detector.past import PastLevels
from poreloop.engine.detector.pulses import Pulses
from poreloop.engine.detector.trace import Trace
from poreloop.engine.detector.tuning import T
from poreloop.engine.detector.voltages import Expected, Voltages
from poreloop.engine.detector_settings import DetectorSettings

_Fields = fields_of(PORE)

Why = Literal["gain", "second-pore", "molecule", "return", "baseline"]
"""`molecule`: the level before was a blockade. `return`: the level from before a rise is back."""

Trust = Literal["confirmed", "unconfirmed", "toggling"]
"""Of the level before a rise: an event has been seen on it, none has, or it switched as a molecule does."""


class LevelChange(NamedTuple):
    """The open current changed with no change of voltage. Currents are signed."""

    sample: int
    before_pa: float
    after_pa: float
    why: Why


def set_level(p: Record, level: Level) -> None:
    p.polarity, p.open, p.settled = level.polarity, level.pa, level.pa
    p.variance[:], p.noise[:] = level.variances.tolist(), np.sqrt(level.variances).tolist()
    p.roughness, p.step_pa, p.measurements, p.top = level.roughness, level.step_pa, level.measurements, 0.0


def view_of(record: np.ndarray) -> Record:
    return _Fields.from_buffer(record.data)


class PoreModel:
    def __init__(self, trace: Trace, bias_mv: float | None, settings: DetectorSettings) -> None:
        self._trace = trace
        self.record = np.zeros(1, PORE)
        self.state = p = view_of(self.record)
        p.second, p.memory = trace.rate_hz, trace.samples(T.level_memory_s, 512)
        p.direction = self.direction = {"enhancement": -1, "both": 0}.get(settings.direction or "", 1)
        self.direction_told = bool(settings.direction or settings.open_pa)
        p.min_depth, p.lowest = settings.min_depth or 0.0, T.reversed_share
        p.threshold_pa, p.threshold_sd = settings.threshold_pa or 0.0, settings.threshold_sd or 0.0
        self.first_look = trace.samples(T.first_look_s, 2048)
        self.step_look = trace.samples(T.step_look_s, 1024)
        self._fixed_pa = settings.open_pa
        self._fixed_mv: list[float | None] = []  # the one voltage that it holds for, once that is met

        self.known = False  # whether `state` holds the level of the present voltage
        self.has_pore: bool | None = None  # at the last voltage that could tell
        self._changes: deque[LevelChange] = deque(maxlen=16)
        self.voltages, self.past, self.pulses = Voltages(), PastLevels(), Pulses()
        self.used_pa = 0.0  # the level as it was last learnt or predicted, before it was followed
        self._used_at: tuple[float | None, float] | None = None  # its voltage and polarity
        self._former_until = 0
        self._least_roughness = math.inf  # at this voltage and gain
        self._capacitance_error = math.inf  # a variance
        self._frames_at_use = self._frames_at_change = 0
        self.set_bias(bias_mv, 0)

    # The present level.

    @property
    def level(self) -> Level:
        p = self.state
        return Level(
            p.polarity, min(p.settled, p.open), np.array(p.variance[:]), p.roughness, p.step_pa, p.measurements
        )

    def open_at(self, sample: int) -> float:
        """The size of the open current, also on a ramp."""
        p = self.state
        return p.open + p.ramp_pa * (sample - p.ramp_at)

    def fit(self, start: int, stop: int, polarity: float) -> LevelFit:
        return fit_level(self._trace.read(start, stop), polarity, self.direction)

    def use(self, level: Level, at: int, doubt: float = 0.0) -> None:
        """Predict this level from a sample on."""
        p = self.state
        self._carry_past(level, self.voltages.mv)
        self._least_roughness = min(self._least_roughness, level.roughness)
        p.fixed = self.is_fixed(level.polarity)
        set_level(p, level._replace(pa=abs(self._fixed_pa or 0.0)) if p.fixed else level)
        p.doubt, p.unsure_since, p.brief_upset, p.before_pulse = doubt, -NEVER, 0, 0.0
        p.far_rail = min(level.polarity * rail_pa for rail_pa in self._trace.rails_pa)
        self.known = self.has_pore = True
        self._frames_at_use = p.frames
        renew_thresholds(self.record, at)

    def _carry_past(self, level: Level, mv: float | None) -> None:
        """What was past at one voltage is past at the next, in proportion."""
        if self._used_at and self._used_at != (mv, level.polarity):
            self.past.scale(level.pa / self.used_pa)
            self._least_roughness = math.inf
        self._used_at, self.used_pa = (mv, level.polarity), level.pa
        self.past.forget("pores", level.pa / T.beside_ratio)
        self.state.former = max(self.past.of("pores"), default=0.0)

    def follow_tail(self, size_pa: float, stepped_at: int, brief: bool, before_pulse_pa: float) -> None:
        """The pore is open at this current, which has yet to settle at the predicted one."""
        p = self.state
        if not p.fixed:
            p.settled, p.open = min(size_pa, p.open), size_pa
        p.unsure_since, p.brief_upset, p.before_pulse = stepped_at, brief, before_pulse_pa
        p.doubt = T.ramp_doubt if p.ramp_mv else 0.0

    def is_fixed(self, polarity: float) -> bool:
        """Whether the user has given the open current: it holds for the first voltage with a current of its sign."""
        if not self._fixed_pa or self._fixed_pa * polarity < 0:
            return False
        self._fixed_mv = self._fixed_mv or [self.voltages.mv]
        return self._fixed_mv == [self.voltages.mv]

    @property
    def is_calm(self) -> bool:
        """Whether the slow noise is known, and leaves no room for hum that would matter."""
        p = self.state
        most = (T.least_hum_sd * p.noise[0]) ** 2 / 2
        return p.wander_measurements > NOISE_MEMORY and p.wander * p.open**2 < most  # for speed

    # Changes of level.

    def change_to(self, level: Level, at: int, trust: Trust = "confirmed", pulsed: bool = False) -> Why:
        """Say why the open level has changed, and keep the one before. `pulsed` says that this has followed a pulse."""
        before = self.level
        if is_doubled(level.pa, self.used_pa):  # two pores, with a molecule in one, may have passed for a tail
            before = before._replace(pa=min(before.pa, self.used_pa))
        ratio, why = level.pa / before.pa, self._explain(before, level, at, trust, pulsed)
        if why == "gain":
            self.rescale(ratio)
        elif why != "baseline" or ratio < 1 / T.least_second_pore:
            self.voltages.share_change(before.pa, ratio)
            if why in ("second-pore", "return"):
                self.pulses.scale(ratio)
            else:
                self.pulses.forget()
        self.voltages.keep(level)
        self._carry_past(level, self.voltages.mv)
        self._frames_at_change = self.state.frames
        if self._is_established(before, at):
            self._changes.append(LevelChange(at, before.polarity * before.pa, level.polarity * level.pa, why))
        return why

    def _explain(self, before: Level, level: Level, at: int, trust: Trust, pulsed: bool) -> Why:
        """The likeliest cause of a change. It also says what the level before is now taken for."""
        past, ratio, former = self.past, level.pa / before.pa, self.state.former
        if self.is_gain_change(level):
            return "gain"
        if past.has("pores", level.pa) or past.has("unproven", level.pa):
            past.forget("higher")
            return "return"
        if ratio < 1 / T.least_second_pore:
            if not (former or abs(ratio - 0.5) < T.half_ratio):  # or a pore has left
                past.note("higher", before.pa)
            return "baseline"
        with_every_pulse = pulsed and self.pulses.raised and not former  # as no second pore comes
        if with_every_pulse or past.has("higher", level.pa):
            past.note("molecule", before.pa)
            past.forget("higher")
            return "molecule"
        seen_s = (self.state.frames - self._frames_at_change) * FRAME / self._trace.rate_hz
        lone_pore = is_doubled(level.pa, before.pa) and seen_s > T.lone_pore_s
        doubted = trust == "unconfirmed" or (pulsed and not self._is_established(before, at))
        if trust == "toggling" or (doubted and not lone_pore):
            past.note("unproven", before.pa)
            return "molecule"
        if ratio < T.least_second_pore:
            return "baseline"
        past.note("pores", before.pa)
        self._former_until, self.pulses.raised = at + round(T.former_s * self._trace.rate_hz), pulsed
        return "second-pore"

    def is_gain_change(self, level: Level) -> bool:
        """Whether the noise has changed as the current has, as only a knob makes it.

        It may have done so earlier: at twice the gain, a molecule at half passes for the open pore.
        """
        ratio = level.pa / self.level.pa
        if 1 / T.gain_step < ratio < T.gain_step:
            return False
        before = (self.state.roughness, self._least_roughness)
        return any(ratio * T.gain_noise < math.sqrt(level.roughness / each) < ratio / T.gain_noise for each in before)

    def _is_established(self, level: Level, now: int) -> bool:
        """Whether a change of the level is news. One that is faint, or hardly seen, may just have been wrong."""
        held = self.voltages.held(now)
        return held > T.lone_pore_s * self._trace.rate_hz and level.pa > T.knob_bias_sd * level.noise_pa

    def take_changes(self) -> list[LevelChange]:
        """Those since the last call."""
        changes = list(self._changes)
        self._changes.clear()
        return changes

    def age(self, now: int) -> None:
        """A second pore that has stayed for minutes is no longer expected to leave."""
        if now > self._former_until:
            self.past.forget("pores")
            self.state.former = 0.0

    def rescale(self, factor: float) -> None:
        """The gain has changed."""
        for part in (self.voltages, self.past, self.pulses):
            part.scale(factor)
        self.used_pa, self._least_roughness = self.used_pa * factor, math.inf

    # Voltages.

    def set_bias(self, mv: float | None, now: int) -> None:
        self.voltages.set(mv, now)
        self.state.mv = math.nan if mv is None else mv

    def remember(self) -> None:
        """Keep the present level for this voltage, unless it has only been predicted, or glimpsed on a tail."""
        p = self.state
        seen = p.unsure_since == -NEVER or (p.frames - self._frames_at_use) * FRAME > p.memory / 2
        if seen and not (p.doubt or p.ramp_mv):
            self.voltages.keep(self.level)

    def keep_emptied(self, pulse_mv: float | None, pa: float) -> None:
        """A pulse that ended at this current has left the pore open."""
        self.pulses.keep_emptied(pulse_mv, pa)
        self.pulses.raised &= self.state.former > 0

    @property
    def conductance_ns(self) -> float:
        p = self.state
        if self.known and abs(p.mv) > 0:
            return abs((p.polarity * p.open - self.voltages.zero_pa) / p.mv)
        return self.voltages.last_conductance_ns

    # Ramps.

    def start_ramp(self, at: int, samples: int, from_mv: float, to_mv: float) -> Expected | None:
        """Predict the open current along a ramp that keeps its sign. The trace then shows it as that of the far end."""
        far_mv = max(from_mv, to_mv, key=abs)
        if not (expected := self.voltages.expected_either(far_mv)):
            return None
        level, p = expected.level, self.state
        near = self.voltages.expected(level.polarity, min(from_mv, to_mv, key=abs))
        gained_pa = level.pa - (near.level.pa if near else level.polarity * self.voltages.zero_pa)
        p.mv, p.ramp_at = far_mv, at + samples * (far_mv == to_mv)
        p.ramp_mv, p.ramp_pa = (to_mv - from_mv) / samples, gained_pa / samples * (1 if far_mv == to_mv else -1)
        self._carry_past(level, None)
        p.open, p.polarity = level.pa, level.polarity
        self.take_off_ramp(0.0)
        return Expected(level, T.guess_doubt)

    def take_off_ramp(self, charging_pa: float) -> None:
        p = self.state
        self._trace.set_line(p.ramp_at, charging_pa, p.polarity * p.ramp_pa)

    def end_ramp(self) -> None:
        self.state.ramp_mv = self.state.ramp_pa = 0.0
        self._trace.set_line(0, 0.0, 0.0)

    def charging_pa(self, measured_pa: float, error_pa: float) -> float:
        """The size of the current that charges the membrane on this ramp, from this measurement and earlier ones."""
        p = self.state
        v_per_s = p.ramp_mv * math.copysign(self._trace.rate_hz / 1000, p.mv)
        off, error = measured_pa / v_per_s - p.capacitance_pf, (error_pa / v_per_s) ** 2 + 1e-12
        if self._capacitance_error == math.inf:
            p.capacitance_pf, self._capacitance_error = measured_pa / v_per_s, error
        elif off * off < T.return_sd**2 * (self._capacitance_error + error):
            gain = self._capacitance_error / (self._capacitance_error + error)
            p.capacitance_pf += gain * off
            self._capacitance_error *= 1 - 0.9 * gain  # a membrane thins, so no measurement is final
        else:  # the molecule left unseen, either this time or when the first was measured
            self._capacitance_error = 4 * self._capacitance_error + error / 4
        p.capacitance_pf = max(p.capacitance_pf, 0.0)
        return p.capacitance_pf * v_per_s
