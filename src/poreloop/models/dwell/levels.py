"""Finding the levels that many molecules' blockades share. It works on frames: means of a few samples each."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from poreloop.compiled import kernel
from poreloop.records import Samples

OUTLIER = 4.0  # noise units from its level, past which a frame is a spike or an edge
MAX_LEVELS = 8
LEAST_NOISE = 1e-4  # keeps a noiseless signal from dividing by zero

_FRAME_S = 1e-4
_LONGEST_FRAME_S = 2e-3
SWITCH_COST = 7.0  # in log likelihood; noise alone then all but never makes a dwell
_SAME_LEVEL = 0.025  # molecules of one kind may differ by this much of the open current
MAD_TO_SD = 1.4826


class _Stretches(NamedTuple):
    """Of steady current."""

    means: np.ndarray
    lengths: np.ndarray
    owners: np.ndarray  # molecules, in rising order

    @property
    def weights(self) -> np.ndarray:
        """A stretch counts once however long it is, or a brief level would be lost beside a lasting one."""
        return np.minimum(self.lengths / 20, 1.0)

    def only(self, chosen: np.ndarray) -> "_Stretches":
        return _Stretches._make(column[chosen] for column in self)


def noise_of(signals: Sequence[np.ndarray], lag: int = 1) -> float:
    """The noise about the current level, from differences, which steps and spikes barely move."""
    sizes = np.abs(np.concatenate([signal[lag:] - signal[:-lag] for signal in signals]))
    if not len(sizes):
        return LEAST_NOISE
    # A mean of the smaller sizes, since the median of a coarsely digitised signal jumps from step to step.
    ordinary = sizes[sizes <= 3 * MAD_TO_SD * np.median(sizes)]
    return max(float(ordinary.mean()) * np.sqrt(np.pi) / 2, LEAST_NOISE)


def edge_width(signals: Sequence[np.ndarray], rate_hz: float) -> int:
    """How many samples the filter spreads an edge over, judged by how long the noise stays correlated."""
    longest = sorted(signals, key=len)[-40:]
    some = [signal[len(signal) // 8 : len(signal) - len(signal) // 8][:4000] for signal in longest]
    lag = 1
    while 5 * lag < _LONGEST_FRAME_S * rate_hz and noise_of(some, lag) < 0.82 * noise_of(some, 2 * lag):
        lag += 1 + lag // 4
    return round(2.5 * lag)


def typical_length(lengths: np.ndarray) -> int:
    """The median by time and not by count, so that a swarm of brief bumps does not set the scale."""
    ordered = np.sort(lengths)
    return int(ordered[np.searchsorted(np.cumsum(ordered), ordered.sum() / 2)])


def frame_width(edge: int, rate_hz: float, typical_samples: float) -> int:
    """Samples to a frame: enough to hold an edge, but so few that a typical blockade has dozens of frames."""
    return max(min(max(edge, round(_FRAME_S * rate_hz)), int(typical_samples / 48)), 1)


def find_levels(molecules: Sequence[Samples], noise: float) -> np.ndarray:
    """The levels, in rising order: the peaks among the means of the steady stretches of all these molecules' frames."""
    frames = np.concatenate(molecules)
    low, high = np.quantile(frames, [1e-4, 1 - 1e-4])
    noise = max(noise, (high - low) / 60)
    grid = np.arange(low, high + noise / 2, noise / 2)
    stretches = [_steady_stretches(molecule, grid, noise) for molecule in molecules]
    owner = np.repeat(np.arange(len(molecules)), [len(means) for means, _ in stretches])
    means, lengths = (np.concatenate(column) for column in zip(*stretches, strict=True))
    if not len(means):
        return np.array([np.median(frames)], float)
    found = _Stretches(means, lengths, owner)
    blur = max(0.3 * noise, 0.003)
    peaks = _joined(_peaks(found, blur), found)
    nearest = np.abs(means[:, None] - peaks).argmin(1)
    parts = [_parted(peak, found.only(nearest == index), blur) for index, peak in enumerate(peaks)]
    return np.sort(np.concatenate(parts)) if sum(map(len, parts)) <= MAX_LEVELS else peaks


