import numpy as np
import pytest
from analysis.proteins.signals import KNOWN, RATE_HZ, blockade, blocked, molecules, trace
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from poreloop.analysis.proteins.matlab import read_blockades
from poreloop.analysis.proteins.nanospectra import flaw_of, is_folded, sample_of, trimmed
from poreloop.analysis.proteins.resemblance import resemblance
from poreloop.analysis.proteins.samples import read_sample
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


def test_molecules_of_one_protein_resemble_each_other_more_than_open_pore_does():
    rng = np.random.default_rng(0)
    sample = sample_of(array_recording(trace([blocked("H4", rng) for _ in range(12)]), RATE_HZ))
    assert [np.mean(each.fraction) for each in sample.open_pore] == pytest.approx([1] * 12, abs=0.01)
    for controls, control_is in ((sample.open_pore, "open pore"), ([], "rotated copies")):
        found = resemblance(sample.molecules, controls)
        assert (found.control_is, found.p_value < 0.01, found.molecules > 2 * found.control) == (control_is, True, True)
    assert resemblance(sample.molecules[:1]) is None


def test_signals_that_are_only_smooth_do_not_resemble_each_other():
    rng = np.random.default_rng(0)
    p_values = [
        resemblance(
            [blockade(0.3 + 0.005 * rng.normal(size=500).cumsum(), rng) for _ in range(15)],
            molecules([None] * 15, seed),
        ).p_value
        for seed in range(40)
    ]
    assert np.mean(np.array(p_values) < 0.05) <= 0.125


def test_events_are_chosen_as_in_other_commands():
    recording = array_recording(trace([np.full(500, 0.2), np.full(1000, 0.3), np.full(2000, 0.7)]), RATE_HZ)

    def dwells_ms(**choice):
        return [round(len(each.fraction) / 250) for each in read_sample(recording, **choice).molecules]

    assert dwells_ms() == [2, 4]
    assert dwells_ms(min_dwell_s="3ms") == dwells_ms(start_s=0.11) == dwells_ms(max_residual=0.75) == [4]
    assert dwells_ms(min_residual=0.2) == dwells_ms(max_depth=0.8) == [2, 4, 8]
    with pytest.raises(PoreloopError, match="leave out every event"):
        dwells_ms(stop_s=0.01)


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
    first, second = (each.blockade for each in read_blockades(path))
    np.testing.assert_allclose(first.fraction, fractions[:, 0], rtol=1e-6)
    np.testing.assert_allclose(second.fraction, fractions[:3, 1], rtol=1e-6)
    assert (first.rate_hz, second.rate_hz) == (2000, 1000)


@pytest.mark.parametrize(("open_pa", "out_by"), [(-500, 0), (500, 0), (500, -1), (500, 1)])
def test_the_authors_fractional_layout_with_its_shortest_dwells(tmp_path, open_pa, out_by):
    shares = np.tile(0.2 + 0.02 * np.sin(np.arange(100)), (3, 1)).T
    path = write_mat(tmp_path / "a.mat", eventTrace=shares + out_by, openPore=[open_pa] * 3, ms_Dwell=[0.5, 0.8, 0.4])
    sample = read_sample(path)
    assert (len(sample.molecules), sample.set_aside) == (2, {"too_short": 1})
    np.testing.assert_allclose(sample.molecules[0].fraction, 1 - shares[:, 0], rtol=1e-6)


@pytest.mark.parametrize(
    ("peptide", "expected"),
    [
        ("MKTAY", ["MKTAY", "MKTAY"]),
        (np.array(["MKTAY", "GW"]), ["MKTAY", "GW"]),
        (np.array(["MKTAY", "None"], object), ["MKTAY", ""]),
        (np.empty(0), ["", ""]),
    ],
)
def test_the_peptide_field_as_characters_or_cells(tmp_path, peptide, expected):
    path = write_mat(tmp_path / "a.mat", eventTrace=np.ones((9, 2)), ms_Dwell=[1, 2], openPore=[2, 2], peptide=peptide)
    assert [each.peptide for each in read_blockades(path)] == expected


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
