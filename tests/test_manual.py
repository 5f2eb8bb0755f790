"""The manual's examples run, as do those of each released manual. Its links hold, and its reference is current."""

import re
import shlex
import shutil
import tomllib
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest
import reference

import poreloop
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


def files_of(page):
    """What the page tells its reader to save, by name."""
    return dict(re.findall(r"`(\w+\.\w+)`:\n\n```\w+\n(.*?)```", text_of(page), re.DOTALL))


def scripts_of(page):
    """The subscriber of the protocol's page and the reader of recordings have tests of their own."""
    elsewhere = page == "README.md" or page.startswith("docs/specs/")
    return [] if elsewhere else [one for one in blocks(page, "python") if one not in files_of(page).values()]


@pytest.fixture
def folder(page, tmp_path, monkeypatch, request):
    """The working folder, with the files that the page's reader has."""
    monkeypatch.chdir(tmp_path)
    for name, text in files_of(page).items():
        Path(name).write_text(text, encoding="utf-8")
    if "test_protein.abf" in "".join(blocks(page, "console")):
        shutil.copy(request.getfixturevalue("data") / "nanotrace" / "test_protein.abf", tmp_path)
    return tmp_path


@pytest.fixture
def followed(page, folder, cli):
    """Each `console` block has been typed in. Commands that need a bench or a screen are in `sh` blocks."""
    for line in "".join(blocks(page, "console")).splitlines():
        words = shlex.split(line)[1:]
        if words[0] == "run":
            words += ["--seed", len(line) + ord(words[1][0])] + ["--fast"] * ("--fast" not in words)
        result = cli(*words)
        assert result.code == 0, result.err
        outputs = [name for option, name in pairwise(words) if option in ("--out", "--plot", "--levels")]
        assert all(Path(name).exists() for name in outputs)


@pytest.mark.parametrize("page", [page for page in PAGES if scripts_of(page)])
def test_python_examples_run_and_show_something(page, folder, monkeypatch, capsys):
    for example in scripts_of(page):
        exec(example, {})
    if page.endswith("0.1.0/proteins.md"):  # it prints only confident names, which without a model need a clean signal
        shutil.copy(shipped_config("sim-proteins.fasta"), folder)
        settings = shipped_config("sim-proteins.toml").read_text(encoding="utf-8")
        Path("sim-proteins.toml").write_text(re.sub(r"(misfit|jitter) = \S+", r"\1 = 0.1", settings), encoding="utf-8")
        monkeypatch.setattr("poreloop.shipped.shipped_config", folder.joinpath)
        exec(example, {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("path", sorted(RELEASED.rglob("*.toml")), ids=lambda path: path.name)
def test_released_settings_files_load(path):
    assert load_settings(path).bias_mv


@pytest.mark.parametrize("page", [page for page in pages_named("settings.md") if PAGES[page] not in MANUAL])
def test_the_released_settings_example_loads(page, tmp_path):
    (tmp_path / "example.toml").write_text(blocks(page, "toml")[0])
    assert load_settings(tmp_path / "example.toml").rules.keep == ("9GC",)


@pytest.mark.parametrize("page", [page for page in PAGES if PAGES[page] in MANUAL and blocks(page, "toml")])
def test_settings_examples_load(page, tmp_path):
    shutil.copy(ROOT / "examples" / "mylab" / "toy_amplifier.py", tmp_path)
    for example in blocks(page, "toml"):
        rig = "" if "[rig]" in example else '[rig]\nkind = "sim"\n'
        (tmp_path / "example.toml").write_text(example + rig, encoding="utf-8")
        assert load_settings(tmp_path / "example.toml").first_bias_mv


@pytest.mark.parametrize("page", pages_named("first-model.md", "training.md"))
def test_the_first_model_knows_its_molecules(followed):
    rehearsal = pd.read_csv("rehearsal/events.csv")
    assert (rehearsal.label == "9TA").mean() > 0.9
    assert set(rehearsal.action) == {"none"}


@pytest.mark.parametrize("page", ["docs/guides/programs.md"])
def test_the_programs_act_and_the_readme_shows_the_same_one(page, followed):
    assert (pd.read_csv("deep/events.csv").action == "eject").sum() > 5
    assert pd.read_csv("held/events.csv").left_while_held.count() > 5
    assert blocks("README.md", "python") == [files_of(page)["mine.py"]]


@pytest.mark.parametrize("page", ["docs/guides/own-classifier.md"])
def test_the_own_classifier_calls_both_classes(followed):
    assert {"9GC", "9TA"} <= set(pd.read_csv("calls.csv").label)


@pytest.mark.parametrize("page", ["docs/methods/kinetics.md"])
def test_the_kinetics_example_has_three_levels(followed):
    assert len(poreloop.kinetics("hairpins").levels) == 3


@pytest.mark.parametrize("page", ["docs/tutorials/real-file.md"])
def test_the_real_file_is_as_the_tutorial_says(followed):
    events = pd.read_csv("events.csv")
    usual = events[["open_pa", "dwell_s", "residual"]].median()
    assert [len(events), *usual] == pytest.approx([1000, -136, 0.007, 0.28], rel=0.15)


@pytest.mark.parametrize("page", [page for page in PAGES if PAGES[page] in MANUAL])
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_site_has_every_page():
    nav = tomllib.loads((ROOT / "zensical.toml").read_text(encoding="utf-8"))["project"]["nav"]
    assert {f"docs/{page}" for page in re.findall(r"[\w/-]+\.md", str(nav))} == {
        page for page in PAGES if page.startswith("docs/")
    }


def test_the_code_names_only_pages_that_exist():
    folders = ("src", "config", "benchmarks", "examples")
    files = [path for one in folders for path in (ROOT / one).rglob("*") if path.suffix in (".py", ".toml")]
    named = {page for path in files for page in re.findall(r"docs/[\w/-]+\.md", path.read_text(encoding="utf-8"))}
    assert named and named <= PAGES.keys()


def test_the_reference_is_current_and_describes_everything():
    for name, text in reference.pages().items():
        assert text == text_of(f"docs/reference/{name}"), "run python docs/scripts/reference.py"
        assert not re.findall(r".*\|  \|$", text, re.MULTILINE), "a field or an option has no description"


def test_the_reference_has_every_alarm():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "src").rglob("*.py"))
    raised = set(re.findall(r'Alarm\([^,()]+, "([\w-]+)"', source) + re.findall(r'troubles\["([\w-]+)"', source))
    assert len(raised) > 15
    assert raised <= set(re.findall(r"^\| `(.*?)`", text_of("docs/reference/alarms.md"), re.MULTILINE))


def test_the_reference_has_every_column(tmp_path, cli):
    assert cli("run", "sim-sort", "--for", "2s", "--fast", "--seed", 1, "--out", tmp_path / "run").code == 0
    tables = [pd.read_csv(tmp_path / "run" / "events.csv"), *poreloop.detect(tmp_path / "run", levels=True)]
    described = re.findall(r"^\| `(.*?)`", text_of("docs/reference/results.md").partition("summary")[0], re.MULTILINE)
    assert {column for table in tables for column in table} <= set(described)
