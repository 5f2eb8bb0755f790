"""The event and level tables, from the detector's rows and a second look at the signal."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple

import numpy as np

from poreloop.analysis.batch import usable_cores
from poreloop.analysis.event_columns import detector_columns, gaps_of
from poreloop.analysis.levels import levels_of
from poreloop.analysis.levels_kernels import LEVEL
from poreloop.analysis.levels_response import ENOUGH_EVENTS, response_of
from poreloop.analysis.tables import Columns
from poreloop.engine.detector import ROW
from poreloop.recordings.recording import Recording

_BATCH_EVENTS = 1 << 13
_BATCH_SAMPLES = 1 << 22  # events are read a second time, and should still be in the system's cache by then
_MOST_THREADS = 4  # keep up with the detector even when the pore is always blocked


class Tables(NamedTuple):
    events: Columns
    levels: Columns  # empty unless asked for; `event` counts from this piece's first


def measure(recording: Recording, found: Iterable[np.ndarray], *, levels: bool = False) -> Iterator[Tables]:
    """The tables, in one or more pieces, of rows as they are found. Other threads fit the levels meanwhile."""
    gaps = gaps_of(recording)
    found = iter(found)
    first = _at_least(ENOUGH_EVENTS, found)
    if not first:
        yield _tables(recording, np.empty(0, ROW), np.empty(0, LEVEL), gaps, np.nan)
        return
    response = response_of(recording, np.concatenate(first, dtype=ROW))
    threads = min(usable_cores(), _MOST_THREADS)
    fitting: deque[tuple[np.ndarray, Future[np.ndarray]]] = deque()
    last_stop = np.nan

    def finish_oldest() -> Tables:
        nonlocal last_stop
        rows, future = fitting.popleft()
        tables = _tables(recording, rows, future.result(), gaps, last_stop)
        last_stop = rows["stop"][-1]
        return tables if levels else tables._replace(levels={})

    with ThreadPoolExecutor(threads) as pool:
        for rows in _batches(chain(first, found)):
            fitting.append((rows, pool.submit(levels_of, recording, rows, response)))
            if len(fitting) > threads:
                yield finish_oldest()
        while fitting:
            yield finish_oldest()


def _tables(recording: Recording, rows: np.ndarray, levels: np.ndarray, gaps: np.ndarray, last_stop: float) -> Tables:
    event, residual, variance = levels["event"], levels["residual"], levels["variance"]
    lengths = levels["stop"] - levels["start"]
    counts = np.bincount(event, minlength=len(rows))
    firsts = np.cumsum(counts) - counts
    length = np.add.reduceat(lengths, firsts)
    lowest, highest = np.minimum.reduceat(residual, firsts), np.maximum.reduceat(residual, firsts)
    settled = np.where(np.isnan(variance), 0.0, lengths)
    with np.errstate(invalid="ignore"):
        noise = np.sqrt(np.add.reduceat(np.nan_to_num(variance) * settled, firsts) / np.add.reduceat(settled, firsts))
    events = detector_columns(recording, rows, gaps, last_stop) | {
        "levels": counts,
        "deepest_residual": np.where(rows["residual"] > 1, highest, lowest),
        "blocked_noise_pa": noise * np.abs(rows["open_pa"]),
        "corrected_dwell_s": length / recording.rate_hz,
        "corrected_residual": np.add.reduceat(residual * lengths, firsts) / length,
    }
    start_s, dwell_s = levels["start"] / recording.rate_hz, lengths / recording.rate_hz
    return Tables(events, {"event": event.copy(), "start_s": start_s, "dwell_s": dwell_s, "residual": residual.copy()})


def _at_least(count: int, found: Iterator[np.ndarray]) -> list[np.ndarray]:
    """The first pieces, up to so many rows or to the end."""
    taken = []
    for rows in filter(len, found):
        taken.append(rows)
        if (count := count - len(rows)) <= 0:
            break
    return taken


def _batches(found: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The rows in batches that are worth a thread's while, and whose levels take little memory."""
    waiting: list[np.ndarray] = []
    count = since = 0
    for rows in filter(len, found):
        waiting.append(rows)
        count += len(rows)
        if count >= _BATCH_EVENTS or rows["stop"][-1] - since >= _BATCH_SAMPLES:
            yield np.concatenate(waiting, dtype=ROW)
            waiting, count, since = [], 0, rows["stop"][-1]
    if waiting:
        yield np.concatenate(waiting, dtype=ROW)
