"""Holding back the rows that later signal may explain away: a molecule's own dips, and a headstage's resets."""

from collections import deque
from itertools import pairwise
from typing import Any

import numpy as np

from poreloop.engine.detector.event import ROW, TRUNCATED, WITHDRAWN, may_be_a_reset
from poreloop.engine.detector.frames import NEVER
from poreloop.engine.detector.tuning import T

_NO_ROWS = np.empty(0, ROW)
_may_be_a_reset: Any = may_be_a_reset.py_func  # type: ignore[attr-defined]
_SCREENED = ["live", "start", "stop", "residual", "open_pa", "noise_pa", "bias_mv", "exit_mv"]


class Resets:
    """Tells resets from molecules. They are all alike, and each takes time to build up, so they never come close."""

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self._starts: deque[int] = deque(maxlen=T.resets_to_believe)  # of the last few dips that may be resets
        self._area = 0.0  # their usual one
        self._credit = 0
        self.presumed = True  # until the signal has had the time to show otherwise
        self._charge_pc = 0.0  # through the open pore since the last dip
        self._charged_to = NEVER
        self.stepped_at = -1  # a change of voltage moves much charge, so the next reset may come at once

    @property
    def found(self) -> bool:
        return self._credit >= T.resets_to_believe

    def pass_open(self, start: int, stop: int, open_pa: float) -> None:
        """The pore was open until `start`, and is again from `stop`."""
        self._charge_pc += max(start - self._charged_to, 0) * abs(open_pa) / self._rate_hz
        self._charged_to = stop
        self.presumed &= self._charge_pc < T.most_reset_pc

    def is_reset(self, start: int, samples: int, residual: float, open_pa: float, doubt: float) -> bool:
        """`doubt` is the share of the open current by which the dip's depth is unsure."""
        most, starts = 4 * T.resets_to_believe, self._starts
        area = samples * (1 - residual)  # noise moves a brief dip's edges and mean, but hardly this
        if starts and abs(area - self._area) > 1 + T.reset_likeness * self._area + doubt * samples:
            self._credit, self.presumed = max(self._credit - 1, -most), False
            if not self.found:
                starts.clear()
                starts.append(start)
                self._area = area
            return False
        starts.append(start)
        self._area, self._charge_pc = self._area + (area - self._area) / len(starts), 0.0
        gaps = [later - first for first, later in pairwise(starts)]
        if len(starts) == T.resets_to_believe and max(gaps) < (1 + T.reset_jitter) * min(gaps):
            self._credit = most  # like clockwork
        elif gaps and starts[-2] > self.stepped_at and gaps[-1] * abs(open_pa) < T.least_reset_pc * self._rate_hz:
            self._credit = max(self._credit - 2, -most) if self._credit > most // 2 else -most
            self.presumed = False
        else:
            self._credit = min(self._credit + 1, most)
        full = _may_be_a_reset(residual + T.full_reset_margin, samples / self._rate_hz)
        self.presumed &= full
        return self.found


