"""The open pore's noise, and the thresholds that follow from it."""

import math

import numpy as np

from poreloop.engine.detector.frames import frame_depths
from poreloop.engine.detector.state import (
    FRAME,
    FRAME_SCALE,
    MID_SCALE,
    SLOW_SCALE,
    WIDTHS,
    State,
    bare_kernel,
    inlined_kernel,
)
from poreloop.records import Samples

LESSON_EVERY = 16 * FRAME  # samples of open pore from one frame whose noise is measured to the next
FIRST_LESSONS = 256  # these come sooner
FAINT_MEMORY_S = 5.0


@inlined_kernel
def slack(s: State) -> float:
    return max(0.0, s.open - s.settled)


@bare_kernel
def threshold(s: State, scale: int) -> float:
    """The depth that makes an event."""
    return max(s.sigmas[scale] * s.noise[scale], s.least_depth) + slack(s)


@bare_kernel
def set_thresholds(s: State) -> None:
    """Put the thresholds where noise crosses them once in some minutes, plus once for each 55 faint events.

    Where many true events lie near the threshold, a crossing is likelier to be one of them than noise.
    """
    s.faint_hz *= math.exp(-max(0, s.cursor - s.faint_at) / (FAINT_MEMORY_S * s.second))
    s.faint_at = s.cursor
    # A real pore's wander comes in jumps, far larger than its rms suggests.
    jumps = min(12 * math.sqrt(max(s.wander, 0.0)) * s.open, 4 * s.noise[0])
    s.least_depth = max(s.min_depth * s.open, jumps, 1.5 * s.step_pa)
    false_hz = 1 / 220 + s.faint_hz / 55
    correlated = FRAME * s.variance[FRAME_SCALE] / s.variance[0]
    for scale in range(len(WIDTHS)):
        # Rice's formula. Wide means earn no discount, since their noise is the least well known.
        tries_hz = 0.6 * s.second / min(max(correlated, WIDTHS[scale]), 10.0)
        s.sigmas[scale] = max(math.sqrt(2 * math.log(max(tries_hz / false_hz, 1.0))), 4.5)


@bare_kernel
def blocked_noise_ratio(s: State) -> float:
    return math.sqrt(max(1.0, s.blocked_roughness / s.roughness))


@bare_kernel
def scale_within(samples: int) -> int:
    scale = 0
    while scale < SLOW_SCALE and WIDTHS[scale + 1] <= samples:
        scale += 1
    return scale


@bare_kernel
def noise_over(s: State, samples: int) -> float:
    """The noise of a mean of so many samples, by a power law between the two nearest widths."""
    scale = min(scale_within(samples), SLOW_SCALE - 1)
    share = math.log(max(samples, 1) / WIDTHS[scale]) / math.log(WIDTHS[scale + 1] / WIDTHS[scale])
    return s.noise[scale] * (s.noise[scale + 1] / s.noise[scale]) ** min(share, 1.0)


@bare_kernel
def learn_noise(s: State, ring: Samples, first: int, mean: float, steady: bool) -> None:
    _, _, _, square = frame_depths(s, ring, first, s.open, 1.0)
    fours = sixteens = 0.0
    for half in range(first, first + FRAME, 16):
        sixteen = 0.0
        for cell in range(half, half + 16, 4):
            at = np.uint64(cell & s.mask)
            four = ring[at] + ring[at + np.uint64(1)] + (ring[at + np.uint64(2)] + ring[at + np.uint64(3)])
            depth = s.open - s.polarity * four / 4
            fours += depth * depth / (FRAME // 4)
            sixteen += depth / 4
        sixteens += sixteen * sixteen / (FRAME // 16)
    apart = 2 * FRAME if s.lessons < FIRST_LESSONS else LESSON_EVERY
    haste = max(0.4 / s.memory, s.short_tail / max(first - s.unsure_since, 1))
    s.settled = min(s.open, s.settled + (s.open - s.settled) * min(0.5, apart * haste))
    s.lessons += 1
    if s.lessons & 31 == 0:
        set_thresholds(s)
    gain = 1 / min(s.lessons, 1024)
    s.roughness += gain * (min(square - mean * mean, 10 * s.roughness) - s.roughness)
    least = (1e-5 * s.open) ** 2
    s.roughness = max(s.roughness, least)
    if steady:
        s.wander_lessons += 1
        excess = (min(s.slow * s.slow, 12 * s.variance[SLOW_SCALE]) - mean * mean / 12) / (s.open * s.open)
        s.wander += (excess - s.wander) / min(64 + s.wander_lessons, 2048)
    squares = (square, fours, sixteens, mean * mean, s.mid * s.mid, s.slow * s.slow)
    for scale in range(len(WIDTHS) if steady else MID_SCALE):
        if scale == MID_SCALE:
            gain = 1 / min(s.lessons, 2048)
        # The cap keeps events that were too small to find from raising the threshold.
        variance = s.variance[scale]
        s.variance[scale] = max(least, variance + gain * (min(squares[scale], 12 * variance) - variance))
        s.noise[scale] = math.sqrt(s.variance[scale])
