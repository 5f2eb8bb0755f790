"""Baum-Welch and Viterbi for the 50-state HMM whose states and symbols are the same 50 levels.

Emissions start as Gaussians around each state's own level, and EM only multiplies them. So at each sample only a band
of states around the symbol can matter, and a step is a small matrix product in vector registers.

Probabilities are float32, scaled so that 1 is `_ONE` and held above `_FLOOR`. That keeps 28 decades, and no product of
two is denormal, which would slow some processors a hundredfold.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from poreloop.compiled import kernel
from poreloop.models.hmm_lanes import argmax, load, maximum, store, total, zeros

STATES = 50
ROUNDS = 5

_PADDED = 56  # whole vector registers
_NARROW = 24  # a Gaussian of unit variance is under the floor 12 states from its mean
_ONE = np.float32(2.0**32)
_FLOOR = np.float32(2.0**-62)
_LEAST_STEP = np.float32(2.0**42)  # a step's probability, of _ONE ** 3; dividing by less could overflow
_RUN = 128  # steps that are summed in one go: they fit the fastest cache, and float32 loses little over so few


class Fit(NamedTuple):
    path: np.ndarray  # the Viterbi state of each sample
    emissions: np.ndarray  # [state, symbol]
    transitions: np.ndarray  # [from, to]
    visits: np.ndarray  # the expected number of samples in each state, in the last round


def fit_hmm(symbols: np.ndarray, *, variance: float = 1.0, rounds: int = ROUNDS, inverted: bool = False) -> Fit:
    """Run EM from Gaussian emissions of this variance and uniform transitions, then Viterbi.

    `symbols` are whole numbers from 0 to 49. `inverted` exchanges state and symbol wherever an emission is looked up.
    Time and memory (200 bytes a sample, or 450 with a variance over 1) grow in step with the length.
    """
    if not len(symbols) or symbols.min() < 0 or symbols.max() >= STATES or rounds < 1 or not variance > 0:
        raise ValueError(f"The HMM needs symbols from 0 to {STATES - 1}, a round or more and a positive variance.")
    band = (0,) * (_NARROW if variance <= 1 else _PADDED)
    symbols = np.require(symbols, np.uint8, ["C", "W"])
    path, emissions, transitions, visits = _fit(symbols, _gaussians(variance).copy(), rounds, inverted, band)
    return Fit(path, emissions[:STATES, :STATES], transitions[:STATES, :STATES], visits[:STATES])


@cache
def _gaussians(variance: float) -> np.ndarray:
    levels = np.arange(STATES)
    emissions = np.exp(-((levels[:, None] - levels) ** 2) / (2 * variance))
    return np.pad(emissions / emissions.sum(axis=1, keepdims=True), (0, _PADDED - STATES))


@kernel(inline="always")
def _first_state(symbol: int, width: int) -> int:
    """Where the band of a symbol begins."""
    return max(min(np.int64(symbol) - width // 2, STATES - width), 0)


@kernel()
def _fit(symbols: np.ndarray, emissions: np.ndarray, rounds: int, inverted: bool, band: tuple[int, ...]) -> Any:
    width = len(band)
    slots, pair_ends = _sort_by_pair(symbols)
    forward = np.empty((len(symbols), width), np.float32)
    backward = np.empty((len(symbols), width), np.float32)
    tables = np.zeros((6, _PADDED, _PADDED), np.float32)
    likelihood, onward, back, start, moves, seen = tables[0], tables[1], tables[2], tables[3], tables[4], tables[5]
    transitions = np.ones((_PADDED, _PADDED))
    visits = np.zeros(_PADDED)
    _scale(emissions, transitions, inverted, likelihood, onward, back)
    for done in range(rounds):
        if done:
            _forward(symbols, slots, likelihood, onward, start, forward, band)
            _backward(symbols, slots, likelihood, back, start, forward, backward, band)
            _count(pair_ends, onward, forward, backward, moves, seen, band)
        else:
            _count_independent(symbols[0], pair_ends, likelihood, start, moves, seen, band)
        _maximise(symbols[0], start, moves, seen, emissions, transitions, visits)
        _scale(emissions, transitions, inverted, likelihood, onward, back)
    return _viterbi(symbols, likelihood, onward, back, start, forward, band), emissions, transitions, visits


@kernel()
def _sort_by_pair(symbols: np.ndarray) -> Any:
    """Give each step a row, such that the steps between the same two symbols, which share their bands, lie together."""
    ends = np.zeros(STATES * STATES, np.int64)
    for t in range(len(symbols) - 1):
        ends[symbols[t] * STATES + symbols[t + 1]] += 1
    before = 0
    for pair in range(len(ends)):
        ends[pair], before = before, before + ends[pair]
    slots = np.empty(len(symbols), np.uint32)
    for t in range(len(symbols) - 1):
        pair = symbols[t] * STATES + symbols[t + 1]
        slots[t] = ends[pair]
        ends[pair] += 1
    slots[-1] = len(symbols) - 1
    return slots, ends


@kernel()
def _scale(
    emissions: np.ndarray,
    transitions: np.ndarray,
    inverted: bool,
    likelihood: np.ndarray,
    onward: np.ndarray,
    back: np.ndarray,
) -> None:
    """Fill the float32 tables: `likelihood[symbol, state]`, `onward[from, to]` and `back[to, from]`."""
    for i in range(STATES):
        for j in range(STATES):
            likelihood[i, j] = max((emissions[i, j] if inverted else emissions[j, i]) * _ONE, _FLOOR)
            onward[i, j] = back[j, i] = max(transitions[i, j] * _ONE, _FLOOR)


@kernel(inline="always")
def _carry(rows: np.ndarray, row: int, first: int, table: np.ndarray, target: int, band: tuple[int, ...]) -> Any:
    """The band in `rows[row]` times `table`, in the band from `target`. Four sums keep the multipliers busy."""
    a = b = c = d = zero = zeros(band)
    for i in range(0, len(band), 4):
        a += load(table, first + i, target, zero) * rows[row, i]
        b += load(table, first + i + 1, target, zero) * rows[row, i + 1]
        c += load(table, first + i + 2, target, zero) * rows[row, i + 2]
        d += load(table, first + i + 3, target, zero) * rows[row, i + 3]
    return (a + b) + (c + d)


@kernel(inline="always")
def _observe(predicted: Any, likelihood: Any, last_total: float) -> Any:
    """Weigh by the symbol. The step before gives the scale, so that this one need not wait for its own sum."""
    scale = _ONE * last_total
    return maximum(predicted * likelihood, _FLOOR * scale) * (np.float32(1) / scale)


@kernel()
def _forward(
    symbols: np.ndarray,
    slots: np.ndarray,
    likelihood: np.ndarray,
    onward: np.ndarray,
    start: np.ndarray,
    forward: np.ndarray,
    band: tuple[int, ...],
) -> None:
    zero = zeros(band)
    first = _first_state(symbols[0], len(band))
    alpha = _observe(load(start, 0, first, zero), load(likelihood, symbols[0], first, zero), np.float32(1))
    store(forward, slots[0], 0, alpha)
    for t in range(1, len(symbols)):
        target = _first_state(symbols[t], len(band))
        predicted = _carry(forward, slots[t - 1], first, onward, target, band)
        alpha = _observe(predicted, load(likelihood, symbols[t], target, zero), total(alpha))
        store(forward, slots[t], 0, alpha)
        first = target


@kernel()
def _backward(
    symbols: np.ndarray,
    slots: np.ndarray,
    likelihood: np.ndarray,
    back: np.ndarray,
    start: np.ndarray,
    forward: np.ndarray,
    backward: np.ndarray,
    band: tuple[int, ...],
) -> None:
    """Leave the two ends of each step in one row of `forward` and `backward`, and the first posterior in `start`."""
    zero = zeros(band)
    first = _first_state(symbols[-1], len(band))
    beta = load(likelihood, symbols[-1], first, zero)
    posterior = load(forward, slots[-1], 0, zero)
    for t in range(len(symbols) - 2, -1, -1):
        store(backward, slots[t], 0, beta)
        target = _first_state(symbols[t], len(band))
        predicted = _carry(backward, slots[t], first, back, target, band)
        beta = _observe(predicted, load(likelihood, symbols[t], target, zero), total(beta))
        alpha = load(forward, slots[t], 0, zero)
        posterior = alpha * predicted
        store(forward, slots[t], 0, alpha * (_ONE * _ONE * _ONE / max(total(posterior), _LEAST_STEP)))
        first = target
    store(start, 0, first, maximum(posterior * (_ONE / total(posterior)), _FLOOR))


@kernel(inline="always")
def _add_to(table: np.ndarray, row: int, column: int, lanes: Any) -> None:
    store(table, row, column, load(table, row, column, lanes) + lanes)


@kernel()
def _count(
    pair_ends: np.ndarray,
    onward: np.ndarray,
    forward: np.ndarray,
    backward: np.ndarray,
    moves: np.ndarray,
    seen: np.ndarray,
    band: tuple[int, ...],
) -> None:
    """Add up expected `moves[from, to]` and `seen[symbol, state]`: one matrix product for each pair of symbols."""
    zero = zeros(band)
    begin = 0
    for pair in range(len(pair_ends)):
        while begin < pair_ends[pair]:
            end = min(begin + _RUN, pair_ends[pair])
            first, target = _first_state(pair // STATES, len(band)), _first_state(pair % STATES, len(band))
            for i in range(0, len(band), 4):
                a = b = c = d = zero
                for row in range(np.uint64(begin), np.uint64(end)):
                    beta = load(backward, row, 0, zero)
                    a += beta * forward[row, i]
                    b += beta * forward[row, i + 1]
                    c += beta * forward[row, i + 2]
                    d += beta * forward[row, i + 3]
                arrived = zero
                for offset, product in enumerate((a, b, c, d)):
                    expected = maximum(product, _FLOOR) * load(onward, first + i + offset, target, zero)
                    _add_to(moves, first + i + offset, target, expected)
                    arrived += expected
                _add_to(seen, pair % STATES, target, arrived)
            begin = end


@kernel()
def _count_independent(
    first_symbol: int,
    pair_ends: np.ndarray,
    likelihood: np.ndarray,
    start: np.ndarray,
    moves: np.ndarray,
    seen: np.ndarray,
    band: tuple[int, ...],
) -> None:
    """The first round needs no pass over the signal: under uniform transitions, a symbol alone gives the posterior."""
    zero = zeros(band)
    posterior = np.empty((STATES, len(band)), np.float32)
    for symbol in range(STATES):
        weights = load(likelihood, symbol, _first_state(symbol, len(band)), zero)
        store(posterior, symbol, 0, weights * (_ONE / total(weights)))
    store(start, 0, _first_state(first_symbol, len(band)), load(posterior, first_symbol, 0, zero))
    begin = 0
    for pair in range(len(pair_ends)):
        if pair_ends[pair] > begin:
            first, target = _first_state(pair // STATES, len(band)), _first_state(pair % STATES, len(band))
            arrived = load(posterior, pair % STATES, 0, zero) * (np.float32(pair_ends[pair] - begin) * _ONE)
            for i in range(len(band)):
                _add_to(moves, first + i, target, arrived * posterior[pair // STATES, i])
            _add_to(seen, pair % STATES, target, arrived * _ONE)
            begin = pair_ends[pair]


@kernel()
def _maximise(
    first_symbol: int,
    start: np.ndarray,
    moves: np.ndarray,
    seen: np.ndarray,
    emissions: np.ndarray,
    transitions: np.ndarray,
    visits: np.ndarray,
) -> None:
    """Turn the counts into probabilities, and clear them. A state that no band reached keeps rows of zeros."""
    for i in range(STATES):
        seen[first_symbol, i] += start[0, i] * _ONE * _ONE
        emitted = left = 1e-300
        for j in range(STATES):
            emitted += seen[j, i]
            left += moves[i, j]
        visits[i] = emitted / (_ONE * _ONE * _ONE)
        per_emitted, per_left = 1 / emitted, 1 / left
        for j in range(STATES):
            emissions[i, j] = seen[j, i] * per_emitted
            transitions[i, j] = moves[i, j] * per_left
            seen[j, i] = moves[i, j] = 0


@kernel()
def _viterbi(
    symbols: np.ndarray,
    likelihood: np.ndarray,
    onward: np.ndarray,
    back: np.ndarray,
    start: np.ndarray,
    best: np.ndarray,
    band: tuple[int, ...],
) -> np.ndarray:
    """No pointers are kept: on the way back, each is found again for the one state that needs it."""
    zero = zeros(band)
    first = _first_state(symbols[0], len(band))
    score = _observe(load(start, 0, first, zero), load(likelihood, symbols[0], first, zero), np.float32(1))
    store(best, 0, 0, score)
    for t in range(1, len(symbols)):
        target = _first_state(symbols[t], len(band))
        even = odd = zero
        for i in range(0, len(band), 2):
            even = maximum(even, load(onward, first + i, target, zero) * best[np.uint64(t - 1), i])
            odd = maximum(odd, load(onward, first + i + 1, target, zero) * best[np.uint64(t - 1), i + 1])
        score = _observe(maximum(even, odd), load(likelihood, symbols[t], target, zero), total(score))
        store(best, t, 0, score)
        first = target
    path = np.empty(len(symbols), np.uint8)
    state = path[-1] = first + argmax(score)
    for t in range(len(symbols) - 2, -1, -1):
        first = _first_state(symbols[t], len(band))
        state = path[t] = first + argmax(load(best, t, 0, zero) * load(back, state, first, zero))
    return path
