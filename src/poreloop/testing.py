"""What the loop counts on from any rig, as tests for pytest.

They drive the output to ±100 mV, so connect a model cell, never a pore that matters:

    class TestMyAmplifier(poreloop.testing.RigContract):
        settings = MyAmplifierSettings(port="COM3")
"""

import time
from collections.abc import Iterator
from contextlib import closing

import numpy as np
import pytest

from poreloop.drivers.rig import Pulse, Rig, RigFault, RigSettings, Stamp
from poreloop.drivers.rigs import open_rig, output_zeroer
from poreloop.records import Block, VoltageChange

_MV = 100.0
_PULSE = Pulse(-_MV, 0.02)


def join(blocks: list[Block]) -> Block:
    """One block of many, which must follow each other and hold their own marks in order."""
    position = blocks[0].start
    for block in blocks:
        assert block.start == position and len(block.raw) == len(block.pa)
        samples = [mark.sample for mark in block.marks]
        assert samples == sorted(samples) and all(position <= sample < position + len(block.pa) for sample in samples)
        position += len(block.pa)
    raw, pa = np.concatenate([block.raw for block in blocks]), np.concatenate([block.pa for block in blocks])
    return Block(blocks[0].start, raw, pa, [mark for block in blocks for mark in block.marks])


def read_for(rig: Rig, duration_s: float, block_s: float = 0.005) -> Block:
    """This much signal, and first all of the backlog."""
    rate_hz = rig.source.rate_hz
    stop = rig.acquired + round(duration_s * rate_hz)
    blocks = [rig.read(1)]
    while (position := blocks[-1].start + len(blocks[-1].pa)) < stop and not rig.ended:
        blocks.append(rig.read(min(stop - position, round(block_s * rate_hz))))
    return join(blocks)


def level_pa(block: Block, start: int, stop: int) -> float:
    return float(np.median(block.pa[start - block.start : stop - block.start]))


def _changes(block: Block) -> list[VoltageChange]:
    return [mark for mark in block.marks if isinstance(mark, VoltageChange)]


def _sure(output: Stamp | VoltageChange) -> int:
    """The first sample that must show an output."""
    return output.sample + output.uncertainty


