"""A user's own classifier: any object with `classes_`, `look_s`, `rate_hz` and `predict_proba(looks)`."""

import math
import queue
import threading
from concurrent.futures import Future, wait
from numbers import Real
from typing import Any

import numpy as np

from poreloop import plugins
from poreloop.dsp.resample import resample, samples_needed
from poreloop.errors import PoreloopError
from poreloop.models.classifier import Call, Conditions, ModelFault, OneLook
from poreloop.models.store import check_classes
from poreloop.records import UNKNOWN, Samples

DEADLINE_S = 0.1  # for one call in the loop, which does nothing else meanwhile

_FORM = ("classes_", "look_s", "rate_hz", "predict_proba")
_MOST_SAMPLES = 10_000_000  # in a look
_WARM_UP_S = 20.0


class OwnModel:
    """Calls a molecule once, when the look is over or the molecule leaves."""

    def __init__(self, model: Any, name: str | None = None) -> None:
        """`name` is what the model was loaded by, so that another process can load it too."""
        self._model, self._name = model, name
        what = name or f"The {type(model).__name__}"
        if missing := [each for each in _FORM if not hasattr(model, each)]:
            raise PoreloopError(f"{what} is no model: it lacks {', '.join(missing)}. A model has {', '.join(_FORM)}.")
        for each in ("look_s", "rate_hz"):
            if not isinstance(value := getattr(model, each), Real) or not 0 < float(value) < math.inf:
                raise PoreloopError(f"{what} has {each} = {value!r}, which must be a number over 0.")
        if not 0.5 < (samples := model.look_s * model.rate_hz) <= _MOST_SAMPLES:
            raise PoreloopError(f"{what} has a look of {samples:g} samples; it may have 1 to {_MOST_SAMPLES:,}.")
        if np.ndim(model.classes_) != 1:
            raise PoreloopError(f"{what} has classes_ = {model.classes_!r}, which must be a list of labels.")
        self.classes_ = np.array([str(each) for each in model.classes_])
        check_classes(self.classes_.tolist())
        self.conditions_ = Conditions(float(model.rate_hz))
        self._samples = round(samples)
        self._jobs: queue.SimpleQueue[tuple[np.ndarray, Future[Any]]] | None = None
        self._latest: Future[Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return (load_own, (self._name,)) if self._name else (OwnModel, (self._model,))

    def go_live(self) -> None:
        """From now on, run on a thread of its own, so that the loop need not wait past the deadline."""
        self._jobs = queue.SimpleQueue()
        threading.Thread(target=self._serve, args=(self._jobs,), daemon=True).start()
        wait([self._begin(np.full((1, self._samples), 0.5, np.float32))], _WARM_UP_S)  # a first call is often slow

    def look(self, rate_hz: float, noise: float) -> OneLook:
        return OneLook(samples_needed(self._samples, rate_hz, self.conditions_.rate_hz), self.call, rate_hz)

    def call(self, fraction: Samples, rate_hz: float) -> Call:
        if not len(fraction):
            return Call(UNKNOWN, 0.0, 0)
        looks = np.ones((1, self._samples), np.float32)  # after a molecule that left early, the pore is open
        seen = resample(fraction, rate_hz, self.conditions_.rate_hz)[: self._samples]
        looks[0, : len(seen)] = seen
        chances = self._checked(self._predict(looks) if self._jobs is None else self._in_time(looks))
        call = Call(str(self.classes_[chances.argmax()]), float(chances.max()), len(fraction))
        return call.with_chances(chances.tolist())

    def _predict(self, looks: np.ndarray) -> Any:
        try:
            return self._model.predict_proba(looks)
        except (Exception, SystemExit) as error:
            raise ModelFault(plugins.explain(error)) from None

    def _in_time(self, looks: np.ndarray) -> Any:
        if self._latest and not self._latest.done():
            raise ModelFault("predict_proba is too slow: it is still busy with an earlier molecule.")
        try:
            return self._begin(looks).result(DEADLINE_S)
        except TimeoutError:
            raise ModelFault(f"predict_proba is too slow: it took over {DEADLINE_S * 1e3:g} ms.") from None

    def _begin(self, looks: np.ndarray) -> Future[Any]:
        assert self._jobs
        self._latest = Future()
        self._jobs.put((looks, self._latest))
        return self._latest

    def _serve(self, jobs: "queue.SimpleQueue[tuple[np.ndarray, Future[Any]]]") -> None:
        """Not an executor's thread, since one that hangs would keep the process from ending."""
        while True:
            looks, future = jobs.get()
            try:
                future.set_result(self._predict(looks))
            except ModelFault as error:
                future.set_exception(error)

    def _checked(self, answer: Any) -> np.ndarray:
        classes = len(self.classes_)
        try:
            chances = np.asarray(answer, float)
        except (TypeError, ValueError, RuntimeError):
            chances = np.empty(0)
        if chances.shape != (1, classes) or not (chances >= 0).all() or not abs(chances.sum() - 1) < 0.01:
            raise ModelFault(
                f"predict_proba must give one row of {classes} probabilities that add up to 1 for each look, "
                f"but gave {' '.join(repr(answer).split()):.80}."
            )
        return chances[0] / chances.sum()


def load_own(name: str) -> OwnModel:
    return OwnModel(plugins.load(name, "models"), name)
