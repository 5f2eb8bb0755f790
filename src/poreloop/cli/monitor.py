"""`poreloop monitor`."""

import os
import re
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from poreloop import cli
from poreloop.cli.detection import AS_THE_SIGNAL_SAYS, DetectionOptions
from poreloop.cli.options import AS_THE_FILE_SAYS, FileOptions
from poreloop.errors import PoreloopError
from poreloop.gui.display import has_display

_ADDRESS = re.compile(r"(tcp://)?[\w.-]+:\d{1,5}")


def monitor(
    source: Annotated[str | None, Parameter(name="ADDRESS | FILE")] = None,
    /,
    *,
    name: str | None = None,
    key: Path | None = None,
    view_only: Annotated[bool, Parameter(negative="")] = False,
    detection: DetectionOptions = AS_THE_SIGNAL_SAYS,
    reading: FileOptions = AS_THE_FILE_SAYS,
) -> None:
    """Start, watch and steer a run, or browse a recording, in a window.

    Parameters
    ----------
    source
        A recording, or a daemon's control address (HOST:PORT). By default, the one daemon on this machine.
    name
        Which daemon on this machine to watch, when there are several.
    key
        The key file of a daemon on another machine.
    view_only
        Show no controls, and send no command.
    """
    from poreloop.wire.launch import as_arguments

    is_address = source is not None and _ADDRESS.fullmatch(source) is not None
    if source is not None and name is not None:
        raise PoreloopError(f"Give either {source} or --name, not both.")
    if source is not None and "://" in source and not is_address:
        raise PoreloopError(f"{source!r} is not an address such as tcp://127.0.0.1:5555.")
    options = as_arguments(vars(reading) | vars(detection))
    if source is not None and not is_address:
        _browse(Path(source), reading, detection, options)
    elif options:
        raise PoreloopError(f"{options[0].partition('=')[0]} is for a file, and none was given.")
    else:
        _watch(source, name, key, view_only)


def main() -> None:
    """`poreloop-monitor`, which opens no terminal on Windows, for a shortcut on the desktop."""
    cli.main(["monitor", *sys.argv[1:]])


def _watch(address: str | None, name: str | None, key_file: Path | None, view_only: bool) -> None:
    from poreloop.wire.keys import load_key
    from poreloop.wire.registry import find_daemon, living_daemons

    key = load_key(key_file)
    if address is None and name is None and len(living_daemons()) > 1:
        find_daemon()  # demands a name
    _need_display()
    from poreloop.gui.app import show
    from poreloop.gui.live.finder import Finder
    from poreloop.gui.live.window import LiveWindow

    show(partial(LiveWindow, Finder(address, name, key), view_only=view_only))


def _browse(path: Path, reading: FileOptions, detection: DetectionOptions, options: list[str]) -> None:
    keywords = detection.as_keywords() if detection != AS_THE_SIGNAL_SAYS else {}
    _need_display()
    from poreloop.gui.app import show
    from poreloop.gui.files.opening import read_pores, window_on

    show(partial(window_on, read_pores(path, reading.for_reading()), options, **keywords))


def _need_display() -> None:
    if not has_display() and not os.environ.get("QT_QPA_PLATFORM"):
        raise PoreloopError(
            "There is no display to open a window on. Use `poreloop ctl status` or `poreloop report` here, "
            "or run the monitor on another machine with the daemon's address and --key."
        )
    try:
        import PyQt5.QtWidgets  # noqa: F401
    except ImportError as error:
        raise PoreloopError(
            f"Qt cannot be loaded: {error}. docs/guides/monitor.md lists the libraries that it needs."
        ) from None
