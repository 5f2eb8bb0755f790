"""Another day, another sample: what a run learns from its own molecules."""

from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace
from pandas.testing import assert_frame_equal

import poreloop
from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim import hairpin_blockades, simulate
from poreloop.engine.engine import Engine
from poreloop.engine.policy import Rules
from poreloop.models import Blockade, Conditions, EarlyClassifier, train
from poreloop.models.adaptation import Adaptation
from poreloop.models.classifier import weigh
from poreloop.models.shares import Shares, make_up
from poreloop.recordings.formats import array_recording
from poreloop.records import Alarm, Decision, Event, Source

PAIR = ("9GC", "9TA")
SIM = SimSettings(rate_hz=50e3)


@cache
def molecules(name, count=60, seed=2, noise_pa=2.7, duration_s=0.2):
    return hairpin_blockades(name, count, duration_s, seed=seed, settings=replace(SIM, noise_pa=noise_pa))


def in_turn(names, **changes):
    blockades = [each for some in zip(*(molecules(name, **changes) for name in names), strict=True) for each in some]
    return blockades, np.resize(names, len(blockades))


@pytest.fixture(scope="module")
def model():
    return EarlyClassifier().fit(*in_turn(PAIR, count=100, seed=1, duration_s=0.45))


def first_labels(model, blockades, offsets_pa=0.0):
    run, labels = Adaptation(model, 50e3), []
    for each, pa in zip(blockades, np.broadcast_to(offsets_pa, len(blockades)).tolist(), strict=True):
        shifted = each._replace(fraction=(120 * each.fraction + pa) / (120 + pa), open_pa=120 + pa)
        labels.append(run.calls(shifted)[0].label)
    return np.array(labels)


@pytest.mark.parametrize(
    ("offset_pa", "noise_pa"), [(3, 2.7), (-5, 2.7), (np.linspace(-4, 4, 120), 2.7), (0, 8.1), (3, 5.4)]
)
def test_an_offset_or_more_noise_costs_little(model, offset_pa, noise_pa):
    (clean, labels), (blockades, _) = in_turn(PAIR), in_turn(PAIR, noise_pa=noise_pa)
    on_the_day = np.mean(first_labels(model, blockades, offset_pa) == labels)
    assert on_the_day >= np.mean(first_labels(model, clean) == labels) - 0.04 >= 0.9


@pytest.fixture(scope="module")
def with_8gc():
    """An offset of 10 pA puts the levels of 9GC and 9TA on those of 8GC."""
    return EarlyClassifier(noisier=()).fit(*in_turn(("8GC", *PAIR), count=100, seed=1, duration_s=0.45))


@pytest.mark.parametrize("offset_pa", [10, -20, 40, np.repeat([0, 10], 30)])
def test_a_large_offset_is_followed_even_if_molecules_are_ejected_at_their_call(with_8gc, offset_pa):
    run, (blockades, labels), called = Adaptation(with_8gc, 50e3), in_turn(PAIR, count=30), []
    for number, (each, pa) in enumerate(zip(blockades, np.broadcast_to(offset_pa, 60).tolist(), strict=True)):
        fraction = (120 * each.fraction + pa) / (120 + pa)
        look, fed, call = run.look(2.7 / (120 + pa), 120 + pa), 0, None
        while call is None and look.due <= len(fraction):
            call = look.weigh(fraction[fed : (fed := look.due)])
        called.append(run.revised(call or look.finish(fraction[fed:], False)).label)
        run.learn(Event(20_000 * number, 20_000 * number + fed, 120.0 + pa, 2.7, 0.4, None, "truncated"))
    assert "8GC" not in called and np.mean(called == labels) >= 0.88


def test_an_offset_too_large_to_follow_gives_no_wrong_names(with_8gc):
    assert set(first_labels(with_8gc, in_turn(PAIR, count=15)[0], 100)) == {"unknown"}


def flat(residual, count, seed):
    rng = np.random.default_rng(seed)
    return [Blockade(rng.normal(residual, 0.02, 500).astype("f"), 50e3, 0.02, False, 120.0) for _ in range(count)]


def test_a_single_level_is_taken_for_an_offset_only_if_the_open_current_or_a_mixture_bears_that_out():
    model = EarlyClassifier(noisier=()).fit(flat(0.2, 40, 1) + flat(0.3, 40, 2), np.repeat(["deep", "shallow"], 40))
    assert set(first_labels(model, flat(0.4, 30, 3))) == {"unknown"}
    assert set(first_labels(model, flat(0.3, 30, 3), 20)) == {"shallow"}
    mixture = [each for pair in zip(flat(0.2, 30, 3), flat(0.3, 30, 4), strict=True) for each in pair]
    assert np.mean(first_labels(model, mixture, 17) == np.resize(["deep", "shallow"], 60)) >= 0.9


