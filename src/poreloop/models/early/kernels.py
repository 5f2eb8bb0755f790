"""The compiled steps of one weighing, which training runs too.

A molecule's *tally* is a table of running sums with a row for each level, and two rows more:

    level i      frames | quiet frames | sum of their offsets | drops | rises | switches to level 0, 1, …
    START        1      |              |                      |       |       | 1 under the first level
    RUNNING      the sums behind the plain features, and where the last piece left off
"""

import math

import numpy as np

from poreloop.compiled import kernel
from poreloop.models.dwell.levels import OUTLIER, follow_levels
from poreloop.records import Samples

TIME, QUIET, OFFSET, DROPS, RISES, SWITCHES = range(6)
START, RUNNING = -2, -1
_COUNT, _SUM, _SQUARES, _MOMENT, _ROUGHNESS, _LOWEST, _HIGHEST, _LAST, _LEVEL, _AWAY = range(10)

FEATURES = 6  # mean, spread, roughness, lowest, highest, trend
KINETICS, LEVELS, PLAIN = range(3)  # the kinds of evidence
KINDS = 3
SCALES_A_PATH = 3  # neighbouring scales of depth that share one path through the levels

_LEVEL_TAILS = 16.0  # degrees of freedom of Student's t: real molecules stray further than a Gaussian allows
_PLAIN_TAILS = 6.0
_MOST_EVIDENCE = 25.0  # of one kind against one group, in log likelihood
_MOST_STANDARD = 4.0


def empty_tally(levels: int) -> np.ndarray:
    return np.zeros((levels + 2, max(SWITCHES + levels, _AWAY + 1)))


@kernel()
def add_frames(tally: np.ndarray, frames: Samples, path: np.ndarray, levels: np.ndarray, noise: float) -> None:
    """Add the next frames, and the level that each is at."""
    sums = tally[RUNNING]
    if len(frames) and sums[_COUNT] == 0:
        sums[_LOWEST] = sums[_HIGHEST] = sums[_LAST] = frames[0]
        sums[_LEVEL] = path[0]
        tally[START, TIME] = tally[START, SWITCHES + path[0]] = 1.0
    before, away = int(sums[_LEVEL]), int(sums[_AWAY])
    limit = OUTLIER * noise
    for index in range(len(frames)):
        value, level = float(frames[index]), int(path[index])
        offset = value - levels[level]
        row = tally[level]
        row[TIME] += 1
        if level != before:
            tally[before, SWITCHES + level] += 1
            away = 0
        elif index + 1 == len(frames) or path[index + 1] == level:  # a dwell's first and last frames hold its edges
            row[QUIET] += 1
            row[OFFSET] += min(max(offset, -limit), limit)
            if abs(offset) > limit:
                away = DROPS if offset < 0 else RISES
            elif away:
                row[away] += 1
                away = 0
        before = level
        sums[_MOMENT] += sums[_COUNT] * value
        sums[_COUNT] += 1
        sums[_SUM] += value
        sums[_SQUARES] += value * value
        sums[_ROUGHNESS] += min(abs(value - sums[_LAST]), limit)
        sums[_LOWEST] = min(sums[_LOWEST], value)
        sums[_HIGHEST] = max(sums[_HIGHEST], value)
        sums[_LAST] = value
    sums[_LEVEL], sums[_AWAY] = before, away


@kernel()
def plain_features(tally: np.ndarray, noise: float, trained_noise: float) -> np.ndarray:
    """What can be said of the signal so far without its levels."""
    sums = tally[RUNNING]
    count = max(sums[_COUNT], 1.0)
    mean = sums[_SUM] / count
    features = np.empty(FEATURES)
    features[0] = mean
    # What stands well above the noise is the molecule's own, and must not shrink on a noisier day.
    variance = max(sums[_SQUARES] / count - mean * mean, 0.0)
    own = max(variance - 2 * noise**2, 0.0)
    features[1] = 0.5 * math.log((variance - own) / noise**2 + own / trained_noise**2 + 0.1)
    features[2] = math.log(sums[_ROUGHNESS] / count / noise + 0.3)
    features[3] = sums[_LOWEST]
    features[4] = sums[_HIGHEST]
    features[5] = (sums[_MOMENT] / count - mean * (count - 1) / 2) / count
    return features


