"""Turning a text file into text, as Notepad, Excel and other programs save it."""

from os import PathLike
from pathlib import Path
from typing import TextIO

from charset_normalizer import from_bytes

from poreloop.errors import PoreloopError

MAX_TEXT_BYTES = 1 << 30
"""A file of labels, or another table."""

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_TELLING_BYTES = 1 << 20  # of a file too long to hold at once


def read_text(path: str | PathLike[str], max_bytes: int = MAX_TEXT_BYTES) -> str:
    """The text of a file in UTF-8, UTF-16 or Windows-1252, with plain newlines and no byte-order mark."""
    path = Path(path)
    if path.stat().st_size > max_bytes:
        raise PoreloopError(f"{path} is larger than a file of its kind may be ({max_bytes:,} bytes).")
    return path.read_text(_encoding(path.read_bytes(), path))


def open_text(path: Path) -> TextIO:
    """The same text as a stream."""
    with path.open("rb") as file:
        text = path.open(encoding=_encoding(file.read(_TELLING_BYTES), path).removesuffix("_sig"), errors="replace")
    if text.read(1) != "\ufeff":  # the codec that would drop this mark is several times as slow
        text.seek(0)
    return text


def _encoding(content: bytes, path: Path) -> str:
    fitting = from_bytes(content, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    # The library's own ranking now and then prefers Windows-1252 for valid UTF-8.
    match = min(fitting, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in str(match):
        raise PoreloopError(f"{path} is not text. If it should be, save it as UTF-8.")
    return match.encoding.replace("utf_8", "utf_8_sig")
