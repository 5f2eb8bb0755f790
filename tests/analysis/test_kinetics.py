import math
from importlib import import_module

import numpy as np
import pytest
from models.toggles import Kind, hairpin, trace
from scipy import signal

import poreloop
from poreloop.analysis.kinetics import kinetics
from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim import simulate
from poreloop.errors import PoreloopError
from poreloop.recordings.formats import array_recording, open_recording


def measured(kind, count, duration_s, seed=1, rate_hz=50e3, filter_hz=10e3, **options):
    pa, dwells_s, spikes_per_s = trace(kind, count, duration_s, seed, rate_hz, filter_hz)
    return kinetics(array_recording(pa, rate_hz), **options), dwells_s, spikes_per_s


def means(found):
    return [level.mean_dwell_s for level in found.levels]


@pytest.mark.parametrize(("kind", "count"), [(hairpin(0.16, 3.6), 40), (hairpin(0.05, 17.6, level_spread=0.007), 20)])
def test_a_hairpin_has_three_levels_and_spikes(kind, count):
    found, dwells_s, spikes_per_s = measured(kind, count, 1.0)
    assert [level.residual for level in found.levels] == pytest.approx([0.32, 0.35, 0.48], abs=0.004)
    assert means(found) == pytest.approx(dwells_s, rel=0.05)
    assert found.spikes_per_s == pytest.approx(spikes_per_s, rel=0.15)
    (_, lower_to_middle, lower_to_upper), _, (upper_to_lower, upper_to_middle, _) = found.rates_per_s
    assert lower_to_middle < 0.05 * lower_to_upper
    assert upper_to_lower == pytest.approx(upper_to_middle, rel=0.25)
    assert not found.notes


@pytest.mark.parametrize(
    ("kind", "count", "duration_s", "recording"),
    [
        pytest.param(Kind((0.5, 0.3), (0.001, 0.2)), 20, 1.0, {}, id="too brief for the filter"),
        pytest.param(Kind((0.5, 0.3), (0.02, 0.2)), 100, 0.1, {}, id="cut short"),
        pytest.param(Kind((0.35, 0.48, 0.32), (0.001,) * 3), 8, 0.3, {}, id="all brief"),
        pytest.param(Kind((0.35, 0.48, 0.32), (0.001, 0.001, 0.02), noise=0.004), 10, 0.5, {}, id="clean"),
        pytest.param(Kind((0.7, 0.55, 0.4, 0.2), (0.002, 0.005, 0.05, 0.001)), 10, 0.5, {}, id="four"),
        pytest.param(Kind((0.6, 0.3), (0.002, 0.02), noise=0.01), 10, 0.5, {"filter_hz": 2e3}, id="slow filter"),
        pytest.param(Kind((0.5, 0.3), (0.002, 0.02)), 5, 0.3, {"rate_hz": 250e3}, id="fast rate"),
        pytest.param(Kind((0.3,), (1,), stay_s=0.002), 200, 1.0, {}, id="flat"),
        pytest.param(Kind((0.5, 0.3), (0.1, 0.1), spikes_per_s=20, spike_s=3e-4), 3, 2.0, {}, id="long spikes"),
    ],
)
def test_levels_and_mean_dwells_are_recovered(kind, count, duration_s, recording):
    found, dwells_s, _ = measured(kind, count, duration_s, **recording)
    assert means(found) == pytest.approx(dwells_s, rel=0.07)
    assert [level.half_life_s for level in found.levels] == pytest.approx(np.array(means(found)) * math.log(2))


@pytest.mark.parametrize(("step", "levels", "rate"), [(0.0, [0.3, 0.36], 0), (0.25, [0.33, 0.58], 25)])
def test_slow_noise_is_not_read_as_switching(step, levels, rate):
    rng = np.random.default_rng(1)
    pieces = [np.ones(20_000)]
    for depth in rng.choice([0.3, 0.36], 60):
        slow = signal.lfilter([0.2], [1, -0.98], rng.normal(0, 0.016, 8000))
        pieces += [depth + slow + step * (np.cumsum(rng.random(8000) < 25 / 50e3) % 2), np.ones(2000)]
    found = kinetics(array_recording(120 * rng.normal(np.concatenate(pieces), 0.02), 50e3))
    assert [level.residual for level in found.levels] == pytest.approx(levels, abs=0.01)
    assert np.sum(found.rates_per_s, 1) == pytest.approx(rate, rel=0.25)


@pytest.mark.parametrize("shift", [-500, 2500], ids=["between molecules", "during one"])
def test_events_beside_a_second_pore_make_no_levels(shift):
    pa, dwells_s, _ = trace(Kind((0.5, 0.3), (0.005, 0.005)), 30, 0.1, 1)
    pa[15_000 + 6000 * 20 + shift : 15_000 + 6000 * 26 + shift] += 120
    assert means(kinetics(array_recording(pa, 50e3))) == pytest.approx(dwells_s, rel=0.08)


def test_the_public_function_takes_paths_and_the_choice_of_events(tmp_path):
    np.save(tmp_path / "a.npy", trace(Kind((0.5, 0.3), (0.005, 0.005)), 6, 0.1, 1)[0])
    assert kinetics(str(tmp_path / "*.npy"), rate_hz=50e3, start_s=0.5).blockades == 4
    with pytest.raises(PoreloopError, match="not int"):
        kinetics(3)


