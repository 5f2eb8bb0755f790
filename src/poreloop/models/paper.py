"""The classifier of Landry and Winters-Hilt (2007): one look of fixed length, an HMM's features, and an SVM."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from msgspec import Meta, Struct

from poreloop.cores import in_threads
from poreloop.dsp.resample import resample, samples_needed
from poreloop.errors import PoreloopError
from poreloop.models.classifier import Blockade, Call, Conditions, OneLook, weigh_blockade
from poreloop.models.dwell.spikes import spike_density
from poreloop.models.estimator import Estimator
from poreloop.models.hmm.features import (
    Emissions,
    FeatureSet,
    Window,
    group_sizes,
    hmm_features,
    learn_window,
    quantise,
)
from poreloop.models.store import check_classes
from poreloop.models.svm.kernels import Kernel
from poreloop.models.svm.model import Machine
from poreloop.records import UNKNOWN, Samples

LOOK_S = 0.1
TOP_RATE_HZ = 50_000.0
LONGEST_LOOK_S = 10.0
QUICKEST_S = 0.001  # a block of the loop, which cannot act on a blockade that is over sooner

_GROUP_WEIGHTS = (1.0, 0.2, 0.2)  # variances and transitions are noisier than occupations, as the paper found too
_NOISIER = 1.5  # times the noise of training; past it the features say more of the noise than of the molecule
_ARRAYS = ("columns", "scales", "support", "dual", "intercepts", "slopes", "offsets")
_Samples = Annotated[int, Meta(ge=1, le=round(LONGEST_LOOK_S * TOP_RATE_HZ))]


class _Learnt(Struct, frozen=True):
    """With the machine's arrays, all that a trained model needs."""

    rate_hz: Annotated[float, Meta(ge=1, le=TOP_RATE_HZ)]
    look: _Samples
    shortest: _Samples  # calls from fewer samples than training had get less confidence
    window: tuple[Annotated[float, Meta(ge=-1e6, le=1e6)], Annotated[float, Meta(ge=-1e6, le=1e6)]]
    sigma: Annotated[float, Meta(ge=1e-6, le=1e6)]
    min_confidence: Annotated[float, Meta(ge=0, le=1)]
    noise: Annotated[float, Meta(ge=0)] = 0.0  # of the open pore, which nine in ten were under; 0 if unknown


