"""Features, classifiers and protein models."""

from importlib import import_module
from typing import Any

# Imported on first use: several need scikit-learn, which a running model does not.
_HOMES = {
    "AdaBoostSelector": "svm.selection",
    "Blockade": "classifier",
    "Conditions": "classifier",
    "EarlyClassifier": "early",
    "HmmFeatures": "hmm.transformer",
    "KernelSvm": "svm.fitting",
    "PaperClassifier": "paper",
    "Vote": "vote",
    "load_model": "store",
    "save_model": "store",
    "train": "training",
    "weigh_blockade": "classifier",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
