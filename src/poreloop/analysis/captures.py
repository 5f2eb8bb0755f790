"""Capture rate, capture voltage and enrichment, defined once for the daemon, the monitor and the report.

The capture rate at a voltage is the captures there ÷ `open_samples` there. A clog is no capture. Times are samples.
"""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from poreloop.records import Entry, VoltageChange

UNKNOWN_MV = math.inf  # stands for the voltage of a file that gives none; its negative may stand for the other polarity
_PRESENCE_S = 1.0


class HeldVoltages(NamedTuple):
    """From each of `samples` on, the voltage is `mv`, to the nearest mV. It is NaN during a pulse or a ramp."""

    samples: np.ndarray
    mv: np.ndarray
    pulse: np.ndarray


def voltage_key(mv: float | np.ndarray | None) -> np.ndarray:
    """Voltages as they are told apart here."""
    return np.nan_to_num(np.round(np.asarray(mv, float)), nan=UNKNOWN_MV, posinf=UNKNOWN_MV, neginf=-UNKNOWN_MV) + 0.0


def held_voltages(first_mv: float | None, entries: Iterable[Entry]) -> HeldVoltages:
    """From the voltage at the first sample, and entries in order of which only the changes of voltage count."""
    changes = [VoltageChange(0, first_mv), *(entry for entry in entries if isinstance(entry, VoltageChange))]
    starts, ramps, pulses = np.array([(each.sample, each.ramp_samples, each.pulse) for each in changes], np.int64).T
    mv = np.where(pulses, np.nan, voltage_key(np.array([each.mv for each in changes], float)))
    reached = np.minimum(starts + ramps, np.append(starts[1:], np.iinfo(np.int64).max))
    pairs = np.stack([starts, reached], 1), np.stack([np.full(len(mv), np.nan), mv], 1), np.stack([pulses > 0] * 2, 1)
    needed = np.stack([ramps > 0, np.ones(len(mv), bool)], 1)
    return HeldVoltages(*(pair[needed] for pair in pairs))


def covered(starts: np.ndarray, stops: np.ndarray, times: np.ndarray) -> np.ndarray:
    """How much lies inside any of these spans before each time. Spans may overlap, and come in any order."""
    order = np.argsort(starts, kind="stable")
    stops = np.maximum.accumulate(np.append(0, stops[order]))
    starts = np.maximum(starts[order], stops[:-1])
    last = np.searchsorted(starts, times)
    return np.append(0, np.cumsum(np.maximum(stops[1:] - starts, 0)))[last] - np.maximum(stops[last] - times, 0)


def open_samples(
    starts: np.ndarray, stops: np.ndarray, voltages: HeldVoltages, edges: np.ndarray
) -> dict[float, np.ndarray]:
    """For each voltage, the samples between consecutive `edges` in which a molecule could have been captured.

    `starts` and `stops` are of everything that rules it out: events of any kind, and times with no pore. The settling
    after a change of voltage counts as open, since a molecule that enters then is a capture too.
    """
    stayed = _between_retries(starts, stops, voltages)
    starts, stops = np.append(starts, voltages.samples[stayed]), np.append(stops, voltages.samples[stayed + 1])
    cuts = np.union1d(edges, voltages.samples.clip(edges[0], edges[-1]))
    opened = np.diff(cuts - covered(starts, stops, cuts))
    mv = np.append(np.nan, voltages.mv)[np.searchsorted(voltages.samples, cuts[:-1], "right")]
    held = ~np.isnan(mv)
    keys, codes = np.unique(mv[held], return_inverse=True)
    totals = np.zeros((len(keys), len(edges) - 1))
    np.add.at(totals, (codes, np.searchsorted(edges, cuts[:-1][held], "right") - 1), opened[held])
    return dict(zip(keys.tolist(), totals, strict=True))


def _between_retries(starts: np.ndarray, stops: np.ndarray, voltages: HeldVoltages) -> np.ndarray:
    """Which of the held voltages lie between an event's pulse and a further one, with no capture in between.

    The molecule had stayed, but its event ends at the first pulse.
    """
    samples, _, pulse = voltages
    between = np.flatnonzero(pulse[:-2] & ~pulse[1:-1] & pulse[2:]) + 1
    if not (len(between) and len(starts)):
        return between[:0]
    order = np.argsort(starts, kind="stable")
    before, until = np.searchsorted(starts[order], [samples[between], samples[between + 1]])
    last_stop = stops[order][before - 1]
    pulsed = np.append(False, pulse)[np.searchsorted(samples, last_stop, "right")]
    return between[(before == until) & (before > 0) & pulsed & (last_stop <= samples[between])]


def presence_s(
    mv: np.ndarray, starts: np.ndarray, stops: np.ndarray, rate_hz: float, last_stop: int = 0
) -> Counter[float]:
    """For each voltage, for how long its captures were in the pore, or about to be within a second.

    The voltage with the most is the capture voltage. A count would choose one at which the pore flickers in brief
    bursts, and blocked time one at which a single molecule stuck. `last_stop` is that of the capture before these.
    """
    seconds = np.minimum(np.diff(stops, prepend=last_stop), stops - starts + _PRESENCE_S * rate_hz) / rate_hz
    keys, codes = np.unique(voltage_key(mv), return_inverse=True)
    return Counter(dict(zip(keys.tolist(), np.bincount(codes, seconds).tolist(), strict=True)))


def capture_voltage(presence: Counter[float]) -> float | None:
    return max(presence, key=presence.__getitem__, default=None)


def pore_time_enrichment(
    kept_samples: np.ndarray | float,
    blocked_samples: np.ndarray | float,
    kept: np.ndarray | float,
    captures: np.ndarray | float,
    ejections: np.ndarray | float,
) -> np.ndarray:
    """The kept molecules' share of the blocked time ÷ their share of the captures.

    It is NaN where nothing was ejected, as in a dry run: molecules that stay longer by nature are not enriched.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.divide(kept_samples, blocked_samples) / np.divide(kept, captures)
    return np.where(np.isfinite(ratio) & np.greater(ejections, 0), ratio, np.nan)


def open_stretches(starts: np.ndarray, stops: np.ndarray, seams: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Rows of start and stop, longest first: what lies between events and `seams`, such as steps and gaps.

    Each leaves out its first quarter, which may hold a transient's tail, and its very end.
    """
    firsts = np.sort(np.concatenate([[start], stops, seams])).clip(start, stop)
    lengths = np.maximum(np.sort(np.concatenate([starts, seams, [stop]])).clip(start, stop) - firsts, 0)
    whole = lengths == stop - start
    rows = np.stack([firsts + ~whole * (lengths // 4), firsts + lengths - ~whole * (lengths // 50)], 1)
    return rows[np.argsort(-lengths, kind="stable")].astype(np.int64)
