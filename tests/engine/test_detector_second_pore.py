"""A second pore comes and goes. Its current adds to the first one's, whatever is in that."""

import numpy as np
import pytest
from engine.detecting import blocks, detect, spans
from engine.traces import Sketch, score

from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim import simulate
from poreloop.engine.detector import Detector
from poreloop.records import Source, VoltageChange

MS = 250
SOURCE = Source(250e3, bias_mv=120.0)


def with_second_pore(sketch, start_s, stop_s):
    sketch.added[sketch.at(start_s) : sketch.at(stop_s)] += sketch.baseline[sketch.at(start_s) : sketch.at(stop_s)]
    return sketch


def watch(pa, marks=()):
    """The pore's state and open current at the end, and why its level changed."""
    detector = Detector(SOURCE)
    for block in blocks(pa, marks, [5000]):
        detector.feed(*block)
    return detector.pore, detector.open_pa, [change.why for change in detector.take_changes()]


@pytest.mark.parametrize("open_pa", [120, -800])
@pytest.mark.parametrize(("comes_s", "goes_s"), [(0.9, 1.1), (0.9, 1.5), (0.7, 1.1), (0.799, 1.1), (0.7, 0.797)])
def test_a_molecule_is_one_row_wherever_a_second_pore_comes_and_goes(open_pa, comes_s, goes_s):
    sketch = Sketch(2, open_pa=open_pa).event(0.2, 0.01, 0.4).hairpin(0.8, 0.5).event(1.8, 0.01, 0.4)
    trace = with_second_pore(sketch, comes_s, goes_s).record(abs(open_pa) / 45)
    rows = detect(trace.pa)
    assert np.abs(spans(rows) - trace.events).max() < 10
    assert rows["open_pa"][2] == pytest.approx(open_pa, rel=0.02)
    assert watch(trace.pa)[2] == ["second-pore", "return"]
    if comes_s > 0.8:
        assert (rows["residual"][1], rows["live"][1]) == (pytest.approx(0.36, abs=0.05), True)


@pytest.mark.parametrize("comes_s", [0.6, 0.9995, 1.1])
@pytest.mark.parametrize("mv", [60.0, 180.0, -100.0])
def test_a_second_pore_that_is_there_at_a_step_and_leaves_is_no_blockade(comes_s, mv):
    sketch = Sketch(2.2).event(0.2, 0.01, 0.4).event(2.0, 0.01, 0.4)
    sketch.baseline[1000 * MS :] = mv / 120
    trace, marks = with_second_pore(sketch, comes_s, 1.4).record(), [VoltageChange(1000 * MS, mv)]
    assert watch(trace.pa[: 1900 * MS], marks)[:2] == ("open", pytest.approx(mv, rel=0.03))
    assert score(spans(detect(trace.pa, marks=marks, source=SOURCE)), trace.events)[:2] == (1, 1)


@pytest.mark.parametrize(("ratio", "pulses"), [(0.5, 3), (0.6, 14), (0.43, 14)])
def test_a_fall_to_half_or_so_is_the_open_level_once_pulses_have_not_changed_it(ratio, pulses):
    sketch, marks = Sketch(0.7 + pulses / 20).step(0.4, 120 * (ratio - 1)), []
    for at_ms in range(600, 600 + 50 * pulses, 50):
        sketch.reversal(at_ms / 1000)
        marks += [VoltageChange(at_ms * MS, -120.0, pulse=True), VoltageChange((at_ms + 10) * MS, 120.0)]
    pa = sketch.record().pa
    assert watch(pa[: 690 * MS], marks)[0] == "blocked"
    assert watch(pa, marks)[:2] == ("open", pytest.approx(120 * ratio, rel=0.03))


