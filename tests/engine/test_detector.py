"""Accuracy on simulated traces, with nothing told but the rate."""

import numpy as np
import pytest
from engine import traces
from engine.detecting import detect, ends, spans
from engine.traces import Sketch, score


def scored(trace, **settings):
    return score(spans(detect(trace.pa, trace.rate_hz, **settings)), trace.events)


@pytest.mark.parametrize(
    ("make", "precision", "recall"),
    [(traces.plain, 0.995, 0.995), (traces.reversals, 0.99, 0.99), (traces.hard, 0.99, 0.93)],
)
def test_a_minute_of_each_standard_trace(make, precision, recall):
    result = scored(make(60, seed=7))
    assert result.precision >= precision
    assert result.recall >= recall
    assert result.edge_error <= 1


def test_an_empty_minute_has_at_most_three_events():
    assert len(detect(traces.empty(60, seed=7).pa)) <= 3


def quantised(trace, step_pa):
    return trace._replace(pa=np.round(trace.pa / step_pa) * np.float32(step_pa))


def with_noisy_blockades():
    sketch = Sketch(2).scatter(0.02, (1e-3, 0.05), (0.3, 0.7))
    trace, extra = sketch.record(), Sketch(2, seed=5, open_pa=0).record(9).pa
    return trace._replace(pa=trace.pa + extra * np.roll(sketch.residual < 1, 8))


VARIED = {
    "negative, drifting, 1/f": lambda: Sketch(2, open_pa=-120).scatter(0.01).record(poles=8, flicker_pa=1, drift=0.1),
    "one pole": lambda: Sketch(2).scatter(0.01).record(poles=1),
    "step down": lambda: Sketch(3, seed=1).step(1, -20).scatter(0.02).record(),
    "step up": lambda: Sketch(3).step(1, 20).scatter(0.02).record(),
    "small step down": lambda: Sketch(3).step(1, -7).scatter(0.02, (1e-4, 0.002)).record(),
    "step just before the end": lambda: Sketch(2).step(1.85, -20).scatter(0.01, (1e-4, 0.002)).record(),
    "second pore": lambda: Sketch(3).step(1, 120).scatter(0.02).record(),
    "90% blocked, short": lambda: Sketch(1).scatter(5e-5, (5e-4, 0.003), least_gap_s=1e-4).record(),
    "90% blocked, shallow": lambda: Sketch(2).scatter(0.001, (0.005, 0.02), (0.2, 0.3)).record(),
    "90% blocked, long": lambda: Sketch(8).scatter(0.03, (0.1, 0.9)).record(drift=0.05, flicker_pa=1),
    "3,000 a second": lambda: Sketch(0.3).scatter(1e-4, (8e-5, 2e-4), least_gap_s=1e-4).record(),
    "three levels": lambda: Sketch(2).scatter(0.01, (0.002, 0.02), (0.12, 0.8), levels=3).record(),
    "noisy blockades": with_noisy_blockades,
    "proteins": lambda: Sketch(2, open_pa=-500).scatter(0.02, (0.001, 0.02), (0.05, 0.5)).record(12, 1e5),
    "faint proteins with inner levels": lambda: (
        Sketch(2, open_pa=-500).scatter(0.02, (0.001, 0.02), (0.04, 0.08), levels=40).record(12, 1e5)
    ),
    "800 Hz, 4 pA": lambda: (
        Sketch(200, rate_hz=800, open_pa=4).scatter(1, (0.01, 5), (0.3, 0.9), least_gap_s=0.02).record(0.2, 200)
    ),
    "5 MHz, 20 nA": lambda: (
        Sketch(0.2, rate_hz=5e6, open_pa=2e4)
        .scatter(0.002, (5e-6, 1e-3), (0.1, 0.3), least_gap_s=2e-5)
        .record(300, 1e6)
    ),
    "5 MHz behind a 10 kHz filter": lambda: Sketch(0.3, rate_hz=5e6).scatter(0.005, (1e-4, 0.005)).record(),
    "no noise": lambda: Sketch(1).scatter(0.01).record(0),
    "no noise or filter": lambda: Sketch(1).scatter(0.01).record(0, None),
    "coarse converter": lambda: quantised(Sketch(2).scatter(0.01).record(1), 4),
}


@pytest.mark.parametrize("name", VARIED)
def test_the_defaults_hold(name):
    result = scored(VARIED[name]())
    assert min(result.precision, result.recall) >= 0.99


def test_edges_are_at_the_half_way_crossings_of_the_outer_levels():
    trace = Sketch(0.2).event(0.1, 0.006, [0.8, 0.2, 0.5]).record(0.3)
    (row,) = detect(trace.pa)
    assert (row["start"], row["stop"]) == (np.argmax(trace.pa < 108), np.flatnonzero(trace.pa < 90)[-1] + 1)
    assert row["residual"] == pytest.approx(trace.pa[row["start"] : row["stop"]].mean() / row["open_pa"], rel=1e-5)
    assert (row["open_pa"], row["noise_pa"]) == (pytest.approx(120, abs=0.05), pytest.approx(0.3, rel=0.1))


