"""What the simulated pore asks of anything that can enter it."""

from typing import NamedTuple, Protocol

import numpy as np


class Levels(NamedTuple):
    """One molecule's whole stay, if nothing ejects it, as steps of constant current."""

    residuals: np.ndarray  # current ÷ open current
    dwells_s: np.ndarray


class Analyte(Protocol):
    def draw(self, rng: np.random.Generator) -> Levels:
        """A new molecule of this kind."""
