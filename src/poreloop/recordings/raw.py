"""Bare binary samples, which the user describes."""

from pathlib import Path

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Channel, Contents, sample_type
from poreloop.recordings.flat import FlatFile
from poreloop.recordings.recording import ReadOptions

_TYPE_BY_SUFFIX = {".f32": "float32", ".f64": "float64", ".i16": "int16", ".u16": "uint16", ".i32": "int32"}


def read_contents(path: Path, options: ReadOptions) -> Contents:
    dtype = options.dtype or _TYPE_BY_SUFFIX.get(path.suffix.lower())
    if dtype is None or options.rate_hz is None:
        raise PoreloopError(f"{path} does not describe itself: give --rate and --dtype.")
    file = FlatFile(path, sample_type(dtype))
    notes: list[str] = []
    channel = Channel("current", "", options.rate_hz, file.count(notes), file.dtype.name, file)
    return Contents(path, "raw binary", [channel], notes=notes)
