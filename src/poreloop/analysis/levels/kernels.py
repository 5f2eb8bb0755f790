"""The compiled sub-level fit: split eagerly, then merge what the noise can explain.

A two-sided CUSUM over bins of one rise time proposes too many edges. The least significant are dropped, round by
round, and the rest are moved to the sample that fits best. Means come from running sums, so their length is free.
"""

import math
from typing import NamedTuple

import numpy as np

from poreloop.compiled import kernel
from poreloop.dsp import bessel

LEVEL = np.dtype(
    [
        ("event", "i8"),
        ("start", "f8"),  # in samples, as is the next
        ("stop", "f8"),
        ("residual", "f8"),
        ("variance", "f8"),  # of the settled samples, as a fraction; NaN if there are too few
        ("bias_mv", "f8"),
        ("resolved", "?"),  # False for an event too short to be corrected, whose level is as it was measured
        ("at_capture", "?"),  # False from the first change of voltage on
    ],
    align=True,
)

_CUSUM_SLACK = 0.5  # in standard deviations of a bin, as is the next
_CUSUM_ALARM = 5.0
_EXTRA_Z2 = 12.0  # z² that an edge needs beyond the largest that noise is expected to give in a blockade so long
_WANDER = 0.15  # share of the noise that is too slow to average out (1/f)
_LEAST_STEP = 0.03  # of the blockade's depth
_CLEAR_SLOPE = 1.0  # z² by which a line must fit better than two levels
_LINE_PARTS = 8  # of a level, through whose means that line is drawn
_PRIOR_SAMPLES = 5.0  # the open pore's noise counts as so many independent samples of a blockade's
_SHORT_RISES = 2.5  # a blockade shorter than this has too little plateau to be measured from it
_NARROWEST_RISES = 0.5  # that a pulse's fit may try
_RESOLVED_RISES = 0.8  # below this width, a pulse's shape no longer tells depth from dwell
_MOST_CORRECTION = 1.5  # depth ÷ the deepest sample's, which is more than a pulse of that width needs
_USUAL_CORRECTION = 0.5  # of a short dwell
_PULSE_TURNS = 6

_STEP_REACH, _STEP_POINTS = 3.0, 384


def _bessel_step() -> np.ndarray:
    """A four-pole Bessel filter's response to a step, over `_STEP_REACH` rise times on each side of half-way."""
    times = np.linspace(0, 6, 1201)
    step = bessel.step_response(times)
    tenth, half, most = np.interp([0.1, 0.5, 0.9], np.maximum.accumulate(step), times)
    return np.interp(half + (most - tenth) * np.linspace(-_STEP_REACH, _STEP_REACH, _STEP_POINTS + 1), times, step)


_STEP = _bessel_step()
_bare = kernel(_nrt=False)  # these allocate nothing, and so compile sooner


class Response(NamedTuple):
    """What the filter does to a signal, in samples."""

    rise: float  # an edge's time from 10 to 90%
    correlation: float  # how many samples of noise count as one independent sample


