"""An HMM with duration: each level has a distribution of dwells of its own, where the plain HMM has a geometric one."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from poreloop.models.dwell.levels import OUTLIER, follow_levels
from poreloop.models.dwell.viterbi import Chain, runs
from poreloop.records import Samples

_SYMBOLS = 256
_ROUNDS = 6
_LEARNT_FROM = 200_000  # samples


class DurationHmm:
    """Gaussian levels with gamma-distributed dwells. Past `ages` samples, a dwell's chance of ending is constant."""

    def __init__(self, levels: np.ndarray, noise: float, ages: int = 128) -> None:
        self.levels = levels
        self.noise = noise
        self.ages = ages

    def fit(self, signals: Sequence[Samples]) -> Self:
        """Learn the dwells and the order of the levels, by decoding and counting in turn."""
        levels = np.asarray(self.levels, float)
        reach = (OUTLIER + 1) * self.noise
        self.currents_ = np.linspace(levels.min() - reach, levels.max() + reach, _SYMBOLS)
        distances = np.abs(self.currents_ - levels[:, None]) / self.noise
        emissions = np.exp(-np.minimum(0.5 * distances**2, 0.5 * OUTLIER**2))  # a spike is as likely at any level
        share = max(_LEARNT_FROM // len(signals), 5000)
        signals = [each[:share] for each in signals]
        signals = signals[: np.searchsorted(np.cumsum([len(each) for each in signals]), _LEARNT_FROM) + 1]
        # A bold first reading: dwells that it missed would be learnt as long ones, and stay missed.
        paths = [follow_levels(each, levels, 0.7 * self.noise, np.zeros(len(levels))) for each in signals]
        paths = [self._without_edges(path) for path in paths]
        for _ in range(_ROUNDS):
            self.chain_ = Chain(emissions, *self._dwells(paths))
            paths = [self.predict(each) for each in signals]
        return self

    def predict(self, signal: Samples) -> np.ndarray:
        """The index of each sample's level."""
        symbols = np.searchsorted((self.currents_[1:] + self.currents_[:-1]) / 2, signal)
        return self._without_edges(self.chain_.decode(symbols))

    def _without_edges(self, path: np.ndarray) -> np.ndarray:
        """A sample or two at a level on the way from one below it to one above, or back, is an edge and no dwell."""
        visited, lengths = runs(path)
        rises = np.diff(np.asarray(self.levels)[visited]) > 0
        passing = np.flatnonzero((rises[:-1] == rises[1:]) & (lengths[1:-1] <= 2)) + 1
        visited[passing] = visited[passing + 1]
        return np.repeat(visited, lengths)

    def _dwells(self, paths: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        count = len(self.levels)
        dwells = [runs(path) for path in paths]
        left, entered = (np.concatenate([each[part] for each, _ in dwells]) for part in (np.s_[:-1], np.s_[1:]))
        lengths = np.concatenate([each[:-1] for _, each in dwells])
        times = np.bincount(np.concatenate(paths), minlength=count)
        onward = 0.1 * (1 - np.eye(count))
        np.add.at(onward, (left, entered), 1)
        hazards = []
        for level in range(count):
            ended = lengths[left == level]
            shape = ended.mean() ** 2 / (ended.var() + 1) if len(ended) >= 10 else 1.0
            hazards.append(gamma_hazards((times[level] + 1) / (len(ended) + 0.5), max(shape, 0.3), self.ages))
        return np.array(hazards), onward / np.maximum(onward.sum(1, keepdims=True), 0.1)


def gamma_hazards(mean: float, shape: float, ages: int) -> np.ndarray:
    """The chance that a dwell ends at each age. The last one is set so that the mean comes out right."""
    middles = np.arange(int(min(mean * (2 + 12 / shape), 1e6)) + ages + 1) + 0.5
    log_chances = (shape - 1) * np.log(middles) - middles * shape / mean
    log_lasting = np.logaddexp.accumulate(log_chances[::-1])[::-1]
    hazards = np.exp(log_chances[:ages] - log_lasting[:ages])
    hazards[-1] = np.exp(log_lasting[ages - 1] - np.logaddexp.reduce(log_lasting[ages - 1 :]))
    return hazards
