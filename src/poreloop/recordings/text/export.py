"""Writing a range of a recording as CSV, a row for each sample."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from poreloop.cores import in_threads
from poreloop.files import whole_file
from poreloop.recordings.recording import Recording
from poreloop.records import Blank, Gap, Samples


def write_csv(recording: Recording, path: Path, start: int, stop: int) -> None:
    """Times are those of the recording. There is a column of voltage if any is known, with `nan` where it is not."""
    firsts, first_mv, slopes = map(np.array, zip(*recording.voltage_stretches(), strict=True))
    has_voltage = np.isfinite(first_mv[firsts.searchsorted(start, "right") - 1 : firsts.searchsorted(stop)]).any()
    blanks = {(mark.sample, mark.samples) for mark in recording.marks if isinstance(mark, Blank)}
    gaps = [(mark.sample, mark.lost) for mark in recording.marks if isinstance(mark, Gap)]
    missing = np.array([(at, at + lost) for at, lost in gaps if (at, lost) in blanks], int).ravel()
    breaks = np.unique([at for at, lost in gaps if (at, lost) not in blanks and start < at < stop])
    names = ["time_s", "current_pa", *["voltage_mv"] * bool(has_voltage), *["sweep"] * bool(len(breaks))]

    def as_text(piece: tuple[int, Samples]) -> pa.Buffer:
        at, current = piece
        samples = np.arange(at, at + len(current))
        if len(missing):
            current[missing.searchsorted(samples, "right") % 2 == 1] = np.nan
        columns = [samples / recording.rate_hz, current]
        if has_voltage:
            stretch = firsts.searchsorted(samples, "right") - 1
            columns.append((first_mv[stretch] + slopes[stretch] * (samples - firsts[stretch])).astype(np.float32))
        if len(breaks):
            columns.append(breaks.searchsorted(samples, "right") + 1)
        text = pa.BufferOutputStream()
        csv.write_csv(pa.table(columns, names), text, csv.WriteOptions(include_header=False))
        return text.getvalue()

    with whole_file(path) as scratch, scratch.open("wb") as file:
        file.write(f"{','.join(names)}\n".encode())
        file.writelines(in_threads(as_text, recording.pieces(start, stop)))
