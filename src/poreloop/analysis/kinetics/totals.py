"""The second pass: every blockade decoded at the shared levels, and summed into totals of fixed size."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from poreloop.analysis.kinetics.blockades import PIECE_SAMPLES, Blockades
from poreloop.analysis.kinetics.scheme import Scheme
from poreloop.cores import in_threads
from poreloop.engine.detector import ENDS
from poreloop.models.dwell.likelihood import Decoding
from poreloop.models.dwell.spikes import count_spikes
from poreloop.recordings.recording import Recording
from poreloop.records import Samples

BIN_EDGES_S = 10 ** np.arange(-6, 4.01, 0.2)  # of the dwell histograms
TIME, SWITCHES, STAY, ESCAPES = range(4)

_BATCH_MOLECULES = 5000


class Totals(NamedTuple):
    """Sums over molecules. All but the last two have a row for each level."""

    sums: np.ndarray  # of TIME, SWITCHES away, STAY (time with the blockade's edges) and ESCAPES from the pore
    products: np.ndarray  # of each two of those, which give their scatter
    molecules: np.ndarray
    switches: np.ndarray  # to each level
    current: np.ndarray  # residual × time
    dwells: np.ndarray  # histograms of those that ended in a switch, in an escape, and cut short
    spikes: np.ndarray  # at each threshold
    lower_s: float


def combined(first: Totals, second: Totals) -> Totals:
    return Totals._make(a + b for a, b in zip(first, second, strict=True))  # type: ignore[operator]


def totals_of(parts: Iterable[tuple[Recording, Blockades]], scheme: Scheme) -> Iterator[Totals]:
    """One for each batch of these blockades, in order, worked out on all cores."""
    return in_threads(
        lambda batch: _batch_totals(scheme, *batch), (batch for part in parts for batch in _batches(*part))
    )


def _batches(recording: Recording, blockades: Blockades) -> Iterator[tuple[Any, ...]]:
    spans = blockades.spans()
    last = np.append(spans[1:, 2] != spans[:-1, 2], True)
    escaped = last & (blockades.events["end"][spans[:, 2]] == ENDS.index("natural"))
    lengths = (blockades.events["stop"] - blockades.events["start"]).astype(float)
    unread = lengths - np.bincount(spans[:, 2], spans[:, 1] - spans[:, 0], len(lengths))
    edges_s = last * (unread - blockades.unseen)[spans[:, 2]] / recording.rate_hz
    batches = np.cumsum(spans[:, 1] - spans[:, 0] + PIECE_SAMPLES // _BATCH_MOLECULES) // PIECE_SAMPLES
    for at in np.split(np.arange(len(spans)), np.flatnonzero(np.diff(batches)) + 1):
        yield recording, blockades, spans[at], escaped[at], edges_s[at]


def _batch_totals(
    scheme: Scheme,
    recording: Recording,
    blockades: Blockades,
    spans: np.ndarray,
    escaped: np.ndarray,
    edges_s: np.ndarray,
) -> Totals:
    fractions = blockades.read(recording, spans)
    molecules = blockades.molecules(fractions, spans, recording.rate_hz)
    decoding, times, switches = scheme.decode(molecules)
    final = np.eye(len(scheme.levels))[decoding.path[molecules.bounds[1:] - 1]]
    each = np.stack([times, switches.sum(2), times + final * edges_s[:, None], final * escaped[:, None]], -1)
    return Totals(
        each.sum(0),
        np.einsum("mla,mlb->lab", each, each),
        np.count_nonzero(times > molecules.frame_s / 2, axis=0),
        switches.sum(0),
        (times * decoding.means).sum(0),
        _dwells(decoding, escaped, edges_s),
        *_spikes(decoding, fractions, blockades.width, recording.rate_hz),
    )


def _dwells(decoding: Decoding, escaped: np.ndarray, edges_s: np.ndarray) -> np.ndarray:
    path, bounds = decoding.path, decoding.molecules.bounds
    stops = np.union1d(np.flatnonzero(path[1:] != path[:-1]) + 1, bounds[1:])
    dwells_s, ends = np.diff(stops, prepend=0) * decoding.molecules.frame_s, np.zeros(len(stops), int)
    final = np.searchsorted(stops, bounds[1:])
    ends[final] = np.where(escaped, 1, 2)
    dwells_s[final] += np.maximum(edges_s, 0)
    counts = np.zeros((decoding.means.shape[1], 3, len(BIN_EDGES_S) - 1))
    np.add.at(counts, (path[stops - 1], ends, np.searchsorted(BIN_EDGES_S[1:-1], dwells_s * 1.0001)), 1)
    return counts


def _spikes(decoding: Decoding, fractions: Samples, width: int, rate_hz: float) -> tuple[np.ndarray, float]:
    """Count in the frames at the lowest level that are clear of its edges, each molecule's own level taken off."""
    at_level = np.pad(decoding.path == 0, (2, 1), "edge")
    clear = at_level[:-3] & at_level[1:-2] & at_level[2:-1] & at_level[3:]
    lower = fractions.reshape(-1, width).compress(clear, 0)
    lower -= np.repeat(decoding.means[:, 0].astype(np.float32), np.diff(decoding.molecules.bounds))[clear, None]
    return count_spikes(lower.ravel(), rate_hz)
