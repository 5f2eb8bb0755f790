"""The model file: one `.npz` of numeric arrays and a JSON header. Nothing in it is ever run.

`numpy.load` opens it without pickle. The member `header` is UTF-8 JSON, as bytes. Sizes are checked before anything is
unpacked. A model is tried once as it loads, so that a damaged one fails before a run.

Keys
----
version
    The version of the format. Later releases open every earlier one, and a newer one is refused.
kind
    `classifier`, or another for a protein model.
model
    A classifier's `method`, `classes`, `conditions` (`rate_hz`, `filter_hz` and `bias_mv`, each null if unknown),
    `confusion` from cross-validation, and the method's `state`.
"""

import io
import math
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any

import msgspec
import numpy as np
from numpy.lib import format as npy

from poreloop.errors import PoreloopError
from poreloop.files import whole_file

VERSION = 1
MAX_BYTES = 512 << 20
"""A model file, and its arrays once unpacked."""
MAX_HEADER_BYTES = 4 << 20
"""The header of a model file."""
MAX_ARRAYS = 1000
"""Arrays in a model file."""

_HEADER = "header"
# What zipfile, numpy and msgspec raise between them for damaged bytes.
_DAMAGE = (
    ValueError,
    TypeError,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TokenError,
    zipfile.BadZipFile,
    zlib.error,
    msgspec.DecodeError,
)


class _Envelope(msgspec.Struct):
    version: int
    kind: str
    model: dict[str, Any]


def write_archive(path: Path | str, kind: str, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Write a model, whole or not at all. The same model always gives the same bytes, and so the same hash."""
    text = msgspec.json.encode(_Envelope(VERSION, kind, dict(header)), enc_hook=lambda value: value.tolist())
    members = {name: np.asarray(array) for name, array in arrays.items()}
    if _HEADER in members or any(array.dtype.kind not in "biuf" for array in members.values()):
        raise TypeError(f"A model's arrays are numeric, and none is called {_HEADER!r}.")
    members[_HEADER] = np.frombuffer(text, np.uint8)
    with whole_file(Path(path)) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in members.items():
            packed = io.BytesIO()
            npy.write_array(packed, array, version=(1, 0), allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), packed.getbuffer(), zipfile.ZIP_DEFLATED, 1)
        _check_limits(path, archive.infolist())


def read_archive(path: Path | str, kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and arrays of a model of this kind."""
    path = Path(path)
    if not path.is_file():
        raise PoreloopError(f"There is no model file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise PoreloopError(f"{path} is too large for a model: the limit is {MAX_BYTES >> 20} MB.")
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _unpack(path, archive, kind)
        except PoreloopError:
            raise
        except _DAMAGE as error:
            raise PoreloopError(f"{path} is not a poreloop model, or is damaged ({error}).") from error


def _unpack(path: Path, archive: zipfile.ZipFile, kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    _check_limits(path, archive.infolist())
    members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
    if _HEADER not in members:
        raise ValueError("it has no header")
    envelope = msgspec.json.decode(_read_array(archive, members.pop(_HEADER)).tobytes(), type=_Envelope)
    if envelope.version > VERSION:
        raise PoreloopError(
            f"{path} has model format {envelope.version}; this poreloop reads up to {VERSION}: upgrade poreloop."
        )
    if envelope.kind != kind:
        raise PoreloopError(f"{path} is a {envelope.kind!r} model, but a {kind!r} model is needed here.")
    return envelope.model, {name: _read_array(archive, member) for name, member in members.items()}


def _check_limits(path: Path | str, members: list[zipfile.ZipInfo]) -> None:
    if len(members) > MAX_ARRAYS or sum(member.file_size for member in members) > MAX_BYTES:
        raise PoreloopError(f"{path} is too large for a model: the limit is {MAX_ARRAYS} arrays, {MAX_BYTES >> 20} MB.")
    if any(member.file_size > MAX_HEADER_BYTES for member in members if member.filename.startswith(_HEADER)):
        raise PoreloopError(f"{path} has too large a header for a model: the limit is {MAX_HEADER_BYTES >> 20} MB.")


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    """`numpy.load` would allocate whatever shape an array claims, so the claim is checked against the bytes first."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others unpack without a bound
        raise ValueError(f"{member.filename!r} is packed in an unknown way")
    with archive.open(member) as file:
        npy.read_magic(file)
        shape, _, dtype = npy.read_array_header_1_0(file)
        if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != member.file_size - file.tell():
            raise ValueError(f"{member.filename!r} is not the array of numbers that it claims to be")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
