"""Signals on which one small rule decides. `.ci/rules.py` checks that every rule has a test that misses it."""

from pathlib import Path

import numpy as np
import pytest
from engine import troubles
from engine.detecting import detect, ends, spans
from engine.faults import trial
from engine.traces import Sketch, score

from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim import simulate
from poreloop.engine.detector import ENDS, Detector
from poreloop.engine.detector.levels import Level
from poreloop.engine.detector.pulses import Pulses
from poreloop.engine.detector.voltages import Voltages
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.records import GainChange, Gap, Scaling, Source, VoltageChange


@pytest.mark.parametrize("case", Path(__file__).with_name("decided_by_a_rule.txt").read_text().splitlines())
def test_a_bench_on_which_one_rule_decides(case):
    """Each line names a bench and the most faults of some kinds. Without its rule there are more, or an error."""
    family, seed, *limits = case.split()
    found = trial(family, int(seed))()
    for kind, most in (limit.split("=") for limit in limits):
        assert getattr(found, kind) <= int(most)


def scored(trace, **settings):
    return score(spans(detect(trace.pa, trace.rate_hz, **settings)), trace.events)


def test_faint_events_with_noise_of_their_own_are_not_split_into_bursts():
    sketch = Sketch(3, rate_hz=5e4).scatter(0.03, (0.001, 0.004), (0.14, 0.14), least_gap_s=0.005)
    trace, extra = sketch.record(filter_hz=None), sketch.rng.normal(0, 4, 150_000).astype(np.float32)
    assert scored(trace._replace(pa=trace.pa + extra * (sketch.residual < 1))).precision >= 0.97


def test_a_faint_event_that_switches_between_two_levels_is_no_burst():
    sketch = Sketch(2, rate_hz=5e4)
    for at in np.arange(0.2, 1.9, 0.05):
        sketch.event(at, 0.004, [0.78, 0.93, 0.78, 0.93, 0.78])
    assert scored(sketch.record(filter_hz=None)).precision >= 0.9


def test_clear_events_are_found_however_the_open_level_wanders():
    trace = Sketch(6).scatter(0.05, (2e-4, 5e-4), (0.17, 0.2)).record(flicker_pa=3)
    assert scored(trace).recall >= 0.8


def test_a_level_with_no_noise_needs_a_tenth_of_itself_for_an_event():
    pa = Sketch(1).event(0.5, 0.01, 0.4).record(0, None).pa
    pa[50_000:50_100] -= 3
    assert len(detect(pa)) == 1


@pytest.mark.parametrize("tail_pa", [4, -4])
def test_ringing_on_the_tail_of_a_pulse_is_no_event(tail_pa):
    sketch = Sketch(0.6).reversal(0.4)
    after = np.arange(5000) / 250e3
    sketch.added[103_000:108_000] += tail_pa / 240 * np.sin(2e4 * after) * np.exp(-after / 0.004)
    marks = [VoltageChange(100_000, -120.0, pulse=True), VoltageChange(102_500, 120.0)]
    assert len(detect(sketch.record(0.1).pa, marks=marks, source=Source(250e3, bias_mv=120.0))) == 0


def test_among_very_many_faint_events_the_threshold_keeps_a_floor():
    sketch = Sketch(200, rate_hz=800).scatter(0.05, (0.002, 0.003), (0.14, 0.15), least_gap_s=0.02)
    assert scored(sketch.record(filter_hz=None)).precision >= 0.998


def whys(pa, marks=(), source=None, **settings):
    detector = Detector(source or Source(250e3, bias_mv=120.0), DetectorSettings(**settings))
    detector.feed(pa, marks)
    return [change.why for change in detector.take_changes()]


def is_right(trace, marks=(), bias_mv=120.0, within=30, **settings):
    found = spans(detect(trace.pa, marks=marks, source=Source(trace.rate_hz, bias_mv=bias_mv), **settings))
    return found.shape == trace.events.shape and np.abs(found - trace.events).max(initial=0) <= within


def slow(seconds, seed=0):
    """For what takes minutes."""
    return Sketch(seconds, seed=seed, rate_hz=5e3)


# The shape of an event.