def _final_pa(block: Block) -> float:
    return float(np.median(block.pa[-len(block.pa) // 5 :]))


class RigContract:
    """Subclass this with a name that begins with `Test`, and give it `settings`."""

    settings: RigSettings

    @pytest.fixture
    def rig_settings(self) -> RigSettings:
        return self.settings

    @pytest.fixture
    def rig(self, rig_settings: RigSettings) -> Iterator[Rig]:
        with closing(open_rig(rig_settings, seed=1)) as rig:
            rig.start()
            if rig.adjustable:
                rig.set_bias(_MV)
            yield rig

    def test_blocks_follow_each_other_and_their_raw_samples_give_their_current(self, rig: Rig) -> None:
        counts = [1, 7, *[round(rig.source.rate_hz * 0.02)] * 3]
        block = join([rig.read(count) for count in counts])
        assert block.start == 0 and len(block.pa) == sum(counts)
        assert block.raw.dtype == rig.source.dtype and block.pa.dtype == np.float32
        assert np.array_equal(rig.source.scaling.to_pa(block.raw), block.pa)

    def test_no_sample_comes_before_it_is_due(self, rig: Rig) -> None:
        count, began_s = round(rig.source.rate_hz * 0.01), time.perf_counter()
        first = rig.acquired
        for _ in range(10):
            block = rig.read(count)
            assert rig.due_s(block.start + len(block.pa) - 1) <= time.perf_counter() + 1e-5
        assert time.perf_counter() - began_s > 0.05 - first / rig.source.rate_hz

    def test_an_output_is_stamped_past_the_backlog(self, rig: Rig) -> None:
        rig.load_pulse(_PULSE)
        rig.read(1)
        time.sleep(0.1)
        before = rig.acquired
        assert before >= 0.05 * rig.source.rate_hz
        assert before - 2 <= rig.eject().sample <= rig.acquired + 0.05 * rig.source.rate_hz

    def test_a_pulse_reverses_the_current_where_its_marks_say_and_ends_by_itself(self, rig: Rig) -> None:
        rig.load_pulse(_PULSE)
        open_pa = _final_pa(read_for(rig, 0.15))
        for _ in range(2):  # it stays loaded
            stamp = rig.eject()
            time.sleep(0.1)  # with no help from the loop
            block = read_for(rig, 0.1)
            begin, end = _changes(block)
            assert begin == VoltageChange(stamp.sample, _PULSE.mv, stamp.uncertainty, pulse=True)
            assert not end.pulse and end.mv == (_MV if rig.adjustable else None)
            assert _sure(end) >= stamp.sample + _PULSE.samples(rig.source.rate_hz)
            reversed_at = block.start + np.flatnonzero(block.pa / open_pa < -0.3)
            rise = 0.001 * rig.source.rate_hz  # of the amplifier's filter
            assert begin.sample <= reversed_at[0] <= _sure(begin) + rise
            assert end.sample - rise <= reversed_at[-1] <= _sure(end) + rise
            assert _final_pa(block) == pytest.approx(open_pa, rel=0.1)

    def test_a_new_bias_cuts_a_pulse_short(self, rig: Rig) -> None:
        rig.load_pulse(Pulse(-_MV, 2.0))
        open_pa = _final_pa(read_for(rig, 0.15))
        began = rig.eject()
        blocks = [read_for(rig, 0.05)]
        cut = rig.set_bias(_MV)
        block = join([*blocks, read_for(rig, 0.1)])
        assert [(mark.sample, mark.pulse) for mark in _changes(block)] == [(began.sample, True), (cut.sample, False)]
        assert level_pa(block, _sure(began), cut.sample) / open_pa < 0 < _final_pa(block) / open_pa

    def test_loading_another_pulse_leaves_the_running_one_alone(self, rig: Rig) -> None:
        rig.load_pulse(Pulse(-_MV, 0.05))
        read_for(rig, 0.15)
        rig.eject()
        rig.load_pulse(Pulse(-_MV / 2, 0.01))
        begin, end = _changes(read_for(rig, 0.3))
        assert begin.mv == -_MV and _sure(end) - begin.sample >= round(0.05 * rig.source.rate_hz)
        rig.eject()
        assert _changes(read_for(rig, 0.1))[0].mv == -_MV / 2

    def test_a_ramp_is_one_mark_and_its_end_is_held(self, rig: Rig) -> None:
        if not rig.adjustable:
            pytest.skip("a recording's voltage cannot be changed")
        open_pa, samples = _final_pa(read_for(rig, 0.15)), round(0.4 * rig.source.rate_hz)
        stamp = rig.ramp(_MV / 2, 0.4)
        block = read_for(rig, 0.6)
        assert _changes(block) == [VoltageChange(stamp.sample, _MV / 2, stamp.uncertainty, ramp_samples=samples)]
        assert level_pa(block, stamp.sample, stamp.sample + samples) / open_pa == pytest.approx(0.75, abs=0.1)
        assert _final_pa(block) / open_pa == pytest.approx(0.5, abs=0.05)

    def test_eject_needs_a_pulse(self, rig: Rig) -> None:
        with pytest.raises(RigFault, match="No pulse is loaded"):
            rig.eject()

    def test_the_zeroer_runs_and_a_new_start_is_at_zero_volts(self, rig: Rig, rig_settings: RigSettings) -> None:
        open_pa = _final_pa(read_for(rig, 0.15))
        rig.close()
        output_zeroer(rig_settings)()
        with closing(open_rig(rig_settings, seed=1)) as again:
            again.start()
            assert not again.adjustable or abs(_final_pa(read_for(again, 0.1)) / open_pa) < 0.1

    def test_closing_twice_and_without_a_start_is_harmless(self, rig_settings: RigSettings) -> None:
        for _ in range(2):
            rig = open_rig(rig_settings)
            assert rig.acquired == 0
            rig.close()
            rig.close()
