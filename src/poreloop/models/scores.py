"""What the calls on held-out molecules say about a classifier. `unknown` counts as wrong throughout."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from poreloop.models.classifier import Blockade, Call, Classifier, Conditions, Weighing
from poreloop.models.vote import Vote
from poreloop.records import UNKNOWN

TIMES_S = tuple(float(f"{digit}e{power}") for power in range(-3, 2) for digit in (1, 2, 5))
VOTES = (3, 5, 15)


class AtTime(Struct):
    """If every molecule had to be called by this time."""

    time_s: float
    balanced_accuracy: float
    decided: float  # the share that had its call by then anyway


class Report(Struct):
    """How a model did on held-out molecules, in up to five folds. `unknown` counts as wrong.

    Whatever a method learns or tunes, it does anew inside each fold. Figures are of the first call, unless they say.
    """

    method: str
    """The method that was trained."""
    classes: list[str]
    """The labels, in the order of `confusion`."""
    events: dict[str, int]
    """How many of each class were used."""
    conditions: Conditions
    """The rate, filter and bias of the training signal."""
    chosen: dict[str, Any]
    """The hyper-parameters of the model that was trained on everything."""
    folds: int
    """How many there were."""
    split_by_recording: list[str]
    """The classes whose folds hold out whole pores. Each recording or channel counts as a pore."""
    balanced_accuracy: float
    """The mean of the classes' recalls."""
    precision: dict[str, float | None]
    """The share of the calls of each class that are right; null for a class that was never called."""
    recall: dict[str, float]
    """The share of each class's molecules that get its label."""
    confusion: list[list[int]]
    """A row for each true class. A column for each class that was called, and a last for `unknown`."""
    mean_decided_s: float
    """The signal that a first call used."""
    accuracy_by_time: list[AtTime]
    """The balanced accuracy if every blockade were cut at 1, 2, 5, 10, … ms, and the share that had been called by then
    anyway.
    """
    accuracy_by_vote: dict[int, float]
    """The same when 3, 5 or 15 consecutive molecules of a class vote."""
    final_balanced_accuracy: float
    """That of the last call on each molecule."""
    wrong: float
    """The share of first calls that name another class, as a mean over the classes."""
    notes: list[str] = []
    """Cautions."""


class HeldOut(NamedTuple):
    """What was made of one molecule that the classifier had not seen."""

    label: str
    confidence: float
    decided_s: float
    final_label: str
    if_cut: list[str]  # the label from the blockade cut at each of TIMES_S before the first call


def held_out(classifier: Classifier, blockade: Blockade, calls: list[Call]) -> HeldOut:
    """From the calls that the live loop would make. It adds those that it would have made with less time."""
    first, *_ = calls = calls or [Call(UNKNOWN, 0.0, len(blockade.fraction))]
    cuts = [cut for time_s in TIMES_S if (cut := _samples(time_s, blockade.rate_hz)) < first.samples]
    if_cut = [first_call(classifier, blockade._replace(fraction=blockade.fraction[:n], whole=False)) for n in cuts]
    confidence, decided_s = max(first.chances, default=first.confidence), first.samples / blockade.rate_hz
    return HeldOut(first.label, confidence, decided_s, calls[-1].label, [call.label for call in if_cut])


def first_call(classifier: Classifier, blockade: Blockade) -> Call:
    """The first of `weigh_blockade`'s calls, without the work for the others."""
    weighing = Weighing(classifier.look(blockade.rate_hz, blockade.noise))
    fed = 0
    while (due := weighing.look.due) is not None and fed < len(blockade.fraction):
        if calls := weighing.feed(blockade.fraction[fed:due]):
            return calls[0]
        fed = due
    return next(iter(weighing.finish(blockade.whole)), Call(UNKNOWN, 0.0, len(blockade.fraction)))


def score(outcomes: Sequence[HeldOut], labels: np.ndarray) -> dict[str, Any]:
    """The fields of a `Report` that come from held-out calls."""
    classes = np.unique(labels).tolist()
    called = np.array([outcome.label for outcome in outcomes])
    confusion = np.array(
        [[np.sum(called[labels == row] == column) for column in [*classes, UNKNOWN]] for row in classes]
    )
    right, times_called = confusion.diagonal(), confusion.sum(axis=0)
    return {
        "classes": classes,
        "events": dict(zip(classes, confusion.sum(axis=1).tolist(), strict=True)),
        "balanced_accuracy": balanced_accuracy(called, labels),
        "final_balanced_accuracy": balanced_accuracy([outcome.final_label for outcome in outcomes], labels),
        "wrong": float(np.mean((confusion[:, :-1].sum(axis=1) - right) / confusion.sum(axis=1))),
        "precision": {c: float(right[i] / times_called[i]) if times_called[i] else None for i, c in enumerate(classes)},
        "recall": dict(zip(classes, (right / confusion.sum(axis=1)).tolist(), strict=True)),
        "confusion": confusion.tolist(),
        "mean_decided_s": float(np.mean([outcome.decided_s for outcome in outcomes])),
        "accuracy_by_time": _by_time(outcomes, labels),
        "accuracy_by_vote": _by_vote(outcomes, labels),
    }


def balanced_accuracy(called: Any, labels: np.ndarray) -> float:
    right = np.asarray(called) == labels
    return float(np.mean([right[labels == name].mean() for name in np.unique(labels)]))


def _samples(time_s: float, rate_hz: float) -> int:
    return max(round(time_s * rate_hz), 1)


def _by_time(outcomes: Sequence[HeldOut], labels: np.ndarray) -> list[AtTime]:
    waited = np.array([len(outcome.if_cut) for outcome in outcomes])
    return [
        AtTime(
            time_s,
            balanced_accuracy([[*outcome.if_cut[step:], outcome.label][0] for outcome in outcomes], labels),
            float(np.mean(waited <= step)),
        )
        for step, time_s in enumerate(TIMES_S[: waited.max() + 1])
    ]


def _by_vote(outcomes: Sequence[HeldOut], labels: np.ndarray) -> dict[int, float]:
    """Each run of consecutive molecules of one class votes."""
    classes, counts = np.unique(labels, return_counts=True)
    accuracies = {}
    for molecules in (size for size in VOTES if 2 * size <= counts.min()):
        recalls = []
        for name in classes:
            vote = Vote(molecules)
            leaders = [vote.add(*outcomes[row][:2])[0] for row in np.flatnonzero(labels == name).tolist()]
            recalls.append(np.mean([leader == name for leader in leaders[molecules - 1 :]]))
        accuracies[molecules] = float(np.mean(recalls))
    return accuracies
