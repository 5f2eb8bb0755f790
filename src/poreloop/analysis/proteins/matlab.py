"""The `.mat` files of Nano-Align's authors, which hold blockades that are already cut out.

A file holds one `Struct`, in MATLAB's format 7 or older. The reader has been tried only on files made to this
description.

Fields
------
eventTrace
    Samples × events: the current, its change from `openPore`, or the share that is blocked.
ms_Dwell, openPore
    Each event's dwell in ms, and its open current in pA. Events are used from 0.5 ms.
peptide
    Optional: each event's sequence. With it, `train` and `plot` need no name, and `identify` needs no database.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from poreloop.analysis.proteins.nanospectra import Detected
from poreloop.errors import PoreloopError
from poreloop.models.classifier import Blockade

MAX_BYTES = 2 << 30
"""A `.mat` file of blockades, which is what MATLAB itself allows one variable in this format."""
MIN_DWELL_S = 0.00049  # the authors use every blockade from 0.5 ms

_LEAST_OPEN_PA = 10  # beside which a trace of a pA or two cannot be a current
_NEEDED = ("eventTrace", "ms_Dwell", "openPore")


def read_blockades(path: Path) -> Iterator[Detected]:
    """Each blockade, with no start, since `StartPoint` has no stated unit. A trace spans its dwell."""
    fields, peptides = _fields(path)
    dwells_s, open_pa = fields["ms_Dwell"].ravel() / 1000, fields["openPore"].ravel()
    traces = fields["eventTrace"]
    if traces.ndim != 2 or traces.shape[1] != len(dwells_s) or len(open_pa) not in (1, len(dwells_s)):
        raise PoreloopError(f"{path}: eventTrace must have one column, and openPore one value, for each ms_Dwell.")
    if not (np.isfinite(dwells_s) & (dwells_s > 0)).all() or not (np.isfinite(open_pa) & (open_pa != 0)).all():
        raise PoreloopError(f"{path}: every ms_Dwell must be above 0, and no openPore can be 0 or missing.")
    if len(peptides) not in (0, 1, len(dwells_s)):
        raise PoreloopError(f"{path}: peptide must be one sequence, or one for each ms_Dwell.")
    for index, (trace, dwell_s) in enumerate(zip(traces.T, dwells_s, strict=True)):
        filled = np.flatnonzero(np.nan_to_num(trace))  # shorter traces are padded with NaN or 0
        fraction = _fraction(trace[: filled[-1] + 1 if len(filled) else 1], open_pa[index % len(open_pa)])
        blockade = Blockade(fraction.astype(np.float32), len(fraction) / dwell_s, noise=0.0, whole=True)
        yield Detected(blockade, peptide=peptides[index % len(peptides)] if peptides else "")


def _fraction(trace: np.ndarray, open_pa: float) -> np.ndarray:
    """Current ÷ open current, from a trace that holds the current, its change, or the share that is blocked."""
    usual = np.median(trace)
    if abs(usual) < 2 and abs(open_pa) >= _LEAST_OPEN_PA:
        return 1 - (trace - np.floor(usual))  # at a positive bias, the authors' scripts write the share out by 1
    return trace / open_pa + (usual / open_pa < 0)


def _peptides(field: np.ndarray) -> list[str]:
    """From a matrix of characters or from cells. The authors' scripts write None for a blockade with no label."""
    texts = ("".join("".join(part for part in np.ravel(cell) if isinstance(part, str)).split()) for cell in field.flat)
    return ["" if text == "None" else text for text in texts]


def _fields(path: Path) -> tuple[dict[str, np.ndarray], list[str]]:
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
        fields = {name: np.asarray(struct[name].item(), float) for name in _NEEDED}
    except (TypeError, ValueError) as error:
        raise PoreloopError(f"{path}: {', '.join(_NEEDED)} must be arrays of numbers.") from error
    return fields, _peptides(np.asarray(struct["peptide"].item())) if "peptide" in present else []
