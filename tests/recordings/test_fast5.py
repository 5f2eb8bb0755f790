import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import pytest
from recordings.makers import fast5, gaps, pore, voltages

import poreloop
from poreloop import PoreloopError
from poreloop.analysis.batch import Batch

COUNTS = np.round(pore() * 4) - 4


def test_a_real_bulk_file(data):
    path = data / "fast5/bulk_fast5_dummy.fast5"
    recording = poreloop.open(path)
    assert (recording.rate_hz, recording.samples, recording.channels) == (10_000, 500_000, 3)
    assert recording.read().mean(dtype=float) == pytest.approx(60.069, abs=1e-3)
    with h5py.File(path) as file:
        mv = 5 * file["Device/MetaData"]["bias_voltage"]
    steps = np.flatnonzero(np.diff(mv)) + 1
    assert (recording.first_bias_mv, voltages(recording)) == (140, list(zip(steps, mv[steps], strict=True)))
    batch = Batch.of(path, channel="all")
    assert [pore.channel for pore, _ in batch.run(id)] == ["Channel_1", "Channel_3"]
    assert "'Channel_2', as numbers count from 0" in poreloop.open(path, channel=1).notes[0]


def test_vbz_needs_nothing_from_the_user(tmp_path):
    import vbz_h5py_plugin  # noqa: F401

    path = fast5(tmp_path / "a.fast5", [COUNTS], compression=32020, compression_opts=(0, 2, 1, 1), chunks=(4096,))
    assert path.stat().st_size < 2 * len(COUNTS)
    script = "import sys, poreloop; print(poreloop.open(sys.argv[1]).read(5000, 15000).sum(dtype=float))"
    assert float(subprocess.check_output([sys.executable, "-c", script, path])) == (COUNTS[5000:15000] + 4).sum() / 4


def test_an_unblock_has_no_known_voltage_and_another_well_is_another_pore(tmp_path):
    states = [
        (0, "common_voltage_1"),
        (900, "unblock_voltage_1"),
        (1100, "common_voltage_1"),
        (5000, "common_voltage_2"),
    ]
    path = fast5(tmp_path / "a.fast5", [COUNTS] * 2, np.repeat([-36, -30], [1000, 19_000]), states)
    first, second = (poreloop.open(path, channel=f"Channel_{number}") for number in (1, 2))
    assert (voltages(first), gaps(first)) == ([(900, None), (1100, -150)], [(5000, 0)])
    assert (second.first_bias_mv, voltages(second), gaps(second)) == (-180, [(1000, -150)], [])


def test_memory_does_not_grow_with_the_channels(tmp_path, monkeypatch):
    monkeypatch.setattr("poreloop.analysis.jobs.usable_cores", lambda: 1)
    peaks = []
    for channels in (4, 4, 40):
        path = fast5(tmp_path / f"{len(peaks)}.fast5", [np.tile(COUNTS, 10)] * channels)
        tracemalloc.start()
        assert len(poreloop.detect(path, channel="all", max_dwell_s=0)) == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize(("group", "cause"), [("read_0a/Raw", "single reads"), ("acquisition", "no bulk FAST5")])
def test_other_hdf5_files_are_named(tmp_path, group, cause):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_group(group)
    with pytest.raises(PoreloopError, match=cause):
        poreloop.open(path)


def test_a_truncated_file(tmp_path):
    path = fast5(tmp_path / "a.fast5", [COUNTS])
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(PoreloopError, match="is damaged"):
        poreloop.open(path)
