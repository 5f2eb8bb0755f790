from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from analysis.pulses import trace
from scipy import stats

import poreloop
from poreloop.analysis.captures import UNKNOWN_MV
from poreloop.analysis.choice import EventChoice
from poreloop.analysis.report.groups import by_voltage
from poreloop.analysis.report.statistics import capture_rate, chance, fit_dwells, median
from poreloop.analysis.report.summary import summarise
from poreloop.analysis.report.svg import Box, Panel, figure_of, scale
from poreloop.dsp.survival import uncensored_histogram
from poreloop.recordings.formats import array_recording
from poreloop.records import Source, VoltageChange


def test_the_rates_interval_is_the_exact_one():
    rate = capture_rate(10, 2.0)
    assert stats.poisson.sf(9, 2 * rate.low) == pytest.approx(0.025)
    assert stats.poisson.cdf(10, 2 * rate.high) == pytest.approx(0.025)
    assert capture_rate(0, 1.0) == pytest.approx((0, 0, 3.689), abs=1e-3)


@pytest.mark.parametrize("told", [True, False])
def test_the_rate_counts_only_open_pore_at_the_capture_voltage(told):
    capturing = trace([[(0.3, 5000)]] * 100, gap=5000).pa
    reversed_pa = trace([], gap=160_000, open_pa=-100.0).pa
    recording = array_recording(np.concatenate([capturing, reversed_pa]), 250e3)
    if told:
        recording = replace(recording, source=Source(250e3, bias_mv=120), marks=[VoltageChange(len(capturing), -120)])
    found = summarise(recording)
    assert found.voltage == (120 if told else UNKNOWN_MV)
    captures, open_s = found.rates[found.voltage]
    assert (captures, open_s) == (100, pytest.approx((len(capturing) - 500_000) / 250e3, rel=0.03))
    assert found.noise.rms_pa[-1] == pytest.approx(2.7, rel=0.05)


def test_a_file_shorter_than_the_detectors_learning_has_its_open_pore():
    found = summarise(array_recording(trace([], gap=0).pa, 250e3))
    assert found.rates[UNKNOWN_MV] == (0, pytest.approx(0.02, rel=0.1))
    assert np.nanmedian(found.series.open_pa) == pytest.approx(120, abs=1)


@pytest.mark.parametrize(
    ("draw", "model", "times_s"),
    [
        (lambda rng: rng.exponential(0.01, 3000), "exponential", [0.01]),
        (lambda rng: rng.exponential(rng.choice([0.001, 0.02], 3000)), "2 exponentials", [0.001, 0.02]),
        (lambda rng: rng.lognormal(np.log(0.005), 0.4, 3000), "log-normal", [0.005]),
    ],
)
def test_dwells_are_fitted_despite_ejections_and_missed_events(draw, model, times_s):
    rng = np.random.default_rng(0)
    true_s, ejected_s = draw(rng), rng.uniform(0, 0.04, 3000)
    fit = fit_dwells(np.minimum(true_s, ejected_s), true_s < ejected_s, 0.0005)
    assert fit.model == model
    assert [part.time_s.value for part in fit.components] == pytest.approx(times_s, rel=0.12)


def test_an_exponentials_interval_is_the_textbooks():
    dwell_s = 1 + np.random.default_rng(0).exponential(5, 2000)
    (part,) = fit_dwells(dwell_s, np.ones(2000, bool), 1.0).components
    assert part.time_s.value == pytest.approx(dwell_s.mean() - 1, rel=1e-3)
    assert np.log(part.time_s.high / part.time_s.value) == pytest.approx(1.96 / np.sqrt(2000), rel=0.1)


def test_too_few_dwells_give_no_fit_and_equal_ones_a_finite_fit():
    assert fit_dwells(np.full(50, 5.0), np.arange(50) < 3, 0.1) is None
    assert fit_dwells(np.full(50, 5.0), np.ones(50, bool), 0.1).components[0].time_s.value == pytest.approx(5, rel=0.02)


