"""Noise at 0 mV and at the bias: its rms, and its spectrum.

It records up to 2 s at each voltage. The rms is also given below several frequencies, from 100 Hz to 100 kHz.
"""

from typing import Any

import numpy as np

from poreloop.dsp.spectrum import Spectrum, noise_spectrum
from poreloop.programs import Pore
from poreloop.programs.measuring import settle_at, unclipped
from poreloop.records import Curve, Plot

_SEGMENT_S = 0.25
_LONGEST_SEGMENT = 1 << 17  # each is worked on inside the loop, which must not stand still for long
_SEGMENTS = 8
_PIECES = 25  # of a segment
_UNSTEADY = 1.5  # whole rms ÷ that of a typical piece
_BANDS_HZ = (100, 1000, 10_000, 100_000)


async def noise(pore: Pore, mv: float | None = None) -> None:
    """Measure the noise and its spectrum, at 0 mV and at the bias.

    Parameters
    ----------
    mv
        Another voltage than the bias.
    """
    levels, densities, totals = [], [], []
    for voltage_mv in dict.fromkeys([0.0, pore.bias_mv if mv is None else mv]):
        figures, spectrum = await _measure(pore, voltage_mv)
        frequency_hz, density = spectrum.in_bands()
        below_pa = np.interp(frequency_hz, spectrum.frequency_hz, spectrum.rms_pa)
        levels.append(figures)
        densities.append(Curve(frequency_hz.tolist(), density.tolist(), f"{voltage_mv:g} mV"))
        totals.append(Curve(frequency_hz.tolist(), below_pa.tolist(), f"{voltage_mv:g} mV"))
    text = "Noise: " + " and ".join(f"{one['rms_pa']:.2f} pA rms at {one['bias_mv']:g} mV" for one in levels) + "."
    if not all(one["steady"] for one in levels):
        text += " The current was not steady: blockades, gating, hum or drift are part of that figure."
    plots = [
        Plot("frequency (Hz)", "pA²/Hz", densities, "Spectrum", log_x=True, log_y=True),
        Plot("frequency (Hz)", "pA rms", totals, "Noise below each frequency", log_x=True),
    ]
    pore.result(text, plots, levels=levels)


async def _measure(pore: Pore, mv: float) -> tuple[dict[str, Any], Spectrum]:
    await settle_at(pore, mv)
    count = min(1 << round(np.log2(_SEGMENT_S * pore.rate_hz)), _LONGEST_SEGMENT)
    spectra, pieces = [], []
    for _ in range(_SEGMENTS):
        pa = await unclipped(pore, count / pore.rate_hz)
        spectra.append(noise_spectrum(pa, pore.rate_hz, count))
        pieces += [(piece.mean(dtype=float), piece.var(dtype=float)) for piece in np.array_split(pa, _PIECES)]
    spectrum = Spectrum(spectra[0].frequency_hz, np.mean([one.density for one in spectra], axis=0))
    means_pa, variances = np.transpose(pieces)
    rms_pa = np.sqrt(variances.mean() + means_pa.var())
    bands_hz = [band for band in _BANDS_HZ if spectrum.frequency_hz[0] <= band <= spectrum.frequency_hz[-1]]
    rms_below = np.interp(bands_hz, spectrum.frequency_hz, spectrum.rms_pa).tolist()
    return {
        "bias_mv": mv,
        "mean_pa": means_pa.mean(),
        "rms_pa": rms_pa,
        "rms_pa_below_hz": dict(zip(map(str, bands_hz), rms_below, strict=True)),
        "steady": rms_pa <= _UNSTEADY * np.sqrt(np.median(variances)),
    }, spectrum
