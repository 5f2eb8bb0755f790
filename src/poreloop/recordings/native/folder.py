"""poreloop's own format: a folder of flat, append-only files. docs/specs/recording.md specifies it."""

import os
import sys
import threading
import time
from codecs import BOM_UTF8
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import partial
from io import FileIO
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
import numpy as np

from poreloop import __version__
from poreloop.errors import PoreloopError
from poreloop.recordings.contents import LARGEST, Channel, Contents, is_usable
from poreloop.recordings.flat import FlatFile
from poreloop.recordings.native.journal import encode_entries, read_entries, read_marks
from poreloop.recordings.recording import ReadOptions
from poreloop.records import ENCODER, GainChange, JournalEntry, Scaling, Source

FORMAT_VERSION = 1
MANIFEST, SIGNAL, JOURNAL = "manifest.json", "signal.bin", "journal.jsonl"
MAX_MANIFEST_BYTES = 1 << 22
"""A recording's manifest."""
MAX_COEFFICIENTS = 8
"""Coefficients in a recording's scaling, which has at least two."""

_COPY_BYTES = 1 << 22
_LITTER = {".ds_store", "desktop.ini", "thumbs.db"}  # what file managers leave in an empty folder


class _Version(msgspec.Struct):
    format: Literal["poreloop-recording"]
    version: int


class _Manifest(_Version):
    rate_hz: float
    dtype: Literal["int16", "int32", "int64", "int8", "uint16", "uint32", "uint64", "uint8", "float32", "float64"]
    scaling: Scaling
    bias_mv: float | None = None
    filter_hz: float | None = None
    software: str = ""
    metadata: dict[str, Any] = {}


def check_unused(folder: Path) -> None:
    """Refuse a place for a new recording unless nothing is there, or an empty folder."""
    if folder.exists() and (not folder.is_dir() or any(part.name.lower() not in _LITTER for part in folder.iterdir())):
        raise PoreloopError(f"{folder} already exists, and a recording never overwrites anything; choose a new folder.")


