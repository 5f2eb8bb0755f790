import json

import numpy as np
import pandas as pd
import pytest
from analysis.proteins.signals import FASTA, KNOWN, molecules, random_proteins, write_trace
from scipy.io import savemat

from poreloop.models.proteins.residues import LETTERS

RATE = ("--rate", 250_000)
PNG = b"\x89PNG"


@pytest.fixture
def h4(tmp_path):
    return write_trace(tmp_path / "h4.f32", ["H4"] * 10)


def identify(cli, *arguments, database=FASTA):
    result = cli("protein", "identify", *arguments, *RATE, "--database", database, "--json")
    assert result.code == 0, result.err
    return json.loads(result.out)


@pytest.mark.parametrize("method", ["best", "consensus"])
def test_identify(cli, h4, method):
    found = identify(cli, h4, "--method", method, "--molecules", 8, "--decoys", 2000)
    best = found["hits"][0]
    assert (found["molecules"], best["name"], best["group"], best["confident"]) == (8, "H4", "H4", True)
    assert 0 < best["p_value"] < best["p_corrected"]


def test_files_are_pooled_and_lengths_chosen(cli, h4, tmp_path):
    more = write_trace(tmp_path / "more.f32", ["H4"] * 5, seed=1)
    found = identify(cli, h4, more, "--molecules", 12, "--min-length", 100, "--max-length", 104)
    assert (found["molecules"], [hit["name"] for hit in found["hits"]]) == (12, ["H4"])


def test_the_verdict_in_words(cli, h4, tmp_path):
    noise = write_trace(tmp_path / "noise.f32", [None] * 10)
    assert "Found H4 or a relative (100% of" in cli("protein", "identify", h4, *RATE, "--database", FASTA).out
    assert "No confident match." in cli("protein", "identify", noise, *RATE, "--database", FASTA).out


@pytest.mark.parametrize("regressor", ["additive", "rf", "svr"])
def test_train_on_one_protein_and_identify_another(cli, h4, tmp_path, regressor):
    h3, model = write_trace(tmp_path / "h3.f32", ["H3.2"] * 15), tmp_path / "model.npz"
    result = cli(
        "protein", "train", f"h3.2={h3}", *RATE, "--sequences", FASTA, "--out", model, "--regressor", regressor
    )
    assert (result.code, "H3.2: 15 molecules" in result.out, "little like" in result.err) == (0, True, False)
    found = identify(cli, h4, "--model", model)
    assert (found["model"], found["hits"][0]["name"], found["hits"][0]["confident"]) == (regressor, "H4", True)


def test_training_under_a_wrong_name_is_questioned(cli, h4, tmp_path):
    options = ("--sequences", FASTA, "--out", tmp_path / "m.npz", "--regressor", "svr")
    assert "look little like it" in cli("protein", "train", f"CCL5={h4}", *RATE, *options).err


@pytest.mark.parametrize("regressor", ["additive", "rf"])
def test_noise_cannot_earn_a_good_fit(cli, h4, tmp_path, regressor):
    noise = write_trace(tmp_path / "noise.f32", [None] * 20)
    options = ("--sequences", FASTA, "--out", tmp_path / "m.npz", "--regressor", regressor, "--json")
    real, false = (json.loads(cli("protein", "train", f"H4={path}", *RATE, *options).out) for path in (h4, noise))
    assert real["proteins"][0]["correlation"] > 0.7
    assert false["proteins"][0]["correlation"] < 0.25


def test_check(cli, h4, tmp_path):
    assert "The molecules resemble each other" in cli("protein", "check", h4, *RATE).out
    noise = write_trace(tmp_path / "noise.f32", [None] * 10)
    assert "do not clearly resemble" in cli("protein", "check", noise, *RATE).out


