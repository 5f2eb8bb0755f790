"""The journal of a run: one JSON object a line."""

import math
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any, get_args

import msgspec

from poreloop.errors import PoreloopError
from poreloop.records import Action, Alarm, Capture, Event, GainChange, Gap, JournalEntry, Mark, Note, VoltageChange

MAX_LINE_BYTES = 1 << 20

# Nearly all of a journal is about molecules. Opening a run passes over those lines without decoding them.
_OTHER_LINES = re.compile(rb'\n(?!\{"kind":"(?:capture|event|decision|action|jump|blank)")([^\n]+)')
_FLOAT_FIELDS = {
    kind.__struct_config__.tag: [name for name, hint in kind.__annotations__.items() if hint is float]
    for kind in get_args(JournalEntry)
}


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return float(value) if isinstance(value, float) else str(value)


ENCODER = msgspec.json.Encoder(enc_hook=_plain)
_DECODER = msgspec.json.Decoder(JournalEntry)


def encode_entries(entries: Iterable[JournalEntry]) -> bytes:
    return ENCODER.encode_lines(entries)


def read_marks(path: Path, samples: int) -> list[Mark]:
    """The changes of voltage and gain, and the gaps, that fall on the first `samples` samples, in order."""
    marks: list[Mark] = []
    for offset, lines in _whole_lines(path):
        entries = _decode(b"\n".join(_OTHER_LINES.findall(b"\n" + lines)), path, offset, lines)
        marks += [
            entry
            for entry in entries
            if isinstance(entry, (VoltageChange, GainChange, Gap)) and 0 <= entry.sample < samples
        ]
    marks.sort(key=attrgetter("sample"))
    return marks


def read_entries(path: Path, samples: int) -> Iterator[JournalEntry]:
    """Every entry as it was written, but for those that describe signal past the first `samples` samples."""
    for offset, lines in _whole_lines(path):
        for entry in _decode(lines, path, offset, lines):
            if _is_recorded(entry, samples):
                yield entry


def _is_recorded(entry: JournalEntry, samples: int) -> bool:
    if isinstance(entry, Event):
        return entry.stop <= samples
    if isinstance(entry, Capture):
        return entry.sample < samples
    if isinstance(entry, Action):  # stamped by the rig, which runs ahead of the recording
        return entry.capture is None or entry.capture < samples
    return entry.sample <= samples or isinstance(entry, (Note, Alarm))


def _whole_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Batches of whole lines, each with its place in the file. A last line without its newline is left out."""
    if not path.exists():
        return
    with path.open("rb") as file:
        offset = file.seek(len(BOM_UTF8) if file.read(len(BOM_UTF8)) == BOM_UTF8 else 0)
        while batch := file.read(MAX_LINE_BYTES):
            end = batch.rfind(b"\n") + 1
            if not end:
                # A power cut can leave zeros where the last lines were to go.
                if len(batch) == MAX_LINE_BYTES and not batch.endswith(b"\0"):
                    raise PoreloopError(f"{path} has a line of more than {MAX_LINE_BYTES:,} bytes: it is no journal.")
                return
            yield offset, batch[:end]
            offset = file.seek(offset + end)


def _decode(wanted: bytes, path: Path, offset: int, batch: bytes) -> list[JournalEntry]:
    """Decode the wanted lines of the batch that begins at that offset."""
    try:
        return _DECODER.decode_lines(wanted)
    except (ValueError, RecursionError):
        pass
    entries = []
    for line in filter(bytes.strip, wanted.split(b"\n")):
        try:
            entries.append(_decode_with_nan(line))
        except (ValueError, RecursionError) as error:
            number = _lines_before(path, offset) + batch.split(b"\n").index(line) + 1
            raise PoreloopError(f"{path}, line {number}, is damaged ({error}). Mend or delete that line.") from None
    return entries


def _decode_with_nan(line: bytes) -> JournalEntry:
    """JSON has no NaN, so one is written as null."""
    fields = msgspec.json.decode(line, type=dict)
    for name in _FLOAT_FIELDS.get(str(fields.get("kind")), ()):
        if fields.get(name, 0) is None:
            fields[name] = math.nan
    return msgspec.convert(fields, JournalEntry)


def _lines_before(path: Path, offset: int) -> int:
    return sum(lines.count(b"\n") for start, lines in _whole_lines(path) if start < offset)
