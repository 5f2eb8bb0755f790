"""An SVM that scikit-learn trains and a few arrays then evaluate, with a calibrated confidence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poreloop.models.svm.kernels import Distances, Kernel, similarity

_HUGE = np.float64(1e15)


@dataclass(eq=False)
class Machine:
    """One SVM for each pair of classes, and a logistic regression from their margins to the classes."""

    kernel: Kernel
    sigma: float
    columns: np.ndarray  # the features in use
    scales: np.ndarray  # by which each of those is multiplied
    support: np.ndarray  # [support vector, feature in use], scaled
    dual: np.ndarray  # [support vector, pair]
    intercepts: np.ndarray  # [pair]
    slopes: np.ndarray  # [pair, class]
    offsets: np.ndarray  # [class]

    @cached_property
    def _distances(self) -> Distances:
        return Distances(self.kernel, self.support)

    def check(self, features: int, classes: int) -> None:
        """Raise ValueError unless the arrays, as read from a file, fit each other."""
        vectors, used, pairs = len(self.support), len(self.columns), classes * (classes - 1) // 2
        arrays = self.columns, self.scales, self.support, self.dual, self.intercepts, self.slopes, self.offsets
        shapes = (used,), (used,), (vectors, used), (vectors, pairs), (pairs,), (pairs, classes), (classes,)
        if tuple(array.shape for array in arrays) != shapes or not all((abs(array) < _HUGE).all() for array in arrays):
            raise ValueError("its arrays do not fit each other")
        if self.scales.min() < 0:
            raise ValueError("it has a negative scale")
        if self.columns.dtype.kind != "i" or not 0 <= self.columns.min() <= self.columns.max() < features:
            raise ValueError("it names features that do not exist")

    def margins(self, features: np.ndarray) -> np.ndarray:
        sums = self._distances.sums(features[:, self.columns] * self.scales)
        return similarity(self.kernel, sums, self.sigma) @ self.dual + self.intercepts

    def probabilities(self, features: np.ndarray, trust: float = 1.0) -> np.ndarray:
        """Of each class, if all are equally common. A `trust` under 1 discounts the evidence."""
        logits = trust * (self.margins(features) @ self.slopes + self.offsets)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)
