"""What programs know of the signal: its molecules, their decisions, and the latest samples."""

import math
from collections import deque
from collections.abc import Callable

from poreloop.engine.engine import Engine
from poreloop.engine.history import History
from poreloop.programs.molecule import Molecule
from poreloop.programs.pore import BLOCK, DECISION, MOLECULE
from poreloop.records import Capture, Decision, Event, JournalEntry, Source

_QUEUED = 10_000  # molecules that wait for a program: more than one read can bring


class Observer:
    def __init__(self, engine: Engine, source: Source, journal: Callable[[JournalEntry], None]) -> None:
        self.engine = engine
        self.rate_hz = source.rate_hz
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
        return capture.residual if capture else math.nan

    @property
    def may_have_left(self) -> bool:
        """Whether the current is back, and the detector is still making sure that the molecule has gone."""
        return self.current is not None and self.engine.detector.residual == 1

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

    def _add(self, molecule: Molecule) -> Molecule:
        self.molecules.append(molecule)
        self.captured_at = molecule.start
        return molecule
