"""The finite-state automaton that finds events once the open level is known.

It reads only the ring of recent samples, a frame at a time, and each step depends on the samples up to that frame's
end alone. So its output cannot depend on how the signal came in, and a replay is just a cursor set back.
Whatever is rare (a transient, a new level, a long blockade) it hands back to its caller.

A *depth* is the distance from the open level in pA, positive in the direction of the event.
"""

import math
from typing import Any, get_args

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from poreloop.compiled import kernel
from poreloop.records import End, Samples

State = Any  # one record of machine.STATE
Gates = tuple[float, float, float, float]

ENDS: tuple[End, ...] = get_args(End)
NATURAL, EJECTED, CLOG, TRUNCATED, WITHDRAWN = range(len(ENDS))
UNLISTED = -1  # the end of a blockade that gets no row

WAITING, OPEN, ENTERING, BLOCKED = range(4)  # modes
DONE, ROWS, FULL, REVIEW, EXCURSION, RISE = range(6)  # why `scan` returned
_HELD = -1  # an event has stayed over for long enough

FRAME = 32
CHUNK = 256  # samples copied into the ring at a time: so few that memory fetches the next while these are scanned
REACH = 2048  # the farthest that the search for an edge goes
NEVER = 1 << 62

# Depth is tested after averaging over each of these, against the noise measured at that width.
# The last two are exponential means of frames, and these their equivalent widths.
WIDTHS = (1, 4, 16, FRAME, 3 * FRAME, 15 * FRAME)
FRAME_SCALE, MID_SCALE, SLOW_SCALE = 3, 4, 5
_LESSON_EVERY = 16 * FRAME  # samples of open pore from one frame whose noise is measured to the next
_FIRST_LESSONS = 256  # these come sooner
_FAINT_MEMORY_S = 5.0
_CLEAR = 8.0  # a level so many standard deviations deep never touches the open level by chance

# Nothing here allocates, and counting references to the arrays would cost more than a frame's work.
_kernel = kernel(_nrt=False, no_cfunc_wrapper=True)
_inlined = kernel(_nrt=False, no_cfunc_wrapper=True, forceinline=True)
_intrinsic: Any = intrinsic  # its typed signature counts the typing context as an argument


