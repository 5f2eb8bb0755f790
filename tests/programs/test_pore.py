"""The interface that a user's program sees, and what becomes of a program that goes wrong."""

import json
import sys
import textwrap
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from daemon.harness import SIM, daemon
from daemon.in_process import Bench, notes
from engine.toys import DepthClassifier

import poreloop
from poreloop.daemon.settings import BiasStep, Settings, Unattended
from poreloop.drivers.rigs import open_rig
from poreloop.drivers.settings import HairpinSettings, ReplaySettings, SimSettings, Trouble
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.engine.policy import Rules
from poreloop.errors import PoreloopError
from poreloop.records import Action, Alarm, Event, ProgramStart, Step, VoltageChange
from poreloop.units import Seconds
from poreloop.wire import messages

RATE = 250_000
PROBE = """
while True:
    molecule = await pore.capture()
    await pore.set(hold_mv)
    left = await pore.opened(timeout_s=0.05)
    molecule.note(left_while_held=left)
    await pore.set(pore.bias_mv)
    if not left:
        await pore.eject()
"""


def brief(stay_s, per_s):
    return {"capture_rate_hz": per_s, "mixture": {"9GC": 1}, "hairpins": {"9GC": HairpinSettings(stay=Seconds(stay_s))}}


@pytest.fixture
def own(tmp_path):
    """The `[program]` table of a function with this body, which begins on the file's third line."""

    def write(body, signature="hold_mv: float = 40.0", **parameters):
        head = "import asyncio, time, typing; import numpy as np; from poreloop.units import Seconds\n"
        text = f"{head}async def mine(pore, {signature}):\n" + textwrap.indent(body.strip("\n"), "    ")
        (tmp_path / "mine.py").write_text(text + "\n", encoding="utf-8")
        return {"name": f"{tmp_path / 'mine.py'}:mine", **parameters}

    return write


def test_a_file_runs_from_the_command_line_and_is_stored_with_its_notes(own, cli, tmp_path):
    name, out = own(PROBE)["name"], tmp_path / "out"
    options = ["--program", name, "--set", "hold_mv=50", "--for", "5s", "--fast", "--seed", 1, "--out", out]
    assert cli("run", "sim-hairpins", *options).code == 0
    table, journal = pd.read_csv(out / "events.csv"), list(poreloop.open(out).journal())
    assert (table.left_while_held == False).sum() > 8  # noqa: E712
    (start,) = (entry for entry in journal if isinstance(entry, ProgramStart))
    assert (start.name, start.parameters) == ("mine.py:mine", {"hold_mv": 50})
    assert start.text == (tmp_path / "mine.py").read_text(encoding="utf-8")
    assert {entry.mv for entry in journal if isinstance(entry, Step)} == {50, 120, None}


def test_molecules_are_given_in_turn_and_a_timeout_counts_from_its_start(own):
    body = "while True:\n    it = await pore.capture()\n    it.note(brief=await pore.opened(0.0005), depth=it.residual)"
    bench = Bench(sim=brief(0.0005, 1000), program=own(body))
    bench.play(1.5)
    events, noted = [event for event in bench.all(Event) if event.sample > RATE / 2][:-1], notes(bench.entries)
    given = [event for event in events if event.sample in noted]
    assert 400 < len(given) > 0.995 * len(events)  # one may hide in the time that the detector takes to see an end
    events = given
    wrong = [event for event in events if noted[event.sample]["brief"] != (event.stop - event.sample <= 125)]
    assert all(90 < event.stop - event.sample <= 125 for event in wrong)  # whose ends the detector had yet to see
    assert np.median([noted[event.sample]["depth"] for event in events]) == pytest.approx(0.37, abs=0.1)


def test_paced_and_unpaced_runs_take_the_same_steps(own, card_time):
    def steps(paced):
        rig = open_rig(SimSettings(capture_rate_hz=20), paced=paced, seed=3)
        bench = Bench(rig=rig, program=own(PROBE))
        bench.play(2)
        return [(step.mv, step.sample) for step in bench.all(Step)][:20]

    paced, unpaced = np.transpose(steps(True)), np.transpose(steps(False))
    assert paced[0].tolist() == unpaced[0].tolist() == [40, 120] * 10
    assert np.abs(paced[1] - unpaced[1]).max() <= 0.003 * RATE


