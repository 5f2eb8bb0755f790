"""What pulses tell of the open pore: a level that they never change is no molecule's, and they show its conductance."""

import math

from poreloop.engine.detector.levels import is_doubled
from poreloop.engine.detector.tuning import T


class Pulses:
    def __init__(self) -> None:
        self.raised = False  # one was followed by a second pore, and none since has left the level as it was before
        self._survivor = (0.0, -1, 0)  # a level that pulses have left as it was, since when, and how many
        self._emptied_pa: dict[float | None, float] = {}  # at the end of the last pulse that opened the pore

    def survived(self, level_pa: float, since: int) -> int:
        """How many pulses in a row have been followed by this level, which has been seen from `since` on."""
        last_pa, last_since, count = self._survivor
        if abs(level_pa - last_pa) > T.same_level_share * level_pa:
            count = 0
        self._survivor = (level_pa, since, max(count + (since != last_since), 1))
        return self._survivor[2]

    def keep_emptied(self, pulse_mv: float | None, pa: float) -> None:
        # The molecule may have left at the very end, so a lower current counts for less.
        before = self._emptied_pa.get(pulse_mv, 0.0)
        self._survivor, self._emptied_pa = (0.0, -1, 0), {pulse_mv: max(abs(pa), before + (abs(pa) - before) / 8)}

    def was_emptied(self, pulse_mv: float | None, pa: float) -> bool:
        """Whether the current at the end of a pulse is that of earlier pulses that left the pore open."""
        return abs(pa) > (1 - T.known_doubt) * self._emptied_pa.get(pulse_mv, math.inf)

    def is_doubled(self, pulse_mv: float | None, pa: float) -> bool:
        return is_doubled(abs(pa), self._emptied_pa.get(pulse_mv, 0.0)) and not self.raised

    def scale(self, factor: float) -> None:
        self._emptied_pa = {mv: pa * factor for mv, pa in self._emptied_pa.items()}

    def forget(self) -> None:
        self._emptied_pa.clear()
