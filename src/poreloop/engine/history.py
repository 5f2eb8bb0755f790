"""The recent past of a signal that arrives in blocks."""

from collections import deque

import numpy as np

from poreloop.records import Samples


class History:
    """Holds blocks as they came, and joins them only when a range is asked for."""

    def __init__(self) -> None:
        self.stop = 0
        self.start = 0
        self._blocks: deque[Samples] = deque()

    def append(self, pa: Samples) -> None:
        self._blocks.append(pa)
        self.stop += len(pa)

    def forget_before(self, sample: int) -> None:
        while self._blocks and self.start + len(self._blocks[0]) <= sample:
            self.start += len(self._blocks.popleft())

    def holds(self, sample: int) -> bool:
        return sample >= self.start

    def read(self, start: int, stop: int) -> Samples:
        """The current over a range that is still held."""
        assert self.holds(start)
        pieces = []
        end = self.stop
        for block in reversed(self._blocks):
            if end <= start:
                break
            first = end - len(block)
            if first < stop:
                pieces.append(block[max(start - first, 0) : stop - first])
            end = first
        return np.concatenate(pieces[::-1] or [np.empty(0, np.float32)])
