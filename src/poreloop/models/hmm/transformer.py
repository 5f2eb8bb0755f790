"""The paper's HMM features as a scikit-learn transformer."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from poreloop.cores import in_threads
from poreloop.errors import PoreloopError
from poreloop.models.hmm.features import (
    Emissions,
    FeatureSet,
    Window,
    group_sizes,
    hmm_features,
    learn_window,
    quantise,
)


class HmmFeatures(TransformerMixin, BaseEstimator):
    """Looks (1-D arrays of current ÷ open current, of any lengths, used sample for sample) to rows of features.

    Parameters
    ----------
    features
        50: the Viterbi path's occupation of each level. 150: also each state's emission variance, and the
        transition probabilities out of the two dominant levels. 2600: all transition probabilities instead.
    emissions
        "plain", "inverted", or "both", which doubles the features.
    window
        The range of the 50 levels, such as the paper's (0.2, 0.7). By default, `fit` learns it.
    """

    def __init__(self, features: FeatureSet = 150, emissions: Emissions = "plain", window: Window | None = None):
        self.features = features
        self.emissions = emissions
        self.window = window

    def fit(self, looks: Iterable[np.ndarray], y: Any = None) -> Self:
        checked = _checked(looks)
        if not checked:
            raise PoreloopError("There are no looks to fit to.")
        if self.window is not None and not self.window[0] < self.window[1]:
            raise PoreloopError(f"The window {self.window} must run from low to high.")
        self.n_features_out_ = sum(group_sizes(self.features, self.emissions))
        self.window_ = learn_window(checked) if self.window is None else self.window
        return self

    def transform(self, looks: Iterable[np.ndarray]) -> np.ndarray:
        check_is_fitted(self)
        rows = list(in_threads(self._describe, _checked(looks)))
        return np.reshape(rows, (len(rows), self.n_features_out_))

    def fit_transform(self, looks: Iterable[np.ndarray], y: Any = None) -> np.ndarray:
        looks = _checked(looks)  # a generator can be read only once
        return self.fit(looks).transform(looks)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array([f"hmm{column}" for column in range(self.n_features_out_)], object)

    def _describe(self, look: np.ndarray) -> np.ndarray:
        return hmm_features(quantise(look, self.window_), self.features, self.emissions)


def _checked(looks: Iterable[np.ndarray]) -> list[np.ndarray]:
    arrays = [np.asarray(look, np.float32) for look in (np.asarray(looks) if hasattr(looks, "iloc") else looks)]
    for number, look in enumerate(arrays):
        if look.ndim != 1 or not len(look) or not np.isfinite(look).all():
            raise PoreloopError(f"Look {number} is not a 1-D array of finite numbers; give a list of such arrays.")
    return arrays
