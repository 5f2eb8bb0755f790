import subprocess
import sys
import time

import msgspec
import numpy as np
import pytest
from drivers.reading import of_kind
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from scipy import signal

from poreloop.drivers.rig import Pulse
from poreloop.drivers.rigs import open_rig
from poreloop.drivers.settings import HairpinSettings, SimSettings, Trouble
from poreloop.drivers.sim import hairpin_blockades, simulate
from poreloop.drivers.sim.analyte import Levels
from poreloop.drivers.sim.hairpins import hairpin
from poreloop.drivers.sim.pore import Pore
from poreloop.errors import PoreloopError
from poreloop.records import GainChange, Gap, VoltageChange
from poreloop.testing import join, read_for
from poreloop.units import Seconds

EMPTY = {"capture_rate_hz": 0.0}
STEADY = EMPTY | {"flicker": 0.0, "drift": 0.0}
SILENT = STEADY | {"noise_pa": 0.0}


def biased(settings, **options):
    rig = open_rig(settings, **{"paced": False, "seed": 1} | options)
    rig.start()
    rig.set_bias(120.0)
    rig.load_pulse(Pulse(-120.0, 0.005))
    return rig


@pytest.mark.parametrize(("rate_hz", "filter_hz"), [(250e3, 10e3), (50e3, 10e3), (1e6, 100e3)])
def test_the_open_pore_has_the_current_and_noise_that_were_asked_for(rate_hz, filter_hz):
    pa = simulate(SimSettings(rate_hz=rate_hz, filter_hz=filter_hz, **STEADY), 1.0, seed=1)[0].read()
    assert pa.mean() == pytest.approx(120, abs=0.1)
    assert pa.std() == pytest.approx(2.7, rel=0.02)


def test_the_filter_is_a_four_pole_bessel():
    pore = Pore(SimSettings(**SILENT), 1, bias_mv=120)
    pore.admit("step", Levels(np.zeros(1), np.ones(1)))
    bessel = signal.bessel(4, 2 * np.pi * 10e3, analog=True, norm="mag")
    _, expected = signal.step(bessel, T=np.arange(101) / 250e3)
    pa = pore.current(100)
    assert 1 - pa / 120 == pytest.approx(expected[1:], abs=1e-4)
    assert abs(np.argmax(pa < 60) - pore.truth[0].start) <= 1


def test_flicker_falls_as_one_over_f():
    pa = simulate(SimSettings(rate_hz=20e3, noise_pa=0, drift=0, flicker=0.03, **EMPTY), 60.0, seed=1)[0].read()
    frequency_hz, density = signal.welch(pa, 20e3, nperseg=40_000)
    band = (frequency_hz >= 1) & (frequency_hz <= 300)
    assert np.polyfit(np.log(frequency_hz[band]), np.log(density[band]), 1)[0] == pytest.approx(-1, abs=0.1)
    assert pa.std() == pytest.approx(0.03 * 120, rel=0.2)


def test_a_step_moves_the_charge_of_the_capacitance_and_a_pulse_clips_and_settles():
    pore = Pore(SimSettings(tail_pa_per_mv=0, **SILENT), 1)
    pore.set_voltage(1.0)
    assert (pore.current(2500) - 1.0).sum() / 250e3 == pytest.approx(40e-3, rel=0.01)

    rig = biased(SimSettings(**SILENT))
    rig.read(25_000)
    rig.eject()
    block = rig.read(10_000)
    assert (block.raw.min(), block.raw.max()) == (-32768, 32767)
    assert np.abs(block.pa[5000:] - 120).max() < 0.5


@given(cuts=st.lists(st.integers(1, 30_000), max_size=12), seed=st.integers(0, 99))
@hypothesis_settings(max_examples=25)
def test_the_signal_is_the_same_for_any_cutting_into_reads(cuts, seed):
    troubles = (Trouble(Seconds(0.07), "gain", 2.0), Trouble(Seconds(0.09), "second-pore"))
    settings = SimSettings(
        capture_rate_hz=300, hairpins={"9TA": HairpinSettings(stay=Seconds(0.002))}, troubles=troubles
    )

    def run(cuts):
        rig, blocks = biased(settings, seed=seed), []
        for stop in sorted({*cuts, 9000, 15_000, 30_000}):
            blocks.append(rig.read(stop - rig.acquired))
            if stop in (9000, 15_000):
                rig.eject()
        block = join(blocks)
        return block.raw.tobytes(), block.marks, rig.truth

    assert run(cuts) == run([])


