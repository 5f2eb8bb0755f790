"""Zero offset: the current at 0 mV, and the voltage of the electrodes that drives it.

It tries ±10 mV, and then goes to where no current flows. The amplifier's own current offset counts as the electrodes'.
"""

import numpy as np

from poreloop.programs import Pore
from poreloop.programs.measuring import LEAST_PORE_NS, means, settle_at
from poreloop.records import Curve, Plot

_TEST_MV = 10.0
_LARGEST_OFFSET_MV = 50.0  # no further is searched
_REFINEMENTS = 2
_BIN_S = 0.005


async def offset(pore: Pore, apply: bool = False) -> None:
    """Measure the current at 0 mV, and the electrodes' offset.

    Parameters
    ----------
    apply
        Null the offset that is found, by adding its opposite to every voltage.
    """
    await settle_at(pore, 0.0)
    at_zero = await means(pore, 1.0, _BIN_S)
    offset_pa = float(at_zero.mean())
    points = {0.0: offset_pa}

    async def current_at(mv: float) -> float:
        await settle_at(pore, mv)
        points[mv] = float(np.median(await means(pore, 0.3, 0.1)))  # whole periods of hum at 50 and at 60 Hz
        return points[mv]

    conductance_ns = (await current_at(-_TEST_MV) - await current_at(_TEST_MV)) / (-2 * _TEST_MV)
    text, offset_mv, applied = f"Zero offset: {offset_pa:+.2f} pA at 0 mV", None, False
    if conductance_ns < LEAST_PORE_NS:
        text += ". With no pore, the electrodes' offset is unknown."
    else:
        # Go to where no current flows, since a pore that rectifies would mislead a straight line.
        null_mv, furthest_mv = -offset_pa / conductance_ns, min(_LARGEST_OFFSET_MV, pore.cap_mv)
        for _ in range(_REFINEMENTS):
            if abs(null_mv) <= furthest_mv:
                null_mv -= await current_at(null_mv) / conductance_ns
        offset_mv = -null_mv
        text += f", as from {offset_mv:+.2f} mV at the electrodes."
        if applied := apply and abs(pore.offset_mv + null_mv) <= furthest_mv:
            await pore.set_offset(round(pore.offset_mv + null_mv, 2))
            text += f" {pore.offset_mv:+.2f} mV is now added to every voltage."
        elif apply:
            text += " That is too much to null: look at the electrodes."
    trace = Curve((np.arange(len(at_zero)) * _BIN_S).tolist(), at_zero.tolist())
    around = Curve(sorted(points), [points[mv] for mv in sorted(points)], points=True)
    plots = [
        Plot("time (s)", "current (pA)", [trace], f"At 0 mV, in means of {_BIN_S * 1000:g} ms"),
        Plot("bias (mV)", "current (pA)", [around], "Around 0 mV"),
    ]
    pore.result(text, plots, offset_pa=offset_pa, offset_mv=offset_mv, applied=applied)
