"""Numbers as a person would write them."""

import math

NOTHING = "–"


def quantity(value: float | None, unit: str, form: str = ".1f") -> str:
    if value is None or math.isnan(value):
        return NOTHING
    return f"{value:z{form}} {unit}".strip().replace("-", "−")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NOTHING
    for unit, size, least in (("days", 86400, 2), ("h", 3600, 1), ("min", 60, 2), ("s", 1, 1), ("ms", 1e-3, 1)):
        if seconds >= least * size * 0.9995:
            return _three_digits(seconds / size, unit)
    return _three_digits(seconds * 1e6, "µs")


def _three_digits(value: float, unit: str) -> str:
    return quantity(value, unit, ".3g" if value < 999 else ",.0f")


def clock(seconds: float) -> str:
    minutes, whole_seconds = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{whole_seconds:02}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
