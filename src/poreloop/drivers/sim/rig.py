"""The simulated pore behind an amplifier and a 16-bit card, as a rig."""

import math
import time

import numpy as np

from poreloop.drivers.marks import PendingMarks
from poreloop.drivers.pacing import Pacer
from poreloop.drivers.rig import Pulse, RigFault, Stamp
from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim.pore import Pore
from poreloop.records import Block, GainChange, Samples, Scaling, Source, VoltageChange

_RAILS = (-32768.0, 32767.0)
_MV_PER_COUNT = 10_000 / 32768


def card_scaling(gain_mv_per_pa: float) -> Scaling:
    return Scaling((0.0, _MV_PER_COUNT / gain_mv_per_pa), _RAILS)


def digitise(pa: Samples, gain_mv_per_pa: float) -> np.ndarray:
    """What a ±10 V card makes of this current. `pa` is used up."""
    pa *= gain_mv_per_pa / _MV_PER_COUNT
    np.minimum(np.maximum(pa, _RAILS[0], out=pa), _RAILS[1], out=pa)
    return np.rint(pa, out=pa).astype(np.int16)


class SimRig:
    """Samples are worked out as they are read; an output waits, as a mark, for the sample at which it was given."""

    hardware = False
    adjustable = True
    measured_mv: float | None = None
    reach_mv = math.inf
    objection: str | None = None
    ended = False

    def __init__(self, settings: SimSettings, *, paced: bool, seed: int | None) -> None:
        self._scaling = card_scaling(settings.gain_mv_per_pa)
        self.source = Source(settings.rate_hz, "int16", self._scaling, 0.0, settings.filter_hz)
        self.paced = paced
        self._settings = settings
        self._pore = Pore(settings, seed)
        self.truth = self._pore.truth
        self._pacer = Pacer(settings.rate_hz)
        self._buffer_samples = round(settings.buffer * settings.rate_hz)
        self._marks = PendingMarks()
        self._running = False
        self._position = 0
        self._bias_mv = 0.0
        self._pulse: Pulse | None = None

    def start(self) -> None:
        self._running = True
        self._pacer.restart()

    def read(self, count: int) -> Block:
        start = self._position
        if self.paced and self.acquired < start + count:
            self._pacer.wait_for(start + count - 1)
        marks = self._marks.take(start + count)
        pieces = []
        for mark in marks:
            if isinstance(mark, VoltageChange) and mark.mv is not None:
                pieces.append(self._current_until(mark.sample))
                self._pore.set_voltage(mark.mv)
        pieces.append(self._current_until(start + count))
        raw = digitise(np.concatenate(pieces) if marks else pieces[0], self._settings.gain_mv_per_pa)
        return Block(start, raw, self._scaling.to_pa(raw), marks)

    @property
    def acquired(self) -> int:
        if not (self.paced and self._running):
            return self._position
        backlog = self._pacer.converted - self._position
        if backlog > self._buffer_samples:
            self._overflow(backlog)
            return self._position
        return self._position + max(backlog, 0)

    def due_s(self, sample: int) -> float:
        return self._pacer.due_s(sample) if self.paced else time.perf_counter()

    def set_bias(self, mv: float) -> Stamp:
        stamp = Stamp(self.acquired)
        self._marks.bias(stamp, mv)
        self._bias_mv = mv
        return stamp

    def load_pulse(self, pulse: Pulse) -> None:
        self._pulse = pulse

    def eject(self) -> Stamp:
        if self._pulse is None:
            raise RigFault("No pulse is loaded.")
        stamp = Stamp(self.acquired)
        self._marks.pulse(stamp, self._pulse, self._bias_mv, self.source.rate_hz)
        return stamp

    def set_gain(self, mv_per_pa: float) -> None:
        self._scaling = card_scaling(mv_per_pa)
        self._marks.add(GainChange(self._position, self._scaling))

    def close(self) -> None:
        self.set_bias(0.0)

    def _current_until(self, sample: int) -> Samples:
        count, self._position = sample - self._position, sample
        return self._pore.current(count)

    def _overflow(self, lost: int) -> None:
        """A card that has overflowed gives up all that it holds, and starts again."""
        self._pore.skip(lost)
        self._marks.lose(self._position, lost, "overflow")
        self._pacer.lose(lost)
