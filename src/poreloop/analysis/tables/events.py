"""The event and level tables, from the detector's rows and a second look at the signal."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from operator import itemgetter
from typing import NamedTuple, TypeVar

import numpy as np

from poreloop.analysis.levels.fit import Fit, fit_events
from poreloop.analysis.levels.kernels import LEVEL
from poreloop.analysis.levels.peaks import PEAK
from poreloop.analysis.levels.response import ENOUGH_EVENTS, response_of
from poreloop.analysis.tables.columns import detector_columns, gaps_of, level_columns
from poreloop.analysis.tables.writing import Columns, joined_rows
from poreloop.analysis.voltage_parts import voltage_course
from poreloop.cores import in_threads
from poreloop.engine.detector import ROW
from poreloop.recordings.recording import Recording
from poreloop.records import Block

_BATCH_EVENTS = 1 << 13
_BATCH_SAMPLES = 1 << 22  # events are read a second time, and should still be in the system's cache by then

Piece = TypeVar("Piece")  # some of the detector's rows, and what goes with them


class Tables(NamedTuple):
    events: Columns
    levels: Columns  # empty unless asked for; `event` counts from this piece's first


class Found(NamedTuple):
    rows: np.ndarray
    block: Block | None = None  # that they ended in, if it is still at hand


def measure(recording: Recording, found: Iterable[Found], *, levels: bool = False) -> Iterator[Tables]:
    """The tables, in one or more pieces, of rows as they are found. Other threads fit the levels meanwhile."""
    gaps, marks = gaps_of(recording), recording.marks_so_far
    found = (piece for piece in found if len(piece.rows))
    first = _at_least(ENOUGH_EVENTS, found)
    if not first:
        yield _tables(recording, np.empty(0, ROW), Fit(np.empty(0, LEVEL), np.empty(0, PEAK)), gaps, np.nan)
        return
    response = response_of(recording, joined_rows(first))
    course = voltage_course(recording)

    def fit(piece: Found) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return piece.rows, *fit_events(recording, piece.rows, response, piece.block, course)

    last_stop = np.nan
    for pieces in _gathered(in_threads(fit, chain(map(Found, batches(first)), found)), itemgetter(0)):
        before = 0
        for rows, fitted, _ in pieces:
            fitted["event"] += before
            before += len(rows)
        rows, fitted, peaks = map(joined_rows, zip(*pieces, strict=True))
        if recording.marks_so_far is not marks:  # a NaN has been met
            gaps, marks = gaps_of(recording), recording.marks_so_far
        tables = _tables(recording, rows, Fit(fitted, peaks), gaps, last_stop)
        yield tables if levels else tables._replace(levels={})
        last_stop = rows["stop"][-1]


def _tables(recording: Recording, rows: np.ndarray, fit: Fit, gaps: np.ndarray, last_stop: float) -> Tables:
    """The events, and their sub-levels. An event's levels fill it without gaps.

    Columns
    -------
    event
        The row of the table of events, from 0.
    start_s
        When the level begins.
    dwell_s
        How long it lasts. The one level of a very short event has the corrected values.
    residual
        Its current ÷ the open current at its own voltage. Empty where that voltage lasted under 1 ms.
    bias_mv
        Its own voltage; in a ramp, the mean.
    """
    rate_hz, levels = recording.rate_hz, fit.levels
    events = detector_columns(recording, rows, gaps, last_stop) | level_columns(rows, *fit, rate_hz)
    times = {"start_s": levels["start"] / rate_hz, "dwell_s": (levels["stop"] - levels["start"]) / rate_hz}
    measures = {name: levels[name].copy() for name in ("residual", "bias_mv")}
    return Tables(events, {"event": levels["event"].copy(), **times, **measures})


def _at_least(count: int, found: Iterator[Found]) -> list[np.ndarray]:
    """The rows of the first pieces, up to so many or to the end."""
    taken = []
    for rows, _ in found:
        taken.append(rows)
        if (count := count - len(rows)) <= 0:
            break
    return taken


def batches(found: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The rows in batches that are worth a thread's while, and whose levels take little memory."""
    for pieces in _gathered(filter(len, found), lambda rows: rows):
        yield joined_rows(pieces)


def _gathered(pieces: Iterable[Piece], rows_of: Callable[[Piece], np.ndarray]) -> Iterator[list[Piece]]:
    waiting: list[Piece] = []
    count = since = 0
    for piece in pieces:
        waiting.append(piece)
        rows = rows_of(piece)
        count, stop = count + len(rows), rows["stop"][-1]
        if count >= _BATCH_EVENTS or stop - since >= _BATCH_SAMPLES:
            yield waiting
            waiting, count, since = [], 0, stop
    if waiting:
        yield waiting
