"""Every command on simulated signal: its time, on awkward shapes of input, and against an earlier release.

python benchmarks/commands.py [every] [shapes] [first] [reports] [--release REVISION] [--only WORD]
"""

import argparse
import contextlib
import io
import os
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import numpy as np
import psutil
from live import daemon, fresh_folder, model, python_seconds, table

import poreloop
from poreloop.cli import main
from poreloop.shipped import shipped_config

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "tests" / "analysis"))

from pulses import staircases, trace  # noqa: E402

RATE = ["--rate", "250000"]
SIZES = ("6s", "10min")  # a usual recording lasts a minute
FASTA = shipped_config("sim-proteins.fasta")

COMMANDS = [
    "--help",
    "info gc",
    "detect gc --out events.csv",
    "detect gc --out events.parquet --levels levels.parquet",
    "train 9GC=gc 9TA=ta --out early.npz",
    "train 9GC=gc 9TA=ta --out paper.npz --method paper",
    "classify gc --model {early} --out calls.csv",
    "classify gc --model {paper} --out calls.csv",
    "kinetics gc",
    "report gc --out report.html",
    "export gc --out gc.abf",
    "export gc --out gc.npz",
    "replay ta --fast --model {early} --keep 9GC",
    "run sim-hairpins --fast --for {size}",
    "demo --fast --for {size} --out demo{serial}",
    "check sim-hairpins",
    "protein train H4=h4 --sequences {fasta} --out h4.npz",
    "protein identify h4 --database {fasta}",
]
CALLS = [
    "for block in poreloop.open('gc').blocks(): pass",
    "poreloop.detect(poreloop.open('gc'))",
    "r = poreloop.open('gc'); e = poreloop.detect(r); at = (e.start_s * r.rate_hz).round().astype(int); "
    "poreloop.models.HmmFeatures().fit_transform([r.read(i, i + 25_000)[::5] / 120 for i in at])",
]
OFFLINE = [
    "detect --out events.csv",
    "detect --out events.parquet --levels levels.parquet",
    "detect --out events.csv --lowpass 5000",
    "classify --model {early} --out calls.csv",
    "kinetics",
    "report --out report.html",
    "export --out events.npz",
    "export --out signal.abf",
]


def record(folder, size):
    hairpins = '[rig]\nkind = "sim"\ncapture_rate_hz = 10\nmixture = {{{} = 1}}\n[rules]\nhold = "200ms"\n'
    protein = shipped_config("sim-proteins.toml").read_text(encoding="utf-8").partition("\n[proteins]")[0]
    protein = protein.replace('"H3.3" = 0.5', "").replace("CCL5 = 0.2", "")
    for seed, (name, settings) in enumerate(
        {"gc": hairpins.format("9GC"), "ta": hairpins.format("9TA"), "h4": protein}.items()
    ):
        with daemon(fresh_folder(), settings, "--fast", "--for", size, "--seed", seed, connect=False) as run:
            assert run.process.wait() == 0, run.log
        run.out.rename(folder / name)


def every_command(asked):
    """The clock time of a second run, start-up included."""
    folders = {size: fresh_folder() for size in SIZES}
    for size, folder in folders.items():
        record(folder, size)
    places = {"early": model("early"), "paper": model("paper"), "fasta": FASTA}
    imports_s = min(python_seconds(["-c", "import numpy, numba, pandas"], fresh_folder()) for _ in range(3))

    def row(job):
        times_s = []
        for serial, size in enumerate((SIZES[0], *SIZES)):  # the first fills the caches
            words = [word.format(size=size, serial=serial, **places) for word in job.split()]
            arguments = ["-m", "poreloop", *words] if job in COMMANDS else ["-c", f"import poreloop\n{job}"]
            times_s.append(python_seconds(arguments, folders[size]))
        return f"`{job}`", times_s[1], times_s[1] / imports_s, times_s[2]

    print(f"Importing numpy, numba and pandas takes {imports_s:.2f} s.\n")
    table(["job", "6 s, s", "÷ the imports", "10 min, s"], (row(job) for job in COMMANDS + CALLS if asked.only in job))


