"""Histograms of digitised signals and of times in whole samples. Careless bins would make either look like a comb."""

import numpy as np

_MOST_BINS = 400


def count_in_bins(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """`np.histogram` for finite values and evenly spaced edges, in a third of its time."""
    width = float(edges[1] - edges[0])
    places = ((values - float(edges[0] - width)) * (1 / width)).clip(0, len(edges)).astype(np.intp)
    return np.bincount(places, minlength=len(edges) + 1)[1:-1]


def all_points(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Edges and counts. A bin holds a whole number of the converter's steps.

    Rare samples far from both zero and the rest, as of transients, are left out, and so is what is not finite.
    """
    samples = samples[np.isfinite(samples)]
    if not len(samples):
        return np.zeros(1), np.empty(0, int)
    some = np.sort(samples[:: len(samples) // 50_000 + 1]).astype(float)
    bulk = [0.0, some[len(some) // 30], some[-1 - len(some) // 30]]
    reach = 1.1 * (max(bulk) - min(bulk))
    near = samples[(samples >= min(bulk) - reach) & (samples <= max(bulk) + reach)]
    low, high = float(near.min()), float(near.max())
    rises = np.diff(np.unique(some))
    step = float(rises[rises < 1.5 * np.quantile(rises, 0.25)].mean()) if len(rises) else 1.0
    width = step * np.ceil((high - low + step) / _MOST_BINS / step)
    edges = low - step / 2 + width * np.arange(np.ceil((high - low + step) / width) + 1)
    return edges, count_in_bins(samples, edges)


def log_bins(times_s: np.ndarray, rate_hz: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` edges round these times, evenly spaced in their logarithm as far as whole samples allow.

    Also returns the factor for each bin's count that makes up for its width.
    """
    low, high = max(times_s.min() * rate_hz / 1.2, 1), times_s.max() * rate_hz * 1.2 + 2
    edges = (np.unique(np.round(np.geomspace(low, high, count))) - 0.5) / rate_hz
    widths = np.diff(np.log(edges))
    return edges, widths[-1] / widths
