import numpy as np
import pandas as pd
import pytest

import poreloop
from poreloop import PoreloopError
from poreloop.analysis.events import run_table
from poreloop.recordings.formats import array_recording
from poreloop.recordings.native import RecordingWriter
from poreloop.records import Action, Capture, Decision, Event, Source, VoltageChange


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
