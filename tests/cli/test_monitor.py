import os
import subprocess
import sys

import numpy as np
import pytest

from poreloop.gui.display import has_display
from poreloop.wire.registry import Listing, announce, claim_name

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")


@pytest.fixture
def no_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)


@on_linux
def test_no_display_gets_a_message(cli, no_display, monkeypatch):
    assert not has_display()
    result = cli("monitor")
    assert result.code == 1 and "no display" in result.err
    monkeypatch.setenv("DISPLAY", ":0")
    assert has_display()


@pytest.mark.skipif(sys.platform == "win32", reason="with no console, Qt first shows a message box and waits")
def test_a_qt_that_cannot_start_gets_a_message_and_no_abort():
    environment = os.environ | {"QT_QPA_PLATFORM": "absent"}
    result = subprocess.run(
        [sys.executable, "-m", "poreloop", "monitor"], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 1 and "Cannot open a window" in result.stderr and "absent" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.abf"], "does not exist"),
        (["http://bench"], "not an address"),
        (["127.0.0.1:5555", "--name", "bench"], "not both"),
        (["--rate", "5000"], "--rate is for a file"),
        (["--key", "missing.json"], "missing.json"),
    ],
)
def test_mistakes_are_named_before_a_window_opens(cli, arguments, message):
    result = cli("monitor", *arguments)
    assert result.code == 1 and message in result.err


def test_several_daemons_demand_a_name(cli):
    with claim_name("left", exactly=True), claim_name("right", exactly=True):
        for name in ("left", "right"):
            announce(Listing(name, os.getpid(), "", ""))
        assert "--name: left, right" in cli("monitor").err


def test_the_command_opens_a_file_with_its_options_and_ends_on_an_interrupt(tmp_path):
    pa = np.random.default_rng(0).normal(100, 1, 100_000).astype(np.float32)
    pa[50_000:50_500] += 50
    np.save(tmp_path / "rise.npy", pa)
    script = """
import signal, sys
from poreloop.cli import main
from poreloop.gui.files.window import FileWindow

advance = FileWindow.advance

def interrupt_once_loaded(window):
    advance(window)
    if window.strip.badge.text() in ("FILE", "FAILED"):
        print(window.strip.banner.text(), file=sys.stderr)
        forbidden = [name for name in sys.modules if name.startswith(("poreloop.daemon", "poreloop.drivers"))]
        print(len(window.state.experiment.events), forbidden)
        signal.raise_signal(signal.SIGINT)

FileWindow.advance = interrupt_once_loaded
main(["monitor", "rise.npy", "--rate", "50000", "--direction", "enhancement"])
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=240)
    assert (result.returncode, result.stdout.strip()) == (0, "1 []"), result.stderr
