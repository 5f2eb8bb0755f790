"""Reading the filter off the signal: files seldom name it, and the membrane adds to it."""

import math
from statistics import NormalDist

import numpy as np

from poreloop.analysis.levels.kernels import Response
from poreloop.engine.detector import ENDS
from poreloop.recordings.recording import Recording

ENOUGH_EVENTS = 256

_WINDOW = 512  # samples looked at on each side of an edge
_WINDOWS = 16
_EDGES = 32
_RISE_SIGMAS = 2.563  # a Gaussian filter's rise time, in standard deviations of its impulse response
_RISE_TIMES_CUTOFF = 0.34  # for Bessel and Gaussian filters alike
_CLEAR_EDGES = 30.0  # depth ÷ noise, pooled over the edges, from which their shape can be read
_FASTEST_RISE = 0.5


def response_of(recording: Recording, events: np.ndarray) -> Response:
    """From the first events: the rise time from their edges if those are clear, and else from the noise."""
    events = events[:ENOUGH_EVENTS]
    some = events[:: len(events) // _WINDOWS + 1]
    stretches = [recording.read(max(start - _WINDOW, 0), start + _WINDOW) for start in some["start"].tolist()]
    response = response_from_noise(stretches, float(np.median(some["noise_pa"])))
    rise = _rise_from_edges(recording, events) or response.rise
    if recording.source.filter_hz:
        rise = max(rise, _RISE_TIMES_CUTOFF * recording.rate_hz / recording.source.filter_hz)
    return response._replace(rise=rise)


def response_from_noise(stretches: list[np.ndarray], noise: float) -> Response:
    """From how fast two samples drift apart with their distance, if the noise was white before a Gaussian filter."""
    lags, spreads = [0], [0.0]
    while (lag := max(1, 2 * lags[-1])) <= min(max(map(len, stretches)) // 8, _WINDOW // 2):
        lags.append(lag)
        spreads.append(_spread(np.concatenate([stretch[lag:] - stretch[:-lag] for stretch in stretches])))
        if spreads[-1] >= noise and spreads[-1] < 1.25 * spreads[-2]:
            break
    # Their correlation is exp(-(lag / 2σ)²), so `distances` rises in a straight line, and reaches 1 at a lag of 2σ.
    shares = np.square(np.maximum.accumulate(spreads) / max(*spreads, 1e-30))
    distances = np.sqrt(-np.log1p(-np.minimum(shares, 0.999)))
    sigma = float(np.interp(1.0, distances, lags)) / 2 if max(spreads) else 0.0
    return Response(max(_RISE_SIGMAS * sigma, _FASTEST_RISE), max(2 * math.sqrt(math.pi) * sigma, 1.0))


def _spread(differences: np.ndarray) -> float:
    """The standard deviation, judged from the smallest 80%, so that steps do not count."""
    kept = len(differences) * 4 // 5
    return float(np.sqrt(np.partition(np.square(differences), kept)[:kept].mean() / 0.4377))


def _rise_from_edges(recording: Recording, events: np.ndarray) -> float | None:
    """Only an edge's outer half is used, which starts from the open current whatever the levels inside are."""
    inside = (events["start"] >= _WINDOW) & (events["stop"] + _WINDOW <= recording.samples)
    events = events[inside & (events["end"] == ENDS.index("natural"))]
    events = events[np.argsort(events["start"] - events["stop"], kind="stable")[: (len(events) + 1) // 2]]
    clarity = np.abs((1 - events["residual"]) * events["open_pa"]) / np.maximum(events["noise_pa"], 1e-9)
    clearest = np.argsort(-clarity, kind="stable")[: min((len(events) + 1) // 2, _EDGES)]
    events = events[clearest]
    if np.linalg.norm(clarity[clearest]) < _CLEAR_EDGES:
        return None
    towards = events["open_pa"][:, None], np.sign(1 - events["residual"])[:, None]
    for window in (_WINDOW // 16, _WINDOW):  # the first is enough for most filters, and quicker
        leading = np.array([recording.read(start - window, start + 1)[::-1] for start in events["start"].tolist()])
        trailing = np.array([recording.read(stop - 1, stop + window) for stop in events["stop"].tolist()])
        rise = sum(_to_a_tenth(np.median((1 - pa / towards[0]) * towards[1], axis=0)) for pa in (leading, trailing))
        if rise < math.inf:
            break
    # Pulses that never reach their plateau have steeper flanks than a step.
    return max(rise, _FASTEST_RISE) if np.median(events["stop"] - events["start"]) >= 2 * rise else None


def _to_a_tenth(depths: np.ndarray) -> float:
    """Samples from the half-way crossing, which lies between the first two depths, out to a tenth of the step."""
    shares = depths[1:] / max(depths[0] + depths[1], 1e-9)
    if not (below := np.flatnonzero(shares < 0.1)).size:
        return np.inf
    # Between samples, the edge is taken to be a Gaussian filter's.
    sigmas = [-NormalDist().inv_cdf(share) for share in np.clip(shares[: below[0] + 1], 1e-3, 0.5).tolist()]
    return float(np.interp(_RISE_SIGMAS / 2, np.maximum.accumulate([0, *sigmas]), [0, *np.arange(len(sigmas)) + 0.5]))
