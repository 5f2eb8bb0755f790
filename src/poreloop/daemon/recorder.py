"""Writing a run to disk, off the loop's path and behind a buffer."""

import queue
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from poreloop.errors import PoreloopError, describe
from poreloop.home import home
from poreloop.recordings.formats import open_recording
from poreloop.recordings.native.folder import RecordingWriter
from poreloop.records import Action, Decision, Event, GainChange, JournalEntry, Source, VoltageChange

SYNC_EVERY_S = 0.07  # with the wait for its batch, a sample is on the disk within 100 ms
_RESERVE_S = 2.0  # of signal, on top of a megabyte: the run stops while what it has read still fits


def dated_folder(parent: Path, kind: str = "poreloop") -> Path:
    stem = f"{kind}-{datetime.now():%Y-%m-%d-%H%M%S}"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(parent / name for name in names if not (parent / name).exists())


class _Switch(NamedTuple):
    folder: Path
    done: Future[str]


class Recorder:
    """One thread writes and another syncs, so that a slow sync keeps no sample from reaching the system."""

    def __init__(self, folder: Path, source: Source, metadata: Callable[[], dict[str, Any]], batches: int) -> None:
        self.failure: str | None = None  # why the run must stop
        self.unfinished: str | None = None  # why a closed recording is not complete, which stops nothing
        self.disk_left_s: float | None = None
        self.written = 0  # samples of the whole run
        self._source = source  # as of the next sample to be written
        self._metadata = metadata
        self._bytes_per_s = source.rate_hz * np.dtype(source.dtype).itemsize
        self._check_room(folder)
        self._writer = RecordingWriter(folder, source, metadata())
        self.folders = [folder]
        self._first = 0  # the run's index of the present recording's first sample
        self._rescued = False
        self._queue: queue.Queue[tuple[np.ndarray, list[JournalEntry]] | _Switch | None] = queue.Queue(batches)
        self._not_closing = threading.Lock()
        self._closed = threading.Event()
        self._measure_disk()
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._write_all, self._sync_all)]
        for thread in self._threads:
            thread.start()

    def put(self, raw: np.ndarray, entries: list[JournalEntry]) -> None:
        """Queue samples and entries. Waits only when the buffer is full."""
        self._queue.put((raw, entries))

    def switch(self, folder: Path) -> Future[str]:
        """Go on in a new recording from the next sample, with none left out."""
        request = _Switch(folder, Future())
        try:
            self._queue.put_nowait(request)
        except queue.Full:
            threading.Thread(target=self._queue.put, args=(request,), daemon=True).start()
        return request.done

    def close(self) -> None:
        self._queue.put(None)
        for thread in self._threads:
            thread.join()
        self._finish(self._writer)

    def _write_all(self) -> None:
        for item in iter(self._queue.get, None):
            if not isinstance(item, _Switch):
                self._write(*item)
                continue
            try:
                self._check_room(item.folder)
                self._begin(item.folder)
                item.done.set_result(f"Recording to {item.folder}.")
            except Exception as error:  # whatever is wrong with the new place, the old recording goes on
                item.done.set_exception(error)
        self._closed.set()

    def _write(self, raw: np.ndarray, entries: list[JournalEntry]) -> None:
        if self._rescued and self._first + self._writer.samples < self.written:
            return  # a piece is missing, and nothing is ever spliced over
        try:
            self._writer.write(raw, _counted_from(self._first, entries))
        except Exception as error:  # were this thread to die, the run would go on unrecorded
            if self._rescue(error):
                return self._write(raw, entries)
        self.written += len(raw)
        for entry in entries:
            if isinstance(entry, GainChange):
                self._source = replace(self._source, scaling=entry.scaling)
            elif isinstance(entry, VoltageChange):
                self._source = replace(self._source, bias_mv=entry.mv)

    def _rescue(self, error: Exception) -> bool:
        """Save what has been read somewhere else, once, while the run is being stopped."""
        failure = f"Cannot write to {self._writer.folder}: {describe(error)}. The run has stopped."
        if not self._rescued:
            self._rescued = True
            with suppress(PoreloopError, OSError):
                self._begin(dated_folder(home() / "rescued"))
                self.failure = f"{failure} Its last samples are in {self._writer.folder}."
                return True
        self.failure = f"{failure} The samples from {self.written / self._source.rate_hz:.3f} s on could not be saved."
        return False

    def _begin(self, folder: Path) -> None:
        metadata = self._metadata() | {"continues": str(self._writer.folder)}
        old, self._writer = self._writer, RecordingWriter(folder, self._source, metadata)
        self._first = self.written
        self.folders.append(folder)
        self._threads.append(threading.Thread(target=self._finish, args=(old,)))
        self._threads[-1].start()

    def _finish(self, writer: RecordingWriter) -> None:
        try:
            with self._not_closing:
                writer.close()
            _write_events(writer.folder)
        except Exception as error:
            self.unfinished = (
                f"{writer.folder} could not be completed: {describe(error) or repr(error)}. "
                "`poreloop detect RUN --journal --out events.csv` rebuilds its table."
            )

    def _sync_all(self) -> None:
        while not self._closed.wait(SYNC_EVERY_S):
            try:
                with self._not_closing:
                    self._writer.sync()
                self._measure_disk()
            except OSError as error:
                self.failure = (
                    self.failure or f"Cannot save {self._writer.folder}: {error.strerror}. The run has stopped."
                )

    def _room_s(self, folder: Path) -> float:
        return (shutil.disk_usage(folder).free - 1e6) / self._bytes_per_s

    def _check_room(self, folder: Path) -> None:
        if self._room_s(next((one for one in (folder, *folder.parents) if one.is_dir()), folder)) < _RESERVE_S:
            raise PoreloopError(f"The disk that would hold {folder} is full.")

    def _measure_disk(self) -> None:
        with suppress(FileNotFoundError):  # the folder was renamed, which its open files survive
            self.disk_left_s = self._room_s(self._writer.folder)
            if self.disk_left_s < _RESERVE_S and not self.failure:
                self.failure = (
                    f"The disk that holds {self._writer.folder} is full. The run has stopped, with nothing lost."
                )


def _write_events(folder: Path) -> None:
    from poreloop.analysis.tables.runs import write_run_table

    write_run_table(open_recording(folder), folder / "events.csv")


def _counted_from(first: int, entries: list[JournalEntry]) -> list[JournalEntry]:
    """Entries as a recording that starts at the run's sample `first` counts them, less those of earlier captures."""
    if not first:
        return entries
    shifted: list[JournalEntry] = []
    for entry in entries:
        indices = {"sample": entry.sample - first}
        if isinstance(entry, Event):
            indices["stop"] = entry.stop - first
        elif isinstance(entry, Decision | Action) and entry.capture is not None:
            indices["capture"] = entry.capture - first
        if min(indices.values()) >= 0:
            shifted.append(replace(entry, **indices))
    return shifted
