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


def frames_of(fraction: Samples, rate_hz: float, frame_hz: float) -> np.ndarray:
    """The means of a signal's whole frames, each 1 / `frame_hz` long."""
    step = rate_hz / frame_hz
    means = np.empty(int(len(fraction) / step + _ROUNDING), np.float32)
    fill_frames(np.ascontiguousarray(fraction, np.float32), step, means)
    return means


@kernel(fastmath=True)
def fill_frames(samples: Samples, step: float, means: np.ndarray) -> None:
    """Average each `step` samples. Edges round to whole samples without drifting; a step under 1 repeats samples."""
    for frame in range(len(means)):
        start = min(int(frame * step + _ROUNDING), len(samples) - 1)
        piece = samples[start : max(int((frame + 1) * step + _ROUNDING), start + 1)]
        total = np.float32(0.0)
        for index in range(len(piece)):
            total += piece[index]
        means[frame] = total / len(piece)
