"""Currents that no pore can give, and that therefore tell of a change of voltage."""

from poreloop.engine.detector.frames import depth_at, frame_depths
from poreloop.engine.detector.noise import blocked_noise_ratio
from poreloop.engine.detector.state import (
    BLOCKED,
    CLEAR,
    EXCURSION,
    FRAME,
    FRAME_SCALE,
    REACH,
    State,
    bare_kernel,
    inlined_kernel,
)
from poreloop.records import Samples


@bare_kernel
def possible_sizes(s: State) -> tuple[float, float]:
    """The sizes of current below and above which no pore can take it, so that the voltage must have changed."""
    margin = CLEAR * s.noise[0] * blocked_noise_ratio(s)
    low_rail, high_rail = (s.low_rail, s.high_rail) if s.polarity > 0 else (-s.high_rail, -s.low_rail)
    most = (2.5 if s.direction > 0 else 20.0) * s.open + margin
    # Rounding must not let a clipped sample pass.
    return max(-max(0.15 * s.open, margin), low_rail + 1e-5 * s.open), min(most, high_rail * (1 - 1e-5))


@inlined_kernel
def _reversed_mean(s: State) -> float:
    """The mean size of a frame below which the current has reversed, though noise hides that in single samples."""
    return -max(0.3 * s.open, CLEAR * s.noise[FRAME_SCALE])


@bare_kernel
def is_excursion(s: State, ring: Samples, first: int) -> bool:
    least, most, mean, _ = frame_depths(s, ring, first, 0.0, -1.0)
    low, high = possible_sizes(s)
    return least <= low or most >= high or mean < _reversed_mean(s)


@bare_kernel
def find_excursion(s: State, ring: Samples, first: int) -> int:
    """Leave in `review_at` the first impossible sample of a frame, and in `entered` the foot of the edge to it."""
    low, high = possible_sizes(s)
    crossing, sign = -1, 1.0
    for sample in range(first + FRAME - 1, first - 1, -1):
        size = s.open - depth_at(s, ring, sample, 1.0)
        if size <= low or size >= high or size < _reversed_mean(s):
            crossing, sign = sample, 1.0 if size < s.open else -1.0
    foot = crossing = max(crossing, first)
    top = reached = depth_at(s, ring, crossing, sign)
    stride = max(1.5 * s.noise[0] * blocked_noise_ratio(s), 0.005 * s.open)
    earliest = s.start if s.mode == BLOCKED else s.open_from
    for sample in range(crossing - 1, max(earliest, crossing - REACH) - 1, -1):
        depth = depth_at(s, ring, sample, sign)
        if depth < reached - stride:
            foot, reached = sample, depth
        elif foot - sample > max(3, crossing - foot) and top - reached > 0.14 * s.open:
            break
    s.review_at, s.entered = crossing, min(foot + 1, crossing)
    return EXCURSION
