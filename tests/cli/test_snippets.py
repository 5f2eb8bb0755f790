import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from models.togglers import RATE_HZ, togglers, trace_pa

import poreloop

MODEL = Path(__file__).parents[1] / "models" / "fixtures" / "early-v1.npz"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name="set.npz", **changes):
    blockades, labels = togglers(["deep", "shallow"], 24, 1000)
    arrays = {
        "samples": 100 * np.concatenate([each.fraction for each in blockades]),
        "offsets": 1000 * np.arange(49),
        "rate_hz": RATE_HZ,
        "open_pa": 100,
        "end": "truncated",
        "label": labels,
        "pore": np.arange(48) % 3,
    }
    np.savez(name, **{key: value for key, value in (arrays | changes).items() if value is not None})
    return arrays


def test_the_minimal_form_trains_on_held_out_pores_classifies_and_is_described(cli):
    labels = save()["label"]
    report = json.loads(cli("train", "set.npz", "--out", "m.npz", "--json").out)
    assert (report["folds"], report["split_by_recording"]) == (3, ["deep", "shallow"])
    result = json.loads(cli("classify", "set.npz", "--model", "m.npz", "--out", "calls.csv", "--json").out)
    assert np.mean(pd.read_csv("calls.csv")["label"] == labels) >= 0.95
    deep = result["make_up"]["set.npz"]["deep"]
    assert result["make_up_corrected"] and 0.25 < deep["low"] < 0.5 < deep["high"] < 0.75
    assert "deep (24), shallow (24)" in cli("info", "set.npz").out


def test_options_supply_what_the_file_lacks():
    arrays = save()
    save("bare.npz", samples=arrays["samples"] - 100, rate_hz=None, open_pa=None, label=None, kind=arrays["label"])
    model, report = poreloop.train("bare.npz", labels="kind", rate_hz=RATE_HZ, offset_pa=100, noisier=())
    assert report.events == {"deep": 24, "shallow": 24}
    assert np.mean(poreloop.classify("set.npz", model)["label"] == arrays["label"]) >= 0.95


def test_cut_outs_get_the_calls_of_their_recording(cli):
    trace_pa(["deep", "shallow", "middle"] * 4).tofile("a.f32")
    cli("export", "a.f32", "--rate", RATE_HZ, "--pad", "1ms", "--out", "a.npz")
    cut, whole = poreloop.classify("a.npz", MODEL), poreloop.classify("a.f32", MODEL, rate_hz=RATE_HZ)
    pd.testing.assert_frame_equal(cut.drop(columns="file"), whole.drop(columns="file"), rtol=0.01)
    assert len(poreloop.classify("a.npz", MODEL, start_s=cut["start_s"][5])) == 7


def test_the_public_barcodes_are_described(cli, data):
    facts = json.loads(cli("info", data / "quipunet" / "events.npz", "--json").out)
    assert (facts["events"], facts["counts"]["barcode"]["000"], len(facts["counts"]["pore"])) == (935, 249, 6)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rate_hz": None}, "--rate"),
        ({"open_pa": None}, "--offset"),
        ({"label": None}, "--labels"),
        ({"offsets": None}, "has the arrays"),
        ({"offsets": np.arange(49)}, "rise from 0 to 48000"),
        ({"samples": np.full(48000, np.nan)}, "finite numbers"),
        ({"label": ["a", "b"]}, "one value, or 48"),
        ({"label": np.array([{}] * 48)}, "Python objects"),
        ({"open_pa": "100"}, "must hold numbers"),
        ({"pad_before": 1000}, "at least one sample"),
        ({"end": "over"}, "'over'"),
        ({"version": 2}, "upgrade"),
    ],
)
def test_faulty_snippets_get_one_message(cli, changes, cause):
    save(**changes)
    result = cli("train", "set.npz", "--out", "m.npz")
    assert result.code and cause in result.err


def test_a_file_that_was_cut_short_is_refused(cli):
    save()
    Path("set.npz").write_bytes(Path("set.npz").read_bytes()[:5000])
    assert "damaged" in cli("info", "set.npz").err
