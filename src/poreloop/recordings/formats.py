"""Opening a recording, whatever its format."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib import import_module
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Contents
from poreloop.recordings.flat import InMemory, find_beside
from poreloop.recordings.recording import ReadOptions, Recording, check_rate
from poreloop.records import Source

# Modules of this package, imported on use so that no format pays for another's library.
_READER_BY_SUFFIX = {".abf": "abf.reader", ".edh": "elements", ".npy": "npy", ".tdms": "tdms"}
_READER_BY_SUFFIX |= dict.fromkeys((".csv", ".tsv", ".txt", ".atf"), "text.reader")
_READER_BY_SIGNATURE = {b"ABF ": "abf.reader", b"ABF2": "abf.reader", b"\x93NUMPY": "npy", b"TDSm": "tdms"}
_NOT_READ = {
    b"PK\3\4": "a zip archive (.xlsx, .npz)",
    b"\x1f\x8b\x08\x00": "compressed with gzip",
    b"\x1f\x8b\x08\x08": "compressed with gzip",  # with the name of its file
    b"\x89HDF": "an HDF5 file",
    b"MATLAB": "a MATLAB file",
    b"PAR1": "a Parquet table",
}
_TEXT_BYTES = bytes(range(32, 127)) + b"\t\r\n"
_NATIVE_PARTS = {"manifest.json", "signal.bin", "journal.jsonl"}


def open_recording(
    path: str | PathLike[str],
    *,
    rate_hz: float | None = None,
    dtype: str | None = None,
    scale: float | None = None,
    channel: int | str | None = None,
    offset_pa: float | None = None,
) -> Recording:
    """Open a file or a poreloop run. Samples are read only when asked for, and come in pA.

    `rate_hz`, `dtype` and `scale` (pA per stored unit) are for files that do not describe themselves.
    `channel` is a name or a number from 0; by default it is the first channel that holds a current.
    `offset_pa` is a current that was subtracted from the file, and is added back.
    """
    return open_with(path, ReadOptions(rate_hz, dtype, scale, channel, offset_pa))


@dataclass(frozen=True)
class RecordedPore:
    """Names one current channel of one file, so that any process can open it."""

    path: Path  # as the user gave it
    channel: str | None = None  # its name, where it is one of all the file's pores
    options: ReadOptions = field(default_factory=ReadOptions)
    opened: Recording | None = None  # where the user gave a recording, and no path
    folder: Path = field(default_factory=Path.cwd)  # a cluster's workers have a working folder of their own

    def __str__(self) -> str:
        return f"{self.path} ({self.channel})" if self.channel else str(self.path)

    def open(self) -> Recording:
        if self.opened:
            return self.opened
        path = self.path if self.folder == Path.cwd() else self.folder / self.path
        if self.channel is None:
            recording = open_with(path, self.options)
        else:
            recording = _shared_contents(path, self.options).recording(replace(self.options, channel=self.channel))
        return replace(recording, path=self.path if recording.path == path else recording.path, channel=self.channel)


def pores_in(path: str | PathLike[str], options: ReadOptions | None = None) -> list[RecordedPore]:
    """One for each current channel of a file."""
    options = replace(options or ReadOptions(), channel="all")
    return [RecordedPore(Path(path), each.name, options) for each in _shared_contents(Path(path), options).pores()]


def _shared_contents(path: Path, options: ReadOptions) -> Contents:
    """The pores of a file are opened one after another, and parsing it anew for each would take longer than they do."""
    stat = path.stat() if path.exists() else None
    return _last_contents(path, options, stat and (Path.cwd(), stat.st_mtime_ns, stat.st_size))


@lru_cache(1)
def _last_contents(path: Path, options: ReadOptions, version: object) -> Contents:
    return contents_of(path, options)


def close_shared_file() -> None:
    """Let go of the file whose pores were opened last."""
    _last_contents.cache_clear()


def open_with(path: str | PathLike[str], options: ReadOptions) -> Recording:
    return contents_of(path, options).recording(options)


def contents_of(path: str | PathLike[str], options: ReadOptions) -> Contents:
    """All that a file holds, whether or not there is a current in it."""
    if not isinstance(path, str | PathLike):
        raise PoreloopError(f"A recording is opened by its path, not from {type(path).__name__}.")
    if options.all_channels:
        options = replace(options, channel=None)
    path, reader = _locate(Path(path))
    contents: Contents = import_module(f"poreloop.recordings.{reader}").read_contents(path, options)
    contents.name_channels()
    check_rate(contents.choose(options.channel).rate_hz, path)
    return contents


def _locate(path: Path) -> tuple[Path, str]:
    """The file or folder to read, and the module that reads it."""
    if not path.exists():
        raise PoreloopError(f"{path} does not exist.")
    if path.is_dir():
        return path, "native.folder"
    if path.name in _NATIVE_PARTS and path.with_name("manifest.json").is_file():
        return path.parent, "native.folder"
    if not path.is_file():
        raise PoreloopError(f"{path} is not a file on a disk.")
    suffix = path.suffix.lower()
    if suffix in (".mat", ".json") and (log := find_beside(path, ".log")):
        return log, "chimera"
    if suffix == ".log" and (find_beside(path, ".mat") or find_beside(path, ".json")):
        return path, "chimera"
    if suffix == ".dat" and path.with_name(f"{path.stem.rpartition('_')[0]}.edh").is_file():
        return path, "elements"
    return path, _reader_by_content(path)


def _reader_by_content(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(4096)
    if not head:
        raise PoreloopError(f"{path} is empty.")
    for signature, what in _NOT_READ.items():
        if head.startswith(signature):
            raise PoreloopError(f"{path} is {what}, which poreloop does not read as a recording.")
    for signature, reader in _READER_BY_SIGNATURE.items():
        if head.startswith(signature):
            return reader
    is_text = len(head.translate(None, _TEXT_BYTES)) < len(head) / 50 and (b"\n" in head or b"\r" in head)
    return _READER_BY_SUFFIX.get(path.suffix.lower(), "text.reader" if is_text else "raw")


def array_recording(pa: ArrayLike, rate_hz: float) -> Recording:
    """A recording of currents in pA that are in memory already."""
    values = np.asarray(pa)
    if values.ndim != 1 or values.dtype.kind not in "iuf":
        raise PoreloopError(
            f"The current must be a one-dimensional array of numbers, not {values.dtype} of shape {values.shape}."
        )
    if not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    return Recording(None, Source(check_rate(rate_hz, "rate_hz"), values.dtype.name), len(values), InMemory(values))
