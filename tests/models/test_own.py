import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from models.togglers import RATE_HZ, trace_pa

import poreloop
from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim import simulate
from poreloop.engine.engine import Engine
from poreloop.engine.policy import Rules
from poreloop.models import EarlyClassifier, load_model, own, save_model
from poreloop.models.store import open_model
from poreloop.recordings.formats import array_recording
from poreloop.records import Alarm, Decision, Source

MINE = """
import numpy as np

class Depth:
    classes_, look_s, rate_hz = ["deep", "shallow"], 0.01, 10_000

    def predict_proba(self, looks):
        assert looks.shape == (1, 100)
        deep = looks.mean(axis=1) < 0.42
        return np.column_stack([deep, ~deep])

model = Depth()
"""
NAMES = ["deep", "shallow", "shallow"]


def model_with(predict_proba, **changes):
    form = {"classes_": ["deep", "shallow"], "look_s": 0.01, "rate_hz": 10_000, "predict_proba": predict_proba}
    return SimpleNamespace(**form | changes)


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(MINE, encoding="utf-8")


def test_a_users_model_classifies_files(cli, mine):
    for name in "ab":
        trace_pa(NAMES).tofile(f"{name}.f32")
    assert cli("classify", "a.f32", "b.f32", "--rate", RATE_HZ, "--model", "mine.py:model", "--out", "c.csv").code == 0
    assert pd.read_csv("c.csv")["label"].tolist() == 2 * NAMES


def test_a_users_model_sorts_in_the_loop(cli, mine):
    Path("bench.toml").write_text('[rig]\nkind = "sim"\ncapture_rate_hz = 30\nmixture = {8GC = 1}\n', encoding="utf-8")
    options = "--model", "mine.py:model", "--keep", "deep", "--for", "2s", "--fast", "--seed", 1, "--out", "run"
    assert cli("run", "bench.toml", *options).code == 0
    events = pd.read_csv("run/events.csv").query("label == 'shallow' and end != 'truncated'")
    assert len(events) > 3 and set(events["decision"]) == {"eject"}


def test_the_manuals_pipeline_tells_hairpins_apart(mine):
    page = (Path(__file__).parents[2] / "docs" / "guides" / "own-classifier.md").read_text(encoding="utf-8")
    Path("pipeline.py").write_text(page.split("```python\n")[1].split("```")[0], encoding="utf-8")
    recording, truth = simulate(SimSettings(mixture={"9GC": 1, "9TA": 1}, capture_rate_hz=20), 5, seed=2, hold_s=0.12)
    calls = poreloop.classify(recording, "pipeline.py:model")
    assert np.mean(calls["label"] == [each.species for each in truth]) >= 0.8


def test_a_model_file_is_all_that_the_wire_can_name(mine):
    with pytest.raises(poreloop.PoreloopError, match="is code"):
        load_model(Path("mine.py:model").absolute())


def test_a_molecule_that_leaves_early_is_followed_by_open_pore():
    seen = []
    model = model_with(lambda looks: seen.append(looks[0]) or [[1, 0]])
    poreloop.classify(array_recording(trace_pa(["deep"], samples=250), RATE_HZ), model)
    assert (seen[0][:48] < 0.5).all() and (seen[0][52:] == 1).all()


def faults(model):
    engine = Engine(Source(RATE_HZ), classifier=model, rules=Rules(keep=("deep",)))
    outputs = engine.feed(trace_pa(NAMES)) + engine.finish()
    assert [each.verdict for each in outputs if isinstance(each, Decision)] == ["keep"] * 3
    return [each.text for each in outputs if isinstance(each, Alarm)]


@pytest.mark.parametrize(
    ("predict_proba", "cause"),
    [
        (lambda looks: 1 / 0, "test_own.py, line"),
        (lambda looks: exit(), "SystemExit"),
        *((lambda looks, a=a: a, "must give one row of 2") for a in (None, "no", [[np.nan, 1]], [[2, -1]], [[1, 1]])),
    ],
)
def test_a_faulty_model_keeps_the_molecule_and_raises_an_alarm(predict_proba, cause):
    (model := open_model(model_with(predict_proba))).go_live()
    assert cause in faults(model)[0]
    with pytest.raises(poreloop.PoreloopError, match=f"failed on every event.*{cause}"):
        poreloop.classify(array_recording(trace_pa(NAMES), RATE_HZ), model_with(predict_proba))


def test_a_model_that_hangs_keeps_the_molecules_and_does_not_hold_the_loop(monkeypatch):
    monkeypatch.setattr(own, "DEADLINE_S", 0.01)
    over = threading.Event()
    (model := open_model(model_with(lambda looks: (looks == 0.5).all() or over.wait(60)))).go_live()
    try:
        assert ["too slow" in text for text in faults(model)] == [True] * 3
    finally:
        over.set()


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (object(), "lacks classes_, look_s"),
        (model_with(None, look_s="10ms"), "look_s = '10ms'"),
        (model_with(None, look_s=1e9), "a look of"),
        (model_with(None, classes_="ab"), "list of labels"),
        (EarlyClassifier(), "not trained"),
        ("mine.py", "as in mine.py:model"),
    ],
)
def test_what_is_no_model_is_refused_in_words(model, cause):
    with pytest.raises(poreloop.PoreloopError, match=cause):
        open_model(model)


def test_a_foreign_object_is_not_saved(tmp_path):
    with pytest.raises(poreloop.PoreloopError, match=r"not a SimpleNamespace.*mine\.py:model"):
        save_model(tmp_path / "m.npz", model_with(None))
