import io
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from models.togglers import togglers

from poreloop.errors import PoreloopError
from poreloop.models import archive
from poreloop.models.archive import read_archive, write_archive
from poreloop.models.classifier import Conditions, weigh_blockade
from poreloop.models.store import check_fit, load_model, save_model

# Written by the first release, from togglers(["deep", "shallow"], 10). Never write them again: users hold such files.
FIXTURES = Path(__file__).parent / "fixtures"
OLD_MODELS = [FIXTURES / "paper-v1.npz", FIXTURES / "early-v1.npz"]
each_old_model = pytest.mark.parametrize("path", OLD_MODELS, ids=lambda path: path.stem)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "model.npz"


@each_old_model
def test_models_of_version_1_still_open_and_sort(path):
    model = load_model(path)
    blockades, labels = togglers(["deep", "shallow"], 5, seed=1)
    assert model.conditions_ == Conditions(50_000, 10_000, 120)
    assert model.score(blockades, labels) >= 0.9


def test_a_paper_model_of_version_1_gives_the_confidence_that_it_gave():
    (blockade,), _ = togglers(["middle"], 1, seed=1)
    assert weigh_blockade(load_model(OLD_MODELS[0]), blockade) == [("shallow", pytest.approx(0.6465, abs=1e-3), 500)]


def test_running_a_model_does_not_import_scikit_learn():
    script = "import sys, poreloop; [*map(poreloop.models.load_model, sys.argv[1:])]; print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, *OLD_MODELS], text=True).strip() == "False"


def test_a_model_always_has_the_same_bytes_and_numpy_reads_them(tmp_path):
    for name in ("a.npz", "b.npz"):
        save_model(tmp_path / name, load_model(OLD_MODELS[0]))
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()
    with np.load(tmp_path / "a.npz", allow_pickle=False) as members:
        assert b'"classes":["deep","shallow"]' in members["header"].tobytes()


def test_other_files_are_named_for_what_they_are(tmp_path, monkeypatch):
    path = tmp_path / "model.npz"
    with pytest.raises(PoreloopError, match="no model file"):
        load_model(path)
    np.savez(path, weights=np.ones(3))
    with pytest.raises(PoreloopError, match="not a poreloop model"):
        load_model(path)
    write_archive(path, "protein", {}, {})
    with pytest.raises(PoreloopError, match="is a 'protein' model"):
        load_model(path)
    monkeypatch.setattr(archive, "VERSION", 0)
    with pytest.raises(PoreloopError, match="upgrade"):
        load_model(path)


@pytest.mark.parametrize("claim", [{"descr": "|O", "shape": (1,)}, {"descr": "<f8", "shape": (10**12,)}])
def test_objects_and_impossible_sizes_are_refused_unread(tmp_path, claim):
    path, member = tmp_path / "model.npz", io.BytesIO()
    write_archive(path, "kind", {}, {})
    np.lib.format.write_array_header_1_0(member, {"fortran_order": False, **claim})
    with zipfile.ZipFile(path, "a") as file:
        file.writestr("extra.npy", member.getvalue() + bytes(8))
    with pytest.raises(PoreloopError, match="not the array of numbers"):
        read_archive(path, "kind")


def test_the_size_limit_counts_unpacked_bytes_in_both_directions(tmp_path, monkeypatch):
    big = {"zeros": np.zeros(1 << 18)}
    write_archive(tmp_path / "a.npz", "kind", {}, big)
    monkeypatch.setattr(archive, "MAX_BYTES", 1 << 20)
    with pytest.raises(PoreloopError, match="too large"):
        read_archive(tmp_path / "a.npz", "kind")
    with pytest.raises(PoreloopError, match="too large"):
        write_archive(tmp_path / "b.npz", "kind", {}, big)
    assert [path.name for path in tmp_path.iterdir()] == ["a.npz"]


def assert_refused_or_usable(path):
    with suppress(PoreloopError):
        model = load_model(path)
        (blockade,), _ = togglers(["deep"], 1, samples=3000)
        for call in weigh_blockade(model, blockade):
            assert call.label in [*model.classes_, "unknown"] and 0 <= call.confidence <= 1


edits = st.lists(st.tuples(st.floats(0, 1), st.binary(max_size=4), st.integers(0, 4)), min_size=1, max_size=3)


def edited(original, changes):
    for share, new, length in changes:
        at = int(share * len(original))
        original = original[:at] + new + original[at + length :]
    return original


@settings(max_examples=150)
@given(edits)
def test_fuzzed_bytes(scratch, changes):
    scratch.write_bytes(edited(OLD_MODELS[0].read_bytes(), changes))
    assert_refused_or_usable(scratch)


@settings(max_examples=100)
@given(edits, st.sampled_from(["header.npy", "columns.npy"]))
def test_fuzzed_members_of_a_sound_zip(scratch, changes, victim):
    with zipfile.ZipFile(OLD_MODELS[0]) as old, zipfile.ZipFile(scratch, "w") as new:
        for name in old.namelist():
            new.writestr(name, edited(old.read(name), changes) if name == victim else old.read(name))
    assert_refused_or_usable(scratch)


def places_in(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places_in(value)


@each_old_model
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=150)
@given(st.data())
def test_fuzzed_contents(scratch, path, data):
    header, members = read_archive(path, "classifier")
    if data.draw(st.booleans()):
        tree, key = data.draw(st.sampled_from(list(places_in(header))))
        tree[key] = data.draw(st.none() | st.integers(-(2**63), 2**63) | st.floats() | st.text() | st.just([]))
    else:
        name = data.draw(st.sampled_from(sorted(members)))
        dtypes = st.sampled_from([members[name].dtype, np.bool_, np.uint8, np.int64, np.float16, ">f8"])
        shapes = st.just(members[name].shape) | arrays.array_shapes(min_dims=0, min_side=0)
        members[name] = data.draw(arrays.arrays(dtypes, shapes))
    write_archive(scratch, "classifier", header, members)
    assert_refused_or_usable(scratch)


@pytest.mark.parametrize(
    ("signal", "cause"),
    [
        (Conditions(250_000, 10_000, 120), None),
        (Conditions(50_000), None),
        (Conditions(1e6, 11_000, 118), None),
        (Conditions(20_000), "sample rate"),
        (Conditions(250_000, 5000), "filter"),
        (Conditions(250_000, None, 150), "bias"),
        (Conditions(250_000, None, -120), "bias"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_by_name(signal, cause):
    model = SimpleNamespace(conditions_=Conditions(250_000, 10_000, 120))
    if cause:
        with pytest.raises(PoreloopError, match=cause):
            check_fit(model, signal)
    else:
        assert check_fit(model, signal) is None
