"""Amino acids as small numbers, and what is known of each."""

import numpy as np
from numpy.typing import NDArray

from poreloop.errors import PoreloopError

Codes = NDArray[np.uint8]

# Volume in Å³ (Perkins 1986), and how much more often the residue is buried than exposed (Janin 1979).
_KNOWN = {
    "G": (66.4, 1.8), "A": (91.5, 1.7), "S": (99.1, 0.8), "C": (105.6, 4.6), "T": (122.1, 0.7),
    "D": (124.5, 0.4), "P": (129.3, 0.6), "N": (135.2, 0.4), "V": (141.7, 2.9), "E": (155.1, 0.3),
    "Q": (161.1, 0.3), "H": (167.3, 0.8), "L": (167.9, 2.4), "I": (168.8, 3.1), "M": (170.8, 1.9),
    "K": (171.3, 0.05), "R": (202.1, 0.1), "F": (203.4, 2.2), "Y": (203.6, 0.5), "W": (237.6, 1.6),
}  # fmt: skip
_NEAREST = {"U": "C", "O": "K", "B": "D", "Z": "E", "J": "L"}

LETTERS = "".join(_KNOWN) + "X"  # a residue's code is its place here; stored models depend on the order
ABSENT = len(LETTERS)  # the code of a place in the pore that the chain has not reached, or has left
SYMBOLS = ABSENT + 1

# X is the average residue. "Hydrophilicity" is the paper's word: low values are the ones that seek water.
VOLUME_A3, HYDROPHILICITY = np.vstack([list(_KNOWN.values()), np.mean(list(_KNOWN.values()), axis=0)]).T

_INVALID = 255
_CODE_OF = np.full(256, _INVALID, np.uint8)
for _letter in (*LETTERS, *_NEAREST):
    _CODE_OF[[ord(_letter), ord(_letter.lower())]] = LETTERS.index(_NEAREST.get(_letter, _letter))


def encode(sequence: str, name: str = "the sequence") -> Codes:
    """One-letter residues, in either case, as codes."""
    codes = _CODE_OF[np.frombuffer(sequence.encode("ascii", "replace"), np.uint8)]
    if _INVALID in codes:
        raise PoreloopError(f"{name} holds {sequence[int(codes.argmax())]!r}, which is no amino acid.")
    return codes
