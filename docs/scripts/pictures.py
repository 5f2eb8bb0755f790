"""Draw the manual's traces. All are simulated, but for those of the tutorial's file, which are drawn if it is given.

python docs/scripts/pictures.py [test_protein.abf]
"""

import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
from drawing import BLUE, GREEN, GREY, INK, ORANGE, PICTURES, RED, arrow, figure, save

import poreloop
from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim import hairpin_blockades, simulate
from poreloop.engine.detector import Detector, as_events
from poreloop.models import EarlyClassifier, weigh_blockade
from poreloop.records import VoltageChange

RATE_HZ = 50_000


def sketch(*stretches, noise_pa=2.0):
    """A noisy trace from pairs of a length in ms and a current in pA, and its times in ms."""
    pa = np.concatenate([np.full(round(ms * RATE_HZ / 1e3), float(level)) for ms, level in stretches])
    pa = np.convolve(np.pad(pa, 1, "edge"), np.ones(3) / 3, "valid")
    pa += np.random.default_rng(0).normal(0, noise_pa, len(pa))
    return np.arange(len(pa)) * 1e3 / RATE_HZ, pa.astype(np.float32)


def plot_trace(axes, times, pa, unit="ms"):
    axes.plot(times, pa, lw=0.5, color=GREY)
    axes.set(xlim=(times[0], times[-1]), xlabel=f"time ({unit})", ylabel="current (pA)")


def event():
    drawing = figure(3)
    axes = drawing.subplots()
    plot_trace(axes, *sketch((14, 120), (16, 42), (14, 120), (5, 60), (6, 28), (9, 120)))
    axes.set_ylim(0, 150)
    axes.text(7, 129, "open current", ha="center", color=GREEN)
    axes.annotate("capture", (14, 122), (17, 140), arrowprops={"arrowstyle": "->"})
    arrow(axes, (14, 84), (30, 84), "<|-|>", BLUE)
    axes.text(22, 88, "dwell", ha="center", color=BLUE)
    arrow(axes, (16, 0), (16, 42), "<|-|>", RED)
    axes.text(17, 17, "residual = 42 ÷ 120 = 0.35", color=RED, va="center")
    arrow(axes, (32, 42), (32, 120), "<|-|>", INK)
    axes.text(32.8, 80, "depth", va="center")
    axes.text(49.5, 129, "an event with two sub-levels", ha="center")
    axes.hlines([60, 28], [44, 49], [49, 55], color=ORANGE, lw=2)
    save(drawing, "event.png")