@pytest.mark.parametrize(
    ("shape", "rail_pa"),
    [
        ({"spike": 0}, None),
        ({"spike": 10, "tail_s": 0.003, "length_s": 0.02}, 400),
        ({"spike": -2, "tail_s": 0.001}, None),  # it creeps to the other side
        ({"length_s": 0.15, "tail_s": 0.001}, 200),
        ({"length_s": 0.001, "tail_s": 1e-4}, 1000),
    ],
)
@pytest.mark.parametrize("open_pa", [120, -120])
def test_a_reversal_is_no_event_and_no_part_of_one(shape, rail_pa, open_pa):
    sketch = Sketch(2, open_pa=open_pa)
    for index in range(4):
        sketch.reversal(0.2 + 0.45 * index, after_s=0.05 * (index % 2), **shape)
    trace = sketch.scatter(0.03).record(rail_pa=rail_pa)
    rows = detect(trace.pa)
    assert score(spans(rows), trace.events)[:2] == (1, 1)
    ejected_s = rows["stop"][np.array(ends(rows)) == "ejected"] / 250e3
    assert ejected_s == pytest.approx([0.65, 1.55], abs=shape["tail_s"] / 2 if shape.get("spike") == -2 else 1e-4)


@pytest.mark.parametrize("residual", [0.0, 0.3, 0.55])
def test_a_flat_blockade_is_a_clog_only_at_the_users_word_and_detection_resumes(residual):
    trace = Sketch(3).clog(0.5, 2, residual).scatter(0.02).record()
    assert set(ends(detect(trace.pa))) == {"natural"}  # it was seen to enter and to leave
    rows = detect(trace.pa, clog_after=1.5)
    assert score(spans(rows), trace.events)[:2] == (1, 1)
    assert spans(rows[np.array(ends(rows)) == "clog"]).ravel() / 250e3 == pytest.approx([0.5, 2.5], abs=1e-4)


def test_a_clog_longer_than_the_history_may_end_at_a_lower_baseline():
    trace = (
        Sketch(40, rate_hz=2e4).clog(1, 30).step(20, -25).scatter(0.05, (0.001, 0.02), least_gap_s=0.002).record(2, 5e3)
    )
    rows = detect(trace.pa, 2e4, clog_after=1.5)
    assert min(score(spans(rows), trace.events)[:2]) > 0.99
    assert rows["residual"][np.array(ends(rows)) == "clog"] == pytest.approx([0.093], abs=0.002)


@pytest.mark.parametrize(("lower_s", "spikes_per_s"), [(0.35, 3), (0.007, 90)])
def test_a_hairpin_that_toggles_for_a_minute_is_one_capture(lower_s, spikes_per_s):
    trace = Sketch(61, rate_hz=5e4).hairpin(0.5, 60, lower_s, spikes_per_s).record(drift=0.03)
    rows = detect(trace.pa, 5e4)
    assert (ends(rows), rows["live"].tolist()) == (["natural"], [True])
    assert np.abs(spans(rows) - trace.events).max() <= 1


@pytest.mark.parametrize("first", [lambda sketch: sketch.clog(0, 0.02, 0.6), lambda sketch: sketch.hairpin(0, 1.5)])
def test_a_start_in_mid_blockade_is_a_truncated_event(first):
    trace = first(Sketch(2.5)).scatter(0.03).record()
    rows = detect(trace.pa)
    assert score(spans(rows), trace.events)[:2] == (1, 1)
    assert ends(rows)[0] == "truncated"


@pytest.mark.parametrize(("gap_s", "dwell_s"), [(0.03, (1e-4, 0.05)), (0.01, (0.05, 0.2)), (2e-4, (0.002, 0.01))])
def test_a_long_flat_start_in_mid_blockade_is_a_row_and_costs_no_later_event(gap_s, dwell_s):
    trace = Sketch(2).clog(0, 0.8, 0.3).scatter(gap_s, dwell_s, (0.7, 0.7)).record()
    assert score(spans(detect(trace.pa)), trace.events)[:2] == (1, 1)


@pytest.mark.parametrize(
    ("direction", "residuals"), [("blockade", [0.6]), ("enhancement", [1.4]), ("both", [0.6, 1.4])]
)
@pytest.mark.parametrize("open_pa", [120, -120])
def test_events_are_found_in_the_chosen_direction(direction, residuals, open_pa):
    sketch = Sketch(1.5, open_pa=open_pa)
    for index in range(28):
        sketch.event(0.01 + index * 0.05, [2e-4, 0.001, 0.004][index % 3], [0.6, 1.4][index % 2])
    rows = detect(sketch.record().pa, direction=direction)
    assert rows["residual"] == pytest.approx(residuals * 14, abs=0.04)


def test_min_depth_leaves_out_shallower_events():
    trace = Sketch(0.3).event(0.1, 0.002, 0.85).event(0.2, 0.002, 0.5).record()
    assert detect(trace.pa, min_depth=0.3)["residual"] == pytest.approx([0.5], abs=0.02)


@pytest.mark.parametrize("glitch", [-30, -1.5, 30])
def test_a_capacitor_reset_is_no_event_and_splits_none(glitch):
    sketch = Sketch(2).hairpin(0.55, 1)
    for reset in range(25_000, 500_000, 25_003):
        sketch.added[reset : reset + 12] = glitch
    trace = sketch.record(rail_pa=1000)
    rows = detect(trace.pa)
    assert ends(rows) == ["natural"]
    assert np.abs(spans(rows) - trace.events).max() <= 2