def burst(seconds, count):
    sketch = Sketch(seconds, rate_hz=5e4)
    sketch.residual[10_000 : 10_000 + 9 * count] = np.tile([0.89] * 6 + [1] * 3, count)
    return sketch.record(filter_hz=None).pa


def test_a_burst_is_split_unless_the_user_merges_its_gaps_or_it_outlasts_the_history():
    assert len(detect(burst(1, 100), 5e4)) > 50
    assert len(detect(burst(1, 100), 5e4, merge_gap=0.001)) == 1
    assert np.ptp(spans(detect(burst(4, 17_000), 5e4)), axis=1).max() > 131_072


def test_a_users_threshold_keeps_a_foot():
    trace = troubles.sloping_foot(troubles.Setup(2))
    plain, chosen = (np.median(np.ptp(spans(detect(trace.pa, **one)), axis=1)) for one in ({}, {"threshold_sd": 5}))
    assert chosen > 1.5 * plain


def test_a_faint_flat_shoulder_is_no_foot():
    sketch = Sketch(2)
    for at in np.arange(0.3, 1.9, 0.1):
        sketch.event(at, 0.012, [0.93, 0.93, 0.3])
    assert is_right(sketch.record(), within=150)


def test_an_event_that_no_frame_shows_is_found_by_a_longer_mean():
    sketch = Sketch(8, rate_hz=5e4)
    for at in np.arange(3, 7.9, 0.1):
        sketch.event(at, 0.03, 0.988)
    assert scored(sketch.record(filter_hz=None)).recall >= 0.8


def test_a_blip_counts_if_it_passes_the_users_threshold():
    pa = Sketch(0.5).record(filter_hz=None).pa
    pa[100_000] = 120 - 7.5 * 2.7
    assert (len(detect(pa)), len(detect(pa, threshold_sd=6))) == (0, 1)


def test_events_in_opposite_directions_are_not_merged():
    trace = Sketch(2).event(1.5, 0.002, 0.5).event(1.502, 0.002, 1.5).record()
    assert is_right(trace, direction="both")


def test_more_events_than_the_kernel_has_room_for_come_in_one_block():
    pa = np.tile(np.repeat(np.float32([120, 65]), [48, 16]), 195_000)
    pa[:2_700_000], pa[2_550_000:2_600_000] = 120, 65
    pa += np.random.default_rng(0).standard_normal(len(pa), np.float32)
    assert len(Detector(Source(5e7), DetectorSettings(hum=False)).feed(pa)) > 150_000


# Noise and hum.


def test_noise_that_triples_soon_gives_no_more_rows():
    pa = Sketch(12, rate_hz=5e4).record(1).pa
    pa[400_000:] = 120 + 3 * (pa[400_000:] - 120)
    assert np.sum(detect(pa, 5e4)["start"] > 410_000) <= 10


@pytest.mark.parametrize("seed", range(4))
def test_noise_that_is_smooth_over_thousands_of_samples_gives_no_rows(seed):
    assert len(detect(Sketch(2, seed=seed, rate_hz=1e6).record(filter_hz=300).pa[50_000:], 1e6)) <= 1


def with_hum(trace, hum_pa):
    return troubles.with_pa(trace, trace.pa + hum_pa(np.arange(len(trace.pa)) / trace.rate_hz))


def test_hum_with_sharp_peaks_is_taken_out():
    trace = Sketch(4).scatter(0.05, (0.001, 0.003), (0.3, 0.4)).record()
    rows = detect(with_hum(trace, lambda s: 5 * np.sin(100 * np.pi * s) - 20 * np.sin(50 * np.pi * s) ** 200).pa)
    assert np.sum(rows["start"] > 250_000) <= np.sum(trace.events[:, 0] > 250_000) + 3


@pytest.mark.parametrize(
    "hum_pa",
    [lambda s: 8 * np.sin(100 * np.pi * s) * (s < 1), lambda s: 8 * np.sin(2 * np.pi * (50 * s - s * s / 2))],
    ids=["is switched off", "glides far from the mains"],
)
def test_hum_is_no_longer_taken_out_once_it(hum_pa):
    rows = detect(with_hum(Sketch(8, rate_hz=5e4).event(0.7, 0.01, 0.4).event(7.9, 0.01, 0.4).record(), hum_pa).pa, 5e4)
    assert (rows["hum_cycles"][0] > 0, rows["hum_cycles"][-1]) == (True, 0)


