"""Writing stretches of a recording, such as its events, as one .npz for machine learning."""

import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from poreloop.files import whole_file
from poreloop.recordings.recording import Recording

FORMAT_VERSION = 1


def write_cutouts(
    recording: Recording,
    path: Path,
    starts: np.ndarray,
    stops: np.ndarray,
    columns: Mapping[str, ArrayLike],
    progress: Callable[[float], None] = lambda fraction: None,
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
            for done, (start, stop) in enumerate(zip(starts.tolist(), stops.tolist(), strict=True)):
                for _, pa in recording.pieces(start, stop):
                    member.write(pa.astype("<f4", copy=False).tobytes())
                progress(done / len(starts))
