"""Turning a text file into text."""

from pathlib import Path

from poreloop.errors import PoreloopError


def read_text(path: Path) -> str:
    """The text of a file, with plain newlines and no byte-order mark."""
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise PoreloopError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