def test_a_rise_does_not_cut_short_a_measurement_of_hum():
    detector = Detector(Source(250e3))
    detector.feed(with_hum(Sketch(0.5).record(), lambda s: 8 * np.sin(100 * np.pi * s)).pa)
    mains = detector._control.mains
    due = mains.due
    mains.suspect(due - 100)
    assert (mains.following, mains.due) == (True, due)


def test_an_event_that_outlasts_the_history_keeps_its_hum():
    trace = with_hum(Sketch(9, rate_hz=5e4).event(1, 7, 0.3).record(), lambda s: 8 * np.sin(100 * np.pi * s))
    assert np.abs(detect(trace.pa, 5e4)["hum_pa"][:, 0]) == pytest.approx([8], abs=0.5)


# The first level.


def test_shallow_dips_of_a_molecule_that_the_signal_starts_in_get_no_rows():
    assert is_right(Sketch(1.5).event(0, 1, ([0.3] * 19 + [0.27]) * 9 + [0.3]).record(0.5))


@pytest.mark.parametrize(
    "levels", [([0.3] * 499 + [0.1]) * 20, [0.48, 0.35, 0.32, 0.32] * 100], ids=["spikes", "toggles"]
)
def test_a_molecule_that_comes_in_with_the_first_voltage_is_one_row(levels):
    sketch = Sketch(1.5).event(0.0004, 1, levels)
    sketch.residual[:100] = 0
    assert is_right(sketch.record(), [VoltageChange(100, 120.0)], bias_mv=0.0, within=5000)


@pytest.mark.parametrize("rails", [None, (-400, 400)])
def test_a_transient_in_the_first_look_is_not_the_open_level(rails):
    sketch = Sketch(0.5).event(0.2, 0.01, 0.4)
    if rails:
        sketch.added[3000:4000] = 9
    else:
        sketch.reversal(0.02, 0.005, tail_s=0.002)
    trace = sketch.record(rail_pa=rails and 400)
    assert spans(detect(trace.pa, source=Source(250e3, scaling=Scaling(rails=rails)))).tolist() == trace.events.tolist()


def test_an_open_level_that_touches_a_named_rail_is_learnt():
    trace = Sketch(0.5).scatter(0.01, (0.001, 0.002)).record(rail_pa=121)
    rows = detect(trace.pa, source=Source(250e3, scaling=Scaling(rails=(-121, 121))))
    assert score(spans(rows), trace.events)[:2] == (1, 1)


def test_a_told_direction_is_never_in_doubt_and_an_untold_one_stays_so_through_long_events():
    sketch = Sketch(7).clog(2.5, 0.2, 1.6).scatter(0.02, (0.003, 0.01), (-0.6, -0.6))
    pa, marks = sketch.record().pa, [Gap(1_500_000, 0)]
    assert len(detect(pa, marks=marks)) == 0 < len(detect(pa, marks=marks, direction="blockade"))


def test_a_first_level_that_has_lasted_is_no_blockade_when_the_baseline_rises():
    assert len(detect(slow(20).step(17, 40).record(filter_hz=1e3).pa, 5e3)) == 0


@pytest.mark.parametrize("first", [lambda s: s.event(0, 0.2, 0.5), lambda s: s.hairpin(0, 7, 0.02)])
def test_a_first_molecule_at_half_is_not_expected_back_as_one_of_two_pores(first):
    sketch = first(Sketch(9, rate_hz=5e4)).event(7.5, 0.4, 0.49).event(8.2, 0.4, 0.49)
    assert is_right(sketch.record())


@pytest.mark.parametrize(
    "levels",
    [([0.5] * 199 + [0.1]) * 40, ([0.4] * 19 + [0.1]) * 10, ([0.6] * 19 + [0.42]) * 60, ([0.6] * 19 + [0.1]) * 10],
    ids=["at half, with brief spikes", "with deep dips", "over half, with shallow dips", "over half, but soon gone"],
)
def test_a_first_molecule_with_dips_of_its_own_is_no_baseline(levels):
    dwell_s = 1 if len(levels) != 1200 else 6
    assert is_right(Sketch(dwell_s + 1, rate_hz=5e4).event(0.5, dwell_s, [*levels, levels[0]]).record())