def test_intervals_cover_the_truth_and_widen_where_molecules_differ():
    kind = Kind((0.5, 0.3), (0.005, 0.005))
    intervals = np.array([measured(kind, 8, 0.1, seed)[0].levels[0].mean_dwell_interval_s for seed in range(20)])
    assert np.mean((intervals[:, 0] < 0.005) & (intervals[:, 1] > 0.005)) >= 0.85
    alike, varied = (measured(kind._replace(rate_spread=spread), 15, 0.4)[0].levels[0] for spread in (1, 2))
    assert np.divide(*varied.half_life_interval_s) < 0.9 * np.divide(*alike.half_life_interval_s)


def test_the_distribution_allows_for_dwells_that_were_cut_short():
    level = measured(Kind((0.5, 0.3), (0.01, 0.05)), 150, 0.1)[0].levels[0]
    edges_s = np.array(level.distribution.edges_s)
    assert level.distribution.surviving[:-1] == pytest.approx(np.exp(-edges_s[:-1] / 0.05), abs=0.07)
    assert level.median_dwell_s == pytest.approx(level.half_life_s, rel=0.2)


@pytest.mark.parametrize("method", ["duration", "eva"])
def test_the_other_methods_agree_where_dwells_are_long(method):
    found, dwells_s, _ = measured(Kind((0.5, 0.3), (0.005, 0.02)), 5, 0.5, method=method)
    assert means(found) == pytest.approx(dwells_s, rel=0.08)


def test_pieces_and_files_change_nothing(monkeypatch):
    pa, dwells_s, _ = trace(hairpin(0.02, 10), 4, 1.0, 1)
    whole = kinetics(array_recording(pa, 50e3))
    twice = kinetics(array_recording(pa, 50e3), array_recording(-pa, 50e3))
    assert means(twice) == pytest.approx(means(whole), rel=0.005)
    assert twice.blockades == 8
    blockades = import_module("poreloop.analysis.kinetics.blockades")
    monkeypatch.setattr(blockades, "_PIECE_FRAMES", 3000)
    monkeypatch.setattr(blockades, "_JOB_SAMPLES", 70_000)
    assert means(kinetics(array_recording(pa, 50e3))) == pytest.approx(dwells_s, rel=0.04)


def test_ejections_do_not_shorten_the_dwells():
    settings = SimSettings(rate_hz=50e3, mixture={"9GC": 1.0})
    held, ejected = (kinetics(simulate(settings, 60.0, seed=1, hold_s=hold_s)[0]) for hold_s in (1.0, 0.1))
    assert len(ejected.levels) == 3
    assert means(ejected) == pytest.approx(means(held), rel=0.3)
    assert means(ejected)[0] > 0.1


def test_real_peg_has_one_level_at_the_published_depth(data):
    found = kinetics(open_recording(data / "mosaic" / "peg_500khz.f32", rate_hz=500e3, dtype="float32"))
    published = np.genfromtxt(data / "mosaic" / "peg_events.csv", delimiter=",", names=True)
    (level,) = found.levels
    assert level.residual == pytest.approx(0.352, abs=0.01)
    assert level.mean_dwell_s * 1e3 == pytest.approx(published["ResTime"][published["ResTime"] > 0].mean(), rel=0.2)


@pytest.mark.parametrize("channel", ["Channel_1", "Channel_3"])
def test_real_flat_blockades_do_not_switch_all_the_time(data, channel):
    found = poreloop.kinetics(data / "fast5" / "bulk_fast5_dummy.fast5", channel=channel)
    assert found.bias_mv == -180 and found.blockade_s > 14 and np.max(found.rates_per_s) < 5


def test_switches_that_should_be_clear_and_are_not_there_are_not_counted(data):
    """These two molecules leave their level for about 1% of the time. The likelihood alone makes that a quarter."""
    found = poreloop.kinetics(data / "fast5" / "bulk_fast5_dummy.fast5", channel="Channel_1", min_dwell_s=1)
    assert found.levels[0].time_share > 0.95 and np.sum(found.rates_per_s[0]) < 5


def test_wandering_hum_changes_nothing_in_blockades_of_seconds():
    settings = (SimSettings(rate_hz=50e3, mixture={"9CG": 1.0}, hum_pa=hum_pa) for hum_pa in (0.0, 5.0))
    clean, humming = (simulate(each, 30.0, seed=1, hold_s=8.0)[0] for each in settings)
    assert means(kinetics(humming)) == pytest.approx(means(kinetics(clean)), rel=0.1)
    assert poreloop.detect(humming)["levels"].sum() == pytest.approx(poreloop.detect(clean)["levels"].sum(), rel=0.03)


def test_voltages_are_not_mixed(data):
    recording = open_recording(data / "nanotrace" / "test_protein.abf")
    found = kinetics(recording)
    assert found.bias_mv == -100
    assert any("far from exponential" in note for note in found.notes)
    with pytest.raises(PoreloopError, match=r"no blockades at 50 mV, but .* at -100 mV"):
        kinetics(recording, bias_mv=50)
