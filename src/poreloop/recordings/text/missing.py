"""Empty and NaN cells in a text trace."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from poreloop.recordings.contents import Channel, EmptyChannel
from poreloop.recordings.flat import InMemory
from poreloop.records import Blank, Gap, Mark

MOST_MISSING = 0.05
"""The share of a text trace's column that is empty or NaN."""


def column_channel(
    name: str, unit: str, rate_hz: float, values: np.ndarray, path: Path, line_of: Callable[[int], int]
) -> Channel:
    """Missing cells become gaps. They keep their places, so that later times stay the file's own."""
    channel = Channel.of(name, unit, rate_hz, values)
    missing = np.isnan(values)
    if not missing.any():
        return channel
    runs = np.flatnonzero(np.diff(missing, prepend=False, append=False)).reshape(-1, 2)
    count, first, most = int(missing.sum()), int(runs[0, 0]), MOST_MISSING * len(values)
    note = f"{path.name}: {count:,} cell(s) of {name!r} are empty or NaN, and are left out as gaps."
    if missing[-1] and runs[-1, 0] and runs[-1, 1] - runs[-1, 0] > most:  # a column that is shorter than the others
        channel.samples, runs = int(runs[-1, 0]), runs[:-1]
    if channel.is_bias:  # a voltage is simply unknown there
        return channel
    if np.diff(runs).sum() > most:
        channel.flaw = lambda: EmptyChannel(
            f"{path}, line {line_of(first):,}: a cell of {name!r} is empty or NaN, and so are too many to pass over "
            f"({count:,} of {len(values):,}).",
            f"{count:,} of its {len(values):,} cells are empty or NaN",
        )
        return channel
    filled = values.copy()
    marks: list[Mark] = []
    for start, stop in runs.tolist():
        filled[start:stop] = values[stop if stop < len(values) else start - 1]
        marks += [Gap(start, stop - start, "empty or NaN cells"), Blank(start, stop - start)]
    channel.read_raw, channel.marks, channel.notes = InMemory(filled), lambda: marks, [note]
    return channel


def with_times_filled(times: np.ndarray) -> np.ndarray:
    """A missing time lies between its neighbours. If it does not, the check of the rate will say so."""
    known = np.flatnonzero(~np.isnan(times)) if np.isnan(times.sum()) else None
    if known is None or len(known) < 2:
        return np.nan_to_num(times) if known is not None else times
    step, rows = np.median(np.diff(times[known]) / np.diff(known)), np.arange(len(times))
    return np.interp(rows, known, times[known] - step * known) + step * rows
