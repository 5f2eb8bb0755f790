import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from models.togglers import RATE_HZ, trace_pa

import poreloop
from poreloop.analysis.labels import write_labels
from poreloop.engine.engine import Engine
from poreloop.models import load_model
from poreloop.recordings.native.folder import RecordingWriter
from poreloop.records import Decision, Source, VoltageChange

MIXED = ["deep", "shallow", "shallow"] * 12
FIXTURES = Path(__file__).parents[1] / "models" / "fixtures"
MODEL = FIXTURES / "paper-v1.npz"


def record(name, molecules, *, seed=0, samples=1000, marks=(), rate_hz=RATE_HZ, bias_mv=120.0, filter_hz=10_000.0):
    writer = RecordingWriter(Path(name), Source(rate_hz, bias_mv=bias_mv, filter_hz=filter_hz), {})
    writer.write(trace_pa(molecules, samples, seed), list(marks))
    writer.close()


@pytest.fixture(autouse=True)
def recordings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record("deep", ["deep"] * 12, seed=1)
    record("shallow", ["shallow"] * 12, seed=2)
    record("mixed", MIXED, seed=3)


@pytest.mark.parametrize("method", ["early", "paper"])
def test_files_of_unknown_bias_and_filter_train_and_classify(cli, method):
    for seed, (name, molecules) in enumerate({"a": ["deep"] * 30, "b": ["shallow"] * 30, "c": MIXED}.items()):
        trace_pa(molecules, seed=seed, open_pa=-80).tofile(f"{name}.f32")
    raw = ("--rate", RATE_HZ, "--dtype", "float32")
    trained = cli("train", "deep=a.f32", "shallow=b.f32", "--out", "m.npz", "--method", method, *raw)
    assert trained.code == 0 and "Balanced accuracy" in trained.out
    assert cli("classify", "c.f32", "--model", "m.npz", "--out", "calls.csv", *raw).code == 0
    calls = pd.read_csv("calls.csv")
    assert (calls["label"] == MIXED).mean() >= 0.9
    assert calls["confidence"].between(0, 1).all() and (calls["decided_s"] <= calls["dwell_s"]).all()


def test_a_label_may_repeat_and_folds_then_follow_recordings(cli):
    record("deep2", ["deep"] * 12, seed=4)
    record("shallow2", ["shallow"] * 12, seed=5)
    sources = "deep=deep", "deep=deep2", "deep=./deep", "shallow=shal*"
    report = json.loads(cli("train", *sources, "--out", "m.npz", "--method", "paper", "--most", 20, "--json").out)
    assert report["events"] == {"deep": 20, "shallow": 20}
    assert (report["folds"], report["split_by_recording"]) == (2, ["deep", "shallow"])
    assert report["conditions"] == {"rate_hz": RATE_HZ, "filter_hz": 10_000, "bias_mv": 120}


def test_it_trains_on_the_monitors_labels(cli):
    events = poreloop.detect("mixed").assign(label=MIXED)
    write_labels(pd.concat([events[:-2], events[:1], events[:1].assign(start_s=0.01)]), "labels.csv")
    result = cli("train", "labels.csv", "--out", "m.npz", "--method", "paper", "--features", 50, "--json")
    assert json.loads(result.out)["confusion"] == [[12, 0, 0], [0, 22, 0]]
    assert "left out 1 labels that lie on no event" in result.err
    write_labels(pd.concat([events, events[:1].assign(label="shallow")]), "labels.csv")
    assert "labelled both 'deep' and 'shallow'" in cli("train", "labels.csv", "--out", "m.npz").err


def test_real_blockades_get_a_look_that_leaves_time_to_eject(cli, data):
    events = poreloop.detect(data / "nanotrace/test_protein.abf").query("end == 'natural' and dwell_s > 0.001")
    low, high = events["residual"].quantile([0.3, 0.7])
    events["label"] = np.select([events["residual"] < low, events["residual"] > high], ["deep", "shallow"], "")
    write_labels(events, "labels.csv")
    report = json.loads(cli("train", "labels.csv", "--out", "m.npz", "--method", "paper", "--most", 60, "--json").out)
    assert report["balanced_accuracy"] >= 0.8
    assert (events["dwell_s"] > report["chosen"]["look_s"]).mean() >= 0.8


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"rate_hz": 100_000.0}, "sample rate is 50000 Hz for 'a' in deep but 100000 Hz for 'b' in other"),
        ({"filter_hz": 5000.0}, "filter is 10000 Hz"),
        ({"bias_mv": 150.0}, "bias is 120 mV"),
    ],
)
def test_mismatched_conditions_are_named(cli, other, message):
    record("other", ["shallow"] * 12, **other)
    assert message in cli("train", "a=deep", "b=other", "--out", "m.npz").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "LABEL=FILE"),
        (["deep", "shallow"], "neither LABEL=FILE"),
        (["a=deep", "a=shallow"], "at least two classes"),
        (["a=deep", "unknown=shallow"], "cannot be called 'unknown'"),
        (["a=deep", "b=deep"], "both 'a' and 'b'"),
        (["a=deep", "b=absent"], "absent does not exist"),
        (["a=deep", "b=empty"], "'b' has 0"),
        (["a=deep", "b=shallow", "--shortest", "1s"], "Too few events"),
        (["a=deep", "b=shallow", "--error-rate", "5"], "error rate"),
        (["a=deep", "b=shallow", "--spikes"], "--spikes is an option of --method paper"),
        (["a=deep", "b=shallow", "--method", "paper", "--look", "5"], "not a time"),
    ],
)
def test_mistakes_get_one_message_and_no_model(cli, arguments, message):
    record("empty", [])
    result = cli("train", *arguments, "--out", "m.npz")
    assert result.code and message in result.err
    assert not Path("m.npz").exists()


