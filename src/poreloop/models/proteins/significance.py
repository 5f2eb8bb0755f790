"""From evidence to scores and p-values, by way of decoys.

Evidence is an array by pace, molecule and chain. Whatever is chosen to suit a protein (direction, pace, the molecules
that fit it best) is chosen afresh for each decoy.
"""

import math

import numpy as np

_TIE = 1e-3  # scores this close differ by rounding alone
_FEWEST_MOLECULES = 3  # that can speak for one protein of a mixture
_PART_HANDICAP = 0.7  # standard deviations; without it, a pure sample would pay for the chance of being a mixture
_PART_WEIGHT = 0.1  # the same, as a share of the false matches
_LEAST_SPREAD = 1e-3  # all shuffles of a chain such as AAAA are the same


class Null:
    """What shuffled chains score on some molecules."""

    def __init__(self, decoys: np.ndarray) -> None:
        paces, molecules, _ = decoys.shape
        self._centre = decoys.mean(axis=2, keepdims=True, dtype=np.float64)
        self._spread = np.maximum(decoys.std(axis=2, keepdims=True, dtype=np.float64), _LEAST_SPREAD)
        self._counts = np.array(
            [molecules, *(molecules // d for d in (2, 4, 8) if molecules // d >= _FEWEST_MOLECULES)]
        )
        self._is_part = np.tile(self._counts < molecules, paces)[:, None]
        totals = self._totals(decoys)
        self._mean = totals.mean(axis=1, keepdims=True)
        self._deviation = np.maximum(totals.std(axis=1, keepdims=True), _LEAST_SPREAD)
        # One standard error more skew than was seen, and never a tail lighter than the normal one.
        seen = (((totals - self._mean) / self._deviation) ** 3).mean(axis=1, keepdims=True)
        self._skew = np.maximum(seen + math.sqrt(6 / decoys.shape[2]), 0.01)
        self.decoy_scores = self._best(totals)

    def scores(self, evidence: np.ndarray) -> np.ndarray:
        """By how many standard deviations each chain beats the decoys, on all molecules or on its best part of them."""
        return self._best(self._totals(evidence))

    def molecule_scores(self, evidence: np.ndarray) -> np.ndarray:
        """The same for each molecule alone and one chain, at the pace that suits the chain best."""
        standard = ((evidence - self._centre) / self._spread)[..., 0]
        return standard[standard.sum(axis=1).argmax()]

    def tail(self, evidence: np.ndarray, spread: float = 1.0) -> float:
        """A p-value for one chain where counting cannot reach: the least of a gamma tail for each choice, corrected."""
        deviation = spread * self._deviation * (1 + (2 * len(self.decoy_scores)) ** -0.5)  # one standard error wider
        normal = self._as_normal((self._totals(evidence) - self._mean) / deviation).ravel()
        weights = np.where(self._is_part, _PART_WEIGHT, 1).ravel()
        tails = np.array([math.erfc(z / math.sqrt(2)) / 2 for z in normal])
        return max(float((tails / weights).min() * weights.sum()), 1e-300)

    def _best(self, totals: np.ndarray) -> np.ndarray:
        standard = (totals - self._mean) / self._deviation
        if len(self._counts) > 1:  # the best part of anything has a long tail, which would flatter it
            standard = np.where(self._is_part, self._as_normal(standard) - _PART_HANDICAP, standard)
        return standard.max(axis=0)

    def _as_normal(self, standard: np.ndarray) -> np.ndarray:
        """The normal deviate that is as rare as this gamma one (Wilson and Hilferty)."""
        return 6 / self._skew * (np.cbrt(1 + self._skew * standard / 2) - 1) + self._skew / 6

    def _totals(self, evidence: np.ndarray) -> np.ndarray:
        """For each pace, the sum over all molecules, and over the best half, quarter and eighth."""
        above = evidence - self._centre
        if len(self._counts) == 1:
            return above.sum(axis=1)
        above.sort(axis=1)
        return np.cumsum(above[:, ::-1], axis=1)[:, self._counts - 1].reshape(-1, evidence.shape[2])


class Trial:
    """One chain against its decoys. The evidence holds the chain first."""

    def __init__(self, evidence: np.ndarray) -> None:
        self.null = Null(evidence[..., 1:])
        self.score = float(self.null.scores(evidence[..., :1])[0])
        self.molecule_scores = self.null.molecule_scores(evidence[..., :1])
        self.decoys = evidence.shape[2] - 1
        self.better = self.count_better(self.null.decoy_scores)
        self._own = evidence[..., :1].copy()

    def count_better(self, scores: np.ndarray) -> int:
        return int((scores >= self.score - _TIE).sum())

    def p_value(self, more_better: int = 0, more_decoys: int = 0, spread: float = 1.0) -> float:
        """Counted if any decoy did as well, and else read from the fitted tail. It is never 0."""
        better = self.better + more_better
        counted = (1 + better) / (1 + self.decoys + more_decoys)
        return counted if better else min(counted, self.null.tail(self._own, spread))


def natural_spread(length: int) -> float:
    """How much more widely real, unrelated proteins of a length score than their shuffles do.

    An envelope of what human proteins gave on simulated blockades: 1.07 at 130 residues, 1.2 at 500, 1.3 at 1,200.
    """
    return 1 + 0.4 * length / (length + 500)


def corrected(p_value: float, tries: int) -> float:
    """The chance that the best of so many unrelated proteins would do as well (Šidák)."""
    return -math.expm1(tries * math.log1p(-p_value)) if p_value < 1 else 1.0
