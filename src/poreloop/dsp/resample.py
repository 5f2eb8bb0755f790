"""Bringing a signal to a model's rate."""

import math

import numpy as np

from poreloop.compiled import kernel
from poreloop.records import Samples

_ROUNDING = 1e-9  # so that a ratio of rates that is whole on paper stays whole


def resample(fraction: Samples, rate_hz: float, to_hz: float) -> Samples:
    """What a converter at `to_hz` would have recorded behind the same filter.

    Samples are picked, not averaged or interpolated: either would change the noise, which models learn.
    """
    if rate_hz == to_hz:
        return fraction
    step = rate_hz / to_hz
    if step.is_integer():
        return np.ascontiguousarray(fraction[:: int(step)])
    picks = (np.arange(math.ceil(len(fraction) / step) + 1) * step + _ROUNDING).astype(np.intp)
    return fraction[picks[picks < len(fraction)]]


def samples_needed(count: int, rate_hz: float, to_hz: float) -> int:
    """How many samples at `rate_hz` span `count` samples at `to_hz`. `resample` gives at least `count` from them."""
    return math.ceil(count * rate_hz / to_hz - _ROUNDING)


@kernel(fastmath=True)
def frames_of(samples: Samples, width: int) -> Samples:
    """The mean of each `width` samples, without the samples that are left over."""
    means = np.empty(len(samples) // width, np.float32)
    for frame in range(len(means)):
        piece = samples[frame * width : (frame + 1) * width]
        total = np.float32(0.0)
        for index in range(len(piece)):
            total += piece[index]
        means[frame] = total / width
    return means