@pytest.mark.parametrize("model", ["paper-v1.npz", "early-v1.npz"])
@pytest.mark.parametrize("samples", [200, 30_000])
def test_classify_makes_the_live_engines_calls(cli, model, samples):
    record("run", ["deep", "shallow", "middle"], samples=samples)
    cli("classify", "run", "--model", FIXTURES / model, "--out", "calls.csv")
    recording = poreloop.open("run")
    engine = Engine(recording.source, classifier=load_model(FIXTURES / model))
    said = pd.DataFrame(
        (entry.capture, entry.label, entry.confidence, (entry.sample - entry.capture) / RATE_HZ)
        for block in recording.blocks(50)
        for entry in engine.feed(block.pa, block.marks)
        if isinstance(entry, Decision) and entry.label
    ).groupby(0)
    calls = pd.read_csv("calls.csv")
    assert len(calls) == 3
    assert calls["label"].tolist() == said[1].first().tolist()
    assert calls["final_label"].tolist() == said[1].last().tolist()
    np.testing.assert_allclose(calls[["confidence", "decided_s"]], said[[2, 3]].first(), rtol=1e-6)


def test_each_file_has_its_own_vote_and_a_bad_file_spoils_no_other(cli):
    record("slow", ["deep"], rate_hz=10_000.0)
    result = cli("classify", "mixed", "slow", "deep", "--model", MODEL, "--out", "calls.csv", "--vote", 9, "--json")
    assert result.code and "sample rate" in result.err
    assert json.loads(result.out)["files"] == {"mixed": {"deep": 12, "shallow": 24}, "deep": {"deep": 12}}
    assert pd.read_csv("calls.csv")["vote_label"][8:].tolist() == ["shallow"] * 28 + ["deep"] * 12


def test_events_at_another_bias_are_never_given_a_class(cli):
    record("other", ["deep"] * 3, bias_mv=150.0)
    assert "bias of 120 mV" in cli("classify", "other", "--model", MODEL, "--out", "calls.csv").err
    assert not Path("calls.csv").exists()
    record("both", ["deep"] * 20, marks=[VoltageChange(15_200, 130.0)])
    assert "not being at the model's 120 mV" in cli("classify", "both", "--model", MODEL, "--out", "calls.csv").err
    assert pd.read_csv("calls.csv").groupby("bias_mv")["label"].agg(set).to_dict() == {120: {"deep"}, 130: {"unknown"}}


def test_a_recording_without_events_gives_a_header(cli):
    record("empty", [])
    assert cli("classify", "empty", "--model", MODEL, "--out", "calls.csv").code == 0
    assert pd.read_csv("calls.csv").columns[-4:].tolist() == ["label", "confidence", "decided_s", "final_label"]


def test_python_trains_on_paths_and_recordings_and_can_cancel():
    sources = {"deep": poreloop.open("deep"), "shallow": ["shal*"]}
    model, report = poreloop.train(sources, "m.npz", min_dwell_s="1ms", longest_s=0.01)
    assert report.confusion == load_model("m.npz").confusion_
    assert (poreloop.classify("mixed", model)["label"] == MIXED).mean() >= 0.9
    with pytest.raises(ZeroDivisionError):
        poreloop.train(sources, "other.npz", progress=lambda share: 1 / (share == 0))
    assert not Path("other.npz").exists()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: poreloop.train(3), "not int"),
        (lambda: poreloop.train({"a": "deep", "b": 3}), "not int"),
        (lambda: poreloop.train({"a": "deep", "b": "shallow"}, 3), "out must be a path"),
        (lambda: poreloop.train({"a": "deep", "b": "shallow"}, longest="1s"), "longest"),
        (lambda: poreloop.classify("mixed", 3), "is no model"),
        (lambda: poreloop.classify("mixed", MODEL, vote="3"), "vote"),
    ],
)
def test_python_refuses_a_wrong_argument_in_words(call, cause):
    with pytest.raises(poreloop.PoreloopError, match=cause):
        call()


def test_a_pure_sample_begins_where_its_recording_was_asked_for():
    writer = RecordingWriter(Path("late"), Source(RATE_HZ, bias_mv=120.0), {"asked_s": 0.39})
    writer.write(trace_pa(["deep"] * 5 + ["shallow"] * 12), [])
    writer.close()
    _, report = poreloop.train({"deep": "deep", "shallow": "late"}, method="paper", features=50)
    assert report.events["shallow"] == 12 and "5 events from before" in report.notes[0]


def test_whole_pores_of_one_file_are_held_out_and_labels_name_their_channel():
    orders = [np.roll(MIXED[:18], shift).tolist() for shift in range(3)]
    np.column_stack([trace_pa(order, seed=seed) for seed, order in enumerate(orders)]).tofile("three.f32")
    reading = {"rate_hz": RATE_HZ, "interleaved": 3}
    write_labels(poreloop.detect("three.f32", channel="all", **reading).assign(label=np.ravel(orders)), "labels.csv")
    model, report = poreloop.train("labels.csv", method="paper", features=50, **reading)
    assert (report.folds, report.split_by_recording, report.balanced_accuracy) == (3, ["deep", "shallow"], 1)
    calls = poreloop.classify("three.f32", model, channel="all", **reading)
    assert calls.groupby("channel", sort=False)["label"].agg(list).tolist() == orders
