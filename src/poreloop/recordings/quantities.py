"""Units of current, voltage and time, as files spell them."""

import re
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


def unit_size(unit: str, quantity: Quantity) -> float | None:
    """How many pA, mV or seconds that unit is; None if it is no unit of that quantity."""
    word = re.sub(r"[\s_-]", "", unit).casefold()
    if quantity == "time" and word in _LONG_TIMES:
        return _LONG_TIMES[word]
    base, power = _BASES[quantity]
    match = re.fullmatch(f"({'|'.join(_PREFIXES)})(?:{base})", word)
    return float(f"1e{_PREFIXES[match[1]] + power}") if match else None
