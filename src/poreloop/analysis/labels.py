"""The names that a user gave to events, as the monitor saves them and `poreloop train` reads them.

The file is CSV, with the columns `file`, `start_s`, `dwell_s`, `label` and, for a file of several pores, `channel`. A
row names the event that it overlaps most.
"""

import math
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from poreloop.analysis.tables.writing import from_cell, write_table
from poreloop.errors import PoreloopError
from poreloop.recordings.text.table import parse_number, read_rows

COLUMNS = ["file", "start_s", "dwell_s", "label"]


def write_labels(labels: pd.DataFrame, path: Path | str) -> None:
    """Save the labelled rows of a table as CSV. A recording in or below the same folder can move with the labels."""
    path = Path(path)
    if path.suffix.lower() != ".csv":
        raise PoreloopError(f"Labels are saved as CSV: end the name of {path} in .csv.")
    rows = labels.loc[labels["label"].notna() & (labels["label"] != ""), [*COLUMNS, *{"channel"} & set(labels)]]
    names = {file: _seen_from(path.parent, Path(file)) for file in set(rows["file"])}
    write_table(rows.assign(file=[names[file] for file in rows["file"]]), path)


def _seen_from(folder: Path, file: Path) -> str:
    folder, file = folder.resolve(), file.resolve()
    return (file.relative_to(folder) if file.is_relative_to(folder) else file).as_posix()


def read_labels(path: Path | str) -> pd.DataFrame:
    """The labelled rows of a CSV file, with each `file` as a path that opens from here.

    A `channel` column names the pore in a file that has several. Other columns are ignored.
    """
    path = Path(path)
    labels = pd.DataFrame(list(_labelled_rows(path)), columns=[*COLUMNS, "channel"])
    labels = labels if (labels["channel"] != "").any() else labels[COLUMNS]
    found = {file: _find(file, path.parent) for file in set(labels["file"])}
    return labels.assign(file=labels["file"].map(found))


def _find(file: str, folder: Path) -> str:
    """Beside the labels; else from here, as in an event table to which the user added a column of labels."""
    exists = os.path.exists  # unlike Path.exists, it does not raise on a name that is too long
    return file if exists(file) and not exists(folder / file) else str(folder / file)


def _labelled_rows(path: Path) -> Iterator[tuple[str, float, float, str, str]]:
    for line, (file, start, dwell, label, channel) in read_rows(path, COLUMNS, ["channel"]):
        if not label:
            continue
        where = f"{path}, line {line}"
        if not file:
            raise PoreloopError(f"{where} has a label but names no file.")
        name = unicodedata.normalize("NFC", from_cell(label))  # or one accent spelt two ways would make two classes
        yield from_cell(file), _seconds(start, where), _seconds(dwell, where), name, from_cell(channel)


def _seconds(cell: str, where: str) -> float:
    seconds = parse_number(cell)
    if seconds is None or not 0 <= seconds < math.inf:
        raise PoreloopError(f"{where}: {cell!r} is not a number of seconds.")
    return seconds
