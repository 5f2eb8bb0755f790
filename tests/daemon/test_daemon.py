import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import zmq
from daemon.harness import PATIENCE_S, SIM, daemon, wait_for

import poreloop
from poreloop.models.store import load_model
from poreloop.records import Action, Alarm, Capture, Event, Gap, Note
from poreloop.wire import messages
from poreloop.wire.client import Client
from poreloop.wire.keys import Key, load_key
from poreloop.wire.registry import living_daemons
from poreloop.wire.stream import NoAnswer

HOLDING = SIM + '[rules]\nhold = "50ms"\n'
posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")


def patched(code):
    """The `poreloop` program, with a fault injected into its main process."""
    return ("-c", f"{code}\nfrom poreloop.cli import main\nmain()")


def test_only_the_loop_waits_for_heavy_libraries(tmp_path):
    (tmp_path / "trace.f32").write_bytes(np.ones(1000, "<f4"))
    code = """
import sys, poreloop.daemon.daemon, poreloop.daemon.supervisor, poreloop.cli.run, poreloop.cli.terminal
poreloop.daemon.daemon.Daemon.__enter__ = lambda self: sys.exit(str({"numba", "pandas", "scipy"} & set(sys.modules)))
"""
    command = [sys.executable, *patched(code), "replay", "trace.f32", "--rate", "1e5", "--dtype", "float32"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr.strip() == "set()"


def test_a_run_gives_the_events_that_detect_finds_in_its_recording(tmp_path):
    with daemon(tmp_path, HOLDING, "--fast", "--seed", 1, "--for", "20s", connect=False) as run:
        assert run.end() == 0
    table, found = pd.read_csv(run.out / "events.csv"), poreloop.detect(poreloop.open(run.out))
    assert (run.summary["samples"], run.summary["samples_lost"]) == (5_000_000, 0)
    assert run.summary["captures"] == len(table) == len(found) > 100
    assert run.summary["releases"] == (table.action == "release").sum() > 100
    assert list(table.end) == list(found.end)
    for column in ("start_s", "dwell_s", "bias_mv", "open_pa", "residual"):
        np.testing.assert_allclose(table[column], found[column], rtol=1e-6)


def test_a_recording_is_never_overwritten(tmp_path, cli):
    (tmp_path / "precious").write_text("data")
    for command in (("run", "sim-hairpins"), ("demo", "--headless")):
        result = cli(*command, "--out", tmp_path)
        assert result.code and "never overwrites" in result.err and "Training" not in result.err


def test_steering_from_the_command_line(tmp_path, cli):
    assert "No daemon is running" in cli("ctl", "status").err
    with daemon(tmp_path, HOLDING) as run:
        assert cli("ctl", "bias", "-80").out == "The bias is -80 mV.\n"
        for refused, cause in [
            ("bias 201", "cap"),
            ("bias nan", "finite"),
            ("keep 9GC", "no model"),
            ("zer", "'zero'"),
            ("note \udcff", "not valid text"),
            ("zero --keep 9GC", "ctl model"),
        ]:
            result = cli("ctl", *refused.split())
            assert result.code and cause in result.err
        assert "nowhere.npz" in cli("ctl", "model", "nowhere.npz").err
        assert json.loads(cli("ctl", "status", "--json").out)["bias_mv"] == -80
        cli("ctl", "note", "added", "<b>KCl</b>")
        cli("ctl", "zero")
        assert "latched" in cli("ctl", "eject").err
        assert "0 V LATCHED" in cli("ctl", "status").out
        run.play(0.1)
        assert cli("ctl", "stop").code == 0
        assert run.end() == 0
    recording = poreloop.open(run.out)
    assert "added <b>KCl</b>" in [entry.text for entry in recording.journal() if isinstance(entry, Note)]
    assert abs(recording.read(-1000).mean()) < 2


@pytest.mark.parametrize("method", ["early", "paper"])
def test_a_model_comes_in_mid_run_by_way_of_a_rehearsal(tmp_path, cli, method):
    model = Path(__file__).parents[1] / "models" / "fixtures" / f"{method}-v1.npz"
    label = str(load_model(model).classes_[0])
    watched = """
import poreloop.daemon.daemon as module
rehearse = module.rehearse
module.rehearse = lambda *arguments: (rehearse(*arguments), open("rehearsed", "w").close())
"""
    with daemon(tmp_path, HOLDING, program=patched(watched)) as run:
        assert f"Keeping {label}." in cli("ctl", "model", model, "--keep", label).out
        assert (tmp_path / "rehearsed").exists()
        assert run.until(lambda status: status.summary.labels).keep == [label]
        assert len(run.processes["main"].children()) == 1
    assert "Traceback" not in run.log


def test_several_daemons_are_told_apart_by_name(tmp_path, cli):
    with daemon(tmp_path / "a") as first, daemon(tmp_path / "b") as second:
        assert "--name: sim" in cli("ctl", "zero").err
        assert cli("ctl", "zero", "--name", second.name).code == 0
        assert (first.status().zeroed, second.status().zeroed) == (False, True)
        assert "already running" in cli("run", "sim-hairpins", "--name", "sim", "--out", tmp_path / "c").err
    assert not (tmp_path / "c").exists()


def test_a_new_recording_takes_over_with_no_sample_left_out(tmp_path):
    with daemon(tmp_path, HOLDING) as run, run.client.subscribe(run.status(), ["raw"]) as stream:
        heard = [stream.receive(PATIENCE_S)]
        assert not run.client.ask(messages.Record(str(tmp_path))).ok
        assert run.client.ask(messages.Record(str(tmp_path / "next"))).ok
        before = run.status().summary.captures
        run.until(lambda status: status.summary.captures > before + 5)
        heard += iter(lambda: stream.receive(0), None)
        run.client.ask(messages.Stop(), PATIENCE_S)
        assert run.end() == 0
    first, second = poreloop.open(run.out), poreloop.open(tmp_path / "next")
    both = np.concatenate([first.read(), second.read()])
    assert len(both) == run.summary["samples"]
    assert [message.body.seq for message in heard] == list(range(heard[0].body.seq, heard[-1].body.seq + 1))
    streamed = np.concatenate([message.samples for message in heard])
    np.testing.assert_array_equal(streamed, both[heard[0].body.start :][: len(streamed)])
    table = pd.read_csv(tmp_path / "next" / "events.csv")
    assert len(table) > 3 and (run.out / "events.csv").exists()
    for event in table.itertuples():
        inside = second.read(round(event.start_s * 250_000), round((event.start_s + event.dwell_s) * 250_000))
        assert inside.mean() / event.open_pa == pytest.approx(event.residual, abs=0.005)


def test_an_old_recording_or_a_full_new_disk_never_stops_the_run(tmp_path):
    faults = """
import errno, shutil, types, poreloop.daemon.recorder
def write_events(folder):
    if folder.name == "run":
        raise OSError(errno.ENOSPC, "No space left on device")
poreloop.daemon.recorder._write_events = write_events
shutil.disk_usage = lambda folder: types.SimpleNamespace(free=0 if folder.name == "full" else 1e12)
"""
    (tmp_path / "full").mkdir()
    with daemon(tmp_path, program=patched(faults)) as run:
        assert "is full" in run.client.ask(messages.Record(str(tmp_path / "full" / "next"))).message
        assert run.client.ask(messages.Record(str(tmp_path / "next"))).ok
        wait_for(lambda: "unfinished" in run.alarms())
        assert run.play(0.3).running
    assert "No space left" in run.log and "--journal" in run.log
    assert not (tmp_path / "full" / "next").exists()


def test_a_command_does_not_wait_for_a_daemon_that_has_gone(tmp_path, home):
    with daemon(tmp_path) as run, ThreadPoolExecutor() as pool:
        run.processes["main"].suspend()
        unanswered = pool.submit(run.client.ask, messages.Stop(), 2 * PATIENCE_S)
        time.sleep(0.1)
        run.process.kill()
        assert isinstance(unanswered.exception(PATIENCE_S), NoAnswer)
        run.end()
        assert isinstance(pool.submit(run.client.ask, messages.Stop(), 2 * PATIENCE_S).exception(PATIENCE_S), NoAnswer)
    assert living_daemons() == list((home / "daemons").glob("*.json")) == []


def test_strangers_and_nonsense_are_turned_away_and_the_run_goes_on(tmp_path, home):
    with daemon(tmp_path) as run:
        key, context = load_key(), zmq.Context.instance()
        assert sys.platform == "win32" or (home / "key.json").stat().st_mode & 0o077 == 0
        public, secret = zmq.curve_keypair()
        with pytest.raises(NoAnswer):
            Client(run.listing.control, key=Key(public.decode(), secret.decode())).ask(messages.Zero(), 0.3)

        def request(body, wait_ms=PATIENCE_S * 1000, **options):
            with context.socket(zmq.REQ) as socket:
                for name, value in ({"linger": 0} | options).items():
                    setattr(socket, name, value)
                socket.connect(run.listing.control)
                socket.send(body)
                return socket.poll(wait_ms) and json.loads(socket.recv())

        server = {"curve_serverkey": key.public.encode()}
        keyed = server | {"curve_publickey": key.public.encode(), "curve_secretkey": key.secret.encode()}
        assert not request(b'{"command": "zero"}', 300)
        assert not request(b'{"command": "zero"}', 300, curve_publickey=public, curve_secretkey=secret, **server)
        assert not request(b" " * 10_000_000, 300, **keyed)
        nonsense = [b"", b"\xff", b"[" * 50_000, b'{"command": "melt"}', b'{"command": "bias", "mv": 1e999}']
        nonsense += [b'{"command": "bias", "mv": "1"}', b'{"command": "gain", "mv_per_pa": 0}', b" " * 70_000]
        nonsense += [b'{"command": "record", "path": "a\\u0000b"}', b'{"command": "model", "path": "a\\u0000b"}']
        assert [request(body, **keyed)["ok"] for body in nonsense] == [False] * len(nonsense)
        status = run.play(0.1)
        assert (status.zeroed, status.bias_mv, run.alarms()) == (False, 120, set())


def test_a_late_joiner_gets_the_recent_past(tmp_path):
    with daemon(tmp_path, HOLDING) as run:
        run.until(lambda status: status.summary.releases > 2)
        reply, envelope = run.client.snapshot()
    signal_pa = poreloop.open(run.out).read(reply.snapshot.envelope.start)[: len(envelope) * 250].reshape(-1, 250)
    np.testing.assert_array_equal(envelope, np.column_stack([signal_pa.min(1), signal_pa.max(1)]))
    assert len({entry.sample for entry in reply.snapshot.entries if isinstance(entry, Capture | Event)}) > 2


@posix
@pytest.mark.parametrize(
    ("number", "victims"),
    [(signal.SIGINT, "main"), (signal.SIGTERM, "main"), (signal.SIGTERM, "supervisor main loop")],
)
def test_a_signal_stops_it_cleanly(tmp_path, number, victims):
    with daemon(tmp_path) as run:
        run.play(0.2)
        run.signal(victims, number)
        assert run.end() == 0
    assert poreloop.open(run.out).samples == run.summary["samples"]
    assert (run.out / "events.csv").exists()
    assert "Traceback" not in run.log


@pytest.mark.parametrize("victim", ["main", "loop", "supervisor"])
def test_after_a_kill_nothing_runs_and_the_recording_opens(tmp_path, victim):
    with daemon(tmp_path) as run, run.client.subscribe(run.status(), ["raw"]) as stream:
        heard = [stream.receive(PATIENCE_S)]
        samples = run.play(0.3).summary.samples
        heard += iter(lambda: stream.receive(0), None)
        if victim == "main":  # how far the disk is behind is a matter for benchmarks/
            wait_for(lambda: poreloop.open(run.out).samples >= samples)
        run.processes[victim].kill()
        assert run.end() != 0
    recording = poreloop.open(run.out)
    assert recording.samples >= samples
    streamed = np.concatenate([message.samples for message in heard])[: recording.samples - heard[0].body.start]
    np.testing.assert_array_equal(recording.read(heard[0].body.start)[: len(streamed)], streamed)
    assert "Traceback" not in run.log
    assert victim == "main" or f"The {victim}'s process" in run.log


@pytest.mark.parametrize(
    "number", [pytest.param(signal.SIGINT, marks=posix), getattr(signal, "SIGKILL", signal.SIGTERM)]
)
def test_an_end_during_start_up_leaves_nothing_behind(tmp_path, number):
    with daemon(tmp_path, connect=False) as run:
        main = psutil.Process(run.process.pid)
        run.processes = dict(enumerate(wait_for(lambda: len(found := main.children(recursive=True)) == 2 and found)))
        main.send_signal(number)
        run.end()
    assert "Traceback" not in run.log
    assert not run.out.exists() or poreloop.open(run.out).rate_hz == 250_000


def test_an_overflow_is_a_journalled_gap_and_the_run_goes_on(tmp_path):
    with daemon(tmp_path, SIM.replace('buffer = "60s"', 'buffer = "300ms"')) as run:
        run.play(0.2)
        run.processes["loop"].suspend()
        time.sleep(0.6)
        run.processes["loop"].resume()
        run.until(lambda status: status.summary.samples_lost)
        run.play(0.2)
    lost = sum(mark.lost for mark in poreloop.open(run.out).marks if isinstance(mark, Gap))
    assert run.summary["samples_lost"] == lost >= 0.595 * 250_000  # the read that it was waiting in still comes
    assert "samples have been lost" in run.log


def test_a_disk_that_stalls_for_ten_seconds_loses_nothing(tmp_path):
    stall = """
import time
from poreloop.recordings.native.folder import RecordingWriter
write, stalls = RecordingWriter.write, [10]
def slow(self, *arguments):
    time.sleep(stalls.pop() if stalls and self.samples > 50_000 else 0)
    write(self, *arguments)
RecordingWriter.write = slow
"""
    with daemon(tmp_path, HOLDING, "--for", "10s", program=patched(stall), connect=False) as run:
        assert run.end() == 0
    assert (poreloop.open(run.out).samples, run.summary["samples_lost"]) == (10 * 250_000, 0)
    journal = list(poreloop.open(run.out).journal())
    stalled = next(entry for entry in journal if isinstance(entry, Alarm) and entry.code == "disk-stall")
    assert sum(isinstance(entry, Action) and entry.sample > stalled.sample for entry in journal) > 20


def test_a_disk_that_fills_is_foretold_and_the_run_stops_in_time(tmp_path):
    filling = """
import pathlib, shutil, types
used = lambda folder: sum(file.stat().st_size for file in pathlib.Path(folder).glob("*.bin"))
shutil.disk_usage = lambda folder: types.SimpleNamespace(free=2_500_000 - used(folder))
"""
    with daemon(tmp_path, program=patched(filling), connect=False) as run:
        assert run.end() != 0
    assert run.log.index("will be full") < run.log.index("is full")
    assert poreloop.open(run.out).samples == run.summary["samples"] > 0


def test_what_cannot_be_written_is_rescued_elsewhere(tmp_path, home):
    failing = """
import errno
from poreloop.recordings.native.folder import RecordingWriter
write = RecordingWriter.write
def full(self, *arguments):
    if self.folder.name == "run" and self.samples > 100_000:
        raise OSError(errno.ENOSPC, "No space left on device")
    write(self, *arguments)
RecordingWriter.write = full
"""
    with daemon(tmp_path, program=patched(failing), connect=False) as run:
        assert run.end() != 0
    (rescued,) = (home / "rescued").iterdir()
    assert "No space left" in run.log and str(rescued) in run.log
    assert "Stopped by a fault." in run.log and "on request" not in run.log + (rescued / "journal.jsonl").read_text()
    assert poreloop.open(run.out).samples + poreloop.open(rescued).samples == run.summary["samples"]
