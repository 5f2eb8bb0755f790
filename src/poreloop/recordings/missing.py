"""Samples that are NaN, which become gaps. They keep their places, so that later times stay the file's own."""

from collections.abc import Callable, Sequence
from functools import cached_property
from heapq import merge
from operator import attrgetter
from typing import Any

import numpy as np

from poreloop.records import Blank, Gap, Mark

MOST_MISSING = 0.05
"""The share of a channel that is empty or NaN."""
MOST_NAN_GAPS = 100_000
"""Stretches of NaN in a binary file."""

_PIECE = 1 << 17


class LazyMarks(Sequence[Mark]):
    """Marks that take a pass through the file to find. None is a change of gain, so `read` does without them."""


def runs_of(missing: np.ndarray) -> np.ndarray:
    """Rows of start and stop."""
    return np.flatnonzero(np.diff(missing, prepend=False, append=False)).reshape(-1, 2)


def gap_marks(runs: np.ndarray, cause: str) -> list[Mark]:
    return [mark for at, stop in runs.tolist() for mark in (Gap(at, stop - at, cause), Blank(at, stop - at))]


def fillers_of(runs: np.ndarray, samples: int) -> np.ndarray:
    """The sample whose value each run takes: the next, or at the end the one before."""
    return np.where(runs[:, 1] < samples, runs[:, 1], runs[:, 0] - 1)


class NanGaps(LazyMarks):
    """A file's marks, with a gap for each stretch of NaN. A clean file that is read in order is never searched."""

    def __init__(
        self,
        others: Sequence[Mark],
        read_raw: Callable[[int, int], np.ndarray],
        samples: int,
        refusal: Callable[[int], Exception],
    ) -> None:
        self.so_far = others  # all of them, once a NaN has been read
        self._others, self._read_raw, self._samples, self._refusal = others, read_raw, samples, refusal

    @cached_property
    def runs(self) -> np.ndarray:
        """Raises the refusal, of the first NaN, if there are too many. A file's unused end does not count."""
        edges, inside = [np.empty(0, np.int64)], False
        for start in range(0, self._samples, _PIECE):
            values = self._read_raw(start, min(start + _PIECE, self._samples))
            if inside or np.isnan(values.max()):
                missing = np.isnan(values)
                edges.append(start + np.flatnonzero(np.diff(missing, prepend=inside)))
                inside = bool(missing[-1])
                if sum(map(len, edges)) > 2 * MOST_NAN_GAPS:
                    raise self._refusal(int(edges[1][0]))
        runs = np.concatenate([*edges, np.full(int(inside), self._samples)]).reshape(-1, 2)
        within, used = (runs[:-1], runs[-1, 0]) if inside else (runs, self._samples)
        if len(runs) and (not used or np.diff(within).sum() > MOST_MISSING * used):
            raise self._refusal(int(runs[0, 0]))
        if len(runs):
            self.so_far = list(merge(self._others, gap_marks(runs, "NaN"), key=attrgetter("sample")))
        return runs

    def filled(self, start: int, values: np.ndarray) -> np.ndarray:
        """These stored values, from that sample on, with a neighbour's in place of each NaN."""
        values, runs = values.copy(), self.runs
        runs = runs[(runs[:, 1] > start) & (runs[:, 0] < start + len(values))]
        for (first, stop), at in zip((runs - start).tolist(), fillers_of(runs, self._samples).tolist(), strict=True):
            near = values[at - start :] if 0 <= at - start < len(values) else self._read_raw(at, at + 1)
            values[max(first, 0) : stop] = near[0]
        return values

    def note(self, name: str) -> str:
        return f"{name}: {np.diff(self.runs).sum():,} sample(s) are NaN, and are left out as {len(self.runs):,} gap(s)."

    def __len__(self) -> int:
        return len(self._all())

    def __getitem__(self, index: Any) -> Any:
        return self._all()[index]

    def _all(self) -> Sequence[Mark]:
        return self.so_far if len(self.runs) else self._others
