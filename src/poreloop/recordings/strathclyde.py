"""WinEDR and WinWCP, the Strathclyde programs. neo parses their headers."""

import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from neo.rawio import WinEdrRawIO, WinWcpRawIO

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Channel, Contents, damage_named
from poreloop.recordings.flat import FlatFile
from poreloop.recordings.parts import BETWEEN_SWEEPS, join_channels
from poreloop.recordings.recording import ReadOptions
from poreloop.records import Scaling

_HEADER_BYTES = 1024  # of a WCP file and of each record in it, as neo takes them; twice that in an EDR file
_RANGE_AT = 24  # where a record's header has the converter's range for each channel


def read_contents(path: Path, options: ReadOptions) -> Contents:
    """WinEDR and WinWCP (`.edr`, `.wcp`)

    A WinWCP file may have up to 8 channels.

    Tried on one real WinEDR file, against its authors' CSV, and on made WinWCP files, against neo.
    """
    with path.open("rb") as file:
        head = file.read(2 * _HEADER_BYTES)
    in_records = b"\nNBD=" in head
    contents = Contents(path, "WinWCP" if in_records else "WinEDR", [])
    with damage_named(path, contents.format):
        parsed = _parse(path, head, in_records)
        contents.sweeps = parsed.segment_count(0)
        records = [parsed.get_analogsignal_buffer_description(0, sweep, "0") for sweep in range(contents.sweeps)]
        if in_records and len(records) > 1 and records[0]["file_offset"] != 2 * _HEADER_BYTES:
            raise PoreloopError(f"{path} has more than 8 channels, or an old layout. Save it from WinWCP as ABF.")
        for number, row in enumerate(parsed.header["signal_channels"]):
            sweeps = [_sweep(contents, number, row, record) for record in records]
            if in_records:  # neo gives every record the last one's range
                ranges = [_range_v(path, record, number) for record in records]
                for sweep, range_v in zip(sweeps, ranges, strict=True):
                    sweep.scaling = sweep.scaled_by(range_v / ranges[-1])
            contents.channels.append(join_channels(sweeps, [BETWEEN_SWEEPS] * (len(sweeps) - 1), path))
    return contents


def _parse(path: Path, head: bytes, in_records: bool) -> Any:
    """neo fails on a letter outside ASCII, an `=` in a comment and most locales' dates. Then it gets a clean copy."""
    kind = WinWcpRawIO if in_records else WinEdrRawIO
    try:
        (parsed := kind(str(path))).parse_header()
    except ValueError:
        head = head[:_HEADER_BYTES] if in_records else head
        text = re.sub(
            rb"(?m)^RTIME=.*", b"RTIME=01/01/2000 00:00:00\r", head.partition(b"\0")[0].replace(b"\xb5", b"u")
        )
        lines = [line for line in text.decode("ascii", "ignore").splitlines() if line.count("=") == 1]
        with TemporaryDirectory() as folder:
            copy = Path(shutil.copyfile(path, Path(folder, "copy"))) if in_records else Path(folder, "copy")
            with copy.open("r+b" if in_records else "wb") as file:
                file.write("\r\n".join([*lines, ""]).encode().ljust(len(head), b"\0")[: len(head)])
            (parsed := kind(str(copy))).parse_header()
    return parsed


def _sweep(contents: Contents, number: int, row: Any, record: dict[str, Any]) -> Channel:
    promised, width = record["shape"]
    if not 0 <= (column := int(row["id"])) < width:  # channels need not be stored in their order
        raise ValueError(f"channel {number} has no place")
    file = FlatFile(contents.path, "<i2", record["file_offset"], width, column)
    samples = contents.count(file, promised or None)
    scaling = Scaling((float(row["offset"]), float(row["gain"])))
    name, rate_hz = str(row["name"]).strip() or str(number), float(f"{row['sampling_rate']:.7g}")
    return Channel(name, str(row["units"]).strip(), rate_hz, samples, "int16", file, scaling)


def _range_v(path: Path, record: dict[str, Any], number: int) -> float:
    at = max(record["file_offset"] - _HEADER_BYTES, _HEADER_BYTES) + _RANGE_AT
    return float(FlatFile(path, "<f4", at)(number, number + 1)[0])
