"""Denatured proteins in a sub-nanopore.

The signal is on purpose unlike the models that are fitted to it. Six residues count, unequally and not the same in
both directions; size is not proportional to volume; charged and polar residues carry water; and molecules differ.
"""

from dataclasses import dataclass

import numpy as np

from poreloop.drivers.sim.analyte import Analyte, Levels
from poreloop.drivers.sim.protein_settings import SimProteinSettings
from poreloop.errors import PoreloopError, suggest
from poreloop.models.proteins.fasta import read_fasta
from poreloop.models.proteins.residues import LETTERS, VOLUME_A3, Codes, encode
from poreloop.shipped import shipped_config

# All of these are assumed.
_FIELD = np.array([0.05, 0.2, 0.3, 0.25, 0.15, 0.05])  # each place's share of the pore's resistance
_WATER_A3 = dict.fromkeys("DEKR", 45.0) | dict.fromkeys("NQHST", 20.0)
_SIZE = (VOLUME_A3 + [_WATER_A3.get(letter, 0.0) for letter in LETTERS]) ** 1.2
_SIZE /= _SIZE.mean()
_FOLDED_PART = (0.15, 0.35)  # of the chain


@dataclass(frozen=True)
class Protein:
    codes: Codes
    settings: SimProteinSettings

    def draw(self, rng: np.random.Generator) -> Levels:
        settings = self.settings
        sizes = _SIZE[self.codes[:: rng.choice([-1, 1])]] * rng.normal(1, settings.jitter, len(self.codes))
        if rng.random() < settings.folded_share:
            fold = int(len(sizes) * rng.uniform(*_FOLDED_PART))
            sizes[fold : 2 * fold] += sizes[:fold][::-1]
            sizes = sizes[fold:]
        # The first and last positions, with one residue barely in the field, are part of the open pore.
        blocked = (np.convolve(sizes, _FIELD) / np.convolve(np.ones(len(sizes)), _FIELD))[1:-1]
        blocked *= settings.depth * rng.lognormal(0, settings.depth_spread)
        dwells = rng.gamma(max(settings.unevenness, 1e-3) ** -2, size=len(blocked))
        stay_s = settings.min_dwell * (settings.max_dwell / settings.min_dwell) ** rng.random()
        return Levels(np.clip(1 - blocked, 0, 1), dwells * (stay_s / dwells.sum()))


def protein_analytes(settings: SimProteinSettings, names: list[str]) -> dict[str, Analyte]:
    """The named proteins, from the settings' own sequences or the built-in ones."""
    known = read_fasta(shipped_config("sim-proteins.fasta"))
    known |= {name: encode("".join(text.split()), name) for name, text in settings.sequences.items()}
    for name in names:
        if not len(known.get(name, ())):
            raise PoreloopError(f"There is no sequence for the protein {name!r}. {suggest(name, known)}")
    return {name: Protein(known[name], settings) for name in names}
