from itertools import pairwise

import numpy as np
import pytest
from engine.toys import DepthClassifier
from hypothesis import given, settings
from hypothesis import strategies as st

from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim import simulate
from poreloop.engine.engine import Engine
from poreloop.engine.policy import Rules
from poreloop.errors import PoreloopError
from poreloop.models.classifier import Call, Conditions
from poreloop.records import Alarm, Capture, Decision, Event, Source, VoltageChange
from poreloop.units import Seconds

RATE = 250_000
START = RATE // 2


def trace(*levels):
    """Half a second of open pore, the (residual, seconds) given, and open pore again."""
    parts = [np.full(round(seconds * RATE), level) for level, seconds in ((1, 0.5), *levels, (1, 0.1))]
    clean = 120 * np.concatenate(parts)
    return (clean + np.random.default_rng(1).normal(0, 1.5, len(clean))).astype(np.float32)


def run(pa, classifier, rules):
    engine = Engine(Source(RATE), classifier=classifier, rules=rules)
    said = [entry for start in range(0, len(pa), 250) for entry in engine.feed(pa[start : start + 250])]
    return said + engine.finish()


def verdicts(said):
    """Each decision as (milliseconds into its capture, verdict, label)."""
    return [((one.sample - one.capture) / 250, one.verdict, one.label) for one in said if isinstance(one, Decision)]


@pytest.fixture(scope="module")
def hairpins():
    return simulate(SimSettings(capture_rate_hz=30), 1.5, seed=3, hold_s=0.08)[0]


def play(recording, cuts):
    rules = Rules(keep=("deep",), hold=Seconds(0.05), min_confidence=0.6, doubtful="look", control_fraction=0.3)
    engine = Engine(recording.source, classifier=DepthClassifier((0.002, 0.01, 0.03)), rules=rules)
    blocks = (recording.block(start, stop) for start, stop in pairwise(sorted({0, *cuts, recording.samples})))
    return [entry for block in blocks for entry in engine.feed(block.pa, block.marks)] + engine.finish()


@settings(max_examples=25)
@given(cuts=st.lists(st.integers(0, 375_000), max_size=40), step=st.integers(37, 5000))
def test_events_and_decisions_do_not_depend_on_the_blocks(hairpins, cuts, step):
    whole = play(hairpins, [])
    assert {one.verdict for one in whole if isinstance(one, Decision)} == {"keep", "eject", "look", "release"}
    assert play(hairpins, [*cuts, *range(0, hairpins.samples, step)]) == whole


def test_an_unwanted_molecule_is_rejected_at_the_end_of_its_look():
    said = run(trace((0.6, 0.1)), DepthClassifier(), Rules(keep=("deep",)))
    assert [type(one) for one in said] == [Capture, Decision, Event]
    assert said[0].sample == pytest.approx(START, abs=2)
    assert verdicts(said) == [(10, "eject", "shallow")]


@pytest.mark.parametrize("offset", range(0, 250, 31))
def test_a_block_that_is_cut_as_the_engine_asks_brings_the_decision_at_once(offset):
    pa, engine = trace((0.6, 0.1))[offset:], Engine(Source(RATE), classifier=DepthClassifier())
    said, blocks = [], 0
    while not (decisions := [one for one in said if isinstance(one, Decision)]):
        said, blocks = engine.feed(pa[engine.position :][: engine.samples_to_decision(250)]), blocks + 1
    assert 0 <= engine.position - decisions[0].sample < 50
    assert blocks <= engine.position / 250 + 1


def test_a_kept_molecule_is_released_after_its_own_hold():
    rules = Rules(keep=("deep", "shallow"), hold=Seconds(0.05), hold_by_label={"deep": Seconds(0.08)})
    said = run(trace((0.2, 0.1), (1, 0.1), (0.6, 0.1)), DepthClassifier(), rules)
    assert verdicts(said) == [
        (10, "keep", "deep"),
        (80, "release", None),
        (10, "keep", "shallow"),
        (50, "release", None),
    ]


