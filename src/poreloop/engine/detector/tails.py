"""The automaton after a change of voltage: it compares the means of ever longer spans with the remembered levels."""

import math

import numpy as np

from poreloop.engine.detector.noise import scale_within
from poreloop.engine.detector.state import DONE, FRAME, REVIEW, State, bare_kernel, inlined_kernel
from poreloop.records import Pore, Samples

PORES: tuple[Pore, ...] = ("settling", "absent", "railed")
SETTLING, ABSENT, RAILED = range(len(PORES))
IS_OPEN, IS_BLOCKED, IS_NEW = range(3)  # verdicts

_HIGHEST_TAIL = 1.35  # of the open current; events are looked for once a tail has fallen to this
_DRIFT = 0.1  # a level so little under the remembered one is still the open pore
_STEADY = 0.06  # the most that a steady current changes over three spans


@bare_kernel
def restart_tail(s: State, begin: int) -> None:
    s.tail_pore = SETTLING
    s.stepped_at = s.calm_from = s.steady_from = begin
    s.tail_sign, s.earlier_pa, s.plateau_pa = 0.0, math.inf, 0.0
    s.span = s.shortest_span
    s.review_at = begin + 2 * s.span


@bare_kernel
def _span(s: State, ring: Samples, first: int, stop: int) -> tuple[float, float, float]:
    """The mean, least and greatest sample."""
    total, least, most = 0.0, math.inf, -math.inf
    for sample in range(first, stop):
        pa = float(ring[np.uint64(sample & s.mask)])
        total, least, most = total + pa, min(least, pa), max(most, pa)
    return total / (stop - first), least, most


@inlined_kernel
def _side(polarity: float) -> int:
    return 0 if polarity > 0 else 1


@bare_kernel
def _fits(s: State, ring: Samples, polarity: float, earlier: float, mean: float, change: float) -> bool:
    """Whether the current is that of the remembered pore, open or blocked. If so, leave a verdict."""
    side = _side(polarity)
    open_pa = s.known_pa[side]
    if math.isnan(open_pa):
        return False
    noise = s.known_noise[side, scale_within(s.span)]
    first, last = polarity * earlier, polarity * mean
    lowest_open = open_pa - max(_DRIFT * open_pa, 4 * noise)
    s.verdict_polarity, s.verdict_pa = polarity, last
    if lowest_open <= last <= _HIGHEST_TAIL * open_pa and change < max(_STEADY * open_pa, 4 * noise):
        s.verdict = IS_OPEN
        return True
    if s.direction < 0 or max(first, last) >= lowest_open or min(first, last) < -0.1 * open_pa - 2 * noise:
        return False
    _, least, most = _span(s, ring, s.review_at - FRAME // 2, s.review_at)
    s.verdict = IS_BLOCKED
    return min(polarity * least, polarity * most) >= -max(0.15 * open_pa, 6 * s.known_noise[side, 0])


@bare_kernel
def _shows_new_level(s: State, size_pa: float, steady: bool) -> bool:
    """Whether there is enough to learn a level from. If so, leave a verdict."""
    now, look = s.review_at, s.step_look
    if not steady:
        s.steady_from = now - s.span
    elif size_pa > 0.8 * s.plateau_pa:  # a tail falls gently from one steady span to the next
        s.plateau_pa = size_pa
    s.verdict = IS_NEW
    # A second pore must be learnt in the short time for which a busy pore is open after a pulse.
    s.verdict_samples = now - max(s.steady_from, s.unlearnt_from)
    is_near_known = s.tail_sign != 0 and size_pa < 2.4 * s.known_pa[_side(s.tail_sign)]
    if s.after_pulse and is_near_known and s.verdict_samples > max(look // 4, 16 * FRAME):
        return True
    # Untold, this may be a pulse's own current, which is not worth learning.
    s.verdict_samples = look
    return now - max(s.calm_from, s.unlearnt_from) >= (3 * look if s.untold else 3 * look // 2)


@bare_kernel
def watch_tail(s: State, ring: Samples) -> int:
    """Weigh the two spans before `review_at`, and either move that on or leave a verdict for review."""
    now, span = s.review_at, s.span
    earlier, earlier_least, earlier_most = _span(s, ring, now - 2 * span, now - span)
    mean, least, most = _span(s, ring, now - span, now)
    least, most = min(least, earlier_least), max(most, earlier_most)
    change = max(abs(mean - earlier), abs(mean - s.earlier_pa))
    s.earlier_pa, sign = earlier, math.copysign(1.0, mean)
    if least <= s.low_rail or most >= s.high_rail or (least == most and abs(mean) > s.noiseless_rail_pa):
        s.calm_from, s.earlier_pa = now, math.inf
        if now - s.stepped_at > s.step_look:
            s.tail_pore = RAILED
    elif max(abs(mean), abs(earlier)) < s.absent_pa:
        s.tail_pore, s.calm_from, s.was_absent = ABSENT, now, 1
    elif s.tail_pore != SETTLING:
        restart_tail(s, now - span)
        return DONE
    elif _fits(s, ring, sign, earlier, mean, change) or _fits(s, ring, -sign, earlier, mean, change):
        return REVIEW
    elif sign != s.tail_sign and least * most > 0:
        s.tail_sign, s.plateau_pa = sign, 0.0
        s.stepped_at = s.calm_from = s.steady_from = now - span
    elif _shows_new_level(s, abs(mean), least < most and change < _STEADY * abs(mean)):
        return REVIEW
    longest = s.longest_span if s.tail_pore == SETTLING else 4 * s.longest_span
    s.span = max(min((now - s.stepped_at) // 4, longest), s.shortest_span)
    s.review_at = now + s.span
    return DONE
