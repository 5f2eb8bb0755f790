"""Molecules that are taken to be of one kind, and how well every molecule of the sample fits them."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from poreloop.models.classifier import Blockade
from poreloop.models.proteins.alignment import Alignment, Comparison, compare, either_way

MAX_ALIGNED = 100  # molecules; more would add time and little else, since a model's misfit does not average out

_BLOCK = 1000  # molecules that are in memory at once, as rows
_DECOYS = 200  # rotated molecules
_SEPARATION_LIMITS = (1.0, 6.0)  # further apart, members vary more than decoys do, and half way is too high a bar
_MODEL_CORRELATION = 0.7  # of a prediction that was good enough to name a protein, with that protein's signal


class Group:
    """Two or more molecules of a sample, aligned at the resolution that suits them.

    A molecule's score is by how many standard deviations it fits better than decoys do. Log odds alone would hold only
    if the guesses at noise and speed were right.
    """

    def __init__(self, sample: Sequence[Blockade], members: np.ndarray) -> None:
        self.members = members
        self.sample = sample
        self.molecules = [sample[index] for index in members.tolist()]
        self.comparison, self.next_comparison = compare(self.molecules)
        self.alignment = Alignment(self.comparison, np.zeros(len(members), int))

    @property
    def scores(self) -> np.ndarray:
        """Of each molecule of the sample, against the members' average."""
        return self._by_average[:-_DECOYS]

    def scores_with(self, predicted: np.ndarray) -> np.ndarray:
        """The same, against both that average and a prediction, each as far as it sets the members apart."""

        def odds_of(used: Comparison, rows: np.ndarray, fidelity: np.ndarray) -> np.ndarray:
            return used.warp(math.inf).log_odds(rows, _MODEL_CORRELATION * fidelity, predicted[None])

        both = np.array([self._standardised(*self._odds(len(predicted), odds_of)), self._by_average])
        combined = np.maximum(both[:, self.members].mean(axis=1), _SEPARATION_LIMITS[0]) @ both
        return combined[:-_DECOYS] / max(combined[-_DECOYS:].std(), 1e-6)

    def separation(self, scores: np.ndarray) -> float:
        """How far the members score above decoys."""
        return float(np.clip(scores[self.members].mean(), *_SEPARATION_LIMITS))

    @cached_property
    def _by_average(self) -> np.ndarray:
        odds, fidelity = self._odds(self.comparison.bins, lambda _, *rows: self.alignment.odds_of(*rows))
        odds[self.members] = self.alignment.odds[0]  # each from the others alone
        fidelity[self.members] = self.comparison.fidelity
        return self._standardised(odds, fidelity)

    def _odds(self, bins: int, odds_of: Callable[..., np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The log odds and the fidelity of each molecule of the sample, and then of each decoy."""

        def compared(molecules: Sequence[Blockade]) -> Comparison:
            return Comparison(molecules, bins, self.comparison.unevenness, self.comparison.likeness)

        parts = []
        for first in range(0, len(self.sample), _BLOCK):
            block = compared(self.sample[first : first + _BLOCK])
            parts.append([either_way(odds_of(block, block.rows, block.fidelity)).ravel(), block.fidelity])
        own, parents = compared(self.molecules), np.arange(_DECOYS) % len(self.members)
        shifts = np.linspace(0.2 * bins, 0.8 * bins, _DECOYS).astype(int)
        rotated, fidelity = (
            own.rows[parents[:, None], (np.arange(bins) + shifts[:, None]) % bins],
            own.fidelity[parents],
        )
        odds, fidelity = np.hstack([*parts, [either_way(odds_of(own, rotated, fidelity)).ravel(), fidelity]])
        return odds, fidelity

    @staticmethod
    def _standardised(odds: np.ndarray, fidelity: np.ndarray) -> np.ndarray:
        """By chance, log odds fall with the square of a molecule's fidelity, and spread in proportion to it."""
        scores = odds / fidelity - fidelity * odds[-_DECOYS:].sum() / np.sum(fidelity[-_DECOYS:] ** 2)
        return scores / max(scores[-_DECOYS:].std(), 1e-6)


def spread_over(count: int) -> np.ndarray:
    """Which molecules of a sample may go into averages."""
    return np.linspace(0, count - 1, min(count, MAX_ALIGNED)).astype(int)


def likeliest_members(groups: Sequence[Group], scores: Sequence[np.ndarray]) -> list[np.ndarray]:
    """By these scores in each group: the molecules of each, and last those of none."""
    chosen = spread_over(len(scores[0]))
    separations = np.array([[group.separation(each)] for group, each in zip(groups, scores, strict=True)])
    odds = separations * (np.array(scores)[:, chosen] - separations / 2)
    likeliest = np.vstack([odds, np.zeros(len(chosen))]).argmax(axis=0)
    return [chosen[likeliest == index] for index in range(len(groups) + 1)]
