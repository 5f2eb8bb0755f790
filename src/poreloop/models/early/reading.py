"""From samples to a tally, the same in training as in the loop."""

import math
from typing import Any, NamedTuple

import numpy as np

from poreloop.dsp.resample import frames_of, resample, samples_needed
from poreloop.models.dwell.levels import follow_levels
from poreloop.models.early.kernels import add_frames, empty_tally, plain_features
from poreloop.records import Samples

WILDEST = 10.0  # times the open current; a fraction past it, or not a number, is a fault and no blockade


class Framing(NamedTuple):
    """How a model sees a signal."""

    rate_hz: float
    width: int  # samples to a frame
    settle: int  # frames at either end of a blockade that hold its edge
    frame_noise: float  # of the training blockades
    open_noise: float  # of their open pore; 0 if unknown
    levels: np.ndarray
    open_pa: float = 0.0  # the size of their open current; 0 if unknown

    @property
    def frame_s(self) -> float:
        return self.width / self.rate_hz

    def frames(self, fraction: Samples, rate_hz: float, *, entire: bool = False) -> Samples:
        """An `entire` blockade that is shorter than a frame makes one all the same."""
        samples = resample(fraction, rate_hz, self.rate_hz)
        width = min(self.width, max(len(samples), 1)) if entire else self.width
        frames = frames_of(np.ascontiguousarray(samples, np.float32), width)
        return np.fmin(np.fmax(frames, -WILDEST, out=frames), WILDEST, out=frames)

    def samples(self, frames: int, rate_hz: float) -> int:
        return samples_needed(frames * self.width, rate_hz, self.rate_hz)

    def noise(self, open_noise: Any) -> Any:
        """The noise of a frame, for one open pore's or an array. It is a share of the open current."""
        known = (open_noise > 0) & (open_noise < math.inf) & (self.open_noise > 0)
        ratio = np.where(known, open_noise / (self.open_noise or 1.0), 1.0)
        return self.frame_noise * np.minimum(np.maximum(ratio, 0.25), 4.0)


class Reading:
    """One molecule's tally as its frames arrive."""

    def __init__(self, framing: Framing, open_noise: float) -> None:
        self.noise = float(framing.noise(open_noise))
        # Plain features scatter as much more as the signal is noisier than in training.
        self.noisier = max(self.noise / framing.frame_noise, 1.0)
        self.tally = empty_tally(len(framing.levels))
        self.frames = 0
        self._framing = framing
        self._costs = np.zeros(len(framing.levels))

    def add(self, frames: Samples) -> None:
        unsettled = max(self._framing.settle - self.frames, 0)
        self._count(frames[unsettled:])
        self.frames += len(frames)

    def add_last(self, frames: Samples, whole: bool) -> None:
        """Add what was left at the blockade's end. One that is all edge gives its middle frame."""
        settle = self._framing.settle
        inside = frames[max(settle - self.frames, 0) : max(len(frames) - settle * whole, 0)]
        self._count(inside if self.frames or len(inside) else frames[len(frames) // 2 :][:1])
        self.frames += len(frames)

    def features(self) -> np.ndarray:
        return plain_features(self.tally, self.noise, self._framing.frame_noise)

    def _count(self, frames: Samples) -> None:
        levels = self._framing.levels
        add_frames(self.tally, frames, follow_levels(frames, levels, self.noise, self._costs), levels, self.noise)
