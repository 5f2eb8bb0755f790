"""What is on show: the experiment, and which part of it the user is looking at."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.gui.data.experiment import Experiment
from poreloop.gui.data.low_pass import LowPassed
from poreloop.gui.data.rings import ENVELOPE_S, Rings
from poreloop.gui.data.signal import Signal
from poreloop.units import parse_seconds
from poreloop.wire.messages import Status

FEWEST_SAMPLES = 8
LIVE_SPAN_S = 10.0


def _nothing() -> Experiment:
    return Experiment(Rings(1.0, 1))


class Box(NamedTuple):
    """The molecules whose residual is from `low` to `high`, and that stay for `after_s` or more."""

    low: float
    high: float
    after_s: float

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> "Box | None":
        """From the parameters of `threshold`, typed or as they are in force."""
        try:
            return cls(float(parameters["low"]), float(parameters["high"]), parse_seconds(parameters["after"]))
        except (KeyError, TypeError, ValueError, AttributeError, PoreloopError):
            return None


@dataclass
class ViewState:
    """Views read it at each frame, and the user's clicks write to it. Nothing has to be told of a change."""

    experiment: Experiment = field(default_factory=_nothing)
    status: Status | None = None  # of a run that is watched live
    start_s: float = 0.0
    span_s: float = LIVE_SPAN_S
    following: bool = False  # the right edge stays at the newest sample
    frozen: Signal | None = None  # what a paused monitor shows
    current: int | None = None  # the start of the event that the user picked
    selected: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))  # rows of a file's events
    colour_by: str = "label"  # a column of the events
    cursors_s: list[float] = field(default_factory=list)  # none, or two
    box: Box | None = None  # drawn on the scatter plot
    cutoff_hz: float | None = None  # of the display's filter
    _filtered: tuple[Signal, LowPassed] | None = None  # with the signal that it was made for

    @property
    def signal(self) -> Signal:
        return self.frozen or self.experiment.signal

    @property
    def displayed(self) -> Signal:
        """The signal as the trace shows it: through the display's filter, if that is on."""
        whole = self.experiment.signal
        if self.cutoff_hz is None or self.cutoff_hz > whole.rate_hz / 8:
            self._filtered = None
            return self.signal
        if self._filtered is None or (self._filtered[0], self._filtered[1].cutoff_hz) != (whole, self.cutoff_hz):
            self._filtered = whole, LowPassed(whole, self.cutoff_hz)
        self._filtered[1].source = self.signal
        return self._filtered[1]

    @property
    def span(self) -> tuple[int, int]:
        """The samples in view that there are."""
        signal = self.signal
        start = int(np.clip(np.floor(self.start_s * signal.rate_hz), signal.first, signal.end))
        return start, int(np.clip(np.ceil((self.start_s + self.span_s) * signal.rate_hz) + 1, start, signal.end))

    @property
    def sampled_span(self) -> tuple[int, int]:
        """The part of `span` of which there are single samples, and not only an outline."""
        start, stop = self.span
        return min(max(start, self.signal.first_sampled), stop), stop

    @property
    def class_codes(self) -> np.ndarray:
        return self.experiment.events[self.colour_by]

    @property
    def stamp(self) -> tuple[object, ...]:
        """Changes whenever the events or their colours do."""
        return self.experiment, self.experiment.revision, self.colour_by

    @property
    def current_row(self) -> int | None:
        return None if self.current is None else self.experiment.events.find(self.current)

    def look_at(self, start_s: float, span_s: float) -> None:
        """Move the view, as far as the signal allows."""
        signal = self.signal
        first_s, end_s = signal.first / signal.rate_hz, signal.end / signal.rate_hz
        if self.following:
            self.span_s = float(np.clip(span_s, 1e-4, ENVELOPE_S))
            self.start_s = max(end_s - self.span_s, 0.0)
        else:
            self.span_s = max(min(span_s, max(end_s - first_s, self.span_s)), FEWEST_SAMPLES / signal.rate_hz)
            self.start_s = max(min(start_s, end_s - self.span_s), first_s)

    def zoom_to(self, span_s: float, anchor: float = 0.5) -> None:
        """Change the span about a point that lies this fraction of the way across the view."""
        span_s = max(span_s, FEWEST_SAMPLES / self.signal.rate_hz)
        self.look_at(self.start_s + anchor * (self.span_s - span_s), span_s)

    def pan(self, by_s: float) -> None:
        self.pause()
        self.look_at(self.start_s + by_s, self.span_s)

    def pause(self) -> None:
        if self.following and isinstance(self.experiment.signal, Rings):
            self.following, self.frozen = False, self.experiment.signal.frozen()

    def follow(self, span_s: float) -> None:
        self.following, self.frozen, self.current, self.cursors_s = True, None, None, []
        self.zoom_to(span_s)

    def toggle_cursors(self) -> None:
        """Put two cursors on the trace, which then stands still, or take them off."""
        if self.cursors_s:
            self.cursors_s = []
        else:
            self.pause()
            start, stop = self.span
            self.cursors_s = [(start + share * (stop - start)) / self.signal.rate_hz for share in (1 / 3, 2 / 3)]

    def jump_to(self, sample: int) -> bool:
        """Bring that sample to the middle of the trace. False if its signal is no longer kept."""
        if sample < self.signal.first:
            return False
        self._pause_with(sample)
        span_s = min(self.span_s, LIVE_SPAN_S)
        self.look_at(sample / self.signal.rate_hz - span_s / 2, span_s)
        return True

    def _pause_with(self, sample: int) -> None:
        self.pause()
        if sample >= self.signal.end and isinstance(self.experiment.signal, Rings):  # it came during the pause
            self.frozen = self.experiment.signal.frozen()

    def pick(self, row: int, *, reveal: bool) -> None:
        """Make an event the current one and, to `reveal` it, bring the trace there."""
        start, stop = self.experiment.extent(row)
        self._pause_with(start)
        self.current = start
        if reveal and stop > self.signal.first:
            span_s = max(8 * (stop - start), 2000) / self.signal.rate_hz
            self.look_at((start + stop) / 2 / self.signal.rate_hz - span_s / 2, span_s)

    def step(self, by: int) -> None:
        """Go to the next or previous event: of those selected, if any are."""
        rows = self.selected if len(self.selected) else self.experiment.finished()
        if not len(rows):
            return
        starts = self.experiment.events["sample"][rows]
        here, (first, last) = self.current, self.span
        if here is None or not (first <= here <= last or here < self.signal.first):  # the user has moved on
            here = first - 1 if by > 0 else last
        place = starts.searchsorted(here, "right") if by > 0 else starts.searchsorted(here) - 1
        self.pick(int(rows[np.clip(place, 0, len(rows) - 1)]), reveal=True)
