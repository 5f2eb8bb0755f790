from dataclasses import replace

import numpy as np
import pytest
from analysis.pulses import trace
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

import poreloop
from poreloop.analysis.lowpass import low_passed
from poreloop.recordings.formats import array_recording
from poreloop.records import Blank, Scaling, Source, VoltageChange

NOISE = np.random.default_rng(0).normal(100, 10, 300_001).astype(np.float32)


@pytest.mark.parametrize(("cutoff_hz", "step"), [(1e5, 1), (1e4, 5)])
def test_it_is_scipys_gaussian_filter(cutoff_hz, step):
    filtered = low_passed(array_recording(NOISE, 1e6), cutoff_hz)
    assert filtered.rate_hz == 1e6 / step
    assert np.allclose(filtered.read(), gaussian_filter1d(NOISE, 0.1325 * 1e6 / cutoff_hz)[::step], atol=0.01)


def test_half_the_power_passes_at_the_cutoff():
    sine = np.sin(2 * np.pi * 1e3 * np.arange(100_000) / 1e5)
    assert low_passed(array_recording(sine, 1e5), 1e3).read()[100:-100].var() == pytest.approx(0.25, rel=0.01)


@settings(max_examples=30)
@given(st.integers(0, 2000), st.integers(0, 2000), st.sampled_from([1e4, 1e5]))
def test_any_range_reads_as_in_the_whole(start, length, cutoff_hz):
    marks = [VoltageChange(sample, 0.0) for sample in (0, 1003, 1003, 1004, 5000)]
    filtered = low_passed(replace(array_recording(NOISE[:10_000], 1e6), marks=marks), cutoff_hz)
    assert np.array_equal(filtered.read(start, start + length), filtered.read()[start : start + length])


def test_a_voltage_step_stays_sharp_and_clipping_stays_clipping():
    pa = np.repeat([100.0, -1000.0, -100.0], [5001, 20, 5000])
    source = Source(1e6, scaling=Scaling(rails=(-1000, 1000)))
    filtered = low_passed(replace(array_recording(pa, 1e6), source=source, marks=[VoltageChange(5001, -100.0)]), 1e4)
    (mark,) = filtered.marks
    assert filtered.read(0, mark.sample) == pytest.approx(100)
    assert filtered.read(mark.sample, mark.sample + 4).tolist() == [filtered.source.scaling.rails_pa[0]] * 4


def test_a_blanked_reset_keeps_its_length_in_time():
    recording = replace(array_recording(NOISE[:10_000], 1e6), marks=[Blank(1000, 500)])
    assert low_passed(recording, 1e4).marks == [Blank(200, 100)]


def test_it_brings_out_events_that_wide_band_noise_buries():
    made = trace([[(0.93, 1500)]] * 40, rate_hz=5e6, filter_hz=1e6, open_pa=20e3, noise=0.06, gap=20_000)
    events = poreloop.detect(made.pa, made.rate_hz, lowpass_hz=30e3)
    assert events["start_s"].to_numpy() == pytest.approx(made.rows["start"] / 5e6, abs=15e-6)
    assert events["corrected_residual"].mean() == pytest.approx(0.93, abs=0.003)
