import tracemalloc

import numpy as np
import pytest
from analysis.pulses import staircases, trace
from hypothesis import given, settings
from hypothesis import strategies as st

import poreloop
from poreloop.analysis.levels.fit import PIECE_SAMPLES, fit_levels, levels_of
from poreloop.analysis.levels.kernels import Response
from poreloop.analysis.levels.response import response_from_noise, response_of
from poreloop.recordings.formats import array_recording

BESSEL_10K = Response(rise=8.6, correlation=12.0)  # at 250 kHz: 0.345 ÷ cutoff, and half the rate ÷ noise bandwidth


def fitted(made, response=None):
    recording = array_recording(made.pa, made.rate_hz)
    return levels_of(recording, made.rows, response or response_of(recording, made.rows))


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
