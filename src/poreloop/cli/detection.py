"""The options of the commands that look for events."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from cyclopts import Parameter


@Parameter(name="*", group="Detection")
@dataclass(frozen=True)
class DetectionOptions:
    lowpass: float | None = None
    """Filter first, at this cutoff in Hz: from a 100,000th to a fifth of the rate. For wide-band files."""
    direction: Literal["blockade", "enhancement", "both"] | None = None
    """Whether events lower the size of the current, raise it, or may do either. Left out, the signal shows which."""
    min_depth: float | None = None
    """The least depth of an event, as a fraction of the open current."""
    clog_after: str | None = None
    """How long a blockade may stand at one level before it is a clog, such as 10s."""
    open_pa: float | None = None
    """The open current, signed, in place of the one that is learnt."""
    threshold_pa: float | None = None
    """The depth in pA at which a sample starts an event, in place of the thresholds that the noise sets."""
    threshold_sd: float | None = None
    """The same in standard deviations of the open pore's noise."""
    merge_gap: str | None = None
    """Events with less than this between them are one, such as 2ms."""
    hum: bool | None = None
    """Whether mains hum is taken out (the default)."""

    def as_keywords(self) -> dict[str, Any]:
        """As `poreloop.detect` takes them. A bad one is refused here, and not once for each file."""
        from poreloop.analysis.detector_choice import settings_for

        changes = {name: value for name, value in asdict(self).items() if name != "lowpass"}
        settings_for(None, **changes)
        return {"lowpass_hz": self.lowpass, **changes}


AS_THE_SIGNAL_SAYS = DetectionOptions()
