"""What a reader finds in a file, and how one of its channels becomes a recording in pA."""

import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from heapq import merge
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from poreloop.errors import PoreloopError, suggest
from poreloop.recordings.flat import FlatFile, InMemory
from poreloop.recordings.missing import LazyMarks, NanGaps
from poreloop.recordings.quantities import quantity_named, unit_size
from poreloop.recordings.recording import RawReader, ReadOptions, Recording
from poreloop.recordings.voltage import RecordedVoltage
from poreloop.records import GainChange, JournalEntry, Mark, Note, Scaling, Source, VoltageChange

LARGEST = 1e38
"""The size of a current in pA or a voltage in mV: about what a float32 holds."""

_RATE_TOLERANCE = 1e-3  # a rate as people round it: 403 for 403.226 Hz
_LEAST_PEAK_PA = 0.5  # an amplifier's noise alone is more
_MOST_PEAK_PA = 1e8  # no pore's amplifier has such a range
_MOST_NOTED_REMARKS = 50
_SEARCHED_AT_ONCE = 1 << 18  # samples; a longer file is searched for NaN only once one is met


class NoCurrent(PoreloopError):
    """The file can be described, but has no samples that can be used as a current."""


class EmptyChannel(NoCurrent):
    """One channel has nothing in it, which need not be so of the file's others."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(eq=False)
class Channel:
    """One signal of a file. `read_raw(start, stop)` gives a range of its stored values."""

    name: str
    unit: str  # as the file spells it; empty if it does not say
    rate_hz: float
    samples: int
    dtype: str
    read_raw: RawReader
    scaling: Scaling = field(default_factory=Scaling)  # from stored values to `unit`
    filter_hz: float | None = None
    marks: Callable[[], Sequence[Mark]] = tuple  # its own, in order, beside those that the whole file has
    notes: Sequence[str] = ()
    remarks: Sequence[Note] = ()
    nominal_hz: float | None = None  # the rate that the file states, where that is not quite the true one
    flaw: Callable[[], NoCurrent] | None = None  # says why it cannot be used
    group: Hashable = None  # a voltage serves only the currents of its own group

    @classmethod
    def of(cls, name: str, unit: str, rate_hz: float, values: ArrayLike) -> "Channel":
        """A channel whose values are in memory."""
        values = np.asarray(values)
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
        return cls(name, unit, rate_hz, len(values), values.dtype.name, InMemory(values))

    def __post_init__(self) -> None:
        self.filter_hz = self.filter_hz if is_filter(self.filter_hz) else None

    def __str__(self) -> str:
        return f"{self.name!r} ({self.unit or 'no unit'})"

    def scaled_by(self, factor: float) -> Scaling:
        return Scaling(tuple(float(term * factor) for term in self.scaling.coefficients), self.scaling.rails)

    @cached_property
    def peak(self) -> float:
        """The largest size, in its unit, among some samples from all over it."""
        starts = range(0, self.samples, max(self.samples // 8, 4096))
        pieces = (self.scaling.to_pa(self.read_raw(start, min(start + 4096, self.samples))) for start in starts)
        with np.errstate(over="ignore"):  # a damaged gain is refused later, by name
            return max((float(np.fmax.reduce(np.abs(piece), initial=0)) for piece in pieces), default=0)

    @property
    def is_calibrated(self) -> bool:
        return self.scaling.coefficients != (0, 1)

    @property
    def is_mislabelled(self) -> bool:
        """Clampex calls a spare input's unit "A", whatever is plugged into it."""
        size = unit_size(self.unit, "current") or 0
        return size > _MOST_PEAK_PA and self.peak * size > _MOST_PEAK_PA

    @property
    def is_bias(self) -> bool:
        """Spare inputs (a trigger, a photodiode) are in volts too, so a channel in volts needs a fitting name."""
        size = unit_size(self.unit, "voltage")
        return size == 1 or (size is not None and quantity_named(self.name) == "voltage")