def _steady_stretches(frames: Samples, grid: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean and length of each, without the frames at its ends, which hold the edges."""
    path = follow_levels(frames, grid, noise, np.zeros(len(grid)))
    bounds = np.concatenate([[0], np.flatnonzero(np.diff(path)) + 1, [len(frames)]])
    long = np.diff(bounds) >= 6
    starts, stops = bounds[:-1][long] + 1, bounds[1:][long] - 1
    sums = np.concatenate([[0.0], np.cumsum(np.clip(frames, grid[path] - 3 * noise, grid[path] + 3 * noise))])
    return (sums[stops] - sums[starts]) / (stops - starts), stops - starts


def _peaks(stretches: _Stretches, blur: float) -> np.ndarray:
    """The peaks of a smoothed histogram that stand clear of counting noise, or that stand alone."""
    means, weights, lengths = stretches.means, stretches.weights, stretches.lengths
    edges = np.arange(means.min() - 4 * blur, means.max() + 4 * blur, blur / 4)
    centres = edges[:-1] + blur / 8
    bell = np.exp(-0.5 * (np.arange(-12, 13) / 4) ** 2)
    count, variance, visits, time = (
        np.convolve(np.histogram(means, edges, weights=each)[0], bell**power, "same")
        for each, power in ((weights, 1), (weights**2, 2), (None, 1), (lengths, 1))
    )
    found: list[int] = []
    tops = np.flatnonzero((count[1:-1] > count[:-2]) & (count[1:-1] >= count[2:])) + 1
    for top in tops[np.argsort(-count[tops], kind="stable")]:
        valleys = [min(top, other) + count[min(top, other) : max(top, other)].argmin() for other in found]
        valley = max(valleys, key=count.__getitem__, default=0)
        depth = count[top] - count[valley]
        clear = depth > 2.7 * np.sqrt(variance[top] + variance[valley]) and depth > 0.2 * count[top]
        alone = depth > 0.9 * count[top] and (visits[top] > 3 or time[top] > 0.05 * time.max())
        common = count[top] > 0.005 * count.max() or time[top] > 0.005 * time.max()
        if not found or ((clear or alone) and common):
            found.append(top)
    return np.sort(centres[found[:MAX_LEVELS]])


def _joined(peaks: np.ndarray, stretches: _Stretches) -> np.ndarray:
    """Close peaks are one level unless single molecules visit both."""
    means, weights, owner = stretches.means, stretches.weights, stretches.owners
    groups = [[peaks[0]]]
    for below, above in pairwise(peaks):
        reach = (above - below) / 4
        first, second = (np.bincount(owner, weights * (np.abs(means - peak) < reach)) for peak in (below, above))
        both = np.count_nonzero(np.minimum(first, second) > 0.05 * np.maximum(first, second))
        if above - below < _SAME_LEVEL and 2 * both < min(np.count_nonzero(first), np.count_nonzero(second)):
            groups[-1].append(above)
        else:
            groups.append([above])
    return np.array([np.mean(group) for group in groups])


def _parted(peak: float, stretches: _Stretches, blur: float) -> np.ndarray:
    """The levels under one peak. Differences between molecules can fill the valley between two levels, which shows
    again once each molecule's stretches are measured from its own lowest."""
    stretches = stretches.only(np.bincount(stretches.owners, stretches.weights)[stretches.owners] >= 3)
    if not len(stretches.means):
        return np.array([peak])
    means, lengths, owners = stretches = stretches.only(np.lexsort((stretches.means, stretches.owners)))
    time = np.bincount(owners, lengths)
    lowest = means[np.searchsorted(np.cumsum(lengths), (np.cumsum(time) - 0.85 * time)[owners])]
    heights = _peaks(stretches._replace(means=means - lowest), blur)
    if len(heights) != 2 or heights[1] - heights[0] < 4 * blur:
        return np.array([peak])
    upper = means - lowest > heights.mean()
    return np.array([np.average(means[side], weights=stretches.weights[side]) for side in (~upper, upper)])


@kernel()
def follow_levels(frames: Samples, levels: np.ndarray, noise: float, costs: np.ndarray) -> np.ndarray:
    """The likeliest level of each frame (Viterbi, with one cost for every switch), going on from `costs`.

    `costs` is moved on in place. An outlier costs little more than a frame at `OUTLIER`, so a spike is no dwell.
    """
    path = np.empty(len(frames), np.uint8)
    stayed = np.empty((len(frames), len(levels)), np.bool_)
    leader = 0
    for level in range(len(levels)):
        if costs[level] < costs[leader]:
            leader = level
    for frame in range(len(frames)):
        path[frame] = leader
        least = costs[leader]
        for level in range(len(levels)):
            stayed[frame, level] = costs[level] - least <= SWITCH_COST
            distance = abs(frames[frame] - levels[level]) * (1 / noise)
            misfit = min(0.5 * distance * distance, 0.5 * OUTLIER**2 + 0.05 * distance)
            costs[level] = min(costs[level] - least, SWITCH_COST) + misfit
        for level in range(len(levels)):
            if costs[level] < costs[leader]:
                leader = level
    for frame in range(len(frames) - 1, -1, -1):
        before = path[frame]
        path[frame] = leader
        if not stayed[frame, leader]:
            leader = int(before)
    return path
