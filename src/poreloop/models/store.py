"""Saving and loading classifiers, and checking that one fits a signal."""

from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
import numpy as np

from poreloop import plugins
from poreloop.errors import PoreloopError, as_path, suggest
from poreloop.models.archive import read_archive, write_archive
from poreloop.models.classifier import Blockade, Classifier, Conditions, weigh_blockade
from poreloop.records import UNKNOWN

Method = Literal["early", "paper"]

MAX_CLASSES = 100
"""Classes of a model."""
ENOUGH_RATE_HZ = 50_000.0  # no model needs a faster signal, whatever it was trained on

_KIND = "classifier"
_CLASS_NAMES = {"early": "EarlyClassifier", "paper": "PaperClassifier"}
_LONGEST_CHECK = 1 << 18  # samples
_RATE_SHORTFALL = 0.8
_FILTER_RATIO = 1.25
_BIAS_SHARE = 0.05
_BIAS_MV = 3.0


class _Header(msgspec.Struct):
    method: Method
    classes: list[str]
    conditions: Conditions
    state: dict[str, Any]
    confusion: list[list[Annotated[int, msgspec.Meta(ge=0, le=1 << 40)]]] | None = None  # in cross-validation


def estimator_class(method: str) -> Any:
    if method not in get_args(Method):
        raise PoreloopError(f"There is no method {method!r}. {suggest(method, get_args(Method))}")
    return getattr(import_module(f"poreloop.models.{method}"), _CLASS_NAMES[method])


def save_model(path: Path | str, classifier: Any) -> None:
    """Write a trained classifier of either method."""
    method = next((each for each in _CLASS_NAMES if isinstance(classifier, estimator_class(each))), None)
    if method is None:
        raise PoreloopError(
            f"save_model(path, model) writes poreloop's own classifiers, and not a {type(classifier).__name__}. "
            "Keep a model of your own in a Python file, and name it as mine.py:model."
        )
    _check_trained(classifier)
    state, arrays = classifier.to_archive()
    classes = [str(name) for name in classifier.classes_]
    header = {"method": method, "classes": classes, "conditions": classifier.conditions_, "state": state}
    header["confusion"] = getattr(classifier, "confusion_", None)
    write_archive(as_path(path, "The first argument of save_model"), _KIND, header, arrays)


def open_model(model: Any) -> Classifier:
    """From a model file's path, the name of a user's code, or an object. Nothing from the wire may come here."""
    from poreloop.models.own import OwnModel, load_own

    if isinstance(model, str | PathLike):
        return load_own(str(model)) if plugins.names_model(str(model)) else load_model(Path(model))
    if not hasattr(model, "look"):
        return OwnModel(model)
    _check_trained(model)
    return model


def _check_trained(classifier: Any) -> None:
    if not hasattr(classifier, "classes_"):
        raise PoreloopError(f"This {type(classifier).__name__} is not trained yet: call its fit method first.")


def load_model(path: Path | str) -> Classifier:
    """Read a classifier and try it, so that a damaged one fails now and a sound one is compiled and warm."""
    if plugins.names_code(str(path := as_path(path, "The model"))):
        raise PoreloopError(f"{path} is code, which only `--model` or a settings file can name, as a run starts.")
    if path.suffix.lower() == ".py":
        raise PoreloopError(f"Name the model in that file too, as in {path}:model.")
    raw_header, arrays = read_archive(path, _KIND)
    try:
        header = msgspec.convert(raw_header, _Header)
        check_classes(header.classes)
        classifier = estimator_class(header.method).from_archive(header.state, arrays)
        if list(map(str, classifier.classes_)) != header.classes or not 1 <= header.conditions.rate_hz <= 1e9:
            raise ValueError("its header contradicts itself")
        if header.confusion is not None and np.shape(header.confusion) != (count := len(header.classes), count + 1):
            raise ValueError("its confusion matrix does not fit its classes")
        classifier.conditions_, classifier.confusion_ = header.conditions, header.confusion
        _check_calls(classifier)
    except (ValueError, TypeError, LookupError, ArithmeticError, msgspec.ValidationError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise PoreloopError(f"{path} is a damaged model ({cause}).") from error
    return classifier


def _check_calls(classifier: Classifier) -> None:
    """On a blockade that ends before its first look is over, and on one that outlasts it."""
    rate_hz = classifier.conditions_.rate_hz
    due = min(classifier.look(rate_hz, 0.01).due or 1, _LONGEST_CHECK)
    for samples in (due // 2 + 1, 2 * due):
        blockade = Blockade(np.linspace(0.3, 0.5, samples, dtype=np.float32), rate_hz, 0.01, True)
        if not all(0 <= call.confidence <= 1 for call in weigh_blockade(classifier, blockade)):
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
