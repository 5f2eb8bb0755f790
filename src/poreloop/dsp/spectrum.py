"""The noise spectrum of a stretch of current."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from poreloop.errors import PoreloopError

MIN_SAMPLES = 16
_BANDS = 400


class Spectrum(NamedTuple):
    frequency_hz: np.ndarray  # without 0 Hz, so that it can go on a logarithmic axis
    density: np.ndarray  # one-sided, in pA²/Hz

    @property
    def rms_pa(self) -> np.ndarray:
        """The rms noise up to each frequency."""
        return np.sqrt(np.cumsum(self.density) * self.frequency_hz[0])

    def in_bands(self) -> tuple[np.ndarray, np.ndarray]:
        """Frequency and density in bands of one width on a logarithmic axis. Mains hum keeps a band to itself."""
        firsts = np.unique(np.geomspace(1, len(self.density), _BANDS, endpoint=False).astype(int)) - 1
        sizes = np.diff(firsts, append=len(self.density))
        return np.add.reduceat(self.frequency_hz, firsts) / sizes, np.add.reduceat(self.density, firsts) / sizes


def noise_spectrum(pa: np.ndarray, rate_hz: float, segment: int | None = None) -> Spectrum:
    """Welch's estimate, from half-overlapping Hann windows of `segment` samples: by default an eighth of the signal.

    Each loses its straight trend, so that drift does not pass for noise.
    """
    if len(pa) < MIN_SAMPLES:
        raise PoreloopError(f"A spectrum needs at least {MIN_SAMPLES} samples, and there are {len(pa)}.")
    segment = segment or int(np.clip(1 << (len(pa).bit_length() - 4), MIN_SAMPLES, 1 << 16))
    # scipy.signal.welch gives the same, but is ten times as slow on short segments, and importing it takes longer
    # than the live loop may stall.
    segments = sliding_window_view(np.asarray(pa, np.float64), segment)[:: segment - segment // 2]
    window = np.hanning(segment + 1)[:-1]
    times = np.arange(segment) - (segment - 1) / 2
    trends = segments.mean(1, keepdims=True) + np.outer(np.einsum("st,t", segments, times), times / (times**2).sum())
    power = np.abs(np.fft.rfft((segments - trends) * window)) ** 2
    density = power.mean(0) / (rate_hz * (window**2).sum())
    density[: (segment + 1) // 2] *= 2  # half the rate has no negative twin
    return Spectrum(np.fft.rfftfreq(segment, 1 / rate_hz)[1:], density[1:])
