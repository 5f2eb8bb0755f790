"""Telling a burst of brief, faint events from one event. Averaging finds the burst, but hides the gaps in it."""

import math

import numpy as np

from poreloop.engine.detector.frames import Record, bare_kernel, inlined_kernel
from poreloop.engine.detector.open_level import FRAME_SCALE, WIDTHS, depth_at
from poreloop.engine.detector.tuning import T
from poreloop.records import Samples

LONGEST_BURST = 1 << 18  # samples


@bare_kernel
def _beyond(p: Record, ring: Samples, start: int, stop: int, sign: float, least: float) -> tuple[float, float]:
    """The mean and variance of the depths over `least`."""
    count, total, squares = 0, 0.0, 0.0
    for sample in range(start, stop):
        depth = depth_at(p, ring, sample, sign)
        if depth > least:
            count, total, squares = count + 1, total + depth, squares + depth * depth
    mean = total / max(count, 1)
    return mean, squares / max(count, 1) - mean * mean


@inlined_kernel
def _correlated_over(p: Record) -> float:
    """So many samples count as one. The narrowest mean that shows it is used, since 1/f noise adds to wide ones."""
    scale = 1
    while scale < FRAME_SCALE and p.variance[scale] > p.variance[0] / 2:
        scale += 1
    return max(WIDTHS[scale] * p.variance[scale] / p.variance[0], 1.0)


@bare_kernel
def split_burst(
    p: Record, ring: Samples, start: int, stop: int, sign: float, usual: float, blocked: np.ndarray
) -> float:
    """The depth of an event's level, if switching between that and the open pore explains it best; else 0.

    `blocked` then has the likeliest path, by Viterbi's algorithm: 1 for each sample from `start` on that is blocked.
    Among many bursts, `usual` is their depth, and the path needs no further evidence.
    """
    count, noise, correlated = stop - start, p.noise[0], _correlated_over(p)
    mean, variance = _beyond(p, ring, start, stop, sign, -math.inf)
    if variance < T.burst_variance * noise * noise:
        return 0.0
    level = usual or _beyond(p, ring, start, stop, sign, mean)[0]
    for _ in range(2):
        level = _beyond(p, ring, start, stop, sign, level / 2)[0]
    is_usual = abs(level - usual) < noise < usual
    level = usual if is_usual else level

    weight, switch = (
        1 / (correlated * noise * noise),
        math.log(T.usual_switch_odds if is_usual else T.burst_switch_odds),
    )
    lead = -switch  # of the best path that ends blocked over the best that ends open
    for index in range(count):
        blocked[index] = (lead > switch) + 2 * (lead > -switch)  # the state before an open and a blocked sample
        lead = max(-switch, min(lead, switch)) + weight * level * (depth_at(p, ring, start + index, sign) - level / 2)
    state, pieces, squares = int(lead > switch), 0, 0.0
    for index in range(count - 1, -1, -1):
        depth, before = depth_at(p, ring, start + index, sign), (blocked[index] >> state) & 1
        squares += (depth - state * level) ** 2
        pieces += state > before
        blocked[index], state = state, before
    if pieces < 2:
        return 0.0
    independent, switches = count / correlated, 2 * (pieces - 1)
    fit = independent * (1 + math.log(variance / (noise * noise))) / 2 - weight * squares / 2
    return (
        level
        if is_usual or fit - switches * (T.burst_switch_cost + math.log(independent / switches)) > T.burst_evidence
        else 0.0
    )
