import numpy as np
import pytest
from analysis.proteins.signals import KNOWN, molecules, random_proteins
from scipy.stats import kstest

from poreloop.analysis.proteins.decoys import Workers
from poreloop.analysis.proteins.search import identify
from poreloop.errors import PoreloopError
from poreloop.models.proteins.fasta import read_fasta, within_lengths
from poreloop.models.proteins.residues import encode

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


def test_a_mixture_is_named_with_its_shares():
    counts = {"H3.3": 20, "H4": 12, "CCL5": 8}
    family = {f"H3-{n}": np.where(np.arange(136) == n, 3, KNOWN["H3.3"]).astype(np.uint8) for n in range(12)}
    sample = molecules([name for name, count in counts.items() for _ in range(count)], unevenness=0.6)
    hits = identify(sample, random_proteins(50) | family | KNOWN, top=2).hits
    shares = {"H3.3" if hit.name.startswith("H3") else hit.name: hit.share for hit in hits if hit.share}
    assert shares == pytest.approx({name: count / 40 for name, count in counts.items()}, abs=0.05)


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
    assert better >= 1