@_intrinsic
def _frame_sums(typing_context: Any, ring: Any, index: Any, centre: Any) -> Any:
    """Least, greatest, sum and sum of squares of a frame less `centre`.

    Written as vector instructions, since numba would not vectorise so short a loop nor keep its order of addition.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pick(vector: Any, lanes: Any) -> Any:
            return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))

        def fold(vector: Any, combine: Any) -> Any:
            while half := vector.type.count // 2:
                vector = combine(pick(vector, range(half)), pick(vector, range(half, 2 * half)))
            return builder.fpext(builder.extract_element(vector, ir.IntType(32)(0)), ir.DoubleType())

        frame_type = ir.VectorType(ir.FloatType(), FRAME)
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        frame = builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), frame_type.as_pointer()), align=4)
        centres = builder.insert_element(frame_type(None), arguments[2], ir.IntType(32)(0))
        frame = builder.fsub(frame, pick(centres, [0] * FRAME))
        sums = [
            fold(frame, lambda a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b)),
            fold(frame, lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)),
            fold(frame, builder.fadd),
            fold(builder.fmul(frame, frame), builder.fadd),
        ]
        return context.make_tuple(builder, signature.return_type, sums)

    return types.UniTuple(types.float64, 4)(ring, types.int64, types.float32), generate


@_inlined
def _frame(s: State, ring: Samples, first: int, level: float, sign: float) -> tuple[float, float, float, float]:
    """The least, greatest and mean depth of a frame below `level`, and the mean of its square."""
    low, high, total, squares = _frame_sums(ring, first & s.mask, np.float32(level * s.polarity))
    if sign * s.polarity > 0:
        return -high, -low, -total / FRAME, squares / FRAME
    return low, high, total / FRAME, squares / FRAME


@_inlined
def _depth(s: State, ring: Samples, sample: int, sign: float) -> float:
    return sign * (s.open - s.polarity * ring[np.uint64(sample & s.mask)])


@_kernel
def _total_depth(s: State, ring: Samples, first: int, stop: int, sign: float) -> float:
    total = 0.0
    for sample in range(first, stop):
        total += _depth(s, ring, sample, sign)
    return total


@_inlined
def _slack(s: State) -> float:
    return max(0.0, s.open - s.settled)


@_kernel
def _threshold(s: State, scale: int) -> float:
    """The depth that makes an event."""
    return max(s.sigmas[scale] * s.noise[scale], s.least_depth) + _slack(s)


@_kernel
def _set_thresholds(s: State) -> None:
    """Put the thresholds where noise crosses them once in some minutes, plus once for each 55 faint events.

    Where many true events lie near the threshold, a crossing is likelier to be one of them than noise.
    """
    s.faint_hz *= math.exp(-max(0, s.cursor - s.faint_at) / (_FAINT_MEMORY_S * s.second))
    s.faint_at = s.cursor
    # A real pore's wander comes in jumps, far larger than its rms suggests.
    jumps = min(12 * math.sqrt(max(s.wander, 0.0)) * s.open, 4 * s.noise[0])
    s.least_depth = max(s.min_depth * s.open, jumps, 1.5 * s.step_pa)
    false_hz = 1 / 220 + s.faint_hz / 55
    correlated = FRAME * s.variance[FRAME_SCALE] / s.variance[0]
    for scale in range(len(WIDTHS)):
        # Rice's formula. Wide means earn no discount, since their noise is the least well known.
        tries_hz = 0.6 * s.second / min(max(correlated, WIDTHS[scale]), 10.0)
        s.sigmas[scale] = max(math.sqrt(2 * math.log(max(tries_hz / false_hz, 1.0))), 4.5)


@_kernel
def _blocked_noise_ratio(s: State) -> float:
    return math.sqrt(max(1.0, s.blocked_roughness / s.roughness))


@_kernel
def scale_within(samples: int) -> int:
    scale = 0
    while scale < SLOW_SCALE and WIDTHS[scale + 1] <= samples:
        scale += 1
    return scale


@_kernel
def _noise_over(s: State, samples: int) -> float:
    """The noise of a mean of so many samples, by a power law between the two nearest widths."""
    scale = min(scale_within(samples), SLOW_SCALE - 1)
    share = math.log(max(samples, 1) / WIDTHS[scale]) / math.log(WIDTHS[scale + 1] / WIDTHS[scale])
    return s.noise[scale] * (s.noise[scale + 1] / s.noise[scale]) ** min(share, 1.0)


@_kernel
def _limits(s: State) -> tuple[float, float]:
    """The sizes of current below and above which no pore can take it, so that the voltage must have changed."""
    margin = _CLEAR * s.noise[0] * _blocked_noise_ratio(s)
    low_rail, high_rail = (s.low_rail, s.high_rail) if s.polarity > 0 else (-s.high_rail, -s.low_rail)
    most = (2.5 if s.direction > 0 else 20.0) * s.open + margin
    # Rounding must not let a clipped sample pass.
    return max(-max(0.15 * s.open, margin), low_rail + 1e-5 * s.open), min(most, high_rail * (1 - 1e-5))


@_inlined
def _reversed_mean(s: State) -> float:
    """The mean size of a frame below which the current has reversed, though noise hides that in single samples."""
    return -max(0.3 * s.open, _CLEAR * s.noise[FRAME_SCALE])


@_kernel
def _is_excursion(s: State, ring: Samples, first: int) -> bool:
    least, most, mean, _ = _frame(s, ring, first, 0.0, -1.0)
    low, high = _limits(s)
    return least <= low or most >= high or mean < _reversed_mean(s)


@_kernel
def _find_excursion(s: State, ring: Samples, first: int) -> int:
    """Leave in `review_at` the first impossible sample of a frame, and in `entered` the foot of the edge to it."""
    low, high = _limits(s)
    crossing, sign = -1, 1.0
    for sample in range(first + FRAME - 1, first - 1, -1):
        size = s.open - _depth(s, ring, sample, 1.0)
        if size <= low or size >= high or size < _reversed_mean(s):
            crossing, sign = sample, 1.0 if size < s.open else -1.0
    foot = crossing = max(crossing, first)
    top = reached = _depth(s, ring, crossing, sign)
    stride = max(1.5 * s.noise[0] * _blocked_noise_ratio(s), 0.005 * s.open)
    earliest = s.start if s.mode == BLOCKED else s.open_from
    for sample in range(crossing - 1, max(earliest, crossing - REACH) - 1, -1):
        depth = _depth(s, ring, sample, sign)
        if depth < reached - stride:
            foot, reached = sample, depth
        elif foot - sample > max(3, crossing - foot) and top - reached > 0.14 * s.open:
            break
    s.review_at, s.entered = crossing, min(foot + 1, crossing)
    return EXCURSION


@_kernel
def _sum_to(s: State, ring: Samples, sample: int) -> None:
    """Make the event's total run up to `sample`, be that ahead or behind."""
    depths = _total_depth(s, ring, s.summed_to, sample, 1.0) - _total_depth(s, ring, sample, s.summed_to, 1.0)
    s.total += (sample - s.summed_to) * s.open - depths
    s.summed_to = sample


