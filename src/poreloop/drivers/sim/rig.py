"""The simulated pore behind an amplifier and a 16-bit card, as a rig."""

import numpy as np

from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim.pore import Pore
from poreloop.drivers.software import SoftwareRig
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


class SimRig(SoftwareRig):
    adjustable = True
    ended = False

    def __init__(self, settings: SimSettings, *, paced: bool, seed: int | None) -> None:
        self._scaling = card_scaling(settings.gain_mv_per_pa)
        super().__init__(Source(settings.rate_hz, "int16", self._scaling, 0.0, settings.filter_hz), paced)
        self._settings = settings
        self._pore = Pore(settings, seed)
        self.truth = self._pore.truth
        self._buffer_samples = round(settings.buffer * settings.rate_hz)

    def read(self, count: int) -> Block:
        start = self._position
        if self.paced and self.acquired < start + count:
            self._pacer.wait_for(start + count - 1)
        marks = self._pending.take(start + count)
        pieces = []
        for mark in marks:
            if isinstance(mark, VoltageChange) and mark.mv is not None:
                pieces.append(self._current_until(mark.sample))
                self._pore.set_voltage(mark.mv, mark.ramp_samples)
        pieces.append(self._current_until(start + count))
        raw = digitise(np.concatenate(pieces) if marks else pieces[0], self._settings.gain_mv_per_pa)
        return Block(start, raw, self._scaling.to_pa(raw), marks)

    @property
    def acquired(self) -> int:
        acquired = super().acquired
        backlog = acquired - self._position
        if backlog <= self._buffer_samples:
            return acquired
        # A card that has overflowed gives up all that it holds, and starts again.
        self._pore.skip(backlog)
        self._pending.lose(self._position, backlog, "overflow")
        self._pacer.lose(backlog)
        return self._position

    def set_gain(self, mv_per_pa: float) -> None:
        self._scaling = card_scaling(mv_per_pa)
        self._pending.add(GainChange(self._position, self._scaling))

    def _current_until(self, sample: int) -> Samples:
        count, self._position = sample - self._position, sample
        return self._pore.current(count)
