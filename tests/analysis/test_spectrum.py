import numpy as np
import pytest
from scipy.signal import welch

from poreloop import PoreloopError
from poreloop.dsp.spectrum import noise_spectrum


def test_white_noise_and_hum_have_their_power():
    hum = 2 * np.sqrt(2) * np.sin(2 * np.pi * 50 * np.arange(200_000) / 1e4)
    spectrum = noise_spectrum(120 + hum + np.random.default_rng(0).normal(0, 3, len(hum)), 1e4)
    assert np.median(spectrum.density) == pytest.approx(9 / 5e3, rel=0.05)
    assert spectrum.frequency_hz[spectrum.density.argmax()] == pytest.approx(50, abs=1)
    assert spectrum.rms_pa[-1] == pytest.approx(np.hypot(2, 3), rel=0.01)


@pytest.mark.parametrize("segment", [16, 255, 1000])
def test_it_is_scipys_welch(segment):
    pa = np.random.default_rng(0).normal(120, 3, 1000).cumsum()
    expected = np.array(welch(pa, 1e4, nperseg=segment, detrend="linear"))[:, 1:]
    assert np.array(noise_spectrum(pa, 1e4, segment)) == pytest.approx(expected, rel=1e-6)


def test_too_few_samples_are_refused():
    with pytest.raises(PoreloopError, match="at least"):
        noise_spectrum(np.ones(3), 1e4)
