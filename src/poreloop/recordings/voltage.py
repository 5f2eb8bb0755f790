"""Finding the steps and ramps in a recorded voltage.

A recorded voltage is a channel in mV, or in volts with a name such as `Vm`, `bias` or `command`. With as many of them
as currents, they are paired in order. Otherwise the first serves all. It may have another rate. If it ends early, the
voltage is unknown from there on.

A step must exceed both 0.9 mV and the channel's noise, and last 0.2 ms. A straight ramp must last 1.5 ms. During other
waveforms the voltage is unknown. A channel that reads 0 throughout, or does not follow the protocol's first step,
counts as unplugged.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from heapq import merge
from itertools import islice
from operator import attrgetter
from typing import Any

import numpy as np

from poreloop.recordings.missing import LazyMarks
from poreloop.recordings.recording import BLOCK_SAMPLES, RawReader
from poreloop.records import Mark, Scaling, VoltageChange

MAX_STEPS = 1_000_000
"""Steps in a recorded voltage. After them, the voltage counts as unknown."""

_LEAST_STEP_MV, _MOST_NOISE_MV = 0.9, 20.0
_MAINS_PERIOD_S = 0.02
_STEADY_S = 0.0002  # a level lasts at least this long
_EDGE_S = 0.005  # during a change that takes longer, and is no ramp, the voltage is unknown
_LEAST_RAMP_S = 0.0015  # a step is over sooner, whatever its filter
_CORNER = 3.0  # tolerances: a ramp begins and ends so near its neighbours, and changes by more
_MOST_FITTED = 1 << 20  # samples


class RecordedVoltage(LazyMarks):
    """A file's marks, with the changes in its voltage channel. That is read through when they are first asked for."""

    def __init__(self, read_raw: RawReader, to_mv: Scaling, samples: int, rate_hz: float, others: Sequence[Mark]):
        self._read_raw = read_raw
        self._to_mv = to_mv
        self._samples = samples
        self._others = others
        self._steady = int(np.clip(_STEADY_S * rate_hz, 4, 4096))
        self._period = int(np.clip(_MAINS_PERIOD_S * rate_hz, 16, BLOCK_SAMPLES))
        self._least_ramp = max(round(_LEAST_RAMP_S * rate_hz), 8)
        self._edge = max(round(_EDGE_S * rate_hz), 4)

    def __len__(self) -> int:
        return len(self._marks)

    def __getitem__(self, index: Any) -> Any:
        return self._marks[index]

    @cached_property
    def first_mv(self) -> float | None:
        """The bias at the start. None when it is 0, as an input with nothing plugged into it also reads."""
        mv = self._read(0, self._steady)
        if len(mv) == 0 or not np.ptp(mv) <= self._tolerance:
            return None
        level = self._level(0)
        return level if abs(level) > self._tolerance else None

    def moves_at(self, sample: int) -> bool:
        """Whether the channel shows a change around that sample."""
        return bool(np.ptp(self._read(max(sample - self._edge, 0), 2 * self._edge)) > self._tolerance)

    @cached_property
    def _marks(self) -> list[Mark]:
        changes = list(islice(self._changes(), MAX_STEPS))
        if len(changes) == MAX_STEPS:
            changes[-1] = VoltageChange(changes[-1].sample, None)
        if changes and changes[0].sample == 0 and (self.first_mv is not None or len(changes) == 1):
            del changes[0]
        return list(merge(self._others, changes, key=attrgetter("sample")))

    @cached_property
    def _tolerance(self) -> float:
        """The least change that is a step: more than the noise and hum of the quieter parts of the file."""
        starts = np.linspace(0, max(self._samples - self._period, 0), 16).astype(int)
        spans = np.nan_to_num([np.ptp(self._read(start, self._period)) for start in starts.tolist()])
        return float(np.clip(1.5 * np.quantile(spans, 0.25), _LEAST_STEP_MV, _MOST_NOISE_MV))

    def _read(self, start: int, count: int) -> np.ndarray:
        return self._to_mv.to_pa(self._read_raw(start, min(start + count, self._samples)))

    def _changes(self) -> Iterator[VoltageChange]:
        left, level, since = 0, np.nan, 0
        while left < self._samples:
            if ramp := self._ramp(since, left, level):
                yield ramp
                since, level = ramp.sample + ramp.ramp_samples, ramp.mv or 0.0
                left = self._next_away(max(since, left + 1), level)
                continue
            settled = self._next_steady(left)
            slow = settled - left > self._edge
            if slow and left:
                yield VoltageChange(left, None)
            if settled == self._samples:
                return
            new = self._level(settled)
            if slow or not abs(new - level) <= self._tolerance:  # else it was a glitch
                level, since = new, settled
                yield VoltageChange(settled if slow else left, level)
            left = self._next_away(settled + self._steady, level)

    def _pieces(self, start: int) -> Iterator[tuple[int, np.ndarray]]:
        """Ever longer pieces, so that a search costs little whether its goal is near or far."""
        size = 16 * self._steady
        while start < self._samples:
            yield start, self._read(start, size)
            start += size
            size *= 2 if size < BLOCK_SAMPLES else 1

    def _ramp(self, since: int, left: int, level: float) -> VoltageChange | None:
        """The ramp, if it is one, by which the voltage has `left` a level that it held from `since` on."""
        corner_mv = _CORNER * self._tolerance
        if left + self._least_ramp > self._samples or not abs(self._read(left, 1)[0] - level) < corner_mv:
            return None
        fitted, stop = left, left + self._least_ramp
        while stop - left > 1.25 * (fitted - left) and fitted - left < _MOST_FITTED:  # each fit reaches further
            fitted, mv = stop, self._read(left, min(stop - left, _MOST_FITTED))
            slope, first_mv = np.polyfit(np.arange(len(mv)), mv, 1)
            stop = self._next_away(left, first_mv, slope)
        last_mv = first_mv + slope * (stop - left)
        if stop - left < self._least_ramp or abs(last_mv - first_mv) < corner_mv:
            return None
        start = int(np.clip(left + (level - first_mv) / slope, since, left))
        after_mv = float(self._read(stop, self._steady).mean()) if stop < self._samples else np.inf
        if abs(after_mv - last_mv) < corner_mv:
            held_mv = self._level(stop)  # which is the better known, unless another ramp follows
            after_mv = held_mv if abs(held_mv - after_mv) < self._tolerance / 2 else after_mv
            stop, last_mv = int(np.clip(left + (after_mv - first_mv) / slope, left + 1, stop)), after_mv
        return VoltageChange(start, round(float(last_mv), 1) + 0.0, ramp_samples=stop - start)

    def _next_away(self, start: int, level: float, slope: float = 0.0) -> int:
        low, high = level - self._tolerance, level + self._tolerance
        for at, mv in self._pieces(start):
            if slope:
                mv = mv - slope * np.arange(at - start, at - start + len(mv))
            if not (low <= mv.min() and mv.max() <= high):
                return at + int(((low <= mv) & (mv <= high)).argmin())
        return self._samples

    def _next_steady(self, start: int) -> int:
        for at, mv in self._pieces(start):
            windows = mv[: len(mv) - len(mv) % self._steady].reshape(-1, self._steady)
            steady = np.flatnonzero(np.ptp(windows, axis=1) <= self._tolerance)
            if len(steady):
                return at + int(steady[0]) * self._steady
        return self._samples

    def _level(self, start: int) -> float:
        """The level that begins there: the median of a mains period, or of what comes before the next step."""
        mv = self._read(start, self._period)
        near = np.abs(mv - mv[: self._steady][-1]) <= 4 * self._tolerance
        return round(float(np.median(mv if near.all() else mv[: max(near.argmin(), 1)])), 1) + 0.0
