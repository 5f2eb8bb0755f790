"""Working through recordings pore by pore, on all cores or on a cluster.

batch = Batch.of(recordings, **options)
results = dict(batch.run(partial(work, choice=batch.choice, **batch.detection), "Classifying"))
"""

import glob
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from poreloop.analysis.choice import CHOICE_KEYWORDS, EVERY_EVENT, EventChoice, describe_left_out
from poreloop.analysis.dead_channels import why_dead
from poreloop.analysis.detector_choice import settings_for
from poreloop.analysis.jobs import Failure, stream_jobs
from poreloop.errors import PoreloopError
from poreloop.recordings.contents import EmptyChannel
from poreloop.recordings.flat import InMemory
from poreloop.recordings.formats import RecordedPore, close_shared_file, pores_in
from poreloop.recordings.parts import acquisition_of
from poreloop.recordings.recording import RawReader, ReadOptions, Recording

Result = TypeVar("Result")
Input: TypeAlias = Recording | str | PathLike[str]
Recordings: TypeAlias = "Input | Iterable[Input] | Batch"

_LASTING_BYTES = 1 << 29  # of recordings, which take longer to work through than a process takes to start
_HELD_BYTES = 1 << 24
_AS_THE_FILE_SAYS = ReadOptions()


class _Outcome(NamedTuple, Generic[Result]):
    pieces: list[Result]
    file_notes: list[str]
    work_notes: list[str]
    left_out: Counter[str]
    dead: str | None


class Batch:
    """The pores that a job is about, how they are read, and what there was to say of them."""

    def __init__(
        self,
        recordings: Iterable[Input],
        reading: ReadOptions = _AS_THE_FILE_SAYS,
        scheduler: str | None = None,
        detection: dict[str, Any] | None = None,
        choice: EventChoice = EVERY_EVENT,
    ) -> None:
        self._inputs = [match for each in recordings for match in _matches(each)]
        if not self._inputs:
            raise PoreloopError("Give at least one recording.")
        self.files = [path for each in self._inputs if (path := each.path if isinstance(each, Recording) else each)]
        self.reading = reading
        self.scheduler = scheduler
        self.detection = detection or {}  # the keywords of `prepared`
        self.choice = choice
        self.notes: list[str] = []
        self.failures: list[str] = []  # one message for each pore that could not be done
        self.dead: dict[RecordedPore, str] = {}  # with the reason
        self.left_out: Counter[str] = Counter()  # events, by the limit that they did not meet

    @staticmethod
    def of(recordings: Recordings, **options: Any) -> "Batch":
        """The batch that the arguments of a public function describe. A batch stands for itself."""
        if isinstance(recordings, Batch):
            if options:
                raise PoreloopError(f"A batch has options of its own: leave out {', '.join(options)}.")
            return recordings
        reading = ReadOptions(**{f.name: options.pop(f.name) for f in fields(ReadOptions) if f.name in options})
        choice = EventChoice(**{name: options.pop(name) for name in CHOICE_KEYWORDS if name in options})
        scheduler = options.pop("scheduler", None)
        settings_for(None, **{name: value for name, value in options.items() if name != "lowpass_hz"})
        several = isinstance(recordings, Iterable) and not isinstance(recordings, str)
        return Batch(recordings if several else [recordings], reading, scheduler, options, choice)  # type: ignore

    @cached_property
    def pores(self) -> list[RecordedPore]:
        if not self.reading.join:
            return [pore for each in self._inputs for pore in self._pores_of(each, self.reading)]
        acquisitions: defaultdict[object, list[Any]] = defaultdict(list)
        for each in dict.fromkeys(self._inputs):
            acquisitions[acquisition_of(each) if isinstance(each, Path) and each.is_file() else each].append(each)
        pores = []
        for files in acquisitions.values():
            parts = tuple(file.absolute() for file in files) if len(files) > 1 else ()
            pores += self._pores_of(files[0], replace(self.reading, parts=parts))
        return pores

    def run(self, work: Callable[[Recording], Result], title: str = "") -> Iterator[tuple[RecordedPore, Result]]:
        """Yield each live pore with `work` of its recording, in order. `work` may run in another process."""
        return self.stream(partial(_one_piece, work), title)

    def stream(
        self, work: Callable[[Recording], Iterable[Result]], title: str = ""
    ) -> Iterator[tuple[RecordedPore, Result]]:
        """Like `run`, for work that yields its result in pieces. A lone pore's pieces are never all in memory."""
        try:
            with self.progress(title) as advance:
                if any(pore.opened for pore in self.pores) or (len(self.pores) == 1 and not self.scheduler):
                    yield from self._stream_here(work, advance)
                else:
                    yield from self._stream_jobs(work, advance)
        finally:
            close_shared_file()
        if len(self.failures) + len(self.dead) >= len(self.pores):
            hint = ["If the open current was subtracted, give --offset."] if self.dead else []
            raise PoreloopError(
                " ".join([*self._dead_lines(), "No file could be done, so nothing was written.", *hint])
            )

    def finish(self) -> None:
        """Call once the results are written. It tells what was left out, and raises if any pore failed."""
        for line in self.summary():
            self.tell(line)
        if failed := len(self.failures):
            what = "channels" if self.reading.all_channels else "files"
            raise PoreloopError(f"{failed} of {len(self.pores)} {what} failed; the results are those of the rest.")

    def summary(self) -> list[str]:
        """The dead channels and the count of events left out, in words."""
        return self._dead_lines() + ([describe_left_out(self.left_out)] if self.left_out else [])

    def tell(self, note: str) -> None:
        self.notes.append(note)

    def fail(self, message: str) -> None:
        """A pore could not be done. A command overrides this to go on with the rest."""
        raise PoreloopError(message)

    def progress(self, title: str) -> AbstractContextManager[Callable[[float], None]]:
        """Gives the function that is told the share of the work that is done."""
        return nullcontext(lambda share: None)

    def _pores_of(self, source: Path | Recording, reading: ReadOptions) -> list[RecordedPore]:
        if isinstance(source, Recording):
            if replace(self.reading, rate_hz=self.reading.rate_hz or source.rate_hz) != ReadOptions(source.rate_hz):
                raise PoreloopError("A recording that is open already takes no options of reading; give its path.")
            return [RecordedPore(source.path or Path("array"), source.channel, opened=source)]
        if self.reading.all_channels:
            try:
                return pores_in(source, reading)
            except (PoreloopError, OSError):
                pass  # its own job will say what is wrong
        return [RecordedPore(source, None, reading)]

    def _stream_jobs(
        self, work: Callable[[Recording], Iterable[Result]], advance: Callable[[float], None]
    ) -> Iterator[tuple[RecordedPore, Result]]:
        lasting = sum(map(_size, self.files if self.reading.all_channels else self.files[1:])) > _LASTING_BYTES
        job = partial(_all_pieces, work)
        outcomes = stream_jobs(job, self.pores, scheduler=self.scheduler, progress=advance, lasting=lasting)
        for pore, outcome in zip(self.pores, outcomes, strict=True):
            if isinstance(outcome, Failure):
                self.fail(_about(pore if pore.channel else pore.path, outcome.message))
                continue
            self._record(pore, outcome)
            yield from ((pore, piece) for piece in outcome.pieces)

    def _stream_here(
        self, work: Callable[[Recording], Iterable[Result]], advance: Callable[[float], None]
    ) -> Iterator[tuple[RecordedPore, Result]]:
        for done, pore in enumerate(self.pores):
            recording, outcome = _begin(pore)
            if recording:
                watched = _watched(recording, lambda share, done=done: advance((done + share) / len(self.pores)))  # type: ignore[misc]
                yield from ((pore, piece) for piece in work(watched))
            self._record(pore, _ended(recording, outcome))

    def _record(self, pore: RecordedPore, outcome: _Outcome) -> None:
        notes = [_about(pore.path, note) for note in outcome.file_notes]
        for note in notes + [_about(pore if pore.channel else pore.path, note) for note in outcome.work_notes]:
            if not (pore.channel and note in self.notes):  # a file's notes come with each of its channels
                self.tell(note)
        self.left_out += outcome.left_out
        if outcome.dead:
            self.dead[pore] = outcome.dead

    def _dead_lines(self) -> list[str]:
        names: defaultdict[tuple[Path, str], list[str]] = defaultdict(list)
        for pore, reason in self.dead.items():
            names[pore.path, reason].append(str(pore.channel))
        return [f"{path}: dead, since {reason}: {', '.join(each)}." for (path, reason), each in names.items()]


