import shutil

import numpy as np
import pytest
from recordings.makers import abf1, elements, gaps, pore, voltages

import poreloop
from poreloop import PoreloopError

ROWS = np.column_stack([pore(), np.repeat([100, -100], 10_000)])


@pytest.mark.parametrize(("current_range", "to_pa"), [("200 pA", 1), ("20 nA", 1e3), ("2 µA", 1e6)])
def test_parts_are_joined_in_the_unit_of_the_range(tmp_path, current_range, to_pa):
    elements(tmp_path, {0: ROWS[:5]}, name="pore_2")
    recording = poreloop.open(elements(tmp_path, {1: ROWS[7000:], 0: ROWS[:7000]}, current_range=current_range))
    np.testing.assert_allclose(recording.read(6990, 7010), pore()[6990:7010] * to_pa, rtol=1e-6)
    assert (recording.samples, recording.rate_hz, recording.source.filter_hz) == (20_000, 19_531.25, 1953.125)
    assert (recording.source.bias_mv, voltages(recording), gaps(recording)) == (100, [(10_000, -100)], [])
    assert poreloop.open(tmp_path / "pore_001.dat").samples == 13_000


def test_active_channels_are_a_list(tmp_path):
    header = elements(tmp_path, {0: [[1, 2, 50]] * 10}, current_range="200 pA", active="2 4")
    recording = poreloop.open(header, channel="I4")
    assert (recording.read().tolist(), recording.channels, recording.source.bias_mv) == ([2] * 10, 2, 50)


def test_a_missing_part_is_never_spliced_over(tmp_path):
    recording = poreloop.open(elements(tmp_path, {0: ROWS[:100], 2: ROWS[:100]}))
    assert (gaps(recording), "after pore_000.dat is missing" in recording.notes[0]) == ([(100, 0)], True)


def test_abf_parts(tmp_path):
    for channel in (1, 2):
        for part in (0, 1):
            stored = np.full((100, 2), [8 * (10 * channel + part), 800 * channel])
            abf1(tmp_path / f"pore_CH00{channel}_00{part}.abf", stored, units=("pA", "mV"), names=(f"I{channel}", "V"))
    recording = poreloop.open(elements(tmp_path, {}), channel="I2")
    assert (recording.read(99, 101).tolist(), recording.source.bias_mv) == ([20, 21], 200)


def test_a_real_header(data, tmp_path):
    header = shutil.copy(next((data / "elements").glob("*.edh")), tmp_path / "real.edh")
    with pytest.raises(PoreloopError, match="only a header"):
        poreloop.open(header)
    ROWS.astype("<f4").tofile(tmp_path / "real_000.dat")
    recording = poreloop.open(header)
    assert (recording.rate_hz, recording.channels, recording.samples) == (200_000, 1, 20_000)
    np.testing.assert_allclose(recording.read(), pore() * 1000, rtol=1e-6)


@pytest.mark.parametrize(("given_hz", "rate_hz"), [(None, 19_531.25), (20_000, 19_531.25), (19_500, 19_500)])
def test_the_header_rounds_its_rate(tmp_path, given_hz, rate_hz):
    assert poreloop.open(elements(tmp_path, {0: ROWS}), rate_hz=given_hz).rate_hz == rate_hz
