"""A blockade's outline: its depth at a fixed number of points, as a share of its own median depth."""

import numpy as np

from poreloop.compiled import kernel
from poreloop.records import Samples

POINTS = 256
EVEN = np.linspace(0, 1, POINTS + 1)

_WILDEST = 10.0  # times the open current, or the median depth; a value past it, or not a number, is a fault
_LEAST_DEPTH = 1e-6


@kernel()
def outline_of(fraction: Samples, edges: np.ndarray) -> tuple[Samples, float]:
    """The outline, which is 0 at the median depth, and that depth. `edges` bound its points, from 0 to 1."""
    area = np.zeros(len(fraction) + 1)
    for index in range(len(fraction)):
        area[index + 1] = area[index] + (1 - fraction[index] if abs(fraction[index]) < _WILDEST else 0.0)
    depths = np.empty(len(edges) - 1, np.float32)
    before = reached = 0.0
    for point in range(len(edges)):
        place = edges[point] * len(fraction)
        index = min(int(place), len(fraction) - 1)
        total = area[index] + (area[index + 1] - area[index]) * (place - index)
        if point:
            depths[point - 1] = (total - before) / (place - reached)
        before, reached = total, place
    depth = _median(depths[::4].copy())
    scale = 1 / depth if abs(depth) > _LEAST_DEPTH else 0.0
    for point in range(len(depths)):
        depths[point] = min(max(depths[point] * scale - 1, -_WILDEST), _WILDEST)
    return depths, depth


@kernel()
def _median(values: Samples) -> float:
    """By counting, which for so few values is quicker than sorting, and far quicker to compile."""
    median = -np.inf
    for value in values:
        below = 0
        for index in range(len(values)):
            below += values[index] < value
        if 2 * below <= len(values):
            median = max(median, value)
    return median
