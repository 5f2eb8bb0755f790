"""One blockade, as a program sees it."""

import math
from typing import TYPE_CHECKING, Any

from poreloop.errors import PoreloopError
from poreloop.records import Annotation, Decision, Event

if TYPE_CHECKING:
    from poreloop.daemon.observer import Observer

MAX_NOTE_NAMES = 64
"""Different names among a program's notes, in one run."""
MAX_NOTE_CHARACTERS = 1000
"""Characters in a program's note."""


class Molecule:
    """One blockade, as `Pore.capture` gives it. A brief one may have left by then, so look at `in_pore`."""

    __slots__ = ("_observer", "decisions", "event", "start")

    def __init__(self, observer: "Observer", start: int, event: Event | None = None) -> None:
        self.start = start  # the sample by which the journal refers to it
        self.event = event  # once it is over
        self.decisions: list[Decision] = []
        self._observer = observer

    @property
    def in_pore(self) -> bool:
        """Whether it is still there."""
        return self.event is None

    @property
    def escaped(self) -> bool:
        """Whether it has left by itself, and not by a pulse or a reversal."""
        return self.event is not None and self.event.end == "natural"

    @property
    def residual(self) -> float:
        """Its mean current so far ÷ the open current, at its capture voltage."""
        return self.event.residual if self.event else self._observer.residual

    @property
    def start_s(self) -> float:
        """When it entered, on the program's clock."""
        return (self.start + self._observer.lost) / self._observer.rate_hz

    @property
    def dwell_s(self) -> float:
        """How long it has stayed so far."""
        stop = self.event.stop if self.event else self._observer.engine.position
        return (stop - self.start) / self._observer.rate_hz

    @property
    def exit_mv(self) -> float | None:
        """The voltage as it left. None while it is in the pore."""
        return self.event.exit_mv if self.event else None

    def note(self, **values: Any) -> None:
        """Add numbers, truth values or texts to its row of the event table."""
        names = self._observer.note_names
        if not names.issuperset(values):
            if len(names.union(values)) > MAX_NOTE_NAMES or max(map(len, values)) > 100:
                raise PoreloopError(f"A run's notes may have {MAX_NOTE_NAMES} names, of up to 100 characters each.")
            names.update(name.encode().decode() for name in values)
        cells = {name: _cell(name, value) for name, value in values.items()}
        self._observer.journal(Annotation(self._observer.engine.position, self.start, cells))


def _cell(name: str, value: Any) -> bool | int | float | str | None:
    if getattr(value, "ndim", None) == 0:  # one of numpy's scalars
        value = value.item()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int) and abs(value) < 2**63:
        return int(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, str) and len(value) <= MAX_NOTE_CHARACTERS:
        return value.encode(errors="replace").decode()
    raise PoreloopError(
        f"The note {name} must be a number, True, False, None, or a text of up to {MAX_NOTE_CHARACTERS:,} characters."
    )
