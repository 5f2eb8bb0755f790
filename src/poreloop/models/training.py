"""Training a classifier of either method, and finding out by cross-validation how good it is."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from inspect import signature
from typing import Any

import numpy as np

from poreloop.cores import in_threads
from poreloop.errors import PoreloopError
from poreloop.models.classifier import Blockade, Classifier, Conditions
from poreloop.models.folds import split_folds
from poreloop.models.scores import Outcome, Report, score, try_out
from poreloop.models.store import check_classes, estimator_class

MIN_EVENTS = 10  # of each class
FOLDS = 5


def new_classifier(method: str, error_rate: float | None = None, **settings: Any) -> Any:
    """An untrained classifier. Its `train_s` says how much of each blockade it wants."""
    if error_rate is not None and not 0 < error_rate < 0.5:
        raise PoreloopError(f"The error rate must lie between 0 and 0.5, such as 0.02 for 2%, not {error_rate:g}.")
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

    Everything that a method learns or tunes, it does anew in each fold. `groups` names each blockade's recording.
    `settings` go to the method's estimator. `progress` is told the share of the work that is done.
    """
    if len(blockades) != len(labels) or (groups is not None and len(groups) != len(labels)):
        raise PoreloopError(f"Each of the {len(blockades)} blockades needs one label, and one group if any has.")
    check_counts(Counter(map(str, labels)))
    for number, blockade in enumerate(blockades):
        if not len(blockade.fraction) or not np.isfinite(blockade.fraction).all():
            raise PoreloopError(f"Blockade {number} is empty, or holds values that are not numbers.")
    names = np.array([str(label) for label in labels])
    recordings = np.array([""] * len(names) if groups is None else [str(group) for group in groups])
    shares_work = "memory" in signature(estimator_class(method)).parameters
    shared: dict[str, Any] = {"memory": {}} if shares_work else {}

    def fitted(rows: np.ndarray) -> Any:
        classifier = new_classifier(method, error_rate, **settings, **shared)
        grouping = {"groups": recordings[rows]} if "groups" in signature(classifier.fit).parameters else {}
        return classifier.fit([blockades[row] for row in rows], names[rows], **grouping)

    folds = split_folds(names, recordings, FOLDS, least_to_train=MIN_EVENTS // 2)
    spread = in_threads if method == "paper" else map  # the early method's many small steps would queue for the lock
    outcomes: dict[int, Outcome] = {}
    for done, (taught, held_out) in enumerate(folds.splits, 1):
        tried = spread(partial(try_out, fitted(taught)), [blockades[row] for row in held_out])
        outcomes.update(zip(held_out, tried, strict=True))
        if progress:
            progress(done / (len(folds.splits) + 1))
    classifier = fitted(np.arange(len(names)))
    classifier.conditions_ = conditions
    if shares_work:
        classifier.memory = None
    if progress:
        progress(1.0)
    return classifier, Report(
        method=method,
        conditions=conditions,
        chosen=getattr(classifier, "chosen_", {}),
        folds=len(folds.splits),
        split_by_recording=folds.by_recording,
        **score([outcomes[row] for row in range(len(names))], names),
    )
