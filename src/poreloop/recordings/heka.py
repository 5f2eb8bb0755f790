"""HEKA PatchMaster files: a .dat of samples, described by a tree of groups, series, sweeps and traces.

The Python readers of this format are under the AGPL or load whole files, so the few fields needed are read here.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Channel, Contents, damage_named, fixed_text
from poreloop.recordings.flat import Scattered, find_beside
from poreloop.recordings.parts import BETWEEN_SWEEPS, join_channels
from poreloop.recordings.recording import ReadOptions
from poreloop.records import Note, Scaling

MAX_TREE_BYTES = 1 << 28
"""The index of a PatchMaster file."""

_SERIES, _SWEEP, _TRACE = 2, 3, 4  # levels of the tree
_TYPES = ("i2", "i4", "f4", "f8")
_LITTLE_ENDIAN, _LEAK = 1, 2  # bits of a trace's kind
# Label, place, samples, kind, type, scale, unit, interval, bandwidth, and the size and stride of interleaved blocks.
# Files of the format 2000 have 64 bits where the others have 32.
_TRACE_FIELDS = "4x32s4x2{0}16xH4xBxd16x8sd32xd140x2{0}"


class _Sweep(NamedTuple):
    series: int  # from 1, through the whole file
    title: str
    time_s: float
    traces: list[Channel]


def read_contents(path: Path, options: ReadOptions) -> Contents:
    """HEKA PatchMaster (`.dat`)

    Sweeps that have the same traces and rate are laid end to end, and a note gives the time at which each series
    begins. Other series become other channels, such as `Imon-1_series3`. Leak pulses are left out. The stimulus is not
    read, so record `Vmon` if you need the voltage.

    Tried on one real bundle of voltages, against pyheka. Currents, interleaved traces and the 64-bit form were tried
    only on made files.
    """
    contents = Contents(path, "HEKA PatchMaster", [])
    # Series differ in their rate and their traces. Only sweeps that are alike can be laid end to end.
    alike: defaultdict[tuple, list[_Sweep]] = defaultdict(list)
    with damage_named(path, "PatchMaster"):
        for sweep in _sweeps(contents):
            if sweep.traces:
                alike[tuple((trace.name, trace.unit, trace.rate_hz) for trace in sweep.traces)].append(sweep)
    if not alike:
        raise PoreloopError(f"{path} holds no sweep.")
    for sweeps in alike.values():
        pauses = [None if _follows(*pair) else BETWEEN_SWEEPS for pair in pairwise(sweeps)]
        for traces in zip(*(sweep.traces for sweep in sweeps), strict=True):
            channel = join_channels(traces, pauses, path)
            channel.name += f"_series{sweeps[0].series}" if len(alike) > 1 else ""
            channel.group = sweeps[0].series
            channel.remarks = list(_series_starts(sweeps, traces))
            contents.channels.append(channel)
    contents.sweeps = sum(map(len, alike.values()))
    return contents


def _follows(before: _Sweep, after: _Sweep) -> bool:
    trace = before.traces[0]
    return abs((after.time_s - before.time_s) * trace.rate_hz - trace.samples) < 1


def _series_starts(sweeps: list[_Sweep], traces: tuple[Channel, ...]) -> Iterator[Note]:
    at, series = 0, None
    for sweep, trace in zip(sweeps, traces, strict=True):
        if sweep.series != series and sweeps[0].series != sweeps[-1].series:
            yield Note(at, f"series {sweep.series} begins: {sweep.title}")
        at, series = at + trace.samples, sweep.series


def _sweeps(contents: Contents) -> list[_Sweep]:
    tree, wide = _read_tree(contents)
    order = {b"eerT": "<", b"Tree": ">"}[tree[:4]]
    fields = struct.Struct(order + _TRACE_FIELDS.format("q" if wide else "i"))
    sweeps: list[_Sweep] = []
    series, title, size = 0, "", contents.path.stat().st_size
    for level, record in _records(tree, order):
        if level == _SERIES:
            series, title = series + 1, fixed_text(record[4:36])
        elif level == _SWEEP:
            sweeps.append(_Sweep(series, title, struct.unpack_from(f"{order}d", record, 48)[0], []))
        elif level == _TRACE and (
            trace := _trace(contents, size, *fields.unpack_from(record.ljust(fields.size, b"\0")))
        ):
            sweeps[-1].traces.append(trace)
    return sweeps


def _read_tree(contents: Contents) -> tuple[bytes, bool]:
    """The tree lies in the .dat itself if that is a bundle, and else in a .pul file beside it."""
    path = contents.path
    with path.open("rb") as file:
        head = file.read(352)
    order = "<" if head[52] else ">"
    wide = struct.unpack_from(f"{order}i", head, 56) == (2000,)
    item = struct.Struct(order + ("2q8s" if wide else "2i8s"))
    items = item.iter_unpack(head[64:][: 12 * item.size]) if head.startswith(b"DAT2") else iter(())
    start, length = next(((at, length) for at, length, name in items if fixed_text(name) == ".pul"), (0, 0))
    if not length and (beside := find_beside(path, ".pul")):
        path, length, contents.companions = beside, beside.stat().st_size, [beside]
    if not 0 < length <= min(path.stat().st_size - start, MAX_TREE_BYTES):
        raise PoreloopError(
            f"{contents.path} is a HEKA PatchMaster file without its index: it is truncated, was never closed, "
            "or needs its .pul file beside it."
        )
    with path.open("rb") as file:
        file.seek(start)
        return file.read(length), wide


def _records(tree: bytes, order: str) -> Iterator[tuple[int, bytes]]:
    """Each record is followed by the number of its children, and then by them."""
    levels, *sizes = struct.unpack_from(f"{order}6I", tree, 4)
    if levels != len(sizes):
        raise ValueError(f"its tree has {levels} levels")
    at, waiting = 28, [1]
    while waiting:
        if not waiting[-1]:
            waiting.pop()
            continue
        waiting[-1] -= 1
        level = len(waiting) - 1
        yield level, tree[at : (at := at + sizes[level])]
        waiting += struct.unpack_from(f"{order}I", tree, at)
        at += 4


def _trace(
    contents: Contents,
    file_bytes: int,
    label: bytes,
    place: int,
    samples: int,
    kind: int,
    type_code: int,
    step: float,
    unit: bytes,
    interval_s: float,
    bandwidth_hz: float,
    block_bytes: int,
    stride_bytes: int,
) -> Channel | None:
    if kind & _LEAK or samples <= 0:
        return None
    dtype = np.dtype(("<" if kind & _LITTLE_ENDIAN else ">") + _TYPES[type_code])
    block = block_bytes // dtype.itemsize if 0 < block_bytes <= stride_bytes else samples
    blocks = -(-samples // block)
    if (
        place < 0
        or place + (blocks - 1) * stride_bytes + (samples - (blocks - 1) * block) * dtype.itemsize > file_bytes
    ):
        raise ValueError("a trace lies past its end")
    lengths = np.minimum(samples - block * np.arange(blocks), block)
    read_raw = Scattered(contents.path, dtype, place + stride_bytes * np.arange(blocks), lengths)
    rate_hz = float(f"{1 / interval_s:.12g}")
    scaling = Scaling((0.0, step), (-32767.0, 32767.0) if dtype.name == "int16" else None)
    filter_hz = bandwidth_hz if bandwidth_hz <= rate_hz else None
    return Channel(fixed_text(label), fixed_text(unit), rate_hz, samples, dtype.name, read_raw, scaling, filter_hz)
