"""The names that a user gives to a recording's events, to train on."""

from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.gui.data.experiment import Experiment
from poreloop.records import UNKNOWN

if TYPE_CHECKING:
    from pandas import DataFrame

_UNDO_STEPS = 50


class Labelling:
    def __init__(self, experiment: Experiment, recording: Path, channel: str | None = None) -> None:
        """`channel` names the pore in a file that has several."""
        self._experiment = experiment
        self._recording, self._channel = recording.resolve(), channel
        self._codes = experiment.events["name"]
        self._saved = self._codes.copy()
        self._undo: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_UNDO_STEPS)

    @property
    def unsaved(self) -> bool:
        return not np.array_equal(self._codes, self._saved)

    def give(self, rows: np.ndarray, name: str) -> str:
        """Name these events. An empty name takes theirs away. Returns the name as it is spelt."""
        if name.casefold() == UNKNOWN:
            raise PoreloopError(f"{UNKNOWN!r} is what a model calls a molecule of no class; choose another name.")
        classes = self._experiment.classes
        in_use = (classes.names[code] for code in np.unique(np.delete(self._codes, rows)).tolist())
        name = next((other for other in in_use if other.casefold() == name.casefold()), name)  # 9gc is 9GC
        self._set(rows, classes.code(name))
        return name

    def undo(self) -> None:
        if self._undo:
            rows, codes = self._undo.pop()
            self._codes[rows] = codes
            self._experiment.revision += 1

    def save(self, path: Path) -> int:
        """Write this recording's names. In a file that has other recordings' too, those stay."""
        import pandas as pd

        from poreloop.analysis.labels import read_labels, write_labels

        events, rate_hz, rows = self._experiment.events, self._experiment.rate_hz, np.flatnonzero(self._codes)
        if not len(rows):
            raise PoreloopError("No event has a label yet: select some on the scatter plot, and type one.")
        labels = pd.DataFrame(
            {
                "file": str(self._recording),
                "start_s": events["sample"][rows] / rate_hz,
                "dwell_s": (events["stop"] - events["sample"])[rows] / rate_hz,
                "label": np.array(self._experiment.classes.names, object)[self._codes[rows]],
            }
            | ({"channel": self._channel} if self._channel else {})
        )
        if path.exists():
            earlier = read_labels(path)
            labels = pd.concat([earlier[~self._is_ours(earlier)], labels])
        write_labels(labels, path)
        self._saved = self._codes.copy()
        return len(rows)

    def load(self, path: Path) -> tuple[int, int]:
        """Take names from a file. Returns how many of this recording's were taken, and how many fit no event."""
        from poreloop.analysis.labels import read_labels

        labels = read_labels(path)
        labels = labels[self._is_ours(labels)]
        if not len(labels):
            raise PoreloopError(f"{path} has no labels for {self._recording.name}.")
        events, was_saved = self._experiment.events, not self.unsaved
        middles = (labels["start_s"] + labels["dwell_s"] / 2).to_numpy(float) * self._experiment.rate_hz
        rows = events.row_at(middles)
        fits = (rows >= 0) & (np.r_[events["stop"], 0][rows] > middles)
        self._set(rows[fits], self._experiment.classes.codes(labels["label"][fits]))
        if was_saved:
            self._saved = self._codes.copy()
        return int(fits.sum()), int((~fits).sum())

    def _is_ours(self, labels: "DataFrame") -> np.ndarray:
        ours = labels["file"].isin({file for file in set(labels["file"]) if Path(file).resolve() == self._recording})
        if self._channel and "channel" in labels:
            ours &= labels["channel"] == self._channel
        return ours.to_numpy(bool)

    def _set(self, rows: np.ndarray, codes: int | np.ndarray) -> None:
        self._undo.append((rows, self._codes[rows]))
        self._codes[rows] = codes
        self._experiment.revision += 1
