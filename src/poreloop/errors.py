"""The one kind of error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches
from os import PathLike
from pathlib import Path


class PoreloopError(ValueError):
    """A mistake or fault that the user can act on. Commands print its message, and no traceback."""


def suggest(wrong: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest right word, or all of them when none is near."""
    by_folded = {word.casefold(): word for word in known}
    nearest = get_close_matches(wrong.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from: {', '.join(by_folded.values())}."


def describe(error: Exception) -> str:
    """An error in the words that a user needs."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def as_path(value: object, name: str) -> Path:
    """The argument `name` of a public function, which must be a path."""
    if not isinstance(value, str | PathLike):
        raise PoreloopError(f"{name} must be a path, as text or a Path, and not {type(value).__name__}.")
    return Path(value)
