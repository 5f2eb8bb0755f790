"""The manual's examples run, as do those of each released manual, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

from poreloop.daemon.settings import load_settings
from poreloop.shipped import shipped_config

ROOT = Path(__file__).parents[1]
RELEASED = ROOT / "tests" / "released"  # never edit these: they are what users have copied
MANUAL = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
PAGES = {page.relative_to(ROOT).as_posix(): page for page in [*MANUAL, *sorted(RELEASED.rglob("*.md"))]}


def pages_named(*names):
    return [page for page in PAGES if PAGES[page].name in names]


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


# The subscriber of the protocol's page needs a daemon, and has a test of its own.
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python") and "protocol" not in page])
def test_python_examples_run_and_show_something(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for example in blocks(page, "python"):
        exec(example, {})
    if page.endswith("0.1.0/proteins.md"):  # it prints only confident names, which without a model need a clean signal
        shutil.copy(shipped_config("sim-proteins.fasta"), tmp_path)
        settings = shipped_config("sim-proteins.toml").read_text(encoding="utf-8")
        Path("sim-proteins.toml").write_text(re.sub(r"(misfit|jitter) = \S+", r"\1 = 0.1", settings), encoding="utf-8")
        monkeypatch.setattr("poreloop.shipped.shipped_config", tmp_path.joinpath)
        exec(example, {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("path", sorted(RELEASED.rglob("*.toml")), ids=lambda path: path.name)
def test_released_settings_files_load(path):
    assert load_settings(path).bias_mv


@pytest.mark.parametrize("page", pages_named("settings.md"))
def test_the_settings_example_loads(page, tmp_path):
    (tmp_path / "example.toml").write_text(blocks(page, "toml")[0])
    assert load_settings(tmp_path / "example.toml").rules.keep == ("9GC",)


@pytest.mark.parametrize("page", pages_named("first-model.md", "training.md"))
def test_the_first_model_walk_through(page, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    for name, settings in re.findall(r"`(\w+\.toml)`:\n\n```toml\n(.*?)```", text_of(page), re.DOTALL):
        Path(name).write_text(settings)
    for line in "".join(blocks(page, "console")).splitlines():
        words = shlex.split(line)[1:]
        if words[0] == "run":
            words += ["--seed", len(line) + ord(words[1][0])] + ["--fast"] * ("--fast" not in words)
        result = cli(*words)
        assert result.code == 0, result.err
    rehearsal = pd.read_csv("rehearsal/events.csv")
    assert (rehearsal.label == "9TA").mean() > 0.9
    assert set(rehearsal.action) == {"none"}
    assert Path("sorted.html").exists() and Path("gc.png").exists()


@pytest.mark.parametrize("page", [page for page in PAGES if PAGES[page] in MANUAL])
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