def _matches(pattern: Input) -> list[Path | Recording]:
    """Windows' shells leave `*.abf` to the program."""
    if isinstance(pattern, Recording):
        return [pattern]
    if not isinstance(pattern, str | PathLike):
        raise PoreloopError(f"A recording is a path, or what poreloop.open gives, not {type(pattern).__name__}.")
    path = Path(pattern)
    found = [] if path.exists() else sorted(glob.glob(str(path)))  # noqa: PTH207 (Path.glob refuses a full path)
    return [Path(name) for name in found] or [path]


def _size(path: Path) -> int:
    try:
        return sum(part.stat().st_size for part in (path.iterdir() if path.is_dir() else [path]))
    except OSError:  # its own job will say what is wrong
        return 0


def _watched(recording: Recording, advance: Callable[[float], None]) -> Recording:
    """The same recording, which tells how far it has been read."""
    furthest = 0

    def read_and_advance(start: int, stop: int) -> np.ndarray:
        nonlocal furthest
        if stop > furthest:
            furthest = stop
            advance(stop / recording.samples)
        return recording.read_raw(start, stop)

    return replace(recording, read_raw=read_and_advance)


def _one_piece(work: Callable[[Recording], Result], recording: Recording) -> list[Result]:
    return [work(recording)]


def _begin(pore: RecordedPore) -> tuple[Recording | None, _Outcome]:
    """The pore's recording, with notes and counts of its own for this job; None if it is dead."""
    try:
        opened = pore.open()
        recording = replace(opened, read_raw=_reader_of(opened), notes=list(opened.notes), left_out=Counter())
        dead = why_dead(recording) if pore.channel and not pore.opened else None
    except EmptyChannel as empty:
        if not pore.channel:
            raise
        return None, _Outcome([], [], [], Counter(), empty.reason)
    return None if dead else recording, _Outcome([], list(opened.notes), [], recording.left_out, dead)


def _reader_of(recording: Recording) -> RawReader:
    """A job goes over a short recording several times. Each would mean unpacking it, or reading every channel."""
    short = 0 < recording.samples * np.dtype(recording.source.dtype).itemsize <= _HELD_BYTES
    return InMemory(recording.read_raw(0, recording.samples)) if short else recording.read_raw


def _ended(recording: Recording | None, outcome: _Outcome[Result]) -> _Outcome[Result]:
    return outcome._replace(work_notes=recording.notes[len(outcome.file_notes) :]) if recording else outcome


def _all_pieces(work: Callable[[Recording], Iterable[Result]], pore: RecordedPore) -> _Outcome[Result]:
    recording, outcome = _begin(pore)
    if recording:
        outcome.pieces.extend(work(recording))
    return _ended(recording, outcome)


def _about(subject: Path | RecordedPore, message: str) -> str:
    return message if isinstance(subject, Path) and subject.name in message else f"{subject}: {message}"
