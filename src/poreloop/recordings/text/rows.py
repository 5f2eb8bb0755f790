"""Turning the rows of a text trace into columns of numbers."""

import math
import re
from array import array
from bisect import bisect
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, filterfalse, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
from pyarrow import csv

from poreloop.cores import in_threads
from poreloop.errors import PoreloopError
from poreloop.recordings.text.decoding import open_text
from poreloop.recordings.text.layout import TOP_LINES, Layout, is_blank
from poreloop.recordings.text.table import MAX_LINE_CHARACTERS, parse_number, split_cells

_BATCH_CHARACTERS = 1 << 20
_TOP_CHARACTERS = 1 << 19  # the layout takes microseconds a character to find
_LARGEST = 1e30


def top_lines(path: Path) -> list[str]:
    with open_text(path) as file:
        lines = list(islice(_lines(file, path), TOP_LINES))
    return lines[: bisect(list(accumulate(map(len, lines))), _TOP_CHARACTERS)]


def _lines(file: TextIO, path: Path) -> Iterator[str]:
    while line := file.readline(MAX_LINE_CHARACTERS):
        if len(line) == MAX_LINE_CHARACTERS:
            raise PoreloopError(
                f"{path} has a line of {MAX_LINE_CHARACTERS:,} characters or more; a trace has a row for each sample."
            )
        yield line


def line_of(row: int, path: Path, layout: Layout) -> int:
    """The line of the file, from 1, that holds that row of samples, from 0."""
    with open_text(path) as file:
        lines = islice(enumerate(file, 1), layout.first_row, None)
        return next(islice((number for number, line in lines if not is_blank(line)), row, None))


def read_columns(path: Path, layout: Layout, notes: list[str]) -> list[np.ndarray]:
    columns = [array("d") for _ in layout.places]  # these grow in place
    for parsed in in_threads(partial(_parse_plain, layout), _batches(path, layout, notes)):
        if isinstance(parsed, str):
            parsed = _parse_by_line(parsed, layout, len(columns[0]), path)
        for column, values in zip(columns, parsed, strict=True):
            column.frombytes(np.ascontiguousarray(values).view(np.uint8).data)
    return [np.frombuffer(column) for column in columns]


def _batches(path: Path, layout: Layout, notes: list[str]) -> Iterator[str]:
    """Whole lines, from the first row on."""
    with open_text(path) as file:
        lines = _lines(file, path)
        for _ in range(layout.first_row):
            next(lines, "")
        while batch := file.read(_BATCH_CHARACTERS) + next(lines, ""):
            if not batch.endswith("\n") and _is_cut_short(batch, layout):
                notes.append(f"{path.name} is truncated inside its last line, which is left out.")
                batch = batch[: batch.rfind("\n") + 1]
            yield batch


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


def _parse_plain(layout: Layout, batch: str) -> list[np.ndarray] | str:
    """The columns, if all lines are plain rows or blank. Otherwise the batch, which needs a closer look."""
    return (
        _parse_quickly(batch, layout)
        or _parse_quickly("\n".join(filterfalse(is_blank, batch.split("\n"))), layout)
        or batch
    )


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
    if '"' in batch and table.num_rows != sum(map(bool, batch.split("\n"))):
        return None  # a quote that is left open has swallowed the rows after it
    # Not `to_numpy`, which imports pandas.
    columns = [np.from_dlpack(column.combine_chunks()) for column in table.columns] if table.num_rows else []
    return columns if all(np.abs(column).max() < _LARGEST for column in columns) else None


def _parse_by_line(batch: str, layout: Layout, first_row: int, path: Path) -> list[np.ndarray]:
    rows = []
    for row, line in enumerate(filterfalse(is_blank, batch.split("\n")), first_row):
        try:
            rows.append(_parse_line(line, layout))
        except ValueError as error:
            raise PoreloopError(f"{path}, line {line_of(row, path, layout):,}: {error}.") from None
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
        if abs(value) >= _LARGEST:
            raise ValueError(f"{cell[:40]!r} is infinite, or too large to be a sample")
        if layout.decimal not in cell and (marks := re.findall("[.,]", cell)):
            raise ValueError(f"{cell!r} has {marks[0]!r} where other rows have {layout.decimal!r} as decimal mark")
        values.append(value)
    return values
