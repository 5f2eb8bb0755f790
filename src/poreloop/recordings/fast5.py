"""Oxford Nanopore's bulk FAST5 files: the unbroken signal of each channel of a MinION, through h5py."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial
from heapq import merge
from operator import attrgetter
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Channel, Contents, damage_named, is_sample_type
from poreloop.recordings.recording import DeferredMarks, ReadOptions
from poreloop.recordings.voltage import RecordedVoltage
from poreloop.records import Gap, Mark, Scaling, VoltageChange

MAX_CHANNELS = 4096
"""Channels in a FAST5 file."""

_MV_PER_COUNT = 5.0
_VBZ_FILTER = "32020"
_CACHE_BYTES = 1 << 25  # of unpacked chunks, for each of the two datasets in use
_CHANNEL = re.compile(r"Channel_(\d+)")


class _OpenFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.hdf = h5py.File(path, "r", rdcc_nbytes=_CACHE_BYTES)
        self.dataset = lru_cache(2)(partial(_dataset, self.hdf, path))  # each open one keeps a cache of its own

    def read(self, name: str, field: str | None, start: int, stop: int) -> np.ndarray:
        with damage_named(self.path, "FAST5"):
            dataset = self.dataset(name)
            values = (dataset.fields(field) if field else dataset)[start:stop]
        return values.astype(values.dtype.newbyteorder("="), copy=False)


def _dataset(hdf: h5py.File, path: Path, name: str) -> h5py.Dataset:
    dataset = hdf[name]
    if dataset.file != hdf or dataset.is_virtual or dataset.external:
        raise PoreloopError(f"{path} takes its samples from other files, which poreloop does not follow.")
    filters = dataset.id.get_create_plist()
    if _VBZ_FILTER in {str(filters.get_filter(place)[0]) for place in range(filters.get_nfilters())}:
        import vbz_h5py_plugin  # noqa: F401 (it tells HDF5 where the filter is)
    return dataset


def read_contents(path: Path, options: ReadOptions) -> Contents:
    """MinION bulk FAST5 (`.fast5`)

    VBZ compression is read too. Channels have the file's names, from `Channel_1`. The bias has MinKNOW's sign, so the
    current is positive at −180 mV. While a channel is unblocked or disconnected, its voltage is unknown. A switch to
    another well is a gap.

    Tried on one real file, against h5py.
    """
    with damage_named(path, "FAST5"):
        file = _OpenFile(path)
        names = sorted(filter(_CHANNEL.fullmatch, file.hdf.get("Raw", ())), key=lambda name: int(name[8:]))
        if len(names) > MAX_CHANNELS:
            raise PoreloopError(f"{path} has more than {MAX_CHANNELS:,} channels.")
        channels = [_channel(file, name) for name in names if "Signal" in file.hdf["Raw"][name]]
        if not channels:
            raise PoreloopError(f"{path} {_what_else(file.hdf)}.")
        voltage = _voltage(file, channels[0].rate_hz)
        tracking = getattr(file.hdf.get("UniqueGlobalKey/tracking_id"), "attrs", {})
        keys = {"started": "exp_start_time", "sample": "sample_id", "flow_cell": "flow_cell_id"}
        metadata = {key: text for key, name in keys.items() if (text := _text(tracking.get(name, "")))}
    first_mv = None if voltage is None else voltage.first_mv
    for channel in channels:
        channel.marks = partial(DeferredMarks, partial(_marks, file, channel.name, voltage))
    return Contents(path, "bulk FAST5", channels, bias_mv=first_mv, metadata=metadata)


def _what_else(hdf: h5py.File) -> str:
    if "Raw/Reads" in hdf or any(name.startswith("read_") for name in hdf):
        return "is a FAST5 file of single reads, with no open pore between them; record a bulk FAST5 file instead"
    if "IntermediateData" in hdf or "StateData" in hdf:
        return "is a bulk FAST5 file that was recorded without the raw signal"
    return "is an HDF5 file but no bulk FAST5, which is the only kind that poreloop reads"


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _scaling(meta: Any) -> Scaling:
    step = float(meta["range"]) / float(meta["digitisation"])
    return Scaling((float(meta["offset"]) * step, step))


def _channel(file: _OpenFile, name: str) -> Channel:
    group = file.hdf["Raw"][name]
    signal, meta = group["Signal"], (group.get("Meta") or group).attrs
    if signal.ndim != 1 or not is_sample_type(signal.dtype):
        raise ValueError(f"{name} holds no samples")
    rate_hz = float(meta.get("sample_rate") or file.hdf["Meta"].attrs["sample_rate"])
    read_raw = partial(file.read, f"Raw/{name}/Signal", None)
    return Channel(name, "pA", rate_hz, len(signal), signal.dtype.name, read_raw, _scaling(meta))


def _voltage(file: _OpenFile, rate_hz: float) -> RecordedVoltage | None:
    """One for all channels, so that its steps are found once."""
    table = file.hdf.get("Device/MetaData")
    if table is None or "bias_voltage" not in (table.dtype.names or ()) or not len(table):
        return None
    meta = file.hdf.get("Device/VoltageMeta")  # of a file that was converted from another format
    to_mv = _scaling(meta.attrs) if meta else Scaling((0.0, _MV_PER_COUNT))
    return RecordedVoltage(partial(file.read, "Device/MetaData", "bias_voltage"), to_mv, len(table), rate_hz, ())


def _marks(file: _OpenFile, name: str, voltage: RecordedVoltage | None) -> list[Mark]:
    """The common voltage counts only while the channel's multiplexer connects it to a well."""
    marks: list[Mark] = []
    common_mv, connected, well = None if voltage is None else voltage.first_mv, True, None
    switches = _switches(file, name)
    for change in merge(voltage or (), switches, key=attrgetter("sample")):
        if isinstance(change, VoltageChange):
            common_mv = change.mv
            marks += [change] if connected else []
        elif isinstance(change, Gap):
            state, _, new_well = change.cause.rpartition("_")
            if new_well.isdecimal():
                marks += [Gap(change.sample, 0, f"switched to well {new_well}")] if well not in (None, new_well) else []
                well = new_well
            if connected != (state == "common_voltage"):
                connected = not connected
                marks.append(VoltageChange(change.sample, common_mv if connected else None))
    return marks


def _switches(file: _OpenFile, name: str) -> Iterator[Gap]:
    """Each new state of the multiplexer, such as `common_voltage_2` or `unblock_voltage_2`."""
    with damage_named(file.path, "FAST5"):
        table = file.hdf.get(f"MultiplexData/{name}/Multiplex")
        if table is None or not {"approx_raw_index", "well_id"} <= set(table.dtype.names or ()):
            return
        states = {code: state for state, code in (h5py.check_enum_dtype(table.dtype["well_id"]) or {}).items()}
        rows = file.dataset(table.name)[:]
    new = np.diff(rows["well_id"].astype(int), prepend=-1) != 0
    for sample, code in zip(rows["approx_raw_index"][new].tolist(), rows["well_id"][new].tolist(), strict=True):
        if code in states:
            yield Gap(sample, 0, states[code])
