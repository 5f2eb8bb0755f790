from itertools import permutations

import numpy as np
import pytest
from analysis.proteins.signals import KNOWN, levels
from sklearn.svm import SVR

from poreloop.errors import PoreloopError
from poreloop.models.archive import write_archive
from poreloop.models.proteins.binning import normalised
from poreloop.models.proteins.quadromers import QuadromerModel, fit_model, mean_volume, quadromers_of, volume_groups
from poreloop.models.proteins.residues import encode


def test_mean_volume_covers_prefixes_and_suffixes():
    g, a, w = 66.4, 91.5, 237.6
    expected = [g, (g + a) / 2, (g + a + w) / 3, (g + a + w) / 3, (a + w) / 2, w]
    np.testing.assert_allclose(mean_volume().predict(encode("GAW")), expected, rtol=1e-6)


def test_volume_groups_are_the_papers():
    assert volume_groups(encode("GQLD")[None]).tolist() == [[0, 2, 1, 1]]
    every = np.random.default_rng(0).integers(20, size=(20_000, 4))
    assert len(np.unique(volume_groups(every), axis=0)) == 35


def test_the_svr_table_is_scikit_learns_prediction():
    signal = normalised(levels("H4"))
    svr = SVR(C=1000, gamma=0.001, epsilon=0.01).fit(volume_groups(quadromers_of(KNOWN["H4"])), signal)
    predicted = fit_model("svr", [KNOWN["H4"]], [signal]).predict(KNOWN["CCL5"])
    np.testing.assert_allclose(predicted, svr.predict(volume_groups(quadromers_of(KNOWN["CCL5"]))), atol=0.02)


def test_the_forest_learns_what_volume_misses_and_ignores_order(tmp_path):
    names = ["H3.2", "CCL5"]
    fit_model("rf", [KNOWN[n] for n in names], [normalised(levels(n, water=120)) for n in names]).save(
        tmp_path / "m.npz"
    )
    forest = QuadromerModel.load(tmp_path / "m.npz")
    truth = levels("thioredoxin", water=120)
    learnt, plain = (np.corrcoef(m.predict(KNOWN["thioredoxin"]), truth)[0, 1] for m in (forest, mean_volume()))
    assert learnt > plain + 0.05
    assert len({forest.table[order] for order in permutations(encode("GQLD"))}) == 1
    with np.load(tmp_path / "m.npz", allow_pickle=False) as stored:
        assert stored["table"].shape == (22,) * 4


def test_the_additive_model_carries_over_from_one_small_protein():
    model = fit_model("additive", [KNOWN["CCL5"]], [normalised(levels("CCL5", water=120))])
    assert np.corrcoef(model.predict(KNOWN["H4"]), levels("H4", water=120))[0, 1] > 0.97


@pytest.mark.parametrize("arrays", [{}, {"table": np.zeros((3, 3))}, {"table": np.full((22,) * 4, np.nan)}])
def test_a_damaged_table_is_refused(tmp_path, arrays):
    write_archive(tmp_path / "m.npz", "protein", {}, arrays)
    with pytest.raises(PoreloopError, match="damaged"):
        QuadromerModel.load(tmp_path / "m.npz")
