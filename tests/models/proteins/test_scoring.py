import numpy as np
import pytest
from analysis.proteins.signals import KNOWN, blockade, levels, molecules
from hmmlearn.base import BaseHMM
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare, norm
from sklearn.metrics import r2_score

from poreloop.models.proteins import kernels
from poreloop.models.proteins.consensus import Consensus, directions, normalised
from poreloop.models.proteins.quadromers import mean_volume
from poreloop.models.proteins.significance import Trial, corrected
from poreloop.models.proteins.warping import Warping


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


def test_the_forward_pass_agrees_with_hmmlearn():
    rng = np.random.default_rng(0)
    bins, states, gain = 300, 304, 0.9
    signal, predicted = rng.normal(size=(1, bins)).astype(np.float32), rng.normal(size=(40, bins)).astype(np.float32)
    moves = np.array([0.2, 0.6, 0.15, 0.05], np.float32)
    ours = kernels.forward(signal, np.float32([gain]), predicted, moves, np.tile([0, states], (bins, 1)))[0]

    # One more state takes what runs off the end, and one more bin weighs where the molecule ended.
    steps = sum(float(chance) * np.eye(states + 1, k=move) for move, chance in enumerate(moves))
    steps[:, -1] = 1 - steps[:, :-1].sum(axis=1).clip(max=1)
    edge = np.array([0.25, 0.5, 1, 0.5, 0.25])
    start = np.pad(np.convolve(edge, moves)[1:], (0, states - 6))
    hmm = GivenEmissions(states + 1, implementation="scaling")
    hmm.transmat_, hmm.startprob_ = steps, start / start.sum()
    for index in (0, 39):
        misfit = (signal.T.astype(float) - gain * np.pad(predicted[index], 2)) ** 2 / (16 * (1 - gain**2))
        emissions = np.pad((1 - misfit).clip(0) ** 8 + 0.004, ((0, 0), (0, 1)))
        emissions[-1] *= np.pad(edge, (states - 5, 1))
        assert ours[index] == pytest.approx(hmm.score(np.log(emissions + 1e-300)) + np.log(start.sum()), abs=0.01)


def test_r_squared_is_scikit_learns_and_decoys_get_the_same():
    consensus, codes = Consensus(molecules(["H4"] * 6), mean_volume()), KNOWN["H4"]
    expected = r2_score(consensus.along(codes), normalised(mean_volume().predict(codes)))
    assert consensus.r_squared(codes) == pytest.approx(expected, abs=1e-4)
    r = consensus.evidence([np.array([codes, codes[::-1]])])[0, 0] / np.sqrt(106)
    np.testing.assert_allclose(2 * r - 1, expected, atol=1e-4)


def test_directions_come_from_the_data_alone():
    rng = np.random.default_rng(0)
    turned = rng.random(12) < 0.5
    found = directions([blockade(0.2 * levels("H3.3").repeat(5)[:: -1 if t else 1], rng, 0.05) for t in turned])
    assert (found == turned).all() or (found != turned).all()


def test_a_noisy_molecule_counts_for_less():
    clear, noisy = molecules(["H4"], noise=0.01)[0], molecules(["H4"], noise=0.5)[0]
    shares = Warping([clear, noisy, noisy._replace(noise=0.0)], mean_volume()).clarity(KNOWN["H4"])
    assert shares[0] > 0.8
    assert shares[1:].max() < 0.4


def test_training_evens_out_speed():
    uneven, truth = molecules(["H4"] * 20, unevenness=0.9, water=60), levels("H4", water=60)
    aligned, plain = (
        np.corrcoef(m(uneven, mean_volume()).along(KNOWN["H4"]), truth)[0, 1] for m in (Warping, Consensus)
    )
    assert aligned > max(0.9, plain + 0.1)


def test_the_fitted_tail_errs_on_the_safe_side_of_the_normal_one():
    draws = np.random.default_rng(0).normal(size=(100, 1000))
    ratios = np.array([Trial(np.append(5, decoys)[None, None]).p_value() for decoys in draws]) / norm.sf(5)
    assert np.mean(ratios > 1) > 0.9
    assert ratios.min() > 0.2
    assert np.median(ratios) < 30


def test_p_values_are_counted_then_fitted_and_never_zero():
    decoys = np.random.default_rng(0).normal(size=999)

    def p_value(own):
        return Trial(np.append(own, decoys)[None, None]).p_value()

    assert p_value(np.sort(decoys)[-4]) == 5 / 1000
    assert p_value(-10) == 1
    assert 0 < p_value(1e9) < 1e-100
    assert corrected(0.01, 3) == pytest.approx(1 - 0.99**3)
    assert corrected(1e-30, 1000) == pytest.approx(1e-27, abs=0)
