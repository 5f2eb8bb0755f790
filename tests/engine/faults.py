"""All that the detector gets wrong on a bench, judged by the bench's truth."""

from bisect import bisect_right
from collections import Counter
from typing import NamedTuple

import numpy as np
from engine import benches
from engine.contract import chaos, check_contract
from engine.detecting import blocks, spans
from engine.traces import match

from poreloop.engine.detector import ENDS, ROW, Detector
from poreloop.engine.detector_settings import DetectorSettings

_BLOCK = 2000


class Faults(NamedTuple):
    """The gravest first."""

    rows: int  # false, missed, or with an edge that is over 5 ms off
    ends: int  # said to end by themselves though they were cut short, or the reverse
    currents: int  # with an open or a mean current that is over 5% off
    captures: int  # withdrawn, or missed though the event lasts 2 ms
    alarms: int  # false or missed
    states: int  # blocks after which the pore is not rightly said to be open or blocked
    edges: int  # the other edges' errors, in samples


def _run(bench):
    detector, found = Detector(bench.source, DetectorSettings(**dict(bench.settings))), bytearray()
    edges, alarms, states = np.ravel(bench.truth).tolist(), Counter(), 0
    for block in blocks(bench.pa, bench.marks, [_BLOCK]):
        found += detector.feed(*block).data
        alarms.update(change.why for change in detector.take_changes())
        blocked = bisect_right(edges, detector.position) % 2
        states += detector.pore not in (("blocked", "clogged") if blocked else ("open",))
    alarms.subtract(bench.alarms)
    return np.frombuffer(found + detector.finish().data, ROW), abs(alarms["gain"]) + abs(alarms["second-pore"]), states


def _wrong_currents(bench, rows, events):
    """The open current is known where 20 ms of open pore at one voltage come before an event."""
    before, marks = round(0.02 * bench.source.rate_hz), [mark.sample for mark in bench.marks]
    wrong = 0
    for row, event in zip(rows[["start", "stop", "open_pa", "residual"]].tolist(), events, strict=True):
        start, stop, open_pa, residual = row
        if bisect_right(marks, start) == bisect_right(marks, stop - 1):
            wrong += abs(bench.pa[start:stop].mean() - residual * open_pa) > 0.05 * abs(open_pa)
        first = start - before
        if first > bench.truth[event - 1][1] * (event > 0) and bisect_right(marks, first) == bisect_right(marks, start):
            wrong += abs(bench.pa[first:start].mean() - open_pa) > 0.05 * abs(open_pa)
    return wrong


def faults(bench):
    rows, alarms, states = _run(bench)
    withdrawn = rows["end"] == ENDS.index("withdrawn")
    rows, ms = rows[~withdrawn], bench.source.rate_hz / 1000
    assert (np.diff(spans(rows).ravel()) >= 0).all()
    ours, theirs = match(spans(rows).tolist(), bench.truth).T
    pairs = np.stack([spans(rows)[ours], np.reshape(bench.truth, (-1, 2))[theirs]])
    off = driven = np.abs(pairs[0] - pairs[1])
    if bench.drive is not None:  # no signal shows when a molecule leaves at 0 mV, so time counts as its voltage does
        driven = np.abs(np.subtract(*np.interp(pairs / ms, np.arange(len(bench.drive)), bench.drive.cumsum()))) * ms
    far = driven.max(axis=1) > 5 * max(ms, 10)
    cut = np.abs(pairs[1, :, 1, None] - [*bench.cuts, len(bench.pa)]).min(axis=1) < 30
    long = np.diff(pairs[1])[:, 0] > 2 * ms
    return Faults(
        rows=int(len(rows) + len(bench.truth) - 2 * len(ours) + far.sum()),
        ends=int(np.sum((rows["end"][ours] != ENDS.index("natural")) != (cut | (pairs[1, :, 0] < 30)))),
        currents=int(_wrong_currents(bench, rows[ours], theirs)),
        captures=int(withdrawn.sum() + np.sum(long & ~rows["live"][ours])),
        alarms=alarms,
        states=states,
        edges=int(off[~far].clip(max=5 * max(ms, 10)).sum()),
    )


def trial(family, seed):
    """A function that runs one bench and counts its faults. Chaos has no truth, so there only the contract holds."""
    if family == "chaos":
        signal = chaos(seed, 15_000 if seed % 2 else 40_000)
        return lambda: check_contract(*signal, [201 + seed % 3000]) or Faults(*[0] * len(Faults._fields))
    bench = getattr(benches, family)(seed)
    return lambda: faults(bench)