def test_a_mat_file(cli, tmp_path):
    sample = molecules(["CCL5"] * 6)
    stretched = [np.interp(np.linspace(0, len(m.fraction), 10_000), range(len(m.fraction)), m.fraction) for m in sample]
    dwells_ms = [len(each.fraction) / 250 for each in sample]
    struct = {"eventTrace": -500 * np.array(stretched).T, "openPore": [-500] * 6, "ms_Dwell": dwells_ms}
    savemat(path := tmp_path / "mine.mat", {"Struct": struct})
    found = identify(cli, path)
    assert (found["molecules"], found["hits"][0]["name"], found["hits"][0]["confident"]) == (6, "CCL5", True)
    assert "gives no peptide" in cli("protein", "train", path, "--out", tmp_path / "m.npz").err

    savemat(path, {"Struct": struct | {"peptide": ["".join(LETTERS[code] for code in KNOWN["CCL5"])] * 6}})
    assert identify(cli, path)["labels"] == ["CCL5"]
    assert "Found mine or a relative" in cli("protein", "identify", path).out
    assert "mine: 6 molecules" in cli("protein", "train", path, "--out", tmp_path / "m.npz").out
    wrong = cli("protein", "train", f"H4={path}", "--sequences", FASTA, "--out", tmp_path / "m.npz")
    assert "give a peptide that differs" in wrong.err


def test_split(cli, tmp_path):
    mixture = write_trace(tmp_path / "mixture.f32", ["H4", "H4", "CCL5"] * 6)
    outputs = ("--out", tmp_path / "clusters.csv", "--plot", tmp_path / "clusters.png")
    result = cli("protein", "split", mixture, *RATE, "--database", FASTA, *outputs, "--json")
    assert [cluster["hits"][0]["name"] for cluster in json.loads(result.out)["clusters"]] == ["H4", "CCL5"]
    assert pd.read_csv(tmp_path / "clusters.csv")["cluster"].tolist() == [0, 0, 1] * 6
    assert (tmp_path / "clusters.png").read_bytes().startswith(PNG)


def test_plot(cli, h4, tmp_path):
    options = ("--name", "H4", "--sequences", FASTA, "--out", tmp_path / "fit.png", "--molecules", 3)
    assert cli("protein", "plot", h4, *RATE, *options).code == 0
    assert (tmp_path / "fit.png").read_bytes().startswith(PNG)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("identify {h4} --database {fasta} --min-dwell 21ms", "10 too short"),
        ("identify {empty} --database {fasta}", "none was detected"),
        ("identify {h4} absent.f32 --database {fasta}", "leave out absent.f32"),
        ("identify {h4} --database absent.fasta", "absent.fasta"),
        ("identify {h4} --database {fasta} --molecules 0", "at least 1"),
        ("identify {h4} --database {fasta} --decoys 0", "decoys"),
        ("identify {h4} --database {fasta} --max-depth 50", "from 0 to 1"),
        ("identify {h4} --database {fasta} --model {h4}", "not a poreloop model"),
        ("train H5={h4} --sequences {fasta} --out {out}", "'H5' is not among the sequences"),
        ("train {h4} --sequences {fasta} --out {out}", "NAME=FILE"),
        ("train H4={h4} --sequences {fasta} --out {h4}", "would be overwritten"),
    ],
)
def test_mistakes_are_named(cli, h4, tmp_path, arguments, cause):
    paths = {"h4": h4, "fasta": FASTA, "out": tmp_path / "m.npz", "empty": write_trace(tmp_path / "empty.f32", [])}
    result = cli("protein", *(word.format(**paths) for word in arguments.split()), *RATE)
    assert (result.code, result.out) == (1, "")
    assert cause in result.err


def test_a_cluster_gives_the_same_answer(cli, h4, tmp_path):
    distributed = pytest.importorskip("distributed")
    others = [f">{name}\n{''.join(LETTERS[code] for code in codes)}\n" for name, codes in random_proteins(30).items()]
    database = tmp_path / "db.fasta"
    database.write_text(FASTA.read_text() + "".join(others))
    options = (h4, "--top", 2, "--decoys", 1500)
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        there = identify(cli, *options, "--scheduler", cluster.scheduler_address, database=database)
    assert there == identify(cli, *options, database=database)
