"""The paper's modified AdaBoost, which picks features for an SVM."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from poreloop.errors import PoreloopError

_LEAST_VARIANCE = 1e-3  # of a class, as a share of the feature's: many features are all zeros in some class
_LEAST_ERROR = 1e-6


class AdaBoostSelector(SelectorMixin, BaseEstimator):
    """Keep the `count` features whose own naive Bayes learners earn the most weight in `rounds` of boosting.

    Each round trains every learner on the weighted data and adds to its weight as if it were AdaBoost's one
    hypothesis. The learners then vote, and the data that they get wrong gain weight. More than two classes are
    weighted as in SAMME.
    """

    def __init__(self, count: int = 50, rounds: int = 10) -> None:
        self.count = count
        self.rounds = rounds

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64)
        _, truth, sizes = np.unique(y, return_inverse=True, return_counts=True)
        classes = len(sizes)
        if self.count < 1 or self.rounds < 1 or classes < 2:
            raise PoreloopError("Selection needs a count and rounds of 1 or more, and more than one class.")
        varying = np.ptp(X, axis=0) > 1e-30
        features = ((X[:, varying] - X[:, varying].mean(axis=0)) / X[:, varying].std(axis=0)).astype(np.float32)
        data_weights = 1 / (classes * sizes[truth])
        learner_weights = np.zeros(features.shape[1])
        for _ in range(self.rounds):
            guesses = _naive_bayes(features, truth, data_weights, classes)
            learner_weights += _hypothesis_weight(data_weights @ (guesses != truth[:, None]), classes)
            votes = [(guesses == label) @ learner_weights for label in range(classes)]
            wrong = np.argmax(votes, axis=0) != truth
            boost = _hypothesis_weight(data_weights[wrong].sum(), classes)
            if not wrong.any() or boost == 0:
                break
            data_weights *= np.exp(boost * wrong)
            data_weights /= data_weights.sum()
        self.scores_ = np.zeros(X.shape[1])
        self.scores_[varying] = learner_weights / (learner_weights.sum() or 1)
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        mask = np.zeros(len(self.scores_), bool)
        mask[np.argsort(-self.scores_, kind="stable")[: self.count]] = True
        return mask

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _naive_bayes(features: np.ndarray, truth: np.ndarray, weights: np.ndarray, classes: int) -> np.ndarray:
    """The class that each feature alone suggests for each row, from a weighted Gaussian for each class."""
    best = np.full(features.shape, -np.inf, np.float32)
    guesses = np.zeros(features.shape, np.int16)
    for label in range(classes):
        own = truth == label
        prior = weights[own].sum()
        shares = (weights[own] / prior).astype(np.float32)
        squares = (features - shares @ features[own]) ** 2
        variance = shares @ squares[own] + np.float32(_LEAST_VARIANCE)
        twice_log_posterior = np.float32(2 * np.log(prior)) - np.log(variance) - squares / variance
        guesses = np.where(twice_log_posterior > best, np.int16(label), guesses)
        np.maximum(best, twice_log_posterior, out=best)
    return guesses


def _hypothesis_weight(error: np.ndarray, classes: int) -> np.ndarray:
    """Zero for a learner that is no better than chance."""
    error = np.clip(error, _LEAST_ERROR, 1 - _LEAST_ERROR)
    return np.maximum(np.log((1 - error) / error * (classes - 1)), 0)
