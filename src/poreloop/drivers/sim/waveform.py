"""The voltage across the simulated pore."""

from typing import NamedTuple

import numpy as np


class Waveform(NamedTuple):
    """A line from `from_mv` at the sample `start` to `to_mv` at `stop`, where it stays. A step has no length."""

    start: int
    stop: int
    from_mv: float
    to_mv: float

    def slope(self, sample: int) -> float:
        """In mV a sample."""
        return (self.to_mv - self.from_mv) / (self.stop - self.start) if sample < self.stop else 0.0

    def mv(self, sample: int) -> float:
        return self.to_mv + self.slope(sample) * (sample - self.stop)

    def remaining(self, sample: int, points: int) -> tuple[np.ndarray, np.ndarray]:
        """The rest of a ramp in equal parts: their edges, in samples from `sample`, and the voltage amid each."""
        edges = np.linspace(0, self.stop - sample, points + 1)
        return edges, self.mv(sample) + self.slope(sample) * (edges[:-1] + edges[1] / 2)
