"""Counting the molecules of the proteins that have been named, when no single molecule can be placed for sure."""

from collections.abc import Sequence

import numpy as np

from poreloop.models.classifier import Blockade
from poreloop.models.proteins.groups import Group, likeliest_members

_SORTINGS = 2

# Mean scores; see `Group`.
_OWN_SCORE = (3.0, 2.0)  # of a protein's molecules for that protein: the usual value, and its spread
_LEAST_OWN_SCORE = 1.0
_OTHER_SCORE = (0.25, 0.3)  # of another protein's, which unlike decoys have their ends in place
_QUALITY_SPREAD = 0.25  # between the molecules of one protein, as a share of their mean score
_DECOY_WEIGHT = 4  # as so many molecules, decoys say how widely scores vary; those of a repetitive chain overstate it

_STRAY_WEIGHT = 0.4  # the prior weight of being of no named protein, beside 1 for each that is named
_SETTLING_DRAWS = 50
_DRAWS = 600


def shares_of(sample: Sequence[Blockade], members: Sequence[np.ndarray], predicted: Sequence[np.ndarray]) -> np.ndarray:
    """By protein, equally likely values of its share. Each has a first guess at its molecules, and a prediction.

    Sorting with no sequence can cut a protein in two, or lump a rare one with another. So the molecules are sorted
    again, now that the sequences are known.
    """
    if len(sample) == 1:
        return np.ones((1, 1))
    groups = [Group(sample, each) for each in members]
    scores = [group.scores_with(each) for group, each in zip(groups, predicted, strict=True)]
    for _ in range(_SORTINGS):
        for index, likeliest in enumerate(likeliest_members(groups, scores)[:-1]):
            if len(likeliest) > 1 and not np.array_equal(likeliest, groups[index].members):
                groups[index] = Group(sample, likeliest)
                scores[index] = groups[index].scores_with(predicted[index])
    return draw_shares(np.array(scores))


def draw_shares(scores: np.ndarray) -> np.ndarray:
    """By protein and draw, shares of the sample that could have given these scores, which are by protein and molecule.

    This is Gibbs sampling: each molecule's protein, the abundances, and the scores' means and variances are drawn in
    turn.
    """
    rng, (proteins, molecules) = np.random.default_rng(0), scores.shape
    own = np.eye(proteins + 1, proteins, dtype=bool)  # the last row is for molecules of none
    usual, spread = (np.where(own, *pair) for pair in zip(_OWN_SCORE, _OTHER_SCORE, strict=True))
    abundances, means, variances = np.ones(proteins + 1), usual, np.ones(proteins)
    counts = np.empty((_SETTLING_DRAWS + _DRAWS, proteins + 1))
    for count in counts:
        weights = 1 / variances / (1 + own * (_QUALITY_SPREAD * means) ** 2)
        constants = np.sum(np.log(weights) - weights * means**2, axis=1, keepdims=True)
        odds = (weights * means) @ scores + (constants - weights @ scores**2) / 2
        chances = (abundances[:, None] * np.exp(odds - odds.max(axis=0))).cumsum(axis=0)
        members = (chances < rng.random(molecules) * chances[-1]).sum(axis=0) == np.arange(proteins + 1)[:, None]
        count[:] = members.sum(axis=1)
        abundances = rng.dirichlet(np.add(count, [*[1] * proteins, _STRAY_WEIGHT])) + 1e-12
        precision = weights * count[:, None] + spread**-2
        means = rng.normal((weights * (members @ scores.T) + usual * spread**-2) / precision, precision**-0.5)
        means[own] = np.maximum(means[own], _LEAST_OWN_SCORE)
        squares = np.sum((members.T @ weights) * (scores.T - members.T @ means) ** 2, axis=0) * variances
        variances = (squares + _DECOY_WEIGHT) / rng.chisquare(molecules + _DECOY_WEIGHT, proteins)
    return counts[_SETTLING_DRAWS:, :-1].T / molecules
