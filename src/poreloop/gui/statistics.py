"""The numbers behind the charts."""

from typing import NamedTuple

import numpy as np

from poreloop.gui.data.experiment import Experiment
from poreloop.gui.data.signal import Signal
from poreloop.records import Samples

MOST_SAMPLES = 1 << 22  # in a histogram; a longer stretch is sampled evenly
MOST_SPECTRUM_SAMPLES = 1 << 19
_PIECES = 256
_BINS = 400
_TREND_POINTS = 120
_TREND_EVENTS = 30  # at least, in the window of a trend


def all_points(signal: Signal, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """Edges in pA, and counts. Rare samples far from both zero and the rest, as of transients, are left out."""
    if stop - start <= MOST_SAMPLES:
        pa = signal.read(start, stop)
    else:
        size = MOST_SAMPLES // _PIECES
        pa = np.concatenate([signal.read(at, at + size) for at in np.linspace(start, stop - size, _PIECES, dtype=int)])
    pa = pa[np.isfinite(pa)]
    if not len(pa):
        return np.zeros(1), np.empty(0, int)
    some = np.sort(pa[:: len(pa) // 50_000 + 1]).astype(float)
    bulk = [0.0, some[len(some) // 30], some[-1 - len(some) // 30]]
    reach = 1.1 * (max(bulk) - min(bulk))
    near = pa[(pa >= min(bulk) - reach) & (pa <= max(bulk) + reach)]
    low, high = float(near.min()), float(near.max())
    # A bin holds a whole number of the converter's steps; otherwise the histogram would look like a comb.
    rises = np.diff(np.unique(some))
    step = float(np.quantile(rises, 0.25)) if len(rises) else 1.0
    step *= 1 if not len(rises) else rises[rises < 1.5 * step].mean() / step
    width = step * np.ceil((high - low + step) / _BINS / step)
    edges = low - step / 2 + width * np.arange(np.ceil((high - low + step) / width) + 1)
    places = ((pa - np.float32(edges[0] - width)) * np.float32(1 / width)).clip(0, len(edges)).astype(np.intp)
    return edges, np.bincount(places, minlength=len(edges) + 1)[1:-1]


def quietest_stretch(experiment: Experiment, start: int, stop: int) -> tuple[int, int]:
    """The longest stretch in a range with no event, gap or change of voltage, less its unsettled ends."""
    events = experiment.events
    within = events.between(start, stop)
    rows = np.arange(max(within.start - 1, 0), within.stop)
    seams = [table["sample"][table.between(start, stop)] for table in (experiment.voltages, experiment.gaps)]
    begins = np.sort(np.concatenate([events["sample"][rows], *seams, [stop]])).clip(start, stop)
    ends = np.sort(np.concatenate([[start], experiment.stops(rows).clip(start, stop), *seams]))
    longest = int((begins - ends).argmax())
    first, last = int(ends[longest]), int(max(begins[longest], ends[longest]))
    if (first, last) != (start, stop):
        first, last = first + (last - first) // 4, last - (last - first) // 50
    return max(first, last - MOST_SPECTRUM_SAMPLES), last


def known_tail(pa: Samples) -> Samples:
    """The last run of samples that are all at hand."""
    known = np.flatnonzero(np.isfinite(pa))
    breaks = np.flatnonzero(np.diff(known) > 1)
    return pa[known[breaks[-1] + 1 :] if len(breaks) else known]


class Trends(NamedTuple):
    time_s: np.ndarray
    capture_rate_hz: np.ndarray  # per second of open pore
    enrichment: np.ndarray  # kept molecules' share of the blocked time ÷ their share of the captures
    window_s: float


def trends(experiment: Experiment) -> Trends | None:
    """Both figures over a window that slides from the first event to the newest sample."""
    events, rows = experiment.events, experiment.finished()
    if len(rows) < 2:
        return None
    starts, stops, kept = events["sample"][rows], events["stop"][rows], events["kept"][rows]
    first, end = int(starts[0]), max(experiment.signal.end, int(stops[-1]))
    window = (end - first) * min(max(0.1, _TREND_EVENTS / len(rows)), 0.5)
    times = np.linspace(first + window, end, _TREND_POINTS)
    bounds = np.stack([times - window, times])

    def count(samples: np.ndarray) -> np.ndarray:
        return np.diff(samples.searchsorted(bounds), axis=0)[0]

    def covered(begins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        last = begins.searchsorted(bounds)
        so_far = np.r_[0, np.cumsum(ends - begins)][last] - np.maximum(np.r_[0, ends][last] - bounds, 0)
        return np.diff(so_far, axis=0)[0]

    blocked = covered(starts, stops)
    if experiment.events["stop"][-1] < 0:  # a molecule that is still in the pore leaves it no more open than any other
        blocked_now = covered(*(np.array([edge]) for edge in experiment.extent(len(events) - 1)))
    else:
        blocked_now = np.zeros(len(times))
    open_time = window - blocked - blocked_now - covered(*_off_capture_voltage(experiment, end))
    with np.errstate(divide="ignore", invalid="ignore"):
        rate_hz = np.where(open_time > 1, count(starts) / open_time * experiment.rate_hz, np.nan)
        enrichment = covered(starts[kept], stops[kept]) / blocked / (count(starts[kept]) / count(starts))
    enrichment[~np.isfinite(enrichment)] = np.nan
    return Trends(times / experiment.rate_hz, rate_hz, enrichment, window / experiment.rate_hz)


def _off_capture_voltage(experiment: Experiment, end: int) -> tuple[np.ndarray, np.ndarray]:
    """Starts and stops of the times at a voltage at which nothing was ever captured, such as pulses."""
    samples, mv = experiment.voltages["sample"], experiment.voltages["mv"]
    biases = experiment.events["bias_mv"]
    biases = biases[np.isfinite(biases)]
    off = np.isfinite(mv) & ~np.isin(mv, np.unique(biases)) if len(biases) else np.zeros(len(mv), bool)
    return samples[off], np.r_[samples[1:], end][: len(samples)][off]
