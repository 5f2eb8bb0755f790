"""Elements amplifiers: a text header (.edh) beside numbered parts, which are .dat or .abf files."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Channel, Contents
from poreloop.recordings.flat import FlatFile, Joined
from poreloop.recordings.recording import ReadOptions
from poreloop.recordings.text import read_text
from poreloop.records import Gap, Mark

MAX_HEADER_BYTES = 1 << 16

_HZ = {"hz": 1.0, "khz": 1e3, "mhz": 1e6}
_AMOUNT = re.compile(r"(\d+(?:[.,]\d+)?)\s*(\w+)")


def read_contents(path: Path, options: ReadOptions) -> Contents:
    """Given the header, all parts are read as one; given a .dat file, only that part."""
    whole = path.suffix.lower() == ".edh"
    header = path if whole else path.with_name(f"{path.stem.rpartition('_')[0]}.edh")
    lines = (line.partition(":") for line in read_text(header, MAX_HEADER_BYTES).splitlines())
    fields = {" ".join(key.casefold().split()): value.strip() for key, _, value in lines}
    number, unit = _amount(fields, "sampling frequency (sr)", header)
    if unit.casefold() not in _HZ:
        raise PoreloopError(f"{header}: {unit!r} is not a known unit of frequency.")
    rate_hz = number * _HZ[unit.casefold()]
    divisor = re.match(r"(?i)SR\s*/\s*([1-9]\d*)", fields.get("final bandwidth", ""))

    notes: list[str] = []
    channels: list[Channel] = []
    marks: list[Mark] = []
    series = _find_parts(header) if whole else [{0: path}]
    for parts in series:
        numbers = sorted(parts)
        read = [_read_part(parts[number], fields, rate_hz, header, notes) for number in numbers]
        channels += [_join(pieces, header) for pieces in zip(*read, strict=False)]
        ends = accumulate(part[0].samples for part in read)
        for number, following, end in zip(numbers, numbers[1:], ends, strict=False):
            if following > number + 1:
                notes.append(f"{header.name}: the part after {parts[number].name} is missing.")
            if following > number + 1 or any(note.startswith(parts[number].name) for note in notes):
                marks.append(Gap(end, 0, "part missing or truncated"))
    for channel in channels:
        channel.filter_hz = rate_hz / int(divisor[1]) if divisor else None
    started = {"started": fields["acquisition start time"]} if "acquisition start time" in fields else {}
    marks = sorted(set(marks), key=lambda mark: mark.sample)
    files = [header, *(file for parts in series for file in parts.values())]
    return Contents(path, "Elements", channels, marks=marks, notes=notes, metadata=started, companions=files)


def _amount(fields: dict[str, str], key: str, header: Path) -> tuple[float, str]:
    if not (match := _AMOUNT.search(fields.get(key, ""))):
        raise PoreloopError(f"{header} is not an Elements header: it has no line '{key}: <number> <unit>'.")
    return float(match[1].replace(",", ".")), match[2]


def _find_parts(header: Path) -> list[dict[int, Path]]:
    """Each series of data files by their numbers. A .dat file has all channels; ABF has a series for each."""
    pattern = re.compile(rf"{re.escape(header.stem)}(_CH\d+)?(?:_(\d{{3,}}))?\.(dat|abf)", re.IGNORECASE)
    matches = [(match, file) for file in sorted(header.parent.iterdir()) if (match := pattern.fullmatch(file.name))]
    series: dict[str, dict[int, Path]] = defaultdict(dict)
    for match, file in [found for found in matches if found[0][3].lower() == "dat"] or matches:
        series[match[1] or ""][int(match[2] or -1)] = file
    if not series:
        raise PoreloopError(
            f"{header} is only a header: its data files, such as {header.stem}_000.dat, are not in the same folder."
        )
    return list(series.values())


def _read_part(path: Path, fields: dict[str, str], rate_hz: float, header: Path, notes: list[str]) -> list[Channel]:
    if path.suffix.lower() == ".abf":
        from poreloop.recordings import abf

        part = abf.read_contents(path, ReadOptions())
        notes += part.notes
        return part.channels
    # "Active channels" lists them by number. A row is a float32 for each, in the unit of the range, then the voltage.
    active = re.findall(r"\d+", fields.get("active channels", ""))
    if not active:
        count = fields.get("channels", "")
        if not re.fullmatch(r"[1-9][0-9]{0,2}", count):
            raise PoreloopError(f"{header} is not an Elements header: it does not list its channels.")
        active = [str(number + 1) for number in range(int(count))]
    names = [*((f"I{number}", _amount(fields, "range", header)[1]) for number in active), ("V", "mV")]
    files = [FlatFile(path, "<f4", 0, len(names), column) for column in range(len(names))]
    samples = files[0].count(notes)
    return [Channel(*name, rate_hz, samples, "float32", file) for name, file in zip(names, files, strict=True)]


def _join(pieces: tuple[Channel, ...], header: Path) -> Channel:
    if len({(piece.unit, piece.rate_hz, piece.dtype, piece.scaling) for piece in pieces}) > 1:
        raise PoreloopError(f"The data files of {header} differ in rate or range; open them one by one.")
    lengths = [piece.samples for piece in pieces]
    return replace(pieces[0], samples=sum(lengths), read_raw=Joined([piece.read_raw for piece in pieces], lengths))
