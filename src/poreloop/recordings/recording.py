"""The lazy recording that every format opens as."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from numbers import Integral, Real
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from poreloop.cores import in_threads
from poreloop.errors import PoreloopError
from poreloop.recordings.missing import LazyMarks, NanGaps
from poreloop.records import Block, GainChange, JournalEntry, Mark, Note, Samples, Source, VoltageChange, scale_block

BLOCK_SAMPLES = 1 << 17  # worked on at a time, so that they stay in the processor's cache
PASS_SAMPLES = 1 << 19  # the same for one quick pass, in which Python's share of each block would show
MAX_RATE_HZ = 1e10
"""The sample rate, in Hz."""
MAX_INTERLEAVED = 4096
"""Channels in a raw binary file."""

RawReader = Callable[[int, int], np.ndarray]
"""Gives the stored values of a range inside a file, in this machine's byte order. What it keeps is read-only."""

_READING_THREADS = 2
_sample_of = attrgetter("sample")


def check_rate(rate_hz: float, whose: object) -> float:
    if not 1e-6 <= rate_hz <= MAX_RATE_HZ:
        raise PoreloopError(f"{whose}: {rate_hz:g} Hz cannot be a sample rate.")
    return float(rate_hz)


class DeferredMarks(LazyMarks):
    """The marks that a function finds, when they are first asked for."""

    def __init__(self, find: Callable[[], Sequence[Mark]]) -> None:
        self._find = cache(find)

    def __len__(self) -> int:
        return len(self._find())

    def __getitem__(self, index: Any) -> Any:
        return self._find()[index]


@dataclass(frozen=True)
class ReadOptions:
    """What a user says of a file that does not describe itself."""

    rate_hz: float | None = None
    dtype: str | None = None
    scale: float | None = None  # pA per stored unit
    channel: int | str | None = None
    offset_pa: float | None = None  # what was subtracted from the file
    header_bytes: int | None = None  # of a raw file
    interleaved: int | None = None  # the number of channels in a raw file
    join: bool = False  # read a file together with the other parts of its acquisition
    parts: tuple[Path, ...] = ()  # the files to join, where the user named them

    def __post_init__(self) -> None:
        for name, value in (("--rate", self.rate_hz), ("--scale", self.scale), ("--offset", self.offset_pa)):
            if value is not None and not isinstance(value, Real):
                raise PoreloopError(f"{name} must be a number, not {value!r}.")
        if self.rate_hz is not None:
            check_rate(self.rate_hz, "--rate")
        if self.scale is not None and not 1e-20 < abs(self.scale) < 1e20:
            raise PoreloopError(f"--scale is pA per stored unit, and cannot be {self.scale:g}.")
        if self.offset_pa is not None and not abs(self.offset_pa) < 1e12:
            raise PoreloopError(f"--offset is a current in pA, and cannot be {self.offset_pa:g}.")
        if self.header_bytes is not None and not (isinstance(self.header_bytes, Integral) and self.header_bytes >= 0):
            raise PoreloopError(f"--header-bytes is a whole number from 0, not {self.header_bytes!r}.")
        if self.interleaved is not None and self.interleaved not in range(1, MAX_INTERLEAVED + 1):
            raise PoreloopError(
                f"--interleaved is a number of channels up to {MAX_INTERLEAVED}, not {self.interleaved!r}."
            )

    @property
    def all_channels(self) -> bool:
        return isinstance(self.channel, str) and self.channel.strip().casefold() == "all"


