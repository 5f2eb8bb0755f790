"""A stream's messages as a script wants them: rows of the event table, and blocks of current."""

import math
import time
import warnings
from collections import deque
from collections.abc import Iterator
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.records import Alarm, Capture, Event, Gap, JournalEntry, Samples, Source
from poreloop.wire.messages import Entries, Raw, Status
from poreloop.wire.stream import Subscriber

_LAST_WORD_S = 0.1  # what a program notes or does as a molecule leaves comes just after its event


class MissedWarning(UserWarning):
    """A client fell behind, and missed `what` ("events" or "samples") from `start_s` to `stop_s` of the run."""

    def __init__(self, what: str, start_s: float, stop_s: float) -> None:
        super().__init__(f"This client fell behind, and missed the {what} from {start_s:.3f} s to {stop_s:.3f} s.")
        self.what, self.start_s, self.stop_s = what, start_s, stop_s


class EventRow(SimpleNamespace):
    """One event, with an attribute for each column of `events.csv`. `vars(row)` gives them as a dictionary."""

    start_s: float
    dwell_s: float
    bias_mv: float
    open_pa: float
    residual: float
    end: str
    label: str | None
    confidence: float
    action: str


class SampleBlock(NamedTuple):
    """Consecutive samples of current, in pA."""

    start: int  # the first one's index, from the run's start
    rate_hz: float
    pa: Samples
    missed: int  # samples before these that this client did not get


def sample_blocks(stream: Subscriber, timeout_s: float | None) -> Iterator[SampleBlock]:
    """From a subscription to `raw` and `status`, which is closed at the end."""
    expected = None
    with stream:
        for _, body, pa in filter(None, stream.follow(timeout_s)):
            if isinstance(body, Raw) and pa is not None:
                missed = 0 if expected is None else body.start - expected
                _warn_of_samples(body.start - missed, body.start, body.rate_hz)
                expected = body.start + len(pa)
                yield SampleBlock(body.start, body.rate_hz, pa, missed)
            elif isinstance(body, Status) and not body.running:
                return _warn_of_samples(expected or body.summary.samples, body.summary.samples, body.rate_hz)


def _warn_of_samples(start: int, stop: int, rate_hz: float) -> None:
    if stop > start:
        warnings.warn(MissedWarning("samples", start / rate_hz, stop / rate_hz), stacklevel=3)


class EventFeed:
    """Turns a subscription to `journal` into rows. Each is given once, however often the iteration is taken up."""

    def __init__(self, stream: Subscriber, status: Status) -> None:
        self.stream = stream
        self._rate_hz = status.rate_hz
        self._rows: deque[EventRow] = deque()
        self._entries: list[JournalEntry] = []  # about molecules that have no row yet
        self._previous: list[Event] = []  # the last that has one, from which the next one's interval counts
        self._gaps: list[Gap] = []
        self._first = status.summary.samples  # of a molecule before it, a part of the story would be missing
        self._position = self._first  # the latest sample heard of
        self._seq: int | None = None
        self._event_heard_s = 0.0
        self._ended = False
        self._fault: str | None = None

    def rows(self, timeout_s: float | None) -> Iterator[EventRow]:
        messages = self.stream.follow(timeout_s)
        while True:
            while self._rows:
                yield self._rows.popleft()
            if self._ended:
                break
            try:
                message = next(messages)
            except StopIteration:
                return
            if message and isinstance(message.body, Entries):
                self._take(message.body)
            self._make_rows()
        if self._fault:
            raise PoreloopError(self._fault)

    def _take(self, body: Entries) -> None:
        self._ended = not body.entries
        if self._seq is not None and body.seq != self._seq + 1:
            stop_s = body.entries[0].sample / self._rate_hz if body.entries else math.inf
            warnings.warn(MissedWarning("events", self._position / self._rate_hz, stop_s), stacklevel=3)
            self._make_rows(of_all=True)
            self._previous, self._first = [], body.entries[0].sample if body.entries else 0
        self._seq = body.seq
        for entry in body.entries:
            if _molecule_of(entry) >= self._first:
                self._entries.append(entry)
            if isinstance(entry, Event):
                self._position, self._event_heard_s = entry.stop, time.monotonic()
            elif isinstance(entry, Gap):
                self._gaps.append(entry)
            elif isinstance(entry, Alarm) and entry.code == "fault":
                self._fault = entry.text

    def _make_rows(self, of_all: bool = False) -> None:
        settled = of_all or self._ended or time.monotonic() > self._event_heard_s + _LAST_WORD_S
        latest = max((entry.sample for entry in self._entries if isinstance(entry, Capture | Event)), default=0)
        ends = {one.sample: one for one in self._entries if isinstance(one, Event) and (settled or one.sample < latest)}
        if not ends:
            return
        last = max(ends)
        about = [entry for entry in self._entries if getattr(entry, "capture", None) in ends]
        self._entries = [entry for entry in self._entries if _molecule_of(entry) > last]
        events = [*self._previous, *(event for event in ends.values() if event.end != "withdrawn")]
        self._rows += _as_rows([*events, *about], self._gaps, self._rate_hz)[len(self._previous) :]
        self._previous = events[-1:]
        self._gaps = [gap for gap in self._gaps if gap.sample >= ends[last].sample]


def _molecule_of(entry: JournalEntry) -> int:
    """The start of the capture that an entry is about, or -1."""
    start = entry.sample if isinstance(entry, Capture | Event) else getattr(entry, "capture", None)
    return -1 if start is None else start


def _as_rows(entries: list[JournalEntry], gaps: list[Gap], rate_hz: float) -> list[EventRow]:
    """By the code that writes `events.csv`."""
    from poreloop.analysis.tables.runs import run_columns
    from poreloop.recordings.recording import Recording

    samples = max((entry.stop + 1 for entry in entries if isinstance(entry, Event)), default=0)
    run = Recording(None, Source(rate_hz), samples, lambda *_: np.empty(0), marks=gaps, journal=entries.__iter__)
    columns = {name: values.tolist() for name, values in run_columns(run).items()}
    return [EventRow(**dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]