def test_the_histogram_is_scipys_kaplan_meier():
    rng = np.random.default_rng(0)
    dwell_s, ended, edges = rng.exponential(1, 200), rng.random(200) < 0.6, np.linspace(0, 3, 10)
    expected = stats.ecdf(stats.CensoredData.right_censored(dwell_s, ~ended)).cdf.evaluate(edges)
    assert uncensored_histogram(dwell_s, ended, edges) == pytest.approx(200 * np.diff(expected))


@pytest.mark.filterwarnings("ignore:The confidence interval is undefined")
def test_chances_and_medians_have_scipys_intervals():
    assert chance(7, 30)[1:] == pytest.approx(stats.binomtest(7, 30).proportion_ci())
    rng = np.random.default_rng(0)
    values, ended = rng.exponential(1, 2000), rng.random(2000) < 0.7
    curve = stats.ecdf(stats.CensoredData.right_censored(values, ~ended)).sf
    halves = [each.quantiles[np.argmax(each.probabilities <= 0.5)] for each in (curve, *curve.confidence_interval())]
    assert median(values, ended) == pytest.approx(halves, rel=0.01)
    assert np.isnan(median(values, values < 0.1).value)


@pytest.mark.parametrize("spikes", [False, True])
def test_a_drifting_open_pore_has_its_spectrum(spikes):
    pa = np.random.default_rng(0).normal(np.linspace(10_000, 11_000, 350_000), 20)
    pa[5000::9000] += 400 * spikes
    assert summarise(array_recording(pa, 10e3)).noise.rms_pa[-1] == pytest.approx(20, rel=0.02)


def test_files_at_several_voltages_give_each_its_dwell_depth_and_rate():
    summaries = []
    for mv, samples, residual, gap in ((80.0, 1000, 0.3, 5000), (160.0, 250, 0.4, 2500)):
        recording = array_recording(trace([[(residual, samples)]] * 100, open_pa=mv, gap=gap).pa, 250e3)
        summaries.append(summarise(replace(recording, source=Source(250e3, bias_mv=mv))))
    found = [(at.mv, at.dwell_s.value, at.residual.value, at.rate.per_s.value) for at in by_voltage(summaries)]
    assert np.array(found) == pytest.approx(np.array([(80, 0.004, 0.3, 48), (160, 0.001, 0.4, 95)]), rel=0.01)
    assert not by_voltage(summaries[:1])


@pytest.mark.parametrize("channel", ["Channel_1", "Channel_3"])
def test_a_flickering_ejection_voltage_is_not_the_capture_voltage(data, channel):
    found = summarise(poreloop.open(data / "fast5" / "bulk_fast5_dummy.fast5", channel=channel))
    assert found.voltage == -180


def test_the_rate_is_that_of_the_chosen_time():
    recording = array_recording(trace([[(0.3, 1000)]] * 200, gap=1500).pa, 250e3)
    found = summarise(recording, choice=EventChoice(start_s=0.5, stop_s=1.5))
    assert found.rates[found.voltage].per_s.value == pytest.approx(250e3 / 1500, rel=0.02)


def test_a_panel_draws_its_values_in_their_places_and_leaves_out_what_is_unknown():
    panel = Panel(Box(50, 10, 100, 40), scale(0, 10, 2), scale(-1, 1, 2), "<α> & \x07")
    panel.line([0, 5, 6, 7, 10], [-1, 1, np.nan, 0, 0], "red")
    panel.band([0, 5, 10], 0, [np.nan, 1], "green", 0.5)
    panel.dots([5, 10, 1], [0, 1, np.nan], "blue", 2)
    figure = ElementTree.fromstring(figure_of([panel], 200, 100))
    line, band, dots = (path.get("d") for path in figure.iterfind("{*}svg/{*}g/{*}path"))  # in quarters of a point
    assert line == "M0 160l0 0 200 -160M280 80l0 0 120 0"
    assert band == "M200 80l0 0 200 0 0 -80 -200 0"
    assert dots == "m200 80h0m200 -80h0"
    assert [text.text for text in figure.iterfind("{*}text")] == ["0", "5", "10", "−1", "0", "1", "<α> & "]
