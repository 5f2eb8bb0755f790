"""Sweeps in a text file: stacked under each other, or side by side in columns."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Channel
from poreloop.recordings.parts import BETWEEN_SWEEPS, join_channels
from poreloop.recordings.text.layout import Layout, headings_in
from poreloop.recordings.text.rows import Rows, line_of
from poreloop.recordings.text.table import parse_number, split_cells

MAX_SWEEPS = 100_000
"""Sweeps in a text trace."""

_LEAST_ROWS = 8  # of a sweep that only its times mark
_SWEEP_NUMBER = re.compile(r"(?i)(?:sweep|episode)(?:[\s_]*(?:index|number|no|#))?\.?")
_NUMBERED = re.compile(r"(?i)(?<![a-z])(?:trace|sweep|episode)[\s_#]*(\d+)(?!\d|_\d)")


class Section(NamedTuple):
    """Rows under one header, whose times do not start again."""

    rows: slice
    headings: list[str]
    words: str  # the lines above it


class Sweep(NamedTuple):
    channel: Channel
    starts_s: tuple[float, ...] = ()  # by each clock that the file has


def sweep_column(layout: Layout, columns: list[np.ndarray]) -> int | None:
    """The one that gives each row the number of its sweep."""
    for at, (heading, values) in enumerate(zip(layout.headings, columns, strict=False)):
        if _SWEEP_NUMBER.fullmatch(heading) and len(columns) > 1 and np.isin(np.diff(values), (0, 1)).all():
            return at
    return None


def find_sections(
    rows: Rows, layout: Layout, times: np.ndarray | None, numbers: np.ndarray | None, path: Path
) -> list[Section]:
    """A new one begins where the header is repeated, the time starts again, or the sweep's number goes up.

    Other words among rows are damage.
    """
    count = len(rows.columns[0])
    restarts = set() if times is None else set(_restarts(times))
    if numbers is not None:
        restarts.update((np.flatnonzero(np.diff(numbers)) + 1).tolist())
    if len(restarts) + len(rows.words) > MAX_SWEEPS:
        raise PoreloopError(f"{path} has more than {MAX_SWEEPS:,} sweeps.")
    sections, headings = [], layout.headings
    for start, stop in pairwise([*sorted({0, *restarts, *rows.words}), count]):
        words = rows.words.get(start, "")
        if repeated := headings_in(words, layout):
            headings = repeated
        elif words and start not in restarts:
            cell = split_cells(words.partition("\n")[0], layout.separator)[0]
            raise PoreloopError(f"{path}, line {line_of(start, path, layout, True):,}: {cell[:40]!r} is not a number.")
        if stop > start:
            sections.append(Section(slice(start, stop), headings, words or ("" if start else layout.title)))
    return sections


def _restarts(times: np.ndarray) -> list[int]:
    back = np.flatnonzero(times[1:] < times[:-1]) + 1
    back = back[times[back] <= times[0] + (times[min(1, len(times) - 1)] - times[0]) / 2]
    return back.tolist() if len(back) and np.diff(back, prepend=0).min() >= _LEAST_ROWS else []


def side_by_side(sweeps: list[Sweep], title: str) -> list[list[Sweep]]:
    """Columns such as `Trace #2 (pA)`, sweep by sweep. An Axon text file's title has their names and times."""
    matches = [_NUMBERED.search(sweep.channel.name) for sweep in sweeps]
    numbers = list(dict.fromkeys(int(match[1]) for match in matches if match))
    if len(numbers) < 2:
        return [sweeps]
    listed = re.search(r"SweepStartTimesMS=([-\d.,]+)", title)
    starts_ms = list(map(parse_number, listed[1].split(","))) if listed else []
    start_of = dict(zip(numbers, starts_ms, strict=True)) if len(starts_ms) == len(numbers) else {}
    line = re.search(r'(?m)^"?Signals=.*', title)
    signals = [name.strip(' "') for name in re.split(r"[\t,;]", line[0].strip())[1:]] if line else []
    by_number: dict[int, list[Sweep]] = {number: [] for number in numbers}
    for place, ((channel, _), match) in enumerate(zip(sweeps, matches, strict=True)):
        if match:
            channel.name = signals[place] if len(signals) == len(sweeps) else _NUMBERED.sub("Sweeps", channel.name)
        for number in [int(match[1])] if match else numbers:  # a column with no number, such as a command, serves all
            start_ms = start_of.get(number)
            by_number[number].append(Sweep(channel, () if start_ms is None else (start_ms / 1000,)))
    return list(by_number.values())


def join_sweeps(sections: Sequence[Sequence[Sweep]], path: Path) -> tuple[list[Channel], int]:
    """A channel for each signal and rate, and the number of sweeps in the first."""
    signals: defaultdict[tuple[str, int, float], list[Sweep]] = defaultdict(list)
    for section in sections:
        seen: Counter[str] = Counter()
        for sweep in section:
            seen[sweep.channel.name] += 1  # two amplifiers may give two columns of one heading
            signals[sweep.channel.name, seen[sweep.channel.name], sweep.channel.rate_hz].append(sweep)
    several_rates = len({rate_hz for *_, rate_hz in signals}) > 1 and len(sections) > 1
    channels, counts = [], []
    for sweeps in signals.values():
        pauses = [None if _follows(*pair) else BETWEEN_SWEEPS for pair in pairwise(sweeps)]
        channel = join_channels([sweep.channel for sweep in sweeps], pauses, path)
        channel.name += f"_{channel.rate_hz:g}Hz" if several_rates else ""
        channel.group = tuple(sweep.channel.samples for sweep in sweeps[:-1])  # or a voltage would be out of step
        channels.append(channel)
        counts.append(len(sweeps))
    return channels, counts[0]


def _follows(before: Sweep, after: Sweep) -> bool:
    apart_s = np.subtract(after.starts_s, before.starts_s) if len(after.starts_s) == len(before.starts_s) else []
    return any(abs(each * before.channel.rate_hz - before.channel.samples) < 0.6 for each in apart_s)
