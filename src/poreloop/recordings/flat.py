"""Samples that lie in a file at a fixed stride: the storage behind nearly every format."""

from bisect import bisect_right
from collections.abc import Sequence
from io import FileIO
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from poreloop.errors import PoreloopError
from poreloop.recordings.recording import RawReader

_PIECE_BYTES = 1 << 20  # interleaved channels pass through a buffer of this size
_LINE_BYTES, _LEAST_STEPPED = 64, 1 << 14


class FlatFile:
    """Reads one column of a table of numbers on disk.

    Each read opens the file anew. So reads are thread-safe, the reader can go to another process, Windows lets the
    file be moved, and, unlike a memory map, nothing that was read stays resident.
    """

    def __init__(self, path: Path, dtype: np.dtype | str, offset: int = 0, columns: int = 1, column: int = 0) -> None:
        self.path = path.absolute()
        self._name = str(self.path)
        self.dtype = np.dtype(dtype)
        self._offset = offset
        self._columns = columns
        self._column = column
        self._row_bytes = columns * self.dtype.itemsize

    def count(self, notes: list[str], promised: int | None = None) -> int:
        """How many whole samples the file holds, up to those that its header promises. A shortfall is noted."""
        whole, spare = divmod(max(self.path.stat().st_size - self._offset, 0), self._row_bytes)
        if promised is None:
            if spare:
                notes.append(f"{self.path.name} is truncated inside a sample; its {whole:,} whole samples are read.")
            return whole
        if whole < promised:
            notes.append(f"{self.path.name} is truncated: it holds {whole:,} of its {promised:,} samples.")
        return min(whole, promised)

    def __call__(self, start: int, stop: int) -> np.ndarray:
        at_byte = self._offset + int(start) * self._row_bytes
        values = _empty_in_step(stop - start, self.dtype.newbyteorder("="), at_byte)
        if start < stop:
            with FileIO(self._name) as file:
                self._fill(values, file, at_byte)
        return values

    def _fill(self, values: np.ndarray, file: FileIO, at_byte: int) -> None:
        file.seek(at_byte)
        if self._columns == 1 and self.dtype.isnative:
            self._read_into(values, file)
            return
        step = max(_PIECE_BYTES // self._row_bytes, 1)
        buffer = np.empty((min(step, len(values)), self._columns), self.dtype)
        for at in range(0, len(values), step):
            rows = buffer[: len(values) - at]
            self._read_into(rows, file)
            values[at : at + step] = rows[:, self._column]

    def _read_into(self, values: np.ndarray, file: FileIO) -> None:
        done = file.readinto(values.data) or 0
        while done < values.nbytes:  # one read gives at most 2 GB
            if not (more := file.readinto(values.reshape(-1).view(np.uint8)[done:].data)):
                raise PoreloopError(f"{self.path} has become shorter since it was opened.")
            done += more


class Scattered(FlatFile):
    """The same, for a table that lies in blocks: `lengths[i]` rows begin at the byte `places[i]`."""

    def __init__(
        self,
        path: Path,
        dtype: np.dtype | str,
        places: ArrayLike,
        lengths: ArrayLike,
        columns: int = 1,
        column: int = 0,
    ) -> None:
        super().__init__(path, dtype, 0, columns, column)
        self._places = np.asarray(places, np.int64)
        self._edges = np.append(0, np.cumsum(lengths, dtype=np.int64))

    def __call__(self, start: int, stop: int) -> np.ndarray:
        if start == stop:
            return np.empty(0, self.dtype.newbyteorder("="))
        first, last = self._edges.searchsorted(start, "right") - 1, self._edges.searchsorted(stop)
        edges = self._edges[first : last + 1].clip(start, stop)
        places = (self._places[first:last] + (edges[:-1] - self._edges[first:last]) * self._row_bytes).tolist()
        values = _empty_in_step(stop - start, self.dtype.newbyteorder("="), places[0])
        with FileIO(self._name) as file:
            for place, (low, high) in zip(places, pairwise((edges - start).tolist()), strict=True):
                self._fill(values[low:high], file, place)
        return values


def _empty_in_step(count: int, dtype: np.dtype, at_byte: int) -> np.ndarray:
    """Room for values from that place in a file. AMD processors copy four times slower to just past it in a page."""
    if count < _LEAST_STEPPED:
        return np.empty(count, dtype)
    room = np.empty(count + _LINE_BYTES, dtype)
    return room[(at_byte - room.ctypes.data) % _LINE_BYTES // dtype.itemsize :][:count]


class Joined:
    """Reads several stretches of samples as if they were laid end to end."""

    def __init__(self, readers: Sequence[RawReader], lengths: Sequence[int]) -> None:
        self._readers = readers
        self._edges = [0, *accumulate(lengths)]

    def __call__(self, start: int, stop: int) -> np.ndarray:
        pieces = []
        for part in range(min(bisect_right(self._edges, start), len(self._readers)) - 1, len(self._readers)):
            first, end = self._edges[part : part + 2]
            pieces.append(self._readers[part](max(start, first) - first, min(stop, end) - first))
            if end >= stop:
                break
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


class InMemory:
    """Reads an array. What it gives cannot be written to, since it is the array itself."""

    def __init__(self, values: np.ndarray) -> None:
        self._values = values.view()
        self._values.flags.writeable = False

    def __call__(self, start: int, stop: int) -> np.ndarray:
        return self._values[start:stop]


def find_beside(path: Path, suffix: str) -> Path | None:
    """The file of the same name with that suffix, in either letter case."""
    return next((other for other in map(path.with_suffix, (suffix, suffix.upper())) if other.is_file()), None)
