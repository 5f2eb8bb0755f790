import numpy as np
import pytest
from analysis.proteins.signals import KNOWN, RATE_HZ, blockade, blocked, molecules, trace
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from poreloop.analysis.proteins.matlab import read_blockades
from poreloop.analysis.proteins.nanospectra import flaw_of, is_folded, sample_of, trimmed
from poreloop.analysis.proteins.search import identify
from poreloop.analysis.proteins.settings import Selection
from poreloop.errors import PoreloopError
from poreloop.recordings.formats import array_recording


@pytest.mark.parametrize(("open_pa", "filter_hz"), [(-500, None), (400, None), (1500, 10_000), (-800, 50_000)])
def test_each_molecule_is_one_nanospectrum_even_when_shallow(open_pa, filter_hz):
    rng = np.random.default_rng(0)
    shapes = [blocked("H4", rng, depth=(depth, depth)) for depth in np.linspace(0.06, 0.5, 20)]
    sample = sample_of(array_recording(trace(shapes, 0, open_pa, filter_hz), RATE_HZ))
    assert [len(each.fraction) for each in sample.molecules] == pytest.approx(list(map(len, shapes)), rel=0.04, abs=12)
    assert [each.noise for each in sample.molecules] == pytest.approx([12 / abs(open_pa)] * 20, rel=0.25)
    assert identify(sample.molecules, KNOWN).hits[0].name == "H4"


def test_what_is_set_aside_is_counted():
    good = blocked("H4", np.random.default_rng(0))
    folded = np.repeat([0.4, 0.2], [400, 900])
    shapes = [np.full(60, 0.3), good, np.full(10_000, 0.3), folded, np.full(500, 0.9), good, good]
    recording = array_recording(trace(shapes), RATE_HZ)
    sample = sample_of(recording, limit=2)
    assert sample.set_aside == {"too_short": 1, "too_long": 1, "folded": 1, "too_deep": 1}
    assert len(sample.molecules) == 2
    assert len(sample_of(recording, Selection(keep_folded=True)).molecules) == 4
    assert flaw_of(sample.molecules[0]._replace(whole=False), Selection()) == "cut_off"


@pytest.mark.parametrize("name", ["H4", "H3tail", "CCL5"])
def test_folds_are_told_from_a_proteins_own_steps(name):
    rng = np.random.default_rng(0)
    assert sum(map(is_folded, molecules([name] * 100, unevenness=0.9))) <= 2
    folds = 0
    for _ in range(100):
        shape = blocked(name, rng)
        first = int(rng.uniform(0, 0.6) * len(shape))
        shape[first : first + int(0.3 * len(shape))] += shape.mean()
        folds += is_folded(blockade(shape, rng))
    assert folds >= 90


def test_open_pore_at_the_ends_is_trimmed():
    padded = blockade(np.pad(np.full(1000, 0.3), (40, 70)), np.random.default_rng(0))
    np.testing.assert_array_equal(trimmed(padded).fraction, padded.fraction[40:-70])


def write_mat(path, **fields):
    savemat(path, {"Struct": {"StartPoint": [5.0, 9.0], "fileTag": ["a", "b"], "correlation": [0.1, 0.2]} | fields})
    return path


@pytest.mark.parametrize("as_change", [False, True])
def test_the_authors_layout(tmp_path, as_change):
    fractions = np.array([[0.8, 0.7, 0.75, 0.9], [0.6, 0.5, 0.55, np.nan]]).T
    open_pa = np.array([-500.0, -400.0])
    path = write_mat(
        tmp_path / "a.mat", eventTrace=(fractions - as_change) * open_pa, openPore=open_pa, ms_Dwell=[2, 3]
    )
    first, second = (each for _, each in read_blockades(path))
    np.testing.assert_allclose(first.fraction, fractions[:, 0], rtol=1e-6)
    np.testing.assert_allclose(second.fraction, fractions[:3, 1], rtol=1e-6)
    assert (first.rate_hz, second.rate_hz) == (2000, 1000)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "eventTrace, ms_Dwell, openPore"),
        ({"eventTrace": np.ones((9, 3)), "ms_Dwell": [1, 2], "openPore": [1, 1]}, "one column"),
        ({"eventTrace": np.ones((9, 2)), "ms_Dwell": [1, 2], "openPore": [1, 0]}, "openPore"),
        ({"eventTrace": "text", "ms_Dwell": [1, 2], "openPore": [1, 1]}, "numbers"),
    ],
)
def test_another_layout_is_refused(tmp_path, fields, cause):
    with pytest.raises(PoreloopError, match=cause):
        list(read_blockades(write_mat(tmp_path / "a.mat", **fields)))


@given(st.integers(0, 600))
def test_a_truncated_mat_file_gives_a_message(tmp_path, size):
    path = write_mat(tmp_path / "a.mat", eventTrace=np.ones((9, 2)), ms_Dwell=[1, 2], openPore=[2, 2])
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(PoreloopError):
        list(read_blockades(path))
