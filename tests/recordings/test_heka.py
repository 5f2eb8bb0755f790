from contextlib import suppress

import numpy as np
import pytest
from recordings.makers import gaps, heka, voltages

import poreloop
from poreloop import PoreloopError

COUNTS = np.arange(600)


def sweep(step_a=1e-13, mv=100):
    return [("Imon-1", "A", step_a, COUNTS), ("Vmon-1", "V", 1e-4, COUNTS * 0 + 10 * mv)]


def test_a_real_bundle_agrees_with_pyheka(data):
    path = data / "heka/190604s1c7r1.dat"
    with pytest.raises(PoreloopError, match=r"no current channel.*Vmon-1"):
        poreloop.open(path)
    recording = poreloop.open(path, channel="Vmon-8", scale=1000)
    assert (recording.rate_hz, recording.samples, recording.channels, recording.sweeps) == (25_000, 173_450, 8, 10)
    assert recording.read().mean(dtype=float) == pytest.approx(-57.173721, rel=1e-6)


@pytest.mark.parametrize("options", [{}, {"block": 200}, {"wide": True, "block": 100}])
def test_sweeps_are_laid_end_to_end_across_a_change_of_gain(tmp_path, options):
    series = [(10_000, [sweep()]), (10_000, [sweep(2e-13, -50)])]
    recording = poreloop.open(heka(tmp_path / "a.dat", series, **options))
    np.testing.assert_allclose(recording.read(150, 1150), np.r_[COUNTS[150:] * 0.1, COUNTS[:550] * 0.2], rtol=1e-6)
    assert (recording.first_bias_mv, voltages(recording), gaps(recording)) == (100, [(600, -50)], [(600, 0)])
    assert "at 0.060 s: 'series 2 begins: hold'" in recording.notes[1]


def test_series_that_differ_are_channels_with_their_own_voltage(tmp_path):
    path = heka(tmp_path / "a.dat", [(10_000, [sweep()[:1]]), (50_000, [sweep(mv=70)])])
    first, second = poreloop.open(path), poreloop.open(path, channel="Imon-1_series2")
    assert (first.rate_hz, first.first_bias_mv, second.rate_hz, second.first_bias_mv) == (10_000, None, 50_000, 70)


def test_damage_gives_a_message(tmp_path):
    whole = heka(tmp_path / "a.dat", [(10_000, [sweep()])], block=200).read_bytes()
    (path := tmp_path / "b.dat").write_bytes(whole[:-99])
    with pytest.raises(PoreloopError, match="PatchMaster file without its index"):
        poreloop.open(path)
    rng = np.random.default_rng(0)
    for _ in range(200):
        content = np.frombuffer(whole, np.uint8).copy()
        content[rng.integers(-1300, 100, 20)] = rng.integers(0, 256, 20)
        content.tofile(path)
        with suppress(PoreloopError):
            assert np.isfinite(poreloop.open(path).read()).all()
