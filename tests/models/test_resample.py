import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poreloop.dsp.resample import frames_of, resample, samples_needed

RATES = st.sampled_from([403.226, 20e3, 44.1e3, 50e3, 250e3, 250e3 / 3, 5e6])


@given(st.integers(0, 300), RATES, RATES)
def test_the_samples_needed_are_enough_and_none_drifts(count, rate_hz, to_hz):
    times = np.arange(samples_needed(count, rate_hz, to_hz), dtype=np.float32)
    picked = resample(times, rate_hz, to_hz)
    assert len(picked) >= count
    assert np.all(np.abs(picked - np.arange(len(picked)) * rate_hz / to_hz) < 1)


@pytest.mark.parametrize("to_hz", [50e3, 44.1e3, 400e3])
def test_the_noise_is_unchanged(to_hz):
    noise = np.random.default_rng(0).standard_normal(200_000, np.float32)
    assert resample(noise, 250e3, to_hz).std() == pytest.approx(1, rel=0.02)


def test_frames_are_means_of_whole_frames():
    assert frames_of(np.arange(8, dtype=np.float32), 3).tolist() == [1, 4]
