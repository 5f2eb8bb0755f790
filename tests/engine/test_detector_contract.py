"""What holds for any signal at all: the same output for any blocks, and a row for each capture."""

import subprocess
import sys

import numpy as np
import pytest
from engine.contract import chaos, check_contract
from engine.detecting import detect, ends, spans
from engine.traces import Sketch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from poreloop.engine.detector import Detector, open_level, states, trace
from poreloop.records import Gap, Source


@settings(max_examples=120, phases=[Phase.generate])
@given(st.integers(0, 1 << 32), st.lists(st.integers(1, 300), max_size=4), st.integers(100, 3000))
def test_any_blocks_give_the_same_bits_and_each_capture_ends_in_its_row(seed, sizes, large):
    check_contract(*chaos(seed), [*sizes, large])


@pytest.mark.parametrize("seed", range(3))
def test_one_sample_at_a_time(seed):
    check_contract(*chaos(seed, 15_000), [1])


def test_sample_indices_pass_two_to_the_32():
    pa = Sketch(2).scatter(0.02).record().pa
    ring, skipped = 1 << 20, 1 << 32
    expected = detect(pa[: ring // 4], marks=[Gap(50_000, 0)])
    detector = Detector(Source(250e3))
    detector.feed(pa[:50_000])
    detector.position += skipped
    control = detector._control  # five hours, without the wait
    control.trace.state.position += skipped
    control.automaton.state.cursor += skipped
    control.automaton.event.start = -1
    control.mains.due = control._screen_at = control._tick_at = detector.position + 1
    rows = detector.feed(pa[50_000 : ring // 4], [Gap(skipped + 50_000, 0)])
    assert len(rows) > 10
    assert (spans(rows[-10:]) - skipped).tolist() == spans(
        expected[expected["stop"] <= rows["stop"][-1] - skipped][-10:]
    ).tolist()


@pytest.mark.parametrize("value", [0.0, 120.0, -3e4, np.nan, np.inf])
@pytest.mark.parametrize("samples", [0, 1, 17, 100, 50_000])
def test_a_constant_has_no_events(value, samples):
    assert len(detect(np.full(samples, value, np.float32))) == 0


@pytest.mark.parametrize("samples", [60, 300, 5000])
@pytest.mark.parametrize("noise_pa", [0, 2])
def test_a_very_short_array_gives_its_event(samples, noise_pa):
    pa = np.random.default_rng(0).normal(100, noise_pa, samples)
    pa[samples // 2 : samples * 2 // 3] -= 60
    rows = detect(pa)
    assert (spans(rows).tolist(), ends(rows)) == ([[samples // 2, samples * 2 // 3]], ["natural"])
    assert rows["residual"][0] == pytest.approx(0.4, abs=0.02)


def test_no_kernel_is_left_to_compile_after_the_warm_up():
    """A compiler at work in the running loop would pass for a hang."""
    named = {
        f"{module.__name__}.{name}": one for module in (open_level, states, trace) for name, one in vars(module).items()
    }
    kernels = {name: one for name, one in named.items() if hasattr(one, "targetoptions")}
    entries = [name for name, one in kernels.items() if not one.targetoptions.get("no_cpython_wrapper")]
    code = "import poreloop.engine.detector; poreloop.engine.detector.warm_up()\n"
    code += f"print(*{{len(eval(name).signatures) for name in {entries}}})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["1"]
    for seed in range(20):
        check_contract(*chaos(seed, 15_000), [3000])
    assert max(len(kernels[name].signatures) for name in entries) == 1