@_inlined
def _is_cut(s: State) -> bool:
    return s.stop >= s.cut_at - WIDTHS[s.scale] // 2


@_inlined
def _is_too_slight(s: State) -> bool:
    """Whether an event, now that all of it is seen, may be the open level's own wander or a blip of interference."""
    samples = s.stop - s.start
    depth = abs(abs(s.open_pa) - s.total / max(1, s.stop - s.summed_from))
    if samples <= 4 and samples <= 1e-5 * s.second and depth * math.sqrt(samples) < 9 * s.noise_pa:
        return True
    return depth < s.least_depth and s.deepest < max(2 * s.least_depth, _CLEAR * s.noise_pa)


@_kernel
def _close_event(s: State, ring: Samples, rows: np.ndarray) -> None:
    if _is_cut(s):
        s.stop = max(s.cut_at, s.sure_until)
        if s.end == NATURAL:
            s.end = s.cut_end
    _sum_to(s, ring, s.stop)
    if s.end != UNLISTED and _is_too_slight(s):
        s.end = WITHDRAWN if s.live else UNLISTED
    if s.end != UNLISTED:
        row = rows[s.rows]
        row.start, row.stop, row.end, row.live = s.start, s.stop, s.end, s.live > 0
        row.open_pa, row.noise_pa, row.bias_mv = s.open_pa, s.noise_pa, s.bias_mv
        row.residual = s.total / max(1, s.stop - s.summed_from) / abs(s.open_pa)
        s.rows += 1
    s.start, s.live = -1, 0


@_kernel
def _open_event(s: State, start: int, depth: float, sign: float) -> None:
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


