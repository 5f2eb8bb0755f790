import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from analysis.pulses import staircases, trace
from hypothesis import given, settings
from hypothesis import strategies as st

import poreloop
from poreloop.analysis.levels.fit import PIECE_SAMPLES, fit_events, fit_levels
from poreloop.analysis.levels.kernels import Response
from poreloop.analysis.levels.response import response_from_noise, response_of
from poreloop.analysis.tables.events import Found, measure
from poreloop.recordings.formats import array_recording
from poreloop.records import Source, VoltageChange

BESSEL_10K = Response(rise=8.6, correlation=12.0)  # at 250 kHz: 0.345 ÷ cutoff, and half the rate ÷ noise bandwidth


def fitted(made, response=None):
    recording = array_recording(made.pa, made.rate_hz)
    return fit_events(recording, made.rows, response or response_of(recording, made.rows)).levels


@pytest.mark.parametrize(
    ("samples", "conditions"),
    [
        ((75, 2500), {}),
        ((50, 125), {}),
        ((75, 2500), {"flicker": 0.015, "open_pa": -120.0}),
        ((75, 2500), {"noise": 0.0}),
        ((15, 500), {"rate_hz": 50e3}),
        ((15, 500), {"rate_hz": 800, "filter_hz": 200, "open_pa": 4.0}),
        ((50, 1000), {"rate_hz": 5e6, "filter_hz": 500e3, "open_pa": 20e3}),
    ],
)
def test_one_to_three_levels_are_counted_right(samples, conditions):
    made = trace(staircases(300, samples), gap=600, **conditions)
    counts = np.bincount(fitted(made)["event"])
    assert np.mean(counts == [len(levels) for levels in made.blockades]) >= 0.98


def test_levels_are_counted_right_behind_the_detector():
    made = trace(staircases(300, seed=1), seed=1)
    events, levels = poreloop.detect(made.pa, made.rate_hz, levels=True)
    assert len(events) == 300
    assert np.mean(events["levels"] == [len(levels) for levels in made.blockades]) >= 0.98
    assert levels.groupby("event").size().tolist() == events["levels"].tolist()
    assert levels.groupby("event")["dwell_s"].sum().to_numpy() == pytest.approx(events["dwell_s"])
    assert levels.groupby("event")["start_s"].first().to_numpy() == pytest.approx(events["start_s"])


def test_settling_samples_do_not_shrink_a_step():
    levels = fitted(trace([[(0.7, 40), (0.2, 40), (0.7, 40)]] * 200, gap=600)).reshape(200, 3)
    assert levels["residual"].mean(axis=0) == pytest.approx([0.7, 0.2, 0.7], abs=0.004)
    assert (levels["stop"] - levels["start"]).mean(axis=0) == pytest.approx(40, abs=1)


@pytest.mark.parametrize("samples", [8, 10, 14, 20])
def test_short_events_are_corrected_for_an_unknown_filter(samples):
    made = trace([[(0.4, samples)]] * 150 + [[(0.4, 200)]] * 50, gap=600)
    events = poreloop.detect(made.pa, made.rate_hz)[:150]
    assert events["residual"].median() > 0.45
    assert 1 - events["corrected_residual"].median() == pytest.approx(0.6, rel=0.05)
    assert events["corrected_dwell_s"].median() == pytest.approx(samples / made.rate_hz, rel=0.05)


def test_a_real_event_gets_no_correction_that_its_samples_do_not_support(data):
    recording = poreloop.open(data / "nanotrace" / "test_protein.abf")
    events = poreloop.detect(recording).query("dwell_s < 1e-4")
    corrected = events.dropna(subset="corrected_residual")
    assert 0 < len(corrected) < len(events)
    assert (abs(1 - corrected["corrected_residual"]) <= 1.51 * corrected.eval("peak_amplitude_pa / abs(open_pa)")).all()
    assert not (abs(corrected["corrected_residual"]) < 1e-6).any()


