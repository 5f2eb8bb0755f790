"""Finding the open level and its noise in a stretch of signal that may be mostly blockade."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from poreloop.dsp.means import means_of
from poreloop.engine.detector.frames import FRAME
from poreloop.engine.detector.open_level import FRAME_SCALE, NOISE_MEMORY, RESOLUTION, WIDTHS
from poreloop.engine.detector.tuning import T
from poreloop.records import Samples

_MOST_POINTS = 4096
_CELL = FRAME // 2
_LARGEST_STEP = 0.15  # of the current; a larger least step is a noiseless event's, and no converter's
_STILL_RISING = 1.35  # differences grow by more than this with each doubling of a lag that the filter smooths over


def is_near(size_pa: float, known_pa: float) -> bool:
    """Whether a current is one that was seen before."""
    return abs(size_pa - known_pa) < T.known_doubt * known_pa


def is_doubled(size_pa: float, single_pa: float) -> bool:
    return T.gain_step * single_pa < size_pa < T.most_second_pore * single_pa


class Level(NamedTuple):
    """An open pore. Currents are sizes: their sign is `polarity`."""

    polarity: float
    pa: float
    variances: np.ndarray  # of means over each of WIDTHS
    roughness: float  # variance within a frame
    step_pa: float  # of the converter; 0 where it cannot be told
    measurements: int  # how many frames' worth the variances are

    @property
    def noise_pa(self) -> float:
        return float(self.variances[0]) ** 0.5

    def scaled(self, factor: float) -> "Level":
        square = factor * factor
        return self._replace(
            pa=self.pa * factor,
            variances=self.variances * square,
            roughness=self.roughness * square,
            step_pa=self.step_pa * factor,
        )


class LevelFit(NamedTuple):
    level: Level
    share: float  # of the samples that are at the level
    rest_pa: float  # median of the others
    independent: float  # samples of noise in the stretch

    @property
    def may_be_a_molecule(self) -> bool:
        """Whether this could be the top one of a blockade's own levels, so that the open pore is yet to be seen."""
        return self.share < T.resting_share and T.sub_level_ratio * self.level.pa < self.rest_pa < self.level.pa


def middle(values: np.ndarray) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def before_reversal(pa: Samples) -> tuple[float, int]:
    """The current's sign, and for how many samples it keeps that sign."""
    means = means_of(pa, _CELL)
    polarity = math.copysign(1.0, means.mean())
    reversals = np.flatnonzero(polarity * means < -T.mirrored_share * abs(middle(means)))
    return polarity, max(0, int(reversals[0]) - 1) * _CELL if len(reversals) else len(pa)


def fit_level(pa: Samples, polarity: float, direction: int) -> LevelFit:
    """The outermost level at which the current rests: the highest where events lower it, and the reverse.

    With events in both directions (`direction` 0) it is the level around the median.
    """
    side = direction or 1
    heights = pa * np.float32(polarity * side)
    values = np.sort(heights[:: len(heights) // _MOST_POINTS + 1]).astype(np.float64)
    steps = np.abs(np.diff(heights[:_MOST_POINTS]))
    step_pa = _converter_step(steps, max(-values[0], values[-1]))
    correlated, slow_noise = _oversampling(heights)
    independent = len(pa) / correlated
    slow_noise *= 1 + 2 / math.sqrt(independent)
    measurements = min(len(pa) // 256, 32) + 4
    if clipped := _clipped_level(values):
        level, noise = clipped
    else:
        least_width = max(float(steps.mean()), 1.4 * slow_noise)
        level, noise = _outer_mode(_spread_ties(values, step_pa), T.top_quantile if direction else 0.5, least_width)
    variances = np.full(len(WIDTHS), noise**2)  # until measured, no gain from averaging is taken on trust
    if clipped:
        measurements = NOISE_MEMORY  # the next frames would tell less
    else:
        for scale in range(1, FRAME_SCALE + 1):
            beyond = means_of(heights[: _MOST_POINTS * WIDTHS[scale]], WIDTHS[scale]) - level
            beyond = beyond[(beyond > 0) & (beyond < T.stray_sd * noise)]
            if len(beyond) >= 16:
                measured = np.square(beyond).mean() * (1 + 3 / len(beyond) ** 0.5)
                variances[scale:] = min(max(measured, noise**2 / WIDTHS[scale]), variances[scale])
    frames = heights[: min(len(heights) // FRAME, 512) * FRAME].reshape(-1, FRAME)
    frames = frames[np.abs(frames - level).max(axis=1, initial=0) < T.stray_sd * noise]
    roughness = max(float(frames.var(axis=1).mean()), 1e-4 * noise**2) if len(frames) and not clipped else noise**2
    first, stop = np.searchsorted(values, (level - 3 * noise, level + 3 * noise))
    found = Level(polarity, side * level, variances, roughness, step_pa, measurements)
    return LevelFit(found, (stop - first) / len(values), side * float(values[first // 2]), independent)


def _oversampling(pa: Samples) -> tuple[int, float]:
    """Over how many samples the noise is correlated, and its size; or 1 and 0 if that is within a few frames."""
    cells = means_of(pa[: 64 * _MOST_POINTS], _CELL)
    lag, apart = 1, 0.0
    while 4 * lag < len(cells):
        wider = middle(np.abs(cells[lag :: lag // 4 + 1] - cells[: -lag : lag // 4 + 1]))
        if wider <= _STILL_RISING * apart:
            break
        lag, apart = 2 * lag, wider
    return (lag * _CELL // 2, apart / 0.85) if lag >= 16 else (1, 0.0)  # 0.95 for samples that are fully independent


def _clipped_level(values: np.ndarray) -> tuple[float, float] | None:
    """If sorted values pile up at their top, as at a rail: their level, and the noise that they had before clipping."""
    top = float(values[-1])
    first_near, first_top = values.searchsorted((top - _LARGEST_STEP * abs(top), top))
    under, tied = top - values[first_near:first_top], len(values) - first_top
    if tied < len(values) / 100 or len(under) < 8 or under[-1] > middle(under) / 2:
        return None
    free = len(under) / (len(under) + tied)
    rail_sds = NormalDist().inv_cdf(free)
    noise = middle(under) / (rail_sds - NormalDist().inv_cdf(free / 2))
    return top - max(rail_sds, 0.0) * noise, noise


def _converter_step(steps: np.ndarray, largest_pa: float) -> float:
    moves = steps[steps > 0]
    return float(moves.min()) if len(moves) and moves.min() < _LARGEST_STEP * largest_pa else 0.0


def _spread_ties(values: np.ndarray, step_pa: float) -> np.ndarray:
    """Spread sorted values over the converter's step, or each step of a coarse one would pass for a level."""
    if step_pa < 1e-3 * values[-1] - 1e-3 * values[0]:  # for speed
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
    floor = max(RESOLUTION * abs(level), 1e-18)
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
        if abs(moved) < 0.005 * width and abs(width - before) < 0.005 * width:  # for speed
            break
    return level + float(centre), float(width)
