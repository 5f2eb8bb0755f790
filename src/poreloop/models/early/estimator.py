"""The early classifier as an estimator."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.models.classifier import Blockade, Conditions
from poreloop.models.early.look import EarlyLook
from poreloop.models.early.packing import pack, unpack
from poreloop.models.estimator import Estimator
from poreloop.models.scores import first_call
from poreloop.records import UNKNOWN

_MAX_LONGEST_S = 60.0


@dataclass(eq=False)
class EarlyClassifier(Estimator):
    """Weighs a molecule as its samples arrive, and calls it as soon as it is sure.

    With an `error_rate`, a call waits until its chance of being wrong is under that rate. Without, it waits for as
    long as waiting pays. Either way the first call comes by `longest_s`.
    """

    error_rate: float | None = None
    longest_s: float = 0.3

    @property
    def train_s(self) -> float:
        """How much of each blockade training wants: past the longest look, since it still shows the class's rates."""
        return 1.5 * self.longest_s

    def check_settings(self) -> None:
        if self.error_rate is not None and not 0 < self.error_rate < 1:
            raise PoreloopError(f"The error rate lies between 0 and 1, as in 0.02, and cannot be {self.error_rate:g}.")
        if not 0 < self.longest_s <= _MAX_LONGEST_S:
            raise PoreloopError(
                f"The longest look is over 0 and at most {_MAX_LONGEST_S:g} s, not {self.longest_s:g} s."
            )

    def fit(self, blockades: Sequence[Blockade], labels: Sequence[str] | np.ndarray) -> Self:
        from poreloop.models.early.fitting import fit_model  # brings SciPy, which a running model does without

        classes, numbers = np.unique(np.asarray(labels, str), return_inverse=True)
        self.check_settings()
        if len(blockades) != len(numbers):
            raise PoreloopError(f"There are {len(blockades)} blockades but {len(numbers)} labels.")
        if len(classes) < 2 or UNKNOWN in classes:
            raise PoreloopError(f"Training needs at least two classes, and none may be called {UNKNOWN!r}.")
        cut = [_first(blockade, self.train_s) for blockade in blockades]
        self.model_ = fit_model(cut, numbers, self.error_rate, self.longest_s)
        self.classes_ = classes
        self.conditions_ = Conditions(self.model_.framing.rate_hz)
        return self

    def look(self, rate_hz: float, noise: float) -> EarlyLook:
        return EarlyLook(self.model_, self.classes_.tolist(), self.error_rate, rate_hz, noise)

    def predict(self, blockades: Sequence[Blockade]) -> np.ndarray:
        """The label of each blockade's first call."""
        return np.array([first_call(self, blockade).label for blockade in blockades])

    def to_archive(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return pack(self.model_, self.classes_.tolist(), self.error_rate, self.longest_s)

    @classmethod
    def from_archive(cls, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        settings, model = unpack(header, arrays)
        self = cls(settings.error_rate, settings.longest_s)
        self.model_, self.classes_, self.conditions_ = model, np.array(settings.classes), Conditions(settings.rate_hz)
        return self


def _first(blockade: Blockade, seconds: float) -> Blockade:
    samples = math.ceil(seconds * blockade.rate_hz)
    if len(blockade.fraction) <= samples:
        return blockade
    return blockade._replace(fraction=blockade.fraction[:samples], whole=False)
