import gzip
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from nptdms import ChannelObject, TdmsWriter
from recordings.makers import abf1, elements, pore

import poreloop
from poreloop import PoreloopError
from poreloop.recordings import signatures
from poreloop.recordings.abf.export import write_abf
from poreloop.recordings.formats import array_recording
from poreloop.recordings.native.folder import RecordingWriter
from poreloop.records import Source

PA = np.round(pore(2_000_000) * 8) / 8
KINDS = ["a.f32", "a.npy", "run", "a.abf", "whole.tdms", "pieces.tdms", "pore.edh"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    PA.tofile(folder / "a.f32")
    np.save(folder / "a.npy", PA)
    with RecordingWriter(folder / "run", Source(20_000.0), {}) as writer:
        writer.write(PA)
    abf1(folder / "a.abf", np.column_stack([PA * 8, PA * 0 + 800]).astype(int), rate_hz=20_000, units=("pA", "mV"))
    for name, pieces in (("whole.tdms", 1), ("pieces.tdms", 40)):
        with TdmsWriter(folder / name) as writer:
            for piece in np.split(PA, pieces):
                writer.write_segment([ChannelObject("g", "I", piece, {"unit_string": "pA"})])
    elements(folder, dict(enumerate(np.split(np.column_stack([PA, PA * 0]), 4))), current_range="200 pA")
    return folder


@pytest.mark.parametrize("name", KINDS)
def test_any_range_from_any_thread(folder, name):
    recording = poreloop.open(folder / name, rate_hz=20_000)
    starts = np.random.default_rng(0).integers(0, len(PA), 60).tolist()
    ranges = [*((start, start + 30_000) for start in starts), (-5, None), (9, 3), (0, 0)]
    with ThreadPoolExecutor(4) as pool:
        for (start, stop), pa in zip(ranges, pool.map(lambda span: recording.read(*span), ranges), strict=True):
            assert pa.dtype == np.float32
            np.testing.assert_array_equal(pa, PA[start:stop])


@pytest.mark.parametrize("name", KINDS)
def test_reading_and_exporting_hold_little_of_the_file(folder, name, tmp_path):
    poreloop.open(folder / name, rate_hz=20_000)  # its imports do not count
    tracemalloc.start()
    recording = poreloop.open(folder / name, rate_hz=20_000)
    write_abf(recording, tmp_path / "out.abf", 0, recording.samples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < PA.nbytes / 2


def test_each_format_imports_only_its_own_library(folder):
    (folder / "a.csv").write_text("I (pA)\n1\n2\n3\n")
    script = """
import sys, poreloop
for name in "a.f32", "a.npy", "run", "pore.edh", "a.csv":
    poreloop.open(name, rate_hz=20_000).read(0, 9)
print({"neo", "pandas", "nptdms", "scipy", "numba"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("option", "flag"), [({"rate_hz": 1e5}, "--rate"), ({"dtype": "float64"}, "--dtype"), ({"scale": 7}, "--scale")]
)
@pytest.mark.parametrize("name", ["run", "a.abf", "pore.edh"])
def test_an_option_that_the_file_contradicts_is_refused(folder, name, option, flag):
    with pytest.raises(PoreloopError, match=f"Leave {flag} out"):
        poreloop.open(folder / name, **option)


def test_content_tells_the_format_where_the_name_does_not(tmp_path):
    assert poreloop.open(abf1(tmp_path / "a.dat", np.arange(99))).samples == 99
    (tmp_path / "b.dat").write_text("t (s) I (pA)\n0 5\n0.5 6\n1 7\n")
    assert poreloop.open(tmp_path / "b.dat").read().tolist() == [5, 6, 7]
    np.savez(tmp_path / "c.npz", PA[:9])
    for path, cause in (("c.npz", "zip archive"), ("", "not a poreloop recording"), ("none.abf", "does not exist")):
        with pytest.raises(PoreloopError, match=cause):
            poreloop.open(tmp_path / path, rate_hz=1, dtype="float32")


def test_arrays():
    values = pore()
    array_recording(values, 1e5).read()[:] = 0
    np.testing.assert_array_equal(values, pore())
    assert array_recording([1, 2], 10).read().tolist() == [1, 2]
    for bad, rate_hz, cause in (([[1]], 1, "one-dimensional"), ([1], 0, "sample rate"), ([1, np.nan], 1, "NaN")):
        with pytest.raises(PoreloopError, match=cause):
            array_recording(bad, rate_hz).read()


@pytest.mark.parametrize("name", ["", "a.csv"])
def test_a_gzipped_file_is_named_for_what_it_is(tmp_path, name):
    with (path := tmp_path / "a.csv.gz").open("wb") as file, gzip.GzipFile(name, "wb", fileobj=file) as packed:
        packed.write(b"1.5\n" * 100)
    with pytest.raises(PoreloopError, match="compressed with gzip"):
        poreloop.open(path)


@pytest.mark.parametrize(
    ("head", "name"), [(b"\x8bPOD\r\n\x1a\n", "POD5"), (b"BLOW5\1", "SLOW5"), (b"RIFF\0\0\0\0WAVE", "WAV")]
)
def test_a_known_format_is_refused_by_name_whatever_the_options(tmp_path, head, name):
    (path := tmp_path / "a.bin").write_bytes(head + PA[:9000].astype("i2").tobytes())
    with pytest.raises(PoreloopError, match=f"is a {name} file"):
        poreloop.open(path, rate_hz=4000, dtype="int16", scale=1)


def test_an_installed_reader_is_loaded_only_for_its_own_files(tmp_path, monkeypatch, request):
    (info := tmp_path / "lab-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lab\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[poreloop.readers]\nxyz = lab_reader:read\nbad = lab_gone:read\n")
    (tmp_path / "lab_reader.py").write_text(
        "from poreloop.recordings.contents import Channel, Contents\n"
        "def read(path, options):\n"
        "    if path.read_text()[0] == 'x':\n"
        "        return Contents(path, 'xyz', [Channel.of('I', 'nA', 1000, [float(path.read_text()[1:])])])\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    signatures._plugin_names.cache_clear()
    request.addfinalizer(signatures._plugin_names.cache_clear)
    for name, text in {"a.XYZ": "x2", "b.xyz": "I (pA)\n7\n", "c.xyz": "xx", "d.bad": "1"}.items():
        (tmp_path / name).write_text(text)
    assert [poreloop.open(tmp_path / name, rate_hz=1000).read()[0] for name in ("a.XYZ", "b.xyz")] == [2000, 7]
    for name, cause in (("c.xyz", r"lab_reader.py, line 4: ValueError"), ("d.bad", "Cannot load lab_gone")):
        with pytest.raises(PoreloopError, match=cause):
            poreloop.open(tmp_path / name)
