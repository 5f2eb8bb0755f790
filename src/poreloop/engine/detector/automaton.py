"""The finite-state automaton that finds events once the open level is known.

It reads only the ring of recent samples, a frame at a time, and each step depends on the samples up to that frame's
end alone. So its output cannot depend on how the signal came in, and a replay is just a cursor set back.
Whatever is rare (a transient, a new level, a long blockade) it hands back to its caller.
"""

import math

import numpy as np

from poreloop.engine.detector.blocked_pore import enter, watch_blocked
from poreloop.engine.detector.excursions import possible_sizes
from poreloop.engine.detector.frames import repeat_first_frame, take
from poreloop.engine.detector.noise import set_thresholds
from poreloop.engine.detector.open_pore import watch_open
from poreloop.engine.detector.rows import close_event, open_event, sum_to
from poreloop.engine.detector.state import (
    BLOCKED,
    CHUNK,
    DONE,
    ENTERING,
    FRAME,
    FULL,
    HELD,
    NEVER,
    OPEN,
    REVIEW,
    ROWS,
    WAITING,
    State,
    bare_kernel,
    entry_kernel,
)
from poreloop.engine.detector.tails import restart_tail, watch_tail
from poreloop.records import Samples


@bare_kernel
def _advance(s: State, ring: Samples, rows: np.ndarray) -> int:
    """Work through the samples in the ring. DONE means that more are needed."""
    while True:
        if s.rows >= len(rows) - 1:
            return FULL
        if s.mode == WAITING:
            if s.review_at > s.position:
                return DONE
            s.horizon = max(s.horizon, s.review_at)
            why = watch_tail(s, ring) if s.settling else REVIEW
        elif s.mode == OPEN and s.cursor >= s.cut_at:
            if s.start >= 0:
                close_event(s, ring, rows)
            return DONE
        elif (s.entered if s.mode == ENTERING else s.cursor) + FRAME > s.position:
            return DONE
        elif s.mode == OPEN:
            why = watch_open(s, ring)
        else:
            why = watch_blocked(s, ring) if s.mode == BLOCKED else enter(s, ring, rows)
        if why == HELD:
            close_event(s, ring, rows)
        elif why != DONE:
            return why


# For Python. These take the array of one state, which numba types far sooner than a record.


@entry_kernel
def scan(states: np.ndarray, ring: Samples, rows: np.ndarray, pa: Samples, stop: int) -> int:
    """Work through `pa`, whose last sample is the one before `stop`. DONE and ROWS mean that all of it is done."""
    s = states[0]
    while True:
        why = _advance(s, ring, rows)
        if why != DONE:
            return why
        if s.position >= stop:
            return ROWS if s.rows else DONE
        first = len(pa) - (stop - s.position)
        take(s, ring, pa[first : first + min(CHUNK, s.mask + 1 - (s.position & s.mask))])


@entry_kernel
def cut(states: np.ndarray, ring: Samples, rows: np.ndarray, at: int, end: int, hidden: Samples) -> None:
    """End what is open at a sample, by showing the automaton an open pore from there on. `hidden` is scratch space."""
    s = states[0]
    kept = s.position, s.horizon, s.open_samples, s.wander, s.wander_lessons
    for index in range(len(hidden)):
        hidden[index] = ring[np.uint64((at + index) & s.mask)]
        ring[np.uint64((at + index) & s.mask)] = s.polarity * s.open
    repeat_first_frame(s, ring)
    s.cut_at, s.cut_end, s.position, s.horizon = at, end, at + len(hidden), NEVER
    s.review_after = s.high_ignored_until = NEVER
    _advance(s, ring, rows)
    if s.start >= 0:  # a transient in the last samples stopped the automaton
        s.stop = max(at if s.mode == BLOCKED else s.stop, s.sure_until)
        close_event(s, ring, rows)
    for index in range(len(hidden)):
        ring[np.uint64((at + index) & s.mask)] = hidden[index]
    repeat_first_frame(s, ring)
    s.cut_at, s.high_ignored_until = NEVER, 0
    s.position, s.horizon, s.open_samples, s.wander, s.wander_lessons = kept


@entry_kernel
def begin_open(
    states: np.ndarray,
    at: int,
    stepped_at: int,
    after_pulse: bool,
    open_pa: float,
    polarity: float,
    level_pa: float,
    variances: np.ndarray,
    roughness: float,
    step_pa: float,
    lessons: int,
) -> None:
    """Look for events from `at` on. The arguments from `polarity` on are those of a `Level`."""
    s = states[0]
    s.polarity, s.open, s.settled = polarity, open_pa, min(level_pa, open_pa)
    for scale in range(len(variances)):
        s.variance[scale], s.noise[scale] = variances[scale], math.sqrt(variances[scale])
    s.step_pa, s.lessons, s.roughness, s.blocked_roughness = step_pa, lessons, roughness, roughness
    s.unsure_since, s.short_tail = stepped_at, after_pulse
    s.mode, s.cursor, s.open_from, s.mid, s.slow, s.high_frames, s.settling = OPEN, at, at, 0.0, 0.0, 0, 0
    set_thresholds(s)


@entry_kernel
def begin_unseen(states: np.ndarray, start: int, depth: float, sign: float) -> None:
    open_event(states[0], start, depth, sign)


@entry_kernel
def begin_tail(states: np.ndarray, begin: int) -> None:
    restart_tail(states[0], begin)


@entry_kernel
def limits(states: np.ndarray) -> tuple[float, float]:
    return possible_sizes(states[0])


@entry_kernel
def sum_up_to(states: np.ndarray, ring: Samples, sample: int) -> None:
    sum_to(states[0], ring, sample)


@entry_kernel
def close(states: np.ndarray, ring: Samples, rows: np.ndarray) -> None:
    close_event(states[0], ring, rows)
