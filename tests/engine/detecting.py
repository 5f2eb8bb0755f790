"""Running the detector over a whole signal."""

import numpy as np

from poreloop.engine.detector import ENDS, Detector
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.records import Source

BLOCK = 1 << 17


def blocks(pa, marks, sizes):
    """Pieces of the signal with their marks; the sizes are used in turn."""
    start, turn = 0, 0
    while start < len(pa):
        stop = start + sizes[turn % len(sizes)]
        yield pa[start:stop], [mark for mark in marks if start <= mark.sample < stop]
        start, turn = stop, turn + 1


def all_rows(pa, source, marks=(), sizes=(BLOCK,), **settings):
    detector = Detector(source, DetectorSettings(**settings))
    found = [detector.feed(*block).tobytes() for block in blocks(pa, marks, sizes)]
    last = detector.finish()
    return np.frombuffer(b"".join(found) + last.tobytes(), last.dtype)


def detect(pa, rate_hz=250e3, marks=(), source=None, **settings):
    rows = all_rows(pa, source or Source(rate_hz), marks, **settings)
    return rows[rows["end"] != ENDS.index("withdrawn")]


def spans(rows):
    return np.column_stack([rows["start"], rows["stop"]])


def ends(rows):
    return [ENDS[end] for end in rows["end"]]
