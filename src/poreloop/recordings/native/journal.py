"""The journal of a run: one JSON object a line."""

import math
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any, get_args

import msgspec
import numpy as np

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import LARGEST
from poreloop.records import (
    ENCODER,
    Action,
    Alarm,
    Blank,
    Capture,
    Decision,
    Event,
    GainChange,
    Gap,
    JournalEntry,
    Jump,
    Mark,
    Note,
    VoltageChange,
)

MAX_LINE_BYTES = 1 << 20
"""A line of a journal."""
MAX_COUNT = 1 << 53
"""A sample's index, or a count of samples, in a journal."""

# Nearly all of a journal is about molecules. Opening a run passes over those lines without decoding them.
_OTHER_LINES = re.compile(rb'\n(?!\{"kind":"(?:capture|event|decision|action|jump)")([^\n]+)')
_FLOAT_FIELDS = {
    kind.__struct_config__.tag: [name for name, hint in kind.__annotations__.items() if hint is float]
    for kind in get_args(JournalEntry)
}
# What types alone do not say, of the fields after `sample`. Kernels and tables count on it.
_IS_POSSIBLE: dict[type, Callable[[Any], bool]] = {
    VoltageChange: lambda change: (
        0 <= change.uncertainty < MAX_COUNT and 0 <= change.ramp_samples < MAX_COUNT and abs(change.mv or 0) < LARGEST
    ),
    Gap: lambda gap: 0 <= gap.lost < MAX_COUNT,
    Jump: lambda jump: 0 <= jump.source_sample < MAX_COUNT,
    Blank: lambda blank: 0 <= blank.samples < MAX_COUNT,
    Event: lambda event: event.sample <= event.stop < MAX_COUNT and abs(event.bias_mv or 0) < LARGEST,
    Decision: lambda decision: 0 <= decision.capture < MAX_COUNT and 0 <= (decision.confidence or 0) <= 1,
    Action: lambda action: (
        0 <= (action.capture or 0) < MAX_COUNT
        and 0 <= action.uncertainty < MAX_COUNT
        and abs(action.latency_ms or 0) < LARGEST
    ),
}


_DECODER = msgspec.json.Decoder(JournalEntry)


def encode_entries(entries: Iterable[JournalEntry]) -> bytes:
    return ENCODER.encode_lines(entries)


def read_marks(path: Path, samples: int) -> list[Mark]:
    """All that the live detector was told of the first `samples` samples, in order."""
    marks: list[Mark] = []
    for offset, lines in _whole_lines(path):
        wanted = b"\n".join(_OTHER_LINES.findall(b"\n" + lines)) if _has_one_entry_a_line(lines) else lines
        entries = _decode(wanted, path, offset, lines)
        marks += [
            entry
            for entry in entries
            if isinstance(entry, (VoltageChange, GainChange, Gap, Blank)) and entry.sample < samples
        ]
    marks.sort(key=attrgetter("sample"))
    return marks


def read_entries(path: Path, samples: int) -> Iterator[JournalEntry]:
    """Every entry as it was written, but for those that describe signal past the first `samples` samples."""
    for offset, lines in _whole_lines(path):
        for entry in _decode(lines, path, offset, lines):
            if _is_recorded(entry, samples):
                yield entry


def _has_one_entry_a_line(lines: bytes) -> bool:
    """Where a newline may have been lost, a mark could hide in a line that begins as another entry."""
    codes = np.frombuffer(lines, np.uint8)
    return b"\0" not in lines and np.count_nonzero(codes == ord("{")) == np.count_nonzero(codes == ord("\n"))


def _is_possible(entry: JournalEntry) -> bool:
    return 0 <= entry.sample < MAX_COUNT and ((check := _IS_POSSIBLE.get(type(entry))) is None or check(entry))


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
                rest = chain([batch[-1:]], iter(partial(file.read, MAX_LINE_BYTES), b""))
                if len(batch) == MAX_LINE_BYTES and any(piece.strip(b"\0") for piece in rest):
                    number = _lines_before(path, offset) + 1
                    raise PoreloopError(f"{path}, line {number}, is damaged: a line of more than {len(batch):,} bytes.")
                return
            yield offset, batch[:end]
            offset = file.seek(offset + end)


def _decode(wanted: bytes, path: Path, offset: int, batch: bytes) -> list[JournalEntry]:
    """Decode the wanted lines of the batch that begins at that offset."""
    with suppress(ValueError, RecursionError):
        entries = _DECODER.decode_lines(wanted)
        if all(map(_is_possible, entries)):
            return entries
    entries = []
    for line in filter(bytes.strip, wanted.split(b"\n")):
        try:
            entries.append(_decode_with_nan(line))
            if not _is_possible(entries[-1]):
                raise ValueError("a number in it is out of range")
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
    with path.open("rb") as file:
        return sum(file.read(min(offset - at, MAX_LINE_BYTES)).count(b"\n") for at in range(0, offset, MAX_LINE_BYTES))
