"""The event detector: blocks of current and marks go in, events come out. See docs/methods/detector.md."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from poreloop.engine.detector.control import Control
from poreloop.engine.detector.event import ENDS, ROW
from poreloop.engine.detector.frames import FRAME
from poreloop.engine.detector.hum import Interference
from poreloop.engine.detector.model import LevelChange
from poreloop.engine.detector.phases import Learning, Settling
from poreloop.engine.detector.states import BLOCKED
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.errors import PoreloopError
from poreloop.records import Blank, Event, GainChange, Gap, Mark, Pore, Samples, Source, VoltageChange

__all__ = ["ENDS", "ROW", "Detector", "Interference", "LevelChange", "OpenCapture", "Reading", "as_events", "warm_up"]

_DEFAULTS = DetectorSettings()
_READING_S = 0.1  # whole cycles of either mains
_EVENT_FIELDS = ["start", "stop", "open_pa", "noise_pa", "residual", "bias_mv", "end", "exit_mv"]


class OpenCapture(NamedTuple):
    """An event that has begun. It lasts at least up to `sure_until`."""

    start: int
    open_pa: float
    noise_pa: float
    sure_until: int
    residual: float  # its mean so far, at the voltage of its capture


class Reading(NamedTuple):
    """The last tenth of a second, whatever was in the pore."""

    mean_pa: float
    rms_pa: float  # about that mean
    conductance_ns: float  # of the open pore; NaN until that is known


class Detector:
    """Finds events with no threshold to set. Every figure that it gives is the same for any cutting into blocks.

    Events come as rows of ROW, whose `end` is an index into ENDS. A `live` row is one that showed in `capture`, or
    would have with small blocks; each capture ends in one row with its start and open level.
    """

    def __init__(self, source: Source, settings: DetectorSettings = _DEFAULTS) -> None:
        self._control = control = Control(source, settings)
        self._model, self._state, self._event = control.model, control.automaton.state, control.automaton.event
        self._window = self._state.window
        self._filler_pa, self._fill_until = 0.0, 0
        self.position = 0  # samples fed so far
        self.lookback = self._state.lookback  # the most that a capture's start lies behind its first showing

    def feed(self, pa: Samples, marks: Sequence[Mark] = ()) -> np.ndarray:
        """Take the next samples, with the marks that fall on them, and return the events that ended."""
        control = self._control
        for mark in marks:
            before = max(mark.sample - self.position, 0)
            self._run(pa[:before])
            pa = pa[before:]
            match mark:
                case VoltageChange():
                    control.change_voltage(mark, self.position)
                case Gap():
                    control.interrupt(self.position)
                case GainChange():
                    control.change_gain(mark.scaling, self.position)
                case Blank() if (filler_pa := control.filler_pa(self.position)) is not None:
                    self._filler_pa, self._fill_until = filler_pa, mark.sample + mark.samples
        self._run(pa)
        return control.screen.take()

    def _run(self, pa: Samples) -> None:
        if self._fill_until > self.position:
            pa = np.array(pa, np.float32)
            pa[: self._fill_until - self.position] = self._filler_pa
        pa = np.ascontiguousarray(pa, np.float32)
        if pa.ndim != 1:
            raise PoreloopError(f"The detector takes one channel, not an array of the shape {pa.shape}.")
        self.position += len(pa)
        self._control.run(pa, self.position)

    def finish(self) -> np.ndarray:
        """The events that were still undecided when the signal ended."""
        self._control.interrupt(self.position)
        self._control.screen.release()
        return self._control.screen.take()

    @property
    def capture(self) -> OpenCapture | None:
        """The event under way, if there is one."""
        e = self._event
        if not e.live:
            return None
        return OpenCapture(e.start, e.open_pa, e.noise_pa, e.sure_until, self._control.automaton.residual)

    def position_when_sure(self, sample: int) -> int:
        """How far the signal must be fed, as things stand, for the capture's `sure_until` to reach that sample."""
        return self._state.cursor + FRAME * math.ceil((sample - self._event.sure_until) / FRAME)

    def interference(self, start: int) -> Interference:
        """The hum on the capture that began at `start`. Its row holds the same."""
        return self._control.mains.at(start)

    @property
    def pore(self) -> Pore:
        """The state: learning, open, blocked, clogged, settling, absent or railed."""
        phase = self._control.phase
        if phase and phase.pore:
            return phase.pore
        if self._event.start >= 0:
            return "clogged" if self._event.clogged else "blocked"
        return "railed" if self._control.trace.is_stuck_at_rail(self._model.step_look) else "open"

    @property
    def open_pa(self) -> float:
        """The open pore's current, signed; NaN until it is known at the present voltage."""
        if self._model.known:
            return self._model.state.polarity * self._model.open_at(self.position)
        phase = self._control.phase
        return phase.current_pa if isinstance(phase, Settling) else math.nan

    @property
    def noise_pa(self) -> float:
        if self._model.known:
            return self._model.state.noise[0]
        quiet = self._model.voltages.quiet if math.isfinite(self.open_pa) else None
        return quiet.noise_pa if quiet else math.nan

    @property
    def residual(self) -> float:
        """The present current ÷ the open current at the present voltage; NaN during a transient."""
        if self._control.phase:
            return math.nan
        if self._state.mode != BLOCKED:
            return 1.0
        open_pa = self._model.open_at(self._state.cursor)
        return 1 - self._event.sign * self._event.depth / open_pa if open_pa > 0 else math.nan

    def watch_level(self, low: float, high: float, samples: int) -> None:
        """From now on, watch for the residual to stay in this window for so long."""
        window = self._window
        window.low, window.high, window.samples, window.since, window.met_at = low, high, samples, self.position, -1

    @property
    def level_met_at(self) -> int | None:
        """The sample at which what `watch_level` asked for came true."""
        return self._window.met_at if self._window.met_at > 0 else None

    def reading(self) -> Reading:
        """The mean current and noise of the last 0.1 s, in any state and at 0 mV too, and the pore's conductance."""
        trace = self._control.trace
        pa = trace.recent(trace.samples(_READING_S, FRAME))
        if not len(pa):
            return Reading(math.nan, math.nan, math.nan)
        return Reading(float(pa.mean(dtype=np.float64)), float(pa.std()), self._model.conductance_ns)

    def take_changes(self) -> list[LevelChange]:
        """The changes of the open level since the last call, each with its explanation."""
        return self._model.take_changes()

    @property
    def direction_in_doubt(self) -> bool:
        """Whether no events are looked for, because they may raise the current and `direction` was not given."""
        phase = self._control.phase
        return isinstance(phase, Learning) and phase.direction_in_doubt

    @property
    def level_in_doubt(self) -> bool:
        """Whether what passes for the open pore may be the top level of a molecule whose entry was not seen."""
        return self._control.screen.toggling

    @property
    def open_samples(self) -> int:
        """How many samples have been seen as open pore."""
        return self._state.open_samples

    @property
    def clipped_samples(self) -> int:
        """How many samples have been at a rail, or no number."""
        return self._control.trace.state.clipped


def as_events(rows: np.ndarray) -> list[Event]:
    """Rows as journal entries."""
    return [
        Event(start, stop, open_pa, noise_pa, residual, _known(bias_mv), ENDS[end], _known(exit_mv))
        for start, stop, open_pa, noise_pa, residual, bias_mv, end, exit_mv in rows[_EVENT_FIELDS].tolist()
    ]


def _known(mv: float) -> float | None:
    return None if math.isnan(mv) else mv


def warm_up() -> None:
    """Compile every kernel, or load it from the cache, so that none is first needed in a run."""
    pa = 100 + 5 * np.sin(np.arange(3000) * np.pi / 10, dtype=np.float32)  # with hum, and ending in a blockade
    pa[-100:] = 10
    detector = Detector(Source(1000.0))
    detector.feed(pa)
    detector.finish()
