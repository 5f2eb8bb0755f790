import json
import struct
from contextlib import suppress

import numpy as np
import pyabf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings.makers import EPISODIC, VARIABLE, abf1, gaps, pore, voltages

import poreloop
from poreloop import PoreloopError
from poreloop.recordings.abf.export import write_abf
from poreloop.recordings.formats import array_recording, contents_of, pores_in
from poreloop.recordings.recording import ReadOptions

COUNTS = np.random.default_rng(0).integers(-2000, 2000, (6400, 3))


def test_real_files_agree_with_pyabf(data):
    expected = json.loads((data / "abf/expected.json").read_text())
    assert len(expected) == 34
    for name, known in expected.items():
        contents = contents_of(data / "abf" / name, ReadOptions())
        first = contents.channels[0]
        values = first.scaling.to_pa(first.read_raw(0, first.samples))
        assert (len(contents.channels), contents.sweeps) == (known["channels"], known["sweeps"]), name
        assert (first.samples, int(first.rate_hz)) == (known["samples"], known["rate_hz"]), name
        assert [channel.unit or "?" for channel in contents.channels] == known["units"], name
        assert values[:5] == pytest.approx(known["first5"], rel=1e-5), name
        assert values.mean(dtype=float) == pytest.approx(known["mean"], rel=1e-4, abs=1e-6), name


def test_the_protein_recording_has_the_steps_of_its_protocol(data):
    recording = poreloop.open(data / "nanotrace/test_protein.abf")
    steps = [(1992, 180), (24492, -100), (124492, 0)]
    assert voltages(recording) == [(127_500 * sweep + at, mv) for sweep in range(101) for at, mv in steps]
    assert gaps(recording) == []
    assert (recording.source.bias_mv, recording.source.filter_hz) == (0, 10_000)
    pa = recording.read()
    assert (pa.min(), pa.max()) == recording.source.scaling.rails_pa


@pytest.mark.parametrize(
    ("name", "channel"),
    [
        ("171116sh_0014", 0),
        ("18702001-pulseTrain", 1),
        ("2018_12_15_0000", 2),
        ("DM1_0000", 0),
        ("pclamp11_4ch", 3),
        ("model_vc_ramp", 0),
        ("18702001-ramp", 1),
    ],
)
def test_protocols_agree_with_pyabf(data, name, channel):
    recording = poreloop.open(data / f"abf/{name}.abf", channel=channel)
    mv = np.empty(recording.samples)
    for sample, level, slope in recording.voltage_stretches():
        mv[sample:] = level + slope * np.arange(len(mv) - sample)
    peer = pyabf.ABF(data / f"abf/{name}.abf")
    command = np.concatenate([peer.setSweep(sweep, channel) or peer.sweepC for sweep in peer.sweepList])
    np.testing.assert_allclose(mv, command, atol=1e-9)


def test_both_versions_of_one_file_have_the_same_protocol(data):
    for channel in (0, 1):
        old, new = (poreloop.open(data / f"abf/pclamp11_4ch{v}.abf", channel=channel) for v in ("_abf1", ""))
        assert voltages(old) == voltages(new) != []


def test_a_real_recorded_voltage_steps_where_the_protocol_does(data):
    recording = poreloop.open(data / "abf/2015_09_10_0001.abf")
    commanded = [9600 * sweep + at for sweep in range(13) for at in (750, 950)]
    np.testing.assert_allclose([sample for sample, _ in voltages(recording)], commanded, atol=2)
    np.testing.assert_allclose([mv for _, mv in voltages(recording)], [-60, -80] * 13, atol=0.3)
    assert gaps(recording) == [(9600 * sweep, 0) for sweep in range(1, 13)]


