"""Mains hum: finding it, following its wandering phase, and taking it out.

It is measured on the signal with the edges of events cut out and the pieces joined, so a long blockade does not
hide it. Each measurement is of what the last estimate left, and corrects that through a Kalman filter.
"""

import math
from bisect import bisect_right
from collections import deque
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from poreloop.engine.detector.frames import NEVER
from poreloop.engine.detector.trace import HUM_POINTS, Trace
from poreloop.engine.detector.tuning import T
from poreloop.records import Samples

HARMONICS = 40  # rectifiers on the mains have strong ones up to the 31st
HUM_FIELDS: list[Any] = [("hum_at", "i8"), ("hum_cycles", "f8"), ("hum_pa", "c8", (HARMONICS,))]  # of a row

_MAINS_HZ = (50.0, 60.0)
_BINS = 128  # in a cycle
_SEARCH_BINS = 64
_FIRST_HARMONICS = 16  # among more, a first look would find some by chance
_CYCLES = 4  # in a measurement
_COHERENT_CYCLES = 100.0  # for so long the phase of the mains can be foretold
_SEARCH_POINTS = 8192
_ORDERS = np.arange(1, HARMONICS + 1)

Spans = list[tuple[int, int]]


class Interference(NamedTuple):
    """The hum as it was known when an event began, and so the same live and offline."""

    at: int = 0
    cycles_per_sample: float = 0.0  # 0 for no hum
    harmonics_pa: np.ndarray = np.zeros(HARMONICS, np.complex64)  # amplitude and phase of each, at the sample `at`

    @classmethod
    def of(cls, row: Any) -> "Interference":
        return cls(int(row["hum_at"]), float(row["hum_cycles"]), row["hum_pa"])

    def removed(self, pa: Samples, first: int) -> Samples:
        """The samples from `first` on, less the hum. Far from `at` its phase is unknown, so less is taken out."""
        if not self.cycles_per_sample:
            return pa
        highest = max(np.flatnonzero(self.harmonics_pa).tolist(), default=0) + 1
        stride = max(1, int(1 / (16 * highest * self.cycles_per_sample)))
        knots = np.arange(first // stride * stride, first + len(pa) + stride, stride)
        cycles = (knots - self.at) * self.cycles_per_sample
        fading, hum = np.square(cycles / _COHERENT_CYCLES), np.zeros(len(knots))
        for order, size in enumerate(self.harmonics_pa.tolist(), 1):
            if size:
                angle = 2 * np.pi * order * cycles + math.atan2(size.imag, size.real)
                hum += abs(size) * np.cos(angle) / (1 + order * fading)
        return (pa - np.interp(np.arange(first, first + len(pa)), knots, hum)).astype(np.float32)


def _stand_out(steps: np.ndarray, count: int) -> np.ndarray:
    """Which steps are too large for noise. All but `count` of them are zero, and do not count."""
    sizes, quartile = np.abs(steps), len(steps) - max(count // 4, 1)
    return sizes > T.edge_sd * np.partition(sizes, quartile)[quartile] / 1.15  # a Gaussian's standard deviation


def _without_edges(pa: Samples, skipped: Spans, bins: int, cycles: int = 1) -> np.ndarray:
    """Means of so many equal parts, with the jumps between levels and the overall slope taken out.

    A jump that comes in each of the `cycles` is the hum's own, and stays. The `skipped` spans count as flat.
    """
    if len(pa) > 8 * bins:  # for speed
        edges = np.arange(bins + 1) * len(pa) // bins
        means = np.add.reduceat(pa, edges[:-1]) / (edges[1:] - edges[:-1])
    else:  # whole samples would put the high harmonics out of phase
        sums = np.append(0.0, pa.cumsum(dtype=np.float64))
        means = np.diff(np.interp(np.linspace(0, len(pa), bins + 1), np.arange(len(sums)), sums)) * (bins / len(pa))
    steps = np.append(0.0, means[1:] - means[:-1])
    kept = np.ones(bins, bool)
    for start, stop in skipped:
        kept[max(start * bins // len(pa), 0) : stop * bins // len(pa) + 2] = False
    steps *= kept
    recurring = np.zeros(bins)
    if cycles > 1:
        by_cycle = steps.reshape(cycles, -1)
        recurring = np.tile(np.clip(0.0, by_cycle.min(0), by_cycle.max(0)), cycles)
    steps -= recurring
    count = int(kept.sum())
    edges = _stand_out(steps * kept, count)
    if cycles > 1:  # these bins are narrow, so a small edge shows only between pairs of them
        edges = np.convolve(edges | _stand_out(np.convolve(steps, (1, 2, 1), "same") * kept, count), np.ones(3), "same")
    steps[np.convolve(edges, np.ones(3), "same") > 0] = 0
    steps = (steps + recurring) * kept * (bins / max(count, bins // 2))
    return (steps - steps.sum() / bins).cumsum()


def _cycle_of(harmonics_pa: np.ndarray) -> np.ndarray:
    return np.fft.irfft(np.append(0, harmonics_pa), HUM_POINTS) * (HUM_POINTS / 2)


def _search(pa: Samples, skipped: Spans, rate_hz: float) -> float | None:
    """The frequency of the mains, if the signal has hum."""
    seconds = len(pa) / rate_hz
    bins = round(seconds * _SEARCH_BINS * _MAINS_HZ[0])
    joined = _without_edges(pa, skipped, bins)
    joined -= joined.mean()
    resolved = seconds > T.hum_search_s / 2
    window = np.hanning(bins) if resolved else np.ones(bins)
    power = np.square(np.abs(np.fft.rfft(joined * window, _SEARCH_POINTS)) / window.sum())  # (amplitude / 2)²
    per_hz = _SEARCH_POINTS * seconds / bins
    if not resolved:
        mains_hz = max(_MAINS_HZ, key=lambda hz: power[round(hz * per_hz)])
        return mains_hz if 2 * power[round(mains_hz * per_hz)] > T.hum_dominant * joined.var() > 0 else None
    best, best_hz = T.hum_line, None
    for mains_hz in _MAINS_HZ:
        for order in (1, 2, 3):
            centre, reach, side = (round(hz * per_hz) for hz in (order * mains_hz, T.mains_off_hz, 25))
            peak = centre - reach + int(power[centre - reach : centre + reach + 1].argmax())
            beside = np.partition(power[centre - side : centre + side], side * 3 // 4)[side * 3 // 4]
            if power[peak] > best * beside > 0:
                best, best_hz = power[peak] / beside, peak / per_hz / order
    return best_hz


class Mains:
    def __init__(self, trace: Trace, wanted: bool, first_look: int) -> None:
        self._trace = trace
        self._search = trace.samples(T.hum_search_s, 256)
        self._search_every = trace.samples(T.hum_search_every_s, first_look)
        self._usable = _ORDERS * _MAINS_HZ[1] < 0.45 * trace.rate_hz
        self.due = first_look if wanted else NEVER  # when `look` is next wanted
        self._eager_from = 0  # searches are frequent just after this
        self._known: list[Interference] = []  # in order of `at`
        self._upsets: deque[tuple[int, int]] = deque(maxlen=512)  # pulses and tails, in order
        self.following = False
        self._surprise = np.zeros(HARMONICS)
        self._at = 0  # where the hum's phase is `_phase`, and the next measurement begins

    def at(self, sample: int) -> Interference:
        index = bisect_right(self._known, sample, key=lambda known: known.at)
        return self._known[index - 1] if index else Interference()

    def note_on(self, rows: np.ndarray) -> None:
        if self._known:
            for row in rows:
                row["hum_at"], row["hum_cycles"], row["hum_pa"] = self.at(row["start"])

    def forget_before(self, sample: int) -> None:
        while len(self._known) > 1 and self._known[1].at <= sample:
            del self._known[0]

    def skip(self, start: int, stop: int) -> None:
        """The voltage changed from `start` to `stop`. Hum is not measured there, nor on the tail."""
        self._upsets.append((start, stop + self._trace.samples(T.hum_tail_s, 1)))

    def _skipped(self, first: int, stop: int) -> Spans:
        """Those of a stretch, counted from its start."""
        recent = takewhile(lambda upset: upset[1] > first, reversed(self._upsets))
        return [(start - first, min(end, stop) - first) for start, end in recent if start < stop]

    def suspect(self, sample: int) -> None:
        """The signal has changed, perhaps because something was switched on. Search at that sample, and soon after."""
        if not self.following and self.due != NEVER:
            self._eager_from, self.due = sample - self._search // 4, min(self.due, sample)

    def put_off(self, now: int) -> bool:
        """Skip a search that is only routine. True if this one is."""
        routine = not self.following and now - self._eager_from > self._search_every  # for speed
        if routine:  # for speed
            self.due = now + self._search_every
        return routine

    def look(self, now: int, since: int) -> None:
        """Measure up to `now`. Hum that is newly found is taken out from `since` on."""
        if self.following:
            self._correct(self._at, now)
            return
        trace, begin = self._trace, max(0, now - self._search)
        self.due = next_search = now + min(max(2 * (now - self._eager_from), self._search // 8), self._search_every)
        mains_hz = _search(trace.read(begin, now), self._skipped(begin, now), trace.rate_hz)
        if mains_hz is None:
            return
        self._step, self._phase = mains_hz / trace.rate_hz, 0.0
        cycles = min(_CYCLES, int(now * self._step))
        self._at = start = min(since, now - round(cycles / self._step))
        self._shape, self._shape_error = self._first_estimate(
            trace.read(start, start + round(cycles / self._step)), cycles
        )
        self._noise, self._surprise = self._shape_error.copy(), self._shape_error.copy()
        self._errors = (1e-4, 0.0, (T.mains_off_hz / 10 / trace.rate_hz) ** 2)  # of phase, of both, of step
        # Faint hum needs some cycles to show. What a short look took for hum must show at once.
        self._shown_until = start + self._search * (2 * (now - begin) > self._search)
        known, self._known = self._known, []
        self._apply()
        while self.following:
            trace.take_hum_off_past(self._at, min(self.due, now))
            if self.due > now:
                break
            self._correct(self._at, self.due)
        # Events that began before `since` keep the hum that they began with.
        self._known = known + [self._moved(one, since) for one in self._known]
        if not self.following:
            self.due = next_search

    @staticmethod
    def _moved(known: Interference, earliest: int) -> Interference:
        turn = np.exp(2j * np.pi * _ORDERS * known.cycles_per_sample * max(earliest - known.at, 0))
        return known._replace(at=max(known.at, earliest), harmonics_pa=(known.harmonics_pa * turn).astype(np.complex64))

    def _first_estimate(self, pa: Samples, cycles: int) -> tuple[np.ndarray, np.ndarray]:
        """Strong hum hides the edges of events, which show once most of it is taken out."""
        shape = np.zeros(HARMONICS, complex)
        points = (np.arange(len(pa)) * (self._step * HUM_POINTS)).astype(np.int64) % HUM_POINTS
        for _ in range(4):
            left, noise = self._measure(pa - _cycle_of(shape)[points], cycles)
            shape += left
            shape[_ORDERS > 3] *= (np.square(np.abs(shape)) > T.stray_sd * noise)[_ORDERS > 3]
            shape[_FIRST_HARMONICS:] = 0
        return shape, noise

    def _measure(self, pa: np.ndarray, cycles: int) -> tuple[np.ndarray, np.ndarray]:
        """Each harmonic that is left in so many cycles, at phase zero, and the variance of that."""
        bins, samples = cycles * _BINS, len(pa)
        spectrum = np.fft.rfft(_without_edges(pa, self._skipped(self._at, self._at + samples), bins, cycles)) * (
            2 / bins
        )
        power, lines = np.square(np.abs(spectrum)), cycles * _ORDERS
        phase = self._phase + self._step * (samples / bins - 1) / 2
        noise = (power[lines - 1] + power[lines + 1]) / 2 + 1e-30
        return spectrum[lines] * np.exp(-2j * np.pi * phase * _ORDERS) * self._usable, noise

    def _correct(self, start: int, stop: int) -> None:
        left, noise = self._measure(self._trace.read(start, stop), _CYCLES)
        self._noise += (np.minimum(noise, T.noise_cap * self._noise) - self._noise) / 4
        noise = np.maximum(noise, self._noise)
        seen, half = self._used + left, (stop - start) / 2
        weights = _ORDERS * np.square(np.abs(self._used)) / noise
        information = float(weights @ _ORDERS) + 1e-30
        lag = float(weights @ np.angle(seen * self._used.conj())) / information / (2 * np.pi)  # in cycles, at mid-way

        phase_error, both, step_error = self._errors
        with_phase, with_step = phase_error + half * both, both + half * step_error
        total = with_phase + half * with_step + 1 / (8 * np.pi**2 * information)
        self._step += with_step / total * lag
        self._phase += with_phase / total * lag + self._step * 2 * half
        phase_error, both = phase_error - with_phase**2 / total, both - with_phase * with_step / total
        step_error += (T.mains_wander_hz / self._trace.rate_hz) ** 2 * 2 * half / self._trace.rate_hz
        step_error -= with_step**2 / total
        self._errors = (phase_error + 4 * half * (both + half * step_error), both + 2 * half * step_error, step_error)

        self._shape_error += np.square(T.hum_change * np.abs(self._shape)) + T.hum_change**2 * self._noise
        turned = lag * (with_phase + half * with_step) / total
        news = seen * np.exp(-2j * np.pi * turned * _ORDERS) - self._shape
        # What is too far off to be chance, twice in a row, shows that the hum has changed.
        surprise = np.square(np.abs(news)) - T.noise_cap * noise
        self._shape_error = np.maximum(self._shape_error, np.minimum(surprise, self._surprise))
        self._surprise = surprise
        gain = self._shape_error / (self._shape_error + noise)
        self._shape += gain * news
        self._shape_error *= 1 - gain
        self._at = stop
        self._apply()

    def _apply(self) -> None:
        """Take out, from here on, the harmonics that stand clear of their errors."""
        power = np.square(np.abs(self._shape))
        self._used = self._shape * (power > T.stray_sd * self._shape_error)
        off_hz = min(abs(self._step * self._trace.rate_hz - hz) for hz in _MAINS_HZ)
        if (power > T.noise_cap * self._shape_error)[:3].any():
            self._shown_until = self._at + self._search
        self.following = bool(self._at < self._shown_until and off_hz < 1.5 * T.mains_off_hz)
        if not self.following:
            self._trace.set_hum(self._at, 0.0, 0.0, 0.0)
            self._known.append(Interference(self._at))
            self.due = self._at + self._search_every
            return
        self._trace.set_hum(self._at, self._phase + 0.5 / HUM_POINTS, self._step, _cycle_of(self._used))
        turn = np.exp(2j * np.pi * self._phase * _ORDERS)
        self._known.append(Interference(self._at, self._step, (self._used * turn).astype(np.complex64)))
        self.due = self._at + round(_CYCLES / self._step)
