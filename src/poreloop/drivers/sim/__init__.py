"""A simulated pore that answers to voltage, with its amplifier and card."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from poreloop.drivers.sim.offline import hairpin_blockades, simulate

__all__ = ["hairpin_blockades", "simulate"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that reading a settings file does not load numba.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("poreloop.drivers.sim.offline"), name)
