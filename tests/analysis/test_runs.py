import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import poreloop
from poreloop import PoreloopError
from poreloop.analysis.tables import runs
from poreloop.analysis.tables.runs import run_table, write_run_table
from poreloop.recordings.formats import array_recording
from poreloop.recordings.native.folder import RecordingWriter
from poreloop.records import Action, Annotation, Capture, Decision, Event, Gap, Source, VoltageChange


def run_of(folder, entries):
    with RecordingWriter(folder, Source(1000.0, bias_mv=120.0), {}) as writer:
        writer.write(np.full(1000, 30, np.float32), entries)
    return poreloop.open(folder)


def capture(start, *between, end="natural"):
    return [Capture(start, 120.0, 2.0), *between, Event(start, start + 50, 120.0, 2.0, 0.3, 120.0, end)]


def test_calls_decisions_and_actions_find_their_events(tmp_path):
    entries = [
        *capture(0),
        *capture(100, Decision(110, 100, "look", "doubtful", "A", 0.6), Decision(120, 100, "eject", "rule", "B", 0.9)),
        Action(151, 100, "eject"),
        Action(170, 100, "retry", "still blocked"),
        *capture(200, Decision(210, 200, "keep", "rule", "A", 0.9), Decision(240, 200, "release", "held")),
        Action(245, 200, "release"),
        *capture(300, Decision(310, 300, "eject", "rule", "B", 0.8), Action(311, 300, "none", "dry run")),
        *capture(400, Decision(410, 400, "eject", "rule", "B", 0.8, True), Action(411, 400, "none", "control")),
        Decision(440, 400, "release", "held", control=True),
        Action(441, 400, "release"),
        *capture(500, Decision(510, 500, "keep", "rule", "A", 0.9), end="withdrawn"),
        Action(600, None, "manual"),
    ]
    table = run_table(run_of(tmp_path, entries))
    columns = ["label", "confidence", "decided_s", "final_label", "decision", "action", "reason", "control"]
    assert table[columns].astype(object).fillna("").to_numpy().tolist() == [
        ["", "", "", "", "", "none", "", False],
        ["A", 0.6, 0.01, "B", "eject", "eject", "", False],
        ["A", 0.9, 0.01, "A", "keep", "release", "", False],
        ["B", 0.8, 0.01, "B", "eject", "none", "dry run", False],
        ["B", 0.8, 0.01, "B", "eject", "release", "control", True],
    ]


def test_a_capture_left_open_by_a_kill_is_a_truncated_row(tmp_path):
    table = run_table(run_of(tmp_path, [*capture(0), VoltageChange(100, 150.0), Capture(900, 150.0, 2.0)]))
    columns = ["start_s", "dwell_s", "bias_mv", "residual", "end"]
    assert table[columns].iloc[-1].tolist() == [0.9, 0.1, 150.0, 0.2, "truncated"]


def test_a_capture_whose_event_was_deleted_ends_at_the_next(tmp_path):
    table = run_table(run_of(tmp_path, [Capture(100, 120.0, 2.0), *capture(300)]))
    assert table[["start_s", "dwell_s", "end"]].to_numpy().tolist() == [[0.1, 0.2, "truncated"], [0.3, 0.05, "natural"]]


@pytest.mark.parametrize("rows", [2, 3, 5])
def test_the_table_is_the_same_in_pieces_of_any_size(tmp_path, monkeypatch, rows):
    entries = [Gap(355, 9)]
    for start in range(0, 960, 60):
        end = "withdrawn" if 400 < start < 650 else "natural"
        entries += capture(start, Decision(start + 9, start, "eject", "rule", f"at {start}", 0.9), end=end)
        entries.append(
            Action(start + 51, start - 60 if start else None, "none", "the molecule had left")
        )  # one event late
    run = run_of(tmp_path / "run", [*entries, Capture(990, 120.0, 2.0)])
    write_run_table(run, tmp_path / "whole.csv")
    monkeypatch.setattr(runs, "_PIECE_ROWS", rows)
    write_run_table(run, tmp_path / "pieces.csv")
    assert (tmp_path / "pieces.csv").read_text() == (tmp_path / "whole.csv").read_text()
    assert pd.read_csv(tmp_path / "pieces.csv")["reason"].count() == 11


def test_a_piece_is_handed_over_before_the_journal_has_been_read(tmp_path):
    journal = (Event(start, start + 1, 120.0, 2.0, 0.3, None, "natural") for start in range(0, 200_000, 2))
    assert len(next(runs.run_pieces(replace(run_of(tmp_path, []), journal=lambda: journal)))["start_s"])
    assert len(list(journal)) > 80_000


def test_the_end_of_a_run_waits_for_no_heavy_library():
    script = "import sys, poreloop.analysis.tables.runs; sys.exit('numba' in sys.modules or 'pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_command_rebuilds_a_runs_table_in_place(cli, tmp_path):
    run_of(tmp_path, [entry for start in range(0, 900, 100) for entry in capture(start)])
    (tmp_path / "events.csv").write_text("torn")
    assert "inputs" in cli("detect", tmp_path, "--out", tmp_path / "events.csv").err
    assert cli("detect", tmp_path, "--journal", "--out", tmp_path / "events.csv").code == 0
    assert pd.read_csv(tmp_path / "events.csv")["action"].tolist() == ["none"] * 9


def test_only_a_run_has_a_journal(tmp_path):
    assert run_table(run_of(tmp_path, [])).empty
    with pytest.raises(PoreloopError, match="no journal"):
        run_table(array_recording([1.0], 1000))


@pytest.mark.parametrize(("name", "read"), [("t.csv", pd.read_csv), ("t.parquet", pd.read_parquet)])
def test_a_programs_notes_are_columns_also_if_they_come_late_or_in_another_run(tmp_path, monkeypatch, cli, name, read):
    monkeypatch.setattr(runs, "_PIECE_ROWS", 2)
    entries = [entry for start in range(0, 800, 100) for entry in capture(start)]
    entries += [Annotation(800, 600, {"rounds": 1, "left": True, "word": "=a,b", "residual": 0.5})]
    entries += [Annotation(810, 600, {"rounds": 2}), Annotation(820, 700, {"left": False, "rounds": None})]
    run_of(tmp_path / "a", capture(0))
    run_of(tmp_path / "b", entries)
    assert cli("detect", tmp_path / "a", tmp_path / "b", "--journal", "--out", tmp_path / name).code == 0
    notes = read(tmp_path / name).iloc[:, -4:]
    assert list(notes) == ["rounds", "left", "word", "note_residual"] and notes[:7].isna().all(axis=None)
    word = "'=a,b" if name == "t.csv" else "=a,b"
    assert notes[7:].astype(object).fillna("").astype(str).to_numpy().tolist() == [
        ["2.0", "True", word, "0.5"],
        ["", "False", "", ""],
    ]
