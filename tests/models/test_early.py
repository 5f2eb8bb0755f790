import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models.toggles import Kind, blockades, hairpin, labelled
from scipy import stats

from poreloop.errors import PoreloopError
from poreloop.models.classifier import Blockade, Weighing, weigh_blockade
from poreloop.models.early import EarlyClassifier
from poreloop.models.store import load_model, save_model

PAIR = {"slow": hairpin(0.16, 3.6, rate_spread=1.5), "fast": hairpin(0.007, 90, rate_spread=1.5)}


@pytest.fixture(scope="module")
def training():
    return labelled(PAIR, 100, 0.3, 1)


@pytest.fixture(scope="module")
def unseen():
    return labelled(PAIR, 150, 0.3, 2)


@pytest.fixture(scope="module")
def model(training):
    return EarlyClassifier().fit(*training)


def tried(model, molecules, labels):
    """The accuracy of the first calls, and their mean time."""
    calls = [weigh_blockade(model, each)[0] for each in molecules]
    times = [call.samples / each.rate_hz for call, each in zip(calls, molecules, strict=True)]
    return np.mean([call.label for call in calls] == labels), np.mean(times)


def test_two_hairpins_are_told_apart_early(model, unseen):
    accuracy, mean_s = tried(model, *unseen)
    assert accuracy >= 0.95
    assert mean_s <= 0.05


def test_a_lower_error_rate_is_met_by_looking_longer(training, unseen):
    molecules, labels = unseen
    times_s = []
    for rate in (0.1, 0.01):
        model = EarlyClassifier(rate).fit(*training)
        called = model.predict(molecules)
        wrong = np.count_nonzero((called != labels) & (called != "unknown"))
        assert wrong <= stats.binom.ppf(0.95, len(labels), rate)
        assert np.mean(called == "unknown") <= 0.02
        times_s.append(tried(model, *unseen)[1])
    assert times_s[1] > 1.5 * times_s[0]


def test_the_first_call_comes_by_the_longest_look(training, unseen):
    model = EarlyClassifier(1e-9, longest_s=0.02).fit(*training)
    assert max(weigh_blockade(model, each)[0].samples for each in unseen[0]) == 1000


@pytest.mark.parametrize("shift", [-0.03, 0.03, 0.06, -0.2])
def test_a_molecule_with_other_levels_is_unknown(model, shift):
    stranger = Kind((0.35 + shift, 0.48 + shift, 0.32 + shift), (0.003, 0.02, 0.004), 20)
    assert np.mean(model.predict(blockades(stranger, 40, 0.1, 3)) == "unknown") >= 0.9


def test_known_molecules_stay_known_through_a_long_hold(model):
    molecules, labels = labelled(PAIR, 6, 3.0, 4)
    assert [weigh_blockade(model, each)[-1].label for each in molecules] == labels.tolist()


@pytest.mark.parametrize("current", [0.88, 1.12])
def test_another_open_current_changes_only_the_noise(model, current):
    kinds = {name: kind._replace(noise=0.023 / current) for name, kind in PAIR.items()}
    molecules, labels = labelled(kinds, 60, 0.2, 5)
    assert model.score([each._replace(noise=0.023 / current) for each in molecules], labels) >= 0.94


@pytest.mark.parametrize(("trained_noise", "noise"), [(0.01, 0.02), (0.02, 0.008)])
@pytest.mark.parametrize("flat", [False, True])
def test_a_noisier_or_quieter_day_does_not_make_molecules_unknown(trained_noise, noise, flat):
    def at(noise, count, seed):
        kinds = {"plain": FLAT, "deep": FLAT._replace(levels=(0.2,))} if flat else PAIR
        kinds = {name: kind._replace(noise=noise) for name, kind in kinds.items()}
        molecules, labels = labelled(kinds, count, 0.2, seed)
        return [each._replace(noise=noise) for each in molecules], labels

    model = EarlyClassifier().fit(*at(trained_noise, 80, 1))
    molecules, labels = at(noise, 40, 2)
    assert model.score(molecules, labels) >= 0.92
    assert np.mean([weigh_blockade(model, each)[-1].label for each in molecules] == labels) >= 0.95


