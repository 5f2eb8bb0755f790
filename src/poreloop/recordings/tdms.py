"""National Instruments' TDMS files, through npTDMS.

npTDMS loads each chunk whole, and a file that was saved in one go is one chunk. So samples are read in place, which
takes its private names for where they lie. Only this module uses them; docs/benchmarks/formats.md has the gain.
"""

import logging
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from nptdms import TdmsChannel, TdmsFile
from nptdms.base_segment import RawChannelDataChunk
from nptdms.common import toc_properties
from nptdms.log import log_manager

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Channel, Contents, damage_named, is_sample_type
from poreloop.recordings.flat import Joined, Scattered
from poreloop.recordings.quantities import heading_unit, unit_size
from poreloop.recordings.recording import RawReader, ReadOptions

log_manager.set_level(logging.ERROR)  # its warnings about a truncated file become one note


class _Storage(NamedTuple):
    dtype: str
    columns: int = 1  # of an interleaved segment
    column: int = 0


class _OpenFile:
    """Lets one thread at a time use the file's handle, and closes it when no channel needs it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = Lock()
        handle = path.open("rb")
        weakref.finalize(self, handle.close)
        self.tdms = TdmsFile.open(handle, raw_timestamps=True)

    def read(self, channel: TdmsChannel, first: int, start: int, stop: int) -> np.ndarray:
        with self._lock, damage_named(self.path, "TDMS"):
            values = channel.read_data(first + start, stop - start)
        return values.astype(values.dtype.newbyteorder("="), copy=False)


def read_contents(path: Path, options: ReadOptions) -> Contents:
    """NI TDMS (`.tdms`)

    Give `--scale` if the current is in volts, and `--rate` if the file has no `wf_increment`. Memory grows with the
    number of segments.

    Tried on one real file, against npTDMS.
    """
    with damage_named(path, "TDMS"):
        file = _OpenFile(path)
        signals = [c for group in file.tdms.groups() for c in group.channels() if len(c) and is_sample_type(c.dtype)]
        if not signals:
            raise PoreloopError(f"{path} has no channel with samples in it.")
        names = Counter(signal.name for signal in signals)
        channels = [
            Channel(
                signal.name if names[signal.name] == 1 else f"{signal.group_name}/{signal.name}",
                _unit(signal),
                _rate_hz(signal) or options.rate_hz or 0.0,
                len(signal),
                signal.dtype.name,
                partial(_read, cache(partial(_reader, file, signal))),  # only the channels in use are looked for
            )
            for signal in signals
        ]
        truncated = file.tdms.file_status.incomplete_final_segment
    notes = [f"{path.name} is truncated, or was never closed; its whole samples are read."] if truncated else []
    return Contents(path, "TDMS", channels, notes=notes, truncated=truncated)


def _unit(signal: TdmsChannel) -> str:
    properties = signal.properties
    return str(properties.get("unit_string") or properties.get("NI_UnitDescription") or heading_unit(signal.name))


def _rate_hz(signal: TdmsChannel) -> float | None:
    step = float(signal.properties.get("wf_increment", 1))
    unit_s = unit_size(str(signal.properties.get("wf_xunit_string") or "s"), "time")
    # LabVIEW writes a step of 1 for a waveform that was given none.
    return float(f"{1 / (step * unit_s):.12g}") if unit_s and step > 0 and step * unit_s != 1 else None


def _read(reader: Callable[[], RawReader], start: int, stop: int) -> np.ndarray:
    return reader()(start, stop)


def _reader(file: _OpenFile, signal: TdmsChannel) -> RawReader:
    readers: list[RawReader] = []
    lengths: list[int] = []
    done = 0
    with damage_named(file.path, "TDMS"):
        for storage, chunks in groupby(_chunks(file, signal), lambda chunk: chunk[0]):
            _, places, counts = zip(*chunks, strict=True)
            if storage is None:
                readers.append(partial(file.read, signal, done))
            else:
                stored = Scattered(file.path, storage.dtype, places, counts, storage.columns, storage.column)
                readers.append(partial(_read_scaled, signal, stored))
            lengths.append(sum(counts))
            done += lengths[-1]
    return Joined(readers, lengths)


def _read_scaled(signal: TdmsChannel, stored: RawReader, start: int, stop: int) -> np.ndarray:
    return signal._scale_data(RawChannelDataChunk.channel_data(stored(start, stop)))


def _chunks(file: _OpenFile, signal: TdmsChannel) -> Iterator[tuple[_Storage | None, int, int]]:
    """How and where each stretch of the channel is stored, and its length. Those with no storage are left to npTDMS."""
    before, chunks = None, []
    for segment in file.tdms._reader._segments:
        parts = [(part.path, part.number_values, part.data_type) for part in segment.ordered_objects if part.has_data]
        layout = parts, segment.toc_mask, segment.num_chunks, segment.final_chunk_lengths_override
        if layout != before:  # most segments are laid out as the one before
            before, chunks = layout, list(_chunks_in(segment, signal))
        for storage, offset, count in chunks:
            yield storage, segment.data_position + offset, count


def _chunks_in(segment: Any, signal: TdmsChannel) -> Iterator[tuple[_Storage | None, int, int]]:
    """The same for one segment, with places from the start of its data."""
    stored = [part for part in segment.ordered_objects if part.has_data]
    column = next((at for at, part in enumerate(stored) if part.path == signal.path), None)
    if column is None or not segment.num_chunks:
        return
    whole = [part.number_values for part in stored]
    cut = segment.final_chunk_lengths_override
    last = whole if cut is None else [cut.get(part.path, 0) for part in stored]
    total = whole[column] * (segment.num_chunks - 1) + last[column]
    sizes = [part.data_type.size for part in stored]
    interleaved = segment.toc_mask & toc_properties["kTocInterleavedData"]
    if signal.scaler_data_types or not all(sizes) or (interleaved and len(set(sizes)) > 1):
        yield None, 0, total
        return
    order = ">" if segment.toc_mask & toc_properties["kTocBigEndian"] else "<"
    dtype, place = order + np.dtype(signal.data_type.nptype).str[1:], 0
    if interleaved:
        yield _Storage(dtype, len(stored), column), place, total
        return
    for counts in [whole] * (segment.num_chunks - 1) + [last]:
        spans = [count * size for count, size in zip(counts, sizes, strict=True)]
        yield _Storage(dtype), place + sum(spans[:column]), counts[column]
        place += sum(spans)
