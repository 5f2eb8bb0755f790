import json
import struct

import numpy as np
import pytest
from nptdms import ChannelObject, TdmsFile, TdmsWriter
from recordings.makers import pore, voltages

import poreloop
from poreloop import PoreloopError

LONG = 150_000
LINEAR = {"NI_Number_Of_Scales": 1, "NI_Scale[0]_Scale_Type": "Linear"}
LINEAR |= {"NI_Scale[0]_Linear_Slope": 0.5, "NI_Scale[0]_Linear_Y_Intercept": 3.0}


def tdms(path, lengths, **properties):
    with TdmsWriter(path) as writer:
        for seed, length in enumerate(lengths):
            timing = {"wf_increment": 4e-6}
            bias = ChannelObject("g", "Bias", np.full(length, 0.1, "f4"), {"unit_string": "V", **timing})
            current = ChannelObject("g", "Pore", pore(length, seed=seed), {"unit_string": "nA", **timing, **properties})
            writer.write_segment([ChannelObject("g", "Remarks", ["a", "b"])] * (length < LONG) + [bias, current])
    return path


def test_a_real_daqmx_file_needs_a_scale(data):
    path = data / "tdms/raw1.tdms"
    with pytest.raises(PoreloopError, match=r"no current channel.*--scale"):
        poreloop.open(path)
    for known in json.loads((data / "tdms/expected.json").read_text())["raw1.tdms"]:
        recording = poreloop.open(path, channel=known["channel"], scale=1000)
        assert (recording.rate_hz, recording.samples, recording.channels) == (50_000, 2000, 7)
        assert recording.read(0, 5) / 1000 == pytest.approx(known["first5"])


@pytest.mark.parametrize("cut", [0, 1001])
@pytest.mark.parametrize("lengths", [(500, 700), (500, LONG, 300, 400, LONG)])
def test_short_and_long_segments_agree_with_nptdms(tmp_path, lengths, cut):
    path = tdms(tmp_path / "a.tdms", lengths, **LINEAR)
    path.write_bytes(path.read_bytes()[: -cut or None])
    recording = poreloop.open(path)
    expected = TdmsFile.read(path)["g"]["Pore"][:] * 1000
    np.testing.assert_allclose(np.concatenate([block.pa for block in recording.blocks(9973)]), expected, rtol=1e-6)
    assert (recording.rate_hz, any("truncated" in note for note in recording.notes)) == (250_000, bool(cut))
    assert (recording.source.bias_mv, voltages(recording)) == (100, [])


def test_a_long_interleaved_segment(tmp_path):
    content = bytearray(tdms(tmp_path / "a.tdms", [LONG]).read_bytes())
    struct.pack_into("<I", content, 4, content[4] | 1 << 5)
    content[-8 * LONG :] = np.column_stack([np.zeros(LONG, "f4"), pore(LONG)]).tobytes()
    (path := tmp_path / "b.tdms").write_bytes(content)
    np.testing.assert_allclose(poreloop.open(path).read(77), TdmsFile.read(path)["g"]["Pore"][77:] * 1000, rtol=1e-6)


def test_what_is_missing_is_named(tmp_path):
    path = tdms(tmp_path / "a.tdms", [100], wf_increment=1.0)
    with pytest.raises(PoreloopError, match="give --rate"):
        poreloop.open(path)
    assert poreloop.open(path, rate_hz=1000).rate_hz == 1000
    path.write_bytes(b"junk" * 50)
    with pytest.raises(PoreloopError, match="not a TDMS file"):
        poreloop.open(path)


def test_a_voltage_that_was_cut_short_counts_as_far_as_it_goes(tmp_path):
    with TdmsWriter(path := tmp_path / "a.tdms") as writer:
        for mv in (100, -100):
            current = ChannelObject("g", "I", pore(1000), {"unit_string": "pA", "wf_increment": 1e-4})
            bias = ChannelObject("g", "V", np.full(1000, mv, "f4"), {"unit_string": "mV", "wf_increment": 1e-4})
            writer.write_segment([current, bias])
    path.write_bytes(path.read_bytes()[:-1001])
    recording = poreloop.open(path)
    assert (recording.samples, recording.first_bias_mv) == (2000, 100)
    assert voltages(recording) == [(1000, -100), (1749, None)]


def test_a_voltage_at_a_lower_rate(tmp_path):
    with TdmsWriter(path := tmp_path / "a.tdms") as writer:
        bias = ChannelObject("g", "V", np.repeat([50.0, 80], 100), {"unit_string": "mV", "wf_increment": 1e-3})
        writer.write_segment([ChannelObject("g", "I", pore(2000), {"unit_string": "pA", "wf_increment": 1e-4}), bias])
    assert voltages(poreloop.open(path)) == [(1000, 80)]
