"""Every column of the event table. A new one goes in the function for what it is made from, and in its docstring."""

from collections.abc import Container
from operator import attrgetter
from typing import get_args

import numpy as np

from poreloop.analysis.tables.outcomes import Outcome
from poreloop.analysis.tables.writing import Columns
from poreloop.recordings.recording import Recording
from poreloop.records import End, Gap

END_WORDS = np.array(get_args(End), object)  # by the `end` of a detector's row


def gaps_of(recording: Recording) -> np.ndarray:
    return np.array([mark.sample for mark in recording.marks_so_far if isinstance(mark, Gap)], np.int64)


def detector_columns(
    recording: Recording, rows: np.ndarray | Columns, gaps: np.ndarray, last_stop: float = np.nan
) -> Columns:
    """The same for a run and for its recording. `last_stop` is that of the event before these rows.

    Columns
    -------
    file
        The recording as it was named, or a run's full path.
    channel
        With `--channel all`: the pore, by the name that `poreloop info` lists.
    start_s
        The time of the half-way crossing at its start. Time counts recorded samples, with sweeps laid end to end.
    dwell_s
        From that crossing to the one at its end.
    bias_mv
        The voltage at which the molecule was captured. Empty if the file does not say.
    open_pa
        The open pore's current before the event, with its sign.
    residual
        Mean current ÷ open current, at the voltage of capture.
    end
        `natural` if it left by itself; `ejected` by a pulse, a reversal or 0 mV; `clog`; or `truncated` by a gap or by
        an end of the recording.
    noise_pa
        The open pore's rms noise before the event.
    charge_deficit_fc
        The charge that did not pass, in fC (pA × ms). It is negative for an upward event.
    since_last_s
        From the end of the event before, whether that was chosen or not. Empty for the first, and across a gap.
    exit_mv
        The voltage as the molecule left.
    """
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
        "exit_mv": rows["exit_mv"].astype(float),
    }


def level_columns(rows: np.ndarray, levels: np.ndarray, peaks: np.ndarray, rate_hz: float) -> Columns:
    """From a second look at the signal: a `levels.fit.Fit` of these rows. Depths are those at the capture voltage.

    Columns
    -------
    levels
        The number of sub-levels.
    deepest_residual
        The lowest level, or an upward event's highest.
    blocked_noise_pa
        The rms noise about the levels. Empty if they are too short to tell.
    corrected_dwell_s
        The dwell from the levels, and so free of the filter's slopes. Use it for short events. Empty for an event that
        is too short to correct.
    corrected_residual
        The residual, corrected in the same way.
    peak_amplitude_pa
        How far the furthest sample is from the open current. Noise adds to it, so use `--lowpass` on noisy files.
    half_width_s
        From the first to the last crossing of half of that amplitude. Empty if the voltage changed.
    """
    counts = np.bincount(levels["event"], minlength=len(rows))
    firsts = np.cumsum(counts) - counts
    lengths, at_capture, variance = levels["stop"] - levels["start"], levels["at_capture"], levels["variance"]
    residual = np.where(at_capture, levels["residual"], np.nan)
    lowest, highest = np.fmin.reduceat(residual, firsts), np.fmax.reduceat(residual, firsts)
    unresolved = np.where(levels["resolved"][firsts], 0.0, np.nan)

    def mean(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
        total = np.add.reduceat(np.where(counted, values * lengths, 0.0), firsts)
        with np.errstate(invalid="ignore"):
            return total / np.add.reduceat(lengths * counted, firsts)

    return {
        "levels": counts,
        "deepest_residual": np.where(rows["residual"] > 1, highest, lowest),
        "blocked_noise_pa": np.sqrt(mean(variance, at_capture & ~np.isnan(variance))) * np.abs(rows["open_pa"]),
        "corrected_dwell_s": np.add.reduceat(lengths, firsts) / rate_hz + unresolved,
        "corrected_residual": mean(residual, at_capture) + unresolved,
        "peak_amplitude_pa": peaks["pa"].copy(),
        "half_width_s": (peaks["falls"] - peaks["rises"]) / rate_hz,
    }


def outcome_columns(starts: np.ndarray, outcomes: dict[int, Outcome], rate_hz: float) -> Columns:
    """What a run decided and did. `outcomes` go by start: where events come by the thousand, few have one.

    Columns
    -------
    label
        The model's first call.
    confidence
        The chance that this call is right.
    decided_s
        How much signal it used.
    final_label
        The last call.
    decision
        What the rules last wanted: `keep` or `eject`.
    action
        The first thing that the rig did: `eject`, `release` (after the hold), `manual`, `unclog` or `none`.
    reason
        Why the two differ, such as a dry run.
    control
        True for a capture in the control group.
    """
    decided = starts.searchsorted(list(outcomes))

    def column(name: str, dtype: type = object) -> np.ndarray:
        values: np.ndarray = np.empty(len(starts), dtype)
        values.fill(getattr(Outcome(), name))
        values[decided] = np.fromiter(map(attrgetter(name), outcomes.values()), dtype, len(outcomes))
        return values

    return {
        "label": column("label"),
        "confidence": column("confidence", float),
        "decided_s": (column("called_at", float) - starts) / rate_hz,
        "final_label": column("final_label"),
        "decision": column("decision"),
        "action": column("action"),
        "reason": column("difference"),
        "control": column("control", bool),
    }


def note_columns(
    starts: np.ndarray, outcomes: dict[int, Outcome], types: dict[str, type], taken: Container[str]
) -> Columns:
    """What programs noted. A name that is `taken` by another column gets `note_` before it."""
    noted = {start: outcome.notes for start, outcome in outcomes.items() if outcome.notes}
    rows, columns = starts.searchsorted(list(noted)), {}
    for name, dtype in types.items():
        values: np.ndarray = np.full(len(starts), None, dtype)
        values[rows] = np.array([notes.get(name) for notes in noted.values()], dtype)
        heading = name
        while heading in taken or (heading != name and heading in types):
            heading = f"note_{heading}"
        columns[heading] = values
    return columns


def _name_of(recording: Recording) -> str:
    """A run goes by its full path, so that the table which it wrote and one made later agree."""
    path = recording.path
    return str(path.resolve() if path and path.is_dir() else path or "")
