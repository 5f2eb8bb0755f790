"""The default method: the aligned average of a kind of molecule against each prediction.

The average is weighed once, however many molecules are in it. What the model gets wrong is the same in all of them, so
it is not fresh evidence each time.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from poreloop.models.classifier import Blockade
from poreloop.models.proteins.binning import binned, bins_for, nanospectrum, normalised
from poreloop.models.proteins.equalising import Equaliser
from poreloop.models.proteins.kernels import profiles
from poreloop.models.proteins.quadromers import QuadromerModel
from poreloop.models.proteins.warping import Warp


class Fit(NamedTuple):
    """One guess at how an average follows the right prediction."""

    colour: float  # see `Equaliser.rows`
    cutoff: float
    correlation: float
    unevenness: float  # see `Warp`
    slip: float
    handicap: float  # standard deviations; see `Null`
    per_molecule: float = 0.0  # more handicap for each e-fold of molecules, whose mean timing is the more even


FITS = (
    Fit(0.6, 0.33, 0.35, 0.1, 0.15, 0.0),  # a poor model, as in the paper
    Fit(0.0, 0.25, 0.75, 0.1, 0.5, 0.5),  # a good one
    Fit(0.5, 0.25, 0.85, 0.42, 0.5, 0.0, 0.4),  # a good one, and few molecules at very uneven speed
)

# A few molecules at very uneven speed may not align with each other, so they are also fitted one by one.
_FEW = range(2, 5)
_ONE_BY_ONE = Fit(0.5, 0.25, 0.85, 0.42, 0.5, 0.6)


class Matching:
    def __init__(self, average: np.ndarray, molecules: Sequence[Blockade], model: QuadromerModel) -> None:
        self.model = model
        self._average = average
        self._few = list(molecules) if len(molecules) in _FEW else []
        self._fits = [*FITS, _ONE_BY_ONE] if self._few else FITS
        self.handicaps = np.array([fit.handicap + fit.per_molecule * math.log(len(molecules)) for fit in self._fits])
        self._last: list[np.ndarray] = [np.empty((1, 0))]  # block after block of decoys wants the same length

    def evidence(self, chains: np.ndarray) -> np.ndarray:
        return self.weigh(profiles(self.model.table.ravel(), chains, bins_for(chains.shape[1])))

    def weigh(self, predicted: np.ndarray) -> np.ndarray:
        bins, signals = predicted.shape[1], self._last
        if signals[0].shape[1] != bins:
            equaliser = Equaliser(nanospectrum(self._average, bins)[None])
            signals = [equaliser.rows(fit.colour, fit.cutoff) for fit in FITS]
            if self._few:
                signals.append(Equaliser(normalised(binned(self._few, bins))).rows(*_ONE_BY_ONE[:2]))
            self._last = signals
        evidence = np.empty((len(signals), 2, len(predicted)), np.float32)
        for fit, rows, out in zip(self._fits, signals, evidence, strict=True):
            warp = Warp(bins, fit.unevenness, fit.slip)
            found = warp.log_likelihoods(rows, np.full(len(rows), fit.correlation), predicted)
            out[:] = found[:, 0] if len(rows) == 1 else found.max(axis=0).sum(axis=0)
        return evidence