@pytest.mark.parametrize("seconds", [2, 9])
def test_a_baseline_that_falls_before_the_first_event_is_known_by_its_deep_events(seconds):
    sketch = Sketch(seconds, rate_hz=5e4).step(0.3, -48)
    sketch.reserve(0, 0.4)
    trace = sketch.scatter(0.05, (0.002, 0.005), (0.6, 0.8)).record()
    detector = Detector(Source(5e4))
    assert is_right(trace)
    assert len(detector.feed(trace.pa)) >= (100 if seconds > 2 else 0)


def test_one_deep_dip_does_not_make_a_long_first_molecule_the_baseline():
    assert is_right(Sketch(7, rate_hz=5e4).event(0.5, 6, [0.6] * 100 + [0.1] + [0.6] * 100).record())


def test_a_brief_event_does_not_wait_once_the_first_level_is_confirmed():
    assert len(Detector(Source(250e3)).feed(Sketch(0.22).event(0.1, 0.01, 0.4).event(0.2, 1e-4, 0.6).record().pa)) == 2


def test_many_brief_events_confirm_the_first_level():
    assert len(Detector(Source(250e3)).feed(Sketch(0.5).scatter(0.002, (1e-4, 2e-4)).record().pa)) > 100


def test_a_second_pore_that_comes_and_goes_before_any_event_leaves_no_row():
    assert len(detect(Sketch(1.5).step(1, 120).step(1.1, -120).record().pa)) == 0


def test_resets_are_taken_out_of_the_rows_that_waited_for_a_busy_pores_level():
    sketch = Sketch(5).scatter(0.002, (0.003, 0.006), (0.3, 0.3))
    for at in range(5000, 1_250_000, 25_000):
        if (sketch.residual[at - 300 : at + 300] == 1).all():
            sketch.added[at : at + 12] = -1
    assert scored(sketch.record(), direction="blockade").precision >= 0.995


# Long blockades.


def test_a_fall_that_hardly_stands_out_of_the_noise_is_soon_the_baseline():
    detector = Detector(Source(250e3))
    detector.feed(Sketch(1.6).step(1, -8).record().pa)
    assert (detector.pore, detector.open_pa) == ("open", pytest.approx(112, abs=1))


def test_a_shallow_blockade_is_a_clog_at_the_users_word():
    assert ends(detect(Sketch(1).event(0.2, 0.5, 0.8).record().pa, clog_after=0.2)) == ["clog"]


def test_the_briefest_wait_for_a_clog_works_at_a_low_rate():
    trace = Sketch(20, rate_hz=800).event(10, 0.5, 0.8).record(filter_hz=None)
    assert ends(detect(trace.pa, 800, clog_after=0.001)) == ["clog"]


def test_a_signal_that_ends_in_a_long_flat_blockade_ends_in_a_clog():
    assert ends(detect(Sketch(2.5).event(0.3, 9, 0.2).record().pa)) == ["clog"]


def test_a_molecule_that_toggles_for_over_two_minutes_is_a_clog():
    trace = slow(140).event(5, 130, [0.2, 0.35] * 400).record(filter_hz=1e3)
    assert ends(detect(trace.pa, 5e3))[0] == "clog"


def test_a_flat_level_near_half_is_the_baseline_after_two_minutes():
    detector = Detector(Source(5e3))
    detector.feed(slow(130).step(5, -70).record(filter_hz=1e3).pa)
    assert (detector.pore, detector.open_pa) == ("open", pytest.approx(50, abs=1))


def test_a_deep_noisy_blockade_never_becomes_the_baseline():
    sketch = slow(30).event(5, 20, 0.6)
    sketch.added[25_000:125_000] = sketch.rng.normal(0, 0.05, 100_000)
    assert is_right(sketch.record(1, 2e3))


