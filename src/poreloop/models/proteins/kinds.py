"""Sorting a sample's molecules into kinds, each with its average. No sequence is consulted, so no answer can leak."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from poreloop.models.classifier import Blockade
from poreloop.models.proteins.alignment import FINE_BINS, Alignment, Comparison, compare, either_way
from poreloop.models.proteins.binning import binned, nanospectrum, normalised
from poreloop.models.proteins.equalising import Equaliser
from poreloop.models.proteins.warping import Warp

MAX_ALIGNED = 100  # molecules; more would add time and little else, since a model's misfit does not average out
MAX_KINDS = 8

_BLOCK = 1000  # molecules that are in memory at once, as rows
_MIXTURE_ODDS = (4.0, 0.3)  # the log odds that a mixture must have over one kind, and how much more for each molecule
_LEAST_LIKENESS = 1.3  # summed over a kind's molecules: the noisier they are, the more it takes
_SAME_ODDS = 2.0  # the log odds at which two averages are of one kind


class Kind(NamedTuple):
    average: np.ndarray  # in `FINE_BINS`; which end is the N terminus is unknown
    molecules: Sequence[Blockade]  # in the average
    share: float  # of the whole sample


class _Group:
    """Two or more molecules that are taken to be of one kind, aligned at the resolution that suits them."""

    def __init__(self, sample: Sequence[Blockade], members: np.ndarray) -> None:
        self.members = members
        self._sample = sample
        self.molecules = [sample[index] for index in members.tolist()]
        self._comparison, self._next_comparison = compare(self.molecules)
        self._alignment = Alignment(self._comparison, np.zeros(len(members), int))
        self.average = self._alignment.average(self.molecules)

    def split(self) -> list["_Group"]:
        """Itself, unless its molecules show clearly that they are of several kinds."""
        for comparison in (self._comparison, self._next_comparison):
            if (clusters := _clusters(either_way(comparison.all_pair_odds))).max() < 1:
                continue
            mixture = Alignment(comparison, clusters)
            pure = self._alignment if comparison is self._comparison else Alignment(comparison, np.zeros_like(clusters))
            parts = [self.members[row > 0.5] for row in mixture.belonging]
            parts = [part for part in parts if len(part) * comparison.likeness >= _LEAST_LIKENESS]
            gain = mixture.log_odds() - max(pure.log_odds(), self._alignment.log_odds())
            if len(parts) > 1 and gain > _needed_odds(comparison):
                return [_Group(self._sample, part) for part in parts]
        return [self]

    def is_a_kind(self) -> bool:
        enough = len(self.members) * self._comparison.likeness >= _LEAST_LIKENESS
        return enough and self._alignment.log_odds() > _needed_odds(self._comparison)

    def odds_of_being(self, other: "_Group") -> float:
        bins = min(self._comparison.bins, other._comparison.bins)
        equaliser = Equaliser(np.array([nanospectrum(each.average, bins) for each in (self, other)]))
        rows, warp = equaliser.rows(0.5, 0.22), Warp(bins, 0.2, 0.3, equaliser.independence(0.5, 0.22))
        return float(either_way(warp.log_odds(rows[:1], np.array([0.7]), rows[1:]))[0, 0])

    @cached_property
    def odds(self) -> np.ndarray:
        """The log odds that each molecule of the whole sample is of this kind."""
        odds, used = np.empty(len(self._sample)), self._comparison
        for first in range(0, len(odds) if len(self.members) < len(odds) else 0, _BLOCK):
            block = Comparison(self._sample[first : first + _BLOCK], used.bins, used.unevenness, used.likeness)
            odds[first : first + _BLOCK] = either_way(self._alignment.odds_of(block.rows, block.fidelity))[0]
        odds[self.members] = self._alignment.odds[0]  # each from the others alone
        return odds


def aligned_average(molecules: Sequence[Blockade]) -> np.ndarray:
    """Of molecules that are taken to be of one kind. One that is unlike the rest counts for little."""
    if len(molecules) == 1:
        return normalised(binned(molecules, FINE_BINS)[0])
    return _Group(molecules, _spread_over(len(molecules))).average


def kinds_in(molecules: Sequence[Blockade]) -> list[Kind]:
    """The kinds, largest first. A molecule that is like no other is in no kind's share."""
    if len(molecules) == 1:
        return [Kind(aligned_average(molecules), molecules, 1.0)]
    chosen = _spread_over(len(molecules))
    groups = _Group(molecules, chosen).split()
    if len(groups) > 1:  # the one resolution may have hidden a kind within another
        groups = [part for group in groups for part in group.split()]
    if len(rest := _likeliest_members(groups, chosen)[-1]) > 1:  # or among the molecules that seemed of none
        groups += [group for group in _Group(molecules, rest).split() if group.is_a_kind()]
    if len(groups) > 1:  # and it may have cut a kind in two, or lost some of its molecules
        groups = _joined(molecules, groups)
        groups = [
            _Group(molecules, part) for part in _likeliest_members(groups, chosen)[:-1] if len(part) > 1
        ] or groups
    groups = sorted(groups, key=lambda group: -len(group.members))[:MAX_KINDS]
    shares = _shares(np.array([group.odds for group in groups])).tolist()
    return [Kind(group.average, group.molecules, share) for group, share in zip(groups, shares, strict=True)]


def _spread_over(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, MAX_ALIGNED)).astype(int)


def _needed_odds(comparison: Comparison) -> float:
    coarseness = max(64 / comparison.bins, 1)  # in few bins, noise alone falls into clusters
    return _MIXTURE_ODDS[0] + _MIXTURE_ODDS[1] * coarseness * len(comparison.rows)


def _likeliest_members(groups: list[_Group], chosen: np.ndarray) -> list[np.ndarray]:
    """Of each group, and last of none."""
    likeliest = np.vstack([*(group.odds[chosen] for group in groups), np.zeros(len(chosen))]).argmax(axis=0)
    return [chosen[likeliest == index] for index in range(len(groups) + 1)]


def _joined(molecules: Sequence[Blockade], groups: list[_Group]) -> list[_Group]:
    while len(groups) > 1:
        odds = {pair: pair[0].odds_of_being(pair[1]) for pair in combinations(groups, 2)}
        pair = max(odds, key=odds.__getitem__)
        if odds[pair] < _SAME_ODDS:
            break
        both = _Group(molecules, np.union1d(pair[0].members, pair[1].members))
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


def _shares(log_odds: np.ndarray) -> np.ndarray:
    """The likeliest share of each kind, beside one for all other molecules, by expectation-maximisation."""
    log_odds = np.vstack([log_odds, np.zeros(log_odds.shape[1])])
    odds = np.exp(log_odds - log_odds.max(axis=0))
    shares = np.full(len(odds), 1 / len(odds))
    for _ in range(200):
        shares *= (odds / (shares @ odds)).mean(axis=1)
    return shares[:-1]
