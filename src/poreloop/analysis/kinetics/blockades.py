"""The first pass over a recording: its blockades, and a bounded sample of their frames."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from poreloop.analysis.captures import UNKNOWN_MV, presence_s, voltage_key
from poreloop.analysis.choice import EventChoice
from poreloop.analysis.events import find_events, prepared
from poreloop.analysis.hum import each_without_hum, without_hum
from poreloop.analysis.voltage_parts import split_at_changes, voltage_course
from poreloop.compiled import kernel
from poreloop.dsp.resample import frames_of
from poreloop.engine.detector import ENDS
from poreloop.models.classifier import as_fraction
from poreloop.models.dwell.levels import edge_width, frame_width, typical_length
from poreloop.models.dwell.likelihood import Molecules
from poreloop.recordings.recording import BLOCK_SAMPLES, Recording
from poreloop.records import Samples

SAMPLE_FRAMES = 400_000  # from which the levels are found, over all files
PIECE_SAMPLES = 1 << 22  # held at a time; a longer blockade is taken in pieces

_PIECE_FRAMES = 1 << 18
_SAMPLED_MOLECULES = 2000
_JOB_SAMPLES = 1 << 26
_SKIP_SAMPLES = 1 << 15  # more than this between two blockades is cheaper to skip than to read
_NEIGHBOURS = 200
_MOST_RAISED = 1.2


class Blockades(NamedTuple):
    """A recording's blockades at one voltage, and how they are cut into frames."""

    events: np.ndarray
    bias_mv: float | None
    width: int  # samples to a frame
    edge: int  # samples that the filter spreads an edge over
    margin: int  # samples left out at either end
    unseen: int = 0  # the age under which blockades were too brief to read, if many were

    def shares(self) -> list["Blockades"]:
        """The blockades that have an inside, split into jobs of some seconds' work at most."""
        lengths = self.events["stop"] - self.events["start"]
        shortest = 2 * self.margin + self.width
        readable = lengths >= shortest
        unseen = shortest if readable.mean() < 0.99 else 0
        jobs = np.cumsum(lengths[readable] + 2000) // _JOB_SAMPLES
        parts = np.split(self.events[readable], np.flatnonzero(np.diff(jobs)) + 1)
        return [self._replace(events=part, unseen=unseen) for part in parts]

    def spans(self) -> np.ndarray:
        """Rows of start, stop and event: the inside of each blockade that has one, in pieces of bounded length."""
        piece = min(PIECE_SAMPLES // self.width, _PIECE_FRAMES) * self.width
        starts = self.events["start"] + self.margin
        lengths = np.maximum(self.events["stop"] - self.margin - starts, 0) // self.width * self.width
        counts = -(-lengths // piece)
        owners = np.repeat(np.arange(len(starts)), counts)
        firsts = starts[owners] + (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]) * piece
        return np.column_stack([firsts, np.minimum(firsts + piece, (starts + lengths)[owners]), owners])

    def read(self, recording: Recording, spans: np.ndarray) -> Samples:
        """Current ÷ open current in these spans, end to end. Those that lie close are read together."""
        starts, stops, rows = spans[:, 0], spans[:, 1], self.events.take(spans[:, 2])
        rows["start"], rows["stop"] = starts, stops
        bounds = np.append(0, np.cumsum(stops - starts))
        fractions = np.empty(bounds[-1], np.float32)
        apart = (starts[1:] - stops[:-1] > _SKIP_SAMPLES) | (np.diff(starts // BLOCK_SAMPLES) > 0)
        for first, last in pairwise([0, *(np.flatnonzero(apart) + 1).tolist(), len(spans)]):
            some, offset = rows[first:last], int(starts[first])
            pa = each_without_hum(recording, some, recording.read(offset, int(stops[last - 1])), offset)
            _gather(pa, spans[first:last, :2] - offset, some["open_pa"].astype(np.float32), fractions[bounds[first] :])
        return fractions

    def molecules(self, fractions: Samples, spans: np.ndarray, rate_hz: float) -> Molecules:
        bounds = np.append(0, np.cumsum(spans[:, 1] - spans[:, 0])) // self.width
        return Molecules(frames_of(fractions, self.width), bounds, self.width / rate_hz, -(-self.edge // self.width))


@kernel(_nrt=False)
def _gather(pa: Samples, spans: np.ndarray, open_pa: np.ndarray, fractions: Samples) -> None:
    filled = 0
    for span in range(len(spans)):
        piece, room, opened = pa[spans[span, 0] : spans[span, 1]], fractions[filled:], open_pa[span]
        for index in range(len(piece)):
            room[index] = piece[index] / opened
        filled += len(piece)


class Sampled(NamedTuple):
    blockades: Blockades
    sample: Molecules
    presence_s: float  # by which the capture voltage is chosen


def find_blockades(pores: int, choice: EventChoice, detection: dict[str, Any], original: Recording) -> list[Sampled]:
    """One for each voltage at which the recording has blockades. The `pores` of a batch share the room for samples.

    A molecule that is held at several voltages is a blockade at each.
    """
    recording, settings = prepared(original, **detection)
    events = find_events(recording, settings)
    events = events[choice.select(recording, events) & (events["end"] != ENDS.index("clog"))]
    presence = presence_s(events["bias_mv"], events["start"], events["stop"], recording.rate_hz)
    parts = split_at_changes(events, voltage_course(recording), recording.rate_hz)
    rows = parts.rows[parts.readable & (parts.volts_per_s == 0)]
    voltages, room = voltage_key(rows["bias_mv"]), max(SAMPLE_FRAMES // pores, 5000)
    found = []
    for mv in np.unique(voltages).tolist():
        there = rows[voltages == mv]
        if (raised := _has_raised_open_current(there) | there["second_pore"]).any():
            recording.left_out["with a raised open current, as of a second pore"] += int(raised.sum())
        if sampled := _sample(recording, there[~raised], None if mv == UNKNOWN_MV else mv, room):
            found.append(Sampled(*sampled, presence[mv]))
    return found


def _has_raised_open_current(rows: np.ndarray) -> np.ndarray:
    """Beside that of the events around. Such an event's depths are on another scale, and would pass for levels."""
    sizes, times = np.abs(rows["open_pa"]), np.diff(rows["stop"], prepend=rows["start"][0]).clip(1)
    usual = np.empty(len(rows))
    if sizes.max() <= _MOST_RAISED * sizes.min():
        return np.zeros(len(rows), bool)
    for some in np.array_split(np.arange(len(rows)), len(rows) // _NEIGHBOURS + 1):
        usual[some] = np.quantile(sizes[some], 0.5, weights=times[some], method="inverted_cdf")
    return sizes > _MOST_RAISED * usual


def _fraction(recording: Recording, row: np.void, start: int, stop: int) -> Samples:
    return as_fraction(without_hum(recording, row, recording.read(start, stop), start), float(row["open_pa"]))


def _sample(
    recording: Recording, events: np.ndarray, bias_mv: float | None, room: int
) -> tuple[Blockades, Molecules] | None:
    lengths = events["stop"] - events["start"]
    typical = typical_length(lengths)
    longest = events[np.argsort(lengths)[-40:]]
    beginnings = [_fraction(recording, row, row["start"], min(row["stop"], row["start"] + 5000)) for row in longest]
    edge = edge_width(beginnings, recording.rate_hz)
    blockades = Blockades(events, bias_mv, frame_width(edge, recording.rate_hz, typical), edge, min(edge, typical // 8))
    spans = blockades.spans()
    if not len(spans):
        return None
    # The first stretch of many molecules says more of their shared levels than all of a few.
    spans = spans[:: -(-len(spans) // min(_SAMPLED_MOLECULES, room // 200))]
    # The longest ones share equally what room the shorter ones leave.
    frames = np.sort(spans[:, 1] - spans[:, 0]) // blockades.width
    shares = (room - (np.cumsum(frames) - frames)) // np.arange(len(frames), 0, -1)
    spans[:, 1] = np.minimum(spans[:, 1], spans[:, 0] + shares.max() * blockades.width)
    return blockades, blockades.molecules(blockades.read(recording, spans), spans, recording.rate_hz)
