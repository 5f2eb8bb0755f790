"""The compiled loops: binning, shuffling, prediction by table, and the two ways of scoring."""

import math

import numpy as np

from poreloop.compiled import kernel
from poreloop.models.proteins.residues import ABSENT, SYMBOLS

SLACK = 2  # positions by which a blockade's edge may miss the end of the chain

_LANES = 32  # candidates that go through the forward pass side by side, so that its inner loop is one long vector
_REACH = 3  # the most positions that a molecule moves in one bin
_RESCALE_BINS = 8
_OUTLIER = np.float32(0.004)  # the least that any bin counts for, beside 1 for a perfect match
_TINY = np.float32(1e-30)  # keeps sums clear of denormal numbers, which are slow
_LIMIT = 2.5  # standard deviations
_SLOW_PARTS = ((16, 0.31), (4, 0.74))  # a smoothing's reach in bins, and a shuffle's slow part ÷ its fast part


@kernel()
def rebin(values: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the means of equal parts of `values`. A value that straddles an edge is shared."""
    width = len(values) / len(out)
    whole = 0
    total = 0.0
    before = 0.0
    for index in range(len(out)):
        edge = (index + 1) * width
        stop = min(int(edge), len(values) - 1)
        while whole < stop:
            total += values[whole]
            whole += 1
        area = total + (edge - whole) * values[whole]
        out[index] = (area - before) / width
        before = area


@kernel()
def shuffles(codes: np.ndarray, seed: int, count: int) -> np.ndarray:
    """`count` random orders of a sequence, one to a row."""
    out = np.empty((count, len(codes)), np.uint8)
    state = np.uint64(seed) * np.uint64(0xD1342543DE82EF95)
    for row in range(count):
        order = out[row]
        for place in range(len(codes)):
            # SplitMix64, several times as fast as numba's own generator.
            state += np.uint64(0x9E3779B97F4A7C15)
            bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            other = ((bits >> np.uint64(32)) * np.uint64(place + 1)) >> np.uint64(32)
            order[place] = order[other]
            order[other] = codes[place]
    return out


@kernel()
def look_up(table: np.ndarray, codes: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with a flat table's value for each of a chain's length + 3 positions."""
    first = second = third = np.uint64(ABSENT)
    base = np.uint64(SYMBOLS)
    for place in range(len(codes) + 3):
        fourth = np.uint64(codes[place] if place < len(codes) else ABSENT)
        out[place] = table[((first * base + second) * base + third) * base + fourth]
        first, second, third = second, third, fourth


@kernel(fastmath=True)
def correlations(table: np.ndarray, chains: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Pearson's r of each row's prediction with a normalised nanospectrum, in the better direction."""
    size = len(measured)
    backwards = measured[::-1].copy()
    predicted = np.empty(size, np.float32)
    out = np.empty(len(chains), np.float32)
    for row in range(len(chains)):
        look_up(table, chains[row], predicted)
        total = squares = one_way = other_way = np.float32(0)
        for place in range(size):
            value = predicted[place] - predicted[0]
            total += value
            squares += value * value
            one_way += value * measured[place]
            other_way += value * backwards[place]
        out[row] = max(one_way, other_way) / math.sqrt(max(float(squares * size - total * total), 1e-6))
    return out


@kernel(fastmath=True)
def standardise(values: np.ndarray) -> None:
    """Bring to mean 0 and variance 1 in place, with outliers, such as a blockade's edges, drawn in."""
    for _ in range(3):
        mean = squares = np.float32(0)
        for value in values:
            mean += value
        mean /= np.float32(len(values))
        for place in range(len(values)):
            squares += (values[place] - mean) * (values[place] - mean)
        scale = np.float32(1 / math.sqrt(squares / len(values)) if squares > 1e-10 * len(values) else 0)
        for place in range(len(values)):
            values[place] = min(max((values[place] - mean) * scale, np.float32(-_LIMIT)), np.float32(_LIMIT))


@kernel(fastmath=True)
def _smooth(values: np.ndarray, reach: int, sums: np.ndarray) -> None:
    """A running mean, in place."""
    sums[0] = 0
    for place in range(len(values)):
        sums[place + 1] = sums[place] + values[place]
    for place in range(len(values)):
        low, high = max(place - reach, 0), min(place + reach + 1, len(values))
        values[place] = (sums[high] - sums[low]) / np.float32(high - low)


@kernel(fastmath=True)
def _temper(values: np.ndarray, reach: int, usual: float, scratch: np.ndarray) -> None:
    """Shrink the slow part of a prediction to at most `usual` times the rest."""
    slow = scratch[0, : len(values)]
    for place in range(len(values)):
        slow[place] = values[place]
    _smooth(slow, reach, scratch[1])
    _smooth(slow, reach, scratch[1])
    slow_power = fast_power = np.float32(1e-12)
    for place in range(len(values)):
        slow_power += slow[place] * slow[place]
        fast_power += (values[place] - slow[place]) * (values[place] - slow[place])
    excess = np.float32(max(1 - usual * math.sqrt(fast_power / slow_power), 0))
    for place in range(len(values)):
        values[place] -= excess * slow[place]


@kernel()
def profiles(table: np.ndarray, chains: np.ndarray, bins: int) -> np.ndarray:
    """Each row's prediction, in `bins` parts and standardised.

    Real proteins have repeats and slow changes of make-up that their shuffles lack. Left in, those would fit any
    smooth signal and beat every decoy, so no prediction keeps more slow variation than a shuffle has.
    """
    predicted = np.empty(chains.shape[1] + 3, np.float32)
    out = np.empty((len(chains), bins), np.float32)
    scratch = np.empty((2, bins + 1), np.float32)
    overlap = math.sqrt(0.25 + 0.75 * bins / len(predicted))  # wide bins share fewer residues with their neighbours
    for row in range(len(chains)):
        look_up(table, chains[row], predicted)
        rebin(predicted, out[row])
        standardise(out[row])
        for reach, usual in _SLOW_PARTS:
            _temper(out[row], reach, usual * overlap, scratch)
        standardise(out[row])
    return out


@kernel(fastmath=True)
def _advance(
    old: np.ndarray, new: np.ndarray, levels: np.ndarray, moves: np.ndarray, seen: float, gain: float, band: np.ndarray
) -> None:
    """One bin of the forward pass. Only as a function of its own, with unsigned indices, is its loop vectorised."""
    stay, step, skip, leap = moves[0], moves[1], moves[2], moves[3]
    lanes = np.uint64(_LANES)
    low, high = np.uint64(band[0]) * lanes, np.uint64(band[1]) * lanes
    for three in range(low, high):
        two = three + lanes
        one = two + lanes
        cell = one + lanes
        misfit = seen - gain * levels[cell]
        bell = max(np.float32(1) - misfit * misfit, np.float32(0))  # to the eighth, it is close to exp(−8 misfit²)
        bell *= bell
        bell *= bell
        arriving = stay * old[cell] + step * old[one] + skip * old[two] + leap * old[three]
        new[cell] = arriving * (bell * bell + _OUTLIER) + _TINY
    for behind in range(low, low + np.uint64(_REACH) * lanes):
        new[behind] = 0


@kernel(fastmath=True)
def _rescale(cells: np.ndarray, sums: np.ndarray, scales: np.ndarray) -> None:
    """Bring each lane's sum to 1, and carry the factor into `scales`."""
    lanes = np.uint64(len(sums))
    sums[:] = 0
    for start in range(np.uint64(0), np.uint64(len(cells)), lanes):
        for lane in range(lanes):
            sums[lane] += cells[start + lane]
    for lane in range(lanes):
        scales[lane] *= sums[lane]
        sums[lane] = np.float32(1) / sums[lane]
    for start in range(np.uint64(0), np.uint64(len(cells)), lanes):
        for lane in range(lanes):
            cells[start + lane] *= sums[lane]


@kernel(fastmath=True)
def forward(
    signals: np.ndarray, gains: np.ndarray, predicted: np.ndarray, moves: np.ndarray, band: np.ndarray
) -> np.ndarray:
    """The log-likelihood of each signal under each prediction, summed over all ways of moving along it.

    Both come standardised, in the same number of bins. A signal is its gain times the prediction, plus noise.
    `moves` holds the chances of advancing by 0 to 3 positions in a bin. In bin t the molecule is between positions
    `band[t, 0]` and `band[t, 1]`, counted with `SLACK` more at each end; neither bound may ever fall.
    """
    bins = signals.shape[1]
    size = (_REACH + bins + 2 * SLACK) * _LANES
    levels = np.zeros(size, np.float32)
    old = np.empty(size, np.float32)
    new = np.empty(size, np.float32)
    sums = np.empty(_LANES, np.float32)
    scales = np.empty(_LANES)
    out = np.zeros((len(signals), len(predicted)), np.float32)
    for first in range(0, len(predicted), _LANES):
        used = min(_LANES, len(predicted) - first)
        for lane in range(used):
            for place in range(bins):
                levels[(_REACH + SLACK + place) * _LANES + lane] = predicted[first + lane, place]
        for row in range(len(signals)):
            sharpness = np.float32(0.25 / math.sqrt(1 - gains[row] * gains[row]))
            gain = gains[row] * sharpness
            old[:] = 0
            new[:] = 0
            scales[:] = 1
            for offset in range(-SLACK, SLACK + 1):
                at = (_REACH + SLACK - 1 + offset) * _LANES
                old[at : at + _LANES] = 0.5 ** abs(offset)
            for time in range(bins):
                _advance(old, new, levels, moves, signals[row, time] * sharpness, gain, band[time])
                if time % _RESCALE_BINS == _RESCALE_BINS - 1:
                    _rescale(new[(band[time, 0] + _REACH) * _LANES : (band[time, 1] + _REACH) * _LANES], sums, scales)
                    for lane in range(used):
                        if scales[lane] < 1e-200:
                            out[row, first + lane] += math.log(scales[lane])
                            scales[lane] = 1
                old, new = new, old
            for lane in range(used):
                ending = 0.0
                for offset in range(-SLACK, SLACK + 1):
                    ending += 0.5 ** abs(offset) * old[(_REACH + SLACK + bins - 1 + offset) * _LANES + lane]
                out[row, first + lane] += math.log(ending * scales[lane])
    return out


@kernel()
def best_path(signal: np.ndarray, predicted: np.ndarray, noise: float, moves: np.ndarray) -> np.ndarray:
    """The likeliest position along a prediction in each bin of a signal of the same length (Viterbi)."""
    bins = len(signal)
    move_costs = -np.log(moves)
    taken = np.zeros((bins, bins), np.int8)
    cost = np.arange(bins) * move_costs[0]
    for time in range(bins):
        for place in range(bins - 1, -1, -1):  # downwards, so that the places before still hold the last bin's costs
            least = cost[place] + move_costs[0]
            for move in range(1, min(_REACH, place) + 1 if time else 0):
                if cost[place - move] + move_costs[move] < least:
                    least = cost[place - move] + move_costs[move]
                    taken[time, place] = move
            cost[place] = least + 0.5 * ((signal[time] - predicted[place]) / noise) ** 2
    path = np.empty(bins, np.int64)
    place = bins - 1
    for time in range(bins - 1, -1, -1):
        path[time] = place
        place -= taken[time, place]
    return path