def test_a_call_is_none_for_a_molecule_that_leaves_first_and_no_pulse_hits_the_next(own):
    body = "while True:\n    it = await pore.capture()\n    call = await pore.call()\n"
    body += "    it.note(label=call and call.label)\n    await pore.sleep(0.01)\n    await pore.eject()"
    bench = Bench(DepthClassifier((0.005,), boundary=0.9), sim=brief(0.01, 100), program=own(body))
    bench.play(3)
    assert "deep" in {note["label"] for note in notes(bench.entries).values()}
    stops = {event.sample: event.stop for event in bench.all(Event)}
    assert len(bench.all(Action, reason="the molecule had left")) > 10 < len(bench.all(Action, action="eject"))
    assert all(one.sample - stops.get(one.capture, one.sample) < 250 for one in bench.all(Action, action="eject"))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("await pore.set(201)", "the cap is"),
        ("await pore.set(float('nan'))", "refused"),
        ("await pore.set('40')", "must be a number"),
        ("await pore.ramp(-300, 0.1)", "the cap is"),
        ("await pore.ramp(100, -1)", "from 0 up"),
        ("await pore.sleep('5ms')", "number of seconds"),
        ("await pore.level(0.5, 0.2)", "low below high"),
        ("1 / 0", "ZeroDivisionError"),
        ("raise SystemExit", "SystemExit"),
        ("await asyncio.sleep(0)", "only what `pore` offers"),
        ("(await pore.capture()).note(trace=np.zeros(3))", "must be a number"),
        ("pore.result('found', what=object())", "cannot hold"),
        ("while True: await pore.sleep(0)", "never has to wait"),
        ("while True: await pore.set(-pore.mv)", "50 reversals a second"),
        ("try: await pore.set(999)\nexcept Exception: await pore.set(90)", "the cap is"),
    ],
)
def test_a_fault_names_its_line_returns_to_the_bias_and_disarms(own, line, words):
    bench = Bench(program=own(f"await pore.set(70)\n{line}\nawait pore.sleep(9)"))
    bench.play(0.6)
    (alarm,) = bench.all(Alarm, code="program")
    assert words in alarm.text and ("mine.py, line 4" in alarm.text or "except" in line)
    state = bench.state
    assert (bench.all(VoltageChange)[-1].mv, state.armed, state.program.running) == (120, False, False)
    assert {abs(change.mv) for change in bench.all(VoltageChange)} == {70, 120}
    bench.loop.obey(messages.Arm())
    assert bench.state.program.running


@pytest.mark.parametrize("command", [messages.Disarm(), messages.Program("none"), messages.Zero()], ids=repr)
def test_a_program_that_is_stopped_lets_go_and_its_finally_gets_no_output(own, command):
    body = "try:\n    await pore.ramp(190, 1.0)\nfinally:\n    await pore.set(33)"
    bench = Bench(program=own(body))
    bench.play(0.1)
    assert bench.state.program.step == "ramping to 190 mV"
    bench.loop.obey(command)
    changes = [entry.mv for entry in bench.play(1.5) if isinstance(entry, VoltageChange)]
    assert changes == [0 if command == messages.Zero() else 120]


def test_a_dry_run_journals_steps_as_not_done_until_it_is_made_real(own):
    bench = Bench(program=own(PROBE), dry_run=True, sim=brief(0.1, 20))
    bench.play(1)
    assert {step.not_done for step in bench.all(Step)} == {"dry run"} and len(bench.all(VoltageChange)) == 1
    for refused in (messages.Arm(), messages.Program("iv")):
        with pytest.raises(PoreloopError, match="dry_run=false"):
            bench.loop.obey(refused)
    bench.loop.obey(messages.Set({"dry_run": "false", "hold_mv": "55"}))
    bench.play(0.5)
    assert len(bench.all(VoltageChange)) == 1
    bench.loop.obey(messages.Arm())
    bench.play(1)
    assert bench.all(VoltageChange, mv=55) and not bench.all(VoltageChange, mv=0)


