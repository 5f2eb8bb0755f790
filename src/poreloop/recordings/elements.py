"""Elements amplifiers: a text header (.edh) beside numbered parts, which are .dat or .abf files."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Channel, Contents
from poreloop.recordings.flat import FlatFile, InMemory
from poreloop.recordings.parts import join_files
from poreloop.recordings.recording import RawReader, ReadOptions
from poreloop.recordings.text.decoding import read_text

MAX_HEADER_BYTES = 1 << 16
"""An Elements header."""

_COMMAND = "command voltage"
_HZ = {"hz": 1.0, "khz": 1e3, "mhz": 1e6}
_AMOUNT = re.compile(r"(\d+(?:[.,]\d+)?)\s*(\w+)")
# The header rounds the rates that these readers get (the e16 too) by halving a clock of 1.25 MHz.
_HALVING_READERS = re.compile(r"(?im)^Elements\s+(?:e1|eONE|e4(?!P)|eFOUR|eNPR)")
_TRUE_HZ = {1250.0: 1.25e6 / 1024, 5000.0: 1.25e6 / 256, 10_000.0: 1.25e6 / 128, 20_000.0: 1.25e6 / 64}
_NOMINAL_SHARE = 0.05  # by which --rate may correct a header


def read_contents(path: Path, options: ReadOptions) -> Contents:
    """Elements and Orbit (`.edh`)

    Given the `.edh`, all of its `.dat` or `.abf` parts are read as one. Given a `.dat`, only that part is read.

    The e1, e4, e16 and eNPR run 2.3% slower than their header says at 1.25, 5, 10 and 20 kHz. poreloop uses the true
    rates, which are 1.25 MHz ÷ 1024, 256, 128 and 64. `--rate` may correct the header by up to 5%.

    Tried on a real header only. A `.dat` is read as the maker's manual for the eSCA describes it: float32, in the unit
    of the header's range, with the voltage in mV ending each row.
    """
    whole = path.suffix.lower() == ".edh"
    header = _Header(path if whole else path.with_name(f"{path.stem.rpartition('_')[0]}.edh"), options.rate_hz)
    if not whole:
        contents = _read_part(header, path)
    elif parts := _find_parts(header.path):
        contents = join_files(path, parts, partial(_read_part, header))
    else:
        channels = [header.channel(name, unit, 0, InMemory(np.empty(0))) for name, unit in header.columns()[:-1]]
        missing = f"{path} is only a header: its data files, such as {path.stem}_000.dat, are not beside it."
        contents = Contents(path, "Elements", channels, missing=missing)
    contents.format, contents.metadata = "Elements", header.metadata
    contents.companions = [header.path, *contents.companions]
    return contents


class _Header:
    def __init__(self, path: Path, given_hz: float | None) -> None:
        self.path = path
        text = read_text(path, MAX_HEADER_BYTES)
        lines = (line.partition(":") for line in text.splitlines())
        self._fields = {" ".join(key.casefold().split()): value.strip() for key, _, value in lines}
        number, unit = self._amount("sampling frequency (sr)")
        if unit.casefold() not in _HZ:
            raise PoreloopError(f"{path}: {unit!r} is not a known unit of frequency.")
        self.rate_hz = self.stated_hz = stated_hz = number * _HZ[unit.casefold()]
        self.notes = []
        if given_hz and abs(given_hz - stated_hz) <= _NOMINAL_SHARE * stated_hz and given_hz != stated_hz:
            self.rate_hz = given_hz
        elif stated_hz in _TRUE_HZ and _HALVING_READERS.search(text):
            self.rate_hz = _TRUE_HZ[stated_hz]
        elif stated_hz in _TRUE_HZ and not given_hz:
            self.notes = [
                f"{path.name}: some readers run at {_TRUE_HZ[stated_hz]:.8g} Hz for this; if so, give --rate."
            ]
        divisor = re.match(r"(?i)SR\s*/\s*([1-9]\d{0,5})", self._fields.get("final bandwidth", ""))
        self.divisor = int(divisor[1]) if divisor else None  # of the rate, which gives the filter's cutoff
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
        filter_hz = self.divisor and self.rate_hz / self.divisor
        channel = Channel(name, unit, self.rate_hz, samples, "float32", read_raw, filter_hz=filter_hz)
        return replace(channel, notes=self.notes, nominal_hz=self.stated_hz)

    def _amount(self, key: str) -> tuple[float, str]:
        if not (match := _AMOUNT.search(self._fields.get(key, "")[:100])):
            raise PoreloopError(f"{self.path} is not an Elements header: it has no line '{key}: <number> <unit>'.")
        return float(match[1].replace(",", ".")), match[2]


def _find_parts(header: Path) -> list[Path]:
    """A .dat file has all channels; ABF has a series of files for each."""
    pattern = re.compile(rf"{re.escape(header.stem)}(_CH\d+)?(?:_(\d{{3,}}))?\.(dat|abf)", re.IGNORECASE)
    matches = [(match, file) for file in sorted(header.parent.iterdir()) if (match := pattern.fullmatch(file.name))]
    series: dict[str, dict[int, Path]] = defaultdict(dict)
    for match, file in [found for found in matches if found[0][3].lower() == "dat"] or matches:
        series[match[1] or ""][int(match[2] or -1)] = file
    for parts in series.values():
        if len(parts) > 1:
            parts.pop(-1, None)  # a file with no number beside the parts is someone's joined copy of them
    return [file for parts in series.values() for _, file in sorted(parts.items())]


def _read_part(header: _Header, path: Path) -> Contents:
    if path.suffix.lower() == ".abf":
        from poreloop.recordings.abf import reader as abf

        part = abf.read_contents(path, ReadOptions())
        part.metadata = {}  # their numbers say which parts follow each other, better than the times of saving do
        for channel in part.channels:
            channel.filter_hz = header.divisor and channel.rate_hz / header.divisor
        return part
    part, columns = Contents(path, "Elements", []), header.columns()
    files = [FlatFile(path, "<f4", 0, len(columns), column) for column in range(len(columns))]
    samples = part.count(files[0])
    *part.channels, part.command = (header.channel(*c, samples, file) for c, file in zip(columns, files, strict=True))
    return part
