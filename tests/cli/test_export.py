import neo
import numpy as np
import pandas as pd
import pyabf
import pytest
from recordings.makers import gaps, pore, voltages
from scipy.ndimage import gaussian_filter1d

import poreloop
from poreloop.recordings.abf import export as export_abf
from poreloop.recordings.cutouts import write_cutouts
from poreloop.recordings.formats import array_recording
from poreloop.recordings.native.folder import RecordingWriter
from poreloop.records import Decision, Gap, Source, VoltageChange


@pytest.mark.parametrize(
    ("open_pa", "rate_hz", "samples"),
    [(4, 800, 3), (-136, 300_000, 20_001), (2e4, 4_166_666.67, 9000), (3e7, 70_000, 999)],
)
def test_pyabf_and_neo_read_it_back_true(cli, tmp_path, open_pa, rate_hz, samples):
    pa = pore(samples, open_pa)
    pa.tofile(tmp_path / "a.f32")
    out = tmp_path / "a.abf"
    assert cli("export", tmp_path / "a.f32", "--rate", rate_hz, "--out", out).code == 0
    abf = pyabf.ABF(out)
    assert (abf.dataRate, abf.sweepUnitsY, abf.sweepCount) == (int(rate_hz), "pA", 1)
    (signal,) = neo.AxonIO(str(out)).read_block().segments[0].analogsignals
    assert float(signal.sampling_rate) == pytest.approx(rate_hz)
    for values in (abf.sweepY, signal.rescale("pA").magnitude[:, 0], poreloop.open(out).read()):
        np.testing.assert_array_equal(values, pa)
    assert poreloop.open(out).source.bias_mv is None


@pytest.fixture
def run(tmp_path):
    marks = [VoltageChange(100, 0.0), VoltageChange(300, -120.5), Gap(400, 77), VoltageChange(500, None)]
    with RecordingWriter(tmp_path / "run", Source(100_000.0, bias_mv=120.0, filter_hz=40_000.0), {}) as writer:
        writer.write(pore(59_000), [*marks, VoltageChange(600, 120.0)])
    return tmp_path / "run"


def test_a_range_keeps_its_voltage_gaps_and_filter(cli, run, tmp_path):
    out = tmp_path / "a.abf"
    assert cli("export", run, "--out", out, "--start", "2ms", "--stop", "6ms").code == 0
    recording = poreloop.open(out)
    np.testing.assert_array_equal(recording.read(), pore(59_000)[200:600])
    assert (recording.source.bias_mv, recording.source.filter_hz) == (0, 40_000)
    assert (voltages(recording), gaps(recording)) == ([(100, -120.5), (300, None)], [(200, 77)])
    assert pyabf.ABF(out).tagTimesSec == [0, 0.001, 0.002, 0.003]
    assert len(neo.AxonIO(str(out)).read_block().segments[0].events[0]) == 4


def test_cutouts_are_the_events_of_detect(cli, tmp_path):
    with RecordingWriter(run := tmp_path / "run", Source(100_000.0), {}) as writer:
        writer.write(pore(59_000), [Decision(41_900, 41_800, "keep", "", "9GC")])
    assert cli("export", run, "--out", tmp_path / "a.npz", "--start", "300ms", "--pad", "0.1ms").code == 0
    events = poreloop.detect(run).query("start_s >= 0.3")
    with np.load(tmp_path / "a.npz") as cutouts:
        assert len(events) == len(cutouts["offsets"]) - 1 == 14
        np.testing.assert_array_equal(cutouts["start_s"], events["start_s"])
        assert cutouts["label"].tolist() == [""] * 5 + ["9GC"] + [""] * 8
        cut = np.split(cutouts["samples"], cutouts["offsets"][1:-1])
    for samples, event in zip(cut, events.itertuples(), strict=True):
        start, stop = round(event.start_s * 1e5), round((event.start_s + event.dwell_s) * 1e5)
        np.testing.assert_array_equal(samples, pore(59_000)[start - 10 : stop + 10])


def test_times_keep_their_meaning_when_filtering_lowers_the_rate(cli, tmp_path):
    np.repeat(pore(59_000), 20).tofile(path := tmp_path / "a.f32")
    options = ["--rate", 2e6, "--lowpass", 1e4, "--start", "300ms", "--pad", "1ms"]
    assert cli("export", path, "--out", tmp_path / "a.npz", *options).code == 0
    with np.load(tmp_path / "a.npz") as cutouts:
        assert cutouts["rate_hz"] < 2e6
        assert cutouts["start_s"] == pytest.approx(0.318 + 0.02 * np.arange(14), abs=1e-4)
        assert cutouts["pad_before"] / cutouts["rate_hz"] == pytest.approx(0.001, rel=0.01)


