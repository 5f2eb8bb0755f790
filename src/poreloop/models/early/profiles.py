"""What each group of molecules is like, and how much its molecules differ from each other."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from poreloop.models.early.kernels import DROPS, FEATURES, OFFSET, PLAIN, QUIET, START, SWITCHES, TIME, weigh_tallies

_SHAPES = np.array([0.3, 0.6, 1.2, 2.0, 3.0, 4.5, 7.0, 12.0, 25.0])  # of a gamma distribution: 1 ÷ its variation²
_BORROWED = 5.0  # molecules' worth of what a group takes from the others, which carries a small group
_LEAST_SPREAD = 0.002  # of a level from molecule to molecule, as a share of the open current
_SMALLEST_GROUP = 15
_MOST_GROUPS = 4  # in a class
_WORTH_A_SPLIT = 0.8  # in log likelihood a molecule


class Tallies(NamedTuple):
    """Of some of the training molecules, at one checkpoint or at their ends."""

    molecules: np.ndarray  # which ones
    tallies: np.ndarray
    features: np.ndarray
    noises: np.ndarray


class Profiles(NamedTuple):
    rates: np.ndarray  # group × (mean a frame, gamma shape) × level and start × counted column of the tally
    offsets: np.ndarray  # group × (mean, spread of its own, spread shared with the other levels) × level


def fit_profiles(ends: Tallies, member: np.ndarray) -> Profiles:
    """From each molecule's tally over all of its signal. `member` is group × molecule, 1 where it belongs."""
    seen = member.any(0)
    tallies, member = ends.tallies[seen], member[:, seen]
    return Profiles(_rates(tallies, member), _offsets(tallies[:, :START], ends.noises[seen], member))


def split_class(ends: Tallies, own: np.ndarray) -> list[np.ndarray]:
    """The groups of one class, as masks like `own`. A label such as "unwanted" covers several kinds of molecule."""
    waiting = [own]
    groups: list[np.ndarray] = []
    while waiting:
        group = waiting.pop(0)
        room = len(groups) + len(waiting) + 2 <= _MOST_GROUPS and group.sum() >= 2 * _SMALLEST_GROUP
        gain, half = _best_split(Tallies._make(column[group] for column in ends)) if room else (0.0, group)
        if gain < _WORTH_A_SPLIT:
            groups.append(group)
            continue
        first = group.copy()
        first[group] = half
        waiting += [first, group & ~first]
    return groups


def _best_split(ends: Tallies) -> tuple[float, np.ndarray]:
    """Halve the molecules by their mean or their spread, and let each move to the half that explains it better."""
    splits = []
    for feature in ends.features.T[:2]:
        half, gain = feature > feature.mean(), 0.0
        for _ in range(4):
            if min(half.sum(), (~half).sum()) < _SMALLEST_GROUP:
                gain = 0.0
                break
            member = np.array([half, ~half, half | ~half], float)
            clouds, _ = fit_clouds(ends.features, member, None)
            found = weigh_tallies(*ends[1:], np.iinfo(np.int64).max, *fit_profiles(ends, member), clouds)
            fits = found[:, 0, :, :PLAIN].sum(-1) + np.log(member.mean(1))
            gain = float(np.mean(np.logaddexp(fits[:, 0], fits[:, 1]) - fits[:, 2]))
            best, half = half, fits[:, 0] > fits[:, 1]
        splits.append((gain, best if gain else half))
    return max(splits, key=lambda split: split[0])


def _rates(tallies: np.ndarray, member: np.ndarray) -> np.ndarray:
    levels = tallies.shape[1] - 2
    counts, times = tallies[:, :-1, DROPS : SWITCHES + levels], tallies[:, :-1, TIME, None]
    pooled = (counts.sum(0) + 0.5) / (times.sum(0) + 1)
    rates = np.repeat(pooled[None], len(member), 0)
    shapes = np.full(rates.shape, 4.0)
    for _ in range(2):
        for _ in range(3):
            # A molecule with many counts says no more of its group than its own rate can.
            say = 1 / (1 + np.tensordot(member.T, rates / shapes, 1) * times)
            rates = (np.tensordot(member, say * counts, 1) + 0.5) / (
                np.tensordot(member, say * times, 1) + 0.5 / pooled
            )
        expected = np.tensordot(member.T, rates, 1) * times
        fits = np.array([np.tensordot(member, _log_likelihood(counts, expected, shape), 1) for shape in _SHAPES])
        fits += 0.3 * fits.sum(1, keepdims=True) - 0.5 * np.log(_SHAPES / 4)[:, None, None, None] ** 2
        shapes = _SHAPES[fits.argmax(0)]
    return np.stack([rates, shapes], 1)


def _log_likelihood(counts: np.ndarray, expected: np.ndarray, shape: float) -> np.ndarray:
    """The negative binomial's, less the terms without `shape`."""
    rising = gammaln(shape + np.arange(counts.max() + 1)) - gammaln(shape)
    return rising[counts.astype(np.intp)] + shape * np.log(shape) - (shape + counts) * np.log(shape + expected)


def _offsets(tallies: np.ndarray, noises: np.ndarray, member: np.ndarray) -> np.ndarray:
    quiet = np.maximum(tallies[..., QUIET], 1e-9)
    measured, error = tallies[..., OFFSET] / quiet, noises[:, None] ** 2 / quiet
    typical = (0.3 * np.median(noises)) ** 2
    variances = np.full((len(member), quiet.shape[1]), typical)
    for _ in range(4):
        own = member.T @ variances
        say = own / (own + error)
        pooled = (say * measured).sum(0) / (say.sum(0) + 1e-9)
        means = (member @ (say * measured) + 0.5 * pooled) / (member @ say + 0.5)
        miss = measured - member.T @ means
        excess = say**2 * (miss**2 - error)
        pooled = (excess.sum(0) + typical) / ((say**2).sum(0) + 1)
        variances = (member @ excess + _BORROWED * pooled) / (member @ say**2 + _BORROWED)
        variances = np.maximum(variances, _LEAST_SPREAD**2)
    standard = say * miss / np.sqrt(member.T @ variances)
    pairs = ~np.eye(quiet.shape[1], dtype=bool)
    shared = np.clip((standard.T @ standard)[pairs].sum() / ((say.T @ say)[pairs].sum() + _BORROWED), 0.0, 0.9)
    doubt = variances / (member @ say + 0.5)  # of the group's mean itself
    return np.stack([means, np.sqrt(variances * (1 - shared) + doubt), np.sqrt(variances * shared)], 1)


def fit_clouds(features: np.ndarray, member: np.ndarray, earlier: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Each group's cloud of plain features at one checkpoint, for `weigh_tallies`, and the moments behind it.

    `earlier` is the moments of the checkpoint before: a group with few molecules left keeps to those.
    """
    rows = np.column_stack([features, np.ones(len(features))])
    moments = (member[:, None, :] * rows.T) @ rows
    moments += 1e-6 * moments.sum(0) if earlier is None else 0.5 * earlier
    sizes = moments[:, -1:, -1:]
    means = moments[:, -1:, :-1] / sizes
    scatter = moments[:, :-1, :-1] - sizes * means.mT * means
    pooled = np.diag(np.diag(scatter.sum(0)) / sizes.sum() + 1e-8)
    covariance = (scatter + 0.02 * scatter * np.eye(FEATURES) + _BORROWED * pooled) / (sizes + _BORROWED)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    return np.concatenate([whitening, means], 1), moments / sizes
