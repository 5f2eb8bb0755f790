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


@kernel(inline="always")
def _draw(state: np.uint64, below: int) -> tuple[np.uint64, np.uint64]:
    """The next state, and a random whole number. SplitMix64 is several times as fast as numba's own generator."""
    state += np.uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, ((bits >> np.uint64(32)) * np.uint64(below)) >> np.uint64(32)


@kernel()
def shuffles(codes: np.ndarray, seed: int, count: int) -> np.ndarray:
    """`count` random orders of a sequence, one to a row."""
    out = np.empty((count, len(codes)), np.uint8)
    state = np.uint64(seed) * np.uint64(0xD1342543DE82EF95)
    for row in range(count):
        order = out[row]
        for place in range(len(codes)):
            state, other = _draw(state, place + 1)
            order[place] = order[other]
            order[other] = codes[place]
    return out


@kernel()
def swapped(chains: np.ndarray, seed: int, swaps: int) -> np.ndarray:
    """Each row with so many random pairs of its residues exchanged."""
    out = chains.copy()
    state = np.uint64(seed) * np.uint64(0xA0761D6478BD642F)
    for row in range(len(out)):
        for _ in range(swaps):
            state, one = _draw(state, out.shape[1])
            state, other = _draw(state, out.shape[1])
            out[row, one], out[row, other] = out[row, other], out[row, one]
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


@kernel(fastmath=True, inline="always")
def bell(misfit: float) -> np.float32:
    """Close to exp(−8 misfit²), with a floor for outliers."""
    height = max(np.float32(1) - misfit * misfit, np.float32(0))
    height *= height
    height *= height
    return height * height + _OUTLIER


@kernel(fastmath=True)
def log_bells(misfits: np.ndarray) -> np.ndarray:
    """What `forward` gives for each row where the prediction is 0 throughout, and there is one path."""
    out = np.zeros(len(misfits))
    for row in range(len(misfits)):
        for misfit in misfits[row]:
            out[row] += math.log(bell(misfit))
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
        arriving = stay * old[cell] + step * old[one] + skip * old[two] + leap * old[three]
        new[cell] = arriving * bell(seen - gain * levels[cell]) + _TINY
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
    signals: np.ndarray, gains: np.ndarray, predicted: np.ndarray, moves: np.ndarray, band: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """The log-likelihood of each signal under each prediction, summed over all ways of moving along it.

    Both have the same number of bins. A signal is its gain times the prediction, plus noise of 0.25 rms.
    `moves` holds the chances of advancing by 0 to 3 positions in a bin. In bin t the molecule is between positions
    `band[t, 0]` and `band[t, 1]`, counted with `SLACK` more at each end; neither bound may ever fall. `ends`
    weighs each miss of the chain's ends, from −`SLACK` to `SLACK`.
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
            old[:] = 0
            new[:] = 0
            scales[:] = 1
            for offset in range(-SLACK, SLACK + 1):
                at = (_REACH + SLACK - 1 + offset) * _LANES
                old[at : at + _LANES] = ends[SLACK + offset]
            for time in range(bins):
                _advance(old, new, levels, moves, signals[row, time], gains[row], band[time])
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
                    ending += ends[SLACK + offset] * old[(_REACH + SLACK + bins - 1 + offset) * _LANES + lane]
                out[row, first + lane] += math.log(ending * scales[lane])
    return out


@kernel(fastmath=True)
def mean_path(
    signal: np.ndarray, expected: np.ndarray, moves: np.ndarray, band: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """The mean position in each bin of one signal, given all of it (forward-backward), under the model of `forward`."""
    bins = len(signal)
    states = bins + 2 * SLACK
    width = (band[:, 1] - band[:, 0]).max()
    fits, ahead = np.empty((bins, width)), np.empty((bins, width))
    cells = np.zeros(states + 2 * _REACH)  # position p is at p + _REACH
    cells[_REACH - 1 : _REACH + 2 * SLACK] = ends
    for time in range(bins):
        low, high = band[time]
        total = 1e-300
        for place in range(low, high):
            level = expected[place - SLACK] if SLACK <= place < bins + SLACK else np.float32(0)
            fits[time, place - low] = bell(signal[time] - level)
            arriving = 1e-100
            for move in range(_REACH + 1):
                arriving += moves[move] * cells[place + _REACH - move]
            ahead[time, place - low] = arriving * fits[time, place - low]
            total += ahead[time, place - low]
        cells[low : low + _REACH] = 0
        for place in range(low, high):
            cells[place + _REACH] = ahead[time, place - low] / total

    path = np.empty(bins)
    cells[:] = 0  # now position p is at p, and holds the chance of the rest of the signal
    cells[bins - 1 : states] = ends
    for time in range(bins - 1, -1, -1):
        low, high = band[time]
        total = moment = 0.0
        for place in range(low, high):
            total += ahead[time, place - low] * cells[place]
            moment += ahead[time, place - low] * cells[place] * place
        path[time] = moment / total - SLACK
        scale = 1 / cells[low:high].sum()
        for place in range(low, high):
            cells[place] *= scale * fits[time, place - low]
        cells[max(low - _REACH, 0) : low] = 0
        cells[high : high + _REACH] = 0
        for place in range(band[max(time - 1, 0), 0], high):
            leaving = 1e-100
            for move in range(_REACH + 1):
                leaving += moves[move] * cells[place + move]
            cells[place] = leaving
    return path
