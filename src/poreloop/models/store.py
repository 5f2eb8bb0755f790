"""Saving and loading classifiers, and checking that one fits a signal."""

from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec
import numpy as np

from poreloop.errors import PoreloopError, suggest
from poreloop.models.archive import read_archive, write_archive
from poreloop.models.classifier import Blockade, Classifier, Conditions, weigh_blockade
from poreloop.records import UNKNOWN

Method = Literal["early", "paper"]

MAX_CLASSES = 100
ENOUGH_RATE_HZ = 50_000.0  # no model needs a faster signal, whatever it was trained on

_KIND = "classifier"
_CLASS_NAMES = {"early": "EarlyClassifier", "paper": "PaperClassifier"}
_LONGEST_TRIAL = 1 << 18  # samples
_RATE_SHORTFALL = 0.8
_FILTER_RATIO = 1.25
_BIAS_SHARE = 0.05
_BIAS_MV = 3.0


class _Header(msgspec.Struct):
    method: Method
    classes: list[str]
    conditions: Conditions
    state: dict[str, Any]


def estimator_class(method: str) -> Any:
    if method not in get_args(Method):
        raise PoreloopError(f"There is no method {method!r}. {suggest(method, get_args(Method))}")
    return getattr(import_module(f"poreloop.models.{method}"), _CLASS_NAMES[method])


def save_model(path: Path | str, classifier: Any) -> None:
    """Write a trained classifier of either method."""
    (method,) = (method for method, name in _CLASS_NAMES.items() if name == type(classifier).__name__)
    state, arrays = classifier.to_archive()
    classes = [str(name) for name in classifier.classes_]
    header = {"method": method, "classes": classes, "conditions": classifier.conditions_, "state": state}
    write_archive(path, _KIND, header, arrays)


def load_model(path: Path | str) -> Classifier:
    """Read a classifier and try it, so that a damaged one fails now and a sound one is compiled and warm."""
    raw_header, arrays = read_archive(path, _KIND)
    try:
        header = msgspec.convert(raw_header, _Header)
        check_classes(header.classes)
        classifier = estimator_class(header.method).from_archive(header.state, arrays)
        if list(map(str, classifier.classes_)) != header.classes or not 1 <= header.conditions.rate_hz <= 1e9:
            raise ValueError("its header contradicts itself")
        classifier.conditions_ = header.conditions
        _try_out(classifier)
    except (ValueError, TypeError, LookupError, ArithmeticError, msgspec.ValidationError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise PoreloopError(f"{path} is a damaged model ({cause}).") from error
    return classifier


def _try_out(classifier: Classifier) -> None:
    """On a blockade that ends before its first look is over, and on one that outlasts it."""
    rate_hz = classifier.conditions_.rate_hz
    due = min(classifier.look(rate_hz, 0.01).due or 1, _LONGEST_TRIAL)
    for samples in (due // 2 + 1, 2 * due):
        trial = Blockade(np.linspace(0.3, 0.5, samples, dtype=np.float32), rate_hz, 0.01, True)
        if not all(0 <= call.confidence <= 1 for call in weigh_blockade(classifier, trial)):
            raise ValueError("its confidence is no number from 0 to 1")


def check_classes(classes: list[str]) -> None:
    """Refuse names that rules and tables could not tell apart."""
    if len(classes) < 2:
        found = f"only {classes[0]!r}" if classes else "none"
        raise PoreloopError(f"A classifier needs at least two classes, and there is {found}.")
    if len(classes) > MAX_CLASSES:
        raise PoreloopError(f"A classifier has at most {MAX_CLASSES} classes, not {len(classes)}.")
    spelling: dict[str, str] = {}
    for name in classes:
        folded = name.strip().casefold()
        if folded == UNKNOWN:
            raise PoreloopError(f"A class cannot be called {name!r}: that is the label of a molecule of no class.")
        if not folded or not name.isprintable():
            raise PoreloopError(f"{name!r} cannot be a label: give each class a name that can be printed.")
        if folded in spelling:
            raise PoreloopError(f"The labels {spelling[folded]!r} and {name!r} look like one class; spell it one way.")
        spelling[folded] = name


def same_bias(first_mv: Any, second_mv: float) -> Any:
    """Whether biases, or an array of them, are as good as equal. NaN, an unknown bias, equals any."""
    return np.logical_not(np.abs(first_mv - second_mv) > max(_BIAS_MV, _BIAS_SHARE * abs(second_mv)))


def same_filter(first_hz: float | None, second_hz: float | None) -> bool:
    return not first_hz or not second_hz or 1 / _FILTER_RATIO <= first_hz / second_hz <= _FILTER_RATIO


def check_fit(classifier: Classifier, conditions: Conditions) -> None:
    """Refuse a signal that a model cannot be trusted on. What is unknown passes, and a faster rate is resampled."""
    trained = classifier.conditions_
    if conditions.rate_hz < (least_hz := _RATE_SHORTFALL * min(trained.rate_hz, ENOUGH_RATE_HZ)):
        raise PoreloopError(
            f"The model was trained at a sample rate of {trained.rate_hz:g} Hz and needs at least {least_hz:g} Hz, "
            f"but the signal has {conditions.rate_hz:g} Hz. Train a model at that rate."
        )
    if not same_filter(trained.filter_hz, conditions.filter_hz):
        raise PoreloopError(
            f"The model was trained with a filter of {trained.filter_hz:g} Hz, but the signal's is "
            f"{conditions.filter_hz:g} Hz. Use that filter, or train a model with this one."
        )
    if trained.bias_mv is None or conditions.bias_mv is None:
        return
    if not same_bias(conditions.bias_mv, trained.bias_mv):
        raise PoreloopError(
            f"The model was trained at a bias of {trained.bias_mv:g} mV, but the signal's is "
            f"{conditions.bias_mv:g} mV. Use that bias, or train a model at this one."
        )
