"""The detector as the live loop uses it: told of the voltage, and asked about the pore."""

import numpy as np
import pytest
from engine.detecting import blocks, detect, ends, spans
from engine.traces import Sketch, score

from poreloop.drivers.rigs import open_rig
from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim import simulate
from poreloop.engine.detector import Detector, as_events
from poreloop.records import Blank, GainChange, Gap, Scaling, Source, VoltageChange

MS = 250


def pulse(at_ms, length_ms=10, bias_mv=120.0):
    return [VoltageChange(at_ms * MS, -120.0, pulse=True), VoltageChange((at_ms + length_ms) * MS, bias_mv)]


class Watch:
    """What the detector said after each millisecond."""

    def __init__(self, pa, marks=(), source=None):
        self.detector = detector = Detector(source or Source(250e3, bias_mv=120.0))
        self.events, self.pore, self.capture, self.open_pa, self.open_samples = [], [], [], [], []
        for block in blocks(pa, marks, [MS]):
            self.events += [event for event in as_events(detector.feed(*block)) if event.end != "withdrawn"]
            for name in ("pore", "capture", "open_pa", "open_samples"):
                getattr(self, name).append(getattr(detector, name))


@pytest.mark.parametrize("bias_mv", [120.0, None])
def test_a_molecule_right_after_a_pulse_is_captured_live(bias_mv):
    sketch = Sketch(0.4).reversal(0.2, after_s=0.1).event(0.216, 0.1, 0.4)
    seen = Watch(sketch.record(rail_pa=1000).pa, pulse(200, bias_mv=bias_mv), Source(250e3, bias_mv=bias_mv))
    assert [(event.end, event.bias_mv) for event in seen.events] == [("ejected", bias_mv), ("natural", bias_mv)]
    assert seen.events[0].stop == 200 * MS
    assert [seen.pore[ms] for ms in (20, 90, 150, 205, 215, 216)] == [
        *("learning", "open", "blocked", "settling", "open", "blocked")
    ]
    assert seen.open_samples[215] > seen.open_samples[209] == seen.open_samples[101]
    assert seen.capture[216].start == seen.events[1].sample
    assert 0 <= 251 * MS - seen.capture[250].sure_until < 80


def test_a_molecule_that_a_pulse_leaves_is_no_new_capture_until_it_is_a_clog():
    sketch = Sketch(2.2).event(0.1, 2.0, 0.35).reversal(0.2)
    seen = Watch(sketch.record().pa, pulse(200))
    assert set(seen.pore[215:1700]) == {"blocked"}
    assert set(seen.capture[200:]) == {None}
    assert (seen.pore[1720], seen.pore[2110]) == ("clogged", "open")
    assert [event.end for event in seen.events] == ["ejected", "clog"]


def test_a_lower_baseline_is_accepted_once_two_pulses_have_left_it():
    sketch = Sketch(0.5).step(0.1, -25).reversal(0.2).reversal(0.23)
    seen = Watch(sketch.record().pa, [*pulse(200), *pulse(230)])
    assert (seen.pore[225], seen.pore[260], seen.open_pa[260]) == ("blocked", "open", pytest.approx(95, abs=1))


def test_a_run_that_starts_at_zero_learns_the_open_pore_though_a_molecule_comes_at_once():
    sketch = Sketch(0.2).event(0.006, 0.15, 0.35)
    sketch.residual[:100] = 0
    seen = Watch(sketch.record().pa, [VoltageChange(100, 120.0)], Source(250e3, bias_mv=0.0))
    assert seen.capture[40].start == pytest.approx(6 * MS, abs=10)
    assert seen.capture[40].open_pa == pytest.approx(120, abs=2)


def test_a_sweep_shorter_than_the_time_to_learn_gives_its_events():
    trace = Sketch(0.02).event(0.005, 0.001, 0.4).record()
    assert score(spans(detect(trace.pa, marks=[VoltageChange(10, 120.0)])), trace.events)[:2] == (1, 1)


