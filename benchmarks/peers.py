"""poreloop beside other nanopore tools: speed, memory and accuracy, on simulated and real traces. Linux only.

python benchmarks/peers.py [detection] [tables] [--only TOOL...] [--minutes N]

Each peer is tried at a range of settings on each trace, and is shown at the one that scores best against that trace's
known events. poreloop keeps its defaults. Times are CPU time on one core, without imports.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas
from peers_environments import VERSIONS, python_of

HERE = Path(__file__).resolve().parent
DATA = HERE.parents[1] / "shared" / "data"
sys.path.insert(0, str(HERE.parent / "tests"))

from engine import traces  # noqa: E402

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"), "1")
WITH_LEVELS = ("poreloop", "poriscope", "ionique")  # the other two are timed at detection alone
USUAL = {"open_pa": 120.0, "filter_hz": 1e4, "least_samples": 5}


def subjects():
    """Each trace's name, the trace, and what the peers are told about it."""
    yield "plain (simulated)", traces.plain(60, 1), USUAL
    yield "reversals (simulated)", traces.reversals(60, 1), USUAL
    yield "hard (simulated)", traces.hard(60, 1), USUAL
    if not DATA.is_dir():
        return
    reference = pandas.read_csv(DATA / "mosaic" / "peg_events.csv").query("ResTime > 0")
    spans = np.column_stack([reference.AbsEventStart, reference.AbsEventStart + reference.ResTime]) * 500
    peg = traces.Trace(np.fromfile(DATA / "mosaic" / "peg_500khz.f32", "<f4"), 5e5, spans)
    yield "PEG (real)", peg, {"open_pa": 136.25, "filter_hz": 1e5, "least_samples": 2}


def store(folder, trace, told, repeats=1):
    with (folder / "trace.bin").open("wb") as file:
        for _ in range(repeats):
            trace.pa.tofile(file)
    trace.pa[:500_000].tofile(folder / "warm.bin")
    return told | {"path": str(folder / "trace.bin"), "rate_hz": trace.rate_hz}


def ask(folder, tool, trace, setting=None, repeats=1, table=None):
    """Run a tool at all of its settings, or at the one with this number."""
    job = {"tool": tool, "trace": trace, "setting": setting, "repeats": repeats, "table": table}
    job |= {"warm_up": "warm.bin", "answer": "answer.json"}
    command = [python_of(tool) if tool in VERSIONS else sys.executable, HERE / "peers_worker.py", json.dumps(job)]
    done = subprocess.run(command, cwd=folder, env=os.environ | ONE_THREAD, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{tool} failed:\n{done.stderr}")
    answer = json.loads((folder / "answer.json").read_text())
    return answer["outcomes"], answer["peak_mb"]


def best_setting(folder, tool, stored, truth):
    scores = [traces.score(sorted(outcome["spans"]), truth) for outcome in ask(folder, tool, stored)[0]]
    best = int(np.argmax([score.precision * score.recall for score in scores]))
    return best, scores[best]


def timed(folder, tool, stored, setting, table=None):
    is_brief = tool not in VERSIONS or (tool == "poriscope" and not table)
    outcomes, peak_mb = ask(folder, tool, stored, setting, 9 if is_brief else 1, table)
    return min(outcome["seconds"] for outcome in outcomes), peak_mb


def print_row(*cells, header=False):
    print(f"| {' | '.join(cells)} |" + (f"\n{'|---' * len(cells)}|" if header else ""), flush=True)


def detection(folder, tools, _):
    print_row("trace", "tool", "precision", "recall", "edge µs", "MS/s", "peak MB", "poreloop's lead", header=True)
    for name, trace, told in subjects():
        stored, seconds = store(folder, trace, told), {}
        for tool in tools:
            setting, score = best_setting(folder, tool, stored, trace.events)
            seconds[tool], peak_mb = timed(folder, tool, stored, setting)
            quality = f"{score.precision:.3f}", f"{score.recall:.3f}", f"{score.edge_error / trace.rate_hz * 1e6:.0f}"
            print_row(name, tool, *quality, *cost(trace, seconds[tool], peak_mb), lead(seconds, tool))
            if tool == "poreloop":
                whole = timed(folder, "poreloop.detect", stored, 0)
                print_row(name, "`poreloop.detect`", *quality, *cost(trace, *whole), "")


def cost(trace, seconds, peak_mb):
    return f"{len(trace.pa) / seconds / 1e6:,.1f}", f"{peak_mb:.0f}"


def tables(folder, tools, minutes):
    trace = traces.Sketch(60, seed=1).scatter(levels=2).record(drift=0.02)
    tools, seconds = [tool for tool in tools if tool in WITH_LEVELS], {}
    stored = store(folder, trace, USUAL)
    settings = {tool: best_setting(folder, tool, stored, trace.events)[0] for tool in tools}
    stored = store(folder, trace, USUAL, minutes)
    print_row(f"{minutes} simulated minutes to tables", "CPU s", "MS/s", "peak MB", "poreloop's lead", header=True)
    for tool in tools:
        seconds[tool], peak_mb = timed(folder, tool, stored, settings[tool], "events.csv")
        speed = minutes * len(trace.pa) / seconds[tool] / 1e6
        print_row(tool, f"{seconds[tool]:.2f}", f"{speed:,.1f}", f"{peak_mb:.0f}", lead(seconds, tool))


def lead(seconds, tool):
    return "" if tool == "poreloop" else f"{seconds[tool] / seconds['poreloop']:.1f}×"


def main():
    parts = {"detection": detection, "tables": tables}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--only", nargs="+", choices=VERSIONS, default=list(VERSIONS))
    parser.add_argument("--minutes", type=int, default=10)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for part in asked.parts or parts:
            print()
            parts[part](Path(folder), ["poreloop", *asked.only], asked.minutes)


if __name__ == "__main__":
    main()
