"""From evidence to scores and p-values, by way of decoys: shuffles of a protein's own residues.

Evidence is an array by fit, direction and chain. Whatever is chosen to suit a protein is chosen afresh for each decoy.
"""

import math
from statistics import NormalDist
from typing import NamedTuple, Protocol

import numpy as np

from poreloop.models.proteins.kernels import shuffles, swapped
from poreloop.models.proteins.residues import Codes

FIRST_DECOYS = 1000  # these set a protein's score
ENOUGH_BETTER = 10  # decoys, to count a p-value from

_TIE = 1e-3  # scores this close differ by rounding alone
_LEAST_SPREAD = 1e-3  # all shuffles of a chain such as AAAA are the same
_HANDICAP_FADES = (3.0, 5.5)  # between these scores

_ROTATIONS = 400
_ROTATION_BY_CHANCE = 3.5  # what the best rotation of a chain with no repeats seldom passes

_STEP = 10  # each stage of a tail keeps the best of so many decoys
_MOST_STAGES = 9
_STAGE_VARIANCE = (50, 1500)  # of the log of a stage's share, times its decoys: this, plus that ÷ the length (measured)
_MARGIN = 2.5  # standard errors, by which a tail errs high
_LEAST_MARGIN = 1.7  # times
_ACCEPTED = 0.3  # the share of changes to a decoy that should leave it among the best


class Scorer(Protocol):
    handicaps: np.ndarray  # of each fit

    def evidence(self, chains: np.ndarray) -> np.ndarray:
        """By fit, direction and chain, for chains of one length in rows."""


class Null:
    """What shuffled chains score."""

    def __init__(self, decoys: np.ndarray, handicaps: np.ndarray) -> None:
        self._mean = decoys.mean(axis=(1, 2), dtype=np.float64)[:, None]
        self._deviation = np.maximum(decoys.std(axis=(1, 2), dtype=np.float64), _LEAST_SPREAD)[:, None]
        self._handicaps = handicaps[:, None]

    def scores(self, evidence: np.ndarray) -> np.ndarray:
        """By how many standard deviations each chain beats the decoys, in its best direction and fit.

        A fit that expects a good match counts in full only if it finds one. Else it would help wrong proteins most.
        """
        standard = (evidence.max(axis=1) - self._mean) / self._deviation
        return (standard - self._handicaps * np.interp(standard, _HANDICAP_FADES, (1, 0))).max(axis=0)


class Tail(NamedTuple):
    """Rising scores, and for each the normal deviate that is as rare."""

    scores: list[float]
    deviates: list[float]
    least: float  # the chance of any one order of the residues

    def at(self, score: float) -> float:
        deviate = float(np.interp(score, self.scores, self.deviates))
        if score > self.scores[-1] > 0:  # far past any threshold; the tail falls faster than this
            deviate *= math.sqrt(score / self.scores[-1])
        return max(math.erfc(deviate / math.sqrt(2)) / 2, self.least)


