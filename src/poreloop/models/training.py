"""Training a classifier of either method, and finding out by cross-validation how good it is."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from inspect import signature
from numbers import Real
from typing import Any

import numpy as np

from poreloop.cores import in_threads
from poreloop.errors import PoreloopError
from poreloop.models.adaptation import Adaptation
from poreloop.models.classifier import Blockade, Classifier, Conditions, weigh_blockade
from poreloop.models.folds import split_folds
from poreloop.models.paper import PaperClassifier
from poreloop.models.scores import HeldOut, Report, held_out, score
from poreloop.models.store import check_classes, estimator_class
from poreloop.records import UNKNOWN

MIN_EVENTS = 10  # of each class
FOLDS = 5


def new_classifier(method: str, error_rate: float | None = None, **settings: Any) -> Any:
    """An untrained classifier. Its `train_s` says how much of each blockade it wants."""
    if error_rate is not None and not (isinstance(error_rate, Real) and 0 < error_rate < 0.5):
        raise PoreloopError(f"The error rate must lie between 0 and 0.5, such as 0.02 for 2%, not {error_rate!r}.")
    classifier = estimator_class(method)(error_rate=error_rate, **settings)
    classifier.check_settings()
    return classifier


def check_counts(events: Mapping[str, int]) -> None:
    """Refuse classes, each with its number of events, that no classifier could be trained on."""
    check_classes(sorted(events))
    if scarce := [f"{name!r} has {count}" for name, count in events.items() if count < MIN_EVENTS]:
        raise PoreloopError(f"Too few events to train on: {', '.join(scarce)}, and a class needs {MIN_EVENTS} or more.")


def train(
    blockades: Sequence[Blockade],
    labels: Sequence[str],
    *,
    method: str = "early",
    conditions: Conditions,
    groups: Sequence[Any] | None = None,
    error_rate: float | None = None,
    progress: Callable[[float], None] | None = None,
    **settings: Any,
) -> tuple[Classifier, Report]:
    """A classifier trained on all blockades, and a report on others like it, each tried on blockades it had not seen.

    Everything that a method learns or tunes, it does anew in each fold. `groups` names each blockade's pore.
    `settings` go to the method's estimator. `progress` is told the share of the work that is done.
    """
    if len(blockades) != len(labels) or (groups is not None and len(groups) != len(labels)):
        raise PoreloopError(f"Each of the {len(blockades)} blockades needs one label, and one group if any has.")
    check_counts(Counter(map(str, labels)))
    for number, blockade in enumerate(blockades):
        if not len(blockade.fraction) or not np.isfinite(blockade.fraction).all():
            raise PoreloopError(f"Blockade {number} is empty, or holds values that are not numbers.")
    names = np.array([str(label) for label in labels])
    pores = np.array([""] * len(names) if groups is None else [str(group) for group in groups])
    shares_work = "memory" in signature(estimator_class(method)).parameters
    shared: dict[str, Any] = {"memory": {}} if shares_work else {}

    def fitted(rows: np.ndarray, **changes: Any) -> Any:
        classifier = new_classifier(method, error_rate, **settings | shared | changes)
        return classifier.fit([blockades[row] for row in rows], names[rows], None if groups is None else pores[rows])

    folds = split_folds(names, pores, FOLDS, least_to_train=MIN_EVENTS // 2)
    outcomes: dict[int, HeldOut] = {}
    progress = progress or (lambda share: None)
    progress(0.0)
    for done, (trained_on, rows) in enumerate(folds.splits, 1):
        # Held-out molecules are as noisy as the rest, so a fold need not prepare for a noisier day.
        classifier = fitted(trained_on, **({"noisier": ()} if method == "early" else {}))
        outcomes.update(zip(rows, _tested(classifier, [blockades[row] for row in rows], pores[rows]), strict=True))
        progress(done / (len(folds.splits) + 1))
    classifier = fitted(np.arange(len(names)))
    if shares_work:
        classifier.memory = None
    progress(1.0)
    report = Report(
        method=method,
        conditions=conditions,
        chosen=classifier.chosen_,
        folds=len(folds.splits),
        split_by_recording=folds.by_recording,
        **score([outcomes[row] for row in range(len(names))], names),
    )
    classifier.conditions_, classifier.confusion_ = conditions, report.confusion
    report.notes = _if_unmet(error_rate, report) if error_rate else []
    return classifier, report


def _tested(classifier: Classifier, blockades: list[Blockade], pores: np.ndarray) -> Iterator[HeldOut]:
    """As in a run on each pore."""
    if isinstance(classifier, PaperClassifier):  # its look is one long kernel, and learns nothing from a run
        yield from in_threads(lambda each: held_out(classifier, each, weigh_blockade(classifier, each)), blockades)
        return
    runs: dict[tuple[str, float], Adaptation] = {}
    for each, pore in zip(blockades, pores, strict=True):
        if (pore, each.rate_hz) not in runs:
            runs[pore, each.rate_hz] = Adaptation(classifier, each.rate_hz)
            runs[pore, each.rate_hz].calls(each)  # a run's first look is longer than the rest, and would flatter them
        yield held_out(classifier, each, runs[pore, each.rate_hz].calls(each))


def _if_unmet(error_rate: float, report: Report) -> list[str]:
    """A note if more calls were wrong than chance explains, or if the rate was met only by hardly calling at all."""
    unknown = 1 - report.balanced_accuracy - report.wrong
    if report.wrong > error_rate + (error_rate / sum(report.events.values())) ** 0.5:
        found = f"{report.wrong:.1%} of the held-out molecules were given another class"
    elif unknown > 0.5:
        found = f"{unknown:.0%} of the held-out molecules were {UNKNOWN}"
    else:
        return []
    return [
        f"An error rate of {error_rate:g} cannot be met: {found}. The classes overlap too much. A longer look, more "
        "molecules to train on, or a vote of several molecules may help."
    ]
