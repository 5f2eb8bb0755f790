"""The detector on each kind of trouble, and on the rough simulator.

python benchmarks/detector.py [kinds] [rough] [rude]

The seeds are other than those of the tests.
"""

import sys
import time
from itertools import product
from pathlib import Path

import numpy as np

from poreloop.drivers.settings import FIVE_HAIRPINS, HairpinSettings, SimSettings
from poreloop.drivers.sim import simulate

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from engine import benches, traces, troubles
from engine.detecting import detect, spans
from engine.faults import faults

SEEDS = range(100, 130)
ROUGH = [(4, None, None), (10, None, 0.1), (10, 0.3, None), (20, 0.05, None), (100, 0.02, None)]  # rate, hold, stay


def kinds():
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


def rough_run(seed, capture_rate_hz, hold_s, stay_s):
    """Right rows, all rows and molecules, for one species. Each comes at both polarities and at two sample rates."""
    mv, name = 120.0 * (-1) ** seed, FIVE_HAIRPINS[seed % 5]
    sample = {"mixture": {name: 1.0}, "hairpins": {name: HairpinSettings(stay=stay_s)}}
    rate_hz = (250e3, 50e3)[seed // 10 % 2]
    sim = SimSettings(profile="rough", rate_hz=rate_hz, capture_rate_hz=capture_rate_hz, capture_mv=mv, **sample)
    recording, truth = simulate(sim, 20, seed=seed, hold_s=hold_s, bias_mv=mv)
    found = spans(detect(recording.read(), marks=recording.marks, source=recording.source)).tolist()
    return len(traces.match(found, [(visit.start, visit.stop) for visit in truth])), len(found), len(truth)


def rough():
    print("| captures a second | ejected after | molecules | precision | recall | runs under 0.95 |")
    print("|---|---|---|---|---|---|")
    for rate_hz, hold_s, stay_s in ROUGH:
        counts = [rough_run(seed, rate_hz, hold_s, stay_s) for seed in range(100, 160)]
        right, rows, molecules = np.sum(counts, axis=0)
        poor = f"{sum(one[0] < 0.95 * max(one) for one in counts)} of {len(counts)}"
        end = f"{hold_s * 1e3:g} ms" if hold_s else f"never; stays {f'{stay_s:g} s' if stay_s else 'for seconds'}"
        print(
            f"| {rate_hz} | {end} | {molecules} | {right / rows:.3f} | {right / molecules:.3f} | {poor} |", flush=True
        )


def rude():
    """Troubles together. A run is right with at most one mistake, and one more in 20 molecules."""
    runs = {}
    for family, seed in product((benches.simulated, benches.sketched), range(20_000, 21_000)):
        bench = family(seed)
        mistakes, molecules = faults(bench).rows, len(bench.truth)
        stepped = any(not mark.pulse for mark in bench.marks[:1] if family is benches.simulated)
        voltage = (
            "not recorded" if bench.source.bias_mv is None else "steps or ramps" if stepped else "steady or pulses"
        )
        pores = "a second pore or a turned gain" if bench.alarms else "neither"
        name = f"hairpins | {voltage} | {pores}" if family is benches.simulated else f"any | any | {pores}"
        runs.setdefault(name, []).append((mistakes <= 1 + molecules / 20, mistakes > 2 + molecules / 2))
    print("| molecules | voltage | with | runs | right | over half wrong |\n|---|---|---|---|---|---|")
    for name, outcomes in sorted(runs.items()):
        print("| {} | {} | {:.0%} | {:.0%} |".format(name, len(outcomes), *np.mean(outcomes, axis=0)))


if __name__ == "__main__":
    detect(troubles.mixture(0).pa)
    for part in sys.argv[1:] or ("kinds", "rough", "rude"):
        {"kinds": kinds, "rough": rough, "rude": rude}[part]()
