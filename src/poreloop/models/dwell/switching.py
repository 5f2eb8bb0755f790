"""Whether molecules really switch between levels. A hidden Markov model finds switches in any slow noise.

The test is against surrogates: signals with each molecule's own mean and spectrum, but random phases. Those have its
noise and none of its steps. Levels that molecules switch between fit the real signal far better than its surrogates.
"""

from collections.abc import Sequence

import numpy as np

from poreloop.models.dwell.levels import OUTLIER, SWITCH_COST, follow_levels
from poreloop.records import Samples

_SURROGATES = 4
_PIECE_FRAMES = 2048
_LEAST_FRAMES = 8
_EDGE_FRAMES = 2  # at each end, where the blockade's own edge may linger
_LEAST_PIECES = 16  # after which twice the needed evidence ends the test
_SIGNIFICANT = 4.0  # standard deviations
_LEAST_GAIN = 1.0  # in log likelihood, for each switch: a long record shows any noise to be not quite Gaussian


def has_switching(molecules: Sequence[Samples], levels: np.ndarray, noise: float) -> bool:
    rng = np.random.default_rng(0)
    insides = [_without_spikes(each[_EDGE_FRAMES:-_EDGE_FRAMES], levels, noise) for each in molecules]
    pieces = [each[at : at + _PIECE_FRAMES] for each in insides for at in range(0, len(each), _PIECE_FRAMES)]
    gain = variance = switches = 0.0
    for done, index in enumerate(rng.permutation(len(pieces))):
        if len(piece := pieces[index]) < _LEAST_FRAMES:
            continue
        if done >= _LEAST_PIECES and switches and gain > 2 * _needed(variance, switches):
            return True
        spectrum = np.fft.rfft(np.concatenate([piece, piece[::-1]]))  # mirrored, so that its ends make no step
        signs = rng.integers(2, size=(_SURROGATES, len(spectrum))) * 2 - 1
        signs[:, 0] = 1
        signals = np.vstack([piece, np.fft.irfft(spectrum * signs)[:, : len(piece)]]).astype(np.float32)
        paths = np.array([follow_levels(signal, levels, noise, np.zeros(len(levels))) for signal in signals])
        counts = np.count_nonzero(np.diff(paths), axis=1)
        costs = np.minimum(((signals - levels[paths]) / noise) ** 2, OUTLIER**2).sum(1) / 2 + SWITCH_COST * counts
        gain, variance = gain + costs[1:].mean() - costs[0], variance + costs[1:].var(ddof=1) * (1 + 1 / _SURROGATES)
        switches += counts[0]
    return bool(switches and gain > _needed(variance, switches))


def _without_spikes(frames: Samples, levels: np.ndarray, noise: float) -> Samples:
    """A surrogate would spread them out as noise, and so fit worse than the signal whatever the levels."""
    spiking = (frames < levels[0] - OUTLIER * noise) | (frames > levels[-1] + OUTLIER * noise)
    return frames[~(spiking | np.roll(spiking, 1) | np.roll(spiking, -1))]


def _needed(variance: float, switches: float) -> float:
    return max(_SIGNIFICANT * variance**0.5, _LEAST_GAIN * switches)
