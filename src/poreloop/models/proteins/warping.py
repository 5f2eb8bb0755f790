"""The default method: weigh each molecule by itself, in both directions and at every speed that it may have had."""

import math
from collections.abc import Sequence

import numpy as np

from poreloop.models.classifier import Blockade
from poreloop.models.proteins.consensus import binned, bins_for, normalised
from poreloop.models.proteins.kernels import SLACK, best_path, forward, profiles, standardise
from poreloop.models.proteins.quadromers import QuadromerModel
from poreloop.models.proteins.residues import Codes

# How unevenly residues dwell (standard deviation ÷ mean), and how far a molecule may stray, in the same measure.
# The data choose. The first, a steady speed, suits short chains; the others serve up to thrice their own unevenness.
_PACES = ((0.1, 0.0), (0.1, 0.8), (0.4, 2.2))
_FIDELITY = 0.95  # the share of a noiseless signal's variance that is put down to the prediction
_NEIGHBOURS = 0.8  # the correlation of neighbouring bins of a noiseless signal, which share three residues
_TRAINING_ROUNDS = 3


class Warping:
    """A hidden Markov model over the positions along a chain, with each molecule's noise taken from the molecule."""

    default_decoys = 1000

    def __init__(self, molecules: Sequence[Blockade], model: QuadromerModel) -> None:
        self.molecules = molecules
        self.model = model
        self._samples = np.array([len(molecule.fraction) for molecule in molecules])
        self._noise_variance = np.array([molecule.noise**2 for molecule in molecules])
        self._noise_span = np.array([_noise_span(molecule) for molecule in molecules])

    def evidence(self, blocks: Sequence[np.ndarray]) -> np.ndarray:
        """Log-likelihoods by pace, molecule and chain. All chains are read at the first block's length."""
        bins = bins_for(blocks[0].shape[1])
        predicted = np.concatenate([profiles(self.model.table.ravel(), chains, bins) for chains in blocks])
        likelihoods = _both_ways(*self._signals(bins), predicted)
        return np.logaddexp(likelihoods[:, 0], likelihoods[:, 1])

    def clarity(self, codes: Codes) -> np.ndarray:
        """For each molecule, the share of its variance that is signal, if it is of this chain's length."""
        return self._signals(bins_for(len(codes)))[1] ** 2

    def along(self, codes: Codes) -> np.ndarray:
        """The mean signal at each position of a known protein, with each molecule's speed evened out: to train on."""
        bins = len(codes) + 3
        signals, gains = self._signals(bins)
        template = profiles(self.model.table.ravel(), codes[None], bins)[0]
        for _ in range(_TRAINING_ROUNDS):
            likelihoods = _both_ways(signals, gains, template[None])[..., 0]
            pace = likelihoods.max(axis=1).sum(axis=1).argmax()
            moves = _moves(_PACES[pace][0])
            total, weight = np.zeros(bins), np.full(bins, 1e-9)
            for signal, gain, turned in zip(signals, gains.tolist(), likelihoods[pace].argmax(axis=0), strict=True):
                read = signal[::-1].copy() if turned else signal
                path = best_path(read, gain * template, math.sqrt(1 - gain**2), moves)
                total += np.bincount(path, gain * read, bins)
                weight += np.bincount(path, minlength=bins) * gain**2
            template = normalised(total / weight).astype(np.float32)
        return template

    def _signals(self, bins: int) -> tuple[np.ndarray, np.ndarray]:
        """The standardised molecules, and how strongly each should correlate with the right prediction."""
        signals = binned(self.molecules, bins)
        averaged = np.hypot(np.maximum(self._samples / bins, 1), np.sqrt(self._noise_span**2 - 1)) / self._noise_span
        above_noise = 1 - self._noise_variance / averaged / np.maximum(signals.var(axis=1), 1e-12)
        for signal in signals:
            standardise(signal)
        # A blocked pore can be noisier than an open one, and then neighbouring bins agree less.
        coherent = (signals[:, 1:] * signals[:, :-1]).mean(axis=1) / _NEIGHBOURS
        return signals, np.sqrt(_FIDELITY * np.clip(np.minimum(above_noise, coherent), 0.1, 1)).astype(np.float32)


def _noise_span(molecule: Blockade) -> float:
    """How many samples it takes, behind the amplifier's filter, to get one independent reading of the noise."""
    if not molecule.noise > 0 or len(molecule.fraction) < 2:
        return 1.0
    next_sample = 1 - float(np.mean(np.diff(molecule.fraction) ** 2)) / (2 * molecule.noise**2)  # a correlation
    return max(1.0, math.sqrt(-math.pi / math.log(min(max(next_sample, 1e-3), 0.9999))))


def _both_ways(signals: np.ndarray, gains: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Log-likelihoods by pace, direction, molecule and prediction."""
    both, bins = np.concatenate([signals, signals[:, ::-1]]), signals.shape[1]
    paces = [forward(both, np.tile(gains, 2), predicted, _moves(uneven), _band(bins, far)) for uneven, far in _PACES]
    return np.reshape(paces, (len(_PACES), 2, len(signals), len(predicted)))


def _moves(unevenness: float) -> np.ndarray:
    """The chances of advancing 0 to 3 positions in a bin, with a mean of 1 and that standard deviation."""
    leap = unevenness**4 / 12
    skip = unevenness**2 / 2 - 3 * leap
    stay = skip + 2 * leap
    return np.array([stay, 1 - stay - skip - leap, skip, leap], np.float32)


def _band(bins: int, straying: float) -> np.ndarray:
    """Where a molecule can be in each bin. It is tied at both ends, and strays most in the middle."""
    time = np.arange(bins)
    reach = (SLACK + 1) * bool(straying) + straying * np.sqrt(time * (bins - time) / bins)
    edges = np.column_stack([time + SLACK - reach, time + SLACK + 1 + reach])
    return np.maximum.accumulate(np.clip(edges, 0, bins + 2 * SLACK)).astype(np.int64)