def test_several_channels_keep_the_rate_and_their_own_scales(tmp_path):
    path = abf1(tmp_path / "a.abf", COUNTS, units=("degC", "nA", "µA"), steps=(1, 0.5, 0.001), offsets=(0, 3, 0))
    recording = poreloop.open(path)
    assert (recording.rate_hz, recording.samples, recording.channels) == (50_000, 6400, 3)
    np.testing.assert_allclose(recording.read(), pyabf.ABF(path).data[1] * 1e3, rtol=1e-6)
    assert "'IN 1' (nA)" in recording.notes[0]
    for wanted in (2, "2", "in 2"):
        np.testing.assert_allclose(poreloop.open(path, channel=wanted).read(5, 99), COUNTS[5:99, 2] * 1e3, rtol=1e-6)
    with pytest.raises(PoreloopError, match="no current in channel 'IN 0'"):
        poreloop.open(path, channel=0)
    with pytest.raises(PoreloopError, match="no channel 3"):
        poreloop.open(path, channel=3)


def test_sweeps_of_any_length(tmp_path):
    sweeps = {"sweeps": (1000, 333, 5067), "sweep_starts": (50, 1050, 9000)}
    recording = poreloop.open(abf1(tmp_path / "a.abf", COUNTS[:, :2], units=("pA", "K"), mode=VARIABLE, **sweeps))
    assert (recording.sweeps, gaps(recording)) == (3, [(1333, 0)])
    np.testing.assert_array_equal(recording.read(), COUNTS[:, 0] / 8)


def test_a_length_that_is_no_whole_number_of_frames(tmp_path):
    path = abf1(tmp_path / "a.abf", COUNTS, units=("pA",) * 3, patches=[(10, "i", 3 * 6400 - 1)])
    np.testing.assert_array_equal(poreloop.open(path, channel=2).read(), COUNTS[:-1, 2] / 8)


def test_floats_are_not_scaled_again(tmp_path):
    recording = poreloop.open(abf1(tmp_path / "a.abf", pore(), steps=(-0.01,), offsets=(5,)))
    np.testing.assert_array_equal(recording.read(), pore())
    assert recording.source.scaling.rails is None


def test_an_old_version_has_samples_where_later_ones_have_a_telegraph(tmp_path):
    counts = np.ones(6400, int)  # read as fields, these switch on a telegraph with a gain of 1e-40
    path = abf1(tmp_path / "a.abf", counts, version=1.3)
    np.testing.assert_array_equal(poreloop.open(path).read(), 0.125)
    abf1(path, counts, version=1.3, patches=[(262, "3h2f", 1, 0, 0, 5.0, 2000.0)])
    assert (poreloop.open(path).read(0, 1), poreloop.open(path).source.filter_hz) == (np.float32(0.025), 2000)


def test_a_truncated_file_gives_what_is_whole_and_says_so(tmp_path):
    path = abf1(tmp_path / "a.abf", COUNTS, units=("pA",) * 3, mode=EPISODIC, sweeps=[640] * 10, tags=[(5, "hello")])
    path.write_bytes(path.read_bytes()[: 6144 + 6 * 1000 + 3])
    recording = poreloop.open(path)
    np.testing.assert_array_equal(recording.read(), COUNTS[:1000, 0] / 8)
    assert recording.sweeps == 2
    assert "a.abf is truncated: it holds 1,000 of its 6,400 samples" in recording.notes[0]


def test_a_file_that_was_never_closed(tmp_path):
    recording = poreloop.open(abf1(tmp_path / "a.abf", COUNTS[:, 0], patches=[(10, "i", 0)]))
    assert recording.samples == 6400
    assert "never closed" in recording.notes[0]


@pytest.fixture(scope="module")
def both_versions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("abf")
    write_abf(array_recording(pore(500), 1e4), folder / "2.abf", 0, 500)
    abf1(folder / "1.abf", COUNTS[:640], units=("pA", "mV", "V"), mode=EPISODIC, sweeps=[320] * 2, epochs=[(3, 9, 99)])
    return [folder / "1.abf", folder / "2.abf"]


