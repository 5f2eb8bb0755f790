"""National Instruments' TDMS files, through npTDMS."""

import logging
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Lock

import numpy as np
from nptdms import TdmsChannel, TdmsFile
from nptdms.base_segment import RawChannelDataChunk
from nptdms.common import toc_properties
from nptdms.log import log_manager

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Channel, Contents, given_rate, is_sample_type
from poreloop.recordings.flat import FlatFile, Joined
from poreloop.recordings.quantities import heading_unit, unit_size
from poreloop.recordings.recording import BLOCK_SAMPLES, RawReader, ReadOptions

log_manager.set_level(logging.ERROR)  # its warnings about a truncated file become one note


class _OpenFile:
    """Lets one thread at a time use the file's handle, and closes it when no channel needs it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = Lock()
        handle = path.open("rb")
        weakref.finalize(self, handle.close)
        with _naming(path):
            self.tdms = TdmsFile.open(handle, raw_timestamps=True)

    def read(self, channel: TdmsChannel, first: int, start: int, stop: int) -> np.ndarray:
        with self._lock, _naming(self.path):
            values = channel.read_data(first + start, stop - start)
        return values.astype(values.dtype.newbyteorder("="), copy=False)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, PoreloopError):
        raise
    except Exception as error:  # npTDMS raises many kinds, and plain Exception
        raise PoreloopError(f"{path} is not a TDMS file, or is damaged: {error}") from None


def read_contents(path: Path, options: ReadOptions) -> Contents:
    file = _OpenFile(path)
    with _naming(path):
        signals = [c for group in file.tdms.groups() for c in group.channels() if len(c) and is_sample_type(c.dtype)]
        if not signals:
            raise PoreloopError(f"{path} has no channel with samples in it.")
        names = Counter(signal.name for signal in signals)
        rates = [_rate_hz(signal) for signal in signals]
        channels = [
            Channel(
                signal.name if names[signal.name] == 1 else f"{signal.group_name}/{signal.name}",
                _unit(signal),
                rate_hz or options.rate_hz or 0.0,
                len(signal),
                signal.dtype.name,
                _reader(file, signal),
            )
            for signal, rate_hz in zip(signals, rates, strict=True)
        ]
        truncated = file.tdms.file_status.incomplete_final_segment
    notes = [f"{path.name} is truncated, or was never closed; its whole samples are read."] if truncated else []
    contents = Contents(path, "TDMS", channels, notes=notes)
    if not contents.choose(options.channel).rate_hz:
        given_rate(path, options)
    return contents


def _unit(signal: TdmsChannel) -> str:
    properties = signal.properties
    return str(properties.get("unit_string") or properties.get("NI_UnitDescription") or heading_unit(signal.name))


def _rate_hz(signal: TdmsChannel) -> float | None:
    step = float(signal.properties.get("wf_increment", 1))
    unit_s = unit_size(str(signal.properties.get("wf_xunit_string") or "s"), "time")
    # LabVIEW writes a step of 1 for a waveform that was given none.
    return float(f"{1 / (step * unit_s):.12g}") if unit_s and step > 0 and step * unit_s != 1 else None


def _reader(file: _OpenFile, signal: TdmsChannel) -> RawReader:
    """npTDMS loads each chunk whole, and a file that was saved in one go is one chunk. Long ones are read in place."""
    readers: list[RawReader] = []
    lengths: list[int] = []
    done = reached = 0
    for flat, length in _chunks(file, signal):
        if flat:
            if reached > done:
                readers.append(partial(file.read, signal, done))
                lengths.append(reached - done)
            readers.append(partial(_read_scaled, signal, flat))
            lengths.append(length)
            done = reached + length
        reached += length
    if done < len(signal):
        readers.append(partial(file.read, signal, done))
        lengths.append(len(signal) - done)
    return Joined(readers, lengths)


def _read_scaled(signal: TdmsChannel, flat: FlatFile, start: int, stop: int) -> np.ndarray:
    return signal._scale_data(RawChannelDataChunk.channel_data(flat(start, stop)))


def _chunks(file: _OpenFile, signal: TdmsChannel) -> Iterator[tuple[FlatFile | None, int]]:
    """The channel's stretches of samples, with a reader for each long one. npTDMS keeps their places private."""
    for segment in file.tdms._reader._segments:
        stored = [part for part in segment.ordered_objects if part.has_data]
        column = next((at for at, part in enumerate(stored) if part.path == signal.path), None)
        if column is None or not segment.num_chunks:
            continue
        whole = [part.number_values for part in stored]
        cut = segment.final_chunk_lengths_override
        last = whole if cut is None else [cut.get(part.path, 0) for part in stored]
        total = whole[column] * (segment.num_chunks - 1) + last[column]
        sizes = [part.data_type.size for part in stored]
        interleaved = segment.toc_mask & toc_properties["kTocInterleavedData"]
        plain = not signal.scaler_data_types and all(sizes) and not (interleaved and len(set(sizes)) > 1)
        if whole[column] <= BLOCK_SAMPLES or not plain:
            yield None, total
            continue
        dtype = np.dtype(signal.data_type.nptype)
        dtype = dtype.newbyteorder(">" if segment.toc_mask & toc_properties["kTocBigEndian"] else "<")
        if interleaved:
            yield FlatFile(file.path, dtype, segment.data_position, len(stored), column), total
            continue
        offset = segment.data_position
        for counts in [whole] * (segment.num_chunks - 1) + [last]:
            spans = [count * size for count, size in zip(counts, sizes, strict=True)]
            yield FlatFile(file.path, dtype, offset + sum(spans[:column])), counts[column]
            offset += sum(spans)
