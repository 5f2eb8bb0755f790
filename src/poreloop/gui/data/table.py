"""A table in order of sample, quick to add to and to search."""

from collections.abc import Mapping
from typing import Any

import numpy as np


class Table:
    """One array a column, and one row a sample index. At its capacity, the oldest tenth makes room."""

    def __init__(self, blank: Mapping[str, Any], capacity: int) -> None:
        """`blank` gives each column's value in a new row, and with it the column's type."""
        self._blank = {"sample": np.int64(0), **blank}
        self._capacity = max(capacity, 1)
        self._columns = {name: np.full(0, value) for name, value in self._blank.items()}
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, column: str) -> np.ndarray:
        return self._columns[column][: self._length]

    def fill(self, **columns: Any) -> None:
        """Give an empty table all of its rows at once."""
        self._grow(len(columns["sample"]))
        self._length = len(columns["sample"])
        for name, values in columns.items():
            self[name][:] = values

    def put(self, sample: int, **values: Any) -> int:
        """Set values in the row of this sample, which is made if need be. Returns the row."""
        row = self.find(sample)
        if row is None:
            row = self._insert(sample)
        self.set(row, **values)
        return row

    def set(self, row: int, **values: Any) -> None:
        for name, value in values.items():
            self._columns[name][row] = value

    def find(self, sample: int) -> int | None:
        samples = self["sample"]
        row = int(samples.searchsorted(sample))
        return row if row < self._length and samples[row] == sample else None

    def row_at(self, samples: Any) -> Any:
        """The last row at or before each sample; -1 where there is none."""
        return self["sample"].searchsorted(samples, "right") - 1

    def between(self, start: int, stop: int) -> slice:
        return slice(*self["sample"].searchsorted([start, stop]).tolist())

    def _grow(self, rows: int) -> None:
        self._columns = {
            name: np.concatenate([column, np.full(rows, self._blank[name])]) for name, column in self._columns.items()
        }

    def _insert(self, sample: int) -> int:
        if self._length == len(self._columns["sample"]) < self._capacity:
            self._grow(min(self._length + 64, self._capacity - self._length))
        if self._length == self._capacity:
            dropped = -(-self._capacity // 10)
            for column in self._columns.values():
                column[:-dropped] = column[dropped:]
            self._length -= dropped
        row, end = int(self["sample"].searchsorted(sample)), self._length
        for name, column in self._columns.items():
            if row < end:
                column[row + 1 : end + 1] = column[row:end]
            column[row] = self._blank[name]
        self._columns["sample"][row] = sample
        self._length += 1
        return row
