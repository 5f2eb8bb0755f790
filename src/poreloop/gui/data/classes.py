"""The classes of molecule on show, and their colours."""

from collections.abc import Iterable
from contextlib import suppress

import msgspec
import numpy as np

from poreloop.files import whole_file
from poreloop.home import home
from poreloop.palette import CLASS_COLOURS, UNLABELLED_COLOUR
from poreloop.records import UNKNOWN

UNLABELLED = 0
_UNKNOWN_COLOUR = "#3b3b3b"
_MOST_REMEMBERED = 500


class Classes:
    """Gives each label a number and a colour. A label has the same colour in every window, on any day."""

    def __init__(self) -> None:
        self.names = [""]
        self.colours = [UNLABELLED_COLOUR]
        self._codes = {"": UNLABELLED}

    def code(self, name: str) -> int:
        if name not in self._codes:
            self._codes[name] = len(self.names)
            self.names.append(name)
            self.colours.append(_UNKNOWN_COLOUR if name == UNKNOWN else _colour_for(name, self.colours))
        return self._codes[name]

    def codes(self, names: Iterable[str]) -> np.ndarray:
        return np.fromiter(map(self.code, names), np.int32)

    def colour(self, name: str) -> str:
        return self.colours[self.code(name)]


def _colour_for(name: str, on_show: list[str]) -> str:
    """The colour that it had before, unless another class on show has that. Else the least used."""
    path, remembered = home() / "class-colours.json", {}
    with suppress(OSError, msgspec.DecodeError):
        remembered = msgspec.json.decode(path.read_bytes(), type=dict[str, str])
    earlier, used = remembered.get(name), list(remembered.values())
    colour = min(CLASS_COLOURS, key=lambda each: (on_show.count(each), each != earlier, used.count(each)))
    if colour != earlier:
        latest = list((remembered | {name: colour}).items())[-_MOST_REMEMBERED:]
        with suppress(OSError), whole_file(path) as scratch:
            scratch.write_bytes(msgspec.json.encode(dict(latest)))
    return colour
