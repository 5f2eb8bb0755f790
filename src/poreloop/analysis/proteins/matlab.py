"""The `.mat` files of Nano-Align's authors, which hold blockades that are already cut out."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.models.classifier import Blockade

MAX_BYTES = 2 << 30  # what MATLAB itself allows one variable in this format

_NEEDED = ("eventTrace", "ms_Dwell", "openPore")


def read_blockades(path: Path) -> Iterator[tuple[float, Blockade]]:
    """Each blockade, with NaN for its start, since `StartPoint` has no stated unit. A trace spans its dwell."""
    fields = _fields(path)
    dwells_s, open_pa = fields["ms_Dwell"].ravel() / 1000, fields["openPore"].ravel()
    traces = fields["eventTrace"]
    if traces.ndim != 2 or traces.shape[1] != len(dwells_s) or len(open_pa) not in (1, len(dwells_s)):
        raise PoreloopError(f"{path}: eventTrace must have one column, and openPore one value, for each ms_Dwell.")
    if not (np.isfinite(dwells_s) & (dwells_s > 0)).all() or not (np.isfinite(open_pa) & (open_pa != 0)).all():
        raise PoreloopError(f"{path}: every ms_Dwell must be above 0, and no openPore can be 0 or missing.")
    for trace, dwell_s, pa in zip(traces.T, dwells_s, np.resize(open_pa, len(dwells_s)), strict=True):
        filled = np.flatnonzero(np.nan_to_num(trace))  # shorter traces are padded with NaN or 0
        fraction = trace[: filled[-1] + 1 if len(filled) else 1] / pa
        if np.median(fraction) < 0:  # stored as the change from the open current, not as the current
            fraction += 1
        yield np.nan, Blockade(fraction.astype(np.float32), len(fraction) / dwell_s, noise=0.0, whole=True)


def _fields(path: Path) -> dict[str, np.ndarray]:
    from scipy.io import loadmat

    if path.stat().st_size > MAX_BYTES:
        raise PoreloopError(f"{path} is too large: the limit for a .mat file is {MAX_BYTES >> 30} GB.")
    try:
        struct = loadmat(path, variable_names=["Struct"]).get("Struct")
    except NotImplementedError as error:
        raise PoreloopError(f"{path} is a MATLAB 7.3 file; save it again with -v7.") from error
    except Exception as error:  # SciPy raises a dozen kinds for damaged bytes
        raise PoreloopError(f"{path} is not a MATLAB file, or is damaged ({error}).") from error
    present = () if struct is None or struct.size != 1 else struct.dtype.names or ()
    if missing := [name for name in _NEEDED if name not in present]:
        raise PoreloopError(f"{path} is not in Nano-Align's layout: it has no Struct with {', '.join(missing)}.")
    try:
        return {name: np.asarray(struct[name].item(), float) for name in _NEEDED}
    except (TypeError, ValueError) as error:
        raise PoreloopError(f"{path}: {', '.join(_NEEDED)} must be arrays of numbers.") from error
