"""Where the fields that poreloop reads or writes lie in an Axon Binary File, under Axon's names for them.

The tests compare them with neo's tables. neo itself is not used, since importing it takes longer than
finding the events of a small file does.
"""

import struct
from typing import Any

import numpy as np

BLOCK = 512  # bytes; sections start at whole blocks
GAP_FREE, EPISODIC = 3, 5


def _record(size: int, **fields: tuple[int, str]) -> np.dtype:
    """From each field's offset and type."""
    offsets, formats = zip(*fields.values(), strict=True)
    return np.dtype({"names": [*fields], "offsets": offsets, "formats": formats, "itemsize": size}).newbyteorder("<")


def unpack(layout: np.dtype, content: bytes, offset: int = 0) -> dict[str, Any]:
    """The fields of one record, as plain numbers, bytes and lists."""
    (record,) = np.frombuffer(content, layout, 1, offset)
    return {name: record[name].tolist() for name in layout.names or ()}


def pack(layout: np.dtype, **values: Any) -> bytes:
    """One record, with zeros in the fields that are not given."""
    record = np.zeros(1, layout)
    for name, value in values.items():
        record[name] = value
    return record.tobytes()


TAG = np.dtype([("time", "<u4"), ("comment", "S56"), ("kind", "<i2"), ("number", "<i2")])
SYNCH = np.dtype([("time", "<u4"), ("values", "<u4")])

OLD_V1_BYTES = 2048  # before version 1.6, samples begin here
V1 = _record(
    6144,
    fFileVersionNumber=(4, "f4"),
    nOperationMode=(8, "i2"),
    lActualAcqLength=(10, "i4"),
    nNumPointsIgnored=(14, "i2"),
    lFileStartDate=(20, "i4"),
    lFileStartTime=(24, "i4"),
    lDataSectionPtr=(40, "i4"),
    lTagSectionPtr=(44, "i4"),
    lNumTagEntries=(48, "i4"),
    lSynchArrayPtr=(92, "i4"),
    lSynchArraySize=(96, "i4"),
    nDataFormat=(100, "i2"),
    nADCNumChannels=(120, "i2"),
    fADCSampleInterval=(122, "f4"),
    fADCSecondSampleInterval=(126, "f4"),
    fSynchTimeUnit=(130, "f4"),
    lNumSamplesPerEpisode=(138, "i4"),
    fEpisodeStartToStart=(178, "f4"),
    fADCRange=(244, "f4"),
    lADCResolution=(252, "i4"),
    nADCSamplingSeq=(410, "16i2"),
    sADCChannelName=(442, "16S10"),
    sADCUnits=(602, "16S8"),
    fADCProgrammableGain=(730, "16f4"),
    fInstrumentScaleFactor=(922, "16f4"),
    fInstrumentOffset=(986, "16f4"),
    fSignalGain=(1050, "16f4"),
    fSignalOffset=(1114, "16f4"),
    sDACChannelName=(1306, "4S10"),
    sDACChannelUnits=(1346, "4S8"),
    fDACHoldingLevel=(1394, "4f4"),
    nActiveDACChannel=(1440, "i2"),
    lEpochPulsePeriod=(2136, "(2,10)i4"),
    lEpochPulseWidth=(2216, "(2,10)i4"),
    nWaveformEnable=(2296, "2i2"),
    nWaveformSource=(2300, "2i2"),
    nInterEpisodeLevel=(2304, "2i2"),
    nEpochType=(2308, "(2,10)i2"),
    fEpochInitLevel=(2348, "(2,10)f4"),
    fEpochLevelInc=(2428, "(2,10)f4"),
    lEpochInitDuration=(2508, "(2,10)i4"),
    lEpochDurationInc=(2588, "(2,10)i4"),
    nULEnable=(3360, "4i2"),
    nTelegraphEnable=(4512, "16i2"),
    fTelegraphAdditGain=(4576, "16f4"),
    fTelegraphFilter=(4640, "16f4"),
    sProtocolPath=(4898, "S384"),
)
OLD_V1 = _record(  # the one telegraph and the one waveform that there were before version 1.6
    OLD_V1_BYTES,
    nAutosampleEnable=(262, "i2"),
    nAutosampleADCNum=(264, "i2"),
    fAutosampleAdditGain=(268, "f4"),
    fAutosampleFilter=(272, "f4"),
    nWaveformSource=(1438, "i2"),
    nInterEpisodeLevel=(1442, "i2"),
    nEpochType=(1444, "10i2"),
    fEpochInitLevel=(1464, "10f4"),
    fEpochLevelInc=(1504, "10f4"),
    lEpochInitDuration=(1544, "10i2"),
    lEpochDurationInc=(1564, "10i2"),
    nListEnable=(1966, "i2"),
)

