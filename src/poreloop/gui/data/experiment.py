"""What is known of an experiment, in the one form that all views draw, for a run and for a file alike."""

import sys
from typing import Any

import numpy as np

from poreloop.analysis.captures import open_stretches
from poreloop.analysis.second_pore import with_second_pore
from poreloop.analysis.tables.outcomes import Outcome
from poreloop.gui.data.classes import UNLABELLED, Classes
from poreloop.gui.data.signal import Signal
from poreloop.gui.data.table import Table
from poreloop.gui.wording import without_commands
from poreloop.records import (
    Action,
    Alarm,
    Annotation,
    Capture,
    Decision,
    Event,
    GainChange,
    Gap,
    JournalEntry,
    Note,
    Result,
    VoltageChange,
)

UNDER_WAY = -1  # the `stop` of a capture that has not ended
_MOST_NOTES = 10_000
_NAN = np.float32("nan")

_EVENT = {
    "stop": np.int64(UNDER_WAY),
    "open_pa": _NAN,
    "noise_pa": _NAN,
    "residual": _NAN,
    "bias_mv": _NAN,
    "exit_mv": _NAN,
    "end": None,
    "outcome": None,  # until there is a decision or an action. The next four are what plots need of it, as numbers
    "label": np.int32(UNLABELLED),  # the first call, as a code of `Classes`
    "kept": False,
    "ejected": False,
    "latency_ms": _NAN,
    "name": np.int32(UNLABELLED),  # given by the user
}


class Experiment:
    def __init__(self, signal: Signal, most_events: int = sys.maxsize) -> None:
        most_marks = 2 * most_events
        self.signal = signal
        self.rate_hz = signal.rate_hz
        self.classes = Classes()
        self.events = Table(_EVENT, most_events)
        self.voltages = Table({"change": None, "mv": _NAN, "before_mv": _NAN, "ramp": np.int64(0)}, most_marks)
        self.pulses = Table({}, most_marks)
        self.rails = Table({"low": _NAN, "high": _NAN}, most_marks)
        self.gaps = Table({"lost": np.int64(0)}, most_marks)
        self.notes = Table({"text": None, "alarm": False}, _MOST_NOTES)
        self._second_pores = Table({}, _MOST_NOTES)
        self._doubted = -1, np.empty(0, np.intp)
        self.results: dict[str, Result] = {}  # the latest of each measurement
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
            case Decision(capture=capture) | Action(capture=int(capture)) | Annotation(capture=capture):
                outcome = self.outcome(row := self.events.put(capture))
                outcome.take(entry)
                self.set_outcome(row, outcome)
            case VoltageChange():
                self._set_voltage(entry)
                if entry.pulse:
                    self.pulses.put(entry.sample)
            case GainChange():
                self.set_rails(entry.sample, entry.scaling.rails_pa)
            case Gap():
                self.gaps.put(entry.sample, lost=entry.lost)
            case Note() | Alarm():
                self._note(entry.sample, without_commands(entry.text), alarm=isinstance(entry, Alarm))
                if isinstance(entry, Alarm) and entry.code == "second-pore":
                    self._second_pores.put(entry.sample)
            case Result() if entry.sample >= self.results.get(entry.name, entry).sample:
                self.results[entry.name] = entry

    def _set_voltage(self, change: VoltageChange) -> None:
        voltages = self.voltages
        row = voltages.put(change.sample, change=change, mv=_or_nan(change.mv), ramp=change.ramp_samples)
        for later in range(max(row, 1), len(voltages)):  # where a change begins depends on those before it
            before_mv = self._voltage_in(later - 1, voltages["sample"][later])
            if later > row and before_mv == voltages["before_mv"][later]:
                break
            voltages.set(later, before_mv=before_mv)

    def voltage_at(self, samples: Any) -> Any:
        """In mV; NaN where it is not known."""
        if not len(self.voltages):
            return np.full(np.shape(samples), np.nan)
        rows = self.voltages.row_at(samples)
        return np.where(rows < 0, np.nan, self._voltage_in(rows, samples))

    def _voltage_in(self, rows: Any, samples: Any) -> Any:
        start, mv, before_mv, ramp = (self.voltages[name][rows] for name in ("sample", "mv", "before_mv", "ramp"))
        if not ramp.any():
            return mv
        return np.where(samples < start + ramp, before_mv + (mv - before_mv) * (samples - start) / ramp.clip(1), mv)

    def set_rails(self, sample: int, rails_pa: tuple[float, float]) -> None:
        self.rails.put(sample, low=rails_pa[0], high=rails_pa[1])

    def outcome(self, row: int) -> Outcome:
        return self.events["outcome"][row] or Outcome()

    def set_outcome(self, row: int, outcome: Outcome) -> None:
        label, kept = self.classes.code(outcome.label or ""), outcome.decision == "keep"
        self.events.set(row, outcome=outcome, label=label, kept=kept, ejected=outcome.action == "eject")
        self.events.set(row, latency_ms=_or_nan(outcome.latency_ms))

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

    def with_second_pore(self) -> np.ndarray:
        """The rows of the finished events that were measured while a second pore was open."""
        if len(self._second_pores) and self._doubted[0] != self.revision:
            events, rows = self.events, self.finished()
            with np.errstate(divide="ignore", invalid="ignore"):
                conductance = np.abs(events["open_pa"][rows] / np.nan_to_num(events["bias_mv"][rows], nan=1.0))
            marked = with_second_pore(events["sample"][rows], conductance, self._second_pores["sample"])
            self._doubted = self.revision, rows[marked]
        return self._doubted[1]

    def open_stretch(self, start: int, stop: int) -> list[int]:
        """The start and stop of the longest stretch in a range with no event, gap or change of voltage."""
        within = self.events.between(start, stop)
        rows = np.arange(max(within.start - 1, 0), within.stop)
        seams = np.concatenate([table["sample"][table.between(start, stop)] for table in (self.voltages, self.gaps)])
        return open_stretches(self.events["sample"][rows], self.stops(rows), seams, start, stop)[0].tolist()

    def _note(self, sample: int, text: str, *, alarm: bool) -> None:
        row = self.notes.put(sample)
        if text not in (earlier := self.notes["text"][row] or ""):  # several may fall on one sample
            self.notes.set(row, text=f"{earlier} · {text}" if earlier else text, alarm=alarm | self.notes["alarm"][row])

    def _ended(self, event: Event) -> None:
        self.events.put(
            event.sample,
            stop=event.stop,
            open_pa=event.open_pa,
            noise_pa=event.noise_pa,
            residual=event.residual,
            bias_mv=_or_nan(event.bias_mv),
            exit_mv=_or_nan(event.exit_mv),
            end=event.end,
        )


def _or_nan(value: float | None) -> float:
    return np.nan if value is None else value
