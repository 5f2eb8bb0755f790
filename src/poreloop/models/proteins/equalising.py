"""Evening out a nanospectrum's frequencies, so that no slow swing, single step or repeat outweighs the rest.

A signal that is not a protein's often has a few strong features. Among thousands of proteins, some have those too.
Once it is equalised, only a fit all along the chain and at all its frequencies can score well.
"""

import numpy as np
from scipy.fft import dct, idct

from poreloop.models.proteins.kernels import standardise

_LOG_BIAS = 1.27  # by which the mean logarithm of a normal deviate's square falls short of 0
_LINE = 2.5  # the most that one frequency may stand above its neighbours, in their rms
_NEIGHBOURS = (4, 0.25)  # how many terms on each side set the power at a frequency, and how many more for each term
_RESIDUE_BAND = (0.06, 0.2)  # cycles a residue: where any protein has much of its signal
_COLOURS = (0.5, 3.0)  # the least and the greatest amplitude that is kept, beside that band's


class Equaliser:
    """Takes rows of equal length. Each is flattened by its own spectrum, and all are then shaped alike."""

    def __init__(self, rows: np.ndarray) -> None:
        self._frequency = np.arange(1, rows.shape[1]) / (2 * rows.shape[1])
        self._flat, power = _flattened(_cosine_terms(rows))
        amplitude = np.sqrt(power.mean(axis=0))
        usual = np.median(np.interp(np.linspace(*_RESIDUE_BAND, 9), self._frequency, amplitude))
        least = _COLOURS[0] / (1 + (self._frequency / _RESIDUE_BAND[1]) ** 4)
        self._colour = np.clip(amplitude / usual, least, _COLOURS[1])

    def rows(self, colour: float, cutoff: float) -> np.ndarray:
        """Standardised rows, with a `colour` from 0 (a flat spectrum) to 1 (their own, within limits).

        The amplitude is halved at `cutoff` cycles a bin, and falls steeply beyond.
        """
        return _standardised_rows(self._flat * self._amplitude(colour, cutoff))

    def independence(self, colour: float, cutoff: float) -> float:
        """The share of the bins of such rows that count as separate readings."""
        power = self._amplitude(colour, cutoff) ** 2
        return float(np.mean(power) ** 2 / np.mean(power**2))

    def _amplitude(self, colour: float, cutoff: float) -> np.ndarray:
        return self._colour**colour / (1 + (self._frequency / cutoff) ** 4)


def _cosine_terms(rows: np.ndarray) -> np.ndarray:
    """The cosine transform, in which the two ends need not meet, without the mean. Term k has k ÷ 2 cycles."""
    return dct(rows.astype(float))[:, 1:]


def _standardised_rows(terms: np.ndarray) -> np.ndarray:
    rows = idct(np.insert(terms, 0, 0, axis=1)).astype(np.float32)
    for row in rows:
        standardise(row)
    return rows


def _flattened(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The terms over the root of the power near each, and that power."""
    rough = np.exp(_smoothed(np.log(terms**2 + 1e-9)) + _LOG_BIAS)  # a power that one strong term cannot raise
    power = rough * _smoothed(np.minimum(terms**2 / rough, _LINE**2)) + 1e-9
    return np.clip(terms / np.sqrt(power), -_LINE, _LINE), power


def _smoothed(values: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    index = np.arange(values.shape[-1])
    reach = (_NEIGHBOURS[0] + _NEIGHBOURS[1] * index).astype(int)
    low, high = np.maximum(index - reach, 0), np.minimum(index + reach + 1, len(index))
    for _ in range(2):
        sums = np.insert(values.cumsum(axis=-1), 0, 0, axis=-1)
        values = (sums[..., high] - sums[..., low]) / (high - low)
    return values
