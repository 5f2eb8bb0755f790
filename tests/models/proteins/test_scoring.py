import numpy as np
import pytest
from analysis.proteins.signals import KNOWN, blockade, levels, molecules
from hmmlearn.base import BaseHMM
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import periodogram
from scipy.stats import chisquare, hypergeom
from sklearn.metrics import r2_score

from poreloop.models.proteins import kernels
from poreloop.models.proteins.binning import nanospectrum, normalised
from poreloop.models.proteins.consensus import Consensus, directions
from poreloop.models.proteins.equalising import Equaliser
from poreloop.models.proteins.kinds import kinds_in, one_kind
from poreloop.models.proteins.matching import Matching
from poreloop.models.proteins.quadromers import from_n_terminus, mean_volume
from poreloop.models.proteins.significance import DecoyTest, corrected


@given(st.integers(1, 60), st.integers(1, 60))
def test_bins_have_fractional_edges(samples, bins):
    values = np.random.default_rng(samples).normal(size=samples).astype(np.float32)
    out = np.empty(bins, np.float32)
    kernels.rebin(values, out)
    np.testing.assert_allclose(out, values.repeat(bins).reshape(bins, samples).mean(axis=1), atol=1e-5)


def test_every_order_is_as_likely():
    orders, counts = np.unique(kernels.shuffles(np.arange(4, dtype=np.uint8), 3, 24_000), axis=0, return_counts=True)
    assert (np.sort(orders, axis=1) == np.arange(4)).all()
    assert len(orders) == 24
    assert chisquare(counts).pvalue > 0.01


class GivenEmissions(BaseHMM):
    def _compute_log_likelihood(self, X):
        return X


def test_the_forward_and_backward_passes_agree_with_hmmlearn():
    rng = np.random.default_rng(0)
    bins, states, gain = 300, 304, 0.5
    signal, predicted = rng.normal(size=(1, bins)).astype(np.float32), rng.normal(size=(40, bins)).astype(np.float32)
    moves = np.array([0.2, 0.6, 0.15, 0.05], np.float32)
    signal /= 2
    band, edge = np.tile([0, states], (bins, 1)), np.array([0.25, 0.5, 1, 0.5, 0.25])
    ours = kernels.forward(signal, np.float32([gain]), predicted, moves, band, edge)[0]

    # One more state takes what runs off the end, and one more bin weighs where the molecule ended.
    steps = sum(float(chance) * np.eye(states + 1, k=move) for move, chance in enumerate(moves))
    steps[:, -1] = 1 - steps[:, :-1].sum(axis=1).clip(max=1)
    start = np.pad(np.convolve(edge, moves)[1:], (0, states - 6))
    hmm = GivenEmissions(states + 1, implementation="scaling")
    hmm.transmat_, hmm.startprob_ = steps, start / start.sum()
    for index in (0, 39):
        misfit = (signal.T.astype(float) - gain * np.pad(predicted[index], 2)) ** 2
        emissions = np.pad((1 - misfit).clip(0) ** 8 + 0.004, ((0, 0), (0, 1)))
        emissions[-1] *= np.pad(edge, (states - 5, 1))
        assert ours[index] == pytest.approx(hmm.score(np.log(emissions + 1e-300)) + np.log(start.sum()), abs=0.01)
        path = kernels.mean_path(signal[0], gain * predicted[index], moves, band, edge)
        np.testing.assert_allclose(
            path, hmm.predict_proba(np.log(emissions + 1e-300)) @ np.arange(-2, states - 1), atol=0.01
        )


def test_r_squared_is_scikit_learns_and_decoys_get_the_same():
    consensus, codes = Consensus(molecules(["H4"] * 6), mean_volume()), KNOWN["H4"]
    expected = r2_score(consensus.along(codes), normalised(mean_volume().predict(codes)))
    assert consensus.r_squared(codes) == pytest.approx(expected, abs=1e-4)
    r = consensus.evidence(np.array([codes, codes[::-1]]))[0, 0]
    np.testing.assert_allclose(2 * r - 1, expected, atol=1e-4)


def test_directions_come_from_the_data_alone():
    rng = np.random.default_rng(0)
    turned = rng.random(12) < 0.5
    found = directions([blockade(0.2 * levels("H3.3").repeat(5)[:: -1 if t else 1], rng, 0.05) for t in turned])
    assert (found == turned).all() or (found != turned).all()


