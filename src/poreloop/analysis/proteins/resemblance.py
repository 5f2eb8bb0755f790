"""The paper's check of a sample (its Figure 5a): do molecules resemble each other more than open pore does?"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from scipy.fft import dct

from poreloop.models.classifier import Blockade
from poreloop.models.proteins.binning import binned, normalised

MAX_COMPARED = 100

_BINS = 128
_TERMS = 32  # of the cosine transform: few enough that uneven speed shifts each by little
_PERMUTATIONS = 999
_SIGNIFICANT = 0.01


class Resemblance(Struct):
    """Mean correlations of pairs, each in its better direction."""

    molecules: float
    control: float
    control_is: str
    p_value: float  # that the molecules would stand out so far if they were no more alike than the controls

    def describe(self) -> str:
        return (
            f"The molecules {'resemble' if self.p_value <= _SIGNIFICANT else 'do not clearly resemble'} each other: "
            f"r = {self.molecules:.2f}, against {self.control:.2f} for {self.control_is} (p = {self.p_value:.2g})."
        )


def resemblance(molecules: Sequence[Blockade], open_pore: Sequence[Blockade] = ()) -> Resemblance | None:
    """Without stretches of open pore, each molecule is cut at random and its parts exchanged. One alone gives None."""
    if len(molecules) < 2:
        return None
    rng = np.random.default_rng(0)
    own = binned(molecules[:MAX_COMPARED], _BINS)
    if len(open_pore) >= max(len(own) // 2, 2):
        controls, control_is = binned(open_pore[:MAX_COMPARED], _BINS), "open pore"
    else:
        controls, control_is = np.array([np.roll(row, rng.integers(_BINS)) for row in own]), "rotated copies"
    rows = np.vstack([_flat_terms(own), _flat_terms(controls)])
    reversed_rows = rows * (-1) ** np.arange(1, _TERMS + 1)
    alike = np.maximum(rows @ rows.T, rows @ reversed_rows.T) * (1 - np.eye(len(rows)))

    truth = np.arange(len(rows)) < len(own)
    labels = np.vstack([truth, rng.permuted(np.tile(truth, (_PERMUTATIONS, 1)), axis=1)])
    among_own, among_controls = (
        ((chosen @ alike) * chosen).sum(axis=1) / (count * (count - 1))
        for chosen, count in ((labels, len(own)), (~labels, len(controls)))
    )
    excess = among_own - among_controls
    p_value = float(np.mean(excess >= excess[0] - 1e-9))
    return Resemblance(float(among_own[0]), float(among_controls[0]), control_is, p_value)


def _flat_terms(rows: np.ndarray) -> np.ndarray:
    """Unit vectors, with equal power at each frequency: any two smooth signals correlate, one way or the other."""
    terms = dct(normalised(rows))[:, 1 : _TERMS + 1]
    terms /= np.sqrt(np.mean(terms**2, axis=0)) + 1e-9
    return terms / (np.linalg.norm(terms, axis=1, keepdims=True) + 1e-9)
