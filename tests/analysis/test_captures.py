import numpy as np
import pytest

from poreloop.analysis.captures import UNKNOWN_MV, capture_voltage, held_voltages, open_samples, presence_s
from poreloop.analysis.events import find_events
from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim import simulate
from poreloop.dsp.histogram import all_points, count_in_bins, log_bins
from poreloop.records import VoltageChange


@pytest.mark.parametrize("seed", range(20))
def test_open_time_is_that_of_counting_sample_by_sample(seed):
    rng = np.random.default_rng(seed)
    starts = rng.integers(0, 1000, rng.integers(12))
    stops = starts + rng.integers(0, 90, len(starts))
    changes = [
        VoltageChange(sample, rng.choice([40.2, 120.0, None]), 0, index == 3, rng.choice([0, 0, 70]))
        for index, sample in enumerate(np.sort(rng.integers(0, 1000, rng.integers(12))).tolist())
    ]
    mv = np.full(1100, 120.0)
    for change in changes:
        mv[change.sample :] = np.nan if change.pulse else UNKNOWN_MV if change.mv is None else round(change.mv)
        mv[change.sample : change.sample + change.ramp_samples] = np.nan
    for start, stop in zip(starts, stops, strict=True):
        mv[start:stop] = np.nan
    found = open_samples(starts, stops, held_voltages(120.0, changes), np.array([100, 400, 900]))
    for key in (40, 120, UNKNOWN_MV):
        assert list(found.get(key, [0, 0])) == [(mv[100:400] == key).sum(), (mv[400:900] == key).sum()]


def test_the_rate_is_right_at_a_hundred_a_second_although_some_molecules_outstay_their_pulse():
    settings = SimSettings(rate_hz=50e3, capture_rate_hz=100, stubborn_share=0.05)
    recording, truth = simulate(settings, 40.0, seed=1, hold_s=0.005)
    voltages, edges, rows = (
        held_voltages(120.0, recording.marks),
        np.array([0, recording.samples]),
        find_events(recording),
    )
    found = len(rows) / open_samples(rows["start"], rows["stop"], voltages, edges)[120] * 50e3
    true = len(truth) / open_samples(*np.array([(one.start, one.stop) for one in truth]).T, voltages, edges)[120] * 50e3
    assert found == pytest.approx(true, rel=0.015) and found == pytest.approx(100, rel=0.05)


def test_neither_a_burst_of_flicker_nor_one_stuck_molecule_sets_the_capture_voltage():
    spans = [(200, start, start + 1) for start in range(0, 30_000, 500)]
    spans += [(-140, start, start + 1) for start in range(30_000, 31_000, 2)] + [(-200, 32_000, 40_000)]
    assert capture_voltage(presence_s(*np.array(spans).T, 1000.0)) == 200


def test_histograms_have_no_comb():
    rng = np.random.default_rng(0)
    edges, counts = all_points((rng.integers(0, 1000, 400_000) * 0.305).astype(np.float32))
    assert counts.sum() == 400_000 and counts[:-1].std() < 0.05 * counts.mean()
    values = rng.normal(0, 200, 1000)
    assert count_in_bins(values, edges).tolist() == np.histogram(values, edges)[0].tolist()
    times_s = np.round(np.exp(rng.uniform(np.log(0.5), np.log(500), 400_000))) / 1000
    edges, weights = log_bins(times_s, 1000.0, 40)
    heights = (np.histogram(times_s, edges)[0] * weights)[:-3]
    assert heights == pytest.approx(heights.mean(), rel=0.05)
