"""The header of an Axon Binary File, version 1 or 2, in one shape."""

import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.recordings.abf.layouts import SECTION, SECTION_PLACES, parse_header
from poreloop.recordings.contents import fixed_text, is_filter

BLOCK = 512  # bytes; sections start at whole blocks
TAG = np.dtype([("time", "<u4"), ("comment", "S56"), ("kind", "<i2"), ("number", "<i2")])
GAP_FREE, EPISODIC = 3, 5
MAX_HEADER_BYTES = 1 << 24
"""The header of an ABF file."""
MAX_SECTION_ENTRIES = 1024
"""Entries in a section of an ABF header."""

_SYNCH = np.dtype([("time", "<u4"), ("values", "<u4")])
_V1_BYTES, _OLD_V1_BYTES = 6144, 2048
_PARSED_SECTIONS = ("Protocol", "ADC", "DAC", "Epoch", "EpochPerDAC", "Strings")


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
    pulse_period: int = 0
    pulse_width: int = 0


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
    comment: str
    synch: np.ndarray  # when each sweep began, and its length
    tags: np.ndarray
    inputs: list[Input] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)

    @property
    def samples_per_tick(self) -> float:
        return self.tick_us * 1e-6 * self.rate_hz if self.tick_us > 0 else 1 / len(self.inputs)


def read_header(path: Path) -> Header:
    with path.open("rb") as file:
        head = bytearray(file.read(_V1_BYTES))
    if head[:4] not in (b"ABF ", b"ABF2"):
        raise PoreloopError(f"{path} is not an ABF file: it {'lacks the ABF signature' if head else 'is empty'}.")
    if len(head) < (BLOCK if head[:4] == b"ABF2" else _OLD_V1_BYTES):
        raise _truncated(path)
    try:
        with np.errstate(all="ignore"):
            header = _version_2(path, head) if head[:4] == b"ABF2" else _version_1(path, head)
    except PoreloopError:
        raise
    except (struct.error, LookupError, ValueError, ArithmeticError) as error:
        raise PoreloopError(f"{path} has a damaged ABF header ({error}).") from None
    if not header.inputs or min(header.values, header.data_offset - 1) < 0 or not 0 <= header.tick_us < 1e9:
        raise PoreloopError(f"{path} has a damaged ABF header: its channels, length or clock make no sense.")
    return header


def _truncated(path: Path) -> PoreloopError:
    return PoreloopError(f"{path} is truncated or damaged: its header runs past the end of the file.")


def _table(path: Path, dtype: np.dtype, block: int, entries: int) -> np.ndarray:
    """A table that lies behind the samples. A truncated file has lost it."""
    if block <= 0 or entries <= 0 or block * BLOCK + entries * dtype.itemsize > path.stat().st_size:
        return np.empty(0, dtype)
    return np.fromfile(path, dtype, entries, offset=block * BLOCK)


def _header(soup: dict[str, Any], protocol: dict[str, Any], interval_us: float, **fields: Any) -> Header:
    if soup["nDataFormat"] not in (0, 1):
        raise ValueError(f"sample format {soup['nDataFormat']}")
    return Header(
        version=round(soup["fFileVersionNumber"], 2),
        mode=protocol["nOperationMode"],
        rate_hz=float(f"{1e6 / interval_us:.7g}"),  # the interval is a float32: further digits are noise
        is_float=soup["nDataFormat"] == 1,
        sweep_values=protocol["lNumSamplesPerEpisode"],
        tick_us=protocol["fSynchTimeUnit"],
        full_scale=protocol["lADCResolution"],
        started=soup["rec_datetime"] and soup["rec_datetime"].isoformat(timespec="seconds"),
        protocol=soup["sProtocolPath"],
        **fields,
    )


