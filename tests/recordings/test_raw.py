import zlib

import numpy as np
import pytest
from recordings.makers import pore

import poreloop
from poreloop import PoreloopError
from poreloop.records import Blank, Gap

FLOATS, INTEGERS = ["float32", "float64", ">f4", ">f8"], ["int16", "int32", ">i2"]


def stored(dtype, level):
    values = pore(open_pa=level)
    return (values if dtype in FLOATS else np.round(values * 100)).astype(dtype)


@pytest.mark.parametrize("level", [4, -136, 180])
@pytest.mark.parametrize("true", FLOATS + INTEGERS)
def test_only_the_true_sample_type_opens(tmp_path, true, level):
    stored(true, level).tofile(path := tmp_path / "trace.bin")
    np.testing.assert_array_equal(
        poreloop.open(path, rate_hz=1e5, dtype=true, scale=2).read(), stored(true, level) * 2.0
    )
    for wrong in {*FLOATS, *INTEGERS} - {true}:
        with pytest.raises(PoreloopError, match=f"does not hold {wrong} samples.*--dtype {true}"):
            poreloop.open(path, rate_hz=1e5, dtype=wrong, scale=2)


def test_real_files(data):
    peg = poreloop.open(data / "mosaic/peg_500khz.f32", rate_hz=500_000)
    doubles = poreloop.open(data / "mosaic/SingleChan-0001_1.bin", rate_hz=500_000, dtype="float64")
    text = poreloop.open(data / "mosaic/SingleChan-0001_1.csv", rate_hz=500_000)
    assert (peg.samples, doubles.samples, text.samples) == (499_999, 100_000, 100_000)
    for recording in (peg, doubles, text):
        assert recording.read(0, 3) == pytest.approx([131.4628, 129.2681, 136.7263])
        assert recording.read(0, 100_000).mean(dtype=float) == pytest.approx(134.3210)
    for wrong in ("int16", "int32", "float64", "uint8"):
        with pytest.raises(PoreloopError, match="--dtype float32"):
            poreloop.open(peg.path, rate_hz=500_000, dtype=wrong, scale=1)


@pytest.mark.parametrize(
    "values",
    [
        np.zeros(5000, "f4"),
        np.full(5000, 120, "f4"),
        np.full(5000, 120, "f8"),
        np.full(5000, 1200, "i2"),
        np.arange(5000, dtype="f4"),
        np.arange(5000, dtype="i2"),
        np.arange(5000, dtype="i4") // 400,
        np.float32([1, 2, 3]),
        np.round(pore()),
        np.concatenate([np.zeros(900_000, "f4"), pore()]),
        pore() * np.float32(1e-12),
        np.random.default_rng(0).integers(-32768, 32768, 5000).astype("i2"),
        np.random.default_rng(0).normal(0, 3, 5000).astype("i2"),
        np.random.default_rng(0).normal(32768, 300, 5000).astype("u2"),
        np.random.default_rng(0).normal(0, 30, 5000).astype("f4"),
    ],
)
def test_unusual_but_true_signals_open(tmp_path, values):
    values.tofile(path := tmp_path / "trace.bin")
    np.testing.assert_array_equal(poreloop.open(path, rate_hz=1e5, dtype=values.dtype.name, scale=1).read(), values)


def test_a_wrong_sign_and_interleaved_channels(tmp_path):
    np.round(pore() - 110).astype("i2").tofile(path := tmp_path / "trace.bin")
    with pytest.raises(PoreloopError, match="sign is wrong"):
        poreloop.open(path, rate_hz=1e5, dtype="uint16", scale=1)
    np.column_stack([pore(), np.full(20_000, -100, "f4")]).tofile(path)
    with pytest.raises(PoreloopError, match="not of one signal"):
        poreloop.open(path, rate_hz=1e5, dtype="float32")


@pytest.mark.parametrize(
    ("name", "values", "options", "cause"),
    [
        ("a.f32", pore(), {}, "give --rate"),
        ("a.f32", pore(), {"rate_hz": -1}, "cannot be a sample rate"),
        ("a.f32", pore(), {"rate_hz": 1e5, "scale": 0}, "--scale"),
        ("a.f32", pore() * np.float32(1e-12), {"rate_hz": 1e5}, "too small for pA"),
        ("a.f32", pore() * np.float32(1e-3), {"rate_hz": 1e5}, "too small for pA"),
        ("a.bin", pore(), {"rate_hz": 1e5}, "give --dtype. Its bytes would fit --dtype float32"),
        ("a.bin", pore(), {"rate_hz": 1e5, "dtype": "flaot"}, "not a sample type"),
        ("a.i16", pore().astype("i2"), {"rate_hz": 1e5}, "give --scale"),
        ("a.f32", pore(0), {"rate_hz": 1e5}, "is empty"),
    ],
)
def test_what_is_missing_is_named(tmp_path, name, values, options, cause):
    values.tofile(tmp_path / name)
    with pytest.raises(PoreloopError, match=cause):
        poreloop.open(tmp_path / name, **options)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinite")])