def test_a_pore_is_awaited_learnt_and_followed_to_a_second_one_and_a_rupture():
    sketch = Sketch(2).step(0, -120).step(0.3, 120).step(1.2, 120).step(1.7, 5000)
    source = Source(250e3, scaling=Scaling(rails=(-1000, 1000)), bias_mv=120.0)
    pa = sketch.record(rail_pa=1000).pa
    seen = Watch(pa, source=source)
    assert [seen.pore[ms] for ms in (290, 400, 1300, 1750)] == ["absent", "open", "open", "railed"]
    assert [seen.open_pa[ms] for ms in (290, 400, 1300)] == pytest.approx([np.nan, 120, 240], abs=1, nan_ok=True)
    assert (seen.events, seen.detector.clipped_samples) == ([], np.count_nonzero(pa >= 1000))


@pytest.mark.parametrize("factor", [0.1, 0.5, 2, 10])
def test_a_turned_gain_knob_is_followed_and_so_is_its_correction(factor):
    trace = Sketch(3).scatter(0.02, (1e-4, 0.005)).record()
    trace.pa[1000 * MS : 2000 * MS] *= factor
    seen = Watch(trace.pa, [GainChange(2000 * MS, Scaling((0.0, 1 / factor)))])
    assert (seen.open_pa[1600], seen.open_pa[2050]) == pytest.approx((120 * factor, 120), rel=0.02)
    result = score([(event.sample, event.stop) for event in seen.events], trace.events)
    assert min(result.precision, result.recall) > 0.97


def test_a_gap_truncates_the_event_on_either_side():
    rows = detect(Sketch(0.3).event(0.1, 0.1, 0.4).record().pa, marks=[Gap(150 * MS, 1000)])
    assert ends(rows) == ["truncated", "truncated"]
    assert (rows["stop"][0], rows["start"][1], rows["live"].tolist()) == (150 * MS, 150 * MS, [True, False])


def test_blanked_samples_are_no_event():
    pa = Sketch(1).record(filter_hz=None).pa
    marks = [Blank(start, 60) for start in range(20_000, 250_000, 500)]
    for mark in marks:
        pa[mark.sample : mark.sample + 60] = pa[mark.sample - 1]
    assert (len(detect(pa, marks=marks)), len(detect(pa)) > 10) == (0, True)


@pytest.mark.parametrize("told", [True, False])
def test_each_simulated_hairpin_is_one_event(told):
    recording, truth = simulate(SimSettings(stubborn_share=0), 15, seed=3, hold_s=0.2)
    rows = detect(recording.read(), marks=recording.marks if told else ())
    result = score(spans(rows), np.array([(visit.start, visit.stop) for visit in truth]))
    assert (result.precision, result.recall >= 0.97) == (1, True)


@pytest.mark.parametrize("samples", [16, 30, 100, 300, 1000])
def test_the_moment_at_zero_volts_before_the_bias_is_no_event(samples):
    for seed in range(10):
        rig = open_rig(SimSettings(capture_rate_hz=0), paced=False, seed=seed)
        rig.start()
        detector, first = Detector(rig.source), rig.read(samples)
        rig.set_bias(120)
        rows = [detector.feed(block.pa, block.marks) for block in (first, rig.read(25_000))]
        assert (sum(map(len, rows)), detector.pore) == (0, "open")


def test_a_molecule_that_enters_on_a_pulses_tail_is_measured_against_the_true_open_current():
    recording, _ = simulate(SimSettings(capture_rate_hz=100, drift=0), 10.0, seed=1, hold_s=0.03)
    detector = Detector(recording.source)
    rows = np.concatenate([detector.feed(block.pa, block.marks) for block in recording.blocks()])
    assert rows["live"].sum() > 100
    assert rows["open_pa"][rows["live"]] == pytest.approx(120, rel=0.02)


@pytest.mark.parametrize("ohmic", [0.7, 1.0, 1.2])
@pytest.mark.parametrize("bias_mv", [80.0, 180.0])
def test_a_molecule_that_stays_through_a_change_of_bias_is_not_taken_for_the_open_pore(bias_mv, ohmic):
    sketch = Sketch(3).hairpin(0.3, 0.9).event(2.0, 0.01, 0.4).event(2.5, 0.01, 0.4)
    sketch.baseline[500 * MS :] = ohmic * bias_mv / 120
    watch = Watch(sketch.record().pa, [VoltageChange(500 * MS, bias_mv)])
    assert [round(event.sample / MS) for event in watch.events] == [300, 2000, 2500]
    assert watch.pore[1000] == "blocked"
    assert watch.open_pa[-1] == pytest.approx(ohmic * bias_mv, rel=0.02)
