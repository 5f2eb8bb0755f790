"""Zero offset: the current at 0 mV, and the voltage of the electrodes that drives it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from poreloop.daemon.bench.measurement import LEAST_PORE_NS, binned, unclipped
from poreloop.daemon.bench.probe import Probe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TRIAL_MV = 10.0
_LARGEST_OFFSET_MV = 50.0  # no further is searched
_REFINEMENTS = 2
_BIN_S = 0.005


class ZeroOffset:
    def __init__(self, probe: Probe) -> None:
        self._at_zero = binned(self._current(probe, 0.0, 1.0), probe.samples(_BIN_S))
        self.offset_pa = float(self._at_zero.mean())
        self._points = [(0.0, self.offset_pa)]
        low_pa, high_pa = self._try(probe, -_TRIAL_MV), self._try(probe, _TRIAL_MV)
        self.offset_mv = self._search(probe, (high_pa - low_pa) / (2 * _TRIAL_MV))

    def _search(self, probe: Probe, conductance_ns: float) -> float | None:
        """Go to where no current flows, since a pore that rectifies would mislead a straight line."""
        if conductance_ns < LEAST_PORE_NS:
            return None
        null_mv = -self.offset_pa / conductance_ns
        for _ in range(_REFINEMENTS):
            if abs(null_mv) > min(_LARGEST_OFFSET_MV, probe.gate.limits.highest_mv):
                break
            null_mv -= self._try(probe, null_mv) / conductance_ns
        return -null_mv

    def _try(self, probe: Probe, mv: float) -> float:
        self._points.append((mv, float(np.median(self._current(probe, mv, 0.2)))))
        return self._points[-1][1]

    @staticmethod
    def _current(probe: Probe, mv: float, duration_s: float) -> np.ndarray:
        probe.settle_at(mv)
        return unclipped(probe.take(probe.samples(duration_s)), mv)

    def figures(self) -> dict[str, Any]:
        return {"offset_pa": self.offset_pa, "offset_mv": self.offset_mv}

    def sentence(self) -> str:
        if self.offset_mv is None:
            return f"Zero offset: {self.offset_pa:+.2f} pA at 0 mV. With no pore, the electrodes' offset is unknown."
        return f"Zero offset: {self.offset_pa:+.2f} pA at 0 mV, as from {self.offset_mv:+.2f} mV at the electrodes."

    def draw(self, drawing: "Figure") -> None:
        trace, curve = drawing.subplots(1, 2)
        trace.plot(np.arange(len(self._at_zero)) * _BIN_S, self._at_zero)
        trace.axhline(0, color="grey", linewidth=0.8)
        trace.set(title=f"At 0 mV, in means of {_BIN_S * 1000:g} ms", xlabel="time (s)", ylabel="current (pA)")
        curve.plot(*zip(*sorted(self._points), strict=True), marker="o")
        curve.axhline(0, color="grey", linewidth=0.8)
        curve.set(title="Around 0 mV", xlabel="bias (mV)", ylabel="current (pA)")
