"""Holding back the rows that later signal may explain away: a molecule's own dips, and a headstage's resets."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from poreloop.engine.detector.event import NATURAL, ROW, TRUNCATED, WITHDRAWN, may_be_a_reset
from poreloop.engine.detector.tuning import T

_NO_ROWS = np.empty(0, ROW)


class Dip(NamedTuple):
    start: int
    samples: int
    residual: float
    open_pa: float

    def is_like(self, other: "Dip") -> bool:
        as_long = abs(self.samples - other.samples) <= 1 + T.reset_likeness * self.samples
        return as_long and abs(self.residual - other.residual) < T.reset_likeness


class Resets:
    """Tells resets from molecules. They are all alike, and each takes time to build up, so they never come close."""

    def __init__(self, rate_hz: float) -> None:
        self._least_gap = T.least_reset_pc * rate_hz  # in pA times samples
        self._like: list[Dip] = []  # the last few of the dips that may be resets
        self._credit = 0

    @property
    def found(self) -> bool:
        return self._credit >= T.resets_to_believe

    def is_reset(self, dip: Dip) -> bool:
        most = 4 * T.resets_to_believe
        if self._like and not dip.is_like(self._like[-1]):
            self._credit = max(self._credit - 1, -most)
            self._like = self._like if self.found else [dip]
            return False
        self._like = [*self._like[1 - T.resets_to_believe :], dip]
        gaps = [later.start - first.start for first, later in pairwise(self._like)]
        if len(self._like) == T.resets_to_believe and max(gaps) < (1 + T.reset_jitter) * min(gaps):
            self._credit = most  # like clockwork
        elif gaps and gaps[-1] * abs(dip.open_pa) < self._least_gap:
            self._credit = max(self._credit - 2, -most) if self._credit > most // 2 else -most
        else:
            self._credit = min(self._credit + 1, most)
        return self.found


class Screen:
    def __init__(self, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self.spike = T.spike_s * rate_hz
        self.resets = Resets(rate_hz)
        self.passed = bytearray()  # rows, for the caller to take
        self.learnt_at: int | None = None  # when the level was learnt, unless an event has since confirmed it
        self.holding = False
        self._held: list[np.ndarray] = []

    def begin_probation(self, at: int) -> None:
        self.release()
        self.learnt_at, self.holding = at, True

    @property
    def holds_rows(self) -> bool:
        return bool(self._held)

    def add(self, rows: np.ndarray) -> None:
        real = rows["end"] != WITHDRAWN
        samples, residual = rows["stop"] - rows["start"], rows["residual"]
        dips = (rows["end"] == NATURAL) & self._are_dips(rows)
        if not self.holding and not dips.any():
            self._pass(rows, bool(real.any()))
            return
        done = 0
        for index in np.flatnonzero(real | rows["live"] if self.holding else dips).tolist():
            row, start = rows[index : index + 1], int(rows["start"][index])
            is_reset = dips[index] and self.resets.is_reset(
                Dip(start, samples[index], residual[index], row["open_pa"][0])
            )
            if not (is_reset or self.holding):
                continue
            self._pass(rows[done:index], bool(real[done:index].any()))
            done = index + 1
            if is_reset:
                self._held = [held for held in self._held if not self._are_dips(held)[0]]
                row["end"] = WITHDRAWN
                self._pass(row[row["live"]], False)
            elif not row["live"][0] and self._is_doubtful(row[0]) and len(self._held) < T.probation_events:
                self._held.append(row)
            else:
                self.release()
                self._pass(row, bool(real[index]))
        self._pass(rows[done:], bool(real[done:].any()))

    def _are_dips(self, rows: np.ndarray) -> np.ndarray:
        return may_be_a_reset.py_func(rows["residual"], (rows["stop"] - rows["start"]) / self._rate_hz)  # type: ignore[attr-defined]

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
            dips = 0 < len(self._held) < T.resets_to_believe and all(self._are_dips(row)[0] for row in self._held)
            next_reset = self._held[-1]["start"][0] + T.longest_reset_period_s * self._rate_hz if dips else 0
            if now < max(next_reset, self.learnt_at + T.probation_s * self._rate_hz):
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
