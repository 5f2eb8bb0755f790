"""The names that a user gave to events, as the monitor saves them and `poreloop train` reads them."""

import csv
import io
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd

from poreloop.analysis.tables import from_cell, write_table
from poreloop.errors import PoreloopError
from poreloop.recordings.text import read_text

COLUMNS = ["file", "start_s", "dwell_s", "label"]
_TITLE_LINES = 100


def write_labels(labels: pd.DataFrame, path: Path | str) -> None:
    """Save the labelled rows of a table as CSV. A recording in or below the same folder can move with the labels."""
    path = Path(path)
    if path.suffix.lower() != ".csv":
        raise PoreloopError(f"Labels are saved as CSV: end the name of {path} in .csv.")
    rows = labels.loc[labels["label"].notna() & (labels["label"] != ""), COLUMNS]
    names = {file: _seen_from(path.parent, Path(file)) for file in set(rows["file"])}
    write_table(rows.assign(file=[names[file] for file in rows["file"]]), path)


def _seen_from(folder: Path, file: Path) -> str:
    folder, file = folder.resolve(), file.resolve()
    return (file.relative_to(folder) if file.is_relative_to(folder) else file).as_posix()


def read_labels(path: Path | str) -> pd.DataFrame:
    """The labelled rows of a CSV file, with each `file` as a path that opens from here. Other columns are ignored."""
    path = Path(path)
    try:
        rows = list(_labelled_rows(path))
    except csv.Error as error:
        raise PoreloopError(f"{path} is not a table of labels: {error}.") from error
    labels = pd.DataFrame(rows, columns=COLUMNS)
    found = {file: _find(file, path.parent) for file in set(labels["file"])}
    return labels.assign(file=labels["file"].map(found))


def _find(file: str, folder: Path) -> str:
    """Beside the labels; else from here, as in an event table to which the user added a column of labels."""
    return file if Path(file).exists() and not (folder / file).exists() else str(folder / file)


def _labelled_rows(path: Path) -> Iterator[tuple[str, float, float, str]]:
    lines = io.StringIO(read_text(path), newline=None).readlines()
    header_line, separator, header = _find_header(lines, path)
    places = [header.index(name) for name in COLUMNS]
    reader = csv.reader(lines[header_line:], delimiter=separator, skipinitialspace=True, strict=True)
    for cells in reader:
        where = f"{path}, line {header_line + reader.line_num}"
        if any(cell.strip() for cell in cells[len(header) :]):
            raise PoreloopError(f"{where} has more cells than the header.")
        file, start, dwell, label = (cells[place].strip() if place < len(cells) else "" for place in places)
        if not label:
            continue
        if not file:
            raise PoreloopError(f"{where} has a label but names no file.")
        yield from_cell(file), _seconds(start, where), _seconds(dwell, where), from_cell(label)


def _find_header(lines: list[str], path: Path) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_TITLE_LINES], 1):
        for separator in ",;\t|":
            header = [cell.strip().lower() for cell in next(csv.reader([line], delimiter=separator), [])]
            if set(COLUMNS) <= set(header):
                return number, separator, header
    raise PoreloopError(f"{path} is not a table of labels: it needs the columns {', '.join(COLUMNS)}.")


def _seconds(cell: str, where: str) -> float:
    with suppress(ValueError):
        if 0 <= (seconds := float(cell.replace(",", "."))) < math.inf:
            return seconds
    raise PoreloopError(f"{where}: {cell!r} is not a number of seconds.")
