"""Empty and NaN cells in a text trace."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from poreloop.recordings.contents import Channel, EmptyChannel
from poreloop.recordings.flat import InMemory
from poreloop.recordings.missing import MOST_MISSING, fillers_of, gap_marks, runs_of


def column_channel(
    name: str, unit: str, rate_hz: float, values: np.ndarray, path: Path, line_of: Callable[[int], int]
) -> Channel:
    """Missing cells become gaps."""
    channel = Channel.of(name, unit, rate_hz, values)
    if not (missing := np.isnan(values)).any():
        return channel
    runs = runs_of(missing)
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
    filled, marks = values.copy(), gap_marks(runs, "empty or NaN cells")
    for (start, stop), filler in zip(runs.tolist(), fillers_of(runs, len(values)).tolist(), strict=True):
        filled[start:stop] = values[filler]
    channel.read_raw, channel.marks, channel.notes = InMemory(filled), lambda: marks, [note]
    return channel


def with_times_filled(times: np.ndarray) -> np.ndarray:
    """A missing time lies between its neighbours. If it does not, the check of the rate will say so."""
    known = np.flatnonzero(~np.isnan(times)) if np.isnan(times.sum()) else None
    if known is None or len(known) < 2:
        return np.nan_to_num(times) if known is not None else times
    step, rows = np.median(np.diff(times[known]) / np.diff(known)), np.arange(len(times))
    return np.interp(rows, known, times[known] - step * known) + step * rows
