import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models.togglers import RATE_HZ, toggler, togglers
from sklearn import metrics

from poreloop.errors import PoreloopError
from poreloop.models.classifier import Blockade, Conditions, weigh_blockade
from poreloop.models.folds import split_folds
from poreloop.models.scores import HeldOut, first_call, score
from poreloop.models.training import train

CONDITIONS = Conditions(RATE_HZ, 10_000, 120)


@pytest.mark.parametrize("method", ["early", "paper"])
def test_both_methods_train_on_blockades_of_10_ms(method):
    shares = []
    blockades, labels = togglers(["deep", "shallow"], 20, whole=True)
    model, report = train(blockades, labels, method=method, conditions=CONDITIONS, progress=shares.append)
    assert model.conditions_ == CONDITIONS
    assert shares == sorted(shares) and shares[-1] == 1
    assert report.balanced_accuracy >= 0.9
    assert report.accuracy_by_time[-1].balanced_accuracy == report.balanced_accuracy
    assert report.accuracy_by_time[-1].decided == 1
    assert first_call(model, blockades[0]) == weigh_blockade(model, blockades[0])[0]


def test_what_only_tells_recordings_apart_earns_no_score():
    """Each recording has a level of its own, and its neighbours in level are of the other class."""
    recordings = np.tile(np.arange(6), 10)
    random = np.random.RandomState(0)
    blockades = [Blockade(toggler([0.2 + 0.05 * n], 100, random), RATE_HZ, 0.02, False) for n in recordings]
    labels = np.where(recordings % 2, "odd", "even")
    _, pooled = train(blockades, labels, method="paper", conditions=CONDITIONS, features=50)
    _, apart = train(blockades, labels, method="paper", conditions=CONDITIONS, features=50, groups=recordings)
    assert (pooled.split_by_recording, apart.split_by_recording) == ([], ["even", "odd"])
    assert pooled.balanced_accuracy > 0.9 and apart.balanced_accuracy < 0.6


@given(st.lists(st.lists(st.integers(0, 4), min_size=10, max_size=40), min_size=2, max_size=4))
def test_folds_hold_out_everything_once_and_leave_enough_to_train_on(recordings_by_class):
    labels = np.repeat(np.arange(len(recordings_by_class)), list(map(len, recordings_by_class))).astype(str)
    recordings = np.concatenate(recordings_by_class)
    folds = split_folds(labels, recordings, 5, least_to_train=5)
    assert sorted(np.concatenate([held_out for _, held_out in folds.splits])) == list(range(len(labels)))
    for taught, held_out in folds.splits:
        assert all(np.sum(labels[taught] == name) >= 5 for name in set(labels))
        apart = np.isin(labels, folds.by_recording)
        assert not set(recordings[taught][apart[taught]]) & set(recordings[held_out][apart[held_out]])


def test_a_class_with_one_recording_is_split_into_stretches():
    folds = split_folds(np.repeat(["a", "b"], 20), np.repeat([0, 0, 1, 2], 10), 5, least_to_train=5)
    assert folds.by_recording == ["b"]
    assert folds.splits[0][1].tolist() == [*range(10), *range(20, 30)]


def test_scores_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    classes = ["a", "b", "c"]
    labels = rng.choice(classes, 200, p=[0.6, 0.3, 0.1])
    called = np.where(rng.random(200) < 0.6, labels, rng.choice([*classes, "unknown"], 200))
    scores = score([HeldOut(label, 0.9, 0.1, label, []) for label in called], labels)
    precision, recall, *_ = metrics.precision_recall_fscore_support(labels, called, labels=classes, average=None)
    assert scores["confusion"] == metrics.confusion_matrix(labels, called)[:3].tolist()
    assert list(scores["precision"].values()) == pytest.approx(precision)
    assert list(scores["recall"].values()) == pytest.approx(recall)
    assert scores["balanced_accuracy"] == pytest.approx(recall.mean())
    assert scores["accuracy_by_vote"][5] > scores["balanced_accuracy"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a"] * 20, "at least two classes"),
        (["a"] * 17 + ["b"] * 3, "'b' has 3"),
        (["a", "Unknown"] * 10, "cannot be called 'Unknown'"),
        (["9GC", "9gc"] * 10, "look like one class"),
        (["a", " "] * 10, "cannot be a label"),
        (["a", "b"], "needs one label"),
    ],
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises(PoreloopError, match=message):
        train(togglers(["deep"], 20)[0], labels, conditions=CONDITIONS)
