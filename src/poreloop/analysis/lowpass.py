"""A recording seen through a low-pass filter, for files whose bandwidth buries their events in noise."""

import math
from bisect import bisect_right
from dataclasses import replace

import numpy as np
from msgspec.structs import replace as replace_fields

from poreloop.compiled import kernel
from poreloop.errors import PoreloopError
from poreloop.recordings.recording import BLOCK_SAMPLES, Recording
from poreloop.records import Blank, GainChange, Gap, Mark, Samples, Scaling, Source, VoltageChange

MOST_OVERSAMPLING = 100_000  # rate ÷ cutoff
_KEPT_OVERSAMPLING = 20  # rate ÷ cutoff past which samples are left out: they would say nothing new


def low_passed(recording: Recording, cutoff_hz: float) -> Recording:
    """The same recording, still lazy, after a Gaussian filter: it has no delay and no overshoot.

    A file sampled far faster than the cutoff comes at a whole fraction of its rate. Times stay the file's own.
    """
    rate_hz = recording.rate_hz
    if not rate_hz / MOST_OVERSAMPLING <= cutoff_hz <= rate_hz / 5:
        raise PoreloopError(
            f"A low-pass filter for a rate of {rate_hz:g} Hz must be from {rate_hz / MOST_OVERSAMPLING:g} "
            f"to {rate_hz / 5:g} Hz, not {cutoff_hz:g} Hz."
        )
    step = max(1, int(rate_hz / cutoff_hz / _KEPT_OVERSAMPLING))
    sigma = math.sqrt(math.log(2)) / (2 * math.pi) * rate_hz / cutoff_hz
    reach = math.ceil(4 * sigma)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    taps = (taps / taps.sum()).astype(np.float32)
    # Nothing is smeared across a voltage step or a gap, so a transient never leaks into the time before its cause.
    seams = [0, *(mark.sample for mark in recording.marks if isinstance(mark, VoltageChange | Gap)), recording.samples]
    rails = recording.source.scaling.rails_pa

    def thinned(sample: int) -> int:
        return -(-sample // step)

    def read(start: int, stop: int) -> Samples:
        filtered = np.empty(stop - start, np.float32)
        done = start
        while done < stop:
            after = bisect_right(seams, done * step)
            until = min(stop, thinned(seams[after]), done + thinned(BLOCK_SAMPLES))
            first, last = done * step - reach, (until - 1) * step + reach + 1
            low, high = max(first, seams[after - 1]), min(last, seams[after])
            pa = recording.read(low, high)
            if (low, high) != (first, last):
                pa = np.pad(pa, (low - first, last - high), mode="symmetric")
            _convolve(pa, taps, step, *rails, filtered[done - start : until - start])
            done = until
        return filtered

    def moved(mark: Mark) -> Mark:
        if isinstance(mark, VoltageChange):
            return replace_fields(
                mark,
                sample=thinned(mark.sample),
                uncertainty=thinned(mark.uncertainty),
                ramp_samples=thinned(mark.ramp_samples),
            )
        if isinstance(mark, GainChange):
            return GainChange(thinned(mark.sample), _in_pa(mark.scaling))
        if isinstance(mark, Gap):
            return replace_fields(mark, sample=thinned(mark.sample), lost=thinned(mark.lost))
        if isinstance(mark, Blank):
            return Blank(thinned(mark.sample), thinned(mark.sample + mark.samples) - thinned(mark.sample))
        return replace_fields(mark, sample=thinned(mark.sample))

    own_hz = recording.source.filter_hz or math.inf
    filter_hz = 1 / math.hypot(1 / cutoff_hz, 1 / own_hz)
    source = Source(rate_hz / step, "float32", _in_pa(recording.source.scaling), recording.source.bias_mv, filter_hz)
    marks = [moved(mark) for mark in recording.marks]
    return replace(
        recording, source=source, samples=thinned(recording.samples), read_raw=read, marks=marks, journal=None
    )


def _in_pa(scaling: Scaling) -> Scaling:
    return Scaling(rails=scaling.rails_pa if scaling.rails else None)


@kernel(fastmath={"reassoc", "contract"})
def _convolve(pa: np.ndarray, taps: np.ndarray, step: int, low: float, high: float, filtered: np.ndarray) -> None:
    if step == 1:  # few taps: the long loop is the one to run on vectors
        filtered[:] = 0
        for tap in range(len(taps)):
            shifted, weight = pa[tap:], taps[tap]
            for index in range(len(filtered)):
                filtered[index] += weight * shifted[index]
    else:
        for index in range(len(filtered)):
            total, first = np.float32(0), np.uint64(index * step)
            for tap in range(len(taps)):
                total += taps[tap] * pa[first + np.uint64(tap)]
            filtered[index] = total
    centres = pa[len(taps) // 2 :]
    for index in range(len(filtered)):
        centre = centres[np.uint64(index * step)]
        if centre <= low or centre >= high:  # a clipped sample stays one
            filtered[index] = centre
