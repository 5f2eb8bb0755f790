"""What the engine asks of a classifier, live and offline alike."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from msgspec import Struct

from poreloop.errors import PoreloopError
from poreloop.records import UNKNOWN, Samples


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
    open_pa: float = 0.0  # 0 if unknown

    @classmethod
    def from_pa(cls, pa: Samples, open_pa: float, noise_pa: float, rate_hz: float, whole: bool) -> "Blockade":
        return cls(as_fraction(pa, open_pa), rate_hz, relative_noise(noise_pa, open_pa), whole, float(open_pa))


def as_fraction(pa: Samples, open_pa: float) -> Samples:
    """Current ÷ open current, rounded alike live and offline."""
    return pa / np.float32(open_pa)


def relative_noise(noise_pa: float, open_pa: float) -> float:
    return noise_pa / abs(open_pa)


class _Call(NamedTuple):
    label: str  # a class, or records.UNKNOWN
    confidence: float
    samples: int  # of signal used, from the capture's start, at the signal's own rate


class Call(_Call):
    """It unpacks as label, confidence and samples."""

    chances: tuple[float, ...] = ()  # of each class, if all were equally common; none for a molecule of no class
    worth_keeping: bool | None = None  # in sorting, whether it may yet prove wanted; None where the label must decide

    def with_chances(self, chances: Iterable[float], worth_keeping: bool | None = None) -> Self:
        self.chances, self.worth_keeping = tuple(chances), worth_keeping
        return self


def call_of(classes: Sequence[str], log_chances: Sequence[float], strangeness: float, samples: int) -> Call:
    """The likeliest class, or `unknown` if the strangeness is over 1."""
    if strangeness > 1:
        return Call(UNKNOWN, unknown_confidence(strangeness), samples)
    chances = np.minimum(np.exp(log_chances), 1.0).tolist()
    return Call(classes[chances.index(max(chances))], max(chances), samples).with_chances(chances)


def unknown_confidence(strangeness: float) -> float:
    return 1 - 0.5 ** (min(strangeness, 10.0) ** 4)


class Weighed(NamedTuple):
    """The calls on many molecules, by columns. A label is the number of a class, or -1 for `unknown`."""

    first: np.ndarray
    last: np.ndarray
    confidence: np.ndarray  # of the first call
    samples: np.ndarray  # used for it
    first_chances: np.ndarray  # molecule × class; NaN where a call has none
    last_chances: np.ndarray  # from all that was seen

    @classmethod
    def blank(cls, molecules: int, classes: int) -> "Weighed":
        """For molecules that got no call."""
        first, last, samples = np.full((3, molecules), [[-1], [-1], [0]])
        return cls(first, last, np.zeros(molecules), samples, *np.full((2, molecules, classes), np.nan))

    def put(self, rows: np.ndarray | int, values: Iterable[Any]) -> None:
        for column, value in zip(self, values, strict=True):
            column[rows] = value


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


class ModelFault(PoreloopError):
    """A user's own model raised an error, gave nonsense or took too long."""


class OneLook:
    """A look of `due` samples, or fewer if the molecule leaves, which ends in one call."""

    def __init__(self, due: int, call: Callable[[Samples, float], Call], rate_hz: float) -> None:
        self.due: int | None = due
        self._call = call
        self._rate_hz = rate_hz

    def weigh(self, fraction: Samples) -> Call:
        self.due = None
        return self._call(fraction, self._rate_hz)

    def finish(self, fraction: Samples, whole: bool) -> Call:
        return self.weigh(fraction)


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
    """Every call on this blockade, in order, by a classifier that knows nothing of the rest of the sample."""
    return weigh(classifier.look(blockade.rate_hz, blockade.noise), blockade)


def weigh(look: Look, blockade: Blockade) -> list[Call]:
    weighing = Weighing(look)
    return weighing.feed(blockade.fraction) + weighing.finish(blockade.whole)
