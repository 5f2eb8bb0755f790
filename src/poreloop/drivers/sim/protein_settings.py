"""The `[rig.proteins]` table of a settings file. Nothing heavy is imported here."""

from typing import Annotated

from msgspec import Meta, Struct

from poreloop.errors import PoreloopError
from poreloop.units import Seconds

Fraction = Annotated[float, Meta(ge=0, le=1)]


class SimProteinSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """With this table, the mixture is of denatured proteins that thread a sub-nanopore, either end first.

    The defaults of the two misfits and `jitter` make the signal as poor as the Nano-Align paper's. For a clean signal,
    set them to 0.2, 0 and 0.1.
    """

    sequences: dict[str, str] = {}
    """Your own, by name, beside those of `config/sim-proteins.fasta` (UniProt, CC BY 4.0)."""
    min_dwell: Seconds = Seconds(0.001)
    """A molecule's whole stay is drawn log-uniformly from this time to `max_dwell`."""
    max_dwell: Seconds = Seconds(0.02)
    """The longest stay."""
    depth: Fraction = 0.2
    """The share of the current that residues of average size block."""
    depth_spread: Fraction = 0.3
    """How the depth differs between molecules, as the standard deviation of its logarithm."""
    unevenness: Annotated[float, Meta(ge=0, le=3)] = 0.3
    """The standard deviation ÷ the mean of the residues' dwells."""
    learnable_misfit: Fraction = 0.5
    """The share of the variance of a protein's signal that follows hydrophilicity. A model can learn it."""
    unlearnable_misfit: Fraction = 0.43
    """The share that follows each residue's neighbours by no rule. Volume has the rest."""
    jitter: Fraction = 0.46
    """How much a residue's size differs between molecules: rms ÷ the mean size."""
    folded_share: Fraction = 0.05
    """The share of molecules that enter doubled over."""

    def __post_init__(self) -> None:
        if not 1e-5 <= self.min_dwell <= self.max_dwell <= 60:
            raise PoreloopError("min_dwell and max_dwell must be in that order, from 10us to 60s")
        if self.learnable_misfit + self.unlearnable_misfit > 1:
            raise PoreloopError("learnable_misfit and unlearnable_misfit are shares: together they cannot pass 1")
