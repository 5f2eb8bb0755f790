"""The capture rate of a run as it goes, in bounded memory."""

from bisect import bisect_right
from collections import Counter
from operator import attrgetter

import numpy as np

from poreloop.analysis.captures import capture_voltage, held_voltages, open_samples, presence_s, voltage_key
from poreloop.records import Capture, Event, Pore, VoltageChange

_SETTLED_S = 2.0  # after which no new capture will prove to have begun earlier
_NO_PORE = ("absent", "railed")


class CaptureCounter:
    def __init__(self, rate_hz: float, bias_mv: float | None) -> None:
        self.in_pore: int | None = None  # the start of the capture that has not ended
        self._rate_hz = rate_hz
        self._position = 0
        self._pore: Pore = "learning"
        self._last_stop = 0
        self._captures: Counter[float] = Counter()  # by voltage, as are the next two
        self._presence: Counter[float] = Counter()
        self._open: Counter[float] = Counter()  # samples before `_summed`
        self._summed = 0
        self._events: list[Event] = []  # that are not yet in those sums, as are the next two
        self._closed: list[tuple[int, int]] = []
        self._changes = [VoltageChange(0, bias_mv)]

    def add(self, entry: Capture | Event | VoltageChange) -> None:
        if isinstance(entry, VoltageChange):
            self._changes.append(entry)
        elif isinstance(entry, Capture):
            self.in_pore = entry.sample
        else:
            self.in_pore = None
            if entry.end != "withdrawn":
                self._closed.append((entry.sample, entry.stop))
            if entry.end not in ("withdrawn", "clog"):
                self._events.append(entry)

    def advance(self, position: int, pore: Pore) -> None:
        """The signal has come so far, and its entries have been added."""
        if pore in _NO_PORE and self._pore in _NO_PORE:
            self._closed.append((self._position, position))
        self._position, self._pore = position, pore
        if (until := position - round(_SETTLED_S * self._rate_hz)) >= self._summed + self._rate_hz:
            self._count_events()
            self._open += self._open_until(until)
            self._summed = until
            self._closed = [span for span in self._closed if span[1] > until]
            del self._changes[: bisect_right(self._changes, until, key=attrgetter("sample")) - 1]

    def at_capture_voltage(self) -> tuple[int, float]:
        """The captures, and the seconds of open pore. Until there is a capture, the seconds are of any voltage."""
        self._count_events()
        opened, mv = self._open + self._open_until(self._position), capture_voltage(self._presence)
        captures, samples = (0, opened.total()) if mv is None else (self._captures[mv], opened[mv])
        return captures, samples / self._rate_hz

    def _count_events(self) -> None:
        if self._events:
            mv, starts, stops = np.array([(each.bias_mv, each.sample, each.stop) for each in self._events], float).T
            self._captures.update(voltage_key(mv).tolist())
            self._presence += presence_s(mv, starts, stops, self._rate_hz, self._last_stop)
            self._last_stop, self._events = self._events[-1].stop, []

    def _open_until(self, until: int) -> Counter[float]:
        under_way = (self._position if self.in_pore is None else self.in_pore, self._position)
        starts, stops = np.array([*self._closed, under_way]).T
        opened = open_samples(starts, stops, held_voltages(None, self._changes), np.array([self._summed, until]))
        return Counter({mv: int(samples.sum()) for mv, samples in opened.items()})
