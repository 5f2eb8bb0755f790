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
    max_dwell: Seconds = Seconds(0.025)
    min_depth: Depth = 0.04  # the mean share of the open current that is blocked
    max_depth: Depth = 0.6
    keep_folded: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.min_dwell < self.max_dwell:
            raise PoreloopError("The least dwell must be shorter than the greatest.")
        if not 0 <= self.min_depth < self.max_depth <= 1:
            raise PoreloopError("Depths are shares of the open current, from 0 to 1, the least below the greatest.")


class ProteinSettings(Selection, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Identification during a run."""

    database: str  # a FASTA file
    model: str | None = None  # from `poreloop protein train`; mean volume without one
    method: Method = "best"
    min_length: Length | None = None
    max_length: Length | None = None
    window: Annotated[int, Meta(ge=1, le=1000)] = 60  # how many of the latest molecules are weighed
