"""The event detector."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np

from poreloop.compiled import kernel
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.records import End, Event, Gap, Mark, Samples, Source, VoltageChange

ENDS: tuple[End, ...] = get_args(End)
ROW = np.dtype(
    [
        ("start", "i8"),
        ("stop", "i8"),
        ("open_pa", "f8"),
        ("noise_pa", "f8"),
        ("residual", "f8"),
        ("bias_mv", "f8"),
        ("end", "i1"),
        ("live", "?"),
    ],
    align=True,
)
_STATE = np.dtype(
    [(n, "i8") for n in ("position", "start", "wait", "seen", "settle")]
    + [(n, "f8") for n in ("mean", "var", "total", "bias", "gain")]
)


class OpenCapture(NamedTuple):
    start: int
    open_pa: float
    noise_pa: float
    sure_until: int


@kernel()
def _close(s, rows, n, end):
    r = rows[n]
    r.start, r.stop, r.open_pa, r.noise_pa = s.start, s.position, np.float32(s.mean), np.sqrt(s.var)
    r.residual, r.bias_mv, r.end, r.live = s.total / (s.position - s.start) / s.mean, s.bias, end, True
    s.start = -1
    return n + 1


@kernel()
def _scan(state, pa, rows, end):
    s = state[0]
    n = 0
    for x in pa:
        if s.wait > 0:
            s.wait -= 1
        elif s.seen > 500 and abs(s.mean) > 5 * np.sqrt(s.var) and x / s.mean < (0.75 if s.start < 0 else 0.88):
            if s.start < 0:
                s.start, s.total = s.position, 0.0
            s.total += x
        elif s.start >= 0:
            n = _close(s, rows, n, 0)
        else:
            s.seen += 1
            gain = max(s.gain, 1 / s.seen)
            s.mean += gain * (x - s.mean)
            s.var += gain * ((x - s.mean) ** 2 - s.var)
        s.position += 1
    if end and s.start >= 0:
        n = _close(s, rows, n, end)
    return n


class Detector:
    def __init__(self, source: Source, settings: DetectorSettings = DetectorSettings()) -> None:
        self._state = np.zeros(1, _STATE)
        self._s = self._state[0]
        self._s["start"], self._s["gain"] = -1, 20 / source.rate_hz
        self._s["bias"] = np.nan if source.bias_mv is None else source.bias_mv
        self._settle = round(0.01 * source.rate_hz)
        self._pulsed = False
        self.lookback = 64
        self.clipped_samples = 0

    def _run(self, pa: Samples, end: int) -> np.ndarray:
        rows = np.empty(len(pa) // 2 + 2, ROW)
        return rows[: _scan(self._state, np.ascontiguousarray(pa, np.float32), rows, end)].copy()

    def feed(self, pa: Samples, marks: Sequence[Mark] = ()) -> np.ndarray:
        found = []
        for mark in marks:
            if isinstance(mark, VoltageChange | Gap):
                cut = max(0, mark.sample - self.position)
                found.append(self._run(pa[:cut], 3 if isinstance(mark, Gap) else 1))
                pa = pa[cut:]
            if isinstance(mark, VoltageChange):
                self._s["wait"] = 1 << 60 if mark.pulse else self._settle
                if not (mark.pulse or self._pulsed):
                    self._s["seen"] = 0
                self._s["bias"] = np.nan if mark.mv is None else mark.mv
                self._pulsed = mark.pulse
        return np.concatenate([*found, self._run(pa, 0)], dtype=ROW)

    def finish(self) -> np.ndarray:
        return self._run(np.empty(0, np.float32), 3)

    @property
    def position(self) -> int:
        return int(self._s["position"])

    @property
    def capture(self) -> OpenCapture | None:
        start = int(self._s["start"])
        return None if start < 0 else OpenCapture(start, self.open_pa, self.noise_pa, self.position)

    @property
    def pore(self) -> str:
        if self._s["wait"]:
            return "settling"
        return "learning" if self._s["seen"] <= 500 else "open" if self._s["start"] < 0 else "blocked"

    @property
    def open_pa(self) -> float:
        return float(np.float32(self._s["mean"])) if self._s["seen"] > 500 else np.nan

    @property
    def noise_pa(self) -> float:
        return float(self._s["var"]) ** 0.5 if self._s["seen"] > 500 else np.nan

    @property
    def open_samples(self) -> int:
        return int(self._s["seen"])


def as_events(rows: np.ndarray) -> list[Event]:
    """Rows as journal entries."""
    return [
        Event(start, stop, open_pa, noise_pa, residual, None if bias_mv != bias_mv else bias_mv, ENDS[end])
        for start, stop, open_pa, noise_pa, residual, bias_mv, end, _ in rows.tolist()
    ]


def warm_up() -> None:
    """Compile the kernel, or load it from the cache."""
    Detector(Source(1000.0)).finish()