class DecoyTest:
    """One chain against its shuffles. Chains of one length are shuffled alike."""

    def __init__(self, scorer: Scorer, codes: Codes) -> None:
        self.codes = codes
        self._scorer = scorer
        evidence = scorer.evidence(np.vstack([codes, shuffles(codes, 0, FIRST_DECOYS)]))
        self._null = Null(evidence[..., 1:], scorer.handicaps)
        scores = self._null.scores(evidence)
        self.score = float(scores[0])
        self._first_scores = scores[1:]
        self.decoys = FIRST_DECOYS
        self.better = self.first_better = _reaching(scores[1:], self.score)
        self.tail: Tail | None = None  # needed if `first_better` is less than `ENOUGH_BETTER`
        self._from_repeats = self._score_from_repeats() if self.better < ENOUGH_BETTER else 0.0

    def count_better(self, seed: int, decoys: int) -> int:
        return _reaching(self.scores(shuffles(self.codes, seed, decoys)), self.score)

    def p_value(self) -> float:
        """Counted if enough decoys did as well, and else read from the tail. It is never 0."""
        if self.tail is None or self.better >= ENOUGH_BETTER:
            return (1 + self.better) / (1 + self.decoys)
        return self.tail.at(self.score)

    def p_natural(self) -> float:
        """The same against real, unrelated proteins, which have repeats and score more widely than shuffles."""
        score = (self.score - self._from_repeats) / natural_spread(len(self.codes))
        better = _reaching(self._first_scores, score)
        p_value = self.tail.at(score) if self.tail and better < ENOUGH_BETTER else (1 + better) / (1 + FIRST_DECOYS)
        return max(p_value, self.p_value())

    def estimate_tail(self, decoys: int) -> Tail:
        """By subset simulation, with so many decoys to a stage.

        The best tenth of the decoys are changed by swaps of residues, and a change is kept if the decoy stays in that
        tenth. This gives a fresh sample of the best tenth of all shuffles, whose own best tenth is next, and so on.
        """
        kept = decoys // _STEP
        chains = shuffles(self.codes, -1, kept * _STEP)
        scores = self.scores(chains)
        tail = Tail([], [], max(math.exp(-_log_orders(self.codes)), 1e-300))
        variance = (_STAGE_VARIANCE[0] + _STAGE_VARIANCE[1] / max(len(self.codes), 20)) / len(scores)
        chance, swaps = 1.0, len(self.codes) / 8
        for stage in range(1, _MOST_STAGES + 1):
            bar = float(np.partition(scores, -kept)[-kept])
            if tail.scores and bar < tail.scores[-1] + 2 * _TIE:  # few residues give few distinct scores
                bar = float(min(scores[scores > bar + 2 * _TIE], default=bar))
            bar = min(bar, self.score)
            reached = np.flatnonzero(scores >= bar - _TIE)
            chance *= len(reached) / len(scores)
            margin = max(math.exp(_MARGIN * math.sqrt(stage * variance)), _LEAST_MARGIN)
            tail.scores.append(bar)
            tail.deviates.append(max([-NormalDist().inv_cdf(min(chance * margin, 0.999)), *tail.deviates]))
            if bar == self.score or stage == _MOST_STAGES:
                break
            best = reached[np.linspace(0, len(reached) - 1, kept).astype(int)]
            generations = [(chains[best], scores[best])]
            for step in range(_STEP):
                parents, parent_scores = generations[-1]
                changed = swapped(parents, stage * _STEP + step, max(round(swaps), 1))
                changed_scores = self.scores(changed)
                stays = changed_scores >= bar - _TIE
                generations.append(
                    (np.where(stays[:, None], changed, parents), np.where(stays, changed_scores, parent_scores))
                )
                swaps = min(swaps * math.exp(2 * (stays.mean() - _ACCEPTED)), len(self.codes))
            chains, scores = (np.concatenate(part) for part in zip(*generations[1:], strict=True))
        return tail

    def _score_from_repeats(self) -> float:
        """A chain of repeats, such as zinc fingers, fits any signal of its period, and so do its rotations."""
        length = len(self.codes)
        least = max(12, length // 12)  # further than a molecule strays
        if length <= 2 * least:
            return 0.0
        shifts = np.unique(np.linspace(least, length - least, _ROTATIONS).astype(int))
        rotations = np.lib.stride_tricks.sliding_window_view(np.tile(self.codes, 2), length)[shifts]
        return max(float(self.scores(rotations).max()) - _ROTATION_BY_CHANCE, 0.0)

    def scores(self, chains: np.ndarray) -> np.ndarray:
        """Of other orders of the same residues."""
        return self._null.scores(self._scorer.evidence(chains))


def _reaching(scores: np.ndarray, score: float) -> int:
    return int((scores >= score - _TIE).sum())


def _log_orders(codes: Codes) -> float:
    return math.lgamma(len(codes) + 1) - sum(math.lgamma(count + 1) for count in np.bincount(codes).tolist())


def natural_spread(length: int) -> float:
    """How much more widely real, unrelated proteins of a length score than their shuffles do.

    On simulated proteins the bulk of them is at most 1.1 times as wide. This allows for the few that are far wider.
    """
    return 1 + 0.4 * length / (length + 500)


def corrected(p_value: float, tries: int) -> float:
    """The chance that the best of so many unrelated proteins would do as well (Šidák)."""
    return -math.expm1(tries * math.log1p(-p_value)) if p_value < 1 else 1.0
