"""The daemon's processes on the stand-in card, which keeps its output whatever becomes of them."""

import itertools
import os
import sys
from types import SimpleNamespace

import pandas as pd
import pytest
from daemon.harness import PATIENT, daemon
from daemon.in_process import Bench
from engine.toys import DepthClassifier
from standin.card import I_CLAMP
from standin.fixtures import new_card  # noqa: F401

import poreloop
from poreloop.daemon.gate import Limits
from poreloop.daemon.settings import BiasStep
from poreloop.drivers.rigs import open_rig
from poreloop.drivers.settings import HairpinSettings, SimSettings
from poreloop.engine.policy import Rules
from poreloop.records import Action, Alarm, Decision, Event
from poreloop.units import Seconds
from poreloop.wire import messages


@pytest.fixture
def card(new_card):  # noqa: F811
    return new_card(pore=SimSettings(capture_rate_hz=20), product="PCIe-6341")


def codes(bench):
    return [alarm.code for alarm in bench.all(Alarm) if alarm.code != "late"]  # a busy machine gives that one


def test_real_hardware_starts_disarmed_and_the_loop_closes_once_armed(tmp_path, card):
    with daemon(tmp_path, card.settings_text() + PATIENT + '[rules]\nhold = "50ms"\n') as run:
        assert not run.play(0.5).armed
        assert {mv for _, mv in card.history()} == {0, 120}
        assert run.client.ask(messages.Arm()).ok
        run.until(lambda status: status.summary.releases >= 5)
        run.client.ask(messages.Stop())
        assert run.end() == 0
    assert min(mv for _, mv in card.history()) <= -120
    assert (card.output_mv, run.summary["samples_lost"]) == (0, 0)
    table = pd.read_csv(run.out / "events.csv")
    assert (table.end == "ejected").sum() >= 5
    assert table.start_s.tolist() == pytest.approx(poreloop.detect(poreloop.open(run.out)).start_s.tolist())


@pytest.mark.parametrize("victims", ["main", "loop", "supervisor", "main loop", "supervisor loop"])
def test_the_output_goes_to_zero_after_a_kill(tmp_path, card, victims):
    with daemon(tmp_path, card.settings_text() + PATIENT) as run:
        card.wait_for_output(120)
        run.signal(victims)
        assert run.end() != 0
    assert card.output_mv == 0


def test_a_frozen_loop_is_ended_and_the_output_goes_to_zero(tmp_path, card):
    with daemon(tmp_path, card.settings_text() + '[limits]\nhang_after = "3s"\n') as run:
        card.wait_for_output(120)
        if sys.platform != "win32":
            assert len({os.getpgid(process.pid) for process in run.processes.values()}) == 3
        run.processes["loop"].suspend()
        assert run.end() != 0
    assert card.output_mv == 0
    assert "the loop was silent" in run.log and "at 0 V" in run.log


@pytest.mark.parametrize(("fault", "words"), [("stalled", "no sample"), ("unplugged", "unknown")])
def test_a_fault_of_the_card_ends_the_run_in_plain_words_with_nothing_lost(tmp_path, card, fault, words):
    with daemon(tmp_path, card.settings_text() + PATIENT) as run:
        run.play(0.3)
        setattr(card.panel, fault, True)
        assert run.end() != 0
    assert words in run.log.lower() and "Traceback" not in run.log
    assert poreloop.open(run.out).samples == run.summary["samples"] >= 75_000
    assert fault == "unplugged" or card.output_mv == 0


def test_a_second_daemon_on_the_card_is_refused_and_leaves_the_first_alone(tmp_path, card):
    with daemon(tmp_path / "first", card.settings_text() + PATIENT) as first:
        card.wait_for_output(120)
        before = card.history()
        with daemon(tmp_path / "second", card.settings_text(), connect=False) as second:
            assert second.end() != 0
        assert "Dev1" in second.log and not second.out.exists()
        first.play(0.1)
        assert not first.alarms()
        assert card.history() == before


