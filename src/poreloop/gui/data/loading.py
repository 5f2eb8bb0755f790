"""Making an experiment of a recording."""

from collections.abc import Callable

import numpy as np

from poreloop.analysis.tables.columns import END_WORDS
from poreloop.analysis.tables.outcomes import Outcome
from poreloop.analysis.tables.runs import read_run
from poreloop.analysis.tables.writing import Columns, joined
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.gui.data.experiment import Experiment
from poreloop.gui.data.pyramid import Pyramid
from poreloop.recordings.recording import Recording
from poreloop.records import Alarm, JournalEntry, Note, Result, VoltageChange


def _with_marks(recording: Recording, signal: Pyramid) -> Experiment:
    experiment = Experiment(signal)
    experiment.set_rails(0, recording.source.scaling.rails_pa)
    if recording.source.bias_mv is not None:
        experiment.add(VoltageChange(0, recording.source.bias_mv))
    for mark in (*recording.marks, *recording.remarks):
        experiment.add(mark)
    return experiment


def with_events(
    recording: Recording, signal: Pyramid, settings: DetectorSettings | None, progress: Callable[[float], None]
) -> Experiment:
    """The whole experiment. A run's events are those of its journal, unless `settings` ask for others."""
    experiment = _with_marks(recording, signal)
    if recording.journal and settings is None:
        _read_run(recording, experiment, progress)
    else:
        from poreloop.analysis.events import find_events

        _fill(experiment, find_events(recording, settings, progress))
    return experiment


def _fill(experiment: Experiment, rows: np.ndarray | Columns) -> None:
    measures = {name: rows[name] for name in ("stop", "open_pa", "noise_pa", "residual", "bias_mv", "exit_mv")}
    experiment.events.fill(sample=rows["start"], end=END_WORDS[rows["end"]], **measures)


def _read_run(recording: Recording, experiment: Experiment, progress: Callable[[float], None]) -> None:
    def add_note(entry: JournalEntry) -> None:
        if isinstance(entry, Note | Alarm | Result):
            experiment.add(entry)

    pieces: list[Columns] = []
    outcomes: dict[int, Outcome] = {}
    for piece in read_run(recording, add_note):
        pieces.append(piece.rows)
        outcomes |= piece.outcomes
        progress(piece.rows["stop"].max(initial=0) / max(recording.samples, 1))
    _fill(experiment, joined(pieces))
    experiment.classes.codes(sorted({outcome.label or "" for outcome in outcomes.values()}))
    for row, outcome in zip(experiment.events.row_at(list(outcomes)).tolist(), outcomes.values(), strict=True):
        experiment.set_outcome(row, outcome)
