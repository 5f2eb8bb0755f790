import pytest
from analysis.proteins.signals import FASTA, molecules

from poreloop.analysis.proteins.live import Identifier
from poreloop.analysis.proteins.settings import ProteinSettings


@pytest.mark.parametrize("method", ["best", "consensus"])
def test_evidence_builds_up_and_follows_a_change_of_sample(method):
    identifier = Identifier(ProteinSettings(database=str(FASTA), window=6, max_length=103, method=method))
    identifier.add(molecules(["H4"], dwell_s=(1e-4, 2e-4))[0])
    assert identifier.leaders() == ([], 0)
    seen = []
    for molecule in molecules(["H4"] * 6 + ["CCL5"] * 12):
        identifier.add(molecule)
        seen.append(identifier.leaders())
    assert [count for _, count in seen[:4]] == [1, 2, 3, 4]
    for (hits, count), name in ((seen[5], "H4"), (seen[-1], "CCL5")):
        assert ([hit.name for hit in hits if hit.confident], count) == ([name], 6)
        assert (hits[0].r_squared is None) == (method == "best")
