"""The shipped programs on the simulator, judged by its own record of each molecule and by formulas."""

import math
from collections import defaultdict

import numpy as np
import pytest
from daemon.in_process import Bench, notes
from engine.toys import DepthClassifier
from msgspec.structs import asdict

from poreloop.daemon.settings import load_settings
from poreloop.drivers.rigs import open_rig
from poreloop.drivers.settings import HairpinSettings, SimSettings
from poreloop.engine.policy import Rules
from poreloop.models.classifier import Conditions
from poreloop.programs import EXPERIMENTS, MEASUREMENTS
from poreloop.records import Action, Alarm, Event, ProgramStart, Result, Step, VoltageChange
from poreloop.shipped import shipped_config
from poreloop.units import Seconds
from poreloop.wire import messages

RATE = 250_000
BOTH_BENCHES = pytest.mark.parametrize("more", [{}, {"profile": "rough", "second_pore_every": Seconds(0)}], ids=str)


def shipped(name, sim=None, **parameters):
    settings = load_settings(shipped_config(f"sim-{name}.toml"))
    given = {key: one for key, one in asdict(settings.rig).items() if one != getattr(SimSettings(), key)}
    return Bench(sim=given | {"capture_rate_hz": 20} | (sim or {}), program=settings.program | parameters)


def visit_at(bench, start):
    return min(bench.rig.truth, key=lambda visit: abs(visit.start - start))


@BOTH_BENCHES
def test_threshold_ejects_the_deep_species_on_time_and_releases_the_other(more):
    bench = shipped("threshold", more, hold="150ms")
    bench.play(12)
    ejected, released = bench.all(Action, action="eject"), bench.all(Action, action="release")
    assert len(ejected) > 15 < len(released)
    assert np.mean([visit_at(bench, action.capture).species == "9GC" for action in ejected]) > 0.85
    assert np.mean([visit_at(bench, action.capture).species == "8GC" for action in released]) > 0.85
    assert np.median([action.sample - action.capture for action in ejected]) == 0.08 * RATE
    assert np.median([action.sample - action.capture for action in released]) == 0.15 * RATE


@BOTH_BENCHES
def test_hold_keeps_one_event_through_its_rounds(more):
    bench = shipped("hold", more, time="50ms")
    bench.play(4)
    held = notes(bench.entries)
    whole = [event for event in bench.all(Event) if held[event.sample].get("rounds") == 2 and event.end == "ejected"]
    assert len(whole) > 10
    for event in whole:
        assert (event.bias_mv, event.residual) == pytest.approx((120, 0.36), abs=0.15)
        assert held[event.sample]["held_s"] == pytest.approx(0.1, abs=0.001)
        assert [step.mv for step in bench.all(Step, capture=event.sample)] == [40, 120, 40, 120]
    assert not bench.all(Alarm)


@pytest.mark.parametrize(("seed", "capture_rate_hz"), [(1, 50), (2, 10)])
def test_each_escape_on_a_fast_ramp_is_seen_through_resets_and_hum(seed, capture_rate_hz):
    sim = {"mixture": {"9GC": 1}, "hairpins": {"9GC": HairpinSettings(stay=Seconds(3600))}, "profile": "rough"}
    sim |= {"unzip_time": Seconds(5), "unzip_mv": 22, "second_pore_every": Seconds(0)}
    program = {"name": "ramp", "rates_v_per_s": 10.0, "to_mv": 200}
    bench = Bench(sim=sim | {"capture_rate_hz": capture_rate_hz}, program=program, seed=seed)
    pairs = [(note["escape_mv"], visit_at(bench, start)) for start, note in notes(bench.play(15)).items()]
    on_ramp = [(mv, visit.exit_mv) for mv, visit in pairs if 25 < (visit.exit_mv or 0) < 195 and visit.exit_mv != 120]
    right = [abs((mv or 0) - true_mv) < 3 for mv, true_mv in on_ramp]
    assert len(right) > 80 and np.mean(right) > 0.98


def test_a_molecule_that_came_in_with_the_voltage_is_pulsed_out_after_the_usual_hold():
    sim = {"mixture": {"9GC": 1}, "capture_rate_hz": 30, "profile": "rough", "second_pore_every": Seconds(0)}
    bench = Bench(sim=sim, program={"name": "hold"}, seed=10)
    bench.play(7)
    first = bench.rig.truth[0]
    assert first.start < 0.002 * RATE and first.ejected and first.stop < 6 * RATE
    assert len(notes(bench.entries)) >= 2


@pytest.mark.parametrize("seed", [10, 12])
def test_resets_that_reversals_bring_close_together_get_no_rows(seed):
    sim = {"mixture": {"9GC": 1}, "hairpins": {"9GC": HairpinSettings(stay=Seconds(0.002))}, "profile": "rough"}
    sim |= {"recapture_time": Seconds(0.015), "capture_rate_hz": 30, "second_pore_every": Seconds(0)}
    bench = Bench(sim=sim, program=load_settings(shipped_config("sim-recapture.toml")).program, seed=seed)
    bench.play(8)
    starts = [event.sample for event in bench.all(Event) if event.end != "withdrawn"]
    assert len(starts) > 150 and np.mean([abs(visit_at(bench, start).start - start) < 250 for start in starts]) > 0.97


