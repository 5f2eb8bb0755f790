"""Choosing the evidence that tells the classes apart: their shape, or their levels and kinetics."""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from poreloop.dsp.resample import resample
from poreloop.models.classifier import Blockade, Classifier, weigh_blockade
from poreloop.models.folds import split_folds
from poreloop.models.scores import balanced_accuracy
from poreloop.models.shape.fitting import ShapeFitting, has_shape
from poreloop.models.shape.model import Shape

_FEWEST = 8  # whole blockades of each class
_SUFFICES = 0.6  # of the way from guessing to perfect
_RIGHT, _AT_ONCE = 0.95, 0.25  # balanced accuracy, and the share of the blockade seen: a shape could not be so quick
_RANDOM_DWELLS = 2.0  # upper quartile ÷ lower: a random wait has 4.8, or 3 if only the briefer ones are seen whole
_HEAD_START = 0.03  # in balanced accuracy, since shape also holds in another pore


def shape_if_better(
    blockades: Sequence[Blockade],
    classes: np.ndarray,
    pores: np.ndarray | None,
    by_kinetics: Callable[[Sequence[Blockade], np.ndarray], Classifier],
    error_rate: float | None,
    longest_s: float,
) -> Shape | None:
    """A shape model, if it does better on held-out blockades than the classifier that `by_kinetics` trains."""
    whole = np.array([each.whole and len(each.fraction) > 0 for each in blockades])
    if (np.bincount(classes, whole) < np.maximum(_FEWEST, np.bincount(classes) / 2)).any():
        return None
    blockades, classes = list(compress(blockades, whole)), classes[whole]
    pores = None if pores is None else pores[whole]
    if not any(has_shape(list(compress(blockades, classes == each))) for each in np.unique(classes)):
        return None
    if _dwell_spread(blockades, classes, pores) > _RANDOM_DWELLS:  # molecules that leave by chance run no set course
        return None
    trained_on, held_out = split_folds(classes, pores, 5, least_to_train=_FEWEST // 2).splits[-1]

    def rival(seen: Sequence[Blockade]) -> tuple[float, bool]:
        """The accuracy of the kinetics' last calls, and whether their first ones are right and come at once."""
        classifier, truth = by_kinetics([seen[row] for row in trained_on], classes[trained_on]), classes[held_out]
        calls = [weigh_blockade(classifier, seen[row]) for row in held_out]
        first, last = (balanced_accuracy([each[at].label for each in calls], truth.astype(str)) for at in (0, -1))
        shown = [each[0].samples / len(seen[row].fraction) for each, row in zip(calls, held_out, strict=True)]
        return last, bool(first >= _RIGHT and np.median(shown) <= _AT_ONCE)

    # Where each class has its own pore, depth and speed tell them apart, and would not in a mixture.
    in_one_pore, at_once = rival(_in_one_pore(blockades, classes if pores is None else pores))
    if at_once:
        return None
    fitting = ShapeFitting(blockades, classes, trained_on, held_out)
    by_shape, guessing = balanced_accuracy(fitting.held_out_calls, classes[held_out]), 1 / (classes.max() + 1)
    suffices = by_shape - guessing >= _SUFFICES * (1 - guessing)
    if by_shape <= (in_one_pore - _HEAD_START if suffices else rival(blockades)[0]):
        return None
    return fitting.finish(np.zeros(len(classes)) if pores is None else pores, error_rate, longest_s)


def _dwell_spread(blockades: Sequence[Blockade], classes: np.ndarray, pores: np.ndarray | None) -> float:
    """The upper quartile of the dwells ÷ the lower, within one class in one pore."""
    pairs = np.column_stack([classes, classes if pores is None else pores])
    groups = np.unique(pairs, axis=0, return_inverse=True)[1].ravel()  # NumPy 2.0.0 gives a column
    log_dwells = np.log([len(each.fraction) / each.rate_hz for each in blockades])
    medians = np.array([np.median(log_dwells[groups == each]) for each in range(groups.max() + 1)])
    return float(np.exp(np.ptp(np.quantile(log_dwells - medians[groups], [0.25, 0.75]))))


def _in_one_pore(blockades: Sequence[Blockade], pores: np.ndarray) -> list[Blockade]:
    """The blockades, scaled so that every pore has the same median depth and dwell."""
    sizes = np.array([(abs(1 - np.median(each.fraction)) + 1e-9, len(each.fraction)) for each in blockades])
    factors = {pore: np.median(sizes, 0) / np.median(sizes[pores == pore], 0) for pore in np.unique(pores)}
    scaled = []
    for each, pore in zip(blockades, pores, strict=True):
        deeper, longer = factors[pore].tolist()
        scaled.append(each._replace(fraction=1 - deeper * (1 - resample(each.fraction, 1.0, longer))))
    return scaled
