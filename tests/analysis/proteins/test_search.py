from pathlib import Path

import numpy as np
import pytest
from analysis.proteins.signals import (
    FASTA,
    KNOWN,
    RATE_HZ,
    blockade,
    levels,
    misfitted,
    molecules,
    random_proteins,
    stretched,
    trace,
    write_trace,
)
from scipy.stats import kstest

import poreloop
from poreloop.analysis.proteins.decoys import Workers, screen
from poreloop.analysis.proteins.nanospectra import sample_of
from poreloop.analysis.proteins.results import Hit, verdict_on
from poreloop.analysis.proteins.search import identify, identify_each
from poreloop.errors import PoreloopError
from poreloop.models.proteins.consensus import TemperedConsensus
from poreloop.models.proteins.fasta import read_fasta, within_lengths
from poreloop.models.proteins.kinds import kinds_in
from poreloop.models.proteins.matching import Matching
from poreloop.models.proteins.quadromers import mean_volume
from poreloop.models.proteins.residues import LETTERS, encode
from poreloop.recordings.formats import array_recording

METHODS = ["best", "consensus"]


def confident(found):
    return {hit.name for hit in found.hits if hit.confident}


@pytest.mark.parametrize("method", METHODS)
def test_a_protein_is_found_among_others_of_any_length(method):
    database = random_proteins(100, lengths=(5, 400)) | KNOWN
    shares = []
    found = identify(molecules(["H4"] * 10), database, method=method, top=3, decoys=1000, progress=shares.append)
    assert [hit.name for hit in found.hits if hit.confident] == [found.hits[0].name] == ["H4"]
    assert [hit.score for hit in found.hits] == sorted((hit.score for hit in found.hits), reverse=True)
    assert 0 < found.hits[0].p_value * 100 < found.hits[0].p_corrected < 0.01
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_a_misspelt_method_is_refused():
    with pytest.raises(PoreloopError, match="Did you mean 'consensus'"):
        identify(molecules(["H4"]), KNOWN, method="concensus")


def test_two_molecules_at_very_uneven_speed_are_enough():
    for seed in range(5):
        assert confident(identify(molecules(["CCL5"] * 2, seed, unevenness=0.9), KNOWN)) == {"CCL5"}


def test_a_family_is_one_group_with_one_share():
    hits = identify(molecules(["H3.3"] * 10), KNOWN | {"backwards": KNOWN["H3.3"][::-1].copy()}).hits
    assert {hit.name for hit in hits if hit.group == hits[0].group} == {"H3.2", "H3.3", "backwards"}
    assert [hit.confident for hit in hits[:4]] == [True, True, True, False]
    assert [hit.share for hit in hits if hit.share] == [pytest.approx(1, abs=0.05)]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("present", [None, "ubiquitin"])
def test_p_values_are_uniform_under_the_null(method, present):
    hits = [
        identify(
            molecules([present] * 6, seed, dwell_s=(0.001, 0.003)), {name: codes}, method=method, decoys=1000
        ).hits[0]
        for seed, (name, codes) in enumerate(random_proteins(100, lengths=(20, 50)).items())
    ]
    p_values = [hit.p_value for hit in hits]
    assert min(p_values) > 0
    assert kstest(p_values, "uniform").pvalue > 0.01
    assert sum(hit.confident for hit in hits) <= 3


@pytest.mark.parametrize("method", METHODS)
def test_real_proteins_with_repeats_are_no_match(data, method):
    longer = within_lengths(read_fasta(data / "proteins" / "human.fasta.gz"), 470, 480)
    assert "Q03828" in longer  # its runs of alanine and glycine fit any smooth signal
    assert not confident(identify(molecules(["H3.3"] * 8, unevenness=0.9), longer, method=method, top=3, decoys=1000))


@pytest.fixture(scope="module")
def repetitive(data):
    """Human proteins that fit steps, bumps or waves far better than their shuffles do."""
    human = read_fasta(data / "proteins" / "human.fasta.gz")
    return {name: human[name] for name in ("Q9NZW4", "Q8N9K5", "Q96CX3", "O43345", "Q8TF20", "Q03828", "Q9BYR4")}


