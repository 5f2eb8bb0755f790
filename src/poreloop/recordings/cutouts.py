"""Writing stretches of a recording, such as its events, as one .npz for machine learning."""

import zipfile
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from poreloop.files import whole_file
from poreloop.recordings.recording import BLOCK_SAMPLES, Recording

FORMAT_VERSION = 1

_NEAR_SAMPLES = 1 << 14


def write_cutouts(
    recording: Recording,
    path: Path,
    starts: np.ndarray,
    stops: np.ndarray,
    columns: Mapping[str, ArrayLike],
) -> None:
    """Stretch `i` becomes `samples[offsets[i]:offsets[i + 1]]`, in pA. `columns` are stored beside them."""
    offsets = np.concatenate([[0], np.cumsum(stops - starts, dtype=np.int64)])
    arrays = {"version": FORMAT_VERSION, "rate_hz": recording.rate_hz, "offsets": offsets, **columns}
    with whole_file(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(values), allow_pickle=False)
        with archive.open("samples.npy", "w", force_zip64=True) as member:  # streamed, which `np.savez` cannot do
            header = {"descr": "<f4", "fortran_order": False, "shape": (int(offsets[-1]),)}
            np.lib.format.write_array_header_1_0(member, header)
            for pa in _stretches(recording, starts, stops):
                member.write(pa.astype("<f4", copy=False).data)


def _stretches(recording: Recording, starts: np.ndarray, stops: np.ndarray) -> Iterator[np.ndarray]:
    """The samples, in order. Brief stretches that lie close are read in one go, since a read takes longer than they."""
    is_long = stops - starts > BLOCK_SAMPLES
    apart = (np.diff(starts // BLOCK_SAMPLES) != 0) | (starts[1:] - stops[:-1] > _NEAR_SAMPLES)
    firsts = np.flatnonzero(apart | is_long[1:] | is_long[:-1]) + 1
    for low, high in pairwise([0, *firsts.tolist(), len(starts)] if len(starts) else []):
        first, last = int(starts[low]), int(stops[low:high].max())
        if high - low == 1:
            yield from (pa for _, pa in recording.pieces(first, last))
            continue
        pa = recording.read(first, last)
        spans = np.column_stack([starts[low:high], stops[low:high]]) - first
        for some in np.array_split(spans, int(np.diff(spans).sum()) // (8 * BLOCK_SAMPLES) + 1):  # pads may overlap
            yield np.concatenate([pa[:0], *(pa[start:stop] for start, stop in some.tolist())])
