"""Opening an event, summing its current, and closing it into a row."""

import math

import numpy as np

from poreloop.engine.detector.frames import total_depth
from poreloop.engine.detector.state import (
    BLOCKED,
    CLEAR,
    NATURAL,
    UNLISTED,
    WIDTHS,
    WITHDRAWN,
    State,
    bare_kernel,
    inlined_kernel,
)
from poreloop.records import Samples


@bare_kernel
def sum_to(s: State, ring: Samples, sample: int) -> None:
    """Make the event's total run up to `sample`, be that ahead or behind."""
    depths = total_depth(s, ring, s.summed_to, sample, 1.0) - total_depth(s, ring, sample, s.summed_to, 1.0)
    s.total += (sample - s.summed_to) * s.open - depths
    s.summed_to = sample


@inlined_kernel
def is_cut(s: State) -> bool:
    return s.stop >= s.cut_at - WIDTHS[s.scale] // 2


@inlined_kernel
def _is_too_slight(s: State) -> bool:
    """Whether an event, now that all of it is seen, may be the open level's own wander or a blip of interference."""
    samples = s.stop - s.start
    depth = abs(abs(s.open_pa) - s.total / max(1, s.stop - s.summed_from))
    if samples <= 4 and samples <= 1e-5 * s.second and depth * math.sqrt(samples) < 9 * s.noise_pa:
        return True
    return depth < s.least_depth and s.deepest < max(2 * s.least_depth, CLEAR * s.noise_pa)


@bare_kernel
def close_event(s: State, ring: Samples, rows: np.ndarray) -> None:
    if is_cut(s):
        s.stop = max(s.cut_at, s.sure_until)
        if s.end == NATURAL:
            s.end = s.cut_end
    sum_to(s, ring, s.stop)
    if s.end != UNLISTED and _is_too_slight(s):
        s.end = WITHDRAWN if s.live else UNLISTED
    if s.end != UNLISTED:
        row = rows[s.rows]
        row.start, row.stop, row.end, row.live = s.start, s.stop, s.end, s.live > 0
        row.open_pa, row.noise_pa, row.bias_mv = s.open_pa, s.noise_pa, s.bias_mv
        row.residual = s.total / max(1, s.stop - s.summed_from) / abs(s.open_pa)
        s.rows += 1
    s.start, s.live = -1, 0


@bare_kernel
def open_event(s: State, start: int, depth: float, sign: float) -> None:
    s.mode, s.end, s.live, s.sign = BLOCKED, NATURAL, 0, sign
    s.start = s.summed_from = s.summed_to = s.toggled_at = s.reviewed_at = start
    s.sure_until = start + 1
    # A molecule outlasts a pulse's tail, and would look too deep beside the current at which it came in.
    tail = s.open - s.before_pulse
    in_tail = s.short_tail and start - s.unsure_since < s.memory and 0 < tail < min(0.15 * s.open, depth / 2)
    s.open_pa, s.noise_pa = np.float32(s.polarity * (s.before_pulse if in_tail else s.open)), s.noise[0]
    s.depth = s.first_depth = s.plateau = s.shallowest = s.deepest = depth
    s.blocked_roughness += (s.roughness - s.blocked_roughness) / 8
    s.total, s.toggles, s.scale, s.edge_samples = 0.0, 0, 0, 0
    s.review_after = s.first_review
