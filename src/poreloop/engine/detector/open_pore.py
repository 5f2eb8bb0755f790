"""The automaton while the pore is open: it follows the level, and waits for a frame that stands out."""

import numpy as np

from poreloop.engine.detector.edges import strongest
from poreloop.engine.detector.excursions import find_excursion, is_excursion
from poreloop.engine.detector.frames import frame_depths, is_within
from poreloop.engine.detector.noise import FIRST_LESSONS, LESSON_EVERY, learn_noise, threshold
from poreloop.engine.detector.state import (
    DONE,
    ENTERING,
    FRAME,
    FRAME_SCALE,
    HELD,
    MID_SCALE,
    NEVER,
    RISE,
    SLOW_SCALE,
    State,
    bare_kernel,
    inlined_kernel,
)
from poreloop.records import Samples

Gates = tuple[float, float, float, float]


@inlined_kernel
def _open_frame(s: State, ring: Samples, first: int, level: float) -> tuple[float, float, float]:
    # Summed around zero, the frame need not wait for the level that the one before it leaves.
    least, most, mean, _ = frame_depths(s, ring, first, 0.0, 1.0)
    return level + least, level + most, level + mean


@inlined_kernel
def _smooth(mid: float, slow: float, mean: float) -> tuple[float, float]:
    return 0.5 * mid + 0.5 * mean, 0.875 * slow + 0.125 * mean


@inlined_kernel
def _sample_gate(s: State) -> float:
    """A frame with no sample past this, and its mean within `_mean_gate`, holds the start of no brief event."""
    return 0.72 * s.sigmas[0] * s.noise[0]


@inlined_kernel
def _mean_gate(s: State) -> float:
    return 0.53 * s.sigmas[FRAME_SCALE] * s.noise[FRAME_SCALE]


@inlined_kernel
def _gates(s: State) -> Gates:
    """How far a sample, a frame and the two longer means may stray with no closer look."""
    near_rail = s.settled + 2 * _sample_gate(s) > min(s.high_rail, -s.low_rail)
    sample = 0.0 if near_rail else _sample_gate(s)
    return sample, _mean_gate(s), 4 * s.noise[MID_SCALE], 4 * s.noise[SLOW_SCALE]


@inlined_kernel
def _is_doubtful(gates: Gates, least: float, most: float, mean: float, mid: float, slow: float) -> bool:
    return (max(most, -least) > gates[0]) | (abs(mean) > gates[1]) | (abs(mid) > gates[2]) | (abs(slow) > gates[3])


@inlined_kernel
def _pass_quiet(s: State, ring: Samples, gain: float) -> None:
    """Most of the work is here: the plainest case of `watch_open`, in registers, up to the next lesson on noise."""
    first, level, mid, slow, gates = s.cursor, s.open, s.mid, s.slow, _gates(s)
    stop = min(s.position - FRAME + 1, first + (-s.open_samples & (LESSON_EVERY - 1)))
    # Samples are held to a band that lies inside their gate wherever the level can get to meanwhile.
    reach = gates[0] - LESSON_EVERY / FRAME * gain * gates[1] - 1e-6 * level
    low_pa, high_pa = np.float32(s.polarity * level - reach), np.float32(s.polarity * level + reach)
    while first < stop and is_within(s, ring, first, low_pa, high_pa):
        mean = _open_frame(s, ring, first, level)[2]
        next_mid, next_slow = _smooth(mid, slow, mean)
        if _is_doubtful(gates, 0.0, 0.0, mean, next_mid, next_slow):
            break
        first, level, mid, slow = first + FRAME, level - mean * gain, next_mid, next_slow
    if first > s.cursor:
        s.open_samples += first - s.cursor
        s.cursor, s.open, s.mid, s.slow, s.high_frames, s.horizon = first, level, mid, slow, 0, max(s.horizon, first)


@bare_kernel
def _stands_out(s: State, ring: Samples, least: float, most: float, mean: float, mid: float, slow: float) -> bool:
    """Whether an event begins in the frame at the cursor, whose depths as a blockade these are."""
    s.next_sign = sign = float(s.direction) if s.direction else 1.0 if most > -least else -1.0
    if sign * mid > threshold(s, MID_SCALE) or sign * slow > threshold(s, SLOW_SCALE):
        return True
    if (most if sign > 0 else -least) < s.least_depth:
        return False
    if (most if sign > 0 else -least) < _sample_gate(s) and sign * mean < _mean_gate(s):
        return False
    return strongest(s, ring, s.cursor, s.cursor + FRAME, sign)[0] >= 0


@bare_kernel
def watch_open(s: State, ring: Samples) -> int:
    """Pass over frames of open pore, following its level, until one needs more than that or the samples run out."""
    while s.cursor + FRAME <= s.position and s.cursor < s.cut_at:
        if s.start >= 0 and s.cursor >= s.open_from + s.hold:
            return HELD
        age = s.cursor - s.unsure_since
        steady = age >= 3 * s.memory
        gain = FRAME / s.memory if steady else 3 * FRAME / max(age, 6 * FRAME)
        if steady and s.start < 0 and s.lessons >= FIRST_LESSONS and s.cut_at == NEVER:
            _pass_quiet(s, ring, gain)
            if s.cursor + FRAME > s.position:
                break
        first = s.cursor
        s.horizon = max(s.horizon, first + FRAME)
        least, most, mean = _open_frame(s, ring, first, s.open)
        mid, slow = _smooth(s.mid, s.slow, mean)
        followed = mean
        if _is_doubtful(_gates(s), least, most, mean, mid, slow):
            if is_excursion(s, ring, first):
                return find_excursion(s, ring, first)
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
        if s.open_samples & ((2 * FRAME if s.lessons < FIRST_LESSONS else LESSON_EVERY) - 1) == 0:
            learn_noise(s, ring, first, mean, steady)
        s.open_samples += FRAME
        s.cursor += FRAME
    return DONE
