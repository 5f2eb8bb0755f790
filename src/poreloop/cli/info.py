"""`poreloop info`."""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from poreloop.cli.options import AS_THE_FILE_SAYS, FileOptions, JsonFlag
from poreloop.cli.output import print_json, tell

if TYPE_CHECKING:
    from poreloop.recordings.recording import ReadOptions, Recording

_MOST_REMARKS = 200


def info(file: Path, *, json: JsonFlag = False, reading: FileOptions = AS_THE_FILE_SAYS) -> None:
    """Describe a recording, or a file of event snippets.

    Parameters
    ----------
    file
        A recording in any format that poreloop reads, or the folder of a poreloop run.
    """
    from poreloop.recordings.snippets import describe_snippets, holds_snippets

    snippets = holds_snippets(file)
    facts = describe_snippets(file) if snippets else _describe(file, reading.for_reading())
    for note in facts["notes"]:
        tell(note)
    if json:
        print_json(facts)
        return
    for name, text in _snippet_rows(facts) if snippets else _rows(facts):
        # A file's own words may hold escape codes, which a terminal would obey.
        print(f"{name:<11}", "".join(letter if letter.isprintable() else " " for letter in text))


def _snippet_rows(facts: dict[str, Any]) -> list[tuple[str, str]]:
    rate, lengths = facts["rate_hz"], facts["samples_per_event"]
    return [
        ("file", facts["file"]),
        ("format", facts["format"]),
        ("events", f"{facts['events']:,}" + (", of {:,} to {:,} samples".format(*lengths) if lengths else "")),
        ("rate", f"{rate:,.8g} Hz" if rate else "not given"),
        ("arrays", ", ".join(facts["arrays"])),
        *((name, ", ".join(f"{key} ({n:,})" for key, n in counts.items())) for name, counts in facts["counts"].items()),
    ]


def _describe(file: Path, options: "ReadOptions") -> dict[str, Any]:
    from poreloop.recordings.contents import NoCurrent
    from poreloop.recordings.formats import contents_of

    options = replace(options, channel=None) if options.all_channels else options  # each channel is listed anyway
    contents = contents_of(file, options)
    chosen = contents.choose(options.channel)
    facts = {
        "file": str(contents.path),
        "format": contents.format,
        "rate_hz": chosen.rate_hz,
        "samples": chosen.samples,
        "channels": len(contents.channels),
        "sweeps": contents.sweeps,
        "names": [channel.name for channel in contents.channels],
        "units": [channel.unit for channel in contents.channels],
        "dtype": chosen.dtype,
        "filter_hz": chosen.filter_hz,
        "metadata": contents.metadata,
    }
    try:
        recording = contents.recording(options)
    except NoCurrent as why:
        facts |= {"current_channel": None, "notes": [*contents.notes, str(why)]}
    else:
        facts |= {"current_channel": contents.channels.index(chosen), "notes": recording.notes} | _signal(recording)
        if recording.journal:
            facts["run"] = _run(recording)
    return facts | {"duration_s": chosen.samples / chosen.rate_hz}


def _signal(recording: "Recording") -> dict[str, Any]:
    from poreloop.recordings.missing import LazyMarks
    from poreloop.records import VoltageChange

    low, high = recording.source.scaling.rails_pa
    facts: dict[str, Any] = {
        "bias_mv": recording.first_bias_mv,
        "rails_pa": [low, high] if math.isfinite(low) else None,
        "voltage_changes": None,  # counting those in a recorded channel would take a pass through the file
    }
    if not isinstance(marks := recording.marks_so_far, LazyMarks):
        facts["voltage_changes"] = sum(isinstance(mark, VoltageChange) and mark.sample > 0 for mark in marks)
    return facts


def _run(recording: "Recording") -> dict[str, Any]:
    """The totals that the run itself gave, as far as its journal holds them, and its first notes and alarms."""
    import msgspec

    from poreloop.daemon.tally import Tally
    from poreloop.records import Alarm, Note

    assert recording.journal
    tally = Tally(recording.rate_hz)
    remarks: list[dict[str, Any]] = []
    for entry in recording.journal():
        tally.add((entry,))
        if isinstance(entry, (Note, Alarm)) and len(remarks) < _MOST_REMARKS:
            kind = "note" if isinstance(entry, Note) else "alarm"
            remarks.append({"time_s": entry.sample / recording.rate_hz, "kind": kind, "text": entry.text})
    summary = msgspec.to_builtins(tally.summary(recording.samples))
    journalled = ("samples_lost", "captures", "ejections", "releases", "pulses", "labels", "latency_ms")
    return {name: summary[name] for name in journalled} | {"remarks": remarks}


def _rows(facts: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [
        ("file", f"{facts['file']} ({facts['format']})"),
        ("rate", f"{facts['rate_hz']:,.10g} Hz"),
        ("samples", f"{facts['samples']:,} of {facts['dtype']}, {facts['duration_s']:,.6g} s"),
        ("sweeps", f"{facts['sweeps']:,}"),
    ]
    for number, (name, unit) in enumerate(zip(facts["names"], facts["units"], strict=True)):
        role = ", read as the current" if number == facts["current_channel"] else ""
        rows.append((f"channel {number}", f"{name} ({unit or 'no unit'}){role}"))
    rows.append(("filter", f"{facts['filter_hz']:,.8g} Hz" if facts["filter_hz"] else "unknown"))
    if facts["current_channel"] is not None:
        bias = "unknown" if facts["bias_mv"] is None else f"{facts['bias_mv']:g} mV"
        changes = facts["voltage_changes"]
        if changes != 0:
            bias += " at first, then " + ("as recorded" if changes is None else f"{changes:,} changes")
        rows.append(("bias", bias))
        if facts["rails_pa"]:
            rows.append(("range", "{:,.6g} to {:,.6g} pA".format(*facts["rails_pa"])))
    metadata = facts["metadata"]
    rows += [(key, str(metadata[key])) for key in ("started", "protocol", "continues") if metadata.get(key)]
    if isinstance(metadata.get("user"), dict):
        rows += [(key, str(value)) for key, value in metadata["user"].items()]
    return rows + _run_rows(facts["run"]) if "run" in facts else rows


def _run_rows(run: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [(name, f"{run[name]:,}") for name in ("captures", "ejections", "releases", "pulses")]
    rows.append(("lost", f"{run['samples_lost']:,} samples"))
    if run["labels"]:
        rows.append(("labels", ", ".join(f"{label}: {count:,}" for label, count in run["labels"].items())))
    if run["latency_ms"]["max"] is not None:
        rows.append(("latency", "median {p50:.3g} ms, 99% {p99:.3g} ms, most {max:.3g} ms".format(**run["latency_ms"])))
    return rows + [(remark["kind"], f"{remark['time_s']:.3f} s: {remark['text']}") for remark in run["remarks"]]
