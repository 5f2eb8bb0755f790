"""A command's batch: it shows progress and notes, and goes on past a file that fails."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from poreloop.analysis import batch
from poreloop.cli.detection import AS_THE_SIGNAL_SAYS, DetectionOptions
from poreloop.cli.options import ALL_EVENTS, ChoiceOptions, FileOptions
from poreloop.cli.output import progress, tell

Scheduler = Annotated[
    str | None,
    Parameter(help="Address of a Dask scheduler to work on. Its workers must see the files at the same paths."),
]


class Batch(batch.Batch):
    def __init__(
        self,
        files: Sequence[Path],
        reading: FileOptions,
        scheduler: str | None = None,
        detection: DetectionOptions = AS_THE_SIGNAL_SAYS,
        choice: ChoiceOptions = ALL_EVENTS,
    ) -> None:
        super().__init__(files, reading.for_reading(), scheduler, detection.as_keywords(), choice.for_events())

    def tell(self, note: str) -> None:
        super().tell(note)
        tell(note)

    def fail(self, message: str) -> None:
        self.failures.append(message)
        tell(f"poreloop: {message}")

    def progress(self, title: str) -> AbstractContextManager[Callable[[float], None]]:
        return progress(title)
