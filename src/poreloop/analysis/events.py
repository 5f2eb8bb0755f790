"""From a recording to its events: the live detector, fed with large blocks."""

from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from poreloop.analysis.detector_choice import settings_for
from poreloop.analysis.lowpass import low_passed
from poreloop.analysis.tables.events import Found, Tables, measure
from poreloop.analysis.tables.writing import joined
from poreloop.engine.detector import ENDS, Detector
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.errors import PoreloopError
from poreloop.recordings.formats import array_recording, open_recording
from poreloop.recordings.recording import Recording
from poreloop.records import Block

if TYPE_CHECKING:
    from pandas import DataFrame

Signal = Recording | str | PathLike[str] | ArrayLike


@overload
def detect(
    signal: Signal, rate_hz: float | None = None, *, levels: Literal[False] = False, **options: Any
) -> "DataFrame": ...
@overload
def detect(
    signal: Signal, rate_hz: float | None = None, *, levels: Literal[True], **options: Any
) -> tuple["DataFrame", "DataFrame"]: ...
def detect(
    signal: Signal,
    rate_hz: float | None = None,
    *,
    levels: bool = False,
    lowpass_hz: float | None = None,
    **settings: Any,
) -> "DataFrame | tuple[DataFrame, DataFrame]":
    """The table of events in a recording, a file, or an array of pA sampled at `rate_hz`.

    With `levels=True`, return the events and the table of their sub-levels. `lowpass_hz` filters the signal first.
    Other keywords are detector settings, such as `direction="enhancement"` or `min_depth=0.1`.
    """
    from pandas import DataFrame

    pieces = list(analyse(_as_recording(signal, rate_hz), lowpass_hz=lowpass_hz, levels=levels, **settings))
    events = DataFrame(joined(piece.events for piece in pieces), copy=False)
    if not levels:
        return events
    table = joined(piece.levels for piece in pieces)
    table["event"] = np.repeat(np.arange(len(events)), events["levels"])
    return events, DataFrame(table, copy=False)


def analyse(
    recording: Recording, *, lowpass_hz: float | None = None, levels: bool = False, **settings: Any
) -> Iterator[Tables]:
    """The tables of `detect`, in one or more pieces, as the recording is worked through."""
    recording, chosen = prepared(recording, lowpass_hz=lowpass_hz, **settings)
    return measure(recording, scan_blocks(recording.blocks(), Detector(recording.source, chosen)), levels=levels)


def prepared(
    recording: Recording, *, lowpass_hz: float | None = None, **settings: Any
) -> tuple[Recording, DetectorSettings]:
    """The signal and settings that a detector gets, from the keywords of `detect`."""
    return recording if lowpass_hz is None else low_passed(recording, lowpass_hz), settings_for(recording, **settings)


def find_events(
    recording: Recording, settings: DetectorSettings | None = None, progress: Callable[[float], None] | None = None
) -> np.ndarray:
    """The detector's rows for a whole recording. `progress` is told the share that is done."""
    detector = Detector(recording.source, settings or settings_for(recording))
    found = []
    for rows in scan(recording.blocks(), detector):
        found.append(rows)
        if progress:
            progress(detector.position / max(recording.samples, 1))
    return np.concatenate([rows for rows in found if len(rows)] or found[:1], dtype=found[0].dtype)


def scan(blocks: Iterable[Block], detector: Detector) -> Iterator[np.ndarray]:
    """The events that end in each block, and last the one that the end cuts short."""
    return (found.rows for found in scan_blocks(blocks, detector))


def scan_blocks(blocks: Iterable[Block], detector: Detector) -> Iterator[Found]:
    for block in blocks:
        yield Found(_real(detector.feed(block.pa, block.marks)), block)
    yield Found(_real(detector.finish()))


def _real(rows: np.ndarray) -> np.ndarray:
    ends, withdrawn = rows["end"], ENDS.index("withdrawn")
    return rows[ends != withdrawn] if withdrawn in ends.tolist() else rows


def _as_recording(signal: Signal, rate_hz: float | None) -> Recording:
    if isinstance(signal, Recording):
        if rate_hz not in (None, signal.rate_hz):
            raise PoreloopError(f"The recording's rate is {signal.rate_hz:g} Hz; leave rate_hz out.")
        return signal
    if isinstance(signal, str | PathLike):
        return open_recording(signal, rate_hz=rate_hz)
    if rate_hz is None:
        raise PoreloopError("An array of currents needs its rate: detect(pa, rate_hz=250_000).")
    return array_recording(signal, rate_hz)