@kernel()
def weigh_tallies(
    tallies: np.ndarray,
    features: np.ndarray,
    noises: np.ndarray,
    longest: int,
    rates: np.ndarray,
    offsets: np.ndarray,
    clouds: np.ndarray,
) -> np.ndarray:
    """For each molecule, its evidence (log likelihood against the best group's) and its misfit (in standard
    deviations), by group and kind. The last three arguments come from `profiles`.

    A tally of more than `longest` frames is scaled down to that many, since nothing was calibrated past there.
    """
    found = np.empty((len(tallies), 2, len(rates), KINDS))
    for molecule in range(len(tallies)):
        tally, evidence, misfit = tallies[molecule], found[molecule, 0], found[molecule, 1]
        share = min(longest / max(tally[RUNNING, _COUNT], 1.0), 1.0)
        for group in range(len(rates)):
            evidence[group, KINETICS], misfit[group, KINETICS] = _kinetics(tally, share, rates[group])
            evidence[group, LEVELS], misfit[group, LEVELS] = _levels(tally, share, noises[molecule], offsets[group])
            evidence[group, PLAIN], misfit[group, PLAIN] = _plain(features[molecule], clouds[group])
        for kind in range(KINDS):
            best = -np.inf
            for group in range(len(rates)):
                best = max(best, evidence[group, kind])
            for group in range(len(rates)):
                evidence[group, kind] = max(evidence[group, kind] - best, -_MOST_EVIDENCE)
    return found


