"""Following a change of depth that all molecules of a run share.

A zero offset b turns an open current I into I + b, and leaves each blockade as many picoamps deep. So it scales every
depth, as a share of the open current, by one factor. Another pore does much the same.
"""

import math
from itertools import product
from typing import Any

import numpy as np

from poreloop.dsp.resample import frames_of
from poreloop.models.early.kernels import SCALES_A_PATH, misfits_by_scale
from poreloop.models.early.model import Model
from poreloop.records import Samples

LONG_FRAMES = 1200  # of one molecule: enough for its rates to tell a shifted class from another class

_STEP = 0.01 / SCALES_A_PATH
_LOG_SCALES = np.arange(-136, 137) * _STEP
_SCALES, _UNCHANGED = np.exp(_LOG_SCALES), len(_LOG_SCALES) // 2
# A single level fits some class at some scale, and so does a brief look. Neither can show a change of more than this.
_NEAR = 0.06
_AROUND = 13  # steps on either side of the factor, in which an ordinary look is tried
_CHECKS = 3  # more long looks, after the open current or the factor has jumped
_AS_THE_OPEN_CURRENT = 0.015  # a scale this near to the open current's change since training is that of an offset
_TWO_LEVELS = 0.04  # the least gap, beyond the noise, as a share of the open current
_MEMORY, _ENOUGH = 24, 6  # molecules
_FADING = 0.95 ** np.arange(_MEMORY)  # of a molecule's weight, by its age
# A molecule supports a scale if its squared misfit there, with the scale's doubt added, is under this.
_STRANGE = 16.0
_DOUBT = 3 * np.tanh(33 * np.abs(_LOG_SCALES))
_FAR_DOUBT = 15.0  # more, by how far it lies from both no change and the open current's change
_LEAST_SUPPORT = 1.4  # in log likelihood a molecule; a known one gives about 4
_WORTH_A_CHANGE = 0.5  # the same
_OPEN_MOVED, _SECOND_PORE = 0.03, 0.3  # changes of the open current
# The ways in which the factor may be moving: with so much of each change of the open current, and so much a molecule.
_FOLLOWS, _TRENDS = np.array(list(product((0, 0.5, 1), (0, -0.001, 0.001, -0.002, 0.002)))).T
_UNLIKELY = 1.0 * _FOLLOWS + 1500 * np.abs(_TRENDS)  # each way's log odds against
_RECENT = np.dtype([(name, float) for name in ("log_open", "frames", "low", "high", "waited", "support")])