class Screen:
    """Rows leave in order. So a capture, which cannot wait, forces a verdict on all that is held."""

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self.spike = T.spike_s * rate_hz
        self._resets = Resets(rate_hz)
        self.passed = bytearray()  # rows, for the caller to take
        self.passed_to = 0  # where the last of them stops
        self.learnt_at: int | None = None  # when the level was learnt, unless an event has since confirmed it
        self.holding = False  # brief and shallow rows, since the level is on probation
        self.toggling = False  # all rows, since it looked like the top level of a molecule
        self._holding_until = 0.0
        self.held: list[np.ndarray] = []

    def begin_probation(self, at: int, toggling: bool = False) -> None:
        self.learnt_at, self.holding, self.toggling = at, True, toggling or self.toggling
        self._holding_until = at + (T.toggling_probation_s if self.toggling else T.probation_s) * self._rate_hz
        self._resets.pass_open(0, at, 0.0)

    def note_step(self, at: int) -> None:
        self._resets.stepped_at = at

    @property
    def is_deciding(self) -> bool:
        return self.holding or self._resets.presumed

    @property
    def is_waiting(self) -> bool:
        """Whether a capture would force a verdict."""
        return bool(self.held or self.is_deciding)

    @property
    def expects_dips(self) -> bool:
        """Whether a brief row may be held or thrown out."""
        return self.is_deciding or self._resets.found

    def add(self, rows: np.ndarray, may_have_dips: bool = True) -> None:
        if self.toggling:
            self.held.append(rows)
        elif not (may_have_dips or self.is_waiting or self._resets.found):  # for speed
            self._pass(rows)
        else:
            done = 0
            for index, (live, start, stop, residual, open_pa, *rest) in enumerate(rows[_SCREENED].tolist()):
                if deciding := self.is_waiting:
                    if live:  # as it would have with smaller blocks
                        self.give_way(start, open_pa)
                    self._resets.pass_open(start, stop, open_pa)
                is_reset = self._is_reset(start, stop, residual, open_pa, *rest)
                if is_reset or deciding:
                    self._pass(rows[done:index])
                    self._judge(rows[index : index + 1], is_reset)
                    done = index + 1
            self._pass(rows[done:])

    def _is_reset(
        self, start: int, stop: int, residual: float, open_pa: float, noise_pa: float, bias_mv: float, exit_mv: float
    ) -> bool:
        # A reset on a ramp also takes away the current that charges the membrane.
        doubt = noise_pa / abs(open_pa) + T.guess_doubt * (abs(exit_mv - bias_mv) > 0)
        is_dip = _may_be_a_reset(residual - doubt * self._resets.found, (stop - start) / self._rate_hz)
        return is_dip and self._resets.is_reset(start, stop - start, residual, open_pa, doubt)

    def _judge(self, row: np.ndarray, is_reset: bool) -> None:
        live, start, stop, residual, open_pa, *_ = row[_SCREENED].item()
        slight = stop - start < self.spike or abs(1 - residual) < T.sub_level_share or row["end"][0] == TRUNCATED
        if is_reset:
            self._drop_dips()
            row["end"] = WITHDRAWN
            self._pass(row[: int(live)])
        elif not live and len(self.held) < T.probation_events and ((self.holding and slight) or self._is_dip(row)):
            self.held.append(row)
        else:
            self.give_way(stop, open_pa)
            self._pass(row)

    def _is_dip(self, row: np.ndarray) -> bool:
        _, start, stop, residual, *_ = row[_SCREENED].item()
        return bool(_may_be_a_reset(residual, (stop - start) / self._rate_hz))

    def _drop_dips(self) -> None:
        self.held = [row for row in self.held if not self._is_dip(row)]

    def _pass(self, rows: np.ndarray) -> None:
        self.passed += rows.data
        for index in range(len(rows) - 1, -1, -1):
            if rows["end"][index] != WITHDRAWN:
                self.learnt_at, self.passed_to = None, int(rows["stop"][index])
                break

    def review(self, now: int) -> None:
        """End a probation that has lasted long enough; later, if the few rows held may all be resets."""
        until = self._holding_until
        if self.held and not self.toggling and self._is_dip(self.held[-1]):
            until = max(until, self.held[-1]["start"][0] + T.longest_reset_period_s * self._rate_hz)
        if now >= until:
            self.release()

    def give_way(self, start: int, open_pa: float) -> None:
        """A longer event has come. The dips before it are taken for resets, if nothing speaks against that."""
        self._resets.pass_open(start, start, open_pa)
        if self._resets.presumed:
            self._drop_dips()
        self.release()

    def release(self) -> None:
        held, toggling = self.held, self.toggling
        self.held, self.holding, self.toggling = [], False, False
        if not held:  # for speed
            return
        rows = np.frombuffer(bytearray().join(rows.data for rows in held), ROW)
        if toggling:
            self.add(rows)
            self.release()
        else:
            self._pass(rows)

    def discard(self) -> None:
        self.held, self.toggling = [], False

    def discard_start(self) -> None:
        """The level that the signal began with was no blockade after all."""
        self.held = [kept for rows in self.held if len(kept := rows[rows["end"] != TRUNCATED])]

    def take(self) -> np.ndarray:
        if not self.passed:  # for speed
            return _NO_ROWS
        passed, self.passed = self.passed, bytearray()
        return np.frombuffer(passed, ROW)
