"""A low-pass filter for the display. Recordings and detection never see it."""

import numpy as np

from poreloop.dsp.gaussian import gaussian_low_pass, gaussian_reach
from poreloop.gui.data.rings import ENVELOPE_S, Ring, Rings
from poreloop.gui.data.signal import Outline, Signal, extremes, steps_over
from poreloop.records import Samples

_BIN = 128
_MOST_BINS = 1 << 21
_CHUNK = 1 << 20  # samples filtered at a time


class LowPassed:
    """A `Signal`, filtered. Close views are filtered as they are read. Wide ones come from an envelope, which
    `extend` builds on another thread; where it has not got to, or no samples are kept, they are the source's."""

    def __init__(self, source: Signal, cutoff_hz: float) -> None:
        self.source = source  # a pause puts a copy of the same signal here
        self.cutoff_hz = cutoff_hz
        self.rate_hz = source.rate_hz
        self._reach = gaussian_reach(self.rate_hz, cutoff_hz)
        samples = round(ENVELOPE_S * self.rate_hz) if isinstance(source, Rings) else source.end
        self._bin = max(_BIN, -(-samples // _MOST_BINS))
        self._low, self._high = (Ring(samples // self._bin + 1) for _ in range(2))

    @property
    def first(self) -> int:
        return self.source.first

    @property
    def first_sampled(self) -> int:
        return self.source.first_sampled

    @property
    def end(self) -> int:
        return self.source.end

    @property
    def progress(self) -> int:
        return self.source.progress + self._low.end

    @property
    def is_behind(self) -> bool:
        return self._low.end < self._last_bin

    @property
    def _last_bin(self) -> int:
        """The newest samples have yet to get their neighbours on the right, and may still be on their way."""
        return (self.source.last_sampled - self._reach) // self._bin

    def extend(self) -> None:
        first = max(self._low.end, -(-self.first_sampled // self._bin))
        stop = min(first + _CHUNK // self._bin + 1, self._last_bin)
        pa = self.read(first * self._bin, max(stop, first) * self._bin)
        low, high = extremes(pa, pa, self._bin)
        self._high.write(first, high)
        self._low.write(first, low)

    @property
    def last_sampled(self) -> int:
        return self.source.last_sampled

    def read(self, start: int, stop: int) -> Samples:
        source = self.source
        first, stop = max(start - self._reach, 0), min(stop, source.end)
        pa = source.read(first, min(stop + self._reach, source.end))
        known = np.isfinite(pa)
        if known.all():
            pa = gaussian_low_pass(pa, self.rate_hz, self.cutoff_hz)
        else:
            pa = pa.copy()
            for left, right in np.flatnonzero(np.diff(known, prepend=False, append=False)).reshape(-1, 2).tolist():
                pa[left:right] = gaussian_low_pass(pa[left:right], self.rate_hz, self.cutoff_hz)
        return pa[start - first : stop - first]

    def outline(self, start: int, stop: int, columns: int) -> Outline:
        plain = self.source.outline(start, stop, columns)
        if not len(plain.low):
            return plain
        start, stop = steps_over(start, stop, plain.step)
        low, high = np.full((2, len(plain.low)), np.nan, np.float32)
        done = 0  # steps
        if plain.step >= self._bin:
            bins = plain.edges // self._bin
            done = max(int(bins.searchsorted(self._low.end, "right")) - 1, 0)
            for into, ring, pick in ((low, self._low, np.fmin), (high, self._high, np.fmax)) if done else ():
                into[:done] = pick.reduceat(ring.read(bins[0], bins[done]), bins[:done] - bins[0])
        if 0 < stop - (rest := start + done * plain.step) <= 2 * self._bin * columns + plain.step:
            pa = self.read(rest, stop)
            least, most = extremes(pa, pa, plain.step)
            low[done:][: len(least)], high[done:][: len(most)] = least, most
        missing = np.isnan(low)
        return plain._replace(low=np.where(missing, plain.low, low), high=np.where(missing, plain.high, high))