def test_a_replay_acts_out_ejections_and_no_other_step(own, data):
    rig = open_rig(ReplaySettings(str(next(data.rglob("test_protein.abf")))), paced=False)
    bench = Bench(rig=rig, program=own(PROBE.replace("0.05", "0.001")))
    bench.play(20)
    assert bench.all(Step, step="set", not_done="a replay") and not bench.all(Step, step="set", not_done="")
    assert bench.all(Action, action="eject") and not bench.all(VoltageChange, mv=40)


@pytest.mark.parametrize(
    ("signature", "given", "expected"),
    [
        ("n=3", "2.5", 2.5),
        ("on=False", "true", True),
        ("label='a'", "007", "007"),
        ("mv: list[float] = [1]", "80, 100", [80, 100]),
        ("mv=(1, 2)", 5, [5]),
        ("wait: Seconds = '5ms'", "2 s", "2.0s"),
        ("wait: 'Seconds | None' = None", "none", None),
        ("way: typing.Literal['up', 'down'] = 'up'", "DOWN", "down"),
    ],
)
def test_parameters_come_from_the_signature_and_may_be_typed_as_text(own, signature, given, expected):
    bench = Bench(program=own("await pore.sleep(1)", signature))
    (parameter,) = bench.loop.selection.catalog.offers()[-1].parameters
    bench.loop.obey(messages.Set({parameter.name: parameter.default}))
    bench.loop.obey(messages.Program("mine", {parameter.name.upper(): given}))
    assert bench.state.program.parameters == {parameter.name: expected}


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"name": "treshold"}, "Did you mean 'threshold'"),
        ({"low": 1}, "needs a name"),
        ({"name": "threshold", "hihg": 1}, "Did you mean 'high'"),
        ({"name": "threshold", "low": 0.5, "high": 0.2}, "below high"),
        ({"name": "threshold", "after": 5}, "not a time"),
        ({"name": "series", "each": "1s"}, "mv"),
        ({"name": "series", "mv": [100]}, "captures or each"),
        ({"name": "series", "mv": [100, 250], "each": "1s"}, "the cap is"),
        ({"name": "ramp", "rates_v_per_s": []}, "rates_v_per_s"),
        ({"name": "math:sin"}, "async def"),
        ({"name": "absent.py:mine"}, "Cannot load"),
    ],
)
def test_a_wrong_program_or_parameter_is_named_before_the_start(table, words):
    (problem,) = Settings(program=table).conflicts()
    assert words in problem


def test_a_missing_await_is_refused_before_the_start(own):
    (problem,) = Settings(program=own("await pore.capture()\npore.set(40)")).conflicts()
    assert "mine.py, line 4" in problem and "await" in problem


def test_the_wire_cannot_name_code(own, tmp_path):
    name = own("pass")["name"]
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')", encoding="utf-8")
    bench = Bench()
    for wanted in (name, "poreloop.programs.sort:sort", "upkeep"):
        with pytest.raises(PoreloopError, match="not a program of this run"):
            bench.loop.obey(messages.Program(wanted))
    assert not (tmp_path / "ran").exists()


def test_set_changes_all_or_nothing():
    bench = Bench(rules=Rules(hold=Seconds(0.05)))
    for wrong in ({"pulse_mv": 300}, {"duration": "1s"}, {"keep": "9GC"}, {"hodl": "1s"}, {"a.hold": "1s"}):
        with pytest.raises(PoreloopError):
            bench.loop.obey(messages.Set({"hold": "9s"} | wrong))
    bench.loop.obey(messages.Set({"pulse_mv": "90", "duration": "8ms"}))
    bench.play(1)
    played = {(on.mv, off.sample - on.sample) for on, off in pairwise(bench.all(VoltageChange)) if on.pulse}
    assert (-90, 2000) in played and bench.state.rules.hold == 0.05


def test_the_offset_counts_against_the_cap_and_0_v_has_none():
    bench = Bench(rules=Rules(hold=Seconds(0.01)), sim={"stubborn_share": 1, "stubborn_factor": 1e9})
    given, set_bias, load = [], bench.rig.set_bias, bench.rig.load_pulse
    bench.rig.set_bias = lambda mv: given.append(mv) or set_bias(mv)
    bench.rig.load_pulse = lambda pulse: given.append(pulse.mv) or load(pulse)
    bench.loop.obey(messages.Offset(-7.5))
    for refused in (messages.Offset(81), messages.Bias(-195)):
        with pytest.raises(PoreloopError, match="the cap is"):
            bench.loop.obey(refused)
    bench.play(1)
    bench.loop.obey(messages.Zero())
    assert (given[0], min(given), given[-1]) == (112.5, pytest.approx(-200), 0) and min(given) >= -200


