"""Options that several commands share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

if TYPE_CHECKING:
    from poreloop.recordings.recording import ReadOptions

JsonFlag = Annotated[bool, Parameter(name="--json", negative="", help="Print one JSON object, and nothing else.")]


@Parameter(name="*", group="Files that do not describe themselves")
@dataclass(frozen=True)
class FileOptions:
    rate: float | None = None
    """Samples a second, in Hz."""
    dtype: str | None = None
    """Sample type of a raw binary file: float32, int16, ..."""
    scale: float | None = None
    """pA per stored unit."""
    channel: str | None = None
    """The current channel, by name or by number from 0."""

    def for_reading(self) -> "ReadOptions":
        from poreloop.recordings.recording import ReadOptions

        return ReadOptions(self.rate, self.dtype, self.scale, self.channel)


AS_THE_FILE_SAYS = FileOptions()
