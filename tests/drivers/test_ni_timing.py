"""The NI rig on a card that is late and slow. Time here passes only when someone sleeps, so the figures are exact."""

import itertools

import numpy as np
import pytest
from drivers.reading import of_kind
from hypothesis import given, settings
from hypothesis import strategies as st
from standin.card import INSTANT

from poreloop.drivers.pacing import CardClock
from poreloop.drivers.rig import Pulse
from poreloop.drivers.settings import SimSettings
from poreloop.records import Alarm, Gap, VoltageChange
from poreloop.testing import join, read_for
from poreloop.units import Seconds

RATE_HZ = 250_000
WIRE = {"amplifier": "plain", "pa_per_v": 20.0, "gain_mv_per_pa": None}  # so that a loopback reads in mV


@pytest.fixture
def looped(new_card, started, card_time):
    """A card whose input shows its own output, and a rig on it at 120 mV."""

    def start(table=None, **spec):
        card = new_card(loopback=True, pore=SimSettings(capture_rate_hz=0), **spec)
        rig = started(card.settings(**WIRE | (table or {})))
        rig.set_bias(120.0)
        rig.load_pulse(Pulse(-120.0, 0.005))
        read_for(rig, 0.05, 0.001)
        return card, rig

    return start


def commits(card):
    return sum(task.commits for task in card.library.tasks.values() if task.kind == "ao")


def spans(card):
    """Each voltage that the output has left again, and how long it lasted."""
    firsts = [next(same) for _, same in itertools.groupby(card.history(), lambda point: round(point[1], 6))]
    return [(round(mv, 6), until_s - at_s) for (at_s, mv), (until_s, _) in itertools.pairwise(firsts)]


def assert_pulse_is_where_stamped(rig, most_uncertainty_s):
    stamp = rig.eject()
    block = read_for(rig, 0.06, 0.001)
    edge = block.start + np.flatnonzero(block.pa < 0)[0]
    assert stamp.sample <= edge <= stamp.sample + stamp.uncertainty
    assert stamp.uncertainty <= most_uncertainty_s * RATE_HZ


@pytest.mark.parametrize("burst_ms", [0, 2, 7.3])
@pytest.mark.parametrize("delay_ms", [0, 2, 4, 16])
def test_a_late_card_has_no_false_backlog_and_true_stamps_also_after_an_overflow(looped, delay_ms, burst_ms):
    card, rig = looped(delivery_delay_s=delay_ms / 1000, burst_s=burst_ms / 1000)
    for overflow in (False, True):
        card.panel.overflow = overflow
        block = read_for(rig, 0.05, 0.001)
        assert len(of_kind(Gap, block)) == overflow
        position = block.start + len(block.pa)
        position += len(rig.read(max(1, rig.acquired - position)).pa)
        assert rig.acquired - position <= burst_ms * RATE_HZ / 1000
        assert rig.delay_s == pytest.approx(delay_ms / 1000, abs=5e-5)
        assert_pulse_is_where_stamped(rig, 0.0031)


def test_a_start_that_returns_late_widens_the_stamps_until_the_delay_is_set(looped):
    _, rig = looped(start_return_s=0.003)
    assert_pulse_is_where_stamped(rig, 0.0091)
    rig.close()
    _, rig = looped({"card_delay": Seconds(0.001)}, start_return_s=0.003)
    assert_pulse_is_where_stamped(rig, 0.0051)


def test_a_stalled_card_is_behind(looped, card_time):
    card, rig = looped()
    card.panel.stalled = True
    position = rig.read(250).start
    assert rig.acquired - position > 0.05 * RATE_HZ


@pytest.mark.parametrize("ppm", [-100, 100])
def test_the_clock_follows_a_crystal_that_is_off_for_an_hour(card_time, ppm):
    clock, began_s = CardClock(RATE_HZ), card_time.now_s
    true_hz, rng = RATE_HZ * (1 + ppm * 1e-6), np.random.default_rng(1)
    for sample in np.concatenate([np.arange(1, 100) * 250, np.arange(1, 36_000) * 25_000]).tolist():
        card_time.now_s = began_s + sample / true_hz + 0.004 + rng.exponential(0.0005)
        clock.observe(sample)
    now_s = card_time.now_s
    assert clock.stamp(now_s, now_s).sample == pytest.approx((now_s - began_s) * true_hz, abs=0.0003 * RATE_HZ)


@pytest.mark.parametrize("slow", [{}, {"write_s": 0.025}])
@pytest.mark.parametrize("duration_s", [0.005, 0.03, 0.1])
def test_no_command_lengthens_a_pulse(looped, card_time, duration_s, slow):
    card, rig = looped(**slow)
    commands = [
        lambda: rig.set_bias(0.0),
        lambda: rig.set_bias(80.0),
        lambda: rig.ramp(50.0, 0.3),
        lambda: rig.load_pulse(Pulse(-100.0, 0.2)),
        rig.close,
    ]
    for command, share in itertools.product(commands, (0.0, 0.4, 0.9, 0.99)):
        rig.set_bias(120.0)
        rig.load_pulse(Pulse(-120.0, duration_s))
        rig.eject()
        card_time.sleep(share * duration_s)
        command()
        card_time.sleep(0.35)
        if command == rig.close:
            break
    lasted_s = [seconds for mv, seconds in spans(card) if mv == -120]
    assert len(lasted_s) == 17 and max(lasted_s) <= duration_s + 1e-6 and card.output_mv == 0


