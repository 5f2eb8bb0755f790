"""Chimera amplifiers: a .log of bare samples, with its settings in a .mat (VC100) or a .json (VC400).

The VC400 logs of early 2024 have their JSON in front of the samples.
"""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Channel, Contents, damage_named, sample_type
from poreloop.recordings.flat import FlatFile, find_beside
from poreloop.recordings.recording import ReadOptions
from poreloop.recordings.text.decoding import read_text
from poreloop.records import Scaling

MAX_SETTINGS_BYTES = 1 << 20
"""The settings of a Chimera VC400."""

_END_OF_HEADER = b"<END HEADER>"
_VC400_VOLTS_PER_COUNT = 4 * 2.048 / 65536
_VC100_KEYS = ("ADCSAMPLERATE", "SETUP_ADCBITS", "SETUP_ADCVREF", "SETUP_preADCgain", "SETUP_TIAgain", "SETUP_pAoffset")


class _Samples(msgspec.Struct):
    sampling_rate: float
    scale: float
    offset: float
    unit: str = "pA"
    data_type: str = "int16"
    bit_order: Literal["<", ">"] = "<"
    header_bytes: Annotated[int, msgspec.Meta(ge=0)] = 0
    num_arrays: Literal[1] = 1


class _Amplifier(msgspec.Struct):
    bandwidth: float | None = None


class _Vc400(msgspec.Struct):
    samples: _Samples = msgspec.field(name="nanolyzer_import_settings")
    amplifier: _Amplifier = msgspec.field(name="global", default_factory=_Amplifier)


class _Converter(_Amplifier, kw_only=True):
    f_sampling: float
    filter_gain: float


class _Headstage(msgspec.Struct):
    tia_gain: float
    i_offset: float


class _Vc400Header(msgspec.Struct):
    converter: _Converter = msgspec.field(name="global")
    headstage: _Headstage = msgspec.field(name="channel")


@dataclass
class _Vc100Codes:
    """Reads the converter's bits of each word, as a signed number about the middle of its range."""

    words: FlatFile
    mask: int

    def __call__(self, start: int, stop: int) -> np.ndarray:
        words = self.words(start, stop)
        words &= self.mask
        words ^= 0x8000
        return words.view(np.int16)


def read_contents(path: Path, options: ReadOptions) -> Contents:
    """Chimera VC100 and VC400 (`.log`)

    Keep the log's `.mat` or `.json` beside it, if it has one.

    Tried on three real logs, against published values. The form with its header in front was made from one of them.
    """
    with path.open("rb") as file:
        header, end, _ = file.read(MAX_SETTINGS_BYTES if file.peek(1).lstrip()[:1] == b"{" else 0).partition(
            _END_OF_HEADER
        )
    contents = Contents(path, "Chimera VC400", [])
    if end:
        channel = _vc400(contents, *_settings_in_front(path, header))
    elif settings := find_beside(path, ".mat"):
        contents.format, contents.companions = "Chimera VC100", [settings]
        channel = _vc100(contents, settings)
    else:
        contents.companions = [find_beside(path, ".json") or path.with_suffix(".json")]
        channel = _vc400(contents, *_settings_beside(contents.companions[0]))
    contents.channels = [channel]
    if stamp := re.search(r"(\d{4})(\d\d)(\d\d)_(\d\d)(\d\d)(\d\d)", path.stem):
        contents.metadata = {"started": "{}-{}-{}T{}:{}:{}".format(*stamp.groups())}
    return contents


def _vc100(contents: Contents, settings: Path) -> Channel:
    from scipy.io import loadmat

    try:
        values = loadmat(settings, variable_names=_VC100_KEYS)
        rate_hz, bits, reference_v, gain, ohms, offset_a = (float(values[key].item()) for key in _VC100_KEYS)
        step_pa = 1e12 * reference_v / 32768 / (gain * ohms)
    except KeyError as key:
        raise PoreloopError(f"{settings} is not the settings file of a Chimera VC100: it has no {key}.") from None
    except Exception as error:  # SciPy raises many kinds for a damaged file
        raise PoreloopError(f"{settings} is damaged, or not the settings file of a Chimera VC100: {error}") from None
    if bits not in range(1, 17) or not math.isfinite(step_pa + offset_a) or step_pa == 0:
        raise PoreloopError(f"{settings} is damaged: its converter's bits or gains make no sense.")
    spare = 1 << (16 - int(bits))
    words = FlatFile(contents.path, "<u2")
    scaling = Scaling((offset_a * 1e12, step_pa), (-32768.0, 32768.0 - spare))
    return Channel("current", "pA", rate_hz, contents.count(words), "int16", _Vc100Codes(words, 65536 - spare), scaling)


def _settings_beside(settings: Path) -> tuple[_Samples, _Amplifier]:
    text = read_text(settings, MAX_SETTINGS_BYTES)
    try:
        described = msgspec.json.decode(text, type=_Vc400, strict=False)
        sample_type(described.samples.data_type)
    except (ValueError, RecursionError) as error:
        raise PoreloopError(f"{settings} is not the settings file of a Chimera VC400: {error}") from None
    return described.samples, described.amplifier


def _settings_in_front(path: Path, header: bytes) -> tuple[_Samples, _Amplifier]:
    with damage_named(path, "Chimera VC400"):
        described = msgspec.json.decode(header, type=_Vc400Header)
        converter, headstage = described.converter, described.headstage
        step_pa = 1e12 * _VC400_VOLTS_PER_COUNT / converter.filter_gain / headstage.tia_gain
    offset_pa, skipped = -1e12 * headstage.i_offset, len(header) + len(_END_OF_HEADER)
    return _Samples(converter.f_sampling, step_pa, offset_pa, header_bytes=skipped), converter


def _vc400(contents: Contents, stored: _Samples, amplifier: _Amplifier) -> Channel:
    dtype = sample_type(stored.data_type).newbyteorder(stored.bit_order)
    file = FlatFile(contents.path, dtype, stored.header_bytes)
    rails = None if dtype.kind == "f" else (float(np.iinfo(dtype.name).min), float(np.iinfo(dtype.name).max))
    scaling, samples = Scaling((stored.offset, stored.scale), rails), contents.count(file)
    return Channel(
        "current", stored.unit, stored.sampling_rate, samples, dtype.name, file, scaling, amplifier.bandwidth
    )
