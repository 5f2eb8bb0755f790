"""Finding the separator, the header and the first row of samples in the top lines of a text file."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.recordings.quantities import heading_unit, is_unit, quantity_named
from poreloop.recordings.text.table import MAX_TITLE_LINES, SEPARATORS, find_header, parse_number, split_cells
from poreloop.recordings.text.times import rises_steadily

TOP_LINES = 3 * MAX_TITLE_LINES
MAX_COLUMNS = 4096
"""Columns of a text trace."""
ONE_COLUMN = "\x1f"  # a separator that no file has

_BLANK = re.compile(r"""#.*|[\s,;|"\x1a]*|[-=_*+|\s]{4,}""")
MISSING = re.compile(r'(?:""|NA|(?i:n/a|null|none))$|#(?:N/A|NV|[A-Z/0]+[!?])')  # as pandas, R and Excel write it
WORDS = re.compile(r"""(?m)^[ "']*(?!(?i:nan|inf|infinity|na|n/a|null|none)\b)(?:[^\W\d]|\*\*\*).*\n?""")
_SPLIT_NUMBER = re.compile(r"[-+−]?\d+,(\d+(?:[eE][-+]?\d+)?)")


class Layout(NamedTuple):
    separator: str
    decimal: str
    first_row: int  # of the file's lines, from 0
    width: int  # cells in a row, empty ones at its end included
    places: list[int]  # of the columns that hold numbers
    headings: list[str]  # of those columns; empty strings if there is no header
    title: str
    passed_over: str | None = None  # a cell with digits in it, from a column that is not read
    doubtful: str = ""  # the line just above the first row, if nothing shows that it is no damaged sample
    begin_with_words: bool = False  # the rows do, so a line that does is one of them
    has_comments: bool = False  # a row may have further cells


def is_blank(line: str) -> bool:
    """True of empty rows, rules and comments, but not of the ways in which programs write a missing value."""
    line = line.strip()
    return bool(_BLANK.fullmatch(line)) and not MISSING.match(line)


