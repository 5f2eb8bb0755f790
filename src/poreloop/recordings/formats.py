"""Opening a recording, whatever its format."""

import math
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
) -> Recording:
    """Open a file or a poreloop run. Samples are read only when asked for, and come in pA.

    `rate_hz`, `dtype` and `scale` (pA per stored unit) are for files that do not describe themselves.
    `channel` is a name or a number from 0; by default it is the first channel that holds a current.
    """
    return open_with(path, ReadOptions(rate_hz, dtype, scale, channel))


def open_with(path: str | PathLike[str], options: ReadOptions) -> Recording:
    return contents_of(path, options).recording(options)


def contents_of(path: str | PathLike[str], options: ReadOptions) -> Contents:
    """All that a file holds, whether or not there is a current in it."""
    if options.rate_hz is not None:
        check_rate(options.rate_hz, "--rate")
    if options.scale is not None and not 1e-20 < math.fabs(options.scale) < 1e20:
        raise PoreloopError(f"--scale is pA per stored unit, and cannot be {options.scale:g}.")
    path, reader = _locate(Path(path))
    contents: Contents = import_module(f"poreloop.recordings.{reader}").read_contents(path, options)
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
