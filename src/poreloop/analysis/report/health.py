"""What the pore was doing over time, noted from the detector as it goes through a recording."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from poreloop.analysis.captures import UNKNOWN_MV, HeldVoltages, held_voltages
from poreloop.dsp.histogram import count_in_bins
from poreloop.engine.detector import Detector
from poreloop.recordings.recording import BLOCK_SAMPLES, Recording
from poreloop.records import Block

COLUMNS = 1200
FRACTION_EDGES = np.linspace(-0.5, 2.5, 1501)
_POINTS_A_BLOCK = 4096  # enough for the all-points histogram
_LEAST_COLUMN_SAMPLES = 1024  # as long as that leaves a few hundred columns: each costs a call of the detector
_FEWEST_COLUMNS = 300


class Stretch(NamedTuple):
    """Part of one column, at one bias."""

    start: int
    stop: int
    column: int
    mv: float  # a `voltage_key`, signed like the open current if the file gives none; NaN in a ramp
    was_open: bool
    has_pore: bool
    open_pa: float
    noise_pa: float


class Health:
    def __init__(self, recording: Recording) -> None:
        columns = np.clip(recording.samples // _LEAST_COLUMN_SAMPLES, _FEWEST_COLUMNS, COLUMNS)
        columns = max(min(columns, recording.samples // 16), 1)
        self.edges = np.linspace(0, recording.samples, columns + 1).astype(np.int64)
        self.lowest_pa = np.full(columns, np.nan)
        self.highest_pa = np.full(columns, np.nan)
        self.stretches: list[Stretch] = []
        self.all_points: dict[float, np.ndarray] = {}  # by voltage, the samples in each bin of current ÷ open current
        self._recording = recording

    def watch(self, detector: Detector) -> Iterator[Block]:
        """Yield the recording's blocks. The caller feeds each to the detector before it asks for the next."""
        recording = self._recording
        samples, mv, _ = held_voltages(
            recording.source.bias_mv, (mark for mark in recording.marks if not getattr(mark, "pulse", False))
        )
        changed = np.append(True, mv[1:] != mv[:-1]) & (samples < recording.samples)
        biases, bias_mv = dict(zip(samples[changed].tolist(), mv[changed].tolist(), strict=True)), math.nan
        for first, last in pairwise(sorted({*self.edges.tolist(), *biases})):
            bias_mv = biases.get(first, bias_mv)
            column = int(np.searchsorted(self.edges, first, side="right")) - 1
            for start in range(first, last, BLOCK_SAMPLES):
                stop, open_before = min(start + BLOCK_SAMPLES, last), detector.open_samples
                yield (block := recording.block(start, stop))
                was_open, open_pa = detector.open_samples > open_before, detector.open_pa
                has_pore = was_open or detector.pore not in ("absent", "railed")
                stretch = Stretch(start, stop, column, bias_mv, was_open, has_pore, open_pa, detector.noise_pa)
                self._note(_signed(stretch), block.pa)

    def _note(self, stretch: Stretch, pa: np.ndarray) -> None:
        self.stretches.append(stretch)
        self.lowest_pa[stretch.column] = np.fmin(self.lowest_pa[stretch.column], pa.min())
        self.highest_pa[stretch.column] = np.fmax(self.highest_pa[stretch.column], pa.max())
        if abs(stretch.open_pa) > stretch.noise_pa and not math.isnan(stretch.mv):
            some = pa[:: len(pa) // _POINTS_A_BLOCK + 1]
            counts = count_in_bins(some / stretch.open_pa, FRACTION_EDGES)
            self.all_points[stretch.mv] = self.all_points.get(stretch.mv, 0) + counts * (len(pa) / len(some))

    def conclude(self, detector: Detector) -> None:
        """Call once the detector has finished. The time in which it was still learning gets what it then learnt."""
        learnt = next((each for each in self.stretches if math.isfinite(each.open_pa)), None)
        open_pa, noise_pa = (learnt.open_pa, learnt.noise_pa) if learnt else (detector.open_pa, detector.noise_pa)
        for index, stretch in enumerate(self.stretches):
            if stretch is learnt or not stretch.has_pore or (learnt and abs(learnt.mv) != abs(stretch.mv)):
                break
            self.stretches[index] = _signed(stretch._replace(was_open=True, open_pa=open_pa, noise_pa=noise_pa))

    def voltages(self) -> HeldVoltages:
        """The recording's own or, where it gives none, the sign of the open current in their place."""
        held = held_voltages(self._recording.source.bias_mv, self._recording.marks)
        if np.isfinite(held.mv).any() or not self.stretches:
            return held
        return HeldVoltages(
            *map(np.array, zip(*((each.start, each.mv, False) for each in self.stretches), strict=True))
        )

    def without_pore(self) -> np.ndarray:
        """Rows of start and stop."""
        return np.array([each[:2] for each in self.stretches if not each.has_pore], np.int64).reshape(-1, 2)

    def open_pore(self, mv: float) -> tuple[np.ndarray, np.ndarray]:
        """Its current and noise in each column, at one voltage; NaN where it was never open."""
        open_pa, noise_pa = np.full((2, len(self.lowest_pa)), np.nan)
        for stretch in self.stretches:
            if stretch.mv == mv and stretch.was_open and math.isfinite(stretch.open_pa):
                open_pa[stretch.column], noise_pa[stretch.column] = stretch.open_pa, stretch.noise_pa
        return open_pa, noise_pa


def _signed(stretch: Stretch) -> Stretch:
    return stretch._replace(mv=-UNKNOWN_MV) if stretch.mv == UNKNOWN_MV and stretch.open_pa < 0 else stretch
