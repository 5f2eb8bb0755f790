"""The levels inside blockades."""

from itertools import pairwise

import numpy as np

from poreloop.analysis.levels.kernels import LEVEL, Response, fit_spans
from poreloop.analysis.levels.response import response_from_noise
from poreloop.engine.detector import ENDS
from poreloop.errors import PoreloopError
from poreloop.recordings.recording import Recording
from poreloop.records import Block, Samples

PIECE_SAMPLES = 1 << 17  # a longer event is fitted in pieces, so that memory does not grow with its length
_GROUP_SAMPLES = 1 << 19  # the events that start in so many are read and fitted in one go
_SKIP_SAMPLES = 1 << 16  # more open pore than this between two events is cheaper to skip than to read


def fit_levels(fraction: np.ndarray, rate_hz: float, noise: float) -> np.ndarray:
    """The levels of one blockade, in order, as rows of `start_s` (from its first sample), `dwell_s` and `residual`.

    `fraction` is current ÷ open current, and `noise` the open pore's rms on that scale.
    """
    fraction = np.asarray(fraction, np.float32)
    if not (np.isfinite(fraction).all() and np.isfinite(noise)):
        raise PoreloopError("Levels cannot be fitted to a signal or a noise that is not finite.")
    levels = np.empty(0, LEVEL)
    if len(fraction):
        levels = _fit_stretch(fraction, 0, 1.0, noise, response_from_noise([fraction[:16384]], noise))
    columns = levels["start"] / rate_hz, (levels["stop"] - levels["start"]) / rate_hz, levels["residual"]
    return np.rec.fromarrays(columns, dtype=[("start_s", float), ("dwell_s", float), ("residual", float)])


def levels_of(recording: Recording, events: np.ndarray, response: Response, block: Block | None = None) -> np.ndarray:
    """The levels of consecutive events, at least one for each. `event` counts from the first of these.

    What lies in `block` is not read again.
    """
    starts, stops, open_pa, noise_pa = (events[name].copy() for name in ("start", "stop", "open_pa", "noise_pa"))
    whole = events["end"] == ENDS.index("natural")
    long = stops - starts > PIECE_SAMPLES
    apart = (np.diff(starts // _GROUP_SAMPLES) > 0) | (starts[1:] - stops[:-1] > _SKIP_SAMPLES) | long[1:] | long[:-1]
    margin = round(response.rise) + 1
    found = []
    for first, last in pairwise([0, *(np.flatnonzero(apart) + 1).tolist(), len(events)]):
        if long[first]:
            levels = _fit_in_pieces(recording, events[first], response)
            levels["event"] = first
        else:
            offset, group = max(int(starts[first]) - margin, 0), slice(first, last)
            pa = _samples(recording, block, offset, min(int(stops[last - 1]) + margin, recording.samples))
            spans = starts[group], stops[group], open_pa[group], noise_pa[group], whole[group]
            levels = fit_spans(_read_only(pa), offset, first, *spans, *response)
        found.append(levels)
    return np.concatenate(found, dtype=LEVEL)


def _samples(recording: Recording, block: Block | None, start: int, stop: int) -> Samples:
    if block and block.start <= start and stop <= block.start + len(block.pa):
        return block.pa[start - block.start : stop - block.start]
    return recording.block(start, stop).pa


def _read_only(pa: Samples) -> Samples:
    """Or the kernel would be compiled once for each kind of array."""
    pa = np.ascontiguousarray(pa).view()
    pa.setflags(write=False)
    return pa


def _fit_stretch(pa: np.ndarray, start: int, open_pa: float, noise_pa: float, response: Response) -> np.ndarray:
    bounds = np.array([start]), np.array([start + len(pa)])
    pore = np.array([open_pa], float), np.array([noise_pa], float)
    return fit_spans(_read_only(pa), start, 0, *bounds, *pore, np.zeros(1, bool), *response)


def _fit_in_pieces(recording: Recording, event: np.void, response: Response) -> np.ndarray:
    """Each piece begins well inside a level of the one before, so no seam falls on an edge."""
    start, stop = int(event["start"]), int(event["stop"])
    size = max(PIECE_SAMPLES, round(512 * response.rise))
    found: list[np.ndarray] = []
    while start < stop:
        end = min(start + size, stop)
        levels = _fit_stretch(recording.read(start, end), start, event["open_pa"], event["noise_pa"], response)
        if end < stop:
            lasting = levels["stop"] - np.maximum(levels["start"], end - size // 16)
            longest = int(lasting.argmax())
            levels = levels[: longest + 1]
            end = levels[-1]["stop"] = int(levels[-1]["stop"] - lasting[longest] / 2)
        if found:
            _extend_back(levels[0], found[-1][-1])
            found[-1] = found[-1][:-1]
        found.append(levels)
        start = end
    return np.concatenate(found, dtype=LEVEL)


def _extend_back(level: np.void, earlier: np.void) -> None:
    share = (earlier["stop"] - earlier["start"]) / (level["stop"] - earlier["start"])
    level["start"] = earlier["start"]
    for name in ("residual", "variance"):
        level[name] += share * (earlier[name] - level[name])