def assert_no_match_in_a_proteome(samples, database, method):
    for found in identify_each(samples, database, mean_volume(), method=method, decoys=1000, top=1):
        assert found.hits[0].p_corrected * 20_000 / len(database) > 0.01


@pytest.mark.parametrize("method", METHODS)
def test_real_dna_is_no_protein(data, repetitive, method):
    events = dict(np.load(data / "quipunet" / "events.npz"))
    cut = np.split(events["samples"], events["offsets"][1:-1])
    samples = []
    for code in np.unique(events["barcode"])[:3]:
        chosen = np.flatnonzero((events["barcode"] == code) & (events["passed_filter"] > 0))[:20]
        shapes = [0.2 * cut[index] / events["unfolded_level"][index] for index in chosen]
        samples.append(sample_of(array_recording(trace(shapes), 100_000)).molecules)
    assert_no_match_in_a_proteome(samples, repetitive, method)


@pytest.mark.parametrize("method", METHODS)
def test_bumps_steps_and_the_waves_of_zinc_fingers_are_no_protein(repetitive, method):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 1000)
    finger = mean_volume().predict(repetitive["Q8N9K5"])[300:328]
    shapes = [
        1 + 0.5 * np.exp(-(((x[:, None] - [0.1, 0.2, 0.85]) / 0.02) ** 2)).sum(axis=1),
        1 + 0.3 * (x > 0.3),
        1 + 0.3 * (x * 19.3 % 1),
        np.resize(finger / finger.mean(), 542),
    ]
    samples = [[blockade(stretched(shape, rng, 0.1), rng, 0.005) for _ in range(8)] for shape in shapes]
    assert_no_match_in_a_proteome(samples, repetitive, method)


def test_a_shared_misfit_is_not_fresh_evidence_from_each_molecule():
    database = random_proteins(150, lengths=(95, 110)) | {"H4": KNOWN["H4"]}
    rankers = {"best": [], "consensus": []}
    for seed in range(12):
        sample = misfitted("H4", 10, seed)
        rankers["best"].append(Matching(kinds_in(sample)[0], mean_volume()))
        rankers["consensus"].append(TemperedConsensus(sample, mean_volume()))
    scores = (screen(each, list(database.values()), Workers(), lambda share: None) for each in rankers.values())
    best, consensus = (np.log((each >= each[:, -1:]).sum(axis=1)).mean() for each in scores)
    assert best < consensus


def test_a_relative_is_not_given_as_the_very_protein():
    found = identify(molecules(["H3.3"] * 5), {name: KNOWN[name] for name in ("H3.2", "H4")})
    assert found.verdict == "Found H3.2 or a relative (100% of the molecules)."


def test_the_public_function_takes_paths_recordings_and_letters(tmp_path):
    path = write_trace(tmp_path / "h4.f32", ["H4"] * 6)
    from_path = poreloop.identify(path, FASTA, rate_hz=RATE_HZ, limit=5)
    assert (from_path.molecules, from_path.hits[0].name, from_path.hits[0].confident) == (5, "H4", True)
    letters = {name: "".join(LETTERS[code] for code in codes) for name, codes in KNOWN.items()}
    assert poreloop.identify([poreloop.open(path, rate_hz=RATE_HZ)], letters, limit=5) == from_path


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"molecules": 5}, "path"),
        ({"molecules": []}, "at least one"),
        ({"database": None}, "Give a database"),
        ({"database": ["MKL"]}, "FASTA"),
        ({"database": {"a": 3}}, "a is no sequence"),
        ({"model": object()}, "protein train"),
        ({"top": "3"}, "whole number"),
        ({"min_length": "long"}, "numbers of residues"),
        ({"min_dwell_s": 0.002}, "already chosen"),
    ],
)
def test_a_wrong_argument_is_refused_in_words(arguments, cause):
    with pytest.raises(PoreloopError, match=cause):
        poreloop.identify(**{"molecules": molecules(["H4"]), "database": KNOWN} | arguments)


