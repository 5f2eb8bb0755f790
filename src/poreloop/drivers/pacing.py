"""The relation between samples and real time."""

import math
import time

from poreloop.drivers.rig import Stamp

_CLOCK_TOLERANCE = 2e-4  # a card's crystal and the computer's differ by less than this
_LONGEST_BURST_S = 0.025  # a card that holds samples back for longer is taken to have stalled


class Pacer:
    """The clock of an imagined converter. Sample `n` is ready once `n + 1` periods have passed."""

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self._origin_s = time.perf_counter()

    def restart(self, sample: int = 0) -> None:
        """Say that this sample's conversion begins now."""
        self._origin_s = time.perf_counter() - sample / self._rate_hz

    def lose(self, count: int) -> None:
        """Take this many samples out of the numbering."""
        self._origin_s += count / self._rate_hz

    @property
    def converted(self) -> int:
        return int((time.perf_counter() - self._origin_s) * self._rate_hz)

    def due_s(self, sample: int) -> float:
        return self._origin_s + (sample + 1) / self._rate_hz

    def wait_for(self, sample: int) -> None:
        while (early_s := self.due_s(sample) - time.perf_counter()) > 0:
            time.sleep(early_s)


class CardClock:
    """When a real card's samples reach the computer, and at which sample its converter is by then.

    The earliest arrivals give the first. The converter began during the call that started it, which gives the second,
    as exactly as that call was short. `known_delay_s`, from a loopback, takes the place of that estimate.
    """

    def __init__(self, rate_hz: float, known_delay_s: float | None = None) -> None:
        self.input_delay_s = known_delay_s or 0.0  # the least that it can be
        self._rate_hz = rate_hz
        self._known_delay_s = known_delay_s
        self.restart(0, time.perf_counter())

    def restart(self, sample: int, called_s: float) -> None:
        """Say that this sample's conversion began during a call that was made then, and has just returned."""
        self._started_s = time.perf_counter()
        self._start_call_s = self._started_s - called_s
        self._first = self._last_stamped = sample
        self._observed_s: float | None = None
        self._origin_s = self._started_s + self.input_delay_s - sample / self._rate_hz

    def observe(self, arrived: int) -> None:
        """Learn that the samples before this one have reached the computer."""
        if arrived <= self._first:
            return
        now_s = time.perf_counter()
        origin_s, running_s = now_s - arrived / self._rate_hz, now_s - self._started_s
        delay_s = max(0.0, running_s * (1 + _CLOCK_TOLERANCE) - (arrived - self._first) / self._rate_hz)
        if self._observed_s is not None:
            # None came early, so the earliest origin is the best. It is let slip, lest a slow crystal go unnoticed.
            origin_s = min(origin_s, self._origin_s + _CLOCK_TOLERANCE * (now_s - self._observed_s))
            delay_s = min(delay_s, self.input_delay_s)
        self._origin_s, self.input_delay_s, self._observed_s = origin_s, delay_s, now_s

    @property
    def delay_s(self) -> float:
        return self.input_delay_s if self._known_delay_s is None else self._known_delay_s

    @property
    def overdue(self) -> int:
        """The samples before this one should have come long ago."""
        return int((time.perf_counter() - _LONGEST_BURST_S - self._origin_s) * self._rate_hz)

    def due_s(self, sample: int) -> float:
        """The earliest that it could reach the computer."""
        return self._origin_s + (sample + 1) / self._rate_hz

    def stamp(self, earliest_s: float, latest_s: float) -> Stamp:
        """For an output that changed between these two moments."""
        unknown_s = self._start_call_s if self._known_delay_s is None else 0.0
        first, last = ((at_s + self.delay_s - self._origin_s) * self._rate_hz for at_s in (earliest_s, latest_s))
        sample = self._last_stamped = max(self._last_stamped, math.floor(first))
        return Stamp(sample, max(0, math.ceil(last + unknown_s * self._rate_hz) - sample))
