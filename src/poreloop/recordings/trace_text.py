"""A trace as CSV or other text: one row a sample. It is read whole, and kept in memory as numbers."""

import math
import re
from array import array
from collections.abc import Iterator
from itertools import filterfalse, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
from pyarrow import csv

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Channel, Contents, given_rate, sample_type
from poreloop.recordings.flat import InMemory
from poreloop.recordings.quantities import heading_unit, quantity_named, unit_size
from poreloop.recordings.recording import ReadOptions
from poreloop.recordings.table import parse_number, split_cells
from poreloop.recordings.text import open_text
from poreloop.recordings.times import UnevenTimes, even_rate, follow_rate, rises_steadily
from poreloop.recordings.trace_layout import TOP_LINES, Layout, find_layout, is_blank

MAX_FILE_BYTES = 1 << 33
MAX_LINE_CHARACTERS = 1 << 14

_BATCH_CHARACTERS = 1 << 20
_UNNAMED_UNITS_S = (1, 1e-3, 1e-6, 1e-9)  # what times with no unit may be in
_SURELY_SECONDS_HZ = 10_000  # were such times in milliseconds, no amplifier would be fast enough
_COUNTER = re.compile(
    r"(?i)(?:index|idx|samples?|points?|rows?|n|nr|no|id|#|unnamed: 0)(?:[\s_]*(?:index|number|no|#))?\.?"
)


def read_contents(path: Path, options: ReadOptions) -> Contents:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise PoreloopError(f"{path} is larger than a text trace may be ({MAX_FILE_BYTES:,} bytes); save it as binary.")
    with open_text(path) as file:
        layout = find_layout(list(islice(_lines(file, path), TOP_LINES)), path)
    notes: list[str] = []
    columns = list(zip(layout.headings, _read_columns(path, layout, notes), strict=True))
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
        line = _line_of(uneven.row, path, layout)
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


def _lines(file: TextIO, path: Path) -> Iterator[str]:
    while line := file.readline(MAX_LINE_CHARACTERS):
        if len(line) == MAX_LINE_CHARACTERS:
            raise PoreloopError(
                f"{path} has a line of {MAX_LINE_CHARACTERS:,} characters or more; a trace has a row for each sample."
            )
        yield line


def _line_of(row: int, path: Path, layout: Layout) -> int:
    with open_text(path) as file:
        lines = islice(enumerate(file, 1), layout.first_row, None)
        return next(islice((number for number, line in lines if not is_blank(line)), row, None))


def _read_columns(path: Path, layout: Layout, notes: list[str]) -> list[np.ndarray]:
    columns = [array("d") for _ in layout.places]  # these grow in place
    with open_text(path) as file:
        lines = _lines(file, path)
        line = 1 + sum(1 for _ in islice(lines, layout.first_row))
        while batch := file.read(_BATCH_CHARACTERS) + next(lines, ""):
            if not batch.endswith("\n") and _is_cut_short(batch, layout):
                notes.append(f"{path.name} is truncated inside its last line, which is left out.")
                batch = batch[: batch.rfind("\n") + 1]
            parsed = (
                _parse_quickly(batch, layout)
                or _parse_quickly("\n".join(filterfalse(is_blank, batch.split("\n"))), layout)
                or _parse_by_line(batch, layout, line, path)
            )
            for column, values in zip(columns, parsed, strict=True):
                column.frombytes(np.ascontiguousarray(values).view(np.uint8).data)
            line += batch.count("\n")
    return [np.frombuffer(column) for column in columns]


def _is_cut_short(batch: str, layout: Layout) -> bool:
    """Whether a last line with no newline lacks cells, or digits that the rows before it have."""
    *before, last = batch.rsplit("\n", 50)[-50:]
    if is_blank(last):
        return False
    place = layout.places[-1]
    *earlier, cell = ("".join(split_cells(line, layout.separator)[place : place + 1]) for line in [*before, last])
    if parse_number(cell) is None:
        return re.fullmatch(r"[-+\d.,eE]*", cell) is not None
    *tails, tail = (len(re.sub(r"^[-+−]?\d*", "", text)) for text in [*filter(None, earlier), cell])
    return len(tails) >= 10 and tail < min(tails) and (len(set(tails)) == 1 or tail + 3 < min(tails))


def _parse_quickly(batch: str, layout: Layout) -> list[np.ndarray] | None:
    """None unless every line is a plain row of finite numbers."""
    if "#" in batch:
        return None
    if layout.separator == " " and ("  " in batch or "\t" in batch):
        batch = "\n".join([" ".join(line.split()) for line in batch.split("\n")])
    wanted = [str(place) for place in layout.places]
    try:
        table = csv.read_csv(
            pa.py_buffer(batch.encode()),
            csv.ReadOptions(use_threads=False, block_size=1 << 23, column_names=[str(n) for n in range(layout.width)]),
            csv.ParseOptions(delimiter=layout.separator),
            csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.float64()),
                include_columns=wanted,
                null_values=[],
                decimal_point=layout.decimal,
            ),
        )
    except pa.ArrowInvalid:
        return None
    # Not `to_numpy`, which imports pandas.
    columns = [np.from_dlpack(column.combine_chunks()) for column in table.columns] if table.num_rows else []
    return columns if all(np.abs(column).max() < 1e30 for column in columns) else None


def _parse_by_line(batch: str, layout: Layout, first_line: int, path: Path) -> list[np.ndarray]:
    rows = []
    for number, line in enumerate(batch.split("\n"), first_line):
        if not is_blank(line):
            try:
                rows.append(_parse_line(line, layout))
            except ValueError as error:
                raise PoreloopError(f"{path}, line {number:,}: {error}.") from None
    return list(np.array(rows).reshape(-1, len(layout.places)).T)


def _parse_line(line: str, layout: Layout) -> list[float]:
    cells = split_cells(line, layout.separator)
    if any(cells[layout.width :]):
        raise ValueError(f"it has {len(cells)} cells where other rows have {layout.width}")
    values = []
    for place in layout.places:
        cell = cells[place] if place < len(cells) else ""
        if not cell:
            raise ValueError(f"column {place + 1} is empty (a missing value, or NaN)")
        value = parse_number(cell)
        if value is None or math.isnan(value):
            raise ValueError(f"{cell[:40]!r} is not a number (NaN)")
        if abs(value) >= 1e30:
            raise ValueError(f"{cell[:40]!r} is infinite, or too large to be a sample")
        if layout.decimal not in cell and (marks := re.findall("[.,]", cell)):
            raise ValueError(f"{cell!r} has {marks[0]!r} where other rows have {layout.decimal!r} as decimal mark")
        values.append(value)
    return values
