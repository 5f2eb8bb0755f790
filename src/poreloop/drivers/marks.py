"""The marks that a rig owes for samples that it has not handed over yet."""

from bisect import insort
from operator import attrgetter

from msgspec.structs import replace

from poreloop.drivers.rig import Pulse, Stamp
from poreloop.records import Gap, Mark, VoltageChange


class PendingMarks:
    """Marks in order of sample, with the bookkeeping of biases and pulses that every rig shares."""

    def __init__(self) -> None:
        self._marks: list[Mark] = []

    def add(self, mark: Mark) -> None:
        insort(self._marks, mark, key=attrgetter("sample"))

    def bias(self, stamp: Stamp, mv: float, ramp_samples: int = 0) -> None:
        self._cut_pulse(stamp.sample)
        self.add(VoltageChange(stamp.sample, mv, stamp.uncertainty, ramp_samples=ramp_samples))

    def pulse(self, stamp: Stamp, pulse: Pulse, bias_mv: float, rate_hz: float) -> None:
        self._cut_pulse(stamp.sample)
        self.add(VoltageChange(stamp.sample, pulse.mv, stamp.uncertainty, pulse=True))
        self.add(VoltageChange(stamp.sample + pulse.samples(rate_hz), bias_mv, stamp.uncertainty))

    def lose(self, sample: int, count: int, cause: str) -> None:
        """Mark a gap before `sample`, the next to be read. What fell among the lost samples falls on it."""
        moved = [replace(mark, sample=max(sample, mark.sample - count)) for mark in self._marks]
        self._marks = [Gap(sample, count, cause), *moved]

    def first_before(self, stop: int) -> int:
        """The sample of the next mark, or `stop` if that comes sooner."""
        return min(self._marks[0].sample, stop) if self._marks else stop

    def take(self, stop: int) -> list[Mark]:
        """Remove and return the marks before `stop`."""
        taken = []
        while self._marks and self._marks[0].sample < stop:
            taken.append(self._marks.pop(0))
        return taken

    def _cut_pulse(self, sample: int) -> None:
        self._marks = [mark for mark in self._marks if mark.sample <= sample or not isinstance(mark, VoltageChange)]
