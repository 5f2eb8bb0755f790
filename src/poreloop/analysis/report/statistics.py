"""Capture rates and dwell fits, each with a 95% interval."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

LEAST_TO_FIT = 10
_MOST_COMPONENTS = 3
_Z95 = 1.96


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


class Component(NamedTuple):
    time_s: Estimate  # an exponential's time constant, or a log-normal's median
    share: float  # of the events that were long enough to be seen


class DwellFit(NamedTuple):
    model: str
    components: list[Component]
    survival: Callable[[np.ndarray], np.ndarray]  # the share of the fitted events that outlasts each time
    shortest_s: float
    count: int


class _Candidate(NamedTuple):
    model: str
    log_survival: Callable[[np.ndarray, np.ndarray], np.ndarray]
    guess: np.ndarray


def fit_dwells(dwell_s: np.ndarray, ended: np.ndarray, shortest_s: float) -> DwellFit | None:
    """The likeliest of one to three exponentials and a log-normal, by BIC; None if too few events ended by themselves.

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

    def log_chances(candidate: _Candidate, parameters: np.ndarray) -> np.ndarray:
        at_edges = candidate.log_survival(parameters, edges)
        within = at_edges[:-1] + np.log(np.maximum(-np.expm1(np.diff(at_edges)), 1e-300))
        return (np.concatenate([within, (at_edges[:-1] + at_edges[1:]) / 2]) - at_edges[0])[used]

    def fitted(candidate: _Candidate) -> tuple[float, _Candidate, np.ndarray]:
        def misfit(parameters: np.ndarray) -> float:
            return -np.average(log_chances(candidate, parameters), weights=counts[used])

        best = optimize.minimize(misfit, candidate.guess, bounds=[(guess - 7, guess + 7) for guess in candidate.guess])
        return 2 * best.fun * len(dwell_s) + len(best.x) * math.log(left.sum()), candidate, best.x

    _, chosen, parameters = min(map(fitted, _candidates(dwell_s, ended, shortest_s)), key=lambda fit: fit[0])
    slopes = optimize.approx_fprime(parameters, lambda nudged: log_chances(chosen, nudged), 1e-6)
    slopes = slopes.reshape(-1, len(parameters))
    errors = np.sqrt(np.abs(np.diag(np.linalg.inv(slopes.T * counts[used] @ slopes + 1e-2 * np.eye(len(parameters))))))
    shares = [1.0] if chosen.model == "log-normal" else np.exp(_log_shares(parameters)).tolist()
    times = [
        Estimate(*np.exp(log + _Z95 * error * np.array([0, -1, 1])))
        for log, error in zip(parameters, errors, strict=True)
    ]

    def survival(times_s: np.ndarray) -> np.ndarray:
        return np.exp(chosen.log_survival(parameters, times_s) - chosen.log_survival(parameters, edges[:1]))

    return DwellFit(chosen.model, sorted(map(Component, times, shares)), survival, shortest_s, len(dwell_s))


def _candidates(dwell_s: np.ndarray, ended: np.ndarray, shortest_s: float) -> list[_Candidate]:
    def exponentials(parameters: np.ndarray, times_s: np.ndarray) -> np.ndarray:
        log_shares = _log_shares(parameters)
        decays = np.outer(np.exp(-parameters[: len(log_shares)]), times_s - shortest_s)
        return np.logaddexp.reduce(log_shares[:, None] - decays)

    def log_normal(parameters: np.ndarray, times_s: np.ndarray) -> np.ndarray:
        return special.log_ndtr((parameters[0] - np.log(times_s)) / np.exp(parameters[1]))

    logs = np.log(dwell_s[ended])
    candidates = [
        _Candidate("exponential", exponentials, np.log([(dwell_s - shortest_s).sum() / ended.sum()])),
        _Candidate("log-normal", log_normal, np.array([logs.mean(), math.log(logs.std() + 0.02)])),
    ]
    for count in range(2, min(_MOST_COMPONENTS, ended.sum() // LEAST_TO_FIT) + 1):
        guess = np.concatenate([np.quantile(logs, np.linspace(0.2, 0.95, count)), np.zeros(count - 1)])
        candidates.append(_Candidate(f"{count} exponentials", exponentials, guess))
    return candidates


def _log_shares(parameters: np.ndarray) -> np.ndarray:
    """The parameters of n exponentials are their log time constants, then log odds against the last."""
    odds = np.append(parameters[(len(parameters) + 1) // 2 :], 0.0)
    return odds - np.logaddexp.reduce(odds)


def natural_histogram(dwell_s: np.ndarray, ended: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """How many events would have ended in each bin had none been cut short (Kaplan and Meier)."""
    order = np.lexsort((~ended, dwell_s))
    surviving = np.cumprod(1 - ended[order] / np.arange(len(order), 0, -1))
    return np.histogram(dwell_s[order], edges, weights=-np.diff(surviving, prepend=1.0) * len(order))[0]
