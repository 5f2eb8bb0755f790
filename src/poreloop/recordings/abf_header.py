"""The header of an Axon Binary File, version 1 or 2, in one shape."""

import math
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.recordings import abf_layout as layout
from poreloop.recordings.abf_layout import BLOCK, EPISODIC, unpack
from poreloop.recordings.contents import is_filter

MAX_SECTION_BYTES = 1 << 20
MAX_SECTION_ENTRIES = 1024

_V1_CHANNELS = 16
_EPOCH_FIELDS = (
    "nEpochType",
    "fEpochInitLevel",
    "fEpochLevelInc",
    "lEpochInitDuration",
    "lEpochDurationInc",
    "lEpochPulsePeriod",
    "lEpochPulseWidth",
)

_Fields = dict[str, Any]


class Input(NamedTuple):
    name: str
    unit: str
    step: float  # units per count
    offset: float
    filter_hz: float | None


class Epoch(NamedTuple):
    kind: int
    level: float
    level_step: float  # added at each sweep
    samples: int
    samples_step: int
    pulse_period: int
    pulse_width: int


class Output(NamedTuple):
    name: str
    unit: str
    holding: float
    epochs: list[Epoch] | None  # None when the waveform is not in the epoch table
    keeps_last_level: bool


@dataclass
class Header:
    version: float
    mode: int
    rate_hz: float
    is_float: bool
    data_offset: int
    values: int  # of all channels
    sweep_values: int
    sweep_interval_s: float
    tick_us: float  # of the times in `synch` and `tags`; 0 when they count values
    full_scale: int  # counts
    started: str | None
    protocol: str
    synch: np.ndarray  # when each sweep began, and its length
    tags: np.ndarray
    inputs: list[Input] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)

    @property
    def samples_per_tick(self) -> float:
        return self.tick_us * 1e-6 * self.rate_hz if self.tick_us > 0 else 1 / len(self.inputs)


def read_header(path: Path) -> Header:
    with path.open("rb") as file:
        head = file.read(layout.V1.itemsize)
    if head[:4] not in (b"ABF ", b"ABF2"):
        raise PoreloopError(f"{path} is not an ABF file: it {'lacks the ABF signature' if head else 'is empty'}.")
    if len(head) < (BLOCK if head[:4] == b"ABF2" else layout.OLD_V1_BYTES):
        raise _truncated(path)
    try:
        header = _version_2(path, head) if head[:4] == b"ABF2" else _version_1(path, head)
    except PoreloopError:
        raise
    except (LookupError, ValueError, ArithmeticError) as error:
        raise PoreloopError(f"{path} has a damaged ABF header ({error}).") from None
    if not header.inputs or min(header.values, header.data_offset - 1) < 0 or not 0 <= header.tick_us < 1e9:
        raise PoreloopError(f"{path} has a damaged ABF header: its channels, length or clock make no sense.")
    return header


def decode(text: bytes) -> str:
    return text.split(b"\0")[0].decode("cp1252", errors="replace").strip()


def _truncated(path: Path) -> PoreloopError:
    return PoreloopError(f"{path} is truncated or damaged: its header runs past the end of the file.")


def _table(path: Path, dtype: np.dtype, block: int, entries: int) -> np.ndarray:
    """A table that lies behind the samples. A truncated file has lost it."""
    if block <= 0 or entries <= 0 or block * BLOCK + entries * dtype.itemsize > path.stat().st_size:
        return np.empty(0, dtype)
    return np.fromfile(path, dtype, entries, offset=block * BLOCK)


def _started(date: int, seconds: float) -> str | None:
    """From the digits YYYYMMDD, or YYMMDD in old files. None for a date that is missing or impossible."""
    try:
        day = datetime.strptime(f"{date:06}", "%y%m%d" if date < 1_000_000 else "%Y%m%d")
        return (day + timedelta(seconds=seconds)).isoformat(timespec="seconds")
    except (ValueError, OverflowError):
        return None