def test_a_second_pore_that_has_stayed_for_minutes_is_no_longer_expected_to_leave():
    assert is_right(
        slow(320).event(2, 0.05, 0.3).step(5, 120).event(315, 0.6, 0.5).record(filter_hz=1e3), min_depth=0.2
    )


def test_a_baseline_that_falls_and_rises_a_little_is_no_molecule():
    trace = Sketch(3).step(1, -20).step(2, 20).scatter(0.02, (0.001, 0.003)).record()
    assert whys(trace.pa) == ["baseline", "baseline"]


def test_a_baseline_that_has_come_back_may_fall_again():
    sketch = Sketch(6, rate_hz=5e4).step(1, -48).step(2.5, 48).step(4, -48)
    assert min(scored(sketch.scatter(0.02, (0.002, 0.004), (0.6, 0.6)).record())[:2]) >= 0.98


@pytest.mark.parametrize(("at_s", "noise_pa", "told"), [(0.3, 2.7, False), (1, 15, False), (1, 2.7, True)])
def test_a_change_is_news_only_of_a_level_that_was_clear_and_had_lasted(at_s, noise_pa, told):
    trace = Sketch(1.5).event(0.1, 0.01, 0.1).step(at_s, 120).record(noise_pa)
    assert whys(trace.pa) == ["second-pore"] * told


def test_an_overshoot_as_a_molecule_leaves_is_no_second_pore():
    sketch = Sketch(1.5).event(0.2, 0.01, 0.4).event(1, 0.01, 0.4)
    sketch.added[252_500:252_590] = 0.4
    assert whys(sketch.record().pa) == []


def test_a_replay_that_is_asked_for_again_and_again_soon_ends():
    automaton = Detector(Source(250e3))._control.automaton
    assert [automaton.rewind(0, 1 << 19) for _ in range(16)][-1] == 1 << 19


# Changes of voltage and gain.


def stepped(sketch, at_s, share):
    sketch.baseline[sketch.at(at_s) :] *= share
    return sketch


def test_a_reversal_of_a_current_that_hardly_stands_out_of_its_noise_is_no_event():
    sketch = Sketch(1, open_pa=14).reversal(0.4, 0.05, spike=0)
    assert len(detect(sketch.record().pa)) == 0


def test_a_pulse_of_the_same_sign_ends_the_event():
    sketch = stepped(stepped(Sketch(0.5).event(0.1, 0.105, 0.4), 0.2, 2), 0.21, 0.5)
    marks = [VoltageChange(50_000, 240.0, pulse=True), VoltageChange(52_500, 120.0)]
    (row,) = detect(sketch.record().pa, marks=marks, source=Source(250e3, bias_mv=120.0))
    assert (row["stop"], ENDS[row["end"]]) == (50_000, "ejected")


def test_long_after_a_pulse_an_event_has_the_open_current_of_its_own_time():
    sketch = Sketch(2.2).reversal(0.2).event(2.1, 0.01, 0.4)
    sketch.baseline[100_000:] = np.linspace(1, 1.1, 450_000)
    marks = [VoltageChange(50_000, -120.0, pulse=True), VoltageChange(52_500, 120.0)]
    rows = detect(sketch.record().pa, marks=marks, source=Source(250e3, bias_mv=120.0))
    assert rows["open_pa"] == pytest.approx([131], abs=1)


def test_a_knob_that_is_turned_far_up_is_named():
    pa = Sketch(1.5).event(0.2, 0.01, 0.4).record().pa
    pa[250_000:] *= 10
    assert whys(pa) == ["gain"]


def test_a_pulse_may_end_at_another_voltage():
    sketch = stepped(Sketch(0.5).reversal(0.2, spike=0), 0.21, 0.3).event(0.4, 0.01, 0.4)
    marks = [VoltageChange(50_000, -120.0, pulse=True), VoltageChange(52_500, 36.0)]
    detector = Detector(Source(250e3, bias_mv=120.0))
    detector.feed(sketch.record().pa[:52_510], marks)
    assert np.isnan(detector.open_pa)


