"""Finding the sample at which an event starts or ends."""

import math

from poreloop.engine.detector.frames import depth_at, total_depth
from poreloop.engine.detector.noise import threshold
from poreloop.engine.detector.state import CLEAR, FRAME, FRAME_SCALE, MID_SCALE, WIDTHS, State, bare_kernel
from poreloop.records import Samples


@bare_kernel
def strongest(s: State, ring: Samples, first: int, stop: int, sign: float) -> tuple[int, int]:
    """The width at which an event shows best, and the sample at which it first does; -1 for none."""
    best, best_scale, best_sample = 0.0, -1, -1
    for scale in range(MID_SCALE):
        width, needed = WIDTHS[scale], threshold(s, scale)
        total = total_depth(s, ring, max(first - width, s.open_from), first, sign)
        deepest, crossing = needed * width, -1
        for sample in range(first, stop):
            total += depth_at(s, ring, sample, sign)
            if sample - width >= s.open_from:
                total -= depth_at(s, ring, sample - width, sign)
            if total > deepest:
                deepest = total
                crossing = sample if crossing < 0 else crossing
        clearness = deepest / width / s.noise[scale]
        if crossing >= 0 and clearness > best:
            best, best_scale, best_sample = clearness, scale, crossing
            if clearness > CLEAR + 2:
                break
    return best_scale, best_sample


@bare_kernel
def find_edge(
    s: State, ring: Samples, outer: int, first: int, inner: int, scale: int, sign: float, enough: float
) -> tuple[int, int, float, bool]:
    """Walk from `first` into an event until it gets no deeper, then back out to the half-way crossing.

    `outer` and `inner` are the last samples that may be used on the open side and inside. A depth under `enough` is
    not yet the event. Returns its outermost sample, the edge's inner end, the depth there, and whether it levelled off.
    """
    step = 1 if inner > outer else -1
    width = WIDTHS[scale]
    correlated = int(FRAME / 2 * s.variance[FRAME_SCALE] / s.variance[0])
    total = 0.0
    for back in range(1, min(width, (first - outer) * step) + 1):
        total += depth_at(s, ring, first - back * step, sign)
    peak, marked, since_sum = -math.inf, 0.0, 0.0
    peak_at = began = grew = first
    levelled, walked = False, 0
    for sample in range(first, inner + step, step):
        depth = depth_at(s, ring, sample, sign)
        total += depth
        if (sample - outer) * step >= width:
            total -= depth_at(s, ring, sample - width * step, sign)
        if total > peak * width:
            peak, peak_at = total / width, sample
        if marked < enough or peak > 1.1 * marked:
            began = sample if marked < enough else began
            marked, grew, since_sum, walked = peak, sample, 0.0, 0
        since_sum += depth
        walked += 1
        if walked > max(2, width, (grew - began) * step) + min(correlated, FRAME):
            levelled = True
            break
    # The peak is too deep by its noise; the mean is too shallow if the event was over before the walk was.
    level = max(since_sum / max(walked, 1), peak - s.noise[scale], peak / 2)
    edge, best, total = peak_at, -math.inf, 0.0
    for sample in range(peak_at, outer - step, -step):
        total += depth_at(s, ring, sample, sign) - level / 2
        if total > best:
            best, edge = total, sample
        elif total < best - level * (2 * width + correlated + 2):
            break
    return edge, grew, level, levelled


@bare_kernel
def find_return(s: State, ring: Samples, first: int, near: float) -> int:
    """The first sample of a frame at which the averaged depth is under `near`, or -1."""
    width = WIDTHS[s.scale]
    total = total_depth(s, ring, max(first - width, s.start), first, s.sign)
    for sample in range(first, first + FRAME):
        total += depth_at(s, ring, sample, s.sign)
        if sample - width >= s.start:
            total -= depth_at(s, ring, sample - width, s.sign)
        if total < near * width and sample - s.start >= width:
            return sample
    return -1
