"""Laying samples end to end: the sweeps of a file, and the files of one acquisition.

`--join` puts together the files whose names differ only in their last number or time stamp. Given one file, it finds
the others beside it. The folder of one Elements or Chimera acquisition needs no option.

A gap marks a missing number, a truncated part, or a start time that is more than 1.5 s off. Files for different
amplifiers, such as `_CH001` and `_CH002`, become channels of those names.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path

import msgspec
import numpy as np

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Channel, Contents
from poreloop.recordings.flat import Joined
from poreloop.recordings.missing import LazyMarks
from poreloop.recordings.quantities import unit_size
from poreloop.records import Gap, Mark, Scaling, VoltageChange

BETWEEN_SWEEPS = "between sweeps"

_CLOCK_SLACK_S = 1.5  # files give their start to a second
_AMPLIFIER = re.compile(r"_((?:CH|HS)\d+)(?=_|$)", re.IGNORECASE)  # Elements and Chimera write files for each
_COUNTER = re.compile(r"(?<!\d)\d{1,4}$")
_PART_NAMES = {".abf": r".*_CH\d{3}_\d{3}", ".log": r".*_\d{8}_\d{6}"}


def join_channels(pieces: Sequence[Channel], pauses: Sequence[str | None], path: Path) -> Channel:
    """One channel from several. `pauses` has the cause of the gap at each seam, or None where the signal goes on."""
    first = pieces[0]
    if len(pieces) == 1:
        return first
    if len({piece.rate_hz for piece in pieces}) > 1:
        raise PoreloopError(f"The parts of {path} differ in sample rate, so they are not one recording.")
    if len({(piece.unit, piece.dtype, piece.scaling) for piece in pieces}) > 1:  # as when the range was switched
        pieces = [_in_unit(piece, first.unit, path) for piece in pieces]
    lengths = [piece.samples for piece in pieces]
    starts = [0, *accumulate(lengths)]

    def marks() -> list[Mark]:
        found: list[Mark] = []
        for piece, start, pause in zip(pieces, starts, [None, *pauses], strict=False):
            found += [Gap(start, 0, pause)] if pause and 0 < start < starts[-1] else []
            found += [msgspec.structs.replace(mark, sample=start + mark.sample) for mark in piece.marks()]
        return found

    read_raw = Joined([piece.read_raw for piece in pieces], lengths)
    notes = list(dict.fromkeys(note for piece in pieces for note in piece.notes))
    flaw = next((piece.flaw for piece in pieces if piece.flaw), None)
    return replace(
        pieces[0], name=first.name, samples=starts[-1], read_raw=read_raw, marks=marks, notes=notes, flaw=flaw
    )


def _in_unit(piece: Channel, unit: str, path: Path) -> Channel:
    sizes = [(unit_size(piece.unit, quantity), unit_size(unit, quantity)) for quantity in ("current", "voltage")]
    factor = next((own / wanted for own, wanted in sizes if own and wanted), 1 if piece.unit == unit else None)
    if factor is None:
        raise PoreloopError(f"The parts of {path} give {piece.name!r} in both {unit!r} and {piece.unit!r}.")
    scaling = piece.scaled_by(factor)

    def read(start: int, stop: int) -> np.ndarray:
        return scaling.to_pa(piece.read_raw(start, stop))

    return replace(piece, unit=unit, dtype="float32", read_raw=read, scaling=Scaling())


def join_files(path: Path, files: Sequence[Path], read: Callable[[Path], Contents]) -> Contents:
    """The files as one recording named `path`. Those of different amplifiers become its channels."""
    series: defaultdict[str, list[Contents]] = defaultdict(list)
    for file in sorted(files, key=_numbers) if len({_template(file) for file in files}) == 1 else files:
        series["".join(_AMPLIFIER.findall(file.stem))].append(read(file))
    parts = [part for each in series.values() for part in each]
    whole = Contents(path, parts[0].format, [], metadata=parts[0].metadata)
    whole.sweeps = sum(part.sweeps - 1 for part in next(iter(series.values()))) + 1
    whole.companions = [file for part in parts for file in (part.path, *part.companions)]
    whole.notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    for amplifier, each in series.items():
        _add_series(whole, amplifier, each)
    names = Counter(channel.name for channel in whole.channels)
    for channel in whole.channels:
        if names[channel.name] > 1 and channel.group:
            currents = [c for c in whole.channels if c.group == channel.group and unit_size(c.unit, "current")]
            channel.name = str(channel.group) if currents == [channel] else f"{channel.group}_{channel.name}"
    return whole


def _add_series(whole: Contents, amplifier: str, parts: list[Contents]) -> None:
    for part in parts:
        if part.journal or part.missing or any(isinstance(each.marks(), LazyMarks) for each in part.channels[:1]):
            raise PoreloopError(f"{part.path} is a whole recording, and cannot be joined to others.")
        if len(part.channels) != len(parts[0].channels) or bool(part.command) != bool(parts[0].command):
            raise PoreloopError(f"{part.path} has other channels than {parts[0].path}, so they are not one recording.")
    pauses = [_pause(*pair) for pair in pairwise(parts)]
    whole.notes += [f"{whole.path.name}: {pause}; a gap marks the place." for pause in pauses if pause]
    for pieces in zip(*(part.channels for part in parts), strict=True):
        own = [
            replace(piece, marks=partial(_opening_marks, part, piece), group=amplifier or piece.group)
            for part, piece in zip(parts, pieces, strict=True)
        ]
        whole.channels.append(join_channels(own, pauses, whole.path))
    if commands := [part.command for part in parts if part.command]:
        whole.command = join_channels(commands, pauses, whole.path)
    for part, start in zip(parts, accumulate((part.channels[0].samples for part in parts), initial=0), strict=False):
        whole.remarks += [msgspec.structs.replace(note, sample=start + note.sample) for note in part.remarks]


def _opening_marks(part: Contents, channel: Channel) -> list[Mark]:
    """A part's marks, led by its first voltage, so that the last one of the part before does not run on into it."""
    return [VoltageChange(0, part.bias_mv), *part.marks_of(channel)]


