"""Aligning molecules with each other, and averaging those of one kind. No sequence is consulted."""

from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from poreloop.models.classifier import Blockade
from poreloop.models.proteins.binning import binned, normalised
from poreloop.models.proteins.equalising import Equaliser
from poreloop.models.proteins.warping import Warp

FINE_BINS = 2048  # of an average, which is binned again for each length of chain

# What is tried. A few noisy molecules say little, and then the usual values serve best.
# Each resolution has a weight, since a fine one aligns well with less evidence, and each other value its log odds.
_BINS = {32: 1.0, 64: 1.55, 128: 2.0, 256: 1.8, 512: 1.5}
_UNEVENNESS = {0.2: 0.0, 0.45: -0.3, 0.8: -0.6, 1.3: -1.0}
_LIKENESS = {0.2: 0.0, 0.45: -0.5, 0.75: -1.0}
_PRIOR = np.add.outer(list(_UNEVENNESS.values()), list(_LIKENESS.values()))
_BARE_EVIDENCE = 2.0  # log odds for each molecule, below which the weights decide
_FILTER = (0.3, 0.22)  # colour and cutoff
_SLIP = 0.15
_PROBES = 24  # molecules on which the choices above are tried
_STRAYS = 0.1  # the share of molecules that are expected to be like no others
_SWEEPS = 3
_LEAST_CLARITY = 0.15


class Variation(NamedTuple):
    """What molecules of one kind show of how they differ from each other."""

    log_odds: np.ndarray = _PRIOR  # by unevenness and likeness

    def chance(self, *, uneven: float = 0.0, alike: bool = False) -> float:
        """That their unevenness is above `uneven`, and, if `alike`, that they differ little once it is evened out."""
        rows = np.array(list(_UNEVENNESS)) > uneven
        return float(softmax(self.log_odds)[rows, int(alike) :].sum())


