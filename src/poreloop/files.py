"""Writing outputs so that nothing is lost."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from poreloop.errors import PoreloopError


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or would replace an input."""
    if path.is_dir():
        raise PoreloopError(f"{path} is a folder; give the name of a file to write.")
    if not path.parent.is_dir():
        raise PoreloopError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if not path.exists():
        return
    for source in inputs:
        parts = source.iterdir() if source.is_dir() else [source]
        if any(part.exists() and part.samefile(path) for part in parts):
            raise PoreloopError(f"{path} is one of the inputs and would be overwritten; choose another output.")


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` on success, so that an output appears whole or not at all."""
    scratch = path.with_name(f".{path.stem}.{os.getpid()}.part{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