def test_another_seed_gives_another_signal():
    first, second = (simulate(SimSettings(), 0.01, seed=seed)[0].read() for seed in (1, 2))
    assert not np.array_equal(first, second)


@pytest.mark.parametrize(
    ("species", "lower_s", "spikes_per_s"), [("9GC", 0.16, 3.58), ("9GC-ox", 0.16, 17.6), ("9TA", 0.007, 90)]
)
def test_hairpins_have_the_published_kinetics(species, lower_s, spikes_per_s):
    analyte = hairpin(species, {species: HairpinSettings(level_spread=0)})
    rng = np.random.default_rng(1)
    ladder = [analyte.intermediate, analyte.upper, analyte.lower, analyte.spike]
    assert ladder == pytest.approx([0.35, 0.48, 0.32, 0.14], abs=0.005)
    spike_rates, exit_rates = [], []
    for residuals, dwells_s in (analyte.draw(rng) for _ in range(600)):
        rungs = np.argmin(np.abs(residuals[:, None] - ladder), axis=1)
        assert rungs[0] == 0 and (np.abs(np.diff(rungs)) == 1).all()
        if (in_lower_s := dwells_s[rungs == 2].sum()) > 2:
            spike_rates.append((rungs == 3).sum() / in_lower_s)
            exit_rates.append(((rungs[:-1] == 2) & (rungs[1:] == 1)).sum() / in_lower_s)
    assert np.mean(spike_rates) == pytest.approx(spikes_per_s, rel=0.1)
    assert 1 / np.mean(exit_rates) == pytest.approx(lower_s, rel=0.15)
    assert 1.4 < np.exp(np.std(np.log(exit_rates))) < 1.65


def test_captures_are_poisson_from_the_mixture_and_the_truth_is_in_the_signal():
    brief = HairpinSettings(stay=Seconds(0.002))
    settings = SimSettings(
        rate_hz=100e3,
        capture_rate_hz=100,
        mixture={"9GC": 3, "9TA": 1, "8GC": 0},
        hairpins={"9GC": brief, "9TA": brief},
    )
    recording, truth = simulate(settings, 20.0, seed=1)
    starts, stops = np.array([(visit.start, visit.stop) for visit in truth]).T
    waits_s = (starts[1:] - stops[:-1]) / 100e3
    assert (waits_s.mean(), waits_s.std()) == pytest.approx((0.01, 0.01), rel=0.1)
    assert np.mean([visit.species == "9GC" for visit in truth]) == pytest.approx(0.75, abs=0.04)
    blocked = np.zeros(recording.samples, bool)
    for start, stop in zip(starts, stops, strict=True):
        blocked[start:stop] = True
    assert np.mean(blocked == (recording.read() < 82)) > 0.998


def test_nothing_is_captured_at_the_wrong_polarity_or_at_zero():
    assert not simulate(SimSettings(capture_rate_hz=1000), 0.5, seed=1, bias_mv=-120)[1]
    assert not simulate(SimSettings(capture_rate_hz=1000), 0.5, seed=1, bias_mv=0)[1]
    assert simulate(SimSettings(capture_rate_hz=1000, capture_mv=-700), 0.5, seed=1, bias_mv=-700)[1]


def test_held_molecules_are_pulsed_out():
    recording, truth = simulate(SimSettings(rate_hz=50e3, capture_rate_hz=20), 10.0, seed=1, hold_s=0.05)
    pulses = {mark.sample for mark in recording.marks if mark.pulse}
    assert len(truth) > 60 and all(visit.start + 2500 in pulses for visit in truth if visit.ejected)
    assert np.mean([visit.ejected for visit in truth]) > 0.9
    assert np.median([visit.stop - visit.start for visit in truth]) == pytest.approx(2530, abs=15)


def test_a_stronger_pulse_ejects_a_stubborn_molecule_more_often():
    def success(mv):
        pore, left = Pore(SimSettings(**EMPTY), 1, bias_mv=120), 0
        for _ in range(500):
            pore.admit("stubborn", Levels(np.array([0.3]), np.array([60.0])), eject_factor=10)
            pore.set_voltage(mv)
            pore.skip(1250)
            left += pore.occupant is None
            pore.set_voltage(120)
        return left / 500

    assert success(-120) == pytest.approx(1 - np.exp(-5 / 8), abs=0.06)
    assert success(-180) > 0.9


