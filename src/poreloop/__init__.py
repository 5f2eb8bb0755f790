"""Closed-loop acquisition, classification and ejection for single-molecule nanopore benches."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from poreloop import models
    from poreloop.analysis.events import detect
    from poreloop.errors import PoreloopError
    from poreloop.recordings.formats import open_recording as open

__all__ = ["PoreloopError", "detect", "models", "open"]
__version__ = "0.1.0"

# Imported on first use, so that `poreloop --help` loads nothing heavy.
_HOMES = {
    "PoreloopError": ("poreloop.errors", "PoreloopError"),
    "detect": ("poreloop.analysis.events", "detect"),
    "open": ("poreloop.recordings.formats", "open_recording"),
}


def __getattr__(name: str) -> Any:
    if name == "models":
        return import_module("poreloop.models")
    if name not in _HOMES:
        raise AttributeError(f"module 'poreloop' has no attribute {name!r}")
    module, attribute = _HOMES[name]
    return getattr(import_module(module), attribute)