def test_hold_ends_at_a_level_and_asks_the_model_first():
    program = {"name": "hold", "hold_mv": 80, "time": "1s", "low": 0.2, "high": 0.6, "level_for": "10ms"}
    sim = {"mixture": {"8GC": 1, "9GC": 1}}
    bench = Bench(DepthClassifier(boundary=0.44), sim=sim, program=program | {"keep": "deep"})
    bench.play(4)
    held = notes(bench.entries)
    assert len(held) > 8 < len(bench.all(Action, action="eject"))
    assert not set(held) & {action.capture for action in bench.all(Action, action="eject")}
    assert np.mean([note["level_reached"] for note in held.values()]) > 0.9
    assert 0.01 <= np.median([note["held_s"] for note in held.values()]) < 0.02


@BOTH_BENCHES
def test_ramp_finds_each_molecules_escape_voltage_and_the_formulas_median(more):
    bench = shipped("ramp", more | {"capture_rate_hz": 50}, rates_v_per_s=[2, 10])
    bench.play(14)
    by_rate, errors_mv = defaultdict(list), []
    for start, note in notes(bench.entries).items():
        by_rate[note["ramp_v_per_s"]].append(note["escape_mv"] or math.inf)
        if note["escaped"]:
            errors_mv.append(note["escape_mv"] - visit_at(bench, start).exit_mv)
    assert np.percentile(np.abs(errors_mv), 95) < 2
    for rate, escapes_mv in by_rate.items():
        expected_mv = 22 * math.log(math.exp(20 / 22) + math.log(2) * rate * 1000 * 5 / 22)
        assert len(escapes_mv) > 60
        assert np.median(escapes_mv) == pytest.approx(expected_mv, abs=3 * 1.44 * 22 / math.sqrt(len(escapes_mv)))
    assert not bench.all(Alarm)


@BOTH_BENCHES
def test_the_chance_of_recapture_falls_with_the_delay_as_the_simulator_has_it(more):
    bench = shipped("recapture", more | {"capture_rate_hz": 10}, delays=["3ms", "20ms"], wait="60ms")
    bench.play(20)
    for delay_s in (0.003, 0.02):
        tries = [note["recaptured"] for note in notes(bench.entries).values() if note["recapture_delay_s"] == delay_s]
        assert len(tries) > 30
        assert np.mean(tries) == pytest.approx(math.exp(-delay_s / 0.015), abs=0.2)
    stops = np.array([event.stop for event in bench.all(Event)])
    after = [step.sample - stops[stops <= step.sample].max() for step in bench.all(Step, mv=-120)]
    assert np.isin(after, [0.003 * RATE, 0.02 * RATE]).mean() > 0.9
    assert not bench.all(Alarm)


@pytest.mark.parametrize("name", EXPERIMENTS + MEASUREMENTS)
def test_each_program_has_a_settings_file_and_help_for_each_parameter(name):
    bench = shipped(name)
    assert bench.state.program.name == name and bench.play(0.2) and not bench.all(Alarm)
    (offer,) = (offer for offer in bench.loop.selection.catalog.offers() if offer.name == name)
    assert offer.help and all(parameter.help for parameter in offer.parameters)


def test_series_counts_captures_and_ends_the_run():
    bench = shipped("series", mv=[100, 160], captures=15)
    bench.play(60)
    assert bench.loop.done and "series" in bench.loop.ending
    assert [event.bias_mv for event in bench.all(Event)] == [100] * 15 + [160] * 15


def test_series_flips_periodically():
    bench = shipped("series", mv="120, -120", each="200ms, 50ms", captures=None, repeat=True)
    bench.play(0.9)
    flips = [(step.sample / RATE, step.mv) for step in bench.all(Step)][:7]
    assert (
        flips == [pytest.approx(flip, abs=0.005) for k in range(4) for flip in ((k / 4, 120), (k / 4 + 0.2, -120))][:7]
    )


def test_a_disarmed_series_does_not_end_the_run():
    bench = Bench(program={"name": "series", "mv": [100], "each": "10ms"}, armed=False)
    bench.play(0.1)
    assert not bench.loop.done
    bench.loop.obey(messages.Arm())
    bench.play(0.1)
    assert bench.loop.done and bench.all(VoltageChange, mv=100)


def test_an_offset_is_found_and_nulled_and_the_journal_keeps_the_membranes_voltages():
    bench = shipped("offset", {"capture_rate_hz": 0, "drift": 0})
    bench.play(3)
    assert bench.state.offset_mv == pytest.approx(-3, abs=0.1)
    bench.loop.obey(messages.Program("offset"))
    bench.play(3)
    assert [result.values["offset_mv"] for result in bench.all(Result)] == pytest.approx([3, 0], abs=0.1)
    assert (bench.all(VoltageChange)[-1].mv, bench.state.open_pa) == (120, pytest.approx(120, abs=1))