def test_the_depth_of_each_class_s_own_pore_is_not_learnt():
    def in_pore(blockades, depth, open_pa):
        return [each._replace(fraction=1 - (1 - each.fraction) * depth, open_pa=open_pa) for each in blockades]

    slow, fast = (molecules(name, count=100, seed=1, duration_s=0.45) for name in PAIR)
    taught = np.repeat(PAIR, 100)
    model = EarlyClassifier(noisier=()).fit(in_pore(slow, 1.04, 110.0) + in_pore(fast, 1.0, 130.0), taught, taught)
    blockades, labels = in_turn(PAIR)
    assert np.mean(first_labels(model, in_pore(blockades, 0.95, 120.0)) == labels) >= 0.9


def test_a_model_from_rough_pores_holds_on_another():
    def record(names, seed):
        settings = replace(SIM, profile="rough", mixture=dict.fromkeys(names, 1.0), capture_rate_hz=10)
        return simulate(settings, 25, seed=seed, hold_s=0.2)

    model, _ = poreloop.train({"9GC": record(["9GC"], 31)[0], "9TA": record(["9TA"], 32)[0]}, noisier=())
    recording, truth = record(PAIR, 33)
    calls = poreloop.classify(recording, model)
    nearest = [np.abs(calls["start_s"].to_numpy() - visit.start / 50e3).argmin() for visit in truth]
    assert np.mean(calls["label"].to_numpy()[nearest] == [visit.species for visit in truth]) >= 0.8


@pytest.mark.parametrize("names", [("8GC",), ("8GC", *PAIR)])
@pytest.mark.parametrize("offset_pa", [0, 3])
def test_a_stranger_is_not_taken_for_an_offset(model, names, offset_pa):
    blockades, labels = in_turn(names)
    assert np.mean(first_labels(model, blockades, offset_pa)[labels == "8GC"] == "unknown") >= 0.95


def played(model, pa):
    engine = Engine(Source(50e3), classifier=model)
    return [entry for at in range(0, len(pa), 7777) for entry in engine.feed(pa[at : at + 7777])] + engine.finish()


def trace(blockades):
    rng = np.random.default_rng(0)
    pieces = [part for each in blockades for part in (each.fraction, rng.normal(1, each.noise, 4000))]
    return (120 * np.concatenate([rng.normal(1, blockades[0].noise, 50_000), *pieces])).astype(np.float32)


def test_with_hum_and_an_offset_the_loop_and_classify_make_the_same_good_calls(model):
    blockades, labels = in_turn(PAIR, count=25)
    pa = trace(blockades)
    pa += 3 + 4 * np.sin(2 * np.pi * 50 * np.arange(len(pa)) / 50e3).astype(np.float32)
    table = poreloop.classify(array_recording(pa, 50e3), model)
    first = {each.capture: each for each in reversed(played(model, pa)) if isinstance(each, Decision)}
    live = [(first[start].label, first[start].confidence) for start in sorted(first)]
    assert live == list(zip(table["label"], table["confidence"], strict=True))
    assert np.mean(table["label"] == labels) >= 0.9
    assert "shallower than in training" in table.attrs["notes"][0]


@pytest.mark.parametrize(("rate_hz", "offset_pa", "hum_pa"), [(50e3, 0, 0), (100e3, 4, 3)])
def test_many_brief_events_get_the_calls_that_they_get_one_by_one(rate_hz, offset_pa, hum_pa, monkeypatch):
    def recording(levels, count, seed, rate_hz=50e3, offset_pa=0, hum_pa=0):
        """Blockades of 0.1 to about 20 ms, which wander from their level, and may change it half way."""
        rng = np.random.default_rng(seed)
        halves = rng.choice(levels, count)[:, None] + rng.normal(0, 0.02, (count, 2))
        lengths = np.column_stack([np.full(count, 400), 2 + rng.exponential(40, (count, 2)) * rng.lognormal(0, 0.7)])
        samples = np.ravel(lengths * rate_hz / 50e3).astype(int)
        fraction = np.r_[np.ones(50_000), np.repeat(np.column_stack([np.ones(count), halves]), samples), np.ones(500)]
        hum = hum_pa * np.sin(2 * np.pi * 50 * np.arange(len(fraction)) / rate_hz)
        return array_recording((120 * rng.normal(fraction, 0.03) + offset_pa + hum).astype(np.float32), rate_hz)

    model, _ = poreloop.train({"a": recording([0.3], 80, 1), "b": recording([0.36], 80, 2)}, noisier=(1.2,))
    mixture = recording([0.3, 0.3, 0.36, 0.36, 0.6], 500, 3, rate_hz, offset_pa, hum_pa)
    counts, weigh_many = [], EarlyClassifier.weigh_many
    monkeypatch.setattr(
        EarlyClassifier, "weigh_many", lambda *given: counts.append(len(given[3])) or weigh_many(*given)
    )
    at_once = poreloop.classify(mixture, model)
    assert sum(counts) > 400 and at_once["label"].nunique() == 3 and (at_once["label"] != at_once["final_label"]).any()
    monkeypatch.setattr(EarlyClassifier, "weighs_many", lambda *_: False)
    assert_frame_equal(at_once, poreloop.classify(mixture, model), atol=1e-3)


