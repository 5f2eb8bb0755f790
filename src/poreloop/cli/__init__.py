"""The command line. Each command has a module that parses, calls and prints."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cyclopts import App

_INTERRUPTED = 130  # the exit code that shells give to Ctrl-C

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
    "export": "Write a recording as ABF or CSV, or its events as cut-outs.",
    "protein": "Identify proteins from sub-nanopore blockades.",
}


@cache
def build_app() -> "App":
    from cyclopts import App

    from poreloop import __version__

    app = App(name="poreloop", version=__version__, help="Detect, classify and eject single molecules at a nanopore.")
    for order, (name, text) in enumerate(_COMMANDS.items()):
        app.command(f"poreloop.cli.{name}:{name}", name=name, help=text, sort_key=order)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake gives one message and a non-zero exit."""
    os.environ["PORELOOP_TELL_OF_COMPILING"] = "1"  # see compiled.py
    atexit.register(gc.freeze)  # or Python would search the libraries' 100,000 objects for cycles as it exits
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():  # Windows gives pipes a code page without α
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    with _ctrl_c_in_one_line():
        from poreloop.errors import PoreloopError, describe

        try:
            build_app()(arguments)
        except (PoreloopError, OSError) as error:
            sys.exit(f"poreloop: {describe(error)}")


@contextmanager
def _ctrl_c_in_one_line() -> Iterator[None]:
    """A library that is interrupted as it is imported may raise any other error instead, or none."""
    pressed = False
    usual_handler, usual_hook = signal.getsignal(signal.SIGINT), sys.unraisablehook

    def interrupt(*_: object) -> None:
        nonlocal pressed
        pressed = True
        raise KeyboardInterrupt

    def press_again(swallowed: "sys.UnraisableHookArgs") -> None:
        if swallowed.exc_type is KeyboardInterrupt:
            threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
        else:
            usual_hook(swallowed)

    if usual_handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = press_again
    try:
        yield
    except BaseException as error:
        code = getattr(error, "code", 1)
        if not ((pressed and code) or isinstance(error, KeyboardInterrupt) or code == _INTERRUPTED):
            raise
        print("poreloop: Interrupted.", file=sys.stderr)
        sys.exit(_INTERRUPTED)
    finally:
        signal.signal(signal.SIGINT, usual_handler)
        sys.unraisablehook = usual_hook
