"""Training and tuning the SVM, with scikit-learn."""

import warnings
from itertools import combinations, product
from typing import Any, NamedTuple, Self

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from poreloop.errors import PoreloopError
from poreloop.models.folds import split_folds
from poreloop.models.svm.kernels import Distances, Kernel, distance, similarity
from poreloop.models.svm.model import Machine
from poreloop.models.svm.selection import AdaBoostSelector

MAX_ROWS = 10_000
"""Molecules to train the paper's method on. Memory grows with their square."""

_FOLDS = 4
_WIDTHS = (0.25, 1.0, 4.0, 16.0)  # 2σ², as multiples of the median distance
_PENALTIES = (2.0, 20.0)
_LAST_WEIGHTS = (0.3, 0.03, 0.1, 1.0, 3.0)  # σ and the penalty are tuned at the first
_CALIBRATION_C = 3.0
_MOST_ITERATIONS = 200_000  # the entropic kernel is not positive definite, so the solver need not converge


class Choice(NamedTuple):
    sigma: float
    penalty: float
    last_weight: float


class _Trial(NamedTuple):
    loss: float
    choice: Choice
    slopes: np.ndarray
    offsets: np.ndarray
    held_out: np.ndarray


class KernelSvm(ClassifierMixin, BaseEstimator):
    """Classifies rows of features with one of the paper's kernels. Rare classes count as much as common ones.

    Parameters
    ----------
    kernel
        "gaussian", "absdiff", "entropic" or "jensen-shannon".
    sigma, penalty
        The kernel's width and the SVM's C. None tunes them by cross-validation.
    select
        Use only this many features, which AdaBoost chooses anew in each fold.
    weigh_last
        Always use the last feature, and tune its weight.
    """

    def __init__(
        self,
        kernel: Kernel = "absdiff",
        sigma: float | None = None,
        penalty: float | None = None,
        select: int | None = None,
        weigh_last: bool = False,
    ) -> None:
        self.kernel = kernel
        self.sigma = sigma
        self.penalty = penalty
        self.select = select
        self.weigh_last = weigh_last

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`groups` names each row's recording. `held_out_` is left with each row's cross-validated probabilities."""
        X, y = validate_data(self, X, y, dtype=np.float32)
        check_classification_targets(y)
        self.classes_, truth, sizes = np.unique(y, return_inverse=True, return_counts=True)
        if len(sizes) < 2 or sizes.min() < 2:
            raise PoreloopError("An SVM needs more than one class, and more than 1 sample of each.")
        if len(X) > MAX_ROWS:
            raise PoreloopError(f"The SVM takes at most {MAX_ROWS} molecules to train on, not {len(X)}.")
        if any(value is not None and not 1e-6 <= value <= 1e6 for value in (self.sigma, self.penalty)):
            raise PoreloopError("sigma and the penalty must lie between 1e-6 and 1e6.")
        whole = _Space(self, X, truth, np.arange(len(X)))
        folds = [
            (_Space(self, X, truth, train) if self.select else whole, train, test)
            for train, test in split_folds(truth, groups, _FOLDS, least_to_train=2).splits
        ]
        with warnings.catch_warnings(), sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            warnings.simplefilter("ignore", ConvergenceWarning)
            best = self._tune(whole, folds, truth)
            support, dual, intercepts = _solve(whole.gram(best.choice), truth, best.choice.penalty)
        self.choice_, self.held_out_ = best.choice, best.held_out
        columns = np.append(whole.columns, X.shape[1] - 1) if self.weigh_last else whole.columns
        scales = np.ones(len(columns), np.float32)
        scales[-1] = best.choice.last_weight
        vectors = X[support][:, columns] * scales
        self.machine_ = Machine(
            self.kernel, best.choice.sigma, columns, scales, vectors, dual, intercepts, best.slopes, best.offsets
        )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.machine_.probabilities(validate_data(self, X, dtype=np.float32, reset=False))

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _tune(self, whole: "_Space", folds: list["_Fold"], truth: np.ndarray) -> _Trial:
        weight, *other_weights = _LAST_WEIGHTS if self.weigh_last else (1.0,)
        sigmas = [self.sigma] if self.sigma else np.sqrt(np.multiply(_WIDTHS, whole.median_distance(weight) / 2))
        penalties = [self.penalty] if self.penalty else _PENALTIES
        choices = (Choice(float(sigma), penalty, weight) for sigma, penalty in product(sigmas, penalties))
        best = min((_try(choice, folds, truth) for choice in choices), key=lambda trial: trial.loss)
        others = (_try(best.choice._replace(last_weight=other), folds, truth) for other in other_weights)
        return min([best, *others], key=lambda trial: trial.loss)


class _Space:
    """The distances between all rows, over the features that were selected on some of them."""

    def __init__(self, svm: KernelSvm, features: np.ndarray, truth: np.ndarray, train: np.ndarray) -> None:
        self._kernel = svm.kernel
        self._last = features[:, -1:] if svm.weigh_last else None
        free = features[:, :-1] if svm.weigh_last else features
        if svm.select:
            self.columns = AdaBoostSelector(svm.select).fit(free[train], truth[train]).get_support(indices=True)
        else:  # a feature that is zero in every row tells no two apart
            self.columns = np.flatnonzero(free.any(axis=0)) if free.any() else np.arange(free.shape[1])
        self._sums = self._between(free[:, self.columns])

    def median_distance(self, last_weight: float) -> float:
        distances = distance(self._kernel, self._with_last(last_weight))
        apart = distances[distances > 1e-6]
        return float(np.median(apart)) if len(apart) else 1.0

    def gram(self, choice: Choice) -> np.ndarray:
        return similarity(self._kernel, self._with_last(choice.last_weight), choice.sigma)

    def _with_last(self, weight: float) -> np.ndarray:
        return self._sums if self._last is None else self._sums + self._between(self._last * np.float32(weight))

    def _between(self, features: np.ndarray) -> np.ndarray:
        return Distances(self._kernel, features).among()


_Fold = tuple[_Space, np.ndarray, np.ndarray]


def _try(choice: Choice, folds: list[_Fold], truth: np.ndarray) -> _Trial:
    """Calibrate on margins of rows that their SVM did not see. Log loss tells choices apart when accuracy cannot."""
    sizes = np.bincount(truth)
    margins = np.empty((len(truth), len(sizes) * (len(sizes) - 1) // 2))
    last_space = None
    for space, train, test in folds:
        if space is not last_space:
            gram, last_space = space.gram(choice), space
        support, dual, intercepts = _solve(gram[train].take(train, axis=1), truth[train], choice.penalty)
        margins[test] = gram[test].take(train[support], axis=1) @ dual + intercepts
    for pair, (first, second) in enumerate(combinations(range(len(sizes)), 2)):
        if margins[truth == first, pair].mean() <= margins[truth == second, pair].mean():
            margins[:, pair] = 0  # an SVM that is worse than guessing is ignored, not believed in reverse
    # Heavier samples do what a larger C does, and scikit-learn's releases do not agree on that parameter's name.
    weights = np.full(len(truth), _CALIBRATION_C)
    calibration = LogisticRegression(class_weight="balanced", tol=1e-3).fit(margins, truth, sample_weight=weights)
    held_out = calibration.predict_proba(margins)
    loss = np.average(-np.log(held_out[np.arange(len(truth)), truth] + 1e-9), weights=1 / sizes[truth])
    first_class = (len(sizes) - len(calibration.coef_), 0)  # of two classes, scikit-learn gives only the second
    slopes = np.pad(calibration.coef_.T, ((0, 0), first_class))
    return _Trial(loss, choice, slopes, np.pad(calibration.intercept_, first_class), held_out)


def _solve(gram: np.ndarray, truth: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The support vectors' rows, their coefficients in each pair of classes, and each pair's intercept."""
    svc = SVC(C=penalty, kernel="precomputed", class_weight="balanced", max_iter=_MOST_ITERATIONS).fit(gram, truth)
    owner = truth[svc.support_]
    dual = np.zeros((len(owner), len(svc.intercept_)))
    for pair, (first, second) in enumerate(combinations(range(len(svc.classes_)), 2)):
        dual[owner == first, pair] = svc.dual_coef_[second - 1, owner == first]
        dual[owner == second, pair] = svc.dual_coef_[first, owner == second]
    sign = -1 if len(svc.classes_) == 2 else 1  # so that a positive margin always speaks for a pair's first class
    return svc.support_, sign * dual, sign * svc.intercept_