def test_pulses_that_clip_do_not_show_that_the_pore_was_emptied():
    sketch = Sketch(1).reversal(0.2, after_s=0.05).event(0.4, 0.4, 0.4).reversal(0.5)
    sketch.added[sketch.residual == -1] -= 20
    marks = [
        VoltageChange(at + end, 240.0 * end / 2500 - 120, pulse=not end)
        for at in (50_000, 125_000)
        for end in (0, 2500)
    ]
    rows = detect(sketch.record(rail_pa=1000).pa, marks=marks, source=Source(250e3, bias_mv=120.0))
    assert ends(rows) == ["ejected", "ejected"]


@pytest.mark.parametrize("apart", [30, 200, 260])
def test_a_quick_train_of_pulses_leaves_the_open_level_as_it_was(apart):
    sketch, marks = Sketch(1).event(0.2, 0.6, 0.6), []
    for at in range(75_000, 75_000 + 20 * (500 + apart), 500 + apart):
        sketch.residual[at : at + 500] = -0.6
        marks += [VoltageChange(at, -120.0, pulse=True), VoltageChange(at + 500, 120.0)]
    detector = Detector(Source(250e3, bias_mv=120.0))
    detector.feed(sketch.record().pa[:100_000], marks)
    assert (detector.pore, detector.open_pa) == ("blocked", pytest.approx(120, abs=1))


def test_a_molecule_that_never_stands_still_on_a_tail_is_a_capture():
    sketch = Sketch(0.6).event(0.3, 0.2, [0.2, 0.5, 0.35] * 45)
    stepped(sketch, 0.3, 0.8)
    detector = Detector(Source(250e3, bias_mv=120.0))
    detector.feed(sketch.record().pa[:82_000], [VoltageChange(75_000, 96.0)])
    assert detector.capture.start == pytest.approx(75_000, abs=100)


def test_changes_to_unknown_voltages_each_end_the_event():
    pa = Sketch(0.5).event(0.1, 0.3, 0.4).record().pa
    assert detect(pa, marks=[VoltageChange(50_000, None)])["stop"].tolist() == [50_000]


@pytest.mark.parametrize("bias_mv", [None, 120.0])
def test_a_ramp_from_an_unknown_voltage_or_to_the_same_one_is_a_step(bias_mv):
    trace = Sketch(0.5).event(0.1, 0.01, 0.4).event(0.4, 0.01, 0.4).record()
    marks = [VoltageChange(50_000, 150.0, ramp_samples=5000), VoltageChange(50_000, 120.0, ramp_samples=5000)]
    assert is_right(trace, marks, bias_mv)


def ramped(sketch, *knots):
    """The sketch, and the marks, for straight lines through these seconds and mV."""
    samples, mv = np.transpose([(sketch.at(at_s), mv) for at_s, mv in knots])
    sketch.baseline *= np.interp(np.arange(len(sketch.baseline)), samples, mv / 120)
    lines = zip(samples[:-1].astype(int).tolist(), np.diff(samples).astype(int).tolist(), mv[1:].tolist(), strict=True)
    return sketch.record(), [VoltageChange(at, to_mv, ramp_samples=count) for at, count, to_mv in lines]


def test_a_molecule_is_not_said_to_leave_because_a_ramp_nears_zero():
    trace, marks = ramped(Sketch(1).event(0.1, 0.9, 0.7), (0.2, 120), (0.9, 0))
    assert detect(trace.pa, marks=marks, source=Source(250e3, bias_mv=120.0))["stop"] == pytest.approx(
        [225_000], abs=3000
    )


def test_samples_that_are_lost_on_a_ramp_give_no_row():
    trace, marks = ramped(Sketch(1), (0.2, 120), (0.6, 20))
    pa = np.delete(trace.pa, slice(75_000, 110_000))
    assert len(detect(pa, marks=[*marks, Gap(75_000, 35_000)], source=Source(250e3, bias_mv=120.0))) == 0


def test_the_reading_on_a_ramp_is_the_current_itself():
    trace, marks = ramped(Sketch(1), (0.2, 120), (1.0, 20))
    detector = Detector(Source(250e3, bias_mv=120.0))
    detector.feed(trace.pa[:200_000], marks)
    assert detector.reading().mean_pa == pytest.approx(45, abs=8)