@BOTH_BENCHES
def test_measurements_interrupt_sorting_and_hand_back(more):
    bench = Bench(sim={"pore_spread": 0} | more, rules=Rules(hold=Seconds(0.05)))
    bench.play(1)
    for name in ("iv", "capacitance", "offset", "noise"):
        bench.loop.obey(messages.Program(name))
        assert bench.state.program.name == name
        pulses = len(bench.all(Action))
        while not bench.all(Result, name=name):
            assert len(bench.all(Action)) == pulses and not bench.all(Alarm)
            bench.play(0.05)
        assert [entry for entry in bench.play(1) if isinstance(entry, Action)]
        assert (bench.state.program.name, bench.state.output_mv, bench.state.armed) == ("sort", 120, True)
    found = {result.name: result.values for result in bench.all(Result)}
    assert (found["iv"]["positive_ns"], found["iv"]["negative_ns"]) == pytest.approx((1, 0.8), rel=0.06)
    assert found["capacitance"]["capacitance_pf"] == pytest.approx(40, rel=0.05)
    assert bench.all(ProgramStart)[-1].name == "sort"


@pytest.mark.parametrize("seed", [2, 3, 5])
@pytest.mark.parametrize("mains_hz", [50, 60])
def test_hum_molecules_and_a_second_pore_do_not_sway_the_measurements(seed, mains_hz):
    rough = {"profile": "rough", "pore_spread": 0, "offset_drift_mv": 0, "second_pore_every": Seconds(4)}
    bench = Bench(sim=rough | {"mains_hz": mains_hz, "rate_hz": 100_000, "capture_rate_hz": 8}, seed=seed)
    for name in ("capacitance", "iv"):
        bench.loop.obey(messages.Program(name))
        while not bench.all(Result, name=name):
            bench.play(0.2)
    capacitance, iv = (result.values for result in bench.all(Result))
    assert capacitance["capacitance_pf"] == pytest.approx(40, rel=0.03)
    assert iv["current_pa"] == pytest.approx([mv if mv > 0 else 0.8 * mv for mv in iv["bias_mv"]], abs=4)


def test_sorting_follows_a_measurement_that_the_settings_name():
    bench = Bench(program={"name": "capacitance"}, rules=Rules(hold=Seconds(0.05)))
    bench.play(2.5)
    assert bench.all(Result)[0].sample < bench.all(Action, action="release")[0].sample


def test_a_membrane_test_repeats_until_the_user_sets_a_bias():
    bench = Bench(sim={"capture_rate_hz": 0})
    bench.loop.obey(messages.Program("capacitance", {"repeat": "true"}))
    bench.play(2)
    assert [result.values["conductance_ns"] for result in bench.all(Result)] == pytest.approx([0.9] * 3, abs=0.1)
    bench.loop.obey(messages.Bias(80))
    assert [entry.mv for entry in bench.play(1) if isinstance(entry, VoltageChange)][-1] == 80
    assert (len(bench.all(Result)), bench.state.program) == (3, None)


@pytest.mark.parametrize("name", ["threshold", "hold", "ramp", "recapture"])
def test_on_a_late_card(name, new_card, card_time):
    settings = load_settings(shipped_config(f"sim-{name}.toml"))
    pore = asdict(settings.rig) | {"capture_rate_hz": 30}
    program = settings.program | {"threshold": {"hold": "50ms"}, "recapture": {"delays": ["15ms"]}}.get(name, {})
    if name == "recapture":
        pore |= {"recapture_time": Seconds(1), "hairpins": {"9GC": HairpinSettings(stay=Seconds(0.01))}}
    card = new_card(pore=SimSettings(**pore))
    bench = Bench(rig=open_rig(card.settings()), program=program, armed=True)
    try:
        bench.play(3)
    finally:
        bench.rig.close()
    noted = list(notes(bench.entries).values())
    assert not bench.all(Alarm)
    if name == "threshold":
        assert len(bench.all(Action, action="eject")) > 8
    elif name == "hold":
        assert sum(note["rounds"] == 2 for note in noted) > 4
    elif name == "ramp":
        assert 90 < np.median([note["escape_mv"] for note in noted if note["escaped"]]) < 160
    else:
        assert np.mean([note["recaptured"] for note in noted]) > 0.7
        assert all(0.019 <= note["recapture_delay_s"] < 0.03 for note in noted)  # with the card's own delay


@pytest.mark.parametrize(("trained_mv", "alarms"), [(120, 0), (150, 1)])
def test_only_the_users_bias_can_be_wrong_for_the_model(trained_mv, alarms):
    model = DepthClassifier()
    model.conditions_ = Conditions(RATE, bias_mv=trained_mv)
    bench = Bench(
        model,
        sim={"mixture": {"9GC": 1}, "hairpins": {"9GC": HairpinSettings(stay=Seconds(0.05))}},
        program={"name": "series", "mv": [160], "each": "5s"},
    )
    assert [event for event in bench.play(2) if isinstance(event, Event) and event.bias_mv == 160]
    assert len(bench.all(Alarm, code="model-bias")) == alarms
