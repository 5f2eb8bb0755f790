"""The ground truth of a simulation. Times are recorded samples, where the filtered edges cross half-way."""

from collections import deque

from msgspec import Struct

from poreloop.drivers.settings import SimSettings

CLOG = "clog"  # the species of a clog


class Visit(Struct):
    """One blockade."""

    start: int
    stop: int  # while the molecule is still inside, when it would leave by itself
    species: str
    ejected: bool = False  # it went back the way that it came
    exit_mv: float | None = None  # the applied voltage as it left
    returns: int = 0  # how often this molecule has been recaptured, this time included


class Truth(list[Visit]):
    """The blockades in order, and what else befell the signal. Past `limit` of a kind, the oldest are forgotten."""

    def __init__(self, pore: SimSettings, limit: int) -> None:
        super().__init__()
        self.pore = pore  # the settings with the values that this run's pore drew
        self.resets: deque[tuple[int, int]] = deque(maxlen=limit)  # start and stop of each
        self.second_pores: deque[tuple[int, int]] = deque(maxlen=limit)
        self._limit = limit

    def add(self, visit: Visit) -> None:
        if len(self) >= self._limit:
            del self[: self._limit // 2]
        self.append(visit)