def test_classes_that_overlap_do_not_draw_the_look_out():
    kinds = {"a": hairpin(0.16, 3.6), "b": hairpin(0.05, 10), "c": hairpin(0.043, 35), "d": hairpin(0.007, 90)}
    kinds["e"] = hairpin(0.003, 0, shift=0.06)
    model = EarlyClassifier().fit(*labelled(kinds, 150, 0.35, 1))
    accuracy, mean_s = tried(model, *labelled(kinds, 50, 0.35, 2))
    assert accuracy >= 0.7
    assert mean_s <= 0.065


def test_a_hurried_call_is_put_right_by_the_whole_blockade():
    def brief(count, seed):
        """A fifth of the deep kind turns deep only in its last half millisecond."""
        rng = np.random.default_rng(seed)
        fractions = rng.normal(0.4, 0.02, (2, count, 300)).astype(np.float32)
        fractions[1, count // 5 :] -= 0.2
        fractions[1, : count // 5, -25:] -= 0.2
        molecules = [Blockade(each, 50e3, 0.02, True) for each in fractions.reshape(-1, 300)]
        return molecules, np.repeat(["shallow", "deep"], count)

    model = EarlyClassifier().fit(*brief(100, 1))
    molecules, labels = brief(50, 2)
    calls = [weigh_blockade(model, each) for each in molecules]
    assert np.mean([each[0].samples < 150 for each in calls]) >= 0.8
    assert np.mean([each[-1].label for each in calls] == labels) >= 0.97


@pytest.mark.parametrize("rate_hz", [44.1e3, 125e3])
def test_another_rate_is_resampled(model, rate_hz):
    assert model.score(*labelled(PAIR, 40, 0.15, 6, rate_hz=rate_hz)) >= 0.93


def test_a_call_is_revised_once_when_the_evidence_turns(model):
    (slow,), (fast,) = (blockades(hairpin(dwell, 5), 1, length, 7) for dwell, length in ((1.0, 0.15), (0.005, 0.6)))
    calls = weigh_blockade(model, slow._replace(fraction=np.concatenate([slow.fraction, fast.fraction])))
    assert [call.label for call in calls] == ["slow", "fast"]
    assert calls[0].samples < len(slow.fraction) < calls[1].samples


@settings(max_examples=25)
@given(st.integers(0, 299), st.lists(st.integers(0, 15_000), max_size=30))
def test_calls_do_not_depend_on_the_blocks(model, unseen, index, cuts):
    molecule = unseen[0][index]
    weighing = Weighing(model.look(molecule.rate_hz, molecule.noise))
    calls = [call for piece in np.split(molecule.fraction, sorted(cuts)) for call in weighing.feed(piece)]
    assert calls + weighing.finish(molecule.whole) == weigh_blockade(model, molecule)


@settings(max_examples=60)
@given(
    st.lists(st.floats(width=32), max_size=40),
    st.integers(1, 30),
    st.sampled_from([1e3, 50e3, 77.7e3]),
    st.floats(),
    st.booleans(),
)
def test_any_signal_gets_a_call(model, values, repeats, rate_hz, noise, whole):
    calls = weigh_blockade(model, Blockade(np.repeat(np.float32(values), repeats), rate_hz, noise, whole))
    assert calls
    assert all(0 <= call.confidence <= 1 and call.samples <= len(values) * repeats for call in calls)


FLAT = Kind((0.3,), (1,), stay_s=0.01)


@pytest.mark.parametrize(
    ("other", "least", "recording"),
    [
        (FLAT._replace(levels=(0.2,)), 0.98, {}),
        (FLAT._replace(levels=(0.2,)), 0.95, {"rate_hz": 5e3, "filter_hz": 1e3}),
        (FLAT._replace(stay_s=0.0005), 0.85, {"rate_hz": 500e3, "filter_hz": 100e3}),
        (FLAT._replace(stay_s=0.3), 0.88, {}),
        (FLAT._replace(noise=0.04), 0.93, {}),
    ],
)
def test_flat_blockades_are_told_apart_by_depth_dwell_or_noise(other, least, recording):
    kinds = {"plain": FLAT, "other": other}
    model = EarlyClassifier().fit(*labelled(kinds, 80, 0.1, 1, **recording))
    molecules, labels = labelled(kinds, 100, 0.1, 2, **recording)
    accuracy, mean_s = tried(model, molecules, labels)
    assert accuracy >= least
    assert mean_s < 0.025


def test_bumps_shorter_than_a_frame_are_learnt_too():
    rng = np.random.default_rng(0)
    bumps = [Blockade(rng.normal(0.7, 0.05, 3).astype(np.float32), 50e3, 0.023, True) for _ in range(80)]
    molecules, labels = labelled({"deep": FLAT._replace(levels=(0.1,)), "shallow": FLAT}, 40, 0.1, 1)
    model = EarlyClassifier().fit(molecules + bumps[:40], [*labels, *["shallow"] * 40])
    assert model.score(bumps[40:], ["shallow"] * 40) >= 0.95


def test_a_class_cut_short_in_training_is_not_taken_for_a_brief_one(training, unseen):
    cut = [
        each._replace(fraction=each.fraction[:5000]) if label == "slow" else each
        for each, label in zip(*training, strict=True)
    ]
    assert EarlyClassifier().fit(cut, training[1]).score(*unseen) >= 0.95


def test_a_class_may_hold_several_kinds_of_molecule():
    kinds = {str(level): FLAT._replace(levels=(level,)) for level in (0.2, 0.3, 0.5)}
    (taught, names), (molecules, truth) = (labelled(kinds, 50, 0.05, seed) for seed in (1, 2))
    model = EarlyClassifier().fit(taught, np.where(names == "0.3", "wanted", "other"))
    assert model.score(molecules, np.where(truth == "0.3", "wanted", "other")) >= 0.97
    assert np.mean(model.predict(blockades(FLAT._replace(levels=(0.4,)), 30, 0.05, 3)) == "unknown") >= 0.9


def test_a_stored_model_makes_the_same_calls_without_scipy_or_scikit_learn(model, unseen, tmp_path):
    save_model(tmp_path / "model.npz", model)
    loaded = load_model(tmp_path / "model.npz")
    assert all(weigh_blockade(loaded, each) == weigh_blockade(model, each) for each in unseen[0][::10])
    script = "import sys, poreloop.models.store as s; s.load_model(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model.npz"], text=True).split()
    assert not {"sklearn", "scipy.optimize"} & set(modules)


