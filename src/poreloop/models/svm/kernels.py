"""The paper's SVM kernels: exp(−d / 2σ²) for four distances d between vectors of features that are not negative."""

from typing import Literal, get_args

import numpy as np

from poreloop.errors import PoreloopError, suggest

Kernel = Literal["gaussian", "absdiff", "entropic", "jensen-shannon"]

FLOOR = np.float32(1e-4)  # added before a logarithm: about one sample of a look


class Distances:
    """From any vector to each of a fixed set. All four are sums over features, so that sets of features add up."""

    def __init__(self, kernel: Kernel, others: np.ndarray) -> None:
        if kernel not in get_args(Kernel):
            raise PoreloopError(f"There is no kernel {kernel!r}. {suggest(str(kernel), get_args(Kernel))}")
        self._kernel = kernel
        self._others = self._floored(others)
        if kernel == "entropic":
            self._logs = np.log(self._others)
        elif kernel == "jensen-shannon":
            self._own_terms = self._others * np.log(self._others)

    def sums(self, vectors: np.ndarray) -> np.ndarray:
        """A row for each vector. Each is worked out alone, so that it is the same live as in a batch."""
        sums = np.empty((len(vectors), len(self._others)), np.float32)
        for row, vector in enumerate(self._floored(vectors)):
            sums[row] = self._sums_from(vector, 0)
        return sums

    def among(self) -> np.ndarray:
        """`sums` of the fixed set itself, in half the time, since each distance is the same both ways."""
        sums = np.empty((len(self._others),) * 2, np.float32)
        for row, vector in enumerate(self._others):
            sums[row, row:] = sums[row:, row] = self._sums_from(vector, row)
        return sums

    def _floored(self, vectors: np.ndarray) -> np.ndarray:
        vectors = np.ascontiguousarray(vectors, np.float32)
        if self._kernel in ("gaussian", "absdiff"):
            return vectors
        if vectors.size and vectors.min() < 0:
            raise PoreloopError(f"The {self._kernel} kernel takes no negative features.")
        return vectors + FLOOR

    def _sums_from(self, vector: np.ndarray, first: int) -> np.ndarray:
        return np.maximum(np.einsum("ij->i", self._terms(vector, first)), 0)  # faster than sum; wakes no BLAS threads

    def _terms(self, vector: np.ndarray, first: int) -> np.ndarray:
        if self._kernel == "jensen-shannon":
            both = self._others[first:] + vector
            both *= np.log(both * 0.5)
            return 0.5 * (self._own_terms[first:] + vector * np.log(vector) - both)
        difference = self._others[first:] - vector
        if self._kernel == "absdiff":
            return np.abs(difference, out=difference)
        difference *= difference if self._kernel == "gaussian" else self._logs[first:] - np.log(vector)
        return difference


def distance(kernel: Kernel, sums: np.ndarray) -> np.ndarray:
    return np.sqrt(sums) if kernel == "absdiff" else sums


def similarity(kernel: Kernel, sums: np.ndarray, sigma: float) -> np.ndarray:
    """The kernel's values, from `Distances.sums`."""
    return np.exp(distance(kernel, sums) / (-2 * sigma**2), dtype=np.float64)
