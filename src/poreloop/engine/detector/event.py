"""The event under way: opening it, summing its current, and closing it into rows."""

import math
from typing import Any, get_args

import numpy as np

from poreloop.engine.detector.bursts import LONGEST_BURST, split_burst
from poreloop.engine.detector.edges import foot_length
from poreloop.engine.detector.frames import Record, bare_kernel, inlined_kernel
from poreloop.engine.detector.hum import HUM_FIELDS
from poreloop.engine.detector.open_level import drift_over, mv_at, open_at, total_depth
from poreloop.engine.detector.tuning import T
from poreloop.records import End, Samples

ENDS: tuple[End, ...] = get_args(End)
NATURAL, EJECTED, CLOG, TRUNCATED, WITHDRAWN = range(len(ENDS))
UNLISTED = -1  # the end of a blockade that gets no row

ROW = np.dtype(
    [
        ("start", "i8"),
        ("stop", "i8"),
        ("open_pa", "f8"),
        ("noise_pa", "f8"),
        ("residual", "f8"),
        ("bias_mv", "f8"),
        ("exit_mv", "f8"),
        ("capacitance_pf", "f8"),
        *HUM_FIELDS,
        ("end", "i1"),
        ("live", "?"),
        ("second_pore", "?"),  # one came or went during it, so part of its current is on another scale
    ]
)

EVENT = np.dtype(
    [
        ("start", "i8"),  # negative for no event
        ("stop", "i8"),
        ("end", "i8"),
        ("live", "i8"),
        ("sure_until", "i8"),
        ("since", "i8"),  # the first sample that the present open level holds for
        ("outside", "i8"),  # samples of open pore before it
        ("sign", "f8"),
        ("open_pa", "f8"),
        ("left_open", "f8"),  # the size of the open level as the event seemed to end
        ("noise_pa", "f8"),
        ("bias_mv", "f8"),
        ("total", "f8"),  # of the current's size from `summed_from` to `summed_to`
        ("summed_from", "i8"),
        ("summed_to", "i8"),
        ("carried", "i8"),  # 1 once it has outlasted its capture voltage; `total` is then the mean
        ("depth", "f8"),  # lately
        ("first_depth", "f8"),
        ("deepest", "f8"),  # sample
        ("shallowest", "f8"),  # frame since the last review
        ("scale", "i8"),
        ("edge_samples", "i8"),
        ("roughness", "f8"),  # variance within a frame; kept from event to event
        ("last_roughness", "f8"),
        ("plateau", "f8"),  # depth at the last change of level
        ("toggles", "i8"),
        ("toggled_at", "i8"),
        ("clogged", "i8"),
        ("second_pore", "i8"),
    ],
    align=True,
)

# The rows that wait to be collected, and what the events so far were like.
FOUND = np.dtype(
    [
        ("rows", "i8"),
        ("dips", "i8"),  # among them, that may be resets
        ("last_stop", "i8"),
        ("burst_share", "f8"),  # of the latest faint events
        ("burst_depth", "f8"),
        ("count", "i8"),
        ("log_samples", "f8"),
        ("residual", "f8"),
        ("residual_variance", "f8"),
    ],
    align=True,
)
USUAL_EVENTS = 32  # the memory of those means


@inlined_kernel
def may_be_a_reset(residual: Any, seconds: Any) -> Any:
    """Whether an event is brief and deep enough. Its Python function takes arrays too."""
    return residual < T.reset_residual - seconds / T.reset_s


@inlined_kernel
def loudness(e: Record, p: Record) -> float:
    """The variance of a blockade's noise ÷ the open pore's."""
    return max(1.0, e.roughness / p.roughness)


@bare_kernel
def negligible_depth(e: Record, p: Record, sample: int) -> float:
    """What is left of the event's edge, or drift, and no level of it."""
    return min(T.negligible_of_depth * e.deepest, drift_over(p, sample - e.start))


@bare_kernel
def sum_to(e: Record, p: Record, ring: Samples, sample: int) -> None:
    """Make the event's total run up to `sample`, be that ahead or behind."""
    if not e.carried:
        depths = total_depth(p, ring, e.summed_to, sample, 1.0) - total_depth(p, ring, sample, e.summed_to, 1.0)
        e.total += (sample - e.summed_to) * p.open - depths
        e.summed_to = sample


@bare_kernel
def open_event(e: Record, p: Record, start: int, depth: float, sign: float) -> None:
    e.end, e.live, e.sign, e.outside = NATURAL, 0, sign, 0
    e.start = e.since = e.summed_from = e.summed_to = e.toggled_at = start
    e.sure_until, e.carried = start + 1, 0
    # A molecule outlasts a pulse's tail, and would look too deep beside the current at which it came in.
    in_tail = start - p.unsure_since < p.memory and 0 < p.open - p.before_pulse < min(T.guess_doubt * p.open, depth / 2)
    e.open_pa = np.float32(p.polarity * (p.before_pulse if in_tail else max(open_at(p, start), 1e-3 * p.noise[0])))
    e.noise_pa, e.bias_mv = p.noise[0], mv_at(p, start)
    e.depth = e.first_depth = e.plateau = e.shallowest = e.deepest = depth
    e.roughness += (p.roughness - e.roughness) / 8
    e.total, e.toggles, e.scale, e.edge_samples, e.clogged, e.second_pore = 0.0, 0, 0, 0, 0, 0


