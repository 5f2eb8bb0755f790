"""Following a change of depth that all molecules of a run share.

A zero offset b turns an open current I into I + b, and leaves each blockade as many picoamps deep. So it scales every
depth, as a share of the open current, by one factor.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from poreloop.models.early.kernels import misfits_by_scale
from poreloop.models.early.model import Model
from poreloop.records import Samples

MOST_CHANGE = 0.06  # further off, an offset could not be told from a sample of another species

_LOG_SCALES = np.arange(-18, 19) * (MOST_CHANGE / 18)
_SCALES = np.exp(_LOG_SCALES)
_MEMORY, _ENOUGH = 24, 6  # molecules
MOST_FRAMES = 800  # of one molecule
# A molecule supports a scale if its squared misfit there, and 1 more for each percent of change, is under this.
_STRANGE = 16.0
_DOUBT = 100 * np.abs(_LOG_SCALES)
_LEAST_SUPPORT = 1.4  # in log likelihood a molecule; a known one gives about 4
_WORTH_A_CHANGE, _WORTH_A_DRIFT = 0.5, 0.15  # the same


class _Measured(NamedTuple):
    log_open: float
    frames: int
    misfits: np.ndarray  # for each scale


class DepthScale:
    """The factor that brings the depths of this run to those of training."""

    def __init__(self) -> None:
        self.settled = False
        self._recent: deque[_Measured] = deque(maxlen=_MEMORY)
        self._log_factor = self._log_open = 0.0
        self._drifts = False  # whether a change of the open current is one of the offset, and not of the pore

    @property
    def usual_factor(self) -> float:
        """At the latest open current."""
        return math.exp(self._log_factor)

    def factor(self, open_pa: float) -> float:
        change = self._log_factor + self._drifts * (_log_size(open_pa) - self._log_open)
        return math.exp(min(max(change, -MOST_CHANGE), MOST_CHANGE))

    def learn(self, model: Model, frames: Samples, noise: float, open_pa: float) -> None:
        """From one molecule's frames, as they were recorded."""
        framing, stages = model.framing, model.stages
        if not len(inside := frames[framing.settle :][:MOST_FRAMES]):
            return
        self._log_open = _log_size(open_pa)
        latest = misfits_by_scale(inside, _SCALES, framing.levels, noise, stages.rates, stages.offsets)
        self._recent.append(_Measured(self._log_open, len(inside), latest))
        moved = [np.interp(_LOG_SCALES + then - self._log_open, _LOG_SCALES, each) for then, _, each in self._recent]
        steady, drifting = self._support([each.misfits for each in self._recent]), self._support(moved)
        # The evidence for a drift is weak where it turns, so the view is kept until the other is clearly better.
        if abs(gain := drifting.max() - steady.max()) > _WORTH_A_DRIFT:
            self._drifts = bool(gain > 0)
        support = drifting if self._drifts else steady
        supported = bool(support.max() >= _LEAST_SUPPORT)
        self._drifts &= supported
        changed = supported and (self._drifts or support.max() - support[len(support) // 2] > _WORTH_A_CHANGE)
        self._log_factor = float(_LOG_SCALES[support.argmax()]) if changed else 0.0
        self.settled = supported and len(self._recent) >= _ENOUGH

    def _support(self, misfits: list[np.ndarray]) -> np.ndarray:
        """For each scale, the molecules' mean log likelihood against being strangers. A brief look fits anything."""
        weights = np.array([each.frames for each in self._recent])
        return weights @ np.logaddexp(0, (_STRANGE - _DOUBT - np.array(misfits)) / 2) / weights.sum()


def _log_size(open_pa: float) -> float:
    return math.log(abs(open_pa)) if 0 < abs(open_pa) < math.inf else 0.0
