"""From blockades to nanospectra of a chosen number of bins."""

from collections.abc import Sequence

import numpy as np

from poreloop.models.classifier import Blockade
from poreloop.models.proteins.kernels import rebin

_MAX_BINS = 512


def bins_for(length: int) -> int:
    """One bin to a position, up to what a blockade can resolve."""
    return min(length + 3, _MAX_BINS)


def binned(molecules: Sequence[Blockade], bins: int) -> np.ndarray:
    """Each molecule's fractional blockade in `bins` equal parts, one molecule to a row."""
    fractions = np.empty((len(molecules), bins), np.float32)
    for molecule, row in zip(molecules, fractions, strict=True):
        rebin(molecule.fraction, row)
    return 1 - fractions


def normalised(values: np.ndarray) -> np.ndarray:
    """With mean 0 and variance 1 along the last axis; a flat row becomes 0."""
    centred = values - values.mean(axis=-1, keepdims=True)
    return centred / np.maximum(centred.std(axis=-1, keepdims=True), 1e-6)


def nanospectrum(average: np.ndarray, bins: int) -> np.ndarray:
    """A finely binned average, in so many bins and normalised."""
    out = np.empty(bins, np.float32)
    rebin(average, out)
    return normalised(out)
