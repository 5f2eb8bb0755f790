import numpy as np
import pytest
from msgspec.structs import replace

from poreloop.analysis.proteins.nanospectra import sample_of
from poreloop.analysis.proteins.search import identify
from poreloop.daemon.settings import load_settings
from poreloop.drivers.sim import simulate
from poreloop.drivers.sim.protein_settings import SimProteinSettings
from poreloop.drivers.sim.proteins import protein_analytes
from poreloop.errors import PoreloopError
from poreloop.models.proteins.fasta import read_fasta
from poreloop.models.proteins.quadromers import mean_volume
from poreloop.shipped import shipped_config


def test_molecules_are_as_the_settings_say_and_unlike_the_fitted_model():
    settings = SimProteinSettings(unevenness=0.9, folded_share=0, jitter=0)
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


def test_the_shipped_mixture_is_named():
    settings = load_settings(shipped_config("sim-proteins.toml"))
    recording, truth = simulate(replace(settings.rig, capture_rate_hz=30), 2.5, seed=0, bias_mv=settings.bias_mv)
    hits = identify(sample_of(recording).molecules, read_fasta(settings.proteins.database)).hits
    shares = {hit.name.replace("H3.2", "H3.3"): hit.share for hit in hits if hit.share}
    species = [visit.species for visit in truth]
    assert shares == pytest.approx({name: species.count(name) / len(species) for name in species}, abs=0.1)