@dataclass(eq=False)
class PaperClassifier(Estimator):
    """Calls a molecule once, when the look is over or the molecule leaves.

    Parameters
    ----------
    look_s
        None is 100 ms, or less if most training blockades are shorter.
    features, emissions
        As for `HmmFeatures`.
    spikes
        Add the spike density as a feature, with a tuned weight.
    kernel, sigma, select
        As for `KernelSvm`.
    min_confidence
        Weaker calls are `unknown`.
    error_rate
        Raise `min_confidence` until at most this share of the other calls is wrong in cross-validation.
    memory
        A dict in which models that train on the same molecules share their features.
    """

    look_s: float | None = None
    features: FeatureSet = 150
    emissions: Emissions = "plain"
    spikes: bool = False
    kernel: Kernel = "jensen-shannon"
    sigma: float | None = None
    select: int | None = None
    min_confidence: float = 0.0
    error_rate: float | None = None
    memory: dict[bytes, np.ndarray] | None = field(default=None, repr=False)

    @property
    def train_s(self) -> float:
        return self.look_s or LOOK_S

    @property
    def chosen_(self) -> dict[str, Any]:
        """What training settled on, for people to read."""
        learnt = self.learnt_
        return {
            "look_s": learnt.look / learnt.rate_hz,
            "window": learnt.window,
            "sigma": learnt.sigma,
            "min_confidence": learnt.min_confidence,
        }

    def fit(self, blockades: Sequence[Blockade], labels: Sequence[str], groups: Any = None) -> Self:
        from poreloop.models.svm.fitting import KernelSvm

        self.check_settings()
        names = np.asarray(labels, str)
        check_classes(np.unique(names).tolist())
        self.conditions_ = Conditions(min(blockade.rate_hz for blockade in blockades))
        rate_hz = min(self.conditions_.rate_hz, TOP_RATE_HZ)
        look_s = self.look_s or choose_look([len(blockade.fraction) / blockade.rate_hz for blockade in blockades])
        look = max(round(look_s * rate_hz), 1)
        looks = [_cut(blockade.fraction, blockade.rate_hz, rate_hz, look) for blockade in blockades]
        window = learn_window(looks)
        rows = np.array([*in_threads(lambda samples: self._describe(samples, rate_hz, window), looks)])
        scales = balancing_scales(rows, self.features, self.emissions)
        svm = KernelSvm(self.kernel, self.sigma, select=self.select, weigh_last=self.spikes)
        svm.fit(rows * scales, names, groups)
        self.classes_, self.machine_ = svm.classes_, svm.machine_
        self.machine_.scales *= scales[self.machine_.columns]
        least = self.min_confidence
        if self.error_rate is not None:
            truth = np.searchsorted(self.classes_, names)
            least = max(least, _confidence_for(self.error_rate, svm.held_out_, truth))
        shortest = int(np.quantile([len(samples) for samples in looks], 0.05))
        noise = float(np.quantile(np.nan_to_num([abs(blockade.noise) for blockade in blockades], posinf=0.0), 0.9))
        self.learnt_ = _Learnt(rate_hz, look, shortest, window, self.machine_.sigma, least, noise)
        return self

    def check_settings(self) -> None:
        if self.look_s is not None and not 0 < self.look_s <= LONGEST_LOOK_S:
            raise PoreloopError(f"The look must last more than 0 s and at most {LONGEST_LOOK_S:g} s.")
        if not 0 <= self.min_confidence < 1:
            raise PoreloopError("The least confidence must be from 0 to under 1, such as 0.8.")
        if self.select is not None and not 1 <= self.select <= (most := self._hmm_columns):
            raise PoreloopError(f"Select from 1 to {most} features, not {self.select}.")

    def predict(self, inputs: Sequence[Blockade]) -> np.ndarray:
        return np.array([weigh_blockade(self, blockade)[0].label for blockade in inputs])

    def look(self, rate_hz: float, noise: float) -> OneLook:
        call = _too_noisy if noise > _NOISIER * self.learnt_.noise > 0 else self.call
        return OneLook(samples_needed(self.learnt_.look, rate_hz, self.learnt_.rate_hz), call, rate_hz)

    def call(self, fraction: Samples, rate_hz: float) -> Call:
        """Name a molecule from as much of the look as there is."""
        if not len(fraction):
            return Call(UNKNOWN, 0.0, 0)
        learnt = self.learnt_
        samples = _cut(fraction, rate_hz, learnt.rate_hz, learnt.look)
        row = self._describe(samples, learnt.rate_hz, learnt.window)
        (probabilities,) = self.machine_.probabilities(row[None], trust=min(len(samples) / learnt.shortest, 1.0))
        confidence = float(probabilities.max())
        label = str(self.classes_[probabilities.argmax()]) if confidence >= learnt.min_confidence else UNKNOWN
        return Call(label, confidence, len(fraction)).with_chances(probabilities.tolist())

    def to_archive(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings = {name: value for name, value in self.get_params().items() if name != "memory"}
        header = {"settings": settings, "learnt": self.learnt_, "classes": self.classes_.tolist()}
        return msgspec.to_builtins(header, enc_hook=np.generic.item), {a: getattr(self.machine_, a) for a in _ARRAYS}

    @classmethod
    def from_archive(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        model = msgspec.convert({**header["settings"], "memory": None}, cls)
        model.learnt_ = learnt = msgspec.convert(header["learnt"], _Learnt)
        model.classes_ = np.array(msgspec.convert(header["classes"], list[str]))
        model.conditions_ = Conditions(learnt.rate_hz)
        model.machine_ = Machine(model.kernel, learnt.sigma, **{name: arrays[name] for name in _ARRAYS})
        model.machine_.check(model._hmm_columns + model.spikes, len(model.classes_))
        if learnt.window[0] >= learnt.window[1] or learnt.look > LONGEST_LOOK_S * learnt.rate_hz + 1:
            raise ValueError("its window or look is impossible")
        return model

    @property
    def _hmm_columns(self) -> int:
        return sum(group_sizes(self.features, self.emissions))

    def _describe(self, samples: Samples, rate_hz: float, window: Window) -> np.ndarray:
        symbols = quantise(samples, window)
        memory = {} if self.memory is None else self.memory
        key = f"{self.features}{self.emissions}".encode() + symbols.tobytes()
        if key not in memory:
            memory[key] = hmm_features(symbols, self.features, self.emissions).astype(np.float32)
        return np.append(memory[key], np.float32(spike_density(samples, rate_hz))) if self.spikes else memory[key]


def _too_noisy(fraction: Samples, rate_hz: float) -> Call:
    return Call(UNKNOWN, 0.0, len(fraction))


def choose_look(durations_s: Sequence[float]) -> float:
    """The paper's look. If most blockades end sooner, one that nine in ten outlast, so that they can be ejected."""
    in_reach = [duration_s for duration_s in durations_s if duration_s >= QUICKEST_S]
    if not in_reach:
        return QUICKEST_S
    return LOOK_S if np.median(in_reach) >= 0.99 * LOOK_S else min(float(np.quantile(in_reach, 0.1)), LOOK_S)


def balancing_scales(rows: np.ndarray, features: FeatureSet, emissions: Emissions) -> np.ndarray:
    """The factor for each column that gives each group of features its weight, as its sum in the average row.

    A column after the HMM's features is the spike density.
    """
    groups = group_sizes(features, emissions)
    weights = np.resize([1.0] if features == 50 else _GROUP_WEIGHTS, len(groups))
    if rows.shape[1] > sum(groups):
        groups, weights = [*groups, 1], np.append(weights, 1.0)
    totals = np.add.reduceat(rows.mean(axis=0), np.cumsum([0, *groups[:-1]]))
    return np.repeat(weights / np.where(totals > 1e-6, totals, 1), groups).astype(np.float32)


def _cut(fraction: Samples, rate_hz: float, to_hz: float, look: int) -> Samples:
    return resample(fraction[: samples_needed(look, rate_hz, to_hz)], rate_hz, to_hz)[:look]


def _confidence_for(error_rate: float, probabilities: np.ndarray, truth: np.ndarray) -> float:
    """The lowest confidence above which held-out calls were wrong no more often than this."""
    order = np.argsort(-probabilities.max(axis=1))
    weights = 1 / np.bincount(truth)[truth[order]]
    wrong = probabilities.argmax(axis=1)[order] != truth[order]
    good = np.flatnonzero(np.cumsum(weights * wrong) <= error_rate * np.cumsum(weights))
    if not len(good):
        return 1 - error_rate
    return 0.0 if good[-1] == len(truth) - 1 else float(probabilities[order[good[-1]]].max())
