"""neo's parser and tables of ABF header fields. It does not document these names, so only this module uses them.

Its public reader refuses a truncated file, takes samples for telegraph fields in versions before 1.6, and is slower:
docs/benchmarks/formats.md has the figures.
"""

import struct
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from neo.rawio import axonrawio

SECTION = struct.Struct("<IIq")  # first block, bytes an entry, entries
SECTION_PLACES = {name.removesuffix("Section"): 76 + SECTION.size * n for n, name in enumerate(axonrawio.sectionNames)}

_FIELDS = {
    "Protocol": axonrawio.protocolInfoDescription,
    "ADC": axonrawio.ADCInfoDescription,
    "DAC": axonrawio.DACInfoDescription,
}


def parse_header(head: bytearray, date_at: int) -> dict[str, Any]:
    """neo takes only a file's name, so it gets a copy of the header, and one without a date if that is invalid."""
    with TemporaryDirectory() as folder:
        copy = Path(folder, "header.abf")
        copy.write_bytes(head)
        try:
            return axonrawio.parse_axon_soup(str(copy))
        except (ValueError, OverflowError):
            struct.pack_into("<I", head, date_at, 0)
            copy.write_bytes(head)
            return axonrawio.parse_axon_soup(str(copy))


def pack_section(section: Literal["Protocol", "ADC", "DAC"], size: int, **values: Any) -> bytes:
    """A section of version 2, with zeros in the fields that are not given."""
    fields = (
        struct.pack(f"<{kind}", values[name]) if name in values else bytes(struct.calcsize(f"<{kind}"))
        for name, kind in _FIELDS[section]
    )
    return b"".join(fields).ljust(size, b"\0")