@kernel()
def misfits_by_scale(
    frames: Samples, scales: np.ndarray, levels: np.ndarray, noise: float, rates: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """The squared misfit of a molecule's levels and rates to the nearest group, with its depth times each scale."""
    misfits = np.empty(len(scales))
    scaled = np.empty(len(frames), np.float32)
    for first in range(0, len(scales), SCALES_A_PATH):
        scale = scales[min(first + SCALES_A_PATH // 2, len(scales) - 1)]
        for frame in range(len(frames)):
            scaled[frame] = 1 - (1 - frames[frame]) * scale
        tally = np.zeros((len(levels) + 2, max(SWITCHES + len(levels), _AWAY + 1)))
        path = follow_levels(scaled, levels, noise * scale, np.zeros(len(levels)))
        add_frames(tally, scaled, path, levels, noise * scale)
        of_rates = np.empty(len(rates))
        for group in range(len(rates)):
            of_rates[group] = _kinetics(tally, 1.0, rates[group])[1] ** 2
        for index in range(first, min(first + SCALES_A_PATH, len(scales))):
            for level in range(len(levels)):
                tally[level, OFFSET] += tally[level, QUIET] * (1 - levels[level]) * (1 - scales[index] / scale)
            scale, misfits[index] = scales[index], np.inf
            for group in range(len(rates)):
                misfit = _levels(tally, 1.0, noise * scale, offsets[group])[1] ** 2 + of_rates[group]
                misfits[index] = min(misfits[index], misfit)
    return misfits


@kernel()
def _kinetics(tally: np.ndarray, share: float, rates: np.ndarray) -> tuple[float, float]:
    """Each count is Poisson, at a rate that each molecule draws from its group's gamma distribution."""
    evidence = worst = 0.0
    for row in range(rates.shape[1]):
        time = tally[row, TIME] * share
        if time == 0:
            continue
        for column in range(rates.shape[2]):
            rate, shape = rates[0, row, column], rates[1, row, column]
            count, expected = tally[row, DROPS + column] * share, rate * time
            stretch = math.log1p(expected / shape)
            evidence -= (shape + count) * stretch
            deviance = shape * stretch
            if count > 0:
                evidence += math.lgamma(shape + count) - math.lgamma(shape) + count * math.log(rate / shape)
                deviance = count * math.log(count / expected) - (count + shape) * (math.log1p(count / shape) - stretch)
            worst = max(worst, deviance)
    return evidence, math.sqrt(2 * worst)


@kernel()
def _levels(tally: np.ndarray, share: float, noise: float, offsets: np.ndarray) -> tuple[float, float]:
    """Each level's mean is off by an amount of its own, and by one that all of a molecule's levels share."""
    squares = along = common = log_volume = seen = 0.0
    for level in range(offsets.shape[1]):
        quiet = tally[level, QUIET]
        if quiet == 0:
            continue
        miss, shared = tally[level, OFFSET] / quiet - offsets[0, level], offsets[2, level]
        variance = offsets[1, level] ** 2 + noise**2 / (quiet * share)
        squares += miss * miss / variance
        along += miss * shared / variance
        common += shared * shared / variance
        log_volume += math.log(variance)
        seen += 1
    squares = max(squares - along * along / (1 + common), 0.0)
    evidence = -0.5 * (log_volume + math.log1p(common) + (_LEVEL_TAILS + seen) * math.log1p(squares / _LEVEL_TAILS))
    return evidence, math.sqrt(squares)


@kernel()
def _plain(features: np.ndarray, cloud: np.ndarray) -> tuple[float, float]:
    """`cloud` is a triangular whitening matrix, and under it the group's mean."""
    squares = log_scale = 0.0
    for row in range(FEATURES):
        standard = 0.0
        for column in range(row + 1):
            standard += cloud[row, column] * (features[column] - cloud[FEATURES, column])
        squares += standard * standard
        log_scale += math.log(cloud[row, row])
    return log_scale - 0.5 * (_PLAIN_TAILS + FEATURES) * math.log1p(squares / _PLAIN_TAILS), math.sqrt(squares)


@kernel()
def judge(
    found: np.ndarray,
    features: np.ndarray,
    kinds: np.ndarray,
    scaling: np.ndarray,
    slopes: np.ndarray,
    classes: np.ndarray,
) -> np.ndarray:
    """For each molecule, each class's log probability, and last its strangeness: over 1 if it fits no group.

    `kinds` holds each kind's weight and its limit of misfit; `scaling` each feature's mean and spread; `slopes`
    each group's weight on each feature, and last its constant; `classes` each group's class, in rising order.
    """
    verdicts = np.zeros((len(found), classes[-1] + 2))
    scores = np.empty(len(classes))
    for molecule in range(len(found)):
        verdict = verdicts[molecule]
        verdict[-1], best, total = np.inf, -np.inf, 0.0
        for group in range(len(classes)):
            score, strangeness = slopes[group, FEATURES], 0.0
            for kind in range(KINDS):
                score += kinds[0, kind] * found[molecule, 0, group, kind]
                strangeness = max(strangeness, found[molecule, 1, group, kind] / kinds[1, kind])
            for feature in range(FEATURES):
                standard = (features[molecule, feature] - scaling[0, feature]) / scaling[1, feature]
                score += slopes[group, feature] * min(max(standard, -_MOST_STANDARD), _MOST_STANDARD)
            scores[group], best = score, max(best, score)
            verdict[-1] = min(verdict[-1], strangeness)
        for group in range(len(classes)):
            odds = math.exp(max(scores[group] - best, -2 * _MOST_EVIDENCE))
            verdict[classes[group]] += odds
            total += odds
        for index in range(len(verdict) - 1):
            verdict[index] = math.log(verdict[index] / total)
    return verdicts


def standardised(features: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    """As `judge` takes them."""
    return ((features - scaling[0]) / scaling[1]).clip(-_MOST_STANDARD, _MOST_STANDARD)
