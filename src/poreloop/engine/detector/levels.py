"""Finding the open level and its noise in a stretch of signal that may be mostly blockade."""

import math
from typing import NamedTuple

import numpy as np

from poreloop.engine.detector.state import FRAME, FRAME_SCALE, WIDTHS
from poreloop.records import Samples

_MOST_POINTS = 4096


class Level(NamedTuple):
    """An open pore. Currents are sizes: their sign is `polarity`."""

    polarity: float
    pa: float
    variances: np.ndarray  # of means over each of WIDTHS
    roughness: float  # variance within a frame
    step_pa: float  # of the converter; 0 where it cannot be told
    lessons: int  # how many frames' worth of measurement the variances are

    @property
    def noise_pa(self) -> float:
        return float(self.variances[0]) ** 0.5

    def after(self, former: "Level | None") -> "Level":
        """This level with the better known noise of the one before it, if the noise has not changed."""
        if former and former.lessons > self.lessons and abs(self.noise_pa / former.noise_pa - 1) < 0.1:
            return former._replace(pa=self.pa)
        return self

    def scaled(self, factor: float) -> "Level":
        square = factor * factor
        return self._replace(
            pa=self.pa * factor,
            variances=self.variances * square,
            roughness=self.roughness * square,
            step_pa=self.step_pa * factor,
        )


class Survey(NamedTuple):
    level: Level
    share: float  # of the samples that are at the level
    rest_pa: float  # median of the others


def _means(pa: Samples, width: int) -> np.ndarray:
    return np.add.reduceat(pa, np.arange(0, len(pa), width), dtype=np.float64)[: len(pa) // width] / width


def least_pore_pa(level: Level, bias_mv: float | None) -> float:
    """The current under which there is no pore to speak of."""
    # A file may say 0 mV of a bias that came from the amplifier's knob, so the current has the last word.
    return (10 if bias_mv == 0 else 2) * level.noise_pa


def before_reversal(pa: Samples, polarity: float | None) -> tuple[float, int]:
    """The current's sign, unless that is given, and for how many samples it keeps that sign."""
    means = _means(pa, FRAME // 2)
    jitter = _middle(np.abs(np.diff(means))) if len(means) > 1 else 0.0
    middle = _middle(means)
    polarity = polarity or math.copysign(1.0, middle if abs(middle) > jitter else means.mean())
    reversals = np.flatnonzero(polarity * means < -0.3 * abs(middle) - 10 * jitter)
    return polarity, max(0, int(reversals[0]) - 1) * FRAME // 2 if len(reversals) else len(pa)


def _middle(values: np.ndarray) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def survey(pa: Samples, polarity: float, direction: int) -> Survey:
    """The outermost level at which the current rests: the highest where events lower it, and the reverse.

    With events in both directions (`direction` 0) it is the level around the median.
    """
    side = direction or 1
    heights = pa * np.float32(polarity * side)
    values = np.sort(heights[:: len(heights) // _MOST_POINTS + 1]).astype(np.float64)
    steps = np.abs(np.diff(heights[:_MOST_POINTS]))
    step_pa = _converter_step(steps, max(-values[0], values[-1]))
    level, noise = _outer_mode(_spread_ties(values, step_pa), 0.98 if direction else 0.5, float(steps.mean()))
    variances = np.full(len(WIDTHS), noise**2)
    for scale in range(1, len(WIDTHS)):
        variances[scale] = variances[scale - 1]  # until measured, no gain from averaging is taken on trust
        if scale <= FRAME_SCALE:
            beyond = _means(heights[: _MOST_POINTS * WIDTHS[scale]], WIDTHS[scale]) - level
            beyond = beyond[(beyond > 0) & (beyond < 4 * noise)]
            if len(beyond) >= 16:
                measured = np.square(beyond).mean() * (1 + 3 / len(beyond) ** 0.5)
                variances[scale] = min(max(measured, noise**2 / WIDTHS[scale]), variances[scale])
    frames = heights[: min(len(heights) // FRAME, 512) * FRAME].reshape(-1, FRAME)
    frames = frames[np.abs(frames - level).max(axis=1, initial=0) < 4 * noise]
    roughness = max(float(frames.var(axis=1).mean()), 1e-4 * noise**2) if len(frames) else noise**2
    first, stop = np.searchsorted(values, (level - 3 * noise, level + 3 * noise))
    rest_pa = side * float(values[first // 2])
    return Survey(
        Level(polarity, side * level, variances, roughness, step_pa, min(len(pa) // 256, 32) + 4),
        (stop - first) / len(values),
        rest_pa,
    )


def _converter_step(steps: np.ndarray, largest_pa: float) -> float:
    """The least step between samples, unless steps are so rare or large that they are those of noiseless events."""
    moves = steps[steps > 0]
    return float(moves.min()) if len(moves) > len(steps) / 200 and moves.min() < 0.1 * largest_pa else 0.0


def _spread_ties(values: np.ndarray, step_pa: float) -> np.ndarray:
    """Spread sorted values over the converter's step, or each step of a coarse one would pass for a level."""
    if step_pa < 1e-3 * values[-1] - 1e-3 * values[0]:
        return values
    first, stop = values.searchsorted(values), values.searchsorted(values, "right")
    return np.sort(values + step_pa * ((np.arange(len(values)) + 0.5 - first) / (stop - first) - 0.5))


def _outer_mode(values: np.ndarray, quantile: float, least_width: float) -> tuple[float, float]:
    """Climb from a quantile of sorted values to the nearest peak of their density; return its place and width.

    The width is measured above the peak alone, since the edges of events widen its other side.
    """
    level = float(values[int(quantile * (len(values) - 1))])
    offsets = values - level
    sums, squares = (np.concatenate([[0.0], np.cumsum(powers)]) for powers in (offsets, offsets * offsets))
    floor = max(1e-5 * abs(level), 1e-18)
    centre, width = 0.0, max(least_width / 2, floor)
    for _ in range(60):
        first, stop = offsets.searchsorted((centre - 2 * width, centre + 2 * width))
        moved = (sums[stop] - sums[first]) / (stop - first) - centre if stop > first else 0.0
        centre += moved
        # Ties count half, as they would without quantisation.
        tied, first, stop = offsets.searchsorted((centre - width / 8, centre + width / 8, centre + 4 * width))
        spread = squares[stop] - squares[first] - centre * (2 * (sums[stop] - sums[first]) - centre * (stop - first))
        count = stop - (first + tied) / 2
        before, width = width, max(max(spread, 0.0) / count if count else 0.0, floor**2) ** 0.5
        width = max(width, min(before, least_width) * 0.7)
        if abs(moved) < 0.005 * width and abs(width - before) < 0.005 * width:
            break
    return level + float(centre), float(width)
