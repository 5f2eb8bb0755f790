"""The `[proteins]` table of a settings file. Nothing heavy is imported here."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from poreloop.errors import PoreloopError
from poreloop.units import Seconds

Method = Literal["best", "consensus"]
Depth = Annotated[float, Meta(ge=0, le=1)]
Length = Annotated[int, Meta(ge=1, le=1_000_000)]


class Selection(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Which blockades count as one unfolded molecule. The defaults leave a margin round 1 to 20 ms and 5 to 50%."""

    min_dwell: Seconds = Seconds(0.0009)
    """A briefer blockade is set aside."""
    max_dwell: Seconds = Seconds(0.025)
    """A longer blockade is set aside."""
    min_depth: Depth = 0.04
    """The least mean share of the open current that is blocked."""
    max_depth: Depth = 0.6
    """The greatest such share."""
    keep_folded: bool = False
    """Use folded molecules too. A blockade counts as folded if one stretch is 1.5 times as deep as the rest, by a step
    of 3.5 times their fluctuation.
    """

    def __post_init__(self) -> None:
        if not 0 <= self.min_dwell < self.max_dwell:
            raise PoreloopError("The least dwell must be shorter than the greatest.")
        if not 0 <= self.min_depth < self.max_depth <= 1:
            raise PoreloopError("Depths are shares of the open current, from 0 to 1, the least below the greatest.")


class ProteinSettings(Selection, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """With this table, the monitor and `ctl status` show the leading protein candidates.

    The search runs on one thread, outside the loop's process. It is repeated whenever there are 30% more molecules, or
    a full window of new ones, and once more when a run ends by itself.
    """

    database: str
    """A FASTA file of the proteins to search."""
    model: str | None = None
    """A file from `poreloop protein train`. Without one, proteins are scored by mean volume."""
    method: Method = "best"
    """`consensus` is the paper's plain average, for a pure sample."""
    min_length: Length | None = None
    """Search only proteins with at least this many residues."""
    max_length: Length | None = None
    """Search only proteins with at most this many residues."""
    window: Annotated[int, Meta(ge=1, le=1000)] = 60
    """How many of the latest molecules are weighed."""
