"""Keeping a pore's own depth out of what training learns about a class.

Pores differ in depth by a few percent, which is more than many classes do. If each class was recorded in another pore,
that difference would tell them apart in training and mislead in a mixture.
"""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.csgraph import connected_components

from poreloop.dsp.resample import frames_of
from poreloop.models.classifier import Blockade

_SPREAD = 0.025  # of the log depth, from pore to pore (assumed)
# Recordings are of one pore if their open currents and their noise agree closely. If they agree only loosely, they are
# unless they show the same levels at depths that differ as pores do.
_CLOSELY, _LOOSELY, _AS_PORES_DO = (0.01, 0.02), (0.05, 0.04), (0.012, 0.06)
_STEP = 0.001
_EDGES = np.arange(-3.0, 0.3, _STEP)  # of the log depth
_SHIFTS = np.arange(-120, 121)  # in steps
_MEAN_S, _MOST_MOLECULES = 0.0005, 100
_BLUR, _ALIKE = 0.005, 0.8  # in log depth; and the overlap from which two patterns are the same
_SHIFT_ERROR = 0.007  # what is left of a pore's depth once its levels are matched to another class's
_SEVERAL_LEVELS = 0.04  # the least spread of a pattern's log depths
_ODDS_OF_SAME_LEVELS = 25.0  # for two classes whose patterns agree as they stand


def in_one_pore(blockades: Sequence[Blockade], classes: np.ndarray, recordings: np.ndarray) -> list[Blockade]:
    """The blockades at the depths that a single pore might have given them."""
    numbers = np.unique(recordings, return_inverse=True)[1]
    if not numbers.any():
        return list(blockades)
    recorded = np.zeros((numbers.max() + 1, classes.max() + 1, len(_EDGES) - 1), np.float32)
    for number, label in set(zip(numbers.tolist(), classes.tolist(), strict=True)):
        rows = np.flatnonzero((numbers == number) & (classes == label))
        recorded[number, label] = _pattern([blockades[row] for row in rows[:: len(rows) // _MOST_MOLECULES + 1]])
    pore_of = _pores(blockades, numbers, recorded.max(1))
    if not (pores := pore_of[numbers]).any():
        return list(blockades)
    patterns = np.array([recorded[pore_of == pore].max(0) for pore in range(pores.max() + 1)])
    # Pores that share a class can be compared.
    has = patterns.any(2).astype(float)
    count, families = connected_components(has @ has.T)
    shifts, pooled = np.zeros(len(patterns)), np.zeros((count, 1, patterns.shape[2]))
    for family in range(count):
        shifts[families == family], _, pooled[family] = _aligned(patterns[families == family])
    log_depths = shifts[pores]
    if count > 1:
        # The rest cannot. Either their levels are the same, or each molecule stands for another pore that it might
        # have been in.
        shifts, alike, _ = _aligned(pooled)
        odds = _ODDS_OF_SAME_LEVELS * (alike & [_has_levels(each) for (each,) in pooled])
        odds *= np.exp(-0.25 * (shifts / _SPREAD) ** 2)
        rng, family = np.random.default_rng(0), families[pores]
        same = rng.random(len(pores)) < np.clip(2 * odds / (1 + odds) - 0.6, 0, 1)[family]
        unknown = rng.normal(0, _SPREAD / np.sqrt(np.bincount(families))[family])
        log_depths += np.where(same, rng.normal(shifts[family], _SHIFT_ERROR), unknown)
    scales = np.exp(-log_depths).tolist()
    return [each._replace(fraction=1 - (1 - each.fraction) * by) for each, by in zip(blockades, scales, strict=True)]


def _pores(blockades: Sequence[Blockade], recordings: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """Each recording's pore, numbered from 0."""
    sizes = np.array([(abs(each.open_pa) or 1.0, each.noise * (abs(each.open_pa) or 1.0)) for each in blockades])
    usual = np.log([np.median(sizes[recordings == number], 0) + 1e-9 for number in range(len(patterns))])

    def same(first: int, second: int) -> bool:
        differences = np.abs(usual[first] - usual[second])
        if (differences <= _CLOSELY).all() or not (differences <= _LOOSELY).all():
            return bool((differences <= _CLOSELY).all())
        shift, overlap = _match(patterns[first, None], patterns[second, None])
        least, most = _AS_PORES_DO
        return not (overlap > _ALIKE and _has_levels(patterns[first]) and least < abs(shift) * _STEP < most)

    firsts: list[int] = []  # of each recording, the first one of its pore
    for number in range(len(patterns)):
        firsts.append(next((first for first in dict.fromkeys(firsts) if same(first, number)), number))
    return np.unique(firsts, return_inverse=True)[1]


def _pattern(blockades: list[Blockade]) -> np.ndarray:
    """How often each depth occurs. The root lets a brief level count beside a lasting one."""
    depths = []
    for each in blockades:
        width = max(min(round(_MEAN_S * each.rate_hz), len(each.fraction) // 8), 1)
        depths.append(np.abs(1 - frames_of(np.ascontiguousarray(each.fraction, np.float32), width)))
    counts = np.histogram(np.log(np.concatenate(depths) + 1e-9), _EDGES)[0]
    return np.sqrt(gaussian_filter1d(counts / max(counts.sum(), 1), _BLUR / _STEP))


def _has_levels(pattern: np.ndarray) -> bool:
    return bool(np.cov(_EDGES[1:], aweights=pattern**2 + 1e-12, ddof=0) > _SEVERAL_LEVELS**2)


def _match(own: np.ndarray, others: np.ndarray) -> tuple[int, float]:
    """For two patterns of each class: by how many steps the first are deeper, and how well they then overlap."""
    overlaps, sizes = np.zeros(len(_SHIFTS)), 1e-9
    for label in np.flatnonzero(own.any(1)):
        overlaps += np.correlate(np.pad(own[label], _SHIFTS[-1]), others[label])
        sizes += np.linalg.norm(own[label]) * np.linalg.norm(others[label])
    return int(_SHIFTS[overlaps.argmax()]), float(overlaps.max() / sizes)


def _aligned(patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For patterns by pore and class: each pore's log depth beside the median pore's, whether it is like any other,
    and one pattern for them all."""
    shifts, alike, moved = np.zeros(len(patterns), int), np.zeros(len(patterns), bool), patterns.copy()
    for _ in range(3 if len(patterns) > 1 else 0):
        total = moved.sum(0)
        for pore, own in enumerate(patterns):
            total -= moved[pore]
            shift, overlap = _match(own, total)
            shifts[pore], alike[pore] = shift * (overlap > _ALIKE / 2), overlap > _ALIKE
            moved[pore] = np.roll(own, -shifts[pore], 1)
            total += moved[pore]
    middle = round(np.median(shifts))
    return (shifts - middle) * _STEP, alike, np.roll(np.sqrt(np.mean(moved**2, (0, 1))), middle)
