"""Holding back the rows that later signal may explain away: a molecule's own dips, and a headstage's resets."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from poreloop.engine.detector.event import NATURAL, ROW, TRUNCATED, WITHDRAWN, may_be_a_reset
from poreloop.engine.detector.frames import NEVER
from poreloop.engine.detector.tuning import T

_NO_ROWS = np.empty(0, ROW)
_SCREENED = ["start", "stop", "residual", "open_pa", "end", "live"]


class Dip(NamedTuple):
    start: int
    samples: int
    residual: float
    open_pa: float

    @property
    def area(self) -> float:
        """In samples at zero current. Noise moves a brief dip's edges and mean, but hardly their product."""
        return self.samples * (1 - self.residual)


class Resets:
    """Tells resets from molecules. They are all alike, and each takes time to build up, so they never come close."""

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self._like: list[Dip] = []  # the last few of the dips that may be resets
        self._credit = 0
        self.presumed = True  # until the signal has had the time to show otherwise
        self._charge_pc = 0.0  # through the open pore since the last dip
        self._charged_to = NEVER

    @property
    def found(self) -> bool:
        return self._credit >= T.resets_to_believe

    def pass_open(self, start: int, stop: int, open_pa: float) -> None:
        """The pore was open until `start`, and is again from `stop`."""
        self._charge_pc += max(start - self._charged_to, 0) * abs(open_pa) / self._rate_hz
        self._charged_to = stop
        self.presumed &= self._charge_pc < T.most_reset_pc

    def is_reset(self, dip: Dip) -> bool:
        most = 4 * T.resets_to_believe
        usual = sum(one.area for one in self._like) / max(len(self._like), 1)
        if self._like and abs(dip.area - usual) > 1 + T.reset_likeness * usual:
            self._credit, self.presumed = max(self._credit - 1, -most), False
            self._like = self._like if self.found else [dip]
            return False
        self._like, self._charge_pc = [*self._like[1 - T.resets_to_believe :], dip], 0.0
        gaps = [later.start - first.start for first, later in pairwise(self._like)]
        if len(self._like) == T.resets_to_believe and max(gaps) < (1 + T.reset_jitter) * min(gaps):
            self._credit = most  # like clockwork
        elif gaps and gaps[-1] * abs(dip.open_pa) < T.least_reset_pc * self._rate_hz:
            self._credit = max(self._credit - 2, -most) if self._credit > most // 2 else -most
            self.presumed = False
        else:
            self._credit = min(self._credit + 1, most)
        full = may_be_a_reset.py_func(dip.residual + T.full_reset_margin, dip.samples / self._rate_hz)  # type: ignore[attr-defined]
        self.presumed &= full and not self.found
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
        self.held: list[np.ndarray] = []

    def begin_probation(self, at: int, toggling: bool = False) -> None:
        self.release()
        self.learnt_at, self.holding, self.toggling = at, True, toggling
        self._resets.pass_open(0, at, 0.0)

    @property
    def is_deciding(self) -> bool:
        return self.holding or self._resets.presumed

    @property
    def expects_dips(self) -> bool:
        """Whether a brief row may be held or thrown out."""
        return self.is_deciding or self._resets.found

    def add(self, rows: np.ndarray) -> None:
        if self.toggling:
            self.held.append(rows)
            return
        real = rows["end"] != WITHDRAWN
        dips = self._are_dips(rows)
        done = 0
        if self.is_deciding or self.held:
            while done < len(rows) and (self.is_deciding or self.held):
                if real[done] or rows["live"][done]:
                    self._screen(rows[done : done + 1], dips[done])
                done += 1
        for index in (done + np.flatnonzero(dips[done:])).tolist():
            self._pass(rows[done:index])
            self._screen(rows[index : index + 1], True)
            done = index + 1
        self._pass(rows[done:])

    def _screen(self, row: np.ndarray, is_dip: bool) -> None:
        start, stop, residual, open_pa, end, live = row[_SCREENED].item()
        resets = self._resets
        resets.pass_open(start, stop, open_pa)
        if is_dip and resets.is_reset(Dip(start, stop - start, residual, open_pa)):
            self._drop_dips()
            row["end"] = WITHDRAWN
            self._pass(row[: int(live)])
            return
        slight = stop - start < self.spike or abs(1 - residual) < T.sub_level_share or end == TRUNCATED
        doubtful = (self.holding and slight) or (is_dip and resets.presumed)
        if doubtful and not live and len(self.held) < T.probation_events:
            self.held.append(row)
        else:
            self.give_way()
            self._pass(row)

    def _are_dips(self, rows: np.ndarray) -> np.ndarray:
        seconds = (rows["stop"] - rows["start"]) / self._rate_hz
        return (rows["end"] == NATURAL) & may_be_a_reset.py_func(rows["residual"], seconds)  # type: ignore[attr-defined]

    def _drop_dips(self) -> None:
        self.held = [row for row in self.held if not self._are_dips(row)[0]]

    def _pass(self, rows: np.ndarray) -> None:
        self.passed += rows.data
        if len(stops := rows["stop"][rows["end"] != WITHDRAWN]):
            self.learnt_at, self.passed_to = None, int(stops[-1])

    def review(self, now: int) -> None:
        """End a probation that has lasted long enough; later, if the few rows held may all be resets."""
        wait_s = T.toggling_probation_s if self.toggling else T.probation_s
        until = self.learnt_at + wait_s * self._rate_hz if self.holding and self.learnt_at is not None else 0
        if self.held and self._resets.presumed and not self.toggling and self._are_dips(self.held[-1])[0]:
            until = max(until, self.held[-1]["start"][0] + T.longest_reset_period_s * self._rate_hz)
        if now >= until:
            self.release()

    def give_way(self) -> None:
        """A longer event has come. The dips before it are taken for resets, if nothing speaks against that."""
        if self._resets.presumed:
            self._drop_dips()
        self.release()

    def release(self) -> None:
        held, toggling = self.held, self.toggling
        self.held, self.holding, self.toggling = [], False, False
        for rows in held:
            (self.add if toggling else self._pass)(rows)
        if toggling:
            self.release()

    def discard(self) -> None:
        self.held = []

    def discard_start(self) -> None:
        """The level that the signal began with was no blockade after all."""
        self.held = [kept for rows in self.held if len(kept := rows[rows["end"] != TRUNCATED])]

    def take(self) -> np.ndarray:
        if not self.passed:
            return _NO_ROWS
        passed, self.passed = self.passed, bytearray()
        return np.frombuffer(passed, ROW)
