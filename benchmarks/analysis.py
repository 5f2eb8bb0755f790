"""Speed and memory of offline analysis, on simulated traces. It needs 3 GB in the temporary folder.

python benchmarks/analysis.py [accuracy] [fitting] [tables] [finder] [memory] [journal]
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import peers
import psutil
from peers_environments import python_of

import poreloop
from poreloop.analysis.levels.fit import fit_events
from poreloop.analysis.levels.response import response_of
from poreloop.cli import main
from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim import simulate
from poreloop.recordings.formats import array_recording
from poreloop.recordings.native.folder import RecordingWriter
from poreloop.records import Event, Source

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "tests" / "analysis"))

from pulses import staircases, trace  # noqa: E402

RATE_HZ = 250_000
PA_PER_UNIT = 0.03
DETECT = ["detect", "--rate", str(RATE_HZ), "--scale", str(PA_PER_UNIT)]


def best_of(times, work):
    """The least CPU time, of this process and its children, and the least wall time."""
    spent = []
    for _ in range(times):
        began = np.array([time.process_time() + sum(psutil.Process().cpu_times()[2:4]), time.perf_counter()])
        work()
        spent.append(
            np.array([time.process_time() + sum(psutil.Process().cpu_times()[2:4]), time.perf_counter()]) - began
        )
    return np.min(spent, axis=0)


def table(*header):
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    return lambda *cells: print(f"| {' | '.join(cells)} |", flush=True)


def signals():
    """Stretches of signal, by name, to be repeated to any length."""
    yield "12 events a second, 5% blocked", trace(staircases(240), gap=20_000).pa
    yield "1,000 events a second, many short", trace(staircases(10_000, (8, 60)), gap=200).pa
    yield "hairpins, 90% blocked", simulate(SimSettings(), 20.0, seed=1, hold_s=2.0)[0].read()


def repeated(pa, minutes, path):
    raw = np.round(pa / PA_PER_UNIT).astype("<i2")
    with path.open("wb") as file:
        for left in range(round(minutes * 60 * RATE_HZ), 0, -len(raw)):
            raw[:left].tofile(file)
    return str(path)


def outputs(folder):
    return ["--out", str(folder / "events.csv"), "--levels", str(folder / "levels.csv")]


def command(folder, *paths):
    """`poreloop detect --levels`, in this process."""
    try:
        main([*DETECT, *paths, *outputs(folder)])
    except SystemExit as stop:
        assert not stop.code, stop.code


def accuracy(_):
    row = table("each level lasts", "right number of levels, from trace to table")
    for shortest_ms, longest_ms in ((0.3, 10), (0.2, 0.5), (0.1, 0.2)):
        made = trace(staircases(1000, (shortest_ms * 250, longest_ms * 250), seed=3), seed=3)
        events = poreloop.detect(made.pa, RATE_HZ)
        middles_s = (made.rows["start"] + made.rows["stop"]) / 2 / RATE_HZ
        found = events.iloc[np.searchsorted(events["start_s"], middles_s) - 1]
        right = found["levels"].to_numpy() == [len(levels) for levels in made.blockades]
        row(
            f"{shortest_ms} to {longest_ms} ms",
            f"{np.mean(right & (found['start_s'] + found['dwell_s'] > middles_s)):.1%}",
        )


def fitting(folder):
    made = trace(staircases(1000, seed=2), gap=600, seed=2)
    recording, truth = array_recording(made.pa, RATE_HZ), [len(levels) for levels in made.blockades]
    millions = (made.rows["stop"] - made.rows["start"]).sum() / 1e6

    def fit():
        return fit_events(recording, made.rows, response_of(recording, made.rows)).levels

    right, seconds = np.mean(np.bincount(fit()["event"]) == truth), best_of(5, fit)[0]
    row = table("sub-level fit", "million blocked samples a CPU second", "right number of levels", "poreloop's lead")
    row("poreloop", f"{millions / seconds:.0f}", f"{right:.1%}", "")
    spans = made.rows[["start", "stop"]].tolist()
    np.savez(folder / "blockades.npz", pa=made.pa, rate_hz=RATE_HZ, spans=spans, levels=truth)
    for name in ("ionique", "poriscope"):
        command = [python_of(name), HERE / "analysis_peer.py", name, "blockades.npz"]
        peer = json.loads(subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout)
        row(name, f"{millions / peer['seconds']:.2g}", f"{peer['right']:.1%}", f"{peer['seconds'] / seconds:.0f}×")


def tables(folder):
    row = table("ten minutes, million samples a second (CPU, wall)", "`poreloop.detect`", "file to both CSV tables")
    for name, pa in signals():
        path = repeated(pa, 10, folder / "signal.i16")
        recording = poreloop.open(path, rate_hz=RATE_HZ, scale=PA_PER_UNIT)
        works = (lambda: poreloop.detect(recording, levels=True), lambda: command(folder, path))  # noqa: B023
        row(name, *("{:.0f}, {:.0f}".format(*recording.samples / 1e6 / best_of(3, work)) for work in works))


def finder(folder):
    """poriscope runs on one core, with a threshold of 16% of the open current."""
    row = table("float32, ms", "poriscope's finder", "`poreloop.detect`: processor, clock", "times as fast")
    plain = peers.traces.plain(60, 1)
    for minutes in (1, 10):
        stored = peers.store(folder, plain, peers.USUAL, minutes)
        peer_s = min(outcome["seconds"] for outcome in peers.ask(folder, "poriscope", stored, 9, 5)[0])
        own_s = best_of(15, partial(poreloop.detect, stored["path"], plain.rate_hz, dtype="float32"))
        row(
            f"{minutes} min",
            f"{peer_s * 1e3:.0f}",
            "{:.0f}, {:.0f}".format(*own_s * 1e3),
            "{:.1f}, {:.1f}".format(*peer_s / own_s),
        )


def peak_mb(*arguments):
    process, peak = psutil.Popen([sys.executable, "-m", "poreloop", *arguments]), 0
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.005)
    assert not process.returncode
    return peak / 1e6


def memory(folder):
    toggling = [(0.35, 1000), (0.48, 1000)]
    long = trace([toggling * 50], gap=50_000).pa
    long = np.concatenate([long[:157_000], np.tile(long[157_000:253_000], 312), long[253_000:]])
    row = table("peak memory of `detect --levels`, MB", "six minutes", "one hour", "ratio")
    for name, pa in (*signals(), ("events of two minutes", long)):
        short, hour = (
            peak_mb(*DETECT, repeated(pa, minutes, folder / "signal.i16"), *outputs(folder)) for minutes in (6, 60)
        )
        row(name, f"{short:.0f}", f"{hour:.0f}", f"{hour / short:.2f}")


def journal(folder):
    row = table("a run's events.csv from its journal", "wall s", "peak MB")
    for millions in (0.5, 5):
        run_folder, rng = folder / f"run-{millions}", np.random.default_rng(0)
        with RecordingWriter(run_folder, Source(RATE_HZ, "int8", bias_mv=120.0), {}) as writer:
            for first in range(0, round(millions * 1e6) * 50, 500_000):
                starts, drawn = range(first, first + 500_000, 50), rng.normal([120, 2.7, 0.4], 0.1, (10_000, 3))
                measures = zip(starts, drawn.tolist(), strict=True)
                events = [Event(start, start + 20, *each, 120.0, "natural") for start, each in measures]
                writer.write(np.zeros(500_000, np.int8), events)
        began = time.perf_counter()
        peak = peak_mb("detect", run_folder, "--journal", "--out", run_folder / "events.csv")
        row(f"{millions} million events", f"{time.perf_counter() - began:.1f}", f"{peak:.0f}")
        shutil.rmtree(run_folder)


if __name__ == "__main__":
    topics = {topic.__name__: topic for topic in (accuracy, fitting, tables, finder, memory, journal)}
    with tempfile.TemporaryDirectory() as scratch:
        for chosen in sys.argv[1:] or topics:
            topics[chosen](Path(scratch))
