"""The monitor's frame rate, memory and zoom, and what it costs a daemon. All signals are synthetic or simulated.

python benchmarks/monitor.py [--long] [frames] [filter] [zoom] [daemon]

`--long` watches for ten minutes and zooms an hour (2.5 GB of scratch files); otherwise one minute and ten.
With no display, Qt draws offscreen.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from PyQt5.QtCore import QEvent, QEventLoop, QObject, QTimer

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from daemon.harness import daemon

import poreloop
from poreloop.gui.app import application
from poreloop.gui.display import has_display
from poreloop.gui.files.window import FileWindow
from poreloop.gui.live.finder import Finder
from poreloop.gui.live.window import LiveWindow
from poreloop.models.classifier import Blockade, Conditions
from poreloop.models.store import save_model
from poreloop.models.training import train
from poreloop.records import Action, Decision, Event

RATE_HZ = 250_000
EVENTS_ON_SHOW = 100_000
DEPTHS = {"deep": 0.3, "shallow": 0.6}
SIZE = 1350, 690


class Paints(QObject):
    """The times at which a plot was painted."""

    def __init__(self, panel):
        super().__init__()
        self.times_s = []
        panel.viewport().installEventFilter(self)

    def eventFilter(self, _, event):
        if event.type() == QEvent.Paint:
            self.times_s.append(time.perf_counter())
        return False


def spin(seconds):
    loop = QEventLoop()
    QTimer.singleShot(round(1000 * seconds), loop.quit)
    loop.exec()


def wait(condition):
    while not condition():
        spin(0.05)


def write_signal(path, seconds, events_per_s):
    """Square blockades of two depths, on noise. Ten seconds of them are repeated."""
    rng = np.random.default_rng(0)
    pa = np.full(10 * RATE_HZ, 120.0)
    for start in np.linspace(25_000, len(pa) - 1000, 10 * events_per_s, dtype=int):
        pa[start : start + int(rng.uniform(50, 250))] *= rng.choice(list(DEPTHS.values())) + rng.normal(0, 0.03)
    raw = np.rint((pa + rng.normal(0, 2.7, len(pa))) * 30).astype("<i2")
    with path.open("wb") as file:
        for _ in range(-(-seconds // 10)):
            raw.tofile(file)


def write_model(path):
    rng = np.random.default_rng(0)
    labels = list(DEPTHS) * 60
    signals = (DEPTHS[label] + rng.normal(0, 0.03) + rng.normal(0, 0.0225, 200) for label in labels)
    blockades = [Blockade(signal.astype(np.float32), RATE_HZ, 0.0225, True) for signal in signals]
    save_model(path, train(blockades, labels, conditions=Conditions(RATE_HZ))[0])


def frames(folder, long, cutoff="No filter"):
    """A replay of 250 events a second, with a model. The window begins with 100,000 earlier events."""
    seconds = 600 if long else 60
    write_signal(folder / "busy.bin", seconds + 120, 250)
    settings = f'[rig]\nkind = "replay"\npath = "../busy.bin"\nrate_hz = {RATE_HZ}\ndtype = "int16"\nscale = {1 / 30}\n'
    with daemon(folder / cutoff, settings, "--model", folder / "model.npz") as run:
        window = LiveWindow(Finder(run.client.address, None, run.client.key))
        window.resize(*SIZE)
        window.show()
        wait(lambda: window.connection.live)
        rng = np.random.default_rng(1)
        earlier = window.state.experiment
        for start in range(-1000 * EVENTS_ON_SHOW, 0, 1000):
            label = ("deep", "shallow")[start // 1000 % 2]
            stop, residual = start + 1 + int(rng.lognormal(4.5, 0.7)) % 990, rng.normal(DEPTHS[label], 0.05)
            earlier.add(Event(start, stop, 120.0, 2.7, residual, None, "natural"))
            earlier.add(Decision(stop, start, "keep", "wanted", label, 0.9))
        spin(1)
        window.filter.setCurrentText(cutoff)
        spin(11)  # until 10 s of signal are on show
        paints, process, memory_mb = Paints(window.trace), psutil.Process(), []
        began_s, began_cpu_s = time.perf_counter(), time.process_time()
        for _ in range(10):
            spin(seconds / 10)
            memory_mb.append(process.memory_info().rss / 1e6)
        elapsed_s, cpu_s = time.perf_counter() - began_s, time.process_time() - began_cpu_s
        slow_ms = 1000 * np.percentile(np.diff(paints.times_s), 99)
        print(f"\n| live, {seconds} s, {cutoff.lower()} | |\n|---|---|")
        print(f"| events on show at the end | {len(window.state.experiment.events):,} |")
        print(f"| frames a second | {len(paints.times_s) / elapsed_s:.1f} |")
        print(f"| 99% of frames follow the last within | {slow_ms:.0f} ms |")
        print(f"| share of one core | {cpu_s / elapsed_s:.0%} |")
        print(f"| memory after each tenth, MB | {', '.join(f'{mb:.0f}' for mb in memory_mb)} |")
        print(f"| samples that the daemon lost | {run.status().summary.samples_lost} |")
        window.close()


def zoom(folder, long):
    """The processor time to fetch and paint the trace at a random place."""
    spans_s = {"all": np.inf, "30 s": 30, "2 s": 2, "100 ms": 0.1, "25 samples": 1e-4}
    lengths_s = 60, 3600 if long else 600
    windows, ready_s = [], []
    for seconds in lengths_s:
        write_signal(path := folder / f"{seconds}.bin", seconds, 30)
        began_s = time.perf_counter()
        window = FileWindow(poreloop.open(path, rate_hz=RATE_HZ, dtype="int16", scale=1 / 30))
        window.resize(*SIZE)
        window.show()
        wait(lambda window=window: window.labelling and len(window.capture.levels))
        ready_s.append(time.perf_counter() - began_s)
        window.frames.stop()
        windows.append(window)
    rng = np.random.default_rng(0)

    def draw_ms(window, span_s):
        seconds = window.recording.duration_s
        window.state.look_at(rng.uniform(0, seconds), min(span_s, seconds))
        began_s = time.process_time()
        window.trace.draw()
        window.trace.grab()
        return 1000 * (time.process_time() - began_s)

    print(f"\n| in view | {lengths_s[0]} s file | {lengths_s[1]} s file | ratio |\n|---|---|---|---|")
    for name, span_s in spans_s.items():
        # In turn, so that whatever else the machine is doing weighs on both alike.
        short_ms, long_ms = np.median([[draw_ms(window, span_s) for window in windows] for _ in range(60)], axis=0)
        print(f"| {name} | {short_ms:.1f} ms | {long_ms:.1f} ms | {long_ms / short_ms:.2f} |")
    print(f"| opening, until all events are found | {ready_s[0]:.1f} s | {ready_s[1]:.1f} s | |")
    for window in windows:
        window.close()


def cost_to_daemon(folder, long):
    """A simulated pore whose every molecule is ejected, watched by a monitor in a process of its own."""
    seconds = 60 if long else 15
    settings = '[rig]\nkind = "sim"\ncapture_rate_hz = 10\n[rules]\nkeep = []\n'
    stretches = {}
    with daemon(folder / "sim", settings, "--model", folder / "model.npz", "--seed", 1) as run:

        def measure(name, each_second=lambda: time.sleep(1)):
            before = run.status().summary
            for _ in range(seconds):
                each_second()
            stretches[name] = before, run.status().summary

        def mostly_asleep():
            monitor.suspend()
            time.sleep(0.98)
            monitor.resume()
            time.sleep(0.02)

        measure("none")
        monitor = psutil.Popen([sys.executable, "-m", "poreloop", "monitor"], stderr=subprocess.DEVNULL)
        try:
            time.sleep(10)
            measure("watching")
            measure("slow: awake 2% of the time", mostly_asleep)
            monitor.suspend()
            measure("frozen")
        finally:
            monitor.kill()
            monitor.wait()
        measure("killed")
    actions = [one for one in poreloop.open(run.out).journal() if isinstance(one, Action) and one.latency_ms]
    print("\n| monitor | samples lost | ejections | median latency | 99th percentile |\n|---|---|---|---|---|")
    for name, (before, after) in stretches.items():
        latencies_ms = [action.latency_ms for action in actions if before.samples <= action.sample < after.samples]
        median_ms, slow_ms = np.percentile(latencies_ms, [50, 99])
        lost = after.samples_lost - before.samples_lost
        print(f"| {name} | {lost} | {len(latencies_ms)} | {median_ms:.2f} ms | {slow_ms:.2f} ms |")


def main():
    parts = {"frames": frames, "filter": partial(frames, cutoff="Filter 1 kHz"), "zoom": zoom, "daemon": cost_to_daemon}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PORELOOP_HOME"] = scratch
        if not has_display():
            os.environ["QT_QPA_PLATFORM"] = "offscreen"
        app = application()
        print(f"Qt platform: {app.platformName()}")
        write_model(Path(scratch) / "model.npz")
        for name in [name for name in parts if name in sys.argv] or parts:
            parts[name](Path(scratch), "--long" in sys.argv)


if __name__ == "__main__":
    main()