@dataclass
class Contents:
    """All channels of a file. Each format has a module whose `read_contents(path, options)` gives this."""

    path: Path
    format: str
    channels: list[Channel]
    sweeps: int = 1
    bias_mv: float | None = None  # before any mark
    marks: Sequence[Mark] = ()
    journal: Callable[[], Iterator[JournalEntry]] | None = None
    notes: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    companions: Sequence[Path] = ()  # other files that it is read from
    command: Channel | None = None  # a voltage that is stored beside the channels, and is not counted as one
    missing: str | None = None  # why there are no samples, when only a header is there
    truncated: bool = False
    remarks: list[Note] = field(default_factory=list)  # the user's tags, each at its sample

    def count(self, file: FlatFile, promised: int | None = None) -> int:
        """The whole samples in the file, up to those that its header promises. A shortfall is noted."""
        notes: list[str] = []
        samples = file.count(notes, promised)
        if notes and not self.truncated:
            self.notes += notes
            self.truncated = True
        return samples

    def marks_of(self, channel: Channel) -> Sequence[Mark]:
        own = channel.marks()
        if isinstance(own, LazyMarks):
            return own
        return list(merge(self.marks, own, key=attrgetter("sample"))) if own else self.marks

    def name_channels(self) -> None:
        """Add its number to each name that would not pick its channel: a shared one, an empty one, or `all`."""
        counts = Counter(["", "all", *(_folded(channel.name) for channel in self.channels)])
        for number, channel in enumerate(self.channels):
            if counts[_folded(channel.name)] > 1:
                channel.name = f"{channel.name.strip() or 'channel'}_{number}"

    def pores(self) -> list[Channel]:
        """The channels that hold a current. Where the file names none, those that it gives no other role."""
        unnamed = [channel for channel in self.channels if not channel.unit and not quantity_named(channel.name)]
        return self._currents() or unnamed or self.channels[:1]

    def choose(self, wanted: int | str | None) -> Channel:
        """The channel of that name or number; by default the first current, or else the first of all."""
        if wanted is None:
            return next(iter(self._currents() or self.channels))
        by_name = {_folded(channel.name): channel for channel in reversed(self.channels)}
        if isinstance(wanted, str) and _folded(wanted) in by_name:
            return by_name[_folded(wanted)]
        if not str(wanted).strip().isdecimal():
            hint = suggest(str(wanted), [channel.name for channel in self.channels])
            raise PoreloopError(f"{self.path} has no channel {wanted!r}. {hint}")
        if int(wanted) >= len(self.channels):
            raise PoreloopError(f"{self.path} has no channel {wanted}. It has {self._listing()}.")
        return self.channels[int(wanted)]

    def recording(self, options: ReadOptions) -> Recording:
        if self.missing:
            raise NoCurrent(self.missing)
        if options.all_channels:
            raise PoreloopError(f"Only one channel can be read here, not all. {self.path} has {self._listing()}.")
        channel = self.choose(options.channel)
        self._check_agreement(channel, options)
        scaling = channel.scaled_by(self._pa_per_unit(channel, options))
        if channel.flaw:
            raise channel.flaw()
        if not is_usable(scaling, channel.dtype):
            raise PoreloopError(f"{self.path} is damaged, or --scale is wrong: its samples would not be finite in pA.")
        remarks = [*self.remarks, *channel.remarks]
        notes = [*self.notes, *channel.notes, *self._remark_notes(remarks, channel.rate_hz)]
        if channel.is_mislabelled and options.scale is None:
            notes.append(f"{self.path.name}: {channel} is too large for a pore's current; --scale gives its true unit.")
        if _is_other_number(channel.name, options.channel):
            notes.append(f"{self.path.name}: channel {options.channel} is {channel.name!r}, as numbers count from 0.")
        if options.channel is None and len(self._currents() or self.channels) > 1:
            hint = "--channel picks another, or all"
            notes.append(f"{self.path.name}: reading the first channel that fits, {channel}; {hint}.")
        if not channel.unit and options.scale is None and (channel.is_calibrated or not channel.name.isdecimal()):
            notes.append(f"{self.path.name}: {channel.name!r} has no unit, and is read as pA; --scale gives another.")
        bias_mv, marks = self._voltage(channel, notes)
        if np.dtype(channel.dtype).kind == "f" and not self.journal:
            marks = self._with_nan_gaps(channel, marks, notes)
        if offset := options.offset_pa:
            scaling = _shifted(scaling, offset)
            if self.journal:
                marks = [
                    GainChange(m.sample, _shifted(m.scaling, offset)) if type(m) is GainChange else m for m in marks
                ]
        return Recording(
            self.path,
            Source(float(channel.rate_hz), channel.dtype, scaling, bias_mv, channel.filter_hz),
            channel.samples,
            channel.read_raw,
            len(self.channels),
            self.sweeps,
            marks,
            self.journal,
            notes,
            self.metadata,
            [self.path, *self.companions],
            remarks,
        )

    def rank(self, channel: Channel) -> int:
        """Which of its group's amplifiers that channel belongs to, from 0."""
        currents = self._currents() if not channel.is_mislabelled else self._in_amperes()
        currents = [each for each in currents if each.group == channel.group]
        return currents.index(channel) if channel in currents else 0

    def _with_nan_gaps(self, channel: Channel, marks: Sequence[Mark], notes: list[str]) -> Sequence[Mark]:
        gaps = NanGaps(marks, channel.read_raw, channel.samples, partial(_too_many_nans, self.path, channel.rate_hz))
        if channel.samples > _SEARCHED_AT_ONCE:
            return gaps
        if len(gaps.runs):
            notes.append(gaps.note(self.path.name))
        return gaps if len(gaps.runs) else marks

    def _remark_notes(self, remarks: list[Note], rate_hz: float) -> Iterator[str]:
        for remark in remarks[:_MOST_NOTED_REMARKS]:
            yield f"{self.path.name}, at {remark.sample / rate_hz:.3f} s: {remark.text!r}"
        if (more := len(remarks) - _MOST_NOTED_REMARKS) > 0:
            yield f"{self.path.name} has {more:,} more tags."

    def _voltage(self, current: Channel, notes: list[str]) -> tuple[float | None, Sequence[Mark]]:
        """The first bias and the marks. A recorded voltage outranks a commanded one, unless it does not follow it."""
        marks = self.marks_of(current)
        if self.journal or isinstance(marks, LazyMarks):  # a run's are exactly what its live detector was told
            return self.bias_mv, marks
        commanded = _real_changes([VoltageChange(0, self.bias_mv), *(m for m in marks if type(m) is VoltageChange)])
        others = [mark for mark in marks if not isinstance(mark, VoltageChange)]
        if (bias := self._bias_of(current)) and current.samples:
            read_raw, samples = _resampled(bias, current.rate_hz)
            ended = [VoltageChange(samples, None)] if samples < current.samples else []
            to_mv = bias.scaled_by(unit_size(bias.unit, "voltage") or 1)
            known = list(merge(others, ended, key=attrgetter("sample")))
            recorded = RecordedVoltage(read_raw, to_mv, min(samples, current.samples), current.rate_hz, known)
            steps = (mark for mark in commanded[1:] if mark.mv is not None and not mark.ramp_samples)
            step = next((mark for mark in steps if mark.sample < samples), None)
            if step is None or recorded.moves_at(step.sample):
                if ended:
                    notes.append(f"{self.path.name}: the voltage is known only up to {samples / current.rate_hz:g} s.")
                return recorded.first_mv, recorded
        return commanded[0].mv, list(merge(others, commanded[1:], key=attrgetter("sample")))

    def _bias_of(self, current: Channel) -> Channel | None:
        """With as many voltages as currents they are paired in order; otherwise the first serves all."""
        candidates = [self.command] if self.command else [c for c in self.channels if c.group == current.group]
        biases = [c for c in candidates if c is not current and c.is_bias and c.rate_hz and c.samples]
        paired = len(biases) == sum(each.group == current.group for each in self._currents())
        return biases[self.rank(current) if paired else 0] if biases else None

    def _currents(self) -> list[Channel]:
        """The channels in a unit of current; failing those, the ones named as a current."""
        by_unit = [channel for channel in self._in_amperes() if not channel.is_mislabelled] or self._in_amperes()
        return by_unit or [channel for channel in self.channels if quantity_named(channel.name) == "current"]

    def _in_amperes(self) -> list[Channel]:
        return [channel for channel in self.channels if unit_size(channel.unit, "current")]

    def _listing(self) -> str:
        return ", ".join(f"{number}: {channel}" for number, channel in enumerate(self.channels[:16]))

    def _check_agreement(self, channel: Channel, options: ReadOptions) -> None:
        """An option that the file contradicts is a mistake in one of the two, and never passed over."""
        given_hz = channel.rate_hz if options.rate_hz in (None, channel.nominal_hz) else options.rate_hz
        if not math.isclose(given_hz or 0, channel.rate_hz, rel_tol=_RATE_TOLERANCE):
            raise PoreloopError(
                f"{self.path} gives its own rate, {channel.rate_hz:.7g} Hz, but --rate says {options.rate_hz:.7g}. "
                "Leave --rate out."
            )
        if options.dtype is not None and sample_type(options.dtype).name != channel.dtype:
            raise PoreloopError(
                f"{self.path} holds {channel.dtype} samples, but --dtype says {options.dtype}. Leave --dtype out."
            )

    def _pa_per_unit(self, channel: Channel, options: ReadOptions) -> float:
        if (size := unit_size(channel.unit, "current")) and not (options.scale and channel.is_mislabelled):
            agreeing = (size, size * channel.scaling.coefficients[1])
            if options.scale is not None and not any(math.isclose(options.scale, s, rel_tol=1e-4) for s in agreeing):
                raise PoreloopError(
                    f"{self.path} gives its own scale (its current is in {channel.unit}), "
                    f"but --scale says {options.scale:g}. Leave --scale out."
                )
            return size
        if options.scale is not None:
            return options.scale
        if channel.unit:
            cause = f"no current channel: it has {self._listing()}"
            if options.channel is not None:
                cause = f"no current in channel {channel}"
            raise NoCurrent(
                f"{self.path} has {cause}. {channel.unit!r} is not a known unit of current; "
                f"if it stands for one, give --scale in pA per {channel.unit}."
            )
        if len(self.channels) > 1 and options.channel is None and not (self._currents() or channel.name.isdecimal()):
            raise NoCurrent(f"{self.path} names no current channel. Pick one with --channel: {self._listing()}.")
        if np.dtype(channel.dtype).kind != "f" and not channel.is_calibrated:
            raise NoCurrent(f"{self.path} holds whole numbers with no unit: give --scale, in pA per count.")
        if 0 < (peak := channel.peak) < _LEAST_PEAK_PA:
            raise EmptyChannel(
                f"{self.path} gives no unit, and its values (up to {peak:.2g}) are too small for pA. "
                "Give --scale in pA per unit: 1000 for nA, 1e12 for amperes.",
                "its values are too small for pA (--scale gives another unit)",
            )
        return 1.0


