"""Options that several commands share."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

if TYPE_CHECKING:
    from poreloop.analysis.choice import EventChoice
    from poreloop.recordings.recording import ReadOptions

JsonFlag = Annotated[bool, Parameter(name="--json", negative="", help="Print one JSON object, and nothing else.")]


@Parameter(name="*", group="Reading files")
@dataclass(frozen=True)
class FileOptions:
    rate: float | None = None
    """Samples a second, in Hz."""
    dtype: str | None = None
    """Sample type of a raw binary file: float32, int16, ..."""
    scale: float | None = None
    """pA per stored unit."""
    channel: str | None = None
    """The current channel, by name or by number from 0; or all, for every pore in the file."""
    offset: float | None = None
    """The current that was subtracted from the file, in pA. It is added back."""
    header_bytes: int | None = None
    """Skip so many bytes at the start of a raw binary file."""
    interleaved: int | None = None
    """The number of channels whose samples take turns in a raw binary file."""
    join: Annotated[bool, Parameter(negative="")] = False
    """Read the numbered parts of an acquisition, such as pore_000.abf and pore_001.abf, as one recording."""

    def for_reading(self) -> "ReadOptions":
        from poreloop.recordings.recording import ReadOptions

        return ReadOptions(*(getattr(self, field.name) for field in fields(FileOptions)))


@Parameter(name="*", group="Choosing events")
@dataclass(frozen=True)
class ChoiceOptions:
    min_dwell: str | None = None
    """Leave out events that are briefer than this, such as 1ms."""
    max_dwell: str | None = None
    """Leave out events that last longer than this."""
    min_residual: float | None = None
    """Leave out events whose residual (current ÷ open current) is under this."""
    max_residual: float | None = None
    """Leave out events whose residual is over this."""
    bias: float | None = None
    """Use only the events that were captured within 3 mV or 5% of this voltage, in mV."""
    start: str | None = None
    """Begin at this time in the recording, such as 90s. An event must lie wholly after it."""
    stop: str | None = None
    """End at this time."""

    def for_events(self) -> "EventChoice":
        from poreloop.analysis.choice import EventChoice

        return EventChoice(*(getattr(self, field.name) for field in fields(ChoiceOptions)))


AS_THE_FILE_SAYS = FileOptions()
ALL_EVENTS = ChoiceOptions()
