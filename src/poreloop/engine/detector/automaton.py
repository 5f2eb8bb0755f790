"""The few ways in which Python may run and steer the compiled automaton."""

import math
from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np

from poreloop.compiled import compile_callee, compiling_alongside, unchecked
from poreloop.engine.detector import states
from poreloop.engine.detector.bursts import LONGEST_BURST
from poreloop.engine.detector.event import ROW, TRUNCATED, UNLISTED
from poreloop.engine.detector.frames import FRAME, NEVER, REACH, Record, fields_of
from poreloop.engine.detector.levels import Level
from poreloop.engine.detector.model import PoreModel, set_level, view_of
from poreloop.engine.detector.open_level import PORE, renew_thresholds
from poreloop.engine.detector.states import AUTOMATON, BLOCKED, DONE, FULL, OPEN, ROWS, ROWS_AT_ONCE, WAITING
from poreloop.engine.detector.trace import TRACE, Trace
from poreloop.engine.detector.tuning import T
from poreloop.records import Samples

Entry = Literal["seen", "pulse", "step", "transient", "break"]
"""How a blockade began: with an edge, or unseen in a told pulse or step, an untold change of voltage, or a gap."""

NO_SAMPLES = np.empty(0, np.float32)
NO_SAMPLES.setflags(write=False)

_Fields = fields_of(AUTOMATON)


def _compile_closing() -> None:
    """A quarter of a first run's wait for `scan`, which another process can take."""
    records = (np.zeros(1, dtype)[0] for dtype in (AUTOMATON, PORE))
    compile_callee(states._close, *records, *(np.empty(1, dtype) for dtype in (np.float32, ROW, np.uint8)), 0)


@cache
@compiling_alongside(_compile_closing)
def _typed_scan() -> Callable[..., int]:
    arrays = (np.empty(1, dtype) for dtype in (AUTOMATON, PORE, TRACE, np.float32, ROW, np.uint8))
    return unchecked(states.scan, *arrays, NO_SAMPLES, 0, 0)


