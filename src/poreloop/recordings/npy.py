"""NumPy's .npy files: one channel, or a table with the samples along its longer side."""

from pathlib import Path

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Channel, Contents, given_rate, is_sample_type
from poreloop.recordings.flat import FlatFile
from poreloop.recordings.recording import ReadOptions
from poreloop.recordings.text.times import rises_steadily

MAX_CHANNELS = 512
"""Channels in a `.npy` file."""


def read_contents(path: Path, options: ReadOptions) -> Contents:
    """NumPy (`.npy`)

    The array has one or two dimensions. Give `--rate`.
    """
    with path.open("rb") as file:
        try:
            old = np.lib.format.read_magic(file) == (1, 0)
            read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
            shape, by_column, dtype = read_header(file)
        except Exception as error:  # NumPy lets its parsers' errors through, of many kinds
            raise PoreloopError(f"{path} is not a .npy file, or its header is damaged or truncated: {error}") from None
        offset = file.tell()
    if not is_sample_type(dtype):
        raise PoreloopError(f"{path} holds {dtype}, not samples. Save the current as a plain array of float32.")
    width, length = sorted((*shape, 1)[:2]) if shape and shape[0] else (1, 0)
    if len(shape) not in (1, 2) or not 1 <= width <= MAX_CHANNELS:
        raise PoreloopError(
            f"{path} has the shape {shape}; a recording is one array, or up to {MAX_CHANNELS} channels."
        )
    rate_hz = given_rate(path, options)
    if (shape[0] == length) != by_column:
        files = [FlatFile(path, dtype, offset, width, column) for column in range(width)]
    else:
        files = [FlatFile(path, dtype, offset + row * length * dtype.itemsize) for row in range(width)]
    notes: list[str] = []
    channels = [
        Channel(str(number), "", rate_hz, file.count(notes, length), dtype.name, file)
        for number, file in enumerate(files)
    ]
    if width > 1 and rises_steadily(files[0](0, min(channels[0].samples, 4096))):
        channels[0].unit = "time"
        channels.append(channels.pop(0))  # never the default; its name keeps its number
    return Contents(path, "NumPy", channels, notes=notes[:1])
