"""Chimera amplifiers: a .log of bare samples, with its settings in a .mat (VC100) or a .json (VC400)."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Channel, Contents, sample_type
from poreloop.recordings.flat import FlatFile, find_beside
from poreloop.recordings.recording import ReadOptions
from poreloop.recordings.text.decoding import read_text
from poreloop.records import Scaling

MAX_SETTINGS_BYTES = 1 << 20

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
    if settings := find_beside(path, ".mat"):
        return _vc100(path, settings)
    return _vc400(path, find_beside(path, ".json") or path.with_suffix(".json"))


def _vc100(path: Path, settings: Path) -> Contents:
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
    words = FlatFile(path, "<u2")
    notes: list[str] = []
    scaling = Scaling((offset_a * 1e12, step_pa), (-32768.0, 32768.0 - spare))
    channel = Channel("current", "pA", rate_hz, words.count(notes), "int16", _Vc100Codes(words, 65536 - spare), scaling)
    return Contents(path, "Chimera VC100", [channel], notes=notes, companions=[settings])


def _vc400(path: Path, settings: Path) -> Contents:
    text = read_text(settings, MAX_SETTINGS_BYTES)
    try:
        described = msgspec.json.decode(text, type=_Vc400)
        stored = described.samples
        dtype = sample_type(stored.data_type).newbyteorder(stored.bit_order)
    except (ValueError, RecursionError) as error:
        raise PoreloopError(f"{settings} is not the settings file of a Chimera VC400: {error}") from None
    file = FlatFile(path, dtype, stored.header_bytes)
    notes: list[str] = []
    rails = None if dtype.kind == "f" else (float(np.iinfo(dtype.name).min), float(np.iinfo(dtype.name).max))
    scaling = Scaling((stored.offset, stored.scale), rails)
    filter_hz = described.amplifier.bandwidth
    channel = Channel(
        "current", stored.unit, stored.sampling_rate, file.count(notes), dtype.name, file, scaling, filter_hz
    )
    return Contents(path, "Chimera VC400", [channel], notes=notes, companions=[settings])
