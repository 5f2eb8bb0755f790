"""The `[detector]` table. Nothing here has to be set: thresholds follow from the signal's own baseline and noise."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from poreloop.errors import PoreloopError
from poreloop.units import Seconds


class DetectorSettings(Struct, frozen=True, forbid_unknown_fields=True):
    # Events lower the size of the current, raise it, or may do either.
    direction: Literal["blockade", "enhancement", "both"] = "blockade"
    # The least depth of an event, as a fraction of the open current. Noise sets a floor of its own.
    min_depth: Annotated[float, Meta(gt=0, lt=1)] = 0.03
    # A blockade that stands at one level for this long is a clog. One that keeps changing level is a molecule.
    # Left out, it is 1.5 s, or 10,000 samples where that is longer.
    clog_after: Seconds | None = None

    def __post_init__(self) -> None:
        if self.clog_after is not None and not 0.001 <= self.clog_after <= 86_400:
            raise PoreloopError(f"clog_after must be from 1ms to 24h, not {self.clog_after:g}s")
