"""Which reader a file gets. To add a format, write a module with `read_contents(path, options)`, and list it here."""

import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path

from poreloop import plugins
from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Contents
from poreloop.recordings.flat import find_beside
from poreloop.recordings.recording import ReadOptions

Reader = Callable[[Path, ReadOptions], Contents]

# Modules of this package, imported on use so that no format pays for another's library.
_READER_BY_SIGNATURE = {
    rb"ABF[ 2]": "abf.reader",
    rb"\x93NUMPY": "npy",
    rb"TDSm": "tdms",
    rb"DAT[12]\0": "heka",
    rb"VER=(?=.{0,2048}\nADCMAX=)": "strathclyde",
    rb"\s*\{.*<END HEADER>": "chimera",
}
_HDF5 = b"\x89HDF"  # a container for many formats, so an installed reader has the first try
_READER_BY_SUFFIX = {".abf": "abf.reader", ".edh": "elements", ".npy": "npy", ".tdms": "tdms", ".fast5": "fast5"}
_READER_BY_SUFFIX |= dict.fromkeys((".edr", ".wcp"), "strathclyde")
_READER_BY_SUFFIX |= dict.fromkeys((".csv", ".tsv", ".txt", ".atf", ".asc", ".lvm"), "text.reader")

_SINGLE_READS = "which holds single reads with no open pore between them; record a bulk FAST5 file instead"
_EXPORT = "which poreloop does not read; export it as ABF or text"
_NO_RECORDING = "which poreloop does not read as a recording"
_UNPACK = "which poreloop does not read; unpack it first"
_REFUSED_BY_SIGNATURE = {
    rb"\x8bPOD\r\n": f"a POD5 file, {_SINGLE_READS}",
    rb"BLOW5\x01|#slow5_version": f"a SLOW5 file, {_SINGLE_READS}",
    rb"AxGr|axgx": f"an AxoGraph file, {_EXPORT}",
    rb"CLPX|FTCX": f"a file of pCLAMP 5 or earlier, {_EXPORT}",
    rb"DATA\0": f"a HEKA Pulse file, {_EXPORT}",
    rb"(?:Tree|eerT)[\0-\x09]{4}": "an index of a HEKA recording; give its .dat file",
    rb"..\(C\) CED|CEDFILE": f"a Spike2 or Signal file, {_EXPORT}",
    rb"QUB_\(;-\)": f"a QuB file, {_EXPORT}",
    rb"\x02\x27\x91\xc6|\x81\x1a\xb1\xf3": f"an Intan file, {_EXPORT}",
    rb"0 {7}.{160}\d\d\.\d\d\.\d{4}\.\d\d\.\d\d": f"an EDF file, {_EXPORT}",
    rb"RIFF....WAVE": f"a WAV file, {_EXPORT}",
    rb"TDSh": "the index of a TDMS file; give the .tdms file itself",
    rb"MATLAB": f"a MATLAB file, {_NO_RECORDING}",
    rb"PK\x03\x04": f"a zip archive (.xlsx, .npz), {_NO_RECORDING}",
    rb"\xd0\xcf\x11\xe0": "an Excel or other Office file; save it as CSV",
    rb"PAR1|ARROW1": f"a Parquet or Arrow table, {_NO_RECORDING}",
    rb"SQLite format": f"an SQLite database, {_NO_RECORDING}",
    rb"\x80[\x04\x05]\x95....\0{4}": f"a Python pickle, {_NO_RECORDING}",
    rb"%PDF|\x89PNG|\xff\xd8\xff[\xe0\xe1]..[JE]|II\*\0\x08\0\0\0": f"a picture or PDF, {_NO_RECORDING}",
    rb"\x1f\x8b\x08[\0\x08]": f"compressed with gzip, {_UNPACK}",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!": f"a compressed archive, {_UNPACK}",
}
_REFUSED_BY_SUFFIX = dict.fromkeys((".ibw", ".pxp"), f"an Igor Pro file, {_EXPORT}")
_REFUSED_BY_SUFFIX |= {".pod5": f"a POD5 file, {_SINGLE_READS}", ".smrx": f"a Spike2 file, {_EXPORT}"}

_HEAD_BYTES = 1 << 14
_TEXT_BYTES = bytes(range(32, 127)) + b"\t\r\n"
_NATIVE_PARTS = {"manifest.json", "signal.bin", "journal.jsonl"}


def read_file(path: Path, options: ReadOptions) -> Contents:
    """A file's own first bytes count most, then the files beside it, then an installed reader, and last its name."""
    if not path.exists():
        raise PoreloopError(f"{path} does not exist.")
    if path.name in _NATIVE_PARTS and path.with_name("manifest.json").is_file():
        path = path.parent
    if path.is_dir():
        return _own("native.folder")(path, options)
    if not path.is_file():
        raise PoreloopError(f"{path} is not a file on a disk.")
    suffix = path.suffix.lower()
    if suffix in (".mat", ".json") and (log := find_beside(path, ".log")):
        return _own("chimera")(log, options)
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if reader := _matching(_READER_BY_SIGNATURE, head) or _reader_by_companion(path):
        return _own(reader)(path, options)
    if not head:
        raise PoreloopError(f"{path} is empty.")
    if contents := _read_by_plugin(path, options):
        return contents
    if what := _matching(_REFUSED_BY_SIGNATURE, head) or _REFUSED_BY_SUFFIX.get(suffix):
        raise PoreloopError(f"{path} is {what}.")
    reader = "fast5" if head.startswith(_HDF5) else _READER_BY_SUFFIX.get(suffix)
    return _own(reader or ("text.reader" if _is_text(head) else "raw"))(path, options)


def is_run(folder: Path) -> bool:
    return any((folder / name).exists() for name in _NATIVE_PARTS)


def _own(module: str) -> Reader:
    return import_module(f"poreloop.recordings.{module}").read_contents


def _matching(table: dict[bytes, str], head: bytes) -> str | None:
    return next((value for signature, value in table.items() if re.match(signature, head, re.DOTALL)), None)


def _reader_by_companion(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if suffix == ".log" and (find_beside(path, ".mat") or find_beside(path, ".json")):
        return "chimera"
    if suffix == ".dat" and path.with_name(f"{path.stem.rpartition('_')[0]}.edh").is_file():
        return "elements"
    return None


def _is_text(head: bytes) -> bool:
    if head[:2] in (b"\xff\xfe", b"\xfe\xff"):  # UTF-16, or a sample that looks like its mark
        head = head[2:].replace(b"\0", b"")
    return len(head.translate(None, _TEXT_BYTES)) < len(head) / 50 and (b"\n" in head or b"\r" in head)


@cache
def _plugin_names() -> dict[str, str]:
    return {f".{name.lower().lstrip('.')}": name for name in plugins.installed("readers")}


def _read_by_plugin(path: Path, options: ReadOptions) -> Contents | None:
    """An installed reader is named for its suffix, and so is loaded only for such files. It may decline one."""
    if (name := _plugin_names().get(path.suffix.lower())) is None:
        return None
    reader = plugins.load(name, "readers")
    try:
        contents = reader(path, options)
    except PoreloopError:
        raise
    except Exception as error:
        raise PoreloopError(f"The reader {name!r} failed on {path}: {plugins.explain(error)}") from None
    if contents is not None and not (isinstance(contents, Contents) and contents.channels):
        raise PoreloopError(f"The reader {name!r} must give a Contents with one channel or more, or else None.")
    return contents