class RecordingWriter:
    """Writes a recording that can be opened at any moment, also after a kill or on a full disk.

    `samples` counts those written, which survive a kill; `synced` those that survive a power cut as well.
    """

    def __init__(self, folder: Path, source: Source, metadata: dict[str, Any]) -> None:
        self.folder = Path(folder)
        self.samples = 0
        self.synced = 0
        self._dtype = np.dtype(source.dtype).newbyteorder("<")
        self._journal_bytes = 0
        self._journal_synced = 0
        manifest = {
            "format": "poreloop-recording",
            "version": FORMAT_VERSION,
            "software": f"poreloop {__version__}",
            **msgspec.structs.asdict(source),
            "dtype": self._dtype.name,
            "metadata": metadata,
        }
        self._manifest = msgspec.json.format(ENCODER.encode(manifest)) + b"\n"
        _parse_manifest(self._manifest, self.folder / MANIFEST)  # never begin what could not be opened
        self._writing = threading.Lock()
        self._files, self._journal, self._signal = _create(self.folder, self._manifest)

    def write(self, raw: np.ndarray, entries: Iterable[JournalEntry] = ()) -> None:
        """Append samples and entries, all or none: after an `OSError` the same call can be made again."""
        stored = np.ascontiguousarray(raw.astype(self._dtype, casting="safe", copy=False)) if len(raw) else b""
        lines = encode_entries(entries)
        with self._writing:
            try:
                # The journal goes first, so that no sample is ever on disk without the marks that give it its meaning.
                _write_all(self._journal, lines)
                _write_all(self._signal, stored)
            except OSError:
                _cut(self._signal, self.samples * self._dtype.itemsize)
                _cut(self._journal, self._journal_bytes)
                raise
            self._journal_bytes += len(lines)
            self.samples += len(raw)

    @property
    def deleted(self) -> bool:
        """Whether the folder, or a part of it, has been deleted. One that was only moved is still whole."""
        if self._signal.closed:
            return False
        if not all(os.fstat(file.fileno()).st_nlink for file in (self._journal, self._signal)):
            return True
        return not all((self.folder / name).exists() for name in (MANIFEST, JOURNAL, SIGNAL)) and self.folder.is_dir()

    def copy_to(self, folder: Path) -> None:
        """Copy what the open files hold to a new folder, and go on there. Another thread may write meanwhile."""
        files, journal, signal = _create(folder, self._manifest)
        with files:
            while True:
                with self._writing:
                    if _copy_piece(self._journal, journal) and _copy_piece(self._signal, signal):
                        old_files, self._files = self._files, files.pop_all()
                        self._journal, self._signal, self.folder = journal, signal, folder
                        self._journal_synced = self.synced = 0
                        return old_files.close()
                time.sleep(0.001)  # the writing thread's turn

    def sync(self) -> None:
        """Wait until all that was written is on the disk. Another thread may write meanwhile."""
        samples, journal_bytes = self.samples, self._journal_bytes
        if self._signal.closed:
            return
        if self._journal_synced < journal_bytes:
            os.fsync(self._journal.fileno())
            self._journal_synced = journal_bytes
        if self.synced < samples:
            os.fsync(self._signal.fileno())
            self.synced = samples

    def close(self) -> None:
        """Sync and let go of the files. Safe to call twice."""
        with self._files:
            self.sync()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _create(folder: Path, manifest: bytes) -> tuple[ExitStack, FileIO, FileIO]:
    """Begin a recording. Returns what closes it, its journal and its signal."""
    check_unused(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as files:
        with FileIO(folder / MANIFEST, "x") as file:
            _write_all(file, manifest)
            os.fsync(file.fileno())
        journal, signal = (files.enter_context(FileIO(folder / name, "x+")) for name in (JOURNAL, SIGNAL))
        _sync_names(folder)
        return files.pop_all(), journal, signal


def _copy_piece(source: FileIO, copy: FileIO) -> bool:
    """Add the next piece to a copy, and say whether it has caught up."""
    source.seek(copy.tell())
    try:
        piece = source.read(_COPY_BYTES)
    finally:
        end = source.seek(0, os.SEEK_END)
    _write_all(copy, piece)
    return copy.tell() == end


def _write_all(file: FileIO, content: bytes | np.ndarray) -> None:
    rest = memoryview(content if isinstance(content, bytes) else content.view(np.uint8).data)
    while rest:
        rest = rest[file.write(rest) :]


def _cut(file: FileIO, size: int) -> None:
    with suppress(OSError):  # the failed write is the error to report, and readers pass over a ragged end
        file.seek(size)
        file.truncate()


def _sync_names(folder: Path) -> None:
    """Make new files' names survive a power cut. Windows, and some network disks, have no such call."""
    if sys.platform != "win32":
        with suppress(OSError), ExitStack() as stack:
            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            os.fsync(handle)


def read_contents(folder: Path, options: ReadOptions) -> Contents:
    if not (folder / MANIFEST).is_file():
        raise PoreloopError(f"{folder} is a folder with no {MANIFEST}, so it is not a poreloop recording.")
    _check_size((folder / MANIFEST).stat().st_size, folder / MANIFEST)
    manifest = _parse_manifest((folder / MANIFEST).read_bytes(), folder / MANIFEST)
    signal = FlatFile(folder / SIGNAL, np.dtype(manifest.dtype).newbyteorder("<"))
    journal = (folder / JOURNAL).absolute()
    notes: list[str] = []
    # A kill just after the manifest was written leaves these two out, but then nothing was recorded.
    missing = [path for path in (signal.path, journal) if not path.exists()]
    if missing and any(path.exists() and path.stat().st_size for path in (signal.path, journal)):
        raise PoreloopError(f"{folder} is not a whole recording: its {missing[0].name} is missing.")
    # Counted before the journal is read, so that a run that is still going on has all marks of these samples.
    samples = 0 if missing else signal.count(notes)
    marks = read_marks(journal, samples)
    for mark in marks:
        if isinstance(mark, GainChange):
            _check_scaling(mark.scaling, manifest.dtype, journal)
    channel = Channel(
        "current", "pA", manifest.rate_hz, samples, manifest.dtype, signal, manifest.scaling, manifest.filter_hz
    )
    return Contents(
        folder,
        f"poreloop {manifest.version}",
        [channel],
        bias_mv=manifest.bias_mv,
        marks=marks,
        journal=partial(read_entries, journal, samples),
        notes=notes,
        metadata=manifest.metadata,
    )


def _check_size(size: int, path: Path) -> None:
    if size > MAX_MANIFEST_BYTES:
        raise PoreloopError(f"{path} is larger than a manifest may be ({MAX_MANIFEST_BYTES:,} bytes).")


def _parse_manifest(text: bytes, path: Path) -> _Manifest:
    _check_size(len(text), path)
    text = text.removeprefix(BOM_UTF8)  # Notepad's, after someone has added a remark
    try:
        version = msgspec.json.decode(text, type=_Version).version
        manifest = msgspec.json.decode(text, type=_Manifest) if version == FORMAT_VERSION else None
    except (ValueError, RecursionError) as error:
        raise PoreloopError(f"{path} is not the manifest of a poreloop recording: {error}") from None
    if manifest is None:
        raise PoreloopError(
            f"{path} has format version {version}; this release reads {FORMAT_VERSION}. Update poreloop."
        )
    _check_scaling(manifest.scaling, manifest.dtype, path)
    if not abs(manifest.bias_mv or 0) < LARGEST:
        raise PoreloopError(f"{path} is damaged: {manifest.bias_mv:g} mV cannot be a bias.")
    return manifest


def _check_scaling(scaling: Scaling, dtype: str, path: Path) -> None:
    if not 2 <= len(scaling.coefficients) <= MAX_COEFFICIENTS or not is_usable(scaling, dtype):
        raise PoreloopError(f"{path}: a scaling needs 2 to {MAX_COEFFICIENTS} coefficients that give finite currents.")
