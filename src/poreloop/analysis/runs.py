"""The event table of a poreloop run, with what was decided and done, from its journal alone."""

import math
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from poreloop.analysis.event_tables import detector_columns, gaps_of
from poreloop.analysis.tables import Columns
from poreloop.engine.detector import ENDS, ROW
from poreloop.errors import PoreloopError
from poreloop.recordings.recording import Recording
from poreloop.records import Action, Capture, Decision, Event, Gap, VoltageChange

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(slots=True)
class _Fate:
    """What became of one capture."""

    label: str | None = None
    confidence: float = math.nan
    decided_at: float = math.nan
    final_label: str | None = None
    decision: str | None = None
    action: str = "none"
    reason: str | None = None
    control: bool = False

    def decide(self, decision: Decision) -> None:
        if decision.label is not None:
            if self.label is None:
                self.label, self.decided_at = decision.label, decision.sample
                self.confidence = math.nan if decision.confidence is None else decision.confidence
            self.final_label = decision.label
        if decision.verdict in ("keep", "eject"):
            self.decision = decision.verdict
        elif decision.verdict == "release":
            self.decision = self.decision or "keep"
        self.control |= decision.control

    def act(self, action: Action) -> None:
        if self.action == "none":
            self.action = action.action
            self.reason = self.reason or action.reason or None

    @property
    def difference(self) -> str | None:
        """Why the action is not what was decided."""
        return None if self.decision == self.action == "eject" else self.reason


def run_table(recording: Recording) -> "DataFrame":
    """A run's events with their calls, decisions and actions: what its `events.csv` holds."""
    from pandas import DataFrame

    return DataFrame(run_columns(recording), copy=False)


def run_columns(recording: Recording) -> Columns:
    rows, fates = _read_journal(recording)

    def column(name: str, dtype: type = object) -> np.ndarray:
        return np.array([getattr(fate, name) for fate in fates], dtype)

    return detector_columns(recording, rows, gaps_of(recording)) | {
        "label": column("label"),
        "confidence": column("confidence", float),
        "decided_s": (column("decided_at", float) - rows["start"]) / recording.rate_hz,
        "final_label": column("final_label"),
        "decision": column("decision"),
        "action": column("action"),
        "reason": column("difference"),
        "control": column("control", bool),
    }


def _read_journal(recording: Recording) -> tuple[np.ndarray, list[_Fate]]:
    if recording.journal is None:
        raise PoreloopError(f"{recording.path} is not a poreloop run, so it has no journal.")
    unfinished: dict[int, Capture] = {}
    fates: defaultdict[int, _Fate] = defaultdict(_Fate)
    rows = np.zeros(1024, ROW)
    count = 0

    def add(event: Event) -> None:
        nonlocal rows, count
        if count == len(rows):
            rows = np.resize(rows, 2 * count)
        bias_mv = math.nan if event.bias_mv is None else event.bias_mv
        measured = event.open_pa, event.noise_pa, event.residual, bias_mv
        rows[count] = (event.sample, event.stop, *measured, ENDS.index(event.end), True)
        count += 1

    for entry in recording.journal():
        if isinstance(entry, Capture):
            unfinished[entry.sample] = entry
        elif isinstance(entry, Event):
            unfinished.pop(entry.sample, None)
            if entry.end != "withdrawn":
                add(entry)
        elif isinstance(entry, Decision):
            fates[entry.capture].decide(entry)
        elif isinstance(entry, Action) and entry.capture is not None:
            fates[entry.capture].act(entry)
    for capture in unfinished.values():
        if capture.sample < recording.samples:
            add(_cut_short(recording, capture))
    rows = rows[np.argsort(rows["start"][:count], kind="stable")]
    undecided = _Fate()
    return rows, [fates.get(start, undecided) for start in rows["start"].tolist()]


def _cut_short(recording: Recording, capture: Capture) -> Event:
    """The event of a capture that was still open when the run was killed."""
    seams = [mark for mark in recording.marks if isinstance(mark, VoltageChange | Gap)]
    after = bisect_right(seams, capture.sample, key=lambda mark: mark.sample)
    stop = min(seams[after].sample, recording.samples) if after < len(seams) else recording.samples
    biases = [recording.source.bias_mv, *(mark.mv for mark in seams[:after] if isinstance(mark, VoltageChange))]
    total = sum(pa.sum(dtype=float) for _, pa in recording.pieces(capture.sample, stop))
    residual = total / (stop - capture.sample) / capture.open_pa
    return Event(capture.sample, stop, capture.open_pa, capture.noise_pa, residual, biases[-1], "truncated")
