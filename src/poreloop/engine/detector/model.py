"""The one model of the open pore: what would flow now if the pore were empty, and why that has changed."""

import math
from collections import Counter, deque
from typing import Literal, NamedTuple

import numpy as np

from poreloop.engine.detector.frames import FRAME, NEVER, Record, fields_of
from poreloop.engine.detector.levels import Level, LevelFit, fit_level
from poreloop.engine.detector.open_level import FRESH_MEASUREMENTS, NOISE_MEMORY, PORE, renew_thresholds
from poreloop.engine.detector.past import PastLevels
from poreloop.engine.detector.trace import Trace
from poreloop.engine.detector.tuning import T
from poreloop.engine.detector_settings import DetectorSettings

_MOST_VOLTAGES = 1000
_Fields = fields_of(PORE)

Why = Literal["gain", "second-pore", "molecule", "return", "baseline"]
"""`molecule`: the level before was a blockade. `return`: the level from before a rise is back."""


class LevelChange(NamedTuple):
    """The open current changed with no change of voltage. Currents are signed."""

    sample: int
    before_pa: float
    after_pa: float
    why: Why


class Expected(NamedTuple):
    level: Level
    doubt: float  # the share by which it may be too high; 0 if it has been seen at this voltage


def is_doubled(size_pa: float, single_pa: float) -> bool:
    return T.gain_step * single_pa < size_pa < T.most_second_pore * single_pa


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
        self._lately = (0, 0.0)  # a sample, and the open level then; 0 after a change that is explained
        self.past = PastLevels()
        self._past_at: tuple[float | None, float] | None = None  # the voltage and polarity of its sizes
        self._former_until = 0
        self._least_roughness = math.inf  # at this voltage, since the last change of level
        self._rose_in_pulse = False  # and no pulse since has left the level as it was before that
        self._pulsed = (0.0, -1, 0)  # a level that pulses have left as it was, since when, and how many
        self._levels: dict[tuple[float | None, float], Level] = {}
        self._quiet: dict[float | None, Level] = {}  # what was seen where no pore current flowed
        self._emptied_pa: dict[float | None, float] = {}  # at the end of a pulse that opened the pore
        self.used_pa = 0.0  # the level as it was last predicted, before it was followed
        self._zero_pa = 0.0  # at 0 mV
        self._capacitance_error = math.inf  # a variance
        self.bias_mv = bias_mv
        self._held: Counter[float | None] = Counter()  # samples at each voltage, up to `bias_since`
        self.bias_since = self._frames_at_use = self._frames_at_change = 0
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
        self._carry_past(level, self.bias_mv)
        self._least_roughness = min(self._least_roughness, level.roughness)
        p.fixed = self.is_fixed(level.polarity)
        set_level(p, level._replace(pa=abs(self._fixed_pa or 0.0)) if p.fixed else level)
        p.doubt, p.unsure_since, p.brief_upset, p.before_pulse = doubt, -NEVER, 0, 0.0
        p.far_rail, p.rail = sorted(level.polarity * rail_pa for rail_pa in self._trace.rails_pa)
        self.known = self.has_pore = True
        self._frames_at_use, self.used_pa = p.frames, p.open
        renew_thresholds(self.record, at)

    def _carry_past(self, level: Level, mv: float | None) -> None:
        """What was past at one voltage is past at the next, in proportion."""
        if self._past_at and self._past_at != (mv, level.polarity):
            self.past.scale(level.pa / self.level.pa)
            self._least_roughness = math.inf
        self._past_at = (mv, level.polarity)
        self._expect_fewer_pores(level)

    def _expect_fewer_pores(self, level: Level) -> None:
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
        if not self._fixed_pa or self._fixed_pa * polarity < 0 or self.state.ramp_mv:
            return False
        self._fixed_mv = self._fixed_mv or [self.bias_mv]
        return self._fixed_mv == [self.bias_mv]

    @property
    def is_calm(self) -> bool:
        """Whether the slow noise is known, and leaves no room for hum that would matter."""
        p = self.state
        return p.wander_measurements > NOISE_MEMORY and p.wander * p.open**2 < (T.least_hum_sd * p.noise[0]) ** 2 / 2

    def lower_noise(self, fit: LevelFit, at: int) -> None:
        """Part of what was taken for noise is gone."""
        p, level = self.state, fit.level
        variances = np.array(p.variance[:])
        if fit.is_sound and level.pa < (1 + T.known_doubt) * p.open:  # and not on a transient
            variances = np.minimum(level.variances, variances)
        p.variance[:], p.noise[:] = variances.tolist(), np.sqrt(variances).tolist()
        p.measurements, p.wander = min(p.measurements, level.measurements), 0.0
        renew_thresholds(self.record, at)

    # Changes of level.

    def change_to(
        self, level: Level, at: int, was_a_molecule: bool = False, beside: bool = False, pulsed: bool = False, toggled: bool = False
    ) -> Why:
        """Say why the open level has changed, and keep the level before a rise, in case that comes back.

        `beside` says that a molecule has hidden the level before, which is no reason to doubt it. `pulsed` says that
        the new level has followed a pulse.
        """
        before, past = self.level, self.past
        if is_doubled(level.pa, self.used_pa):  # two pores, with a molecule in one, may have passed for a tail
            before = before._replace(pa=min(before.pa, self.used_pa))
        ratio = level.pa / before.pa if before.pa else 1.0
        risen = ratio >= T.least_second_pore and self.direction > 0
        seen = (self.state.frames - self._frames_at_change) * FRAME
        unproven = seen < self.step_look or (pulsed and not self._is_established(before, at))
        was_a_molecule |= unproven and ratio >= T.least_second_pore and not (self.state.former or beside)
        was_a_molecule &= not (is_doubled(level.pa, before.pa) and seen > T.lone_pore_s * self._trace.rate_hz and not toggled)
        why: Why = "baseline"
        if self.is_gain_change(level):
            why, self._least_roughness = "gain", level.roughness
            past.scale(ratio)
        elif self.is_return(level, at) or past.has("unproven", level.pa):
            why = "return"
        elif past.has("higher", level.pa) or (risen and pulsed and self._rose_in_pulse and not self.state.former):
            why = "molecule"  # no second pore comes with every pulse
            past.note("molecule", before.pa)
            past.forget("higher")
        elif was_a_molecule:
            why = "molecule"
            past.note("unproven", before.pa)
        elif risen:
            why, self._former_until = "second-pore", at + round(T.former_s * self._trace.rate_hz)
            past.note("pores", before.pa)
        elif ratio < 1 / T.least_second_pore:
            self._emptied_pa.clear()
            if not (self.state.former or abs(ratio - 0.5) < T.half_ratio):  # or one of two pores left
                past.note("higher", before.pa)
        self._expect_fewer_pores(level)
        self._rose_in_pulse = pulsed if why == "second-pore" else self._rose_in_pulse and why == "return"
        self._lately, self._frames_at_change = (at, 0.0), -NEVER if why == "return" else self.state.frames
        if self._is_established(before, at):
            self._changes.append(LevelChange(at, before.polarity * before.pa, level.polarity * level.pa, why))
        if why == "gain":
            self._levels = {key: seen.scaled(ratio) for key, seen in self._levels.items()}
        elif why != 'baseline' or abs(math.log(ratio)) > math.log(T.least_second_pore):
            self._share_change(before.pa, ratio)
        self._emptied_pa = {mv: pa * ratio for mv, pa in self._emptied_pa.items() if why != "molecule"}
        self.keep(level)
        return why

    def _share_change(self, before_pa: float, ratio: float) -> None:
        """The other voltages have changed too, unless they clearly had the new conductance already."""
        for (mv, polarity), seen in self._levels.items():
            ahead = (seen.pa * abs(self.state.mv / mv) / before_pa if mv else 1.0) ** math.copysign(1, ratio - 1)
            if not ahead > 1 / (1 - T.guess_doubt):
                self._levels[mv, polarity] = seen._replace(pa=seen.pa * ratio)

    def is_gain_change(self, level: Level) -> bool:
        """Whether the noise has changed as the current has, as only a knob makes it.

        It may have done so earlier: at twice the gain, a molecule at half passes for the open pore.
        """
        ratio = level.pa / self.level.pa if self.level.pa else 1.0
        if ratio <= 0 or 1 / T.gain_step < ratio < T.gain_step:
            return False
        before = (self.state.roughness, self._least_roughness)
        return any(T.gain_noise < math.sqrt(level.roughness / each) / ratio < 1 / T.gain_noise for each in before)

    def _is_established(self, level: Level, now: int) -> bool:
        """Whether a change of the level is news. One that is faint, or hardly seen, may just have been wrong."""
        held = self._held[self.bias_mv] + now - self.bias_since
        return held > T.lone_pore_s * self._trace.rate_hz and level.pa > T.knob_bias_sd * level.noise_pa

    def take_changes(self, now: int) -> list[LevelChange]:
        """Those since the last call. A rise that was followed bit by bit, as on the tails of pulses, counts too."""
        p, (since, before_pa) = self.state, self._lately
        if self.known and not (p.doubt or p.ramp_mv):
            pa = min(p.settled, p.open)
            crept = before_pa and pa >= T.least_second_pore * before_pa and self.direction > 0
            if crept and self._is_established(self.level, now):
                self._changes.append(LevelChange(now, p.polarity * before_pa, p.polarity * pa, "second-pore"))
            if crept or not before_pa or now - since > T.lone_pore_s * self._trace.rate_hz:
                self._lately = (now, pa)
        changes = list(self._changes)
        self._changes.clear()
        return changes

    def is_return(self, level: Level, at: int) -> bool:
        if at > self._former_until:
            self.past.forget("pores")
            self.state.former = 0.0
        return self.past.has("pores", level.pa) and not self.is_gain_change(level)

    def rescale(self, factor: float) -> None:
        self._levels = {key: level.scaled(factor) for key, level in self._levels.items()}
        self._emptied_pa.clear()
        self._lately = (0, 0.0)
        self.past.scale(factor)

    # Other voltages.

    def set_bias(self, mv: float | None, now: int) -> None:
        if len(self._held) > _MOST_VOLTAGES:
            self._held.clear()
        self._held[self.bias_mv] += now - self.bias_since
        self.bias_since = now
        if len(self._levels) + len(self._quiet) + len(self._emptied_pa) > _MOST_VOLTAGES:
            self._levels, self._quiet, self._emptied_pa = dict(list(self._levels.items())[-2:]), {}, {}
        if mv != self.bias_mv:
            self._lately = (0, 0.0)
        self.bias_mv, self.state.mv = mv, math.nan if mv is None else mv

    def keep(self, level: Level) -> None:
        self._levels.pop((self.bias_mv, level.polarity), None)
        self._levels[self.bias_mv, level.polarity] = level
        self._quiet.pop(self.bias_mv, None)

    def remember(self) -> None:
        """Keep the present level for this voltage, unless it has only been predicted, or glimpsed on a tail."""
        p = self.state
        seen = p.unsure_since == -NEVER or p.brief_upset or (p.frames - self._frames_at_use) * FRAME > p.memory / 2
        crept = self.level.pa > T.least_second_pore * self.used_pa and (p.frames - self._frames_at_use) * FRAME < T.lone_pore_s * p.second
        if seen and not (p.doubt or p.ramp_mv or crept):
            self.keep(self.level)

    def expected(self, polarity: float, mv: float | None) -> Expected | None:
        """The level seen at a voltage, or else Ohm's law from the nearest voltage of that sign."""
        if level := self._levels.get((mv, polarity)):
            return Expected(level, 0.0)
        ratios = {
            mv / seen_mv: level
            for (seen_mv, sign), level in self._levels.items()
            if mv and seen_mv and mv * seen_mv > 0 and sign == polarity
        }
        if not ratios:
            return None
        ratio = min(ratios, key=lambda ratio: abs(math.log(ratio)))
        zero_pa = polarity * self._zero_pa
        seen = ratios[ratio]
        level = seen._replace(  # part of the noise grows with the current
            pa=zero_pa + (seen.pa - zero_pa) * ratio,
            variances=seen.variances * min(max(ratio, 1.0), T.louder_level) ** 2,
            measurements=min(seen.measurements, FRESH_MEASUREMENTS),
        )
        return Expected(level, min(T.known_doubt / 2 + abs(math.log(ratio)), T.guess_doubt))

    def expected_either(self, mv: float | None) -> Expected | None:
        """The same for the polarity that the current has at that voltage, which in some files is the opposite one."""
        found = filter(None, (self.expected(1.0, mv), self.expected(-1.0, mv)))
        return max(found, key=lambda one: (-one.doubt, one.level.pa), default=None)

    @property
    def conductance_ns(self) -> float:
        p = self.state
        if self.known and p.mv and math.isfinite(p.mv):
            return abs((p.polarity * p.open - self._zero_pa) / p.mv)
        seen = [abs((sign * level.pa - self._zero_pa) / mv) for (mv, sign), level in self._levels.items() if mv]
        return seen[-1] if seen else math.nan

    def is_as_elsewhere(self, size_pa: float) -> bool:
        """Whether this level gives the conductance of the voltage that was held longest, if that is another."""
        others = [
            (self._held[mv], seen.pa / abs(mv)) for (mv, _), seen in self._levels.items() if mv and mv != self.bias_mv
        ]
        return bool(others and self.bias_mv) and abs(size_pa / abs(self.state.mv) / max(others)[1] - 1) < T.guess_doubt

    # No current.

    def least_pore_pa(self, level: Level) -> float:
        # A file may say 0 mV of a bias that came from the amplifier's knob, so the current has the last word.
        return (T.knob_bias_sd if self.bias_mv == 0 else T.least_pore_sd) * level.noise_pa

    @property
    def is_undriven(self) -> bool:
        """Whether the voltage is too low for the pore to show."""
        expected = self.expected_either(self.bias_mv)
        return self.bias_mv == 0 or bool(expected and expected.level.pa < self.least_pore_pa(expected.level))

    @property
    def quiet(self) -> Level | None:
        """What was seen at this voltage, if it was no pore's current."""
        return self._quiet.get(self.bias_mv)

    def keep_quiet(self, level: Level, mean_pa: float) -> None:
        self._quiet[self.bias_mv] = level
        self._lately = (0, 0.0)
        if self.bias_mv == 0:
            self._zero_pa = mean_pa

    # Pulses and ramps.

    def pulses_survived(self, level_pa: float, since: int) -> int:
        """How many pulses in a row have been followed by this level, which has been seen from `since` on."""
        last_pa, last_since, count = self._pulsed
        if abs(level_pa - last_pa) > T.same_level_share * level_pa:
            count = 0
        self._pulsed = (level_pa, since, max(count + (since != last_since), 1))
        return self._pulsed[2]

    def keep_emptied(self, pulse_mv: float | None, pa: float) -> None:
        # The molecule may have left at the very end, so a lower current counts for less.
        before = self._emptied_pa.get(pulse_mv, 0.0)
        self._pulsed = (0.0, -1, 0)
        self._rose_in_pulse &= self.state.former > 0
        self._emptied_pa[pulse_mv] = max(abs(pa), before + (abs(pa) - before) / 8)

    def was_emptied(self, pulse_mv: float | None, pa: float) -> bool:
        """Whether the current at the end of a pulse is that of earlier pulses that left the pore open."""
        return abs(pa) > (1 - T.known_doubt) * self._emptied_pa.get(pulse_mv, math.inf)

    def is_doubled_in_pulse(self, pulse_mv: float | None, pa: float) -> bool:
        return is_doubled(abs(pa), self._emptied_pa.get(pulse_mv, 0.0)) and not self._rose_in_pulse

    def start_ramp(self, at: int, samples: int, from_mv: float, to_mv: float) -> Expected | None:
        """Predict the open current along a ramp that keeps its sign. The trace then shows it as that of the far end."""
        far_mv = max(from_mv, to_mv, key=abs)
        if not (expected := self.expected_either(far_mv)):
            return None
        level, p = expected.level, self.state
        near = self.expected(level.polarity, min(from_mv, to_mv, key=abs))
        gained_pa = level.pa - (near.level.pa if near else level.polarity * self._zero_pa)
        p.mv, p.ramp_at = far_mv, at + samples * (far_mv == to_mv)
        p.ramp_mv, p.ramp_pa = (to_mv - from_mv) / samples, gained_pa / samples * (1 if far_mv == to_mv else -1)
        self._carry_past(level, None)
        p.open = p.settled = self.used_pa = level.pa
        p.polarity = level.polarity
        self.take_off_ramp(0.0)
        return Expected(level, T.guess_doubt)

    def take_off_ramp(self, charging_pa: float) -> None:
        p = self.state
        self._trace.set_line(p.ramp_at, charging_pa, p.polarity * p.ramp_pa)

    def end_ramp(self) -> None:
        p = self.state
        if p.ramp_mv:  # what was followed along it is no level of any voltage
            p.open = p.settled = self.used_pa
        p.ramp_mv = p.ramp_pa = 0.0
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
