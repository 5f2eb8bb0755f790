"""Membrane capacitance, from the charge that flows at small voltage steps.

It takes the charge within 5 ms of 40 steps. They are of at most 10 mV, and are halved until none clips. Mains hum is
fitted and taken off. Turn the amplifier's capacitance compensation off.
"""

from typing import NamedTuple

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.programs import Pore
from poreloop.programs.measuring import binned, settle_at
from poreloop.records import Curve, Plot

_STEPS_MV = [10 / 2**halvings for halvings in range(9)]  # the first whose transient does not clip is used
_TRANSIENTS = 40
_LIVE_TRANSIENTS = 16
_WINDOW_S = 0.005  # on either side of a transient's peak
_LONGEST_DELAY_S = 0.08  # of a step
_PEAK_OVER_NOISE = 8.0
_PLOTTED_POINTS = 1000
_MAINS_HZ = (50, 60)
_HARMONICS = (1, 2, 3, 5)
_BINS_PER_WINDOW = 25


class _Background(NamedTuple):
    pa: np.ndarray  # under the transient
    step_pa: float
    misfit: float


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
    transients, steps_pa, misfits = [], [], []
    for index in range(count):
        sign, asked_s = (-1) ** index, pore.time_s
        await pore.set(sign * step_mv / 2)
        trace = await pore.record(6 * _WINDOW_S, 3 * _WINDOW_S + min(pore.time_s - asked_s, _LONGEST_DELAY_S))
        if trace.clipped:
            return None
        pa = sign * trace.pa.astype(np.float64)
        # A card's step comes some time after the call, so the peak says when the pore's current changed.
        peak = 2 * window + int(pa[2 * window : -2 * window].argmax())
        if pa[peak] - pa[:window].mean() < _PEAK_OVER_NOISE * pa[:window].std():
            raise PoreloopError(
                "A voltage step left no trace in the current. Is the amplifier's external command switched on?"
            )
        fits = [_background(pa, peak, window, mains_hz / pore.rate_hz) for mains_hz in _MAINS_HZ]
        transients.append([pa[peak - window : peak + window] - fit.pa for fit in fits])
        steps_pa.append([fit.step_pa for fit in fits])
        misfits.append([fit.misfit for fit in fits])
    mains = np.sum(misfits, axis=0).argmin()
    return np.array(transients)[:, mains], float(np.mean(steps_pa, axis=0)[mains]) / step_mv


def _background(pa: np.ndarray, peak: int, window: int, cycles_per_sample: float) -> _Background:
    """Fit the pore's two currents and the hum outside the transient. A few pA of hum carry as much charge as it."""
    width = max(1, window // _BINS_PER_WINDOW)
    means = binned(pa, width)
    after = np.arange(len(means)) * width + (width - 1) / 2 - peak
    phases = 2 * np.pi * cycles_per_sample * np.outer(after, _HARMONICS)
    hum = np.hstack([np.sin(phases), np.cos(phases)])
    steady = (after < -window / 2) | (after > window + width)
    terms = np.column_stack([after < 0, after >= 0, hum])[steady]
    weights = np.linalg.lstsq(terms, means[steady])[0]
    inside_pa = np.repeat(weights[:2], window) + np.interp(np.arange(-window, window), after, hum @ weights[2:])
    return _Background(inside_pa, weights[1] - weights[0], np.square(terms @ weights - means[steady]).sum())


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
