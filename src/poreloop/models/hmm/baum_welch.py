"""Baum-Welch and Viterbi for the 50-state HMM whose states and symbols are the same 50 levels.

Emissions start as Gaussians around each state's own level, and EM only multiplies them. So at each sample only a band
of 24 states around the symbol can matter (the rest start 30 decades down), and a step is a small matrix product in
vector registers.

Probabilities are float32, scaled so that 1 is `_ONE` and held above `_FLOOR`. That keeps 28 decades, and no product of
two is denormal, which would slow some processors a hundredfold.
"""

from typing import Any, NamedTuple

import numpy as np

from poreloop.compiled import kernel
from poreloop.models.hmm.lanes import WIDTH, argmax, load, maximum, store, total, zeros

STATES = 50
ROUNDS = 5

_GAUSSIANS = np.exp(-0.5 * np.subtract.outer(np.arange(STATES), np.arange(STATES)) ** 2)
_GAUSSIANS /= _GAUSSIANS.sum(axis=1, keepdims=True)
_ONE = np.float32(2.0**32)
_FLOOR = np.float32(2.0**-62)
_COUNT = _ONE * _ONE * _ONE  # one sample, in the expected counts
_LEAST_STEP = np.float32(2.0**42)  # a step's probability, on that scale; dividing by less could overflow
_RUN = 128  # steps that are summed in one go: they fit the fastest cache, and float32 loses little over so few


class Fit(NamedTuple):
    path: np.ndarray  # the Viterbi state of each sample
    emissions: np.ndarray  # [state, symbol]
    transitions: np.ndarray  # [from, to]
    visits: np.ndarray  # the expected number of samples in each state, in the last round
    departures: np.ndarray  # the same without the last sample, from which nothing follows


def fit_hmm(symbols: np.ndarray, *, inverted: bool = False) -> Fit:
    """Run five rounds of EM from Gaussian emissions of unit variance and uniform transitions, then Viterbi.

    `symbols` are whole numbers from 0 to 49. `inverted` exchanges state and symbol wherever an emission is looked up.
    Time and memory (200 bytes a sample) grow in step with the length.
    """
    if not len(symbols) or symbols.min() < 0 or symbols.max() >= STATES:
        raise ValueError(f"The HMM needs one or more symbols from 0 to {STATES - 1}.")
    return Fit(*_fit(np.require(symbols, np.uint8, ["C", "W"]), _GAUSSIANS.copy(), bool(inverted)))


@kernel(inline="always")
def _first_state(symbol: Any) -> Any:
    """Where the band of a symbol begins."""
    return max(min(np.int64(symbol) - WIDTH // 2, STATES - WIDTH), 0)


@kernel()
def _fit(symbols: np.ndarray, emissions: np.ndarray, inverted: bool) -> Any:
    slots, pair_ends = _sort_by_pair(symbols)
    # As two arrays, these are given back to the system after each look, and the next must fault in every page again.
    bands = np.empty((2, len(symbols), WIDTH), np.float32)
    forward, backward = bands[0], bands[1]
    tables = np.zeros((6, STATES, STATES), np.float32)
    likelihood, onward, back, start, moves, seen = tables[0], tables[1], tables[2], tables[3], tables[4], tables[5]
    transitions = np.ones((STATES, STATES))
    visits, departures = np.zeros(STATES), np.zeros(STATES)
    _scale(emissions, transitions, inverted, likelihood, onward, back)
    for done in range(ROUNDS):
        if done:
            _forward(symbols, slots, likelihood, onward, start, forward)
            _backward(symbols, slots, likelihood, back, start, forward, backward)
            _count(pair_ends, onward, forward, backward, moves, seen)
        else:
            _count_independent(symbols[0], pair_ends, likelihood, start, moves, seen)
        _maximise(symbols[0], start, moves, seen, emissions, transitions, visits, departures)
        _scale(emissions, transitions, inverted, likelihood, onward, back)
    return _viterbi(symbols, likelihood, onward, back, start, forward), emissions, transitions, visits, departures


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
def _carry(rows: np.ndarray, row: int, first: int, table: np.ndarray, target: int) -> Any:
    """The band in `rows[row]` times `table`, in the band from `target`. Four sums keep the multipliers busy."""
    a = b = c = d = zeros()
    for i in range(0, WIDTH, 4):
        a += load(table, first + i, target) * rows[row, i]
        b += load(table, first + i + 1, target) * rows[row, i + 1]
        c += load(table, first + i + 2, target) * rows[row, i + 2]
        d += load(table, first + i + 3, target) * rows[row, i + 3]
    return (a + b) + (c + d)


@kernel(inline="always")
def _observe(predicted: Any, likelihood: Any, last_total: np.float32) -> Any:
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
) -> None:
    first = _first_state(symbols[0])
    alpha = _observe(load(start, 0, first), load(likelihood, symbols[0], first), np.float32(1))
    store(forward, slots[0], 0, alpha)
    for t in range(1, len(symbols)):
        target = _first_state(symbols[t])
        predicted = _carry(forward, slots[t - 1], first, onward, target)
        alpha = _observe(predicted, load(likelihood, symbols[t], target), total(alpha))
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
) -> None:
    """Leave the two ends of each step in one row of `forward` and `backward`, and the first posterior in `start`."""
    first = _first_state(symbols[-1])
    beta = load(likelihood, symbols[-1], first)
    posterior = load(forward, slots[-1], 0)
    for t in range(len(symbols) - 2, -1, -1):
        store(backward, slots[t], 0, beta)
        target = _first_state(symbols[t])
        predicted = _carry(backward, slots[t], first, back, target)
        beta = _observe(predicted, load(likelihood, symbols[t], target), total(beta))
        alpha = load(forward, slots[t], 0)
        posterior = alpha * predicted
        store(forward, slots[t], 0, alpha * (_COUNT / max(total(posterior), _LEAST_STEP)))
        first = target
    store(start, 0, first, maximum(posterior * (_ONE / total(posterior)), _FLOOR))


