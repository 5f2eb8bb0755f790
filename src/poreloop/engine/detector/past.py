"""The levels that once passed for the open pore, each with what it is now taken for.

They are kept as sizes at the present voltage and gain, so that a return to one is known at once.
"""

from typing import Literal

from poreloop.engine.detector.levels import is_near
from poreloop.engine.detector.tuning import T

Role = Literal["pores", "unproven", "molecule", "higher"]
"""- `pores`: fewer pores than now, which are expected back.
- `unproven`: an early level that a rise made a molecule's, though it may have been one pore's.
- `molecule`: it long passed for the open pore, until that opened.
- `higher`: the level before a large fall, which a molecule may have caused.
"""


class PastLevels:
    def __init__(self) -> None:
        self._levels: list[tuple[Role, float]] = []

    def has(self, role: Role, size_pa: float) -> bool:
        return any(is_near(size_pa, pa) for pa in self.of(role))

    def of(self, role: Role) -> list[float]:
        return [pa for its_role, pa in self._levels if its_role == role]

    def note(self, role: Role, size_pa: float) -> None:
        """Only the last of each role is kept, but each count of pores."""
        if role != "pores":
            self.forget(role)
        elif size_pa < T.gain_step * min(self.of(role), default=0.0):
            return  # with a molecule in one of two pores, the current rises in steps
        self._levels.append((role, size_pa))

    def forget(self, role: Role, over_pa: float = 0.0) -> None:
        self._levels = [(its_role, pa) for its_role, pa in self._levels if its_role != role or pa < over_pa]

    def scale(self, factor: float) -> None:
        self._levels = [(role, pa * factor) for role, pa in self._levels]
