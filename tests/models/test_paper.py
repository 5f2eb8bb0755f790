import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models.togglers import RATE_HZ, togglers
from sklearn.model_selection import cross_val_score

from poreloop.drivers.sim import hairpin_blockades
from poreloop.errors import PoreloopError
from poreloop.models import PaperClassifier, Vote, load_model, save_model
from poreloop.models.classifier import Blockade, Weighing, weigh_blockade
from poreloop.models.paper import choose_look
from poreloop.records import UNKNOWN

NAMES = ["deep", "middle", "shallow"]


@pytest.fixture(scope="module")
def model():
    return PaperClassifier().fit(*togglers(NAMES, 12))


def test_it_tells_simulated_9gc_from_9ta():
    def molecules(count, seed):
        blockades = [each for name in ("9GC", "9TA") for each in hairpin_blockades(name, count, 0.1, seed=seed)]
        return blockades, np.repeat(["9GC", "9TA"], count)

    model = PaperClassifier().fit(*molecules(100, seed=1))
    assert (model.learnt_.rate_hz, model.learnt_.look, model.look(250_000, 0.02).due) == (50_000, 5000, 25_000)
    assert model.score(*molecules(100, seed=2)) >= 0.9


@pytest.mark.parametrize(
    "options",
    [
        {"features": 50, "kernel": "gaussian"},
        {"features": 2600, "emissions": "both", "select": 40, "kernel": "absdiff"},
        {"emissions": "inverted", "spikes": True, "kernel": "entropic", "sigma": 1},
    ],
)
def test_each_variant_sorts_and_survives_its_file(options, tmp_path):
    model = PaperClassifier(**options).fit(*togglers(NAMES, 10))
    save_model(tmp_path / "model.npz", model)
    loaded = load_model(tmp_path / "model.npz")
    blockades, labels = togglers(NAMES, 5, seed=1)
    assert model.score(blockades, labels) >= 0.9
    assert [weigh_blockade(loaded, each) for each in blockades] == [weigh_blockade(model, each) for each in blockades]


@settings(max_examples=20)
@given(st.lists(st.integers(0, 700), max_size=6), st.integers(1, 700))
def test_the_call_does_not_depend_on_the_blocks(model, cuts, samples):
    (blockade,), _ = togglers(["middle"], 1, samples, seed=2)
    weighing = Weighing(model.look(RATE_HZ, 0.02))
    calls = [call for piece in np.split(blockade.fraction, sorted(cuts)) for call in weighing.feed(piece)]
    (call,) = calls + weighing.finish(False)
    assert [call] == weigh_blockade(model, blockade)
    assert call.samples == min(samples, 500)


def test_a_faster_signal_gives_the_same_call(model):
    (blockade,), _ = togglers(["deep"], 1, seed=2)
    (slow,) = weigh_blockade(model, blockade)
    (fast,) = weigh_blockade(model, blockade._replace(fraction=blockade.fraction.repeat(5), rate_hz=5 * RATE_HZ))
    assert fast == slow._replace(samples=2500)


def test_less_signal_than_in_training_gives_less_confidence(model):
    (blockade,), _ = togglers(["deep"], 1, seed=2)
    whole, brief, empty = (model.call(blockade.fraction[:samples], RATE_HZ) for samples in (500, 10, 0))
    assert whole.confidence > 0.8 > 0.4 > brief.confidence
    assert empty.label == UNKNOWN


def test_the_look_shrinks_only_when_most_blockades_are_short():
    assert choose_look([0.1] * 6 + [0.01] * 4 + [0.0001] * 50) == 0.1
    durations_s = np.random.default_rng(0).exponential(0.01, 1000) + 0.001
    assert np.mean(durations_s > choose_look(durations_s)) == pytest.approx(0.9, abs=0.01)
    assert choose_look([0.0001] * 10) == 0.001


def test_an_error_rate_rejects_the_calls_that_cannot_be_trusted():
    blockades, _ = togglers(["deep", "deep", "shallow"], 30, samples=100)
    model = PaperClassifier(error_rate=0.02).fit(blockades, np.repeat(["twin", "other twin", "shallow"], 30))
    called = model.predict(togglers(["deep", "shallow"], 20, samples=100, seed=1)[0])
    assert np.mean(called[:20] == UNKNOWN) >= 0.8
    assert np.mean(called[20:] == "shallow") >= 0.9


@pytest.mark.filterwarnings("error")
def test_classes_that_are_the_same_get_even_odds():
    flat = Blockade(np.full(200, 0.3, np.float32), RATE_HZ, 0.0, True)
    model = PaperClassifier(spikes=True, select=5).fit([flat] * 20, ["a", "b"] * 10)
    assert model.call(flat.fraction, RATE_HZ).confidence == pytest.approx(0.5)


def test_scikit_learn_can_cross_validate_it():
    blockades, _ = togglers(NAMES[:2], 10)
    assert cross_val_score(PaperClassifier(features=50), blockades, np.repeat([0, 1], 10), cv=2).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"look_s": 0}, "look must last"),
        ({"select": 151}, "from 1 to 150"),
        ({"min_confidence": 80}, "confidence"),
        ({"kernel": "gausian"}, "Did you mean 'gaussian'"),
        ({"features": 100}, "50, 150, 2600"),
        ({"sigma": -1}, "sigma"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(PoreloopError, match=message):
        PaperClassifier(**options).fit(*togglers(NAMES, 3, samples=20))


def test_a_vote_weighs_confidence_lets_unknown_abstain_and_forgets():
    vote = Vote(3)
    assert vote.add(UNKNOWN, 0.9) == (UNKNOWN, 0)
    assert vote.add("a", 0.9) == ("a", 1)
    assert vote.add("b", 0.6) == ("a", pytest.approx(0.6))
    assert vote.add("b", 0.6) == ("b", pytest.approx(1.2 / 2.1))
    assert vote.add(UNKNOWN, 0) == ("b", 1)


def test_a_signal_with_twice_the_noise_of_training_gets_no_name(model):
    (each, *_), _ = togglers(NAMES, 1, seed=1)
    assert weigh_blockade(model, each)[0].label in NAMES
    assert weigh_blockade(model, each._replace(noise=2 * each.noise))[0].label == UNKNOWN