class DepthScale:
    """The factor that brings the depths of this run to those of training."""

    def __init__(self) -> None:
        self.least_frames = 0  # before a first call may name a class: among strangers, a familiar start proves little
        self._count = self._skipped = 0
        self._all_edge = 0  # blockades in a row that were too brief to teach anything
        self._recent = np.zeros(_MEMORY, _RECENT)  # latest first
        self._supports = np.zeros((_MEMORY, 3 * len(_SCALES)), np.float32)  # with room on either side for shifts
        self._log_factor = self._follows = self._log_open = self._checked_log_open = 0.0
        self._in_doubt, self._may_wait, self._checks_due = False, True, 1

    @property
    def usual_factor(self) -> float:
        """At the latest open current."""
        return math.exp(self._log_factor)

    @property
    def has_few(self) -> bool:
        """Whether it has learnt from so few molecules that it wants each one."""
        return self._count <= _ENOUGH and self._all_edge < _MEMORY

    def factor(self, open_pa: Any) -> Any:
        """For the next molecule, or for an array of them."""
        log_open = _log_size(open_pa)
        moved = np.minimum(np.maximum(log_open - self._log_open, -_SECOND_PORE), 2.0)
        return np.exp(self._log_factor + moved * np.maximum(self._has_second_pore(log_open), self._follows))

    def wants_long_look(self, open_pa: Any) -> Any:
        """Whether the next molecule must teach the factor before it is called. At a wrong factor, the start of one
        class can pass for another, which is then ejected before it can show the mistake."""
        log_open = _log_size(open_pa)
        unsure = (abs(log_open - self._checked_log_open) > _OPEN_MOVED) | (self._in_doubt or self._checks_due > 0)
        return unsure & (self._may_wait and self._all_edge < _MEMORY) & ~self._has_second_pore(log_open)

    def learn(self, model: Model, frames: Samples, noise: float, open_pa: float, waited: bool) -> None:
        """From one molecule's frames, as they were recorded. It has `waited` if it got the long look."""
        framing, log_open = model.framing, _log_size(open_pa)
        if not len(inside := frames[framing.settle : len(frames) - framing.settle][:LONG_FRAMES]):
            self._all_edge += 1
            return
        self._all_edge = 0
        if self._has_second_pore(log_open):
            self._skipped += 1
            return
        now = _UNCHANGED + round(math.log(self.factor(open_pa)) / _STEP)
        open_change = log_open - math.log(framing.open_pa) if framing.open_pa and open_pa else 0.0
        limits = _STRANGE - _DOUBT - _FAR_DOUBT * np.minimum(np.abs(_LOG_SCALES), np.abs(_LOG_SCALES - open_change))
        supports = _supports(model, inside, noise, limits, slice(max(now - _AROUND, 0), max(now + _AROUND + 1, 0)))
        if waited or min(supports.max(), *self._recent["support"][: min(self._count, 2)], np.inf) < _LEAST_SUPPORT:
            supports = _supports(model, inside, noise, limits, slice(None))
        means = np.sort(frames_of(inside, min(len(inside), 8)))
        low, high = means[len(means) // 50] + noise, means[-1 - len(means) // 50] - noise
        if abs(log_open - self._log_open) > _OPEN_MOVED:  # the earlier molecules may be of another zero
            self._recent["frames"] /= 10
        self._recent[1:], self._supports[1:] = self._recent[:-1], self._supports[:-1]
        self._recent[0] = log_open, len(inside), low, high, waited, supports[max(now - 3, 0) : now + 4].max(initial=0)
        self._supports[0, len(_SCALES) : -len(_SCALES)] = supports
        self._count, self._skipped, self._log_open = self._count + 1, 0, log_open
        before = self._log_factor
        self._update(open_change)
        self._checks_due -= waited
        moved = self._count > 1 and waited and abs(log_open - self._checked_log_open) > _OPEN_MOVED
        if moved or abs(self._log_factor - before) > _NEAR:
            self._checks_due = _CHECKS
        if waited:
            self._checked_log_open = log_open

    def _has_second_pore(self, log_open: Any) -> Any:
        """A blockade is then as many picoamps deep as ever. A rise that lasts is taken as the new open current."""
        return (log_open - self._log_open > _SECOND_PORE) & (self._count > 0 and self._skipped < _ENOUGH)

    def _update(self, log_open_change: float) -> None:
        recent, ages, size = self._recent, np.arange(_MEMORY), len(_SCALES)
        then = _FOLLOWS[:, None] * (recent["log_open"] - self._log_open) - _TRENDS[:, None] * ages
        shifts = np.rint(then / _STEP).astype(int).clip(-size, size) + size
        weights = recent["frames"] * _FADING  # a brief look fits anything
        windows = np.lib.stride_tricks.sliding_window_view(self._supports, size, 1)
        support = weights.astype(np.float32) @ windows[ages, shifts] / weights.sum()  # way × scale
        seen = recent[: self._count]
        if np.sort(seen["high"])[-1 - len(seen) // 4] - np.sort(seen["low"])[len(seen) // 4] < _TWO_LEVELS:
            support *= (np.abs(_LOG_SCALES) <= _NEAR) | (np.abs(_LOG_SCALES - log_open_change) <= _AS_THE_OPEN_CURRENT)
        molecules = max(weights.sum() ** 2 / (weights @ weights), _ENOUGH)  # fewer would pull the mean towards 1
        scores = support * molecules / 2 - _UNLIKELY[:, None]
        # Two far scales may fit about as well, each for another class, and their mean would fit neither.
        peak = _LOG_SCALES[scores.argmax() % size]
        chances = np.exp(scores - scores.max()) * (np.abs(_LOG_SCALES - peak) < _NEAR / 2)
        chances /= chances.sum()
        best = float((chances * support).sum())
        fits = best >= _LEAST_SUPPORT
        self.least_frames = 0 if fits else LONG_FRAMES
        changed = fits and best - support[0, _UNCHANGED] > _WORTH_A_CHANGE
        self._log_factor = float(chances.sum(0) @ _LOG_SCALES + chances.sum(1) @ _TRENDS) if changed else 0.0
        self._follows = float(chances.sum(1) @ _FOLLOWS) if changed else 0.0
        # Each support is at the factor that the molecule found, so a change is in doubt until another bears it out.
        self._in_doubt = not fits or recent["support"][:3].max() < 2 * _LEAST_SUPPORT
        self._may_wait = recent["waited"].sum() < _ENOUGH


def _supports(model: Model, frames: Samples, noise: float, limits: np.ndarray, tried: slice) -> np.ndarray:
    stages, supports = model.stages, np.zeros(len(_SCALES))
    misfits = misfits_by_scale(frames, _SCALES[tried], model.framing.levels, noise, stages.rates, stages.offsets)
    supports[tried] = np.logaddexp(0, (limits[tried] - misfits) / 2)
    return supports


def _log_size(open_pa: Any) -> Any:
    return np.log(np.fmin(np.fmax(abs(open_pa), 1e-9), 1e12))
