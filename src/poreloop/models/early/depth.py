"""Following a change of depth that all molecules of a run share.

A zero offset b turns an open current I into I + b, and leaves each blockade as many picoamps deep. So it scales every
depth, as a share of the open current, by one factor.
"""

import math
from itertools import product

import numpy as np

from poreloop.models.early.kernels import misfits_by_scale
from poreloop.models.early.model import Model
from poreloop.records import Samples

MOST_CHANGE = 0.06  # further off, an offset could not be told from a sample of another species

_STEP = MOST_CHANGE / 18
_LOG_SCALES = np.arange(-18, 19) * _STEP
_SCALES = np.exp(_LOG_SCALES)
_MEMORY, _ENOUGH = 24, 6  # molecules
_FADING = 0.95  # of a molecule's weight, with each later one
MOST_FRAMES = 800  # of one molecule
# A molecule supports a scale if its squared misfit there, and 1 more for each percent of change, is under this.
_STRANGE = 16.0
_DOUBT = 100 * np.abs(_LOG_SCALES)
_LEAST_SUPPORT = 1.4  # in log likelihood a molecule; a known one gives about 4
_WORTH_A_CHANGE = 0.5  # the same
# The ways in which the factor may be moving: with so much of each change of the open current, and so much a molecule.
_FOLLOWS, _TRENDS = np.array(list(product((0, 0.5, 1), (0, -0.001, 0.001, -0.002, 0.002)))).T
_UNLIKELY = 1.0 * _FOLLOWS + 1500 * np.abs(_TRENDS)  # each way's log odds against


class DepthScale:
    """The factor that brings the depths of this run to those of training."""

    def __init__(self) -> None:
        self.settled = False
        self._count = 0
        # Of the recent molecules, latest first. Supports have a 0 at either end, for scales past the limit.
        self._log_opens, self._frames = np.zeros((2, _MEMORY))
        self._supports = np.zeros((_MEMORY, len(_SCALES) + 2))
        self._log_factor = self._follows = 0.0

    @property
    def usual_factor(self) -> float:
        """At the latest open current."""
        return math.exp(self._log_factor)

    def factor(self, open_pa: float) -> float:
        change = self._log_factor + self._follows * (_log_size(open_pa) - float(self._log_opens[0]))
        return math.exp(min(max(change, -MOST_CHANGE), MOST_CHANGE))

    def learn(self, model: Model, frames: Samples, noise: float, open_pa: float) -> None:
        """From one molecule's frames, as they were recorded."""
        framing, stages = model.framing, model.stages
        if not len(inside := frames[framing.settle :][:MOST_FRAMES]):
            return
        misfits = misfits_by_scale(inside, _SCALES, framing.levels, noise, stages.rates, stages.offsets)
        for recent in (self._log_opens, self._frames, self._supports):
            recent[1:] = recent[:-1]
        self._log_opens[0], self._frames[0], self._count = _log_size(open_pa), len(inside), self._count + 1
        self._supports[0, 1:-1] = np.logaddexp(0, (_STRANGE - _DOUBT - misfits) / 2)

        ages = np.arange(_MEMORY)
        then = _FOLLOWS[:, None] * (self._log_opens - self._log_opens[0]) - _TRENDS[:, None] * ages
        places = np.clip(np.rint(then / _STEP).astype(int)[..., None] + np.arange(len(_SCALES)), -1, len(_SCALES)) + 1
        weights = self._frames * _FADING**ages  # a brief look fits anything
        support = weights @ self._supports[ages[:, None], places] / weights.sum()  # way × scale
        molecules = max(weights.sum() ** 2 / (weights @ weights), _ENOUGH)  # fewer would pull the mean towards 1
        scores = support * molecules / 2 - _UNLIKELY[:, None]
        chances = np.exp(scores - scores.max())
        chances /= chances.sum()
        best = float((chances * support).sum())
        changed = best >= _LEAST_SUPPORT and best - support[0, len(_SCALES) // 2] > _WORTH_A_CHANGE
        self._log_factor = float(chances.sum(0) @ _LOG_SCALES + chances.sum(1) @ _TRENDS) if changed else 0.0
        self._follows = float(chances.sum(1) @ _FOLLOWS) if changed else 0.0
        self.settled = best >= _LEAST_SUPPORT and self._count >= _ENOUGH


def _log_size(open_pa: float) -> float:
    return math.log(abs(open_pa)) if 0 < abs(open_pa) < math.inf else 0.0
