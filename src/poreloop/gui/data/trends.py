"""The run's capture rate and enrichment, over a window that slides from the first event to the newest sample."""

from typing import NamedTuple

import numpy as np

from poreloop.analysis import captures
from poreloop.gui.data.experiment import Experiment

_POINTS = 120
_WINDOW_EVENTS = 30  # at least


class Trends(NamedTuple):
    time_s: np.ndarray
    capture_rate_hz: np.ndarray
    enrichment: np.ndarray
    window_s: float


class History:
    """A copy of what the trends need, so that another thread can work them out."""

    def __init__(self, experiment: Experiment) -> None:
        events, rows = experiment.events, experiment.finished()
        self._rate_hz, self._end = experiment.rate_hz, experiment.signal.end
        self._blocked = events["sample"].copy(), experiment.stops(np.arange(len(events)))
        rows = rows[events["end"][rows] != "clog"]
        self._starts, self._stops = events["sample"][rows], events["stop"][rows]
        self._bias_mv, self._kept, self._ejected = (events[name][rows] for name in ("bias_mv", "kept", "ejected"))
        self._changes = experiment.voltages["change"].copy()

    def trends(self) -> Trends | None:
        starts, stops, kept, rate_hz = self._starts, self._stops, self._kept, self._rate_hz
        if len(starts) < 2:
            return None
        first, end = int(starts[0]), max(self._end, int(stops[-1]))
        steps = round(_POINTS * min(max(0.1, _WINDOW_EVENTS / len(starts)), 0.5))  # in a window
        edges = np.linspace(first, end, _POINTS + 1)

        def in_window(so_far: np.ndarray) -> np.ndarray:
            return so_far[steps:] - so_far[:-steps]

        def count(chosen: np.ndarray | slice) -> np.ndarray:
            return in_window(starts[chosen].searchsorted(edges))

        mv = captures.capture_voltage(captures.presence_s(self._bias_mv, starts, stops, rate_hz))
        opened = captures.open_samples(*self._blocked, captures.held_voltages(None, self._changes), edges)
        open_s = in_window(np.r_[0, np.cumsum(opened.get(mv or 0.0, np.zeros(_POINTS)))]) / rate_hz
        rate = count(captures.voltage_key(self._bias_mv) == mv) / np.where(open_s > 0, open_s, np.nan)
        kept_time, blocked_time = (
            in_window(captures.covered(starts[chosen], stops[chosen], edges)) for chosen in (kept, slice(None))
        )
        counts = count(kept), count(slice(None)), count(self._ejected)
        enrichment = captures.pore_time_enrichment(kept_time, blocked_time, *counts)
        return Trends(edges[steps:] / rate_hz, rate, enrichment, (edges[steps] - first) / rate_hz)
