"""Dwells and spike rates against the simulator's settings, and what finding them costs. It takes about two minutes.

python benchmarks/kinetics.py
"""

import time
import tracemalloc
from typing import get_args

from poreloop.analysis.events import detect
from poreloop.analysis.kinetics import kinetics
from poreloop.analysis.kinetics.scheme import Method
from poreloop.drivers.settings import HairpinSettings, SimSettings
from poreloop.drivers.sim import simulate
from poreloop.units import Seconds

# The lower, intermediate and upper dwells in ms; spikes a second; when each molecule is ejected, in s.
CASES = (((160, 3, 3), 3.6, 2.0), ((160, 3, 3), 17.6, 2.0), ((200, 1, 1), 3.6, 0.15), ((7, 3, 3), 90.0, 0.5))


def recording_of(dwells_ms, spikes_per_s, hold_s, duration_s, rate_hz):
    """Molecules share their rates here, so that the settings are the truth."""
    lower, intermediate, upper = (Seconds(ms / 1e3) for ms in dwells_ms)
    hairpin = HairpinSettings(
        like="9GC",
        lower_dwell=lower,
        intermediate_dwell=intermediate,
        upper_dwell=upper,
        spikes_per_s=spikes_per_s,
        rate_spread=1.0,
    )
    settings = SimSettings(rate_hz=rate_hz, mixture={"x": 1.0}, hairpins={"x": hairpin}, capture_rate_hz=20.0)
    return simulate(settings, duration_s, seed=1, hold_s=hold_s)[0]


def accuracy():
    print(
        "| dwells, ms | spikes a second | ejected after | method | dwells found | spikes found |\n" + "|---" * 6 + "|"
    )
    for dwells_ms, spikes_per_s, hold_s in CASES:
        recording = recording_of(dwells_ms, spikes_per_s, hold_s, 300.0 if dwells_ms[0] > 50 else 30.0, 50e3)
        for method in get_args(Method):
            found = kinetics(recording, method=method)
            means = ", ".join(f"{level.mean_dwell_s * 1e3:.3g}" for level in found.levels)
            case = f"{', '.join(map(str, dwells_ms))} | {spikes_per_s:g} | {hold_s:g} s"
            print(f"| {case} | {method} | {means} | {found.spikes_per_s:.3g} |", flush=True)


def seconds(work, recording):
    began = time.process_time()
    work(recording)
    return time.process_time() - began


def cost():
    print("\n| signal at 250 kHz | kinetics | times real time | ÷ `detect` | peak memory |\n" + "|---" * 5 + "|")
    for minutes in (1, 10):
        recording = recording_of(*CASES[0], 60.0 * minutes, 250e3)
        taken, detecting = (min(seconds(work, recording) for _ in range(3)) for work in (kinetics, detect))
        tracemalloc.start()
        kinetics(recording)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        ratios = f"{60 * minutes / taken:.0f} | {taken / detecting:.1f}"
        print(f"| {minutes} min | {taken:.2f} s | {ratios} | {peak >> 20} MB |")


if __name__ == "__main__":
    accuracy()
    cost()
