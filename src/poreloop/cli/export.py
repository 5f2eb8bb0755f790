"""`poreloop export`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from poreloop.cli.detection import AS_THE_SIGNAL_SAYS, DetectionOptions
from poreloop.cli.options import ALL_EVENTS, AS_THE_FILE_SAYS, ChoiceOptions, FileOptions
from poreloop.cli.output import progress, tell
from poreloop.errors import PoreloopError
from poreloop.files import check_output
from poreloop.units import parse_seconds

if TYPE_CHECKING:
    import numpy as np

    from poreloop.recordings.recording import Recording


def export(
    file: Path,
    *,
    out: Path,
    pad: str | None = None,
    choice: ChoiceOptions = ALL_EVENTS,
    detection: DetectionOptions = AS_THE_SIGNAL_SAYS,
    reading: FileOptions = AS_THE_FILE_SAYS,
) -> None:
    """Write a recording as ABF, or its events as cut-outs.

    Parameters
    ----------
    file
        A recording in any format that poreloop reads, or the folder of a poreloop run.
    out
        The file to write: .abf for the signal, or .npz for the samples of each event.
    pad
        For .npz: also keep this much signal on each side of an event, such as 1ms.
    """
    from poreloop.recordings.formats import open_with

    suffix = out.suffix.lower()
    if suffix not in (".abf", ".npz"):
        raise PoreloopError(f"End the name of {out} in .abf for the signal, or in .npz for cut-outs of its events.")
    if suffix == ".abf" and (
        pad is not None or detection != AS_THE_SIGNAL_SAYS or replace(choice, start=None, stop=None) != ALL_EVENTS
    ):
        raise PoreloopError("--pad and the detection options are for cut-outs of events, which go to a .npz file.")
    recording = open_with(file, reading.for_reading())
    check_output(out, recording.files)
    for note in recording.notes:
        tell(note)
    if suffix == ".npz":
        count = _export_events(recording, out, choice, pad or "0s", detection)
        tell(f"Wrote {count:,} event{'' if count == 1 else 's'} to {out}.")
        return
    from poreloop.recordings.abf.export import write_abf

    first, last = _range(recording, choice.start, choice.stop)
    with progress("Exporting") as advance:
        write_abf(recording, out, first, last, advance)
    tell(f"Wrote {last - first:,} samples ({(last - first) / recording.rate_hz:g} s) to {out}.")


def _samples(time: str, recording: "Recording") -> int:
    return round(min(parse_seconds(time) * recording.rate_hz, recording.samples))


def _range(recording: "Recording", start: str | None, stop: str | None) -> tuple[int, int]:
    first = _samples(start or "0s", recording)
    last = recording.samples if stop is None else _samples(stop, recording)
    if first >= last:
        raise PoreloopError(
            f"There are no samples from {start or 'the start'} to {stop or 'the end'}: "
            f"{recording.path} lasts {recording.duration_s:g} s."
        )
    return first, last


def _export_events(
    recording: "Recording", out: Path, choice: ChoiceOptions, pad: str, detection: DetectionOptions
) -> int:
    """The whole recording is searched, so that the events are the very ones that `detect` finds."""
    import numpy as np

    from poreloop.analysis.events import find_events, prepared
    from poreloop.analysis.tables.columns import detector_columns, gaps_of
    from poreloop.recordings.cutouts import write_cutouts

    recording, settings = prepared(recording, **detection.as_keywords())  # filtering may lower the rate
    _range(recording, choice.start, choice.stop)
    margin = _samples(pad, recording)
    with progress("Detecting") as advance:
        rows = find_events(recording, settings, advance)
    columns = detector_columns(recording, rows, gaps_of(recording))
    if recording.journal:
        columns["label"] = _first_calls(recording, rows["start"].tolist())
    inside = choice.for_events().select(recording, rows)
    columns = {
        name: (values.astype(str) if values.dtype == object else values)[inside] for name, values in columns.items()
    }
    rows = rows[inside]
    starts, stops = np.maximum(rows["start"] - margin, 0), np.minimum(rows["stop"] + margin, recording.samples)
    columns |= {"pad_before": rows["start"] - starts, "pad_after": stops - rows["stop"]}
    with progress("Exporting") as advance:
        write_cutouts(recording, out, starts, stops, columns, advance)
    return len(rows)


def _first_calls(recording: "Recording", starts: list[int]) -> "np.ndarray":
    import numpy as np

    from poreloop.records import Decision

    assert recording.journal
    labels: dict[int, str] = {}
    for entry in recording.journal():
        if isinstance(entry, Decision) and entry.label:
            labels.setdefault(entry.capture, entry.label)
    return np.array([labels.get(start, "") for start in starts], str)