def make_shapes(folder):
    """Each shape's name, and the arguments that name its input."""
    usual = trace(staircases(240), gap=20_000).pa.astype("f4")[:5_000_000]
    brief = trace(staircases(10_000, (8, 60)), gap=200).pa.astype("f4")
    np.tile(usual, 30).tofile(folder / "long.f32")
    np.tile(brief, 10).tofile(folder / "brief.f32")
    for number in range(200):
        np.roll(usual, 20_000 * number)[:250_000].tofile(folder / f"part{number}.f32")
    np.save(folder / "pores.npy", np.column_stack([np.roll(usual, 20_000 * at)[:750_000] for at in range(64)]))
    return {
        "10 min": ["long.f32"],
        "100,000 events": ["brief.f32"],
        "200 files of 1 s": ["part*.f32"],
        "64 channels of 3 s": ["pores.npy", "--channel", "all"],
    }


def processor_seconds():
    return time.process_time() + sum(psutil.Process().cpu_times()[2:4])


def in_this_process(*arguments):
    """A command's processor time, with that of the processes that it starts."""
    began = processor_seconds()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        try:
            main(list(arguments))
        except SystemExit as stop:
            assert not stop.code, stop.code
    return processor_seconds() - began


def shapes(asked):
    """Processor time without start-up, and beside that of `detect`."""
    os.chdir(folder := fresh_folder())
    inputs, detect_s = make_shapes(folder), {}

    def cell(job, shape):
        command, *options = job.format(early=model("early") if "{" in job else "").split()
        if command == "export" and shape in list(inputs)[2:]:
            return ""  # an export holds one pore
        in_this_process(command, "part0.f32", *RATE, *options)  # its imports do not count
        seconds = in_this_process(command, *inputs[shape], *RATE, *options)
        return f"{seconds:.2f} s, {seconds / detect_s.setdefault(shape, seconds):.1f}×"

    jobs = [job for job in OFFLINE if job == OFFLINE[0] or asked.only in job]
    table(["job", *inputs], ([f"`{job}`", *(cell(job, shape) for shape in inputs)] for job in jobs))
    os.chdir(HERE)


def sources(revision):
    """The folders from which that release and this checkout are imported."""
    archive = subprocess.check_output(["git", "archive", revision, "src", "config"], cwd=HERE.parent)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder := fresh_folder(), filter="data")
    return folder / "src", Path(poreloop.__file__).parents[1]


def timed(source, kernels, folder, *arguments):
    """Seconds on the clock and of the processor, with the compiled kernels kept in that folder."""
    environment = os.environ | {"PYTHONPATH": str(source), "NUMBA_CACHE_DIR": str(kernels)}
    began = np.array([time.perf_counter(), processor_seconds()])
    subprocess.run(
        [sys.executable, "-m", "poreloop", *arguments], cwd=folder, env=environment, check=True, capture_output=True
    )
    return np.array([time.perf_counter(), processor_seconds()]) - began


def compared(title, before, now):
    return title, *(f"{clock:.2f}, {busy:.2f}" for clock, busy in (before, now, now / before))


def ten_seconds(folder):
    trace(staircases(240), gap=20_000).pa[:2_500_000].astype("f4").tofile(folder / "signal.f32")
    return "signal.f32"


def first_runs(asked):
    """The wait for compiling: a run with no compiled kernels, less a second run."""
    releases, folder = sources(asked.release), fresh_folder()
    jobs = [
        ["detect", ten_seconds(folder), *RATE, "--out", "events.csv"],
        ["demo", "--fast", "--for", "2s", "--seed", "1"],
    ]

    def wait(source, job):
        kernels = fresh_folder()
        return timed(source, kernels, folder, *job) - timed(source, kernels, folder, *job)

    rows = (
        compared(f"a first `{job[0]}`", *(wait(each, job) for each in releases)) for job in jobs if asked.only in job[0]
    )
    table(["the wait: clock, processor", f"{asked.release}, s", "now, s", "ratio"], rows)


def reports(asked):
    """A report on 100 files of ten seconds."""
    name = ten_seconds(folder := fresh_folder())

    def a_file(source):
        kernels = fresh_folder()
        timed(source, kernels, folder, "report", name, *RATE, "--out", "report.html")
        return timed(source, kernels, folder, "report", *[name] * 100, *RATE, "--out", "report.html") / 100

    row = compared("a report on 100", *map(a_file, sources(asked.release)))
    table(["a file: clock, processor", f"{asked.release}, s", "now, s", "ratio"], [row])


if __name__ == "__main__":
    parts = {"every": every_command, "shapes": shapes, "first": first_runs, "reports": reports}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--release", default="27794b6", help="the revision to compare with; by default 0.1.0")
    parser.add_argument("--only", default="", help="run the jobs with this word in them")
    asked = parser.parse_args()
    for part in asked.parts or parts:
        parts[part](asked)
