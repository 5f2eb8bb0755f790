"""A trace as CSV or other text: one row a sample. It is read whole, and kept in memory as numbers."""

import math
import re
from pathlib import Path

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Channel, Contents, given_rate, sample_type
from poreloop.recordings.flat import InMemory
from poreloop.recordings.quantities import heading_unit, quantity_named, unit_size
from poreloop.recordings.recording import ReadOptions
from poreloop.recordings.text.layout import Layout, find_layout
from poreloop.recordings.text.rows import line_of, read_columns, top_lines
from poreloop.recordings.text.times import UnevenTimes, even_rate, follow_rate, rises_steadily

MAX_FILE_BYTES = 1 << 33

_UNNAMED_UNITS_S = (1, 1e-3, 1e-6, 1e-9)  # what times with no unit may be in
_SURELY_SECONDS_HZ = 10_000  # were such times in milliseconds, no amplifier would be fast enough
_COUNTER = re.compile(
    r"(?i)(?:index|idx|samples?|points?|rows?|n|nr|no|id|#|unnamed: 0)(?:[\s_]*(?:index|number|no|#))?\.?"
)


def read_contents(path: Path, options: ReadOptions) -> Contents:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise PoreloopError(f"{path} is larger than a text trace may be ({MAX_FILE_BYTES:,} bytes); save it as binary.")
    layout = find_layout(top_lines(path), path)
    notes: list[str] = []
    if layout.doubtful and len(layout.places) == 1:
        notes.append(f"{path.name}: {layout.doubtful[:40]!r} is taken for a heading, and the samples begin below it.")
    columns = list(zip(layout.headings, read_columns(path, layout, notes), strict=True))
    if len(columns[0][1]) == 0:
        raise PoreloopError(f"{path} has no whole row of samples.")
    columns = [
        column for at, column in enumerate(columns) if not _is_counter(*column, first=at == 0 < len(columns) - 1)
    ]
    clocks = [at for at, column in enumerate(columns) if _is_time(*column, first=at == 0 < len(columns) - 1)]
    if layout.passed_over and (len(clocks) == len(columns) or not (clocks or options.rate_hz)):
        raise PoreloopError(
            f"{path} has a column of cells such as {layout.passed_over[:40]!r}, which are not plain numbers."
            + ("" if clocks else " If those are times, give --rate.")
        )
    if len(clocks) == len(columns):
        raise PoreloopError(f"{path} has no column of current.")
    rate_hz = _rate(*columns[clocks[0]], path, layout, options) if clocks else given_rate(path, options)
    # Text has no sample type of its own.
    dtype = "float64" if options.dtype and sample_type(options.dtype).name == "float64" else "float32"
    signals = [column for at, column in enumerate(columns) if at not in clocks]
    channels = [
        Channel(name or str(at), _unit(name, layout), rate_hz, len(values), dtype, InMemory(values.astype(dtype)))
        for at, (name, values) in enumerate(signals)
    ]
    return Contents(path, "text", channels, notes=notes)


def _unit(heading: str, layout: Layout) -> str:
    """A column's unit. Where only the title speaks of one, the user has to say whether it is the column's."""
    if unit := heading_unit(heading):
        return unit
    words = re.findall(r"[^\W\d_]{2,}|(?<=[(\[])A(?=[)\]])", layout.title)
    others = [word for word in words if unit_size(word, "current") not in (None, 1)]
    return f"{others[0]}, if the title is right" if others and quantity_named(heading) in (None, "current") else ""


def _is_counter(heading: str, values: np.ndarray, first: bool) -> bool:
    return bool(first and (not heading or _COUNTER.fullmatch(heading)) and (np.diff(values) == 1).all())


def _is_time(heading: str, values: np.ndarray, first: bool) -> bool:
    unit = heading_unit(heading)
    if unit_size(unit, "current") or unit_size(unit, "voltage"):
        return False
    if named := quantity_named(heading):
        return named == "time"
    return bool(unit_size(unit, "time") or (first and rises_steadily(values[:4096])))


def _rate(heading: str, times: np.ndarray, path: Path, layout: Layout, options: ReadOptions) -> float:
    if len(times) < 2:
        return given_rate(path, options)
    unit = heading_unit(heading)
    named_s = unit_size(unit, "time")
    try:
        rate_hz = even_rate(times, named_s or 1)
    except UnevenTimes as uneven:
        sizes_s = [named_s] if named_s else _UNNAMED_UNITS_S
        if options.rate_hz and any(follow_rate(times, size_s, options.rate_hz) for size_s in sizes_s):
            return options.rate_hz
        advice = (
            "Rounding at this --rate would not do that." if options.rate_hz else "If times were rounded, give --rate."
        )
        before, at = times[uneven.row - 1 : uneven.row + 1]
        line = line_of(uneven.row, path, layout)
        raise PoreloopError(
            f"{path}, line {line:,}: the times are uneven ({before:.12g}, then {at:.12g}). "
            f"Rows may be missing or repeated. {advice}"
        ) from None
    if named_s:
        return rate_hz
    if options.rate_hz is not None:
        unit_s = rate_hz / options.rate_hz
        counts_samples = math.isclose(rate_hz, 1)
        if unit or counts_samples or any(math.isclose(unit_s, s, rel_tol=1e-3) for s in _UNNAMED_UNITS_S):
            return options.rate_hz
    elif unit or rate_hz < _SURELY_SECONDS_HZ:
        readings = f"the rate is {rate_hz:.7g} Hz if they are seconds, and {1e3 * rate_hz:.7g} Hz if milliseconds"
        cause = f"{unit!r} is not a known unit of time" if unit else f"its times have no unit: {readings}"
        raise PoreloopError(f"{path}: {cause}. Name one in the header, as in 'time (ms)', or give --rate.")
    return rate_hz
