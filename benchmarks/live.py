"""What the benchmarks of the running loop share: real daemons, trained models, and an empty loop to compare with."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from daemon.harness import daemon
from daemon.in_process import Bench
from standin.card import StandInCard

import poreloop
from poreloop.daemon.demo import train_on_simulation
from poreloop.drivers.settings import SimSettings
from poreloop.wire.messages import Stop

__all__ = ["Bench", "StandInCard", "daemon"]  # from the tests, for the benchmarks to import

_scratch = tempfile.TemporaryDirectory(prefix="poreloop-benchmark-")
SCRATCH = Path(_scratch.name)
os.environ["PORELOOP_HOME"] = str(SCRATCH / "home")


def fresh_folder():
    return Path(tempfile.mkdtemp(dir=SCRATCH))


@cache
def model(method, species=("9GC", "9TA")):
    path = fresh_folder() / "model.npz"
    train_on_simulation(SimSettings(mixture=dict.fromkeys(species, 1.0)), method, 1000, path)
    return path


def sorting(method, rig='[rig]\nkind = "sim"\ncapture_rate_hz = 20\nmixture = {9GC = 1, 9TA = 1}\n', hold="200ms"):
    """Settings that keep 9GC and eject 9TA. The short hold and many captures give many decisions to time."""
    return f"model = '{model(method)}'\narmed = true\n{rig}\n[rules]\nkeep = ['9GC']\nhold = '{hold}'\n"


def finish(run):
    run.client.ask(Stop(), 60)
    assert run.end() == 0, run.log
    return run.summary


def keeping_up(settings, seconds):
    """A run's events a second, % of a core, longest backlog in ms, and samples lost."""
    with daemon(fresh_folder(), settings, "--seed", 1) as run:
        backlogs_ms = []
        for _ in range(round(seconds * 5)):
            time.sleep(0.2)
            backlogs_ms.append(run.status().backlog_ms)
        summary = finish(run)
    events_per_s = summary["captures"] / poreloop.open(run.out).duration_s
    return round(events_per_s), 100 * summary["cpu_share"], max(backlogs_ms), summary["samples_lost"]


def empty_loop(seconds):
    """How late, in ms, a loop wakes that only sleeps to each millisecond, at the same priority as the daemon's."""
    me = psutil.Process()
    usual = me.nice()
    with suppress(psutil.AccessDenied):
        me.nice(getattr(psutil, "HIGH_PRIORITY_CLASS", -10))
    late_s = np.zeros(round(seconds * 1000))
    start_s = time.perf_counter()
    for tick in range(len(late_s)):
        due_s = start_s + (tick + 1) / 1000
        time.sleep(max(0, due_s - time.perf_counter()))
        late_s[tick] = time.perf_counter() - due_s
    me.nice(usual)
    return late_s * 1000


def python_seconds(arguments, folder):
    start_s = time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start_s


def table(header, rows):
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(f'{cell:.3g}' if isinstance(cell, float) else str(cell) for cell in row)} |", flush=True)
    print()
