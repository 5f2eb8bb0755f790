import numpy as np
import pytest
from drivers.reading import of_kind
from hypothesis import given, settings
from hypothesis import strategies as st

from poreloop.drivers.replay import scout
from poreloop.drivers.replay.rig import ReplayRig
from poreloop.drivers.rig import Pulse
from poreloop.drivers.rigs import open_rig
from poreloop.drivers.settings import ReplaySettings
from poreloop.errors import PoreloopError
from poreloop.recordings.recording import Recording
from poreloop.records import GainChange, Gap, Jump, Scaling, Source, VoltageChange
from poreloop.testing import join

RATE_HZ = 50_000
PULSE = Pulse(-100.0, 0.005)  # 250 samples


def recording(*stretches, marks=(), bias_mv=100.0):
    """From pairs of a level in pA and the sample at which it ends. A tenth of a pA is stored as one."""
    levels, stops = zip(*stretches, strict=True)
    pa = np.repeat(levels, np.diff([0, *stops])) + np.random.default_rng(1).normal(0, 2, stops[-1])
    raw = np.rint(pa * 10).astype(np.int16)
    source = Source(RATE_HZ, "int16", Scaling((0.0, 0.1)), bias_mv, 10_000)
    return Recording(None, source, len(raw), lambda start, stop: raw[start:stop], marks=list(marks))


def play(source, eject_at=(), cuts=(), size=4096):
    rig = ReplayRig(source, paced=False)
    rig.start()
    rig.load_pulse(PULSE)
    blocks = []
    while not rig.ended:
        if rig.acquired in eject_at and (not blocks or len(blocks[-1].pa)):
            assert rig.eject().sample == rig.acquired
        stop = min([rig.acquired + size, *(sample for sample in (*eject_at, *cuts) if sample > rig.acquired)])
        blocks.append(rig.read(stop - rig.acquired))
    assert len(rig.read(10).pa) == 0
    return join(blocks)


TWO_BLOCKADES = ((100, 20_000), (30, 40_000), (100, 50_000), (30, 60_000), (100, 80_000))


def test_with_no_ejection_samples_and_marks_are_untouched():
    source = recording(
        *TWO_BLOCKADES, marks=[Gap(100, 5), GainChange(9000, Scaling((0, 0.2))), VoltageChange(70_000, 5)]
    )
    played, original = play(source), source.block(0, source.samples)
    assert np.array_equal(played.raw, original.raw) and np.array_equal(played.pa, original.pa)
    assert played.marks == original.marks


@pytest.mark.parametrize("bias_mv", [100.0, None])
def test_an_ejection_cuts_the_blockade_plays_the_pulse_and_goes_on_at_open_pore(bias_mv):
    source = recording(*TWO_BLOCKADES, marks=[Gap(70_000, 3)], bias_mv=bias_mv)
    played = play(source, [25_000])
    begin, jump, end, gap = played.marks
    assert (begin, end) == (VoltageChange(25_000, -100.0, pulse=True), VoltageChange(25_250, bias_mv))
    assert jump.sample == 25_250 and 40_000 <= jump.source_sample <= 40_020
    assert gap == Gap(70_000 - jump.source_sample + jump.sample, 3)
    assert np.array_equal(played.pa[:25_000], source.read(0, 25_000))
    assert played.pa[25_000:25_250] == pytest.approx(-100, abs=1)
    assert np.array_equal(played.pa[25_250:], source.read(jump.source_sample))
    assert np.array_equal(played.pa, source.source.scaling.to_pa(played.raw))


def test_a_pulse_at_open_pore_skips_nothing():
    source = recording(*TWO_BLOCKADES)
    played = play(source, [15_000, 25_000, 27_000])
    first, second, third = of_kind(Jump, played)
    assert first == Jump(15_250, 15_000)
    assert third.source_sample == second.source_sample + 27_000 - second.sample


def test_voltage_and_gain_that_were_skipped_are_made_up_for():
    doubled = Scaling((0.0, 0.05))
    marks = [VoltageChange(30_000, 0.0), GainChange(31_000, doubled), VoltageChange(40_000, 150.0)]
    played = play(recording((100, 20_000), (30, 30_000), (0, 40_000), (300, 90_000), marks=marks), [25_000])
    (jump,) = of_kind(Jump, played)
    assert 40_000 <= jump.source_sample <= 55_000
    assert played.marks[-2:] == [VoltageChange(25_250, 150.0), GainChange(25_250, doubled)]
    assert played.pa[25_250:].mean() == pytest.approx(150, abs=0.5)


def test_a_file_that_never_reopens_ends_with_the_pulse():
    played = play(recording((100, 20_000), (30, 60_000)), [25_000])
    assert len(played.pa) == 25_250


def test_a_long_search_is_spread_over_reads_and_finds_the_same_place(monkeypatch):
    source = recording(*TWO_BLOCKADES)
    expected = play(source, [25_000])
    monkeypatch.setattr(scout, "_MOST_SAMPLES_A_CALL", 3000)
    played = play(source, [25_000])
    assert played.marks == expected.marks and np.array_equal(played.raw, expected.raw)


@given(st.lists(st.integers(0, 70_000), max_size=4), st.lists(st.integers(1, 70_000), max_size=8))
@settings(max_examples=30)
def test_any_cutting_gives_the_same_replay_and_jumps_tell_where_each_sample_came_from(eject_at, cuts):
    source = recording(*TWO_BLOCKADES)
    played, whole = play(source, eject_at, cuts), play(source, eject_at, size=10**6)
    assert played.marks == whole.marks and np.array_equal(played.raw, whole.raw)
    pulses = [mark.sample for mark in of_kind(VoltageChange, played) if mark.pulse]
    for jump in [Jump(0, 0), *of_kind(Jump, played)]:
        count = min([len(played.pa), *(sample for sample in pulses if sample >= jump.sample)]) - jump.sample
        assert np.array_equal(played.pa[jump.sample :][:count], source.read(jump.source_sample)[:count])


def test_a_recording_takes_no_gain():
    with pytest.raises(PoreloopError, match="no gain"):
        ReplayRig(recording((100, 100)), paced=False).set_gain(5.0)


def test_ejections_from_a_real_recording_go_on_at_open_pore(data):
    rig = open_rig(ReplaySettings(str(data / "nanotrace" / "test_protein.abf")), paced=False)
    rig.start()
    rig.load_pulse(Pulse(100.0, 0.005))
    bias_mv, resumed = None, []
    while not rig.ended:
        block = rig.read(1000)
        bias_mv = [bias_mv, *(mark.mv for mark in of_kind(VoltageChange, block))][-1]
        if bias_mv == -100 and not block.marks and (np.abs(block.pa[-500:]) < 68).all():
            rig.eject()
            block = rig.read(260)
            if not rig.ended:
                bias_mv = of_kind(VoltageChange, block)[-1].mv
                resumed.append((bias_mv, np.median(block.pa[250:])))
    at_capture_voltage = np.array([pa for mv, pa in resumed if mv == -100])
    assert len(at_capture_voltage) > 100 and np.mean(at_capture_voltage < -110) > 0.95
