"""Speed and memory of reading and exporting, beside the library that one would otherwise use.

The signal is simulated: noise about 120 pA at 250 kHz. Each job runs in a process of its own, with the file in the
system's cache. Times leave the imports out; memory is how far the peak rose above that of the imports.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
from nptdms import ChannelObject, TdmsWriter
from pyabf.abfWriter import writeABF1

from poreloop.recordings.native.folder import RecordingWriter
from poreloop.records import Action, Capture, Decision, Event, Scaling, Source, VoltageChange

RATE_HZ = 250_000

HARNESS = """
import gc, logging, sys, time, psutil, numpy as np
logging.disable(logging.WARNING)
{imports}
def peak_mb():
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e6
    if sys.platform == "linux":  # getrusage would give the parent's peak
        return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    import resource
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
before_mb, times, peaks = peak_mb(), [], []
for _ in range(3):
    start = np.array([time.perf_counter(), time.process_time()])
    exec({job!r}, dict(globals()))
    times.append([time.perf_counter(), time.process_time()] - start)
    peaks.append(peak_mb())
    gc.collect()
print(*np.min(times, axis=0), peaks[0] - before_mb)
"""
OURS = "import poreloop, poreloop.recordings.formats, poreloop.recordings.{}"
WARM = "fast5, poreloop.analysis.export; poreloop.detect(np.fromfile('events.f32', 'f4', 10**5), 250e3)"
WHOLE = "for block in poreloop.open({}).blocks(): pass"
NEO = "r = AxonRawIO('a.abf'); r.parse_header(); r.rescale_signal_raw_to_float(r.get_analogsignal_chunk(0, 0, {}))"

# What is done; poreloop's module and job; the peer, its imports and its job.
JOBS = [
    ("ABF, all", "abf.reader", WHOLE.format("'a.abf'"), "pyabf", "import pyabf", "pyabf.ABF('a.abf')"),
    (
        "ABF, all",
        "abf.reader",
        WHOLE.format("'a.abf'"),
        "neo",
        "from neo.rawio import AxonRawIO",
        NEO.format("None, None"),
    ),
    (
        "ABF, open and 0.1 s",
        "abf.reader",
        "poreloop.open('a.abf').read(25000, 50000)",
        "pyabf",
        "import pyabf",
        "pyabf.ABF('a.abf').sweepY[25000:50000]",
    ),
    (
        "ABF, open and 0.1 s",
        "abf.reader",
        "poreloop.open('a.abf').read(25000, 50000)",
        "neo",
        "from neo.rawio import AxonRawIO",
        NEO.format("25000, 50000"),
    ),
    ("float32, all", "raw", WHOLE.format("'a.f32', rate_hz=250e3"), "NumPy", "", "np.fromfile('a.f32', 'f4')"),
    (
        "run, all",
        "native.folder",
        WHOLE.format("'run'"),
        "NumPy",
        "",
        "np.fromfile('run/signal.bin', 'i2') * np.float32(0.1)",
    ),
    (
        "TDMS, all",
        "tdms",
        WHOLE.format("'a.tdms'"),
        "npTDMS",
        "import nptdms",
        "nptdms.TdmsFile.read('a.tdms')['g']['I'][:]",
    ),
    (
        "TDMS in segments of 0.1 s",
        "tdms",
        WHOLE.format("'streamed.tdms'"),
        "npTDMS",
        "import nptdms",
        "nptdms.TdmsFile.read('streamed.tdms')['g']['I'][:]",
    ),
    (
        "CSV, 2 million rows",
        "text.reader",
        WHOLE.format("'a.csv'"),
        "pandas",
        "import pandas",
        "pandas.read_csv('a.csv')",
    ),
    (
        "open a run of 2 million journal lines",
        "native.folder",
        "poreloop.open('busy')",
        "json",
        "import json",
        "[line for line in map(json.loads, open('busy/journal.jsonl')) if line['kind'] == 'voltage']",
    ),
    (
        "export 10 s as ABF",
        "abf.export as export, poreloop.recordings.raw, pathlib",
        "export.write_abf(poreloop.open('a.f32', rate_hz=250e3), pathlib.Path('out.abf'), 0, 2_500_000)",
        "pyabf",
        "from pyabf.abfWriter import writeABF1",
        "writeABF1(np.fromfile('a.f32', 'f4', 2_500_000)[None], 'out.abf', 250_000)",
    ),
    (
        "export 4 s as CSV",
        "text.export as export, poreloop.recordings.raw, pathlib, pandas",
        "export.write_csv(poreloop.open('a.f32', rate_hz=250e3), pathlib.Path('out.csv'), 0, 10**6)",
        "pandas",
        "from pandas import DataFrame",
        "DataFrame({'t': np.arange(10**6) / 250e3, 'i': np.fromfile('a.f32', 'f4', 10**6)}).to_csv('o', index=False)",
    ),
    (
        "bulk FAST5, one channel",
        "fast5",
        WHOLE.format("'128.fast5'"),
        "h5py",
        "import h5py",
        "(h5py.File('128.fast5')['Raw/Channel_1/Signal'][:] + np.float32(4)) * np.float32(0.25)",
    ),
    (
        "export 100,000 cut-outs",
        WARM,
        "poreloop.export('events.f32', 'out.npz', rate_hz=250e3)",
        "`poreloop.detect`, no file written",
        OURS.format(WARM),
        "poreloop.detect('events.f32', 250e3)",
    ),
    (
        "`detect` on 128 pores",
        WARM,
        "poreloop.detect('128.fast5', channel='all')",
        "on 8, 16 times",
        OURS.format(WARM),
        "for _ in range(16): poreloop.detect('8.fast5', channel='all')",
    ),
]


def make_files(folder: Path, seconds: int) -> None:
    second = np.random.default_rng(0).normal(120, 3, RATE_HZ).astype(np.float32)
    pa = np.tile(second, seconds)
    pa.tofile(folder / "a.f32")
    with RecordingWriter(folder / "run", Source(RATE_HZ, "int16", Scaling((0.0, 0.1))), {}) as writer:
        writer.write((pa * 10).astype(np.int16))
    for name, segments in (("a.tdms", 1), ("streamed.tdms", 10 * seconds)):
        properties = {"unit_string": "pA", "wf_increment": 1 / RATE_HZ}
        with TdmsWriter(folder / name) as tdms:
            for piece in np.split(pa, segments):
                tdms.write_segment([ChannelObject("g", "I", piece, properties)])
                properties = {}

    np.tile(np.where(np.arange(RATE_HZ) % 250 < 225, second, second - 80), 100).tofile(folder / "events.f32")
    counts = (4 * np.where(np.arange(10**6) % 20_000 < 19_000, pa[: 10**6], pa[: 10**6] - 80)).astype(np.int16)
    for channels in (8, 128):
        with h5py.File(folder / f"{channels}.fast5", "w") as bulk:
            for number in range(1, channels + 1):
                group = bulk.create_group(f"Raw/Channel_{number}")
                group.create_dataset("Signal", data=counts, chunks=(100_000,), compression=1)
                group.create_group("Meta").attrs.update(digitisation=8192, range=2048, offset=4, sample_rate=4000)

    # pyabf's writer is slow, so it writes one second, whose samples are then repeated.
    writeABF1(second[None], str(folder / "a.abf"), RATE_HZ)
    one = (folder / "a.abf").read_bytes()
    head, length = bytearray(one[:2048]), len(pa).to_bytes(4, "little")
    head[10:14] = head[138:142] = length
    (folder / "a.abf").write_bytes(head + one[2048 : 2048 + 2 * RATE_HZ] * seconds)

    with (folder / "a.csv").open("w") as file:
        file.write("Time (s),Current (pA)\n")
        file.writelines(f"{at / RATE_HZ:.6f},{value:.3f}\n" for at, value in enumerate(np.tile(second, 8).tolist()))
    with RecordingWriter(folder / "busy", Source(RATE_HZ, "int16"), {}) as writer:
        writer.write(np.zeros(1_000_000, np.int16))
        for at in range(0, 1_000_000, 10):  # ten molecules, of which one is ejected
            kept = [Capture(at, 120.1, 2.7), Event(at, at + 5, 120.1, 2.7, 0.3, 120.0, "natural")] * 8
            pulse = [VoltageChange(at, -120.0, 1, True), VoltageChange(at + 5, 120.0)]
            writer.write(
                np.empty(0, np.int16), [*kept, Decision(at, at, "eject", "rule"), Action(at, at, "eject"), *pulse]
            )


def measure(folder: Path, imports: str, job: str) -> list[float]:
    """Seconds on the clock and of the processor, and megabytes."""
    script = HARNESS.format(imports=imports, job=job)
    return list(map(float, subprocess.check_output([sys.executable, "-c", script], cwd=folder).split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=240, help="length of the binary files (at least 10)")
    parser.add_argument("--only", default="", help="run the jobs with this in their titles")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_files(folder, arguments.seconds)
        print("| job | poreloop ms | of all cores | poreloop MB | peer | peer ms | peer MB | times as fast |")
        print("|---|--:|--:|--:|---|--:|--:|--:|")
        for title, module, job, peer, imports, peer_job in (job for job in JOBS if arguments.only in job[0]):
            ours_s, busy_s, ours_mb = measure(folder, OURS.format(module), job)
            peer_s, _, peer_mb = measure(folder, imports, peer_job)
            print(
                f"| {title} | {ours_s * 1e3:.1f} | {busy_s * 1e3:.1f} | {ours_mb:.0f} "
                f"| {peer} | {peer_s * 1e3:.1f} | {peer_mb:.0f} | {peer_s / max(ours_s, 1e-6):.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