class Comparison:
    """Molecules at one resolution, and how much two of a kind are expected to resemble each other there."""

    def __init__(self, molecules: Sequence[Blockade], bins: int, unevenness: float = 0.0, likeness: float = 0.0):
        self.bins = bins
        self.unevenness = unevenness  # see `Warp`
        self.likeness = likeness  # the correlation of two of the clearest molecules, once aligned
        self.variation = Variation()
        equaliser = Equaliser(normalised(binned(molecules, bins)))
        self.rows, self._independence = equaliser.rows(*_FILTER), equaliser.independence(*_FILTER)
        self._clarity = _clarity(molecules, bins // 2)
        self._clarity /= self._clarity.max()

    @property
    def fidelity(self) -> np.ndarray:
        """Each molecule's correlation with the signal that its kind has in common."""
        return np.sqrt(self.likeness * self._clarity)

    def warp(self, averaged: float) -> Warp:
        """Between a molecule and the average of so many others."""
        return Warp(self.bins, self.unevenness * (1 + 1 / averaged) ** 0.5, _SLIP, self._independence)

    @cached_property
    def all_pair_odds(self) -> np.ndarray:
        return self._pair_odds(np.arange(len(self.rows)))

    def _pair_odds(self, chosen: np.ndarray) -> np.ndarray:
        """The log odds that two molecules are of one kind: going the same way, and going opposite ways."""
        rows, fidelity = self.rows[chosen], self.fidelity[chosen]
        usual = np.sqrt(np.mean(fidelity**2))
        odds = self.warp(1).log_odds(rows, fidelity * usual, rows * (fidelity / usual)[:, None])
        return (odds + odds.transpose(0, 2, 1)) / 2 * (1 - np.eye(len(rows)))

    def tune(self) -> float:
        """Choose the unevenness and likeness under which the molecules are likeliest, and give their log odds."""
        probes = np.argsort(-self._clarity, kind="stable")[:_PROBES]
        values = list(product(_UNEVENNESS, _LIKENESS))
        odds = np.empty((len(values), len(probes), len(probes)))
        for pairs, (self.unevenness, self.likeness) in zip(odds, values, strict=True):
            pairs[:] = either_way(self._pair_odds(probes))
        self.variation = Variation(_PRIOR + odds.sum(axis=(1, 2)).reshape(_PRIOR.shape) / len(probes))
        odds = np.logaddexp(odds + np.log(0.8), np.log(0.2))  # some pairs may be of two kinds
        evidence = odds.sum(axis=(1, 2)) / len(probes) + _PRIOR.ravel()
        self.unevenness, self.likeness = values[evidence.argmax()]
        return float(evidence.max())


def compare(molecules: Sequence[Blockade]) -> list[Comparison]:
    """At the resolution that best shows what the molecules have in common, and at the next best."""
    comparisons = [Comparison(molecules, bins) for bins in _BINS]
    return sorted(comparisons, key=lambda each: -_BINS[each.bins] * (max(each.tune(), 0) + _BARE_EVIDENCE))[:2]


def either_way(odds: np.ndarray) -> np.ndarray:
    return np.logaddexp(odds[0], odds[1]) - np.log(2)


class Alignment:
    """Each molecule's kind, direction and timing. In turn, each is taken out and laid along the average of the rest."""

    def __init__(self, comparison: Comparison, kinds: np.ndarray) -> None:
        """`kinds` is a first guess, numbered from 0; a molecule with −1 starts in none."""
        self._comparison = comparison
        count, bins = len(kinds), comparison.bins
        self._even = np.linspace(0, 1, bins + 1)
        self.turned = np.zeros(count, bool)
        self.edges = np.tile(self._even, (count, 1))  # the times at which each passes the edges of the common bins
        self.belonging = np.zeros((kinds.max() + 1, count))
        self.odds = np.zeros_like(self.belonging)  # log odds for each kind, from the other molecules alone
        self._aligned = np.zeros((count, bins))
        for kind in range(len(self.belonging)):
            members = np.flatnonzero(kinds == kind)
            same, opposite = comparison.all_pair_odds[:, members][:, :, members]
            self.turned[members] = np.linalg.eigh(np.tanh((same - opposite) / 4))[1][:, -1] < 0
            for member in members[np.argsort(-np.logaddexp(same, opposite).sum(axis=1), kind="stable")]:
                self._lay_along(member, kind)
                self.belonging[kind, member] = 1
        for _ in range(_SWEEPS - 1):
            self._centre()
            for member in range(count):
                self._choose_kind(member)
        self._centre()

    def log_odds(self) -> float:
        """That the molecules are of these kinds, and not all unrelated."""
        return float(np.logaddexp.reduce(self._chances(self.odds.T), axis=1).sum())

    def odds_of(self, rows: np.ndarray, fidelity: np.ndarray) -> np.ndarray:
        """The log odds by direction, kind and row."""
        references, reliability = self._references()
        best = max(reliability.max(), 1e-6)
        warp = self._comparison.warp(max(self.belonging.sum(axis=1).mean(), 1))
        return warp.log_odds(rows, fidelity * best, references * (reliability / best)[:, None]).transpose(0, 2, 1)

    def average(self, molecules: Sequence[Blockade]) -> np.ndarray:
        """Of the first kind, from the unfiltered molecules, in `FINE_BINS`."""
        fine = binned(molecules, FINE_BINS)
        fine -= fine.mean(axis=1, keepdims=True)
        fine /= np.maximum(binned(molecules, self._comparison.bins // 2).std(axis=1, keepdims=True), 1e-6)
        places = np.linspace(0, 1, FINE_BINS + 1)
        rows = [
            _between(row[::-1] if turned else row, np.interp(places, self._even, edges))
            for row, turned, edges in zip(fine, self.turned, self.edges, strict=True)
        ]
        return normalised(self._weights()[0] @ rows).astype(np.float32)

    def _weights(self) -> np.ndarray:
        fidelity = self._comparison.fidelity
        return self.belonging * fidelity / (1 - fidelity**2)

    def _references(self) -> tuple[np.ndarray, np.ndarray]:
        """Each kind's average, and its correlation with the signal that the kind has in common."""
        weights = self._weights()
        precision = weights @ self._comparison.fidelity
        return normalised(weights @ self._aligned), np.sqrt(precision / (1 + precision))

    def _chances(self, odds: np.ndarray) -> np.ndarray:
        """Log odds by molecule and kind, weighed by the kinds' sizes, with a last column for being of none."""
        sizes = self.belonging.sum(axis=1) + 1e-9
        return np.column_stack([odds + np.log(sizes / sizes.sum()), np.full(len(odds), np.log(_STRAYS))])

    def _choose_kind(self, member: int) -> None:
        self.belonging[:, member] = 0
        odds = self.odds_of(self._comparison.rows[[member]], self._comparison.fidelity[[member]])[..., 0]
        self.odds[:, member] = either_way(odds)
        (chances,) = self._chances(self.odds.T[[member]])
        kind = int(chances[:-1].argmax())
        self.turned[member] = odds[1, kind] > odds[0, kind]
        self._lay_along(member, kind)
        self.belonging[kind, member] = max(np.exp(chances[kind] - np.logaddexp.reduce(chances)), 1e-6)

    def _lay_along(self, member: int, kind: int) -> None:
        row, bins = self._row(member), self._comparison.bins
        if others := self.belonging[kind].sum():
            references, reliability = self._references()
            gain = self._comparison.fidelity[member] * reliability[kind]
            positions = self._comparison.warp(max(others, 1)).positions(row, gain, references[kind])
            places = (np.maximum.accumulate(positions).clip(0, bins - 1) + 0.5 + 1e-6 * np.arange(bins)) / bins
            self.edges[member] = np.interp(self._even, np.r_[0, places, 1], np.r_[0, (np.arange(bins) + 0.5) / bins, 1])
        self._aligned[member] = _between(row, self.edges[member])

    def _centre(self) -> None:
        """The chain's own spacing is taken to be the mean of its molecules' timings."""
        for belonging in self.belonging[self.belonging.any(axis=1)]:
            mean = np.average(self.edges, axis=0, weights=belonging)
            for member in np.flatnonzero(belonging).tolist():
                self.edges[member] = np.interp(self._even, mean, self.edges[member])
                self._aligned[member] = _between(self._row(member), self.edges[member])

    def _row(self, member: int) -> np.ndarray:
        return self._comparison.rows[member, :: -1 if self.turned[member] else 1]


def _between(row: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """A row's means between edges, which run from 0 to 1."""
    areas = np.interp(edges * len(row), np.arange(len(row) + 1), np.append(0, row.cumsum(dtype=float)))
    return np.diff(areas) / np.maximum(np.diff(edges) * len(row), 1e-9)


def _clarity(molecules: Sequence[Blockade], bins: int) -> np.ndarray:
    """The share of each molecule's variance, in so many bins, that the open pore's noise does not account for."""
    samples, noise, span = np.array([(len(each.fraction), each.noise, _noise_span(each)) for each in molecules]).T
    averaged = np.hypot(np.maximum(samples / bins, 1), np.sqrt(span**2 - 1)) / span
    return np.clip(1 - noise**2 / averaged / np.maximum(binned(molecules, bins).var(axis=1), 1e-12), _LEAST_CLARITY, 1)


def _noise_span(molecule: Blockade) -> float:
    """How many samples it takes, behind the amplifier's filter, to get one independent reading of the noise."""
    if not molecule.noise > 0 or len(molecule.fraction) < 2:
        return 1.0
    next_sample = 1 - float(np.mean(np.diff(molecule.fraction) ** 2)) / (2 * molecule.noise**2)  # a correlation
    return max(1.0, float(np.sqrt(-np.pi / np.log(np.clip(next_sample, 1e-3, 0.9999)))))
