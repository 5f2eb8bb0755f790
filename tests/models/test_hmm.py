import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models.hmm_reference import hmmlearn_fit, log_probability
from models.togglers import toggler, togglers
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import poreloop
from poreloop.drivers.sim import hairpin_blockades
from poreloop.errors import PoreloopError
from poreloop.models import HmmFeatures
from poreloop.models.hmm.baum_welch import fit_hmm
from poreloop.models.hmm.features import learn_window, quantise

PAPERS_WINDOW = (0.2, 0.7)


def assert_agrees_with_hmmlearn(symbols, inverted=False):
    path, model = hmmlearn_fit(symbols, inverted)
    fit = fit_hmm(symbols, inverted=inverted)
    visited, left = fit.visits > 1e-3, fit.departures > 1e-3
    np.testing.assert_allclose(fit.emissions[visited], model.emissionprob_[visited], atol=1e-5)
    np.testing.assert_allclose(fit.transitions[left], model.transmat_[left], atol=1e-5)
    assert fit.visits.sum() == pytest.approx(len(symbols), rel=1e-5)
    # Two paths can be exactly as probable, and rounding then chooses.
    assert log_probability(model, symbols, fit.path) == pytest.approx(log_probability(model, symbols, path), abs=1e-4)


@pytest.mark.parametrize("inverted", [False, True])
def test_a_simulated_hairpin_agrees_with_hmmlearn(inverted):
    (blockade,) = hairpin_blockades("9TA", 1, 0.05, seed=1)
    assert_agrees_with_hmmlearn(quantise(blockade.fraction[::5], (0.1, 0.6)), inverted)


def test_a_real_trace_agrees_with_hmmlearn(data):
    fraction = np.fromfile(data / "mosaic/peg_500khz.f32", np.float32, count=4000) / 136.25
    assert_agrees_with_hmmlearn(quantise(fraction, learn_window([fraction])))


@settings(max_examples=25)
@given(st.lists(st.floats(0.1, 0.8), min_size=1, max_size=4), st.floats(0, 0.1), st.integers(5, 600), st.booleans())
def test_any_levels_and_noise_agree_with_hmmlearn(levels, noise, samples, inverted):
    look = toggler(levels, samples, np.random.RandomState(samples), noise)
    assert_agrees_with_hmmlearn(quantise(look, PAPERS_WINDOW), inverted)


def test_a_level_that_only_the_last_sample_reaches_has_no_transitions():
    (row,) = HmmFeatures(2600, window=PAPERS_WINDOW).fit_transform([[0.3] * 100 + [0.6]])
    assert row[40] > 0 and not row[100:].reshape(50, 50)[40].any()


def test_float32_holds_over_a_long_look_with_one_outlier():
    symbols = np.full(200_000, 3)
    symbols[123_456] = 48
    fit = fit_hmm(symbols)
    assert fit.visits.sum() == pytest.approx(len(symbols), rel=1e-4)
    assert np.flatnonzero(fit.path != 3).tolist() == [123_456]


@pytest.mark.parametrize("symbols", [[], [50], [-1, 3]])
def test_symbols_outside_the_alphabet_never_reach_the_kernel(symbols):
    with pytest.raises(ValueError, match="symbols from 0 to 49"):
        fit_hmm(np.array(symbols))


def test_quantising_follows_the_papers_example_and_clamps():
    look = np.array([70 / 120, 0.35, 0.0, 1.0, np.nan], np.float32)
    assert quantise(look, PAPERS_WINDOW).tolist() == [38, 15, 0, 49, 0]


def test_the_window_follows_the_data():
    assert learn_window([np.linspace(0.7, 0.9, 1000)]) == (0.55, 1.05)
    low, high = learn_window([np.linspace(0.05, 0.85, 1000)])
    assert low <= 0.06 and high >= 0.84


def test_the_features_are_those_of_hmmlearns_model():
    look = toggler([0.325, 0.485], 2000, np.random.RandomState(0))
    (row,) = poreloop.models.HmmFeatures(window=PAPERS_WINDOW).fit_transform([look])
    path, model = hmmlearn_fit(quantise(look, PAPERS_WINDOW))
    occupation = np.bincount(path, minlength=50) / len(path)
    levels = np.arange(50)
    variances = [np.cov(levels, aweights=model.emissionprob_[state], ddof=0) for state in np.unique(path)]
    dominant = [occupation[:20].argmax(), 20 + occupation[20:].argmax()]
    np.testing.assert_allclose(row[:50], occupation)
    np.testing.assert_allclose(row[50 + np.unique(path)], variances, atol=1e-4)
    np.testing.assert_allclose(row[100:], np.average(model.transmat_[dominant], 0, occupation[dominant]), atol=1e-5)


@pytest.mark.parametrize(
    ("features", "emissions", "width"), [(50, "plain", 50), (150, "inverted", 150), (2600, "both", 5200)]
)
def test_each_feature_set_takes_looks_of_any_length(features, emissions, width):
    looks = (toggler([0.3, 0.5], samples, np.random.RandomState(0)) for samples in (1, 2, 300))
    rows = HmmFeatures(features, emissions).fit_transform(looks)
    assert rows.shape == (3, width) and (rows >= 0).all()
    np.testing.assert_allclose(rows[:, :50].sum(axis=1), 1)


def test_it_works_in_a_pipeline():
    blockades, labels = togglers(["deep", "middle"], 10)
    looks = np.array([blockade.fraction for blockade in blockades])
    pipeline = clone(make_pipeline(HmmFeatures(), SVC())).fit(looks[::2], labels[::2])
    assert pipeline.score(looks[1::2], labels[1::2]) == 1


@pytest.mark.parametrize("looks", [[], [[]], [[0.3, np.nan]], np.full(100, 0.3)])
def test_bad_looks_are_named(looks):
    with pytest.raises(PoreloopError, match=r"(?i)look"):
        HmmFeatures().fit(looks)
