"""Currents, voltages and times: their units and names, as files spell them."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

Quantity = Literal["current", "voltage", "time"]

# Powers of ten. In this field a capital M is a milli typed in capitals, never a mega.
_PREFIXES = {"f": -15, "p": -12, "n": -9, "u": -6, "μ": -6, "m": -3, "": 0}
_PREFIXES |= {"femto": -15, "pico": -12, "nano": -9, "micro": -6, "milli": -3}
_BASES: dict[Quantity, tuple[str, int]] = {
    "current": ("a|amps?|amp[eè]res?", 12),
    "voltage": ("v|volts?", 3),
    "time": ("s|secs?|seconds?", 0),
}
_LONG_TIMES = {"min": 60.0, "mins": 60.0, "minute": 60.0, "minutes": 60.0, "h": 3600.0, "hour": 3600.0, "hours": 3600.0}
_WORDS: dict[Quantity, str] = {
    "current": "i|im|imemb|imon|currents?|curr|strom|courant|corriente|corrente",
    "voltage": "u|v|vm|vc|vp|[ev]mon|voltage|bias|potential|command|v?cmd|spannung|tension",
    "time": "t|times?|(?:time)?stamp|elapsed|zeit|temps|tiempo|tempo",
}
_NAMES = {quantity: re.compile(f"(?<![a-z])(?:{words})(?![a-z])", re.IGNORECASE) for quantity, words in _WORDS.items()}
_BRACKETED = re.compile(r"[(\[{<]([^()\[\]{}<>]*)[)\]}>]")
_LOOSE_PREFIX = re.compile(r"(?i)(femto|pico|nano|micro|milli|(?<![^\W_])[fpnuμm](?=[\s_-][avs](?![^\W_])))[\s_-]+")


@lru_cache(256)
def unit_size(unit: str, quantity: Quantity) -> float | None:
    """How many pA, mV or seconds that unit is; None if it is no unit of that quantity."""
    word = re.sub(r"[\s_-]", "", unit).casefold()
    if quantity == "time" and word in _LONG_TIMES:
        return _LONG_TIMES[word]
    base, power = _BASES[quantity]
    match = re.fullmatch(f"({'|'.join(_PREFIXES)})(?:{base})", word)
    return float(f"1e{_PREFIXES[match[1]] + power}") if match else None


def is_unit(word: str) -> bool:
    return any(unit_size(word, quantity) for quantity in _BASES)


def quantity_named(name: str) -> Quantity | None:
    """What a channel's name says that it holds."""
    return next((quantity for quantity, pattern in _NAMES.items() if pattern.search(_spaced(name))), None)


def heading_unit(heading: str) -> str:
    """The unit in a heading such as `I [nA]`, `t/ms` or `current_picoamps`, known or not; empty if it has none."""
    heading = unicodedata.normalize("NFKC", heading)
    if bracketed := [text.strip().removeprefix("in ") for text in _BRACKETED.findall(heading)]:
        return next(filter(is_unit, reversed(bracketed)), bracketed[-1])
    words = re.findall(r"[^\W_]+", _LOOSE_PREFIX.sub(r"\1", _spaced(heading)))
    named = quantity_named(heading)
    for at, word in reversed(list(enumerate(words))):
        # In "pore A" the letter is no unit, and in "range 20 nA" the unit is not the column's.
        if is_unit(word) and (len(word) > 1 or (named and unit_size(word, named))):
            after_number = at > 0 and words[at - 1].isdecimal() and not named and "_" not in heading
            return f"{words[at - 1]} {word}" if after_number else word
    if named and len(words) > 1 and words[-1].isalpha() and not quantity_named(words[-1]):
        return words[-1]
    return ""


def _spaced(name: str) -> str:
    """Part the words of `currentPA` and `TimeMs`."""
    return re.sub(r"(?i)(current|time|voltage)(?!s\b|s?[\s_]?stamp)(?=[^\W\d_])", r"\1 ", name)
