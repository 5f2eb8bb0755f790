"""Waveforms, unzipping, recapture and the rough profile, against their formulas."""

import numpy as np
import pytest
from scipy import signal, stats

from poreloop.daemon.settings import load_settings
from poreloop.drivers.rigs import open_rig
from poreloop.drivers.settings import HairpinSettings, SimSettings, Trouble
from poreloop.drivers.sim import simulate
from poreloop.drivers.sim.analyte import Levels
from poreloop.drivers.sim.pore import Pore
from poreloop.errors import PoreloopError
from poreloop.records import VoltageChange
from poreloop.shipped import shipped_config
from poreloop.units import Seconds

SILENT = {"capture_rate_hz": 0.0, "flicker": 0.0, "drift": 0.0, "noise_pa": 0.0}
UNZIPPING = {"unzip_time": Seconds(2.0), "unzip_mv": 22.0}
STAYER = Levels(np.array([0.3]), np.array([1e4]))


def test_a_ramp_gives_ohms_law_plus_the_capacitive_current_and_a_later_one_starts_where_it_was():
    changes = [VoltageChange(1000, 100.0, ramp_samples=12_500), VoltageChange(11_000, 20.0, ramp_samples=10_000)]
    recording, _ = simulate(SimSettings(tail_pa_per_mv=0, **SILENT), 0.1, seed=1, bias_mv=-100, voltages=changes)
    mv = np.interp(np.arange(25_000) - 8, [1000, 11_000, 21_000], [-100, 60, 20])  # the filter is 8 samples late
    expected = np.where(mv > 0, mv, 0.8 * mv) + 40e-3 * np.gradient(mv) * 250e3
    settled = np.r_[:1000, 1300:11_000, 11_300:21_000, 21_300:25_000]
    assert recording.read()[settled] == pytest.approx(expected[settled], abs=0.1)
    assert list(recording.marks) == changes


@pytest.mark.parametrize("capture_mv", [120.0, -120.0])
@pytest.mark.parametrize("volts_per_s", [0.5, 10.0])
def test_escape_voltages_on_a_ramp_follow_the_formula(volts_per_s, capture_mv):
    pore, sign = Pore(SimSettings(capture_mv=capture_mv, **UNZIPPING, **SILENT), 1), np.sign(capture_mv)
    samples = round(0.28 / volts_per_s * 250e3)
    for _ in range(500):
        pore.set_voltage(20 * sign)
        pore.admit("duplex", STAYER)
        pore.set_voltage(300 * sign, samples)
        pore.skip(samples)

    def escaped(mv):
        return 1 - np.exp(-22 / (1e3 * volts_per_s * 2.0) * (np.exp(mv / 22) - np.exp(20 / 22)))

    assert stats.kstest([sign * visit.exit_mv for visit in pore.truth], escaped).pvalue > 0.01
    assert not any(visit.ejected for visit in pore.truth)


def test_a_held_molecule_unzips_at_the_rate_of_its_voltage_and_can_still_be_ejected():
    long = {"9GC": HairpinSettings(stay=Seconds(3.0))}
    settings = SimSettings(rate_hz=20e3, capture_rate_hz=500, mixture={"9GC": 1}, hairpins=long, **UNZIPPING)
    _, truth = simulate(settings, 10.0, seed=1)
    assert np.mean([one.stop - one.start for one in truth]) / 20e3 == pytest.approx(2 / np.exp(120 / 22), rel=0.1)
    _, truth = simulate(settings, 0.5, seed=1, hold_s=0.001)
    assert np.mean([visit.ejected for visit in truth]) > 0.7


def test_molecules_enter_during_a_ramp_as_its_voltage_allows():
    brief = {"9TA": HairpinSettings(stay=Seconds(1e-5))}
    settings = SimSettings(capture_rate_hz=500, mixture={"9TA": 1}, hairpins=brief)
    _, truth = simulate(settings, 2.0, seed=1, bias_mv=0, voltages=[VoltageChange(0, 120.0, ramp_samples=500_000)])
    assert truth[0].start > 125_000
    assert len(truth) == pytest.approx(500 * (1 - 0.25**2), rel=0.12)


@pytest.mark.parametrize("delay_s", [0.002, 0.02])
def test_the_chance_of_recapture_falls_with_the_delay(delay_s):
    pore = Pore(SimSettings(recapture_time=Seconds(0.02), **SILENT), 1)
    for _ in range(500):
        pore.set_voltage(120)
        pore.admit("dna", Levels(np.array([0.3]), np.array([0.001])))
        pore.skip(250 + round(delay_s * 250e3))
        pore.set_voltage(-120)
        pore.skip(50_000)
    returned = [visit for visit in pore.truth if visit.returns]
    assert len(returned) / 500 == pytest.approx(np.exp(-delay_s / 0.02), abs=0.05)
    assert {(visit.ejected, visit.exit_mv) for visit in returned} == {(False, -120)}


def test_one_molecule_can_go_back_and_forth_with_its_levels_turned_round():
    pore = Pore(SimSettings(recapture_time=Seconds(100), tail_pa_per_mv=0, **SILENT), 1, bias_mv=120)
    pore.admit("dna", Levels(np.array([0.25, 0.5]), np.array([0.001, 0.001])))
    pieces = [pore.current(2500)]
    for mv in (-120, 120):
        pore.set_voltage(mv)
        pieces.append(pore.current(50_000 if mv > 0 else 10_000))
    pa = np.concatenate(pieces)
    assert [visit.returns for visit in pore.truth] == [0, 1, 2]
    levels = [pa[visit.start + after] for visit in pore.truth for after in (125, 375)]
    assert levels == pytest.approx([30, 60, -48, -24, 30, 60], abs=0.5)


