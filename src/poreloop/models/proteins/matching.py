"""The default method: the aligned average of a kind of molecule against each prediction.

The average is weighed once, however many molecules are in it. What the model gets wrong is the same in all of them, so
it is not fresh evidence each time.
"""

import math
from typing import NamedTuple

import numpy as np

from poreloop.models.proteins.binning import binned, bins_for, nanospectrum, normalised
from poreloop.models.proteins.equalising import Equaliser
from poreloop.models.proteins.kernels import profiles
from poreloop.models.proteins.kinds import Kind
from poreloop.models.proteins.quadromers import QuadromerModel
from poreloop.models.proteins.warping import Warp


class Fit(NamedTuple):
    """One guess at how an average follows the right prediction."""

    colour: float  # see `Equaliser.rows`
    cutoff: float
    correlation: float
    unevenness: float  # see `Warp`
    slip: float


# A model's misfit has the spectrum of the signal itself, so a nearly flat spectrum weighs the frequencies best.
_POOR_MODEL = Fit(0.15, 0.33, 0.35, 0.1, 0.15)  # as in the paper
_GOOD_MODEL = Fit(0.0, 0.25, 0.75, 0.1, 0.5)
_UNEVEN = Fit(0.3, 0.25, 0.35, 0.42, 0.4)  # too few molecules to even out their speed
_ALIKE_CORRELATION = 0.75  # replaces that of `_UNEVEN`, as far as the molecules are alike
_ONE_BY_ONE = Fit(0.5, 0.25, 0.85, 0.42, 0.5)
_FEW = range(2, 5)  # molecules, which at very uneven speed may not align with each other

_EVEN = 0.2  # the most unevenness that one molecule may have, and count as even
_EVENING = 0.25  # the power of their number by which averaging evens molecules out: noisy ones align only in part
_DOUBT = 0.5  # the handicap of every fit but the paper's, in standard deviations; see `Null`
_LEAST_DOUBT = 0.15  # of uneven speed, which more molecules show more surely
_LEAST_CHANCE = 0.02
_ODDS_PER_DEVIATION = 3.0  # log odds, at the scores where the true protein meets the best wrong ones


def _fits_for(kind: Kind) -> dict[Fit, float]:
    """Each fit with its handicap. Every fit gives wrong proteins one more chance, so the molecules must call for it."""
    chance, count = kind.variation.chance, len(kind.molecules)
    uneven, alike = chance(uneven=_EVEN * count**_EVENING), chance(alike=True)
    correlation = _UNEVEN.correlation + alike * (_ALIKE_CORRELATION - _UNEVEN.correlation)
    doubts_and_chances = {
        _POOR_MODEL: (0, 1 - uneven),
        _GOOD_MODEL: (_DOUBT, max(alike, 1 - _FEW.stop / count)),  # the average of many is clear even if each is not
        _UNEVEN._replace(correlation=correlation): (np.clip(1 / count, _LEAST_DOUBT, _DOUBT), uneven),
    }
    if count in _FEW:
        doubts_and_chances[_ONE_BY_ONE] = (_DOUBT, chance(uneven=_EVEN, alike=True))
    return {
        fit: doubt - math.log(max(each, _LEAST_CHANCE)) / _ODDS_PER_DEVIATION
        for fit, (doubt, each) in doubts_and_chances.items()
    }


class Matching:
    def __init__(self, kind: Kind, model: QuadromerModel) -> None:
        self.model = model
        self._average = kind.average
        self._few = kind.molecules if len(kind.molecules) in _FEW else []
        self._fits = _fits_for(kind)
        self.handicaps = np.array(list(self._fits.values())) - min(self._fits.values())
        self._last: list[np.ndarray] = [np.empty((1, 0))]  # block after block of decoys wants the same length

    def evidence(self, chains: np.ndarray) -> np.ndarray:
        return self.weigh(profiles(self.model.table.ravel(), chains, bins_for(chains.shape[1])))

    def weigh(self, predicted: np.ndarray) -> np.ndarray:
        bins, signals = predicted.shape[1], self._last
        if signals[0].shape[1] != bins:
            average = Equaliser(nanospectrum(self._average, bins)[None])
            equalisers = {_ONE_BY_ONE: Equaliser(normalised(binned(self._few, bins)))} if self._few else {}
            signals = self._last = [equalisers.get(fit, average).rows(fit.colour, fit.cutoff) for fit in self._fits]
        evidence = np.empty((len(signals), 2, len(predicted)), np.float32)
        for fit, rows, out in zip(self._fits, signals, evidence, strict=True):
            warp = Warp(bins, fit.unevenness, fit.slip)
            found = warp.log_likelihoods(rows, np.full(len(rows), fit.correlation), predicted)
            out[:] = found[:, 0] if len(rows) == 1 else found.max(axis=0).sum(axis=0)
        return evidence
