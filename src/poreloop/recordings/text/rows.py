"""Turning the rows of a text trace into columns of numbers."""

import math
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, chain, filterfalse, groupby, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
from pyarrow import csv

from poreloop.cores import in_threads
from poreloop.errors import PoreloopError
from poreloop.recordings.text.decoding import open_text
from poreloop.recordings.text.layout import MISSING, TOP_LINES, WORDS, Layout, is_blank
from poreloop.recordings.text.table import MAX_LINE_CHARACTERS, parse_number, split_cells

MAX_FILE_BYTES = 1 << 33
"""A text trace."""

_BATCH_CHARACTERS = 1 << 21
_TOP_CHARACTERS = 1 << 19  # the layout takes microseconds a character to find
_LARGEST = 1e30
_NULLS = ["", "NA", "N/A", "n/a", "#N/A", "null", "None"]


class Rows(NamedTuple):
    columns: list[np.ndarray]  # NaN where a cell is missing
    words: dict[int, str]  # the lines that are no rows, by the row that follows them


class _Words(NamedTuple):
    lines: str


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


def line_of(row: int, path: Path, layout: Layout, words: bool = False) -> int:
    """The line of the file, from 1, that holds that row of samples, from 0; or the first of the words above it."""
    with open_text(path) as file:
        for number, line in islice(enumerate(file, 1), layout.first_row, None):
            is_row = layout.begin_with_words or not WORDS.match(line)
            if not is_blank(line):
                if row == 0 and (is_row or words):
                    return number
                row -= is_row
    raise PoreloopError(f"{path} has changed since it was opened.")


def line_finder(first_row: int, path: Path, layout: Layout) -> Callable[[int], int]:
    """`line_of` for rows that count from that one."""
    return lambda row: line_of(first_row + row, path, layout)


def read_rows(path: Path, layout: Layout, notes: list[str]) -> Rows:
    if (file_bytes := path.stat().st_size) > MAX_FILE_BYTES:
        raise PoreloopError(f"{path} is larger than a text trace may be ({MAX_FILE_BYTES:,} bytes); save it as binary.")
    columns, count = [np.empty(0) for _ in layout.places], 0
    words: defaultdict[int, list[str]] = defaultdict(list)
    for piece in chain.from_iterable(in_threads(partial(_parse_batch, layout), _batches(path, layout, notes))):
        if isinstance(piece, _Words):
            words[count].append(piece.lines)
            continue
        parsed = _parse_by_line(piece, layout, count, path) if isinstance(piece, str) else piece
        stop = count + len(parsed[0])
        for place, values in enumerate(parsed):
            if stop > len(columns[place]):  # room that is never written to takes no memory
                longer = np.empty(2 * stop if count else int(stop * (1.25 * file_bytes / _BATCH_CHARACTERS + 1)))
                longer[:count] = columns[place][:count]
                columns[place] = longer
            columns[place][count:stop] = values
        count = stop
    if not count:
        raise PoreloopError(f"{path} has no whole row of samples.")
    return Rows([column[:count] for column in columns], {row: "".join(lines) for row, lines in words.items()})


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


def _parse_batch(layout: Layout, batch: str) -> list[list[np.ndarray] | _Words | str]:
    """In order: the columns of plain rows, lines of words, and as text the rows that need a closer look."""
    if "#" not in batch and (columns := _parse_quickly(batch, layout, [])):
        return [columns]
    pieces: list[list[np.ndarray] | _Words | str] = []
    lines = filterfalse(is_blank, batch.split("\n"))
    for are_words, run in groupby(lines, lambda line: not layout.begin_with_words and bool(WORDS.match(line))):
        text = "\n".join(run) + "\n"
        pieces.append(_Words(text) if are_words else _parse_quickly(text, layout, _NULLS) or text)
    return pieces


def _parse_quickly(batch: str, layout: Layout, nulls: list[str]) -> list[np.ndarray] | None:
    """None unless every line is a plain row of numbers, NaN or those spellings of it."""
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
                null_values=nulls,
                decimal_point=layout.decimal,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if '"' in batch and table.num_rows != sum(map(bool, batch.split("\n"))):
        return None  # a quote that is left open has swallowed the rows after it
    # Not `to_numpy`, which imports pandas.
    filled = (column.fill_null(math.nan) if column.null_count else column for column in table.columns)
    whole = (column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in filled)
    columns = list(map(np.from_dlpack, whole)) if table.num_rows else []
    return None if any(map(_has_too_large, columns)) else columns


def _has_too_large(values: np.ndarray) -> bool:
    return bool(np.fmax.reduce(values) >= _LARGEST or np.fmin.reduce(values) <= -_LARGEST)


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
    if any(cells[layout.width :]) and not layout.has_comments:
        raise ValueError(f"it has {len(cells)} cells where other rows have {layout.width}")
    values = []
    for place in layout.places:
        cell = cells[place] if place < len(cells) else ""
        value = math.nan if not cell or MISSING.match(cell) else parse_number(cell)
        if value is None:
            raise ValueError(f"{cell[:40]!r} is not a number")
        if abs(value) >= _LARGEST:
            raise ValueError(f"{cell[:40]!r} is infinite, or too large to be a sample")
        if layout.decimal not in cell and (marks := re.findall("[.,]", cell)):
            raise ValueError(f"{cell!r} has {marks[0]!r} where other rows have {layout.decimal!r} as decimal mark")
        values.append(value)
    return values
