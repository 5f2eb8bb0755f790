"""Waiting out the transient after a change of voltage, and finding the open level that follows it."""

import math
from typing import Literal

from poreloop.engine.detector import automaton as fsa
from poreloop.engine.detector.automaton import FRAME
from poreloop.engine.detector.levels import Level, before_reversal, least_pore_pa
from poreloop.engine.detector.machine import Cause, Machine

_HIGHEST_TAIL = 1.35  # of the open current; events are looked for once a tail has fallen to this
_DRIFT = 0.1  # a level so little under the remembered one is still the open pore
_STEADY = 0.06  # the most that a steady current changes over three spans
_MOST_VOLTAGES = 1000


class Memory:
    """What was learnt at each voltage, so that a pore that is shut from a step on is known to be shut."""

    def __init__(self, bias_mv: float | None) -> None:
        self.bias_mv = bias_mv
        self._levels: dict[tuple[float | None, float], Level] = {}
        self._absent_pa: dict[float | None, float] = {}

    def change_bias(self, mv: float | None) -> None:
        if len(self._levels) + len(self._absent_pa) > _MOST_VOLTAGES:
            self._levels.clear()
            self._absent_pa.clear()
        if mv and self.bias_mv and 0.85 < (ratio := mv / self.bias_mv) < 1.15:
            for level in filter(None, (self.level(1.0), self.level(-1.0))):  # so small a step is near enough ohmic
                self._levels.setdefault((mv, level.polarity), level._replace(pa=level.pa * ratio))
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
    """Compares the means of ever longer spans of signal with the remembered level, and learns one if none fits."""

    def __init__(self, machine: Machine, memory: Memory, begin: int, cause: Cause) -> None:
        self._machine, self._memory = machine, memory
        self._cause = cause
        self._shortest, self._longest = machine.samples(0.00025, FRAME // 2), machine.samples(0.002, FRAME)
        s = machine.state
        # Where a file does not name its rails, a large current with no noise on it is at one.
        has_noise = s["noise"][0] > max(1e-3 * s["open"], s["step_pa"])
        self._noiseless_rail_pa = 1.1 * float(s["open"]) if has_noise else math.inf
        self._unlearnt_from = begin
        self._restart(begin)

    def _restart(self, begin: int) -> None:
        self.pore: Literal["settling", "absent", "railed"] = "settling"
        self.stepped_at = self._calm_from = self._steady_from = begin
        self._sign, self._earlier_pa, self._plateau_pa = 0.0, math.inf, 0.0
        self._span = self._shortest
        self.due = begin + 2 * self._span  # when `look` wants calling

    def look(self) -> bool:
        """Weigh the two spans before `due`. True when the automaton has been set going again."""
        machine, now, span = self._machine, self.due, self._span
        earlier, mean, least, most = fsa.two_spans(machine.history(now - 2 * span, now))
        change = max(abs(mean - earlier), abs(mean - self._earlier_pa))
        self._earlier_pa, sign = earlier, math.copysign(1.0, mean)
        low_rail, high_rail = machine.rails_pa
        if least <= low_rail or most >= high_rail or (least == most and abs(mean) > self._noiseless_rail_pa):
            self._calm_from, self._earlier_pa = now, math.inf
            if now - self.stepped_at > machine.step_look:
                self.pore = "railed"
        elif max(abs(mean), abs(earlier)) < self._memory.absent_pa:
            self.pore, self._calm_from = "absent", now
        elif self.pore != "settling":
            self._restart(now - span)
            return False
        elif self._resumes(sign, earlier, mean, change) or self._resumes(-sign, earlier, mean, change):
            return True
        elif sign != self._sign and least * most > 0:
            self._sign, self._plateau_pa = sign, 0.0
            self.stepped_at = self._calm_from = self._steady_from = now - span
        elif look := self._enough_to_learn(now, abs(mean), least < most and change < _STEADY * abs(mean)):
            self._learn(now - look, now)
            return False
        longest = self._longest if self.pore == "settling" else 4 * self._longest
        self._span = max(min((now - self.stepped_at) // 4, longest), self._shortest)
        self.due = now + self._span
        return False

    def hurry(self, now: int) -> bool:
        """This voltage or the signal ends. Learn from what there is; True if `look` has that to go over again."""
        run = now - max(self._calm_from, self._unlearnt_from)
        if self.pore != "settling" or self._cause == "transient" or self._memory.level(self._sign) or run < 16 * FRAME:
            return False
        self._learn(now - run // 2, now)
        return True

    def _resumes(self, polarity: float, earlier: float, mean: float, change: float) -> bool:
        if (level := self._memory.level(polarity)) is None:
            return False
        machine, now = self._machine, self.due
        noise = math.sqrt(level.variances[fsa.scale_within(self._span)])
        first, last = polarity * earlier, polarity * mean
        lowest_open = level.pa - max(_DRIFT * level.pa, 4 * noise)
        if lowest_open <= last <= _HIGHEST_TAIL * level.pa and change < max(_STEADY * level.pa, 4 * noise):
            machine.resume_open(level, now, last, self._cause, self.stepped_at)
            return True
        if machine.direction < 0 or max(first, last) >= lowest_open or min(first, last) < -0.1 * level.pa - 2 * noise:
            return False
        if (polarity * machine.history(now - FRAME // 2, now)).min() < -max(0.15 * level.pa, 6 * level.noise_pa):
            return False
        machine.resume(level, now - FRAME // 2, self._cause, self.stepped_at)
        return True

    def _enough_to_learn(self, now: int, size_pa: float, steady: bool) -> int:
        """From how many of the last samples a level can be learnt; 0 if from none yet."""
        look = self._machine.step_look
        if not steady:
            self._steady_from = now - self._span
        elif size_pa > 0.8 * self._plateau_pa:  # a tail falls gently from one steady span to the next
            self._plateau_pa = size_pa
        # A second pore must be learnt in the short time for which a busy pore is open after a pulse.
        known, steady_for = self._memory.level(self._sign), now - max(self._steady_from, self._unlearnt_from)
        if self._cause == "pulse" and known and size_pa < 2.4 * known.pa and steady_for > max(look // 4, 16 * FRAME):
            return steady_for
        # Untold, this may be a pulse's own current, which is not worth learning.
        needed = 3 * look if self._cause == "transient" else 3 * look // 2
        return look if now - max(self._calm_from, self._unlearnt_from) >= needed else 0

    def _learn(self, begin: int, now: int) -> None:
        machine = self._machine
        level = machine.survey(begin, now, before_reversal(machine.history(begin, now), None)[0]).level
        if self._memory.is_absent(level):
            self._memory.keep_absent(level)
            self.pore, self._calm_from, self.due = "absent", now, now + self._span
            return
        if self._plateau_pa > 1.5 * level.pa and machine.direction >= 0:  # a molecule came in the meantime
            level = level._replace(pa=0.9 * self._plateau_pa)
        # The tail may not be over, so the level is taken a little low.
        self._memory.keep(level._replace(pa=0.95 * level.pa) if machine.direction >= 0 else level)
        self._restart(max(self._calm_from, self._unlearnt_from))
        self._unlearnt_from = now
