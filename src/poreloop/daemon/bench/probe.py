"""The card with no pore on it, for the loopback test, which times the reads and pulses themselves."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from poreloop.daemon.gate import Gate
from poreloop.daemon.settings import Settings
from poreloop.drivers.rig import Rig, RigFault
from poreloop.errors import PoreloopError
from poreloop.records import Alarm, Gap, Samples

_LONGEST_READ_S = 0.02
_SETTLING_S = 0.15  # for the slow current that follows a step


class Take(NamedTuple):
    pa: Samples
    clipped: bool


class Probe:
    """Whoever holds one must keep reading: the supervisor takes a pause of a third of a second for a hang."""

    def __init__(self, rig: Rig, settings: Settings, beat: Callable[[], None]) -> None:
        self.rig = rig
        self.settings = settings
        self.gate = Gate(rig, settings.limits)
        self.rate_hz = rig.source.rate_hz
        self.position = 0
        self._beat = beat

    def samples(self, duration_s: float) -> int:
        return max(1, round(duration_s * self.rate_hz))

    def step_to(self, mv: float) -> int:
        """Change the bias, and return how many unread samples may still have the old one."""
        stamp = self.gate.set_bias(mv)
        return max(0, stamp.sample + stamp.uncertainty - self.position)

    def settle_at(self, mv: float) -> None:
        self.take(self.step_to(mv) + self.samples(_SETTLING_S))

    def take(self, count: int) -> Take:
        """The next samples, with none missing between them."""
        pieces, clipped = [], False
        low, high = self.rig.source.scaling.rails or (-np.inf, np.inf)
        stop = self.position + count
        while self.position < stop:
            self._beat()
            block = self.rig.read(min(stop - self.position, self.samples(_LONGEST_READ_S)))
            for mark in block.marks:
                if isinstance(mark, Alarm):
                    raise RigFault(mark.text)
                if isinstance(mark, Gap):
                    raise PoreloopError("The card lost samples during the measurement. Try again.")
            self.position += len(block.pa)
            pieces.append(block.pa)
            clipped = clipped or bool(((block.raw <= low) | (block.raw >= high)).any())
        return Take(np.concatenate(pieces), clipped)
