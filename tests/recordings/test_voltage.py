import numpy as np
import pytest
from scipy import signal

from poreloop.recordings.flat import InMemory
from poreloop.recordings.voltage import RecordedVoltage
from poreloop.records import Scaling

RATE_HZ = 100_000


def recorded(mv, noise=0.3, hum=0.0):
    time_s = np.arange(len(mv)) / RATE_HZ
    noisy = mv + np.random.default_rng(1).normal(0, noise, len(mv)) + hum * np.sin(2 * np.pi * 50 * time_s)
    return RecordedVoltage(InMemory(noisy.astype(np.float32)), Scaling(), len(mv), RATE_HZ, ())


@pytest.mark.parametrize(("noise", "hum", "filter_hz"), [(0, 0, 40_000), (0.3, 0, 10_000), (1, 2, 2000), (0, 0, 1000)])
def test_each_step_is_one_mark(noise, hum, filter_hz):
    levels, starts = [120, -120, 120, 0, 80], [0, 50_000, 50_500, 200_001, 300_000]
    mv = np.repeat(levels, np.diff([*starts, 400_000])).astype(float)
    marks = recorded(
        signal.sosfilt(signal.bessel(4, filter_hz, norm="mag", fs=RATE_HZ, output="sos"), mv - 120) + 120, noise, hum
    )
    assert marks.first_mv == pytest.approx(120, abs=0.2)
    np.testing.assert_allclose([mark.sample for mark in marks], starts[1:], atol=1 + 0.2 * RATE_HZ / filter_hz)
    np.testing.assert_allclose([mark.mv for mark in marks], levels[1:], atol=0.1 + hum)


def test_a_glitch_is_no_step():
    mv = np.full(100_000, -100.0)
    mv[40_000:40_003] = 0
    assert (recorded(mv).first_mv, list(recorded(mv))) == (-100, [])


def test_an_unplugged_input_gives_no_bias():
    assert (recorded(np.zeros(50_000)).first_mv, list(recorded(np.zeros(50_000)))) == (None, [])


def test_the_voltage_is_unknown_while_it_oscillates():
    mv = np.full(200_000, 50.0)
    mv[100_000:120_000] += 100 * signal.sawtooth(np.arange(20_000) * 2 * np.pi / 200 + np.pi / 2, 0.5)
    marks = recorded(mv)
    assert [mark.mv for mark in marks] == [None, 50]
    np.testing.assert_allclose([mark.sample for mark in marks], [100_000, 120_000], atol=25)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_each_ramp_is_one_mark(noise):
    corners = {0: 120, 20_000: 120, 20_001: 20, 21_000: 20, 30_000: 200, 30_001: 120, 50_000: 120}
    corners |= {150_000: 160, 160_000: 160, 200_000: -100, 240_000: 100, 260_000: 100, 260_300: 130, 300_000: 130}
    mv = np.interp(np.arange(300_000), list(corners), list(corners.values()))
    marks = recorded(mv, noise)
    assert [bool(mark.ramp_samples) for mark in marks] == [False, True, False, True, True, True, True]
    assert [mark.mv for mark in marks] == pytest.approx([20, 200, 120, 160, -100, 100, 130], abs=2.5)
    ramps = [mark for mark in marks if mark.ramp_samples]
    assert [mv[mark.sample + mark.ramp_samples - 1] for mark in ramps] == pytest.approx(
        [200, 160, -100, 100, 130], abs=2.5
    )
    assert [mv[mark.sample] for mark in ramps] == pytest.approx([20, 120, 160, -100, 100], abs=2.5)