@bare_kernel
def mean_size(e: Record, p: Record) -> float:
    """Of the event's current at its capture voltage."""
    if e.carried:
        return e.total
    size = e.total / (e.summed_to - e.summed_from) if e.summed_to > e.summed_from else p.open - e.sign * e.depth
    if p.ramp_mv:
        middle_pa = max(open_at(p, (e.summed_from + e.summed_to) // 2), p.noise[0])
        return abs(e.open_pa) * (1 - (p.open - size) / middle_pa)
    return size


@bare_kernel
def _add_row(found: Record, rows: np.ndarray, e: Record, p: Record, start: int, stop: int, size: float) -> None:
    row = rows[found.rows]
    row.start, row.stop, row.end, row.live, row.second_pore = start, stop, e.end, e.live > 0, e.second_pore > 0
    row.open_pa, row.noise_pa, row.residual = e.open_pa, e.noise_pa, size / abs(e.open_pa)
    row.bias_mv, row.exit_mv, row.capacitance_pf = e.bias_mv, mv_at(p, stop), p.capacitance_pf
    found.rows += 1
    found.last_stop = stop
    if may_be_a_reset(row.residual, (stop - start) / p.second):
        found.dips += 1
    elif e.end <= EJECTED:
        found.count += 1
        gain, off = 1 / min(found.count, USUAL_EVENTS), row.residual - found.residual
        found.log_samples += gain * (math.log(stop - start) - found.log_samples)
        found.residual += gain * off
        found.residual_variance = (1 - gain) * (found.residual_variance + gain * off * off)


@bare_kernel
def withdraw(found: Record, rows: np.ndarray, e: Record, p: Record) -> None:
    """End the capture, if the event is one. The event itself goes on."""
    if e.live:
        end, e.end = e.end, WITHDRAWN
        _add_row(found, rows, e, p, e.start, e.sure_until, mean_size(e, p))
        e.end, e.live = end, 0


@inlined_kernel
def _is_too_slight(e: Record, p: Record) -> bool:
    """Whether an event, now that all of it is seen, may be the open level's own wander or a blip of interference."""
    samples, depth = e.stop - e.start, abs(abs(e.open_pa) - mean_size(e, p))
    if samples <= min(4, T.blip_s * p.second) and depth * math.sqrt(samples) < T.blip_sd * e.noise_pa:
        return True
    return depth < p.least_depth and e.deepest < max(2 * p.least_depth, T.clear_sd * e.noise_pa)


@bare_kernel
def _trim_feet(found: Record, rows: np.ndarray, e: Record, p: Record, ring: Samples, seen: int) -> None:
    longest, lead = int(T.foot_s * p.second), 0
    if e.depth < (1 - T.foot_of_peak) * e.deepest:  # a wide mean takes in some of the pulse
        foot = foot_length(p, ring, e.stop, -1.0, min(e.stop - e.start, 2 * longest), seen - e.stop, e.sign)
        e.stop = max(e.stop - foot, e.sure_until)
        sum_to(e, p, ring, e.stop)
    if e.first_depth < T.foot_of_peak * e.deepest:
        lead = foot_length(p, ring, e.start, 1.0, min(e.stop - e.start, 2 * longest), e.outside, e.sign)
    if lead:
        withdraw(found, rows, e, p)
        e.total -= lead * p.open - total_depth(p, ring, e.start, e.start + lead, 1.0)
        e.start = e.summed_from = e.start + lead


@bare_kernel
def _add_burst(
    found: Record, rows: np.ndarray, e: Record, p: Record, ring: Samples, free_to: int, blocked: np.ndarray
) -> bool:
    """Write a row for each piece, if the event is a burst. Among many bursts, its faint outer pieces are sought too."""
    if e.deepest > T.burst_most_sd * p.noise[0]:  # for speed
        return False
    usual = found.burst_depth if found.burst_share > T.bursts_usual else 0.0
    margin = T.burst_margin if usual else 0
    start = max(e.start - min(margin, e.outside), min(found.last_stop + 1, e.start))
    stop = max(e.stop, min(e.stop + margin, free_to))
    depth = split_burst(p, ring, start, stop, e.sign, usual, blocked)
    found.burst_share += ((depth > 0) - found.burst_share) / 8
    if not depth:
        return False
    found.burst_depth = depth
    withdraw(found, rows, e, p)
    first = start - 1  # of a piece; none while it lies before the start
    for sample in range(start, stop + 1):
        if sample < stop and blocked[sample - start]:
            first = sample if first < start else first
        elif first >= start:
            size = abs(e.open_pa) - total_depth(p, ring, first, sample, 1.0) / (sample - first)
            _add_row(found, rows, e, p, first, sample, size)
            first = start - 1
    return True


@bare_kernel
def close_event(
    found: Record, rows: np.ndarray, e: Record, p: Record, ring: Samples, seen: int, free_to: int, scratch: np.ndarray
) -> None:
    """Write the rows of an event whose `stop` and `end` are set. The signal is known up to `seen`.

    No other event begins before `free_to`, which is negative if the event must not be split.
    """
    sum_to(e, p, ring, e.stop)
    chosen = max(p.threshold_pa, p.threshold_sd) > 0
    at_hand = seen - e.start < min(len(ring) // 2, LONGEST_BURST - 2 * T.burst_margin)
    shaped = at_hand and not (chosen or e.carried)
    if e.end == UNLISTED or (not chosen and _is_too_slight(e, p)):
        withdraw(found, rows, e, p)
    elif not (shaped and free_to >= 0 and _add_burst(found, rows, e, p, ring, free_to, scratch)):
        if shaped:
            _trim_feet(found, rows, e, p, ring, seen)
        _add_row(found, rows, e, p, e.start, e.stop, mean_size(e, p))
    e.start, e.live = -1, 0
