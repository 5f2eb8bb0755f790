"""Calling the blockades of a recording as the live loop would have."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from poreloop.analysis.blockades import blockade_of
from poreloop.analysis.events import scan
from poreloop.analysis.tables.columns import detector_columns, gaps_of
from poreloop.analysis.tables.events import batches
from poreloop.analysis.tables.writing import Columns
from poreloop.cores import in_threads
from poreloop.engine.detector import ROW, Detector, as_events
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.models.classifier import Call, Classifier, Conditions, Weighing
from poreloop.models.paper import PaperClassifier
from poreloop.models.store import check_fit, same_bias
from poreloop.recordings.recording import Recording
from poreloop.records import UNKNOWN, Event

_PIECE_S = 0.25  # of a blockade in memory at once; a clog may last for hours
_NO_CALL = Call(UNKNOWN, 0.0, 0)


def classify_events(recording: Recording, classifier: Classifier, settings: DetectorSettings) -> Iterator[Columns]:
    """The event table with each event's first and last call, in one or more pieces.

    Events at another bias than the model's are `unknown`. A recording that has no others is refused.
    """
    source, trained_mv = recording.source, classifier.conditions_.bias_mv
    check_fit(classifier, Conditions(source.rate_hz, source.filter_hz))
    gaps, last_stop = gaps_of(recording), np.nan
    fitting = strays = 0
    stray_mv = None

    def called(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, Columns]:
        fits = same_bias(rows["bias_mv"], np.nan if trained_mv is None else trained_mv)
        events = zip(as_events(rows), fits, strict=True)
        calls = [calls_on(recording, event, classifier) if fit else [] for event, fit in events]
        return rows, fits, _call_columns(calls, source.rate_hz)

    # The paper's look is one long kernel. The early method's many short steps would only queue for the interpreter.
    each: Callable[..., Iterator[Any]] = in_threads if isinstance(classifier, PaperClassifier) else map
    for rows, fits, calls in each(called, batches(scan(recording.blocks(), Detector(source, settings)))):
        yield detector_columns(recording, rows, gaps, last_stop) | calls
        last_stop = rows["stop"][-1]
        fitting, strays = fitting + fits.sum(), strays + (~fits).sum()
        stray_mv = stray_mv if fits.all() else float(rows["bias_mv"][~fits][0])
    if not fitting:
        check_fit(classifier, Conditions(source.rate_hz, bias_mv=stray_mv))
        yield detector_columns(recording, np.empty(0, ROW), gaps) | _call_columns([], source.rate_hz)
    if strays:
        recording.notes.append(f"{strays:,} events are {UNKNOWN} for not being at the model's {trained_mv:g} mV.")


def calls_on(recording: Recording, event: Event, classifier: Classifier) -> list[Call]:
    """`weigh_blockade` of an event, which is read piece by piece and only as far as the classifier looks."""
    piece = blockade_of(recording, event, _PIECE_S)
    weighing = Weighing(classifier.look(piece.rate_hz, piece.noise))
    calls = weighing.feed(piece.fraction)
    while weighing.look.due is not None and event.sample + len(piece.fraction) < event.stop:
        event = replace(event, sample=event.sample + len(piece.fraction))
        piece = blockade_of(recording, event, max(_PIECE_S, 1 / piece.rate_hz))
        calls += weighing.feed(piece.fraction)
    return calls + weighing.finish(piece.whole)


def _call_columns(calls: list[list[Call]], rate_hz: float) -> Columns:
    firsts, lasts = ([(made or [_NO_CALL])[place] for made in calls] for place in (0, -1))
    return {
        "label": np.array([call.label for call in firsts], object),
        "confidence": np.array([call.confidence for call in firsts], float),
        "decided_s": np.array([call.samples for call in firsts], float) / rate_hz,
        "final_label": np.array([call.label for call in lasts], object),
    }