def fit_of(average, name, water=0):
    return np.corrcoef(from_n_terminus(nanospectrum(average, len(KNOWN[name]) + 3), KNOWN[name]), levels(name, water))[
        0, 1
    ]


def test_noisy_molecules_count_for_less():
    clear, noisy = molecules(["H4"] * 2, unevenness=0.05, noise=0.01), molecules(["H4"] * 6, 1, noise=0.5)
    plain = Consensus(clear + noisy, mean_volume()).nanospectrum(2048)
    assert fit_of(one_kind(clear + noisy).average, "H4") > max(0.85, fit_of(plain, "H4"))


def test_alignment_evens_out_speed():
    uneven = molecules(["H4"] * 20, unevenness=0.9, water=60)
    plain = Consensus(uneven, mean_volume()).nanospectrum(2048)
    assert fit_of(one_kind(uneven).average, "H4", 60) > max(0.85, fit_of(plain, "H4", 60) + 0.1)


def test_the_molecules_say_whether_speed_is_uneven():
    even, uneven = (one_kind(molecules(["H4"] * 3, unevenness=each)) for each in (0.1, 0.9))
    assert even.variation.chance(uneven=0.2) < 0.1
    assert uneven.variation.chance(uneven=0.2) > 0.9
    assert Matching(even, mean_volume()).handicaps.argmin() != Matching(uneven, mean_volume()).handicaps.argmin()


def test_kinds_are_found_with_no_sequence():
    kinds = kinds_in(molecules(["H3.3"] * 12 + ["H3tail"] * 8 + ["CCL5"] * 4 + ["ubiquitin"]))
    assert [kind.members.tolist() for kind in kinds] == [[*range(12)], [*range(12, 20)], [*range(20, 24)]]
    assert min(fit_of(kind.average, name) for kind, name in zip(kinds, ("H3.3", "H3tail", "CCL5"), strict=True)) > 0.85
    assert [len(kind.members) for kind in kinds_in(molecules(["H4"] * 30, unevenness=0.9))] == [30]


@pytest.mark.parametrize("feature", [np.sin(np.arange(400) / 2), np.arange(400) > 150])
def test_once_equalised_no_single_feature_rules(feature):
    row = 30 * feature + np.random.default_rng(0).normal(size=400)
    before, after = (np.sort(periodogram(each)[1]) for each in (row, Equaliser(row[None]).rows(0, 0.5)[0]))
    assert before[-1] > 300 * np.median(before)
    assert after[-1] / after.sum() < 0.5 * before[-1] / before.sum()


class FirstHalf:
    """Counts the ones in a chain's first half, which for shuffles is hypergeometric."""

    handicaps = np.zeros(1)

    def evidence(self, chains):
        return chains[None, None, :, : chains.shape[1] // 2].sum(axis=3, dtype=float)


def ones_first(count):
    return np.repeat(np.uint8([1, 0, 1, 0]), [count, 100 - count, 100 - count, count])


@pytest.mark.parametrize("ones", [62, 64, 66])
def test_the_tail_is_just_above_the_exact_one(ones):
    test = DecoyTest(FirstHalf(), ones_first(ones))
    test.tail = test.estimate_tail(5000)
    assert 1 < test.p_value() / hypergeom.sf(ones - 1, 200, 100, 100) < 3


def test_the_tail_is_just_above_counted_decoys():
    sample = molecules(["H4"] * 5)
    scorer = Matching(one_kind(sample), mean_volume())
    test, shuffled = DecoyTest(scorer, KNOWN["CCL5"]), kernels.shuffles(KNOWN["CCL5"], 7, 300_000)
    test.score = np.sort(test.scores(shuffled))[-30]
    assert 1 < test.estimate_tail(10_000).at(test.score) / 1e-4 < 3


def test_p_values_are_counted_where_they_can_be_and_never_zero():
    assert DecoyTest(FirstHalf(), ones_first(55)).p_value() == pytest.approx(hypergeom.sf(54, 200, 100, 100), abs=0.03)
    assert DecoyTest(FirstHalf(), ones_first(0)).p_value() == 1
    for codes, least, most in (
        (ones_first(100), 1e-60, 1e-9),
        (np.repeat(np.uint8([1, 0]), 8), 1 / 12_871, 3 / 12_870),
    ):
        best = DecoyTest(FirstHalf(), codes)
        best.tail = best.estimate_tail(5000)
        assert least < best.p_value() < most
    assert corrected(0.01, 3) == pytest.approx(1 - 0.99**3)
    assert corrected(1e-30, 1000) == pytest.approx(1e-27, abs=0)
