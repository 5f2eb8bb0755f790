"""What is known of an experiment, in the one form that all views draw, for a run and for a file alike."""

from collections.abc import Iterable
from itertools import cycle

import numpy as np

from poreloop.analysis.tables.outcomes import Outcome
from poreloop.gui.data.signal import Signal
from poreloop.gui.data.table import Table
from poreloop.palette import CLASS_COLOURS, UNLABELLED_COLOUR
from poreloop.records import (
    UNKNOWN,
    Action,
    Alarm,
    Capture,
    Decision,
    Event,
    GainChange,
    Gap,
    JournalEntry,
    Note,
    VoltageChange,
)

UNLABELLED = 0
UNDER_WAY = -1  # the `stop` of a capture that has not ended
_UNKNOWN_COLOUR = "#3b3b3b"
_NAN = np.float32("nan")

_EVENT = {
    "stop": np.int64(UNDER_WAY),
    "open_pa": _NAN,
    "noise_pa": _NAN,
    "residual": _NAN,
    "bias_mv": _NAN,
    "end": None,
    "fate": None,  # until there is a decision or an action. The next three are what plots need of it, as numbers
    "label": np.int32(UNLABELLED),  # the first call, as a code of `Classes`
    "kept": False,
    "latency_ms": _NAN,
    "name": np.int32(UNLABELLED),  # given by the user
}


class Classes:
    """Gives each label a number, and a colour that it keeps."""

    def __init__(self) -> None:
        self.names = [""]
        self.colours = [UNLABELLED_COLOUR]
        self._codes = {"": UNLABELLED}
        self._unused = cycle(CLASS_COLOURS)

    def code(self, name: str) -> int:
        if name not in self._codes:
            self._codes[name] = len(self.names)
            self.names.append(name)
            self.colours.append(_UNKNOWN_COLOUR if name == UNKNOWN else next(self._unused))
        return self._codes[name]

    def codes(self, names: Iterable[str]) -> np.ndarray:
        return np.fromiter(map(self.code, names), np.int32)


class Experiment:
    def __init__(self, signal: Signal, most_events: int, most_marks: int) -> None:
        self.signal = signal
        self.rate_hz = signal.rate_hz
        self.classes = Classes()
        self.events = event_table(most_events)
        self.voltages = Table({"mv": _NAN}, most_marks)
        self.pulses = Table({}, most_marks)
        self.rails = Table({"low": _NAN, "high": _NAN}, most_marks)
        self.gaps = Table({"lost": np.int64(0)}, most_marks)
        self.notes = Table({"text": None}, 10_000)
        self.revision = 0  # moves on at each change but the signal's

    def add(self, entry: JournalEntry) -> None:
        """Take in a line of the journal. Lines may come twice and out of order, as a snapshot overlaps the stream."""
        self.revision += 1
        match entry:
            case Capture():
                self.events.put(entry.sample, open_pa=entry.open_pa, noise_pa=entry.noise_pa)
            case Event(end="withdrawn"):
                self.events.put(entry.sample, stop=entry.sample)
            case Event():
                self._ended(entry)
            case Decision(capture=capture) | Action(capture=int(capture)):
                fate = self.fate(row := self.events.put(capture))
                fate.take(entry)
                self.set_fate(row, fate)
            case VoltageChange():
                self.voltages.put(entry.sample, mv=_or_nan(entry.mv))
                if entry.pulse:
                    self.pulses.put(entry.sample)
            case GainChange():
                self.set_rails(entry.sample, entry.scaling.rails_pa)
            case Gap():
                self.gaps.put(entry.sample, lost=entry.lost)
            case Note() | Alarm():
                row = self.notes.put(entry.sample)
                if entry.text not in (said := self.notes["text"][row] or ""):  # several may fall on one sample
                    self.notes.set(row, text=f"{said} · {entry.text}" if said else entry.text)

    def set_rails(self, sample: int, rails_pa: tuple[float, float]) -> None:
        self.rails.put(sample, low=rails_pa[0], high=rails_pa[1])

    def fate(self, row: int) -> Outcome:
        return self.events["fate"][row] or Outcome()

    def set_fate(self, row: int, fate: Outcome) -> None:
        label, kept = self.classes.code(fate.label or ""), fate.decision == "keep"
        self.events.set(row, fate=fate, label=label, kept=kept, latency_ms=_or_nan(fate.latency_ms))

    def stops(self, rows: np.ndarray) -> np.ndarray:
        """Where these events end. Only the newest can be under way: an older one's end was missed."""
        stops = self.events["stop"][rows]
        unended = np.where(rows == len(self.events) - 1, self.signal.end, self.events["sample"][rows])
        return np.where(stops == UNDER_WAY, unended, stops)

    def extent(self, row: int) -> tuple[int, int]:
        start = int(self.events["sample"][row])
        return start, max(start, int(self.stops(np.array(row))))

    def finished(self) -> np.ndarray:
        """The rows of the events that have ended and were not withdrawn."""
        return np.flatnonzero(self.events["stop"] > self.events["sample"])

    def _ended(self, event: Event) -> None:
        self.events.put(
            event.sample,
            stop=event.stop,
            open_pa=event.open_pa,
            noise_pa=event.noise_pa,
            residual=event.residual,
            bias_mv=_or_nan(event.bias_mv),
            end=event.end,
        )


def event_table(capacity: int) -> Table:
    return Table(_EVENT, capacity)


def _or_nan(value: float | None) -> float:
    return np.nan if value is None else value
