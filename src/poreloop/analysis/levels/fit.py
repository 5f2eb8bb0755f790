"""The levels inside blockades."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from poreloop.analysis.hum import each_without_hum, without_hum
from poreloop.analysis.levels.kernels import LEVEL, Response, fit_spans
from poreloop.analysis.levels.peaks import PEAK, find_peaks, half_crossing
from poreloop.analysis.levels.response import response_from_noise
from poreloop.analysis.tables.writing import joined_rows
from poreloop.analysis.voltage_parts import VoltageCourse, split_at_changes, voltage_course
from poreloop.engine.detector import ENDS
from poreloop.errors import PoreloopError
from poreloop.recordings.recording import PASS_SAMPLES, Recording
from poreloop.records import Block, Samples

PIECE_SAMPLES = 1 << 17  # a longer event is fitted in pieces, so that memory does not grow with its length
_SKIP_SAMPLES = 1 << 16  # more open pore than this between two events is cheaper to skip than to read
_ONE_LEVEL_NOISE_PA = 1e15  # beside which no step is significant
_NATURAL = ENDS.index("natural")


class Fit(NamedTuple):
    levels: np.ndarray  # LEVEL, at least one for each event; `event` counts from the first of these
    peaks: np.ndarray  # PEAK, one for each, at its capture voltage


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


def warm_up() -> None:
    """Compile the kernels that every fit needs, or load them from the cache."""
    pa, ones = _read_only(np.ones(8, np.float32)), np.ones(1)
    _fit_stretch(pa, 0, 1.0, 1.0, Response(1.0, 1.0))
    find_peaks(pa, 0, np.array([0]), np.array([8]), ones, ones)


def fit_events(
    recording: Recording,
    events: np.ndarray,
    response: Response,
    block: Block | None = None,
    course: VoltageCourse | None = None,
) -> Fit:
    """Take a second look at consecutive events. What lies in `block` is not read again."""
    course = course or voltage_course(recording)
    parts = split_at_changes(events, course, recording.rate_hz) if len(course.samples) > 1 else None
    if parts is None or len(parts.rows) == len(events):
        return _fit_rows(recording, events, response, block)
    rows = parts.rows
    rows["noise_pa"][(parts.volts_per_s != 0) | ~parts.readable] = _ONE_LEVEL_NOISE_PA
    levels, peaks = _fit_rows(recording, rows, response, block)
    part = levels["event"].copy()
    later = np.diff(parts.event, prepend=-1) == 0
    firsts = np.searchsorted(part, np.flatnonzero(later))
    levels["start"][firsts] = parts.starts[later]
    levels["residual"] -= (rows["capacitance_pf"] * parts.volts_per_s / rows["open_pa"])[part]
    levels["residual"][(~parts.readable | ((parts.volts_per_s != 0) & (rows["capacitance_pf"] == 0)))[part]] = np.nan
    levels["event"], levels["at_capture"] = parts.event[part], ~later[part]
    peaks["falls"][np.roll(later, -1)] = np.nan
    return Fit(levels, peaks[~later])


def _fit_rows(recording: Recording, rows: np.ndarray, response: Response, block: Block | None) -> Fit:
    starts, stops, open_pa, noise_pa = (rows[name].copy() for name in ("start", "stop", "open_pa", "noise_pa"))
    signs = np.where((rows["residual"] > 1) == (open_pa > 0), 1.0, -1.0)
    # Only a pulse with open pore on both sides can be corrected for the filter.
    whole = (rows["end"] == _NATURAL) & (noise_pa < _ONE_LEVEL_NOISE_PA)
    long = stops - starts > PIECE_SAMPLES
    apart = (np.diff(starts // PASS_SAMPLES) > 0) | (starts[1:] - stops[:-1] > _SKIP_SAMPLES) | long[1:] | long[:-1]
    margin = round(response.rise) + 3
    found = []
    for first, last in pairwise([0, *(np.flatnonzero(apart) + 1).tolist(), len(rows)]):
        if long[first]:
            levels, peaks = _fit_in_pieces(recording, rows[first], signs[first], response)
            levels["event"] = first
        else:
            offset, group = max(int(starts[first]) - margin, 0), slice(first, last)
            pa = _samples(recording, block, offset, min(int(stops[last - 1]) + margin, recording.samples))
            pa = _read_only(each_without_hum(recording, rows[group], pa, offset, margin))
            spans = starts[group], stops[group], open_pa[group]
            levels = fit_spans(pa, offset, first, *spans, noise_pa[group], whole[group], *response)
            peaks = find_peaks(pa, offset, *spans, signs[group])
        levels["bias_mv"] = rows["bias_mv"][levels["event"]]
        found.append((levels, peaks))
    return Fit(*(map(joined_rows, zip(*found, strict=True)) if len(found) > 1 else found[0]))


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


def _fit_in_pieces(recording: Recording, event: np.void, sign: float, response: Response) -> Fit:
    """Each piece begins well inside a level of the one before, so no seam falls on an edge."""
    start, stop = int(event["start"]), int(event["stop"])
    size = max(PIECE_SAMPLES, round(512 * response.rise))
    found: list[np.ndarray] = []
    pieces = []

    def read(start: int, stop: int) -> Samples:
        return _read_only(without_hum(recording, event, recording.block(start, stop).pa, start))

    while start < stop:
        end = min(start + size, stop)
        pa = read(start, end)
        pieces.append((start, end, sign * float(pa.max() if sign > 0 else pa.min())))
        levels = _fit_stretch(pa, start, event["open_pa"], event["noise_pa"], response)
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
    return Fit(np.concatenate(found, dtype=LEVEL), _peak_of_pieces(read, pieces, sign, event["open_pa"]))


def _peak_of_pieces(
    read: Callable[[int, int], Samples], pieces: list[tuple[int, int, float]], sign: float, open_pa: float
) -> np.ndarray:
    """From each piece's start, stop and greatest current times `sign`."""
    peak_pa = max(greatest for *_, greatest in pieces) - sign * open_pa
    half = sign * open_pa + peak_pa / 2
    past = [piece[:2] for piece in pieces if piece[2] >= half] or [pieces[0][:2]]
    first, last = read(*past[0]), read(*past[-1])
    rises = half_crossing(first, past[0][0], sign, half, 0, len(first), -1)
    falls = half_crossing(last, past[-1][0], sign, half, len(last) - 1, -1, len(last))
    return np.array([(peak_pa, rises, falls)], PEAK)


def _extend_back(level: np.void, earlier: np.void) -> None:
    share = (earlier["stop"] - earlier["start"]) / (level["stop"] - earlier["start"])
    level["start"] = earlier["start"]
    for name in ("residual", "variance"):
        level[name] += share * (earlier[name] - level[name])
