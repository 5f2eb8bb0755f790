"""`poreloop detect`."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from poreloop.analysis.choice import EventChoice
from poreloop.analysis.tables.runs import note_types, run_pieces
from poreloop.analysis.tables.writing import Columns, check_table_output, row_count, table_writer
from poreloop.cli.batch import Batch, Scheduler
from poreloop.cli.detection import AS_THE_SIGNAL_SAYS, DetectionOptions
from poreloop.cli.options import ALL_EVENTS, AS_THE_FILE_SAYS, ChoiceOptions, FileOptions
from poreloop.cli.output import tell
from poreloop.errors import PoreloopError
from poreloop.recordings.recording import Recording


def detect(
    *files: Path,
    out: Path,
    levels: Path | None = None,
    journal: Annotated[bool, Parameter(negative="")] = False,
    scheduler: Scheduler = None,
    choice: ChoiceOptions = ALL_EVENTS,
    detection: DetectionOptions = AS_THE_SIGNAL_SAYS,
    reading: FileOptions = AS_THE_FILE_SAYS,
) -> None:
    """Find the blockades in recordings.

    Parameters
    ----------
    files
        Recordings in any format that poreloop reads, or folders of poreloop runs.
    out
        The table of events to write: .csv or .parquet.
    levels
        Also write the table of the levels inside each event.
    journal
        Take a run's events from its journal, with their calls, decisions and actions. This rebuilds its events.csv.
    """
    batch = Batch(files, reading, scheduler, detection, choice)
    if not journal:
        count = _write_detected(batch, out, levels)
    elif levels or detection != AS_THE_SIGNAL_SAYS:
        raise PoreloopError("--journal gives the events as the run saw them: leave out --levels and detection options.")
    else:
        count = _write_journalled(batch, out)
    tell(f"Wrote {count:,} event{'' if count == 1 else 's'} to {out}.")
    batch.finish()


def _write_detected(batch: Batch, out: Path, levels: Path | None) -> int:
    from poreloop.analysis.events import analyse

    check_table_output(out, batch.files)
    if levels:
        check_table_output(levels, batch.files)
        if levels.resolve() == out.resolve():
            raise PoreloopError(f"--out and --levels both name {out}; give each table a file of its own.")
    count = 0
    with ExitStack() as stack:
        add_events = stack.enter_context(table_writer(out))
        add_levels = stack.enter_context(table_writer(levels)) if levels else None
        work = partial(analyse, levels=bool(levels), choice=batch.choice, **batch.detection)
        for _, tables in batch.stream(work, "Detecting"):
            add_events(tables.events)
            if add_levels:
                add_levels(tables.levels | {"event": tables.levels["event"] + count})
            count += row_count(tables.events)
    return count


def _write_journalled(batch: Batch, out: Path) -> int:
    check_table_output(out, [path for path in batch.files if not path.is_dir()])  # a run's own table is no input
    count, notes = 0, _note_types(batch)
    with table_writer(out) as add_events:
        for _, columns in batch.stream(partial(_journalled, batch.choice, notes), "Reading journals"):
            add_events(columns)
            count += row_count(columns)
    return count


def _note_types(batch: Batch) -> dict[str, type]:
    """Of all the runs, which share one table."""
    types: dict[str, type] = {}
    for pore in batch.pores:
        with suppress(PoreloopError, OSError):  # its own job will say what is wrong
            types = note_types(pore.open(), types)
    return types


def _journalled(choice: EventChoice, notes: dict[str, type], recording: Recording) -> Iterator[Columns]:
    for columns in run_pieces(recording, notes):
        kept = choice.select(recording, columns)
        yield {name: values[kept] for name, values in columns.items()}
