"""Rates, chances, medians and dwell fits, each with a 95% interval."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from poreloop.dsp.survival import survival_curve

LEAST_TO_FIT = 10
_FAMILIES = ("exponential", "log-normal")
_MOST_PARTS = 3
_REACH = 8.0  # how far a parameter, which is a logarithm, may move from its first guess
Z95 = 1.96


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def capture_rate(captures: int, open_s: float) -> Estimate:
    """Captures a second of open pore, with Garwood's exact interval for a Poisson count."""
    if open_s <= 0:
        return Estimate(math.nan, math.nan, math.nan)
    low = special.gammaincinv(captures, 0.025) if captures else 0.0
    return Estimate(captures / open_s, low / open_s, special.gammaincinv(captures + 1, 0.975) / open_s)


def chance(successes: int, tries: int) -> Estimate:
    """With Clopper and Pearson's exact interval."""
    low = special.betaincinv(successes, tries - successes + 1, 0.025) if successes else 0.0
    high = special.betaincinv(successes + 1, tries - successes, 0.975) if successes < tries else 1.0
    return Estimate(successes / tries, low, high)


def median(values: ArrayLike, ended: ArrayLike = True) -> Estimate:
    """A value that has not `ended` is a lower bound. What the Kaplan-Meier curve does not reach is NaN."""
    values = np.asarray(values, float)
    ordered, surviving = survival_curve(values, np.broadcast_to(ended, values.shape))
    # Greenwood's variance, as it stands where the curve passes one half.
    at_risk, falls = np.arange(len(values), 0, -1), np.diff(surviving, prepend=1.0) < 0
    counted = at_risk[falls & (np.append(1.0, surviving[:-1]) > 0.5)]
    margin = Z95 * 0.5 * math.sqrt((1 / (counted * np.maximum(counted - 1, 1))).sum())
    places = np.searchsorted(-surviving, [-0.5 - 1e-12, -0.5 - margin, -0.5 + margin])
    return Estimate(*np.append(ordered, np.nan)[places].tolist())


class Component(NamedTuple):
    time_s: Estimate  # an exponential's time constant, or a log-normal's median
    share: float  # of the events that were long enough to be seen


class DwellFit(NamedTuple):
    model: str
    components: list[Component]
    survival: Callable[[np.ndarray], np.ndarray]  # the share of the fitted events that outlasts each time
    shortest_s: float
    events: int


class _Mixture(NamedTuple):
    """Its parameters are each part's log time, log odds against the last part, and a log-normal's log width."""

    family: str
    parts: int
    shortest_s: float

    def __str__(self) -> str:
        return self.family if self.parts == 1 else f"{self.parts} {self.family}s"

    def guess(self, log_dwells: np.ndarray) -> np.ndarray:
        times = np.quantile(log_dwells, np.linspace(0.1, 0.95, self.parts) if self.parts > 1 else [0.5])
        widths = [math.log(log_dwells.std() / self.parts + 0.02)] * self.parts if self.family == "log-normal" else []
        return np.concatenate([times, np.zeros(self.parts - 1), widths])

    def log_shares(self, parameters: np.ndarray) -> np.ndarray:
        odds = np.append(parameters[self.parts : 2 * self.parts - 1], 0.0)
        return odds - np.logaddexp.reduce(odds)

    def log_survival(self, parameters: np.ndarray, times_s: np.ndarray) -> np.ndarray:
        """Among the events that outlast `shortest_s`."""
        ratios = np.outer(np.exp(-parameters[: self.parts]), np.append(self.shortest_s, times_s))
        if self.family == "exponential":
            each = -ratios
        else:
            each = special.log_ndtr(-np.log(ratios) / np.exp(parameters[-self.parts :, None]))
        return np.logaddexp.reduce(self.log_shares(parameters)[:, None] + each[:, 1:] - each[:, :1])


def fit_dwells(dwell_s: np.ndarray, ended: np.ndarray, shortest_s: float) -> DwellFit | None:
    """The likeliest of one to three exponentials or log-normals, by BIC; None if too few events ended by themselves.

    An event that has not `ended` (ejected, or cut off) counts as lasting at least its dwell. Those under
    `shortest_s`, of which the filter hides some, are left out, and the fit allows for that.
    """
    seen = dwell_s > shortest_s
    dwell_s, ended = dwell_s[seen], ended[seen]
    if ended.sum() < LEAST_TO_FIT:
        return None
    # In narrow bins a million events cost no more than a hundred, and equal dwells make no infinite peak.
    edges = shortest_s * 1.02 ** np.arange(math.log(dwell_s.max() / shortest_s, 1.02) + 2)
    left, stayed = np.histogram(dwell_s[ended], edges)[0], np.histogram(dwell_s[~ended], edges)[0]
    counts = np.concatenate([left, stayed])
    used = counts > 0

    def log_chances(parameters: np.ndarray, mixture: _Mixture) -> np.ndarray:
        at_edges = mixture.log_survival(parameters, edges)
        within = at_edges[:-1] + np.log(np.maximum(-np.expm1(np.diff(at_edges)), 1e-300))
        return np.concatenate([within, (at_edges[:-1] + at_edges[1:]) / 2])[used]

    def fitted(mixture: _Mixture) -> tuple[float, _Mixture, np.ndarray]:
        guess = mixture.guess(np.log(dwell_s[ended]))
        best = optimize.minimize(
            lambda parameters: -(log_chances(parameters, mixture) * counts[used]).sum() / len(dwell_s),
            guess,
            bounds=optimize.Bounds(guess - _REACH, guess + _REACH),
        )
        return 2 * best.fun * len(dwell_s) + len(guess) * math.log(left.sum()), mixture, best.x

    most = min(_MOST_PARTS, int(left.sum()) // LEAST_TO_FIT)
    mixtures = [_Mixture(family, parts + 1, shortest_s) for family in _FAMILIES for parts in range(most)]
    _, chosen, parameters = min(map(fitted, mixtures), key=lambda fit: fit[0])
    slopes = optimize.approx_fprime(parameters, log_chances, 1e-6, chosen).reshape(-1, len(parameters))
    information = slopes.T * counts[used] @ slopes + np.eye(len(parameters)) / _REACH**2
    spans = np.outer(Z95 * np.sqrt(np.abs(np.diag(np.linalg.inv(information)))), [0, -1, 1])
    times = [Estimate(*np.exp(parameters[part] + spans[part]).tolist()) for part in range(chosen.parts)]
    components = sorted(map(Component, times, np.exp(chosen.log_shares(parameters)).tolist()))

    def survival(times_s: np.ndarray) -> np.ndarray:
        return np.exp(chosen.log_survival(parameters, times_s))

    return DwellFit(str(chosen), components, survival, shortest_s, len(dwell_s))
