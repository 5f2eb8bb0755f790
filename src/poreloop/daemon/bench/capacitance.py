"""Membrane capacitance, from the charge that flows at small voltage steps."""

from typing import TYPE_CHECKING, Any

import numpy as np

from poreloop.daemon.bench.probe import Probe
from poreloop.errors import PoreloopError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STEPS_MV = [10 / 2**halvings for halvings in range(9)]  # the first whose transient does not clip is used
_REPEATS = 40
_WINDOW_S = 0.005  # on either side of a transient's peak
_PEAK_OVER_NOISE = 8.0


class Capacitance:
    def __init__(self, probe: Probe) -> None:
        self._rate_hz = probe.rate_hz
        for self.step_mv in _STEPS_MV:
            if (transients := self._transients_pa(probe)) is not None:
                break
        else:
            raise PoreloopError("Even the smallest voltage step clips. Is the membrane broken, or the gain too high?")
        self._mean_pa = transients.mean(axis=0)
        each_pf = transients.sum(axis=1) / probe.rate_hz / (self.step_mv / 1000)
        self.capacitance_pf = float(each_pf.mean())
        self.error_pf = float(each_pf.std(ddof=1) / np.sqrt(len(each_pf)))

    def _transients_pa(self, probe: Probe) -> np.ndarray | None:
        """Each transient less the pore's own current, turned upwards and centred on its peak. None if one clips."""
        window = probe.samples(_WINDOW_S)
        probe.settle_at(-self.step_mv / 2)
        transients = []
        for repeat in range(_REPEATS):
            sign = (-1) ** repeat
            before = probe.take(2 * window)
            after = probe.take(probe.step_to(sign * self.step_mv / 2) + 4 * window)
            if before.clipped or after.clipped:
                return None
            pa = sign * np.concatenate([before.pa, after.pa], dtype=np.float64)
            # A card's step comes some time after the call, so the peak says when the pore's current changed.
            peak = 2 * window + int(pa[2 * window : -window].argmax())
            old_pa, new_pa = pa[:window].mean(), pa[-2 * window :].mean()
            if pa[peak] - old_pa < _PEAK_OVER_NOISE * pa[:window].std():
                raise PoreloopError(
                    "A voltage step left no trace in the current. Is the amplifier's external command switched on?"
                )
            transients.append(pa[peak - window : peak + window] - np.repeat([old_pa, new_pa], window))
        return np.array(transients)

    def figures(self) -> dict[str, Any]:
        return {"capacitance_pf": self.capacitance_pf, "error_pf": self.error_pf, "step_mv": self.step_mv}

    def sentence(self) -> str:
        return f"Capacitance: {self.capacitance_pf:.1f} ± {self.error_pf:.1f} pF, from steps of {self.step_mv:.2g} mV."

    def draw(self, drawing: "Figure") -> None:
        current, charge = drawing.subplots(1, 2, sharex=True)
        time_ms = (np.arange(len(self._mean_pa)) - len(self._mean_pa) // 2) / self._rate_hz * 1000
        current.plot(time_ms, self._mean_pa)
        current.set(title=f"Mean of {_REPEATS} transients", xlabel="time from the peak (ms)", ylabel="current (pA)")
        charge.plot(time_ms, np.cumsum(self._mean_pa) / self._rate_hz / (self.step_mv / 1000))
        charge.set(title="Charge so far ÷ step", xlabel="time from the peak (ms)", ylabel="pF", xlim=(-1, time_ms[-1]))
