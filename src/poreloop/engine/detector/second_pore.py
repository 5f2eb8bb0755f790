"""A second pore that comes or goes while a molecule is in the first.

It moves the current by one pore's worth, in one step, whatever the molecule does. The molecule's row goes on.
"""

import numpy as np

from poreloop.dsp.means import means_of
from poreloop.engine.detector.automaton import Automaton
from poreloop.engine.detector.frames import FRAME
from poreloop.engine.detector.levels import Level, LevelFit, is_doubled, middle
from poreloop.engine.detector.tuning import T


def _cell(automaton: Automaton) -> int:
    """Samples that show a level. An edge lies within two cells."""
    return max(automaton.state.hold // 4, FRAME // 2)


def _is_one_pore(step_pa: float, pore_pa: float) -> bool:
    return abs(step_pa - pore_pa) < T.pore_step_doubt * pore_pa


def _is_passing(blocked_pa: float, pore_pa: float) -> bool:
    """From a full blockade, a step of one pore may just be the pore opening wider than before."""
    return blocked_pa > (T.beside_ratio - 1) * pore_pa


def came_beside(automaton: Automaton) -> Level | None:
    """The new open level, if the current has risen straight out of a blockade by one pore's worth."""
    a, e, model, trace = automaton.state, automaton.event, automaton.model, automaton.trace
    p, cell = model.state, _cell(automaton)
    if e.stop - e.since < 3 * cell:
        return None
    if automaton.entry in ("step", "transient") and e.stop - e.since < T.unsure_memories * p.memory:
        return None  # the tail of the step lifts the open pore as far
    if a.high_from < a.high_ignored_until:  # going over a fall of the baseline again, each event on its slope ends high
        return None
    before_pa = p.polarity * trace.span(e.stop - 2 * cell, e.stop - cell)[0]
    after_pa = middle(p.polarity * trace.read(a.high_from, a.cursor))
    risen = T.beside_ratio * e.left_open < after_pa and not is_doubled(after_pa, e.left_open)
    passing = _is_passing(before_pa, e.left_open)
    if not (risen and passing and _is_one_pore(after_pa - before_pa, min(model.past.of("pores"), default=e.left_open))):
        return None
    return model.level._replace(pa=e.left_open + after_pa - before_pa)


def with_both_open(automaton: Automaton, former: Level, fit: LevelFit, begin: int, now: int) -> Level | None:
    """The new open level, if a second pore came at `begin` and stayed.

    A molecule may be there already, or enter so soon that the fit finds its top level and not the open one.
    """
    trace, hold = automaton.trace, automaton.state.hold
    first, cell = max(begin, now - trace.kept), min(max(hold // 8, FRAME // 2), now - begin)
    sizes = former.polarity * means_of(trace.read(first, now), cell)
    if middle(sizes) < T.beside_ratio * former.pa:  # it did not stay; on real pores, a tail rises so
        return None
    if not is_doubled(sizes.max(), former.pa):
        return _after_missed_edge(automaton, former, first)
    if fit.level.pa * T.beside_ratio > sizes.max():
        return fit.level
    return former._replace(pa=middle(sizes[sizes * T.beside_ratio > sizes.max()]))


def _after_missed_edge(automaton: Automaton, former: Level, begin: int) -> Level | None:
    """The new open level, if a reset or a spike just after its edge kept `came_beside` from seeing a second pore."""
    hold = automaton.state.hold
    sizes = former.polarity * automaton.trace.read(max(begin - T.hold_factor * hold, 0), begin + hold)
    low = sizes < former.pa
    if not hold <= low.sum() < len(low):
        return None
    before_pa, after_pa = middle(sizes[low]), middle(sizes[~low])
    if _is_passing(before_pa, former.pa) and _is_one_pore(after_pa - before_pa, former.pa):
        return former._replace(pa=former.pa + after_pa - before_pa)
    return None


def came_in_pulse(automaton: Automaton, pulse: tuple[float | None, float], begin: int, now: int) -> Level | None:
    """The new open level, if a pulse ends at twice its usual current. A busy pore may hardly be open after it."""
    model = automaton.model
    if not model.pulses.is_doubled(*pulse):
        return None
    level = model.level._replace(pa=min(model.level.pa, model.used_pa))
    louder = level.scaled(2)._replace(
        roughness=automaton.trace.roughness(now - min(max((now - begin) // 2, 8 * FRAME), model.step_look), now)
    )
    return louder if model.is_gain_change(louder) else level._replace(pa=2 * level.pa)


def left_at(automaton: Automaton, begin: int, now: int, last: bool) -> tuple[int, bool] | None:
    """When the second pore left, if the blockade since `begin` shows that, and whether a molecule has stayed since.

    A current that only rests at one pore's level may be a full blockade of one of the two, unless this is the `last`
    chance to tell. The reviewer gives that more time.
    """
    e, p, cell = automaton.event, automaton.model.state, _cell(automaton)
    first = max(begin - 3 * cell * (begin == e.start), 0)
    sizes = p.polarity * means_of(automaton.trace.read(first, now), cell)
    margin_pa = max((T.beside_ratio - 1) * p.former, T.stray_sd * p.noise[2])
    higher = np.flatnonzero(sizes > p.former + margin_pa)
    edge = int(higher[-1]) if len(higher) else -1
    since = sizes[edge + 2 :]
    if len(since) < T.hold_factor:
        return None
    at, under = max(first + (edge + 1) * cell, e.since), since < p.former - margin_pa
    if automaton.entry in ("pulse", "step") and at - e.since < automaton.model.step_look // 2:
        return (at, False) if not under[0] else None  # a full blockade of one of two is less likely
    step_pa = sizes[max(edge - 1, 0)] - since[0]
    if _is_one_pore(step_pa, p.open - p.former) and (last or under.any()):
        return at, bool(under.all())
    return None
