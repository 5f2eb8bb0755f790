"""Writing tables as CSV or Parquet, piece by piece.

An output's ending chooses its format: `.csv` or `.parquet`. It appears whole or not at all, and never replaces an
input. In CSV, what is unknown is empty. Text that begins with `=`, `+`, `-` or `@` gets an apostrophe, so that a
spreadsheet does not run it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeAlias

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.files import check_output, whole_file

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

Columns = dict[str, np.ndarray]
Table: TypeAlias = "Mapping[str, np.ndarray] | pd.DataFrame"

_ROWS_AT_ONCE = 4096  # bounds the text that is held in memory
# Seven digits say all that was measured of these. Others keep every digit: `start_s` names its sample after days.
_MEASURED = ("_pa", "_fc", "residual", "confidence", "corrected_dwell_s", "half_width_s")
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


def joined_rows(pieces: Sequence[np.ndarray]) -> np.ndarray:
    """`np.concatenate` for records of one type, which NumPy would copy field by field."""
    dtype = pieces[0].dtype
    return np.concatenate([piece.view(f"V{dtype.itemsize}") for piece in pieces]).view(dtype)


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
    import pyarrow as pa
    from pyarrow.csv import WriteOptions, write_csv

    def write(file: BinaryIO, columns: Columns) -> None:
        arrays = [_array(_for_csv(name, values), as_cell) for name, values in columns.items()]
        table = pa.Table.from_arrays(arrays, list(columns))
        pool = pa.system_memory_pool()  # Arrow's own would hold on to 20 MB
        try:
            plainly = WriteOptions(include_header=False, quoting_style="none")
            write_csv(table, text := pa.BufferOutputStream(pool), plainly, pool)
        except pa.ArrowInvalid:  # some text needs quotes, and Arrow then puts them round all text
            write_csv(table, text := pa.BufferOutputStream(pool), WriteOptions(include_header=False), pool)
        file.write(text.getvalue())

    with path.open("wb") as file:

        def append(columns: Columns) -> None:
            if not file.tell():
                write(file, {name: np.array([name], object) for name in columns})
            for first in range(0, row_count(columns), _ROWS_AT_ONCE):
                write(file, {name: values[first : first + _ROWS_AT_ONCE] for name, values in columns.items()})

        yield append


def _for_csv(name: str, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "f":
        return values.astype(object) if values.dtype.kind == "b" else values
    with np.errstate(over="ignore"):
        values = values.astype(np.float32 if name.endswith(_MEASURED) else float)
    values[np.isinf(values)] = np.nan
    return values


@contextmanager
def _parquet_writer(path: Path) -> Iterator[Callable[[Columns], None]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with ExitStack() as stack:
        writer = None

        def append(columns: Columns) -> None:
            nonlocal writer
            table = pa.Table.from_arrays(list(map(_array, columns.values())), list(columns))
            writer = writer or stack.enter_context(pq.ParquetWriter(path, table.schema))
            writer.write_table(table)

        yield append


def _array(values: np.ndarray, mark_text: Callable[[str], str] = str) -> "pa.Array":
    """NaN and None become null, and objects text. `pa.array` would import pandas: a quarter of a small job's time."""
    import pyarrow as pa

    def bits(truths: np.ndarray) -> pa.Buffer:
        return pa.py_buffer(np.packbits(truths, bitorder="little"))

    if values.dtype.kind in "biuf":
        data = bits(values) if values.dtype.kind == "b" else pa.py_buffer(np.ascontiguousarray(values))
        return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [bits(values == values), data])
    listed = values.tolist()
    texts = {value: mark_text(value) if isinstance(value, str) else _plain_text(value) for value in set(listed)}
    encoded = {value: text.encode(errors="backslashreplace") for value, text in texts.items()}
    cells = list(map(encoded.__getitem__, listed))
    sizes = np.fromiter(map(len, cells), np.int32, len(cells))
    offsets = pa.py_buffer(np.append(0, sizes).cumsum(dtype=np.int32))
    return pa.Array.from_buffers(pa.string(), len(cells), [bits(sizes > 0), offsets, pa.py_buffer(b"".join(cells))])


def _plain_text(value: object) -> str:
    return "" if str(value) in ("None", "nan", "<NA>") else str(value)


_WRITERS = {".csv": _csv_writer, ".parquet": _parquet_writer}
