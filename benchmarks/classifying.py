"""The commands `train` and `classify` beside `detect`, on made-up files of five kinds; and the paper's method live.

python benchmarks/classifying.py [commands] [delay]

Commands are timed by the processor time of all their processes, start-up included, with their kernels compiled.
"""

import os
import subprocess
import sys
import time

import numpy as np
from live import daemon, finish, fresh_folder, model, sorting, table

from poreloop.drivers.sim import hairpin_blockades
from poreloop.models import load_model, weigh_blockade

RATE_HZ = 250_000
# Files, channels in each, events in each channel, and the mean samples of an event and of the open pore before it.
KINDS = {
    "tiny: 100 brief events": (1, 1, 100, 75, 400),
    "long: 5 minutes, 1,000 events": (1, 1, 1000, 40_000, 35_000),
    "100,000 brief events": (1, 1, 100_000, 75, 400),
    "200 files of 100 events": (200, 1, 100, 75, 400),
    "16 channels of 2,000 events": (1, 16, 2000, 75, 400),
}


def write(path, residual, channels, events, dwell, gap, rng):
    """Flat blockades, in tenths of a picoamp."""
    lengths = np.column_stack([rng.uniform(0.5, 1.5, events) * gap, (1 + 2 * rng.exponential(size=events)) * dwell / 3])
    levels = np.repeat(np.resize(np.int16([1200, 1200 * residual]), 2 * events), lengths.astype(int).ravel())
    with path.open("wb") as file:
        for piece in np.array_split(np.pad(levels, 30_000, constant_values=1200), len(levels) // 1_000_000 + 1):
            (piece[:, None] + 24 * rng.standard_normal((len(piece), channels), np.float32)).astype(np.int16).tofile(
                file
            )


def processor_s(folder, *words):
    before = os.times()
    subprocess.run([sys.executable, "-m", "poreloop", *map(str, words)], cwd=folder, check=True, capture_output=True)
    return sum(os.times()[2:4]) - sum(before[2:4])


def commands():
    def row(kind):
        (files, channels, *sizes), folder, rng = KINDS[kind], fresh_folder(), np.random.default_rng(0)
        for name, residual in (("deep", 0.3), ("shallow", 0.45)):
            for number in range(files):
                write(folder / f"{name}{number}.bin", residual, channels, *sizes, rng)
        reading = "--rate", RATE_HZ, "--dtype", "int16", "--scale", 0.1
        reading += ("--interleaved", channels, "--channel", "all") * (channels > 1)
        detect_s = processor_s(folder, "detect", "deep*.bin", "--out", "events.csv", *reading)
        train_s = processor_s(folder, "train", "deep=deep*.bin", "shallow=shallow*.bin", "--out", "m.npz", *reading)
        classify_s = processor_s(folder, "classify", "deep*.bin", "--model", "m.npz", "--out", "calls.csv", *reading)
        return kind, detect_s, classify_s / detect_s, train_s / (2 * detect_s)

    row(next(iter(KINDS)))  # compiles
    table(["files", "`detect`, s", "`classify` ÷ `detect`", "`train` ÷ `detect` on both classes"], map(row, KINDS))


def delay():
    """The median delay of an ejection, beside the median processor time of a call, taken during the same run."""
    classifier, times_s = load_model(model("paper")), []
    blockades = hairpin_blockades("9TA", 10, 0.1, seed=1)
    with daemon(fresh_folder(), sorting("paper"), "--seed", 1) as run:
        for _ in range(15):
            time.sleep(2)
            for each in blockades:
                began_s = time.thread_time()
                weigh_blockade(classifier, each)
                times_s.append(time.thread_time() - began_s)
        summary = finish(run)
    delay_ms, call_ms = summary["latency_ms"]["p50"], 1000 * float(np.median(times_s))
    table(
        ["ejections", "delay, ms", "a call, ms", "ratio"],
        [(summary["ejections"], delay_ms, call_ms, delay_ms / call_ms)],
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or ("commands", "delay"):
        {"commands": commands, "delay": delay}[name]()
