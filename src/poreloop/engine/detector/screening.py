"""Holding back the rows that later signal may explain away: a molecule's own dips, and a headstage's resets."""

from collections import deque
from itertools import pairwise

import numpy as np

from poreloop.engine.detector.event import NATURAL, ROW, TRUNCATED, WITHDRAWN
from poreloop.engine.detector.tuning import T

_NO_ROWS = np.empty(0, ROW)


class Resets:
    """Tells resets from molecules by their regularity, in time or in the charge that has flowed."""

    def __init__(self) -> None:
        self.found = False
        self._clocks: deque[tuple[float, float]] = deque(maxlen=T.resets_to_believe)
        self._clock, self._period, self._last, self._misses = 0, 0.0, 0.0, 0

    def is_reset(self, clocks: tuple[float, float]) -> bool:
        self._clocks.append(clocks)
        if self.found:
            periods = (clocks[self._clock] - self._last) / self._period  # those inside a blockade are not seen
            if round(periods) and abs(periods - round(periods)) < T.reset_jitter * min(periods, 4):
                self._period *= 1 + (periods / round(periods) - 1) / 4
                self._last, self._misses = clocks[self._clock], 0
                return True
            self._misses += 1
            self.found = self._misses < 4 * T.resets_to_believe
        if len(self._clocks) < T.resets_to_believe:
            return False
        fits = []
        for clock in (0, 1):
            gaps = [later[clock] - first[clock] for first, later in pairwise(self._clocks)]
            if (period := min(gaps)) > 0 and max(gaps) < 2.5 * period:
                fits.append((sum(abs(gap / period - round(gap / period)) for gap in gaps), clock, period))
        if fits and min(fits)[0] < T.reset_jitter:
            _, self._clock, self._period = min(fits)
            self.found, self._last, self._misses = True, clocks[self._clock], 0
            return True
        return False


class Screen:
    def __init__(self, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self.spike = T.spike_s * rate_hz
        self.resets = Resets()
        self.passed = bytearray()  # rows, for the caller to take
        self.learnt_at: int | None = None  # when the level was learnt, unless an event has since confirmed it
        self.holding = False
        self._held: list[np.ndarray] = []
        self._charge_lost = 0.0  # to blockades, in samples of open pore

    def begin_probation(self, at: int) -> None:
        self.release()
        self.learnt_at, self.holding = at, True

    @property
    def holds_rows(self) -> bool:
        return bool(self._held)

    def add(self, rows: np.ndarray) -> None:
        real = rows["end"] != WITHDRAWN
        samples, residual = rows["stop"] - rows["start"], rows["residual"]
        lost = np.cumsum(np.append(self._charge_lost, real * samples * (1 - residual)))
        self._charge_lost = float(lost[-1])
        dips = (rows["end"] == NATURAL) & (residual < T.reset_residual - samples / (T.reset_s * self._rate_hz))
        if not self.holding and not dips.any():
            self._pass(rows, bool(real.any()))
            return
        done = 0
        for index in np.flatnonzero(real | rows["live"] if self.holding else dips).tolist():
            row, start = rows[index : index + 1], int(rows["start"][index])
            is_reset = dips[index] and self.resets.is_reset((start, start - lost[index]))
            if not (is_reset or self.holding):
                continue
            self._pass(rows[done:index], bool(real[done:index].any()))
            done = index + 1
            if is_reset:
                self._held = [held for held in self._held if not self._is_dip(held[0])]
                row["end"] = WITHDRAWN
                self._pass(row[row["live"]], False)
            elif not row["live"][0] and self._is_doubtful(row[0]):
                self._held.append(row)
            else:
                self.release()
                self._pass(row, bool(real[index]))
        self._pass(rows[done:], bool(real[done:].any()))

    def _is_dip(self, row: np.void) -> bool:
        return bool(row["residual"] < T.reset_residual - (row["stop"] - row["start"]) / (T.reset_s * self._rate_hz))

    def _is_doubtful(self, row: np.void) -> bool:
        slight = row["stop"] - row["start"] < self.spike or abs(1 - row["residual"]) < T.sub_level_share
        return bool(slight or row["end"] == TRUNCATED)

    def _pass(self, rows: np.ndarray, confirms: bool) -> None:
        self.passed += rows.data
        if confirms:
            self.learnt_at = None

    def review(self, now: int) -> None:
        """End a probation that has lasted long enough; later, if the few rows held may all be resets."""
        if self.holding and self.learnt_at is not None:
            dips = 0 < len(self._held) < T.resets_to_believe and all(self._is_dip(row[0]) for row in self._held)
            waited_s = (now - (self._held[-1]["start"][0] if dips else self.learnt_at)) / self._rate_hz
            if (
                waited_s < (T.longest_reset_period_s if dips else 0)
                or now - self.learnt_at < T.probation_s * self._rate_hz
            ):
                return
        self.release()

    def release(self) -> None:
        for row in self._held:
            self._pass(row, True)
        self._held, self.holding = [], False

    def discard(self) -> None:
        self._held = []

    def discard_start(self) -> None:
        """The level that the signal began with was no blockade after all."""
        self._held = [row for row in self._held if row["end"][0] != TRUNCATED]

    def take(self) -> np.ndarray:
        if not self.passed:
            return _NO_ROWS
        passed, self.passed = self.passed, bytearray()
        return np.frombuffer(passed, ROW)
