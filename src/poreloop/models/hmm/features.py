"""The 2007 paper's features: a look is quantised to 50 levels and described by the HMM that fits it."""

import math
from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.models.hmm.baum_welch import STATES, Fit, fit_hmm

FeatureSet = Literal[50, 150, 2600]
Emissions = Literal["plain", "inverted", "both"]
Window = tuple[float, float]  # the shares of the open current between which the 50 levels lie

_GROUPS = {50: [STATES], 150: [STATES] * 3, 2600: [STATES, STATES, STATES**2]}
_INVERSIONS = {"plain": [False], "inverted": [True], "both": [False, True]}
_LEVELS = np.arange(STATES)
_OUTSIDE = 0.001  # the share of training samples that may be clamped at each end of the window
_WINDOW_SAMPLES = 1_000_000  # enough to place it
_LEAST_VISITS = 1e-3  # expected samples; what EM says of a state with fewer is noise
_DOMINANT_LEVELS = 2


def group_sizes(features: FeatureSet, emissions: Emissions) -> list[int]:
    """The lengths of the groups of like features, in their order."""
    for name, value, choices in (("features", features, FeatureSet), ("emissions", emissions, Emissions)):
        if value not in get_args(choices):
            raise PoreloopError(f"{name} cannot be {value!r}: choose from {', '.join(map(str, get_args(choices)))}.")
    return _GROUPS[features] * len(_INVERSIONS[emissions])


def learn_window(looks: Sequence[np.ndarray]) -> Window:
    """Levels of 1% around the middle of the looks' range, or wider ones if that is over 50%."""
    stride = math.ceil(sum(map(len, looks)) / _WINDOW_SAMPLES)
    low, high = np.quantile(np.concatenate([look[::stride] for look in looks]), [_OUTSIDE, 1 - _OUTSIDE]) * 100
    width = max(STATES, math.ceil(high - low))
    first = round((low + high - width) / 2)
    return first / 100, (first + width) / 100


def quantise(look: np.ndarray, window: Window) -> np.ndarray:
    """Each sample's level. Those outside the window go to its ends."""
    low, high = window
    levels = (look - low) * (STATES / (high - low)) + 1e-4  # so that 0.35 is in the level that begins at 35%
    return np.fmin(np.fmax(levels, 0), STATES - 1).astype(np.uint8)


def hmm_features(symbols: np.ndarray, features: FeatureSet, emissions: Emissions) -> np.ndarray:
    """One look's features: those of the plain HMM, of the inverted one, or of one after the other."""
    fits = (fit_hmm(symbols, inverted=inverted) for inverted in _INVERSIONS[emissions])
    return np.concatenate([group for fit in fits for group in _describe(fit, features)])


def _describe(fit: Fit, features: FeatureSet) -> list[np.ndarray]:
    occupation = np.bincount(fit.path, minlength=STATES) / len(fit.path)
    if features == 50:
        return [occupation]
    variances = np.maximum(fit.emissions @ _LEVELS**2 - (fit.emissions @ _LEVELS) ** 2, 0)
    variances *= fit.visits >= _LEAST_VISITS
    transitions = fit.transitions * (fit.departures >= _LEAST_VISITS)[:, None]
    if features == 2600:
        return [occupation, variances, transitions.ravel()]
    dominant = _dominant_levels(occupation)
    return [occupation, variances, occupation[dominant] @ transitions[dominant] / occupation[dominant].sum()]


def _dominant_levels(occupation: np.ndarray) -> np.ndarray:
    """The highest peaks of the histogram."""
    padded = np.concatenate(([0], occupation, [0]))
    peaks = np.flatnonzero((occupation > padded[:-2]) & (occupation >= padded[2:]))
    return peaks[np.argsort(-occupation[peaks], kind="stable")[:_DOMINANT_LEVELS]]
