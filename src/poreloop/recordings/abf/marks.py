"""The voltage and the pauses of an ABF file, from its protocol, sweep times and tags."""

import math
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.recordings.abf.header import EPISODIC, GAP_FREE, Epoch, Header, Output
from poreloop.recordings.contents import fixed_text
from poreloop.recordings.parts import BETWEEN_SWEEPS
from poreloop.recordings.quantities import unit_size
from poreloop.records import Gap, Mark, Note, VoltageChange

MAX_SWEEPS = 1_000_000
"""Sweeps in an ABF file."""
MAX_PROTOCOL_STEPS = 2_000_000
"""Steps of an ABF file's protocol."""
OUTPUT_NAME = "Cmd 0"  # of the files that poreloop writes

_STEP, _RAMP, _PULSE_TRAIN = 1, 2, 3
_HOLDING_TAG = re.compile(r"Holding on '(.*)' => (?:([-+]?\d+(?:\.\d*)?) ?(\w+)|unknown)")  # as Clampex writes it
_GAP_TAG = re.compile(r"Gap of (\d+) samples")


class _Level(NamedTuple):
    sample: int
    level: float | None  # None while the output oscillates
    ramp_samples: int = 0


def tag_text(mark: VoltageChange | Gap) -> str:
    if isinstance(mark, Gap):
        return f"Gap of {mark.lost} samples"
    return f"Holding on '{OUTPUT_NAME}' => " + ("unknown" if mark.mv is None else f"{round(mark.mv, 4) + 0.0} mV")


def find_sweeps(header: Header, samples: int, path: Path) -> tuple[list[int], list[Mark]]:
    """The first sample of each sweep, and a gap for each that does not follow straight on from the one before."""
    channels = len(header.inputs)
    length = header.sweep_values // channels
    fixed = header.mode not in (1, GAP_FREE) and length > 0  # mode 1 has sweeps of any length
    if max(len(header.synch), samples // length if fixed else 0) > MAX_SWEEPS:
        raise PoreloopError(f"{path} has more than {MAX_SWEEPS:,} sweeps.")
    lengths = header.synch["values"].astype(np.int64) // channels
    if len(lengths) and lengths.min() > 0 and lengths.sum() >= samples:
        starts = np.cumsum(lengths) - lengths
        apart = np.diff(header.synch["time"]) * header.samples_per_tick  # unsigned, so the clock may wrap
    else:
        starts = np.arange(0, samples, length) if fixed and samples else np.zeros(1, int)
        apart = np.full(len(starts) - 1, header.sweep_interval_s * header.rate_hz)
    joined = np.abs(apart - np.diff(starts)) <= np.maximum(0.6, 1e-7 * np.diff(starts))
    gaps: list[Mark] = [Gap(start, 0, BETWEEN_SWEEPS) for start in starts[1:][~joined].tolist() if start < samples]
    return starts[starts < max(samples, 1)].tolist(), gaps


def tagged_gaps(header: Header) -> list[Mark]:
    return [Gap(sample, int(match[1]), "tagged") for sample, match in _tags(header, _GAP_TAG)]


def remarks(header: Header, starts: list[int], samples: int) -> list[Note]:
    """The tags that are no marks. Their clock runs on between sweeps, so one from a pause goes to the next sweep."""
    if len(header.synch) >= len(starts):
        begun = header.synch["time"][: len(starts)] * header.samples_per_tick
    else:
        begun = np.maximum(starts, np.arange(len(starts)) * header.sweep_interval_s * header.rate_hz)
    ends = [*starts[1:], max(samples - 1, 0)]
    found = []
    for time, comment in header.tags[["time", "comment"]].tolist():
        text, clock = fixed_text(comment), time * header.samples_per_tick
        if text and not (_has_one_clock(header) and (_HOLDING_TAG.match(text) or _GAP_TAG.match(text))):
            sweep = max(int(begun.searchsorted(clock, "right")) - 1, 0)
            found.append(Note(min(starts[sweep] + round(max(clock - begun[sweep], 0)), ends[sweep]), text))
    return found


def voltage_changes(header: Header, output: Output, starts: list[int], path: Path) -> list[Mark]:
    """What that output was told to do, beginning with its level at sample 0."""
    if header.mode == EPISODIC and output.epochs is None:
        return []
    if header.mode == EPISODIC and output.epochs:
        length = header.sweep_values // len(header.inputs)
        levels = list(islice(_protocol(output, starts, length), MAX_PROTOCOL_STEPS + 1))
        if len(levels) > MAX_PROTOCOL_STEPS:
            raise PoreloopError(f"{path} has a protocol of more than {MAX_PROTOCOL_STEPS:,} steps.")
    else:
        # A holding level of 0 mostly means that the bias was set on the amplifier, where the file cannot see it.
        levels = [_Level(0, output.holding or None)]
    to_mv = unit_size(output.unit, "voltage") or math.nan
    mv_from = {sample: math.nan if level is None else level * to_mv for sample, level, _ in levels}
    ramps = {sample: ramp_samples for sample, _, ramp_samples in levels}
    for sample, match in _tags(header, _HOLDING_TAG):
        if match[1] == output.name:
            mv_from[sample] = float(match[2] or "nan") * (unit_size(match[3] or "", "voltage") or math.nan)
    changes: list[Mark] = []
    before = None
    for sample, level in sorted(mv_from.items()):
        mv = round(level, 4) + 0.0 if abs(level) < 1e6 else None
        if mv != before:
            changes.append(VoltageChange(sample, mv, ramp_samples=0 if mv is None else ramps.get(sample, 0)))
        before = mv
    return changes


def _has_one_clock(header: Header) -> bool:
    """Elsewhere a tag's time also counts the pauses."""
    return header.mode == GAP_FREE and len(header.synch) <= 1


def _tags(header: Header, pattern: re.Pattern[str]) -> Iterator[tuple[int, re.Match[str]]]:
    if _has_one_clock(header):
        for time, comment in header.tags[["time", "comment"]].tolist():
            if match := pattern.match(fixed_text(comment)):
                yield round(time * header.samples_per_tick), match


def _protocol(output: Output, starts: list[int], length: int) -> Iterator[_Level]:
    level = output.holding
    for sweep, start in enumerate(starts):
        yield _Level(start, level)
        at, end = start + max(length // 64, 1), start + length  # the first 64th of a sweep precedes the epochs
        for epoch in output.epochs or ():
            stop = min(at + max(epoch.samples + sweep * epoch.samples_step, 0), end)
            target = epoch.level + sweep * epoch.level_step
            yield from _epoch(epoch, at, stop, level, target)
            if stop > at:
                at, level = stop, target
        if not output.keeps_last_level:
            level = output.holding
        yield _Level(at, level)


def _epoch(epoch: Epoch, start: int, stop: int, before: float, level: float) -> Iterator[_Level]:
    """A level from the same sample as the one before it takes its place, as after an epoch of no length."""
    if epoch.kind == _STEP or level == before:
        yield _Level(start, level)
    elif epoch.kind == _RAMP and stop > start:
        yield _Level(start, level, stop - start - 1)
    elif epoch.kind == _PULSE_TRAIN and epoch.pulse_period > epoch.pulse_width > 0:
        yield _Level(start, before)
        for pulse in range(start, stop, epoch.pulse_period):
            yield _Level(pulse, level)
            yield _Level(min(pulse + epoch.pulse_width, stop), before)
    else:
        yield _Level(start, None)
