"""The finite-state automaton on the distance from the predicted open level: open, entering, blocked.

It reads only the ring of recent samples, a frame at a time, and each step depends on the samples up to that frame's
end alone. So its output cannot depend on how the signal came in, and a replay is just a cursor set back.
Whatever is rare (a transient, a new level, a long blockade) it hands back to its caller.
"""

import math

import numpy as np

from poreloop.compiled import detachable
from poreloop.engine.detector.edges import find_edge, find_return, strongest
from poreloop.engine.detector.event import (
    EVENT,
    FOUND,
    NATURAL,
    close_event,
    loudness,
    mean_size,
    negligible_depth,
    open_event,
    sum_to,
    withdraw,
)
from poreloop.engine.detector.frames import (
    CHUNK,
    FRAME,
    NEVER,
    REACH,
    Record,
    bare_kernel,
    entry_kernel,
    frame_stats,
    inlined_kernel,
    is_within,
    place,
)
from poreloop.engine.detector.open_level import (
    FIRST_MEASUREMENTS,
    FRAME_SCALE,
    MEASURE_EVERY,
    MID_SCALE,
    RESOLUTION,
    SLOW_SCALE,
    WIDTHS,
    depth_at,
    follow,
    follow_gain,
    frame_depths,
    is_driven,
    is_steady,
    measure_noise,
    measured_every,
    noise_over,
    open_at,
    possible_sizes,
    reopen,
    slack,
    threshold,
    total_depth,
)
from poreloop.engine.detector.trace import take
from poreloop.engine.detector.tuning import T
from poreloop.records import Samples

WAITING, OPEN, ENTERING, BLOCKED = range(4)  # modes
DONE, ROWS, FULL, REVIEW, EXCURSION, RISE, OVERSHOOT = range(7)  # why `scan` returned
_OVER = -1  # an event has stayed over for long enough
CARRIED = -2  # as `cut_end`: the event goes on at another voltage
ROWS_AT_ONCE = 1024

# A window of residuals that a caller waits for.
WINDOW = np.dtype([("low", "f8"), ("high", "f8"), ("samples", "i8"), ("since", "i8"), ("met_at", "i8")], align=True)

AUTOMATON = np.dtype(
    [
        ("lookback", "i8"),
        ("hold", "i8"),  # samples for which an event that seems over may yet go on
        ("merge_gap", "i8"),
        ("least_live", "i8"),  # samples, and
        ("least_live_share", "f8"),  # depth, under which an event is no capture
        ("first_review", "i8"),  # the age at which an event is first reviewed
        ("mode", "i8"),
        ("cursor", "i8"),  # the next frame's first sample
        ("horizon", "i8"),  # the farthest ever looked; behind it is a replay
        ("review_at", "i8"),
        ("cut_at", "i8"),  # an event that reaches this sample ends there, with `cut_end`
        ("cut_end", "i8"),
        ("open_from", "i8"),  # the end of the last event's edge
        ("open_samples", "i8"),
        ("counted_to", "i8"),
        ("usual_gap", "f8"),
        ("mid", "f8"),  # exponential means of the depth
        ("slow", "f8"),
        ("high_from", "i8"),  # since when the current has stood on the other side of the open level
        ("high_ignored_until", "i8"),
        ("next_sign", "f8"),  # if ENTERING, the direction of the event that may be starting
        ("entered", "i8"),  # and how far it has been looked at
        ("crossing", "i8"),  # the first impossible sample of an excursion
        ("foot", "i8"),  # and where the edge to it began
        ("event", EVENT),
        ("found", FOUND),
        ("window", WINDOW),
    ],
    align=True,
)

Gates = tuple[float, float, float, float]


@inlined_kernel
def _note_residual(a: Record, residual: float, stop: int) -> None:
    """The residual was this up to `stop`."""
    window = a.window
    if not window.low <= residual <= window.high:
        window.since = max(window.since, stop)
    elif window.met_at < 0 and stop - window.since >= window.samples:
        window.met_at = window.since + window.samples


# Currents that no molecule can give, and that therefore tell of a change of voltage.


@inlined_kernel
def _reversed_mean(p: Record) -> float:
    """The mean size of a frame below which the current has reversed, though noise hides that in single samples."""
    return -max(min(2 * p.lowest, T.mirrored_share) * p.open, T.clear_sd * p.noise[FRAME_SCALE])


