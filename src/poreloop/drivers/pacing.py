"""The relation between samples and real time."""

import time

_CLOCK_TOLERANCE = 2e-4  # a card's crystal and the computer's differ by less than this


class Pacer:
    """The clock of a converter, real or imagined. Sample `n` is ready once `n + 1` periods have passed."""

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self._origin_s = time.perf_counter()

    def restart(self, sample: int = 0) -> None:
        """Say that this sample's conversion begins now."""
        self._origin_s = time.perf_counter() - sample / self._rate_hz

    def lose(self, count: int) -> None:
        """Take this many samples out of the numbering."""
        self._origin_s += count / self._rate_hz

    def observe(self, converted: int, newly: int) -> None:
        """Learn from a card that has just handed over `newly` samples, `converted` in all.

        None came early, so the earliest origin seen is the best. It is let slip, lest a slow crystal go unnoticed.
        """
        slipped_s = self._origin_s + _CLOCK_TOLERANCE * newly / self._rate_hz
        self._origin_s = min(slipped_s, time.perf_counter() - converted / self._rate_hz)

    @property
    def converted(self) -> int:
        return int((time.perf_counter() - self._origin_s) * self._rate_hz)

    def due_s(self, sample: int) -> float:
        return self._origin_s + (sample + 1) / self._rate_hz

    def wait_for(self, sample: int) -> None:
        while (early_s := self.due_s(sample) - time.perf_counter()) > 0:
            time.sleep(early_s)
