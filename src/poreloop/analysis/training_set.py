"""From labelled recordings to the blockades that a classifier is trained on."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from poreloop.analysis.blockades import blockade_of
from poreloop.engine.detector import ENDS
from poreloop.errors import PoreloopError
from poreloop.models.classifier import Blockade, Conditions
from poreloop.models.store import same_bias, same_filter
from poreloop.recordings.formats import RecordedPore
from poreloop.recordings.recording import Recording
from poreloop.recordings.snippets import holds_snippets
from poreloop.records import Source

_SAME_RATE = 0.01
_SECOND_PORE = 1.35  # times the usual open current

Tell = Callable[[str], None]  # takes a note for the user


class Labelled(NamedTuple):
    """The events of one class in one recording, as the detector's rows."""

    label: str
    pore: RecordedPore
    group: str  # what is held out together: the pore
    source: Source
    rows: np.ndarray


class TrainingSet(NamedTuple):
    blockades: list[Blockade]
    labels: list[str]
    groups: list[str]


def label_all(part: Labelled, tell: Tell) -> Labelled:
    """The events of a pure sample. Its clogs are no molecules of the class."""
    clogs = part.rows["end"] == ENDS.index("clog")
    if clogs.any():
        tell(f"{part.pore}: left out {clogs.sum():,} clogs.")
    return part._replace(rows=part.rows[~clogs])


def label_some(
    marked: Sequence[tuple[float, float, str]], pore: RecordedPore, source: Source, rows: np.ndarray, tell: Tell
) -> list[Labelled]:
    """The events that a user marked, each by its start, dwell and label."""
    label_of: dict[int, str] = {}
    missed = 0
    starts, stops = rows["start"] / source.rate_hz, rows["stop"] / source.rate_hz
    for start_s, dwell_s, label in marked:
        stop_s = start_s + max(dwell_s, 1 / source.rate_hz)
        first, last = np.searchsorted(stops, start_s, side="right"), np.searchsorted(starts, stop_s)
        overlaps = np.minimum(stops[first:last], stop_s) - np.maximum(starts[first:last], start_s)
        if not len(overlaps):
            missed += 1
        elif (other := label_of.setdefault(int(first + overlaps.argmax()), label)) != label:
            raise PoreloopError(f"The event at {start_s:g} s of {pore} is labelled both {other!r} and {label!r}.")
    if missed:
        tell(f"{pore}: left out {missed:,} labels that lie on no event. Were other detection options used?")
    return [
        Labelled(label, pore, str(pore), source, rows[sorted(row for row in label_of if label_of[row] == label)])
        for label in dict.fromkeys(label_of.values())
    ]


def shared_conditions(parts: Sequence[Labelled]) -> Conditions:
    """Refuse recordings that differ: a classifier would learn to tell their conditions apart, not their molecules."""
    parts = [part for part in parts if len(part.rows)]
    return Conditions(
        min(_agreed(parts, "sample rate", "Hz", lambda part: part.source.rate_hz, _same_rate)),
        next(iter(_agreed(parts, "filter", "Hz", lambda part: part.source.filter_hz, same_filter)), None),
        next(iter(_agreed(parts, "bias", "mV", _usual_bias, same_bias)), None),
    )


def _same_rate(first_hz: float, second_hz: float) -> bool:
    return abs(first_hz / second_hz - 1) <= _SAME_RATE


def _usual_bias(part: Labelled) -> float | None:
    biases = part.rows["bias_mv"]
    values, counts = np.unique(np.round(biases[~np.isnan(biases)]), return_counts=True)
    return float(values[counts.argmax()]) if len(values) else None


def _agreed(
    parts: Sequence[Labelled],
    name: str,
    unit: str,
    value_of: Callable[[Labelled], float | None],
    same: Callable[[float, float], bool],
) -> list[float]:
    """The values that are known."""
    known = [(value, part) for part in parts if (value := value_of(part)) is not None]
    for value, part in known:
        if not same(value, known[0][0]):
            sides = (f"{value:g} {unit} for {part.label!r} in {part.pore}" for value, part in (known[0], (value, part)))
            raise PoreloopError(f"The {name} is {' but '.join(sides)}. Train on recordings with the same {name}.")
    return [value for value, _ in known]


def narrowed(parts: Sequence[Labelled], bias_mv: float | None, most: int, tell: Tell) -> list[Labelled]:
    """The events at this bias and in a single pore; at most `most` a class, spread evenly over its recordings."""
    kept = []
    for part in parts:
        fits = same_bias(part.rows["bias_mv"], np.nan if bias_mv is None else bias_mv)
        if not fits.all():
            tell(f"{part.pore}: left out {(~fits).sum():,} {part.label!r} events not at {bias_mv:g} mV.")
        kept.append(_of_one_pore(part._replace(rows=part.rows[fits]), tell))
    for label in dict.fromkeys(part.label for part in kept):
        places = [place for place, part in enumerate(kept) if part.label == label]
        edges = np.cumsum([0, *(len(kept[place].rows) for place in places)])
        if edges[-1] > most:
            tell(f"Training on {most:,} of the {edges[-1]:,} {label!r} events; --most changes that.")
            picks = np.arange(most) * edges[-1] // most
            for place, first, stop in zip(places, edges, edges[1:], strict=False):
                kept[place] = kept[place]._replace(
                    rows=kept[place].rows[picks[(picks >= first) & (picks < stop)] - first]
                )
    return kept


def _of_one_pore(part: Labelled, tell: Tell) -> Labelled:
    """Beside a second pore, a blockade takes a smaller share of the current. Snippets may be of many pores."""
    rows = part.rows
    if not len(rows) or holds_snippets(part.pore.path):
        return part
    sizes, lengths = np.abs(rows["open_pa"]), rows["stop"] - rows["start"]
    weights = np.minimum(lengths, np.quantile(lengths, 0.9))  # neither a burst of flickers nor one clog may decide
    raised = sizes > _SECOND_PORE * np.quantile(sizes, 0.5, weights=weights, method="inverted_cdf")
    raised |= rows["second_pore"]
    if raised.any():
        tell(f"{part.pore}: left out {raised.sum():,} events with a raised open current, as from a second pore.")
    return part._replace(rows=rows[~raised])


def cut_out(parts: Sequence[Labelled], open_pore: Callable[[RecordedPore], Recording], max_s: float) -> TrainingSet:
    """Read the first `max_s` of each event."""
    gathered = TrainingSet([], [], [])
    for _, (first, *others) in groupby(parts, lambda part: id(part.pore)):
        recording = open_pore(first.pore)
        for part in (first, *others):
            gathered.blockades.extend(blockade_of(recording, row, max_s) for row in part.rows)
            gathered.labels.extend([part.label] * len(part.rows))
            gathered.groups.extend([part.group] * len(part.rows))
    return gathered
