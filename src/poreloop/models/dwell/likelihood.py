"""Rates of switching between levels by maximum likelihood, with no dwell ever being measured.

The hidden state is the level at each boundary between frames. A frame whose two ends differ holds an edge, and lies
anywhere between those levels; so an edge is never taken for a brief visit to a level that it passes. The chain runs in
continuous time, which takes in the dwells that are too brief to see. A dwell cut short adds time and no switch.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from poreloop.compiled import kernel
from poreloop.models.dwell.levels import follow_levels, noise_of
from poreloop.records import Samples

# Densities of an outlier, per unit of open current. They are the same at every level, so that a spike moves none.
_BEYOND_LEVELS, _AMONG_LEVELS = 0.02, 1e-5
_LEVEL_PRIOR, _NOISE_PRIOR = 10.0, 100.0  # frames' worth of trust in the shared values
_TAIL_SHARE, _TAIL_WIDTH = 0.002, 2.5  # real levels wander, and a stray frame must not pass for a brief dwell
_TABLE = 1024  # values that a molecule's frames are rounded to, so that each density is worked out once
_SUBSTEPS = 32
_NOISE_STRETCHES = 64  # of a thousand frames, which give the noise to within a percent


class Molecules(NamedTuple):
    """The frames of several molecules, end to end."""

    frames: Samples
    bounds: np.ndarray  # where each begins, and where the last ends
    frame_s: float
    lag: int  # frames over which the noise is correlated

    def each(self) -> list[Samples]:
        return [self.frames[first:last] for first, last in pairwise(self.bounds.tolist())]

    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))

    def noise(self) -> float:
        stretches = np.array_split(self.frames, len(self.frames) // 1000 + 1)
        return noise_of(stretches[:: len(stretches) // _NOISE_STRETCHES + 1], self.lag)


class Decoding:
    """What is believed of some molecules. Each has levels and noise of its own, near the shared ones.

    `path` is the level at the end of each frame, and `pairs[molecule, a, b]` the frames that go from level a to b.
    """

    def __init__(
        self, molecules: Molecules, levels: np.ndarray, path: np.ndarray | None = None, shift: float = 0.0
    ) -> None:
        """Without a `path`, begin from a plain reading at the `levels` moved by `shift`."""
        self.molecules = molecules
        self._levels = levels
        self._closest = float(np.diff(levels).min(initial=np.inf))
        # However clean the signal, the filter carries a few hundredths of a step into the next frame.
        self._least_noise = min(np.ptp(levels) / 32, self._closest / 3)
        self._noise = max(molecules.noise(), self._least_noise)
        if path is None:
            path = _follow_each(molecules.frames, molecules.bounds, levels + shift, self._noise)
        self.path = path
        self.pairs = np.zeros((len(molecules.bounds) - 1, len(levels), len(levels)))
        self.means = np.empty((len(self.pairs), len(levels)))
        self._noises = np.full(self.means.shape, self._noise)
        _count_pairs(molecules.frames, molecules.bounds, path, levels, self.pairs, self.means)

    def refine(self, rates: np.ndarray) -> np.ndarray:
        """One round of expectation and maximisation, given the rates. Returns each molecule's log probability."""
        frames, bounds, frame_s, _ = self.molecules
        penalty = _LEVEL_PRIOR / 2 * (((self.means - self._levels) / self._noise) ** 2).sum(1)
        steps = _substeps(rates, frame_s)[-1]
        returns = np.minimum(rates * rates.T * frame_s**2 / 2, np.diag(steps)[:, None] / len(steps))
        state = self.means, self._noises, self.pairs, self.path
        fits = _expect(frames, bounds, steps, returns, self._levels, self._noise, *state)
        np.maximum(self._noises, self._least_noise, out=self._noises)
        return fits - penalty

    def refine_and_reassign(self, rates: np.ndarray) -> None:
        """Refine, and look again at molecules whose levels stray: a high lower level can pass for the next one up,
        and only its dwells tell. One such molecule would outweigh hundreds of that level's brief dwells."""
        fits = self.refine(rates)
        doubtful = np.flatnonzero(np.abs(self.means - self._levels).max(1) > self._closest / 4)
        if not len(doubtful):
            return
        each = self.molecules.each()
        frames = [each[index] for index in doubtful]
        some = self.molecules._replace(frames=np.concatenate(frames), bounds=np.cumsum([0, *map(len, frames)]))
        for shift in (-self._closest / 3, self._closest / 3):
            other = Decoding(some, self._levels, shift=shift)
            other._noise, other._noises = self._noise, self._noises[doubtful]
            other_fits = other.refine(rates)
            better = other_fits > fits[doubtful]
            self.means[doubtful[better]], fits[doubtful[better]] = other.means[better], other_fits[better]

    def seen(self) -> tuple[np.ndarray, np.ndarray]:
        """Each molecule's seconds at each level, and its switches from level to level, as they show."""
        times = (self.pairs.sum(1) + self.pairs.sum(2)) * (self.molecules.frame_s / 2)
        return times, self.pairs * (1 - np.eye(times.shape[1]))

    def expected(self, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same, with the switches that these rates must have hidden inside frames."""
        powers = _substeps(rates, self.molecules.frame_s)
        within = np.einsum("sai,sjb->abij", powers[:-1], powers[-2::-1]) * (self.molecules.frame_s / _SUBSTEPS)
        spans = np.tensordot(self.pairs / np.maximum(powers[-1], 1e-300), within, 2)
        return np.diagonal(spans, axis1=1, axis2=2), spans * rates


def fit_rates(decodings: list[Decoding]) -> np.ndarray:
    """The rates a second, from level to level, that make all these molecules likeliest."""

    def pooled(counts: list[tuple[np.ndarray, np.ndarray]], guess: float) -> np.ndarray:
        times, switches = (np.concatenate(column).sum(0) for column in zip(*counts, strict=True))
        return (switches * (1 + guess) + guess * switches.mean() + 1e-9) / (times[:, None] + 1e-9) * apart

    apart = 1 - np.eye(decodings[0].means.shape[1])
    rates = pooled([decoding.seen() for decoding in decodings], 0.01)  # EM could never raise a rate of zero
    for done in range(40):
        for decoding in decodings:
            if done == 1:
                decoding.refine_and_reassign(rates)
            decoding.refine(rates)
        before, rates = rates, pooled([decoding.expected(rates) for decoding in decodings], 0.0)
        if np.allclose(rates.sum(1), before.sum(1), rtol=2e-3, atol=1e-3):
            break
    return rates


def _substeps(rates: np.ndarray, frame_s: float) -> np.ndarray:
    """The chances of going from level to level in 0, 1, … `_SUBSTEPS` equal parts of a frame."""
    step = rates * (frame_s / _SUBSTEPS)
    step /= np.maximum(2 * step.sum(1, keepdims=True), 1)  # for a level that no molecule stays at
    step += np.diag(1 - step.sum(1))
    powers = [np.eye(len(rates))]
    for _ in range(_SUBSTEPS):
        powers.append(powers[-1] @ step)
    return np.array(powers)


@kernel()
def _follow_each(frames: Samples, bounds: np.ndarray, levels: np.ndarray, noise: float) -> np.ndarray:
    path = np.empty(len(frames), np.uint8)
    for molecule in range(len(bounds) - 1):
        first = bounds[molecule]
        own = follow_levels(frames[first : bounds[molecule + 1]], levels, noise, np.zeros(len(levels)))
        for frame in range(len(own)):
            path[first + frame] = own[frame]
    return path


@kernel()
def _count_pairs(
    frames: Samples, bounds: np.ndarray, path: np.ndarray, levels: np.ndarray, pairs: np.ndarray, means: np.ndarray
) -> None:
    for molecule in range(len(pairs)):
        means[molecule] = 0.0
        before = path[bounds[molecule]]
        for frame in range(bounds[molecule], bounds[molecule + 1]):
            pairs[molecule, before, path[frame]] += 1
            if path[frame] == before:
                means[molecule, before] += frames[frame] - levels[before]
            before = path[frame]
        for a in range(len(levels)):
            means[molecule, a] = levels[a] + means[molecule, a] / (pairs[molecule, a, a] + _LEVEL_PRIOR)
        _keep_apart(means[molecule], levels)


@kernel()
def _keep_apart(means: np.ndarray, levels: np.ndarray) -> None:
    """A molecule's own levels stay in order, and at least a third as far apart as the shared ones."""
    for a in range(1, len(levels)):
        lack = (levels[a] - levels[a - 1]) / 3 - (means[a] - means[a - 1])
        if lack > 0:
            means[a] += lack


@kernel()
def _fill(
    value: float, means: np.ndarray, noises: np.ndarray, steps: np.ndarray, returns: np.ndarray, densities: np.ndarray
) -> None:
    """The density of a frame with this value together with each pair of levels at its ends. The last row holds the
    part of each level's own that is steady: no outlier, and no visit to another level and back (`returns`)."""
    beyond = value < means[0] - 2 * noises[0] or value > means[-1] + 2 * noises[-1]
    outlier = _BEYOND_LEVELS if beyond else _AMONG_LEVELS
    for a in range(len(means)):
        standard = (value - means[a]) / noises[a]
        bell = math.exp(-0.5 * standard**2) + _TAIL_SHARE / _TAIL_WIDTH * math.exp(-0.5 * (standard / _TAIL_WIDTH) ** 2)
        densities[-1, a] = steps[a, a] * bell / ((1 + _TAIL_SHARE) * math.sqrt(2 * math.pi) * noises[a])
        densities[a, a] = densities[-1, a] + steps[a, a] * outlier
        for b in range(a):
            between = math.erf(standard / math.sqrt(2)) - math.erf((value - means[b]) / noises[b] / math.sqrt(2))
            edge = abs(between / 2 / (means[a] - means[b]))
            densities[a, b], densities[b, a] = steps[a, b] * (edge + outlier), steps[b, a] * (edge + outlier)
            near_a = min(max((value - means[b]) / (means[a] - means[b]), 0.0), 1.0)  # brief visits are the likelier
            densities[a, a] += returns[a, b] * edge * 2 * near_a
            densities[b, b] += returns[b, a] * edge * 2 * (1 - near_a)


@kernel(fastmath=True)
def _expect(
    frames: Samples,
    bounds: np.ndarray,
    steps: np.ndarray,
    returns: np.ndarray,
    levels: np.ndarray,
    noise: float,
    means: np.ndarray,
    noises: np.ndarray,
    pairs: np.ndarray,
    path: np.ndarray,
) -> np.ndarray:
    """Forward and backward over each molecule, for its log likelihood.

    Overwrites `pairs` and `path`, and moves `means` and `noises` on.
    """
    count = len(steps)
    fits = np.zeros(len(pairs))
    densities = np.empty((_TABLE, count + 1, count))
    weights = np.zeros((_TABLE, count, count))  # of each pair at each value, before its density is multiplied in
    filled_for = np.full(_TABLE, -1)
    used = np.empty(_TABLE, np.int64)
    backward, earlier, sums = np.empty(count), np.empty(count), np.empty((3, count))
    for molecule in range(len(pairs)):
        own = frames[bounds[molecule] : bounds[molecule + 1]]
        low = means[molecule, 0] - 8 * noises[molecule, 0]
        spacing = max((means[molecule, -1] + 8 * noises[molecule, -1] - low) / (_TABLE - 1), noise / 6)
        symbols, forward = np.empty(len(own), np.int16), np.ones((len(own) + 1, count))
        kinds, product = 0, 1.0
        for frame in range(len(own)):
            symbol = symbols[frame] = int(min(max((own[frame] - low) / spacing + 0.5, 0), _TABLE - 1))
            if filled_for[symbol] != molecule:
                _fill(low + symbol * spacing, means[molecule], noises[molecule], steps, returns, densities[symbol])
                filled_for[symbol], used[kinds] = molecule, symbol
                kinds += 1
            scale = 0.0
            for a in range(count):
                scale += forward[frame, a]
            for b in range(count):
                total = 0.0
                for a in range(count):
                    total += forward[frame, a] * densities[symbol, a, b]
                forward[frame + 1, b] = total * (1 / scale)
            product *= scale
            if not 1e-100 < product < 1e100:
                fits[molecule], product = fits[molecule] + math.log(product), 1.0
        fits[molecule] += math.log(product * forward[-1].sum())

        backward[:] = 1.0
        for frame in range(len(own) - 1, -1, -1):
            symbol, whole, scale, best = symbols[frame], 0.0, 0.0, 0
            for a in range(count):
                total = 0.0
                for b in range(count):
                    total += densities[symbol, a, b] * backward[b]
                earlier[a] = total
                whole += forward[frame, a] * total
                scale += backward[a]
                if forward[frame + 1, a] * backward[a] > forward[frame + 1, best] * backward[best]:
                    best = a
            path[bounds[molecule] + frame] = best
            for a in range(count):
                for b in range(count):
                    weights[symbol, a, b] += forward[frame, a] * (1 / whole) * backward[b]
            for a in range(count):
                backward[a] = earlier[a] * (1 / scale)

        pairs[molecule] = 0.0
        sums[:] = 0.0
        for symbol in used[:kinds]:
            for a in range(count):
                offset = low + symbol * spacing - means[molecule, a]
                steady = weights[symbol, a, a] * densities[symbol, -1, a]
                sums[0, a] += steady
                sums[1, a] += steady * offset
                sums[2, a] += steady * offset * offset
                for b in range(count):
                    pairs[molecule, a, b] += weights[symbol, a, b] * densities[symbol, a, b]
                    weights[symbol, a, b] = 0.0
        for a in range(count):
            pull = _LEVEL_PRIOR * (levels[a] - means[molecule, a])
            means[molecule, a] += (sums[1, a] + pull) / (sums[0, a] + _LEVEL_PRIOR)
            noises[molecule, a] = math.sqrt((sums[2, a] + _NOISE_PRIOR * noise**2) / (sums[0, a] + _NOISE_PRIOR))
        _keep_apart(means[molecule], levels)
    return fits