@dataclass(eq=False)
class Recording:
    """One current channel of a file, with its sweeps laid end to end. Samples are read only when asked for."""

    path: Path | None  # None for an array in memory
    source: Source
    """The rate, scaling and filter."""
    samples: int
    """How many there are."""
    read_raw: RawReader = field(repr=False)
    channels: int = 1
    sweeps: int = 1
    marks: Sequence[Mark] = field(default=(), repr=False)
    """The changes of voltage and gain, the gaps and the blanked resets, in order of sample."""
    journal: Callable[[], Iterator[JournalEntry]] | None = field(default=None, repr=False)
    """For a poreloop run, a function that gives its journal's entries."""
    notes: list[str] = field(default_factory=list)
    """What the user should hear, such as a truncation or the channel that was chosen."""
    metadata: dict[str, Any] = field(default_factory=dict, repr=False)
    files: Sequence[Path] = field(default=(), repr=False)  # all that it is read from, which no output may replace
    remarks: Sequence[Note] = field(default=(), repr=False)
    """A file's own tags. A run has its notes in the journal."""
    channel: str | None = None  # its name, where it is read as one of all the file's pores
    left_out: Counter[str] = field(default_factory=Counter, repr=False)  # events that were not chosen, by reason

    @property
    def rate_hz(self) -> float:
        """Samples a second."""
        return self.source.rate_hz

    @property
    def duration_s(self) -> float:
        """How long it lasts, without its gaps."""
        return self.samples / self.rate_hz

    @property
    def first_bias_mv(self) -> float | None:
        """The voltage at the first sample. A run's `source` has the 0 V from before its bias was applied."""
        marks = () if isinstance(self.marks, LazyMarks) else _between(self.marks, 0, 1)
        return [self.source.bias_mv, *(mark.mv for mark in marks if isinstance(mark, VoltageChange))][-1]

    @property
    def marks_so_far(self) -> Sequence[Mark]:
        """The marks without a search for NaN. They include each gap in the samples that have been read."""
        return self.marks.so_far if isinstance(self.marks, NanGaps) else self.marks

    def voltage_stretches(self) -> list[tuple[int, float, float]]:
        """The voltage as straight lines: each one's first sample, its mV there (NaN if unknown), and mV a sample."""
        lines = [(0, math.nan if self.source.bias_mv is None else self.source.bias_mv, 0.0)]
        for mark in self.marks_so_far:
            if isinstance(mark, VoltageChange):
                if lines[-1][0] > mark.sample:  # it cuts a ramp short
                    lines.pop()
                since, from_mv, slope = lines.pop() if lines[-1][0] == mark.sample else lines[-1]
                present_mv, to_mv = from_mv + slope * (mark.sample - since), math.nan if mark.mv is None else mark.mv
                if mark.ramp_samples:
                    lines.append((mark.sample, present_mv, (to_mv - present_mv) / mark.ramp_samples))
                lines.append((mark.sample + mark.ramp_samples, to_mv, 0.0))
        return lines

    def read(self, start: int = 0, stop: int | None = None) -> Samples:
        """The current in pA over a range of samples, which is cut to the recording as a slice would be."""
        start, stop, _ = slice(start, stop).indices(self.samples)
        pa = self._read(start, stop)[1] if stop > start else np.empty(0, np.float32)
        return pa if pa.flags.writeable else pa.copy()

    def block(self, start: int, stop: int) -> Block:
        """The samples and marks of a range inside the recording. `pa` may be `raw` itself, and read-only."""
        return Block(start, *self._read(start, stop), _between(self.marks_so_far, start, stop))

    def blocks(self, size: int = PASS_SAMPLES) -> Iterator[Block]:
        """The whole recording, in order. Other threads read large blocks ahead."""
        starts, threads = range(0, self.samples, size), _READING_THREADS if size >= PASS_SAMPLES else 1
        return in_threads(lambda start: self.block(start, min(start + size, self.samples)), starts, threads)

    def pieces(self, start: int, stop: int) -> Iterator[tuple[int, Samples]]:
        """The current over a range of any length, in pieces with their first samples."""
        for at in range(start, stop, BLOCK_SAMPLES):
            yield at, self.read(at, min(at + BLOCK_SAMPLES, stop))

    @cached_property
    def _gains(self) -> list[GainChange]:
        marks = () if isinstance(self.marks, LazyMarks) else self.marks
        return [GainChange(0, self.source.scaling), *(mark for mark in marks if isinstance(mark, GainChange))]

    def _read(self, start: int, stop: int) -> tuple[np.ndarray, Samples]:
        """As stored, and in pA."""
        pa = self._to_pa(start, raw := self.read_raw(start, stop))
        # The sum of squares is the quickest look at every sample.
        if raw.dtype.kind != "f" or math.isfinite(np.vdot(pa, pa)):
            return raw, pa
        if isinstance(self.marks, NanGaps) and self.path and np.isnan(raw).any():
            pa = self._to_pa(start, raw := self.marks.filled(start, raw))
            if (note := self.marks.note(self.path.name)) not in self.notes:
                self.notes.append(note)
        if not np.isfinite(pa).all():
            at = int(np.isfinite(pa).argmin())
            what = "NaN (not a number)" if np.isnan(pa[at]) else "infinite"
            raise PoreloopError(
                f"{self.path or 'The array'}: sample {start + at:,} ({(start + at) / self.rate_hz:g} s) is {what}."
            )
        return raw, pa

    def _to_pa(self, start: int, raw: np.ndarray) -> Samples:
        first = bisect_left(self._gains, start + 1, key=_sample_of) - 1
        scaling, changes = self._gains[first].scaling, _between(self._gains, start + 1, start + len(raw))
        # Stored pA need no copy, which would take longer than the reading did.
        as_stored = raw.dtype == np.float32 and scaling.coefficients == (0, 1) and not changes
        return raw if as_stored else scale_block(start, raw, scaling, changes)


def _between(marks: Sequence[Mark], start: int, stop: int) -> Sequence[Mark]:
    return marks[bisect_left(marks, start, key=_sample_of) : bisect_left(marks, stop, key=_sample_of)]
