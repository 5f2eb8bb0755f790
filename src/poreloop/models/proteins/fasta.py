"""Protein sequences from a FASTA file, plain or gzipped.

They may be wrapped, numbered, in lower case, or saved on Windows. U, O, B, Z and J are read as C, K, D, E and L. X and
an inner `*` are an average residue.
"""

import gzip
import re
import string
import zlib
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from numbers import Real
from os import PathLike
from pathlib import Path

import numpy as np

from poreloop.errors import PoreloopError, suggest
from poreloop.models.proteins.residues import ABSENT, Codes, encode
from poreloop.recordings.text.decoding import open_text

Sequences = dict[str, Codes]
Database = str | PathLike[str] | Mapping[str, Codes | str]

# All of Swiss-Prot is under 300 MB, in 4 million lines and 600,000 sequences.
MAX_BYTES = 512 << 20
"""A FASTA file, unpacked."""
MAX_LINES = 10_000_000
"""Lines in a FASTA file."""
MAX_SEQUENCES = 1_000_000
"""Sequences in a FASTA file."""
MAX_RESIDUES = 100_000
"""Residues of one protein. Titin has 36,000."""

_MAX_RECORD = 10 * MAX_RESIDUES  # characters from one header to the next, with any numbering and gaps

# Numbering and alignment gaps are not residues. A stop inside a chain is read through, as an unknown residue.
_TIDY = str.maketrans("*", "X", string.whitespace + string.digits + "-.\u00a0")
_BASES = np.bincount(encode("ACGTUN"), minlength=256).astype(bool)


def read_fasta(path: Path | str) -> Sequences:
    """Each sequence by its id, the first word of its header. Headers with no sequence are left out."""
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    path = Path(path)
    sequences: Sequences = {}
    for title, text in SimpleFastaParser(_lines(path)):
        letters = text.rstrip("*").translate(_TIDY)
        if not letters:
            continue
        if not title.strip():
            raise PoreloopError(f"{path} has a sequence with no name after its '>'.")
        name = title.split()[0]
        if len(letters) > MAX_RESIDUES:
            raise PoreloopError(f"{path}: {name} is too long for a protein: the limit is {MAX_RESIDUES:,} residues.")
        codes = encode(letters, f"{path}: {name}")
        if name in sequences and not np.array_equal(sequences[name], codes):
            raise PoreloopError(f"{path} has two sequences called {name!r}; the first word of each header must differ.")
        sequences[name] = codes
        if len(sequences) > MAX_SEQUENCES:
            raise PoreloopError(f"{path} is too large for a database: the limit is {MAX_SEQUENCES:,} sequences.")
    if not sequences:
        raise PoreloopError(f"{path} holds no sequences. A FASTA file has a '>name' line above each one.")
    if _BASES[np.concatenate(list(islice(sequences.values(), 1000)))].mean() > 0.95:
        raise PoreloopError(
            f"{path} looks like DNA or RNA: its letters are A, C, G and T or U. Give protein sequences."
        )
    return sequences


def as_sequences(database: Database) -> Sequences:
    """From a FASTA file, or from sequences by name, as letters or as `read_fasta` gives them."""
    if isinstance(database, str | PathLike):
        return read_fasta(Path(database))
    if not isinstance(database, Mapping) or not database:
        raise PoreloopError("A database is the path of a FASTA file, or a dict of at least one sequence by name.")
    sequences = {
        name: encode(each.rstrip("*").translate(_TIDY), name) if isinstance(each, str) else each
        for name, each in database.items()
    }
    for name, codes in sequences.items():
        if not (isinstance(codes, np.ndarray) and codes.dtype == np.uint8 and codes.size and codes.max() < ABSENT):
            raise PoreloopError(f"{name} is no sequence: give its residues as letters, such as 'MKTAY'.")
    return sequences


def find_name(name: str, sequences: Mapping[str, Codes]) -> str:
    """The id that a user means: as typed, in another case, or one part of an id such as `sp|P62805|H4_HUMAN`."""
    if name in sequences:
        return name
    meant = [known for known in sequences if name.casefold() in (known.casefold(), *known.casefold().split("|"))]
    if len(meant) == 1:
        return meant[0]
    hint = suggest(name, meant or sequences)
    hint = re.sub(r"^(Choose from: (?:\S+, ){10}).*", r"\1...", hint)
    raise PoreloopError(f"{name!r} is not among the sequences. {hint}")


def within_lengths(sequences: Sequences, least: int | None, most: int | None) -> Sequences:
    if not all(length is None or isinstance(length, Real) for length in (least, most)):
        raise PoreloopError("The least and the greatest length are numbers of residues.")
    kept = {name: codes for name, codes in sequences.items() if (least or 0) <= len(codes) <= (most or MAX_RESIDUES)}
    if not kept:
        lengths = [len(codes) for codes in sequences.values()]
        raise PoreloopError(
            f"No sequence is in that range of lengths: they have {min(lengths)} to {max(lengths)} residues."
        )
    return kept


def _lines(path: Path) -> Iterator[str]:
    """The headers and the lines of residues. One record at a time is in memory."""
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    size = record = 0
    try:
        with gzip.open(path, "rt", encoding="utf-8-sig") if packed else open_text(path) as text:
            for number, line in enumerate(iter(partial(text.readline, _MAX_RECORD + 1), ""), 1):
                size += len(line)
                if size > MAX_BYTES or number > MAX_LINES:
                    limit = f"{MAX_BYTES >> 20} MB, unpacked" if size > MAX_BYTES else f"{MAX_LINES:,} lines"
                    raise PoreloopError(f"{path} is too large for a database: the limit is {limit}.")
                if (kept := line.strip()) and kept[0] not in ";#":
                    record = len(line) + record * (kept[0] != ">")
                    if record > _MAX_RECORD:
                        raise PoreloopError(
                            f"{path}, line {number:,}: too long for a protein: the limit is {MAX_RESIDUES:,} residues."
                        )
                    yield kept
    except (EOFError, gzip.BadGzipFile, zlib.error, UnicodeDecodeError) as error:
        raise PoreloopError(f"{path} is damaged, or is not gzipped UTF-8 text ({error}).") from error
