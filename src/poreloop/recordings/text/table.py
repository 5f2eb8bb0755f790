"""Tables as people save them: any common separator, title lines, empty rows, any letter case, decimal commas."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from poreloop.errors import PoreloopError
from poreloop.recordings.text.decoding import read_text

SEPARATORS = "\t;|,"  # a comma comes last, as it may be a decimal mark
MAX_TITLE_LINES = 200
MAX_LINE_CHARACTERS = 1 << 14

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,'’ ])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")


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


def read_rows(path: Path, columns: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """The line number and the cells of those columns (named in lower case), for each row that is not empty."""
    lines = io.StringIO(read_text(path)).readlines()
    header_line, separator, header = _find_header(lines, columns, path)
    places = [header.index(name) for name in columns]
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


def _find_header(lines: list[str], columns: Sequence[str], path: Path) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:MAX_TITLE_LINES], 1):
        for separator in SEPARATORS:
            cells = split_cells(line[:MAX_LINE_CHARACTERS], separator)
            header = [re.sub(r"[\s-]+", "_", cell.casefold()) for cell in cells]
            if set(columns) <= set(header):
                if twice := [name for name in columns if header.count(name) > 1]:
                    raise PoreloopError(f"{path}, line {number}: two columns are named {twice[0]}.")
                return number, separator, header
    raise PoreloopError(f"{path} has no header with the columns {', '.join(columns)}.")
