import json
import math
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings.makers import pore

import poreloop
from poreloop import PoreloopError
from poreloop.recordings.native import journal
from poreloop.recordings.native.folder import RecordingWriter
from poreloop.records import (
    Action,
    Alarm,
    Blank,
    Capture,
    Decision,
    Event,
    GainChange,
    Gap,
    Jump,
    Note,
    Scaling,
    Source,
    VoltageChange,
)

VERSION_1 = Path(__file__).parent / "version_1"  # written by release 0.1.0; never write it again
SOURCE = Source(250_000.0, "int16", Scaling((1.0, 0.5), (-32768.0, 32767.0)), 120.0, 10_000.0)
RAW = np.arange(-50, 50, dtype=np.int16)
PA = np.where(np.arange(100) < 60, 1 + RAW / 2, RAW * 2)
ENTRIES = [
    Capture(10, 120.0, 2.5),
    Decision(20, 10, "eject", "not kept", "9TA", 0.75),
    Action(22, 10, "eject", "", 1, 0.5),
    VoltageChange(22, -120.0, 1, True),
    Event(10, 22, 120.0, 2.5, 0.25, 120.0, "ejected"),
    VoltageChange(30, 120.0),
    Note(35, 'added 5 µl\nof "DNA"'),
    Gap(40, 1000, "overflow"),
    Jump(45, 99_000),
    Blank(50, 3),
    GainChange(60, Scaling((0.0, 2.0))),
    Alarm(100, "disk", "The disk is full."),
]
MARKS = [entry for entry in ENTRIES if isinstance(entry, (VoltageChange, Gap, Blank, GainChange))]


@pytest.fixture
def run(tmp_path):
    with RecordingWriter(tmp_path / "run", SOURCE, {"user": {"salt": "1 M KCl"}}) as writer:
        writer.write(RAW[:37], ENTRIES[:7])
        writer.write(RAW[37:], ENTRIES[7:])
    return tmp_path / "run"


@pytest.mark.parametrize("part", ["", "signal.bin", "manifest.json", "journal.jsonl"])
def test_this_release_and_version_1_read_back(run, part):
    for folder in (run, VERSION_1):
        recording = poreloop.open(folder / part)
        assert (recording.path, recording.source, recording.notes) == (folder, SOURCE, [])
        assert (recording.marks, list(recording.journal())) == (MARKS, ENTRIES)
        assert recording.metadata == {"user": {"salt": "1 M KCl"}}
        np.testing.assert_array_equal(recording.read(), PA)
        np.testing.assert_array_equal(np.concatenate([block.pa for block in recording.blocks(7)]), PA)


def test_the_reader_in_the_manual_works(monkeypatch, run):
    manual = (Path(__file__).parents[2] / "docs/specs/recording.md").read_text(encoding="utf-8")
    monkeypatch.chdir(run.parent)
    example = {}
    exec(manual.partition("## A reader")[2].split("```")[1].removeprefix("python"), example)
    np.testing.assert_array_equal(example["read_run"]("run"), PA)


def test_a_run_opens_with_the_source_and_marks_that_the_live_detector_had(tmp_path):
    with RecordingWriter(tmp_path, Source(1000.0, "int16", bias_mv=0.0), {}) as writer:
        writer.write(RAW, [VoltageChange(0, 120.0)])
    recording = poreloop.open(tmp_path)
    assert (recording.source.bias_mv, recording.marks, recording.first_bias_mv) == (0, [VoltageChange(0, 120.0)], 120)


def test_a_blanked_reset_is_no_event_offline_as_it_was_none_live(tmp_path):
    pa = pore(21_000)
    pa[11_000:11_040] = 100  # the last good sample was a low one
    for name, marks, events in (("flagged", [Blank(11_000, 40)], 10), ("bare", [], 11)):
        with RecordingWriter(tmp_path / name, Source(100_000.0), {}) as writer:
            writer.write(pa, marks)
        assert len(poreloop.detect(tmp_path / name)) == events


def test_nothing_is_overwritten(run, tmp_path):
    (tmp_path / "file").write_text("mine")
    for taken in (run, tmp_path, tmp_path / "file"):
        with pytest.raises(PoreloopError, match="already exists"):
            RecordingWriter(taken, SOURCE, {})
    assert poreloop.open(run).samples == 100


