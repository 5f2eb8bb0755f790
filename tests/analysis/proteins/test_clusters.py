import numpy as np
import pytest
from analysis.proteins.signals import KNOWN, RATE_HZ, blockade, molecules
from sklearn.metrics import adjusted_rand_score

from poreloop.analysis.proteins.clusters import split
from poreloop.analysis.proteins.diagnostics import residue_errors
from poreloop.analysis.proteins.search import identify
from poreloop.analysis.proteins.training import train
from poreloop.models.proteins.lengths import fluctuation_hz
from poreloop.models.proteins.quadromers import mean_volume
from poreloop.models.proteins.residues import encode


def test_fluctuation_frequency_of_a_sine_and_of_its_control():
    wave = blockade(0.3 + 0.1 * np.sin(2 * np.pi * 2000 * np.arange(2500) / RATE_HZ), np.random.default_rng(0))
    assert fluctuation_hz(wave) == pytest.approx(2000, rel=0.06)
    assert fluctuation_hz(wave, control=True) > 10_000


def test_frequency_tells_lengths_apart_best_at_one_dwell():
    names = ["H3.3", "H3tail"] * 30
    alike, varied = (molecules(names, noise=0.01, dwell_s=dwell_s) for dwell_s in ((0.005, 0.0055), (0.001, 0.02)))
    at_one_dwell, at_any = (adjusted_rand_score(names, split(each, "frequency")) for each in (alike, varied))
    assert at_one_dwell > max(0.8, at_any + 0.3)


def test_a_model_trained_on_several_lengths_estimates_another(tmp_path):
    names = ("H3tail", "CCL5", "ubiquitin", "thioredoxin", "H3.2")
    known = {name: molecules([name] * 12, noise=0.005) for name in names}
    train(known, KNOWN)[0].save(tmp_path / "m.npz")
    length = identify(molecules(["H4"] * 12, noise=0.005), {"CCL5": KNOWN["CCL5"]}, tmp_path / "m.npz").length
    assert 20 < length.least < 103 < length.most < 400
    assert train({name: known[name] for name in names[:3]}, KNOWN)[0].length_scale is None


def test_shape_splits_a_mixture_and_leaves_a_pure_sample_whole():
    names = ["H4"] * 25 + ["H3.3"] * 15 + ["CCL5"] * 10
    assert split(molecules(names), "shape").tolist() == [0] * 25 + [1] * 15 + [2] * 10
    assert not split(molecules(["H4"] * 50), "shape").any()
    assert split(molecules(["H4"])).tolist() == [0]


def test_errors_point_to_the_residues_that_a_model_underrates():
    errors = residue_errors(molecules(["H3.2"] * 10, unevenness=0.05, water=100), KNOWN["H3.2"], mean_volume())
    assert errors[encode("DEKQ")].mean() > errors[encode("FILMV")].mean() + 0.2
    assert np.isnan(errors[encode("W")]).all()
