"""What the loop may count on from any rig. Each has a molecule that enters at 0.3 s and stays."""

import time

import numpy as np
import pytest
from drivers.reading import join, level_pa, of_kind, read_for

from poreloop.drivers.rig import Pulse, RigFault
from poreloop.drivers.rigs import open_rig, output_zeroer
from poreloop.drivers.settings import ReplaySettings, SimSettings, Trouble
from poreloop.drivers.sim import simulate
from poreloop.records import VoltageChange
from poreloop.units import Seconds

PORE = SimSettings(capture_rate_hz=0, troubles=(Trouble(Seconds(0.3), "clog", factor=0.1),))
PULSE = Pulse(-120.0, 0.005)


@pytest.fixture(params=["sim", "replay", "ni"])
def settings(request, tmp_path, new_card):
    if request.param == "sim":
        return PORE
    if request.param == "ni":
        return new_card(pore=PORE).settings()
    pa = simulate(SimSettings(capture_rate_hz=0), 4.0, seed=1)[0].read()
    pa[75_000:500_000] -= 110
    pa.tofile(tmp_path / "pore.bin")
    return ReplaySettings(str(tmp_path / "pore.bin"), rate_hz=250_000, dtype="float32")


@pytest.fixture
def rig(settings, started):
    rig = started(settings, seed=1)
    if rig.adjustable:
        rig.set_bias(120.0)
    return rig


def test_blocks_follow_each_other_and_their_raw_samples_give_their_current(rig):
    block = join([rig.read(count) for count in (1, 250, 12_500, 7, 12_500)])
    assert block.start == 0 and len(block.pa) == 25_258
    assert block.raw.dtype == rig.source.dtype and block.pa.dtype == np.float32
    assert np.array_equal(rig.source.scaling.to_pa(block.raw), block.pa)
    assert np.median(block.pa[-5000:]) == pytest.approx(120, abs=3)


def test_no_sample_comes_before_it_is_due(rig):
    began_s = time.perf_counter()
    for _ in range(10):
        block = rig.read(2500)
        assert rig.due_s(block.start + 2499) <= time.perf_counter() + 1e-5
    assert time.perf_counter() - began_s > 0.05
    assert rig.due_s(250_000) - rig.due_s(0) == pytest.approx(1.0)


def test_an_output_is_stamped_past_the_backlog(rig):
    rig.load_pulse(PULSE)
    rig.read(250)
    time.sleep(0.05)
    before = rig.acquired
    assert before >= 10_000
    assert before <= rig.eject().sample <= rig.acquired + (rig.delay_s + 0.003) * 250_000


def test_a_pulse_reverses_the_current_ends_by_itself_and_opens_the_pore(rig):
    rig.load_pulse(PULSE)
    assert np.median(read_for(rig, 0.35).pa[-2000:]) < 20
    for _ in range(2):  # it stays loaded
        stamp = rig.eject()
        block = read_for(rig, 0.04)
        begin, end = of_kind(VoltageChange, block)
        assert begin == VoltageChange(stamp.sample, -120.0, stamp.uncertainty, pulse=True)
        assert (end.sample, end.mv, end.pulse) == (stamp.sample + 1250, 120.0 if rig.adjustable else None, False)
        reversed_at = block.start + np.flatnonzero(block.pa < -50)
        assert stamp.sample <= reversed_at[0] <= stamp.sample + stamp.uncertainty + 10
        assert len(reversed_at) == pytest.approx(1250, abs=20)
        assert np.median(block.pa[-2000:]) == pytest.approx(120, abs=4)


def test_a_new_bias_cuts_a_pulse_short(rig):
    rig.load_pulse(Pulse(-120.0, 1.0))
    read_for(rig, 0.05)
    began = rig.eject()
    blocks = [read_for(rig, 0.01)]
    cut = rig.set_bias(120.0)
    block = join([*blocks, read_for(rig, 0.05)])
    assert [(mark.sample, mark.pulse) for mark in of_kind(VoltageChange, block)] == [
        (began.sample, True),
        (cut.sample, False),
    ]
    assert level_pa(block, began.sample + began.uncertainty, cut.sample) < 0 < np.median(block.pa[-2000:])


def test_loading_another_pulse_leaves_the_running_one_alone(rig):
    rig.load_pulse(Pulse(-100.0, 0.03))
    read_for(rig, 0.05)
    rig.eject()
    rig.load_pulse(Pulse(-150.0, 0.01))
    block = read_for(rig, 0.06)
    assert np.count_nonzero(block.pa < -40) == pytest.approx(7500, abs=50)
    rig.eject()
    begin, end = of_kind(VoltageChange, read_for(rig, 0.03))
    assert (begin.mv, end.sample - begin.sample) == (-150.0, 2500)


def test_eject_needs_a_pulse(rig):
    with pytest.raises(RigFault, match="No pulse is loaded"):
        rig.eject()


def test_closing_twice_and_without_a_start_is_harmless(settings):
    for _ in range(2):
        rig = open_rig(settings)
        assert rig.acquired == 0
        rig.close()
        rig.close()
    output_zeroer(settings)()
