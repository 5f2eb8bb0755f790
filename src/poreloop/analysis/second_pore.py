"""Which events were measured while a second pore was in the membrane. Their depths are wrong, and many are false."""

import numpy as np

_LEAST_JUMP = 1.25  # of the open conductance, from one event to the next


def with_second_pore(starts: np.ndarray, conductance: np.ndarray, alarms: np.ndarray) -> np.ndarray:
    """True for the events in a stretch of raised open conductance in or before which a second pore raised an alarm.

    `conductance` is each event's open current ÷ its voltage, and `alarms` are samples, in order.
    """
    if not len(starts) or not len(alarms):
        return np.zeros(len(starts), bool)
    with np.errstate(divide="ignore", invalid="ignore"):
        jumps = np.log(conductance[1:] / conductance[:-1])
    firsts = np.r_[0, np.flatnonzero(np.abs(jumps) > np.log(_LEAST_JUMP)) + 1]  # of each stretch
    levels = conductance[firsts]
    before, after = np.r_[0, starts[firsts[1:] - 1]], np.r_[starts[firsts[1:]], np.inf]
    alarmed = np.less(alarms.searchsorted(before), alarms.searchsorted(after)).tolist()
    raised = np.zeros(len(firsts), bool)
    one_pore = levels[min(1, len(levels) - 1)]  # the first stretch has only the next to be compared with
    for place, level in enumerate(levels.tolist()):
        follows_one = place > 0 and raised[place - 1]
        raised[place] = (alarmed[place] or follows_one) and level > _LEAST_JUMP * one_pore
        one_pore = one_pore if raised[place] or np.isnan(level) else level
    return np.repeat(raised, np.diff(firsts, append=len(starts)))
