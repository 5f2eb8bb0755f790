"""Writing a range of a recording as a gap-free ABF 2 file.

Samples are float32 in pA, which Clampfit writes too: no scale has to be chosen, so no current is clipped or rounded.
"""

import math
import struct
from operator import attrgetter
from pathlib import Path

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.files import whole_file
from poreloop.recordings.abf.header import BLOCK, GAP_FREE, TAG
from poreloop.recordings.abf.layouts import SECTION, SECTION_PLACES, pack_section
from poreloop.recordings.abf.marks import OUTPUT_NAME, tag_text
from poreloop.recordings.recording import Recording
from poreloop.records import Gap, VoltageChange

MAX_SAMPLES = 2**31 - 1
"""Samples in an exported ABF file: 2 h 23 min at 250 kHz."""

_STRINGS = ("poreloop", "Current", "pA", OUTPUT_NAME, "mV")  # referred to by their places, from 1
_COMMENT_TAG = 1


def write_abf(recording: Recording, path: Path, start: int, stop: int) -> None:
    """The voltage becomes the holding level, and its changes and any gaps become tags."""
    count = stop - start
    if count > MAX_SAMPLES:
        raise PoreloopError(
            f"An ABF file holds at most {MAX_SAMPLES:,} samples, which is {MAX_SAMPLES // recording.rate_hz:.0f} s of "
            "this recording. Export it in parts, with --start and --stop."
        )
    holding_mv, tags = _voltage_and_tags(recording, start, stop)
    with whole_file(path) as scratch, scratch.open("wb") as file:
        file.write(_header(recording, count, holding_mv, len(tags)))
        for _, pa in recording.pieces(start, stop):
            file.write(pa.astype("<f4", copy=False).data)
        file.write(bytes(-file.tell() % BLOCK) + _padded(tags.tobytes()))


def _voltage_and_tags(recording: Recording, start: int, stop: int) -> tuple[float | None, np.ndarray]:
    holding_mv = None
    inside: list[VoltageChange | Gap] = []
    # No tag tells of a ramp, so the voltage is unknown during one.
    levels = [
        VoltageChange(at, None if slope or math.isnan(mv) else mv) for at, mv, slope in recording.voltage_stretches()
    ]
    gaps = [mark for mark in recording.marks if isinstance(mark, Gap)]
    for mark in sorted([*levels, *gaps], key=attrgetter("sample")):
        if isinstance(mark, VoltageChange) and mark.sample <= start:
            holding_mv = mark.mv
        elif isinstance(mark, VoltageChange | Gap) and start < mark.sample < stop:
            inside.append(mark)
    if holding_mv == 0:  # in the header, 0 stands for unknown
        inside.insert(0, VoltageChange(start, 0.0))
    rows = [(mark.sample - start, tag_text(mark).ljust(56).encode(), _COMMENT_TAG, 0) for mark in inside]
    return holding_mv, np.array(rows, TAG)


def _interval_us(rate_hz: float) -> float:
    """Rounded down, since pyabf cuts the rate that it works out to a whole number."""
    interval = np.float32(1e6 / rate_hz)
    return float(interval if 1e6 / float(interval) >= rate_hz else np.nextafter(interval, np.float32(0)))


def _header(recording: Recording, samples: int, holding_mv: float | None, tags: int) -> bytes:
    filter_hz = recording.source.filter_hz
    protocol = pack_section(
        "Protocol",
        BLOCK,
        nOperationMode=GAP_FREE,
        fADCSequenceInterval=_interval_us(recording.rate_hz),
        uFileCompressionRatio=1,
        fSecondsPerRun=samples / recording.rate_hz,
        lNumSamplesPerEpisode=min(samples, 8192),
        lEpisodesPerRun=1,
        lRunsPerTrial=1,
        lNumberOfTrials=1,
        fADCRange=10.0,
        fDACRange=10.0,
        lADCResolution=32768,
        lDACResolution=32768,
    )
    adc = pack_section(
        "ADC",
        128,
        nTelegraphEnable=int(filter_hz is not None),
        fTelegraphAdditGain=1.0,
        fTelegraphFilter=filter_hz or 0.0,
        fADCProgrammableGain=1.0,
        fADCDisplayAmplification=1.0,
        fInstrumentScaleFactor=0.001,
        fSignalGain=1.0,
        lADCChannelNameIndex=2,
        lADCUnitsIndex=3,
    )
    dac = pack_section(
        "DAC",
        256,
        fDACScaleFactor=20.0,
        fDACHoldingLevel=holding_mv or 0.0,
        fDACCalibrationFactor=1.0,
        lDACChannelNameIndex=4,
        lDACChannelUnitsIndex=5,
    )
    words = [word.encode() + b"\0" for word in _STRINGS]
    strings = struct.pack("<4s4I24x", b"SSCH", 1, len(words), max(map(len, words)) - 1, sum(map(len, words)))
    strings += b"".join(words)

    head = bytearray(BLOCK)
    # Signature, version 2.0.0.0, size of this block; no sweeps and no date; an ABF file of floats; the creator's name.
    struct.pack_into("<4s4BI16x2H28xI", head, 0, b"ABF2", 0, 0, 0, 2, BLOCK, 1, 1, 1)
    sections = {
        "Protocol": (len(protocol), 1, len(protocol)),
        "ADC": (len(adc), 1, len(adc)),
        "DAC": (len(dac), 1, len(dac)),
        "Strings": (len(strings), len(words), len(strings)),
        "Data": (4, samples, 4 * samples),
        "Tag": (TAG.itemsize, tags, TAG.itemsize * tags),
    }
    block = 1
    for name, (size, entries, length) in sections.items():
        if entries:
            SECTION.pack_into(head, SECTION_PLACES[name], block, size, entries)
        block += -(-length // BLOCK)
    return b"".join(map(_padded, (bytes(head), protocol, adc, dac, strings)))


def _padded(content: bytes) -> bytes:
    return content + bytes(-len(content) % BLOCK)
