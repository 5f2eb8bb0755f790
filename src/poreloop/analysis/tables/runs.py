"""The event table of a poreloop run, with what was decided and done, from its journal alone."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from poreloop.analysis.tables.columns import END_WORDS, detector_columns, gaps_of, note_columns, outcome_columns
from poreloop.analysis.tables.outcomes import Outcome
from poreloop.analysis.tables.writing import Columns, joined, table_writer
from poreloop.errors import PoreloopError
from poreloop.recordings.native.folder import JOURNAL
from poreloop.recordings.recording import Recording
from poreloop.records import Action, Annotation, Capture, Decision, Event, Gap, JournalEntry, VoltageChange

if TYPE_CHECKING:
    from pandas import DataFrame

# So many rows are handed over at a time, and as many again are held back: an action may be journalled after its event.
_PIECE_ROWS = 1 << 13
_OF_CAPTURES = (Decision, Action, Annotation)
_END_CODES = {word: code for code, word in enumerate(END_WORDS)}
_FIELDS = {"stop": np.int64} | dict.fromkeys(("open_pa", "noise_pa", "residual", "bias_mv", "exit_mv"), float)


class Journalled(NamedTuple):
    """Consecutive events of a run."""

    rows: Columns  # with the fields of a detector's rows
    outcomes: dict[int, Outcome]  # by start, of those with a decision, an action or a note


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


def run_pieces(
    recording: Recording,
    notes: dict[str, type] | None = None,
    other: Callable[[JournalEntry], None] | None = None,
) -> Iterator[Columns]:
    """The columns of a run's table, in one or more pieces. `notes` are from `note_types`; `other` is `read_run`'s."""
    gaps, last_stop = gaps_of(recording), np.nan
    notes = note_types(recording, {}) if notes is None else notes
    for rows, outcomes in read_run(recording, other):
        columns = detector_columns(recording, rows, gaps, last_stop)
        columns |= outcome_columns(rows["start"], outcomes, recording.rate_hz)
        yield columns | note_columns(rows["start"], outcomes, notes, taken=columns)
        last_stop = rows["stop"][-1] if len(rows["stop"]) else last_stop


def note_types(run: Recording, earlier: dict[str, type]) -> dict[str, type]:
    """The names that programs noted, and `earlier` ones, with their columns' types. A table must know them first."""
    types = dict(earlier)
    for entry in run.journal() if run.journal and _may_have_notes(run) else ():
        if type(entry) is Annotation:
            for name, value in entry.values.items():
                types[name] = types.get(name, float) if value is None or type(value) in (int, float) else object
    return types


def _may_have_notes(run: Recording) -> bool:
    """Searching a journal takes a twentieth of the time that decoding it does."""
    if not (run.path and (run.path / JOURNAL).is_file()):
        return True
    with (run.path / JOURNAL).open("rb") as file:
        return any(b'"annotation"' in lines for lines in iter(lambda: file.read(1 << 20) + file.readline(), b""))


def read_run(recording: Recording, other: Callable[[JournalEntry], None] | None = None) -> Iterator[Journalled]:
    """A run's events in order, in one or more pieces. `other` is given each entry that is about no capture."""
    if recording.journal is None:
        raise PoreloopError(f"{recording.path} is not a poreloop run, so it has no journal.")
    latest: dict[int, Capture | Event] = {}  # by start, as are the outcomes
    outcomes: defaultdict[int, Outcome] = defaultdict(Outcome)

    def take(count: int) -> Journalled:
        starts = [*sorted(latest), recording.samples]
        events = list(map(latest.pop, starts[:count]))
        if Capture in set(map(type, events)):
            for row, capture in enumerate(events):
                if isinstance(capture, Capture):
                    events[row] = _cut_short(recording, capture, starts[row + 1])
        passed = sorted(outcomes)
        own = {start: outcomes.pop(start) for start in passed[: bisect_left(passed, starts[count])]}
        return _piece(cast(list[Event], events), own)

    for entry in recording.journal():
        if type(entry) is Event or type(entry) is Capture:
            latest[entry.sample] = entry
            if len(latest) == 2 * _PIECE_ROWS:
                yield take(_PIECE_ROWS)
        elif isinstance(entry, _OF_CAPTURES) and entry.capture is not None:
            outcomes[entry.capture].take(entry)
        elif other:
            other(entry)
    yield take(len(latest))


def _piece(events: list[Event], outcomes: dict[int, Outcome]) -> Journalled:
    events = [event for event in events if event.end != "withdrawn"]
    starts = [event.sample for event in events]
    rows = {name: np.fromiter(map(attrgetter(name), events), kind, len(events)) for name, kind in _FIELDS.items()}
    rows |= {"start": np.array(starts, np.int64), "end": np.array([_END_CODES[each.end] for each in events], np.int8)}
    return Journalled(rows, {start: outcomes[start] for start in filter(outcomes.__contains__, starts)})


def _cut_short(recording: Recording, capture: Capture, until: int) -> Event:
    """The event of a capture whose end is not in the journal, as when the run was killed."""
    seams = [mark for mark in recording.marks if isinstance(mark, VoltageChange | Gap)]
    after = bisect_right(seams, capture.sample, key=lambda mark: mark.sample)
    stop = min(seams[after].sample, until) if after < len(seams) else until
    biases = [recording.source.bias_mv, *(mark.mv for mark in seams[:after] if isinstance(mark, VoltageChange))]
    total = sum(pa.sum(dtype=float) for _, pa in recording.pieces(capture.sample, stop))
    residual = total / (stop - capture.sample) / capture.open_pa
    return Event(capture.sample, stop, capture.open_pa, capture.noise_pa, residual, biases[-1], "truncated")
