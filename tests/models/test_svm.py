import numpy as np
import pytest
from scipy.spatial.distance import cdist, jensenshannon
from scipy.stats import entropy
from sklearn.datasets import make_blobs
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from poreloop.errors import PoreloopError
from poreloop.models import AdaBoostSelector, KernelSvm
from poreloop.models.svm.kernels import FLOOR, Distances, similarity

REFERENCES = {
    "gaussian": "sqeuclidean",
    "absdiff": lambda p, q: np.abs(p - q).sum() ** 0.5,
    "entropic": lambda p, q: entropy(p + FLOOR, q + FLOOR) + entropy(q + FLOOR, p + FLOOR),
    "jensen-shannon": lambda p, q: jensenshannon(p + FLOOR, q + FLOOR) ** 2,
}


@pytest.mark.parametrize("kernel", REFERENCES)
def test_kernels_agree_with_scipy(kernel):
    vectors = np.random.default_rng(0).dirichlet(np.full(8, 0.3), 12)
    vectors[0] = np.eye(8)[0]
    found = similarity(kernel, Distances(kernel, vectors[:7]).sums(vectors), sigma=0.9)
    np.testing.assert_allclose(found, np.exp(-cdist(vectors, vectors[:7], REFERENCES[kernel]) / 1.62), rtol=1e-2)


@pytest.mark.parametrize("kernel", REFERENCES)
def test_half_the_distances_give_the_other_half_exactly(kernel):
    vectors = np.random.default_rng(0).dirichlet(np.full(150, 0.3), 40)
    distances = Distances(kernel, vectors)
    np.testing.assert_array_equal(distances.among(), distances.sums(vectors))


def test_logarithmic_kernels_refuse_negative_features():
    with pytest.raises(PoreloopError, match="negative"):
        Distances("entropic", -np.ones((2, 2)))


@pytest.mark.parametrize("classes", [2, 4])
def test_the_arrays_give_scikit_learns_margins(classes):
    features, labels = make_blobs(160, 3, centers=classes, cluster_std=4, random_state=0)
    ours = KernelSvm("gaussian", sigma=3, penalty=5).fit(features[:100], labels[:100])
    theirs = SVC(C=5, gamma=1 / 18, class_weight="balanced", decision_function_shape="ovo")
    expected = theirs.fit(features[:100], labels[:100]).decision_function(features[100:])
    expected = -expected[:, None] if classes == 2 else expected
    np.testing.assert_allclose(ours.machine_.margins(features[100:]), expected, atol=5e-3)


def test_confidence_is_calibrated_although_one_class_was_rare():
    rng = np.random.default_rng(0)
    taught, tested = np.repeat([0, 1], [400, 100]), np.repeat([0, 1], 1500)
    svm = KernelSvm("gaussian").fit(rng.normal(taught * 1.5)[:, None], taught)
    probabilities = svm.predict_proba(rng.normal(tested * 1.5)[:, None])
    right = probabilities.argmax(axis=1) == tested
    assert right.mean() > 0.74  # the best possible is 0.773
    assert probabilities.max(axis=1).mean() == pytest.approx(right.mean(), abs=0.05)


def test_selection_stays_inside_the_folds():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1], 40)
    svm = KernelSvm("gaussian", select=10).fit(rng.normal(size=(80, 1000)), labels)
    assert np.mean(svm.held_out_.argmax(axis=1) == labels) < 0.7  # selecting first gives about 0.9 on this noise


def test_a_telling_last_feature_gains_weight_over_noise():
    rng = np.random.default_rng(0)
    labels = np.tile([0, 1], 100)
    features = np.c_[rng.normal(size=(200, 20)), labels + rng.normal(0, 0.2, 200)]
    svm = KernelSvm("gaussian", weigh_last=True).fit(features[:100], labels[:100])
    assert svm.choice_.last_weight > 1
    assert svm.score(features[100:], labels[100:]) > 0.9


@pytest.mark.parametrize("classes", [2, 3])
def test_adaboost_finds_the_telling_features(classes):
    rng = np.random.default_rng(0)
    labels = np.arange(600) % classes
    features = rng.normal(size=(600, 60))
    features[:, 7] += labels
    features[:, 21] *= 1 + 2 * (labels == 1)  # only its spread tells
    features[:, 40] = 0
    assert AdaBoostSelector(2).fit(features, labels).get_support(indices=True).tolist() == [7, 21]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [AdaBoostSelector(2), KernelSvm("gaussian", sigma=1.0, penalty=2.0)])
def test_scikit_learns_own_checks_pass(estimator):
    failed = [check for check in check_estimator(estimator, on_fail=None) if check["status"] == "failed"]
    assert [(check["check_name"], check["exception"]) for check in failed] == []
