"""Taking the mains hum out of events that are read a second time.

A row holds the hum as the event began. The mains wanders, so in a long event its phase is found again and again.
"""

from itertools import pairwise

import numpy as np

from poreloop.engine.detector import Interference
from poreloop.recordings.recording import Recording
from poreloop.records import Samples

_CYCLES = 16  # from one measurement of the phase to the next
_BINS = 64  # in a cycle
_PHASES = 1024  # that are tried
_EDGE = 4.0  # times the median change from bin to bin: a step between levels


def without_hum(recording: Recording, row: np.void, pa: Samples, first: int) -> Samples:
    """`pa` is the signal from the sample `first` on, in or beside this row's event."""
    known = Interference.of(row)
    if not known.cycles_per_sample or recording.samples * known.cycles_per_sample < _CYCLES + 1:
        return known.removed(pa, first)
    size, cleaned = round(_CYCLES / known.cycles_per_sample), np.empty_like(pa)
    foretold = known.at + size // 2
    done = max(foretold - first, 0)
    cleaned[:done] = known.removed(pa[:done], first)
    if done < len(pa):
        starts = range(foretold + (first + done - foretold) // size * size, first + len(pa) + size, size)
        phases = [_phase_at(recording, known, start, size) for start in starts]
        for start, (phase, next_phase) in zip(starts, pairwise(phases), strict=False):
            gained = (next_phase - phase - size * known.cycles_per_sample + 0.5) % 1 - 0.5
            turned = known.harmonics_pa * np.exp(2j * np.pi * phase * np.arange(1, len(known.harmonics_pa) + 1))
            there, until = Interference(start, known.cycles_per_sample + gained / size, turned), start + size - first
            cleaned[done:until], done = there.removed(pa[done:until], first + done), until
    return cleaned


def each_without_hum(recording: Recording, rows: np.ndarray, pa: Samples, offset: int, margin: int = 0) -> Samples:
    """The signal from `offset` on, with the hum taken out of these events and their margins."""
    if not rows["hum_cycles"].any():
        return pa
    cleaned = pa.copy()
    for first, last in pairwise([0, *(np.flatnonzero(np.diff(rows["hum_at"])) + 1).tolist(), len(rows)]):
        start = max(rows["start"][first] - margin, rows["stop"][first - 1] if first else offset)
        span = slice(start - offset, rows["stop"][last - 1] + margin - offset)
        cleaned[span] = without_hum(recording, rows[first], pa[span], start)
    return cleaned


def _phase_at(recording: Recording, known: Interference, sample: int, size: int) -> float:
    """In cycles, by which the known hum must be turned to match the signal's changes in `size` samples around here."""
    start = max(min(sample - size // 2, recording.samples - size), 0)
    bins = min(_BINS, size // _CYCLES)
    edges = np.arange(_CYCLES * bins + 1) * size // (_CYCLES * bins)
    means = np.add.reduceat(recording.read(start, start + size), edges[:-1]) / np.diff(edges)
    changes = np.diff(means, prepend=means[0])
    changes[np.abs(changes) > _EDGE * np.median(np.abs(changes))] = 0
    orders = np.arange(1, len(known.harmonics_pa) + 1)
    seen = np.exp(-2j * np.pi * np.outer(orders, np.arange(bins)) / bins) @ changes.reshape(_CYCLES, bins).sum(0)
    expected = known.harmonics_pa * 1j * np.sin(np.pi * orders / bins)  # of the changes, at the bins' edges
    phase = np.fft.irfft(np.append(0, expected * seen.conj()), _PHASES).argmax() / _PHASES
    return float(phase + (sample - start) * known.cycles_per_sample)
