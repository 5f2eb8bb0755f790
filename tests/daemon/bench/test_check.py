import json
import time

import numpy as np
import pytest
from standin.card import I_CLAMP

from poreloop.daemon.gate import Gate
from poreloop.drivers.rigs import open_rig
from poreloop.drivers.settings import SimSettings
from poreloop.programs.iv import open_level_pa
from poreloop.shipped import shipped_config

EMPTY = SimSettings(capture_rate_hz=0)


@pytest.fixture
def check(cli, tmp_path):
    def run(text, *options):
        path = tmp_path / "bench.toml"
        # The supervisor would end pytest itself, if a busy machine held it up.
        path.write_text(text if "[limits]" in text else f'{text}\n[limits]\nhang_after = "60s"', encoding="utf-8")
        result = cli("check", path, "--json", "--seed", 1, "--out", tmp_path / "out", *options)
        found = json.loads(result.out) if result.out else {"ok": False, "problems": [result.err]}
        assert found["ok"] == (result.code == 0) == (not found["problems"])
        return found

    return run


def assert_problems(found, *words):
    assert len(found["problems"]) == len(words), found["problems"]
    for some in words:
        assert any(some in problem for problem in found["problems"]), (some, found["problems"])


def test_the_shipped_bench_file_lacks_only_the_command_scale(check, new_card):
    new_card()
    text = shipped_config("ni-axopatch.toml").read_text(encoding="utf-8")
    assert_problems(check(text), "command_mv_per_v is not set")
    found = check(text.replace("# command_mv_per_v =", "command_mv_per_v = 20"))
    assert found["ok"] and "gain_telegraph says 10 mV/pA, and is read only at the start of a run." in found["facts"]


def test_every_problem_is_listed_in_one_pass_and_the_output_is_left_alone(check, new_card):
    card = new_card()
    card.panel.mode_v, card.panel.output_reserved = I_CLAMP, True
    top = 'bias_mv = 250\nblok = "1ms"\nmodel = "absent.npz"'
    text = card.settings_text("mode_telegraph", top=top, rate_hz=1e6, filter_telegraph="ai77", gain_mv_per_pa=3.0)
    found = check(text, "--all")
    words = (
        "'block'",
        "the cap is",
        "no gain of 3",
        "ai77",
        "too high",
        "I-CLAMP",
        "reserved",
        "reaches",
        "absent.npz",
    )
    assert_problems(found, *words)
    assert len(card.history()) == 1


def test_settings_are_checked_even_with_no_driver(check, new_card):
    text = new_card(driver_installed=False).settings_text(command_mv_per_v=None)
    assert_problems(check(text), "driver is not installed", "command_mv_per_v")


def test_a_card_that_does_not_stream_is_found_out(check, new_card):
    card = new_card()
    card.panel.stalled = True
    assert_problems(check(card.settings_text()), "stalled")


def test_a_voltage_with_no_run_going_is_a_problem(check, new_card):
    card = new_card(product="PCIe-6341", pore=EMPTY)
    card.put_out((0.0, 2.5))
    assert_problems(check(card.settings_text("voltage_channel")), "has 50 mV")


def test_a_running_daemon_is_not_disturbed(check, new_card):
    card = new_card()
    rig = open_rig(card.settings())
    rig.set_bias(120.0)
    assert_problems(check(card.settings_text(), "--iv"), "Another poreloop")
    assert card.output_mv == 120
    rig.close()


def test_measurements_give_the_simulated_pores_known_values(check, tmp_path):
    pore = "conductance_ns = 2.0\nrectification = 0.5\noffset_mv = 3\ncapacitance_pf = 85\nnoise_pa = 4\ndrift = 0"
    found = check(f'[rig]\nkind = "sim"\n{pore}\ntail_pa_per_mv = 0', "--all")
    assert (found["zero"]["offset_pa"], found["zero"]["offset_mv"]) == pytest.approx((6.0, 3.0), abs=0.1)
    assert found["capacitance"]["capacitance_pf"] == pytest.approx(85, rel=0.01)
    assert found["iv"]["current_pa"][0::10] == pytest.approx([-97, 206], rel=0.005)
    assert found["iv"]["positive_ns"] == pytest.approx(2.0, rel=0.005)
    assert found["iv"]["rectification"] == pytest.approx(200 / 103, rel=0.01)
    conductance_ns, diameter_nm = found["iv"]["conductance_ns"], found["iv"]["diameter_nm"]
    assert conductance_ns == pytest.approx(1.5, rel=0.02)
    assert 10.5 / (4 * 10 / (np.pi * diameter_nm**2) + 1 / diameter_nm) == pytest.approx(conductance_ns)
    assert [level["rms_pa"] for level in found["noise"]["levels"]] == pytest.approx([4, 4.06], rel=0.02)
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        name + suffix for name in ("zero", "capacitance", "iv", "noise") for suffix in (".png", ".json")
    }
    assert_problems(check('[rig]\nkind = "sim"', "--iv"), "exists already")


