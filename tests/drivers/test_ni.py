"""The NI rig through the real nidaqmx, on the stand-in card."""

import itertools
import subprocess
import sys
import time

import numpy as np
import pytest
from drivers.reading import of_kind
from standin.card import I_CLAMP, V_CLAMP

from poreloop.drivers.ni import stream, zeroer
from poreloop.drivers.ni.card import Card
from poreloop.drivers.rig import Pulse, RigFault
from poreloop.drivers.rigs import open_rig, output_zeroer
from poreloop.drivers.settings import SimSettings
from poreloop.errors import PoreloopError
from poreloop.records import Alarm, Blank, GainChange, Gap, VoltageChange
from poreloop.testing import join, read_for
from poreloop.units import Seconds

EMPTY = SimSettings(capture_rate_hz=0)
FAST = {"product": "PCIe-6363", "pore": EMPTY}


@pytest.fixture
def card(new_card):
    return new_card(pore=EMPTY)


@pytest.fixture
def biased(started):
    def start(settings):
        rig = started(settings)
        rig.set_bias(120.0)
        rig.load_pulse(Pulse(-120.0, 0.005))
        read_for(rig, 0.03)
        return rig

    return start


def voltages(card):
    return [mv for mv, _ in itertools.groupby(round(mv, 6) for _, mv in card.history())]


def test_the_rate_is_the_cards_own_and_the_scaling_its_calibration(card, biased):
    rig = biased(card.settings(rate_hz=230_000))
    assert rig.source.rate_hz == 100e6 / 434
    assert len(rig.source.scaling.coefficients) == 4
    assert rig.source.scaling.rails_pa == pytest.approx((-999, 999), abs=0.2)
    assert read_for(rig, 0.05).pa.mean() == pytest.approx(120, abs=1)


@pytest.mark.parametrize("mv_per_v", [20.0, 100.0])
def test_the_output_has_only_the_voltages_asked_for_and_ends_at_zero(new_card, biased, mv_per_v):
    card = new_card(pore=EMPTY, command_mv_per_v=mv_per_v)
    rig = biased(card.settings())
    rig.eject()
    time.sleep(0.02)  # the card ends the pulse, with no help from the loop
    assert card.output_mv == pytest.approx(120)
    rig.set_bias(80.0)
    rig.eject()
    read_for(rig, 0.02)
    rig.close()
    assert voltages(card) == [0, 120, -120, 120, 80, -120, 80, 0]
    assert card.history()[4][0] - card.history()[3][0] == pytest.approx(0.005)
    assert not card.library.tasks


def test_closing_in_mid_pulse_leaves_zero(card, biased):
    rig = biased(card.settings())
    rig.load_pulse(Pulse(-120.0, 0.1))
    rig.eject()
    rig.close()
    time.sleep(0.12)
    assert card.output_mv == 0


@pytest.mark.parametrize("mv", [200.1, float("nan")])
def test_a_voltage_out_of_reach_is_refused_and_changes_nothing(card, biased, mv):
    rig = biased(card.settings())
    for refused in (lambda: rig.set_bias(mv), lambda: rig.load_pulse(Pulse(-mv, 0.005))):
        with pytest.raises(PoreloopError, match="out of reach") as caught:
            refused()
        assert not isinstance(caught.value, RigFault)
    rig.eject()
    read_for(rig, 0.02)
    assert rig.reach_mv == 200 and voltages(card)[1:] == [120, -120, 120]


def test_a_plain_amplifier_may_invert(card, biased):
    rig = biased(card.settings(amplifier="plain", pa_per_v=-100.0, gain_mv_per_pa=None))
    assert read_for(rig, 0.02).pa.mean() == pytest.approx(-120, abs=1)
    rig.set_gain(20.0)
    assert read_for(rig, 0.02).pa.mean() == pytest.approx(-60, abs=1)


@pytest.mark.parametrize("gain", [0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500])
def test_telegraphs_overrule_the_settings(card, started, gain):
    card.panel.gain_mv_per_pa, card.panel.filter_v = gain, 6.0
    source = started(card.settings("gain_telegraph", "filter_telegraph", "mode_telegraph")).source
    assert source.scaling.rails_pa[1] == pytest.approx(10_000 / gain, rel=0.002) and source.filter_hz == 5000


