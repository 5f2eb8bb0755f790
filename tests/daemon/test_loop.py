from itertools import pairwise

import numpy as np
import pytest
from daemon.in_process import Bench
from engine.toys import DepthClassifier

from poreloop.daemon.gate import Limits
from poreloop.daemon.loop import LoadedModel
from poreloop.daemon.settings import BiasStep
from poreloop.daemon.tally import Tally
from poreloop.drivers.settings import Trouble
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.engine.policy import Rules
from poreloop.errors import PoreloopError
from poreloop.records import Action, Alarm, Capture, Decision, Event, Note, VoltageChange
from poreloop.units import Seconds
from poreloop.wire import messages

RATE = 250_000
ALL_DEEP = DepthClassifier(boundary=0.9)
REJECT_ALL = Rules(keep=("shallow",))
BRIEF_HOLD = Rules(hold=Seconds(0.05))


def trouble(what, at=2.0, **fields):
    return {"troubles": (Trouble(Seconds(at), what, **fields),)}


def pulses(entries):
    return [entry for entry in entries if isinstance(entry, VoltageChange) and entry.pulse]


def codes(bench):
    return [alarm.code for alarm in bench.all(Alarm)]


def test_each_rejected_molecule_is_ejected_within_two_blocks_and_the_pore_is_back_within_40_ms():
    bench = Bench(ALL_DEEP, rules=REJECT_ALL, sim={"capture_rate_hz": 10, "stubborn_share": 0})
    dead_s = []
    while bench.loop.engine.position < 10 * RATE:
        if pulses(bench.play(0.001)):
            began = bench.loop.engine.position
            while bench.state.pore != "open":
                bench.play(0.001)
            dead_s.append((bench.loop.engine.position - began) / RATE)
    decided = {decision.capture: decision.sample for decision in bench.all(Decision, verdict="eject")}
    delays = [action.sample - decided[action.capture] for action in bench.all(Action, action="eject")]
    assert len(delays) > 50
    assert min(delays) >= 0
    assert max(delays[1:]) <= 500  # the first may have come while the open level was still being learnt
    assert np.median(dead_s) < 0.04
    assert {pulse.mv for pulse in pulses(bench.entries)} <= {-120, -150}
    assert codes(bench) == []


@pytest.mark.parametrize(("how", "reason"), [({"dry_run": True}, "dry run"), ({"armed": False}, "disarmed")])
def test_held_back_decisions_are_journalled_with_the_reason(how, reason):
    bench = Bench(ALL_DEEP, rules=REJECT_ALL, **how)
    assert not pulses(bench.play(3))
    assert bench.all(Decision, verdict="eject")
    assert {(action.action, action.reason) for action in bench.all(Action)} == {("none", reason)}


def test_arming_ejects_the_rejected_molecule_that_is_still_there():
    bench = Bench(ALL_DEEP, rules=REJECT_ALL, armed=False)
    while not bench.all(Decision):
        bench.play(0.01)
    bench.loop.obey(messages.Arm())
    bench.play(0.01)
    assert bench.all(Action, action="eject")[0].capture == bench.all(Decision)[0].capture


def test_a_loop_that_cannot_catch_up_withholds_its_pulses_and_says_so(monkeypatch):
    bench = Bench(ALL_DEEP, rules=REJECT_ALL)
    monkeypatch.setattr(type(bench.rig), "acquired", property(lambda _: bench.loop.engine.position + 1000))
    assert not pulses(bench.play(2))
    assert {action.reason for action in bench.all(Action)} == {"the loop is behind the signal"}
    assert [alarm.code for alarm in bench.state.alarms] == ["late"]
    monkeypatch.undo()
    assert pulses(bench.play(0.5)) and not bench.state.alarms


def test_control_molecules_are_never_ejected_early():
    bench = Bench(ALL_DEEP, rules=Rules(keep=("shallow",), hold=Seconds(0.1), control_fraction=0.5))
    bench.play(10)
    controls = {decision.capture for decision in bench.all(Decision, control=True)}
    assert 20 < len(controls) < len(bench.all(Capture)) - 20
    assert not controls & {action.capture for action in bench.all(Action, action="eject")}
    assert {action.capture for action in bench.all(Action, action="release")} <= controls
    assert all(action.sample - action.capture >= 0.1 * RATE for action in bench.all(Action, action="release"))


