"""Choosing events by dwell, depth, voltage and time, alike in every command."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, fields
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.units import parse_seconds

if TYPE_CHECKING:
    from poreloop.recordings.recording import Recording

_ROUNDING = 1e-12  # so that an event of exactly 1 ms is within a limit of 1 ms
_RANGES = (("min_dwell_s", "max_dwell_s"), ("min_residual", "max_residual"), ("start_s", "stop_s"))


@dataclass(frozen=True)
class EventChoice:
    """Limits on the events to use; None is no limit. A time is in seconds, or text such as `"2ms"`."""

    min_dwell_s: float | None = None
    max_dwell_s: float | None = None
    min_residual: float | None = None
    max_residual: float | None = None
    bias_mv: float | None = None
    start_s: float | None = None  # an event must lie wholly between these two times
    stop_s: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, str) and name.endswith("_s"):
                object.__setattr__(self, name, parse_seconds(value))
            elif value is not None and not (isinstance(value, Real) and math.isfinite(value)):
                raise PoreloopError(f"{_option(name)} must be a number, not {value!r}.")
        for names in _RANGES:
            low, high = (getattr(self, name) for name in names)
            if low is not None and high is not None and low > high:
                raise PoreloopError("{} is more than {}, so no event could be chosen.".format(*map(_option, names)))

    def select(self, recording: "Recording", events: Any) -> np.ndarray:
        """Which of the detector's rows, or of a table's, to use. The rest are counted in `recording.left_out`."""
        kept = np.ones(len(events["residual"]), bool)
        for reason, passes in self._tests(recording.rate_hz, events):
            if count := int(np.count_nonzero(kept & ~passes)):
                recording.left_out[reason] += count
                kept &= passes
        return kept

    def _tests(self, rate_hz: float, events: Any) -> Iterator[tuple[str, np.ndarray]]:
        if "start" in (events.dtype.names if isinstance(events, np.ndarray) else events):
            start_s, dwell_s = events["start"] / rate_hz, (events["stop"] - events["start"]) / rate_hz
        else:
            start_s, dwell_s = np.asarray(events["start_s"]), np.asarray(events["dwell_s"])
        residual, bias_mv = np.asarray(events["residual"]), np.asarray(events["bias_mv"])
        if self.start_s is not None:
            yield "before --start", start_s >= self.start_s * (1 - _ROUNDING)
        if self.stop_s is not None:
            yield "after --stop", start_s + dwell_s <= self.stop_s * (1 + _ROUNDING)
        if self.bias_mv is not None:
            from poreloop.models.store import same_bias

            yield "at a voltage that the file does not give", ~np.isnan(bias_mv)
            yield "at another voltage than --bias", same_bias(bias_mv, self.bias_mv)
        if self.min_dwell_s is not None:
            yield "under --min-dwell", dwell_s >= self.min_dwell_s * (1 - _ROUNDING)
        if self.max_dwell_s is not None:
            yield "over --max-dwell", dwell_s <= self.max_dwell_s * (1 + _ROUNDING)
        if self.min_residual is not None:
            yield "under --min-residual", residual >= self.min_residual
        if self.max_residual is not None:
            yield "over --max-residual", residual <= self.max_residual


EVERY_EVENT = EventChoice()
CHOICE_KEYWORDS = tuple(field.name for field in fields(EventChoice))


def describe_left_out(counts: Counter[str]) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts.items())
    return f"Left out {counts.total():,} event{'' if counts.total() == 1 else 's'}: {reasons}."


def _option(name: str) -> str:
    return "--" + name.removesuffix("_s").removesuffix("_mv").replace("_", "-")
