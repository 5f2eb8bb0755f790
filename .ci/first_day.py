"""A user's first day, through the installed commands: replay and eject, then sort on a card and steer by `ctl`.

It is run with only the declared dependencies, on Linux and under Wine. The card is the late stand-in.
"""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from poreloop.drivers.settings import SimSettings
from poreloop.wire.registry import living_daemons

PROJECT = Path(__file__).resolve().parents[1]
REAL_RECORDING = PROJECT.parent / "shared" / "data" / "nanotrace" / "test_protein.abf"
PORELOOP = [sys.executable, "-m", "poreloop"]
PATIENCE_S = 600  # kernels compile

sys.path.append(str(PROJECT / "tests"))
from standin.card import StandInCard  # noqa: E402


def poreloop(*arguments, refused=False):
    began_s = time.perf_counter()
    done = subprocess.run([*PORELOOP, *arguments], capture_output=True, encoding="utf-8", timeout=PATIENCE_S)
    print(f"{time.perf_counter() - began_s:5.1f} s  poreloop {' '.join(arguments)}", flush=True)
    assert bool(done.returncode) == refused and "Traceback" not in done.stderr, done.stdout + done.stderr
    return json.loads(done.stdout) if "--json" in arguments else done.stdout


def wait_for(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline_s, "timed out"
        time.sleep(0.5)


def train_on_hairpins():
    poreloop("demo", "--fast", "--for", "30s", "--seed", "1", "--out", "demo")
    return json.loads(Path("demo/manifest.json").read_bytes())["metadata"]["settings"]["model"]


def replay(hairpin_model):
    if REAL_RECORDING.exists():
        recording, model, keep = str(REAL_RECORDING), "depth.npz", "shallow"
        poreloop("detect", recording, "--out", "events.csv")
        events = pd.read_csv("events.csv")
        events = events.query("start_s < 100 and bias_mv == -100 and end == 'natural' and dwell_s > 0.002")
        depth = np.where(events.residual < events.residual.median(), "deep", "shallow")
        events[["start_s", "dwell_s"]].assign(file=recording, label=depth).to_csv("labels.csv", index=False)
        poreloop("train", "labels.csv", "--out", model)
    else:
        print(f"{REAL_RECORDING} is absent, so a simulated recording is replayed.")
        recording, model, keep = "demo", hairpin_model, "9GC"
    summary = poreloop("replay", recording, "--fast", "--model", model, "--keep", keep, "--out", "replayed", "--json")
    print(f"The replay ejected {summary['ejections']} of {summary['captures']} molecules.")
    assert summary["ejections"] > 0


def sort_on_a_card(model):
    card = StandInCard.create(Path("card").resolve(), pore=SimSettings(capture_rate_hz=20), delivery_delay_s=0.004)
    os.environ.update(card.environment())
    rest = '[rules]\nkeep = ["9GC"]\nhold = "200ms"\n[limits]\nhang_after = "60s"\n'
    top = f"bias_mv = 120\nmodel = '{model}'"
    Path("bench.toml").write_text(card.settings_text(top=top) + rest, encoding="utf-8")
    assert "No problem found" in poreloop("check", "bench.toml")
    command = [*PORELOOP, "run", "bench.toml", "--out", "sorted", "--json"]
    with Path("summary.json").open("wb") as out, subprocess.Popen(command, stdout=out) as run:
        try:
            wait_for(lambda: run.poll() is not None or living_daemons())
            steer(card, model)
            assert run.wait(PATIENCE_S) == 0
        finally:
            run.kill()
    summary = json.loads(Path("summary.json").read_bytes())
    print("On the card:", {key: summary[key] for key in ("captures", "ejections", "latency_ms", "card_delay_ms")})
    assert card.output_mv == 0 and summary["samples_lost"] == 0
    assert (pd.read_csv("sorted/events.csv").end == "ejected").sum() >= 10


def steer(card, model):
    def ctl(words, mv=None, refused=False):
        poreloop("ctl", *words.split(), refused=refused)
        if mv is not None:
            card.wait_for_output(mv)

    ctl("arm", 120)
    wait_for(lambda: poreloop("ctl", "status", "--json")["ejections"] >= 10)
    ctl("keep 9GC 9TA")
    poreloop("ctl", "model", model)
    ctl("set hold=100ms")
    ctl("program threshold low=0 high=0.9 after=5ms")
    ctl("disarm")
    ctl("bias 100", 100)
    before = len(card.history())
    ctl("eject")
    assert min(mv for _, mv in card.history()[before:]) < 0
    ctl("offset 2", 102)
    ctl("gain 10")
    ctl("note hello")
    ctl("record second --meta sample=B")
    ctl("record --off")
    ctl("zero", 0)
    ctl("bias 100", 0, refused=True)
    ctl("resume", 102)
    ctl("stop", 0)


def main():
    for extra in ("tornado", "dask", "pytest"):
        assert not importlib.util.find_spec(extra), f"{extra} is installed, and may hide a missing dependency"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.chdir(folder)
        os.environ["PORELOOP_HOME"] = str(Path("home").resolve())
        assert "α-hemolysin" in poreloop("check", "--help")
        model = train_on_hairpins()
        replay(model)
        sort_on_a_card(model)
        os.chdir(PROJECT)
    print(f"The first day went well on {sys.platform}.")


if __name__ == "__main__":
    main()