def program():
    page = (PICTURES.parent / "guides" / "programs.md").read_text(encoding="utf-8")
    Path("mine.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], encoding="utf-8")
    with poreloop.start("sim-hairpins", program="mine.py:probe", out="held", duration=3, fast=True, seed=1) as run:
        run.wait()
    recording = poreloop.open("held")
    first = poreloop.detect(recording).query("end == 'ejected' and start_s > 0.2").start_s.iloc[0]
    start, stop = (round(seconds * recording.rate_hz) for seconds in (first - 0.06, first + 0.27))
    times = (np.arange(start, stop) / recording.rate_hz - first) * 1e3
    changes = [mark for mark in recording.marks if isinstance(mark, VoltageChange)]
    drawing = figure(3.8)
    current, voltage = drawing.subplots(2, sharex=True)
    plot_trace(current, times, recording.read(start, stop))
    current.set(ylim=(-30, 150), xlabel="")
    change_times = [(mark.sample / recording.rate_hz - first) * 1e3 for mark in changes]
    voltage.step(change_times, [mark.mv for mark in changes], where="post", color=BLUE)
    voltage.set(xlabel="time from the capture (ms)", ylabel="voltage (mV)", ylim=(-140, 150))
    style = {"family": "monospace", "size": 9, "arrowprops": {"arrowstyle": "->"}}
    current.annotate("pore.capture()", (1, 100), (20, 110), **style)
    voltage.annotate("pore.set(40)", (1, 36), (-35, -50), **style)
    arrow(voltage, (2, 65), (200, 65), "<|-|>")
    voltage.text(100, 80, "pore.opened(timeout_s=0.2)", ha="center", family="monospace", size=9)
    voltage.annotate("pore.eject()", (201, -100), (130, -90), **style)
    save(drawing, "program.png")


def detector():
    toggling = [(12, 42), (8, 58), (20, 39), (5, 58), (25, 39)]
    stretches = [(100, 120), (20, 48), (60, 120), *toggling, (70, 13), *toggling, (70, 120), (50, 30), (5, -120)]
    times, pa = sketch(*stretches, (85, 120), (120, 240), (50, 120), (10, 48), (350, 120))
    pa += 5 * np.sin(times * 2 * np.pi / 20).astype(np.float32)
    steps = ((250, 40.0, False), (320, 120.0, False), (510, -120.0, True), (515, 120.0, False))
    block = RATE_HZ // 1000
    marks = {ms: [VoltageChange(ms * block, mv, pulse=pulse)] for ms, mv, pulse in steps}
    finder, known, events = Detector(poreloop.Source(RATE_HZ, bias_mv=120.0)), [], []
    for ms, samples in enumerate(pa.reshape(-1, block)):
        events += as_events(finder.feed(samples, marks.get(ms, ())))
        known.append(finder.open_pa)
    drawing = figure(3.6)
    axes = drawing.subplots()
    plot_trace(axes, times, pa)
    axes.plot(known, color=ORANGE, label="the open current, as known at the time")
    for number, one in enumerate(one for one in events if one.end != "withdrawn"):
        span = one.sample / block, one.stop / block
        axes.axvspan(*span, color=BLUE, alpha=0.15, lw=0, label=None if number else "an event, and how it ended")
        axes.text(np.mean(span), -35, one.end, ha="center", size=9)
    notes = {48: "learning", 285: "held at 40 mV:\nstill one event", 545: "pulse"}
    for ms, words in notes.items():
        axes.text(ms, 140, words, ha="center", size=9)
    axes.text(660, 258, "a second pore\ncomes and goes", ha="center", size=9)
    axes.set_ylim(-45, 310)
    axes.legend(loc="upper left", fontsize=9, framealpha=1)
    save(drawing, "detector.png")


def levels():
    times, pa = sketch((200, 120), (3, 70), (2, 40), (0.6, 85), (3, 55), (200, 120), noise_pa=4)
    _, found = poreloop.detect(pa, rate_hz=RATE_HZ, levels=True)
    drawing = figure(2.6)
    axes = drawing.subplots()
    plot_trace(axes, times - 200, pa)
    edges = 1e3 * np.append(found.start_s, found.start_s.iloc[-1] + found.dwell_s.iloc[-1]) - 200
    axes.stairs(120 * found.residual, edges, baseline=None, color=ORANGE, lw=2, zorder=3, label="fitted sub-levels")
    axes.set(xlim=(-2, 11), ylim=(0, 140))
    axes.legend(loc="upper center", frameon=False)
    save(drawing, "levels.png")


def capture_rate():
    times, pa = sketch((30, 120), (25, 45), (45, 120), (60, 45), (5, -40), (25, 120), (20, 45), (40, 120))
    drawing = figure(2.4)
    axes = drawing.subplots()
    plot_trace(axes, times, pa)
    for start, stop in ((0, 30), (55, 100), (165, 190), (210, 250)):
        axes.axvspan(start, stop, color=GREEN, alpha=0.15, lw=0)
        axes.text((start + stop) / 2, 75, f"open\n{stop - start} ms", ha="center", va="center", color=GREEN)
    axes.set_title("3 captures ÷ 140 ms of open pore = 21 a second", size=10)
    save(drawing, "capture-rate.png")


def kinetics():
    (molecule,) = hairpin_blockades("9CG", 1, 0.2, seed=4, settings=SimSettings(rate_hz=RATE_HZ, noise_pa=1.5))
    drawing = figure(2.6)
    axes = drawing.subplots()
    plot_trace(axes, np.arange(len(molecule.fraction)) * 1e3 / RATE_HZ, molecule.fraction)
    named = {"upper": (0.476, BLUE), "intermediate": (0.353, GREEN), "lower": (0.324, ORANGE)}
    for name, (residual, colour) in named.items():
        axes.axhline(residual, color=colour, lw=1)
        axes.text(202, residual, name, color=colour, va="center")
    spike = molecule.fraction.argmin()
    tip = spike * 1e3 / RATE_HZ, molecule.fraction[spike]
    axes.annotate("a spike", tip, (25, 0), textcoords="offset points", va="center", arrowprops={"arrowstyle": "->"})
    axes.set_ylabel("residual")
    save(drawing, "kinetics.png")


def early():
    settings, species = SimSettings(rate_hz=RATE_HZ), ("9GC", "9TA")
    known = [one for name in species for one in hairpin_blockades(name, 100, 0.45, seed=1, settings=settings)]
    model = EarlyClassifier().fit(known, np.repeat(species, 100).tolist())
    drawing = figure(3.6)
    for axes, name, colour in zip(drawing.subplots(2, sharex=True), species, (BLUE, ORANGE), strict=True):
        (molecule,) = hairpin_blockades(name, 1, 0.15, seed=3, settings=settings)
        plot_trace(axes, np.arange(len(molecule.fraction)) * 1e3 / RATE_HZ, molecule.fraction)
        label, confidence, samples = weigh_blockade(model, molecule)[0]
        axes.axvspan(0, called_ms := samples * 1e3 / RATE_HZ, color=colour, alpha=0.15, lw=0)
        axes.text(called_ms + 1, 0.62, f"called {label} after {called_ms:.0f} ms, with confidence {confidence:.2f}")
        axes.set(ylabel=f"{name}: residual", ylim=(0, 0.72), xlabel="time from the capture (ms)")
        axes.label_outer()
    save(drawing, "early.png")


def proteins():
    """Made-up molecules, which show the idea and no method's result."""
    rng, places = np.random.default_rng(2), np.linspace(0, 1, 600)
    sizes = np.convolve(rng.normal(size=43), np.ones(4) / 2, "valid")
    drawing = figure(3)
    single, mean = drawing.subplots(1, 2)
    for number in range(3):
        ends = np.cumsum(rng.gamma(10, size=len(sizes)))
        signal = np.interp(places, ends / ends[-1], sizes + rng.normal(0, 0.7, len(sizes)))[:: -1 if number == 1 else 1]
        single.plot(places * (0.7, 1, 0.5)[number], signal + rng.normal(0, 0.4, 600) - 7 * number, lw=0.5, color=GREY)
    single.set(title="Molecules: any speed, either end first", xlabel="time", ylabel="blockade", xticks=[], yticks=[])
    mean.plot(sizes + rng.normal(0, 0.35, len(sizes)), color=GREY, label="their aligned average")
    mean.plot(sizes, color=ORANGE, label="predicted from a sequence")
    mean.set(title="The comparison", xlabel="position in the chain", yticks=[], ylim=(None, sizes.max() + 2))
    mean.legend(frameon=False, loc="upper left")
    save(drawing, "proteins.png")


def simulator():
    drawing = figure(3.4)
    for axes, profile in zip(drawing.subplots(2, sharex=True), ("clean", "rough"), strict=True):
        settings = SimSettings(rate_hz=RATE_HZ, profile=profile, capture_rate_hz=8)
        pa = simulate(settings, 1.2, seed=3, hold_s=0.15)[0].read()
        plot_trace(axes, np.arange(len(pa)) / RATE_HZ, pa, "s")
        axes.set(ylim=(-20, 170), ylabel=f"{profile} (pA)")
        axes.label_outer()
    save(drawing, "simulator.png")


def real_file(path):
    recording, events = poreloop.open(path), poreloop.detect(path)
    drawing = figure(2.9)
    axes = drawing.subplots()
    pa = recording.read(0, recording.samples // recording.sweeps)
    plot_trace(axes, np.arange(len(pa)) / recording.rate_hz, pa, "s")
    for one in events.query("start_s < 2.55").itertuples():
        axes.axvspan(one.start_s, one.start_s + one.dwell_s, color=BLUE, alpha=0.2, lw=0)
    axes.text(0.33, 280, "+180 mV", ha="center")
    axes.text(1.2, -200, "−100 mV", ha="center")
    axes.set_ylim(-230, 330)
    save(drawing, "real-sweep.png")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        real_file(argument)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for draw in (event, program, detector, levels, capture_rate, kinetics, early, proteins, simulator):
            draw()
        os.chdir(PICTURES)
