"""The times in which no events are looked for: a level is being learnt, or a transient has yet to pass.

Each look at the signal comes at a sample that the automaton or a mark names, and reads no later sample, so that its
verdict too is the same for any cutting into blocks.
"""

import math

import numpy as np

from poreloop.engine.detector.event import EJECTED
from poreloop.engine.detector.frames import FRAME
from poreloop.engine.detector.joining import Joining
from poreloop.engine.detector.levels import Level, LevelFit, before_reversal, is_doubled
from poreloop.engine.detector.model import Trust
from poreloop.engine.detector.open_level import RESOLUTION
from poreloop.engine.detector.parts import Change, Parts, Phase
from poreloop.engine.detector.second_pore import with_both_open
from poreloop.engine.detector.tuning import T
from poreloop.engine.direction import UnclearOpenPore, direction_in
from poreloop.records import Pore

_FEWEST = 8 * FRAME  # samples that show a level


class Learning(Phase):
    """Finds the open level at the start, or after the current has risen above `former`."""

    pore: Pore | None = "learning"

    def __init__(self, parts: Parts, begin: int, former: Level | None = None, leapt: bool = False) -> None:
        """`leapt` says that the rise may be a transient."""
        super().__init__(parts)
        self._begin, self._former, self._leapt = begin, former, leapt
        # With events to both sides, the open level shows only as the middle one of a long look.
        self._look = self._trace.samples(0 if self._model.direction else T.direction_look_s, self._model.first_look)
        self._top_pa = 0.0  # of what seems to be a molecule
        self.direction_in_doubt = False  # the events may be upward ones, so no level is taken
        self._ask_direction_at = begin + self._trace.samples(T.direction_look_s, self._look)
        self.due = begin + self._look

    def look(self, now: int) -> Phase | None:
        if now >= self._ask_direction_at:
            self._ask_direction(now)
        return self._learn(now, patient=self.direction_in_doubt or now + self._look - self._begin < self._trace.kept)

    def conclude(self, now: int) -> Phase | None:
        if self.direction_in_doubt or now - self._begin < FRAME // 2:
            return self
        return self._learn(now, patient=False)

    def _ask_direction(self, now: int) -> None:
        """A level that the current keeps leaving for a higher one may be an open pore with upward events."""
        self._ask_direction_at = now + self._trace.samples(T.direction_look_s, self._look)
        if self._model.direction_told or self.direction_in_doubt:
            return
        try:
            pa = self._trace.read(max(self._begin, now - self._trace.kept), now)
            self.direction_in_doubt = direction_in(pa, self._trace.rate_hz) != "blockade"
        except UnclearOpenPore:
            self.direction_in_doubt = True

    def _learn(self, now: int, patient: bool) -> Phase | None:
        model, former, a = self._model, self._former, self._automaton.state
        first = max(self._begin, now - (self._look if patient else self._trace.kept))
        polarity, usable = self._usable(first, now)
        stop, change = first + usable, Change(first + usable % (now - first), "transient")
        if usable < min(now - first, _FEWEST):
            return Settling(self._parts, change)
        fit = model.fit(first, stop, polarity)
        if patient and stop == now and self._waits(fit, now):
            return self
        a.high_ignored_until = max(stop, a.high_ignored_until)
        if former and not self._leapt and (both := with_both_open(self._automaton, former, fit, self._begin, stop)):
            return self._adopt(both, now)
        if former and not self._top_pa and not self._has_risen(former, fit.level, first, stop):
            if self._leapt:
                return Settling(self._parts, Change(self._begin, "transient"))
            model.use(former, self._begin)
            self._automaton.resume_open(self._begin)
            return None
        if fit.level.pa < model.voltages.least_pore_pa(fit.level):
            return Settling(self._parts, change)
        return self._adopt(fit.level, now, self._top_pa > 0 and self._is_suspect(fit))

    def _waits(self, fit: LevelFit, now: int) -> bool:
        """Plan another look, if this one shows too little noise, or may not show the open pore."""
        self.due = now + self._look
        if fit.independent < T.independent_samples:
            self._look *= 2
        elif self.direction_in_doubt and fit.level.pa < T.molecule_rise * self._top_pa:
            self.pore = "learning"
        elif self._is_suspect(fit):
            self._top_pa = max(self._top_pa, fit.level.pa)
            self.pore = "blocked" if now - self._begin > T.review_s * self._trace.rate_hz else "learning"
        else:
            return False
        return True

    def _usable(self, first: int, now: int) -> tuple[float, int]:
        """The current's sign, and how many samples come before it reverses or leaps to a rail."""
        pa = self._trace.read(first, now)
        polarity, usable = before_reversal(pa)
        low_rail, high_rail = self._trace.rails_pa
        clipped = (pa[:usable] <= low_rail) | (pa[:usable] >= high_rail)
        # Noise that reaches a rail keeps leaving it.
        stays = clipped.sum() > usable / 100 and np.count_nonzero(np.diff(clipped)) < FRAME
        return polarity, int(clipped.argmax()) if stays else usable

    def _is_suspect(self, fit: LevelFit) -> bool:
        model = self._model
        confirmed = self._former is not None and self._parts.screen.learnt_at is None
        if confirmed or model.direction <= 0 or model.is_fixed(fit.level.polarity):
            return False
        return fit.may_be_a_molecule or fit.level.pa < (1 - T.same_level_share) * self._top_pa

    def _has_risen(self, former: Level, level: Level, first: int, stop: int) -> bool:
        """Tell a new baseline from a burst of current that came and went, and from a transient."""
        if level.pa > T.most_second_pore * former.pa:
            louder = level.noise_pa / former.noise_pa  # a rail has no noise, and a tail seems to have much
            return T.unseen_ratio < louder < T.leap_ratio or self._model.is_gain_change(level)
        if self._leapt and level.pa < former.pa:
            return False
        late = former.polarity * self._trace.read((first + stop) // 2, stop)
        reach = min(T.return_sd * former.noise_pa, abs(level.pa - former.pa) / 2) + 10 * RESOLUTION * former.pa
        return bool((abs(late - level.pa) < reach).sum() > (abs(late - former.pa) < reach).sum())

    def _adopt(self, level: Level, now: int, toggling: bool = False) -> Phase | None:
        """`toggling` says that the level may still be the top one of a molecule."""
        model, automaton, screen, former = self._model, self._automaton, self._parts.screen, self._former
        begin, start = max(self._begin, now - self._trace.kept), None
        if not former:
            start = self._begin
            screen.begin_probation(begin, toggling=toggling)
        elif screen.learnt_at is not None and self._was_a_molecule(former, level, begin - screen.learnt_at):
            model.change_to(level, begin, "toggling" if screen.toggling else "unconfirmed")
            start = max(screen.learnt_at, screen.passed_to)
            if model.voltages.since <= start:
                begin = automaton.start_over(max(start, now - self._trace.kept), begin, now)
            screen.discard()
            automaton.forget_events()
            screen.begin_probation(start if toggling else self._begin, toggling)
        else:
            # No second pore adds so much to a level that has had only a molecule's own shallow dips.
            opened = automaton.state.found.residual > T.halved_ratio and level.pa > T.most_second_pore * former.pa
            model.change_to(level, begin, "toggling" if opened else "confirmed")
            edge = level.polarity * self._trace.read(begin, min(begin + automaton.state.hold, now - FRAME // 2))
            begin += int(np.argmax(edge > level.pa - level.noise_pa)) if len(edge) else 0
        model.use(level, begin)
        self._parts.reviewer.plan()
        automaton.resume(begin, "seen" if start is None else "break", start)
        return None

    def _was_a_molecule(self, former: Level, level: Level, lasted: int) -> bool:
        """Whether a level that no event has confirmed was itself a blockade."""
        ratio = level.pa / former.pa
        if ratio < 1 + T.sub_level_share or self._model.is_gain_change(level):
            return False
        if is_doubled(level.pa, former.pa) and self._model.voltages.is_as_usual(former.pa):
            return False
        if ratio > T.most_second_pore or self._top_pa or self._parts.screen.toggling:
            return lasted < T.longest_capture_s * self._trace.rate_hz
        longest = T.shallow_clog_times * self._parts.reviewer.clog_after
        return lasted < longest and not self._parts.screen.held


class Resuming(Phase):
    """Waits for enough samples after a gap, or a told change of gain, to tell whether the pore is open."""

    pore = None

    def __init__(self, parts: Parts, begin: int, gain_factor: float) -> None:
        super().__init__(parts)
        self._begin, self._factor = begin, gain_factor
        self.due = begin + _FEWEST

    def look(self, now: int) -> None:
        level = self._model.level
        if self._has_scaled(now):
            self._model.rescale(self._factor)
            level = level.scaled(self._factor)
        self._model.use(level, self._begin)
        self._automaton.resume(self._begin, "break")

    def _has_scaled(self, now: int) -> bool:
        """Whether current and noise both went with the gain, so that the levels were learnt with the wrong one."""
        begin, factor = self._begin, self._factor
        before_pa, after_pa = (abs(self._trace.span(*span)[0]) for span in ((begin - _FEWEST, begin), (begin, now)))
        louder = (self._trace.roughness(begin, now) / self._model.state.roughness - factor) * (factor - 1) > 0
        return louder and (after_pa - before_pa * math.sqrt(factor)) * (factor - 1) > 0


class Settling(Joining):
    """Compares the means of ever longer spans after a change of voltage with the levels that the model expects."""

    def __init__(self, parts: Parts, change: Change) -> None:
        super().__init__(parts)
        self._change = change
        p = self._model.state
        # Nothing waits to act on the end of a change that was not told.
        self._shortest = self._trace.samples(T.shortest_span_s * (2 if change.entry == "transient" else 1), FRAME // 2)
        self._longest = self._trace.samples(T.longest_span_s, FRAME)
        # Where a file does not name its rails, a large current with no noise on it is at one.
        has_noise = p.noise[0] > max(100 * RESOLUTION * p.open, p.step_pa)
        self._noiseless_rail_pa = (1 + T.known_doubt) * p.open if has_noise else math.inf
        self._unlearnt_from = change.begin
        self._on_probation = False
        self.current_pa = math.nan  # where the voltage is too low for the pore to show
        self._expect()
        self._restart(change.begin)

    def _expect(self) -> None:
        voltages = self._model.voltages
        either = filter(None, (voltages.expected(sign, voltages.mv) for sign in (1.0, -1.0)))
        self._expected = [one for one in either if one.level.pa > voltages.least_pore_pa(one.level)]
        self._quiet_pa = voltages.least_pore_pa(voltages.quiet) if voltages.quiet else 0.0

    def _restart(self, begin: int) -> None:
        self.pore = "blocked" if self._automaton.event.start >= 0 else "settling"
        self._settling = True
        self._stepped_at = self._calm_from = self._steady_from = begin
        self._sign, self._plateau_pa, self._before_pa, self._span = 0.0, 0.0, math.inf, self._shortest
        self.due = begin + 2 * self._span

    def look(self, now: int) -> Phase | None:
        span, trace = self._span, self._trace
        earlier, earlier_least, earlier_most = trace.span(now - 2 * span, now - span)
        mean, least, most = trace.span(now - span, now)
        least, most = min(least, earlier_least), max(most, earlier_most)
        moved = max(abs(mean - earlier), abs(mean - self._before_pa))
        self._before_pa, sign = earlier, math.copysign(1.0, mean)
        if self._is_railed(mean, least, most):
            self._calm_from, self._before_pa = now, math.inf
            if now - self._stepped_at > self._model.step_look:
                self.pore, self._settling = "railed", False
                self._end_molecule()
        elif max(abs(mean), abs(earlier)) < self._quiet_pa:
            self._be_quiet(now, mean)
        elif not self._settling:
            self._restart(now - span)
            return self
        elif self._change.ramp:
            if self._join_ramp(self._change.ramp, mean, moved, now):
                return None
        elif self._join_any(earlier, mean, moved, now):
            return None
        elif sign != self._sign and least * most > 0:
            self._sign, self._plateau_pa = sign, 0.0
            self._stepped_at = self._calm_from = self._steady_from = now - span
        elif samples := self._new_level_samples(abs(mean), moved < T.steady_share * abs(mean), now):
            return self._learn(now - samples, now)
        longest = self._longest if self._settling else 4 * self._longest
        self._span = max(min((now - self._stepped_at) // 4, longest), self._shortest)
        self.due = now + self._span
        return self

    def conclude(self, now: int) -> Phase | None:
        run = now - max(self._calm_from, self._unlearnt_from)
        if not (self._expected or self._model.voltages.is_undriven) and run >= 2 * _FEWEST:
            return self._learn(now - run // 2, now)
        return self

    def _is_railed(self, mean: float, least: float, most: float) -> bool:
        if least == most:
            return abs(mean) > self._noiseless_rail_pa or self._trace.is_at_rail(least, most)
        if not self._trace.is_at_rail(least, most):
            return False
        # The open pore's own noise may reach a rail.
        near_open = any(abs(abs(mean) - one.level.pa) < T.stray_sd * one.level.noise_pa for one in self._expected)
        steady = most - least < T.sub_level_share * abs(mean)
        return not (near_open or steady)

    def _be_quiet(self, now: int, mean: float) -> None:
        model = self._model
        self._settling, self._calm_from, model.known = False, now, False
        if not model.voltages.is_undriven:
            self._end_molecule()
            self.pore, model.has_pore = "absent", False
            return
        self.current_pa = mean if math.isnan(self.current_pa) else self.current_pa + (mean - self.current_pa) / 8
        if self._automaton.event.start < 0:
            # Until a voltage has shown it, the only sign of a pore is the current that an offset drives.
            has_pore = model.voltages.has_offset if model.has_pore is None else model.has_pore
            self.pore = "open" if has_pore else "absent"

    def _end_molecule(self) -> None:
        if self._automaton.event.start >= 0:
            self._automaton.close(self._change.begin, self._automaton.event.end or EJECTED)

    # Learning a level that is not expected.

    def _new_level_samples(self, size_pa: float, steady: bool, now: int) -> int:
        """How many samples there are to learn a new level from; 0 if too few."""
        look = self._model.step_look
        if not steady:
            self._steady_from = now - self._span
        elif size_pa > T.gain_noise * self._plateau_pa:  # a tail falls gently from one steady span to the next
            self._plateau_pa = size_pa
        # A second pore must be learnt in the short time for which a busy pore is open after a pulse.
        samples = now - max(self._steady_from, self._unlearnt_from)
        if self._change.entry == "pulse" and samples > max(look // 4, 2 * _FEWEST):
            return samples
        # Untold, this may be a pulse's own current, which is not worth learning.
        needed = 3 * look if self._change.entry == "transient" else 3 * look // 2
        return look if now - max(self._calm_from, self._unlearnt_from) >= needed else 0

    def _learn(self, begin: int, now: int) -> Phase:
        model = self._model
        fit = model.fit(begin, now, before_reversal(self._trace.read(begin, now))[0])
        level, calm_from = fit.level, max(self._calm_from, self._unlearnt_from)
        if level.pa > T.leap_ratio * self._plateau_pa > 0:  # the transient of an untold pulse
            self._unlearnt_from, self.due = now, now + self._span
            return self
        if level.pa < model.voltages.least_pore_pa(level):
            mean = self._trace.span(begin, now)[0]
            model.voltages.keep_quiet(level, mean)
            self._expect()
            self._be_quiet(now, mean)
            self.due = now + self._span
            return self
        if self._plateau_pa > level.pa / T.shallow_ratio:  # a molecule came in the meantime
            level = level._replace(pa=(1 - T.known_doubt) * self._plateau_pa)
        expected = model.voltages.expected(level.polarity, model.voltages.mv)
        change = self._change._replace(begin=calm_from)
        doubled = expected and is_doubled(self._plateau_pa, expected.level.pa)
        if expected and (doubled or not expected.doubt) and self._change.entry != "transient":
            model.use(expected.level, now)
            trust: Trust = "confirmed" if self._parts.screen.learnt_at is None else "unconfirmed"
            if model.change_to(level, calm_from, trust, self._change.entry == "pulse") == "molecule":
                self._parts.screen.discard()
                self._parts.screen.begin_probation(calm_from)
            self._parts.reviewer.plan()
        if fit.may_be_a_molecule and level is fit.level and self._change.entry != "transient":
            return Learning(self._parts, calm_from)
        # The tail may not be over, so the level is taken a little low.
        model.voltages.keep(level._replace(pa=T.tail_allowance * level.pa) if model.direction >= 0 else level)
        self._change, self._unlearnt_from, self._on_probation = change, now, not expected
        self._expect()
        self._restart(calm_from)
        return self
