"""The main job, through the commands: train, then sort molecules in the running loop."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from daemon.harness import daemon

import poreloop
from poreloop.records import Jump
from poreloop.shipped import shipped_config


@pytest.mark.parametrize(("method", "longest_s"), [("paper", 0.1001), ("early", 0.055)])
def test_the_demo_takes_the_right_action_for_nine_molecules_in_ten(cli, tmp_path, method, longest_s):
    run = tmp_path / "run"
    result = cli("demo", "--fast", "--for", "150s", "--method", method, "--seed", 4, "--out", run, "--json")
    summary = json.loads(result.out)
    assert summary["captures"] > 200 and summary["samples_lost"] == 0
    assert summary["accuracy"] >= 0.9
    assert summary["mean_decided_s"] <= longest_s
    model = json.loads((run / "manifest.json").read_text())["metadata"]["settings"]["model"]
    assert cli("classify", run, "--model", model, "--out", tmp_path / "calls.csv").code == 0
    columns = ["start_s", "dwell_s", "label", "confidence", "decided_s", "final_label"]
    live, offline = pd.read_csv(run / "events.csv")[columns], pd.read_csv(tmp_path / "calls.csv")[columns]
    judged = live.label.notna()
    assert judged.mean() > 0.98
    pd.testing.assert_frame_equal(live[judged], offline[judged])

    refused = cli("run", "sim-hairpins", "--model", model, "--keep", "9CG", "--out", tmp_path / "refused")
    assert refused.code and "a label that the model lacks" in refused.err
    assert not (tmp_path / "refused").exists()


def test_a_run_names_simulated_proteins_as_they_arrive(cli, tmp_path):
    shutil.copy(shipped_config("sim-proteins.fasta"), tmp_path)
    shipped = shipped_config("sim-proteins.toml").read_text(encoding="utf-8")
    clean = shipped.replace("unlearnable_misfit = 0.43", "unlearnable_misfit = 0")  # so that no model is needed
    with daemon(tmp_path, clean, "--seed", 1) as run:
        status = run.until(lambda status: status.candidates and status.candidates[0].confident)
        assert status.candidates[0].name in {"H3.2", "H3.3", "H4", "CCL5"}  # H3.2 cannot be told from H3.3
        run.until(lambda _: "confident" in cli("ctl", "status").out)  # the next molecule may raise a new doubt


def test_the_protein_demo_ends_with_all_of_its_evidence(cli, tmp_path):
    result = cli("demo", "--proteins", "--fast", "--seed", 1, "--out", tmp_path / "run", "--json")
    summary = json.loads(result.out)
    assert summary["molecules"] > 0.7 * summary["captures"] > 10
    assert summary["candidates"][0]["confident"]


def test_help_imports_nothing_heavy():
    probe = "import atexit, sys, poreloop.cli as c; atexit.register(lambda: print(*sys.modules)); c.main(['--help'])"
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, encoding="utf-8").stdout.split()
    assert "poreloop.cli" in loaded
    assert not {"numpy", "numba", "pandas", "scipy", "zmq", "PyQt5"} & set(loaded)


def test_a_real_recording_replays_untouched_and_then_loses_its_deep_blockades(cli, data, tmp_path):
    file = data / "nanotrace" / "test_protein.abf"
    assert cli("replay", file, "--fast", "--out", tmp_path / "plain").code == 0
    np.testing.assert_array_equal(poreloop.open(tmp_path / "plain").read(), poreloop.open(file).read())
    events = pd.read_csv(tmp_path / "plain" / "events.csv")
    np.testing.assert_allclose(events.start_s, poreloop.detect(file).start_s)

    # Model-labelled by depth; the first 40 sweeps teach, and the later ones are judged.
    usable = events[(events.bias_mv == -100) & (events.end == "natural") & (events.dwell_s > 0.002)]
    named = usable.assign(file=str(file), label=np.where(usable.residual < usable.residual.median(), "deep", "shallow"))
    named[named.start_s < 40 * 2.55][["file", "start_s", "dwell_s", "label"]].to_csv(
        tmp_path / "labels.csv", index=False
    )
    assert cli("train", tmp_path / "labels.csv", "--out", tmp_path / "model.npz").code == 0
    result = cli(
        "replay",
        file,
        "--fast",
        "--model",
        tmp_path / "model.npz",
        "--keep",
        "shallow",
        "--out",
        tmp_path / "sorted",
        "--json",
    )
    assert json.loads(result.out)["ejections"] > 100

    recording, table = poreloop.open(tmp_path / "sorted"), pd.read_csv(tmp_path / "sorted" / "events.csv")
    jumps = [Jump(0, 0), *(mark for mark in recording.journal() if isinstance(mark, Jump))]
    at = table.start_s.to_numpy() * recording.rate_hz
    behind = np.array([jump.source_sample - jump.sample for jump in jumps])
    table["source_s"] = (
        at + behind[np.searchsorted([jump.sample for jump in jumps], at, "right") - 1]
    ) / recording.rate_hz
    unseen = named[named.start_s >= 40 * 2.55][["start_s", "label"]].rename(
        columns={"start_s": "source_s", "label": "truth"}
    )
    met = pd.merge_asof(unseen, table, on="source_s", direction="nearest", tolerance=0.0005)
    ejected = (met.action == "eject").groupby(met.truth).mean()
    assert ejected["deep"] > 0.6 and ejected["shallow"] < 0.3


def test_a_replay_reads_a_file_as_detect_does(cli, tmp_path):
    pa = np.random.default_rng(0).normal(0, 2.7, (750_000, 2)).astype("float32")
    for start in range(100_000, 700_000, 50_000):
        pa[start : start + 2500, 1] -= 75
    (tmp_path / "two.f32").write_bytes(bytes(6) + pa.tobytes())
    reading = [tmp_path / "two.f32", "--rate", 250_000, "--header-bytes", 6, "--interleaved", 2, "--channel", 1]
    result = cli("replay", *reading, "--offset", 120, "--fast", "--out", tmp_path / "run")
    assert result.code == 0, result.err
    assert pd.read_csv(tmp_path / "run/events.csv").residual.tolist() == pytest.approx([45 / 120] * 12, abs=0.01)
