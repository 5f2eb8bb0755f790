"""The paper's method: average the molecules, and compare the average with each prediction."""

from collections.abc import Sequence

import numpy as np

from poreloop.models.classifier import Blockade
from poreloop.models.proteins.binning import binned, bins_for, normalised
from poreloop.models.proteins.kernels import correlations, profiles
from poreloop.models.proteins.quadromers import QuadromerModel
from poreloop.models.proteins.residues import Codes

_DIRECTION_BINS = 64


def directions(molecules: Sequence[Blockade]) -> np.ndarray:
    """Which molecules to turn round so that all agree. No sequence is consulted, so no answer can leak."""
    rows = normalised(binned(molecules, _DIRECTION_BINS))
    odd = rows - rows[:, ::-1]  # the only part that changes with direction
    shape = np.linalg.eigh(odd.T @ odd)[1][:, -1]
    for _ in range(5):
        turned = odd @ shape < 0
        shape = np.where(turned, -1, 1) @ odd
    return turned


class Consensus:
    """The mean of several molecules. It counts as one molecule, whose direction is unknown."""

    handicaps = np.zeros(1)

    def __init__(self, molecules: Sequence[Blockade], model: QuadromerModel) -> None:
        self.molecules = molecules
        self.model = model
        self._turned = directions(molecules)
        self._last = np.empty(0, np.float32)  # block after block of decoys wants the same length

    def nanospectrum(self, bins: int) -> np.ndarray:
        last = self._last
        if len(last) != bins:
            rows = normalised(binned(self.molecules, bins))
            last = self._last = normalised(np.where(self._turned[:, None], rows[:, ::-1], rows).mean(axis=0))
        return last

    def along(self, codes: Codes) -> np.ndarray:
        """The consensus in the direction that suits a known protein: for drawing, never for a p-value."""
        measured, predicted = self.nanospectrum(len(codes) + 3), self.model.predict(codes)
        return measured if measured @ predicted >= measured[::-1] @ predicted else measured[::-1]

    def r_squared(self, codes: Codes) -> float:
        """The share of the consensus's variance that the normalised prediction explains; below 0 for a poor one."""
        return float(1 - np.mean((self.along(codes) - normalised(self.model.predict(codes))) ** 2))

    def evidence(self, chains: np.ndarray) -> np.ndarray:
        """R² is 2r − 1, so r ranks alike. It is already that of the better direction."""
        return correlations(self.model.table.ravel(), chains, self.nanospectrum(chains.shape[1] + 3))[None, None]


class TemperedConsensus(Consensus):
    """For ranking a database, in which plain R² favours any long protein with repeats. See `kernels.profiles`."""

    def evidence(self, chains: np.ndarray) -> np.ndarray:
        return self.weigh(profiles(self.model.table.ravel(), chains, bins_for(chains.shape[1])))

    def weigh(self, predicted: np.ndarray) -> np.ndarray:
        measured = self.nanospectrum(predicted.shape[1])
        return np.array([[predicted @ measured, predicted @ measured[::-1].copy()]]) / len(measured)
