from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace

from poreloop.analysis.proteins.nanospectra import sample_of
from poreloop.analysis.proteins.search import identify
from poreloop.analysis.proteins.training import train
from poreloop.daemon.settings import load_settings
from poreloop.drivers.sim import simulate
from poreloop.drivers.sim.protein_settings import SimProteinSettings
from poreloop.drivers.sim.proteins import protein_analytes, residue_sizes
from poreloop.errors import PoreloopError
from poreloop.models.proteins.consensus import Consensus
from poreloop.models.proteins.fasta import read_fasta
from poreloop.models.proteins.quadromers import mean_volume
from poreloop.shipped import shipped_config


def test_molecules_are_as_the_settings_say_and_unlike_the_fitted_model():
    settings = SimProteinSettings(unevenness=0.9, folded_share=0, jitter=0, unlearnable_misfit=0, learnable_misfit=0.1)
    protein, rng = protein_analytes(settings, ["H4"])["H4"], np.random.default_rng(0)
    drawn = [protein.draw(rng) for _ in range(200)]
    assert all(0.001 <= each.dwells_s.sum() <= 0.02 for each in drawn)
    assert np.mean([each.dwells_s.std() / each.dwells_s.mean() for each in drawn]) == pytest.approx(0.9, abs=0.03)
    fits = np.array([np.corrcoef(-each.residuals, mean_volume().predict(protein.codes))[0, 1] for each in drawn])
    assert np.mean(fits > 0.6) == pytest.approx(0.5, abs=0.1)  # the other half went in backwards
    assert fits.max() < 0.95


def test_own_sequences_and_unknown_names():
    settings = SimProteinSettings(sequences={"mine": "mktay iakqr"}, folded_share=0)
    assert len(protein_analytes(settings, ["mine"])["mine"].draw(np.random.default_rng(0)).residuals) == 13
    with pytest.raises(PoreloopError, match="Did you mean 'CCL5'"):
        protein_analytes(settings, ["CCL4"])


def test_the_built_in_sequences_are_uniprots(data):
    built_in = read_fasta(shipped_config("sim-proteins.fasta"))
    for name, codes in read_fasta(data / "proteins" / "targets.fasta").items():
        np.testing.assert_array_equal(built_in[name], codes)


SHIPPED = load_settings(shipped_config("sim-proteins.toml"))
KNOWN = read_fasta(SHIPPED.proteins.database)


@cache
def shipped_molecules(name):
    rig = replace(SHIPPED.rig, mixture={name: 1.0}, capture_rate_hz=30)
    return sample_of(simulate(rig, 3.5, seed=0, bias_mv=SHIPPED.bias_mv)[0], limit=60).molecules


def tens_of(name):
    return [shipped_molecules(name)[first : first + 10] for first in range(0, 60, 10)]


def test_the_shipped_signal_is_as_poor_as_the_papers():
    assert SHIPPED.rig.proteins == SimProteinSettings()
    gains = []
    for name in ("H3.2", "H4", "CCL5"):
        ten, one = (
            np.mean([(Consensus(each, mean_volume()).r_squared(KNOWN[name]) + 1) / 2 for each in sets])
            for sets in (tens_of(name), [[each] for each in shipped_molecules(name)])
        )
        assert 0.25 < ten < 0.45
        gains.append(ten / one)
    assert 1.4 < np.mean(gains) < 2


def test_a_part_of_the_misfit_can_be_learnt_and_a_part_cannot():
    model, _ = train({"H4": shipped_molecules("H4")}, KNOWN)
    learnt, plain = (Consensus(shipped_molecules("H3.2"), m).r_squared(KNOWN["H3.2"]) for m in (model, mean_volume()))
    assert plain + 0.3 < learnt < 0.6
    assert all(identify(each, KNOWN, model).hits[0].group in ("H3.2", "H3.3") for each in tens_of("H3.2")[:3])


def test_relatives_share_their_misfit():
    one, other = (residue_sizes(KNOWN[name], SimProteinSettings()) for name in ("H3.2", "H3.3"))
    assert np.flatnonzero(one != other).tolist() == [*range(29, 34), *range(85, 93)]
