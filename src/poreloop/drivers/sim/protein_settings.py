"""The `[rig.proteins]` table of a settings file. Nothing heavy is imported here."""

from typing import Annotated

from msgspec import Meta, Struct

from poreloop.errors import PoreloopError
from poreloop.units import Seconds

Fraction = Annotated[float, Meta(ge=0, le=1)]


class SimProteinSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """Denatured proteins that thread through a sub-nanopore, either end first."""

    sequences: dict[str, str] = {}  # by name, beside the built-in ones
    min_dwell: Seconds = Seconds(0.001)  # a molecule's whole stay is drawn log-uniformly from this range
    max_dwell: Seconds = Seconds(0.02)
    depth: Fraction = 0.2  # the share of the current that residues of average size block
    depth_spread: Fraction = 0.3  # between molecules, as the standard deviation of the logarithm
    unevenness: Annotated[float, Meta(ge=0, le=3)] = 0.3  # standard deviation ÷ mean of the residues' dwells
    # The next three are set so that the figures of Nano-Align come out. The first two are shares of the variance of the
    # signal that all molecules have in common, and volume has the rest.
    learnable_misfit: Fraction = 0.5  # follows the kind of residue
    unlearnable_misfit: Fraction = 0.43  # follows its neighbours too, by no rule
    jitter: Fraction = 0.46  # of a residue's size from one molecule to the next, rms ÷ the mean size
    folded_share: Fraction = 0.05  # of molecules, which enter doubled over

    def __post_init__(self) -> None:
        if not 1e-5 <= self.min_dwell <= self.max_dwell <= 60:
            raise PoreloopError("min_dwell and max_dwell must be in that order, from 10us to 60s")
        if self.learnable_misfit + self.unlearnable_misfit > 1:
            raise PoreloopError("learnable_misfit and unlearnable_misfit are shares: together they cannot pass 1")
