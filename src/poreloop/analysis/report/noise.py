"""The noise spectrum of the open pore, from the stretches of a recording that have nothing else in them."""

import heapq
from typing import NamedTuple

import numpy as np

from poreloop.dsp.spectrum import Spectrum, noise_spectrum
from poreloop.models.dwell.levels import MAD_TO_SD
from poreloop.recordings.recording import BLOCK_SAMPLES, Recording

LEAST_SAMPLES = 128
_PIECES = 32
_MOST_READS = 1024
_OUTLIER = 8.0  # standard deviations: a missed event, a reset or a transient


class OpenNoise(NamedTuple):
    """In bands of one width on a logarithmic axis."""

    frequency_hz: np.ndarray
    density: np.ndarray
    rms_pa: np.ndarray  # up to each frequency


def open_noise(recording: Recording, stretches: np.ndarray) -> OpenNoise | None:
    """From the longest steady parts of these rows of start and stop. One with an outlier in it is split."""
    pieces = [
        (first, min(first + BLOCK_SAMPLES, stop))
        for start, stop in stretches[:_MOST_READS].tolist()
        for first in range(start, stop, BLOCK_SAMPLES)
    ]
    order = np.random.default_rng(0).permutation(len(pieces))  # equally long ones come from all over the recording
    waiting = sorted((start - stop, rank, start, stop) for rank, (start, stop) in zip(order, pieces, strict=True))
    steady: list[np.ndarray] = []
    for _ in range(_MOST_READS):
        if not waiting or -waiting[0][0] < LEAST_SAMPLES or len(steady) == _PIECES:
            break
        _, rank, start, stop = heapq.heappop(waiting)
        pa = recording.read(start, stop)
        if (outlier := _outlier(pa)) is None:
            steady += [pa] if np.ptp(pa) else []
            continue
        margin = LEAST_SAMPLES // 2
        for first, last in ((start, start + outlier - margin), (start + outlier + margin, stop)):
            heapq.heappush(waiting, (first - last, rank, first, last))
    if not steady:
        return None
    segment = 1 << (len(steady[len(steady) // 2]).bit_length() - (1 if len(steady) >= 8 else 4))
    steady = [pa for pa in steady if len(pa) >= segment]
    spectra = [noise_spectrum(pa, recording.rate_hz, segment) for pa in steady]
    density = np.average([spectrum.density for spectrum in spectra], axis=0, weights=list(map(len, steady)))
    mean = Spectrum(spectra[0].frequency_hz, density)
    frequency_hz, banded = mean.in_bands()
    return OpenNoise(frequency_hz, banded, np.interp(frequency_hz, mean.frequency_hz, mean.rms_pa))


def _outlier(pa: np.ndarray) -> int | None:
    """The furthest sample from the trend, if it is too far for noise."""
    half = len(pa) // 2
    trend = np.linspace(-1, 1, len(pa), dtype=np.float32) * (pa[half:].mean() - pa[:half].mean())
    distances = np.abs(pa - trend - pa.mean())
    furthest = int(distances.argmax())
    return furthest if distances[furthest] > _OUTLIER * MAD_TO_SD * np.median(distances[:: half // 2000 + 1]) else None
