"""Times and values as people type them."""

import re
from collections.abc import Iterable

from poreloop.errors import PoreloopError

_SECONDS = {"us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
_LONGEST_S = 1000 * 86400.0


def parse_seconds(text: str) -> float:
    """Read a time with its unit, such as `100ms`, `60 s` or `8h`."""
    match = re.fullmatch(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(\w+)\s*", text.lower())
    if not match or match[2] not in _SECONDS:
        raise PoreloopError(f"{text!r} is not a time: give a number and a unit, such as 100ms, 60s, 10min or 8h.")
    seconds = float(match[1]) * _SECONDS[match[2]]
    if seconds > _LONGEST_S:
        raise PoreloopError(f"{text!r} is too long: a time may be at most {_LONGEST_S / 86400:,.0f} days.")
    return seconds


def parse_pairs(words: Iterable[str]) -> dict[str, str]:
    """Read words of the form `KEY=VALUE`."""
    pairs: dict[str, str] = {}
    for word in words:
        key, equals, value = map(str.strip, word.partition("="))
        if not (key and equals):
            raise PoreloopError(f"{word!r} is not of the form KEY=VALUE.")
        if key in pairs:
            raise PoreloopError(f"{key} is given twice.")
        pairs[key] = value
    return pairs


class Seconds(float):
    """A time in settings: a float in Python, and text with a unit (`"100ms"`) in a file."""


def from_text(kind: type, value: object) -> Seconds:
    """msgspec's hook for reading a `Seconds`."""
    return Seconds(parse_seconds(str(value)))


def to_text(value: object) -> str:
    """msgspec's hook for writing one."""
    if not isinstance(value, Seconds):
        raise TypeError(f"A setting cannot be of the type {type(value).__name__}.")
    return f"{float(value)!r}s"
