"""Bare binary samples, which the user describes."""

from pathlib import Path

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Channel, Contents, given_rate, sample_type
from poreloop.recordings.flat import FlatFile
from poreloop.recordings.recording import ReadOptions

_TYPE_BY_SUFFIX = {".f32": "float32", ".f64": "float64", ".i16": "int16", ".u16": "uint16", ".i32": "int32"}
_LIKELY_TYPES = ("float32", "float64", ">f4", ">f8", "int16", ">i2", "uint16", "int32")
_ROW_BYTES = 16  # a whole number of samples of any type
_PROBES, _PROBE_ROWS = 8, 1024
_LEAST_ROWS = 48  # fewer say too little about a pattern


def read_contents(path: Path, options: ReadOptions) -> Contents:
    rows = _probe(path)
    stated = options.dtype or _TYPE_BY_SUFFIX.get(path.suffix.lower())
    if stated is None:
        missing = "--dtype" if options.rate_hz else "--rate and --dtype"
        chimera = " A Chimera log needs its .mat or .json file beside it." if path.suffix.lower() == ".log" else ""
        raise PoreloopError(f"{path} does not describe itself: give {missing}.{_advice(rows)}{chimera}")
    file = FlatFile(path, sample_type(stated))
    if objection := _objection(rows, file.dtype):
        advice = _advice(rows) or " Check --dtype, and that the file has one channel and no header."
        raise PoreloopError(f"{path} does not hold {stated} samples: {objection}.{advice}")
    notes: list[str] = []
    channel = Channel("0", "", given_rate(path, options), file.count(notes), file.dtype.name, file)
    return Contents(path, "raw binary", [channel], notes=notes)


def _probe(path: Path) -> np.ndarray:
    """Rows of bytes from all over the file, without those that are all zero."""
    file = FlatFile(path, "uint8")
    count = file.count([]) // _ROW_BYTES
    starts = range(0, max(count, 1), max(count // _PROBES, _PROBE_ROWS))
    pieces = [file(start * _ROW_BYTES, min(start + _PROBE_ROWS, count) * _ROW_BYTES) for start in starts]
    rows = np.concatenate(pieces).reshape(-1, _ROW_BYTES)
    return rows[rows.any(axis=1)]


def _advice(rows: np.ndarray) -> str:
    if len(rows) >= _LEAST_ROWS:
        for name in _LIKELY_TYPES:
            if _objection(rows, np.dtype(name)) is None:
                return f" Its bytes would fit --dtype {name}."
    return ""


def _objection(rows: np.ndarray, dtype: np.dtype) -> str | None:
    """Why these bytes cannot be a signal of that type."""
    if dtype.kind == "f" and len(rows) and not _are_measurements(rows.view(dtype)):
        return "read so, its values are absurdly large or small, or NaN"
    if len(rows) < _LEAST_ROWS:
        return None
    # Each byte of a sample has its own statistics, so they repeat along the file with the sample's size.
    size = dtype.itemsize
    high, low = _histograms(rows >> 4), _histograms(rows & 15)
    if _alternates(rows.view(dtype)) if dtype.kind == "f" else _difference(high, size) > 0.6:
        return "read so, neighbouring values are not of one signal"
    if size > 1 and high.max() > 0.25 and max(_difference(high, size // 2), _difference(low, size // 2)) < 0.2:
        return "its samples are shorter than that"
    if dtype.kind != "f" and size > 1:
        if size > 2 and _are_measurements(rows.view(f"{dtype.byteorder}f{size}")):
            return "they are floating-point numbers"
        other_sign = np.dtype(f"{dtype.byteorder}{'u' if dtype.kind == 'i' else 'i'}{size}")
        if _steps(rows, dtype).max() > 0.9 and _steps(rows, other_sign).max() < 0.3:
            return "read so, the signal wraps round, so the sign is wrong"
        if _steps(rows, dtype).mean() > max(1 / 16, 4 * _steps(rows, dtype.newbyteorder()).mean()):
            return "their byte order is the other one"
    return None


def _are_measurements(values: np.ndarray) -> bool:
    """NaNs that a program wrote all have the same bits, and are reported where they lie. Chance ones differ."""
    with np.errstate(invalid="ignore"):
        sizes = np.abs(values[values != 0])
        huge, tiny = np.isfinite(sizes) & (sizes > 1e13), sizes < 1e-22
    nans = sizes[np.isnan(sizes)].view(f"u{sizes.itemsize}")
    return len(sizes) == 0 or bool(huge.mean() < 0.005 and tiny.mean() < 0.2 and (nans == nans[:1]).all())


def _alternates(values: np.ndarray) -> bool:
    """Whether values a few places apart are much closer than neighbours are, as in interleaved channels."""
    values = values[np.isfinite(values)].clip(-1e13, 1e13).astype(np.float64)
    apart = [np.abs(values[lag:] - values[:-lag]).sum() for lag in range(1, 6)]
    return bool(apart[0] > 3 * min(apart))


def _histograms(nibbles: np.ndarray) -> np.ndarray:
    return np.array([np.bincount(column, minlength=16) for column in nibbles.T]) / len(nibbles)


def _difference(histograms: np.ndarray, lag: int) -> float:
    """From 0, when bytes that far apart are alike, to 1."""
    return float(np.abs(histograms[lag:] - histograms[:-lag]).sum(axis=1).max() / 2)


def _steps(rows: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """From one sample to the next, as shares of the type's range."""
    return np.abs(np.diff(rows.view(dtype).ravel().astype(np.float64))) / 256.0**dtype.itemsize
