"""A file format of a laboratory's own: the letters LAB1, the rate as float64, then the current in pA as float32."""

from pathlib import Path

import numpy as np

import poreloop


def read_contents(path: Path, options: object) -> poreloop.Contents | None:
    if np.fromfile(path, np.uint8, 4).tobytes() != b"LAB1":
        return None  # another format with the same suffix
    (rate_hz,) = np.fromfile(path, "<f8", 1, offset=4)
    pa = np.memmap(path, "<f4", "r", offset=12)
    return poreloop.Contents(path, "mylab 1", [poreloop.Channel.of("current", "pA", float(rate_hz), pa)])
