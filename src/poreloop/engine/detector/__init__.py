"""The event detector: blocks of current and marks go in, events come out. docs/detector.md has the method."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from poreloop.engine.detector.state import CLOG, ENDS, FRAME, ROW
from poreloop.engine.detector.steering import Steering
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.errors import PoreloopError
from poreloop.records import Blank, Event, GainChange, Gap, Mark, Pore, Samples, Source, VoltageChange

__all__ = ["ENDS", "ROW", "Detector", "OpenCapture", "as_events", "warm_up"]

_DEFAULTS = DetectorSettings()
_NO_ROWS = np.empty(0, ROW)


class OpenCapture(NamedTuple):
    """An event that has begun. It lasts at least up to `sure_until`."""

    start: int
    open_pa: float
    noise_pa: float
    sure_until: int


class Detector:
    """Finds events with no threshold to set. Every figure that it gives is the same for any cutting into blocks.

    Events come as rows of ROW, whose `end` is an index into ENDS. A `live` row is one that showed in `capture`, or
    would have with small blocks; each capture ends in one row with its start and open level.
    """

    def __init__(self, source: Source, settings: DetectorSettings = _DEFAULTS) -> None:
        self._steering = Steering(source, settings)
        self._machine = self._steering.machine
        self._state = self._machine.state
        self._filler_pa, self._fill_until = 0.0, 0
        self.position = 0  # samples fed so far
        self.lookback = self._state.lookback  # the most that a capture's start lies behind its first showing

    def feed(self, pa: Samples, marks: Sequence[Mark] = ()) -> np.ndarray:
        """Take the next samples, with the marks that fall on them, and return the events that ended."""
        steering = self._steering
        for mark in marks:
            if not isinstance(mark, VoltageChange | Gap | GainChange | Blank):
                continue
            before = max(mark.sample - self.position, 0)
            self._run(pa[:before])
            pa = pa[before:]
            match mark:
                case VoltageChange():
                    steering.change_voltage(mark, self.position)
                case Gap():
                    steering.interrupt(self.position)
                case GainChange():
                    steering.change_gain(mark.scaling, self.position)
                case Blank() if (filler_pa := steering.filler_pa(self.position)) is not None:
                    self._filler_pa, self._fill_until = filler_pa, mark.sample + mark.samples
        self._run(pa)
        return self._take_rows() if self._machine.found else _NO_ROWS

    def _run(self, pa: Samples) -> None:
        if self._fill_until > self.position:
            pa = np.array(pa, np.float32)
            pa[: self._fill_until - self.position] = self._filler_pa
        pa = np.ascontiguousarray(pa, np.float32)
        if pa.ndim != 1:
            raise PoreloopError(f"The detector takes one channel, not an array of the shape {pa.shape}.")
        self.position += len(pa)
        self._steering.run(pa, self.position)

    def finish(self) -> np.ndarray:
        """The events that were still undecided when the signal ended."""
        self._steering.interrupt(self.position)
        return self._take_rows()

    def _take_rows(self) -> np.ndarray:
        found, self._machine.found = self._machine.found, bytearray()
        return np.frombuffer(found, ROW)

    @property
    def capture(self) -> OpenCapture | None:
        s = self._state
        return OpenCapture(s.start, s.open_pa, s.noise_pa, s.sure_until) if s.live else None

    def position_when_sure(self, sample: int) -> int:
        """How far the signal must be fed, as things stand, for the capture's `sure_until` to reach that sample."""
        s = self._state
        return s.cursor + FRAME * math.ceil((sample - s.sure_until) / FRAME)

    @property
    def pore(self) -> Pore:
        if self._steering.idle:
            return self._steering.idle
        if self._state.start < 0:
            return "open"
        return "clogged" if self._state.end == CLOG else "blocked"

    @property
    def open_pa(self) -> float:
        """The open pore's current, signed; NaN until it is known at the present voltage."""
        return self._state.polarity * self._state.open if self._steering.known else math.nan

    @property
    def noise_pa(self) -> float:
        return self._state.noise[0] if self._steering.known else math.nan

    @property
    def open_samples(self) -> int:
        """How many samples have been seen as open pore."""
        return self._state.open_samples

    @property
    def clipped_samples(self) -> int:
        """How many samples have been at a rail, or no number."""
        return self._state.clipped


def as_events(rows: np.ndarray) -> list[Event]:
    """Rows as journal entries."""
    return [
        Event(start, stop, open_pa, noise_pa, residual, None if math.isnan(bias_mv) else bias_mv, ENDS[end])
        for start, stop, open_pa, noise_pa, residual, bias_mv, end, _ in rows.tolist()
    ]


def warm_up() -> None:
    """Compile every kernel, or load it from the cache, so that none is first needed in a run."""
    # A start in mid-blockade, a glitch in a blockade, a reversal, and a baseline step that withdraws a capture.
    pa = np.full(20_000, 100, np.float32)
    pa[3000:3300], pa[5000:5100], pa[6000:6200], pa[9000:] = 10, -100, 10, 80
    pa[:100], pa[3150] = 10, 1000
    detector = Detector(Source(1000.0))
    detector.feed(pa)
    detector.finish()