@pytest.mark.parametrize("samples", [20_000, 3 * PIECE_SAMPLES])
@pytest.mark.parametrize("drift", [0.05, -0.2])
def test_a_slow_drift_is_one_level_and_a_step_in_it_still_shows(samples, drift):
    made = trace([[(0.4, samples)], [(0.4, samples // 2), (0.48, samples // 2)]] * 2)
    for start, stop in made.rows[["start", "stop"]].tolist():
        made.pa[start:stop] += 120 * np.linspace(0, drift, stop - start)
    levels = fitted(made, BESSEL_10K)
    assert np.bincount(levels["event"]).tolist() == [1, 2, 1, 2]
    assert levels["residual"][0] == pytest.approx(0.4 + drift / 2, abs=0.003)
    assert levels["stop"][1] - levels["start"][1] == pytest.approx(samples / 2, abs=20)


@pytest.mark.parametrize("samples", [500, 1000, 2500])
def test_a_slope_of_a_few_milliseconds_is_one_level(samples):
    made = trace([[(0.4, samples)]] * 100, gap=600, seed=5)
    for start, stop in made.rows[["start", "stop"]].tolist():
        made.pa[start:stop] += 120 * np.linspace(0, 0.15, stop - start)
    assert np.mean(np.bincount(fitted(made, BESSEL_10K)["event"]) == 1) >= 0.9


@pytest.mark.parametrize("sigma", [10, 100, 60_000])
@pytest.mark.parametrize(("open_pa", "peak_pa"), [(120, -60), (-120, 60), (120, 30)])
def test_a_gaussian_pulse_has_its_amplitude_and_width(sigma, open_pa, peak_pa):
    made = trace([[(1.0, 4 * sigma)]], noise=0.0, open_pa=open_pa)
    made.pa[:] += peak_pa * np.exp(-0.5 * ((np.arange(len(made.pa)) - made.rows["start"][0]) / sigma - 2) ** 2)
    made.rows["residual"] = 1 + 0.6 * peak_pa / open_pa
    ((events, _),) = measure(array_recording(made.pa, made.rate_hz), [Found(made.rows)])
    assert events["peak_amplitude_pa"] == pytest.approx(abs(peak_pa), rel=1e-4)
    assert events["half_width_s"] == pytest.approx(2.3548 * sigma / made.rate_hz, rel=1e-3)


def test_levels_across_changes_of_voltage_each_have_their_own():
    made = trace([[(0.3, 10_000), (0.5, 10_000), (0.3, 20_000)], [(0.3, 1000)]])
    start = int(made.rows["start"][0])
    changes = {start + 5000: 40.0, start + 15_000: 120.0}
    for sample, mv in changes.items():
        made.pa[sample:] *= mv / (160 - mv)
    for sample, mv in changes.items():
        made.pa[sample:] += np.sign(mv - 80) * 900 * np.exp(-np.arange(len(made.pa) - sample) / 25)
    marks = [VoltageChange(*change) for change in changes.items()]
    made.rows["bias_mv"] = 120
    recording = replace(array_recording(made.pa, 250e3), source=Source(250e3, bias_mv=120.0), marks=marks)
    ((events, levels),) = measure(recording, [Found(made.rows)], levels=True)
    assert levels["bias_mv"].tolist() == [120, 40, 40, 120, 120, 120]
    assert levels["residual"] == pytest.approx([0.3, 0.3, 0.5, 0.5, 0.3, 0.3], abs=0.01)
    assert levels["dwell_s"] == pytest.approx([0.02, 0.02, 0.02, 0.02, 0.08, 0.004], abs=1e-4)
    assert events["corrected_residual"] == pytest.approx(0.3, abs=0.01)
    assert events["peak_amplitude_pa"] == pytest.approx(84 + 3.2 * 2.7, abs=4)


def test_a_molecule_noisier_than_the_open_pore_has_no_more_levels():
    made = trace([[(0.4, 2000)]] * 100, noise=0.04, gap=600)
    made.rows["noise_pa"] /= 3
    levels = fitted(made)
    assert len(levels) <= 103
    assert np.sqrt(np.nanmean(levels["variance"])) == pytest.approx(0.04, rel=0.03)


@pytest.mark.parametrize("filter_hz", [2e3, 10e3, 30e3])
def test_the_filter_is_read_from_edges_and_from_noise(filter_hz):
    made = trace([[(0.4, 600)]] * 40, filter_hz=filter_hz)
    rise = 0.345 * made.rate_hz / filter_hz
    assert response_of(array_recording(made.pa, made.rate_hz), made.rows).rise == pytest.approx(rise, rel=0.1)
    assert response_from_noise([made.pa[:10_000]], 2.7).rise == pytest.approx(rise, rel=0.2)


def test_a_long_event_is_fitted_without_seams_in_bounded_memory():
    rng = np.random.default_rng(0)
    dwells = [3 * PIECE_SAMPLES, *rng.integers(100, 4000, 2000).tolist()]
    made = trace([[(0.3 + 0.15 * (index % 2), dwell) for index, dwell in enumerate(dwells)]])
    fitted(trace([[(0.3, 100)]]), BESSEL_10K)
    tracemalloc.start()
    levels = fitted(made, BESSEL_10K)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (levels["stop"] - levels["start"]).tolist() == pytest.approx(dwells, abs=25)
    assert peak < made.pa.nbytes / 4


@settings(max_examples=60)
@given(st.lists(st.tuples(st.floats(-2, 2), st.integers(1, 60)), max_size=8), st.sampled_from([0.0, 0.01, 5.0]))
def test_levels_tile_any_signal(steps, noise):
    fraction = np.array([level for level, samples in steps for _ in range(samples)])
    levels = fit_levels(fraction, 1.0, noise)
    assert np.append(levels.start_s, len(fraction)).tolist() == [0, *np.cumsum(levels.dwell_s)]
    assert (levels.dwell_s > 0).all()
    assert (np.abs(levels.residual) <= 2.0001).all()