@_kernel
def _learn_noise(s: State, ring: Samples, first: int, mean: float, steady: bool) -> None:
    _, _, _, square = _frame(s, ring, first, s.open, 1.0)
    fours = sixteens = 0.0
    for half in range(first, first + FRAME, 16):
        sixteen = 0.0
        for cell in range(half, half + 16, 4):
            at = np.uint64(cell & s.mask)
            four = ring[at] + ring[at + np.uint64(1)] + (ring[at + np.uint64(2)] + ring[at + np.uint64(3)])
            depth = s.open - s.polarity * four / 4
            fours += depth * depth / (FRAME // 4)
            sixteen += depth / 4
        sixteens += sixteen * sixteen / (FRAME // 16)
    apart = 2 * FRAME if s.lessons < _FIRST_LESSONS else _LESSON_EVERY
    haste = max(0.4 / s.memory, s.short_tail / max(first - s.unsure_since, 1))
    s.settled = min(s.open, s.settled + (s.open - s.settled) * min(0.5, apart * haste))
    s.lessons += 1
    if s.lessons & 31 == 0:
        _set_thresholds(s)
    gain = 1 / min(s.lessons, 1024)
    s.roughness += gain * (min(square - mean * mean, 10 * s.roughness) - s.roughness)
    least = (1e-5 * s.open) ** 2
    s.roughness = max(s.roughness, least)
    if steady:
        s.wander_lessons += 1
        excess = (min(s.slow * s.slow, 12 * s.variance[SLOW_SCALE]) - mean * mean / 12) / (s.open * s.open)
        s.wander += (excess - s.wander) / min(64 + s.wander_lessons, 2048)
    squares = (square, fours, sixteens, mean * mean, s.mid * s.mid, s.slow * s.slow)
    for scale in range(len(WIDTHS) if steady else MID_SCALE):
        if scale == MID_SCALE:
            gain = 1 / min(s.lessons, 2048)
        # The cap keeps events that were too small to find from raising the threshold.
        variance = s.variance[scale]
        s.variance[scale] = max(least, variance + gain * (min(squares[scale], 12 * variance) - variance))
        s.noise[scale] = math.sqrt(s.variance[scale])


@_kernel
def _strongest(s: State, ring: Samples, first: int, stop: int, sign: float) -> tuple[int, int]:
    """The width at which an event shows best, and the sample at which it first does; -1 for none."""
    best, best_scale, best_sample = 0.0, -1, -1
    for scale in range(MID_SCALE):
        width, needed = WIDTHS[scale], _threshold(s, scale)
        total = _total_depth(s, ring, max(first - width, s.open_from), first, sign)
        deepest, crossing = needed * width, -1
        for sample in range(first, stop):
            total += _depth(s, ring, sample, sign)
            if sample - width >= s.open_from:
                total -= _depth(s, ring, sample - width, sign)
            if total > deepest:
                deepest = total
                crossing = sample if crossing < 0 else crossing
        clearness = deepest / width / s.noise[scale]
        if crossing >= 0 and clearness > best:
            best, best_scale, best_sample = clearness, scale, crossing
            if clearness > _CLEAR + 2:
                break
    return best_scale, best_sample


@_inlined
def _open_frame(s: State, ring: Samples, first: int, level: float) -> tuple[float, float, float]:
    # Summed around zero, the frame need not wait for the level that the one before it leaves.
    least, most, mean, _ = _frame(s, ring, first, 0.0, 1.0)
    return level + least, level + most, level + mean


@_inlined
def _smooth(mid: float, slow: float, mean: float) -> tuple[float, float]:
    return 0.5 * mid + 0.5 * mean, 0.875 * slow + 0.125 * mean


@_inlined
def _sample_gate(s: State) -> float:
    """A frame with no sample past this, and its mean within `_mean_gate`, holds the start of no brief event."""
    return 0.72 * s.sigmas[0] * s.noise[0]


@_inlined
def _mean_gate(s: State) -> float:
    return 0.53 * s.sigmas[FRAME_SCALE] * s.noise[FRAME_SCALE]


@_inlined
def _gates(s: State) -> Gates:
    """How far a sample, a frame and the two longer means may stray with no closer look."""
    near_rail = s.settled + 2 * _sample_gate(s) > min(s.high_rail, -s.low_rail)
    sample = 0.0 if near_rail else _sample_gate(s)
    return sample, _mean_gate(s), 4 * s.noise[MID_SCALE], 4 * s.noise[SLOW_SCALE]


@_inlined
def _is_doubtful(gates: Gates, least: float, most: float, mean: float, mid: float, slow: float) -> bool:
    return (max(most, -least) > gates[0]) | (abs(mean) > gates[1]) | (abs(mid) > gates[2]) | (abs(slow) > gates[3])


@_inlined
def _pass_quiet(s: State, ring: Samples, gain: float) -> None:
    """Most of the work is here: the plainest case of `_watch_open`, in registers, up to the next lesson on noise."""
    first, level, mid, slow, gates = s.cursor, s.open, s.mid, s.slow, _gates(s)
    stop = min(s.position - FRAME + 1, first + (-s.open_samples & (_LESSON_EVERY - 1)))
    while first < stop:
        least, most, mean = _open_frame(s, ring, first, level)
        next_mid, next_slow = _smooth(mid, slow, mean)
        if _is_doubtful(gates, least, most, mean, next_mid, next_slow):
            break
        first, level, mid, slow = first + FRAME, level - mean * gain, next_mid, next_slow
    if first > s.cursor:
        s.open_samples += first - s.cursor
        s.cursor, s.open, s.mid, s.slow, s.high_frames, s.horizon = first, level, mid, slow, 0, max(s.horizon, first)


@_kernel
def _stands_out(s: State, ring: Samples, least: float, most: float, mean: float, mid: float, slow: float) -> bool:
    """Whether an event begins in the frame at the cursor, whose depths as a blockade these are."""
    s.next_sign = sign = float(s.direction) if s.direction else 1.0 if most > -least else -1.0
    if sign * mid > _threshold(s, MID_SCALE) or sign * slow > _threshold(s, SLOW_SCALE):
        return True
    if (most if sign > 0 else -least) < s.least_depth:
        return False
    if (most if sign > 0 else -least) < _sample_gate(s) and sign * mean < _mean_gate(s):
        return False
    return _strongest(s, ring, s.cursor, s.cursor + FRAME, sign)[0] >= 0


@_kernel
def _watch_open(s: State, ring: Samples) -> int:
    """Pass over frames of open pore, following its level, until one needs more than that or the samples run out."""
    while s.cursor + FRAME <= s.position and s.cursor < s.cut_at:
        if s.start >= 0 and s.cursor >= s.open_from + s.hold:
            return _HELD
        age = s.cursor - s.unsure_since
        steady = age >= 3 * s.memory
        gain = FRAME / s.memory if steady else 3 * FRAME / max(age, 6 * FRAME)
        if steady and s.start < 0 and s.lessons >= _FIRST_LESSONS and s.cut_at == NEVER:
            _pass_quiet(s, ring, gain)
            if s.cursor + FRAME > s.position:
                break
        first = s.cursor
        s.horizon = max(s.horizon, first + FRAME)
        least, most, mean = _open_frame(s, ring, first, s.open)
        mid, slow = _smooth(s.mid, s.slow, mean)
        followed = mean
        if _is_doubtful(_gates(s), least, most, mean, mid, slow):
            if _is_excursion(s, ring, first):
                return _find_excursion(s, ring, first)
            if _stands_out(s, ring, least, most, mean, mid, slow):
                s.mode, s.entered, s.mid, s.slow = ENTERING, first + FRAME, mid, slow
                return DONE
            spread, floor = s.noise[FRAME_SCALE], s.least_depth
            if -s.direction * mean > max(4 * spread, floor if steady else 0.3 * s.open):
                s.high_from = s.high_from if s.high_frames else first
                s.high_frames += 1
                s.cursor += FRAME
                if s.high_frames * FRAME > 2 * s.hold and first >= s.high_ignored_until:
                    return RISE
                continue
            if steady:
                followed = max(-3 * spread - floor / 4, min(mean, 3 * spread + floor / 4))
        s.mid, s.slow, s.high_frames = mid, slow, 0
        s.open -= followed * gain
        if s.open_samples & ((2 * FRAME if s.lessons < _FIRST_LESSONS else _LESSON_EVERY) - 1) == 0:
            _learn_noise(s, ring, first, mean, steady)
        s.open_samples += FRAME
        s.cursor += FRAME
    return DONE


@_kernel
def _find_edge(
    s: State, ring: Samples, outer: int, first: int, inner: int, scale: int, sign: float, enough: float
) -> tuple[int, int, float, bool]:
    """Walk from `first` into an event until it gets no deeper, then back out to the half-way crossing.

    `outer` and `inner` are the last samples that may be used on the open side and inside. A depth under `enough` is
    not yet the event. Returns its outermost sample, the edge's inner end, the depth there, and whether it levelled off.
    """
    step = 1 if inner > outer else -1
    width = WIDTHS[scale]
    correlated = int(FRAME / 2 * s.variance[FRAME_SCALE] / s.variance[0])
    total = 0.0
    for back in range(1, min(width, (first - outer) * step) + 1):
        total += _depth(s, ring, first - back * step, sign)
    peak, marked, since_sum = -math.inf, 0.0, 0.0
    peak_at = began = grew = first
    levelled, walked = False, 0
    for sample in range(first, inner + step, step):
        depth = _depth(s, ring, sample, sign)
        total += depth
        if (sample - outer) * step >= width:
            total -= _depth(s, ring, sample - width * step, sign)
        if total > peak * width:
            peak, peak_at = total / width, sample
        if marked < enough or peak > 1.1 * marked:
            began = sample if marked < enough else began
            marked, grew, since_sum, walked = peak, sample, 0.0, 0
        since_sum += depth
        walked += 1
        if walked > max(2, width, (grew - began) * step) + min(correlated, FRAME):
            levelled = True
            break
    # The peak is too deep by its noise; the mean is too shallow if the event was over before the walk was.
    level = max(since_sum / max(walked, 1), peak - s.noise[scale], peak / 2)
    edge, best, total = peak_at, -math.inf, 0.0
    for sample in range(peak_at, outer - step, -step):
        total += _depth(s, ring, sample, sign) - level / 2
        if total > best:
            best, edge = total, sample
        elif total < best - level * (2 * width + correlated + 2):
            break
    return edge, grew, level, levelled


@_kernel
def _goes_on(s: State, ring: Samples, start: int, inside: int, depth: float) -> bool:
    """Whether what lay between the last event and this one was noise or a shallow level, and not the open pore."""
    gap = start - s.open_from + WIDTHS[s.scale] // 2
    if start <= s.open_from or min(depth, s.depth) < 6 * _blocked_noise_ratio(s) * _noise_over(s, gap):
        return True
    flat = max(1, start - min(inside - start + 1, gap // 2) - s.open_from)
    if gap < s.usual_gap / 200:  # a second molecule so soon is unlikely
        needed = max(1.3 * _noise_over(s, flat), 0.6 * s.least_depth) + _slack(s)
    else:
        needed = max(3.7 * _noise_over(s, flat), s.least_depth) + _slack(s)
    return _total_depth(s, ring, s.open_from, s.open_from + flat, s.sign) > needed * flat


@_kernel
def _enter(s: State, ring: Samples, rows: np.ndarray) -> int:
    """Look one frame further, and open an event if its first edge is now whole."""
    s.horizon = max(s.horizon, s.entered + FRAME)
    if _is_excursion(s, ring, s.entered):
        return _find_excursion(s, ring, s.entered)
    s.entered += FRAME
    sign, last = s.next_sign, s.entered - 1
    scale, crossing = _strongest(s, ring, s.cursor, s.cursor + 2 * FRAME, sign)
    if scale < 0:
        crossing = s.cursor + FRAME - 1
        scale = MID_SCALE if sign * s.mid > _threshold(s, MID_SCALE) else SLOW_SCALE
    outer = max(s.open_from, crossing - REACH)
    start, inside, depth, levelled = _find_edge(s, ring, outer, crossing, last + (last == outer), scale, sign, 1e-30)
    if not levelled and last - crossing < REACH:
        return DONE
    if depth < _threshold(s, scale) / 2 or start >= s.cut_at:
        s.mode, s.mid, s.slow = OPEN, 0.0, 0.0
        s.cursor += FRAME
        return DONE
    inside = max(inside, start)
    if s.start >= 0 and not (_is_cut(s) or (sign == s.sign and _goes_on(s, ring, start, inside, depth))):
        _close_event(s, ring, rows)
    if s.start < 0:
        _open_event(s, start, depth, sign)
        s.edge_samples = inside - start
        s.usual_gap += (min(start - s.open_from, s.second / 10) - s.usual_gap) / 8
        if depth < (_CLEAR - 1) * s.noise[scale]:
            s.faint_hz += 1 / _FAINT_MEMORY_S
    s.mode, s.depth, s.scale, s.cursor = BLOCKED, depth, scale, inside + 1
    s.sure_until, s.deepest = max(s.sure_until, start + 1), max(s.deepest, depth)
    _sum_to(s, ring, s.cursor)
    _show(s, s.entered)
    return DONE


@_inlined
def _show(s: State, seen: int) -> None:
    """Make the event a capture, unless this is a replay or its start is too long ago."""
    if not s.live and s.end == NATURAL and seen >= s.horizon and seen + FRAME - s.start <= s.lookback:
        s.live = 1


@_kernel
def _find_return(s: State, ring: Samples, first: int, near: float) -> int:
    """The first sample of a frame at which the averaged depth is under `near`, or -1."""
    width = WIDTHS[s.scale]
    total = _total_depth(s, ring, max(first - width, s.start), first, s.sign)
    for sample in range(first, first + FRAME):
        total += _depth(s, ring, sample, s.sign)
        if sample - width >= s.start:
            total -= _depth(s, ring, sample - width, s.sign)
        if total < near * width and sample - s.start >= width:
            return sample
    return -1


@_kernel
def _leave(s: State, ring: Samples, returned: int) -> None:
    width = WIDTHS[s.scale]
    inner = min(max(s.start, s.sure_until - 2 * width - FRAME), returned - 1)
    enough = min(_threshold(s, s.scale), 0.6 * s.depth)
    last, _, depth, _ = _find_edge(s, ring, returned, returned, inner, s.scale, s.sign, enough)
    s.stop = max(last + 1, s.sure_until)
    s.cursor = s.open_from = max(s.stop, returned - width // 2)
    s.mode, s.depth, s.mid, s.slow = OPEN, depth, 0.0, 0.0
    _sum_to(s, ring, s.stop)
    # The open level may have drifted meanwhile, unless this began as a drift itself, which a review must judge.
    if s.stop - s.start > 3 * s.memory and s.first_depth > 0.15 * s.open:
        s.settled = min(s.settled, s.open * (1 - min(0.08, 0.04 * math.sqrt((s.stop - s.start) / s.second))))
        s.unsure_since, s.short_tail = s.stop - 8 * FRAME, 0


@_kernel
def _watch_blocked(s: State, ring: Samples) -> int:
    """Pass over the frames of an event until the current is back at the open level or the samples run out."""
    while s.cursor + FRAME <= s.position:
        first = s.cursor
        if first >= s.reviewed_at + s.review_after:
            return REVIEW
        s.horizon = max(s.horizon, first + FRAME)
        least, most, mean, square = _frame(s, ring, first, s.open, s.sign)
        if (s.sign < 0 or most > s.open or least < 0) and _is_excursion(s, ring, first):
            return _find_excursion(s, ring, first)
        # Average just enough that this level's noise does not reach the open level.
        loudness = _CLEAR * _CLEAR * max(1.0, s.blocked_roughness / s.roughness)
        scale = 0
        while scale < SLOW_SCALE and s.depth * s.depth < loudness * s.variance[scale]:
            if scale >= s.scale and WIDTHS[scale + 1] > max(16, 2 * (first - s.start)):
                break
            scale += 1
        s.scale = scale
        near = max(min(2 * s.noise[scale], 0.4 * s.depth), 0.6 * s.least_depth) + _slack(s)
        returned = _find_return(s, ring, first, near) if least < near else -1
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


@_kernel
def two_spans(pa: Samples) -> tuple[float, float, float, float]:
    """The means of the two halves, and the least and greatest sample."""
    half = len(pa) // 2
    first = second = 0.0
    least = most = pa[0]
    for index in range(half):
        early, late = pa[index], pa[half + index]
        first, second, least, most = first + early, second + late, min(least, early, late), max(most, early, late)
    return first / half, second / half, least, most


@_kernel
def _take(s: State, ring: Samples, pa: Samples) -> None:
    """Copy samples that do not wrap into the ring. Clipped ones, and those that are no number, are put at a rail."""
    at = s.position & s.mask
    low, high, clipped = s.low_rail, s.high_rail, np.int32(0)
    into = ring[at : at + len(pa)]
    for index in range(len(pa)):
        value = pa[index] if pa[index] < high else high
        value = value if value > low else low
        clipped = np.int32(clipped + np.int32((value == low) | (value == high)))
        into[index] = value
    for index in range(at, min(FRAME, at + len(pa))):
        ring[s.mask + 1 + index] = ring[index]
    s.position += len(pa)
    s.clipped += clipped


@_kernel
def scan(states: np.ndarray, ring: Samples, rows: np.ndarray, pa: Samples, stop: int) -> int:
    """Work through `pa`, whose last sample is the one before `stop`. DONE and ROWS mean that all of it is done."""
    s = states[0]
    while True:
        if s.rows >= len(rows) - 1:
            return FULL
        if s.mode == WAITING:
            if s.review_at <= s.position:
                s.horizon = max(s.horizon, s.review_at)
                return REVIEW
        elif s.mode == OPEN and s.cursor >= s.cut_at:
            if s.start >= 0:
                _close_event(s, ring, rows)
            break
        elif (s.entered if s.mode == ENTERING else s.cursor) + FRAME <= s.position:
            if s.mode == OPEN:
                why = _watch_open(s, ring)
            else:
                why = _watch_blocked(s, ring) if s.mode == BLOCKED else _enter(s, ring, rows)
            if why == _HELD:
                _close_event(s, ring, rows)
            elif why != DONE:
                return why
            continue
        if s.position >= stop:
            break
        first = len(pa) - (stop - s.position)
        _take(s, ring, pa[first : first + min(CHUNK, s.mask + 1 - (s.position & s.mask))])
    return ROWS if s.rows else DONE


# For Python. These take the array of one state, which numba types far sooner than a record.


@_kernel
def set_thresholds(states: np.ndarray) -> None:
    _set_thresholds(states[0])


@_kernel
def possible_sizes(states: np.ndarray) -> tuple[float, float]:
    return _limits(states[0])


@_kernel
def begin_unseen(states: np.ndarray, start: int, depth: float, sign: float) -> None:
    _open_event(states[0], start, depth, sign)


@_kernel
def sum_up_to(states: np.ndarray, ring: Samples, sample: int) -> None:
    _sum_to(states[0], ring, sample)


@_kernel
def close(states: np.ndarray, ring: Samples, rows: np.ndarray) -> None:
    _close_event(states[0], ring, rows)
