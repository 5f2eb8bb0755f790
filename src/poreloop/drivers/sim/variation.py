"""No two pores are alike: each run draws its own."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim.analyte import Levels

_VARIED = ("conductance_ns", "noise_pa", "capacitance_pf", "capture_rate_hz")
_DEPTH_SHARE = 0.25  # of `pore_spread` (assumed): a blockade's depth is a ratio, and varies less than a conductance


class Response(NamedTuple):
    """How much deeper and longer than usual this pore's blockades are."""

    depth: float
    dwell: float

    def apply(self, levels: Levels) -> Levels:
        if self == (1, 1):
            return levels
        return Levels(np.maximum(1 - (1 - levels.residuals) * self.depth, 0), levels.dwells_s * self.dwell)


def draw_pore(settings: SimSettings, rng: np.random.Generator) -> tuple[SimSettings, Response]:
    """The settings of one pore, with the profile's values filled in."""
    settings = settings.with_profile()
    *factors, depth, dwell = rng.lognormal(0, settings.pore_spread or 0.0, len(_VARIED) + 2).tolist()
    drawn = {name: getattr(settings, name) * factor for name, factor in zip(_VARIED, factors, strict=True)}
    # Solid-state pores are made one by one, and always differ.
    deeper, slower = rng.lognormal(0, settings.barcodes.pore_spread, 2).tolist() if settings.barcodes else (1.0, 1.0)
    return replace(settings, **drawn), Response(depth**_DEPTH_SHARE * deeper, dwell * slower)
