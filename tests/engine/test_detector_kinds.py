"""Each kind of trouble that other laboratories' signals have, alone and mixed, at both polarities."""

import warnings

import numpy as np
import pytest
from engine import troubles
from engine.detecting import all_rows, blocks, detect, ends, spans
from engine.traces import Sketch, score

import poreloop
from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim import simulate
from poreloop.engine.detector import Detector, Interference
from poreloop.records import Source, VoltageChange


def totals(traces):
    """Precision and recall over several traces, and the worst of either on one."""
    scores = [score(spans(detect(trace.pa, trace.rate_hz)), trace.events) for trace in traces]
    return *np.mean([one[:2] for one in scores], axis=0), min(min(one[:2]) for one in scores)


@pytest.mark.parametrize("kind", troubles.KINDS, ids=lambda kind: kind.__name__)
def test_each_kind_of_trouble(kind):
    precision, recall, worst = totals(kind(troubles.Setup(seed)) for seed in range(8))
    assert precision >= 0.98
    assert recall >= (0.95 if kind is troubles.bursts else 0.98)
    assert worst >= 0.9


@pytest.mark.parametrize("seed", range(16))
def test_troubles_mixed_at_random(seed):
    assert totals([troubles.mixture(seed)])[2] >= 0.95


@pytest.mark.parametrize("bias_mv", [120.0, -120.0])
@pytest.mark.parametrize(("rate_hz", "hold_s"), [(3, None), (10, 0.3), (20, 0.05), (100, 0.02)])
def test_the_rough_simulator(rate_hz, hold_s, bias_mv):
    sim = SimSettings(profile="rough", capture_rate_hz=rate_hz, capture_mv=bias_mv, second_pore_every=3.0)
    recording, truth = simulate(sim, 12, seed=40 + (bias_mv < 0), hold_s=hold_s, bias_mv=bias_mv)
    rows = detect(recording.read(), marks=recording.marks, source=recording.source)
    result = score(spans(rows), np.array([(visit.start, visit.stop) for visit in truth]))
    assert len(truth.second_pores) >= 2
    assert min(result.precision, result.recall) >= 0.95


@pytest.mark.parametrize("seed", range(6))
def test_pulses_with_a_sloping_foot_are_one_population(seed):
    rows = detect(troubles.sloping_foot(troubles.Setup(seed)).pa)
    assert np.mean(np.abs(rows["stop"] - rows["start"] - 200) < 50) >= 0.94


@pytest.mark.parametrize("levels", [[0.85, 0.2], [0.2, 0.85], [0.9, 0.8, 0.7, 0.1]])
def test_a_flat_shoulder_is_no_foot(levels):
    trace = Sketch(0.3).event(0.2, 0.008, levels).record(1.5)
    assert np.abs(spans(detect(trace.pa)) - trace.events).max() <= 3


