"""Signals on which one small rule decides. Each test fails if its rule is switched off."""

import numpy as np
import pytest
from engine.detecting import detect, spans
from engine.traces import Sketch, score

from poreloop.records import Source, VoltageChange


def scored(trace):
    return score(spans(detect(trace.pa, trace.rate_hz)), trace.events)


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