def test_no_events_give_an_empty_archive(cli, run, tmp_path):
    assert cli("export", run, "--out", tmp_path / "a.npz", "--stop", "1ms").code == 0
    with np.load(tmp_path / "a.npz") as cutouts:
        assert (cutouts["samples"].size, cutouts["offsets"].tolist()) == (0, [0])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--out", "b.wav"], "in .abf"),
        (["--out", "b.abf", "--start", "9s"], "lasts 0.59 s"),
        (["--out", "b.abf", "--start", "5"], "not a time"),
        (["--out", "b.abf", "--pad", "1ms"], "for cut-outs"),
        (["--out", "b.abf"], "at most 1,000 samples"),
    ],
)
def test_refusals(cli, run, monkeypatch, arguments, cause):
    monkeypatch.chdir(run.parent)
    monkeypatch.setattr(export_abf, "MAX_SAMPLES", 1000)
    result = cli("export", run, *arguments)
    assert (result.code, cause in result.err, list(run.parent.iterdir())) == (1, True, [run])


def test_an_input_is_never_replaced_and_a_failure_leaves_nothing(cli, tmp_path):
    np.append(pore(200_000), np.float32("inf")).tofile(raw := tmp_path / "a.f32")
    out = tmp_path / "a.abf"
    assert "infinite" in cli("export", raw, "--rate", 1e5, "--out", out).err
    assert list(tmp_path.iterdir()) == [raw]
    cli("export", raw, "--rate", 1e5, "--out", out, "--stop", "1s")
    assert "would be overwritten" in cli("export", out, "--out", out).err


def test_a_range_as_csv_is_the_same_recording(cli, run, tmp_path):
    out = tmp_path / "a.csv"
    assert cli("export", run, "--out", out, "--start", "2ms", "--stop", "30ms").code == 0
    table = pd.read_csv(out)
    np.testing.assert_allclose(table["time_s"], np.arange(200, 3000) / 1e5, rtol=1e-12)
    np.testing.assert_array_equal(table["voltage_mv"][[0, 100, 300, 400]], [0, -120.5, np.nan, 120])
    recording = poreloop.open(out)
    np.testing.assert_array_equal(recording.read(), pore(59_000)[200:3000])
    assert (recording.rate_hz, voltages(recording)[-1][1]) == (100_000, 120)


def test_a_ramp_is_a_line_in_csv_and_unknown_in_abf(tmp_path):
    marks = [VoltageChange(10, 200.0, ramp_samples=100), VoltageChange(60, 50.0, ramp_samples=10)]
    with RecordingWriter(run := tmp_path / "run", Source(1000.0, bias_mv=100.0), {}) as writer:
        writer.write(pore(200), marks)
    assert [poreloop.export(run, tmp_path / name) for name in ("a.csv", "a.abf")] == [200, 200]
    assert pd.read_csv(tmp_path / "a.csv")["voltage_mv"][[10, 35, 60, 65, 70, 150]].tolist() == [
        100,
        125,
        150,
        100,
        50,
        50,
    ]
    assert voltages(poreloop.open(tmp_path / "a.abf")) == [(10, None), (70, 50)]


@pytest.mark.parametrize("name", ["a.abf", "a.csv"])
def test_the_filtered_trace_is_scipys(cli, tmp_path, name):
    pore().tofile(raw := tmp_path / "a.f32")
    assert cli("export", raw, "--rate", 1e5, "--lowpass", 5000, "--out", tmp_path / name).code == 0
    expected = gaussian_filter1d(pore().astype(float), np.sqrt(np.log(2)) / (2 * np.pi) * 1e5 / 5000)
    np.testing.assert_allclose(poreloop.open(tmp_path / name).read(), expected, atol=0.02)


def test_cutouts_of_any_lengths_and_distances(tmp_path):
    rng, pa = np.random.default_rng(0), np.arange(900_000, dtype="f4")
    starts = np.sort(rng.integers(0, 700_000, 200))
    stops = starts + rng.choice([0, 5, 900, 100_000, 140_000], 200, p=[0.1, 0.6, 0.2, 0.08, 0.02])
    write_cutouts(array_recording(pa, 1e5), tmp_path / "a.npz", starts, stops, {})
    with np.load(tmp_path / "a.npz") as cutouts:
        np.testing.assert_array_equal(cutouts["samples"], np.concatenate(list(map(np.arange, starts, stops))))
