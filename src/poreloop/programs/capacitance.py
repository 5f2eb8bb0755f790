"""Membrane capacitance, from the charge that flows at small voltage steps."""

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.programs import Pore
from poreloop.programs.measuring import settle_at
from poreloop.records import Curve, Plot

_STEPS_MV = [10 / 2**halvings for halvings in range(9)]  # the first whose transient does not clip is used
_TRANSIENTS = 40
_LIVE_TRANSIENTS = 16
_WINDOW_S = 0.005  # on either side of a transient's peak
_LONGEST_DELAY_S = 0.08  # of a step
_PEAK_OVER_NOISE = 8.0
_PLOTTED_POINTS = 1000


async def capacitance(pore: Pore, repeat: bool = False) -> None:
    """Measure the membrane's capacitance, with small steps around 0 mV.

    Parameters
    ----------
    repeat
        A live membrane test: give a result twice a second, until it is stopped.
    """
    for step_mv in _STEPS_MV:
        await settle_at(pore, -step_mv / 2)
        while found := await _transients(pore, step_mv, _LIVE_TRANSIENTS if repeat else _TRANSIENTS):
            _report(pore, step_mv, *found)
            if not repeat:
                return
    raise PoreloopError("Even the smallest voltage step clips. Is the membrane broken, or the gain too high?")


async def _transients(pore: Pore, step_mv: float, count: int) -> tuple[np.ndarray, float] | None:
    """Each transient less the pore's own current, turned upwards and centred on its peak, and the conductance.

    None if one clips.
    """
    window = max(1, round(_WINDOW_S * pore.rate_hz))
    transients, steps_pa = [], []
    for index in range(count):
        sign, asked_s = (-1) ** index, pore.time_s
        await pore.set(sign * step_mv / 2)
        trace = await pore.record(6 * _WINDOW_S, 2 * _WINDOW_S + min(pore.time_s - asked_s, _LONGEST_DELAY_S))
        if trace.clipped:
            return None
        pa = sign * trace.pa.astype(np.float64)
        # A card's step comes some time after the call, so the peak says when the pore's current changed.
        peak = window + int(pa[window:-window].argmax())
        old_pa, new_pa = pa[:window].mean(), pa[-2 * window :].mean()
        if pa[peak] - old_pa < _PEAK_OVER_NOISE * pa[:window].std():
            raise PoreloopError(
                "A voltage step left no trace in the current. Is the amplifier's external command switched on?"
            )
        transients.append(pa[peak - window : peak + window] - np.repeat([old_pa, new_pa], window))
        steps_pa.append(new_pa - old_pa)
    return np.array(transients), float(np.mean(steps_pa)) / step_mv


def _report(pore: Pore, step_mv: float, transients: np.ndarray, conductance_ns: float) -> None:
    pf_per_pa = 1000 / pore.rate_hz / step_mv
    each_pf, mean_pa = transients.sum(axis=1) * pf_per_pa, transients.mean(axis=0)
    capacitance_pf, error_pf = each_pf.mean(), each_pf.std(ddof=1) / np.sqrt(len(each_pf))
    time_ms = (np.arange(len(mean_pa)) - len(mean_pa) // 2) / pore.rate_hz * 1000
    shown = slice(int(time_ms.searchsorted(-1)), None, max(1, len(mean_pa) // _PLOTTED_POINTS))
    x_label, x = "time from the peak (ms)", time_ms[shown].tolist()
    plots = [
        Plot(x_label, "current (pA)", [Curve(x, mean_pa[shown].tolist())], f"Mean of {len(each_pf)} transients"),
        Plot(x_label, "pF", [Curve(x, (mean_pa.cumsum() * pf_per_pa)[shown].tolist())], "Charge so far ÷ step"),
    ]
    pore.result(
        f"Capacitance: {capacitance_pf:.1f} ± {error_pf:.1f} pF, from steps of {step_mv:.2g} mV.",
        plots,
        capacitance_pf=capacitance_pf,
        error_pf=error_pf,
        step_mv=step_mv,
        conductance_ns=conductance_ns,
    )
