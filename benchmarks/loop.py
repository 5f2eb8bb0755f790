"""The running loop on a simulated pore: latency, processor load, unpaced speed, highest rates, and time to 0 V."""

import argparse
import os
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import psutil
from live import (
    StandInCard,
    daemon,
    empty_loop,
    finish,
    fresh_folder,
    keeping_up,
    model,
    python_seconds,
    sorting,
    table,
)
from standin.card import INSTANT

import poreloop
from poreloop.drivers.rigs import open_rig
from poreloop.drivers.settings import SimSettings


def latency(seconds):
    def row(method, watcher):
        with daemon(fresh_folder(), sorting(method), "--seed", 1) as run, ExitStack() as stack:
            if watcher != "none":
                command = [sys.executable, "-m", "poreloop", "monitor", "--name", run.name]
                window = subprocess.Popen(
                    command, env=os.environ | {"QT_QPA_PLATFORM": "offscreen"}, stderr=subprocess.DEVNULL
                )
                stack.callback(window.kill)
                time.sleep(4)
                assert window.poll() is None
                if watcher == "frozen":
                    psutil.Process(window.pid).suspend()
            woke_ms = empty_loop(seconds)
            summary = finish(run)
        timed = [summary["latency_ms"][name] for name in ("p50", "p99", "max")]
        return method, watcher, summary["ejections"], *timed, np.percentile(woke_ms, 99), summary["samples_lost"]

    cases = [("paper", "none"), ("early", "none"), ("early", "attached"), ("early", "frozen")]
    header = ["method", "monitor", "ejections", "median ms", "99% ms", "longest ms", "empty loop, 99% ms", "lost"]
    table(header, (row(*case) for case in cases))


def processor(seconds):
    def share(work):
        before_s = time.process_time()
        work()
        return (time.process_time() - before_s) / seconds

    def only_simulate():
        rig.start()
        rig.set_bias(120)
        while rig.read(250).start < seconds * 250_000:
            pass

    rig = open_rig(SimSettings())
    simulator = share(only_simulate) - (sleeping := share(lambda: empty_loop(seconds)))

    def row(name, settings):
        with daemon(fresh_folder(), settings) as run:
            time.sleep(seconds)
            whole = finish(run)["cpu_share"]
        return name, 100 * whole, 100 * (whole - simulator), 100 * sleeping

    plain = '[rig]\nkind = "sim"\nmixture = {9GC = 1, 9TA = 1}\n'
    cases = [("detect and record", plain), *((method, sorting(method, plain, "5s")) for method in ("paper", "early"))]
    table(["work", "% of a core, all processes", "less the simulator", "an empty loop"], (row(*case) for case in cases))


def unpaced(seconds):
    source = '[rig]\nkind = "sim"\nmixture = {9GC = 1, 9TA = 1}\n[rules]\nhold = "500ms"\n'

    def row(method, minutes):
        with daemon(fresh_folder(), source, "--fast", "--for", f"{minutes}min", "--seed", 7, connect=False) as made:
            made.process.wait()
        command = ["-m", "poreloop", "replay", made.out, "--fast", "--model", model(method), "--keep", "9GC", "--out"]
        took_s = min(python_seconds([*command, f"again{turn}"], made.folder) for turn in range(3))
        return method, minutes, took_s, poreloop.open(made.folder / "again0").duration_s / took_s

    cases = [(method, minutes) for method in ("paper", "early") for minutes in (1, 10)]
    table(
        ["method", "minutes in the file", "whole command, best of three, s", "× real time"],
        (row(*case) for case in cases),
    )


def rates(seconds):
    def row(name, settings):
        return name, *keeping_up(settings, seconds)

    def fast(rate_hz):
        return sorting("early", f'[rig]\nkind = "sim"\nrate_hz = {rate_hz}\nmixture = {{9GC = 1, 9TA = 1}}\n')

    def busy(per_s, stay):
        rig = f'[rig]\nkind = "sim"\nrate_hz = 1e6\nfilter_hz = 1e5\nnoise_pa = 6\ncapture_rate_hz = {per_s}\n'
        return rig + f'mixture = {{9GC = 1}}\nhairpins.9GC.stay = "{stay}"\n'

    cases = [(f"{rate_hz / 1e6:g} MHz, early method", fast(rate_hz)) for rate_hz in (1e6, 5e6, 1e7, 2e7)]
    crowds = (2000, "100us"), (8000, "50us"), (12_000, "50us")
    cases += [(f"1 MHz, {stay} blockades, no model", busy(per_s, stay)) for per_s, stay in crowds]
    table(["signal", "events a second", "% of a core", "longest backlog, ms", "lost"], (row(*case) for case in cases))


def safety(seconds):
    def once(victim, blow):
        card = StandInCard.create(fresh_folder() / "card", **INSTANT)
        with daemon(fresh_folder(), card.settings_text(), env=os.environ | card.environment()) as run:
            began_s = card.wait_for_output(120)
            time.sleep(1 + np.random.default_rng().random())
            struck_s = time.perf_counter()
            getattr(run.processes[victim], blow)()
            safe_s = card.wait_for_output(0) - struck_s
            run.end()
        return safe_s, struck_s - began_s - poreloop.open(run.out).duration_s

    def row(victim, blow):
        return victim, blow, *np.max([once(victim, blow) for _ in range(5)], axis=0).tolist()

    cases = [("loop", "kill"), ("loop", "suspend"), ("main", "kill"), ("supervisor", "kill")]
    table(["process", "blow", "to 0 V, worst of 5, s", "recording short by, s"], (row(*case) for case in cases))


PARTS = {part.__name__: part for part in (latency, processor, unpaced, rates, safety)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of: {', '.join(PARTS)}; by default all")
    parser.add_argument("--seconds", type=float, default=30, help="of real time for each row")
    arguments = parser.parse_args()
    for name in arguments.parts or PARTS:
        PARTS[name](arguments.seconds)
