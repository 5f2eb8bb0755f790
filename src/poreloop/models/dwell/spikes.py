"""Spikes: brief, deep drops from a blockade's lower level, as when the end of a hairpin frays."""

from typing import NamedTuple

import numpy as np

from poreloop.compiled import kernel
from poreloop.models.dwell.levels import MAD_TO_SD
from poreloop.records import Samples

THRESHOLDS = np.arange(2.0, 60.0, 0.25)  # depths under the lower level, in units of its noise
SMOOTHING_S = 60e-6  # under a typical spike, and takes out what a wide filter lets through

_CLEAR_OF_NOISE = 4.75
_BLOCK_S = 1e-3
_CACHED_SAMPLES = 2048


class SpikeCounts(NamedTuple):
    """How many drops from the lower level passed each of `THRESHOLDS`, in how much time at that level."""

    counts: np.ndarray
    lower_s: float


class SpikeLine(NamedTuple):
    """The straight part of the count against the threshold. At a threshold of zero it gives the true count."""

    total: float
    slope: float
    first: float  # the thresholds between which it was fitted
    last: float


def spike_density(fraction: Samples, rate_hz: float) -> float:
    """Spikes a second of lower level, in one blockade's current ÷ open current."""
    block = max(round(_BLOCK_S * rate_hz), 8)
    blocks = np.asarray(fraction[: len(fraction) // block * block], np.float32).reshape(-1, block)
    if not len(blocks):
        return 0.0
    low, medians, high = np.sort(blocks, axis=1)[:, [block // 4, block // 2, block * 3 // 4]].T
    tolerance = 0.5 * float(np.sort(high - low)[len(blocks) // 2])
    ordered = np.sort(medians)
    level = ordered[len(blocks) // 20]
    for _ in range(3):
        near = ordered[np.abs(ordered - level) <= tolerance]
        level = near[len(near) // 2]
    lower = np.abs(medians - level) <= tolerance
    spikes = count_spikes(blocks[lower].ravel(), rate_hz)
    return extrapolate(spikes.counts).total / spikes.lower_s


def count_spikes(lower: Samples, rate_hz: float) -> SpikeCounts:
    """Count the drops in the stretches that one molecule spent at its lower level, laid end to end."""
    counts = np.zeros(len(THRESHOLDS))
    width = max(round(SMOOTHING_S * rate_hz), 1)
    if len(lower) > width:
        smooth = _running_mean(np.ascontiguousarray(lower, np.float32), width)
        sample = np.sort(smooth[:: max(width, len(smooth) // 50_000)])
        level = float(sample[len(sample) // 2])
        noise = MAD_TO_SD * float(np.sort(np.abs(sample - level))[len(sample) // 2])
        _count_drops(smooth, level, max(noise, 1e-3), THRESHOLDS, counts)
    return SpikeCounts(counts, len(lower) / rate_hz)


def extrapolate(counts: np.ndarray) -> SpikeLine:
    """Extend the counts that are clear of the noise back to a threshold of zero, to take in the spikes too brief to
    reach their full depth."""
    # Gaussian noise passes a threshold at a rate that falls as exp(−threshold² / 2); the lowest one gives the scale.
    real = counts - counts[0] * np.exp((THRESHOLDS[0] ** 2 - THRESHOLDS**2) / 2)
    first = int(np.searchsorted(THRESHOLDS, _CLEAR_OF_NOISE))
    if real[first] <= 0:
        return SpikeLine(0.0, 0.0, _CLEAR_OF_NOISE, _CLEAR_OF_NOISE)
    # The count bends down as the threshold nears the depth that half of the spikes reach.
    typical = THRESHOLDS[np.flatnonzero(counts >= counts[first] / 2)[-1]]
    last = max(int(np.searchsorted(THRESHOLDS, 0.78 * typical)), first)
    x, y = THRESHOLDS[first : last + 1], real[first : last + 1]
    centred = x - x.mean()
    slope = min(float(centred @ y / (centred @ centred)), 0.0) if last > first else 0.0
    return SpikeLine(max(float(y.mean() - slope * x.mean()), 0.0), slope, float(x[0]), float(x[-1]))


@kernel()
def _running_mean(samples: Samples, width: int) -> Samples:
    """Sums of shifted copies run on vectors, where a running total would wait for itself."""
    means = np.zeros(len(samples) - width + 1, np.float32)
    for first in range(0, len(means), _CACHED_SAMPLES):
        some = means[first : first + _CACHED_SAMPLES]
        for shift in range(width):
            shifted = samples[first + shift :]
            for index in range(len(some)):
                some[index] += shifted[index]
        for index in range(len(some)):
            some[index] *= np.float32(1 / width)
    return means


@kernel()
def _count_drops(samples: Samples, level: float, noise: float, thresholds: np.ndarray, counts: np.ndarray) -> None:
    """A drop lasts until the current is back within one noise unit of the level."""
    passed, first_threshold = 0, level - thresholds[0] * noise
    for sample in samples:
        if not passed and sample > first_threshold:
            continue
        depth = (level - sample) * (1 / noise)
        while passed < len(thresholds) and depth >= thresholds[passed]:
            counts[passed] += 1
            passed += 1
        if depth < 1.0:
            passed = 0
