"""Waiting out the transient after a change of voltage, and finding the open level that follows it."""

import math

import numpy as np

from poreloop.engine.detector import automaton as fsa
from poreloop.engine.detector.levels import Level, before_reversal, least_pore_pa
from poreloop.engine.detector.machine import Cause, Machine
from poreloop.engine.detector.state import FRAME
from poreloop.engine.detector.tails import ABSENT, IS_NEW, IS_OPEN, PORES
from poreloop.records import Pore

_MOST_VOLTAGES = 1000


class Memory:
    """What was learnt at each voltage, so that a pore that is shut from a step on is known to be shut."""

    def __init__(self, bias_mv: float | None) -> None:
        self.bias_mv = bias_mv
        self._levels: dict[tuple[float | None, float], Level] = {}
        self._absent_pa: dict[float | None, float] = {}

    def change_bias(self, mv: float | None, may_be_blocked: bool) -> None:
        """A small step is near enough ohmic. Any other is taken to be, where a molecule could pass for the pore."""
        if len(self._levels) + len(self._absent_pa) > _MOST_VOLTAGES:
            self._levels.clear()
            self._absent_pa.clear()
        ratio = mv / self.bias_mv if mv and self.bias_mv else 0.0
        is_small = 0.85 < ratio < 1.15
        if is_small or (may_be_blocked and ratio > 0):
            factor = ratio if is_small else 0.93 * ratio  # a level that is too low is soon put right
            for level in filter(None, (self.level(1.0), self.level(-1.0))):
                expected = level._replace(pa=level.pa * factor)
                if is_small or expected.pa > 10 * level.noise_pa:
                    self._levels.setdefault((mv, level.polarity), expected)
        self.bias_mv = mv

    def rescale(self, factor: float) -> None:
        self._levels = {key: level.scaled(factor) for key, level in self._levels.items()}

    def level(self, polarity: float) -> Level | None:
        return self._levels.get((self.bias_mv, polarity))

    def keep(self, level: Level) -> None:
        self._levels[self.bias_mv, level.polarity] = level
        self._absent_pa.pop(self.bias_mv, None)

    @property
    def absent_pa(self) -> float:
        """If there was no pore at this voltage, the current under which there still is none."""
        return self._absent_pa.get(self.bias_mv, 0.0)

    def is_absent(self, level: Level) -> bool:
        return level.pa < least_pore_pa(level, self.bias_mv)

    def keep_absent(self, level: Level) -> None:
        self._absent_pa[self.bias_mv] = least_pore_pa(level, self.bias_mv)


class Settling:
    """Tells the automaton which levels to expect on a tail, and acts on its verdicts."""

    def __init__(self, machine: Machine, memory: Memory, begin: int, cause: Cause) -> None:
        self._machine, self._memory = machine, memory
        self._cause = cause
        self._state = s = machine.state
        # Where a file does not name its rails, a large current with no noise on it is at one.
        has_noise = s.noise[0] > max(1e-3 * s.open, s.step_pa)
        s.noiseless_rail_pa = 1.1 * s.open if has_noise else math.inf
        s.after_pulse, s.untold = cause == "pulse", cause == "transient"
        s.unlearnt_from, s.was_absent = begin, 0
        self._expect()
        fsa.begin_tail(machine.states, begin)

    @property
    def pore(self) -> Pore:
        return PORES[self._state.tail_pore]

    def look(self, now: int) -> bool:
        """Act on a verdict. True when the automaton looks for events again."""
        s = self._state
        if s.verdict == IS_NEW:
            self._learn(now - s.verdict_samples, now)
            return False
        level = self._memory.level(s.verdict_polarity)
        assert level
        if s.verdict == IS_OPEN:
            self._machine.resume_open(level, now, s.verdict_pa, self._cause, s.stepped_at)
        else:
            self._machine.resume(level, now - FRAME // 2, self._cause, s.stepped_at)
        return True

    def hurry(self, now: int) -> bool:
        """This voltage or the signal ends. Learn from what there is; True if the automaton has that to go over."""
        s = self._state
        run = now - max(s.calm_from, s.unlearnt_from)
        if self.pore != "settling" or s.untold or self._memory.level(s.tail_sign) or run < 16 * FRAME:
            return False
        self._learn(now - run // 2, now)
        return True

    def _expect(self) -> None:
        s = self._state
        s.absent_pa = self._memory.absent_pa
        for side, level in enumerate((self._memory.level(1.0), self._memory.level(-1.0))):
            s.known_pa[side] = level.pa if level else math.nan
            if level:
                s.known_noise[side][:] = np.sqrt(level.variances).tolist()

    def _learn(self, begin: int, now: int) -> None:
        machine, s = self._machine, self._state
        level = machine.survey(begin, now, before_reversal(machine.history(begin, now), None)[0]).level
        if self._memory.is_absent(level):
            self._memory.keep_absent(level)
            s.tail_pore, s.was_absent, s.calm_from, s.review_at = ABSENT, 1, now, now + s.span
        else:
            if s.plateau_pa > 1.5 * level.pa and machine.direction >= 0:  # a molecule came in the meantime
                level = level._replace(pa=0.9 * s.plateau_pa)
            # The tail may not be over, so the level is taken a little low.
            self._memory.keep(level._replace(pa=0.95 * level.pa) if machine.direction >= 0 else level)
            fsa.begin_tail(machine.states, max(s.calm_from, s.unlearnt_from))
            s.unlearnt_from = now
        self._expect()
