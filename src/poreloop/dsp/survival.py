"""Survival curves from times of which some were cut short."""

import numpy as np


def kaplan_meier(ended: np.ndarray, at_risk: np.ndarray) -> np.ndarray:
    """The share that outlasts each of consecutive spans, along the first axis, from those that entered and ended."""
    return np.cumprod(1 - ended / at_risk, 0)


def survival_curve(times: np.ndarray, ended: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The times in order, and the share that outlasts each. One that has not `ended` lasted at least so long."""
    order = np.lexsort((~ended, times))
    return times[order], kaplan_meier(ended[order], np.arange(len(order), 0, -1))


def uncensored_histogram(times: np.ndarray, ended: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """How many would have ended in each bin had none been cut short."""
    times, surviving = survival_curve(times, ended)
    return np.histogram(times, edges, weights=-np.diff(surviving, prepend=1.0) * len(times))[0]