def _pause(before: Contents, after: Contents) -> str | None:
    """Why one part does not run straight on into the next, if anything shows that it does not."""
    if before.truncated:
        return f"the end of {before.path.name} is missing"
    counters = [_COUNTER.search(part.path.stem) for part in (before, after)]
    if counters[0] and counters[1] and int(counters[1][0]) > int(counters[0][0]) + 1:
        return f"the part after {before.path.name} is missing"
    if (pause_s := _pause_s(before, after)) is not None and abs(pause_s) > _CLOCK_SLACK_S:
        return f"{after.path.name} does not begin when the part before it ends, but {pause_s:+,.0f} s from then"
    return None


def _pause_s(before: Contents, after: Contents) -> float | None:
    try:
        first, second = (datetime.fromisoformat(part.metadata["started"]) for part in (before, after))
    except (KeyError, ValueError):
        return None
    channel = before.channels[0]
    # Some programs stamp every part with the start of the whole.
    return None if first == second else (second - first).total_seconds() - channel.samples / channel.rate_hz


def parts_in(folder: Path) -> list[Path]:
    """The files of a folder, if their names show them to be one acquisition of an Elements or Chimera amplifier."""
    files = sorted(file for file in folder.iterdir() if file.is_file())
    for found in _kinds_of_parts(files):
        if len({acquisition_of(file) for file in found}) == 1 and (
            len(found) == 1 or found[0].suffix.lower() != ".edh"
        ):
            return found
        if found:
            break
    raise PoreloopError(
        f"{folder} is not a poreloop recording, nor the files of one acquisition. Name the files in it, as in "
        f"{folder / '*.abf'}, and add --join if they are the parts of one recording."
    )


def _kinds_of_parts(files: list[Path]) -> Iterator[list[Path]]:
    yield [file for file in files if file.suffix.lower() == ".edh"]
    for suffix, pattern in _PART_NAMES.items():
        found = [file for file in files if file.suffix.lower() == suffix]
        yield found if all(re.fullmatch(pattern, file.stem) for file in found) else []


def parts_beside(file: Path) -> list[Path]:
    """The file and the others of its acquisition."""
    others = file.parent.iterdir() if file.is_file() else ()
    return sorted({file, *(other for other in others if acquisition_of(other) == acquisition_of(file))})


def acquisition_of(file: Path) -> tuple[Path, str, str]:
    """What the parts of one acquisition share: all of their path but the amplifier, and the last number or time."""
    return file.parent, re.sub(r"(?:\d{8}_)?\d+$", "", _AMPLIFIER.sub("", file.stem)), file.suffix.lower()


def _template(file: Path) -> str:
    return re.sub(r"\d+", "", str(file))


def _numbers(file: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", str(file))]
