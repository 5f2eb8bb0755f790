"""Averaging a signal in equal cells."""

import numpy as np


def means_of(pa: np.ndarray, width: int) -> np.ndarray:
    """The mean of each whole cell of so many samples."""
    return np.add.reduceat(pa, np.arange(0, len(pa), width), dtype=np.float64)[: len(pa) // width] / width
