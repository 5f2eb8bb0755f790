"""The events of a recording or of a file of snippets, alike, for training and classifying."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from poreloop.analysis.batch import Batch
from poreloop.analysis.events import prepared, scan
from poreloop.analysis.tables.columns import detector_columns, gaps_of
from poreloop.analysis.tables.events import batches
from poreloop.analysis.tables.writing import Columns
from poreloop.engine.detector import ENDS, ROW, Detector
from poreloop.errors import PoreloopError
from poreloop.recordings.formats import RecordedPore
from poreloop.recordings.recording import Recording
from poreloop.recordings.snippets import Snippets, holds_snippets, read_snippets


@dataclass(frozen=True)
class _SnippetFile(RecordedPore):
    labels: str = "label"

    def open(self) -> Recording:
        snippets = read_snippets(self.folder / self.path, self.options, self.labels)
        snippets.path = self.path
        return snippets


def allow_snippets(batch: Batch, labels: str = "label") -> None:
    """Let a batch open files of snippets too. `labels` names the array of their classes."""
    batch.pores = [
        _SnippetFile(pore.path, None, pore.options, labels=labels)
        if holds_snippets(pore.path) and not pore.opened
        else pore
        for pore in batch.pores
    ]


def signal_of(recording: Recording, detection: dict[str, Any]) -> Recording:
    """The signal in which the events lie. `detection` holds the keywords of `prepared`."""
    if not isinstance(recording, Snippets):
        return prepared(recording, **detection)[0]
    if any(value is not None for value in detection.values()):
        raise PoreloopError(f"{recording.path} holds events that are cut out already: leave out the detection options.")
    return recording


def events_in(recording: Recording, detection: dict[str, Any]) -> Iterator[tuple[np.ndarray, Columns]]:
    """The detector's rows and their table, in one or more pieces."""
    if isinstance(recording, Snippets):
        yield _given(recording)
        return
    recording, settings = prepared(recording, **detection)
    gaps, last_stop = gaps_of(recording), np.nan
    for rows in batches(scan(recording.blocks(), Detector(recording.source, settings))):
        yield rows, detector_columns(recording, rows, gaps, last_stop)
        last_stop = rows["stop"][-1]
    if np.isnan(last_stop):
        yield np.empty(0, ROW), detector_columns(recording, np.empty(0, ROW), gaps)


def _given(snippets: Snippets) -> tuple[np.ndarray, Columns]:
    events = snippets.events
    rows = np.zeros(len(events["start"]), ROW)
    for name in ("start", "stop", "open_pa", "noise_pa", "residual", "bias_mv", "exit_mv"):
        rows[name] = events[name]
    rows["end"], rows["live"] = [ENDS.index(end) for end in events["end"].tolist()], True
    table = detector_columns(snippets, rows, np.empty(0, np.int64))
    return rows, table | {name: events[name] for name in ("start_s", "since_last_s")}
