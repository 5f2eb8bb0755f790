"""Elements amplifiers: a text header (.edh) beside numbered parts, which are .dat or .abf files."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Channel, Contents
from poreloop.recordings.flat import FlatFile, InMemory, Joined
from poreloop.recordings.recording import RawReader, ReadOptions
from poreloop.recordings.text.decoding import read_text
from poreloop.records import Gap

MAX_HEADER_BYTES = 1 << 16

_COMMAND = "command voltage"
_HZ = {"hz": 1.0, "khz": 1e3, "mhz": 1e6}
_AMOUNT = re.compile(r"(\d+(?:[.,]\d+)?)\s*(\w+)")


def read_contents(path: Path, options: ReadOptions) -> Contents:
    """Given the header, all parts are read as one; given a .dat file, only that part."""
    whole = path.suffix.lower() == ".edh"
    header = _Header(path if whole else path.with_name(f"{path.stem.rpartition('_')[0]}.edh"))
    series = _find_parts(header.path) if whole else [{0: path}]
    contents = Contents(path, "Elements", [], metadata=header.metadata)
    contents.companions = [header.path, *(file for parts in series for file in parts.values())]
    seams: set[int] = set()
    for parts in series:
        read = []
        for number, file in sorted(parts.items()):
            channels, notes = _read_abf(file) if file.suffix.lower() == ".abf" else _read_dat(file, header)
            read.append(channels)
            if number + 1 not in parts and number < max(parts):
                notes.append(f"{header.path.name}: the part after {file.name} is missing.")
            if notes and number < max(parts):
                seams.add(sum(part[0].samples for part in read))
            contents.notes += notes
        contents.channels += [_join(pieces, header) for pieces in zip(*read, strict=False)]
    contents.marks = [Gap(sample, 0, "a part is missing or truncated") for sample in sorted(seams)]
    if not series:
        contents.channels = [header.channel(name, unit, 0, InMemory(np.empty(0))) for name, unit in header.columns()]
        contents.missing = f"{path} is only a header: its data files, such as {path.stem}_000.dat, are not beside it."
    if contents.channels[-1].name == _COMMAND:
        contents.command = contents.channels.pop()
    return contents


class _Header:
    def __init__(self, path: Path) -> None:
        self.path = path
        lines = (line.partition(":") for line in read_text(path, MAX_HEADER_BYTES).splitlines())
        self._fields = {" ".join(key.casefold().split()): value.strip() for key, _, value in lines}
        number, unit = self._amount("sampling frequency (sr)")
        if unit.casefold() not in _HZ:
            raise PoreloopError(f"{path}: {unit!r} is not a known unit of frequency.")
        self.rate_hz = number * _HZ[unit.casefold()]
        divisor = re.match(r"(?i)SR\s*/\s*([1-9]\d{0,5})", self._fields.get("final bandwidth", ""))
        self.filter_hz = self.rate_hz / int(divisor[1]) if divisor else None
        started = self._fields.get("acquisition start time")
        self.metadata = {"started": started} if started else {}

    def columns(self) -> list[tuple[str, str]]:
        """The names and units in a row of a .dat file: each active channel in the range's unit, then the voltage."""
        active = re.findall(r"\d+", self._fields.get("active channels", ""))
        if not active:
            count = self._fields.get("channels", "")
            if not re.fullmatch(r"[1-9][0-9]{0,2}", count):
                raise PoreloopError(f"{self.path} is not an Elements header: it does not list its channels.")
            active = [str(number + 1) for number in range(int(count))]
        return [*((f"I{number}", self._amount("range")[1]) for number in active), (_COMMAND, "mV")]

    def channel(self, name: str, unit: str, samples: int, read_raw: RawReader) -> Channel:
        return Channel(name, unit, self.rate_hz, samples, "float32", read_raw, filter_hz=self.filter_hz)

    def _amount(self, key: str) -> tuple[float, str]:
        if not (match := _AMOUNT.search(self._fields.get(key, "")[:100])):
            raise PoreloopError(f"{self.path} is not an Elements header: it has no line '{key}: <number> <unit>'.")
        return float(match[1].replace(",", ".")), match[2]


def _find_parts(header: Path) -> list[dict[int, Path]]:
    """Each series of data files by their numbers. A .dat file has all channels; ABF has a series for each."""
    pattern = re.compile(rf"{re.escape(header.stem)}(_CH\d+)?(?:_(\d{{3,}}))?\.(dat|abf)", re.IGNORECASE)
    matches = [(match, file) for file in sorted(header.parent.iterdir()) if (match := pattern.fullmatch(file.name))]
    series: dict[str, dict[int, Path]] = defaultdict(dict)
    for match, file in [found for found in matches if found[0][3].lower() == "dat"] or matches:
        series[match[1] or ""][int(match[2] or -1)] = file
    for parts in series.values():
        if len(parts) > 1:
            parts.pop(-1, None)  # a file with no number beside the parts is someone's joined copy of them
    return list(series.values())


def _read_dat(path: Path, header: _Header) -> tuple[list[Channel], list[str]]:
    columns = header.columns()
    files = [FlatFile(path, "<f4", 0, len(columns), column) for column in range(len(columns))]
    notes: list[str] = []
    samples = files[0].count(notes)
    return [header.channel(*column, samples, file) for column, file in zip(columns, files, strict=True)], notes


def _read_abf(path: Path) -> tuple[list[Channel], list[str]]:
    from poreloop.recordings.abf import reader as abf

    part = abf.read_contents(path, ReadOptions())
    return part.channels, part.notes


def _join(pieces: tuple[Channel, ...], header: _Header) -> Channel:
    if len({(piece.unit, piece.rate_hz, piece.dtype, piece.scaling) for piece in pieces}) > 1:
        raise PoreloopError(f"The data files of {header.path} differ in rate or range; open them one by one.")
    lengths = [piece.samples for piece in pieces]
    read_raw = Joined([piece.read_raw for piece in pieces], lengths)
    return replace(pieces[0], samples=sum(lengths), read_raw=read_raw, filter_hz=header.filter_hz)