def test_a_scheduled_bias_waits_for_a_program_to_let_go(own):
    body = "await pore.set(40)\nawait pore.sleep(0.2)"
    bench = Bench(program=own(body), schedule=(BiasStep(Seconds(0.1), 150),))
    bench.play(0.3)
    assert [(change.mv, change.sample / RATE) for change in bench.all(VoltageChange)][1:] == [(40, 0), (150, 0.2)]


def test_a_program_that_steps_all_the_time_cannot_hide_a_rupture(own):
    body = "while True:\n    await pore.set(220 - pore.mv)\n    await pore.sleep(0.005)"
    bench = Bench(sim={"troubles": (Trouble(Seconds(1), "rupture"),)}, program=own(body))
    bench.play(2)
    assert bench.state.zeroed and bench.all(VoltageChange)[-1].sample < 1.6 * RATE


def clogged(factor, **unattended):
    sim = {"capture_rate_hz": 0, "troubles": (Trouble(Seconds(0.5), "clog", factor),)}
    rests = Unattended(Seconds(0.5), Seconds(2), **unattended)
    return Bench(sim=sim, armed=True, detector=DetectorSettings(clog_after=Seconds(0.5)), unattended=rests)


def test_a_clog_is_tried_again_after_ever_longer_rests_until_the_pore_counts_as_dead():
    bench = clogged(1e9, stop_after_dead=Seconds(10))
    bench.play(20)
    rests_s = [(on.sample - off.sample) / RATE for off, on in pairwise(bench.all(VoltageChange)) if off.mv == 0]
    assert rests_s[:4] == pytest.approx([0.5, 1, 2, 2])
    assert len(bench.all(Action, action="unclog")) >= 5
    assert [alarm.code for alarm in bench.all(Alarm)] == ["stuck", "dead"]
    assert bench.loop.done and bench.loop.engine.position / RATE == pytest.approx(11, abs=0.6)


def test_disarming_ends_a_rest_and_a_healthy_pore_is_never_dead():
    bench = clogged(1e9)
    while bench.state.output_mv:
        bench.play(0.05)
    bench.loop.obey(messages.Disarm())
    assert [entry.mv for entry in bench.play(3) if isinstance(entry, VoltageChange)][-1:] == [120]
    healthy = Bench(rules=Rules(hold=Seconds(1)), unattended=Unattended(stop_after_dead=Seconds(0.5)))
    healthy.play(4)
    assert not healthy.loop.done


def test_an_alarm_reaches_the_users_command_as_data(own, tmp_path):
    text = '$(touch x); "quoted" & %PATH%'
    told = tmp_path / "told.json"
    script = "import sys; open(sys.argv[1], 'wb').write(sys.stdin.buffer.read())"
    command = json.dumps([sys.executable, "-c", script, str(told)])
    name = json.dumps(own(f"raise ValueError({text!r})")["name"])
    settings = f"{SIM}\n[program]\nname = {name}\n[unattended]\non_alarm = {command}\n"
    with daemon(tmp_path, settings, "--fast", "--for", "0.2s", connect=False) as run:
        run.process.wait()
    alarm = json.loads(told.read_bytes())
    assert alarm["code"] == "program" and alarm["text"].endswith(text)


def test_a_program_that_blocks_is_a_hung_loop_and_the_card_goes_to_0_v(own, tmp_path, new_card):
    card = new_card()
    name = json.dumps(own("await pore.set(70)\ntime.sleep(600)")["name"])
    settings = card.settings_text(top="bias_mv = 120\narmed = true") + f"\n[program]\nname = {name}\n"
    with daemon(tmp_path, settings, connect=False) as run:
        assert run.process.wait(120)
    assert [mv for _, mv in card.history()][-2:] == pytest.approx([70, 0], abs=0.1)