def test_a_mixture_is_named_with_its_shares():
    counts = {"H3.3": 20, "H4": 12, "CCL5": 8}
    family = {f"H3-{n}": np.where(np.arange(136) == n, 3, KNOWN["H3.3"]).astype(np.uint8) for n in range(12)}
    sample = molecules([name for name, count in counts.items() for _ in range(count)], unevenness=0.6)
    hits = identify(sample, random_proteins(50) | family | KNOWN, top=2).hits
    shares = {"H3.3" if hit.name.startswith("H3") else hit.name: hit.share for hit in hits if hit.share}
    assert shares == pytest.approx({name: count / 40 for name, count in counts.items()}, abs=0.05)


def noisy(names, seed):
    """Each residue's size differs between molecules, so that two of one protein correlate as little as in the paper."""
    rng, shapes = np.random.default_rng(seed), []
    for own in map(levels, names):
        shapes.append(own + 1.5 * own.std() * np.convolve(rng.normal(size=len(own) + 3), np.ones(4) / 2, "valid"))
    return [blockade(stretched(shape, rng), rng) for shape in shapes]


def test_a_protein_too_rare_to_name_is_not_counted_as_another():
    samples = [noisy(["H3.3"] * 36 + ["H4", "thioredoxin", "CCL5"] * 4, seed) for seed in range(2)]
    hits = [found.hits[0] for found in identify_each(samples, {"H3.3": KNOWN["H3.3"]}, mean_volume())]
    assert np.mean([hit.share for hit in hits]) == pytest.approx(0.75, abs=0.05)
    assert all(hit.share_range[0] <= 0.75 <= hit.share_range[1] for hit in hits)


def test_a_small_share_of_noisy_molecules_is_counted():
    found = identify(noisy(["H3.3"] * 40 + ["H4"] * 10, 0), {name: KNOWN[name] for name in ("H3.3", "H4")})
    assert {hit.name: hit.share for hit in found.hits} == pytest.approx({"H3.3": 0.8, "H4": 0.2}, abs=0.04)


def test_an_unsure_share_is_given_with_its_range():
    hit = Hit("H4", 6, 1e-9, 1e-5, "H4", True, 103, 1000, share=0.4, share_range=(0.3, 0.55))
    assert verdict_on([hit]) == "Found H4 or a relative (40% of the molecules, between 30% and 55%)."


def test_a_model_file_of_the_first_release_identifies():
    model = Path(__file__).with_name("first_release.npz")  # the paper's support vector regression, on H3.2
    found = identify(molecules(["H4"] * 5), KNOWN, model)
    assert (found.model, confident(found), found.length) == ("svr", {"H4"}, None)


def test_molecules_of_an_absent_protein_go_to_no_share():
    (hit,) = identify(molecules(["H4", "ubiquitin"] * 60), {"H4": KNOWN["H4"]}).hits
    assert hit.share == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("method", METHODS)
def test_chains_that_no_shuffle_changes_and_flat_signals(method):
    odd = {"one": encode("M"), "same": encode("L" * 50), "unknown": encode("X" * 9)}
    for sample in (molecules(["H4"] * 3), molecules([None], noise=0.0)):
        hits = identify(sample, odd, method=method).hits
        assert [(hit.p_value, hit.confident) for hit in hits] == [(1, False)] * 3


def test_more_decoys_are_counted_alike_on_any_number_of_cores():
    sample, database = molecules(["CCL5"] * 2, unevenness=0.9, noise=0.1), {"CCL5": KNOWN["CCL5"]}
    one, three = (
        identify(sample, database, method="consensus", decoys=50_001, workers=Workers(threads=n)) for n in (1, 3)
    )
    assert one == three
    better = one.hits[0].p_value * 50_002 - 1
    assert one.hits[0].decoys == 50_001
    assert better == pytest.approx(round(better))
    assert better >= 10
