import json

import numpy as np
import pytest
from models.toggles import Kind, trace


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinetics")
    for seed in (0, 1):
        np.save(folder / f"{seed}.npy", trace(Kind((0.5, 0.3), (0.002, 0.01), 20), 5, 0.5, seed)[0])
    np.save(folder / "open.npy", np.random.default_rng(0).normal(120, 2, 50_000))
    return folder


def test_files_are_taken_together(cli, files):
    result = cli("kinetics", files / "0.npy", files / "open.npy", files / "1.npy", "--rate", 50e3, "--json")
    found = json.loads(result.out)
    assert (result.code, found["blockades"]) == (0, 10)
    assert [level["residual"] for level in found["levels"]] == pytest.approx([0.3, 0.5], abs=0.005)
    assert [level["mean_dwell_s"] for level in found["levels"]] == pytest.approx([0.01, 0.002], rel=0.15)
    assert found["levels"][0]["half_life_s"] == pytest.approx(0.0069, rel=0.15)
    assert found["spikes_per_s"] == pytest.approx(20, rel=0.3)


def test_a_table_and_a_plot(cli, files, tmp_path):
    result = cli("kinetics", files / "0.npy", "--rate", 50e3, "--plot", tmp_path / "plot.png", "--method", "eva")
    assert "Levels: 2." in result.out
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_bad_file_does_not_stop_the_rest(cli, files):
    result = cli("kinetics", files / "0.npy", files / "missing.npy", "--rate", 50e3, "--json")
    assert (result.code, json.loads(result.out)["blockades"]) == (1, 5)
    assert "missing.npy" in result.err


def test_a_level_that_never_ends_has_only_a_lower_bound(cli, tmp_path):
    np.save(tmp_path / "stuck.npy", np.random.default_rng(0).normal(np.repeat([120, 40], 30_000), 2))
    arguments = "kinetics", tmp_path / "stuck.npy", "--rate", 50e3
    (level,) = json.loads(cli(*arguments, "--json").out)["levels"]
    assert level["mean_dwell_s"] is None
    assert "over 200" in cli(*arguments, "--plot", tmp_path / "plot.svg").out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["open.npy"], "no blockades"),
        (["0.npy", "--plot", "plot.doc"], ".png"),
        (["0.npy", "--eva-factor", "3"], "--method eva"),
        (["0.npy", "--method", "eva", "--eva-factor", "0"], "over 0"),
    ],
)
def test_mistakes_are_named(cli, files, monkeypatch, arguments, cause):
    monkeypatch.chdir(files)
    result = cli("kinetics", *arguments, "--rate", 50e3)
    assert (result.code, result.out) == (1, "")
    assert cause in result.err