def test_hum_has_harmonics_and_a_wandering_frequency():
    pa = simulate(SimSettings(rate_hz=10e3, hum_pa=8, mains_hz=60, **SILENT), 40.0, seed=1)[0].read() - 120.0
    hz, density = signal.periodogram(pa, 10e3)
    amplitudes = [np.sqrt(2 * density[abs(hz - 60 * number) < 5].sum() * hz[1]) for number in (1, 2, 3, 4, 5, 7)]
    assert amplitudes == pytest.approx([8, 1.2, 3.2, 0, 1.6, 0.8], abs=0.05)
    fundamental = signal.sosfiltfilt(signal.butter(2, [50, 70], "band", fs=10e3, output="sos"), pa)
    cycles = np.diff(np.unwrap(np.angle(signal.hilbert(fundamental)))[10_000:-10_000:10_000]) / (2 * np.pi)
    assert 0.03 < cycles.std() < 0.2 and cycles.mean() == pytest.approx(60, abs=0.2)


def test_the_offset_drifts_and_shows_at_zero_volts():
    settings = SimSettings(rate_hz=1e3, filter_hz=200, offset_drift_mv=3, rectification=1, **SILENT)
    assert simulate(settings, 2000.0, seed=1, bias_mv=0)[0].read().std() == pytest.approx(3, rel=0.25)


def test_the_headstage_resets_after_its_charge():
    recording, truth = simulate(SimSettings(reset_charge_pc=10, **SILENT), 1.0, seed=1)
    starts, stops = np.array(truth.resets).T
    assert (starts[1:] - stops[:-1]) / 250e3 == pytest.approx(10 / 120, rel=1e-3)
    dips = np.flatnonzero(np.diff((recording.read() < 60).astype(int)) == 1)
    assert dips == pytest.approx(starts[starts < 250_000], abs=2)


def test_a_second_pore_comes_and_goes_as_the_truth_says():
    times = {"second_pore_every": Seconds(0.1), "second_pore_stay": Seconds(0.025)}
    recording, truth = simulate(SimSettings(rate_hz=20e3, **times, **SILENT), 30.0, seed=1)
    doubled = np.zeros(recording.samples, bool)
    for start, stop in truth.second_pores:
        doubled[start:stop] = True
    assert np.mean(doubled == (recording.read() > 180)) > 0.999
    assert doubled.mean() == pytest.approx(0.2, abs=0.04)


def test_each_seed_has_another_pore():
    pores = [Pore(SimSettings(pore_spread=0.1, **SILENT), seed, bias_mv=120) for seed in range(60)]
    open_pa = np.array([pore.current(1)[0] for pore in pores])
    assert open_pa == pytest.approx([120 * pore.truth.pore.conductance_ns for pore in pores], rel=1e-4)
    for pore in pores:
        pore.admit("one", STAYER)
    depths = 1 - np.array([pore.current(200)[-1] for pore in pores]) / open_pa
    assert (np.log(open_pa).std(), np.log(depths).std()) == pytest.approx((0.1, 0.025), rel=0.25)


def test_the_rough_profile_has_every_fault_and_each_can_be_turned_off():
    rough = load_settings(shipped_config("sim-rough.toml")).rig
    _, truth = simulate(rough, 30.0, seed=1)
    assert truth.resets and truth.second_pores and truth.pore.hum_pa and truth.pore.offset_drift_mv
    off = dict.fromkeys(["hum_pa", "offset_drift_mv", "reset_charge_pc", "second_pore_every", "pore_spread"], 0.0)
    signals = [simulate(one, 1.0, seed=1)[0].read() for one in (SimSettings(profile="rough", **off), SimSettings())]
    assert np.array_equal(*signals)


@pytest.mark.parametrize("seed", range(4))
def test_a_rough_signal_with_ramps_is_the_same_for_any_cutting_into_reads(seed):
    times = {"second_pore_every": Seconds(0.03), "second_pore_stay": Seconds(0.01), "recapture_time": Seconds(1.0)}
    settings = SimSettings(profile="rough", reset_charge_pc=1, capture_rate_hz=300, **times, **UNZIPPING)

    def run(cuts):
        rig, pieces = open_rig(settings, paced=False, seed=seed), []
        rig.set_bias(120)
        for stop in sorted({*cuts, 9000, 20_000, 40_000}):
            pieces.append(rig.read(stop - rig.acquired).raw)
            if stop in (9000, 20_000):
                rig.ramp(180 if stop == 9000 else -120, 0.05 if stop == 9000 else 0.002)
        return np.concatenate(pieces).tobytes(), rig.truth, rig.truth.resets

    assert run(np.random.default_rng(seed).integers(1, 40_000, 300).tolist()) == run([])


def test_the_sample_can_change_in_mid_run():
    change = Trouble(Seconds(1.0), "sample", mixture={"9TA": 1})
    settings = SimSettings(rate_hz=20e3, capture_rate_hz=100, mixture={"9GC": 1}, troubles=(change,))
    _, truth = simulate(settings, 2.0, seed=1, hold_s=0.01)
    assert {(visit.start > 20_000, visit.species) for visit in truth} == {(False, "9GC"), (True, "9TA")}


def test_half_of_the_law_of_unzipping_is_refused():
    with pytest.raises(PoreloopError, match="go together"):
        SimSettings(unzip_mv=22)
