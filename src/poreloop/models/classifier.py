"""What the engine asks of a classifier, live and offline alike."""

from typing import NamedTuple, Protocol

import numpy as np
from msgspec import Struct

from poreloop.records import Samples


class Conditions(Struct, frozen=True):
    """Under which a signal was recorded, or a model trained. None where unknown."""

    rate_hz: float
    filter_hz: float | None = None
    bias_mv: float | None = None


class Blockade(NamedTuple):
    """One molecule's signal from the start of its capture, to train on or to classify."""

    fraction: Samples  # current ÷ open current
    rate_hz: float
    noise: float  # rms of the open pore ÷ the size of the open current
    whole: bool  # True when the molecule left by itself at the last sample

    @classmethod
    def from_pa(cls, pa: Samples, open_pa: float, noise_pa: float, rate_hz: float, whole: bool) -> "Blockade":
        return cls(as_fraction(pa, open_pa), rate_hz, relative_noise(noise_pa, open_pa), whole)


def as_fraction(pa: Samples, open_pa: float) -> Samples:
    """Current ÷ open current, rounded alike live and offline."""
    return pa / np.float32(open_pa)


def relative_noise(noise_pa: float, open_pa: float) -> float:
    return noise_pa / abs(open_pa)


class Call(NamedTuple):
    label: str  # a class, or records.UNKNOWN
    confidence: float
    samples: int  # of signal used, from the capture's start, at the signal's own rate


class Look(Protocol):
    """The weighing of one molecule. It is given the signal in pieces of its own choosing."""

    due: int | None  # how many samples from the capture's start it wants to have had next; None when it is done

    def weigh(self, fraction: Samples) -> Call | None:
        """Take the samples up to `due`, and move `due` on. Return a call if there is a first or a newer one."""

    def finish(self, fraction: Samples, whole: bool) -> Call | None:
        """Take the samples, maybe none, that were left at the blockade's end. Return a first or a newer call."""


class Classifier(Protocol):
    classes_: np.ndarray
    conditions_: Conditions

    def look(self, rate_hz: float, noise: float) -> Look:
        """Begin on a molecule. The look's first `due` depends on the rate alone."""


class Weighing:
    """Feeds a look the pieces that it asks for, however the signal arrives."""

    def __init__(self, look: Look) -> None:
        self.look = look
        self._waiting: list[Samples] = []
        self._weighed = 0
        self._received = 0

    def feed(self, fraction: Samples) -> list[Call]:
        if self.look.due is None:
            return []
        self._waiting.append(fraction)
        self._received += len(fraction)
        if self._received < self.look.due:
            return []
        calls = []
        rest = self._joined()
        while (due := self.look.due) is not None and due <= self._received:
            piece, rest = rest[: due - self._weighed], rest[due - self._weighed :]
            self._weighed = due
            if call := self.look.weigh(piece):
                calls.append(call)
        self._waiting = [rest]
        return calls

    def finish(self, whole: bool) -> list[Call]:
        call = None if self.look.due is None else self.look.finish(self._joined(), whole)
        return [call] if call else []

    def _joined(self) -> Samples:
        if len(self._waiting) == 1:
            return self._waiting[0]
        return np.concatenate(self._waiting) if self._waiting else np.empty(0, np.float32)


def weigh_blockade(classifier: Classifier, blockade: Blockade) -> list[Call]:
    """Every call that the live loop would make on this blockade, in order."""
    weighing = Weighing(classifier.look(blockade.rate_hz, blockade.noise))
    return weighing.feed(blockade.fraction) + weighing.finish(blockade.whole)
