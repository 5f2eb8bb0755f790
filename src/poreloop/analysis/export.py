"""Writing a recording's signal, or its events, for other programs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from poreloop.analysis.batch import Batch, Recordings
from poreloop.analysis.choice import EVERY_EVENT, EventChoice
from poreloop.errors import PoreloopError
from poreloop.files import check_output
from poreloop.recordings.recording import Recording
from poreloop.records import Decision
from poreloop.units import parse_seconds


def export(recording: Recordings, out: str | PathLike[str], *, pad_s: float | str | None = None, **options: Any) -> int:
    """Write the signal as `.abf` or `.csv`, or the samples of each event as `.npz`. Return how many were written.

    `start_s` and `stop_s` choose a range, and `lowpass_hz` filters it. `pad_s` is kept on each side of an event.
    Other keywords are those of `poreloop.detect`.

    - **ABF** is version 2, gap-free, and float32 in pA, so no current is clipped or rounded. The bias becomes the
      holding level. Changes of voltage and gaps become tags, which poreloop reads back. pyabf and neo read the very
      samples. Clampfit has not been tried.
    - **CSV** has the columns `time_s`, `current_pa` and, if any is known, `voltage_mv`. If the range has gaps, a
      column `sweep` counts up at each, and samples that the file lacked are `nan`. poreloop reads both back as gaps.
    - **Cut-outs** are the events that `detect` finds, as snippets. They also hold the columns of the table of events, a
      `version` of 1, and for a run the first call as `label`. That is a model's call, and no known truth.
    """
    if not isinstance(out, str | PathLike) or (suffix := Path(out).suffix.lower()) not in (".abf", ".csv", ".npz"):
        raise PoreloopError(f"End the name of {out} in .abf or .csv for the signal, or in .npz for its events.")
    batch = Batch.of(recording, **options)
    if len(batch.pores) > 1:
        raise PoreloopError(
            f"An export holds one pore, and this would be {len(batch.pores)}: name one file and channel."
        )
    detection = {name: value for name, value in batch.detection.items() if value is not None}
    if suffix == ".npz":
        pad_s = parse_seconds(pad_s if isinstance(pad_s, str) else f"{pad_s or 0}s")
        write = partial(_write_events, batch, Path(out), pad_s)
    elif pad_s is None and set(detection) <= {"lowpass_hz"} and _without_times(batch.choice) == EVERY_EVENT:
        write = partial(_write_signal, batch, Path(out))
    else:
        raise PoreloopError("--pad and the options about events are for cut-outs of events, which go to a .npz file.")
    ((_, count),) = batch.run(write, "Exporting")
    return count


def _without_times(choice: EventChoice) -> EventChoice:
    return replace(choice, start_s=None, stop_s=None)


def _range(recording: Recording, choice: EventChoice) -> tuple[int, int]:
    times_s = (choice.start_s or 0, recording.duration_s if choice.stop_s is None else choice.stop_s)
    start, stop = (round(np.clip(time_s * recording.rate_hz, 0, recording.samples)) for time_s in times_s)
    if start >= stop:
        raise PoreloopError(
            "There are no samples from {:g} s to {:g} s: ".format(*times_s)
            + f"{recording.path} lasts {recording.duration_s:g} s."
        )
    return start, stop


def _write_signal(batch: Batch, out: Path, recording: Recording) -> int:
    check_output(out, recording.files)
    if (lowpass_hz := batch.detection.get("lowpass_hz")) is not None:
        from poreloop.analysis.lowpass import low_passed

        recording = low_passed(recording, lowpass_hz)
    start, stop = _range(recording, batch.choice)
    _signal_writer(out)(recording, out, start, stop)
    return stop - start


def _signal_writer(out: Path) -> Callable[[Recording, Path, int, int], None]:
    """Imported on use, so that neither format pays for the other's library."""
    if out.suffix.lower() == ".csv":
        from poreloop.recordings.text.export import write_csv

        return write_csv
    from poreloop.recordings.abf.export import write_abf

    return write_abf


def _write_events(batch: Batch, out: Path, pad_s: float, recording: Recording) -> int:
    """The whole recording is searched, so that the events are the very ones that `detect` finds."""
    from poreloop.analysis.events import find_events, prepared
    from poreloop.analysis.tables.columns import detector_columns, gaps_of
    from poreloop.recordings.cutouts import write_cutouts

    check_output(out, recording.files)
    recording, settings = prepared(recording, **batch.detection)  # filtering may lower the rate
    _range(recording, batch.choice)
    rows = find_events(recording, settings)
    columns = detector_columns(recording, rows, gaps_of(recording))
    if recording.journal:
        columns["label"] = _first_calls(recording, rows["start"].tolist())
    kept = batch.choice.select(recording, rows)
    columns = {name: (each.astype(str) if each.dtype == object else each)[kept] for name, each in columns.items()}
    rows, margin = rows[kept], round(min(pad_s * recording.rate_hz, recording.samples))
    starts, stops = np.maximum(rows["start"] - margin, 0), np.minimum(rows["stop"] + margin, recording.samples)
    columns |= {"pad_before": rows["start"] - starts, "pad_after": stops - rows["stop"]}
    write_cutouts(recording, out, starts, stops, columns)
    return len(rows)


def _first_calls(recording: Recording, starts: list[int]) -> np.ndarray:
    assert recording.journal
    labels: dict[int, str] = {}
    for entry in recording.journal():
        if isinstance(entry, Decision) and entry.label:
            labels.setdefault(entry.capture, entry.label)
    return np.array([labels.get(start, "") for start in starts], str)
