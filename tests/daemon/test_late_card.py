"""The loop on a card that is late, on a clock that passes only when someone sleeps."""

import pytest
from daemon.in_process import Bench
from engine.toys import DepthClassifier
from standin.card import INSTANT
from standin.fixtures import card_time, new_card  # noqa: F401

from poreloop.drivers.rigs import open_rig
from poreloop.drivers.settings import HairpinSettings, SimSettings
from poreloop.engine.policy import Rules
from poreloop.records import Action, Alarm, Decision, Event, Gap
from poreloop.units import Seconds
from poreloop.wire import messages

# Its molecules stay until they are ejected, and give way to the first pulse.
PORE = SimSettings(
    capture_rate_hz=50,
    mixture={"9GC": 1},
    hairpins={"9GC": HairpinSettings(stay=Seconds(1000))},
    stubborn_share=0,
    eject_time=Seconds(0.0002),
)


@pytest.fixture
def sorting(new_card, card_time):  # noqa: F811
    """Start a loop that ejects every molecule."""
    rigs = []

    def start(**spec):
        card = new_card(pore=PORE, **spec)
        rigs.append(open_rig(card.settings()))
        rules = Rules(keep=(), hold=Seconds(0.1))  # a molecule that enters during a gap is pulsed after the hold
        return card, Bench(DepthClassifier((0.04,)), rig=rigs[-1], rules=rules, armed=True)

    yield start
    for rig in rigs:
        rig.close()


@pytest.mark.parametrize("spec", [INSTANT, *({"delivery_delay_s": ms / 1000} for ms in (2, 4, 16)), {"burst_s": 0.01}])
def test_every_rejected_molecule_gets_a_prompt_pulse_also_after_an_overflow(sorting, spec):
    card, bench = sorting(**spec)
    bench.play(1.0)
    card.panel.overflow = True
    bench.play(1.0)
    (gap,) = bench.all(Gap)
    decided = {decision.capture: decision.sample for decision in bench.all(Decision, verdict="eject")}
    pulses = bench.all(Action, action="eject")
    assert len(pulses) >= len(decided) - 1 and not bench.all(Action, action="none")
    assert min(sum(one.sample < gap.sample for one in pulses), sum(one.sample > gap.sample for one in pulses)) >= 5
    late = card.spec.delivery_delay_s + card.spec.burst_s + card.spec.write_s
    unbroken = [pulse for pulse in pulses if not pulse.capture < gap.sample < pulse.sample]  # seen with no gap
    waits_s = [(pulse.sample - decided[pulse.capture]) / 250_000 for pulse in unbroken]
    assert -1e-5 < min(waits_s) <= max(waits_s) < late + bench.settings.block + 1e-5
    ends = {event.sample: event.end for event in bench.all(Event)}
    assert sum(ends.get(pulse.capture) == "ejected" for pulse in pulses) >= len(pulses) - 2
    assert {alarm.code for alarm in bench.all(Alarm)} == {"gap"}


def test_a_loop_that_cannot_keep_up_says_that_it_withholds_pulses(sorting, card_time):  # noqa: F811
    _, bench = sorting()
    bench.play(0.3)
    read = bench.rig.read
    bench.rig.read = lambda count: (read(count), card_time.sleep(0.005 + count / 250_000))[0]
    bench.play(3.0)
    assert any("behind" in action.reason for action in bench.all(Action, action="none"))
    assert "withholds" in bench.all(Alarm, code="late")[0].text


def test_zero_in_mid_pulse_does_not_lengthen_it(sorting, card_time):  # noqa: F811
    card, bench = sorting()
    bench.loop.obey(messages.Eject())
    card_time.sleep(0.002)
    bench.loop.obey(messages.Zero())
    (began_s, pulse_mv), (ended_s, _), (zero_s, mv) = card.history()[-3:]
    assert (pulse_mv, mv) == (-120, 0) and ended_s - began_s == pytest.approx(0.005) and zero_s - ended_s < 0.004
