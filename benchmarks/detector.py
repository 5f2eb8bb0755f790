"""The detector on each kind of trouble, on the rough simulator, and beside an ideal detector.

python benchmarks/detector.py

The seeds are other than those of the tests.
"""

import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from engine import traces, troubles
from engine.detecting import detect, spans

SEEDS = range(100, 130)


def table():
    print("| simulated trouble | precision | recall | traces under 0.95 | MS/s |\n|---|---|---|---|---|")
    for kind in [*troubles.KINDS, troubles.mixture]:
        scores, samples, seconds = [], 0, 0.0
        for seed in SEEDS:
            trace = kind(seed if kind is troubles.mixture else troubles.Setup(seed))
            began = time.process_time()
            rows = detect(trace.pa, trace.rate_hz)
            samples, seconds = samples + len(trace.pa), seconds + time.process_time() - began
            scores.append(traces.score(spans(rows), trace.events)[:2])
        precision, recall = np.mean(scores, axis=0)
        poor = f"{np.sum(np.min(scores, axis=1) < 0.95)} of {len(scores)}"
        name = kind.__name__.replace("_", " ")
        print(f"| {name} | {precision:.3f} | {recall:.3f} | {poor} | {samples / seconds / 1e6:.0f} |", flush=True)


if __name__ == "__main__":
    detect(troubles.mixture(0).pa)
    table()
