"""aeon's classifiers on the folds of `barcodes.py`, which runs this in aeon's own environment.

python barcodes_peers.py METHOD EVENTS.npz CALLS.npz
"""

import sys
import time
from functools import partial
from itertools import compress

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier
from aeon.classification.early_classification import TEASER
from aeon.classification.feature_based import SummaryClassifier
from aeon.classification.interval_based import TimeSeriesForestClassifier

POINTS = 256


def stretched(depths):
    """Each event at a fixed length, and scaled to its own depth, which is what suits these methods best."""
    rows = [np.interp(np.linspace(0, len(each) - 1, POINTS), np.arange(len(each)), each) for each in depths]
    return np.array([row / np.median(row) for row in rows], np.float32)[:, None]


def early(depths, labels, trained_on):
    """An early method must keep to real time, so the events are not stretched, but padded with open pore."""
    longest = int(np.quantile([len(each) for each in compress(depths, trained_on)], 0.9))
    rows = np.array([np.pad(each, (0, longest))[:longest] for each in depths], float)[:, None]
    rows += np.random.default_rng(0).normal(0, 1e-4, rows.shape)
    points = [round(longest * share) for share in (0.3, 0.45, 0.6, 0.75, 1)]
    model = TEASER(TimeSeriesForestClassifier(n_estimators=30), classification_points=points, random_state=0)
    called, _ = model.fit(rows[trained_on], labels[trained_on]).predict(rows[~trained_on])
    return called, np.array(points)[model.state_info[:, 0]], np.nan


def general(method, depths, labels, trained_on):
    seen = np.array([len(each) for each in depths])
    if method == "MiniRocket on the start":  # as much of it as nine in ten outlast
        seen = np.minimum(seen, int(np.quantile(seen[trained_on], 0.1)))
    rows = stretched([each[:count] for each, count in zip(depths, seen, strict=True)])
    model = SummaryClassifier(random_state=0) if method == "forest" else MiniRocketClassifier(5000, random_state=0)
    called = model.fit(rows[trained_on], labels[trained_on]).predict(rows[~trained_on])
    began = time.process_time()
    for row in rows[:20]:
        model.predict(row[None])
    return called, seen[~trained_on], (time.process_time() - began) / 20


def main(method, events_path, calls_path):
    events = np.load(events_path)
    depths, run = np.split(events["depths"], events["offsets"][1:-1]), partial(general, method)
    folds = [(early if method == "TEASER" else run)(depths, events["labels"], fold) for fold in events["folds"]]
    called, seen, call_s = zip(*folds, strict=True)
    np.savez(calls_path, called=np.concatenate(called), seen=np.concatenate(seen), call_s=np.median(call_s))


if __name__ == "__main__":
    main(*sys.argv[1:])
