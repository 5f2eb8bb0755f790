"""The automaton inside an event, from its first edge to its last."""

import math

import numpy as np

from poreloop.engine.detector.edges import find_edge, find_return, strongest
from poreloop.engine.detector.excursions import find_excursion, is_excursion
from poreloop.engine.detector.frames import frame_depths, total_depth
from poreloop.engine.detector.noise import FAINT_MEMORY_S, blocked_noise_ratio, noise_over, slack, threshold
from poreloop.engine.detector.rows import close_event, is_cut, open_event, sum_to
from poreloop.engine.detector.state import (
    BLOCKED,
    CLEAR,
    DONE,
    FRAME,
    FRAME_SCALE,
    MID_SCALE,
    NATURAL,
    OPEN,
    REACH,
    REVIEW,
    SLOW_SCALE,
    WIDTHS,
    State,
    bare_kernel,
    inlined_kernel,
)
from poreloop.records import Samples


@bare_kernel
def _goes_on(s: State, ring: Samples, start: int, inside: int, depth: float) -> bool:
    """Whether what lay between the last event and this one was noise or a shallow level, and not the open pore."""
    gap = start - s.open_from + WIDTHS[s.scale] // 2
    if start <= s.open_from or min(depth, s.depth) < 6 * blocked_noise_ratio(s) * noise_over(s, gap):
        return True
    flat = max(1, start - min(inside - start + 1, gap // 2) - s.open_from)
    if gap < s.usual_gap / 200:  # a second molecule so soon is unlikely
        needed = max(1.3 * noise_over(s, flat), 0.6 * s.least_depth) + slack(s)
    else:
        needed = max(3.7 * noise_over(s, flat), s.least_depth) + slack(s)
    return total_depth(s, ring, s.open_from, s.open_from + flat, s.sign) > needed * flat


@bare_kernel
def enter(s: State, ring: Samples, rows: np.ndarray) -> int:
    """Look one frame further, and open an event if its first edge is now whole."""
    s.horizon = max(s.horizon, s.entered + FRAME)
    if is_excursion(s, ring, s.entered):
        return find_excursion(s, ring, s.entered)
    s.entered += FRAME
    sign, last = s.next_sign, s.entered - 1
    scale, crossing = strongest(s, ring, s.cursor, s.cursor + 2 * FRAME, sign)
    if scale < 0:
        crossing = s.cursor + FRAME - 1
        scale = MID_SCALE if sign * s.mid > threshold(s, MID_SCALE) else SLOW_SCALE
    outer = max(s.open_from, crossing - REACH)
    start, inside, depth, levelled = find_edge(s, ring, outer, crossing, last + (last == outer), scale, sign, 1e-30)
    if not levelled and last - crossing < REACH:
        return DONE
    if depth < threshold(s, scale) / 2 or start >= s.cut_at:
        s.mode, s.mid, s.slow = OPEN, 0.0, 0.0
        s.cursor += FRAME
        return DONE
    inside = max(inside, start)
    if s.start >= 0 and not (is_cut(s) or (sign == s.sign and _goes_on(s, ring, start, inside, depth))):
        close_event(s, ring, rows)
    if s.start < 0:
        open_event(s, start, depth, sign)
        s.edge_samples = inside - start
        s.usual_gap += (min(start - s.open_from, s.second / 10) - s.usual_gap) / 8
        if depth < (CLEAR - 1) * s.noise[scale]:
            s.faint_hz += 1 / FAINT_MEMORY_S
    s.mode, s.depth, s.scale, s.cursor = BLOCKED, depth, scale, inside + 1
    s.sure_until, s.deepest = max(s.sure_until, start + 1), max(s.deepest, depth)
    sum_to(s, ring, s.cursor)
    _show(s, s.entered)
    return DONE


@inlined_kernel
def _show(s: State, seen: int) -> None:
    """Make the event a capture, unless this is a replay or its start is too long ago."""
    if not s.live and s.end == NATURAL and seen >= s.horizon and seen + FRAME - s.start <= s.lookback:
        s.live = 1


@bare_kernel
def _leave(s: State, ring: Samples, returned: int) -> None:
    width = WIDTHS[s.scale]
    inner = min(max(s.start, s.sure_until - 2 * width - FRAME), returned - 1)
    enough = min(threshold(s, s.scale), 0.6 * s.depth)
    last, _, depth, _ = find_edge(s, ring, returned, returned, inner, s.scale, s.sign, enough)
    s.stop = max(last + 1, s.sure_until)
    s.cursor = s.open_from = max(s.stop, returned - width // 2)
    s.mode, s.depth, s.mid, s.slow = OPEN, depth, 0.0, 0.0
    sum_to(s, ring, s.stop)
    # The open level may have drifted meanwhile, unless this began as a drift itself, which a review must judge.
    if s.stop - s.start > 3 * s.memory and s.first_depth > 0.15 * s.open:
        s.settled = min(s.settled, s.open * (1 - min(0.08, 0.04 * math.sqrt((s.stop - s.start) / s.second))))
        s.unsure_since, s.short_tail = s.stop - 8 * FRAME, 0


@bare_kernel
def watch_blocked(s: State, ring: Samples) -> int:
    """Pass over the frames of an event until the current is back at the open level or the samples run out."""
    while s.cursor + FRAME <= s.position:
        first = s.cursor
        if first >= s.reviewed_at + s.review_after:
            return REVIEW
        s.horizon = max(s.horizon, first + FRAME)
        least, most, mean, square = frame_depths(s, ring, first, s.open, s.sign)
        if (s.sign < 0 or most > s.open or least < 0) and is_excursion(s, ring, first):
            return find_excursion(s, ring, first)
        # Average just enough that this level's noise does not reach the open level.
        loudness = CLEAR * CLEAR * max(1.0, s.blocked_roughness / s.roughness)
        scale = 0
        while scale < SLOW_SCALE and s.depth * s.depth < loudness * s.variance[scale]:
            if scale >= s.scale and WIDTHS[scale + 1] > max(16, 2 * (first - s.start)):
                break
            scale += 1
        s.scale = scale
        near = max(min(2 * s.noise[scale], 0.4 * s.depth), 0.6 * s.least_depth) + slack(s)
        returned = find_return(s, ring, first, near) if least < near else -1
        if returned >= 0:
            _leave(s, ring, returned)
            return DONE
        # The smoother of two frames, since one may hold a change of level; 1.2 makes up for that choice.
        roughness = square - mean * mean
        if first - s.start > 2 * FRAME and least > 0.2 * mean:
            smoother = min(1.2 * min(roughness, s.last_roughness), 3 * max(s.blocked_roughness, s.roughness))
            s.blocked_roughness += (smoother - s.blocked_roughness) / 16
        s.last_roughness = roughness
        moved = mean - s.plateau
        if abs(moved) > 0.05 * s.open and moved * moved > loudness * s.variance[FRAME_SCALE] * 0.6:
            s.plateau, s.toggled_at = mean, first
            s.toggles += 1
        else:
            s.plateau += moved / 16
        s.depth += (mean - s.depth) * (0.5 if scale < FRAME_SCALE else 8 / WIDTHS[scale])
        s.shallowest, s.deepest = min(s.shallowest, mean), max(s.deepest, most)
        s.total += FRAME * (s.open - s.sign * mean)
        s.cursor = s.summed_to = first + FRAME
        s.sure_until = max(s.sure_until, min(s.cursor - 2 * (WIDTHS[scale] + s.edge_samples + 4), s.cut_at))
        _show(s, s.cursor)
    return DONE
