"""Comparing two nanospectra when the speed of a molecule is uneven: a hidden Markov model over positions."""

from functools import lru_cache

import numpy as np

from poreloop.models.proteins.kernels import SLACK, forward, log_bells, mean_path

_MOST_UNEVEN = 1.1  # beyond this the chances of the four moves would not be chances
_BAND_DEVIATIONS = 2.8


class Warp:
    """How a signal may stray from a reference of as many bins. Both are standardised.

    `unevenness` is the standard deviation of the positions passed in a bin. `slip` is the odds that an end is out by
    one more bin. `independence` is the share of the bins that count as separate readings: neighbours share residues.
    """

    def __init__(self, bins: int, unevenness: float, slip: float, independence: float = 1.0) -> None:
        *self._paths, self._log_tied = _paths(bins, round(unevenness, 2), slip)
        self._independence = independence

    def log_likelihoods(self, signals: np.ndarray, gains: np.ndarray, references: np.ndarray) -> np.ndarray:
        """By direction, signal and reference, but for a constant of each signal. A gain is the expected correlation."""
        sharpness = self._sharpness(gains)
        scaled = (signals * sharpness[:, None]).astype(np.float32)
        both, factors = np.concatenate([scaled, scaled[:, ::-1]]), np.tile(gains * sharpness, 2).astype(np.float32)
        found = forward(both, factors, np.ascontiguousarray(references, np.float32), *self._paths)
        return found.reshape(2, len(signals), len(references))

    def log_odds(self, signals: np.ndarray, gains: np.ndarray, references: np.ndarray) -> np.ndarray:
        """The same, against the signal's having nothing to do with the reference."""
        unrelated = log_bells((signals * self._sharpness(np.zeros(1))).astype(np.float32))
        narrowing = -0.5 * self._independence * signals.shape[1] * np.log(1 - gains**2)
        return self.log_likelihoods(signals, gains, references) + (narrowing - unrelated - self._log_tied)[:, None]

    def positions(self, signal: np.ndarray, gain: float, reference: np.ndarray) -> np.ndarray:
        """Where along the reference each bin of the signal lies, on average over all ways of moving."""
        sharpness = self._sharpness(np.array(gain))
        scaled, expected = (signal * sharpness).astype(np.float32), (reference * gain * sharpness).astype(np.float32)
        return mean_path(scaled, expected, *self._paths)

    def _sharpness(self, gains: np.ndarray) -> np.ndarray:
        return 0.25 * np.sqrt(self._independence / (1 - gains**2))


@lru_cache(1000)
def _paths(bins: int, unevenness: float, slip: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The chances of advancing 0 to 3 positions in a bin, where a molecule can be, and the log weight of all paths."""
    variance = min(unevenness, _MOST_UNEVEN) ** 2
    leap = variance**2 / 12
    skip = variance / 2 - 3 * leap
    stay = skip + 2 * leap
    moves = np.array([stay, 1 - stay - skip - leap, skip, leap], np.float32)

    time = np.arange(bins)  # a molecule is tied at both ends, and strays most in the middle
    reach = SLACK + _BAND_DEVIATIONS * unevenness * np.sqrt(time * (bins - time) / bins)
    edges = np.column_stack([time + SLACK + 0.5 - reach, time + SLACK + 1.5 + reach])
    band = np.maximum.accumulate(np.clip(edges, 0, bins + 2 * SLACK)).astype(np.int64)
    flat = np.zeros((1, bins), np.float32)
    ends = slip ** np.abs(np.arange(-SLACK, SLACK + 1.0))
    return moves, band, ends, float(forward(flat, np.zeros(1, np.float32), flat, moves, band, ends)[0, 0])
