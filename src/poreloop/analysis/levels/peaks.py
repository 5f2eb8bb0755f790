"""An event's peak amplitude, and its width at half of that."""

import numpy as np

from poreloop.compiled import kernel
from poreloop.records import Samples

PEAK = np.dtype([("pa", "f8"), ("rises", "f8"), ("falls", "f8")])
"""How far the furthest sample is from the open current, and where the signal first and last crosses half of that."""

_LANES = 16


def find_peaks(
    pa: Samples, offset: int, starts: np.ndarray, stops: np.ndarray, open_pa: np.ndarray, signs: np.ndarray
) -> np.ndarray:
    """Of each span of a signal whose first sample is `offset`. `signs` is 1 where an event's current is the greater."""
    peaks = np.empty(len(starts), PEAK)
    _find_peaks(pa, offset, starts, stops, open_pa, signs, np.empty(_LANES, np.float32), peaks)
    return peaks


@kernel(_nrt=False)
def _find_peaks(
    pa: Samples,
    offset: int,
    starts: np.ndarray,
    stops: np.ndarray,
    open_pa: np.ndarray,
    signs: np.ndarray,
    lanes: np.ndarray,
    peaks: np.ndarray,
) -> None:
    for span in range(len(starts)):
        first, last, sign = starts[span] - offset, stops[span] - offset, signs[span]
        peak = peaks[span]
        peak["pa"] = _greatest(pa[first:last], np.float32(sign), lanes) - sign * open_pa[span]
        half = sign * open_pa[span] + peak["pa"] / 2
        low = stops[span - 1] - offset if span else 0
        high = starts[span + 1] - offset if span + 1 < len(starts) else len(pa)
        peak["rises"] = half_crossing(pa, offset, sign, half, first, last, min(low, first) - 1)
        peak["falls"] = half_crossing(pa, offset, sign, half, last - 1, first - 1, max(high, last))


@kernel(_nrt=False)
def _greatest(pa: Samples, sign: np.float32, lanes: np.ndarray) -> np.float32:
    """In several lanes: LLVM does not vectorise a running maximum by itself."""
    greatest, whole = np.float32(-np.inf), len(pa) // _LANES * _LANES if len(pa) > 256 else 0
    if whole:
        for lane in range(_LANES):
            lanes[lane] = greatest
        for first in range(0, whole, _LANES):
            for lane in range(_LANES):
                value = sign * pa[np.uint64(first + lane)]
                lanes[lane] = value if value > lanes[lane] else lanes[lane]
        for lane in range(_LANES):
            greatest = max(greatest, lanes[lane])
    for index in range(whole, len(pa)):
        greatest = max(greatest, sign * pa[index])
    return greatest


@kernel(_nrt=False)
def half_crossing(pa: Samples, offset: int, sign: float, half: float, edge: int, far_end: int, outer_end: int) -> float:
    """Where the signal, times `sign`, passes `half` near one edge of an event. Neither end is itself looked at."""
    inward, at = 1 if far_end > edge else -1, edge
    while at + inward != far_end and sign * pa[at] < half:
        at += inward
    # The detector's edge is itself at half of some level, so a crossing outside it is near.
    while at - inward != outer_end and sign * pa[at - inward] >= half and inward * (edge - at) < 2:
        at -= inward
    if at - inward == outer_end or not sign * pa[at - inward] < half <= sign * pa[at]:
        return offset + at + 0.5 - inward / 2
    return offset + at + 0.5 - inward * (sign * pa[at] - half) / (sign * (pa[at] - pa[at - inward]))
