import json

import numpy as np
import pytest
from scipy.io import savemat

import poreloop
from poreloop import PoreloopError

VC100 = {"ADCSAMPLERATE": 4e6, "SETUP_ADCBITS": 14, "SETUP_ADCVREF": 2.5}
VC100 |= {"SETUP_preADCgain": 0.5, "SETUP_TIAgain": 1e8, "SETUP_pAoffset": 1e-10}


def test_real_files(data):
    expected = json.loads((data / "chimera/expected.json").read_text())
    assert len(expected) == 3
    for name, known in expected.items():
        recording = poreloop.open(data / "chimera" / name)
        pa = recording.read().astype(float)
        assert (recording.rate_hz, len(pa)) == (known["rate_hz"], known["samples"])
        measured = [*pa[:5], pa[-1], pa.mean(), pa.std()]
        assert measured == pytest.approx([*known["first5_pA"], known["last_pA"], known["mean_pA"], known["std_pA"]])


def test_vc100_drops_the_spare_bits(tmp_path):
    np.array([3, 32768 + 2, 49152, 65535], "<u2").tofile(tmp_path / "a.log")
    savemat(tmp_path / "a.mat", VC100)
    for name in ("a.log", "a.mat"):
        recording = poreloop.open(tmp_path / name)
        assert recording.read() == pytest.approx([-49_900, 100, 25_100, 50_100 - 1e5 / 16384])
        assert recording.source.scaling.rails_pa == tuple(recording.read()[[0, -1]])


def test_vc400_follows_its_settings(tmp_path):
    (tmp_path / "a.log").write_bytes(b"head" + np.array([1, -2], ">i2").tobytes() + b"\0")
    stored = {"sampling_rate": "5e6", "scale": -2, "offset": 1, "unit": "nA", "bit_order": ">", "header_bytes": 4.0}
    (tmp_path / "a.json").write_text(json.dumps({"nanolyzer_import_settings": stored}))
    recording = poreloop.open(tmp_path / "a.log")
    assert (recording.read().tolist(), "truncated" in recording.notes[0]) == ([-1000, 5000], True)


def test_missing_or_wrong_settings_are_named(tmp_path):
    (log := tmp_path / "a.log").write_bytes(bytes(100))
    with pytest.raises(PoreloopError, match=r"needs its \.mat or \.json"):
        poreloop.open(log)
    (tmp_path / "a.json").write_text("{}")
    with pytest.raises(PoreloopError, match=r"a\.json is not the settings file"):
        poreloop.open(log)
    savemat(tmp_path / "a.mat", {"x": 1})
    with pytest.raises(PoreloopError, match="has no 'ADCSAMPLERATE'"):
        poreloop.open(log)
    (tmp_path / "a.mat").write_bytes(b"junk")
    with pytest.raises(PoreloopError, match=r"a\.mat is damaged"):
        poreloop.open(log)