def _header(fields: _Fields, interval_us: float, **rest: Any) -> Header:
    if fields["nDataFormat"] not in (0, 1):
        raise ValueError(f"sample format {fields['nDataFormat']}")
    return Header(
        mode=fields["nOperationMode"],
        rate_hz=float(f"{1e6 / interval_us:.7g}"),  # the interval is a float32: further digits are noise
        is_float=fields["nDataFormat"] == 1,
        sweep_values=fields["lNumSamplesPerEpisode"],
        sweep_interval_s=fields["fEpisodeStartToStart"],
        tick_us=fields["fSynchTimeUnit"],
        full_scale=fields["lADCResolution"],
        **rest,
    )


def _input(name: bytes, unit: bytes, adc: _Fields, protocol: _Fields) -> Input:
    gains = [protocol["lADCResolution"], adc["fInstrumentScaleFactor"], adc["fSignalGain"], adc["fADCProgrammableGain"]]
    filters = []
    if adc["nTelegraphEnable"] == 1:
        gains.append(adc["fTelegraphAdditGain"])
        filters.append(adc["fTelegraphFilter"])
    if adc.get("nPostProcessLowpassFilterType"):
        filters.append(adc["fPostProcessLowpassFilter"])
    return Input(
        decode(name),
        decode(unit),
        protocol["fADCRange"] / (math.prod(gains) or math.nan),
        adc["fInstrumentOffset"] - adc["fSignalOffset"],
        min(filter(is_filter, filters), default=None),
    )


def _output(name: bytes, unit: bytes, dac: _Fields, epochs: list[Epoch], varied: bool) -> Output:
    """Source 1 is the epoch table, unless a user list varies it. Source 2 is a stimulus file."""
    played: list[Epoch] | None = None
    if not dac["nWaveformEnable"] or dac["nWaveformSource"] == 0:
        played = []
    elif dac["nWaveformSource"] == 1 and not varied:
        played = [epoch for epoch in epochs if epoch.kind]
    return Output(decode(name), decode(unit), dac["fDACHoldingLevel"], played, bool(dac["nInterEpisodeLevel"]))


def _column(fields: _Fields, number: int) -> _Fields:
    """Version 1 keeps an array for each field, where version 2 has a record for each input or output."""
    return {name: value[number] for name, value in fields.items() if isinstance(value, list) and number < len(value)}


def _version_1(path: Path, head: bytes) -> Header:
    size = layout.V1.itemsize
    fields = unpack(layout.V1, head[: layout.OLD_V1_BYTES].ljust(size, b"\0"))
    old = None
    if not (fields["fFileVersionNumber"] >= 1.599 and fields["lDataSectionPtr"] * BLOCK >= size):
        old = unpack(layout.OLD_V1, head)  # samples lie where later versions have more fields
    elif len(head) < size:
        raise _truncated(path)
    else:
        fields = unpack(layout.V1, head)
    channels, interval_us = fields["nADCNumChannels"], fields["fADCSampleInterval"]
    if not 1 <= channels <= _V1_CHANNELS:
        raise ValueError(f"{channels} channels")
    if fields["nOperationMode"] == EPISODIC and fields["fADCSecondSampleInterval"] not in (0, interval_us):
        raise PoreloopError(f"{path} changes its sample rate inside each sweep (a split clock): its times are uneven.")
    header = _header(
        fields,
        interval_us * channels,
        version=round(fields["fFileVersionNumber"], 2),
        data_offset=fields["lDataSectionPtr"] * BLOCK
        + fields["nNumPointsIgnored"] * (4 if fields["nDataFormat"] else 2),
        values=fields["lActualAcqLength"],
        started=_started(fields["lFileStartDate"], fields["lFileStartTime"]),
        protocol=decode(fields["sProtocolPath"]),
        synch=_table(path, layout.SYNCH, fields["lSynchArrayPtr"], fields["lSynchArraySize"]),
        tags=_table(path, layout.TAG, fields["lTagSectionPtr"], fields["lNumTagEntries"]),
    )

    sequence = fields["nADCSamplingSeq"][:channels]
    for number in sequence if min(sequence) >= 0 and len(set(sequence)) == channels else range(channels):
        adc = _column(fields, number)
        if old and old["nAutosampleEnable"] == 1 and old["nAutosampleADCNum"] == number:
            gain, filter_hz = old["fAutosampleAdditGain"], old["fAutosampleFilter"]
            adc.update(nTelegraphEnable=1e-3 <= gain <= 1e5, fTelegraphAdditGain=gain, fTelegraphFilter=filter_hz)
        header.inputs.append(_input(adc["sADCChannelName"], adc["sADCUnits"], adc, fields))

    varied = bool(old["nListEnable"]) if old else any(fields["nULEnable"])
    for number in range(2):
        dac = _column(fields, number)
        if old:
            dac.update(old, nWaveformEnable=fields["nActiveDACChannel"] == number)
        epochs = [Epoch(*row) for row in zip(*(dac[name] for name in _EPOCH_FIELDS), strict=True)]
        header.outputs.append(_output(dac["sDACChannelName"], dac["sDACChannelUnits"], dac, epochs, varied))
    return header


