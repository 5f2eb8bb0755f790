"""The event table of a poreloop run, with what was decided and done, from its journal alone."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from poreloop.analysis.tables.columns import END_WORDS, detector_columns, gaps_of
from poreloop.analysis.tables.outcomes import Fate
from poreloop.analysis.tables.writing import Columns, joined, table_writer
from poreloop.errors import PoreloopError
from poreloop.recordings.recording import Recording
from poreloop.records import Action, Capture, Decision, Event, Gap, JournalEntry, VoltageChange

if TYPE_CHECKING:
    from pandas import DataFrame

# So many rows are handed over at a time, and as many again are held back: an action may be journalled after its event.
_PIECE_ROWS = 1 << 13
_END_CODES = {word: code for code, word in enumerate(END_WORDS)}
_FIELDS = {"stop": np.int64, "open_pa": float, "noise_pa": float, "residual": float, "bias_mv": float}


class Journalled(NamedTuple):
    """Consecutive events of a run."""

    rows: Columns  # with the fields of a detector's rows
    fates: dict[int, Fate]  # by start, of those with a decision or an action


def write_run_table(recording: Recording, path: Path) -> None:
    """Write a run's `events.csv`, in memory that does not grow with the run."""
    with table_writer(path) as append:
        for piece in run_pieces(recording):
            append(piece)


def run_table(recording: Recording) -> "DataFrame":
    """A run's events with their calls, decisions and actions: what its `events.csv` holds."""
    from pandas import DataFrame

    return DataFrame(run_columns(recording), copy=False)


def run_columns(recording: Recording) -> Columns:
    return joined(run_pieces(recording))


def run_pieces(recording: Recording) -> Iterator[Columns]:
    """The columns of a run's table, in one or more pieces."""
    gaps, last_stop = gaps_of(recording), np.nan
    for piece in read_run(recording):
        yield detector_columns(recording, piece.rows, gaps, last_stop) | _fate_columns(piece, recording.rate_hz)
        last_stop = piece.rows["stop"][-1] if len(piece.rows["stop"]) else last_stop


def read_run(recording: Recording, other: Callable[[JournalEntry], None] | None = None) -> Iterator[Journalled]:
    """A run's events in order, in one or more pieces. `other` is given each entry that is about no capture."""
    if recording.journal is None:
        raise PoreloopError(f"{recording.path} is not a poreloop run, so it has no journal.")
    latest: dict[int, Capture | Event] = {}  # by start, as are the fates
    fates: defaultdict[int, Fate] = defaultdict(Fate)

    def take(count: int) -> Journalled:
        starts = [*sorted(latest), recording.samples]
        events = list(map(latest.pop, starts[:count]))
        if Capture in set(map(type, events)):
            for row, capture in enumerate(events):
                if isinstance(capture, Capture):
                    events[row] = _cut_short(recording, capture, starts[row + 1])
        passed = sorted(fates)
        own = {start: fates.pop(start) for start in passed[: bisect_left(passed, starts[count])]}
        return _piece(cast(list[Event], events), own)

    for entry in recording.journal():
        if type(entry) is Event or type(entry) is Capture:
            latest[entry.sample] = entry
            if len(latest) == 2 * _PIECE_ROWS:
                yield take(_PIECE_ROWS)
        elif (type(entry) is Decision or type(entry) is Action) and entry.capture is not None:
            fates[entry.capture].take(entry)
        elif other:
            other(entry)
    yield take(len(latest))


def _piece(events: list[Event], fates: dict[int, Fate]) -> Journalled:
    events = [event for event in events if event.end != "withdrawn"]
    starts = [event.sample for event in events]
    rows = {name: np.fromiter(map(attrgetter(name), events), kind, len(events)) for name, kind in _FIELDS.items()}
    rows |= {"start": np.array(starts, np.int64), "end": np.array([_END_CODES[each.end] for each in events], np.int8)}
    return Journalled(rows, {start: fates[start] for start in filter(fates.__contains__, starts)})


def _fate_columns(piece: Journalled, rate_hz: float) -> Columns:
    starts, fates = piece.rows["start"], piece.fates.values()
    decided = starts.searchsorted(list(piece.fates))  # where events come by the thousand, few have a fate

    def column(name: str, dtype: type = object) -> np.ndarray:
        values: np.ndarray = np.empty(len(starts), dtype)
        values.fill(getattr(Fate(), name))
        values[decided] = np.fromiter(map(attrgetter(name), fates), dtype, len(fates))
        return values

    return {
        "label": column("label"),
        "confidence": column("confidence", float),
        "decided_s": (column("called_at", float) - starts) / rate_hz,
        "final_label": column("final_label"),
        "decision": column("decision"),
        "action": column("action"),
        "reason": column("difference"),
        "control": column("control", bool),
    }


def _cut_short(recording: Recording, capture: Capture, until: int) -> Event:
    """The event of a capture whose end is not in the journal, as when the run was killed."""
    seams = [mark for mark in recording.marks if isinstance(mark, VoltageChange | Gap)]
    after = bisect_right(seams, capture.sample, key=lambda mark: mark.sample)
    stop = min(seams[after].sample, until) if after < len(seams) else until
    biases = [recording.source.bias_mv, *(mark.mv for mark in seams[:after] if isinstance(mark, VoltageChange))]
    total = sum(pa.sum(dtype=float) for _, pa in recording.pieces(capture.sample, stop))
    residual = total / (stop - capture.sample) / capture.open_pa
    return Event(capture.sample, stop, capture.open_pa, capture.noise_pa, residual, biases[-1], "truncated")