def test_zero_cuts_a_long_pulse_short(looped, card_time):
    card, rig = looped()
    rig.load_pulse(Pulse(-120.0, 0.08))
    rig.eject()
    card_time.sleep(0.002)
    rig.set_bias(0.0)
    assert card.output_mv == 0 and spans(card)[-1] == (-120, pytest.approx(0.005, abs=1e-4))


def test_steps_pulses_and_repeated_ramps_wait_for_no_task(looped, card_time):
    card, rig = looped()
    rig.ramp(150.0, 0.3)
    before = commits(card)
    for output in [lambda: rig.set_bias(40.0), lambda: rig.ramp(180.0, 0.28), rig.eject, lambda: rig.ramp(9, 0.01)] * 2:
        began_s = card_time.now_s
        output()
        assert card_time.now_s - began_s <= 0.0031
        read_for(rig, 0.02)
    assert commits(card) == before == 2


def test_a_pulse_from_a_holding_voltage_and_a_ramp_end_by_themselves(looped, card_time):
    card, rig = looped()
    rig.set_bias(40.0)
    rig.eject()
    card_time.sleep(1)
    assert spans(card)[-1] == (-120, pytest.approx(0.005)) and card.output_mv == pytest.approx(40)
    rig.ramp(180.0, 0.5)
    card_time.sleep(1)
    assert card.output_mv == pytest.approx(180)


@pytest.mark.parametrize(("product", "duration_s"), [("PCIe-6321", 0.014), ("PCIe-6321", 4.0), ("USB-6002", 0.28)])
def test_a_ramp_is_a_line_on_the_cards_clock(looped, product, duration_s):
    _, rig = looped({"rate_hz": 50_000}, product=product)
    rig.set_bias(40.0)
    stamp = rig.ramp(180.0, duration_s)
    block = read_for(rig, duration_s + 0.03, 0.02)
    samples = round(duration_s * 50_000)
    assert of_kind(VoltageChange, block)[-1] == VoltageChange(stamp.sample, 180, stamp.uncertainty, False, samples)
    rising = np.flatnonzero((block.pa > 41) & (block.pa < 119))
    slope, intercept = np.polyfit(block.start + rising, block.pa[rising], 1)
    assert slope == pytest.approx(140 / samples, rel=0.002)
    assert stamp.sample <= (40 - intercept) / slope <= stamp.sample + stamp.uncertainty
    assert block.pa[-1] == pytest.approx(180, abs=0.02)


def test_a_ramp_that_cuts_another_short_goes_on_from_where_that_was(looped):
    _, rig = looped(**INSTANT)
    rig.ramp(20.0, 0.1)
    first = read_for(rig, 0.05)
    rig.ramp(150.0, 0.2)
    mv = join([first, read_for(rig, 0.25)]).pa
    assert mv.min() == pytest.approx(70, abs=0.2) and np.abs(np.diff(mv)).max() < 0.1


def test_a_stamp_covers_the_time_for_which_a_cut_ramp_stands_still(looped):
    _, rig = looped()
    rig.ramp(20.0, 0.03)
    first = read_for(rig, 0.005, 0.001)
    stamp = rig.ramp(150.0, 0.2)  # which needs a commit
    block = join([first, read_for(rig, 0.05)])
    still = block.start + np.flatnonzero(block.pa == block.pa.min())
    assert stamp.sample - 5 <= still[0] < still[-1] <= stamp.sample + stamp.uncertainty


def test_a_ramp_that_the_card_fails_to_end_raises_an_alarm(looped):
    card, rig = looped()
    card.panel.underflow = True
    rig.ramp(20.0, 0.01)
    (alarm,) = of_kind(Alarm, read_for(rig, 0.05, 0.001))
    assert "ramp" in alarm.text and alarm.disarm and card.output_mv == pytest.approx(20)


def test_the_marks_tell_what_the_output_did(looped):
    _, rig = looped()
    mv, seconds = st.integers(-200, 200).map(float), st.sampled_from([0.001, 0.005, 0.05, 0.12])

    @settings(max_examples=40)
    @given(st.lists(st.tuples(st.sampled_from(["step", "pulse", "ramp"]), mv, seconds, seconds), max_size=5))
    def check(outputs):
        rig.set_bias(0.0)
        read_for(rig, 0.03, 0.03)
        blocks = []
        for kind, mv, duration_s, pause_s in outputs:
            rig.load_pulse(Pulse(mv, duration_s))
            if kind == "step":
                rig.set_bias(mv)
            elif kind == "ramp":
                rig.ramp(mv, duration_s)
            else:
                rig.eject()
            blocks.append(read_for(rig, pause_s, 0.02))
        block = join([*blocks, read_for(rig, 0.15, 0.05)])
        marks, stop = of_kind(VoltageChange, block), block.start + len(block.pa)
        for mark, until in zip(marks, [*(mark.sample for mark in marks[1:]), stop], strict=False):
            settled = mark.sample + mark.uncertainty + mark.ramp_samples
            assert np.abs(block.pa[settled - block.start : until - block.start] - mark.mv).max(initial=0) < 0.05

    check()