def test_a_gain_knob_is_followed_where_the_card_can_stream_its_telegraph(new_card, biased):
    card = new_card(product="PCIe-6341", pore=EMPTY)
    rig = biased(card.settings("gain_telegraph", "filter_telegraph", "mode_telegraph"))
    before = read_for(rig, 0.01)
    card.panel.gain_mv_per_pa = 50
    block = join([before, read_for(rig, 0.02)])
    (change,) = of_kind(GainChange, block)
    assert np.abs(block.pa - 120).max() < 20
    assert np.array_equal(change.scaling.to_pa(block.raw[-100:]), block.pa[-100:])


def test_a_card_with_a_converter_for_each_input_does_not_share_its_rate(new_card, started):
    card = new_card(product="USB-6366", pore=EMPTY)
    wired = card.settings("voltage_channel", "reset_channel", "gain_telegraph", rate_hz=2e6)
    assert not Card(wired).problems() and "gain_telegraph" in Card(wired).streamed()
    assert started(wired).source.rate_hz == 2e6


def test_samples_of_more_than_16_bits_are_read_whole(new_card, biased):
    rig = biased(new_card(product="PCI-6281", pore=SimSettings(capture_rate_hz=0, conductance_ns=5)).settings())
    block = read_for(rig, 0.05)
    assert block.raw.dtype == rig.source.dtype == "int32" and block.raw.min() > 65_535
    assert block.pa.mean() == pytest.approx(600, rel=0.02)
    assert rig.source.scaling.rails_pa == pytest.approx((-999, 999), abs=0.2)


def test_a_slow_card_reads_the_telegraph_once_and_then_takes_the_users_word(card, biased):
    rig = biased(card.settings("gain_telegraph"))
    card.panel.gain_mv_per_pa = 20
    assert read_for(rig, 0.02).pa.mean() == pytest.approx(240, abs=2)
    rig.set_gain(20.0)
    block = read_for(rig, 0.02)
    assert block.pa.mean() == pytest.approx(120, abs=1) and block.marks[0].sample == block.start


def test_leaving_voltage_clamp_or_turning_the_filter_raises_an_alarm(new_card, biased):
    card = new_card(**FAST)
    rig = biased(card.settings("mode_telegraph", "filter_telegraph", "voltage_channel"))
    assert rig.measured_mv == pytest.approx(120, abs=0.1) and rig.objection is None
    card.panel.mode_v, card.panel.filter_v = I_CLAMP, 2.0
    alarms = of_kind(Alarm, read_for(rig, 0.02))
    assert {(alarm.code, alarm.disarm) for alarm in alarms} == {("mode", True), ("filter", True)} and len(alarms) == 2
    assert "I-CLAMP" in rig.objection
    card.panel.mode_v = V_CLAMP
    assert not read_for(rig, 0.02).marks and rig.objection is None


@pytest.mark.parametrize("block_s", [0.00003, 0.005])
def test_capacitor_resets_are_blanked_and_flagged(new_card, biased, block_s):
    card = new_card(reset_every=2500, **FAST)
    rig = biased(card.settings())
    assert (read_for(rig, 0.03).pa < 60).any()
    rig.close()
    block = read_for(biased(card.settings("reset_channel")), 0.03, block_s)
    flagged = np.zeros(len(block.pa), bool)
    for mark in of_kind(Blank, block):
        flagged[mark.sample - block.start :][: mark.samples] = True
    assert block.pa.min() > 100 and 0.01 < flagged.mean() < 0.02
    assert (np.diff(block.raw)[flagged[1:]] == 0).all()


