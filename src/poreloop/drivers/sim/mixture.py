"""The solution beside the pore: which kind of molecule comes next."""

from bisect import bisect_right
from itertools import accumulate

import numpy as np

from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim.analyte import Analyte, Levels
from poreloop.drivers.sim.barcodes import barcode_analytes
from poreloop.drivers.sim.hairpins import hairpin
from poreloop.drivers.sim.proteins import protein_analytes


class Mixture:
    def __init__(self, settings: SimSettings) -> None:
        for name in settings.hairpins:  # a misspelt species would otherwise keep its built-in values, unnoticed
            hairpin(name, settings.hairpins)
        self._analytes = _analytes(settings)
        self.has_molecules = any(settings.mixture.values())
        self._names = list(settings.mixture)
        self._cumulative_shares = list(accumulate(settings.mixture.values()))
        for analyte in self._analytes.values():  # whatever has to be compiled is compiled before the first sample
            analyte.draw(np.random.default_rng(0))

    def draw(self, rng: np.random.Generator) -> tuple[str, Levels]:
        name = self._names[bisect_right(self._cumulative_shares, rng.random() * self._cumulative_shares[-1])]
        return name, self._analytes[name].draw(rng)


def _analytes(settings: SimSettings) -> dict[str, Analyte]:
    if settings.barcodes:
        return barcode_analytes(settings.barcodes, list(settings.mixture))
    if settings.proteins:
        return protein_analytes(settings.proteins, list(settings.mixture))
    return {name: hairpin(name, settings.hairpins) for name in settings.mixture}
