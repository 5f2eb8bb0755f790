"""The few ways in which Python may read and steer the automaton."""

import math
from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np

from poreloop.compiled import unchecked
from poreloop.engine.detector import automaton as fsa
from poreloop.engine.detector.levels import Level, Survey, survey
from poreloop.engine.detector.state import (
    DONE,
    FRAME,
    FULL,
    NEVER,
    REACH,
    ROW,
    ROWS,
    STATE,
    TRUNCATED,
    UNLISTED,
    WITHDRAWN,
    Fields,
    State,
)
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.records import Samples, Scaling, Source

Cause = Literal["edge", "pulse", "step", "transient", "break"]
"""What came just before: an edge of the current, a told pulse or step, an untold change of voltage, a gap or start."""

NO_SAMPLES = np.empty(0, np.float32)
NO_SAMPLES.setflags(write=False)

_HISTORY_S = 4.0
_LONGEST_RING = 1 << 24
_LARGEST_PA = 1e15  # stands in for unknown rails, and keeps squares finite


@cache
def _typed_scan() -> Callable[..., int]:
    return unchecked(fsa.scan, np.empty(1, STATE), np.empty(1, np.float32), np.empty(1, ROW), NO_SAMPLES, 0)


class Machine:
    def __init__(self, source: Source, settings: DetectorSettings) -> None:
        self.rate_hz = source.rate_hz
        self.first_look = self.samples(0.05, 2048)  # to learn a level from
        self.step_look = self.samples(0.02, 1024)  # the same, where a voltage step vouches for its start
        length = min(1 << (self.samples(_HISTORY_S, 1 << 16) - 1).bit_length(), _LONGEST_RING)
        self.history_samples = length - 4 * REACH
        self.ring = np.zeros(length + FRAME, np.float32)
        self._hidden = np.empty(2 * REACH, np.float32)
        self.states = np.zeros(1, STATE)
        self._rows = np.zeros(1024, ROW)
        self._row_bytes = self._rows.view(np.uint8).data
        self._scan = _typed_scan()
        self.found = bytearray()  # rows, for the caller to take; numpy is slow to join structured arrays

        self.state: State = Fields.from_buffer(self.states.data)
        s = self.state
        s.mask, s.second, s.min_depth = length - 1, source.rate_hz, settings.min_depth
        s.lookback = 2 * self.first_look + 2 * REACH
        s.hold = min(self.samples(0.001, 2 * FRAME), 16 * FRAME)
        s.memory = self.samples(0.02, 16 * FRAME)
        s.direction = self.direction = {"blockade": 1, "enhancement": -1, "both": 0}[settings.direction]
        s.bias_mv = math.nan if source.bias_mv is None else source.bias_mv
        s.step_look = self.step_look
        s.shortest_span, s.longest_span = self.samples(0.00025, FRAME // 2), self.samples(0.002, FRAME)
        s.start, s.cut_at = -1, NEVER
        self.set_scaling(source.scaling)

        self._resumed: tuple[int, Cause] = (-1, "edge")
        self._rewind_floor, self._rewind_stride = 0, FRAME

    def samples(self, seconds: float, least: int) -> int:
        return max(round(seconds * self.rate_hz), least)

    def set_scaling(self, scaling: Scaling) -> None:
        self.scaling = scaling
        self.rails_pa = np.clip(scaling.rails_pa, -_LARGEST_PA, _LARGEST_PA).astype(np.float32).tolist()
        self.state.low_rail, self.state.high_rail = self.rails_pa

    def scan(self, pa: Samples, stop: int) -> int:
        """Work through contiguous samples that end before `stop`, until they run out or the automaton asks for help."""
        why = self._scan(self.states, self.ring, self._rows, pa, stop)
        while why == FULL:
            self._collect()
            why = self._scan(self.states, self.ring, self._rows, pa, stop)
        if not why:
            return DONE
        self._collect()
        return DONE if why == ROWS else why

    def _collect(self) -> None:
        self.found += self._row_bytes[: self.state.rows * ROW.itemsize]
        self.state.rows = 0

    def history(self, start: int, stop: int) -> Samples:
        length = len(self.ring) - FRAME
        first = start % length
        if (over := first + stop - start - length) <= 0:
            return self.ring[first : first + stop - start]
        return np.concatenate([self.ring[first:length], self.ring[:over]])

    def overwrite(self, start: int, pa: Samples) -> None:
        length = len(self.ring) - FRAME
        first = start % length
        fits = min(len(pa), length - first)
        self.ring[first : first + fits], self.ring[: len(pa) - fits] = pa[:fits], pa[fits:]
        self.ring[length:] = self.ring[:FRAME]

    def survey(self, start: int, stop: int, polarity: float) -> Survey:
        return survey(self.history(start, stop), polarity, self.direction)

    def rewind(self, wanted: int, now: int) -> int:
        """Where a replay may begin. Each begins later than the last, so verdicts cannot undo each other for ever."""
        self._rewind_stride = 2 * self._rewind_stride if wanted < self._rewind_floor else FRAME
        oldest = self.state.horizon - self.history_samples
        begin = min(max(wanted, self._rewind_floor, oldest), now)
        self._rewind_floor = min(begin + self._rewind_stride, now + FRAME)
        return begin

    @property
    def level(self) -> Level:
        s = self.state
        return Level(s.polarity, min(s.settled, s.open), np.array(s.variance[:]), s.roughness, s.step_pa, s.lessons)

    @property
    def cause(self) -> Cause:
        """What came just before the present blockade."""
        at, cause = self._resumed
        return cause if at == self.state.summed_from else "edge"

    def resume_open(self, level: Level, at: int, open_pa: float, cause: Cause, stepped_at: int = -NEVER) -> None:
        """Look for events from `at` on, where the pore is open, perhaps on the tail of a voltage step."""
        fsa.begin_open(self.states, at, stepped_at, cause == "pulse", open_pa, *level)
        self._resumed = (-1, cause)

    def resume(self, level: Level, at: int, cause: Cause, stepped_at: int = -NEVER) -> None:
        """The same where the pore may be blocked. Such a blockade is no capture, since its start was not seen."""
        self.resume_open(level, at, level.pa, cause, stepped_at)
        depth = level.pa - level.polarity * float(self.history(at, at + FRAME // 2).mean())
        sign = float(self.direction) or math.copysign(1.0, depth)
        if cause not in ("edge", "break") or sign * depth > max(self.state.least_depth, 4 * level.noise_pa):
            fsa.begin_unseen(self.states, at, abs(depth), sign)
            self.state.end = TRUNCATED if cause == "break" else UNLISTED
            self._resumed = (at, cause)

    def close(self, stop: int, end: int) -> None:
        s = self.state
        s.stop, s.end = max(stop, s.sure_until), end
        fsa.close(self.states, self.ring, self._rows)
        self._collect()

    def retract(self, sure_until: int) -> None:
        """Take back how long the event was said to last. If it was a capture, that ends, and it goes on unseen."""
        before = self.states.copy()
        if self.state.live:
            self.close(sure_until, WITHDRAWN)
        self.states[:] = before
        self.state.live, self.state.sure_until = 0, sure_until

    def cut(self, at: int, end: int) -> None:
        """End what is open at a sample."""
        fsa.cut(self.states, self.ring, self._rows, at, end, self._hidden)
        self._collect()
