"""Which of two levels is the open pore: the one that the current lies at, or the one that it rises to.

A pore that is mostly blocked looks much like an open one with upward events, or like a file whose baseline was
subtracted. What tells them apart is that the open pore is the same each time, and that molecules arrive at random.
"""

from typing import Literal, NamedTuple

import numpy as np

from poreloop.dsp.means import means_of
from poreloop.errors import PoreloopError
from poreloop.records import Samples

_CELL = 8  # samples in each mean
_AWAY_SD = 5.0
_ZERO_SD = 3.0  # of single samples: no pore's current is so small
_FEWEST_VISITS = 5
_LONGEST_VISIT_S = 0.2  # longer ones are steps of the baseline, or of a voltage that the file does not tell
_RESET_S = 0.00015
_HIGHEST_EVENT = 2.2  # times the open current; a level further below the top is a blockade
_NOT_RANDOM = 1.4  # Kolmogorov's statistic, which exponential waits seldom pass
_UNEVEN = 2.0  # a level that differs so many times more from visit to visit is the molecules'
_MOSTLY, _NEARLY_ALWAYS = 0.85, 0.97  # shares of the time


class UnclearOpenPore(PoreloopError):
    """The signal does not show its open pore, so any events might be wrong."""


class _Visits(NamedTuple):
    """Stays at one level, in cells."""

    lengths: np.ndarray
    means: np.ndarray

    def spread(self, noise: float) -> float:
        means = self.means[self.lengths >= min(np.median(self.lengths), 4)]
        return max(float(np.median(np.abs(means - np.median(means)))), noise)

    @property
    def is_random(self) -> bool:
        """Whether the lengths are as those of waits for a molecule."""
        count = len(self.lengths)
        expected = 1 - np.exp(-np.sort(self.lengths) / self.lengths.mean())
        return bool(np.abs(expected - (np.arange(count) + 0.5) / count).max() * min(count, 100) ** 0.5 < _NOT_RANDOM)


def direction_in(pa: Samples, rate_hz: float) -> Literal["blockade", "enhancement"]:
    """The direction that a stretch at one voltage shows. Raises UnclearOpenPore where it cannot show that."""
    if len(pa) < 64 * _CELL:
        return "blockade"
    some = np.sort(pa[:: len(pa) // 4096 + 1])
    rest_pa = float(some[len(some) // 2])
    off = some - rest_pa
    rest_noise = _noise(off)
    at_zero = abs(rest_pa) < _ZERO_SD * rest_noise
    sign = float(np.sign((off**3.0).sum() if at_zero else rest_pa))
    if np.count_nonzero(sign * off > (_AWAY_SD - 1) * rest_noise) < 4 and not at_zero:
        return "blockade"  # no level above this one could be taken for the open pore
    if np.count_nonzero(sign * some < -abs(rest_pa) / 2) >= 4 and not at_zero:
        return "blockade"  # what lies above is the transients of reversals
    heights = sign * (means_of(pa, _CELL) - rest_pa)
    noise = max(_noise(heights[::8]), 1e-5 * abs(rest_pa))
    edges, under = _crossings(heights, noise), len(_crossings(-heights, noise)) // 2
    if len(edges) < 2 * _FEWEST_VISITS or under > max(1, len(edges) / 50):
        return "blockade"
    lengths = np.diff(edges)
    sums = np.add.reduceat(heights, edges)[:-1]
    first = int(heights[edges[0]] < heights[edges[0] - 1])  # the first whole visit to the upper level
    upper, lower = (_Visits(lengths[at::2], sums[at::2] / lengths[at::2]) for at in (first, 1 - first))
    usual_s = float(np.median(upper.lengths)) * _CELL / rate_hz
    top_pa = abs(rest_pa) + float(np.quantile(upper.means, 0.9))
    resets = usual_s < _RESET_S and not lower.is_random
    if usual_s > _LONGEST_VISIT_S or resets or (top_pa > _HIGHEST_EVENT * abs(rest_pa) and not at_zero):
        return "blockade"

    share = lower.lengths.sum() / lengths.sum()
    began_open = first and (share < _MOSTLY or edges[0] > 3 * upper.lengths.max())  # as recordings mostly do
    fast_noise = max(_noise(heights[4::64] - heights[:-4:64][: len(heights[4::64])]) / 2, 1e-5 * abs(rest_pa))
    unevenness = upper.spread(fast_noise) / lower.spread(fast_noise)
    if began_open or unevenness < 1 / _UNEVEN or (upper.is_random and not lower.is_random and share < _NEARLY_ALWAYS):
        return "blockade"
    if at_zero:
        raise UnclearOpenPore(
            f"The current rests at {rest_pa:.2g} pA, with pulses of {sign * top_pa:.3g} pA. If its baseline was "
            "subtracted, give the open current with --offset PA. If the pore is mostly shut, give --direction blockade."
        )
    regular = upper.lengths.std() < upper.lengths.mean() / 3 and share > _MOSTLY
    if unevenness > _UNEVEN or share > _NEARLY_ALWAYS or regular or (lower.is_random and not upper.is_random):
        return "enhancement"
    if first:
        return "blockade"
    raise UnclearOpenPore(
        f"The current lies at {rest_pa:.4g} pA for {share:.0%} of the time, and otherwise at {sign * top_pa:.4g} pA. "
        "Either could be the open pore: give --direction enhancement for the first, or blockade for the second."
    )


def _noise(off: np.ndarray) -> float:
    """Of values about their median, from the side that has fewer others among them."""
    low, high = np.sort(off)[[len(off) // 4, 3 * len(off) // 4]]
    return float(min(-low, high)) / 0.6745


def _crossings(heights: np.ndarray, noise: float) -> np.ndarray:
    """The cells at which the signal rises clear of the noise, or is back within it."""
    sure = np.flatnonzero((heights > _AWAY_SD * noise) | (heights < _AWAY_SD / 2 * noise))
    high = heights[sure] > _AWAY_SD * noise
    return sure[1:][high[1:] != high[:-1]]