@pytest.mark.parametrize("size", [0, 3, 100, 600, 2060])
def test_a_cut_header_is_named(both_versions, tmp_path, size):
    for whole in both_versions:
        (path := tmp_path / "cut.abf").write_bytes(whole.read_bytes()[:size])
        with pytest.raises(PoreloopError, match=r"cut.abf is (truncated|empty|not an ABF file)"):
            poreloop.open(path)


@settings(max_examples=150)
@given(st.integers(0, 1), st.lists(st.tuples(st.integers(2, 130) | st.integers(2, 1400), st.binary(max_size=4))))
@pytest.mark.filterwarnings("error")
def test_a_damaged_header_opens_or_is_refused_by_name(both_versions, version, damage):
    content = bytearray(both_versions[version].read_bytes())
    for word, junk in damage:
        content[2 * word : 2 * word + len(junk)] = junk
    (path := both_versions[0].with_name("damaged.abf")).write_bytes(content)
    with suppress(PoreloopError):
        recording = poreloop.open(path)
        assert np.isfinite(recording.read()).all()
        assert all(0 <= mark.sample < recording.samples for mark in recording.marks)


@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        ((922, "f", 0), "no usable gain"),
        ((986, "f", 3e38), "not be finite"),
        ((126, "f", 5), "uneven"),
        ((122, "f", -1), "sample rate"),
    ],
)
def test_a_header_that_cannot_be_trusted(tmp_path, patch, cause):
    with pytest.raises(PoreloopError, match=cause):
        poreloop.open(abf1(tmp_path / "a.abf", COUNTS[:, 0], mode=EPISODIC, sweeps=[6400], patches=[patch]))


def test_an_invalid_date_does_no_harm(tmp_path):
    assert poreloop.open(abf1(tmp_path / "a.abf", COUNTS[:, 0], patches=[(20, "i", 20249999)])).samples == 6400


def test_epochs(tmp_path):
    epochs = [(1, 100, 1000), (0, 7, 500), (1, 55, 0), (2, -50, 200), (1, -50, 100)]
    sweeps = {"mode": EPISODIC, "sweeps": [3200] * 2, "sweep_starts": [0, 4000]}
    patches = [(2428, "f", 10), (2588, "i", 5)]
    recording = poreloop.open(
        abf1(tmp_path / "a.abf", COUNTS[:, 0], holding=20, epochs=epochs, patches=patches, **sweeps)
    )
    first, second = (
        [(50, 100), (1050, -50), (1350, 20)],
        [(3250, 110), (4255, -50), (4555, 20)],
    )
    assert (recording.source.bias_mv, voltages(recording), gaps(recording)) == (20, first + second, [(3200, 0)])
    assert recording.voltage_stretches()[2:4] == [(1050, 100, -150 / 199), (1249, -50, 0)]


def test_a_protocol_that_is_not_in_the_table_gives_no_voltage(tmp_path):
    path = tmp_path / "a.abf"
    abf1(path, COUNTS[:, 0], mode=EPISODIC, sweeps=[6400], holding=20, epochs=[(1, 9, 99)], patches=[(3360, "h", 1)])
    recording = poreloop.open(path)
    assert (recording.source.bias_mv, voltages(recording)) == (None, [])
    assert "stimulus file or list" in recording.notes[0]


def test_the_holding_level_of_a_gap_free_file_follows_its_tags(tmp_path):
    tags = [(100, "added DNA"), (2000, "Holding on 'Cmd 0' => -120 mV"), (3000, "Holding on 'Cmd 1' => 5 mV")]
    recording = poreloop.open(abf1(tmp_path / "a.abf", COUNTS[:, :2], units=("pA", "K"), holding=80, tags=tags))
    assert (recording.source.bias_mv, voltages(recording)) == (80, [(2000, -120)])
    assert poreloop.open(abf1(tmp_path / "b.abf", COUNTS[:, 0], holding=0)).source.bias_mv is None


