"""The options of the commands that look for events."""

from dataclasses import dataclass
from typing import Any, Literal

from cyclopts import Parameter


@Parameter(name="*", group="Detection")
@dataclass(frozen=True)
class DetectionOptions:
    lowpass: float | None = None
    """Filter first, at this cutoff in Hz. For wide-band files."""
    direction: Literal["blockade", "enhancement", "both"] | None = None
    """Whether events lower the size of the current (the default), raise it, or may do either."""
    min_depth: float | None = None
    """The least depth of an event, as a fraction of the open current."""
    clog_after: str | None = None
    """How long a blockade may stand at one level before it is a clog, such as 10s."""

    def as_keywords(self) -> dict[str, Any]:
        """As `poreloop.detect` takes them. A bad one is refused here, and not once for each file."""
        from poreloop.analysis.detector_choice import settings_for

        changes = {"direction": self.direction, "min_depth": self.min_depth, "clog_after": self.clog_after}
        settings_for(None, **changes)
        return {"lowpass_hz": self.lowpass, **changes}


AS_THE_SIGNAL_SAYS = DetectionOptions()
