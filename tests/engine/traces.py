"""Simulated traces with known events, and their scoring. They owe nothing to poreloop's own simulator."""

from typing import NamedTuple

import numpy as np
from scipy import signal


class Trace(NamedTuple):
    pa: np.ndarray
    rate_hz: float
    events: np.ndarray  # start and stop of each, at the filtered half-way crossings


class Sketch:
    """An ideal trace to draw events and troubles on. Times are in seconds."""

    def __init__(self, seconds, *, seed=0, rate_hz=250e3, open_pa=120.0):
        self.rng, self.rate_hz, self.open_pa = np.random.default_rng(seed), rate_hz, open_pa
        self.residual = np.ones(round(seconds * rate_hz), np.float32)
        self.baseline = np.ones_like(self.residual)
        self.added = np.zeros_like(self.residual)  # in open currents
        self.events = []
        self._taken = []

    def at(self, seconds):
        return round(seconds * self.rate_hz)

    def reserve(self, start_s, stop_s):
        self._taken.append((start_s, stop_s))

    def event(self, start_s, dwell_s, residuals):
        """One blockade, whose levels share its time equally."""
        start = self.at(start_s)
        stop = min(start + max(1, self.at(dwell_s)), len(self.residual))
        residuals = np.atleast_1d(residuals)
        self.residual[start:stop] = residuals[np.arange(stop - start) * len(residuals) // (stop - start)]
        self.events.append((start, stop))
        return self

    def hairpin(self, start_s, dwell_s, lower_s=0.05, spikes_per_s=20):
        levels, count = [], self.at(dwell_s)
        while sum(map(len, levels)) < count:
            for level, mean_s in ((0.35, 0.003), (0.48, 0.003), (0.32, lower_s), (0.48, 0.003)):
                levels.append(np.full(1 + self.at(self.rng.exponential(mean_s)), level))
                for _ in range(self.rng.poisson(spikes_per_s * len(levels[-1]) / self.rate_hz) * (level == 0.32)):
                    levels[-1][self.rng.integers(len(levels[-1])) :][: self.at(1e-4)] = 0.14
        self.reserve(start_s, start_s + dwell_s + 0.002)
        return self.event(start_s, dwell_s, np.concatenate(levels)[:count])

    def clog(self, start_s, dwell_s, residual=0.1):
        self.reserve(start_s, start_s + dwell_s + 0.002)
        return self.event(start_s, dwell_s, residual)

    def step(self, at_s, by_pa):
        self.baseline[self.at(at_s) :] += by_pa / abs(self.open_pa)
        return self

    def reversal(self, at_s, length_s=0.01, *, spike=8.0, tail_s=3e-4, after_s=0.0):
        """A pulse of the opposite voltage with its two transients; it ends a blockade of `after_s` if that is given."""
        if after_s:
            self.event(at_s - after_s, after_s, self.rng.uniform(0.2, 0.7))
        start, stop = self.at(at_s), self.at(at_s + length_s)
        # With no spike to speak of (a negative one), the current creeps from each level to the next.
        sizes = (-spike, spike) if spike >= 0 else (self.residual[start - 1] + 1, -2)
        self.residual[start:stop] = -1
        for edge, size in zip((start, stop), sizes, strict=True):
            tail = self.added[edge : edge + self.at(15 * tail_s)]
            tail += size * np.exp(-np.arange(len(tail)) / (tail_s * self.rate_hz))
        self.reserve(at_s - after_s - 0.001, at_s + length_s + 0.003 + 7 * tail_s)
        return self

    def scatter(self, gap_s=0.07, dwell_s=(1e-4, 0.05), depth=(0.2, 0.8), *, levels=1, least_gap_s=3e-4):
        """Events at random in all of the time that is not taken. Dwells are even in their logarithm."""
        now = 0.0
        while True:
            now += least_gap_s + self.rng.exponential(gap_s)
            dwell = np.exp(self.rng.uniform(*np.log(dwell_s)))
            if self.at(now + dwell + least_gap_s) >= len(self.residual):
                return self
            if not any(now < stop and now + dwell + least_gap_s > start for start, stop in self._taken):
                self.event(now, dwell, 1 - self.rng.uniform(*depth, levels))
            now += dwell

    def record(self, noise_pa=2.7, filter_hz=10e3, poles=4, *, flicker_pa=0.0, drift=0.0, rail_pa=None):
        count = len(self.residual)
        pa = self.residual * self.baseline
        if drift:
            pa *= 1 + drift * np.sin(np.linspace(0, 5, count, dtype=np.float32))
        pa = (pa + self.added) * np.float32(self.open_pa)
        noise, delay = self.rng.standard_normal(count, np.float32), 0
        if filter_hz:
            sections = signal.bessel(poles, filter_hz, fs=self.rate_hz, norm="mag", output="sos")
            impulse = signal.sosfilt(sections, signal.unit_impulse(20_000))
            delay = int(np.argmax(impulse.cumsum() > 0.5))
            noise *= noise_pa / np.linalg.norm(impulse)
            pa = signal.sosfilt(sections, pa + noise, zi=signal.sosfilt_zi(sections) * pa[0])[0]
        else:
            pa += noise * noise_pa
        if flicker_pa:
            spectrum = np.fft.rfft(self.rng.standard_normal(count, np.float32))
            flicker = np.fft.irfft(spectrum / np.sqrt(np.arange(1, len(spectrum) + 1, dtype=np.float32)), count)
            pa += (flicker - flicker.mean()) * (flicker_pa / flicker.std())
        if rail_pa:
            pa = np.clip(pa, -rail_pa, rail_pa)
        events = np.array(sorted(self.events), np.int64).reshape(-1, 2) + delay
        return Trace(pa.astype(np.float32), self.rate_hz, events)


def plain(seconds, seed):
    """Blockades of 0.1 to 50 ms and 20 to 80%."""
    return Sketch(seconds, seed=seed).scatter().record(drift=0.02)


def reversals(seconds, seed):
    """The same, with a clipping reversal each second, half of which end a blockade."""
    sketch = Sketch(seconds, seed=seed)
    for second in range(int(seconds)):
        sketch.reversal(second + 0.5, after_s=0.1 * (second % 2))
    return sketch.scatter().record(rail_pa=1000)


def hard(seconds, seed):
    """Blockades of 40 to 500 µs and 10 to 25%, a baseline step of 20 pA, and a clog."""
    sketch = Sketch(seconds, seed=seed).step(0.4 * seconds, -20).clog(0.7 * seconds, 2.0)
    return sketch.scatter(0.04, (40e-6, 500e-6), (0.1, 0.25)).record()


def empty(seconds, seed):
    return Sketch(seconds, seed=seed).record(flicker_pa=0.5, drift=0.02)


def match(found, truth):
    """Pairs of indices, one to one, of spans in order whose overlap is a tenth of their union or more."""
    pairs, first = [], 0
    for index, (start, stop) in enumerate(found):
        while first < len(truth) and truth[first][1] <= start:
            first += 1
        for other in range(first, len(truth)):
            true_start, true_stop = truth[other]
            if true_start >= stop:
                break
            if min(stop, true_stop) - max(start, true_start) >= 0.1 * (max(stop, true_stop) - min(start, true_start)):
                pairs.append((index, other))
                first = other + 1
                break
    return np.array(pairs, np.int64).reshape(-1, 2)


class Score(NamedTuple):
    precision: float
    recall: float
    edge_error: float  # median, in samples


def score(found, truth):
    found = np.asarray(found).reshape(-1, 2)
    ours, theirs = match(found.tolist(), truth.tolist()).T
    error = float(np.median(np.abs(found[ours] - truth[theirs]))) if len(ours) else np.nan
    return Score(len(ours) / max(len(found), 1), len(ours) / max(len(truth), 1), error)
