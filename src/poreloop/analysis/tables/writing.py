"""Writing tables as CSV or Parquet, piece by piece. CSV needs neither pandas nor pyarrow, which are slow to import."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import msgspec
import numpy as np

from poreloop.errors import PoreloopError
from poreloop.files import check_output, whole_file

if TYPE_CHECKING:
    import pandas as pd

Columns = dict[str, np.ndarray]
Table: TypeAlias = "Mapping[str, np.ndarray] | pd.DataFrame"

_ROWS_AT_ONCE = 4096  # bounds the text that is held in memory
_EXACT_COLUMNS = ("start_s", "dwell_s", "since_last_s")  # 13 digits name one sample at 5 MHz after a week
_POWERS_OF_TEN = 10.0 ** np.arange(301)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_table_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, a table that cannot be written or would replace an input."""
    check_output(path, inputs)
    if path.suffix.lower() not in _WRITERS:
        raise PoreloopError(f"Cannot tell what kind of table {path} should be: end its name in .csv or .parquet.")


def write_table(table: Table, path: Path | str) -> None:
    """Write a DataFrame, or a dict of columns, in the format that the path's ending names."""
    with table_writer(Path(path)) as append:
        append(table)


@contextmanager
def table_writer(path: Path) -> Iterator[Callable[[Table], None]]:
    """Yield a function that appends rows. The file appears when the block ends without an error."""
    check_table_output(path)
    with whole_file(path) as scratch, _WRITERS[path.suffix.lower()](scratch) as append:
        yield lambda table: append({str(name): np.asarray(table[name]) for name in table})


def joined(pieces: Iterable[Columns]) -> Columns:
    """One table from one or more pieces with the same columns."""
    pieces = list(pieces)
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def row_count(columns: Columns) -> int:
    return len(next(iter(columns.values()), ()))


def as_cell(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    return f"'{text}" if text.lstrip("'").startswith(_FORMULA_STARTS) else text


def from_cell(cell: str) -> str:
    """Undo `as_cell`."""
    return cell.removeprefix("'") if cell.lstrip("'").startswith(_FORMULA_STARTS) else cell


@contextmanager
def _csv_writer(path: Path) -> Iterator[Callable[[Columns], None]]:
    with path.open("wb") as file:

        def append(columns: Columns) -> None:
            if not file.tell():
                file.write(b",".join(map(_text_cell, columns)) + b"\n")
            for first in range(0, row_count(columns), _ROWS_AT_ONCE):
                rows = {name: values[first : first + _ROWS_AT_ONCE] for name, values in columns.items()}
                file.write(b"\n".join(map(b",".join, zip(*_cells(rows), strict=True))) + b"\n")

        yield append


def _cells(columns: Columns) -> Iterator[list[bytes]]:
    """Each column as text, with neighbouring columns of floats as one. What is not finite is left empty."""
    for floats, names in groupby(columns, lambda name: columns[name].dtype.kind == "f"):
        if floats:
            yield _number_rows([_rounded(columns[name], 13 if name in _EXACT_COLUMNS else 7) for name in names])
            continue
        for name in names:
            if columns[name].dtype.kind in "iu":
                yield _number_rows([columns[name]])
            else:
                values = columns[name].tolist()
                cell_of = {value: _text_cell(value) for value in set(values)}
                yield [*cell_of.values()] * len(values) if len(cell_of) == 1 else list(map(cell_of.__getitem__, values))


def _number_rows(columns: list[np.ndarray]) -> list[bytes]:
    """JSON spells numbers as CSV does, and msgspec writes them five times as fast as Python's own formatting."""
    listed = msgspec.json.encode(np.column_stack(columns).ravel().tolist())
    text = np.frombuffer(bytearray(listed.translate(None, b"[]nul")), np.uint8)
    text[np.flatnonzero(text == ord(","))[len(columns) - 1 :: len(columns)]] = ord("\n")
    return text.tobytes().split(b"\n")


def _rounded(values: np.ndarray, digits: int) -> np.ndarray:
    with np.errstate(divide="ignore"):
        decimals = digits - 1 - np.floor(np.log10(np.abs(values, dtype=float)))
    scale = _POWERS_OF_TEN[np.fmin(np.fmax(decimals, 0), len(_POWERS_OF_TEN) - 1).astype(np.intp)]  # NaN takes 0
    return np.rint(values * scale) / scale


def _text_cell(value: object) -> bytes:
    text = as_cell(value) if isinstance(value, str) else "" if str(value) in ("None", "nan", "<NA>") else str(value)
    if any(special in text for special in ',"\r\n'):
        text = '"' + text.replace('"', '""') + '"'
    return text.encode(errors="backslashreplace")


@contextmanager
def _parquet_writer(path: Path) -> Iterator[Callable[[Columns], None]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def typed(values: np.ndarray) -> pa.Array:
        array = pa.array(values, from_pandas=True)
        return array.cast(pa.string()) if pa.types.is_null(array.type) else array  # text, of which there is none yet

    with ExitStack() as stack:
        writer = None

        def append(columns: Columns) -> None:
            nonlocal writer
            table = pa.table({name: typed(values) for name, values in columns.items()})
            writer = writer or stack.enter_context(pq.ParquetWriter(path, table.schema))
            writer.write_table(table)

        yield append


_WRITERS = {".csv": _csv_writer, ".parquet": _parquet_writer}
