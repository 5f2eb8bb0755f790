"""The early classifier as an estimator."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Real
from typing import Any, Self

import numpy as np

from poreloop.cores import one_blas_thread
from poreloop.errors import PoreloopError
from poreloop.models.classifier import Blockade, Conditions, Weighed
from poreloop.models.early.look import EarlyLook
from poreloop.models.early.model import Model
from poreloop.models.early.packing import pack, unpack
from poreloop.models.estimator import Estimator
from poreloop.models.scores import first_call
from poreloop.models.shape.model import Shape, ShapeLook
from poreloop.records import UNKNOWN, Samples

_MAX_LONGEST_S = 60.0
_USUAL_SPREAD = 0.01  # of the mean residual current of some molecules of one class


@dataclass(eq=False)
class EarlyClassifier(Estimator):
    """Weighs a molecule as its samples arrive, and calls it as soon as it is sure.

    With an `error_rate`, a call waits until its chance of being wrong is under that rate. Without, it waits for as
    long as waiting pays. Either way the first call comes by `longest_s`.

    Training chooses between evidence from shape and from kinetics. The kinetics are also learnt for days that are
    `noisier` than training by each of these factors.
    """

    error_rate: float | None = None
    longest_s: float = 0.3
    noisier: tuple[float, ...] = (1.8, 3.2)

    @property
    def train_s(self) -> float:
        """How much of each blockade training wants: past the longest look, since it still shows the class's rates."""
        return 1.5 * self.longest_s

    @property
    def chosen_(self) -> dict[str, Any]:
        """What training settled on, for people to read."""
        return {"evidence": "shape" if self.shape_ else "kinetics"}

    def trained_on(self) -> tuple[float, float, float]:
        """The range of the classes' usual residual currents, and the open pore's relative noise; 0 if unknown."""
        if self.shape_:
            return 1 - self.shape_.calibration.depths[1], 1 - self.shape_.calibration.depths[0], 0.0
        framing, stages = self.kinetics_[0][:2]
        means = stages.clouds[len(stages.clouds) // 2, :, -1, 0]
        return float(means.min()) - _USUAL_SPREAD, float(means.max()) + _USUAL_SPREAD, framing.open_noise

    def check_settings(self) -> None:
        if self.error_rate is not None and not 0 < self.error_rate < 1:
            raise PoreloopError(f"The error rate lies between 0 and 1, as in 0.02, and cannot be {self.error_rate:g}.")
        if not all(1 < factor <= 100 for factor in self.noisier):
            raise PoreloopError(f"Each noisier day is a factor over 1, as in (2, 3), and cannot be {self.noisier}.")
        if not isinstance(self.longest_s, Real) or not 0 < self.longest_s <= _MAX_LONGEST_S:
            raise PoreloopError(
                f"The longest look is over 0 and at most {_MAX_LONGEST_S:g} s, not {self.longest_s!r} s."
            )

    def fit(self, blockades: Sequence[Blockade], labels: Sequence[str] | np.ndarray, groups: Any = None) -> Self:
        """`groups` names each blockade's pore."""
        from poreloop.models.early.choice import shape_if_better  # brings SciPy, which a running model does without
        from poreloop.models.early.pores import in_one_pore

        classes, numbers = np.unique(np.asarray(labels, str), return_inverse=True)
        self.check_settings()
        if len(blockades) != len(numbers):
            raise PoreloopError(f"There are {len(blockades)} blockades but {len(numbers)} labels.")
        if len(classes) < 2 or UNKNOWN in classes:
            raise PoreloopError(f"Training needs at least two classes, and none may be called {UNKNOWN!r}.")
        cut = [_first(blockade, self.train_s) for blockade in blockades]
        pores, rival = None if groups is None else np.asarray(groups), replace(self, noisier=())
        self.kinetics_: list[Model] = []  # in rising order of noise
        with one_blas_thread():
            self.shape_: Shape | None = shape_if_better(
                cut, numbers, pores, rival._fit_kinetics, self.error_rate, self.longest_s
            )
            if not self.shape_:
                self._fit_kinetics(cut if pores is None else in_one_pore(cut, numbers, pores), numbers)
        self.classes_ = classes
        self.conditions_ = Conditions(min(blockade.rate_hz for blockade in blockades))
        return self

    def _fit_kinetics(self, blockades: Sequence[Blockade], numbers: np.ndarray) -> Self:
        from poreloop.models.early.fitting import fit_models

        self.shape_, self.classes_ = None, np.unique(numbers).astype(str)
        self.kinetics_ = fit_models(blockades, numbers, self.error_rate, self.longest_s, sorted(self.noisier))
        return self

    def look(self, rate_hz: float, noise: float) -> EarlyLook | ShapeLook:
        if self.shape_:
            return ShapeLook(self.shape_, self.classes_.tolist(), rate_hz)
        return EarlyLook(
            self.kinetics_[self.nearest_noise(noise)], self.classes_.tolist(), self.error_rate, rate_hz, noise
        )

    def nearest_noise(self, noise: Any) -> Any:
        """Which of `kinetics_` was trained at the nearest noise, by ratio. It takes one noise, or an array."""
        noises = (model.framing.open_noise for model in self.kinetics_)
        return sum((noise * noise > lower * higher for lower, higher in pairwise(noises)), np.zeros_like(noise, int))

    def weigh_many(self, pa: Samples, rate_hz: float, blockades: np.ndarray) -> Weighed:
        """By kinetics, and at a rate that `weighs_many`. `blockades` are rows of `bulk.BLOCKADE`."""
        from poreloop.models.early.bulk import weigh_many

        weighed, nearest = Weighed.blank(len(blockades), len(self.classes_)), self.nearest_noise(blockades["noise"])
        for index, model in enumerate(self.kinetics_):
            if (rows := nearest == index).any():
                step = round(rate_hz / model.framing.rate_hz)
                weighed.put(rows, weigh_many(model, self.error_rate, pa, step, blockades[rows]))
        return weighed

    def weighs_many(self, rate_hz: float) -> bool:
        return not self.shape_ and (rate_hz / self.kinetics_[0].framing.rate_hz).is_integer()

    def predict(self, blockades: Sequence[Blockade]) -> np.ndarray:
        """The label of each blockade's first call."""
        return np.array([first_call(self, blockade).label for blockade in blockades])

    def to_archive(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return pack(
            self.kinetics_,
            self.shape_,
            self.classes_.tolist(),
            self.error_rate,
            self.longest_s,
            self.conditions_.rate_hz,
        )

    @classmethod
    def from_archive(cls, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        settings, kinetics, shape = unpack(header, arrays)
        self = cls(settings.error_rate, settings.longest_s)
        self.kinetics_, self.shape_ = kinetics, shape
        self.classes_, self.conditions_ = np.array(settings.classes), Conditions(settings.rate_hz)
        return self


def _first(blockade: Blockade, seconds: float) -> Blockade:
    samples = math.ceil(seconds * blockade.rate_hz)
    if len(blockade.fraction) <= samples:
        return blockade
    return blockade._replace(fraction=blockade.fraction[:samples], whole=False)