def test_a_bare_membrane_has_a_capacitance_and_no_diameter(check):
    found = check(
        '[rig]\nkind = "sim"\ntroubles = [{at = "1h", what = "insertion"}]', "--zero", "--iv", "--capacitance"
    )
    assert_problems(found, "There is no pore")
    assert found["zero"]["offset_mv"] is found["iv"]["diameter_nm"] is found["iv"]["rectification"] is None
    assert found["capacitance"]["capacitance_pf"] == pytest.approx(40.3, rel=0.02)


def test_a_sweep_stops_short_where_it_clips_and_other_measurements_survive_a_failed_one(check):
    found = check('[rig]\nkind = "sim"\nconductance_ns = 15\nrectification = 1', "--iv", "--noise")
    assert_problems(found, "noise: The current clips at 120 mV")
    assert found["iv"]["clipped_mv"] == [80] and found["iv"]["bias_mv"][-1] == 60
    assert found["iv"]["conductance_ns"] == pytest.approx(15, rel=0.02)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--iv", "--up-to", 201), "the cap is"),
        (("--iv", "--length", 0), "positive"),
        (("--iv", "--up-to", "nan"), "positive"),
        (("--iv", "--loopback"), "by itself"),
    ],
)
def test_bad_options_are_refused(check, options, words):
    assert_problems(check('[rig]\nkind = "sim"', *options), words)


def test_a_card_that_answers_late_still_gives_the_capacitance_and_ends_at_zero(check, new_card):
    card = new_card(pore=SimSettings(capture_rate_hz=0, conductance_ns=20), output_delay_s=0.004)
    found = check(card.settings_text(), "--capacitance")
    assert found["capacitance"]["capacitance_pf"] == pytest.approx(40, rel=0.05)
    card.wait_for_output(0)
    assert max(abs(mv) for _, mv in card.history()) <= 5


def test_a_wrong_command_scale_is_caught_at_a_harmless_voltage(check, new_card):
    card = new_card(product="PCIe-6341", pore=EMPTY, command_mv_per_v=100)
    found = check(card.settings_text("voltage_channel", command_mv_per_v=20.0), "--all")
    assert_problems(found, "10 mV was asked for, and voltage_channel shows 50")
    assert max(abs(mv) for _, mv in card.history()) == 50 and card.output_mv == 0


def test_blockades_do_not_pull_a_point_of_the_sweep_down():
    bins_pa = np.random.default_rng(1).normal(-100, 0.5, 150)
    bins_pa[40:] += 65
    assert open_level_pa(bins_pa, -100) == pytest.approx(-100, abs=0.3)


@pytest.mark.parametrize(("late", "delay_ms"), [({}, 4), ({"delivery_delay_s": 0.016, "output_delay_s": 0.004}, 20)])
def test_the_loopback_finds_the_cards_delay_with_the_amplifier_unplugged(
    cli, tmp_path, new_card, monkeypatch, late, delay_ms
):
    monkeypatch.setattr("poreloop.daemon.bench.loopback.TRIALS", 15)
    card, eject, returns_s = new_card(loopback=True, **late), Gate.eject, []
    monkeypatch.setattr(Gate, "eject", lambda *given: (eject(*given), returns_s.append(time.perf_counter()))[0])
    (tmp_path / "bench.toml").write_text(card.settings_text("gain_telegraph"))
    said = cli("check", tmp_path / "bench.toml", "--loopback", "--out", tmp_path / "found").out
    found = json.loads((tmp_path / "found" / "loopback.json").read_text())
    # The figure counts from the command's return, and under Wine the stand-in's own log delays that by 1 ms.
    edges_s = [at_s for at_s, mv in card.history() if mv < 0]
    true_ms = 1000 * (np.median(np.subtract(edges_s, returns_s)) + card.spec.delivery_delay_s)
    assert found["delay_ms"]["p50"] >= delay_ms > true_ms > delay_ms - 2
    assert found["card_delay_ms"] == pytest.approx(true_ms, abs=0.5)
    assert f'Set card_delay = "{round(found["card_delay_ms"], 1):g}ms"' in said
    card.wait_for_output(0)


def test_a_missing_loopback_wire_is_named(check, new_card):
    card = new_card()
    card.panel.amplifier_off = True
    assert_problems(check(card.settings_text(), "--loopback"), "No pulse came back")


def test_people_get_sentences(cli):
    result = cli("check", shipped_config("sim-hairpins.toml"))
    assert (result.code, result.out.splitlines()[-1]) == (0, "No problem found.")


def test_a_name_host_or_number_that_a_run_would_refuse_is_listed(tmp_path, cli):
    text = 'name = "a b"\n[rig]\nkind = "sim"\n[network]\nhost = "bench"\n[metadata]\nlot = 99999999999999999999999\n'
    (tmp_path / "bench.toml").write_text(text)
    listed = cli("check", tmp_path / "bench.toml").out
    assert all(words in listed for words in ("3 problems", "'a b'", "network.host", "metadata.lot"))
