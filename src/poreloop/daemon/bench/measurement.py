"""What every bench measurement gives."""

from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.records import Samples

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from poreloop.daemon.bench.probe import Take

LEAST_PORE_NS = 0.02  # a bare membrane conducts less


class Measurement(Protocol):
    """Made from a `Probe` with nothing slow in between. The methods are called after the rig is closed."""

    def figures(self) -> dict[str, Any]:
        """The results, for programs."""

    def sentence(self) -> str:
        """The results, for people."""

    def draw(self, drawing: "Figure") -> None: ...


def unclipped(take: "Take", mv: float) -> Samples:
    if take.clipped:
        raise PoreloopError(f"The current clips at {mv:g} mV. Is the membrane broken, or the gain too high?")
    return take.pa


def binned(pa: Samples, width: int) -> np.ndarray:
    """The mean of each whole run of `width` samples."""
    return pa[: len(pa) // width * width].reshape(-1, width).mean(axis=1, dtype=np.float64)