@bare_kernel
def _is_excursion(a: Record, p: Record, ring: Samples, first: int) -> bool:
    """If a frame holds one, leave its first impossible sample in `crossing`, and the start of its edge in `foot`."""
    least, most, mean, _ = frame_stats(ring, first, 0.0, p.polarity)
    low, high = possible_sizes(p, loudness(a.event, p))
    if low < least and most < high and mean >= _reversed_mean(p):
        return False
    crossing, sign = first, 1.0
    for sample in range(first + FRAME - 1, first - 1, -1):
        size = p.open - depth_at(p, ring, sample, 1.0)
        if not max(low, _reversed_mean(p)) < size < high:
            crossing, sign = sample, 1.0 if size < p.open else -1.0
    foot = crossing
    top = reached = depth_at(p, ring, crossing, sign)
    stride = max(T.edge_stride_sd * p.noise[0] * math.sqrt(loudness(a.event, p)), T.edge_stride_share * p.open)
    earliest = max(a.event.since, a.open_from)
    for sample in range(crossing - 1, max(earliest, crossing - REACH) - 1, -1):
        depth = depth_at(p, ring, sample, sign)
        if depth < reached - stride:
            foot, reached = sample, depth
        elif foot - sample > max(3, crossing - foot) and top - reached > T.tail_allowance * p.lowest * p.open:
            break
    a.crossing, a.foot = crossing, min(foot + 1, crossing)
    return True


# Open.


@inlined_kernel
def _open_frame(p: Record, ring: Samples, first: int, level: float) -> tuple[float, float, float]:
    # Summed around zero, the frame need not wait for the level that the one before it leaves.
    least, most, mean, _ = frame_stats(ring, first, 0.0, -p.polarity)
    return level + least, level + most, level + mean


@inlined_kernel
def _smooth(mid: float, slow: float, mean: float) -> tuple[float, float]:
    return 0.5 * mid + 0.5 * mean, 0.875 * slow + 0.125 * mean


@inlined_kernel
def _gates(p: Record) -> Gates:
    """How far a sample, a frame and the two longer means may stray with no closer look."""
    sample = min(T.sample_gate * p.limit[0], T.clear_sd * p.noise[0])
    frame = min(T.frame_gate * p.limit[FRAME_SCALE], T.stray_sd * p.noise[FRAME_SCALE])
    return sample, frame, T.stray_sd * p.noise[MID_SCALE], T.stray_sd * p.noise[SLOW_SCALE]


@inlined_kernel
def _is_doubtful(gates: Gates, least: float, most: float, mean: float, mid: float, slow: float) -> bool:
    return (max(most, -least) > gates[0]) | (abs(mean) > gates[1]) | (abs(mid) > gates[2]) | (abs(slow) > gates[3])


@inlined_kernel
def _count_open(a: Record, p: Record, stop: int) -> None:
    """The pore was open from the cursor to `stop`."""
    p.frames += (stop - a.cursor) // FRAME
    a.open_samples += max(0, stop - max(a.cursor, a.counted_to))
    a.cursor, a.counted_to, a.high_from = stop, max(a.counted_to, stop), NEVER
    a.horizon = max(a.horizon, stop)


@inlined_kernel
def _pass_quiet(a: Record, p: Record, ring: Samples, position: int, gain: float) -> None:
    """Most of the work is here: the plainest case of `_watch_open`, in registers, up to the next frame to measure."""
    first, level, mid, slow, gates = a.cursor, p.open, a.mid, a.slow, _gates(p)
    stop = min(position - FRAME + 1, first + FRAME * (-p.frames & (MEASURE_EVERY - 1)))
    # Samples are held to a band that lies inside their gate wherever the level can get to meanwhile.
    reach = gates[0] - MEASURE_EVERY * gain * gates[1] - RESOLUTION / 10 * level
    low_pa, high_pa = np.float32(p.polarity * level - reach), np.float32(p.polarity * level + reach)
    while first < stop and is_within(ring, first, low_pa, high_pa):
        mean = _open_frame(p, ring, first, level)[2]
        next_mid, next_slow = _smooth(mid, slow, mean)
        if _is_doubtful(gates, 0.0, 0.0, mean, next_mid, next_slow):
            break
        first, level, mid, slow = first + FRAME, level - mean * gain, next_mid, next_slow
    if first > a.cursor:  # for speed
        p.open, a.mid, a.slow = level, mid, slow
        _count_open(a, p, first)