def _too_many_nans(path: Path, rate_hz: float, first: int) -> EmptyChannel:
    message = f"{path}: sample {first:,} ({first / rate_hz:g} s) is NaN, and so are too many to pass over."
    return EmptyChannel(message, "too many of its samples are NaN")


def _real_changes(changes: list[VoltageChange]) -> list[VoltageChange]:
    """The last word for each sample, where it differs from the one before. The first is that of sample 0."""
    last = list({change.sample: change for change in changes}.values())
    return last[:1] + [change for before, change in pairwise(last) if change.mv != before.mv]


def _shifted(scaling: Scaling, offset_pa: float) -> Scaling:
    constant, *higher = scaling.coefficients
    return Scaling((constant + offset_pa, *higher), scaling.rails)


def _folded(name: str) -> str:
    return "".join(name.casefold().split())


def _is_other_number(name: str, wanted: int | str | None) -> bool:
    """Whether a channel that was picked by its place has another number in its name, as those that count from 1 do."""
    own = re.search(r"(?i)^(?:channel|ch|i)[_ ]?(\d+)$", name)
    return bool(own and str(wanted).isdecimal() and int(own[1]) != int(str(wanted)))


def _resampled(channel: Channel, rate_hz: float) -> tuple[RawReader, int]:
    """The reader and length of a channel whose values are held or skipped to give that rate."""
    if (ratio := channel.rate_hz / rate_hz) == 1:
        return channel.read_raw, channel.samples

    def read(start: int, stop: int) -> np.ndarray:
        places = np.minimum((np.arange(start, stop) * ratio).astype(np.int64), channel.samples - 1)
        return channel.read_raw(places[0], places[-1] + 1)[places - places[0]] if stop > start else np.empty(0)

    return read, round(channel.samples / ratio)


