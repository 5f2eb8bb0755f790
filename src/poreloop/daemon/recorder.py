"""Writing a run to disk, off the loop's path and behind a buffer."""

import queue
import re
import shutil
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from poreloop.errors import PoreloopError, describe
from poreloop.home import home
from poreloop.recordings.formats import open_recording
from poreloop.recordings.native.folder import RecordingWriter
from poreloop.records import GainChange, JournalEntry, Note, ProgramStart, Result, Source, VoltageChange

SYNC_EVERY_S = 0.07  # with the wait for its batch, a sample is on the disk within 100 ms
LOOK_BACK_S = 60.0  # how far in the past a recording on demand begins
_LOOK_BACK_BYTES = 1 << 28
_RESERVE_S = 2.0  # of signal, on top of a megabyte: the run stops while what it has read still fits


def dated_folder(parent: Path, kind: str = "poreloop", sample: object = None) -> Path:
    words = re.findall(r"\w+", str(sample or "")[:40])
    stem = "-".join([kind, f"{datetime.now():%Y-%m-%d-%H%M%S}", *words])
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(parent / name for name in names if not (parent / name).exists())


class _Piece(NamedTuple):
    raw: np.ndarray
    entries: list[JournalEntry]


class _Request(NamedTuple):
    folder: Path | None  # None ends the present recording
    described: dict[str, Any]
    done: Future[str]


