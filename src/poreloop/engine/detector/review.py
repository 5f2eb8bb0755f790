"""Telling whether a long blockade is a molecule, a clog or a new baseline."""

import math

from poreloop.engine.detector import automaton as fsa
from poreloop.engine.detector.levels import Level
from poreloop.engine.detector.machine import Machine
from poreloop.engine.detector.settling import Memory
from poreloop.engine.detector.state import BLOCKED, CLOG, FRAME, UNLISTED

_LONGEST_CAPTURE_S = 120.0  # past this even a blockade that keeps moving is a clog
_TOGGLES_OF_A_MOLECULE = 6
_LOWEST_STEP = 0.65  # of the open current; a lasting level below it is a blockade, and above it a new baseline
_LOWEST_UNSEEN_STEP = 0.4  # the same where the voltage may have been lowered, or a second pore may have left


class Reviewer:
    def __init__(self, machine: Machine, memory: Memory, clog_after_s: float | None) -> None:
        self._machine, self._memory, self._state = machine, memory, machine.state
        self._clog_after = machine.samples(1.5, 10_000) if clog_after_s is None else machine.samples(clog_after_s, 1)
        self._period = machine.samples(0.25, 1024)
        self._longest = machine.samples(_LONGEST_CAPTURE_S, 2 * self._clog_after)
        self._after_pulse_pa = 0.0
        self._suspect = (-1, 0)  # a blockade's start, and since when it has looked like a baseline
        self._state.first_review = min(self._period, self._clog_after)

    def review(self, now: int) -> None:
        if self._replays(now):
            return
        s = self._state
        start = s.start
        still = s.toggles < _TOGGLES_OF_A_MOLECULE or s.end == UNLISTED
        due = start + self._clog_after if still else s.toggled_at + 4 * self._clog_after
        if now >= min(due, start + self._longest):
            self._mark_clog()
        s.reviewed_at, s.shallowest = now, s.depth
        s.review_after = min(self._period, due - now) if due > now else self._period

    def review_last(self, now: int) -> bool:
        """Review a blockade that is about to be cut short. True if it is being replayed with a new baseline."""
        s = self._state
        worth_it = now - s.start >= self._machine.first_look and s.toggles >= _TOGGLES_OF_A_MOLECULE
        return s.mode == BLOCKED and worth_it and self._replays(now)

    def end_sweep(self, stepped_at: int, now: int) -> None:
        """A pore that was shut for nearly all of the time at one voltage was clogged, however it flickered."""
        s = self._state
        if s.mode == BLOCKED and now - s.start > max(0.9 * (now - stepped_at), s.first_review):
            self._mark_clog()

    def _mark_clog(self) -> None:
        s = self._state
        if s.end == UNLISTED:  # shut since a voltage step, whose tail is no part of any row
            s.start = min(s.start + self._machine.step_look, s.sure_until - 1)
        s.end = CLOG

    def _replays(self, now: int) -> bool:
        begin = max(self._state.start, now - self._period)
        level, patience = self._as_baseline(begin, now)
        if level is None:
            self._suspect = (-1, 0)
            return False
        if self._suspect[0] != self._state.start:
            self._suspect = (self._state.start, begin)
        if now - self._suspect[1] < patience * self._clog_after:
            return False
        self._replay(level)
        return True

    def _as_baseline(self, begin: int, now: int) -> tuple[Level | None, float]:
        """The level that could be a new baseline, and for what share of a clog's time it must last to be one."""
        s, cause = self._state, self._machine.cause
        lowest = _LOWEST_UNSEEN_STEP if cause == "transient" or now - s.start > self._longest else _LOWEST_STEP
        quieter = s.blocked_roughness < 0.5 * s.roughness
        if s.sign > 0 and s.shallowest > (1 - lowest) * s.open and not quieter:
            return None, 0.0
        level, share, _ = self._machine.survey(begin, now, s.polarity)
        if self._memory.is_absent(level) or not s.open:
            return None, 0.0
        ratio = level.pa / s.open
        # A gain knob scales the noise with the current; a molecule does not.
        if quieter and 0.8 < math.sqrt(level.roughness / s.roughness) / ratio < 1.25:
            return level, 0.0 if cause == "pulse" else 0.3
        if ratio <= (lowest if share > 0.5 else _LOWEST_STEP):
            return None, 0.0
        if cause == "pulse":  # a level that two pulses in a row leave as it was is no molecule's
            same, self._after_pulse_pa = abs(level.pa - self._after_pulse_pa) < 0.04 * level.pa, level.pa
            return level, 0.0 if same else 0.03
        has_events = s.toggles >= _TOGGLES_OF_A_MOLECULE and share > 0.6
        if has_events or cause != "edge":
            return level, 0.03
        return level, 0.3 if abs(1 - ratio) < 0.1 else 1.0

    def _replay(self, level: Level) -> None:
        """Go through the blockade again with a new open level, from its start if that is still kept."""
        machine, s = self._machine, self._state
        start, end, seen_to = s.start, s.end, s.summed_to
        again = machine.rewind(max(start, self._suspect[1] - 2 * self._period), seen_to - FRAME)
        machine.retract(start + 1)
        fsa.sum_up_to(machine.states, machine.ring, again)
        before = s.open_pa, s.noise_pa, s.total, s.summed_from
        s.start, self._suspect = -1, (-1, 0)
        machine.resume(level.after(machine.level), again, "edge")
        s.high_ignored_until = seen_to
        if s.mode == BLOCKED:  # a true blockade came first, and ends at the new level
            s.start, s.end = start, end
            s.open_pa, s.noise_pa, s.total, s.summed_from = before
