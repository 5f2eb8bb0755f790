import gc
from functools import partial
from inspect import signature

import numpy as np
import pandas as pd
import pytest

import poreloop
from poreloop import PoreloopError
from poreloop.analysis.batch import Batch
from poreloop.cli import classify, detect, export, kinetics, main, protein, report, train
from poreloop.cli.options import ChoiceOptions, FileOptions
from poreloop.recordings.formats import pores_in

RATE = 20_000
EVENTS = [(0.5, 0.002, 0.2), (1.0, 0.02, 0.2), (1.5, 0.002, 0.6), (2.0, 0.02, 0.6)]  # start, dwell, residual


def pore(open_pa, seed=0):
    pa = np.full(int(2.5 * RATE), float(open_pa))
    for start_s, dwell_s, residual in EVENTS:
        pa[round(start_s * RATE) : round((start_s + dwell_s) * RATE)] *= residual
    return (pa + np.random.default_rng(seed).normal(0, 2, len(pa))).astype("f4")


@pytest.fixture
def four(tmp_path):
    np.save(tmp_path / "four.npy", [pore(100), pore(0), pore(-200), pore(0) * 0 + 500])
    return tmp_path / "four.npy"


def test_every_live_pore_gives_the_events_that_it_gives_alone(four):
    events, levels = poreloop.detect(four, RATE, channel="all", levels=True)
    assert list(events["channel"]) == ["0"] * 4 + ["2"] * 4
    assert list(levels["channel"]) == list(events["channel"][levels["event"]])
    alone = poreloop.detect(four, RATE, channel=2)
    pd.testing.assert_frame_equal(events[4:].drop(columns="channel").reset_index(drop=True), alone)
    assert list(events.attrs["dead_channels"].values()) == ["no current flows", "its signal is flat"]


def test_the_command_lists_dead_channels_and_counts_what_it_left_out(four, tmp_path, capsys):
    out, levels = tmp_path / "e.csv", tmp_path / "l.csv"
    options = ["--rate", str(RATE), "--channel", "ALL", "--min-dwell", "10ms", "--max-residual", "0.4"]
    main_quietly(["detect", str(four), *options, "--out", str(out), "--levels", str(levels)])
    told = capsys.readouterr().err
    assert "no current flows: 1." in told and "flat: 3." in told
    assert "Left out 6 events: 4 under --min-dwell, 2 over --max-residual." in told
    assert pd.read_csv(out)["start_s"].round(2).tolist() == [1, 1]
    assert pd.read_csv(levels)[["event", "channel"]].values.tolist() == [[0, 0], [1, 2]]


def main_quietly(arguments):
    try:
        main(arguments)
    except SystemExit as exit:
        assert not exit.code


@pytest.mark.parametrize(
    ("choice", "starts"),
    [
        ({"min_dwell_s": "10ms"}, [1, 2]),
        ({"max_dwell_s": 0.01}, [0.5, 1.5]),
        ({"min_residual": 0.4}, [1.5, 2]),
        ({"max_residual": 0.4}, [0.5, 1]),
        ({"start_s": 0.9, "stop_s": "2.01s"}, [1, 1.5]),
        ({"bias_mv": 120}, []),
    ],
)
def test_each_limit(choice, starts):
    events = poreloop.detect(pore(100), RATE, **choice)
    assert events["start_s"].round(2).tolist() == starts
    assert sum(events.attrs["left_out"].values()) == 4 - len(starts)


def test_an_offset_is_added_back(tmp_path):
    np.save(tmp_path / "zeroed.npy", pore(100) - 100)
    events = poreloop.detect(tmp_path / "zeroed.npy", RATE, offset_pa=100)
    assert events["residual"].round(1).tolist() == [0.2, 0.2, 0.6, 0.6]


def test_channels_that_share_a_name_can_each_be_picked(tmp_path):
    (path := tmp_path / "two.csv").write_text("I (pA),V (mV),I (pA),V (mV)\n" + "1,50,2,70\n" * 50)
    pores = pores_in(path, Batch.of(path, rate_hz=RATE).reading)
    picked = [poreloop.open(path, rate_hz=RATE, channel=each.channel) for each in pores]
    assert [(each.read()[0], each.first_bias_mv) for each in picked] == [(1, 50), (2, 70)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"min_dwell_s": 2, "max_dwell_s": 1}, "--min-dwell is more than --max-dwell"),
        ({"bias_mv": "high"}, "--bias must be a number"),
        ({"offset_pa": float("nan")}, "--offset is a current"),
        ({"min_dwel": 1}, "no detector setting"),
    ],
)
def test_wrong_options_are_refused_in_words(four, options, words):
    with pytest.raises(PoreloopError, match=words):
        Batch.of(four, **options)


@pytest.mark.parametrize("name", ["a.npy", "a.csv"])
def test_a_channel_with_nothing_in_it_does_not_fail_the_job(tmp_path, name):
    table = np.column_stack([pore(100), pore(0) / 100, pore(0) * np.nan])
    np.save(tmp_path / "a.npy", table)
    np.savetxt(tmp_path / "a.csv", table, "%.3f", ",")
    events = poreloop.detect(tmp_path / name, RATE, channel="all")
    small, empty = events.attrs["dead_channels"].values()
    assert (len(events), "too small" in small, "NaN" in empty) == (4, True, True)


def test_a_finished_pore_leaves_nothing_for_the_collector(four):
    """A cycle would keep each pore's last block until the next full collection."""
    np.load(four).T.tofile(path := four.with_suffix(".f32"))
    detect_all = partial(poreloop.detect, path, RATE, interleaved=4, channel="all", levels=True)
    detect_all()
    gc.collect()
    gc.disable()
    try:
        detect_all()
        assert gc.collect() == 0
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "command",
    [
        *(detect.detect, classify.classify, train.train, kinetics.kinetics, report.report, export.export),
        *(protein.identify, protein.train, protein.split, protein.plot_known),
    ],
)
def test_every_command_that_takes_events_has_the_same_options(command):
    assert {ChoiceOptions, FileOptions} <= {each.annotation for each in signature(command).parameters.values()}