def _input(name: bytes, unit: bytes, adc: dict[str, Any], protocol: dict[str, Any]) -> Input:
    telegraphed = adc["nTelegraphEnable"] == 1
    conditioned = protocol["nSignalType"] != 0  # a protocol keeps the settings of a conditioner that is long gone
    gains = [protocol["lADCResolution"], adc["fInstrumentScaleFactor"], adc["fADCProgrammableGain"]]
    if conditioned:
        gains.append(adc["fSignalGain"])
    if telegraphed:
        gains.append(adc["fTelegraphAdditGain"])
    filters = [adc["fTelegraphFilter"]] if telegraphed else []
    if adc.get("nPostProcessLowpassFilterType", b"\0") != b"\0":
        filters.append(adc["fPostProcessLowpassFilter"])
    return Input(
        fixed_text(name),
        fixed_text(unit),
        float(protocol["fADCRange"] / np.prod(gains)),
        float(adc["fInstrumentOffset"] - (adc["fSignalOffset"] if conditioned else 0)),
        min(filter(is_filter, map(float, filters)), default=None),
    )


def _played(epochs: list[Epoch], enabled: bool, source: int, varied: bool) -> list[Epoch] | None:
    """The epochs that an output played. Source 2 is a stimulus file; a user list varies the table."""
    if not enabled or source == 0:
        return []
    return [epoch for epoch in epochs if epoch.kind] if source == 1 and not varied else None


def _version_1(path: Path, head: bytearray) -> Header:
    def at(offset: int, layout: str) -> tuple[Any, ...]:
        return struct.unpack_from(f"<{layout}", head, offset)

    (version,), (data_block, tag_block, tag_count) = at(4, "f"), at(40, "3i")
    extended = version >= 1.599 and data_block * BLOCK >= _V1_BYTES
    if extended and len(head) < _V1_BYTES:
        raise _truncated(path)
    if not extended:  # samples lie where later versions have more fields
        head[_OLD_V1_BYTES:] = bytes(_V1_BYTES - _OLD_V1_BYTES)
    struct.pack_into("<i", head, 48, 0)  # tags lie outside the copy
    soup = parse_header(head, date_at=20)
    channels = soup["nADCNumChannels"]
    if not 1 <= channels <= 16:
        raise ValueError(f"{channels} channels")
    if soup["nOperationMode"] == EPISODIC and at(126, "f")[0] not in (0, soup["fADCSampleInterval"]):
        raise PoreloopError(f"{path} changes its sample rate inside each sweep (a split clock): its times are uneven.")
    (soup["nSignalType"],) = at(1410, "h")
    ignored = soup["nNumPointsIgnored"] if soup["nOperationMode"] == GAP_FREE else 0  # as in Axon's own reader
    header = _header(
        soup,
        soup,
        soup["fADCSampleInterval"] * channels,
        data_offset=data_block * BLOCK + ignored * (4 if soup["nDataFormat"] else 2),
        values=soup["lActualAcqLength"],
        comment=fixed_text(at(5154, "128s")[0]) or fixed_text(at(310, "56s")[0]),
        sweep_interval_s=at(178, "f")[0],
        synch=_table(path, _SYNCH, soup["lSynchArrayPtr"], soup["lSynchArraySize"]),
        tags=_table(path, TAG, tag_block, tag_count),
    )

    soup["fTelegraphFilter"] = np.array(at(4640, "16f"))
    enabled, wired, _, gain, filter_hz = at(262, "3h2f")  # the one telegraph of old versions
    if not extended and enabled == 1 and 0 <= wired < 16 and 1e-3 <= gain <= 1e5:
        soup["nTelegraphEnable"][wired], soup["fTelegraphAdditGain"][wired] = 1, gain
        soup["fTelegraphFilter"][wired] = filter_hz
    sequence = soup["nADCSamplingSeq"][:channels].tolist()
    for number in sequence if min(sequence) >= 0 and len(set(sequence)) == channels else range(channels):
        adc = {key: value[number] for key, value in soup.items() if np.shape(value) == (16,)}
        header.inputs.append(_input(adc["sADCChannelName"], adc["sADCUnits"], adc, soup))

    for dac in range(2):
        if extended:
            layout = ((2308, "h"), (2348, "f"), (2428, "f"), (2508, "i"), (2588, "i"), (2136, "i"), (2216, "i"))
            columns = [at(offset, f"20{kind}")[10 * dac : 10 * dac + 10] for offset, kind in layout]
            enabled, source, keeps = (at(offset, "2h")[dac] for offset in (2296, 2300, 2304))
            varied = any(at(3360, "4h"))
        else:
            columns = [at(1444, "10h"), at(1464, "10f"), at(1504, "10f"), at(1544, "10h"), at(1564, "10h")]
            source, active, keeps = at(1438, "3h")
            enabled, varied = active == dac, bool(at(1966, "h")[0])
        epochs = _played([Epoch(*row) for row in zip(*columns, strict=True)], enabled, source, varied)
        name, unit = fixed_text(at(1306 + 10 * dac, "10s")[0]), fixed_text(at(1346 + 8 * dac, "8s")[0])
        header.outputs.append(Output(name, unit, at(1394, "4f")[dac], epochs, bool(keeps)))
    return header


