"""The detector on each kind of trouble, and the annotated trace of its page.

python benchmarks/detector.py [--figure docs/pictures/detector.png]

The seeds are other than those of the tests.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

from poreloop.engine.detector import Detector
from poreloop.records import Source, VoltageChange

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from engine import traces, troubles
from engine.detecting import blocks, detect, ends, spans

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


def figure(path):
    from matplotlib.figure import Figure

    sketch = traces.Sketch(1.1).event(0.1, 0.02, 0.4).hairpin(0.18, 0.22, 0.02).event(0.77, 0.01, 0.4)
    sketch.step(0.25, -80).step(0.32, 80).step(0.6, 120).step(0.72, -120).reversal(0.52, 0.005, after_s=0.05)
    pa = sketch.record().pa + 5 * np.sin(np.arange(275_000) * np.pi / 2500)
    steps = ((0.25, 40.0, False), (0.32, 120.0, False), (0.52, -120.0, True), (0.525, 120.0, False))
    marks = [VoltageChange(sketch.at(at), mv, pulse=pulse) for at, mv, pulse in steps]
    source = Source(250e3, bias_mv=120.0)
    detector, predicted = Detector(source), []
    for block in blocks(pa, marks, [250]):
        detector.feed(*block)
        predicted.append(detector.open_pa)
    drawing = Figure(figsize=(10, 3.8), layout="constrained")
    axes = drawing.subplots()
    axes.plot(np.arange(0, len(pa), 5) / 250e3, pa[::5], lw=0.4, color="0.35", label="current, with hum")
    axes.plot(np.arange(1, 1101) / 1e3, predicted, color="tab:orange", label="open current, as known live")
    rows = detect(pa, marks=marks, source=source)
    for index, ((start, stop), end) in enumerate(zip(spans(rows) / 250e3, ends(rows), strict=True)):
        axes.axvspan(start, stop, color="tab:blue", alpha=0.15, lw=0, label=None if index else "row")
        axes.text((start + stop) / 2, -32, end, ha="center", fontsize=9)
    notes = {
        0.025: "learning",
        0.285: "held at 40 mV:\nstill one row",
        0.52: "pulse",
        0.66: "a second pore\ncomes and goes",
    }
    for at, text in notes.items():
        axes.text(at, 262 if at > 0.6 else 150, text, ha="center", fontsize=9, backgroundcolor="white")
    axes.set(xlabel="time (s)", ylabel="current (pA)", xlim=(-0.02, 1.1), ylim=(-45, 315), title="A simulated trace")
    axes.legend(loc="upper left", fontsize=9)
    drawing.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure")
    if path := parser.parse_args().figure:
        figure(path)
    else:
        detect(troubles.mixture(0).pa)
        table()
