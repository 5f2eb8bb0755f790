"""poreloop's own rigs meet the contract that it ships, and time their pulses to the sample."""

import time

import numpy as np
import pytest
from drivers.reading import of_kind

from poreloop.drivers.rig import Pulse
from poreloop.drivers.settings import ReplaySettings, SimSettings, Trouble
from poreloop.drivers.sim import simulate
from poreloop.records import VoltageChange
from poreloop.testing import RigContract, read_for
from poreloop.units import Seconds

# A molecule enters at 0.3 s and stays.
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


class TestContract(RigContract):
    @pytest.fixture(params=["sim", "replay", "ni"])
    def rig_settings(self, request, tmp_path, new_card):
        empty = SimSettings(capture_rate_hz=0)
        if request.param == "replay":
            simulate(empty, 4.0, seed=1)[0].read().tofile(tmp_path / "pore.bin")
            return ReplaySettings(str(tmp_path / "pore.bin"), rate_hz=250_000, dtype="float32")
        return new_card(pore=empty).settings() if request.param == "ni" else empty


def test_samples_are_due_at_the_rate(rig):
    rig.read(2500)
    assert rig.due_s(250_000) - rig.due_s(0) == pytest.approx(1.0)


def test_an_output_is_stamped_within_the_rigs_delay(rig):
    rig.load_pulse(PULSE)
    rig.read(250)
    time.sleep(0.05)
    assert rig.acquired <= rig.eject().sample <= rig.acquired + (rig.delay_s + 0.003) * 250_000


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
