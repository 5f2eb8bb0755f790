"""Finding the sample at which an event starts or ends."""

import math

from poreloop.engine.detector.frames import FRAME, Record, bare_kernel
from poreloop.engine.detector.open_level import (
    MID_SCALE,
    WIDTHS,
    correlated_samples,
    depth_at,
    noise_over,
    threshold,
    total_depth,
)
from poreloop.engine.detector.tuning import T
from poreloop.records import Samples


@bare_kernel
def strongest(
    p: Record, ring: Samples, outer: int, first: int, stop: int, sign: float, least: float
) -> tuple[int, int]:
    """The width at which an event shows best, and the sample at which it first does; -1 for none.

    No sample before `outer` is used, and no depth under `least` counts.
    """
    best, best_scale, best_sample = 0.0, -1, -1
    for scale in range(MID_SCALE):
        width = WIDTHS[scale]
        total = total_depth(p, ring, max(first - width, outer), first, sign)
        deepest, crossing = max(threshold(p, scale, first), least) * width, -1
        for sample in range(first, stop):
            total += depth_at(p, ring, sample, sign)
            if sample - width >= outer:
                total -= depth_at(p, ring, sample - width, sign)
            if total > deepest:
                deepest = total
                crossing = sample if crossing < 0 else crossing
        clearness = deepest / width / p.noise[scale]
        if crossing >= 0 and clearness > best:
            best, best_scale, best_sample = clearness, scale, crossing
            if clearness > T.clear_sd + T.return_sd:
                break
    return best_scale, best_sample


@bare_kernel
def find_edge(
    p: Record, ring: Samples, outer: int, first: int, inner: int, scale: int, sign: float, enough: float
) -> tuple[int, int, float, bool]:
    """Walk from `first` into an event until it gets no deeper, then back out to the half-way crossing.

    `outer` and `inner` are the last samples that may be used on the open side and inside. A depth under `enough` is
    not yet the event. Returns its outermost sample, the edge's inner end, the depth there, and whether it levelled off.
    """
    step = 1 if inner > outer else -1
    width = WIDTHS[scale]
    correlated = int(correlated_samples(p) / 2)
    total = 0.0
    for back in range(1, min(width, (first - outer) * step) + 1):
        total += depth_at(p, ring, first - back * step, sign)
    peak, marked, since_sum = -math.inf, 0.0, 0.0
    peak_at = began = grew = first
    levelled, walked = False, 0
    for sample in range(first, inner + step, step):
        depth = depth_at(p, ring, sample, sign)
        total += depth
        if (sample - outer) * step >= width:
            total -= depth_at(p, ring, sample - width * step, sign)
        if total > peak * width:
            peak, peak_at = total / width, sample
        if marked < enough or peak > T.levelled_growth * marked:
            began = sample if marked < enough else began
            marked, grew, since_sum, walked = peak, sample, 0.0, 0
        since_sum += depth
        walked += 1
        if walked > max(2, width, (grew - began) * step) + min(correlated, FRAME):
            levelled = True
            break
    # The peak is too deep by its noise; the mean is too shallow if the event was over before the walk was.
    level = max(since_sum / max(walked, 1), peak - p.noise[scale], peak / 2)
    edge, best, total = peak_at, -math.inf, 0.0
    for sample in range(peak_at, outer - step, -step):
        total += depth_at(p, ring, sample, sign) - level / 2
        if total > best:
            best, edge = total, sample
        elif total < best - level * (2 * width + correlated + 2):
            break
    return edge, grew, level, levelled


@bare_kernel
def find_return(p: Record, ring: Samples, outer: int, first: int, scale: int, sign: float, near: float) -> int:
    """The first sample of a frame at which the depth, averaged over none before `outer`, is under `near`; or -1."""
    width = WIDTHS[scale]
    total = total_depth(p, ring, max(first - width, outer), first, sign)
    for sample in range(first, first + FRAME):
        total += depth_at(p, ring, sample, sign)
        if sample - width >= outer:
            total -= depth_at(p, ring, sample - width, sign)
        if total < near * width and sample - outer >= width:
            return sample
    return -1


@bare_kernel
def _mean_inward(p: Record, ring: Samples, edge: int, step: float, first: int, stop: int, sign: float) -> float:
    """The mean depth from `first` to `stop` samples inside an edge."""
    low = edge + first if step > 0 else edge - stop
    return total_depth(p, ring, low, low + stop - first, sign) / max(stop - first, 1)


@bare_kernel
def foot_length(p: Record, ring: Samples, edge: int, step: float, inside: int, outside: int, sign: float) -> int:
    """How far it is from an edge to half of the pulse's height, if the edge lies on a sloping foot; else 0.

    The event lies in the direction `step`. So many samples may be read `inside` and `outside`.
    """
    width = min(max(inside // 16, 1), FRAME // 2)
    peak = 0.0
    for first in range(0, inside - width + 1, width):
        peak = max(peak, _mean_inward(p, ring, edge, step, first, first + width, sign))
    length = 0
    for stride in (width, 1):
        for length in range(max(length - width, 0), inside - width + 1, stride):  # noqa: B020
            if _mean_inward(p, ring, edge, step, length, length + stride, sign) >= peak / 2:
                break
    quarter = length // 4
    if quarter < 2 or peak < T.very_clear_sd * noise_over(p, width):
        return 0
    # A level begins with a step. That shows either over a few samples or, if it is faint, over a quarter of it.
    near = min(quarter, FRAME)
    level = _mean_inward(p, ring, edge, step, 0, near, sign)
    rise = level - _mean_inward(p, ring, edge, step, -min(near, outside), 0, sign)
    if rise > max(T.step_of_level * level, T.resolved_gap_sd * noise_over(p, near)):
        return 0
    rise = _mean_inward(p, ring, edge, step, 0, quarter, sign)
    rise -= _mean_inward(p, ring, edge, step, -min(quarter, outside), 0, sign)
    level = _mean_inward(p, ring, edge, step, 2 * quarter, 3 * quarter, sign)
    return 0 if rise > T.step_of_level * level else length
