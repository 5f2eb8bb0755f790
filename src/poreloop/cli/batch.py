"""How a command works through several recordings: cores or cluster, progress, notes and failures.

batch = Batch(files, reading, scheduler)
results = dict(batch.run(partial(work, model=model), "Classifying"))  # work(recording) -> result
write(results)
batch.finish()
"""

import glob
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from cyclopts import Parameter

from poreloop.analysis.batch import Failure, stream_jobs
from poreloop.cli.options import FileOptions
from poreloop.cli.output import progress, tell
from poreloop.errors import PoreloopError

if TYPE_CHECKING:
    from numpy import ndarray

    from poreloop.recordings.recording import ReadOptions, Recording

Result = TypeVar("Result")

_LASTING_BYTES = 1 << 29  # of recordings, which take longer to work through than a process takes to start

Scheduler = Annotated[
    str | None,
    Parameter(help="Address of a Dask scheduler to work on. Its workers must see the files at the same paths."),
]


class Batch:
    def __init__(self, files: Sequence[Path], reading: FileOptions, scheduler: str | None = None) -> None:
        self.files = [path for pattern in files for path in _matches(pattern)]
        if not self.files:
            raise PoreloopError("Give at least one recording.")
        self._options = reading.for_reading()
        self._scheduler = scheduler
        self.failures: list[str] = []  # one message for each file that could not be done

    def run(self, work: Callable[["Recording"], Result], title: str) -> Iterator[tuple[Path, Result]]:
        """Yield each file with `work` of its recording, in order. `work` may run in another process.

        A file that fails is reported and left out. If all do, this raises, so that nothing gets written.
        """
        return self.stream(partial(_one_piece, work), title)

    def stream(self, work: Callable[["Recording"], Iterable[Result]], title: str) -> Iterator[tuple[Path, Result]]:
        """Like `run`, for work that yields its result in pieces. A lone file's pieces are never all in memory."""
        with progress(title) as advance:
            if len(self.files) == 1 and not self._scheduler:
                return (yield from self._stream_here(work, advance))
            # A cluster's workers have a working folder of their own.
            items = [(path.absolute() if self._scheduler else path, path) for path in self.files]
            job = partial(_all_pieces, work, self._options)
            lasting = sum(map(_size, self.files[1:])) > _LASTING_BYTES
            outcomes = stream_jobs(job, items, scheduler=self._scheduler, progress=advance, lasting=lasting)
            for path, outcome in zip(self.files, outcomes, strict=True):
                if isinstance(outcome, Failure):
                    self.failures.append(_about(path, outcome.message))
                    tell(f"poreloop: {self.failures[-1]}")
                    continue
                notes, pieces = outcome
                _tell_notes(path, notes)
                yield from ((path, piece) for piece in pieces)
        if len(self.failures) == len(self.files):
            raise PoreloopError("No file could be done, so nothing was written.")

    def finish(self) -> None:
        """Call once the results are written: the command fails if any file did."""
        if failed := len(self.failures):
            raise PoreloopError(f"{failed} of {len(self.files)} files failed; the results are those of the rest.")

    def _stream_here(
        self, work: Callable[["Recording"], Iterable[Result]], advance: Callable[[float], None]
    ) -> Iterator[tuple[Path, Result]]:
        from poreloop.recordings.formats import open_with

        (path,) = self.files
        recording = open_with(path, self._options)
        furthest = 0

        def read_and_advance(start: int, stop: int) -> "ndarray":
            nonlocal furthest
            if stop > furthest:
                furthest = stop
                advance(stop / recording.samples)
            return recording.read_raw(start, stop)

        yield from ((path, piece) for piece in work(replace(recording, read_raw=read_and_advance)))
        _tell_notes(path, recording.notes)


def _matches(pattern: Path) -> list[Path]:
    """Windows' shells leave `*.abf` to the program."""
    found = [] if pattern.exists() else sorted(glob.glob(str(pattern)))  # noqa: PTH207 (Path.glob refuses a full path)
    return [Path(name) for name in found] or [pattern]


def _size(path: Path) -> int:
    try:
        return sum(part.stat().st_size for part in (path.iterdir() if path.is_dir() else [path]))
    except OSError:  # its own job will say what is wrong
        return 0


def _one_piece(work: Callable[["Recording"], Result], recording: "Recording") -> list[Result]:
    return [work(recording)]


def _all_pieces(
    work: Callable[["Recording"], Iterable[Result]], options: "ReadOptions", item: tuple[Path, Path]
) -> tuple[list[str], list[Result]]:
    from poreloop.recordings.formats import open_with

    path, as_typed = item
    recording = open_with(path, options)
    if path != as_typed and recording.path == path:
        recording.path = as_typed
    return recording.notes, list(work(recording))


def _tell_notes(path: Path, notes: list[str]) -> None:
    for note in notes:
        tell(_about(path, note))


def _about(path: Path, message: str) -> str:
    return message if path.name in message else f"{path}: {message}"