@pytest.mark.parametrize("code", [-200279, -200361, -200010, -200714, -200283, -200222, -209829])
def test_an_overflow_is_a_gap_and_the_run_goes_on(card, biased, code):
    where = "computer" if code == -200279 else "card"
    rig = biased(card.settings(buffer=Seconds(20)))
    (task,) = (task for task in card.library.tasks.values() if task.kind == "ai")
    assert task.buffer_samples == pytest.approx(20 * 250e3, abs=4096)
    before = read_for(rig, 0.1)
    due_before_s = rig.due_s(0)
    with pytest.MonkeyPatch.context() as patch:
        card.panel.overflow = code if where == "card" else 0
        if where == "computer":  # for one read only, or a busy machine would overflow it at other times too
            patch.setattr(task, "buffer_samples", 75_000)
        time.sleep(0.05 if where == "card" else 0.4)
        failed = rig.read(2500)
    block = join([before, failed, *(rig.read(2500) for _ in range(4))])
    (gap,) = of_kind(Gap, block)
    assert (gap.sample, gap.cause) == (before.start + len(before.pa), "overflow")
    assert gap.lost / 250e3 >= (0.05 if where == "card" else 0.4)
    assert gap.lost / 250e3 == pytest.approx(rig.due_s(0) - due_before_s, abs=0.02)
    assert np.median(block.pa[-2000:]) == pytest.approx(120, abs=3) and card.output_mv == pytest.approx(120)


def test_endless_overflows_end_the_run(card, biased, monkeypatch):
    monkeypatch.setattr(stream, "_RESTART_SPACING_S", 0.001)
    rig = biased(card.settings())
    with pytest.raises(RigFault, match="overflows again and again"):
        for _ in range(100):
            card.panel.overflow = True
            rig.read(250)


def test_a_brief_stall_loses_nothing_and_a_long_one_ends_the_run(card, biased):
    rig = biased(card.settings())
    card.panel.stalled = True
    empty = rig.read(250)
    card.panel.stalled = False
    assert len(empty.pa) == 0 and not join([empty, read_for(rig, 0.01)]).marks
    card.panel.stalled = True
    with pytest.raises(RigFault, match="stalled"):
        for _ in range(15):
            rig.read(250)
    rig.close()
    assert card.output_mv == 0


def test_a_short_read_keeps_its_channels_apart(new_card, biased, monkeypatch):
    rig = biased(new_card(**FAST).settings("voltage_channel", "gain_telegraph"))
    read_for(rig, 0.001)
    monkeypatch.setattr(stream, "_GRACE_S", -3.99)
    block = rig.read(1_000_000)
    assert 0 < len(block.pa) < 1_000_000 and not block.marks
    assert np.abs(block.pa - 120).max() < 20 and rig.measured_mv == pytest.approx(120, abs=0.1)


def test_an_unplugged_card_is_named_and_zeroed_once_it_is_back(card, biased):
    rig = biased(card.settings())
    card.panel.unplugged = True
    for call in (lambda: read_for(rig, 0.01), lambda: rig.set_bias(0.0)):
        with pytest.raises(RigFault, match=r"unplugged.*output voltage is unknown"):
            call()
    rig.close()
    with pytest.raises(RigFault, match="finds no card"):
        output_zeroer(card.settings())()
    card.panel.unplugged = False
    output_zeroer(card.settings())()
    assert card.output_mv == 0


def test_a_pulse_that_the_card_fails_to_end_is_ended(card, biased):
    rig = biased(card.settings())
    card.panel.underflow = True
    rig.eject()
    block = read_for(rig, 0.05, 0.001)
    block = join([block, read_for(rig, 0.01)])
    assert [(alarm.code, alarm.disarm) for alarm in of_kind(Alarm, block)] == [("pulse", True)]
    assert of_kind(VoltageChange, block)[-1].mv == 120.0
    rig.eject()
    read_for(rig, 0.02)
    assert voltages(card)[1:] == [120, -120, 120, -120, 120]


