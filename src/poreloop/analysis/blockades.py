"""Cutting one event out of a recording, in the form that classifiers take."""

import numpy as np

from poreloop.engine.detector import as_events
from poreloop.models.classifier import Blockade
from poreloop.recordings.recording import Recording
from poreloop.records import Event


def blockade_of(recording: Recording, event: Event | np.void, max_s: float | None) -> Blockade:
    """The first `max_s` of an event (a record, or a row from `find_events`), with the numbers that the loop sees."""
    if not isinstance(event, Event):
        (event,) = as_events(np.array([event]))
    length = event.stop - event.sample
    wanted = length if max_s is None else round(min(length, max_s * recording.rate_hz))
    pa, whole = recording.read(event.sample, event.sample + wanted), event.end == "natural" and wanted == length
    return Blockade.from_pa(pa, event.open_pa, event.noise_pa, recording.rate_hz, whole)
