"""The client of scripts, against real daemons."""

import asyncio
import json
import math
import shutil
import subprocess
import sys
import warnings
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from daemon.harness import PATIENCE_S, SIM, wait_for

import poreloop
from poreloop.wire.registry import living_daemons

RELEASING = SIM + '[rules]\nhold = "50ms"\n[metadata]\nsample = "A"\n'


@pytest.fixture(autouse=True)
def bench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bench.toml").write_text(RELEASING)


def play(daemon, seconds):
    target = daemon.status().summary.samples + seconds * 250_000
    wait_for(lambda: daemon.status().summary.samples >= target)


def metadata(folder):
    return json.loads(Path(folder, "manifest.json").read_text())["metadata"]


def test_the_rows_of_a_whole_run_are_those_of_its_table():
    with poreloop.start("bench.toml", out="day", duration=20, fast=True, seed=1) as daemon:
        first = list(islice(daemon.events(), 5))
        heard = pd.DataFrame(map(vars, first + list(daemon.events())))
        assert daemon.wait().captures == len(heard) > 100
    table = pd.read_csv("day/events.csv")
    assert list(heard) == list(table)
    assert (heard.action == "release").any()
    for name in table.columns.drop("file"):
        if table[name].dtype.kind == "f":
            np.testing.assert_allclose(heard[name].astype(float), table[name], rtol=1e-5, err_msg=name)
        else:
            assert heard[name].fillna("").tolist() == table[name].fillna("").tolist(), name


def test_a_script_steers_a_run_also_inside_a_notebooks_event_loop():
    async def cell():
        with poreloop.start("bench.toml", out="day", name="rig-1") as daemon, poreloop.connect("rig-1") as other:
            assert daemon.bias(np.float32(100)) == "The bias is 100 mV."
            assert any(event.bias_mv == 100 and 0 < event.residual < 1 for event in other.events(PATIENCE_S))
            for refused in (lambda: daemon.bias(900), lambda: daemon.bias("high"), lambda: daemon.bias(math.nan)):
                with pytest.raises(poreloop.PoreloopError):
                    refused()
            daemon.zero()
            with pytest.raises(poreloop.PoreloopError, match="resume"):
                other.bias(80)
            daemon.resume()
            assert (other.status().bias_mv, other.status().armed) == (100, False)
            assert list(other.samples(0)) == []
            return list(islice(other.samples(PATIENCE_S), 5))

    blocks = asyncio.run(cell())
    assert living_daemons() == []
    streamed = np.concatenate([block.pa for block in blocks])
    np.testing.assert_array_equal(streamed, poreloop.open("day").read(blocks[0].start)[: len(streamed)])


def test_a_client_that_falls_behind_is_told_what_it_missed():
    with poreloop.start("bench.toml", fast=True, record=False) as daemon:
        blocks = daemon.samples(PATIENCE_S)
        seen = [next(blocks)]
        play(daemon, 2000 * 65_536 / 250_000)
        with pytest.warns(poreloop.MissedWarning) as told:
            while not seen[-1].missed:
                seen = [seen[-1], next(blocks)]
        blocks.close()
    before, after = seen
    assert after.missed == after.start - before.start - len(before.pa) > 0
    assert told[0].message.stop_s == after.start / 250_000


def test_missed_events_are_told_too():
    from poreloop.records import Event
    from poreloop.wire.feeds import EventFeed
    from poreloop.wire.messages import Entries, Summary
    from poreloop.wire.stream import Message

    class Stream:
        def follow(self, _):
            for seq, starts in [(0, [1000]), (5, [9000]), (6, [])]:
                events = [Event(start, start + 500, 100.0, 1.0, 0.5, 120.0, "natural") for start in starts]
                yield Message("journal", Entries("", seq, events), None)

    status = type("Status", (), {"rate_hz": 1000.0, "summary": Summary()})
    with warnings.catch_warnings(record=True, action="always") as told:
        rows = list(EventFeed(Stream(), status).rows(None))
    assert [row.start_s for row in rows] == [1, 9] and math.isnan(rows[1].since_last_s)
    assert [(one.message.start_s, one.message.stop_s) for one in told] == [(1.5, 9)]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([], {}, "Give a settings file"),
        ([3], {}, "must be a path"),
        (["absent.toml"], {}, "absent.toml"),
        (["bench.toml"], {"duration": "soon"}, "not a time"),
        (["bench.toml"], {"out": "bench.toml"}, "never overwrites"),
        (["bench.toml"], {"sede": 1}, "sede"),
    ],
)
def test_a_run_that_cannot_start_says_why(arguments, options, message):
    with pytest.raises(poreloop.PoreloopError, match=message):
        poreloop.start(*arguments, **options)


