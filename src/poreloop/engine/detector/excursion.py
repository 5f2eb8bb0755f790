"""Currents that no molecule seemed able to give."""

import numpy as np

from poreloop.dsp.means import means_of
from poreloop.engine.detector.event import EJECTED
from poreloop.engine.detector.frames import FRAME
from poreloop.engine.detector.open_level import RESOLUTION
from poreloop.engine.detector.parts import Change, Parts, Phase
from poreloop.engine.detector.phases import Learning, Settling
from poreloop.engine.detector.states import BLOCKED, OPEN
from poreloop.engine.detector.tuning import T


class Excursion(Phase):
    """Judges a current that no molecule seemed able to give: a reset, a blockade past zero, or a change of voltage."""

    pore = None

    def __init__(self, parts: Parts) -> None:
        a = parts.automaton.state
        self._mode, self.foot, self._crossing = a.mode, a.foot, a.crossing
        super().__init__(parts)
        self.due = a.crossing + self._trace.samples(2 * T.glitch_s, 6)
        self._longest = a.crossing + self._trace.samples(T.crossing_look_s, 2 * FRAME)

    def look(self, now: int) -> Phase | None:
        if self._may_be_a_blockade(now):
            if now < self._longest:
                self.due = self._longest
                return self
            if not self._relaxes(now):
                p = self._model.state
                reached = -self._size_span(self._crossing, now)[1] / p.open
                p.lowest = min(max(reached, p.lowest) + T.known_doubt, T.mirrored_share)
                self._automaton.state.mode = BLOCKED if self._mode == BLOCKED else OPEN
                return None
        return self._judge(now)

    def _size_span(self, first: int, stop: int) -> tuple[float, float, float]:
        """The mean, least and greatest size of the current."""
        mean, least, most = self._trace.span(first, stop)
        return (mean, least, most) if self._model.state.polarity > 0 else (-mean, -most, -least)

    def _may_be_a_blockade(self, now: int) -> bool:
        p, (_, least, most) = self._model.state, self._size_span(self._crossing, now)
        lowest = max(-T.mirrored_share * p.open - T.return_sd * p.noise[0], p.far_rail + RESOLUTION * p.open)
        highest = T.highest_tail * p.open + T.stray_sd * p.noise[0]
        return bool(p.lowest < T.mirrored_share and lowest < least < 0 and most < highest)

    def _relaxes(self, now: int) -> bool:
        p = self._model.state
        means = p.polarity * means_of(self._trace.read(self._crossing, now), 4)
        final = float(means[-len(means) // 4 :].mean())
        return bool(means.min() + T.relaxed_share * p.open + T.return_sd * p.noise[0] < final < p.open / 2)

    def step_back(self) -> None:
        """Put the automaton as it was at the foot of the edge, which may have seemed to begin or end an event."""
        automaton, a, e = self._automaton, self._automaton.state, self._automaton.event
        a.mode, a.mid, a.slow = OPEN, 0, 0
        if self._mode != BLOCKED:
            return
        self.foot = foot = max(self.foot, e.since)
        a.mode, a.cursor, e.stop = BLOCKED, min(a.cursor, foot), min(e.stop, foot)
        automaton.sum_to(a.cursor)
        if foot - e.start <= 2 + (self._crossing - foot) // 4:
            automaton.drop()
            a.mode, a.cursor, a.open_from = OPEN, foot, foot

    def _judge(self, now: int) -> Phase | None:
        automaton, a, e, trace = self._automaton, self._automaton.state, self._automaton.event, self._trace
        self.step_back()
        foot, crossing = self.foot, self._crossing
        looked = min(now, crossing + trace.samples(2 * T.glitch_s, 6))
        over = max((crossing + looked + 1) // 2, foot + 1)
        if automaton.bridged_until <= crossing and self._is_as_before(over, looked):
            automaton.bridged_until = over
            trace.overwrite(foot, np.full(over - foot, trace.span(over, looked)[0], np.float32))
            return None
        if a.mode == BLOCKED and e.toggles >= T.molecule_toggles and self._parts.reviewer.find_baseline(foot, True):
            return None
        if e.sure_until > foot:  # a slow edge was taken for part of the event
            automaton.withdraw(foot)
        _, least, most = self._size_span(crossing, looked)
        leapt = least > self._model.state.open
        self._model.remember()
        if e.start >= 0 or foot - a.cursor >= FRAME:
            automaton.cut(foot, EJECTED)
        if leapt:  # this may be the true open pore, seen for the first time
            return Learning(self._parts, automaton.rewind(crossing, max(a.horizon, now)), self._model.level, leapt=True)
        if most < 0 and not self._model.voltages.expected(-self._model.state.polarity, self._model.voltages.mv):
            return Reversal(self._parts, crossing)
        return Settling(self._parts, Change(crossing, "transient"))

    def _is_as_before(self, first: int, stop: int) -> bool:
        """Whether the current is back at the open level or the last event's. A molecule may come or go meanwhile."""
        p, e, (mean, least, most) = self._model.state, self._automaton.event, self._size_span(first, stop)
        off_open = max(T.stray_sd * p.noise[0], p.least_depth, T.unsure_share * p.open)
        is_open = abs(self._size_span((first + 3 * stop) // 4, stop)[0] - p.open) < off_open
        same = is_open or abs(mean - p.open + e.sign * e.depth) < T.glitch_share * p.open
        return bool(same and most - least < p.open + T.clear_sd * p.noise[0])


class Reversal(Phase):
    """Passes over an untold pulse in one look, for speed. A reversal that lasts longer is gone over again."""

    def __init__(self, parts: Parts, begin: int) -> None:
        super().__init__(parts)
        self._begin, self.due = begin, begin + self._model.step_look

    def look(self, now: int) -> Phase:
        """Settling begins where the current is back, and the spike of its return has fallen."""
        p = self._model.state
        pa, over = self._trace.read(self._begin, now), np.greater if p.polarity > 0 else np.less
        back = max(over(pa, p.polarity * p.open / 2).tobytes().find(1), 0)
        spike = max(over(pa[back + FRAME // 2 :], p.polarity * p.open * T.highest_tail).tobytes().find(0), 0)
        return Settling(self._parts, Change(self._begin + back + spike, "transient"))

    def conclude(self, now: int) -> Phase:
        return self.look(now)
