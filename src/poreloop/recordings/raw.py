"""Bare binary samples, which the user describes. A description that the bytes do not fit is refused."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Channel, Contents, given_rate, sample_type
from poreloop.recordings.flat import FlatFile
from poreloop.recordings.recording import ReadOptions

_TYPE_BY_SUFFIX = {".f32": "float32", ".f64": "float64", ".i16": "int16", ".u16": "uint16", ".i32": "int32"}
_LIKELY_TYPES = ("float32", "float64", ">f4", ">f8", "int16", ">i2", "uint16", "int32")
_ROW_BYTES = 16  # a whole number of samples of any type
_PROBES, _PROBE_ROWS = 8, 256
_LEAST_ROWS = 48  # fewer say too little about a pattern
_MOST_SOUGHT = 17  # interleaved channels: 16 pores and their voltage
_ROUGH = 1 / 16  # a mean step, as a share of the type's range, that no signal has
_TEXT = re.compile(rb"[ -~\t\r\n]{24,}")


@dataclass(frozen=True)
class _Layout:
    path: Path
    dtype: str
    header_bytes: int
    channels: int

    def column(self, number: int) -> FlatFile:
        return FlatFile(self.path, sample_type(self.dtype), self.header_bytes, self.channels, number)

    def probe(self, number: int = 0) -> np.ndarray:
        """A channel's bytes from all over the file, in rows, without those that are all zero."""
        file = self.column(number)
        width = _ROW_BYTES // file.dtype.itemsize
        count = file.count([]) // width
        starts = range(0, max(count, 1), max(count // _PROBES, _PROBE_ROWS))
        pieces = [file(start * width, min(start + _PROBE_ROWS, count) * width) for start in starts]
        rows = np.concatenate(pieces).astype(file.dtype).view(np.uint8).reshape(-1, _ROW_BYTES)
        return rows[rows.any(axis=1)]


def read_contents(path: Path, options: ReadOptions) -> Contents:
    """Raw binary (`.f32`, `.f64`, `.i16`, `.u16`, `.i32`)

    Give `--rate`. A file of any other name also needs `--dtype`, such as `int16`, or `>i2` if it is big-endian.

    The bytes are checked against your description. A wrong type, a header and interleaved channels are refused, with
    the options that would fit. The check needs about 1 kB of samples. It cannot tell `int16` from `uint16` unless the
    signal wraps round. Nor can it see interleaved channels at one level, or a binary header before whole numbers.
    """
    stated = options.dtype or _TYPE_BY_SUFFIX.get(path.suffix.lower())
    layout = _Layout(path, stated or "uint8", options.header_bytes or 0, options.interleaved or 1)
    if layout.header_bytes >= path.stat().st_size:
        raise PoreloopError(f"{path} has no samples after a header of {layout.header_bytes:,} bytes.")
    if options.header_bytes is None and (header := _header_seen(layout)):
        raise PoreloopError(
            f"{path} is in no format that poreloop knows, and {header}. If bare samples follow a header, "
            "give its length as --header-bytes."
        )
    if stated is None:
        missing = "--dtype" if options.rate_hz else "--rate and --dtype"
        chimera = " A Chimera log needs its .mat or .json file beside it." if path.suffix.lower() == ".log" else ""
        raise PoreloopError(f"{path} does not describe itself: give {missing}.{_advice(layout)}{chimera}")
    contents = Contents(path, "raw binary", [])
    dtype, chosen = sample_type(stated), str(options.channel)
    rows = layout.probe(int(chosen) if chosen.isdecimal() and int(chosen) < layout.channels else 0)
    objection = _objection(rows, dtype)
    if options.interleaved != 1 and (count := _channels_seen(rows, dtype)) > 1:
        objection = objection or f"read so, neighbouring values are not of one signal, as if {count} took turns"
    if objection:
        advice = _advice(layout) or " Check --dtype, --header-bytes, and --interleaved for several channels."
        raise PoreloopError(f"{path} does not hold {stated} samples: {objection}.{advice}")
    if dtype.kind != "f" and len(rows) >= _LEAST_ROWS and _steps(rows, dtype).mean() > 4 * _ROUGH:
        contents.notes.append(f"{path.name}: its values fill their whole range at random, as compressed bytes do.")
    rate_hz, samples = given_rate(path, options), contents.count(layout.column(0))
    contents.channels = [
        Channel(str(number), "", rate_hz, samples, dtype.name, layout.column(number))
        for number in range(layout.channels)
    ]
    return contents


def _header_seen(layout: _Layout) -> str | None:
    """What shows that the file does not begin with samples."""
    with layout.path.open("rb") as file:
        head = file.read(4096)
    text = _TEXT.match(head)
    if text and text.end() < len(head) and re.search(rb"[A-Za-z]{4}", text[0]) and len(set(text[0][1::2])) > 4:
        return f"begins with text ({text[0][:40].decode()!r})"
    dtype = sample_type(layout.dtype)
    if dtype.kind == "f" and len(head) == 4096:
        with np.errstate(invalid="ignore"):
            sizes = np.abs(np.frombuffer(head, dtype))
            absurd = np.isfinite(sizes) & ((sizes > 1e13) | ((sizes > 0) & (sizes < 1e-30)))
        if absurd.any() and not absurd[len(absurd) // 2 :].any():
            return f"its first {(np.flatnonzero(absurd)[-1] + 1) * dtype.itemsize} bytes or more are no samples"
    return None


def _advice(stated: _Layout) -> str:
    """A description under which each channel looks like a signal, if there is one."""
    for name in _LIKELY_TYPES:
        dtype, single = np.dtype(name), replace(stated, dtype=name, channels=1)
        rows = single.probe()
        if len(rows) < _LEAST_ROWS:
            break
        layout = replace(single, channels=_channels_seen(rows, dtype))
        if all(_is_signal(layout.probe(number), dtype, layout.channels == 1) for number in range(layout.channels)):
            several = f" --interleaved {layout.channels}, as channels that take turns" if layout.channels > 1 else ""
            return f" Its bytes would fit --dtype {name}{several}."
    return ""


def _is_signal(rows: np.ndarray, dtype: np.dtype, alone: bool) -> bool:
    if not len(rows) or _objection(rows, dtype):
        return False
    if dtype.kind == "f":
        return True
    only_sign = not alone and np.abs(rows.view(dtype).astype(int)).max() <= 1  # the upper half of a wider number
    return not only_sign and _steps(rows, dtype).mean() < _ROUGH


def _objection(rows: np.ndarray, dtype: np.dtype) -> str | None:
    """Why these bytes cannot be one signal of that type."""
    if dtype.kind == "f" and len(rows) and not _are_measurements(rows.view(dtype)):
        return "read so, its values are absurdly large or small, or NaN"
    if len(rows) < _LEAST_ROWS:
        return None
    # Each byte of a sample has its own statistics, so they repeat along the file with the sample's size.
    size = dtype.itemsize
    high, low = _histograms(rows >> 4), _histograms(rows & 15)
    if dtype.kind != "f" and _difference(high, size) > 0.6:
        return "read so, neighbouring values are not of one signal"
    if size > 1 and high.max() > 0.25 and max(_difference(high, size // 2), _difference(low, size // 2)) < 0.2:
        return "its samples are shorter than that"
    if dtype.kind != "f" and size > 1:
        if size > 2 and _are_measurements(rows.view(f"{dtype.byteorder}f{size}")):
            return "they are floating-point numbers"
        if size > 2 and _fuses_two(rows, dtype):
            return "each would be made of two interleaved channels"
        other_sign = np.dtype(f"{dtype.byteorder}{'u' if dtype.kind == 'i' else 'i'}{size}")
        if _steps(rows, dtype).max() > 0.9 and _steps(rows, other_sign).max() < 0.3:
            return "read so, the signal wraps round, so the sign is wrong"
        if _steps(rows, dtype).mean() > max(_ROUGH, 4 * _steps(rows, dtype.newbyteorder()).mean()):
            return "their byte order is the other one"
    return None


def _fuses_two(rows: np.ndarray, dtype: np.dtype) -> bool:
    """The upper half of a number changes only when the lower runs over. Here it changes on its own."""
    half = 256.0 ** (dtype.itemsize // 2)
    steps = np.diff(rows.view(dtype).ravel().astype(np.float64))
    lower = np.abs((steps + half / 2) % half - half / 2)
    return bool(0 < lower.mean() < _ROUGH * half and np.mean(np.abs(steps) > half / 2) > 0.05)


def _are_measurements(values: np.ndarray) -> bool:
    """NaNs that a program wrote all have the same bits, and are reported where they lie. Chance ones differ."""
    with np.errstate(invalid="ignore"):
        sizes = np.abs(values[values != 0])
        huge, tiny = np.isfinite(sizes) & (sizes > 1e13), sizes < 1e-22
    nans = sizes[np.isnan(sizes)].view(f"u{sizes.itemsize}")
    return len(sizes) == 0 or bool(huge.mean() < 0.005 and tiny.mean() < 0.2 and (nans == nans[:1]).all())


def _channels_seen(rows: np.ndarray, dtype: np.dtype) -> int:
    """In interleaved channels, values that many places apart are much closer than neighbours are."""
    if len(rows) < _LEAST_ROWS:
        return 1
    values = rows.view(dtype).ravel()
    with np.errstate(invalid="ignore"):
        values = np.nan_to_num(values.astype(np.float64)).clip(-1e13, 1e13)
    apart = np.array([np.abs(values[lag:] - values[:-lag]).mean() for lag in range(1, _MOST_SOUGHT + 1)])
    return int(np.argmax(apart <= 1.25 * apart.min())) + 1 if apart[0] > 2 * apart.min() else 1


def _histograms(nibbles: np.ndarray) -> np.ndarray:
    places = nibbles + np.arange(0, 16 * _ROW_BYTES, 16, dtype=np.uint8)
    return np.bincount(places.ravel(), minlength=16 * _ROW_BYTES).reshape(_ROW_BYTES, 16) / len(nibbles)


def _difference(histograms: np.ndarray, lag: int) -> float:
    """From 0, when bytes that far apart are alike, to 1."""
    return float(np.abs(histograms[lag:] - histograms[:-lag]).sum(axis=1).max() / 2)


def _steps(rows: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """From one sample to the next, as shares of the type's range."""
    return np.abs(np.diff(rows.view(dtype).ravel().astype(np.float64))) / 256.0**dtype.itemsize
