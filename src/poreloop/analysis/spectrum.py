"""The noise spectrum of a stretch of current."""

from typing import NamedTuple

import numpy as np

from poreloop.errors import PoreloopError

MIN_SAMPLES = 16


class Spectrum(NamedTuple):
    frequency_hz: np.ndarray  # without 0 Hz, so that it can go on a logarithmic axis
    density: np.ndarray  # one-sided, in pA²/Hz

    @property
    def rms_pa(self) -> np.ndarray:
        """The rms noise up to each frequency."""
        return np.sqrt(np.cumsum(self.density) * self.frequency_hz[0])


def noise_spectrum(pa: np.ndarray, rate_hz: float, segment: int | None = None) -> Spectrum:
    """Welch's estimate, from half-overlapping Hann windows of `segment` samples: by default an eighth of the signal."""
    from scipy.signal import welch

    if len(pa) < MIN_SAMPLES:
        raise PoreloopError(f"A spectrum needs at least {MIN_SAMPLES} samples, and there are {len(pa)}.")
    segment = segment or int(np.clip(1 << (len(pa).bit_length() - 4), MIN_SAMPLES, 1 << 16))
    frequency_hz, density = welch(np.asarray(pa, np.float64), rate_hz, nperseg=segment)
    return Spectrum(frequency_hz[1:], density[1:])
