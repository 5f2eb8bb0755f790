"""The recent past of a live signal, in a fixed amount of memory."""

from copy import copy

import numpy as np

from poreloop.gui.data.signal import Outline, extremes, steps_over
from poreloop.records import Samples

RAW_S = 60.0
RAW_SAMPLES = 1 << 24  # at high rates this, and not RAW_S, is the limit
ENVELOPE_S = 600.0


class Ring:
    """The latest values of an endless series, by their index in it. Those never written, or too old, read as NaN."""

    def __init__(self, capacity: int) -> None:
        self._values = np.full(capacity, np.nan, np.float32)
        self.end = 0
        self._began: int | None = None

    @property
    def first(self) -> int:
        return max(self._began or 0, self.end - len(self._values))

    def write(self, start: int, values: Samples) -> None:
        self._began = start if self._began is None else min(self._began, start)
        stop = start + len(values)
        oldest = max(stop, self.end) - len(self._values)
        skipped_from = max(self.end, oldest)
        # Moved first, so that another thread's `read` never takes new values for the old ones that they replace.
        self.end = max(stop, self.end)
        for place, _ in self._pieces(skipped_from, start):
            self._values[place] = np.nan
        for place, first in self._pieces(max(start, oldest), stop):
            self._values[place] = values[first - start :][: place.stop - place.start]

    def read(self, start: int, stop: int) -> Samples:
        values = np.full(stop - start, np.nan, np.float32)
        for place, first in self._pieces(max(start, self.end - len(self._values)), min(stop, self.end)):
            values[first - start :][: place.stop - place.start] = self._values[place]
        values[: max(self.end - len(self._values) - start, 0)] = np.nan
        return values

    def frozen(self) -> "Ring":
        twin = copy(self)
        twin._values = self._values.copy()
        return twin

    def _pieces(self, start: int, stop: int) -> list[tuple[slice, int]]:
        """Where a range lies in storage: at most two places, each with the index of its first value."""
        pieces = []
        while start < stop:
            offset = start % len(self._values)
            length = min(stop - start, len(self._values) - offset)
            pieces.append((slice(offset, offset + length), start))
            start += length
        return pieces


class Rings:
    """A `Signal` that keeps a minute of samples and ten minutes of envelope."""

    def __init__(self, rate_hz: float, bin_samples: int) -> None:
        self.rate_hz = rate_hz
        self.progress = 0
        self._bin = bin_samples
        bins = round(ENVELOPE_S * rate_hz / bin_samples)
        self._raw = Ring(min(round(RAW_S * rate_hz), RAW_SAMPLES))
        self._low, self._high = Ring(bins), Ring(bins)

    @property
    def first(self) -> int:
        return self._low.first * self._bin

    @property
    def first_sampled(self) -> int:
        return self._raw.first

    @property
    def last_sampled(self) -> int:
        return self._raw.end

    @property
    def end(self) -> int:
        return max(self._raw.end, self._low.end * self._bin)

    def add_raw(self, start: int, pa: Samples) -> None:
        self._raw.write(start, pa)
        self.progress += 1

    def add_envelope(self, start: int, pairs: Samples) -> None:
        self._low.write(start // self._bin, pairs[0::2])
        self._high.write(start // self._bin, pairs[1::2])
        self.progress += 1

    def frozen(self) -> "Rings":
        """A copy that stays as it is, to be studied for as long as the user likes."""
        twin = copy(self)
        twin._raw, twin._low, twin._high = self._raw.frozen(), self._low.frozen(), self._high.frozen()
        return twin

    def read(self, start: int, stop: int) -> Samples:
        return self._raw.read(start, stop)

    def outline(self, start: int, stop: int, columns: int) -> Outline:
        step = max((stop - start) // columns, 1)
        if step >= self._bin:
            step -= step % self._bin
            start, stop = steps_over(start, stop, step)
            return Outline(start, step, *self._envelope(start // self._bin, stop // self._bin, step // self._bin))
        start, stop = steps_over(start, stop, step)
        pa = self.read(start, stop)
        low, high = extremes(pa, pa, step)
        if (missing := np.isnan(low)).any():  # older than the samples kept, or from before this monitor joined
            bins = np.arange(start, stop, step) // self._bin
            coarse_low, coarse_high = self._envelope(bins[0], bins[-1] + 1, 1)
            low = np.where(missing, coarse_low[bins - bins[0]], low)
            high = np.where(missing, coarse_high[bins - bins[0]], high)
        return Outline(start, step, low, high)

    def _envelope(self, first_bin: int, stop_bin: int, group: int) -> tuple[Samples, Samples]:
        return extremes(self._low.read(first_bin, stop_bin), self._high.read(first_bin, stop_bin), group)
