import json

import numpy as np
import pytest
from recordings.makers import abf1, elements, gaps, pore, voltages

import poreloop
from poreloop import PoreloopError
from poreloop.recordings.formats import pores_in

COUNTS = np.round(pore() * 8).astype(int)


def test_an_event_across_two_files_is_whole(tmp_path):
    parts = [abf1(tmp_path / f"pore_{n}.abf", each) for n, each in enumerate(np.split(COUNTS, [5900, 9000]), 9)]
    whole = poreloop.detect(abf1(tmp_path / "whole.abf", COUNTS))
    for recording in (poreloop.open(parts[::-1]), poreloop.open(parts[1], join=True)):
        np.testing.assert_array_equal(recording.read(), COUNTS / 8)
    joined = poreloop.detect(tmp_path / "*.abf", join=True)
    assert joined["dwell_s"].tolist() == whole["dwell_s"].tolist() * 2
    assert gaps(poreloop.open(parts[::2])) == [(5900, 0)]
    with pytest.raises(PoreloopError, match="add --join"):
        poreloop.open(tmp_path)


def test_each_part_keeps_its_own_voltage_and_gain(tmp_path):
    settings = [(100, 0.125), (100, 0.25), (0, 0.125)]
    parts = [abf1(tmp_path / f"{n}.abf", [8] * 50, holding=mv, steps=[step]) for n, (mv, step) in enumerate(settings)]
    recording = poreloop.open(parts)
    assert (recording.read()[::50].tolist(), recording.first_bias_mv) == ([1, 2, 1], 100)
    assert voltages(recording) == [(100, None)]
    with pytest.raises(PoreloopError, match="differ in sample rate"):
        poreloop.open([parts[0], abf1(tmp_path / "slow.abf", [8] * 50, rate_hz=1000)])


@pytest.mark.parametrize("with_header", [True, False])
def test_each_pore_of_an_efour_has_its_name_and_voltage(tmp_path, with_header):
    for channel in range(1, 5):
        for part in (0, 1):
            stored = np.full((100, 2), [8 * channel, 80 * channel])
            abf1(tmp_path / f"pore_CH00{channel}_00{part}.abf", stored, units=("pA", "mV"), names=("Input", "V"))
    pores = pores_in(elements(tmp_path, {}) if with_header else tmp_path)
    found = [(each.channel, each.samples, each.read()[0], each.first_bias_mv) for each in (p.open() for p in pores)]
    assert found == [(f"CH00{number}", 200, number, 10 * number) for number in range(1, 5)]


def test_chimera_logs_with_their_header_in_front(data, tmp_path):
    """The real log of May 2024 states the scale that those of January leave to be worked out."""
    real = poreloop.open(log := next((data / "chimera").glob("2kbp*.log")))
    settings = json.loads(log.with_suffix(".json").read_text())
    del settings["nanolyzer_import_settings"]
    for time in ("122657", "122658", "123000"):
        content = json.dumps(settings).encode() + b"<END HEADER>" + log.read_bytes()
        (tmp_path / f"dna_HS3_20240104_{time}.log").write_bytes(content)
    recording = poreloop.open(tmp_path)
    np.testing.assert_allclose(recording.read(), np.tile(real.read(), 3), rtol=1e-6)
    assert (recording.rate_hz, gaps(recording)) == (5e6, [(2 * real.samples, 0)])
