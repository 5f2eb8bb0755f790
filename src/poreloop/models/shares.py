"""How common each class is in a sample."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

_MEMORY = 2000  # molecules
_RECENT = 16  # molecules between updates, once there are many
_CHANGE = 12.0  # in log likelihood: the recent molecules come from another sample
_PRIOR = 0.5  # molecules of each class that are supposed before any is seen
# A power on the chances. A model is too bold on its rarest errors, and would take those for a rare class's molecules.
_CAUTION = 0.8
_DRAWS, _MOST_ROUNDS, _SETTLED = 400, 500, 1e-5


class Shares:
    """The likeliest shares, given the molecules so far (the EM method of Saerens et al., 2002).

    Chances come in as they would be if all classes were equally common.
    """

    def __init__(self, classes: int) -> None:
        self.shares = [1 / classes] * classes
        self._trust = [1.0] * classes  # a factor on the odds of each class's first calls
        self._chances = np.empty((2, _MEMORY, classes))  # at each molecule's first call, and from all that was seen
        self._count = 0

    def chances(self, if_equal: Sequence[float]) -> list[float]:
        """A molecule's chances in this sample."""
        odds = [share * chance for share, chance in zip(self.shares, if_equal, strict=True)]
        total = reduce(add, odds)  # rounded as in `add_many`
        return [each / total for each in odds]

    def confidence(self, if_equal: Sequence[float], called: int) -> float:
        """The chance that a first call is right."""
        chance = self.chances(if_equal)[called]
        return (trusted := self._trust[called] * chance) / (trusted + 1 - chance)

    def add(self, first: Sequence[float], last: Sequence[float]) -> None:
        self._chances[:, self._count % _MEMORY] = first, last
        self._counted(1)

    def add_many(self, first: np.ndarray, last: np.ndarray, called: np.ndarray) -> np.ndarray:
        """The `confidence` of each of these first calls, as they are added one after another."""
        confidences, done = np.empty(len(called)), 0
        while done < len(called):
            rows = np.arange(done, min(done + self._until_update(), len(called)))
            odds = first[rows] * self.shares
            chance = odds[rows - done, called[rows]] / odds.sum(1)
            trusted = np.take(self._trust, called[rows]) * chance
            confidences[rows] = trusted / (trusted + 1 - chance)
            self._chances[:, (self._count + rows - done) % _MEMORY] = first[rows], last[rows]
            self._counted(len(rows))
            done += len(rows)
        return confidences

    def _until_update(self) -> int:
        """Molecules. The more there have been, the less another one changes."""
        gap = 1 if self._count < 2 * _RECENT else _RECENT if self._count < _MEMORY else 16 * _RECENT
        return gap - self._count % gap

    def _counted(self, molecules: int) -> None:
        due = molecules == self._until_update()
        self._count += molecules
        if due:
            shares = self._likeliest()
            firsts, lasts = self._chances[:, : self._count]
            self.shares, self._trust = shares.tolist(), _trust(firsts, lasts, shares).tolist()

    def _likeliest(self) -> np.ndarray:
        shares = np.array(self.shares)
        if self._count > 2 * _RECENT:
            recent = self._chances[:, np.arange(self._count - _RECENT, self._count) % _MEMORY]
            own = _fitted(recent[1], np.full(len(shares), 1 / len(shares)))
            if np.log(recent[1] @ own / (recent[1] @ shares)).sum() > _CHANGE:
                self._chances[:, :_RECENT], self._count = recent, _RECENT
                return own
        return _fitted(self._chances[1, : self._count] ** _CAUTION, shares)


def _trust(first: np.ndarray, last: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The factors that make first calls as confident as the rest of their molecules' signal bears out.

    A model's rarest errors are the ones that training knows least, and they decide how good a rare class's calls are.
    """
    called, rows, classes = first.argmax(1), np.arange(len(first)), len(shares)
    claimed, borne_out = (each[rows, called] * shares[called] / (each @ shares) for each in (first, last))
    right, wrong = (np.bincount(called, each, classes) + _PRIOR for each in (borne_out, 1 - borne_out))
    trust = np.ones(classes)
    for _ in range(6):
        trusted = trust[called] * claimed / (trust[called] * claimed + 1 - claimed)
        trust *= right / wrong * (np.bincount(called, 1 - trusted, classes) + _PRIOR)
        trust /= np.bincount(called, trusted, classes) + _PRIOR
    return trust


def _fitted(chances: np.ndarray, shares: np.ndarray) -> np.ndarray:
    for _ in range(5):
        shares = shares * (1 / (chances @ shares) @ chances) + _PRIOR
        shares /= shares.sum()
    return shares


class Share(NamedTuple):
    share: float
    low: float  # the 95% interval
    high: float


def make_up(counts: Sequence[int], confusion: Sequence[Sequence[int]] | None) -> list[Share]:
    """Each class's share of the molecules of known classes, from how often each was called.

    `confusion` is that of cross-validation, with `unknown` last. The intervals allow for chance in both. Without a
    confusion, the calls are taken as right.
    """
    rng, called = np.random.default_rng(0), np.array(counts, float)
    classes = len(called)
    known = np.eye(classes, classes + 1) * 1e9 if confusion is None else np.array(confusion, float)
    # The first draw is the data as they are. The prior allows each class half an error that was not seen.
    seen = np.vstack([called + 1e-9, rng.gamma(called + _PRIOR, size=(_DRAWS, classes))])
    rates = np.concatenate([known[None] + 1e-9, rng.gamma(known + _PRIOR / classes, size=(_DRAWS, *known.shape))])
    rates = (rates / rates.sum(-1, keepdims=True))[..., :-1] + 1e-12
    molecules = seen.mean(1, keepdims=True) * np.ones(classes)
    called_at_all = rates.sum(-1)
    for _ in range(_MOST_ROUNDS):
        before = molecules
        molecules = before * (rates @ (seen / (before[:, None] @ rates)[:, 0])[..., None])[..., 0] / called_at_all
        if np.abs(molecules - before).max() < _SETTLED * called.sum():
            break
    shares = molecules / molecules.sum(1, keepdims=True)
    low, high = np.quantile(shares[1:], [0.025, 0.975], axis=0)
    rows = np.column_stack([shares[0], np.minimum(low, shares[0]), np.maximum(high, shares[0])])
    return [Share(*row) for row in rows.round(6).tolist()]