@inlined_kernel
def _last_edge(a: Record, p: Record) -> float:
    """The depth that may still be the fading edge of the event before."""
    return T.fading_edge * negligible_depth(a.event, p, a.event.stop) if a.event.start >= 0 else 0.0


@bare_kernel
def _stands_out(a: Record, p: Record, ring: Samples, least: float, most: float, mean: float, slow: float) -> bool:
    """Whether an event begins in the frame at the cursor, whose depths as a blockade these are."""
    a.next_sign = sign = float(p.direction) if p.direction else 1.0 if most > -least else -1.0
    first, deepest, fading = a.cursor, most if sign > 0 else -least, _last_edge(a, p)
    if not is_driven(p, first):
        return False
    if sign * slow > max(threshold(p, SLOW_SCALE, first), fading):
        return True
    if deepest < p.least_depth:  # for speed
        return False
    if deepest < T.sample_gate * p.limit[0] and sign * mean < T.frame_gate * p.limit[FRAME_SCALE]:  # for speed
        return False
    return strongest(p, ring, a.open_from, first, first + FRAME, sign, fading)[0] >= 0


@inlined_kernel
def _has_faded(a: Record, p: Record) -> bool:
    """Whether the last event has been over for its hold, and no foot of it is left to pass for another."""
    e, waited, hold = a.event, a.cursor - a.open_from, a.hold
    if e.depth > T.very_clear_sd * p.noise[0]:
        hold = max(hold // T.hold_factor, 2 * FRAME)
    elif e.depth < T.stray_sd * p.noise[0]:
        hold *= T.hold_factor
    left = e.sign * a.mid > T.foot_of_mid * p.limit[MID_SCALE] or e.sign * a.slow > T.foot_of_slow * p.limit[SLOW_SCALE]
    may_be_a_foot = left and waited < (T.unsure_memories * p.memory if is_steady(p, a.cursor) else a.hold)
    return waited >= hold + a.merge_gap and not may_be_a_foot


@bare_kernel
def _watch_open(a: Record, p: Record, ring: Samples, position: int) -> int:
    """Pass over frames of open pore, following its level, until one needs more than that or the samples run out."""
    while a.cursor + FRAME <= position:
        if a.event.start >= 0 and a.high_from == NEVER and _has_faded(a, p):
            return _OVER
        steady, gain = is_steady(p, a.cursor), follow_gain(p, a.cursor)
        if steady and a.event.start < 0 and p.measurements >= FIRST_MEASUREMENTS:  # for speed
            _pass_quiet(a, p, ring, position, gain)
            if a.cursor + FRAME > position:
                break
        first = a.cursor
        a.horizon = max(a.horizon, first + FRAME)
        least, most, mean = _open_frame(p, ring, first, p.open)
        mid, slow = _smooth(a.mid, a.slow, mean)
        if _is_doubtful(_gates(p), least, most, mean, mid, slow):
            if _is_excursion(a, p, ring, first):
                return EXCURSION
            if _stands_out(a, p, ring, least, most, mean, slow):
                a.mode, a.entered, a.mid, a.slow = ENTERING, first + FRAME, mid, slow
                return DONE
            stray = T.stray_sd * p.noise[FRAME_SCALE]
            high = max(stray, p.least_depth if steady else (T.rise_unsure_share + p.doubt) * p.open)
            if -p.direction * mean > high and not (p.fixed or p.ramp_mv):
                a.high_from, a.cursor = min(a.high_from, first), first + FRAME
                if a.cursor - a.high_from > 2 * max(T.hold_s * p.second, 2 * FRAME) and first >= a.high_ignored_until:
                    return RISE
                if a.event.start >= 0 and 0 <= a.cursor - a.high_from - a.hold // 2 < FRAME:
                    return OVERSHOOT
                continue
            if steady:
                most_followed = T.followed_of_stray * stray + T.followed_of_least * p.least_depth
                mean = max(-most_followed, min(mean, most_followed))
        # While the level is followed faster than these means, they would tell of where it was.
        a.mid, a.slow = (mid, slow) if gain < 1 / 8 else (0.0, 0.0)
        if p.frames & (measured_every(p) - 1) == 0:
            measure_noise(p, ring, first, mid, slow)
        follow(p, mean, gain)
        _count_open(a, p, first + FRAME)
    return DONE


# Entering.


@inlined_kernel
def _is_cut(a: Record) -> bool:
    return a.event.stop >= a.cut_at - WIDTHS[a.event.scale] // 2


@detachable
@bare_kernel
def _close(a: Record, p: Record, ring: Samples, rows: np.ndarray, scratch: np.ndarray, free_to: int) -> None:
    e = a.event
    if _is_cut(a):
        e.stop = max(a.cut_at, e.sure_until)
        if a.cut_end == CARRIED:
            return
        if e.end == NATURAL:
            e.end = a.cut_end
    close_event(
        a.found, rows, e, p, ring, max(e.stop, min(a.cursor, a.cut_at)), -1 if a.merge_gap else free_to, scratch
    )
    a.open_from = max(a.open_from, min(a.found.last_stop, free_to))


@bare_kernel
def _goes_on(a: Record, p: Record, ring: Samples, start: int, inside: int, depth: float) -> bool:
    """Whether what lay between the last event and this one was noise or a shallow level, and not the open pore."""
    e = a.event
    gap = start - a.open_from + WIDTHS[e.scale] // 2
    if start <= a.open_from or start - e.stop < a.merge_gap:
        return True
    if min(depth, e.depth) < T.resolved_gap_sd * math.sqrt(loudness(e, p)) * noise_over(p, gap):
        return True
    if depth < T.fading_edge * T.negligible_of_depth * e.deepest:  # on a foot, noise alone reaches the open level
        return True
    flat = max(1, start - min(inside - start + 1, gap // 2) - a.open_from)
    least = max(p.least_depth, _last_edge(a, p))
    if gap < T.unlikely_gap * a.usual_gap:
        needed = max(T.soon_gap_sd * noise_over(p, flat), (1 - T.return_of_depth) * least)
    else:
        needed = max(T.later_gap_sd * noise_over(p, flat), least)
    return total_depth(p, ring, a.open_from, a.open_from + flat, e.sign) > (needed + slack(p, start)) * flat


@bare_kernel
def _show(a: Record, p: Record, seen: int) -> None:
    """Make the event a capture, unless this is a replay, its start is too long ago, or it may be no molecule."""
    e = a.event
    if e.end == NATURAL and seen >= a.horizon and seen + FRAME - e.start <= a.lookback:
        may_be_return = abs(p.open - e.depth - p.former) < T.same_level_share * p.former + T.return_sd * p.noise[0]
        if a.cursor - e.start >= a.least_live and e.depth >= a.least_live_share * p.open:
            e.live = not (p.former and may_be_return)


@bare_kernel
def _enter(a: Record, p: Record, ring: Samples, rows: np.ndarray, scratch: np.ndarray) -> int:
    """Look one frame further, and open an event if its first edge is now whole."""
    e = a.event
    a.horizon = max(a.horizon, a.entered + FRAME)
    if _is_excursion(a, p, ring, a.entered):
        return EXCURSION
    a.entered += FRAME
    sign, last = a.next_sign, a.entered - 1
    scale, crossing = strongest(p, ring, a.open_from, a.cursor, a.cursor + 2 * FRAME, sign, _last_edge(a, p))
    if scale < 0:
        crossing = a.cursor + FRAME - 1
        scale = MID_SCALE if sign * a.mid > threshold(p, MID_SCALE, a.cursor) else SLOW_SCALE
    outer = max(a.open_from, crossing - REACH)
    start, inside, depth, levelled = find_edge(p, ring, outer, crossing, last + (last == outer), scale, sign, 1e-30)
    if not levelled and last - crossing < REACH:
        return DONE
    if start >= a.cut_at:
        a.mode, a.cursor = OPEN, a.cursor + FRAME
        return DONE
    inside = max(inside, start)
    if e.start >= 0 and not (_is_cut(a) or (sign == e.sign and _goes_on(a, p, ring, start, inside, depth))):
        _close(a, p, ring, rows, scratch, min(start - 1, a.cut_at))
    if e.start < 0:
        open_event(e, p, start, depth, sign)
        e.edge_samples, e.outside, a.review_at = inside - start, start - a.open_from, start + a.first_review
        a.usual_gap += (min(e.outside, p.second / 10) - a.usual_gap) / 8
        if depth < T.faint_sd * p.noise[scale]:
            p.faint_hz += 1 / T.faint_memory_s
    e.stop = start + 1  # at the least
    a.mode, a.cursor, e.depth, e.scale, e.deepest = BLOCKED, inside + 1, depth, scale, max(e.deepest, depth)
    sum_to(e, p, ring, a.cursor)
    if not e.live:
        _show(a, p, a.entered)
    return DONE


# Blocked.


@bare_kernel
def _leave(a: Record, p: Record, ring: Samples, returned: int) -> None:
    e = a.event
    width = WIDTHS[e.scale]
    inner = min(max(e.since, e.sure_until - 2 * width - FRAME, returned - REACH), returned - 1)
    enough = min(threshold(p, e.scale, returned), (1 - T.return_of_depth) * e.depth)
    last, _, depth, _ = find_edge(p, ring, returned, returned, inner, e.scale, e.sign, enough)
    e.stop, e.depth, e.left_open = max(last + 1, e.sure_until, e.stop), depth, p.open
    a.cursor = a.open_from = max(e.stop, returned - width // 2)
    a.mode, a.mid, a.slow, a.high_from = OPEN, 0.0, 0.0, NEVER
    sum_to(e, p, ring, e.stop)
    reopen(p, e.stop, e.stop - e.start, e.first_depth)


@inlined_kernel
def _follow_blockade(e: Record, p: Record, first: int, least: float, mean: float, roughness: float) -> None:
    """Keep track of a blockade's noise and of its changes of level."""
    # The smoother of two frames, since one may hold a change of level.
    if first - e.since > 2 * FRAME and least > T.inside_of_mean * mean:
        smoother = min(
            T.smoother_bias * min(roughness, e.last_roughness), T.roughness_cap * max(e.roughness, p.roughness)
        )
        e.roughness += (smoother - e.roughness) / 16
    e.last_roughness = roughness
    moved = mean - e.plateau
    clear = T.resolved_gap_sd**2 * loudness(e, p) * p.variance[FRAME_SCALE]
    if moved * moved > max(clear, (T.toggle_share * p.open) ** 2):
        e.plateau, e.toggled_at = mean, first
        e.toggles += 1
    else:
        e.plateau += moved / 16
    # On a ramp the depth grows, and a mean that lagged would keep asking for a wide one.
    scale = min(e.scale, MID_SCALE) if p.ramp_mv else e.scale
    e.depth += (mean - e.depth) * (0.5 if scale < FRAME_SCALE else 8 / WIDTHS[scale])


@bare_kernel
def _watch_blocked(a: Record, p: Record, ring: Samples, position: int) -> int:
    """Pass over the frames of an event until the current is back at the open level or the samples run out."""
    e = a.event
    while a.cursor + FRAME <= position:
        first = a.cursor
        if first >= a.review_at:
            return REVIEW
        a.horizon = max(a.horizon, first + FRAME)
        least, most, mean, square = frame_depths(p, ring, first, e.sign)
        if e.sign < 0 or most > p.open or least < 0:  # noqa: SIM102  # for speed
            if _is_excursion(a, p, ring, first):
                return EXCURSION
        # Average just enough that this level's noise does not reach the open level.
        doubt = slack(p, first)
        margin, needed, scale = max(e.depth - doubt, 0.0), T.clear_sd**2 * loudness(e, p), 0
        while scale < SLOW_SCALE and margin * margin < needed * p.variance[scale]:
            if WIDTHS[scale + 1] > max(16, 2 * (first - e.start)):
                break
            scale += 1
        e.scale = scale
        if least < doubt + max(T.negligible_of_depth * e.deepest, T.return_sd * p.noise[scale], p.least_depth):
            near = min(T.return_sd * p.noise[scale], T.return_of_depth * margin)
            near = max(near, (1 - T.return_of_depth) * p.least_depth)
            near = max(near, doubt) if p.doubt else near + doubt
            near = max(near, negligible_depth(e, p, first) * open_at(p, first) / p.open)
            if p.ramp_mv:  # the prediction is poor while the current is small, but a molecule leaves in a step
                near = min(near, max(T.return_of_depth * e.depth, T.ramp_doubt * open_at(p, first)))
            returned = find_return(p, ring, e.since, first, scale, e.sign, near) if least < near else -1
            if returned >= 0 and (is_driven(p, first) or first >= a.cut_at):
                _leave(a, p, ring, returned)
                return DONE
        _follow_blockade(e, p, first, least, mean, square - mean * mean)
        e.shallowest, e.deepest = min(e.shallowest, mean), max(e.deepest, most)
        a.cursor = first + FRAME
        if not e.carried:
            e.total, e.summed_to = e.total + FRAME * (p.open - e.sign * mean), a.cursor
        # What may prove to be a sloping foot is not yet sure to be part of the event.
        lag = 2 * (WIDTHS[scale] + min(e.edge_samples, 4 * FRAME) + 4)
        if 2 * mean < e.deepest and e.deepest > T.footed_sd * p.noise[0] and not e.carried:
            lag = max(lag, int(T.foot_s * p.second))
        e.sure_until = max(e.sure_until, min(a.cursor - lag, a.cut_at))
        if a.window.met_at < 0:
            _note_residual(a, 1 - e.sign * e.depth / open_at(p, first), a.cursor)
        if not e.live:
            _show(a, p, a.cursor)
    return DONE


@bare_kernel
def _advance(a: Record, p: Record, ring: Samples, rows: np.ndarray, scratch: np.ndarray, position: int) -> int:
    """Work through the samples before `position`. DONE means that more are needed."""
    while a.mode != WAITING:
        if a.found.rows >= ROWS_AT_ONCE:
            return FULL
        if (a.entered if a.mode == ENTERING else a.cursor) + FRAME > position:
            break
        if a.mode == OPEN:
            why = _watch_open(a, p, ring, position)
            _note_residual(a, 1.0, a.cursor)
        else:
            why = _watch_blocked(a, p, ring, position) if a.mode == BLOCKED else _enter(a, p, ring, rows, scratch)
        if why == _OVER:
            if _is_cut(a):
                break
            _close(a, p, ring, rows, scratch, min(a.cursor, a.cut_at))
        elif why != DONE:
            return why
    return DONE


# For Python. These take arrays of one record, which numba types far sooner than a record.


@entry_kernel
def scan(
    automata: np.ndarray,
    pores: np.ndarray,
    traces: np.ndarray,
    ring: Samples,
    rows: np.ndarray,
    scratch: np.ndarray,
    pa: Samples,
    pa_stop: int,
    stop: int,
) -> int:
    """Work up to `stop`, taking samples from `pa`, which ends at `pa_stop`. DONE and ROWS mean that this is done."""
    a, t = automata[0], traces[0]
    while True:
        why = _advance(a, pores[0], ring, rows, scratch, t.position if len(pa) else stop)
        if why != DONE:
            return why
        if t.position >= stop or not len(pa):
            return ROWS if a.found.rows else DONE
        first = len(pa) - (pa_stop - t.position)
        count = min(CHUNK, stop - t.position, len(ring) - FRAME - place(ring, t.position))
        take(t, ring, pa[first : first + count])


BEGIN, SUM, WITHDRAW, CLOSE = range(4)


@entry_kernel
def edit_event(
    automata: np.ndarray, pores: np.ndarray, ring: Samples, rows: np.ndarray, scratch: np.ndarray, how: int, at: int
) -> float:
    """BEGIN it at a sample with the depth and sign that it has, SUM it up to one, WITHDRAW it or CLOSE it.

    Returns its mean size. One kernel does all four, since each entry from Python is slow to compile.
    """
    a, p = automata[0], pores[0]
    if how == BEGIN:
        open_event(a.event, p, at, a.event.depth, a.event.sign)
    elif how == SUM:
        sum_to(a.event, p, ring, at)
    elif how == WITHDRAW:
        withdraw(a.found, rows, a.event, p)
    else:
        _close(a, p, ring, rows, scratch, 0)
    return mean_size(a.event, p)
