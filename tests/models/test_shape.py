from itertools import chain

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax, softmax

import poreloop
from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim import simulate
from poreloop.errors import PoreloopError
from poreloop.models import Blockade, EarlyClassifier, load_model, save_model, weigh_blockade
from poreloop.models.adaptation import Adaptation
from poreloop.models.scores import balanced_accuracy
from poreloop.models.shape.network import Network
from poreloop.models.shape.outline import EVEN, POINTS, outline_of

PLACES = {"early": (0.25,), "late": (0.55,), "both": (0.25, 0.55)}


def bumpy(name, count, seed, depth=0.15, samples=400):
    rng, found = np.random.default_rng(seed), []
    for _ in range(count):
        along = np.linspace(0, 1, round(samples * rng.lognormal(0, 0.1))) ** rng.lognormal(0, 0.08)
        blocked = 1 + sum(np.exp(-0.5 * ((along - place) / 0.02) ** 2) for place in PLACES.get(name, ())) + 0 * along
        found.append(Blockade(rng.normal(1 - depth * blocked, 0.012).astype(np.float32), 250e3, 0.012, True))
    return found


def mixture(seed, **pore):
    blockades = [each for trio in zip(*(bumpy(n, 20, seed, **pore) for n in PLACES), strict=True) for each in trio]
    return blockades, np.tile(list(PLACES), 20)


@pytest.fixture(scope="module")
def model():
    """Each class is recorded in a pore of its own, whose depth and speed would tell them apart."""
    pores = zip(PLACES, (0.11, 0.15, 0.2), (520, 300, 400), strict=True)
    blockades = [each for name, depth, samples in pores for each in bumpy(name, 50, samples, depth, samples)]
    return EarlyClassifier().fit(blockades, labels := np.repeat(list(PLACES), 50), labels)


@pytest.mark.parametrize(("depth", "samples"), [(0.1, 250), (0.22, 650)])
def test_shape_holds_in_a_pore_of_another_depth_and_speed(model, depth, samples):
    blockades, labels = mixture(5, depth=depth, samples=samples)
    calls = list(map(Adaptation(model, 250e3).calls, blockades))
    assert model.chosen_ == {"evidence": "shape"}
    assert np.mean([each[-1].label for each in calls] == labels) >= 0.95
    assert np.mean([each[0].label for each in calls] == labels) >= 0.85
    assert np.mean([c[0].samples < len(b.fraction) for c, b in zip(calls, blockades, strict=True)]) >= 0.85


def test_hairpins_that_leave_after_a_random_time_are_judged_by_their_kinetics():
    """On these few, shape happens to do as well. In the loop, it would be little better than a guess."""
    day = {"profile": "rough", "second_pore_every": 0.0, "offset_mv": 3, "unzip_time": 2e6, "unzip_mv": 8}
    pure = {name: SimSettings(**day, capture_rate_hz=10, mixture={name: 1.0}) for name in ("9GC", "9TA")}
    recordings = {name: simulate(settings, 40, seed=3, hold_s=0.5)[0] for name, settings in pure.items()}
    assert poreloop.train(recordings, noisier=())[0].chosen_ == {"evidence": "kinetics"}


@pytest.mark.parametrize("strangers", [bumpy("flat", 20, 1), bumpy("late", 20, 1, depth=-0.15)])
def test_a_flat_or_upward_event_is_unknown(model, strangers):
    assert np.mean([weigh_blockade(model, each)[-1].label == "unknown" for each in strangers]) >= 0.9


def test_a_sample_with_a_bump_more_than_any_class_is_unknown(model, monkeypatch):
    monkeypatch.setitem(PLACES, "three", (0.25, 0.4, 0.55))
    calls = map(Adaptation(model, 250e3).calls, bumpy("three", 40, 1))
    assert np.mean([each[-1].label == "unknown" for each in calls]) >= 0.85


def test_a_stored_shape_model_makes_the_same_calls_and_a_damaged_one_is_refused(model, tmp_path):
    save_model(tmp_path / "model.npz", model)
    loaded = load_model(tmp_path / "model.npz")
    assert all(weigh_blockade(loaded, each) == weigh_blockade(model, each) for each in mixture(1)[0][:6])
    header, arrays = model.to_archive()
    for name, array in arrays.items():
        for damaged in (array[..., :-1], np.full(array.shape, np.nan)):
            with pytest.raises(PoreloopError, match="damaged"):
                EarlyClassifier.from_archive(header, arrays | {name: damaged})


@settings(max_examples=40)
@given(st.lists(st.floats(width=32), max_size=40), st.integers(1, 200), st.sampled_from([1e3, 250e3]), st.booleans())
def test_any_signal_gets_a_call(model, values, repeats, rate_hz, whole):
    calls = weigh_blockade(model, Blockade(np.repeat(np.float32(values), repeats), rate_hz, 0.01, whole))
    assert calls and all(0 <= call.confidence <= 1 for call in calls)


def test_an_outline_is_the_same_at_any_depth_and_speed():
    depths = np.random.default_rng(0).uniform(0.1, 0.2, POINTS).astype(np.float32)
    outline, depth = outline_of(1 - depths, EVEN)
    np.testing.assert_allclose(outline, depths / depth - 1, atol=1e-5)
    assert depth == pytest.approx(np.median(depths), rel=0.1)
    np.testing.assert_allclose(outline_of(np.repeat(1 - 3 * depths, 5), EVEN)[0], outline, atol=1e-5)


def test_the_gradients_are_those_of_the_loss():
    rng = np.random.default_rng(0)
    network, outlines, flags = Network.untrained(3, rng), rng.standard_normal((4, POINTS), "f"), np.ones((4, 2), "f")
    outputs = network.run(outlines, flags, tape := [])
    gradients = network.gradients(tape, softmax(outputs, 1) - np.float32([1, 0, 0]))
    for array, gradient in zip(chain(*network), chain(*gradients), strict=True):
        step, losses = 2e-3 * gradient / np.linalg.norm(gradient), []
        for change in (step, -2 * step):
            array += change
            losses.append(-log_softmax(network.run(outlines, flags).astype(float), 1)[:, 0].sum())
        array += step
        assert losses[0] - losses[1] == pytest.approx(2 * np.vdot(step, gradient), rel=0.05)


def test_real_barcodes_are_read_on_a_pore_that_training_did_not_see(data):
    events = np.load(data / "quipunet" / "events.npz")
    passed = events["passed_filter"].astype(bool)
    pieces = np.array(np.split(1 + events["samples"], events["offsets"][1:-1]), object)[passed]
    labels, pores = events["barcode"][passed], events["pore"][passed]
    held_out = (pores == 1014) | ((labels != "000") & (np.arange(len(labels)) % 4 == 0))
    trained_on, tested = ([Blockade(each, 250e3, 0.0, True) for each in pieces[rows]] for rows in (~held_out, held_out))
    model = EarlyClassifier().fit(trained_on, labels[~held_out], pores[~held_out])
    last = np.array([weigh_blockade(model, each)[-1].label for each in tested])
    assert balanced_accuracy(last, labels[held_out]) >= 0.78  # MiniRocket's, in cross-validation
    assert np.mean(last[labels[held_out] == "000"] == "000") >= 0.65
