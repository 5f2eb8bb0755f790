"""Making an experiment of a recording."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from threading import Lock

import numpy as np

from poreloop.engine.detector_settings import DetectorSettings
from poreloop.gui.experiment import Experiment, event_table
from poreloop.gui.pyramid import Pyramid
from poreloop.recordings.recording import Recording
from poreloop.records import Action, Alarm, Decision, JournalEntry, Note


def shareable(recording: Recording) -> Recording:
    """The same recording, safe to read from several threads: some readers move a file's position."""
    lock = Lock()

    def read_raw(start: int, stop: int) -> np.ndarray:
        with lock:
            return recording.read_raw(start, stop)

    return replace(recording, read_raw=read_raw)


def _with_marks(recording: Recording, signal: Pyramid) -> Experiment:
    experiment = Experiment(signal, 0, len(recording.marks) + 1)
    experiment.set_rails(0, recording.source.scaling.rails_pa)
    if recording.source.bias_mv is not None:
        experiment.voltages.put(0, mv=recording.source.bias_mv)
    for mark in recording.marks:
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
        _detect(recording, experiment, settings, progress)
    return experiment


def _detect(
    recording: Recording, experiment: Experiment, settings: DetectorSettings | None, progress: Callable[[float], None]
) -> None:
    from poreloop.analysis.events import find_events
    from poreloop.engine.detector import ENDS

    rows = find_events(recording, settings, progress)
    measures = {name: rows[name] for name in ("stop", "open_pa", "noise_pa", "residual", "bias_mv")}
    experiment.events = event_table(len(rows))
    experiment.events.fill(sample=rows["start"], end=np.array(ENDS, object)[rows["end"]], **measures)


def _read_run(recording: Recording, experiment: Experiment, progress: Callable[[float], None]) -> None:
    from poreloop.analysis.events import run_table

    reasons: dict[int, str] = {}
    latencies_ms: dict[int, float] = {}

    def overheard() -> Iterator[JournalEntry]:
        """The journal on its way into the table, which has no column for these."""
        assert recording.journal
        for count, entry in enumerate(recording.journal()):
            if isinstance(entry, Decision) and entry.verdict in ("keep", "eject"):
                reasons[entry.capture] = entry.reason
            elif isinstance(entry, Action) and entry.capture is not None and entry.latency_ms is not None:
                latencies_ms.setdefault(entry.capture, entry.latency_ms)
            elif isinstance(entry, Note | Alarm):
                experiment.add(entry)
            if not count % 1000:
                progress(entry.sample / max(recording.samples, 1))
            yield entry

    table = run_table(replace(recording, journal=overheard))

    def samples(column: str) -> np.ndarray:
        return np.rint(table[column].fillna(0).to_numpy(float) * recording.rate_hz).astype(np.int64)

    def words(column: str) -> np.ndarray:
        return table[column].astype(object).where(table[column].notna(), "").to_numpy()

    experiment.classes.codes(sorted(set(words("label"))))  # in a model's order, so that the colours are those seen live
    starts = samples("start_s")
    experiment.events = event_table(len(table))
    experiment.events.fill(
        sample=starts,
        stop=starts + samples("dwell_s"),
        called_at=starts + samples("decided_s"),
        reason=[reasons.get(start) for start in starts.tolist()],
        latency_ms=[latencies_ms.get(start, np.nan) for start in starts.tolist()],
        why=words("reason"),
        **{name: experiment.classes.codes(words(name)) for name in ("label", "final_label")},
        **{name: words(name) for name in ("end", "decision", "action")},
        **{name: table[name] for name in ("open_pa", "noise_pa", "residual", "bias_mv", "confidence", "control")},
    )
