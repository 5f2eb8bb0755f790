"""Cutting one event out of a recording, in the form that classifiers take."""

import math
from collections.abc import Iterator

import numpy as np

from poreloop.engine.detector import Interference, as_events
from poreloop.models.classifier import Blockade
from poreloop.recordings.recording import Recording
from poreloop.records import Event, VoltageChange


def blockade_of(recording: Recording, event: Event | np.void, max_s: float | None) -> Blockade:
    """The first `max_s` of an event (a record, or a row from `find_events`), with the numbers that the loop sees.

    Only a row knows of the hum, which is then taken out.
    """
    hum = Interference() if isinstance(event, Event) else Interference.of(event)
    if not isinstance(event, Event):
        (event,) = as_events(np.array([event]))
    return next(pieces_of(recording, event, hum, math.inf if max_s is None else max_s))


def pieces_of(recording: Recording, event: Event, hum: Interference, piece_s: float) -> Iterator[Blockade]:
    """An event, piece by piece, for as long as it is at its capture voltage. Only the last piece can be whole."""
    start, stop, rate_hz = event.sample, event.stop, recording.rate_hz
    for first in range(start, stop, step := max(round(min(piece_s * rate_hz, stop - start)), 1)):
        block = recording.block(first, min(first + step, stop))
        changes = [mark.sample for mark in block.marks if isinstance(mark, VoltageChange) and mark.sample > start]
        pa = block.pa[: changes[0] - first] if changes else block.pa
        whole = first + len(pa) == stop and event.end == "natural"
        yield Blockade.from_pa(hum.removed(pa, first), event.open_pa, event.noise_pa, rate_hz, whole)
        if changes:
            return
