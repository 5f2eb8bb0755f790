"""The recent signal, less what does not flow through the pore: hum, and the known course of a ramp or a tail."""

import math

import numpy as np

from poreloop.engine.detector.frames import FRAME, REACH, Record, bare_kernel, entry_kernel, fields_of, pa_at, place
from poreloop.engine.detector.tuning import T
from poreloop.records import Samples, Scaling, Source

HUM_POINTS = 2048  # in the table of one cycle
PHASE_BITS = 40  # of a cycle. Whole numbers give the same phase for any blocks

_LONGEST_RING = 1 << 24
_LARGEST_PA = 1e15  # stands in for unknown rails, and keeps squares finite

TRACE = np.dtype(
    [
        ("position", "i8"),  # samples taken so far
        ("clipped", "i8"),
        ("low_rail", "f4"),
        ("high_rail", "f4"),
        ("line_from", "i8"),
        ("line_pa", "f8"),  # taken off at `line_from`
        ("line_slope", "f8"),  # and so much more with each sample
        ("hum_from", "i8"),
        ("hum_phase", "i8"),
        ("hum_step", "i8"),  # 0 for no hum
        ("hum_pa", "f4", HUM_POINTS),
    ],
    align=True,
)
_Fields = fields_of(TRACE)


@bare_kernel
def _repeat_first_frame(ring: Samples) -> None:
    for index in range(FRAME):
        ring[len(ring) - FRAME + index] = ring[index]


@bare_kernel
def _take_off_hum(t: Record, pa: Samples, first: int) -> None:
    phase, step, table = t.hum_phase + (first - t.hum_from) * t.hum_step, t.hum_step, t.hum_pa
    low, high = t.low_rail, t.high_rail
    for index in range(len(pa)):
        hum = table[np.uint64(((phase + index * step) * HUM_POINTS >> PHASE_BITS) & (HUM_POINTS - 1))]
        pa[index] -= hum if (pa[index] > low) & (pa[index] < high) else np.float32(0)


@bare_kernel
def take(t: Record, ring: Samples, pa: Samples) -> None:
    """Copy samples that do not wrap into the ring. Clipped ones, and those that are no number, are put at a rail."""
    at = place(ring, t.position)
    low, high, clipped = t.low_rail, t.high_rail, np.int32(0)
    into = ring[at : at + len(pa)]
    for index in range(len(pa)):
        value = pa[index] if pa[index] < high else high
        value = value if value > low else low
        clipped = np.int32(clipped + np.int32((value == low) | (value == high)))
        into[index] = value
    if t.hum_step:
        _take_off_hum(t, into, t.position)
    if t.line_slope:
        for index in range(len(pa)):
            if low < into[index] < high:
                into[index] -= t.line_pa + t.line_slope * (t.position + index - t.line_from)
    if at < FRAME:
        _repeat_first_frame(ring)
    t.position += len(pa)
    t.clipped += clipped


@entry_kernel
def _take_hum_off_past(traces: np.ndarray, ring: Samples, first: int, stop: int) -> None:
    while first < stop:
        at = place(ring, first)
        count = min(stop - first, len(ring) - FRAME - at)
        _take_off_hum(traces[0], ring[at : at + count], first)
        first += count
    _repeat_first_frame(ring)


@entry_kernel
def _span(ring: Samples, first: int, stop: int) -> tuple[float, float, float]:
    total, least, most = 0.0, math.inf, -math.inf
    for sample in range(first, stop):
        pa = float(pa_at(ring, sample))
        total, least, most = total + pa, min(least, pa), max(most, pa)
    return total / (stop - first), least, most


class Trace:
    def __init__(self, source: Source) -> None:
        self.rate_hz = source.rate_hz
        length = min(1 << (self.samples(T.history_s, 1 << 16) - 1).bit_length(), _LONGEST_RING)
        self.kept = length - 4 * REACH  # how far back a replay may begin
        self.ring = np.zeros(length + FRAME, np.float32)
        self.record = np.zeros(1, TRACE)
        self.state: Record = _Fields.from_buffer(self.record.data)
        self.set_scaling(source.scaling)

    def samples(self, seconds: float, least: int) -> int:
        return max(round(seconds * self.rate_hz), least)

    def set_scaling(self, scaling: Scaling) -> None:
        self.scaling = scaling
        self.rails_pa = np.clip(scaling.rails_pa, -_LARGEST_PA, _LARGEST_PA).astype(np.float32).tolist()
        self.state.low_rail, self.state.high_rail = self.rails_pa

    def set_line(self, at: int, pa: float, slope: float) -> None:
        """Take a straight line off the samples to come."""
        self.state.line_from, self.state.line_pa, self.state.line_slope = at, pa, slope

    def set_hum(self, at: int, phase: float, cycles_per_sample: float, cycle_pa: np.ndarray | float) -> None:
        """Take a periodic current off the samples to come. `phase` is in cycles, at the sample `at`."""
        t, whole = self.state, 1 << PHASE_BITS
        t.hum_from, t.hum_phase, t.hum_step = at, round(phase % 1 * whole), round(cycles_per_sample * whole)
        self.record["hum_pa"] = cycle_pa

    def take_hum_off_past(self, start: int, stop: int) -> None:
        _take_hum_off_past(self.record, self.ring, start, stop)

    def span(self, start: int, stop: int) -> tuple[float, float, float]:
        """The mean, least and greatest sample."""
        return _span(self.ring, start, stop)

    def roughness(self, start: int, stop: int) -> float:
        """The usual variance within a frame. It tells the gain, whatever is in the pore."""
        frames = self.read(stop - (stop - start) // FRAME * FRAME, stop).reshape(-1, FRAME)
        return float(np.sort(frames.var(axis=1))[(len(frames) - 1) // 2])

    def is_at_rail(self, least_pa: float, most_pa: float) -> bool:
        return not self.rails_pa[0] < least_pa <= most_pa < self.rails_pa[1]

    def is_stuck_at_rail(self, samples: int) -> bool:
        """Whether so many of the last samples were all at one rail."""
        t = self.state
        if t.clipped < samples or not self.is_at_rail(*self.span(t.position - 1, t.position)[1:]):  # for speed
            return False
        _, least, most = self.span(t.position - samples, t.position)
        return least == most

    def recent(self, samples: int) -> Samples:
        """The last so many samples, or fewer at the start, with a ramp's course put back."""
        t = self.state
        pa = self.read(max(0, t.position - samples), t.position)
        return pa + np.float32(t.line_pa + t.line_slope * (t.position - t.line_from)) if t.line_slope else pa

    def read(self, start: int, stop: int) -> Samples:
        length = len(self.ring) - FRAME
        first = start % length
        if (over := first + stop - start - length) <= 0:
            return self.ring[first : first + stop - start]
        return np.concatenate([self.ring[first:length], self.ring[:over]])

    def overwrite(self, start: int, pa: Samples) -> None:
        length = len(self.ring) - FRAME
        first = start % length
        fits = min(len(pa), length - first)
        self.ring[first : first + fits], self.ring[: len(pa) - fits] = pa[:fits], pa[fits:]
        self.ring[length:] = self.ring[:FRAME]