def test_resets_alone_give_no_row_and_brief_molecules_are_no_resets():
    sketch = Sketch(3)
    sketch.added[np.arange(750_000) % 25_000 // 12 == 1000] = -1
    assert len(detect(sketch.record().pa)) == 0
    trace = Sketch(3).scatter(0.02, (5e-5, 6e-5), (0.95, 1)).record()
    assert score(spans(detect(trace.pa)), trace.events).recall > 0.98


def test_the_first_resets_give_no_row_though_captures_come_between():
    sketch = Sketch(0.7).event(0.12, 0.05, 0.4).event(0.22, 0.05, 0.4).event(0.32, 0.05, 0.4)
    sketch.added[np.arange(175_000) % 25_000 // 12 == 2000] = -1
    trace = sketch.record()
    assert score(spans(detect(trace.pa)), trace.events)[:2] == (1, 1)


@pytest.mark.parametrize(("lower_s", "spikes_per_s"), [(0.16, 4), (0.04, 35), (0.007, 90)])
def test_a_start_in_a_long_toggling_blockade_is_one_row(lower_s, spikes_per_s):
    trace = Sketch(13, rate_hz=5e4).hairpin(0, 12, lower_s, spikes_per_s).scatter(0.05, (0.002, 0.01)).record()
    found = spans(detect(trace.pa, 5e4))
    assert np.abs(found[:5] - trace.events[:5]).max() <= 3


@pytest.mark.parametrize("rate_hz", [100, 200])
def test_molecules_that_enter_on_a_pulses_tail_are_captures(rate_hz):
    recording, truth = simulate(SimSettings(capture_rate_hz=rate_hz), 8, seed=2, hold_s=0.02)
    rows = detect(recording.read(), marks=recording.marks, source=recording.source)
    result = score(spans(rows[rows["live"]]), np.array([(visit.start, visit.stop) for visit in truth]))
    assert min(result.precision, result.recall) >= 0.98


def test_the_hum_on_an_event_is_the_same_live_and_offline_and_is_taken_out():
    trace = Sketch(2).event(1.0, 0.2, 0.4).record()
    pa = troubles.with_pa(trace, trace.pa + troubles.hum(np.random.default_rng(3), 500_000, 250e3, 10)).pa
    (row,) = detect(pa)
    start, stop = row["start"], row["stop"]
    offline = Interference.of(row).removed(pa[start:stop], start)
    assert np.std(offline - trace.pa[start:stop]) < 1.5 < 6 < np.std(pa - trace.pa)
    detector = Detector(Source(250e3))
    for block in blocks(pa[: start + 5000], (), [250]):
        detector.feed(*block)
    hum = detector.interference(detector.capture.start)
    live = [hum.removed(pa[first : min(first + 777, stop)], first) for first in range(start, stop, 777)]
    assert np.array_equal(np.concatenate(live), offline)
    assert all_rows(pa, Source(250e3), sizes=[313]).tobytes() == all_rows(pa, Source(250e3)).tobytes()


def test_the_tails_of_pulses_do_not_pass_for_hum():
    recording, _ = simulate(SimSettings(hum_pa=5, capture_rate_hz=100), 6, seed=50, hold_s=0.02)
    rows = detect(recording.read(), marks=recording.marks, source=recording.source)
    assert np.abs(rows["hum_pa"][-50:, 0]) == pytest.approx(5, abs=0.7)


def test_hum_that_is_switched_on_is_found():
    trace = Sketch(6).scatter(0.03, (0.001, 0.004), (0.15, 0.2)).record()
    trace.pa[250_000:] += troubles.hum(np.random.default_rng(3), 1_250_000, 250e3, 15)
    result = score(spans(detect(trace.pa)), trace.events)
    assert min(result.precision, result.recall) > 0.9


# Through a change of voltage.


def held(voltages, unzip_s=5.0):
    sim = SimSettings(mixture={"9GC": 1}, capture_rate_hz=20, unzip_time=unzip_s, unzip_mv=22)
    recording, truth = simulate(sim, 6, seed=0, voltages=voltages)
    return detect(recording.read(), marks=recording.marks, source=recording.source), truth


def every(period, *changes):
    return [
        VoltageChange(first + at, mv, ramp_samples=n) for first in range(0, 1_400_000, period) for at, mv, n in changes
    ]


def test_a_molecule_that_stays_across_steps_is_one_row_with_its_capture_voltage():
    rows, truth = held(every(100_000, (50_000, 40.0, 0), (75_000, 120.0, 0)), unzip_s=60.0)
    assert min(score(spans(rows), np.array([(visit.start, visit.stop) for visit in truth]))[:2]) >= 0.95
    carried = rows[(rows["start"] % 100_000 < 49_000) & (rows["stop"] - rows["start"] > 51_000)]
    assert len(carried) >= 3
    assert set(carried["bias_mv"]) == {120}
    assert carried["residual"] == pytest.approx(0.35, abs=0.07)
    assert set(ends(rows[:-1])) == {"natural"}


@pytest.mark.parametrize("v_per_s", [2, 4, 10])
def test_a_ramp_gives_the_voltage_at_which_each_molecule_left(v_per_s):
    samples = round(0.18 / v_per_s * 250e3)
    rows, truth = held(every(50_000, (20_000, 20.0, 0), (21_500, 200.0, samples), (21_500 + samples, 120.0, 0)))
    left = {visit.start: visit.exit_mv for visit in truth if visit.exit_mv and visit.exit_mv != 120}
    errors = [row["exit_mv"] - mv for row in rows for start, mv in left.items() if abs(row["start"] - start) < 20]
    assert np.sum(np.abs(errors) < 2) >= 0.85 * len(left) > 8
    assert rows["capacitance_pf"][-1] == pytest.approx(40, abs=3)


def test_a_reversal_each_second_makes_no_clogs():
    sim = SimSettings(stubborn_share=0, capture_rate_hz=20)
    recording, truth = simulate(sim, 6, seed=1, voltages=every(500_000, (250_000, -120.0, 0), (499_999, 120.0, 0)))
    rows = detect(recording.read(), marks=recording.marks, source=recording.source)
    assert (len(rows), "clog" in ends(rows)) == (len(truth), False)


def test_a_good_pore_at_zero_volts_has_a_reading_and_is_not_absent():
    sketch = Sketch(0.6).step(0.3, -116)
    detector = Detector(Source(250e3, bias_mv=120.0))
    detector.feed(sketch.record().pa, [VoltageChange(75_000, 0.0)])
    assert (detector.pore, detector.open_pa) == ("open", pytest.approx(4, abs=0.3))
    assert detector.reading() == pytest.approx((4, 2.7, 116 / 120), abs=0.1)


def test_a_level_is_waited_for_in_compiled_code():
    pa = Sketch(0.3).event(0.1, 0.09, [0.7, 0.3, 0.7]).record().pa
    detector = Detector(Source(250e3))
    detector.feed(pa[:26_000])
    assert (detector.residual, detector.capture.residual) == pytest.approx((0.7, 0.7), abs=0.03)
    detector.watch_level(0.2, 0.4, 1000)
    detector.feed(pa[26_000:33_000])
    assert detector.level_met_at is None
    detector.feed(pa[33_000:])
    assert detector.level_met_at == pytest.approx(33_550, abs=64)


# What a file's own signal shows, and the user's last word.


def table(trace, **options):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        events = poreloop.detect(trace.pa, trace.rate_hz, **options)
    edges = np.column_stack([events.start_s, events.start_s + events.dwell_s]) * trace.rate_hz
    return events, score(edges.round().astype(int), trace.events), " ".join(str(one.message) for one in said)


@pytest.mark.parametrize("open_pa", [120, -900])
@pytest.mark.parametrize(
    ("gap_s", "dwell_s", "depth"),
    [
        (0.05, (0.001, 0.01), (-0.5, -0.2)),
        (0.05, (0.004, 0.004), (-0.3, -0.3)),
        (0.1, (2e-4, 0.001), (-0.2, -0.2)),
        (0.002, (0.005, 0.02), (0.3, 0.3)),
        (0.002, (0.005, 0.02), (1, 1)),
        (0.001, (0.005, 0.02), (0.2, 0.3)),
    ],
)
def test_upward_events_are_told_from_a_pore_that_is_mostly_blocked(open_pa, gap_s, dwell_s, depth):
    trace = Sketch(2, seed=3, open_pa=open_pa).scatter(gap_s, dwell_s, depth).record(abs(open_pa) / 45)
    assert min(table(trace)[1][:2]) > 0.98


@pytest.mark.parametrize("open_pa", [120, -900])
def test_a_subtracted_baseline_gives_no_rows_until_its_offset_is_given(open_pa):
    trace = Sketch(2, open_pa=open_pa).scatter(0.03, (0.001, 0.01)).record(abs(open_pa) / 45)
    trace = troubles.with_pa(trace, trace.pa - open_pa)
    events, _, said = table(trace)
    assert (len(events), "--offset" in said) == (0, True)
    assert table(trace, offset_pa=open_pa)[1][:2] == (1, 1)


@pytest.mark.parametrize("open_pa", [120, -900])
@pytest.mark.parametrize(("gap_s", "height"), [(0.09, 0.3), (0.02, 0.6)])
def test_untold_upward_events_give_a_running_detector_no_rows_and_a_doubt(open_pa, gap_s, height):
    sketch = Sketch(6, open_pa=open_pa).scatter(gap_s, (0.003, 0.01), (-height, -height))
    detector = Detector(Source(250e3))
    rows = len(detector.feed(sketch.record(abs(open_pa) / 45).pa)) + len(detector.finish())
    assert (rows, detector.direction_in_doubt) == (0, True)


def test_no_events_come_with_what_was_seen():
    assert "120 pA with 2.7 pA rms" in table(Sketch(1).record())[2].replace("119.9", "120").replace("120.1", "120")


def test_the_user_has_the_last_word():
    trace = Sketch(0.6).event(0.2, 0.002, 0.8).event(0.3, 0.002, 0.4).event(0.305, 0.002, 0.4).record()
    assert len(table(trace)[0]) == 3
    assert table(trace, open_pa=121)[0].open_pa.tolist() == [121] * 3
    assert len(table(trace, threshold_pa=40)[0]) == len(table(trace, threshold_sd=15)[0]) == 2
    assert len(table(trace, threshold_sd=3)[0]) > 10
    assert table(trace, merge_gap="4ms")[0].dwell_s.tolist() == pytest.approx([0.002, 0.007], abs=1e-4)
    assert len(table(trace, merge_gap="2ms")[0]) == 3
    humming = troubles.with_pa(trace, trace.pa + 3 * np.sin(np.arange(150_000) * np.pi / 2500))
    assert table(humming)[0].noise_pa.max() < 3 < table(humming, hum=False)[0].noise_pa.min()


@pytest.mark.parametrize("seed", [5, 8, 9])
def test_events_at_nearly_even_intervals_are_not_learnt_as_hum(seed):
    rate_hz = (250e3, 1e5, 5e4)[seed % 3]
    trace = Sketch(6, seed=seed, rate_hz=rate_hz).scatter(1e-4, (1e-4, 1e-3), (0.6, 0.7), least_gap_s=0.002).record()
    rng = np.random.default_rng(seed)
    pa = trace.pa + troubles.hum(rng, len(trace.pa), rate_hz, rng.uniform(3, 10)).astype(np.float32)
    assert min(score(spans(detect(pa, rate_hz)), trace.events)[:2]) >= 0.99


@pytest.mark.parametrize("seed", [116, 138, 141])
def test_an_event_on_the_slope_of_a_falling_baseline_is_no_second_pore(seed):
    assert totals([troubles.falling_baseline(troubles.Setup(seed))])[2] >= 0.95