def test_arrays_that_do_not_fit_are_refused(model):
    header, arrays = model.to_archive()
    for name, array in arrays.items():
        for damaged in (array[..., :-1], array[None], np.full(array.shape, np.nan)):
            if damaged.shape != array.shape or array.size:
                with pytest.raises(PoreloopError, match="damaged"), np.errstate(invalid="ignore"):
                    EarlyClassifier.from_archive(header, arrays | {name: damaged})


@settings(max_examples=25)
@given(st.lists(st.integers(0, 300), min_size=4, max_size=30), st.sampled_from([0.0, 0.02]), st.booleans())
def test_odd_training_sets_train_or_get_a_message(lengths, noise, whole):
    rng = np.random.default_rng(0)
    molecules = [Blockade(rng.normal(0.3, noise, length).astype(np.float32), 50e3, noise, whole) for length in lengths]
    try:
        model = EarlyClassifier().fit(molecules, np.resize(["a", "b"], len(lengths)))
    except PoreloopError as error:
        assert "blockades" in str(error)
    else:
        assert set(EarlyClassifier.from_archive(*model.to_archive()).predict(molecules)) <= {"a", "b", "unknown"}


@pytest.mark.parametrize(
    ("settings", "labels", "cause"),
    [
        ({"error_rate": 5}, "abab", "error rate"),
        ({"longest_s": 0}, "abab", "longest look"),
        ({}, "aaaa", "two classes"),
        ({}, "aba", "4 blockades but 3 labels"),
    ],
)
def test_mistakes_are_named(training, settings, labels, cause):
    with pytest.raises(PoreloopError, match=cause):
        EarlyClassifier(**settings).fit(training[0][:4], list(labels))
