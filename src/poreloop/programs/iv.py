"""The I-V sweep: conductance, rectification and the diameter that they suggest.

It goes twice through 11 voltages of alternating sign, and no higher once the current clips. Each reading is the largest
current that lasted. A voltage that strays from the others, as with a molecule or a second pore, is read again.

The conductance G is the slope of a straight line through the sweep. Rectification is the current at the highest
positive voltage ÷ that at the highest negative one. The diameter d is that of a cylinder with access resistance, G = σ
/ (4L/πd² + 1/d), for the conductivity σ and the length L. It ignores surface charge.
"""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta

from poreloop.programs import Pore
from poreloop.programs.measuring import LEAST_PORE_NS, Clipped, binned, means, settle_at
from poreloop.records import Curve, Plot

Positive = Annotated[float, Meta(gt=0, lt=1e6)]

_USUAL_MV = 100.0
_STEPS_EACH_WAY = 5
_SWEEPS = 2
_RETRIES = 3  # of a voltage whose current strays from what the others of its sign suggest
_STRAY_SHARE = 0.25
_SAME_SHARE = 0.05
_DWELL_S = 0.2  # whole periods of hum at 50 and at 60 Hz
_BIN_S = 0.002


async def iv(
    pore: Pore, up_to_mv: Positive | None = None, conductivity: Positive = 10.5, length_nm: Positive = 10.0
) -> None:
    """Measure the I-V curve: conductance, rectification and the pore's diameter.

    Parameters
    ----------
    up_to_mv
        The largest voltage. By default 100 mV.
    conductivity
        Of the buffer, in S/m. The default is that of 1 M KCl.
    length_nm
        Of the pore. The default is that of α-hemolysin.
    """
    bias_mv, current_pa, clipped_mv = await _sweep(pore, up_to_mv or min(_USUAL_MV, pore.cap_mv))
    line = np.polyfit(bias_mv, current_pa, 1)
    conductance_ns = float(line[0])
    negative_ns, positive_ns = ((current_pa - current_pa[len(current_pa) // 2])[[0, -1]] / bias_mv[[0, -1]]).tolist()
    text, rectification, diameter_nm = f"I-V: {conductance_ns:.3f} nS.", None, None
    if conductance_ns < LEAST_PORE_NS:
        text += " There is no pore, or the amplifier's external command is off."
    else:
        if negative_ns > 0:
            rectification = positive_ns / negative_ns
            text += f" At ±{bias_mv[-1]:g} mV, {positive_ns:.3f} and {negative_ns:.3f} nS:"
            text += f" rectification {rectification:.2f}."
        diameter_nm = pore_diameter_nm(conductance_ns, conductivity, length_nm)
        text += f" About {diameter_nm:.1f} nm wide, if {length_nm:g} nm long and in {conductivity:g} S/m."
    if clipped_mv:
        text += f" The current clipped at {clipped_mv[-1]:g} mV, so the sweep stopped short."
    curves = [
        Curve(bias_mv.tolist(), current_pa.tolist(), "open pore", points=True),
        Curve(bias_mv.tolist(), np.polyval(line, bias_mv).tolist(), f"{conductance_ns:.3f} nS"),
    ]
    pore.result(
        text,
        [Plot("bias (mV)", "current (pA)", curves)],
        conductance_ns=conductance_ns,
        positive_ns=positive_ns,
        negative_ns=negative_ns,
        rectification=rectification,
        diameter_nm=diameter_nm,
        bias_mv=bias_mv,
        current_pa=current_pa,
        clipped_mv=clipped_mv,
    )


async def _sweep(pore: Pore, up_to_mv: float) -> tuple[np.ndarray, np.ndarray, list[float]]:
    sizes_mv = np.linspace(0, up_to_mv, _STEPS_EACH_WAY + 1).tolist()
    # Each step reverses the last, which drives out whatever entered and spares the electrodes.
    levels: dict[float, list[float]] = {mv: [] for size in sizes_mv for mv in (size, -size)}
    clipped_mv: list[float] = []
    wanted_mv = list(levels) * _SWEEPS
    for _ in range(1 + _RETRIES):
        for mv in wanted_mv:
            if all(abs(mv) < abs(clipped) for clipped in clipped_mv):  # a failing membrane gets nothing higher
                try:
                    levels[mv].append(await _reading(pore, mv))
                except Clipped:
                    clipped_mv.append(mv)
        whole = {mv: levels[mv] for mv in sorted(levels) if levels[mv] and levels[-mv]}
        if len(whole) < 3:
            raise Clipped(clipped_mv[-1])
        current_pa, stray_mv = _one_pore(whole)
        wanted_mv = [mv for stray in stray_mv for mv in (-stray, stray)]
    return np.array(list(whole)), np.array(current_pa), clipped_mv


async def _reading(pore: Pore, mv: float) -> float:
    tail = await settle_at(pore, mv)
    bins_pa = await means(pore, _DWELL_S, _BIN_S)
    if pore.state in ("blocked", "clogged") and not tail.clipped:  # a busy pore is open only just after the step
        bins_pa = np.concatenate([binned(tail.pa, _BIN_S * pore.rate_hz), bins_pa])
    return open_level_pa(bins_pa, mv)


def _one_pore(levels: dict[float, list[float]]) -> tuple[list[float], list[float]]:
    """The current at each voltage, of the readings that fit the others best, and the voltages where none fits.

    A molecule can stay for all of a reading, and so can a second pore.
    """
    zero_pa = float(np.median(levels[0]))
    current_pa, stray_mv = [], []
    for mv, readings in levels.items():
        peers = [one for one in levels if one * mv > 0]
        usual_ns = np.median([(pa - zero_pa) / one for one in peers for pa in levels[one]]) if mv else 0.0
        errors_pa = np.abs(np.subtract(readings, zero_pa + usual_ns * mv))
        fitting = errors_pa <= errors_pa.min() + _SAME_SHARE * abs(usual_ns * mv)
        current_pa.append(float(np.mean(readings, where=fitting)) if mv else zero_pa)
        if usual_ns >= LEAST_PORE_NS and errors_pa.min() > _STRAY_SHARE * abs(usual_ns * mv):
            stray_mv.append(mv)
    return current_pa, stray_mv


def pore_diameter_nm(conductance_ns: float, conductivity_s_per_m: float, length_nm: float) -> float:
    """Of a cylinder with access resistance at both ends: G = σ / (4L / πd² + 1 / d) (Kowalczyk and others, 2011)."""
    ratio_nm = conductance_ns / conductivity_s_per_m
    return ratio_nm / 2 * (1 + math.sqrt(1 + 16 * length_nm / (math.pi * ratio_nm)))


def open_level_pa(bins_pa: np.ndarray, mv: float) -> float:
    """The largest current that lasted, so that a blockade or a gating pore does not pull the point down."""
    if not mv:
        return float(np.mean(bins_pa))
    sizes = bins_pa * math.copysign(1, mv)
    top = np.quantile(sizes, 0.98)
    tolerance = max(6 * np.median(np.abs(np.diff(sizes))), 0.05 * abs(top))
    return float(np.mean(bins_pa[sizes >= top - tolerance]))
