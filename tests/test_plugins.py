"""A laboratory's own rig and reader: as a file, and as a package that is installed apart from poreloop."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from daemon.harness import PATIENT, daemon, wait_for

import poreloop
from poreloop import plugins
from poreloop.daemon.settings import load_settings

EXAMPLE = Path(__file__).parents[1] / "examples" / "mylab"
TOY = (EXAMPLE / "toy_amplifier.py").read_text(encoding="utf-8")


def settings(kind):
    return f'bias_mv = 100\n{PATIENT}[rig]\nkind = "{kind}"\nport = "output.txt"\nmolecules = true\n'


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


def outputs_mv(folder):
    return [float(line) for line in (folder / "output.txt").read_text().split()]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    python("-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=EXAMPLE, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder)
    return folder


@pytest.fixture
def installed(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")])))


def test_the_example_passes_the_shipped_contract(installed, tmp_path):
    (tmp_path / "test_toy.py").write_bytes((EXAMPLE / "test_toy_amplifier.py").read_bytes())
    done = python("-m", "pytest", "-q", "-p", "no:pytest-qt", cwd=tmp_path)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout


def test_an_installed_rig_gets_the_gate_and_the_recorder(installed, tmp_path):
    with daemon(tmp_path, settings("toy")) as run:
        status = run.until(lambda status: status.summary.captures >= 5)
        assert (status.rig, status.armed) == ("toy", False)
        with pytest.raises(poreloop.PoreloopError, match="cap"):
            run.client.bias(300)
        run.client.eject()
        run.play(0.2)
        run.client.stop()
        assert run.end() == 0
    assert set(outputs_mv(tmp_path)) == {0, 100, -100} and outputs_mv(tmp_path)[-1] == 0
    assert pd.read_csv(run.out / "events.csv").residual.median() == pytest.approx(0.4, abs=0.02)


def test_the_supervisor_zeroes_a_rig_from_a_file(tmp_path):
    (tmp_path / "amplifier.py").write_text(TOY, encoding="utf-8")
    with daemon(tmp_path, settings("amplifier.py:ToySettings")) as run:
        run.play(0.1)
        assert outputs_mv(tmp_path)[-1] == 100
        run.signal("main loop")
        wait_for(lambda: outputs_mv(tmp_path)[-1] == 0)


def line_of(text):
    return TOY[: TOY.index(text)].count("\n") + 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def zeroer", "def other", "no `zeroer`"),
        ("PA_PER_COUNT = 0.05", "PA_PER_COUNT = 1 / 0", f"amplifier.py, line {line_of('PA_PER_COUNT')}: ZeroDivision"),
        ("PA_PER_COUNT = 0.05", "def (", f"amplifier.py, line {line_of('PA_PER_COUNT')}: SyntaxError"),
        ("return self.device.read(count)", "return self.devise", f"line {line_of('return self.device.read')}: Attrib"),
        ("return self.device.read(count)", "return np.zeros(count)", "float64"),
        ("def read_input", "def read_inptu", f"line {line_of('return ToyAmplifier')}: TypeError"),
        ("    port: str", "    prot: str", "Did you mean 'prot'"),
        ("class ToySettings(poreloop.RigSettings, frozen=True)", "class ToySettings", "not a kind of rig"),
    ],
)
def test_a_bad_rig_gives_one_message_and_leaves_no_voltage(tmp_path, old, new, message):
    (tmp_path / "amplifier.py").write_text(TOY.replace(old, new), encoding="utf-8")
    with daemon(tmp_path, settings("amplifier.py:ToySettings"), "--for", "1s", connect=False) as run:
        assert run.end() == 1
    assert run.log.count(message) == 1 and "Traceback" not in run.log, run.log
    assert not (tmp_path / "output.txt").exists() or outputs_mv(tmp_path)[-1] == 0


def test_the_examples_settings_load_from_anywhere():
    assert load_settings(EXAMPLE / "toy.toml").rig.hardware


def test_an_installed_reader_opens_its_files(installed, tmp_path):
    pa = np.random.default_rng(0).normal(100, 2, 50_000).astype("<f4")
    pa[20_000:21_000] -= 60
    (tmp_path / "day.lab").write_bytes(b"LAB1" + np.float64(10_000).tobytes() + pa.tobytes())
    done = python("-m", "poreloop", "detect", "day.lab", "--out", "events.csv", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert pd.read_csv(tmp_path / "events.csv").start_s.tolist() == pytest.approx([2.0], abs=0.001)


def test_a_broken_package_stops_only_what_uses_it(tmp_path, monkeypatch, cli):
    (tmp_path / "broken_lab.py").write_text("\nraise RuntimeError('no licence')\n")
    (info := tmp_path / "broken-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1\n")
    groups = "".join(f"[poreloop.{group}]\nbroken = broken_lab:thing\n" for group in ("rigs", "readers", "programs"))
    (info / "entry_points.txt").write_text(groups)
    monkeypatch.syspath_prepend(tmp_path)
    np.save(tmp_path / "pore.npy", np.full(1000, 100.0))
    assert cli("info", tmp_path / "pore.npy", "--rate", 1000).code == cli("check", "sim-hairpins").code == 0
    with pytest.raises(poreloop.PoreloopError, match=r"broken_lab\.py, line 2: RuntimeError: no licence"):
        plugins.load("broken", "rigs")


@pytest.mark.parametrize(
    ("name", "is_code"),
    [
        (r"C:\lab\mine.py:probe", True),
        ("lab.mine:probe", True),
        (r"C:\lab\m.npz", False),
        ("C:model", False),
        ("sort", False),
    ],
)
def test_code_is_told_from_paths_and_plain_names(name, is_code):
    assert plugins.names_code(name) == is_code


def test_an_edited_file_is_loaded_afresh(tmp_path):
    for value in (1, 2):
        (tmp_path / "mine.py").write_text(f"value = {value}")
        assert plugins.load(f"{tmp_path / 'mine.py'}:value", "programs") == value


def test_nothing_on_the_wire_names_code(tmp_path):
    (tmp_path / "mine.py").write_text("open(__file__ + '.ran', 'w')\nasync def thing(pore): ...")
    with daemon(tmp_path) as run:
        for command in (run.client.model, run.client.program):
            with pytest.raises(poreloop.PoreloopError):
                command(f"{tmp_path / 'mine.py'}:thing")
    assert not (tmp_path / "mine.py.ran").exists()