V2 = _record(
    BLOCK,
    fFileSignature=(0, "S4"),
    fFileVersionNumber=(4, "4i1"),  # the major version comes last
    uFileInfoSize=(8, "u4"),
    uFileStartDate=(16, "u4"),
    uFileStartTimeMS=(20, "u4"),
    nFileType=(28, "u2"),
    nDataFormat=(30, "u2"),
    uCreatorNameIndex=(60, "u4"),
    uProtocolPathIndex=(72, "u4"),
)
SECTION = struct.Struct("<IIq")  # first block, bytes an entry, entries
SECTION_PLACES = {
    "Protocol": 76,
    "ADC": 92,
    "DAC": 108,
    "EpochPerDAC": 156,
    "UserList": 172,
    "Strings": 220,
    "Data": 236,
    "Tag": 252,
    "SynchArray": 316,
}
PROTOCOL = _record(
    BLOCK,
    nOperationMode=(0, "i2"),
    fADCSequenceInterval=(2, "f4"),
    bEnableFileCompression=(6, "i1"),
    uFileCompressionRatio=(10, "u4"),
    fSynchTimeUnit=(14, "f4"),
    fSecondsPerRun=(18, "f4"),
    lNumSamplesPerEpisode=(22, "i4"),
    lEpisodesPerRun=(30, "i4"),
    lRunsPerTrial=(34, "i4"),
    lNumberOfTrials=(38, "i4"),
    fEpisodeStartToStart=(62, "f4"),
    fADCRange=(110, "f4"),
    fDACRange=(114, "f4"),
    lADCResolution=(118, "i4"),
    lDACResolution=(122, "i4"),
    nAlternateDACOutputState=(182, "i2"),
)
ADC = _record(
    128,
    nTelegraphEnable=(2, "i2"),
    fTelegraphAdditGain=(6, "f4"),
    fTelegraphFilter=(10, "f4"),
    fADCProgrammableGain=(28, "f4"),
    fADCDisplayAmplification=(32, "f4"),
    fInstrumentScaleFactor=(40, "f4"),
    fInstrumentOffset=(44, "f4"),
    fSignalGain=(48, "f4"),
    fSignalOffset=(52, "f4"),
    fPostProcessLowpassFilter=(66, "f4"),
    nPostProcessLowpassFilterType=(70, "i1"),
    lADCChannelNameIndex=(74, "i4"),
    lADCUnitsIndex=(78, "i4"),
)
DAC = _record(
    256,
    nDACNum=(0, "i2"),
    fDACScaleFactor=(8, "f4"),
    fDACHoldingLevel=(12, "f4"),
    fDACCalibrationFactor=(16, "f4"),
    lDACChannelNameIndex=(24, "i4"),
    lDACChannelUnitsIndex=(28, "i4"),
    nWaveformEnable=(40, "i2"),
    nWaveformSource=(42, "i2"),
    nInterEpisodeLevel=(44, "i2"),
)
EPOCH = _record(
    48,
    nEpochNum=(0, "i2"),
    nDACNum=(2, "i2"),
    nEpochType=(4, "i2"),
    fEpochInitLevel=(6, "f4"),
    fEpochLevelInc=(10, "f4"),
    lEpochInitDuration=(14, "i4"),
    lEpochDurationInc=(18, "i4"),
    lEpochPulsePeriod=(22, "i4"),
    lEpochPulseWidth=(26, "i4"),
)