@pytest.mark.parametrize(
    ("spec", "knobs", "wired", "changes", "words"),
    [
        ({"driver_installed": False}, {}, (), {}, "driver is not installed"),
        ({}, {"unplugged": True}, (), {}, "finds no card"),
        ({"name": "PXI1Slot2"}, {}, (), {"device": "Dev1"}, "no card called 'Dev1'. This computer has: PXI1Slot2"),
        ({}, {}, (), {"current_channel": "ai99"}, "'ai99' is not on Dev1, which has: ai0, ai1"),
        ({}, {}, (), {"command_channel": "ai0"}, "which has: ao0, ao1"),
        ({}, {}, (), {"gain_telegraph": "Dev1/AI0"}, "are both Dev1/ai0"),
        ({}, {}, (), {"rate_hz": 500e3}, "too high: the PCIe-6321 gives at most 250000"),
        ({}, {}, ("voltage_channel",), {}, "at most 125000"),
        ({}, {"input_reserved": True}, (), {}, "reserved by another program"),
        ({}, {"output_reserved": True}, (), {}, "reserved by another program"),
        ({}, {}, (), {"command_mv_per_v": None}, "command_mv_per_v is not set"),
        ({}, {}, (), {"command_mv_per_v": 50.0}, "takes 20 or 100"),
        ({}, {}, (), {"gain_mv_per_pa": None}, "gain is unknown"),
        ({}, {}, (), {"amplifier": "plain"}, "needs pa_per_v"),
        ({}, {"amplifier_off": True}, ("gain_telegraph",), {}, "Is the amplifier on"),
        ({}, {"mode_v": I_CLAMP}, ("mode_telegraph",), {}, "in I-CLAMP NORMAL"),
    ],
)
def test_a_refusal_says_why_and_leaves_the_output_alone(new_card, spec, knobs, wired, changes, words):
    card = new_card(**spec)
    card.put_out((0.0, 2.5))  # someone else's
    for name, value in knobs.items():
        setattr(card.panel, name, value)
    settings = card.settings(*wired, **changes)
    with pytest.raises(RigFault, match=words):
        open_rig(settings)
    output_zeroer(settings)()
    assert voltages(card) == [0, 50] and not card.library.tasks


@pytest.mark.parametrize(("rate_hz", "code"), [(260e3, "Warning 200011"), (400e3, "-200081")])
def test_a_rate_that_only_the_driver_objects_to_is_refused_in_its_words(new_card, monkeypatch, rate_hz, code):
    monkeypatch.setattr(Card, "problems", lambda self: [])
    with pytest.raises(RigFault, match=f"rate_hz is too high.*{code}"):
        open_rig(new_card(product="PCIe-6341").settings("voltage_channel", rate_hz=rate_hz))


def test_a_card_cannot_be_hurried(card):
    with pytest.raises(PoreloopError, match="keeps real time"):
        open_rig(card.settings(), paced=False)


@pytest.mark.parametrize("same_user", [True, False])
def test_a_second_daemon_is_refused_and_its_supervisor_disturbs_nothing(card, biased, monkeypatch, tmp_path, same_user):
    monkeypatch.setattr(zeroer, "_DYING_S", 0.01)
    rig = biased(card.settings())
    if not same_user:
        monkeypatch.setenv("PORELOOP_HOME", str(tmp_path / "other"))
    with pytest.raises(RigFault, match="Another poreloop" if same_user else "reserved"):
        open_rig(card.settings(device="DEV1"))
    output_zeroer(card.settings())()
    assert voltages(card) == [0, 120] and not read_for(rig, 0.01).marks


_HOLDER = """
import time
from poreloop.drivers.rigs import open_rig
from poreloop.drivers.settings import NiSettings

rig = open_rig(NiSettings(command_mv_per_v=20, gain_mv_per_pa=10))
rig.set_bias(120)
time.sleep(100)
"""


def test_the_voltage_outlives_a_killed_process_until_the_zeroer_comes(card):
    zero = output_zeroer(card.settings())
    with subprocess.Popen([sys.executable, "-c", _HOLDER]) as holder:
        try:
            card.wait_for_output(120, timeout_s=90)
        finally:
            holder.kill()
    assert card.output_mv == pytest.approx(120)
    card.panel.output_reserved = True  # as if the driver had not noticed the death
    zero()
    assert card.output_mv == 0
    card.put_out((time.perf_counter(), 1.0))
    zero()
    assert card.output_mv == 20
