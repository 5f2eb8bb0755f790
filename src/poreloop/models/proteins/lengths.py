"""The paper's estimate of a protein's length from its fluctuation frequency, calibrated on known proteins."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from poreloop.models.classifier import Blockade
from poreloop.models.proteins.binning import binned
from poreloop.models.proteins.fasta import MAX_RESIDUES

_SMOOTHING_S = 20e-6
_MOST_MOLECULES = 300
_FEWEST_LENGTHS = 4  # a line through fewer says too little of its own error
_COVERAGE = 0.95


class LengthEstimate(Struct):
    """In residues. The range should hold the truth 95 times in 100, for a pure sample."""

    likeliest: int
    least: int
    most: int


class LengthScale(Struct, frozen=True):
    """How fluctuation frequency followed length in one pore. All frequencies are logarithms, at a dwell of 1 s."""

    dwell_slope: float  # frequency follows dwell as much as length, so that is taken out first
    molecule_spread: float
    frequencies: tuple[float, ...]
    lengths: tuple[int, ...]

    def __post_init__(self) -> None:
        whole = len(self.frequencies) == len(self.lengths) >= _FEWEST_LENGTHS and min(self.lengths) > 0
        if not (whole and np.isfinite([self.dwell_slope, self.molecule_spread, *self.frequencies]).all()):
            raise ValueError("it lacks frequencies or lengths")

    def estimate(self, molecules: Sequence[Blockade]) -> LengthEstimate:
        from scipy.special import stdtrit

        log_hz, log_dwell = _measured(molecules)
        known = np.array(self.frequencies) - np.mean(self.frequencies)
        own = np.mean(log_hz - self.dwell_slope * log_dwell) - np.mean(self.frequencies)
        lengths, power = np.log(self.lengths), known @ known + 1e-12
        slope = known @ lengths / power
        scatter = np.sum((lengths - lengths.mean() - slope * known) ** 2) / (len(known) - 2)
        variance = scatter * (1 + 1 / len(known) + own**2 / power) + (slope * self.molecule_spread) ** 2 / len(log_hz)
        reach = stdtrit(len(known) - 2, (1 + _COVERAGE) / 2) * np.sqrt(variance)
        logs = np.clip(lengths.mean() + slope * own + np.array([0, -reach, reach]), 0, np.log(MAX_RESIDUES))
        return LengthEstimate(*(round(each) for each in np.exp(logs).tolist()))


def fit_length_scale(samples: Sequence[Sequence[Blockade]], lengths: Sequence[int]) -> LengthScale | None:
    """From the molecules of several known proteins, if they have enough different lengths."""
    if len(set(lengths)) < _FEWEST_LENGTHS:
        return None
    measured = [_measured(molecules) for molecules in samples]
    log_hz, log_dwell = np.hstack([each - each.mean(axis=1, keepdims=True) for each in measured])
    slope = float(log_hz @ log_dwell / (log_dwell @ log_dwell + 1e-12))
    frequencies = tuple(float(np.mean(each[0] - slope * each[1])) for each in measured)
    return LengthScale(slope, float(np.std(log_hz - slope * log_dwell)), frequencies, tuple(lengths))


def fluctuation_hz(molecule: Blockade, control: bool = False) -> float:
    """Peaks a second: the local maxima of the smoothed blockade that stand out by its standard deviation.

    The `control` counts them in the same values in random order, which is what noise with no protein would give.
    """
    from scipy.signal import find_peaks

    dwell_s = len(molecule.fraction) / molecule.rate_hz
    smooth = binned([molecule], max(3, min(round(dwell_s / _SMOOTHING_S), len(molecule.fraction))))[0]
    if control:
        np.random.default_rng(0).shuffle(smooth)
    return len(find_peaks(smooth, prominence=smooth.std())[0]) / dwell_s


def _measured(molecules: Sequence[Blockade]) -> np.ndarray:
    """Two rows of logarithms: each molecule's frequency, as if it had at least one peak, and its dwell."""
    chosen = molecules[:_MOST_MOLECULES]
    dwells_s = np.array([len(each.fraction) / each.rate_hz for each in chosen])
    return np.log([np.maximum([fluctuation_hz(each) for each in chosen], 1 / dwells_s), dwells_s])