@kernel(inline="always")
def _add_to(table: np.ndarray, row: int, column: int, lanes: Any) -> None:
    store(table, row, column, load(table, row, column) + lanes)


@kernel()
def _count(
    pair_ends: np.ndarray,
    onward: np.ndarray,
    forward: np.ndarray,
    backward: np.ndarray,
    moves: np.ndarray,
    seen: np.ndarray,
) -> None:
    """Add up expected `moves[from, to]` and `seen[symbol, state]`: one matrix product for each pair of symbols."""
    begin = 0
    for pair in range(len(pair_ends)):
        while begin < pair_ends[pair]:
            end = min(begin + _RUN, pair_ends[pair])
            first, target = _first_state(pair // STATES), _first_state(pair % STATES)
            for i in range(0, WIDTH, 4):
                a = b = c = d = zeros()
                for row in range(np.uint64(begin), np.uint64(end)):
                    beta = load(backward, row, 0)
                    a += beta * forward[row, i]
                    b += beta * forward[row, i + 1]
                    c += beta * forward[row, i + 2]
                    d += beta * forward[row, i + 3]
                arrived = zeros()
                for offset, product in enumerate((a, b, c, d)):
                    expected = maximum(product, _FLOOR) * load(onward, first + i + offset, target)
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
) -> None:
    """The first round needs no pass over the signal: under uniform transitions, a symbol alone gives the posterior."""
    posterior = np.empty((STATES, WIDTH), np.float32)
    for symbol in range(STATES):
        weights = load(likelihood, symbol, _first_state(symbol))
        store(posterior, symbol, 0, weights * (_ONE / total(weights)))
    store(start, 0, _first_state(first_symbol), load(posterior, first_symbol, 0))
    begin = 0
    for pair in range(len(pair_ends)):
        if pair_ends[pair] > begin:
            first, target = _first_state(pair // STATES), _first_state(pair % STATES)
            arrived = load(posterior, pair % STATES, 0) * (np.float32(pair_ends[pair] - begin) * _ONE)
            for i in range(WIDTH):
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
    departures: np.ndarray,
) -> None:
    """Turn the counts into probabilities, and clear them. A state that no band reached keeps rows of zeros."""
    for i in range(STATES):
        seen[first_symbol, i] += start[0, i] * _ONE * _ONE
        emitted = left = 1e-300
        for j in range(STATES):
            emitted += seen[j, i]
            left += moves[i, j]
        visits[i], departures[i] = emitted / _COUNT, left / _COUNT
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
) -> np.ndarray:
    """No pointers are kept: on the way back, each is found again for the one state that needs it."""
    first = _first_state(symbols[0])
    score = _observe(load(start, 0, first), load(likelihood, symbols[0], first), np.float32(1))
    store(best, 0, 0, score)
    for t in range(1, len(symbols)):
        target = _first_state(symbols[t])
        even = odd = zeros()
        for i in range(0, WIDTH, 2):
            even = maximum(even, load(onward, first + i, target) * best[np.uint64(t - 1), i])
            odd = maximum(odd, load(onward, first + i + 1, target) * best[np.uint64(t - 1), i + 1])
        score = _observe(maximum(even, odd), load(likelihood, symbols[t], target), total(score))
        store(best, t, 0, score)
        first = target
    path = np.empty(len(symbols), np.uint8)
    state = path[-1] = first + argmax(score)
    for t in range(len(symbols) - 2, -1, -1):
        first = _first_state(symbols[t])
        state = path[t] = first + argmax(load(best, t, 0) * load(back, state, first))
    return path