@pytest.mark.parametrize(
    ("recorded", "expected"), [(150, [(0, 0), (100, 150), (1100, 0)]), (0, [(100, 100), (1100, 0)])]
)
def test_a_recorded_voltage_outranks_the_protocol_unless_it_is_unplugged(tmp_path, recorded, expected):
    stored = COUNTS[:, :2] * [1, 0]
    stored[100:1100, 1] = 8 * recorded
    path = abf1(tmp_path / "a.abf", stored, units=("pA", "mV"), mode=EPISODIC, sweeps=[6400], epochs=[(1, 100, 1000)])
    assert voltages(poreloop.open(path)) == expected


def test_a_trigger_in_volts_is_not_the_bias(tmp_path):
    stored = COUNTS[:, :2] * [1, 0]
    stored[100:1100, 1] = 1
    assert voltages(poreloop.open(abf1(tmp_path / "a.abf", stored, units=("pA", "V")))) == []
    named = abf1(tmp_path / "b.abf", stored, units=("pA", "V"), names=("Im", "Vcmd"))
    assert voltages(poreloop.open(named)) == [(0, 0), (100, 125), (1100, 0)]


def test_a_compressed_file_is_refused(both_versions, tmp_path):
    content = bytearray(both_versions[1].read_bytes())
    struct.pack_into("b", content, 512 + 6, 1)
    (path := tmp_path / "a.abf").write_bytes(content)
    with pytest.raises(PoreloopError, match="compressed"):
        poreloop.open(path)


@pytest.mark.parametrize(("signal_type", "pa"), [(0, 100), (1, 100 / 4 - 7)])
def test_a_conditioner_counts_only_while_it_is_connected(tmp_path, signal_type, pa):
    patches = [(1410, "h", signal_type), (1050, "f", 4), (1114, "f", 7)]
    assert poreloop.open(abf1(tmp_path / "a.abf", [800] * 9, patches=patches)).read()[0] == pa


def test_a_spare_input_labelled_amperes_is_no_pore(tmp_path):
    path = abf1(tmp_path / "a.abf", [[4, 800]] * 9, units=("A", "pA"), holding=120)
    recording = poreloop.open(path)
    assert (recording.read()[0], recording.first_bias_mv, recording.notes) == (100, 120, [])
    assert poreloop.open(path, channel=0, scale=10).read()[0] == 5
    assert "too large for a pore" in poreloop.open(path, channel=0).notes[0]


def test_comments_and_tags_are_notes(tmp_path, data):
    options = {"sweeps": [100, 100], "sweep_starts": [0, 1000], "tags": [(1050, "added DNA"), (500, "stirred")]}
    path = abf1(tmp_path / "a.abf", [8] * 200, mode=EPISODIC, patches=[(5154, "9s", b"1 M KCl")], **options)
    recording = poreloop.open(path)
    assert [(note.sample, note.text) for note in recording.remarks] == [(150, "added DNA"), (100, "stirred")]
    assert recording.notes[:2] == ["a.abf has the comment '1 M KCl'.", "a.abf, at 0.003 s: 'added DNA'"]
    assert "'+drug at 3min'" in poreloop.open(data / "abf/2018_11_16_sh_0006.abf").notes[0]


def test_a_comment_of_version_2(tmp_path, data):
    content = bytearray((data / "abf/model_vc_step.abf").read_bytes())
    content[512 + 132] = 1  # lFileCommentIndex
    (path := tmp_path / "a.abf").write_bytes(content)
    assert poreloop.open(path).metadata["comment"] == pyabf.ABF(path).abfFileComment == "Clampex"


def test_every_pore_has_the_voltage_of_its_own_output(data):
    path = data / "abf/pclamp11_4ch.abf"
    for number, each in enumerate(pores_in(path)):
        assert voltages(each.open()) == voltages(poreloop.open(path, channel=number)) != []
