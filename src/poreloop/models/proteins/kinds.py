"""Sorting a sample's molecules into kinds, each with its average. No sequence is consulted, so no answer can leak."""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from poreloop.models.classifier import Blockade
from poreloop.models.proteins.alignment import FINE_BINS, Alignment, Comparison, Variation, either_way
from poreloop.models.proteins.binning import binned, normalised
from poreloop.models.proteins.groups import Group, likeliest_members, spread_over

MAX_KINDS = 8

_MIXTURE_ODDS = (4.0, 0.3)  # the log odds that a mixture must have over one kind, and how much more for each molecule
_LEAST_LIKENESS = 1.3  # summed over a kind's molecules: the noisier they are, the more it takes
_WORTH_SEARCHING = 7  # left-over molecules, if they are at all alike: a needless kind adds to no share
_KINSHIP = (0.9, 0.35)  # the mean score at which one group joins another: at least this, and this share of its own


class Kind(NamedTuple):
    average: np.ndarray  # in `FINE_BINS`; which end is the N terminus is unknown
    molecules: Sequence[Blockade]  # in the average
    variation: Variation = Variation()
    members: np.ndarray = np.zeros(1, int)  # the places of those molecules in the sample


def one_kind(molecules: Sequence[Blockade]) -> Kind:
    """Molecules that are taken to be of one kind. One that is unlike the rest counts for little in the average."""
    if len(molecules) == 1:
        return Kind(normalised(binned(molecules, FINE_BINS)[0]), molecules)
    return _kind(Group(molecules, spread_over(len(molecules))))


def kinds_in(molecules: Sequence[Blockade]) -> list[Kind]:
    """The kinds, largest first."""
    if len(molecules) == 1:
        return [one_kind(molecules)]
    groups = _split(Group(molecules, spread_over(len(molecules))))
    if len(groups) > 1:  # the one resolution may have hidden a kind within another
        groups = [part for group in groups for part in _split(group)]
    if len(rest := _sorted_again(groups)[-1]) > 1:  # or among the molecules that seemed of none
        groups += filter(_is_a_kind, _split(Group(molecules, rest)))
    if len(groups) > 1:  # and it may have cut a kind in two, or lost some of its molecules
        groups = _joined(groups)
        groups = [Group(molecules, part) for part in _sorted_again(groups)[:-1] if len(part) > 1] or groups
    return [_kind(group) for group in sorted(groups, key=lambda group: -len(group.members))[:MAX_KINDS]]


def _kind(group: Group) -> Kind:
    return Kind(group.alignment.average(group.molecules), group.molecules, group.comparison.variation, group.members)


def _split(group: Group) -> list[Group]:
    """Itself, unless its molecules show clearly that they are of several kinds."""
    for comparison in (group.comparison, group.next_comparison):
        if (clusters := _clusters(either_way(comparison.all_pair_odds))).max() < 1:
            continue
        mixture = Alignment(comparison, clusters)
        pure = group.alignment if comparison is group.comparison else Alignment(comparison, np.zeros_like(clusters))
        parts = [group.members[row > 0.5] for row in mixture.belonging]
        parts = [part for part in parts if len(part) * comparison.likeness >= _LEAST_LIKENESS]
        gain = mixture.log_odds() - max(pure.log_odds(), group.alignment.log_odds())
        if len(parts) > 1 and gain > _needed_odds(comparison):
            return [Group(group.sample, part) for part in parts]
    return [group]


def _is_a_kind(group: Group) -> bool:
    enough = len(group.members) * group.comparison.likeness >= _LEAST_LIKENESS
    needed = _needed_odds(group.comparison) if len(group.members) < _WORTH_SEARCHING else 0
    return enough and group.alignment.log_odds() > needed


def _needed_odds(comparison: Comparison) -> float:
    coarseness = max(64 / comparison.bins, 1)  # in few bins, noise alone falls into clusters
    return _MIXTURE_ODDS[0] + _MIXTURE_ODDS[1] * coarseness * len(comparison.rows)


def _sorted_again(groups: list[Group]) -> list[np.ndarray]:
    return likeliest_members(groups, [group.scores for group in groups])


def _kinship(group: Group, other: Group) -> float:
    """Above 0 if the other's molecules are of the group's kind."""
    return float(group.scores[other.members].mean()) - max(_KINSHIP[0], _KINSHIP[1] * group.separation(group.scores))


def _joined(groups: list[Group]) -> list[Group]:
    while len(groups) > 1:
        kinship = {pair: _kinship(*pair) for pair in permutations(groups, 2)}
        pair = max(kinship, key=kinship.__getitem__)
        if kinship[pair] < 0:
            break
        both = Group(pair[0].sample, np.union1d(pair[0].members, pair[1].members))
        groups = [both, *(group for group in groups if group not in pair)]
    return groups


def _clusters(odds: np.ndarray) -> np.ndarray:
    """Groups whose members are on average more likely of one kind than not, largest first. The rest get −1."""
    from scipy.cluster.hierarchy import fcluster, linkage

    pairs = odds[np.triu_indices(len(odds), 1)].astype(float)
    labels = fcluster(linkage(pairs.max() - pairs, "average"), pairs.max(), "distance")
    sizes = np.bincount(labels)
    numbers = np.argsort(np.argsort(-sizes, kind="stable"))
    return np.where((sizes > 1) & (numbers < MAX_KINDS), numbers, -1)[labels]
