"""Noise at 0 mV and at the run's bias: its rms, and its spectrum."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from poreloop.daemon.bench.measurement import unclipped
from poreloop.daemon.bench.probe import Probe
from poreloop.dsp.spectrum import Spectrum, noise_spectrum

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DURATION_S = 2.0
_PIECES = 200
_UNSTEADY = 1.5  # whole rms ÷ that of a typical piece
_BANDS_HZ = (100, 1000, 10_000, 100_000)


class Noise:
    def __init__(self, probe: Probe) -> None:
        self._rate_hz = probe.rate_hz
        self._traces = {}
        for mv in dict.fromkeys([0.0, probe.settings.first_bias_mv or 0.0]):
            probe.settle_at(mv)
            self._traces[mv] = unclipped(probe.take(probe.samples(_DURATION_S)), mv)

    @cached_property
    def _spectra(self) -> dict[float, Spectrum]:
        return {mv: noise_spectrum(pa, self._rate_hz) for mv, pa in self._traces.items()}

    def figures(self) -> dict[str, Any]:
        return {"levels": [self._figures_at(mv) for mv in self._traces]}

    def _figures_at(self, mv: float) -> dict[str, Any]:
        pa, spectrum = self._traces[mv].astype(np.float64), self._spectra[mv]
        typical_pa = np.median([piece.std() for piece in np.array_split(pa, _PIECES)])
        bands_hz = [band for band in _BANDS_HZ if band <= spectrum.frequency_hz[-1]]
        rms_below = np.interp(bands_hz, spectrum.frequency_hz, spectrum.rms_pa).tolist()
        return {
            "bias_mv": mv,
            "mean_pa": float(pa.mean()),
            "rms_pa": float(pa.std()),
            "rms_pa_below_hz": dict(zip(map(str, bands_hz), rms_below, strict=True)),
            "steady": bool(pa.std() <= _UNSTEADY * typical_pa),
        }

    def sentence(self) -> str:
        levels = self.figures()["levels"]
        text = "Noise: " + " and ".join(f"{one['rms_pa']:.2f} pA rms at {one['bias_mv']:g} mV" for one in levels) + "."
        if not all(one["steady"] for one in levels):
            text += " The current was not steady: blockades, gating, hum or drift are part of that figure."
        return text

    def draw(self, drawing: "Figure") -> None:
        density, total = drawing.subplots(1, 2, sharex=True)
        for mv, spectrum in self._spectra.items():
            density.loglog(spectrum.frequency_hz, spectrum.density, linewidth=0.6)
            total.semilogx(spectrum.frequency_hz, spectrum.rms_pa, label=f"{mv:g} mV")
        density.set(title="Spectrum", xlabel="frequency (Hz)", ylabel="pA²/Hz")
        total.set(title="Noise below each frequency", xlabel="frequency (Hz)", ylabel="pA rms", ylim=(0, None))
        total.legend()