def test_one_alarm_says_what_differs_when_most_calls_are_unknown(model):
    (alarm,) = [each for each in played(model, trace(molecules("8GC")[:30])) if isinstance(each, Alarm)]
    assert alarm.code == "model-misfit" and "shallower than in training" in alarm.text


def test_an_idle_pore_looks_longer_before_it_gives_a_molecule_up():
    names = ("9GC", "9CG")
    model = EarlyClassifier(noisier=()).fit(*in_turn(names, count=100, seed=1, duration_s=0.45))
    blockades, labels = in_turn(names, count=30, duration_s=0.6)

    def kept(gap_s):
        """The share of each class that is kept at its first call, and to its end."""
        run, rules, both = Adaptation(model, 50e3), Rules(keep=("9GC",)), []
        for number, each in enumerate(blockades):
            calls = map(run.revised, weigh(run.look(each.noise, 120.0, rules.keep, rules.hold), each))
            verdicts = [rules.judge(call, 1)[0] == "keep" for call in calls]
            both.append((verdicts[0], all(verdicts)))
            start = round(number * (0.6 + gap_s) * 50e3)
            run.learn(Event(start, start + 30_000, 120.0, 2.7, 0.35, None, "natural"))
        return [np.array(both)[labels == name].mean(0) for name in names]

    (busy_wanted, busy_unwanted), (idle_wanted, idle_unwanted) = kept(0.02), kept(10)
    assert idle_wanted[1] > busy_wanted[1] and idle_wanted[1] >= 0.9
    assert idle_unwanted[0] > busy_unwanted[0] and idle_unwanted[0] > 2 * idle_unwanted[1]


@pytest.mark.parametrize("trained_on", [20, 100])
def test_the_confidence_of_a_rare_class_is_the_share_that_is_right(trained_on):
    model = EarlyClassifier(noisier=()).fit(*in_turn(PAIR, count=trained_on, seed=1, duration_s=0.45))
    looks = {name: [] for name in PAIR}
    for name in PAIR:
        for each in molecules(name, count=300):
            call = weigh(look := model.look(50e3, each.noise), each)[0]
            looks[name] += [(call.chances, look.chances or call.chances)] * bool(call.chances)
    rng, shares, calls = np.random.default_rng(0), Shares(2), []
    for name in rng.choice(PAIR, 6000, p=[0.01, 0.99]):
        first, last = looks[name][rng.integers(len(looks[name]))]
        calls += [(shares.confidence(first, 0), name == "9GC")] * (first[0] > first[1])
        shares.add(first, last)
    confidence, right = np.mean(calls, 0)
    assert right < 0.7 and confidence == pytest.approx(right, abs=0.1)


def test_the_shares_follow_a_change_of_sample():
    shares = Shares(2)
    for chances in [(0.98, 0.02)] * 1000 + [(0.02, 0.98)] * 56:
        shares.add(chances, chances)
    assert shares.shares[1] > 0.85


def test_the_make_up_is_corrected_and_its_intervals_cover_the_truth():
    rng, truth = np.random.default_rng(0), np.array([0.05, 0.25, 0.7])
    rates = np.array([[0.8, 0.1, 0.05, 0.05], [0.1, 0.8, 0.1, 0], [0.15, 0.05, 0.8, 0]])
    found = np.array([make_up(rng.multinomial(800, truth @ rates)[:3], rng.multinomial(200, rates)) for _ in range(40)])
    np.testing.assert_allclose(found[..., 0].mean(0), truth, atol=0.015)  # uncorrected, the first would be 0.17
    assert np.mean((found[..., 1] <= truth) & (truth <= found[..., 2])) >= 0.88
    assert (found[..., 2] - found[..., 1]).mean() < 0.2


@pytest.mark.parametrize(("names", "said"), [(("9GC", "9GC-ox"), True), (("9GC", "8GC"), False)])
def test_an_error_rate_that_cannot_be_met_is_said(names, said):
    _, report = train(*in_turn(names, count=30), conditions=Conditions(50e3), error_rate=0.02, longest_s=0.05)
    assert ["cannot be met" in note for note in report.notes] == [True] * said
