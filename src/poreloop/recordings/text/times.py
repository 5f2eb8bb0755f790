"""The sample rate that a column of times gives."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from poreloop.errors import PoreloopError

UNNAMED_UNITS_S = (1, 1e-3, 1e-6, 1e-9)  # what times with no unit may be in

_JITTER = 0.02  # of a step
_PIECE = 1 << 15


class _UnevenTimes(ValueError):
    def __init__(self, row: int) -> None:
        self.row = row  # the first that does not follow evenly from the one before


def rises_steadily(values: np.ndarray) -> bool:
    """Whether a column with no name is a time or a count. It may start again now and then, as sweeps do."""
    steps = np.diff(values.astype(np.float64))
    return len(steps) > 1 and bool(np.mean(steps >= 0) > 0.9 and np.mean(steps > 0) > max(0.1, 9 * np.mean(steps < 0)))


def rate_of_times(
    times: np.ndarray, unit_s: float | None, path: Path, line_of: Callable[[int], int], given_hz: float | None
) -> float:
    """The rate of even times, taken as seconds if they have no unit; or the given one, if rounding made them uneven."""
    try:
        return _even_rate(times, unit_s or 1)
    except _UnevenTimes as uneven:
        if given_hz and any(
            follow_rate(times, size_s, given_hz) for size_s in ([unit_s] if unit_s else UNNAMED_UNITS_S)
        ):
            return given_hz
        advice = "Rounding at this --rate would not do that." if given_hz else "If times were rounded, give --rate."
        before, at = times[uneven.row - 1 : uneven.row + 1]
        raise PoreloopError(
            f"{path}, line {line_of(uneven.row):,}: the times are uneven ({before:.12g}, then {at:.12g}). "
            f"Rows may be missing or repeated. {advice}"
        ) from None


def _even_rate(times: np.ndarray, unit_s: float) -> float:
    """Samples a second, with no more digits than the times vouch for."""
    span = float(times[-1] - times[0])
    step = span / (len(times) - 1)
    # Each time may be off by its rounding, but never by so much that a missing row could hide.
    slack = min(_rounding(times) + _JITTER * step, 0.49 * step)
    drift, row = _largest_drift(times, step)
    # A step is off by at most twice the drift.
    worst_step = 2 * drift
    if not worst_step < slack:
        worst_step, odd_row = max(_largest(np.abs(np.diff(piece) - step), at + 1) for at, piece in _pieces(times))
    if not worst_step < slack:
        typical = np.median(np.diff(times[:_PIECE]))
        odd = np.abs(np.diff(times) - typical) > abs(typical) / 2
        raise _UnevenTimes(int(odd.argmax()) + 1 if odd.any() else odd_row)
    if not drift < slack:
        raise _UnevenTimes(row)
    return roundest(1 / step / unit_s, max(2 * drift / span, 1e-12))


def _largest_drift(times: np.ndarray, step: float) -> tuple[float, int]:
    """From a straight line, and its row."""
    line, found = step * np.arange(min(len(times), _PIECE + 1)), []
    for at, piece in _pieces(times):
        errors = piece - line[: len(piece)]
        errors -= times[0] + step * at
        found.append(_largest(np.abs(errors, out=errors), at))
    return max(found)


def roundest(rate_hz: float, doubt: float) -> float:
    """The rate of fewest digits within that share of this one."""
    rounded = (float(f"{rate_hz:.{digits}g}") for digits in range(1, 13))
    return next((hz for hz in rounded if math.isclose(hz, rate_hz, rel_tol=doubt)), rate_hz)


def follow_rate(times: np.ndarray, unit_s: float, rate_hz: float) -> bool:
    """Whether the times are those of that rate, however coarsely they were rounded."""
    step, rounding = 1 / rate_hz / unit_s, _rounding(times)
    if math.isclose(step, rounding):  # then nothing was rounded, and a missing row would pass for it
        rounding = 0
    errors = (piece - times[0] - step * np.arange(at, at + len(piece)) for at, piece in _pieces(times))
    return bool(np.ptp([(each.min(), each.max()) for each in errors]) < rounding + _JITTER * step)


def _pieces(times: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    return ((at, times[at : at + _PIECE + 1]) for at in range(0, len(times) - 1, _PIECE))


def _largest(errors: np.ndarray, first_row: int) -> tuple[float, int]:
    at = int(errors.argmax())
    return float(errors[at]), first_row + at


def _rounding(times: np.ndarray) -> float:
    """The last decimal place that the largest times were printed to, or that a float32 holds of them."""
    largest = times[-100:] if abs(times[-1]) > abs(times[0]) else times[:100]
    printed = max(len(np.format_float_positional(time).partition(".")[2]) for time in largest)
    return max(10.0**-printed, float(np.abs(largest).max()) * 2.0**-22)
