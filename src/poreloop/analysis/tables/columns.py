"""The columns that every table of events has. They need no second look at the signal, and so no kernel."""

from typing import get_args

import numpy as np

from poreloop.analysis.tables.writing import Columns
from poreloop.recordings.recording import Recording
from poreloop.records import End, Gap

END_WORDS = np.array(get_args(End), object)  # by the `end` of a detector's row


def gaps_of(recording: Recording) -> np.ndarray:
    return np.array([mark.sample for mark in recording.marks if isinstance(mark, Gap)], np.int64)


def detector_columns(
    recording: Recording, rows: np.ndarray | Columns, gaps: np.ndarray, last_stop: float = np.nan
) -> Columns:
    """The same for a run and for its recording. `last_stop` is that of the event before these rows."""
    rate_hz, starts = recording.rate_hz, rows["start"]
    dwell_s = (rows["stop"] - starts) / rate_hz
    earlier = np.concatenate([[last_stop], rows["stop"]])[:-1]
    unbroken = np.searchsorted(gaps, earlier) == np.searchsorted(gaps, starts, side="right")
    return {
        "file": np.array([_name_of(recording)], object).repeat(len(starts)),
        **({"channel": np.array([recording.channel], object).repeat(len(starts))} if recording.channel else {}),
        "start_s": starts / rate_hz,
        "dwell_s": dwell_s,
        "bias_mv": rows["bias_mv"].astype(float),
        "open_pa": rows["open_pa"].astype(float),
        "residual": rows["residual"].astype(float),
        "end": END_WORDS[rows["end"]],
        "noise_pa": rows["noise_pa"].astype(float),
        "charge_deficit_fc": (1 - rows["residual"]) * np.abs(rows["open_pa"]) * dwell_s * 1e3,
        "since_last_s": np.where(unbroken, (starts - earlier) / rate_hz, np.nan),
    }


def _name_of(recording: Recording) -> str:
    """A run goes by its full path, so that the table which it wrote and one made later agree."""
    path = recording.path
    return str(path.resolve() if path and path.is_dir() else path or "")
