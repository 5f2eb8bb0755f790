import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM
from hypothesis import given, settings
from hypothesis import strategies as st
from models.toggles import Kind, blockade, blockades, hairpin
from scipy import stats

from poreloop.dsp.resample import frames_of
from poreloop.models.dwell.levels import edge_width, find_levels, noise_of
from poreloop.models.dwell.viterbi import Chain, runs
from poreloop.models.dwell_duration import DurationHmm, gamma_hazards
from poreloop.models.dwell_eva import Eva, read_levels


def random_chain(rng, states, ages):
    onward = rng.uniform(0.1, 1, (states, states)) * (1 - np.eye(states))
    hazards = rng.uniform(0.01, 0.4, (states, ages))
    return Chain(rng.dirichlet(np.ones(6), states), hazards, onward / onward.sum(1, keepdims=True))


@pytest.mark.parametrize("ages", [1, 4])
def test_viterbi_agrees_with_hmmlearn_on_a_state_for_each_age(ages):
    rng = np.random.default_rng(ages)
    chain, symbols = random_chain(rng, 3, ages), rng.integers(6, size=2000)
    moves = np.zeros((3, ages, 3, ages))
    for state, age in np.ndindex(3, ages):
        moves[state, age, :, 0] = chain.hazards[state, age] * chain.onward[state]
        moves[state, age, state, min(age + 1, ages - 1)] = 1 - chain.hazards[state, age]
    peer = CategoricalHMM(3 * ages)
    peer.transmat_, peer.emissionprob_ = moves.reshape(3 * ages, -1), np.repeat(chain.emissions, ages, 0)
    peer.startprob_ = peer.transmat_[ages - 1 :: ages].mean(0)
    assert np.array_equal(chain.decode(symbols), peer.predict(symbols[:, None]) // ages)


@settings(max_examples=40)
@given(st.integers(0, 1000), st.integers(1, 6), st.integers(1, 200), st.integers(0, 30))
def test_chunks_give_the_answer_of_one_piece(seed, ages, chunk, overlap):
    rng = np.random.default_rng(seed)
    chain, symbols = random_chain(rng, 3, ages), rng.integers(6, size=1500)
    assert np.array_equal(chain.decode(symbols, chunk, overlap), chain.decode(symbols, len(symbols)))


@pytest.mark.parametrize(("mean", "shape"), [(20, 1), (20, 9), (300, 2)])
def test_hazards_follow_the_gamma_distribution(mean, shape):
    hazards = gamma_hazards(mean, shape, 64)
    lasting = np.cumprod(1 - hazards)
    assert lasting[:-1] == pytest.approx(stats.gamma.sf(np.arange(1, 64), shape, scale=mean / shape), abs=0.005)
    assert 0.5 + lasting[:-1].sum() + lasting[-1] / hazards[-1] == pytest.approx(mean, rel=0.01)


def test_learnt_durations_beat_the_plain_hmm_where_levels_overlap():
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(1200) % 2, rng.gamma(30, 1, 1200).round().astype(int))
    levels = np.array([0.32, 0.34])
    signal = (levels[truth] + rng.normal(0, 0.02, len(truth))).astype(np.float32)
    timed, plain = (np.mean(DurationHmm(levels, 0.02, ages).fit([signal]).predict(signal) == truth) for ages in (64, 1))
    assert 1 - timed < 0.8 * (1 - plain)


@pytest.fixture(scope="module")
def toggling():
    molecule, path = blockade(hairpin(0.02, 0.0, level_spread=0.0), 3.0, np.random.default_rng(3))
    return frames_of(molecule.fraction, 5), path[2::5], np.array([0.35, 0.48, 0.32])


def test_amplification_shrinks_the_noise_and_keeps_the_switches(toggling):
    frames, truth, levels = toggling
    steady = (truth[1:] == 2) & (truth[:-1] == 2)
    fits = [Eva(levels, factor).fit([frames]) for factor in (1, 12, 18)]
    plain, some, more = (np.abs(np.diff(fit.transform(frames)))[steady].mean() for fit in fits)
    assert more < some < plain / 2
    assert len(runs(fits[1].predict(frames))[0]) == pytest.approx(len(runs(truth)[0]), rel=0.15)


def test_duration_keeps_the_switches_that_too_much_amplification_destroys(toggling):
    frames, truth, levels = toggling
    switches = len(runs(truth)[0])
    assert len(runs(Eva(levels, 200).fit([frames]).predict(frames))[0]) < 0.5 * switches
    path = DurationHmm(levels, noise_of([frames])).fit([frames]).predict(frames)
    assert len(runs(path)[0]) == pytest.approx(switches, rel=0.12)
    assert np.mean(path == truth) > 0.98


def test_the_automaton_dates_a_dwell_from_its_first_reading():
    currents = np.array([0.3, 0.3, 0.5, 0.3, 0.5, 0.5, 0.5, 0.3, 0.3])
    assert read_levels(currents, np.array([0.3, 0.5]), 3).tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("kind", "count"),
    [
        (hairpin(0.16, 17.6), 30),
        (hairpin(0.007, 90), 3),
        (Kind((0.3,), (1,), level_spread=0.006, noise=0.005), 12),
        (Kind((0.5, 0.48), (0.01, 0.01), noise=0.005, level_spread=0.001), 5),
    ],
)
def test_levels_are_those_that_molecules_share(kind, count):
    frames = [frames_of(each.fraction, 5) for each in blockades(kind, count, 0.3, 4)]
    assert find_levels(frames, noise_of(frames)) == pytest.approx(sorted(kind.levels), abs=0.006)


@pytest.mark.parametrize("filter_hz", [2e3, 10e3])
def test_an_edge_lasts_about_one_period_of_the_filter(filter_hz):
    signals = [each.fraction for each in blockades(hairpin(0.05, 10), 5, 0.02, 5, rate_hz=250e3, filter_hz=filter_hz)]
    assert edge_width(signals, 250e3) / 250e3 == pytest.approx(0.8 / filter_hz, rel=0.3)
