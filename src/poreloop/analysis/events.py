"""From a recording to its events: the live detector, fed with large blocks."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from poreloop.analysis.batch import Batch, Input
from poreloop.analysis.choice import EVERY_EVENT, EventChoice
from poreloop.analysis.detector_choice import settings_for
from poreloop.analysis.levels.fit import warm_up
from poreloop.analysis.lowpass import low_passed
from poreloop.analysis.tables.events import Found, Tables, measure
from poreloop.analysis.tables.writing import joined
from poreloop.compiled import compiling_alongside
from poreloop.engine.detector import ENDS, Detector
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.engine.direction import UnclearOpenPore
from poreloop.errors import PoreloopError
from poreloop.recordings.formats import array_recording
from poreloop.recordings.recording import ReadOptions, Recording
from poreloop.records import Block

if TYPE_CHECKING:
    from pandas import DataFrame

Signal = Input | Iterable[Input] | ArrayLike

_NO_EVENTS = "No events: "


@overload
def detect(
    signal: Signal, rate_hz: float | None = None, *, levels: Literal[False] = False, **options: Any
) -> "DataFrame": ...
@overload
def detect(
    signal: Signal, rate_hz: float | None = None, *, levels: Literal[True], **options: Any
) -> tuple["DataFrame", "DataFrame"]: ...
def detect(
    signal: Signal, rate_hz: float | None = None, *, levels: bool = False, **options: Any
) -> "DataFrame | tuple[DataFrame, DataFrame]":
    """The table of events in one or several recordings or files, or in an array of pA sampled at `rate_hz`.

    With `levels=True`, return the events and the table of their sub-levels. `lowpass_hz` filters the signal first.
    The keywords of `poreloop.open` say how files are read, and `channel="all"` takes every pore in them.
    `min_dwell_s`, `max_dwell_s`, `min_residual`, `max_residual`, `bias_mv`, `start_s` and `stop_s` choose events.
    Other keywords are detector settings, such as `direction="enhancement"` or `min_depth=0.1`.
    The table's `attrs` hold the counts of events `left_out`, the `dead_channels` and the `notes`.
    """
    from pandas import DataFrame

    batch = Batch.of(_as_recordings(signal, rate_hz, options), rate_hz=rate_hz, **options)
    work = partial(analyse, levels=levels, choice=batch.choice, **batch.detection)
    pieces = [piece for _, piece in batch.stream(work)]
    events = DataFrame(joined(piece.events for piece in pieces), copy=False)
    dead = {str(pore): reason for pore, reason in batch.dead.items()}
    events.attrs = {"left_out": dict(batch.left_out), "dead_channels": dead, "notes": batch.notes}
    for note in batch.notes:
        if _NO_EVENTS in note and not len(events):
            warnings.warn(note, stacklevel=2)
    if not levels:
        return events
    table = joined(piece.levels for piece in pieces)
    table["event"] = np.repeat(np.arange(len(events)), events["levels"])
    return events, DataFrame(table, copy=False)


def analyse(
    recording: Recording, *, levels: bool = False, choice: EventChoice = EVERY_EVENT, **detection: Any
) -> Iterator[Tables]:
    """The tables of `detect`, in one or more pieces, as the recording is worked through."""
    try:
        with compiling_alongside(warm_up):
            recording, settings = prepared(recording, **detection)
            detector, count = Detector(recording.source, settings), 0
    except UnclearOpenPore as error:
        recording.notes.append(f"{_NO_EVENTS}{error}")
        yield from measure(recording, (), levels=levels)
        return
    for events, fitted in measure(recording, scan_blocks(recording.blocks(), detector), levels=levels):
        count += len(events["residual"])
        if levels and recording.channel:
            fitted = fitted | {"channel": events["channel"][fitted["event"]]}
        kept = choice.select(recording, events)
        if levels and not kept.all():
            fitted = {name: values[kept[fitted["event"]]] for name, values in fitted.items()}
            fitted["event"] = (np.cumsum(kept) - 1)[fitted["event"]]
        yield Tables(events if kept.all() else {name: values[kept] for name, values in events.items()}, fitted)
    if not count and recording.samples:
        recording.notes.append(f"{_NO_EVENTS}{_what_was_seen(detector)}")


def _what_was_seen(detector: Detector) -> str:
    if detector.direction_in_doubt:
        return "the events may raise the current. If so give --direction enhancement, and if not, blockade."
    if detector.clipped_samples > detector.position / 2:
        return "the current is at the rail most of the time. Is the gain too high?"
    if detector.open_samples and math.isfinite(detector.open_pa):
        return (
            f"the open pore is at {detector.open_pa:.4g} pA with {detector.noise_pa:.2g} pA rms of noise, and nothing "
            "stood out of that. For upward events give --direction, and for faint ones try --lowpass."
        )
    mean_pa, rms_pa, _ = detector.reading()
    return (
        f"no open pore was found, and the signal ends at {mean_pa:.3g} pA with {rms_pa:.2g} pA rms of noise. "
        "If its baseline was subtracted, give the open current with --offset PA."
    )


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


def _as_recordings(signal: Any, rate_hz: float | None, options: dict[str, Any]) -> Input | Iterable[Input]:
    """For an array, this takes `offset_pa` out of the options."""
    if isinstance(signal, Recording):
        if rate_hz not in (None, signal.rate_hz):
            raise PoreloopError(f"The recording's rate is {signal.rate_hz:g} Hz; leave rate_hz out.")
        return signal
    signal = list(signal) if isinstance(signal, Iterator) else signal
    first = signal[0] if isinstance(signal, list | tuple) and signal else signal
    if isinstance(first, Recording | str | PathLike):
        return signal
    if rate_hz is None:
        raise PoreloopError("An array of currents needs its rate: detect(pa, rate_hz=250_000).")
    recording = array_recording(signal, rate_hz)
    offset_pa = ReadOptions(offset_pa=options.pop("offset_pa", None)).offset_pa
    return array_recording(recording.read() + np.float32(offset_pa), rate_hz) if offset_pa else recording
