"""Opening a recording, whatever its format.

Every format opens as the same *recording*: one current channel in pA, with its sweeps laid end to end. Binary files are
read only where they are asked for, so memory does not grow with them.

A file is known by its first bytes, whatever its name. Some well-known formats are refused by name, with what to do
instead. Among them are POD5, SLOW5 and FAST5 files of single reads, which have no open pore between their reads.

- A truncated file gives its whole samples, and says so. Infinity is refused, with its place.
- NaN samples become gaps, with a note. Each keeps its place, so later times stay the file's own.
- An option that the file contradicts is refused. One that agrees with it is allowed.
- Whole numbers with no unit need `--scale`, and so does a channel in volts. Other values with no unit are read as pA,
  unless they all lie under 0.5, as amperes and most traces in nA do.
- A channel that would hold more than 0.1 mA is taken to be mislabelled. It is read only if you choose it, or if the
  file has no other current.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Contents, given_rate
from poreloop.recordings.flat import InMemory
from poreloop.recordings.parts import join_files, parts_beside, parts_in
from poreloop.recordings.recording import ReadOptions, Recording, check_rate
from poreloop.recordings.signatures import is_run, read_file
from poreloop.records import Source


def open_recording(
    path: str | PathLike[str] | Sequence[str | PathLike[str]],
    *,
    rate_hz: float | None = None,
    dtype: str | None = None,
    scale: float | None = None,
    channel: int | str | None = None,
    offset_pa: float | None = None,
    header_bytes: int | None = None,
    interleaved: int | None = None,
    join: bool = False,
) -> Recording:
    """Open a file or a poreloop run. Samples are read only when asked for, and come in pA.

    `rate_hz`, `dtype` and `scale` (pA per stored unit) are for files that do not describe themselves.
    `channel` is a name or a number from 0; by default it is the first channel that holds a current.
    `offset_pa` is a current that was subtracted from the file, and is added back.
    A raw file may begin with `header_bytes` to skip, and hold a number of `interleaved` channels.
    A list of files opens as the consecutive parts of one recording; `join` finds a file's other parts beside it.
    """
    options = ReadOptions(rate_hz, dtype, scale, channel, offset_pa, header_bytes, interleaved, join)
    if isinstance(path, list | tuple) and path and all(isinstance(part, str | PathLike) for part in path):
        return open_with(path[0], replace(options, parts=tuple(map(Path, path))))
    return open_with(path, options)  # type: ignore[arg-type]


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
    path = Path(path)
    # Channels get their final names here, so a reader is told only of a number.
    reading = replace(options, channel=options.channel if str(options.channel).isdecimal() else None)
    if path.is_dir() and not is_run(path) and not options.parts:
        parts: Sequence[Path] = parts_in(path)
    else:
        parts = options.parts or (parts_beside(path) if options.join else [path])
    if len(parts) == 1:
        contents = read_file(parts[0], reading)
    else:
        contents = join_files(path, parts, lambda part: read_file(part, reading))
        contents.notes.insert(0, f"{path.name}: {len(parts):,} files are read as one recording.")
    if contents.format != "raw binary" and (options.header_bytes or (options.interleaved or 1) > 1):
        raise PoreloopError(f"{path} describes itself ({contents.format}): leave out --header-bytes and --interleaved.")
    contents.name_channels()
    channel = contents.choose(None if options.all_channels else options.channel)
    check_rate(channel.rate_hz if channel.rate_hz or contents.journal else given_rate(path, options), path)
    return contents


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