class Recorder:
    """One thread writes and another syncs, so that a slow sync keeps no sample from reaching the system.

    While nothing is being recorded, the latest signal is held, and the next recording begins with it.
    `metadata` gives a manifest's metadata for the user's description of a sample.
    """

    def __init__(self, source: Source, metadata: Callable[[dict[str, Any]], dict[str, Any]], batches: int) -> None:
        self.failure: str | None = None  # why the run must stop
        self.unfinished: str | None = None  # why a closed recording is not complete, which stops nothing
        self.moved: str | None = None  # where a deleted recording went
        self.disk_left_s: float | None = None
        self.handled = 0  # samples of the whole run that are written, held or let go
        self.folders: list[Path] = []
        self.described: dict[str, Any] = {}
        self._source = source  # as of the first sample that is neither written nor let go
        self._metadata = metadata
        self._bytes_per_s = source.rate_hz * np.dtype(source.dtype).itemsize
        self._writer: RecordingWriter | None = None
        self._held: deque[_Piece] = deque()
        self._held_samples = 0
        self._most_held = min(LOOK_BACK_S, _LOOK_BACK_BYTES / self._bytes_per_s) * source.rate_hz
        self._first = 0  # the run's index of the present recording's first sample
        self._rescued = False
        self._program: ProgramStart | None = None  # as of `_source`; each recording holds its text
        self._results: dict[str, Result] = {}  # the latest of each measurement that no recording has yet
        self._queue: queue.Queue[_Piece | _Request | None] = queue.Queue(batches)
        self._not_closing = threading.Lock()
        self._closed = threading.Event()
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._write_all, self._sync_all)]
        for thread in self._threads:
            thread.start()

    @property
    def folder(self) -> Path | None:
        """Of the present recording."""
        return writer.folder if (writer := self._writer) else None

    def put(self, raw: np.ndarray, entries: list[JournalEntry]) -> None:
        """Queue samples and entries. Waits only when the buffer is full."""
        self._queue.put(_Piece(raw, entries))

    def record(self, folder: Path | None, described: dict[str, Any]) -> Future[str]:
        """Go on in a new recording, with no sample left out or written twice; or, with no folder, in none."""
        request = _Request(folder, described, Future())
        try:
            self._queue.put_nowait(request)
        except queue.Full:
            threading.Thread(target=self._queue.put, args=(request,), daemon=True).start()
        return request.done

    def close(self) -> None:
        self._queue.put(None)
        for thread in self._threads:
            thread.join()
        if self._writer:
            self._finish(self._writer)

    def _write_all(self) -> None:
        for item in iter(self._queue.get, None):
            if isinstance(item, _Piece):
                (self._write if self._writer else self._hold)(item)
                continue
            try:
                if item.folder:
                    item.done.set_result(self._begin_on_request(item.folder, item.described))
                else:
                    self._end_on_request(item.done)
            except Exception as error:  # whatever is wrong with the new place, the old recording goes on
                item.done.set_exception(error)
        self._closed.set()

    def _hold(self, piece: _Piece) -> None:
        self._held.append(piece)
        self._held_samples += len(piece.raw)
        self.handled += len(piece.raw)
        while self._held_samples > self._most_held:
            oldest = self._held.popleft()
            self._held_samples -= len(oldest.raw)
            self._follow(oldest.entries)

    def _write(self, piece: _Piece) -> None:
        assert self._writer
        if self._rescued and self._first + self._writer.samples < self.handled:
            return  # a piece is missing, and nothing is ever spliced over
        try:
            self._writer.write(piece.raw, _counted_from(self._first, piece.entries))
        except Exception as error:  # were this thread to die, the run would go on unrecorded
            if self._rescue(error):
                return self._write(piece)
        self.handled += len(piece.raw)
        self._follow(piece.entries)

    def _follow(self, entries: list[JournalEntry]) -> None:
        for entry in entries:
            if isinstance(entry, GainChange):
                self._source = replace(self._source, scaling=entry.scaling)
            elif isinstance(entry, VoltageChange):
                self._source = replace(self._source, bias_mv=entry.mv)
            elif isinstance(entry, ProgramStart):
                self._program = entry
            elif isinstance(entry, Result) and not self._writer:
                self._results[entry.name] = entry

    def _rescue(self, error: Exception) -> bool:
        """Save what has been read somewhere else, once, while the run is being stopped."""
        failure = f"Cannot write to {self.folder}: {describe(error)}. The run has stopped."
        if not self._rescued:
            self._rescued = True
            with suppress(PoreloopError, OSError):
                self._begin(_rescue_folder(), self.described)
                self.failure = f"{failure} Its last samples are in {self.folder}."
                return True
        self.failure = f"{failure} The samples from {self.handled / self._source.rate_hz:.3f} s on could not be saved."
        return False

    def _begin_on_request(self, folder: Path, described: dict[str, Any]) -> str:
        past_s = self._held_samples / self._source.rate_hz
        if _room_bytes(folder) / self._bytes_per_s < past_s + _RESERVE_S:
            raise PoreloopError(f"The disk that would hold {folder} is full.")
        self._begin(folder, described)
        if not past_s:
            return f"Recording to {folder}."
        self._write(_Piece(np.empty(0), [Note(self.handled, "The recording was asked for here.")]))
        return f"Recording to {folder}, from {past_s:.1f} s ago."

    def _begin(self, folder: Path, described: dict[str, Any]) -> None:
        old, metadata = self._writer, self._metadata(described)
        asked_s = self._held_samples / self._source.rate_hz
        started = datetime.now().astimezone() - timedelta(seconds=asked_s)
        metadata = {"started": started.isoformat(timespec="milliseconds"), "asked_s": asked_s} | metadata
        self._writer = RecordingWriter(folder, self._source, metadata | ({"continues": str(old.folder)} if old else {}))
        self.folders.append(folder)
        self.described = described
        if old:
            self._finish_aside(old, Future())
        self._first = self.handled = self.handled - self._held_samples
        held, self._held, self._held_samples = self._held, deque(), 0
        earlier: list[JournalEntry] = [*self._results.values(), *([self._program] if self._program else [])]
        self._results = {}
        held.appendleft(_Piece(np.empty(0), [replace(entry, sample=self._first) for entry in earlier]))
        for piece in held:
            self._write(piece)

    def _end_on_request(self, done: Future[str]) -> None:
        if not self._writer:
            raise PoreloopError("Nothing is being recorded.")
        old, self._writer, self.described = self._writer, None, {}
        self._finish_aside(old, done)

    def _finish_aside(self, writer: RecordingWriter, done: Future[str]) -> None:
        def finish() -> None:
            outcome = self._finish(writer) or f"{writer.folder} is complete."
            done.set_result(f"{outcome} Nothing is being recorded.")

        self._threads.append(threading.Thread(target=finish))
        self._threads[-1].start()

    def _finish(self, writer: RecordingWriter) -> str | None:
        """Complete a recording, or say why not."""
        try:
            with self._not_closing, writer:
                self._restore_if_deleted(writer)
            _write_events(writer.folder)
        except Exception as error:
            self.unfinished = (
                f"{writer.folder} could not be completed: {describe(error) or repr(error)}. "
                "`poreloop detect RUN --journal --out events.csv` rebuilds its table."
            )
            return self.unfinished
        return None

    def _restore_if_deleted(self, writer: RecordingWriter) -> None:
        if writer.deleted:
            was = writer.folder
            writer.copy_to(_rescue_folder())
            self.folders[self.folders.index(was)] = writer.folder
            self.moved = f"{was} was deleted in mid-run. All of it was saved, and is now in {writer.folder}."

    def _sync_all(self) -> None:
        while not self._closed.wait(SYNC_EVERY_S):
            if writer := self._writer:
                self._sync(writer)
            else:
                self.disk_left_s = None

    def _sync(self, writer: RecordingWriter) -> None:
        try:
            with self._not_closing:
                if not self.failure:  # a copy that failed is tried once more, at the end
                    self._restore_if_deleted(writer)
                writer.sync()
            self.disk_left_s = left_s = _room_bytes(writer.folder) / self._bytes_per_s
        except (OSError, PoreloopError) as error:
            self.failure = self.failure or f"Cannot save {writer.folder}: {describe(error)}. The run has stopped."
            return
        if left_s < _RESERVE_S and not self.failure:
            self.failure = f"The disk that holds {writer.folder} is full. The run has stopped, with nothing lost."


def _rescue_folder() -> Path:
    return dated_folder(home() / "rescued")


def _room_bytes(folder: Path) -> float:
    """On the disk of a folder, which may be yet to be made, or have been moved."""
    return shutil.disk_usage(next((one for one in (folder, *folder.parents) if one.is_dir()), folder)).free - 1e6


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
        for name in ("stop", "capture"):
            if (index := getattr(entry, name, None)) is not None:
                indices[name] = index - first
        if min(indices.values()) >= 0:
            shifted.append(replace(entry, **indices))
    return shifted
