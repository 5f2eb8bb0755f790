"""What the rigs with no card behind them have in common."""

import math
import time

from poreloop.drivers.marks import PendingMarks
from poreloop.drivers.pacing import Pacer
from poreloop.drivers.rig import Pulse, RigFault, Stamp
from poreloop.records import Source


class SoftwareRig:
    """Samples are worked out as they are read, so an output waits, as a mark, for the sample at which it was given."""

    hardware = False
    measured_mv: float | None = None
    reach_mv = math.inf
    delay_s = 0.0
    objection: str | None = None

    def __init__(self, source: Source, paced: bool) -> None:
        self.source = source
        self.paced = paced
        self._pacer = Pacer(source.rate_hz)
        self._pending = PendingMarks()
        self._position = 0
        self._running = False
        self._bias_mv = 0.0
        self._pulse: Pulse | None = None

    def start(self) -> None:
        self._running = True
        self._pacer.restart()

    @property
    def acquired(self) -> int:
        return max(self._position, self._pacer.converted) if self.paced and self._running else self._position

    def due_s(self, sample: int) -> float:
        return self._pacer.due_s(sample) if self.paced else time.perf_counter()

    def set_bias(self, mv: float) -> Stamp:
        stamp = Stamp(self.acquired)
        self._pending.bias(stamp, mv)
        self._bias_mv = mv
        return stamp

    def ramp(self, to_mv: float, duration_s: float) -> Stamp:
        stamp = Stamp(self.acquired)
        self._pending.bias(stamp, to_mv, max(1, round(duration_s * self.source.rate_hz)))
        self._bias_mv = to_mv
        return stamp

    def load_pulse(self, pulse: Pulse) -> None:
        self._pulse = pulse

    def eject(self) -> Stamp:
        if self._pulse is None:
            raise RigFault("No pulse is loaded.")
        stamp = Stamp(self.acquired)
        self._pending.pulse(stamp, self._pulse, self._bias_mv, self.source.rate_hz)
        return stamp

    def close(self) -> None:
        self.set_bias(0.0)
