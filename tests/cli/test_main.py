"""What holds for every command."""

import os
import subprocess
import sys

import pytest

_PRESSED_IN_AN_IMPORT = """
import signal, sys, time
from poreloop.cli import main

def press():
    signal.raise_signal(signal.SIGINT)

class Finalised:
    def __del__(self):
        press()

class Finder:
    def find_spec(self, name, *_):
        if name != sys.argv[1]:
            return None
        if sys.argv[2] == "swallowed":
            Finalised()
            for _ in range(600):
                time.sleep(0.1)
        try:
            press()
        except KeyboardInterrupt:
            if sys.argv[2] == "plain":
                raise
        raise ImportError("the extension failed to load")

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder())
main(["run", "sim-hairpins", "--for", "0.1s", "--no-record"])
"""


@pytest.mark.parametrize(("module", "how"), [("cyclopts", "plain"), ("numpy", "replaced"), ("cyclopts", "swallowed")])
def test_ctrl_c_during_start_up_gives_one_line(tmp_path, module, how):
    command = [sys.executable, "-c", _PRESSED_IN_AN_IMPORT, module, how]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "poreloop: Interrupted.\n")


def test_piped_output_is_utf8_whatever_the_code_page():
    command = [sys.executable, "-m", "poreloop", "check", "--help"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 0 and "α-hemolysin" in done.stdout.decode()