@pytest.mark.parametrize("rate_hz", [20e3, 50e3, 100e3])
@pytest.mark.parametrize("seed", range(4))
def test_a_second_pore_beside_a_molecule_is_known_at_any_rate(rate_hz, seed):
    sketch = Sketch(2, rate_hz=rate_hz, seed=seed).event(0.3, 0.01, 0.4).hairpin(0.8, 0.5).event(1.8, 0.01, 0.4)
    trace = with_second_pore(sketch, 0.9 + seed / 97, 1.2).record(filter_hz=rate_hz / 5)
    assert score(spans(detect(trace.pa, rate_hz)), trace.events)[:2] == (1, 1)


@pytest.mark.parametrize("pulsed", [False, True])
def test_a_first_molecule_that_passed_for_a_fallen_baseline_misleads_only_until_the_pore_opens(pulsed):
    sketch, marks = Sketch(15), []
    for start_s, dwell_s in [(0.5, 6), (7, 1), (8.5, 5), (14, 0.5)]:
        sketch.event(start_s, dwell_s, [0.57] * 9 + [0.35] + ([0.57] * 9 + [0.35]) * round(10 * dwell_s))
        if pulsed:
            sketch.reversal(end_s := start_s + dwell_s)
            at = sketch.at(end_s)
            marks += [VoltageChange(at, -120.0, pulse=True), VoltageChange(at + 10 * MS, 120.0)]
    trace = sketch.record()
    rows = detect(trace.pa, marks=marks, source=SOURCE)
    assert score(spans(rows[rows["start"] > 6600 * MS]), trace.events[1:])[:2] == (1, 1)
    assert "second-pore" not in watch(trace.pa, marks)[2]


@pytest.mark.parametrize(
    ("species", "seed", "capture_rate_hz", "hold_s", "from_s"),
    [
        pytest.param("9TA", 3141, 10, 1.0, 0, id="a reset follows its edge"),
        pytest.param("9CG", 4218, 30, 0.1, 0, id="with a molecule, it passes for a pulse's tail"),
        pytest.param("9TA", 3125, 30, 0.1, 0, id="the first pulse ends a molecule that passed for the pore"),
        pytest.param("8GC", 5044, 10, 1.0, 8, id="later pulses do"),
        pytest.param("8GC", 4022, 3, None, 0, id="molecules stand at half for seconds"),
    ],
)
def test_what_may_be_a_second_pore_does_not_mislead_for_long(species, seed, capture_rate_hz, hold_s, from_s):
    rough = {"profile": "rough", "rate_hz": 50e3, "second_pore_every": 6.0}
    sim = SimSettings(**rough, mixture={species: 1.0}, capture_rate_hz=capture_rate_hz)
    recording, truth = simulate(sim, 20, seed=seed, hold_s=hold_s)
    found = spans(detect(recording.read(), marks=recording.marks, source=recording.source))
    true = np.array([(visit.start, visit.stop) for visit in truth])
    assert min(score(*(each[each[:, 0] >= from_s * 50e3] for each in (found, true)))[:2]) >= 0.88


def test_a_second_pore_that_came_with_the_first_pulse_is_given_up_after_a_few_more():
    sim = SimSettings(profile="rough", rate_hz=50e3, capture_rate_hz=10, capture_mv=-120.0, mixture={"8GC": 1.0})
    recording, truth = simulate(sim, 20, seed=115, hold_s=0.3, bias_mv=-120.0)
    rows = detect(recording.read(), marks=recording.marks, source=recording.source)
    assert truth.second_pores[0][0] < 0.4 * 50e3
    assert np.sum(rows["start"] > 250_000) == pytest.approx(sum(visit.start > 250_000 for visit in truth), abs=1)


def test_a_hairpins_top_level_at_half_is_not_one_pore_though_its_dips_are_deep():
    sim = SimSettings(profile="rough", capture_rate_hz=4, mixture={"9CG": 1.0})
    recording, truth = simulate(sim, 8, seed=122)
    assert len(detect(recording.read(), marks=recording.marks, source=recording.source)) == len(truth)
