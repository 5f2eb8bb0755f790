"""Viterbi for an HMM whose chance of leaving a state depends on how long it has been there, on traces of any length."""

from typing import NamedTuple

import numpy as np

from poreloop.compiled import kernel

CHUNK = 1 << 16
OVERLAP = 1 << 10

_TINY = 1e-30


class Chain(NamedTuple):
    """With one age, this is the plain HMM."""

    emissions: np.ndarray  # [state, symbol]
    hazards: np.ndarray  # [state, age]: the chance of leaving after age + 1 samples; the last holds from there on
    onward: np.ndarray  # [state left, state entered]

    def decode(self, symbols: np.ndarray, chunk: int = CHUNK, overlap: int = OVERLAP) -> np.ndarray:
        """The likeliest state at each sample, in memory that does not grow with the length.

        Each chunk runs on by `overlap`, and is trusted only as far as the paths to all of its possible ends agree.
        The next starts from there, so the answer is that of one piece. Where they never agree, the overlap grows.
        """
        stay, leave, onward = (
            np.log(np.maximum(table, _TINY)) for table in (1 - self.hazards, self.hazards, self.onward)
        )
        emissions = np.ascontiguousarray(np.log(np.maximum(self.emissions.T, _TINY)))
        symbols = np.require(symbols, np.uint8, ["C", "W"])
        if len(symbols) and symbols.max() >= len(emissions):
            raise ValueError(f"Symbols run from 0 to {len(emissions) - 1}.")
        path = np.empty(len(symbols), np.uint8)
        start, state, age, reach = 0, -1, 0, chunk + overlap
        while start < len(symbols):
            piece, last = slice(start, start + reach), start + reach >= len(symbols)
            settled, *end = _viterbi(symbols[piece], emissions, stay, leave, onward, state, age, last, path[piece])
            if settled:
                start, (state, age), reach = start + settled, end, chunk + overlap
            else:
                reach *= 2
        return path


@kernel()
def _viterbi(
    symbols: np.ndarray,
    emissions: np.ndarray,
    stay: np.ndarray,
    leave: np.ndarray,
    onward: np.ndarray,
    state: int,
    age: int,
    last: bool,
    path: np.ndarray,
) -> tuple[int, int, int]:
    """Go on from `state` and `age` (any, if the state is −1). Return how much of `path` is settled, and where it is
    by then. Everything is a logarithm."""
    states, ages = stay.shape
    scores, fresh = np.full((states, ages), -np.inf), np.empty((states, ages))
    if state < 0:
        scores[:, -1] = 0.0
    else:
        scores[state, age] = 0.0
    entered_from = np.empty((len(symbols), states), np.int32)  # state × ages + age
    lingered = np.empty((len(symbols), states), np.bool_)  # at the last age, and was there before
    entering = np.empty(states)
    for sample in range(len(symbols)):
        entering[:] = -np.inf
        entered_from[sample] = 0
        for old in range(states):
            best, at = -np.inf, 0
            for age in range(ages):
                if scores[old, age] + leave[old, age] > best:
                    best, at = scores[old, age] + leave[old, age], age
            for new in range(states):
                if new != old and best + onward[old, new] > entering[new]:
                    entering[new], entered_from[sample, new] = best + onward[old, new], old * ages + at
        for new in range(states):
            emitted = emissions[symbols[sample], new]
            fresh[new, 0] = entering[new] + emitted
            for age in range(ages - 1):
                fresh[new, age + 1] = scores[new, age] + stay[new, age] + emitted
            lingering = scores[new, -1] + stay[new, -1] + emitted
            lingered[sample, new] = lingering >= fresh[new, -1]
            fresh[new, -1] = max(fresh[new, -1], lingering)
        scores, fresh = fresh, scores

    # Trace back from every end that could still win, until only one path is left.
    ends, alive, winner = np.empty(states * ages, np.int64), 0, -np.inf
    for end in range(states * ages):
        score = scores[end // ages, end % ages]
        if last and score > winner:
            ends[0], alive, winner = end, 1, score
        elif not last and score > -np.inf:
            ends[alive] = end
            alive += 1
    met_at = np.full(states * ages, -1)
    settled = where = 0
    for sample in range(len(symbols) - 1, -1, -1):
        if alive == 1 and not settled:
            settled, where = sample + 1, ends[0]
        path[sample] = ends[0] // ages
        kept = 0
        for index in range(alive):
            end = ends[index]
            state, age = end // ages, end % ages
            if age < ages - 1 or not lingered[sample, state]:
                end = end - 1 if age else entered_from[sample, state]
            if met_at[end] != sample:
                met_at[end], ends[kept] = sample, end
                kept += 1
        alive = kept
    return settled, where // ages, where % ages


def runs(path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The level and the length of each dwell of a path."""
    starts = np.flatnonzero(np.diff(path.astype(int), prepend=-1))
    return path[starts], np.diff(starts, append=len(path))
