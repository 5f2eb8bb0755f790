"""Telling the channels of a multichannel reader that never had a pore.

With `--channel all`, a dead channel is listed and passed over, and does not fail the job. A channel is dead if, for
nearly the whole recording, it is flat, saturated, or carries no current above three times its noise. If the open
current was subtracted from your file, give `--offset`.
"""

import numpy as np

from poreloop.recordings.recording import Recording

_FRAME_S = 0.001  # averaged, so that a wide band's noise hides no current
_WINDOW_FRAMES = 20  # a period of the mains, so that hum counts as noise
_LEAST_SIGMAS = 3.0
_LEAST_SHARE = 0.05  # of a block's windows; the transients of voltage steps fill fewer


def why_dead(recording: Recording) -> str | None:
    """Why no part of a channel can hold an open pore, or None. A live one is read only until it shows a current."""
    frame = max(round(_FRAME_S * recording.rate_hz), 1)
    window = frame * _WINDOW_FRAMES
    if recording.samples < window:
        return None if recording.samples else "it has no samples"
    if all(
        np.isnan(recording.read_raw(at, at + window)).all() for at in range(0, recording.samples - window + 1, window)
    ):
        return "its samples are NaN"
    low, high = recording.source.scaling.rails_pa
    step = window * max((1 << 17) // window, 1)
    reason = "its signal is flat"
    for start in range(0, recording.samples - window + 1, step):
        pa = recording.read(start, start + step)
        pa = pa[: len(pa) - len(pa) % window]
        if np.mean((pa <= low) | (pa >= high)) > 1 - _LEAST_SHARE:
            reason = "the amplifier is saturated"
        elif np.ptp(pa):
            frames = pa.reshape(-1, _WINDOW_FRAMES, frame).mean(axis=2)
            flows = np.abs(np.median(frames, axis=1)) > _LEAST_SIGMAS * np.median(frames.std(axis=1))
            if flows.mean() >= _LEAST_SHARE:
                return None
            reason = "no current flows"
    return reason