def test_blockades_for_training_differ_from_each_other_and_start_at_the_edge():
    blockades = hairpin_blockades("9GC", 30, 0.1, seed=1)
    assert {len(one.fraction) for one in blockades if not one.whole} == {25_000}
    assert all(one.fraction.dtype == np.float32 and 0.5 < one.fraction[0] < 0.75 for one in blockades)
    assert np.mean([one.noise for one in blockades]) == pytest.approx(2.7 / 120, rel=0.05)
    assert np.median([np.median(one.fraction) for one in blockades]) == pytest.approx(0.32, abs=0.005)
    mine = SimSettings(hairpins={"mine": HairpinSettings(like="9GC", stay=Seconds(0.001))})
    assert all(one.whole for one in hairpin_blockades("mine", 5, 0.1, seed=1, settings=mine))


@pytest.mark.parametrize(
    ("what", "before_pa", "after_pa"),
    [("insertion", 0, 120), ("clog", 120, 9.6), ("second-pore", 120, 240), ("rupture", 120, 1000), ("gain", 120, 240)],
)
def test_troubles_come_when_they_are_due(what, before_pa, after_pa):
    block = biased(SimSettings(troubles=(Trouble(Seconds(0.1), what, 2.0),), **SILENT)).read(50_000)
    assert block.pa[[24_999, 25_100, -1]] == pytest.approx([before_pa, after_pa, after_pa], abs=0.1)
    assert block.marks == [VoltageChange(0, 120.0)]


def test_the_users_word_on_the_gain_restores_the_current():
    rig = biased(SimSettings(troubles=(Trouble(Seconds(0.05), "gain", 2.0),), **SILENT))
    rig.read(25_000)
    rig.set_gain(20.0)
    block = rig.read(100)
    assert [mark.sample for mark in of_kind(GainChange, block)] == [25_000]
    assert block.pa == pytest.approx(120, abs=0.1)


def test_a_reader_that_falls_behind_loses_the_buffer_and_is_told_how_much():
    began_s = time.perf_counter()
    rig = biased(SimSettings(buffer=Seconds(0.2), **EMPTY), paced=True)
    first = rig.read(250)
    rig.eject()
    time.sleep(0.3)
    block = join([first, read_for(rig, 0.05)])
    gap = of_kind(Gap, block)[0]
    lost = sum(gap.lost for gap in of_kind(Gap, block))
    assert gap.sample == 250 and 0.3 * 250e3 <= lost <= (time.perf_counter() - began_s) * 250e3 - len(block.pa)
    assert of_kind(VoltageChange, block)[-1].mv == 120.0 and np.median(block.pa[-2000:]) == pytest.approx(120, abs=3)


def test_the_truth_is_bounded():
    brief = {"9TA": HairpinSettings(stay=Seconds(1e-4))}
    pore = Pore(SimSettings(capture_rate_hz=5000, mixture={"9TA": 1}, hairpins=brief), 1, bias_mv=120, truth_limit=100)
    pore.current(100_000)
    assert 50 <= len(pore.truth) <= 100 and pore.truth[-1].start > 99_000


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"mixture": {"9gc": 1}}, "Did you mean '9GC'"),
        ({"mixture": {"mine": 1}, "hairpins": {"mine": HairpinSettings(lower=0.2)}}, "needs `like`"),
        ({"hairpins": {"9gc": HairpinSettings(lower=0.2)}}, "Did you mean '9GC'"),
        ({"mixture": {}}, "share above 0"),
        ({"capture_mv": 0}, "cannot be 0"),
        ({"eject_time": Seconds(0)}, "eject_time must be"),
    ],
)
def test_bad_settings_are_named(changes, words):
    with pytest.raises(PoreloopError, match=words):
        open_rig(SimSettings(**changes))


@pytest.mark.parametrize("value", [float("inf"), float("nan"), -1.0])
def test_numbers_in_settings_are_bounded(value):
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert({"noise_pa": value}, SimSettings)


def test_settings_import_nothing_heavy():
    code = "import sys, poreloop.drivers.rigs; sys.exit(bool({'numba', 'nidaqmx', 'scipy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
