import json

import numpy as np
from recordings.makers import EPISODIC, abf1, elements

from poreloop.recordings.native.folder import RecordingWriter
from poreloop.records import Action, Capture, Decision, Event, Gap, Note, Source


def test_a_file(cli, tmp_path):
    path = abf1(
        tmp_path / "a.abf", np.ones((600, 2), int), units=("K", "nA"), mode=EPISODIC, sweeps=[200] * 3, holding=80
    )
    facts = json.loads(cli("info", path, "--json").out)
    expected = {"rate_hz": 50_000, "samples": 600, "channels": 2, "sweeps": 3, "current_channel": 1, "bias_mv": 80}
    assert {name: facts[name] for name in expected} == expected
    assert "IN 1 (nA), read as the current" in cli("info", path).out


def test_a_file_with_no_current_is_described_but_not_analysed(cli, tmp_path):
    for path, samples, cause in (
        (abf1(tmp_path / "a.abf", np.ones(600, int), units=("mV",)), 600, "no current channel"),
        (elements(tmp_path, {}), 0, "only a header"),
    ):
        described = cli("info", path, "--json")
        facts = json.loads(described.out)
        assert (described.code, facts["samples"], facts["channels"], facts["current_channel"]) == (0, samples, 1, None)
        assert cli("info", path).code == 0
        refused = cli("detect", path, "--out", tmp_path / "events.csv")
        assert refused.code != 0
        assert cause in refused.err
        assert cause in described.err


def test_a_run_has_its_summary(cli, tmp_path):
    entries = [Capture(10, 120, 2), Decision(20, 10, "eject", "", "9TA", 0.9), Action(21, 10, "eject", latency_ms=0.5)]
    entries += [Event(10, 21, 120, 2, 0.3, 120, "ejected"), Gap(50, 7), Note(500, "added\x1b[2J DNA")]
    with RecordingWriter(tmp_path, Source(1000.0), {"user": {"salt": "KCl"}}) as writer:
        writer.write(np.ones(1000, np.float32), entries)
    run = json.loads(cli("info", tmp_path, "--json").out)["run"]
    assert (run["captures"], run["ejections"], run["samples_lost"], run["labels"]) == (1, 1, 7, {"9TA": 1})
    text = cli("info", tmp_path).out
    assert all(words in text for words in ("9TA: 1", "0.500 s: added [2J DNA", "KCl", "most 0.5 ms"))
