"""The command line. Each command has a module that parses, calls and prints."""

import atexit
import gc
import os
import sys

from cyclopts import App

from poreloop import __version__
from poreloop.errors import PoreloopError, describe

# Imported only when called, so that no command pays for another's libraries.
_COMMANDS = {
    "demo": "Train on simulated hairpins, then watch the loop sort them.",
    "run": "Run the loop on the rig that a settings file describes.",
    "replay": "Run the loop on a recording.",
    "monitor": "Watch and steer a run, or browse a recording, in a window.",
    "ctl": "Ask or tell a running daemon something.",
    "check": "Check settings, driver, card and amplifier; measure the bench.",
    "info": "Describe a recording.",
    "detect": "Find the blockades in recordings.",
    "train": "Train a classifier on recordings of known molecules.",
    "classify": "Label the blockades in recordings with a model.",
    "kinetics": "Find the levels inside blockades, and their dwell times.",
    "report": "Write one HTML page about one or several recordings.",
    "export": "Write a recording as ABF, or its events as cut-outs.",
    "protein": "Identify proteins from sub-nanopore blockades.",
}

app = App(name="poreloop", version=__version__, help="Detect, classify and eject single molecules at a nanopore.")
for _order, (_name, _help) in enumerate(_COMMANDS.items()):
    app.command(f"poreloop.cli.{_name}:{_name}", name=_name, help=_help, sort_key=_order)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake gives one message and a non-zero exit."""
    os.environ["PORELOOP_TELL_OF_COMPILING"] = "1"  # see compiled.py
    # Libraries make some 100,000 lasting objects. Searching those for cycles, at import and at exit, took a fifth of a
    # small job's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(arguments)
    except (PoreloopError, OSError) as error:
        sys.exit(f"poreloop: {describe(error)}")
    except KeyboardInterrupt:
        sys.exit(130)
