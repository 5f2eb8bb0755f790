"""A trained shape model, and its weighing of one molecule."""

import math
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from poreloop.models.classifier import Call, call_of
from poreloop.models.shape.network import Network, layer_shapes
from poreloop.models.shape.outline import EVEN, outline_of
from poreloop.records import UNKNOWN, Samples

STEP = 1.1  # from the time of one weighing to that of the next
OTHER, PASSED = -2, -1  # the network's outputs after the classes' scores: that of any other shape; the log share seen

# A blockade is of no class if the chance of that is over a limit. The more of the recent ones looked strange, the more
# strangers the sample holds, and the lower the limit.
_SURELY_OTHER, _STRANGE_SHARES, _LOWER_LIMITS = 0.7, (0.15, 0.3, 0.55), (1.2, 0.5)  # the last are times `usual_other`
_SUPPOSED = 4  # familiar molecules, before any is seen
_OTHER_PORE = 3.0  # a blockade this many times as deep or shallow as those in training is of no class
_Positive = Annotated[float, Meta(gt=0, le=1e6)]
_Signed = Annotated[float, Meta(ge=-1e6, le=1e6)]


class Calibration(Struct, frozen=True):
    first_s: Annotated[float, Meta(ge=1e-9, le=60)]  # the time of the first weighing
    last_s: Annotated[float, Meta(ge=1e-9, le=60)]  # and that by which it must call
    dwell_s: Annotated[float, Meta(ge=1e-9, le=1e3)]  # the median in training
    sharpness: tuple[_Positive, _Positive]  # turns outputs into log odds, for part of a blockade and for the whole
    risk: Annotated[float, Meta(ge=0, le=1)]  # the chance of error at or under which a first call is made
    # It calls at once if the molecule is about to leave: if these weights on the network's guess at the log of the
    # share that has passed, on the log of the time so far ÷ the pore's median dwell, and on 1, add up to more than 0.
    leaving: tuple[_Signed, _Signed, _Signed]
    depths: tuple[_Signed, _Signed]  # the range of the training blockades' median depths
    usual_other: Annotated[float, Meta(gt=0, le=1)] = 1.0  # nine in ten known blockades have less chance of no class


class Shape(NamedTuple):
    network: Network
    calibration: Calibration

    def weigh(self, fraction: Samples, whole: bool) -> tuple[np.ndarray, float, float]:
        """Each class's log chance; the chance that it is of no class; the log share that passed."""
        outline, depth = outline_of(fraction, EVEN)
        (outputs,) = self.network.run(outline[None], np.array([[whole, 0]], np.float32))
        scores = outputs[:OTHER].astype(float) * self.calibration.sharpness[whole]
        other = math.exp(outputs[OTHER] - np.logaddexp.reduce(outputs[:PASSED]))
        low, high = self.calibration.depths
        in_range = min(low / _OTHER_PORE, low * _OTHER_PORE) <= depth <= max(high / _OTHER_PORE, high * _OTHER_PORE)
        return scores - np.logaddexp.reduce(scores), other if in_range else 1.0, float(outputs[PASSED])

    def arrays(self) -> dict[str, np.ndarray]:
        parts = self.network._asdict().items()
        return {f"shape_{name}_{layer}": array for name, arrays in parts for layer, array in enumerate(arrays)}

    @classmethod
    def from_arrays(cls, calibration: Calibration, arrays: Mapping[str, np.ndarray], classes: int) -> "Shape":
        def checked(name: str, shape: tuple[int, ...]) -> np.ndarray:
            array = np.array(arrays[f"shape_{name}"], np.float32, order="C")
            if array.shape != shape or not (np.abs(array) < 100).all():  # larger weights could overflow
                raise ValueError("its arrays do not fit each other")
            return array

        shapes = list(enumerate(layer_shapes(classes + 2)))
        weights = [checked(f"weights_{layer}", shape) for layer, shape in shapes]
        biases = [checked(f"biases_{layer}", shape[1:]) for layer, shape in shapes]
        return cls(Network(weights, biases), calibration)


class ShapeLook:
    """Calls once while the molecule is in the pore, and again at its end if the whole blockade says otherwise."""

    def __init__(self, shape: Shape, classes: list[str], rate_hz: float) -> None:
        self._shape = shape
        self._classes = classes
        self._rate_hz = rate_hz
        self._fraction = np.empty(0, np.float32)
        self._label: str | None = None
        self._usual_dwell_s = shape.calibration.dwell_s
        self._most_other = _SURELY_OTHER
        self.looks_strange = False  # at the latest weighing
        self.dwell_s: float | None = None  # how long this molecule stays if it is left alone, as far as can be told
        self.chances: tuple[float, ...] = ()  # from all of the signal so far
        self._last = math.ceil(shape.calibration.last_s * rate_hz)
        self.due: int | None = min(math.ceil(shape.calibration.first_s * rate_hz), self._last)

    def adapt(self, dwells_s: Sequence[float], strange: Sequence[bool]) -> None:
        """Learn from this run's recent molecules. Their dwells tell when a molecule is about to leave."""
        self._usual_dwell_s = median(dwells_s or [self._usual_dwell_s])
        limits = [_SURELY_OTHER, *(share * self._shape.calibration.usual_other for share in _LOWER_LIMITS)]
        share = sum(strange) / (len(strange) + _SUPPOSED)
        self._most_other = min(float(np.interp(share, _STRANGE_SHARES, limits)), _SURELY_OTHER)

    def weigh(self, fraction: Samples) -> Call | None:
        if self._label is not None:  # it has stayed longer than a blockade that is judged as a whole
            self.due = None
            return None
        calibration, seen = self._shape.calibration, self._take(fraction)
        log_chances, strangeness, passed = self._weighed(False)
        on_passed, on_time, constant = calibration.leaving
        leaving = on_passed * passed + on_time * math.log(seen / self._rate_hz / self._usual_dwell_s) + constant > 0
        if seen < self._last and not leaving and (strangeness > 1 or -math.expm1(log_chances.max()) > calibration.risk):
            self.due = min(math.ceil(seen * STEP), self._last)
            return None
        self.due = 2 * self._last
        self.dwell_s = seen / self._rate_hz * math.exp(min(max(-passed, 0.0), 3.0))
        return self._call(log_chances, strangeness)

    def finish(self, fraction: Samples, whole: bool) -> Call | None:
        self.due = None
        if not self._take(fraction):
            return Call(UNKNOWN, 0.0, 0)
        if whole:
            self.dwell_s = len(self._fraction) / self._rate_hz
        return self._call(*self._weighed(whole)[:2]) if whole or self._label is None else None

    def _weighed(self, whole: bool) -> tuple[np.ndarray, float, float]:
        """As `Shape.weigh`, but with the strangeness, which is over 1 for a blockade of no class."""
        log_chances, other, passed = self._shape.weigh(self._fraction, whole)
        self.looks_strange = other > self._shape.calibration.usual_other
        return log_chances, other / self._most_other, passed

    def _take(self, fraction: Samples) -> int:
        self._fraction = np.concatenate([self._fraction, fraction], dtype=np.float32)
        return len(self._fraction)

    def _call(self, log_chances: np.ndarray, strangeness: float) -> Call | None:
        call = call_of(self._classes, log_chances.tolist(), strangeness, len(self._fraction))
        before, self._label, self.chances = self._label, call.label, call.chances
        return None if call.label == before else call
