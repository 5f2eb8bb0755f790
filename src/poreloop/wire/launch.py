"""Starting a daemon from a script, a notebook or the monitor."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import IO, Any

import msgspec

from poreloop.errors import PoreloopError, as_path
from poreloop.processes import APART
from poreloop.wire.client import Client, listed
from poreloop.wire.messages import Summary
from poreloop.wire.registry import Listing
from poreloop.wire.stream import NoAnswer

_ENDING_S = 120.0  # for the last table to be written


def start(
    config: str | PathLike[str] | None = None,
    *,
    replay: str | PathLike[str] | None = None,
    out: str | PathLike[str] | None = None,
    duration: str | float | None = None,
    record: bool = True,
    model: str | PathLike[str] | None = None,
    keep: str | Iterable[str] = (),
    program: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    fast: bool = False,
    seed: int | None = None,
    name: str | None = None,
    folder: str | PathLike[str] | None = None,
    **more: Any,
) -> "Run":
    """Start a run in a process of its own, as `poreloop run CONFIG` would, and join it.

    With `replay`, play that recording, as `poreloop replay` would. `duration` is `--for`, in seconds or as text such
    as "10min". `parameters` is `--set`. Every other option of those commands is a keyword of the same name. The
    daemon works in `folder`, by default this one: dated recordings are made there, and relative paths count from it.

    Leaving a `with` block stops the run. Without one, the run outlives this Python until it is stopped.
    """
    if replay is not None:
        command, more = ["replay", str(as_path(replay, "replay"))], more | {"config": config}
    elif config is not None:
        command = ["run", str(as_path(config, "config"))]
    else:
        raise PoreloopError('Give a settings file, such as "sim-hairpins", or a recording as `replay`.')
    if isinstance(duration, int | float):
        duration = f"{duration}s"
    options = {"out": out, "for": duration, "model": model, "seed": seed, "name": name, "program": program}
    options |= {"no_record": not record, "dry_run": bool(dry_run), "fast": bool(fast), **more}
    command += [f"--keep={label}" for label in listed(keep)]
    command += [
        f"--set={key}={list(one) if isinstance(one, tuple) else one}" for key, one in (parameters or {}).items()
    ]
    return Run(command + as_arguments(options), None if folder is None else as_path(folder, "folder"))


def as_arguments(options: Mapping[str, Any]) -> list[str]:
    """Keywords, as options of the command line."""
    given = (
        (key.replace("_", "-"), value) for key, value in options.items() if value is not None and value is not False
    )
    return [f"--{key}" + ("" if value is True else f"={value}") for key, value in given]


class Run(Client):
    """A daemon that `poreloop.start` has started. It has a client's methods, and hears of every event."""

    def __init__(self, command: list[str], folder: Path | None = None) -> None:
        if folder and not folder.is_dir():
            raise PoreloopError(f"The folder {folder} does not exist.")
        # Files, for a pipe would stall the daemon when full, and break when this process ends.
        self._printed, self._log = _scratch_file(), _scratch_file()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-X", "utf8", "-m", "poreloop", *command, "--json", "--wait-for-starter"],
            stdin=subprocess.PIPE,
            stdout=self._printed,
            stderr=self._log,
            cwd=folder,
            **APART,
        )
        assert self._process.stdin
        with self._process.stdin as go_ahead:  # closed without a word, it tells the daemon not to start
            while b"\n" not in (printed := _contents(self._printed)):
                if self._process.poll() is not None:
                    raise PoreloopError(self._last_words())
                time.sleep(0.02)
            listing = msgspec.json.decode(printed.partition(b"\n")[0], type=Listing)
            super().__init__(listing.control)
            self.name = listing.name
            self._follow(listing.stream, listing.stream_keyed)
            go_ahead.write(b"\n")
        try:
            self.status()
        except NoAnswer:  # a short run may be over already
            self.wait(_ENDING_S)

    def wait(self, timeout_s: float | None = None) -> Summary:
        """Wait for the run to end, and give its totals. Raises `PoreloopError` if it failed, or is still going on."""
        try:
            code = self._process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            raise PoreloopError(f"The run is still going on after {timeout_s:g} s.") from None
        if code:
            raise PoreloopError(self._last_words())
        return msgspec.json.decode(_contents(self._printed).partition(b"\n")[2], type=Summary)

    def __exit__(self, *raised: object) -> None:
        try:
            if self._process.poll() is None:
                with suppress(NoAnswer):  # it has just ended by itself
                    self.stop()
            self.wait(_ENDING_S)
        except PoreloopError:
            if not any(raised) or self._process.poll() is None:
                raise
        finally:
            self.close()

    def _last_words(self) -> str:
        log = _contents(self._log).decode(errors="replace")
        words = log.rpartition("poreloop: ")[2].strip()
        return words[-2000:] or f"The daemon ended with the code {self._process.returncode}."


def _scratch_file() -> IO[bytes]:
    return tempfile.TemporaryFile("a+b", buffering=0, prefix="poreloop-")


def _contents(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()
