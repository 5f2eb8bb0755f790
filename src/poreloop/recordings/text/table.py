"""Tables as people save them: any common separator, title lines, empty rows, any letter case, decimal commas."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from poreloop.errors import PoreloopError
from poreloop.recordings.quantities import is_unit
from poreloop.recordings.text.decoding import read_text

SEPARATORS = "\t;|,"  # a comma comes last, as it may be a decimal mark
MAX_TITLE_LINES = 200
"""Lines above the header of a table."""
MAX_LINE_CHARACTERS = 1 << 16
"""Characters in a line of a table."""

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,'’ ])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")
_MORE_CELLS = re.compile(r"[(\[].*|in|/")  # parts of "Time (s)" and "I in pA" in a header set apart by blanks


def split_cells(line: str, separator: str) -> list[str]:
    """The cells of one line, without their quotes and padding. A space stands for any run of blanks."""
    if separator == " ":
        line = " ".join(line.split())
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return [line]


def parse_number(cell: str) -> float | None:
    """The number in a cell, whose decimal mark is a point or a comma; None if there is none."""
    cell = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
    if grouped := _GROUPED.fullmatch(cell):
        cell = cell.replace(grouped[1], "")
    try:
        return None if "_" in cell else float(cell.replace(",", "."))
    except ValueError:
        return None


def find_header(
    lines: Iterable[str], accept: Callable[[list[str]], list[str] | None], separator: str = "", width: int = 0
) -> Iterator[tuple[int, str, list[str]]]:
    """The place, separator and headings of each line in which `accept` finds headings.

    A header may be marked as a comment, and have another separator than the rows, which have `width` cells.
    """
    for place, line in enumerate(lines):
        line = line[:MAX_LINE_CHARACTERS].strip(" \n").lstrip("#% ")
        for candidate in dict.fromkeys(separator + SEPARATORS):
            cells = split_cells(line, candidate)
            if headings := accept(_rejoined(cells) if candidate == " " and len(cells) > width else cells):
                yield place, candidate, headings
                break


def _rejoined(words: list[str]) -> list[str]:
    cells = words[:1]
    for before, word in pairwise(words):
        if _MORE_CELLS.fullmatch(word) or is_unit(word) or before in ("in", "/"):
            cells[-1] += f" {word}"
        else:
            cells.append(word)
    return cells


def read_rows(path: Path, columns: Sequence[str], optional: Sequence[str] = ()) -> Iterator[tuple[int, list[str]]]:
    """The line number and the cells of those columns (named in lower case), for each row that is not empty.

    The cells of `optional` columns follow, and are empty if the file lacks them.
    """
    lines = io.StringIO(read_text(path)).readlines()
    header_line, separator, header = _named_header(lines, columns, path)
    places = [header.index(name) if name in header else len(header) for name in (*columns, *optional)]
    reader = csv.reader(lines[header_line:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells[len(header) :]):
                raise csv.Error("it has more cells than the header")
            if any(cells):
                yield header_line + reader.line_num, [cells[place] if place < len(cells) else "" for place in places]
    except csv.Error as error:
        raise PoreloopError(f"{path}, line {header_line + reader.line_num}: {error}.") from None


def _named_header(lines: list[str], columns: Sequence[str], path: Path) -> tuple[int, str, list[str]]:
    def with_the_columns(cells: list[str]) -> list[str] | None:
        header = [re.sub(r"[\s-]+", "_", cell.casefold()) for cell in cells]
        return header if set(columns) <= set(header) else None

    for place, separator, header in find_header(lines[:MAX_TITLE_LINES], with_the_columns):
        if twice := [name for name in columns if header.count(name) > 1]:
            raise PoreloopError(f"{path}, line {place + 1}: two columns are named {twice[0]}.")
        return place + 1, separator, header
    raise PoreloopError(f"{path} has no header with the columns {', '.join(columns)}.")