def test_nan_is_reported_where_it_lies(tmp_path, value, word):
    values = pore()
    values[5000:12_000] = value
    values.tofile(path := tmp_path / "a.f32")
    with pytest.raises(PoreloopError, match=rf"a.f32: sample 5,000 \(0.05 s\) is {word}"):
        poreloop.open(path, rate_hz=1e5).read(10)


@pytest.mark.parametrize(("name", "samples"), [("a.f32", 200_000), ("a.f32", 3_000_000), ("a.npy", 3_000_000)])
def test_a_few_nans_become_gaps(tmp_path, name, samples):
    pa = np.random.default_rng(0).normal(120, 2, samples).astype("f4")
    late = samples - 60_000
    for start in (50_000, late - 10_000, late + 10_000):
        pa[start : start + 500] -= 70
    pa[: 3 * (name == "a.f32")] = pa[late : late + 40] = pa[-7:] = np.nan
    pa.tofile(tmp_path / name) if name == "a.f32" else np.save(tmp_path / name, pa.astype("f8"))
    events = poreloop.detect(tmp_path / name, 1e5)
    assert (events["start_s"] * 1e5).round().tolist() == [50_000, late - 10_000, late + 10_000]
    assert events["since_last_s"].isna().tolist() == [True, False, True]
    assert [note for note in events.attrs["notes"] if f"{np.isnan(pa).sum()} sample(s) are NaN" in note]
    recording = poreloop.open(tmp_path / name, rate_hz=1e5)
    assert list(recording.marks)[-4:-2] == [Gap(late, 40, "NaN"), Blank(late, 40)]
    np.testing.assert_array_equal(recording.read(late + 10, late + 20), pa[late + 40])
    np.testing.assert_array_equal(recording.read()[~np.isnan(pa)], pa[~np.isnan(pa)])


def test_a_truncated_file(tmp_path):
    (path := tmp_path / "a.f32").write_bytes(pore().tobytes()[:-1])
    recording = poreloop.open(path, rate_hz=1e5)
    np.testing.assert_array_equal(recording.read(), pore()[:-1])
    assert "truncated" in recording.notes[0]
    path.write_bytes(b"")
    with pytest.raises(PoreloopError, match="become shorter"):
        recording.read()


@pytest.mark.parametrize("channels", [2, 3, 5, 17])
@pytest.mark.parametrize("true", ["float32", "int16", ">i2"])
def test_the_advice_for_interleaved_channels_is_right(tmp_path, true, channels):
    columns = [pore(open_pa=60 + 25 * (7 * seed % 5) + seed, seed=seed) for seed in range(channels)]
    table = np.round(np.column_stack(columns) * 10).astype(true)
    table.tofile(path := tmp_path / "trace.bin")
    for dtype in (None, true, "int32"):
        with pytest.raises(PoreloopError, match=f"would fit --dtype {true} --interleaved {channels},"):
            poreloop.open(path, rate_hz=1e5, dtype=dtype, scale=1)
    recording = poreloop.open(path, rate_hz=1e5, dtype=true, scale=1, interleaved=channels, channel=1)
    np.testing.assert_array_equal(recording.read(), table[:, 1])


@pytest.mark.parametrize("header", [b"Acquired by the bench's own program, v2\r\n", np.arange(1, 9).tobytes()])
def test_a_header_is_never_read_as_samples(tmp_path, header):
    (path := tmp_path / "a.f32").write_bytes(header + pore().tobytes())
    with pytest.raises(PoreloopError, match="--header-bytes"):
        poreloop.open(path, rate_hz=1e5)
    np.testing.assert_array_equal(poreloop.open(path, rate_hz=1e5, header_bytes=len(header)).read(), pore())


def test_compressed_bytes_get_no_advice(tmp_path):
    (path := tmp_path / "a.bin").write_bytes(zlib.compress(pore(200_000).tobytes()))
    with pytest.raises(PoreloopError, match=r"give --dtype\.$"):
        poreloop.open(path, rate_hz=1e5)