@contextmanager
def damage_named(path: Path, kind: str) -> Iterator[None]:
    """Libraries and parsers raise many kinds of error for a damaged file. Each becomes one message."""
    try:
        yield
    except Exception as error:
        if isinstance(error, PoreloopError | MemoryError | PermissionError | FileNotFoundError):
            raise
        raise PoreloopError(f"{path} is not a {kind} file, or is damaged: {error}") from None


def fixed_text(field: bytes) -> str:
    """The text in a header's field of fixed length."""
    return field.split(b"\0")[0].decode("cp1252", errors="replace").strip()


def given_rate(path: Path, options: ReadOptions) -> float:
    if options.rate_hz is None:
        raise PoreloopError(f"{path} does not give its sample rate: give --rate, in Hz.")
    return options.rate_hz


def is_filter(hz: float | None) -> bool:
    """False for 0 and the other ways in which files say that the cutoff is unknown."""
    return hz is not None and 1e-3 <= hz < 1e9


def is_usable(scaling: Scaling, dtype: str) -> bool:
    """Whether the rails and all whole numbers of that type give finite currents. Floats are checked when read."""
    ends = (1.0,) if np.dtype(dtype).kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    with np.errstate(all="ignore"):
        stored = np.abs(np.array([*ends, *(scaling.rails or ())], float)).max()
        return bool(np.max([stored, np.polyval(np.abs(scaling.coefficients[::-1]), stored)]) < LARGEST)


def is_sample_type(dtype: np.dtype) -> bool:
    return dtype.kind in "iuf" and dtype.itemsize <= 8 and dtype.name != "float16"


def sample_type(name: str) -> np.dtype:
    """The type that `--dtype` names: little-endian unless it says otherwise, as `>i2` does."""
    try:
        dtype = np.dtype(name.strip().lower() if isinstance(name, str) else name)
    except (TypeError, ValueError, SyntaxError):
        dtype = np.dtype(object)
    if not is_sample_type(dtype):
        raise PoreloopError(
            f"--dtype {name} is not a sample type. Choose float32, float64, int16, uint16 or int32; "
            "or >f4, >f8, >i2 for big-endian files."
        )
    return dtype
