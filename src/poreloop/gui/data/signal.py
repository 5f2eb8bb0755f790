"""What the views ask of a current trace, whether it is arriving or lies in a file."""

from typing import NamedTuple, Protocol

import numpy as np

from poreloop.records import Samples

_MOST_SAMPLED = 1 << 22
_PIECES = 256


class Outline(NamedTuple):
    """The least and greatest current in consecutive steps of `step` samples. NaN where nothing is known."""

    start: int
    step: int
    low: Samples
    high: Samples

    @property
    def edges(self) -> np.ndarray:
        return self.start + self.step * np.arange(len(self.low) + 1)


class Signal(Protocol):
    rate_hz: float

    @property
    def first(self) -> int:
        """The oldest sample that has an outline."""

    @property
    def first_sampled(self) -> int:
        """The oldest sample that can be read."""

    @property
    def last_sampled(self) -> int:
        """One past the newest sample that can be read."""

    @property
    def end(self) -> int:
        """One past the newest sample."""

    @property
    def progress(self) -> int:
        """A number that changes whenever more can be drawn."""

    def read(self, start: int, stop: int) -> Samples:
        """The current in pA over a range between `first` and `end`; NaN for samples that are not at hand."""

    def outline(self, start: int, stop: int, columns: int) -> Outline:
        """Cover the range in one to two steps a column, or sample by sample, in a time that its length hardly sways."""


def sampled(signal: Signal, start: int, stop: int) -> Samples:
    """The samples of a range that are at hand or, of a long range, evenly spaced pieces."""
    if stop - start <= _MOST_SAMPLED:
        pa = signal.read(start, stop)
    else:
        size = _MOST_SAMPLED // _PIECES
        pa = np.concatenate([signal.read(at, at + size) for at in np.linspace(start, stop - size, _PIECES, dtype=int)])
    return pa[np.isfinite(pa)]


def steps_over(start: int, stop: int, step: int) -> tuple[int, int]:
    """The range widened to whole steps. Steps are counted from sample 0, so that a scrolling trace does not shimmer."""
    return start // step * step, -(-stop // step) * step


def extremes(low: Samples, high: Samples, group: int) -> tuple[Samples, Samples]:
    """The least of `low` and greatest of `high` in each group of values, the last maybe short. NaN is passed over."""
    if group == 1 or not len(low):
        return low, high
    starts = np.arange(0, len(low), group)
    return np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)