def test_no_second_holds_more_pulses_than_the_limit():
    bench = Bench(ALL_DEEP, rules=REJECT_ALL, sim={"capture_rate_hz": 50}, limits=Limits(max_ejections_per_s=5))
    starts = [pulse.sample for pulse in pulses(bench.play(6))]
    assert len(starts) > 20
    assert min(later - first for first, later in zip(starts, starts[5:], strict=False)) > RATE
    assert bench.all(Action, action="none", reason="the limit of 5 pulses a second")


def test_a_molecule_that_stays_gets_stronger_pulses_inside_the_caps_and_then_an_alarm():
    bench = Bench(ALL_DEEP, rules=REJECT_ALL, sim={"stubborn_share": 1, "stubborn_factor": 1e9})
    bench.play(1.5)
    changes = bench.all(VoltageChange)
    played = [(on.mv, (off.sample - on.sample) / 250) for on, off in pairwise(changes) if on.pulse]
    assert played == [(-120, 5), (-150, 10), (-187.5, 20), (-200, 40)]
    assert [alarm.code for alarm in bench.state.alarms] == ["stuck"]


def test_a_clog_is_cleared_with_no_one_there():
    sim = {"capture_rate_hz": 0} | trouble("clog", 0.5, factor=3)
    bench = Bench(sim=sim, armed=True, detector=DetectorSettings(clog_after=Seconds(1)))
    bench.play(4)
    assert bench.all(Action, action="unclog")
    assert [event.end for event in bench.all(Event)] == ["clog"]
    assert bench.state.pore == "open"


def test_a_kept_molecule_that_stands_still_is_held_for_its_whole_hold():
    bench = Bench(sim={"capture_rate_hz": 0} | trouble("clog", 0.5, factor=1), rules=Rules(hold=Seconds(3)))
    bench.play(4)
    first = bench.all(Action)[0]
    assert (first.action, first.sample / RATE) == ("release", pytest.approx(3.5, abs=0.01))


def test_a_rupture_latches_zero():
    bench = Bench(sim=trouble("rupture"), rules=BRIEF_HOLD)
    bench.play(4)
    last = bench.all(VoltageChange)[-1]
    assert (last.mv, bench.state.zeroed, bench.state.armed, codes(bench)) == (0, True, False, ["rupture"])
    assert last.sample < 3 * RATE


@pytest.mark.parametrize("seed", [1, 2, 3, 4, 6])
def test_a_second_pore_disarms(seed):
    bench = Bench(sim=trouble("second-pore", 3), rules=BRIEF_HOLD, seed=seed)
    bench.play(5)
    assert (codes(bench), bench.state.armed, bench.state.bias_mv) == (["second-pore"], False, 120)
    assert not pulses(bench.play(1))


@pytest.mark.parametrize("seed", [66, 173, 396])
def test_a_molecule_that_enters_as_the_bias_is_applied_is_not_taken_for_a_lone_pore(seed):
    bench = Bench(sim={"mixture": {"9GC": 1, "9TA": 1}}, rules=BRIEF_HOLD, seed=seed)
    bench.play(6)
    assert bench.rig.truth[0].start < 0.002 * RATE
    assert (codes(bench), bench.state.armed) == ([], True)
    assert bench.all(Event)[-1].open_pa == pytest.approx(120, rel=0.05)


@pytest.mark.parametrize("factor", [0.1, 0.5, 2, 5])
def test_a_turned_gain_knob_disarms_until_the_gain_is_given(factor):
    bench = Bench(sim={"capture_rate_hz": 4} | trouble("gain", 3, factor=factor), rules=BRIEF_HOLD)
    bench.play(6)
    assert (codes(bench), bench.state.armed) == (["gain"], False)
    with pytest.raises(PoreloopError, match="ctl gain"):
        bench.loop.obey(messages.Arm())
    bench.loop.obey(messages.Gain(10 * factor))
    bench.play(20)
    assert (bench.state.armed, bench.state.alarms) == (True, [])
    assert bench.all(Event)[-1].open_pa == pytest.approx(120, rel=0.05)


