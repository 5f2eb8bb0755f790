"""What the automaton cannot judge in a frame: marks, learning a level, and transients.

Each step runs at a sample that the automaton or a mark names, and reads no later sample, so that its verdict too is
the same for any cutting into blocks.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from poreloop.engine.detector import automaton as fsa
from poreloop.engine.detector.levels import Level, Survey, before_reversal
from poreloop.engine.detector.machine import NO_SAMPLES, Cause, Machine
from poreloop.engine.detector.review import Reviewer
from poreloop.engine.detector.settling import Memory, Settling
from poreloop.engine.detector.state import (
    BLOCKED,
    EJECTED,
    EXCURSION,
    FRAME,
    NEVER,
    OPEN,
    RISE,
    TRUNCATED,
    UNLISTED,
    WAITING,
    WITHDRAWN,
)
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.records import Pore, Samples, Scaling, Source, VoltageChange

_GLITCH_S = 0.0002  # a break in the trace that is over by then was no change of voltage

Step = Callable[[int], None]


class Steering:
    def __init__(self, source: Source, settings: DetectorSettings) -> None:
        self.machine = Machine(source, settings)
        self._state = self.machine.state
        self._memory = Memory(source.bias_mv)
        self._reviewer = Reviewer(self.machine, self._memory, settings.clog_after)
        self.idle: Pore | None = "learning"  # why no events are looked for
        self.known = False  # whether the state's open level is that of the present voltage
        self._pulsing = False
        self._stepped_at = 0  # the last change of voltage, told or not
        self._bridged_until = 0
        self._when_due: Step | None = None
        self._when_hurried: Step | None = None  # runs instead if a mark or the end comes first
        self._settling: Settling | None = None  # while the automaton watches a tail
        self._learn_from(0, None)

    def run(self, pa: Samples, stop: int) -> None:
        """Work through contiguous samples, the last of which is the one before `stop`."""
        while why := self.machine.scan(pa, stop):
            s = self._state
            if why == EXCURSION:
                crossing = s.review_at
                judge = partial(self._judge_excursion, s.mode, s.entered, crossing)
                self._wait(crossing + self.machine.samples(2 * _GLITCH_S, 6), judge, judge)
            elif why == RISE:
                self._learn_rise()
            elif s.mode == BLOCKED:
                self._reviewer.review(s.cursor)
            elif self._when_due:
                self._when_due(s.review_at)
        if self._settling:
            self.idle = self._settling.pore
            self.known &= not self._state.was_absent

    def _wait(
        self, until: int, when_due: Step | None = None, when_hurried: Step | None = None, tail: Settling | None = None
    ) -> None:
        s = self._state
        s.mode, s.review_at, s.settling = WAITING, until, tail is not None
        self._when_due, self._when_hurried, self._settling = when_due, when_hurried, tail

    def _resume(self, level: Level, at: int, cause: Cause) -> None:
        self.machine.resume(level, at, cause)
        self.idle, self.known = None, True

    # Marks.

    def change_voltage(self, change: VoltageChange, now: int) -> None:
        same = change.mv == self._memory.bias_mv
        if same and change.mv is not None and not (change.pulse or self._pulsing):
            return
        self._conclude(now)
        if not change.pulse:
            self._reviewer.end_sweep(self._stepped_at, now)
        if (s := self._state).live or s.mode == OPEN:
            s.before_pulse = abs(s.open_pa) if s.live else s.open
        may_be_blocked = s.mode != OPEN
        self._cut(now, EJECTED)
        cause: Cause = "pulse" if self._pulsing and same else "step"
        self._pulsing = change.pulse
        if change.pulse:
            self.idle = "settling"
            self._wait(NEVER)
            return
        self.known &= same
        self._memory.change_bias(change.mv, may_be_blocked)
        self._state.bias_mv = math.nan if change.mv is None else change.mv
        self._settle_from(now + change.uncertainty, cause)

    def interrupt(self, now: int) -> None:
        """The next sample does not follow the last."""
        self._conclude(now)
        self._cut(now, TRUNCATED)
        if self.idle is None:
            self._wait(now + FRAME, lambda _: self._resume(self.machine.level, now, "break"))
        elif not self._pulsing:
            self._settle_from(now, "step")

    def change_gain(self, scaling: Scaling, now: int) -> None:
        factor = abs(scaling.coefficients[1] / self.machine.scaling.coefficients[1])
        self.interrupt(now)
        self.machine.set_scaling(scaling)
        if self.known and not self._pulsing:
            self.idle = "settling"
            self._wait(now + 8 * FRAME, partial(self._rescale, factor))

    def _rescale(self, factor: float, now: int) -> None:
        """Correct the levels if they were learnt with the wrong gain. Noise tells, whatever is in the pore."""
        roughness = np.median(self.machine.history(now - 8 * FRAME, now).reshape(-1, FRAME).var(axis=1))
        if (roughness / self._state.roughness - factor) * (factor - 1) > 0:
            self._memory.rescale(factor)
            self.known = False
        self._settle_from(now, "step")

    def filler_pa(self, now: int) -> float | None:
        """What to put for blanked samples: the open level if the pore is open, since one held sample is all noise."""
        s = self._state
        open_pa = s.polarity * s.open
        near = abs(self.machine.history(now - 1, now)[0] - open_pa) < 5 * s.noise[0]
        return open_pa if s.mode == OPEN and near else None

    def _conclude(self, now: int) -> None:
        """Decide all that is undecided with the samples before `now`."""
        s = self._state
        s.horizon = max(now, s.horizon)
        for may_replay in (True, False):
            while s.mode == WAITING and (step := self._when_hurried):
                self._wait(NEVER)
                step(now)
                self.run(NO_SAMPLES, now)
            if may_replay and self._reviewer.review_last(now):
                self.run(NO_SAMPLES, now)

    def _cut(self, at: int, end: int) -> None:
        if self._state.mode != WAITING:
            self._memory.keep(self.machine.level)
            self.machine.cut(at, end)

    # Learning, at the start and when the current rises.

    def _learn_rise(self) -> None:
        s = self._state
        if s.start >= 0:
            self.machine.close(s.stop, s.end)
        begin = self.machine.rewind(max(s.high_from, s.open_from), s.cursor - FRAME)
        self._learn_from(begin, self.machine.level)

    def _learn_from(self, begin: int, former: Level | None, look: int = 0) -> None:
        self.idle = "learning"
        learn = partial(self._learn, begin, former)
        self._wait(begin + (look or self.machine.first_look), partial(learn, patient=True), learn)

    def _learn(self, begin: int, former: Level | None, now: int, *, patient: bool = False) -> None:
        machine = self.machine
        pa = machine.history(begin, now)
        # A moment of filtered noise looks like a level, and every run begins with one at 0 mV.
        if len(pa) < FRAME // 2 or (self._memory.bias_mv == 0 and not (patient or former)):
            self._settle_from(now, "step")
            return
        polarity, usable = self._usable(pa, former.polarity if former else None)
        found = machine.survey(begin, begin + usable, polarity) if usable >= min(len(pa), 8 * FRAME) else None
        if former and not (found and self._has_risen(former, found.level, pa[:usable])):
            self._resume(former, begin, "edge")
        elif not found or self._memory.is_absent(found.level):
            self._settle_from(begin + usable % len(pa), "transient")
        elif patient and usable == len(pa) < machine.history_samples and self._may_be_a_molecule(found):
            self._learn_from(begin, former, min(2 * len(pa), machine.history_samples))
            return
        else:
            self._resume(found.level.after(former), begin, "edge" if former else "break")
        self._state.high_ignored_until = max(begin + usable, self._state.high_ignored_until)

    def _usable(self, pa: Samples, polarity: float | None) -> tuple[float, int]:
        """The current's sign, and how many samples come before it reverses or stays at a rail."""
        polarity, usable = before_reversal(pa, polarity)
        low_rail, high_rail = self.machine.rails_pa
        clipped = np.flatnonzero((pa[:usable] <= low_rail) | (pa[:usable] >= high_rail))
        return polarity, int(clipped[0]) if len(clipped) > usable / 100 else usable

    def _is_established(self) -> bool:
        return self._state.open_samples > self.machine.rate_hz / 2

    def _may_be_a_molecule(self, found: Survey) -> bool:
        """Whether this could be the top one of a blockade's own levels, so that the open pore is yet to be seen."""
        return not self._is_established() and found.share < 0.8 and 0.55 < found.rest_pa / found.level.pa < 1

    def _has_risen(self, former: Level, level: Level, pa: Samples) -> bool:
        """Tell a new baseline from a burst of current that came and went."""
        if level.pa > (2.2 if self._is_established() else 1.2) * former.pa:
            return level.noise_pa < 0.2 * level.pa or level.noise_pa < 3 * former.noise_pa
        late = former.polarity * pa[len(pa) // 2 :]
        reach = min(2 * former.noise_pa, abs(level.pa - former.pa) / 2) + 1e-4 * former.pa
        return bool((abs(late - level.pa) < reach).sum() > (abs(late - former.pa) < reach).sum())

    # Transients.

    def _judge_excursion(self, mode: int, foot: int, crossing: int, now: int) -> None:
        """Bridge a glitch, such as a capacitor's reset. Take anything longer for a change of voltage."""
        machine, s = self.machine, self._state
        if mode != BLOCKED and s.start >= 0 and s.stop >= foot - 2:  # its edge only seemed to end the event
            mode, s.cursor, s.depth = BLOCKED, s.summed_to, s.plateau
        if mode == BLOCKED and foot < s.cursor:
            s.cursor = foot = max(foot, s.summed_from)
            fsa.sum_up_to(machine.states, machine.ring, foot)
        if mode == BLOCKED and foot - s.start <= 2 + (crossing - foot) // 4:  # its edge only seemed to be an event
            machine.close(foot, WITHDRAWN if s.live else UNLISTED)
            mode, s.cursor, s.open_from = OPEN, foot, foot
        s.mode, s.mid, s.slow = BLOCKED if mode == BLOCKED else OPEN, 0, 0

        over = max((crossing + now + 1) // 2, foot + 1)
        if self._bridged_until <= crossing and over < now and self._is_as_before(machine.history(over, now)):
            self._bridged_until = over
            machine.overwrite(foot, np.full(over - foot, machine.history(over, now).mean(), np.float32))
        elif not self._reviewer.review_last(foot):
            if s.mode == BLOCKED and s.sure_until > foot:  # a slow edge was taken for part of the event
                machine.retract(foot)
            self._cut(foot, EJECTED)
            if machine.direction > 0 and (s.polarity * machine.history(crossing, now) > s.open).all():
                judge = partial(self._judge_leap, crossing, machine.level)
                self.idle = "learning"
                self._wait(crossing + machine.first_look, judge, judge)
            else:
                self._settle_from(crossing, "transient")

    def _judge_leap(self, begin: int, former: Level, now: int) -> None:
        """A current far above the open level is a transient, or else the true open pore, seen for the first time."""
        usable = self._usable(self.machine.history(begin, now), former.polarity)[1] if now - begin >= 8 * FRAME else 0
        if usable >= 8 * FRAME:
            level = self.machine.survey(begin, begin + usable, former.polarity).level
            # A rail has no noise, and a tail seems to have much.
            if level.pa > 2 * former.pa and 0.4 < level.noise_pa / former.noise_pa < 3:
                self._resume(level, begin, "edge")
                self._state.high_ignored_until = begin + usable
                return
        self._settle_from(begin, "transient")

    def _is_as_before(self, pa: Samples) -> bool:
        s = self._state
        sizes = s.polarity * pa
        if s.mode == BLOCKED:
            before, leeway = s.open - s.sign * s.depth, 0.2 * s.open
        else:
            before, leeway = s.open, max(4 * s.noise[0], s.least_depth)
        if abs(sizes.sum() / len(sizes) - before) >= leeway:
            return False
        low, high = fsa.limits(self.machine.states)
        return bool(low < sizes.min() and sizes.max() < high)

    def _settle_from(self, begin: int, cause: Cause) -> None:
        self.idle, self._stepped_at = "settling", begin
        settling = Settling(self.machine, self._memory, begin, cause)

        def look(now: int) -> None:
            if not settling.look(now):
                return
            self.idle, self.known, self._settling = None, True, None
            if cause == "pulse":  # a turned gain knob must be known before a retry
                self._state.review_after = self.machine.samples(0.01, 1024)

        def hurry(now: int) -> None:
            if settling.hurry(now):
                self._wait(self._state.review_at, look, tail=settling)

        self._wait(self._state.review_at, look, hurry, settling)
