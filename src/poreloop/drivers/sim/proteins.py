"""Denatured proteins in a sub-nanopore.

The signal is on purpose unlike the models that are fitted to it. Six residues count, unequally and not the same in
both directions. A residue's size follows its volume, the water that it carries, and its neighbours. Molecules differ.
"""

from hashlib import blake2s
from statistics import NormalDist

import numpy as np

from poreloop.drivers.sim.analyte import Analyte, Levels
from poreloop.drivers.sim.protein_settings import SimProteinSettings
from poreloop.errors import PoreloopError, suggest
from poreloop.models.proteins.binning import normalised
from poreloop.models.proteins.fasta import read_fasta
from poreloop.models.proteins.residues import ABSENT, HYDROPHILICITY, VOLUME_A3, Codes, encode
from poreloop.shipped import shipped_config

# All of these are assumed.
_FIELD = np.array([0.05, 0.2, 0.3, 0.25, 0.15, 0.05])  # each place's share of the pore's resistance
_CONTRAST = 0.3  # the standard deviation of the residues' sizes ÷ their mean
_CONTEXT = 2  # residues on each side that set a residue's unlearnable part
_FOLDED_PART = (0.15, 0.35)  # of the chain

_BULK = normalised(VOLUME_A3**1.2)
_WATER = normalised(-np.log(HYDROPHILICITY))
_WATER = normalised(_WATER - _BULK * np.mean(_WATER * _BULK))  # what volume does not already tell


def residue_sizes(codes: Codes, settings: SimProteinSettings) -> np.ndarray:
    """How much each residue blocks, beside 1 for an average one. Relatives are alike where their sequences are."""
    learnable, unlearnable = settings.learnable_misfit, settings.unlearnable_misfit
    contexts = np.lib.stride_tricks.sliding_window_view(
        np.pad(codes, _CONTEXT, constant_values=ABSENT), 2 * _CONTEXT + 1
    )
    lawless = np.array([NormalDist().inv_cdf((_digest(context.tobytes()) + 0.5) / 2**32) for context in contexts])
    shares = np.array([max(1 - learnable - unlearnable, 0), learnable, unlearnable])
    return 1 + _CONTRAST * np.sqrt(shares) @ [_BULK[codes], _WATER[codes], lawless]


def _digest(content: bytes) -> int:
    return int.from_bytes(blake2s(content, digest_size=4).digest())


class Protein:
    def __init__(self, codes: Codes, settings: SimProteinSettings) -> None:
        self.codes = codes
        self.settings = settings
        self._sizes = residue_sizes(codes, settings)

    def draw(self, rng: np.random.Generator) -> Levels:
        settings = self.settings
        sizes = self._sizes[:: rng.choice([-1, 1])] + rng.normal(0, settings.jitter, len(self.codes))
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
