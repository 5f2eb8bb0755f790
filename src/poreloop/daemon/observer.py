"""What programs know of the signal: its molecules, their decisions, and the latest samples."""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from poreloop.compiled import kernel
from poreloop.engine.engine import Engine
from poreloop.engine.history import History
from poreloop.programs.molecule import Molecule
from poreloop.programs.pore import BLOCK, DECISION, MOLECULE
from poreloop.records import Capture, Decision, Event, JournalEntry, Samples, Source

_QUEUED = 10_000  # molecules that wait for a program: more than one read can bring
_RESIDUAL_NOISE = 0.01  # rms, to which a residual is smoothed before it is held against a window
_LONGEST_SMOOTHING_S = 0.002


class Observer:
    def __init__(self, engine: Engine, source: Source, journal: Callable[[JournalEntry], None]) -> None:
        self.engine = engine
        self.rate_hz = source.rate_hz
        self.bandwidth_hz = source.filter_hz or source.rate_hz / 2
        self.rails_pa = source.scaling.rails_pa
        self.journal = journal
        self.history = History()
        self.news = BLOCK  # what has come since programs last ran
        self.lost = 0  # samples, in gaps
        self.current: Molecule | None = None
        self.molecules: deque[Molecule] = deque(maxlen=_QUEUED)
        self.decisions: deque[tuple[Molecule, Decision]] = deque(maxlen=_QUEUED)
        self.captured_at = -1  # the start of the latest molecule, until which the pore was open
        self.opened_at = 0  # where a molecule last left by itself
        self.note_names: set[str] = set()

    @property
    def residual(self) -> float:
        capture = self.engine.detector.capture
        if capture is None:
            return math.nan
        return (
            float(self.history.read(max(capture.start, self.history.start), self.history.stop).mean()) / capture.open_pa
        )

    def take(self, entry: JournalEntry) -> None:
        """Follow one of the engine's entries."""
        current = self.current
        if type(entry) is Event:
            if current and current.start == entry.sample:
                current.event, self.current = entry, None
            elif entry.end != "withdrawn" and entry.sample > self.captured_at:  # too brief to be seen under way
                self._add(Molecule(self, entry.sample, entry))
            if entry.end == "natural" and entry.stop > self.opened_at:
                self.opened_at = entry.stop
            self.news |= MOLECULE
        elif type(entry) is Capture:
            self.current = self._add(Molecule(self, entry.sample))
            self.news |= MOLECULE
        elif type(entry) is Decision and current and current.start == entry.capture:
            current.decisions.append(entry)
            self.decisions.append((current, entry))
            self.news |= DECISION

    def forget_the_past(self) -> None:
        """Leave for a program only the molecule in the pore, and the latest decision on it."""
        self.molecules.clear()
        self.decisions.clear()
        if current := self.current:
            self.molecules.append(current)
            self.decisions.extend((current, decision) for decision in current.decisions[-1:])

    def window(self, low: float, high: float, samples: int, start: int) -> "Window":
        return Window(self, low, high, samples, start)

    def _add(self, molecule: Molecule) -> Molecule:
        self.molecules.append(molecule)
        self.captured_at = molecule.start
        return molecule


class Window:
    """Finds where the smoothed residual has stayed from `low` to `high` for a number of samples."""

    def __init__(self, observer: Observer, low: float, high: float, samples: int, start: int) -> None:
        self._observer, self._bounds = observer, (float(low), float(high), max(samples, 1))
        self._position = start
        self._state = np.zeros(3)

    def reached_at(self) -> int | None:
        """Go through the samples that have come since the last call."""
        observer = self._observer
        start, stop = max(self._position, observer.history.start), observer.engine.position
        if start >= stop:
            return None
        self._position = stop
        detector = observer.engine.detector
        open_pa = np.full(stop - start, detector.open_pa, np.float32)
        # An exponential mean with the time constant t passes the noise of a band that is 1 / 4t wide.
        excess = (detector.noise_pa / (_RESIDUAL_NOISE * (float(open_pa[-1]) or math.nan))) ** 2
        smoothing_s = min(_LONGEST_SMOOTHING_S, excess / (4 * observer.bandwidth_hz))
        pa = observer.history.read(start, stop)
        index = _stay(pa, open_pa, self._state, max(1.0, smoothing_s * observer.rate_hz), *self._bounds)
        return None if index < 0 else start + index + 1


@kernel()
def _stay(
    pa: Samples, open_pa: Samples, state: np.ndarray, smoothing: float, low: float, high: float, count: int
) -> int:
    mean, averaged, inside = state
    for index in range(len(pa)):
        residual = pa[index] / open_pa[index]
        if not math.isfinite(residual):
            continue
        averaged = min(averaged + 1, smoothing)
        mean += (residual - mean) / averaged
        inside = inside + 1 if low <= mean <= high else 0
        if inside >= count and averaged >= smoothing:
            return index
    state[0], state[1], state[2] = mean, averaged, inside
    return -1


def warm_up() -> None:
    _stay(np.ones(1, np.float32), np.ones(1, np.float32), np.zeros(3), 1.0, 0.0, 1.0, 1)