def test_a_kept_molecule_is_rejected_when_the_evidence_turns():
    said = run(trace((0.2, 0.02), (0.6, 0.1)), DepthClassifier((0.01, 0.02, 0.04)), Rules(keep=("deep",)))
    assert verdicts(said) == [(10, "keep", "deep"), (40, "eject", "shallow")]


@pytest.mark.parametrize(
    ("doubtful", "expected"),
    [("eject", ["eject"]), ("keep", ["keep"]), ("look", ["look", "look", "eject"])],
)
def test_doubtful_calls_follow_the_rules(doubtful, expected):
    rules = Rules(keep=("deep",), min_confidence=0.9, doubtful=doubtful)
    assert [one[1] for one in verdicts(run(trace((0.39, 0.1)), DepthClassifier(), rules))] == expected


def test_a_blockade_shorter_than_the_look_is_called_on_what_there_is():
    ((at_ms, _, label),) = verdicts(run(trace((0.2, 0.004)), DepthClassifier(), None))
    assert (at_ms, label) == (pytest.approx(4, abs=0.02), "deep")


def test_with_no_model_and_no_rules_nothing_is_decided():
    assert [type(one) for one in run(trace((0.2, 0.1)), None, None)] == [Capture, Event]


def test_a_classifier_that_throws_keeps_the_molecule():
    said = run(trace((0.6, 0.1)), DepthClassifier(on_weigh=lambda: 1 / 0), Rules(keep=("deep",), hold=Seconds(0.05)))
    assert verdicts(said) == [(10, "keep", None), (50, "release", None)]
    assert ["ZeroDivisionError" in one.text for one in said if isinstance(one, Alarm)] == [True]


def test_a_molecule_caught_at_another_bias_than_the_models_is_kept_unjudged():
    classifier = DepthClassifier()
    classifier.conditions_ = Conditions(RATE, bias_mv=120)
    engine = Engine(Source(RATE, bias_mv=120), classifier=classifier, rules=Rules(keep=("deep",)))
    pa = trace((0.6, 0.1))
    said = engine.feed(pa) + engine.feed(pa * 1.5, [VoltageChange(len(pa), 180)])
    assert verdicts(said) == [(10, "eject", "shallow"), (0, "keep", "unknown")]


def test_rules_that_name_a_missing_label_are_refused():
    with pytest.raises(PoreloopError, match=r"'Deep'.*Did you mean 'deep'"):
        Engine(Source(RATE), classifier=DepthClassifier(), rules=Rules(keep=("Deep",)))
    with pytest.raises(PoreloopError, match="no model"):
        Engine(Source(RATE), rules=Rules(keep=("deep",)))


@pytest.mark.parametrize("step", [1, 250, 4096, 25_000])
def test_the_control_group_is_the_fraction_asked_for(step):
    rules = Rules(control_fraction=0.2)
    assert np.mean([rules.is_control(start) for start in range(0, 5000 * step, step)]) == pytest.approx(0.2, abs=0.02)


def test_a_look_ends_where_the_voltage_changes():
    pa, change = trace((0.2, 0.1)), START + 1000
    pa[change:] *= 2
    engine = Engine(Source(RATE, bias_mv=100), classifier=DepthClassifier(boundary=0.25))
    assert verdicts(engine.feed(pa, [VoltageChange(change, 200)])) == [(pytest.approx(4, abs=0.02), "keep", "deep")]


def test_a_clear_call_of_a_rare_class_is_not_doubtful():
    rules = Rules(keep=("rare",), min_confidence=0.9)
    assert rules.judge(Call("rare", 0.3, 1).with_chances((0.97, 0.03)), 1)[0] == "keep"
    assert rules.judge(Call("rare", 0.03, 1).with_chances((0.7, 0.3)), 1)[0] == "eject"
