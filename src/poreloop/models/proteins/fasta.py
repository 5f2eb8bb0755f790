"""Protein sequences from a FASTA file, plain or gzipped."""

import gzip
import re
import string
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from poreloop.errors import PoreloopError, suggest
from poreloop.models.proteins.residues import Codes, encode
from poreloop.recordings.text.decoding import read_text

Sequences = dict[str, Codes]

MAX_BYTES = 512 << 20  # unpacked; all of Swiss-Prot is under 300 MB
MAX_RESIDUES = 100_000  # of one protein; titin has 36,000

# Numbering and alignment gaps are not residues. A stop inside a chain is read through, as an unknown residue.
_TIDY = str.maketrans("*", "X", string.whitespace + string.digits + "-.\u00a0")
_BASES = np.bincount(encode("ACGTUN"), minlength=256).astype(bool)


def read_fasta(path: Path | str) -> Sequences:
    """Each sequence by its id, the first word of its header. Headers with no sequence are left out."""
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    path = Path(path)
    lines = (line.strip() for line in _text(path).splitlines())
    sequences: Sequences = {}
    for title, text in SimpleFastaParser(line for line in lines if line and line[0] not in ";#"):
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
    if not sequences:
        raise PoreloopError(f"{path} holds no sequences. A FASTA file has a '>name' line above each one.")
    if _BASES[np.concatenate(list(sequences.values()))[:1_000_000]].mean() > 0.95:
        raise PoreloopError(
            f"{path} looks like DNA or RNA: its letters are A, C, G and T or U. Give protein sequences."
        )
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
    kept = {name: codes for name, codes in sequences.items() if (least or 0) <= len(codes) <= (most or MAX_RESIDUES)}
    if not kept:
        lengths = [len(codes) for codes in sequences.values()]
        raise PoreloopError(
            f"No sequence is in that range of lengths: they have {min(lengths)} to {max(lengths)} residues."
        )
    return kept


def _text(path: Path) -> str:
    too_large = PoreloopError(f"{path} is too large for a database: the limit is {MAX_BYTES >> 20} MB, unpacked.")
    if path.stat().st_size > MAX_BYTES:
        raise too_large
    with path.open("rb") as file:
        if file.read(2) != b"\x1f\x8b":
            return read_text(path)
    try:
        with gzip.open(path, "rt", encoding="utf-8-sig") as packed:
            text = packed.read(MAX_BYTES + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error, UnicodeDecodeError) as error:
        raise PoreloopError(f"{path} is damaged, or is not gzipped UTF-8 text ({error}).") from error
    if len(text) > MAX_BYTES:
        raise too_large
    return text
