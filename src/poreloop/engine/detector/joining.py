"""Going back to looking for events after a change of voltage, once the current fits a level that is expected."""

import math
from typing import Literal

import numpy as np

from poreloop.dsp.means import means_of
from poreloop.engine.detector.event import NATURAL
from poreloop.engine.detector.frames import FRAME
from poreloop.engine.detector.levels import Level, is_near
from poreloop.engine.detector.open_level import FRAME_SCALE
from poreloop.engine.detector.parts import Change, Phase
from poreloop.engine.detector.tuning import T
from poreloop.engine.detector.voltages import Expected

Verdict = Literal["open", "blocked"]


class Joining(Phase):
    """The half of `Settling` that decides whether the pore is open or blocked, and since when."""

    _change: Change
    _expected: list[Expected]
    _span: int  # samples in each mean
    _stepped_at: int
    _on_probation: bool  # the level has only just been learnt

    def _noise_pa(self, level: Level) -> float:
        return math.sqrt(level.variances[FRAME_SCALE if self._span >= FRAME else FRAME_SCALE - 1])

    def _doubt(self, expected: Expected) -> float:
        """How far under the expected level the pore counts as open. Part of the way to a molecule in it, if any."""
        if self._automaton.event.start < 0:
            return expected.doubt
        return min(T.guess_doubt, T.return_of_depth * abs(1 - self._automaton.residual))

    def _join_any(self, earlier: float, mean: float, moved: float, now: int) -> bool:
        return any(self._join(expected, earlier, mean, moved, now) for expected in self._expected)

    def _join(self, expected: Expected, earlier: float, mean: float, moved: float, now: int) -> bool:
        """Look for events again, if the current is that of the expected pore, open or blocked."""
        level, doubt, e = expected.level, self._doubt(expected), self._automaton.event
        first, last, stray_pa = level.polarity * earlier, level.polarity * mean, T.stray_sd * self._noise_pa(level)
        steady = moved < max(T.steady_share * level.pa, stray_pa)
        if e.start >= 0:  # if the molecule has left after all, the automaton will soon see that
            lowest_open = (1 - doubt) * level.pa + stray_pa / 2
        else:
            lowest_open = level.pa - max(max(doubt, T.known_doubt) * level.pa, stray_pa)
        enhanced = self._model.direction <= 0 and last > 2 * level.pa - lowest_open
        if lowest_open <= last <= T.highest_tail * level.pa and steady and not enhanced:
            self._resume("open", level, doubt, last, now)
            return True
        if not enhanced:
            floor_pa = -max(self._model.state.lowest * level.pa, T.clear_sd * level.noise_pa)
            if (
                self._model.direction < 0
                or max(first, last) >= lowest_open
                or min(first, last) < floor_pa / T.doubt_margin
            ):
                return False
        # After a step down, the open pore's own tail looks like a blockade.
        fall_pa = max(level.polarity * (self._change.last_pa or 0.0) - level.pa, 0.0)
        steady &= e.start >= 0 or last < lowest_open - T.tail_of_step * fall_pa
        if (e.start >= 0 or self._change.emptied) and not steady:
            return False
        self._resume("blocked", level, doubt, last, now)
        return True

    def _join_ramp(self, expected: Expected, mean: float, moved: float, now: int) -> bool:
        """The same once the current that charges the membrane is steady. It is what the pore does not account for."""
        model, automaton, level = self._model, self._automaton, expected.level
        open_pa, noise_pa = model.open_at(now - self._span // 2), self._noise_pa(level)
        blocked = 1 - automaton.residual if automaton.event.start >= 0 else 0.0
        depth_pa = blocked * open_pa
        if self._change.last_pa is not None:  # then a tail, or the molecule's present level, does not pass for charging
            first_pa = model.open_at(self._change.begin)
            depth_pa = first_pa - level.polarity * self._change.last_pa + blocked * (open_pa - first_pa)
        excess = level.polarity * mean - (level.pa - depth_pa)
        moved -= 2 * self._span * blocked * abs(model.state.ramp_pa)
        if moved > max(T.steady_share * max(open_pa, abs(excess) / 4), T.stray_sd * noise_pa):
            return False
        error_pa = 2 * noise_pa + abs(open_pa) * T.steady_share
        charging_pa = model.charging_pa(excess, error_pa)
        model.take_off_ramp(level.polarity * charging_pa)
        begin = now - 2 * self._span
        self._trace.overwrite(begin, self._trace.read(begin, now) - np.float32(level.polarity * charging_pa))
        size_pa, doubt = level.polarity * mean - charging_pa, self._doubt(expected)
        driven = open_pa > T.least_pore_sd * level.noise_pa
        leeway_pa = -T.return_sd * noise_pa if blocked else T.return_sd * noise_pa + depth_pa
        is_open = level.pa - size_pa < doubt * open_pa + leeway_pa if driven else not blocked
        self._resume("open" if is_open else "blocked", level, doubt, size_pa, now, begin)
        return True

    def _resume(
        self, verdict: Verdict, level: Level, doubt: float, size_pa: float, now: int, since: int | None = None
    ) -> None:
        model, automaton, change, e = self._model, self._automaton, self._change, self._automaton.event
        at = now - FRAME // 2
        since = self._stepped_at if since is None else since
        if self._on_probation:
            self._parts.screen.begin_probation(self._stepped_at)
        if is_near(change.before_pulse_pa, level.pa):  # a busy pore is seen only on tails
            level = level._replace(pa=change.before_pulse_pa)
        model.use(level, at, doubt)
        if verdict == "open":
            if e.start >= 0:
                left = self._last_beyond(level, size_pa - e.sign * abs(1 - automaton.residual) * model.open_at(now) / 2,
                                         -e.sign, since, now)  # fmt: skip
                automaton.close(left or (self._stepped_at + now - 3 * self._span) // 2, e.end)
            if change.pulse:
                model.keep_emptied(*change.pulse)
            model.follow_tail(size_pa, self._stepped_at, change.entry == "pulse", change.before_pulse_pa)
            automaton.resume_open(now)
            return
        if e.start >= 0:
            automaton.resume_blocked(at, "seen")
        elif change.emptied:  # it came in on the tail
            margin_pa = max(T.sub_level_share * model.open_at(now), T.stray_sd * level.noise_pa)
            came = self._last_beyond(level, size_pa + margin_pa, 1.0, since, at)
            model.state.unsure_since = self._stepped_at
            automaton.resume_blocked(at, change.entry, NATURAL, max(came or since, automaton.state.found.last_stop))
        else:
            model.state.unsure_since = self._stepped_at
            automaton.resume_blocked(at, change.entry)
        if change.entry == "pulse":  # a turned gain knob must be known before a retry
            self._parts.reviewer.review_soon()

    def _last_beyond(self, level: Level, size_pa: float, side: float, first: int, stop: int) -> int | None:
        """The end of the last few samples whose size was beyond this one, on that side."""
        first = max(first, stop - self._model.step_look)
        means = level.polarity * means_of(self._trace.read(first, stop), 4) if stop > first else np.empty(0)
        beyond = np.flatnonzero(side * (means - size_pa) > 0)
        return first + 4 * (int(beyond[-1]) + 1) if len(beyond) else None