class Automaton:
    def __init__(self, trace: Trace, model: PoreModel, merge_gap_s: float | None) -> None:
        self.trace, self.model = trace, model
        self._record = np.zeros(1, AUTOMATON)
        self._rows = np.zeros(ROWS_AT_ONCE + LONGEST_BURST // 2 + 4, ROW)  # untouched pages cost nothing
        self._row_bytes = self._rows.view(np.uint8).data
        self._arrays = (trace.ring, self._rows, np.zeros(LONGEST_BURST, np.uint8))
        self._scan_arrays = (self._record, model.record, trace.record, *self._arrays)
        self._scan = _typed_scan()
        self.found = bytearray()  # rows, for the caller to take; numpy is slow to join structured arrays

        self.state: Record = _Fields.from_buffer(self._record.data)
        a = self.state
        self.event: Record = a.event
        a.lookback = 2 * model.first_look + 2 * REACH
        a.merge_gap = 0 if merge_gap_s is None else trace.samples(merge_gap_s, 1)
        a.hold = min(trace.samples(T.hold_s, 2 * FRAME), 16 * FRAME)
        a.cut_at, a.high_from, a.window.low, self.event.start = NEVER, NEVER, math.inf, -1

        self.bridged_until = 0  # the end of the last glitch that was painted over
        self._entry: tuple[int, Entry] = (-1, "seen")
        self._rewind_floor, self._rewind_stride, self._started_over_at = 0, FRAME, 0

    def scan(self, pa: Samples, pa_stop: int, stop: int) -> int:
        """Work up to `stop` through samples that end at `pa_stop`, unless the automaton asks for help first."""
        while why := self._scan(*self._scan_arrays, pa, pa_stop, stop):
            self._collect()
            if why != FULL:
                return DONE if why == ROWS else why
        return DONE

    def _collect(self) -> None:
        found = self.state.found
        self.found += self._row_bytes[: found.rows * ROW.itemsize]
        found.rows = 0

    def _edit(self, how: int, at: int = 0) -> float:
        size_pa = states.edit_event(self._record, self.model.record, *self._arrays, how, at)
        self._collect()
        return size_pa

    @property
    def entry(self) -> Entry:
        since, entry = self._entry
        return entry if since == self.event.since else "seen"

    @property
    def residual(self) -> float:
        """The event's mean so far."""
        e = self.event
        if not (e.carried or self.model.state.ramp_mv) and e.summed_to > e.summed_from:  # for speed
            return e.total / (e.summed_to - e.summed_from) / abs(e.open_pa)
        return self._edit(states.SUM, e.summed_to) / abs(e.open_pa)

    def rewind(self, wanted: int, now: int) -> int:
        """Where a replay may begin. Each begins later than the last, so verdicts cannot undo each other for ever."""
        self._rewind_stride = 2 * self._rewind_stride if wanted < self._rewind_floor else FRAME
        begin = min(max(wanted, self._rewind_floor, self.state.horizon - self.trace.kept), now)
        self._rewind_floor = min(begin + self._rewind_stride, now + FRAME)
        return begin

    def start_over(self, wanted: int, rose_at: int, now: int) -> int:
        """Where to begin again after a rise that made all before it a blockade. One rise may do that only once."""
        if rose_at < self._started_over_at:
            return rose_at
        self._started_over_at = now
        return wanted

    def forget_events(self) -> None:
        """The events so far may have been a molecule's own dips, so they do not show what is usual."""
        self.state.found.count, self.state.found.residual = 0, 0.0

    def wait(self) -> None:
        self.state.mode = WAITING

    def resume_open(self, at: int) -> None:
        a = self.state
        a.mode, a.cursor, a.open_from, a.mid, a.slow, a.high_from = OPEN, at, at, 0.0, 0.0, NEVER
        a.window.since = max(a.window.since, at)
        self.event.roughness = self.model.state.roughness

    def resume_blocked(self, at: int, entry: Entry, end: int = UNLISTED, start: int | None = None) -> None:
        """Go on in a blockade: the event under way, or else a new one from `start`."""
        a, e, p = self.state, self.event, self.model.state
        self.resume_open(at)
        depth = p.open - p.polarity * self.trace.span(at, at + FRAME // 2)[0]
        if e.start < 0:
            e.depth, e.sign = abs(depth), float(p.direction) or math.copysign(1.0, depth)
            self._edit(states.BEGIN, at)
            e.end, e.start = end, at if start is None else start
        e.since, e.toggled_at, e.depth, e.plateau, e.shallowest = at, at, abs(depth), abs(depth), abs(depth)
        e.stop = at
        a.mode, a.review_at, self._entry = BLOCKED, at + a.first_review, (at, entry)

    def resume(self, at: int, entry: Entry, start: int | None = None) -> None:
        """Go on where the pore may be open or blocked. Such a blockade is no capture, since its start was not seen."""
        p = self.model.state
        depth = p.open - p.polarity * self.trace.span(at, at + FRAME // 2)[0]
        if (p.direction * depth or abs(depth)) > max(p.least_depth, T.stray_sd * p.noise[0]):
            self.resume_blocked(at, entry, TRUNCATED if entry == "break" else UNLISTED, start)
        else:
            self.resume_open(at)

    def sum_to(self, sample: int) -> None:
        self._edit(states.SUM, sample)

    def carry(self, level: Level, at: int) -> None:
        """A second pore came or went at a sample, and the event goes on. It keeps the mean that it had until then."""
        self.event.total, self.event.carried, self.event.second_pore = self._edit(states.SUM, at), 1, 1
        self.model.use(level, at)
        self.resume_blocked(self.state.cursor - FRAME, "seen")

    def withdraw(self, sure_until: int) -> None:
        """Take back how long the event was said to last. If it was a capture, that ends, and it goes on unseen."""
        self._edit(states.WITHDRAW)
        self.event.sure_until = sure_until

    def drop(self) -> None:
        """The event was none."""
        self._edit(states.WITHDRAW)
        self.event.start = -1

    def close(self, stop: int, end: int) -> None:
        e = self.event
        e.stop, e.end = max(stop, e.sure_until), end
        self._edit(states.CLOSE)

    def cut(self, at: int, end: int) -> None:
        """End what is open at a sample, by showing the automaton an open pore from there on.

        With `end` as CARRIED, an event that lasts until then is kept, with the mean that it had.
        """
        a, e, p, trace = self.state, self.event, self.model.state, self.trace
        hidden, pore, window = trace.read(at, at + 2 * REACH).copy(), self.model.record.tobytes(), bytes(a.window)
        kept = a.horizon, a.open_samples, a.counted_to
        trace.overwrite(at, np.full(len(hidden), p.polarity * p.open, np.float32))
        a.cut_at, a.cut_end, a.horizon, a.high_ignored_until = at, end, NEVER, NEVER
        a.review_at = NEVER
        while self.scan(NO_SAMPLES, 0, at + len(hidden)) in (states.REVIEW, states.OVERSHOOT):
            a.review_at = NEVER
        if e.start >= 0:
            e.stop = max(at if a.mode == BLOCKED else e.stop, e.sure_until)  # a transient may have stopped it
            self._edit(states.CLOSE)
        if e.start >= 0:
            e.total, e.carried = self._edit(states.SUM, e.stop), 1
        trace.overwrite(at, hidden)
        self.model.record.view(np.uint8).data[:] = pore
        a.window = type(a.window).from_buffer_copy(window)
        a.horizon, a.open_samples, a.counted_to = kept
        a.mode, a.cut_at, a.high_ignored_until = WAITING, NEVER, 0

    def events_under(self, level: Level, start: int, stop: int) -> Record:
        """What the events of a stretch would be like if this were the open level. Nothing is changed."""
        record, pore = np.zeros(1, AUTOMATON), self.model.record.copy()
        a, p = _Fields.from_buffer(record.data), view_of(pore)
        set_level(p, level)
        p.doubt, p.unsure_since = 0.0, -NEVER
        renew_thresholds(pore, start)
        a.hold, a.cut_at, a.high_ignored_until, a.horizon, a.first_review = self.state.hold, NEVER, NEVER, NEVER, NEVER
        a.mode, a.cursor, a.open_from, a.event.start, a.event.roughness = OPEN, start, start, -1, level.roughness
        while self._scan(record, pore, self.trace.record, *self._arrays, NO_SAMPLES, 0, stop) in (
            FULL,
            states.OVERSHOOT,
        ):
            a.found.rows = 0
        return a.found
