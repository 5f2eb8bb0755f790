"""Naming a pure sample from several of its molecules."""

import math
from collections import Counter, deque
from numbers import Integral

from poreloop.errors import PoreloopError
from poreloop.records import UNKNOWN


class Vote:
    """A running vote of the last `molecules` calls, each weighted by its confidence. `unknown` abstains."""

    def __init__(self, molecules: int) -> None:
        if not isinstance(molecules, Integral) or molecules < 1:
            raise PoreloopError(f"A vote needs at least one molecule, not {molecules!r}.")
        self._calls: deque[tuple[str, int]] = deque()
        self._molecules: int = int(molecules)
        self._weights: Counter[str] = Counter()

    def add(self, label: str, confidence: float) -> tuple[str, float]:
        """Count one more molecule. Return the leading label and its share of the vote."""
        weight = 0 if label == UNKNOWN else math.ceil(confidence * 1e6)  # whole numbers leave no residue behind
        self._calls.append((label, weight))
        self._weights[label] += weight
        if len(self._calls) > self._molecules:
            oldest, weight = self._calls.popleft()
            self._weights[oldest] -= weight
        ((leader, most),) = self._weights.most_common(1)
        return (leader, most / self._weights.total()) if most else (UNKNOWN, 0.0)