def _version_2(path: Path, head: bytes) -> Header:
    sections = {name: layout.SECTION.unpack_from(head, place) for name, place in layout.SECTION_PLACES.items()}

    def entries(name: str, record: np.dtype) -> list[_Fields]:
        block, size, count = sections[name]
        if not 0 <= count <= MAX_SECTION_ENTRIES:
            raise ValueError(f"{count} entries in its {name} section")
        content = _section(path, block, size * count) + bytes(record.itemsize)
        return [unpack(record, content, size * number) for number in range(count)]

    (protocol,) = entries("Protocol", layout.PROTOCOL)
    fields = unpack(layout.V2, head) | protocol
    if fields["bEnableFileCompression"]:
        raise PoreloopError(f"{path} is a compressed ABF file, whose times are uneven; save it without compression.")
    # The strings follow a header that ends in zeros. They count from 1, and 0 stands for none.
    strings = [b"", *_section(path, *sections["Strings"][:2]).rpartition(b"\0\0")[2].split(b"\0")]
    header = _header(
        fields,
        fields["fADCSequenceInterval"],
        version=round(sum(digit / 10**place for place, digit in enumerate(reversed(fields["fFileVersionNumber"]))), 2),
        data_offset=sections["Data"][0] * BLOCK,
        values=sections["Data"][2],
        started=_started(fields["uFileStartDate"], fields["uFileStartTimeMS"] / 1000),
        protocol=decode(strings[fields["uProtocolPathIndex"]]),
        synch=_table(path, layout.SYNCH, *sections["SynchArray"][::2]),
        tags=_table(path, layout.TAG, *sections["Tag"][::2]),
    )
    for adc in entries("ADC", layout.ADC):
        header.inputs.append(_input(strings[adc["lADCChannelNameIndex"]], strings[adc["lADCUnitsIndex"]], adc, fields))
    varied = bool(sections["UserList"][2] or fields["nAlternateDACOutputState"])
    table = sorted(entries("EpochPerDAC", layout.EPOCH), key=itemgetter("nEpochNum"))
    for dac in entries("DAC", layout.DAC):
        epochs = [Epoch(*(row[name] for name in _EPOCH_FIELDS)) for row in table if row["nDACNum"] == dac["nDACNum"]]
        name, unit = strings[dac["lDACChannelNameIndex"]], strings[dac["lDACChannelUnitsIndex"]]
        header.outputs.append(_output(name, unit, dac, epochs, varied))
    return header


def _section(path: Path, block: int, size: int) -> bytes:
    if block * BLOCK + size > path.stat().st_size:
        raise _truncated(path)
    if size > MAX_SECTION_BYTES:
        raise ValueError(f"a section is longer than {MAX_SECTION_BYTES:,} bytes")
    return np.fromfile(path, np.uint8, size, offset=block * BLOCK).tobytes()