def test_leaving_voltage_clamp_latches_zero(card):
    bench = Bench(rig=open_rig(card.settings("mode_telegraph")), armed=True)
    try:
        bench.play(0.1)
        card.panel.mode_v = I_CLAMP
        bench.play(0.5)
        assert (codes(bench), card.output_mv) == (["mode"], 0)
        for command in (messages.Arm(), messages.Resume()):
            with pytest.raises(poreloop.PoreloopError, match="V-CLAMP"):
                bench.loop.obey(command)
    finally:
        bench.rig.close()


def test_a_wrong_command_scale_shows_on_the_voltage_channel_and_latches_zero(card):
    bench = Bench(rig=open_rig(card.settings("voltage_channel", command_mv_per_v=100)))
    try:
        bench.play(0.6)
        assert (codes(bench), card.output_mv) == (["voltage"], 0)
    finally:
        bench.rig.close()


@pytest.fixture
def clock(monkeypatch):
    """A paced simulation's time, which passes only when someone sleeps."""
    clock = SimpleNamespace(now_s=0.0, perf_counter=lambda: clock.now_s)
    clock.sleep = lambda seconds: setattr(clock, "now_s", clock.now_s + seconds + 1e-9)
    monkeypatch.setattr("poreloop.drivers.pacing.time", clock)
    return clock


def test_a_block_shorter_than_the_work_on_it_still_ejects(clock):
    rig = open_rig(SimSettings(capture_rate_hz=20), seed=2)
    read = rig.read
    rig.read = lambda count: (read(count), clock.sleep(0.0003))[0]
    bench = Bench(DepthClassifier(), rig=rig, rules=Rules(keep=()), block=Seconds(0.0001))
    bench.play(0.5)
    assert bench.all(Action, action="eject")


def test_a_backlog_dense_with_events_leaves_room_for_heartbeats(clock):
    sim = SimSettings(capture_rate_hz=1000, mixture={"9GC": 1}, hairpins={"9GC": HairpinSettings(stay=Seconds(0.001))})
    slow = DepthClassifier((0.0002,), on_weigh=lambda: clock.sleep(0.01))
    bench, steps_s = Bench(slow, rig=open_rig(sim, seed=2), dry_run=True), []
    while clock.now_s < 3:
        began_s = clock.now_s
        bench.loop.step()
        steps_s.append(clock.now_s - began_s)
    assert bench.rig.acquired - bench.loop.engine.position > 250_000
    assert max(steps_s) < 0.3


def test_a_stalled_card_is_waited_for_once_between_heartbeats(clock):
    rig = open_rig(SimSettings(capture_rate_hz=100), seed=2)
    bench = Bench(DepthClassifier(), rig=rig, rules=Rules(keep=()), armed=False)
    while not bench.all(Decision):
        bench.play(0.01)
    bench.loop.obey(messages.Arm())
    read, waits = rig.read, []
    rig.read = lambda count: (waits.append(count), clock.sleep(0.19), read(0))[-1]
    bench.loop.step()
    assert len(waits) == 1


def test_a_scheduled_bias_that_the_card_cannot_give_is_refused_at_the_start(card):
    rig = open_rig(card.settings())
    try:
        with pytest.raises(poreloop.PoreloopError, match="schedule: 300 mV"):
            Bench(rig=rig, limits=Limits("sin"), schedule=(BiasStep(Seconds(3600), 300),))
    finally:
        rig.close()
    assert {mv for _, mv in card.history()} == {0}


def test_a_late_decision_never_ejects_the_next_molecule(clock):
    """Molecules stay 10 ms and follow each other closely, and the classifier now and then takes 30 ms."""
    sim = SimSettings(capture_rate_hz=200, mixture={"9GC": 1}, hairpins={"9GC": HairpinSettings(stay=Seconds(0.01))})
    rig = open_rig(sim, seed=2)
    delays_s = itertools.cycle([0.03, 0, 0, 0, 0, 0])
    slow = DepthClassifier((0.002,), on_weigh=lambda: clock.sleep(next(delays_s)))
    bench = Bench(slow, rig=rig, rules=Rules(keep=()))
    bench.play(3)
    assert len(bench.all(Action, action="none", reason="the molecule had left")) > 5
    assert bench.all(Action, action="eject")
    stop_of = {event.sample: event.stop for event in bench.all(Event)}
    for action in bench.all(Action, action="eject"):
        assert action.sample - stop_of.get(action.capture, action.sample) <= 2 * 250