def _string(head: bytearray, section: tuple[int, ...], number: int) -> str:
    """The strings of version 2 follow a header that ends in zeros, and count from 1."""
    block, size, _ = section
    strings = bytes(head[block * BLOCK :][:size]).rstrip(b"\0").rpartition(b"\0\0")[2].split(b"\0")
    return fixed_text(strings[number - 1]) if 0 < number <= len(strings) else ""


def _version_2(path: Path, head: bytearray) -> Header:
    sections = {name: SECTION.unpack_from(head, place) for name, place in SECTION_PLACES.items()}
    end = BLOCK
    for name in _PARSED_SECTIONS:
        block, size, entries = sections[name]
        if not 0 <= entries <= MAX_SECTION_ENTRIES:
            raise ValueError(f"{entries} entries in its {name} section")
        end = max(end, block * BLOCK + size * (1 if name == "Strings" else entries))
    if end > path.stat().st_size:
        raise _truncated(path)
    if end > MAX_HEADER_BYTES:
        raise ValueError(f"it is longer than {MAX_HEADER_BYTES:,} bytes")
    with path.open("rb") as file:
        head = bytearray(file.read(end + BLOCK))
    SECTION.pack_into(head, SECTION_PLACES["Tag"], 0, 0, 0)  # tags lie outside the copy
    soup = parse_header(head, date_at=16)
    protocol = soup["protocol"]
    if protocol["bEnableFileCompression"]:
        raise PoreloopError(f"{path} is a compressed ABF file, whose times are uneven; save it without compression.")
    header = _header(
        soup,
        protocol,
        protocol["fADCSequenceInterval"],
        data_offset=sections["Data"][0] * BLOCK,
        values=sections["Data"][2],
        comment=_string(head, sections["Strings"], protocol["lFileCommentIndex"]),
        sweep_interval_s=protocol["fEpisodeStartToStart"],
        synch=_table(path, _SYNCH, *sections["SynchArray"][::2]),
        tags=_table(path, TAG, *sections["Tag"][::2]),
    )
    header.inputs = [_input(adc["ADCChNames"], adc["ADCChUnits"], adc, protocol) for adc in soup["listADCInfo"]]
    varied = bool(sections["UserList"][2] or protocol["nAlternateDACOutputState"])
    keys = ("nEpochType", "fEpochInitLevel", "fEpochLevelInc", "lEpochInitDuration", "lEpochDurationInc")
    for dac in soup["listDACInfo"]:
        table = sorted(soup["dictEpochInfoPerDAC"].get(dac["nDACNum"], {}).items())
        epochs = [Epoch(*(row[key] for key in (*keys, "lEpochPulsePeriod", "lEpochPulseWidth"))) for _, row in table]
        header.outputs.append(
            Output(
                fixed_text(dac["DACChNames"]),
                fixed_text(dac["DACChUnits"]),
                dac["fDACHoldingLevel"],
                _played(epochs, dac["nWaveformEnable"], dac["nWaveformSource"], varied),
                bool(dac["nInterEpisodeLevel"]),
            )
        )
    return header