def test_an_empty_folder_may_be_used_and_opens_while_it_is_written(tmp_path):
    (tmp_path / "desktop.ini").touch()
    with RecordingWriter(tmp_path, SOURCE, {}) as writer:
        assert poreloop.open(tmp_path).read().size == 0
        writer.write(RAW, MARKS)
        assert (writer.samples, writer.synced) == (100, 0)
        recording = poreloop.open(tmp_path)
        writer.write(RAW, [VoltageChange(150, 0.0)])
        writer.sync()
        assert writer.synced == 200
    writer.close()
    assert (recording.samples, list(recording.journal())) == (100, MARKS)


def test_a_cut_at_any_byte_opens_up_to_the_last_whole_sample_and_line(run):
    signal, lines = (run / "signal.bin").read_bytes(), (run / "journal.jsonl").read_bytes()
    for size in range(len(signal)):
        (run / "signal.bin").write_bytes(signal[:size])
        recording = poreloop.open(run)
        np.testing.assert_array_equal(recording.read(), PA[: size // 2])
        assert recording.marks == [mark for mark in MARKS if mark.sample < size // 2]
        assert all(entry.stop <= size // 2 for entry in recording.journal() if isinstance(entry, Event))
        assert ENTRIES[-1] in recording.journal()
    (run / "signal.bin").write_bytes(signal)
    for size in range(0, len(lines), 7):
        (run / "journal.jsonl").write_bytes(lines[:size] + bytes(size % 2 * 500))
        assert list(poreloop.open(run).journal()) == ENTRIES[: lines[:size].count(b"\n")]


def test_a_kill_right_after_the_manifest(run):
    (run / "signal.bin").unlink()
    with pytest.raises(PoreloopError, match=r"signal\.bin"):
        poreloop.open(run)
    (run / "journal.jsonl").write_bytes(b"")
    assert poreloop.open(run).samples == 0
    (run / "journal.jsonl").unlink()
    assert list(poreloop.open(run).journal()) == []


_FILL_THE_DISK = """
import resource, signal, sys
import numpy as np
from poreloop.recordings.native.folder import RecordingWriter
from poreloop.records import Note, Source
writer = RecordingWriter(sys.argv[1], Source(1000.0, "int16"), {})
def write():
    writer.write(np.arange(writer.samples, writer.samples + 100, dtype="int16"), [Note(writer.samples, sys.argv[2])])
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
most = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
resource.setrlimit(resource.RLIMIT_FSIZE, (1111, most))
try:
    while True:
        write()
except OSError:
    resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
    print(writer.samples)
write()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize(("note", "written"), [("short", 500), ("long" * 100, 200)])
def test_a_write_that_fails_half_way_can_be_made_again(tmp_path, note, written):
    assert int(subprocess.check_output([sys.executable, "-c", _FILL_THE_DISK, tmp_path, note])) == written
    recording = poreloop.open(tmp_path)
    np.testing.assert_array_equal(recording.read(), np.arange(written + 100))
    assert list(recording.journal()) == [Note(sample, note) for sample in range(0, written + 100, 100)]


def test_numpy_numbers_and_nan_survive(tmp_path):
    with RecordingWriter(tmp_path, Source(1000.0), {}) as writer:
        writer.write(np.ones(9, np.float32), [Event(np.int64(1), 5, np.float32(2), math.nan, 0.5, None, "clog")])
    (event,) = poreloop.open(tmp_path).journal()
    assert (event.sample, event.open_pa, math.isnan(event.noise_pa), event.bias_mv) == (1, 2, True, None)


def test_a_journal_of_many_batches_that_another_program_saved(run, monkeypatch):
    lines = [json.dumps(json.loads(line)) for line in (run / "journal.jsonl").read_bytes().splitlines()]
    (run / "journal.jsonl").write_bytes("\r\n\r\n".join(["\ufeff" + lines[0], *lines[1:], ""]).encode())
    monkeypatch.setattr(journal, "MAX_LINE_BYTES", 300)
    assert (poreloop.open(run).marks, list(poreloop.open(run).journal())) == (MARKS, ENTRIES)
    (run / "journal.jsonl").write_text("\n".join([*lines[:9], '{"kind":"voltage","sample":"x"}', *lines[9:]]))
    with pytest.raises(PoreloopError, match=r"journal.jsonl, line 10, is damaged"):
        poreloop.open(run)
    (run / "journal.jsonl").write_text("x" * 301 + "\n")
    with pytest.raises(PoreloopError, match="a line of more than"):
        poreloop.open(run)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2, "dtype": 7}, "format version 2"),
        ({"format": "other"}, "not the manifest"),
        ({"rate_hz": 0}, "cannot be a sample rate"),
        ({"scaling": {"coefficients": [1]}}, "2 to 8"),
        ({"scaling": {"coefficients": [0, 1, 1e30]}}, "finite currents"),
        ({"scaling": {"coefficients": [0, 1], "rails": [-1e300, 5]}}, "finite currents"),
        ({"bias_mv": 1e300}, "cannot be a bias"),
        ({"metadata": {"x": "y" * 5_000_000}}, "larger than"),
    ],
)
def test_a_bad_manifest_is_named(run, change, cause):
    (run / "manifest.json").write_text(json.dumps(json.loads((run / "manifest.json").read_text()) | change))
    with pytest.raises(PoreloopError, match=cause):
        poreloop.open(run)


@pytest.mark.parametrize("filter_hz", [0, -1, 1e-300, 1e300])
def test_an_impossible_filter_is_unknown(tmp_path, filter_hz):
    RecordingWriter(tmp_path, Source(1000.0, filter_hz=filter_hz), {}).close()
    assert poreloop.open(tmp_path).source.filter_hz is None


@pytest.mark.parametrize(
    "number", [-(2**63), -1, 2**63, 10**400], ids=["least", "negative", "past int64", "past float"]
)
def test_every_count_in_a_journal_has_a_range(run, number):
    entries = [json.loads(line) for line in (run / "journal.jsonl").read_bytes().splitlines()]
    for at, entry in enumerate(entries):
        for name in (name for name, value in entry.items() if type(value) is int):
            changed = [*entries[:at], entry | {name: number}, *entries[at + 1 :]]
            (run / "journal.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in changed))
            with pytest.raises(PoreloopError, match=f"line {at + 1}, is damaged"):
                list(poreloop.open(run).journal())


@pytest.mark.parametrize(
    "entry",
    [VoltageChange(5, 1e300), Event(9, 8, 1.0, 1.0, 0.5, None, "clog"), Decision(9, 5, "keep", "", "a", 1e308)],
    ids=["voltage", "event", "decision"],
)
def test_impossible_values_in_a_journal(run, entry):
    (run / "journal.jsonl").write_bytes(journal.encode_entries([entry]))
    with pytest.raises(PoreloopError, match="line 1, is damaged"):
        list(poreloop.open(run).journal())


@pytest.mark.parametrize("hole", [1, 50, 1000])
def test_damage_never_hides_a_mark(run, monkeypatch, hole):
    monkeypatch.setattr(journal, "MAX_LINE_BYTES", 300)
    before, after = (journal.encode_entries(entries) for entries in ([ENTRIES[0]] * 9, MARKS[:2]))
    for joined in (before[:-9] + after, before[:-1] + bytes(hole) + after[9:]):
        (run / "journal.jsonl").write_bytes(joined)
        with pytest.raises(PoreloopError, match="line 9, is damaged"):
            poreloop.open(run)


_JUNK = st.binary(max_size=6) | st.sampled_from([b"-", b"null", b"9" * 30, b"e30", b"[" * 5000, b"\n", b'"', b"0,"])


@given(st.sampled_from(["manifest.json", "journal.jsonl"]), st.integers(0, 1000), st.integers(0, 4), _JUNK)
def test_damage_opens_or_is_refused_by_name(tmp_path, name, at, cut, junk):
    shutil.copytree(VERSION_1, tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    content = (tmp_path / name).read_bytes()
    at %= len(content)
    (tmp_path / name).write_bytes(content[:at] + junk + content[at + cut :])
    with suppress(PoreloopError):
        recording = poreloop.open(tmp_path)
        assert np.isfinite(recording.read()).sum() == recording.samples
        assert len(list(recording.journal())) <= len(ENTRIES)
