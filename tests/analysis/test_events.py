from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from analysis.pulses import trace

import poreloop
from poreloop import PoreloopError
from poreloop.analysis.blockades import blockade_of
from poreloop.analysis.detector_choice import settings_for
from poreloop.analysis.events import find_events
from poreloop.analysis.tables import events as event_tables
from poreloop.engine.detector import as_events
from poreloop.recordings.formats import array_recording
from poreloop.records import Gap

TWO_LEVELS = [(0.6, 1000), (0.2, 500)]


@pytest.mark.parametrize("open_pa", [120.0, -120.0])
def test_each_column_has_the_true_value(open_pa):
    made = trace([TWO_LEVELS] * 30, open_pa=open_pa)
    events = poreloop.detect(made.pa, rate_hz=made.rate_hz)
    assert events["start_s"].to_numpy() == pytest.approx(made.rows["start"] / 250e3, abs=12e-6)
    assert events["bias_mv"].isna().all()
    assert set(events["end"]) == {"natural"}
    assert np.isnan(events["since_last_s"][0])
    expected = {
        "dwell_s": 0.006,
        "open_pa": open_pa,
        "residual": 0.7 / 1.5,
        "charge_deficit_fc": 120 * (0.4 * 4 + 0.8 * 2),
        "since_last_s": 0.008,
        "levels": 2,
        "deepest_residual": 0.2,
        "blocked_noise_pa": 2.7,
        "corrected_residual": 0.7 / 1.5,
    }
    assert events[list(expected)].mean().to_dict() == pytest.approx(expected, rel=0.03)


def test_median_depth_and_dwell_agree_with_mosaic(data):
    reference = pd.read_csv(data / "mosaic" / "peg_events.csv").query("ProcessingStatus == 'normal'")
    events = poreloop.detect(data / "mosaic" / "peg_500khz.f32", rate_hz=500e3)
    for prefix in ("", "corrected_"):
        assert events[f"{prefix}residual"].median() == pytest.approx(reference["BlockDepth"].median(), rel=0.05)
        assert events[f"{prefix}dwell_s"].median() == pytest.approx(reference["ResTime"].median() / 1e3, rel=0.05)


def test_tables_do_not_depend_on_the_batches(monkeypatch):
    made = trace([TWO_LEVELS, [(0.3, 12)]] * 200)
    whole = poreloop.detect(made.pa, made.rate_hz, levels=True)
    monkeypatch.setattr(event_tables, "_BATCH_EVENTS", 10)
    for expected, table in zip(whole, poreloop.detect(made.pa, made.rate_hz, levels=True), strict=True):
        pd.testing.assert_frame_equal(table, expected, check_exact=True)


@pytest.mark.parametrize("samples", [0, 1, 50_000])
def test_no_events_give_empty_tables_with_all_columns(samples):
    pa = np.random.default_rng(0).normal(120, 2, samples)
    events, levels = poreloop.detect(pa, 250e3, levels=True)
    assert list(events) == list(poreloop.detect(trace([TWO_LEVELS]).pa, 250e3))
    assert list(levels) == ["event", "start_s", "dwell_s", "residual", "bias_mv"]
    assert len(events) == len(levels) == len(find_events(array_recording(pa, 250e3))) == 0


def test_enhancements_are_a_choice():
    made = trace([[(1.3, 300), (1.5, 300)]] * 20)
    with pytest.warns(UserWarning, match="--direction enhancement"):  # as regular as these, they could be either
        assert poreloop.detect(made.pa, made.rate_hz).empty
    events = poreloop.detect(made.pa, made.rate_hz, direction="enhancement")
    assert events["deepest_residual"].to_numpy() == pytest.approx([1.5] * 20, abs=0.03)
    assert (events["charge_deficit_fc"] < 0).all()


def test_the_time_since_the_last_event_is_unknown_across_a_gap():
    made = trace([TWO_LEVELS] * 3, gap=20_000)
    recording = replace(array_recording(made.pa, made.rate_hz), marks=[Gap(int(made.rows["stop"][1]) + 500, 100)])
    assert poreloop.detect(recording)["since_last_s"].isna().tolist() == [True, False, True]


def test_a_run_keeps_its_own_settings_unless_told_otherwise():
    stored = {"settings": {"detector": {"min_depth": 0.5, "clog_after": "2s"}}}
    recording = replace(array_recording(trace([[(0.7, 300)], [(0.2, 300)]]).pa, 250e3), metadata=stored)
    assert settings_for(recording).clog_after == 2
    assert len(poreloop.detect(recording)) == len(find_events(recording)) == 1
    assert len(poreloop.detect(recording, min_depth=0.1)) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs its rate"),
        ({"rate_hz": 1e4, "min_dept": 0.1}, "Did you mean 'min_depth'"),
        ({"rate_hz": 1e4, "min_depth": 30}, "min_depth"),
        ({"rate_hz": 1e4, "clog_after": "long"}, "not a time"),
        ({"rate_hz": 1e4, "lowpass_hz": 1e4}, "low-pass"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(PoreloopError, match=message):
        poreloop.detect(np.ones(100), **options)


def test_a_blockade_is_whole_only_if_all_of_it_is_there():
    made = trace([TWO_LEVELS], open_pa=-120.0)
    recording, row = array_recording(made.pa, made.rate_hz), made.rows[0]
    whole, cut = blockade_of(recording, row, np.inf), blockade_of(recording, as_events(made.rows)[0], 0.002)
    assert np.array_equal(whole.fraction, made.pa[row["start"] : row["stop"]] / np.float32(-120))
    assert (whole.whole, whole.noise) == (True, pytest.approx(0.0225))
    assert (cut.whole, len(cut.fraction)) == (False, 500)
