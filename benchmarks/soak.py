"""Long runs on the rough simulator, with a model and a program: is every sample recorded, and does memory stay flat?"""

import argparse
import itertools
import os
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pandas as pd
import psutil
from live import StandInCard, daemon, fresh_folder, model, table

import poreloop
from poreloop.drivers.settings import SimSettings
from poreloop.wire import messages

ROUGH = SimSettings(profile="rough", mixture={"9GC": 1, "9TA": 1}, capture_rate_hz=20)
SIMULATOR = '[rig]\nkind = "sim"\nprofile = "rough"\nmixture = {9GC = 1, 9TA = 1}\ncapture_rate_hz = 20\n'
PROGRAM = """
leaked = []

async def probe(pore, leak_bytes: int = 0):
    while True:
        molecule = await pore.capture()
        leaked.extend([b"x" * leak_bytes] if leak_bytes else [])
        call = await pore.call()
        if call and call.label == "9GC":
            await pore.set(60)
            molecule.note(left_while_held=await pore.opened(timeout_s=0.1))
            await pore.ramp(pore.bias_mv, 0.03)
        await pore.eject()
"""


def faults(run, stack):
    """One for each `next`: a monitor comes, freezes and is killed; processes stall; commands come."""

    def stall(name, seconds):
        run.processes[name].suspend()
        time.sleep(seconds)
        run.processes[name].resume()

    while True:
        command = [sys.executable, "-m", "poreloop", "monitor", "--name", run.name]
        monitor = psutil.Popen(command, env=os.environ | {"QT_QPA_PLATFORM": "offscreen"}, stderr=subprocess.DEVNULL)
        stack.callback(lambda monitor=monitor: monitor.poll() is None and monitor.kill())
        yield
        yield monitor.suspend()
        yield stall("main", 5)
        monitor.kill()
        yield monitor.wait()
        yield stall("loop", 0.1)
        yield run.client.ask(messages.Bias(5000))
        run.client.ask(messages.Zero())
        yield run.client.ask(messages.Resume())


def footprint(run):
    """Each process's MB of data, and the open files and threads of all.

    Resident size would hide a leak, since the system takes back the pages that are not used.
    """
    processes = run.processes.values()
    handles = sum(process.num_fds() + process.num_threads() for process in processes)
    return *(process.memory_info().data / 1e6 for process in processes), handles


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="of signal")
    parser.add_argument("--method", default="early")
    parser.add_argument("--card", action="store_true", help="through nidaqmx and the late stand-in card")
    parser.add_argument("--faults", action="store_true", help="with monitors that die, stalls and 0 V")
    parser.add_argument("--fast", action="store_true", help="unpaced; five hours take 9 GB of disk")
    parser.add_argument("--leak", type=int, default=0, help="bytes to lose at each capture, as a control")
    arguments = parser.parse_args()

    folder, rig, environment = fresh_folder(), SIMULATOR, dict(os.environ)
    if arguments.card:
        card = StandInCard.create(fresh_folder() / "card", pore=ROUGH)
        rig, environment = card.settings_text(), environment | card.environment()
    (folder / "mine.py").write_text(PROGRAM)
    settings = f"model = '{model(arguments.method)}'\n{rig}\n[limits]\nhang_after = '5s'\n"
    settings += f"[program]\nname = 'mine.py:probe'\nleak_bytes = {arguments.leak}\n"
    options = ["--for", f"{arguments.minutes}min", *["--fast"] * arguments.fast]
    readings = []
    with daemon(folder, settings, *options, env=environment) as run, ExitStack() as stack:
        troubles = faults(run, stack) if arguments.faults else itertools.repeat(None)
        while (minutes := (status := run.status()).summary.samples / 250_000 / 60) < 0.97 * arguments.minutes:
            readings.append((minutes / 60, *footprint(run)))
            if not status.armed:  # by a second pore, or by 0 V
                run.client.ask(messages.Arm())
            next(troubles)
            time.sleep(0.2 if arguments.fast else min(10, arguments.minutes))
        assert run.process.wait() == 0, run.log
    summary, recording = run.summary, poreloop.open(run.out)
    same = pd.read_csv(run.out / "events.csv").start_s.round(6).equals(poreloop.detect(recording).start_s.round(6))
    figures = {
        "samples recorded": f"{recording.samples:,}",
        "lost": summary["samples_lost"],
        "captures": summary["captures"],
        "pulses": summary["pulses"],
        "the same as `detect` finds": same,
        "median latency, ms": summary["latency_ms"]["p50"],
        "99%, ms": summary["latency_ms"]["p99"],
        "alarms": summary["alarm_counts"],
    }
    table(list(figures), [figures.values()])
    hours, *columns = np.array(readings).T
    late = hours > hours[-1] / 2  # by then, the buffers of fixed size are full
    rows = (
        (name, *(round(np.interp(share * hours[-1], hours, one), 1) for share in (0.1, 0.5, 1)), float(slope))
        for name, one in zip([*(f"{name}, MB" for name in run.processes), "files and threads"], columns, strict=True)
        for slope in np.polyfit(hours[late], one[late], 1)[:1]
    )
    table(["", "after a tenth", "half-way", "at the end", "growth an hour in the second half"], rows)


if __name__ == "__main__":
    main()
