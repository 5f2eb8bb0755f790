"""aeon's classifiers on the folds of `barcodes.py`, which runs this in aeon's own environment.

python barcodes_peers.py METHOD EVENTS.npz CALLS.npz
"""

import sys
import time

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier
from aeon.classification.early_classification import TEASER
from aeon.classification.feature_based import SummaryClassifier

POINTS = 256


def stretched(depths):
    """Each event at a fixed length, and scaled to its own depth, which is what suits these methods best."""
    rows = [np.interp(np.linspace(0, len(each) - 1, POINTS), np.arange(len(each)), each) for each in depths]
    return np.array([row / np.median(row) for row in rows], np.float32)[:, None]


def main(method, events_path, calls_path):
    events = np.load(events_path)
    depths, labels, trained_on = np.split(events["depths"], events["offsets"][1:-1]), events["labels"], events["train"]
    lengths, tested = np.diff(events["offsets"]), np.flatnonzero(~trained_on)
    if method == "TEASER":  # an early method must keep to real time, so the events are padded with open pore
        longest = int(np.quantile(lengths[trained_on], 0.9))
        rows = np.array([np.pad(each, (0, longest))[:longest] for each in depths])[:, None]
        rows += np.random.default_rng(0).normal(0, 1e-4, rows.shape)
        points = [round(longest * share) for share in (0.3, 0.45, 0.6, 0.75, 1)]
        model = TEASER(classification_points=points, random_state=0).fit(rows[trained_on], labels[trained_on])
        began = time.process_time()
        called, _ = model.predict(rows[tested])
        seen = np.array(points)[model.state_info[:, 0]]
        np.savez(calls_path, called=called, seen=seen, call_s=(time.process_time() - began) / len(tested))
        return
    seen = lengths
    if method == "MiniRocket on the start":  # as much of it as nine in ten outlast
        seen = np.minimum(lengths, int(np.quantile(lengths[trained_on], 0.1)))
    rows = stretched([each[:count] for each, count in zip(depths, seen, strict=True)])
    model = SummaryClassifier(random_state=0) if method == "forest" else MiniRocketClassifier(5000, random_state=0)
    called = model.fit(rows[trained_on], labels[trained_on]).predict(rows[tested])
    began = time.process_time()
    for row in tested[:20]:
        model.predict(rows[row][None])
    np.savez(calls_path, called=called, seen=seen[tested], call_s=(time.process_time() - began) / 20)


if __name__ == "__main__":
    main(*sys.argv[1:])
