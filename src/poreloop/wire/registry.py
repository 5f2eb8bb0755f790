"""Finding daemons. Each lists itself by name, and holds a lock beside its entry for as long as it lives."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from poreloop.errors import PoreloopError, suggest
from poreloop.files import whole_file
from poreloop.home import home


class Listing(msgspec.Struct, frozen=True):
    name: str
    pid: int
    control: str  # addresses, such as tcp://127.0.0.1:50123
    stream: str
    stream_keyed: bool = False
    supervisor: str = ""  # an address that takes only `zero`, for when `control` does not answer


def _folder() -> Path:
    folder = home() / "daemons"
    folder.mkdir(exist_ok=True)
    return folder


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise PoreloopError(f"{name!r} cannot name a daemon: use up to 64 letters, digits, dots and dashes.")


@contextmanager
def claim_name(name: str, *, exactly: bool) -> Iterator[str]:
    """Hold a name. Unless it must be `exactly` that, a number is added to one that is taken."""
    check_name(name)
    for number in count(1):
        claimed = name if number == 1 else f"{name}-{number}"
        lock = FileLock(_folder() / f"{claimed}.lock")
        try:
            lock.acquire(timeout=0.2)  # a client that looks for daemons holds a free lock for a moment
            break
        except Timeout:
            if exactly:
                raise PoreloopError(f"A daemon named {name!r} is already running; choose another --name.") from None
    entry = _folder() / f"{claimed}.json"
    try:
        entry.unlink(missing_ok=True)  # left by a daemon that was killed
        yield claimed
    finally:
        entry.unlink(missing_ok=True)
        lock.release()


def announce(listing: Listing) -> None:
    with whole_file(_folder() / f"{listing.name}.json") as scratch:
        scratch.write_bytes(msgspec.json.encode(listing))


def living_daemons() -> list[Listing]:
    listings = []
    for entry in sorted(_folder().glob("*.json")):
        try:
            with FileLock(entry.with_suffix(".lock"), timeout=0), suppress(OSError):
                entry.unlink()  # left by a kill; another client, seeing this lock, would take it for alive
        except Timeout:
            with suppress(FileNotFoundError):  # it has just ended
                listings.append(msgspec.json.decode(entry.read_bytes(), type=Listing))
    return listings


def find_daemon(name: str | None = None) -> Listing:
    """The daemon of that name, or the only one alive."""
    living = {listing.name: listing for listing in living_daemons()}
    if not living:
        raise PoreloopError("No daemon is running. Start one with `poreloop run`, `replay` or `demo`.")
    if name is None and len(living) > 1:
        raise PoreloopError(f"Several daemons are running; choose one with --name: {', '.join(living)}.")
    if name is not None and name not in living:
        raise PoreloopError(f"No daemon named {name!r} is running. {suggest(name, living)}")
    return living[name or next(iter(living))]
