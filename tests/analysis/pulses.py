"""Traces with known levels, made with SciPy's Bessel filter and nothing of poreloop's."""

from typing import NamedTuple

import numpy as np
from scipy import signal

from poreloop.engine.detector import ROW


class Trace(NamedTuple):
    pa: np.ndarray
    rate_hz: float
    rows: np.ndarray  # what a perfect detector would give
    blockades: list  # each a list of (residual, samples)


def trace(blockades, *, rate_hz=250e3, filter_hz=10e3, open_pa=120.0, noise=0.0225, flicker=0.0, gap=2000, seed=0):
    """Blockades `gap` samples apart. `noise` (white, then filtered) and `flicker` (1/f) are rms ÷ open current."""
    rng = np.random.default_rng(seed)
    steps = [(1.0, 3 * gap + 5000)] + [step for levels in blockades for step in (*levels, (1.0, gap))]
    ideal = np.repeat(*map(np.array, zip(*steps, strict=True)))
    sos = signal.bessel(4, filter_hz, fs=rate_hz, norm="mag", output="sos")
    hiss = signal.sosfilt(sos, rng.normal(size=len(ideal)))
    fraction = 1 + signal.sosfilt(sos, ideal - 1) + hiss * (noise / hiss.std())
    if flicker:
        spectrum = np.fft.rfft(rng.normal(size=1 << len(ideal).bit_length()))
        frequency = np.linspace(0, rate_hz / 2, len(spectrum))
        pink = signal.sosfilt(sos, np.fft.irfft(spectrum * (frequency > 1) / np.sqrt(frequency + 1e-9)))[: len(ideal)]
        fraction += pink * (flicker / pink.std())
    delay = int(np.argmax(signal.sosfilt(sos, np.ones(10_000)) > 0.5))
    lengths = np.array([sum(samples for _, samples in levels) for levels in blockades], int)
    rows = np.zeros(len(blockades), ROW)
    rows["stop"] = 2 * gap + 5000 + np.cumsum(lengths + gap) + delay
    rows["start"] = rows["stop"] - lengths
    rows["open_pa"], rows["noise_pa"] = open_pa, abs(open_pa) * np.hypot(noise, flicker)
    rows["residual"] = [fraction[start:stop].mean() for start, stop in rows[["start", "stop"]].tolist()]
    return Trace((fraction * open_pa).astype(np.float32), rate_hz, rows, blockades)


def staircases(count, samples=(75, 2500), apart=0.12, seed=0):
    """Blockades of one to three levels, each at least `apart` from the one before; half are just that far."""
    rng = np.random.default_rng(seed)
    blockades = []
    for _ in range(count):
        residuals = [rng.uniform(0.15, 0.75)]
        for _ in range(rng.integers(3)):
            step = apart + rng.integers(2) * rng.uniform(0, 0.17)
            choices = [level for level in (residuals[-1] - step, residuals[-1] + step) if 0.1 < level < 0.78]
            residuals.append(rng.choice(choices))
        blockades.append([(residual, int(np.exp(rng.uniform(*np.log(samples))))) for residual in residuals])
    return blockades
