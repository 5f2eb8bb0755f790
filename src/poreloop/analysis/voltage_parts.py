"""Cutting events where the voltage changed, so that each part can be measured against its own open current."""

from typing import NamedTuple

import numpy as np

from poreloop.engine.detector import ENDS
from poreloop.recordings.recording import Recording
from poreloop.records import VoltageChange

# After a change, a quarter of what follows is left to the capacitive current and its tail, within these bounds.
_SETTLING_S = (0.001, 0.01)
_LEAST_MV = 1.0  # under which the open current is too small to divide by


class VoltageCourse(NamedTuple):
    """From each of `samples` on, the voltage is `mv` and moves by `slope` a sample."""

    samples: np.ndarray
    mv: np.ndarray
    slope: np.ndarray
    uncertainty: np.ndarray


class Parts(NamedTuple):
    """At least one for each event, in order."""

    rows: np.ndarray  # like the detector's, with the part's own mean voltage and open current, less its settling
    event: np.ndarray
    starts: np.ndarray  # before the settling
    volts_per_s: np.ndarray
    readable: np.ndarray  # False where the current never settled, or the open current is unknown


def voltage_course(recording: Recording) -> VoltageCourse:
    lines = [(0, np.nan if recording.source.bias_mv is None else recording.source.bias_mv, 0.0, 0)]
    for mark in recording.marks_so_far:
        if isinstance(mark, VoltageChange):
            while lines[-1][0] > mark.sample:  # the end of a ramp that this cuts short
                lines.pop()
            since, mv, slope, _ = lines[-1]
            present_mv, to_mv = mv + slope * (mark.sample - since), np.nan if mark.mv is None else mark.mv
            if since == mark.sample:
                lines.pop()
            elif present_mv == to_mv and not slope:
                continue
            if mark.ramp_samples:
                lines.append((mark.sample, present_mv, (to_mv - present_mv) / mark.ramp_samples, mark.uncertainty))
            lines.append((mark.sample + mark.ramp_samples, to_mv, 0.0, mark.uncertainty))
    return VoltageCourse(*map(np.array, zip(*lines, strict=True)))


def split_at_changes(events: np.ndarray, course: VoltageCourse, rate_hz: float) -> Parts:
    """An event's first part keeps its voltage and open current. Later ones follow from those by Ohm's law."""
    first = np.searchsorted(course.samples, events["start"], "right") - 1
    counts = np.maximum(np.searchsorted(course.samples, events["stop"]) - first, 1)
    event = np.repeat(np.arange(len(events)), counts)
    if len(event) == len(events):
        return Parts(events, event, events["start"], np.zeros(len(event)), np.ones(len(event), bool))
    place = np.arange(len(event)) - (np.cumsum(counts) - counts)[event]
    later, rows, line = np.flatnonzero(place), events[event], first[event] + place
    line = line[later]
    rows["start"][later] = rows["stop"][later - 1] = course.samples[line]
    rows["end"][later - 1] = ENDS.index("ejected")  # which says that a change of voltage cut it short
    starts, lengths = rows["start"].copy(), (rows["stop"] - rows["start"])[later]
    settling = np.clip(lengths // 4, *np.ceil(np.multiply(_SETTLING_S, rate_hz)).astype(int)) + course.uncertainty[line]
    rows["start"][later] += np.where(settling < lengths, settling, 0)
    middles = (rows["start"] + rows["stop"])[later] / 2
    mv = course.mv[line] + course.slope[line] * (middles - course.samples[line])
    known = np.minimum(np.abs(mv), np.abs(rows["bias_mv"][later])) >= _LEAST_MV
    rows["open_pa"][later[known]] *= mv[known] / rows["bias_mv"][later[known]]
    rows["bias_mv"][later] = mv
    volts_per_s, readable = np.zeros(len(rows)), np.ones(len(rows), bool)
    volts_per_s[later], readable[later] = course.slope[line] * rate_hz / 1000, known & (settling < lengths)
    return Parts(rows, event, starts, volts_per_s, readable)
