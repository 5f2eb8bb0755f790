"""What the pore was doing over time, noted from the detector as it goes through a recording."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from poreloop.analysis.captures import UNKNOWN_MV, HeldVoltages, held_voltages
from poreloop.dsp.histogram import count_in_bins
from poreloop.engine.detector import Detector
from poreloop.recordings.recording import Recording
from poreloop.records import Block

COLUMNS = 1200
FRACTION_EDGES = np.linspace(-0.5, 2.5, 1501)
_MOST_POINTS = 1 << 21  # enough for the all-points histogram, whose scale ends at one in a million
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
        self._recording, self._every = recording, recording.samples // _MOST_POINTS + 1

    def watch(self, detector: Detector) -> Iterator[Block]:
        """Yield the recording's blocks. The caller feeds each to the detector before it asks for the next."""
        recording = self._recording
        samples, mv, _ = held_voltages(
            recording.source.bias_mv, (mark for mark in recording.marks if not getattr(mark, "pulse", False))
        )
        changed = np.append(True, mv[1:] != mv[:-1]) & (samples < recording.samples)
        biases, bias_mv = dict(zip(samples[changed].tolist(), mv[changed].tolist(), strict=True)), math.nan
        bounds = np.union1d(self.edges, [*biases]).astype(np.int64)
        for block in recording.blocks():
            stop = block.start + len(block.pa)
            inside = bounds[np.searchsorted(bounds, block.start, "right") : np.searchsorted(bounds, stop)]
            firsts = np.append(block.start, inside)
            columns = np.searchsorted(self.edges, firsts, side="right") - 1
            marks, taken, stretches = block.marks, 0, []
            for (first, last), column in zip(pairwise([*firsts.tolist(), stop]), columns.tolist(), strict=True):
                bias_mv, open_before = biases.get(first, bias_mv), detector.open_samples
                until = bisect_left(marks, last, taken, key=attrgetter("sample"))
                span = slice(first - block.start, last - block.start)
                yield Block(first, block.raw[span], block.pa[span], marks[taken:until])
                was_open, taken = detector.open_samples > open_before, until
                has_pore = was_open or detector.pore not in ("absent", "railed")
                stretch = Stretch(first, last, column, bias_mv, was_open, has_pore, detector.open_pa, detector.noise_pa)
                stretches.append(_signed(stretch))
            np.fmin.at(self.lowest_pa, columns, np.minimum.reduceat(block.pa, firsts - block.start))
            np.fmax.at(self.highest_pa, columns, np.maximum.reduceat(block.pa, firsts - block.start))
            self._count_points(stretches, block)
            self.stretches += stretches

    def _count_points(self, stretches: list[Stretch], block: Block) -> None:
        ends = np.array([0, *(each.stop - block.start for each in stretches)])
        taken = np.diff(np.ceil(ends / self._every)).astype(int)
        for mv in {each.mv for each in stretches if not math.isnan(each.mv)}:
            open_pa = [each.open_pa if each.mv == mv and abs(each.open_pa) > each.noise_pa else 0 for each in stretches]
            opened = np.repeat(np.array(open_pa, np.float32), taken)
            if (known := opened != 0).any():
                counts = count_in_bins(block.pa[:: self._every][known] / opened[known], FRACTION_EDGES)
                self.all_points[mv] = self.all_points.get(mv, 0) + counts * self._every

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