def test_a_run_waits_for_a_pore_and_tells_when_it_inserts():
    bench = Bench(sim=trouble("insertion"), rules=BRIEF_HOLD)
    assert not pulses(bench.play(1.8))
    assert [alarm.code for alarm in bench.state.alarms] == ["no-pore"]
    assert pulses(bench.play(2))
    assert ["inserted" in note.text for note in bench.all(Note)] == [True]
    assert bench.state.alarms == []


def test_zero_latches_against_schedule_arming_and_pulses_until_resume_which_leaves_it_disarmed():
    bench = Bench(rules=BRIEF_HOLD, schedule=(BiasStep(Seconds(0.5), 140), BiasStep(Seconds(1.5), 100)))
    bench.play(1)
    assert bench.all(VoltageChange, mv=140)[0].sample == 0.5 * RATE
    zeroed_at = bench.rig.acquired
    bench.loop.obey(messages.Zero())
    bench.loop.obey(messages.Zero())
    for command in (messages.Arm(), messages.Eject(), messages.Bias(110)):
        with pytest.raises(PoreloopError, match="latched"):
            bench.loop.obey(command)
    bench.play(1)
    last = bench.all(VoltageChange)[-1]
    assert (last.sample, last.mv) == (zeroed_at, 0)
    bench.loop.obey(messages.Resume())
    assert not pulses(bench.play(1))
    assert (bench.state.bias_mv, bench.state.armed) == (140, False)
    bench.loop.obey(messages.Arm())
    assert {pulse.mv for pulse in pulses(bench.play(2))} >= {-140}


def test_new_rules_and_a_new_model_take_effect_without_touching_the_bias():
    bench = Bench(ALL_DEEP, rules=Rules(keep=("deep",), hold=Seconds(0.05)))
    bench.play(1)
    assert not bench.all(Action, action="eject")
    with pytest.raises(PoreloopError, match="lacks"):
        bench.loop.obey(messages.Keep(["wide"]))
    bench.loop.obey(messages.Keep(["shallow"]))
    bench.play(1)
    assert bench.all(Action, action="eject")
    bench.loop.obey(LoadedModel(DepthClassifier(boundary=0.0), "other", ""))
    bench.play(0.1)
    assert {entry.label for entry in bench.play(1) if isinstance(entry, Decision)} == {"shallow", None}
    assert {change.mv for change in bench.all(VoltageChange, pulse=False)} == {120}


def test_a_model_with_other_labels_comes_with_its_own_rules_and_spares_the_molecule_in_the_pore():
    other = DepthClassifier()
    other.classes_ = np.array(["a", "b"])
    bench = Bench(ALL_DEEP, rules=Rules(keep=("deep",), hold_by_label={"deep": Seconds(9)}))
    while not bench.all(Decision):
        bench.play(0.01)
    with pytest.raises(PoreloopError, match="--keep"):
        bench.loop.obey(LoadedModel(other, "other", ""))
    bench.loop.obey(LoadedModel(other, "other", "", ["a"]))
    bench.loop.obey(messages.Keep(["b"]))
    assert not pulses(bench.play(0.02))
    assert (bench.state.model, bench.state.rules) == ("other", Rules(keep=("b",)))


def test_the_capture_rate_counts_only_open_time_at_the_capture_voltage():
    backwards = (BiasStep(Seconds(80), -100),)  # where the pore is open, and nothing is caught
    bench = Bench(rules=Rules(hold=Seconds(0.1)), sim={"capture_rate_hz": 8}, schedule=backwards)
    tally = Tally(RATE)
    tally.add(bench.play(120))
    tally.capture_counter.advance(120 * RATE, "open")
    summary = tally.summary(120 * RATE)
    assert summary.captures / 80 < 5
    assert summary.capture_rate_hz == pytest.approx(8, rel=0.12)
    assert codes(bench) == []