def test_a_daemon_that_dies_ends_the_iteration_with_an_error():
    with pytest.raises(poreloop.PoreloopError, match="has gone"), poreloop.start("bench.toml") as daemon:
        psutil.Process(living_daemons()[0].pid).kill()
        list(daemon.events())


def test_recording_on_demand_begins_in_the_past_and_carries_no_description_over(cli):
    with poreloop.start("bench.toml", record=False) as daemon:
        play(daemon, 0.5)
        assert daemon.status().recording == "" and list(Path().iterdir()) == [Path("bench.toml")]
        assert "NOT RECORDING" in cli("ctl", "status").out
        assert "s ago" in daemon.record("a", meta={"operator": "me"})
        assert cli("ctl", "record", "b", "--meta", "sample=B = 2").code == 0
        play(daemon, 0.3)
        assert cli("ctl", "record", "--off").code == 0
        assert Path("b/events.csv").exists() and "Nothing is being recorded" in cli("ctl", "record", "--off").err
        play(daemon, 0.3)
        daemon.record("c")
        daemon.stop()
    assert [metadata(name)["user"] for name in "abc"] == [{"sample": "A", "operator": "me"}, {"sample": "B = 2"}, {}]
    assert metadata("c")["settings"]["metadata"] == {}
    assert sum(poreloop.open(name).samples for name in "abc") == daemon.wait().samples
    assert poreloop.open("c").first_bias_mv in (120, -120)


def test_only_the_last_minute_is_held():
    with poreloop.start("bench.toml", record=False, fast=True) as daemon:
        daemon.bias(90)
        play(daemon, 90)
        daemon.record("late")
    late = poreloop.open("late")
    asked = next(entry for entry in late.journal() if "asked for" in getattr(entry, "text", ""))
    assert 30 < asked.sample / 250_000 == late.metadata["asked_s"] <= 60
    table = pd.read_csv("late/events.csv")
    assert set(table.bias_mv) == {90}
    for event in table[:20].itertuples():
        inside = late.read(round(event.start_s * 250_000), round((event.start_s + event.dwell_s) * 250_000))
        assert inside.mean() / event.open_pa == pytest.approx(event.residual, abs=0.01)


def test_a_recording_that_is_deleted_in_mid_run_is_saved_whole(home):
    with pytest.raises(poreloop.PoreloopError, match="was deleted"), poreloop.start("bench.toml", out="day") as daemon:
        play(daemon, 0.5)
        start = poreloop.open("day").read(0, 50_000)
        shutil.rmtree("day", ignore_errors=sys.platform == "win32")  # there, open files stay
        wait_for(lambda: "deleted" in {alarm.code for alarm in daemon.status().alarms})
        play(daemon, 0.3)
        daemon.stop()
    (saved,) = (home / "rescued").iterdir()
    assert poreloop.open(saved).samples == daemon.last_status.summary.samples
    np.testing.assert_array_equal(poreloop.open(saved).read(0, 50_000), start)
    assert len(pd.read_csv(saved / "events.csv")) == daemon.last_status.summary.captures


def test_a_script_that_never_closes_its_client_ends_quietly():
    script = "import poreloop; run = poreloop.connect(); blocks = run.samples(); print(next(blocks).rate_hz)"
    with poreloop.start("bench.toml", record=False):
        ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=PATIENCE_S)
    assert (ended.returncode, ended.stdout.strip(), ended.stderr) == (0, "250000.0", "")
