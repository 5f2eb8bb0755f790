"""What the pore was doing over time, noted from the detector as it goes through a recording."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from poreloop.dsp.histogram import count_in_bins
from poreloop.engine.detector import Detector
from poreloop.recordings.recording import BLOCK_SAMPLES, Recording
from poreloop.records import Block, VoltageChange

COLUMNS = 1200
FRACTION_EDGES = np.linspace(-0.5, 2.5, 1501)
_POINTS_A_BLOCK = 4096  # enough for the all-points histogram


class Voltage(NamedTuple):
    """A holding voltage to the nearest mV or, where the file does not say, the sign of the open current."""

    mv: int | None
    sign: int = 0

    @classmethod
    def of(cls, bias_mv: float | None, open_pa: float) -> "Voltage":
        if bias_mv is None or math.isnan(bias_mv):
            return cls(None, (open_pa > 0) - (open_pa < 0))
        return cls(round(bias_mv))

    def __str__(self) -> str:
        if self.mv is not None:
            return f"{self.mv:+} mV".replace("-", "−")
        return {1: "unknown (positive current)", -1: "unknown (negative current)", 0: "unknown"}[self.sign]


class Stretch(NamedTuple):
    """Part of one column, at one voltage."""

    column: int
    voltage: Voltage
    samples: int
    open_samples: int
    open_pa: float
    noise_pa: float


class Health:
    def __init__(self, recording: Recording) -> None:
        columns = max(min(COLUMNS, recording.samples // 16), 1)
        self.edges = np.linspace(0, recording.samples, columns + 1).astype(np.int64)
        self.lowest_pa = np.full(columns, np.nan)
        self.highest_pa = np.full(columns, np.nan)
        self.stretches: list[Stretch] = []
        self.all_points: dict[Voltage, np.ndarray] = {}  # samples in each bin of current ÷ open current

    def watch(self, recording: Recording, detector: Detector) -> Iterator[Block]:
        """Yield the recording's blocks. The caller feeds each to the detector before it asks for the next."""
        biases = {0: recording.source.bias_mv}
        bias_mv = biases[0]
        for mark in recording.marks:
            if isinstance(mark, VoltageChange) and not mark.pulse and mark.mv != bias_mv:
                bias_mv = biases[mark.sample] = mark.mv
        cuts = sorted({*self.edges.tolist(), *(sample for sample in biases if sample < recording.samples)})
        for first, last in pairwise(cuts):
            bias_mv = biases.get(first, bias_mv)
            column = int(np.searchsorted(self.edges, first, side="right")) - 1
            for start in range(first, last, BLOCK_SAMPLES):
                block, open_before = recording.block(start, min(start + BLOCK_SAMPLES, last)), detector.open_samples
                yield block
                voltage, opened = Voltage.of(bias_mv, detector.open_pa), detector.open_samples - open_before
                self._note(
                    Stretch(column, voltage, len(block.pa), opened, detector.open_pa, detector.noise_pa), block.pa
                )

    def _note(self, stretch: Stretch, pa: np.ndarray) -> None:
        self.stretches.append(stretch)
        self.lowest_pa[stretch.column] = np.fmin(self.lowest_pa[stretch.column], pa.min())
        self.highest_pa[stretch.column] = np.fmax(self.highest_pa[stretch.column], pa.max())
        if abs(stretch.open_pa) > stretch.noise_pa:
            some = pa[:: len(pa) // _POINTS_A_BLOCK + 1]
            counts = count_in_bins(some / stretch.open_pa, FRACTION_EDGES)
            self.all_points[stretch.voltage] = self.all_points.get(stretch.voltage, 0) + counts * (len(pa) / len(some))

    def conclude(self, detector: Detector) -> None:
        """Call once the detector has finished. Open pore that it counted late, while learning, goes to its own time."""
        owed = detector.open_samples - sum(stretch.open_samples for stretch in self.stretches)
        open_pa, noise_pa = detector.open_pa, detector.noise_pa
        for index, stretch in reversed(list(enumerate(self.stretches))):
            opened = max(min(stretch.open_samples + owed, stretch.samples), 0)
            owed += stretch.open_samples - opened
            if math.isfinite(stretch.open_pa):
                open_pa, noise_pa = stretch.open_pa, stretch.noise_pa
            if opened != stretch.open_samples:
                voltage = Voltage.of(stretch.voltage.mv, open_pa)
                self.stretches[index] = Stretch(stretch.column, voltage, stretch.samples, opened, open_pa, noise_pa)

    def open_samples(self) -> Counter[Voltage]:
        totals: Counter[Voltage] = Counter()
        for stretch in self.stretches:
            totals[stretch.voltage] += stretch.open_samples
        return totals

    def series(self, voltage: Voltage) -> "Series":
        columns = len(self.lowest_pa)
        series = Series(np.zeros(columns), np.zeros(columns), np.full(columns, np.nan), np.full(columns, np.nan))
        for stretch in self.stretches:
            if stretch.voltage == voltage:
                series.samples[stretch.column] += stretch.samples
                series.open_samples[stretch.column] += stretch.open_samples
                if stretch.open_samples > 0 and math.isfinite(stretch.open_pa):
                    series.open_pa[stretch.column], series.noise_pa[stretch.column] = stretch.open_pa, stretch.noise_pa
        return series


class Series(NamedTuple):
    """For each column, at one voltage. The current and noise are NaN where the pore was never open."""

    samples: np.ndarray
    open_samples: np.ndarray
    open_pa: np.ndarray
    noise_pa: np.ndarray
