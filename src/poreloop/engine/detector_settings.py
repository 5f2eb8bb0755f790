"""The `[detector]` table. Nothing here has to be set: thresholds follow from the signal's own baseline and noise."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from poreloop.errors import PoreloopError
from poreloop.units import Seconds


class DetectorSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """Nothing here has to be set. Each key is also an option of `poreloop detect`, and a keyword in Python."""

    direction: Literal["blockade", "enhancement", "both"] | None = None
    """Whether events lower the size of the current, raise it, or may do either. Left out, a file shows which. A live
    run then looks for blockades, and raises an alarm if the events seem to go upward.
    """
    min_depth: Annotated[float, Meta(gt=0, lt=1)] | None = None
    """The least depth of an event, as a share of the open current. The noise sets a floor of its own."""
    clog_after: Seconds | None = None
    """A blockade that stands at one level for this long is a clog, even if it then leaves. Left out, it is 1.5 s or
    10,000 samples, and a molecule that is seen to enter and leave is never a clog.
    """
    open_pa: Annotated[float, Meta(ge=-1e12, le=1e12)] | None = None
    """A fixed open current, with its sign, in place of the one that is learnt and followed. It holds at the first
    voltage that gives a current of that sign.
    """
    threshold_pa: Annotated[float, Meta(gt=0, le=1e12)] | None = None
    """An event starts where one sample is this deep, in place of the thresholds that the noise sets."""
    threshold_sd: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    """The same, in standard deviations of the noise."""
    merge_gap: Seconds | None = None
    """Events with less than this between them are one. At most 1 s."""
    hum: bool = True
    """Whether mains hum is learnt and taken out."""

    def __post_init__(self) -> None:
        if self.clog_after is not None and not 0.001 <= self.clog_after <= 86_400:
            raise PoreloopError(f"clog_after must be from 1ms to 24h, not {self.clog_after:g}s")
        if self.merge_gap is not None and not 0 <= self.merge_gap <= 1:
            raise PoreloopError(f"merge_gap must be from 0s to 1s, not {self.merge_gap:g}s")
        if self.open_pa == 0:
            raise PoreloopError("open_pa cannot be 0. For a file whose baseline was subtracted, give --offset")
        if self.threshold_pa and self.threshold_sd:
            raise PoreloopError("give threshold_pa or threshold_sd, not both")