def fit_spans(
    pa: np.ndarray,
    offset: int,
    first_event: int,
    starts: np.ndarray,
    stops: np.ndarray,
    open_pa: np.ndarray,
    noise_pa: np.ndarray,
    whole: np.ndarray,
    rise: float,
    correlation: float,
) -> np.ndarray:
    """The levels of each span of a signal whose first sample is `offset`. A `whole` span has open pore on each side."""
    width, lengths = max(2, round(rise)), stops - starts
    longest, levels = int(lengths.max()), np.empty(int(lengths.sum()) // width + len(starts), LEVEL)
    bins = longest // width + 2
    room = np.empty(longest + 1), np.empty(bins, np.int64), np.empty(bins), np.empty(bins), levels
    found = _fit_spans(
        pa, offset, first_event, starts, stops, open_pa, noise_pa, whole, rise, correlation, width, *room
    )
    return levels[:found].view(f"V{LEVEL.itemsize}").copy().view(LEVEL)  # lets go of the room that was not needed


@_bare
def _fit_spans(
    pa: np.ndarray,
    offset: int,
    first_event: int,
    starts: np.ndarray,
    stops: np.ndarray,
    open_pa: np.ndarray,
    noise_pa: np.ndarray,
    whole: np.ndarray,
    rise: float,
    correlation: float,
    width: int,
    sums: np.ndarray,
    edges: np.ndarray,
    means: np.ndarray,
    scores: np.ndarray,
    levels: np.ndarray,
) -> int:
    found = 0
    for span in range(len(starts)):
        first, last, opened = starts[span] - offset, stops[span] - offset, open_pa[span]
        signal = pa[first:last]
        _accumulate(signal, sums)
        count = _segment(signal, sums, opened, noise_pa[span], rise, correlation, width, edges, means, scores)
        for index in range(count):
            start, stop = edges[index], edges[index + 1]
            mean, squares, freedom = _moments(signal, sums, start, stop, rise, correlation)
            level = levels[found]
            found += 1
            level["event"] = first_event + span
            level["start"], level["stop"] = starts[span] + start, starts[span] + stop
            level["residual"], level["resolved"], level["at_capture"] = mean / opened, True, True
            level["variance"] = squares / freedom / opened**2 if freedom >= 2 * correlation else np.nan
        if count == 1 and whole[span] and len(signal) < _SHORT_RISES * rise:
            # The open pore beside it, as far as the filter reaches and no neighbour does.
            low = max(first - width - 1, stops[span - 1] - offset + width if span else 0)
            high = min(last + width + 1, starts[span + 1] - offset - width if span + 1 < len(starts) else len(pa))
            low, high = min(low, first), max(high, last)
            error_noise = (noise_pa[span] / opened) ** 2 * correlation
            centre, dwell, depth = _fit_pulse(pa[low:high], opened, first - low, last - low, rise, error_noise)
            level = levels[found - 1]
            level["resolved"] = not math.isnan(depth)
            if level["resolved"]:
                level["start"], level["stop"] = offset + low + centre - dwell / 2, offset + low + centre + dwell / 2
                level["residual"] = 1 - depth
    return found


@_bare
def _accumulate(signal: np.ndarray, sums: np.ndarray) -> None:
    """Four samples a step, so that only one addition in four waits for the one before."""
    total = sums[0] = 0.0
    whole = len(signal) // 4 * 4
    for step in range(len(signal) // 4):
        at = 4 * step
        one = np.float64(signal[at])
        two = one + signal[at + 1]
        three = two + signal[at + 2]
        sums[at + 1], sums[at + 2], sums[at + 3] = total + one, total + two, total + three
        total = sums[at + 4] = total + (three + signal[at + 3])
    for at in range(whole, len(signal)):
        sums[at + 1] = sums[at] + signal[at]


@_bare
def _segment(
    signal: np.ndarray,
    sums: np.ndarray,
    open_pa: float,
    noise_pa: float,
    rise: float,
    correlation: float,
    width: int,
    edges: np.ndarray,
    means: np.ndarray,
    scores: np.ndarray,
) -> int:
    """Put the levels' bounds in `edges`, from 0 to the signal's length, and return the number of levels."""
    length = len(signal)
    bins = length // width - 2  # the blockade's own two edges are left out
    edges[0], edges[1] = 0, length
    if bins < 2:
        return 1
    least_step = _LEAST_STEP * abs(open_pa - sums[length] / length)
    noise = open_noise = max(noise_pa, 0.01 * least_step, 1e-9)  # a made-up signal may have none
    count = _split(sums, length, width, bins, noise * math.sqrt(_share(width, correlation)), edges)
    needed = 2 * math.log(bins) + _EXTRA_Z2
    placed = False
    while count > 1:
        _score(sums, edges, count, noise, least_step, rise, correlation, means, scores)
        # Until the edges are placed, a level may look a bin shorter than it is.
        _weaken_filter_slopes(edges, count, means, open_pa, 2 * rise + 1 if placed else width + 1, scores)
        kept = _drop_weakest(edges, count, scores, needed)
        if kept < count:
            count, placed = kept, False
        elif not placed:
            _place(sums, edges, count, means, width, noise**2 * correlation)
            placed = True
        else:
            # A molecule often makes more noise than the open pore. Each round of merging shows more of it.
            squares, freedom = _PRIOR_SAMPLES * correlation * open_noise**2, _PRIOR_SAMPLES * correlation
            for index in range(count):
                _, more_squares, more_freedom = _moments(
                    signal, sums, edges[index], edges[index + 1], rise, correlation
                )
                squares, freedom = squares + more_squares, freedom + more_freedom
            if not squares / freedom > (1.05 * noise) ** 2:
                break
            noise = math.sqrt(squares / freedom)
    before = count + 1
    while 1 < count < before:  # longer levels show their slope more clearly
        before, count = count, _drop_drifts(sums, edges, count, noise, least_step, rise, correlation, needed)
    return count


@_bare
def _drop_drifts(
    sums: np.ndarray,
    edges: np.ndarray,
    count: int,
    noise: float,
    least_step: float,
    rise: float,
    correlation: float,
    needed: float,
) -> int:
    """Drop the edges across which the current only goes on sloping as it does on both sides, with no jump."""
    kept, margin = 1, math.ceil(rise)
    for index in range(1, count):
        before, edge, after = edges[kept - 1], edges[index], edges[index + 1]
        size = (min(edge - before, after - edge) - 2 * margin) // 2
        if size >= 2 * rise and _line_gain(sums, before, edge, after, margin) > _CLEAR_SLOPE * noise**2 * correlation:
            # The means of two stretches on each side.
            near, far = margin + size, margin + 2 * size
            a, b = (sums[edge - near] - sums[edge - far]) / size, (sums[edge - margin] - sums[edge - near]) / size
            c, d = (sums[edge + near] - sums[edge + margin]) / size, (sums[edge + far] - sums[edge + near]) / size
            jump = c - b - (b - a + d - c) / 2 * (1 + 2 * margin / size)
            variance = noise**2 * (5 * _share(size, correlation) + 2 * _WANDER**2)
            if jump**2 <= needed * variance or abs(jump) < least_step:
                continue
        edges[kept] = edge
        kept += 1
    edges[kept] = edges[count]
    return kept


@_bare
def _line_gain(sums: np.ndarray, before: int, edge: int, after: int, margin: int) -> float:
    """How much less squared error one straight line leaves than two levels do. Both have two free numbers."""
    n = t = x = tt = tx = levels = 0.0
    for side in range(2):
        first, last = (edge + margin, after - margin) if side else (before + margin, edge - margin)
        levels += (sums[last] - sums[first]) ** 2 / (last - first)
        for part in range(_LINE_PARTS):
            low, high = first + (last - first) * part // _LINE_PARTS, first + (last - first) * (part + 1) // _LINE_PARTS
            size, time, total = high - low, (low + high) / 2 - edge, sums[high] - sums[low]
            n, t, x, tt, tx = n + size, t + size * time, x + total, tt + size * time**2, tx + total * time
    return x * x / n + (tx - t * x / n) ** 2 / (tt - t * t / n) - levels


@_bare
def _share(samples: int, correlation: float) -> float:
    """The share of the noise's variance that is left in a mean of so many samples."""
    return correlation / math.sqrt(samples * samples + correlation * correlation - 1)


@_bare
def _settled(start: int, stop: int, settling: float) -> tuple[int, int]:
    """A level's samples without so many at each end, or else its middle third."""
    skipped = min(math.ceil(settling), (stop - start) // 3)
    return start + skipped, stop - skipped


@kernel(_nrt=False, fastmath=True)
def _moments(
    signal: np.ndarray, sums: np.ndarray, start: int, stop: int, rise: float, correlation: float
) -> tuple[float, float, float]:
    """A level's settled mean, the squares about it, and the count that turns those into a variance."""
    low, high = _settled(start, stop, rise)
    mean = (sums[high] - sums[low]) / (high - low)
    squares, centre = np.float32(0.0), np.float32(mean)
    for index in range(np.uint64(low), np.uint64(high)):
        squares += (signal[index] - centre) ** 2
    return mean, np.float64(squares), (high - low) * (1 - _share(high - low, correlation))


@_bare
def _split(sums: np.ndarray, length: int, width: int, bins: int, bin_noise: float, edges: np.ndarray) -> int:
    slack, alarm = _CUSUM_SLACK * bin_noise * width, _CUSUM_ALARM * bin_noise * width
    end = (bins + 1) * width
    count, start = 1, width
    while True:
        up = down = 0.0
        at = up_from = down_from = start + width
        before, seen = sums[start], 1.0
        while at < end and max(up, down) < alarm:
            here = sums[np.uint64(at)]
            at += width
            excess = sums[np.uint64(at)] - here - (here - before) / seen
            seen += 1.0
            up, down = max(up + (excess - slack), 0.0), max(down - (excess + slack), 0.0)
            up_from = at if up == 0.0 else up_from
            down_from = at if down == 0.0 else down_from
        if not max(up, down) >= alarm:  # so worded that a NaN ends the loop, here and in `_segment`
            edges[count] = length
            return count
        start = edges[count] = up_from if up > down else down_from
        count += 1


@_bare
def _score(
    sums: np.ndarray,
    edges: np.ndarray,
    count: int,
    noise: float,
    least_step: float,
    rise: float,
    correlation: float,
    means: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Each level's settled mean, and each inner edge's z². An edge that cannot stand whatever its z² gets under 1."""
    earlier = 0.0
    for index in range(count):
        low, high = _settled(edges[index], edges[index + 1], rise / 2)
        means[index] = (sums[high] - sums[low]) / (high - low)
        share = _share(high - low, correlation) + _WANDER**2
        if index:
            step = means[index] - means[index - 1]
            score = (step / noise) ** 2 / (share + earlier)
            scores[index] = score if abs(step) >= least_step else score / (1 + score)
        earlier = share
    scores[0] = scores[count] = np.inf


@_bare
def _weaken_filter_slopes(
    edges: np.ndarray, count: int, means: np.ndarray, open_pa: float, brief: float, scores: np.ndarray
) -> None:
    """A brief stretch on the way from one level to the next is the filter's slope, and loses its weaker edge."""
    for index in range(count):
        before = means[index - 1] if index else open_pa
        after = means[index + 1] if index + 1 < count else open_pa
        if edges[index + 1] - edges[index] < brief and (means[index] - before) * (after - means[index]) > 0:
            weaker = index if scores[index] < scores[index + 1] else index + 1
            scores[weaker] /= 1 + scores[weaker]


@_bare
def _drop_weakest(edges: np.ndarray, count: int, scores: np.ndarray, needed: float) -> int:
    """Drop the edges that fall short and are weaker than both neighbours, whose scores may then change."""
    kept = 1
    for index in range(1, count):
        if not (scores[index] < needed and scores[index] < scores[index - 1] and scores[index] <= scores[index + 1]):
            edges[kept] = edges[index]
            kept += 1
    edges[kept] = edges[count]
    return kept


@_bare
def _place(sums: np.ndarray, edges: np.ndarray, count: int, means: np.ndarray, width: int, density: float) -> None:
    """Move each inner edge to its likeliest sample, which for a clean step is the half-way crossing."""
    for index in range(1, count):
        step, middle = means[index] - means[index - 1], (means[index] + means[index - 1]) / 2
        reach = 2 * width + int(min(40 * density / step**2, edges[count]))
        low, high = max(edges[index] - reach, edges[index - 1] + 1), min(edges[index] + reach, edges[index + 1] - 1)
        least, best = np.inf, edges[index]
        for at in range(low, high + 1):
            misfit = step * (sums[np.uint64(at)] - middle * at)
            best = at if misfit < least else best
            least = min(misfit, least)
        edges[index] = best


@_bare
def _fit_pulse(
    pa: np.ndarray, open_pa: float, first: int, last: int, rise: float, error_noise: float
) -> tuple[float, float, float]:
    """Centre, dwell and depth of the square pulse that, through a Bessel filter, is nearest to the samples.

    Gauss-Newton steps from the measured edges. Noise alone changes the squared error by about `error_noise`; where the
    samples say no more than that, the dwell stays near the measured one. A depth that they do not support is NaN.
    """
    measured, per_sample, per_pa = last - first, 1 / rise, 1 / open_pa
    most, furthest = 1.0, 0.0  # the correction never takes the current past zero
    for index in range(first, last):
        most, furthest = max(most, 1 - pa[index] * per_pa), max(furthest, abs(1 - pa[index] * per_pa))
    stiffness = error_noise / (_USUAL_CORRECTION * measured) ** 2 + 1e-12
    centre, dwell, depth = (first + last) / 2, float(measured), 0.0
    for turn in range(_PULSE_TURNS):
        # Sums of products of the data (y), the pulse's shape (s), and its change with the dwell (w) and centre (c).
        ys = ss = yw = sw = ww = yc = sc = cc = 0.0
        for index in range(len(pa)):
            entered, entering = _step((index + 0.5 - centre + dwell / 2) * per_sample)
            left, leaving = _step((index + 0.5 - centre - dwell / 2) * per_sample)
            y, s = 1 - pa[index] * per_pa, entered - left
            w, c = (entering + leaving) * per_sample / 2, (leaving - entering) * per_sample
            ys, ss, yw, sw, ww = ys + y * s, ss + s * s, yw + y * w, sw + s * w, ww + w * w
            yc, sc, cc = yc + y * c, sc + s * c, cc + c * c
        depth = min(ys / ss, most)
        unexplained = ww - sw * sw / ss if depth < most else ww
        wider = (depth * (yw - depth * sw) - stiffness * (dwell - measured)) / (depth**2 * unexplained + stiffness)
        later = depth * (yc - depth * sc) / (depth**2 * cc + stiffness)
        next_dwell = min(max(dwell + wider, _NARROWEST_RISES * rise, 1.0), measured + 1 + rise / 2)
        if abs(next_dwell - dwell) + abs(later) < 0.02 * rise or turn == _PULSE_TURNS - 1:
            break
        centre, dwell = min(max(centre + later, first), last), next_dwell
    bounded = depth >= most and depth > furthest
    supported = dwell >= _RESOLVED_RISES * rise and abs(depth) <= _MOST_CORRECTION * furthest and not bounded
    return centre, dwell, depth if supported else np.nan


@_bare
def _step(rises: float) -> tuple[float, float]:
    """The response to a step, so many rise times after half-way, and its slope."""
    density = _STEP_POINTS / 2 / _STEP_REACH
    place = min((rises + _STEP_REACH) * density, _STEP_POINTS - 1e-9) if rises > -_STEP_REACH else 0.0
    index = int(place)
    below = _STEP[np.uint64(index)]
    climb = _STEP[np.uint64(index + 1)] - below
    return below + (place - index) * climb, climb * density
