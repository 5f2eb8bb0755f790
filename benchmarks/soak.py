"""Long runs: is every sample recorded, and does memory stay flat?"""

import argparse
import itertools
import os
import subprocess
import sys
import time
from contextlib import ExitStack

import pandas as pd
import psutil
from live import StandInCard, daemon, fresh_folder, memory_mb, sorting, table

import poreloop
from poreloop.drivers.settings import SimSettings
from poreloop.wire import messages


def harassment(run, stack):
    """One trouble for each `next`: a monitor comes, freezes and is killed; processes stall; commands come."""

    def spawn(*command):
        environment = os.environ | {"QT_QPA_PLATFORM": "offscreen"}
        process = psutil.Popen([sys.executable, *command], env=environment, stderr=subprocess.DEVNULL)
        stack.callback(lambda: process.poll() is None and process.kill())
        return process

    def stall(name, seconds):
        run.processes[name].suspend()
        time.sleep(seconds)
        run.processes[name].resume()

    spawn("-c", "while True: pass")
    while True:
        monitor = spawn("-m", "poreloop", "monitor", "--name", run.name)
        yield
        yield monitor.suspend()
        yield stall("main", 5)
        monitor.kill()
        yield monitor.wait()
        yield stall("loop", 0.1)
        yield run.client.ask(messages.Bias(5000))
        run.client.ask(messages.Zero())
        run.client.ask(messages.Resume())
        yield run.client.ask(messages.Arm())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="of signal")
    parser.add_argument("--method", default="early")
    parser.add_argument("--card", action="store_true", help="through nidaqmx and the stand-in card")
    parser.add_argument("--harass", action="store_true", help="with a busy core, monitors and faults")
    parser.add_argument("--fast", action="store_true", help="unpaced; five hours take 9 GB of disk")
    arguments = parser.parse_args()

    settings, environment = sorting(arguments.method, hold="1s"), dict(os.environ)
    if arguments.card:
        card = StandInCard.create(
            fresh_folder() / "card", pore=SimSettings(mixture={"9GC": 1, "9TA": 1}, capture_rate_hz=20)
        )
        settings, environment = sorting(arguments.method, card.settings_text(), "1s"), environment | card.environment()
    options = ["--for", f"{arguments.minutes}min", *["--fast"] * arguments.fast]
    memory = []
    with daemon(fresh_folder(), settings, *options, env=environment) as run, ExitStack() as stack:
        troubles = harassment(run, stack) if arguments.harass else itertools.repeat(None)
        while (done := run.status().summary.samples / 250_000 / 60 / arguments.minutes) < 0.97:
            memory.append((done, memory_mb(run)))
            next(troubles)
            time.sleep(1 if arguments.fast else min(10, arguments.minutes))
        assert run.process.wait() == 0, run.log
    summary, recording = run.summary, poreloop.open(run.out)
    same = pd.read_csv(run.out / "events.csv").start_s.round(6).equals(poreloop.detect(recording).start_s.round(6))
    early_mb = next(megabytes for done, megabytes in memory if done >= 0.1)
    figures = {
        "samples recorded": f"{recording.samples:,}",
        "lost": summary["samples_lost"],
        "captures": summary["captures"],
        "the same as `detect` finds": same,
        "MB after a tenth": round(early_mb),
        "MB at the end": round(memory[-1][1]),
        "median latency, ms": summary["latency_ms"]["p50"],
        "99%, ms": summary["latency_ms"]["p99"],
    }
    table(list(figures), [figures.values()])


if __name__ == "__main__":
    main()