def test_the_capacitance_is_measured_once_a_slow_filter_has_let_the_ramp_through():
    sim = SimSettings(filter_hz=500, mixture={"9GC": 1}, capture_rate_hz=20)
    marks = [VoltageChange(100_000, 200.0, ramp_samples=10_000)]
    recording, _ = simulate(sim, 0.6, seed=0, voltages=marks)
    rows = detect(recording.read(), marks=marks, source=recording.source)
    assert rows["capacitance_pf"][-1] == pytest.approx(40, abs=2)


@pytest.mark.parametrize("rest", ["ends", "rails", "is cut"])
def test_a_molecule_has_its_row_if_just_after_a_step_the_signal(rest):
    sketch = Sketch(0.5).event(0.1, 0.4, 0.4)
    sketch.added[50_000:] = 20
    pa, source = sketch.record(rail_pa=1000).pa, Source(250e3, scaling=Scaling(rails=(-1000, 1000)), bias_mv=120.0)
    detector = Detector(source)
    marks = [VoltageChange(50_000, 150.0), Gap(50_100, 0)][: 1 + (rest == "is cut")]
    rows = detector.feed(pa if rest == "rails" else pa[:50_200], marks)
    assert len(detector.finish() if rest == "ends" else rows) == 1


@pytest.mark.parametrize("molecule", [False, True])
def test_a_pore_that_is_far_from_ohmic_is_soon_open_at_a_new_voltage(molecule):
    sketch = stepped(Sketch(1.2), 0.4, 0.6 * 1.5).event(1.0, 0.01, 0.4)
    trace = (sketch.event(0.3, 0.1, 0.25) if molecule else sketch).record()
    assert is_right(trace, [VoltageChange(100_000, 180.0)], within=400)


def test_a_pore_that_is_shut_for_a_sweep_is_a_clog_without_the_steps_tail():
    sketch = Sketch(1.2).event(0.1, 1.1, 0.1)
    sketch.baseline[50_000:100_000] = sketch.baseline[250_000:] = 0
    marks = [VoltageChange(50_000, 0.0), VoltageChange(100_000, 120.0), VoltageChange(250_000, 0.0)]
    rows = detect(sketch.record().pa, marks=marks, source=Source(250e3, bias_mv=120.0))
    assert (ends(rows), 102_000 < rows["start"][1] < 110_000) == (["ejected", "clog"], True)


def test_a_fixed_open_current_waits_for_a_current_of_its_sign():
    trace = stepped(Sketch(1), 0.4, -1).event(0.2, 0.01, 0.4).event(0.8, 0.01, 0.4).record()
    assert detect(trace.pa, open_pa=-125)["open_pa"] == pytest.approx([120, -125], abs=0.5)


@pytest.mark.parametrize("factor", [0.1, 10])
def test_a_corrected_gain_is_no_news(factor):
    trace = Sketch(3).scatter(0.1, (1e-4, 0.005)).record()
    trace.pa[250_000:] *= factor
    assert whys(trace.pa, [GainChange(250_000, Scaling((0.0, factor)))]) == []


def test_a_knob_that_is_turned_on_a_blocked_pore_shows_in_the_next_pulse():
    sketch, marks = Sketch(1.5), []
    for at_s in (0.7, 0.9, 1.1):
        sketch.reversal(at_s, after_s=0.0).event(at_s - 0.1, 0.1, 0.3)
        marks += [VoltageChange(sketch.at(at_s), -120.0, pulse=True), VoltageChange(sketch.at(at_s + 0.01), 120.0)]
    pa = sketch.record().pa
    pa[260_000:] *= 2
    assert whys(pa, marks) == ["gain"]


def test_only_the_same_level_counts_as_having_survived_pulses():
    pulses = Pulses()
    assert [pulses.survived(pa, since) for since, pa in enumerate([60, 61, 70, 70])] == [1, 2, 1, 2]


def test_the_levels_of_only_so_many_voltages_are_kept():
    voltages, level = Voltages(), Level(1.0, 100.0, np.ones(6), 1.0, 0.0, 10)
    for mv in range(1, 1500):
        voltages.set(mv, mv)
        voltages.keep(level)
    assert (voltages.expected(1.0, 5).doubt > 0, voltages.expected(1.0, 1499).doubt) == (True, 0)
