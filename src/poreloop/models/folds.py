"""Splitting molecules for cross-validation so that the score says how a model will do on another day."""

from typing import NamedTuple

import numpy as np


class Folds(NamedTuple):
    splits: list[tuple[np.ndarray, np.ndarray]]  # the rows to train on, and those held out
    by_recording: list[str]  # the classes whose recordings are never on both sides


def split_folds(labels: np.ndarray, recordings: np.ndarray | None, most: int, least_to_train: int) -> Folds:
    """Hold out whole recordings of each class that can spare them, and stretches of consecutive molecules otherwise.

    Neighbours in time share a pore and its drift, so rows are never shuffled.
    """
    classes, truth = np.unique(labels, return_inverse=True)
    members = [np.flatnonzero(truth == label) for label in range(len(classes))]
    sources = np.zeros(len(truth), int) if recordings is None else np.unique(recordings, return_inverse=True)[1]
    sizes = np.array([np.bincount(sources[rows], minlength=sources.max() + 1) for rows in members])
    can_spare = sizes.sum(axis=1) - sizes.max(axis=1) >= least_to_train
    count = min(most, *map(len, members), *np.count_nonzero(sizes[can_spare], axis=1))
    fold_of = _deal_recordings(sizes[can_spare], count)[sources]
    by_recording = []
    for name, rows in zip(classes, members, strict=True):
        if len(np.unique(sources[rows])) > 1 and len(rows) - np.bincount(fold_of[rows]).max() >= least_to_train:
            by_recording.append(str(name))
        else:
            fold_of[rows] = np.arange(len(rows)) * count // len(rows)
    splits = [(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in np.unique(fold_of)]
    return Folds(splits, by_recording)


def _deal_recordings(sizes: np.ndarray, count: int) -> np.ndarray:
    """Give each recording, largest first, to the fold that has least of its classes. `sizes[class, recording]`."""
    shares = sizes / sizes.sum(axis=1, keepdims=True)
    held = np.zeros((count, len(sizes)))
    fold_of = np.zeros(sizes.shape[1], int)
    for recording in np.argsort(-shares.sum(axis=0), kind="stable"):
        fold_of[recording] = np.argmin(held @ shares[:, recording])
        held[fold_of[recording]] += shares[:, recording]
    return fold_of
