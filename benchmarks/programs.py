"""Programs in the running loop: reaction time, highest capture rates, and escape voltages."""

import argparse
import json
import math
import time
from collections import defaultdict

import numpy as np
from live import Bench, daemon, empty_loop, finish, fresh_folder, keeping_up, table

import poreloop
from poreloop.daemon.demo import train_on_simulation
from poreloop.daemon.settings import load_settings
from poreloop.drivers.rigs import open_rig
from poreloop.drivers.settings import HairpinSettings, SimSettings
from poreloop.models.store import load_model
from poreloop.records import Annotation, Event, Step
from poreloop.units import Seconds

REACTIONS = """
async def on_capture(pore):
    while True:
        await pore.capture()
        await pore.set(100)
        await pore.opened()
        await pore.sleep(0.002)
        await pore.set(120)

async def on_opening(pore):
    while True:
        await pore.capture()
        await pore.opened()
        await pore.set(100)
        await pore.sleep(0.002)
        await pore.set(120)

async def on_level(pore):
    while True:
        await pore.capture()
        if await pore.level(0.1, 0.7, for_s=0.002, until_open=True):
            await pore.set(100)
            await pore.opened()
            await pore.sleep(0.002)
            await pore.set(120)

async def on_timeout(pore):
    while True:
        await pore.capture()
        if not await pore.opened(timeout_s=0.003):
            await pore.set(100)
            await pore.opened()
            await pore.sleep(0.002)
            await pore.set(120)
"""


def own(name):
    path = fresh_folder() / "reactions.py"
    path.write_text(REACTIONS, encoding="utf-8")
    return f"{path}:{name}"


def reaction(seconds):
    rig = '[rig]\nkind = "sim"\ncapture_rate_hz = 100\nmixture = {9GC = 1}\nhairpins.9GC.stay = "10ms"\n'

    def row(name):
        with daemon(fresh_folder(), f"{rig}[program]\nname = {json.dumps(own(name))}", "--seed", 1) as run:
            woke_ms = empty_loop(seconds)
            finish(run)
        steps = [entry for entry in poreloop.open(run.out).journal() if isinstance(entry, Step) and entry.mv == 100]
        median_ms, worst_ms = np.percentile([step.latency_ms for step in steps[5:]], [50, 99]).tolist()
        return name.removeprefix("on_"), len(steps), median_ms, worst_ms, np.percentile(woke_ms, 99)

    names = ("on_timeout", "on_capture", "on_opening", "on_level")
    table(["the wait ends by", "steps", "median ms", "99% ms", "empty loop, 99% ms"], map(row, names))


def rates(seconds):
    def row(program, per_s, stay):
        rig = f'[rig]\nkind = "sim"\nrate_hz = 1e6\nfilter_hz = 1e5\nnoise_pa = 6\ncapture_rate_hz = {per_s}\n'
        rig += f'mixture = {{9GC = 1}}\nhairpins.9GC.stay = "{stay}"\n'
        program_table = f'[program]\nname = "threshold"\nafter = "{stay}"\n'
        text = rig + program_table if program == "threshold" else f"model = '{model}'\n{rig}[rules]\nkeep = '9GC'"
        return program, *keeping_up(text, seconds), cost_us(text)

    def cost_us(text):
        """Processor time for each capture, in the loop with its simulator: it holds on a busy machine too."""
        path = fresh_folder() / "crowd.toml"
        path.write_text(text, encoding="utf-8")
        settings = load_settings(path)
        rig, classifier = open_rig(settings.rig, paced=False, seed=1), settings.model and load_model(settings.model)
        bench = Bench(classifier, rig=rig, program=settings.program, rules=settings.rules)
        bench.play(0.3)
        before_s = time.process_time()
        captures = sum(isinstance(entry, Event) for entry in bench.play(1))
        return round((time.process_time() - before_s) / captures * 1e6)

    model, mixture = fresh_folder() / "model.npz", {"9GC": 1, "9TA": 1}
    train_on_simulation(SimSettings(rate_hz=1e6, filter_hz=1e5, noise_pa=6, mixture=mixture), "early", 1000, model)
    crowds = (11_000, "50us"), (25_000, "40us")
    cases = [(program, *crowd) for program in ("threshold", "sort") for crowd in crowds]
    header = ["program", "captures a second", "% of a core", "longest backlog, ms", "lost", "µs a capture"]
    table(header, (row(*case) for case in cases))


def escape(seconds):
    def row(profile, rate_v_per_s):
        sim = {"mixture": {"9GC": 1}, "hairpins": {"9GC": HairpinSettings(stay=Seconds(3600))}, "capture_rate_hz": 50}
        sim |= {"unzip_time": Seconds(5), "unzip_mv": 22} | profile
        bench, escapes_mv = Bench(sim=sim, program={"name": "ramp", "rates_v_per_s": rate_v_per_s, "to_mv": 200}), []
        while len(escapes_mv) < 100 * seconds and bench.state.armed:
            noted = defaultdict(dict)
            for entry in bench.play(10):
                if isinstance(entry, Annotation):
                    noted[entry.capture] |= entry.values
            escapes_mv += [note["escape_mv"] or math.inf for note in noted.values()]
            bench.entries.clear()
        formula_mv = 22 * math.log(math.exp(20 / 22) + math.log(2) * rate_v_per_s * 1000 * 5 / 22)
        error_mv = 22 / math.log(2) / math.sqrt(len(escapes_mv))
        found_mv = float(np.median(escapes_mv))
        return (
            profile.get("profile", "clean"),
            rate_v_per_s,
            len(escapes_mv),
            formula_mv,
            found_mv - formula_mv,
            error_mv,
        )

    profiles = {}, {"profile": "rough", "second_pore_every": Seconds(0)}
    header = ["simulator", "V/s", "molecules", "formula, mV", "median less that, mV", "its standard error, mV"]
    table(header, (row(profile, rate) for profile in profiles for rate in (0.5, 2.0, 10.0)))


PARTS = {part.__name__: part for part in (reaction, rates, escape)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of: {', '.join(PARTS)}; by default all")
    parser.add_argument("--seconds", type=float, default=20, help="of real time for each row")
    arguments = parser.parse_args()
    for name in arguments.parts or PARTS:
        PARTS[name](arguments.seconds)
