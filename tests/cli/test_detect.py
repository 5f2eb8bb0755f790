import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from analysis.pulses import staircases, trace

import poreloop

RATE = ("--rate", 250_000)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("a.f32", "b.f32")):
        trace(staircases(10 + seed, seed=seed), seed=seed).pa.tofile(name)
    return ["a.f32", "b.f32"]


@pytest.mark.parametrize(("suffix", "read"), [("csv", pd.read_csv), ("parquet", pd.read_parquet)])
def test_the_tables_are_those_of_python(cli, files, suffix, read):
    assert cli("detect", "*.f32", *RATE, "--out", f"e.{suffix}", "--levels", f"l.{suffix}").code == 0
    (first, first_levels), (second, second_levels) = (poreloop.detect(name, 250e3, levels=True) for name in files)
    second_levels["event"] += len(first)
    pd.testing.assert_frame_equal(read(f"e.{suffix}"), pd.concat([first, second], ignore_index=True))
    pd.testing.assert_frame_equal(read(f"l.{suffix}"), pd.concat([first_levels, second_levels], ignore_index=True))


def test_bad_files_are_reported_and_the_rest_are_written(cli, files, tmp_path):
    (tmp_path / "junk.abf").write_bytes(b"junk")
    np.append(np.fromfile("a.f32", "f4"), np.float32("inf")).tofile("inf.f32")
    result = cli("detect", "junk.abf", "a.f32", "inf.f32", "absent.f32", "b.f32", *RATE, "--out", "e.csv")
    assert result.code != 0
    assert all(word in result.err for word in ("junk.abf", "inf.f32", "absent.f32", "3 of 5"))
    assert pd.read_csv("e.csv")["file"].value_counts().to_dict() == {"a.f32": 10, "b.f32": 11}


def test_a_recordings_notes_are_passed_on(cli, files, tmp_path):
    with (tmp_path / "a.f32").open("ab") as file:
        file.write(b"\0")
    for some in (files[:1], files):
        assert "a.f32 is truncated" in cli("detect", *some, *RATE, "--out", "e.csv").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--out e.csv", "at least one"),
        ("absent.f32 --out e.csv", "absent.f32 does not exist"),
        ("absent.f32 gone.f32 --out e.csv", "nothing was written"),
        ("a.f32 --out a.f32", "one of the inputs"),
        ("a.f32 --out e.csv --levels a.f32", "one of the inputs"),
        ("a.f32 --out e.csv --levels ./e.csv", "of its own"),
        ("a.f32 --out nowhere/e.csv", "does not exist"),
        ("a.f32 --out e.csv --journal", "no journal"),
        ("a.f32 --out e.csv --journal --lowpass 1000", "leave out"),
        ("a.f32 b.f32 --out e.csv --min-depth 30", "min_depth"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(cli, files, tmp_path, arguments, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = cli("detect", *arguments.split(), *RATE)
    assert result.code != 0
    assert result.err.count(message) == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_csv_table_needs_no_slow_import(files):
    script = (
        "import sys; from poreloop.cli import main\n"
        "try: main('detect a.f32 --rate 250000 --out e.csv --levels l.csv'.split())\n"
        "finally: print(*{'pandas', 'matplotlib', 'scipy.signal', 'sklearn', 'joblib'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""
