"""What the phases have in common: the parts that they steer, and the change of voltage that they follow."""

from typing import NamedTuple

from poreloop.engine.detector.automaton import Automaton, Entry
from poreloop.engine.detector.frames import NEVER
from poreloop.engine.detector.model import PoreModel
from poreloop.engine.detector.review import Reviewer
from poreloop.engine.detector.screening import Screen
from poreloop.engine.detector.trace import Trace
from poreloop.engine.detector.voltages import Expected
from poreloop.records import Pore


class Parts(NamedTuple):
    trace: Trace
    model: PoreModel
    automaton: Automaton
    reviewer: Reviewer
    screen: Screen


class Phase:
    """This one, a pulse, lasts until the next mark. Each method returns what follows: None to look for events."""

    due = NEVER  # when to call `look`
    pore: Pore | None = "settling"  # None for what the automaton last saw

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._trace, self._model, self._automaton = parts[:3]
        self._automaton.wait()

    def look(self, now: int) -> "Phase | None":
        return self

    def conclude(self, now: int) -> "Phase | None":
        """This voltage or the signal ends: decide with what there is."""
        return self


class Change(NamedTuple):
    """A change of voltage, as far as it is known."""

    begin: int
    entry: Entry
    emptied: bool = False  # the pore was open before it, so a blockade after it is a new molecule
    before_pulse_pa: float = 0.0  # the size of the open current
    pulse: tuple[float | None, float] | None = None  # its voltage, and the current at its end
    ramp: Expected | None = None
    last_pa: float | None = None  # the steady current just before it