def find_layout(lines: list[str], path: Path) -> Layout:
    filled = [number for number, line in enumerate(lines) if not is_blank(line)]
    # The later lines are surely samples. The very last may be cut short.
    body = [lines[number] for number in filled if not lines[number].lstrip(" \t\"'")[:1].isalpha()]
    body = body if 10 * len(body) > len(filled) - MAX_TITLE_LINES and body else [lines[number] for number in filled]
    body = body[len(body) // 2 :]
    separator = _separator(body, lines, path)
    rows = [split_cells(line, separator) for line in lines]
    shapes = Counter((_numeric(cells), len(cells)) for cells in (split_cells(line, separator) for line in body))
    places, width = max(shapes, key=lambda shape: (bool(shape[0]), shapes[shape], shape), default=((), 0))
    if not places:
        raise PoreloopError(f"{path} has no rows of numbers up to line {len(lines)}, so it is not a recording.")
    if width > MAX_COLUMNS:
        raise PoreloopError(
            f"{path} has {width:,} columns; a recording has a row for each sample, and at most {MAX_COLUMNS} columns."
        )

    whole = [set(places) <= set(_numeric(rows[number])) for number in filled]
    run = next((at for at in range(len(whole)) if all(whole[at : at + 3])), len(whole) - 1)
    headers = dict(reversed(_headers(lines[: filled[run]], separator, places, width).items()))
    header = next((number for number, headings in headers.items() if _says_something(headings)), None)
    if header is None:
        first_row = next(n for n in filled if places[0] in _numeric(rows[n]) or MISSING.match(lines[n].strip()))
        header = next((number for number in headers if number < first_row), None)
    else:
        first_row = header + 1
    headings = [""] * len(places) if header is None else headers[header]
    if header is not None and header - 1 in headers and _is_row_of_units(headings):
        header -= 1
        headings = _with_units(headers[header], headings)
    numbers = [cells[place] for cells in rows[first_row:] for place in places if place < len(cells)]
    decimal = "," if sum("," in cell for cell in numbers) > sum("." in cell for cell in numbers) else "."
    title = "".join(lines[: first_row if header is None else header])
    unread = [cell for cell in split_cells(body[0], separator) if re.search(r"\d", cell) and parse_number(cell) is None]
    doubtful = "" if _says_something(headings) or first_row - 1 not in filled else lines[first_row - 1].strip()
    passed_over = next(iter(unread), None)
    worded = places[0] > 0 and bool(WORDS.match(lines[filled[run]]))
    return Layout(separator, decimal, first_row, width, list(places), headings, title, passed_over, doubtful, worded)


def _numeric(cells: list[str]) -> tuple[int, ...]:
    return tuple(place for place, cell in enumerate(cells) if parse_number(cell) is not None)


def _separator(body: list[str], lines: list[str], path: Path) -> str:
    def most(flags: list[bool]) -> bool:
        return 2 * sum(flags) >= max(len(flags), 1)

    for separator in SEPARATORS[:-1]:
        if most([len(split_cells(line, separator)) > 1 for line in body]):
            return separator
    if most([len(cells := split_cells(line, " ")) > 1 and len(_numeric(cells)) == len(cells) for line in body]):
        return " "
    split = [match for line in body if (match := _SPLIT_NUMBER.fullmatch(line.strip()))]
    if split and most([parse_number(line) is not None for line in body]):
        return _comma_or_decimal(split, lines, path)
    if any(len(split_cells(line, ",")) > 1 for line in body[:-1] or body):
        return ","
    return " " if most([len(split_cells(line, " ")) > 1 for line in body]) else ONE_COLUMN


def _comma_or_decimal(split: list[re.Match[str]], lines: list[str], path: Path) -> str:
    """Rows such as `131,46` are one number with a decimal comma, or two whole numbers."""
    if any(re.match(r"0\d|\d+[eE]", match[1]) for match in split):
        return ONE_COLUMN
    words = [line for line in lines if any(map(str.isalpha, line))]
    cells = split_cells(words[-1], ",") if words else []
    if len(cells) in (1, 2) and _says_something(cells):
        return "," if len(cells) == 2 and not is_unit(cells[1]) else ONE_COLUMN
    if rises_steadily(np.array([parse_number(match[0].partition(",")[0]) for match in split])):
        return ","
    raise PoreloopError(
        f"{path}: a row such as {split[0][0]!r} may be one number with a decimal comma, or two numbers. "
        "Add a header that names the columns, such as 'current (pA)'."
    )


def headings_in(words: str, layout: Layout) -> list[str] | None:
    """The header among some lines between the rows, if there is one."""
    found = _headers(words.splitlines(), layout.separator, layout.places, MAX_COLUMNS).values()
    fitting = [headings for headings in found if headings == layout.headings or _says_something(headings)]
    if len(fitting) > 1 and _is_row_of_units(fitting[-1]):
        return _with_units(*fitting[-2:])
    return fitting[-1] if fitting else None


def _headers(lines: list[str], separator: str, places: Sequence[int], width: int) -> dict[int, list[str]]:
    """What each line that can be a header would call the columns of numbers."""

    def naming_the_columns(cells: list[str]) -> list[str] | None:
        if len(cells) <= places[-1] or any(cells[width:]):
            return None
        headings = [cells[place] for place in places]
        named = all(headings[1:]) and any(map(str.isalpha, "".join(headings)))  # pandas leaves the first unnamed
        return headings if named and not _numeric(headings) else None

    found = find_header(lines, naming_the_columns, separator, places[-1] + 1 if width == MAX_COLUMNS else width)
    return {number: headings for number, _, headings in found if not MISSING.match(lines[number].strip())}


def _with_units(names: list[str], units: list[str]) -> list[str]:
    units = [unit.strip("()[]- ") for unit in units]
    return [f"{name} ({unit})" if unit else name for name, unit in zip(names, units, strict=True)]


def _says_something(headings: list[str]) -> bool:
    return any(quantity_named(heading) or is_unit(heading_unit(heading)) or is_unit(heading) for heading in headings)


def _is_row_of_units(headings: list[str]) -> bool:
    return any(is_unit(heading.strip("()[] ")) for heading in headings)
