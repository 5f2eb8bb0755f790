"""Closed-loop acquisition, classification and ejection for single-molecule nanopore benches."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from poreloop import models
    from poreloop.analysis.classify import classify
    from poreloop.analysis.events import detect
    from poreloop.analysis.export import export
    from poreloop.analysis.kinetics import kinetics
    from poreloop.analysis.proteins.search import identify
    from poreloop.analysis.report.page import report
    from poreloop.analysis.train import train
    from poreloop.drivers.amplifier import Amplifier
    from poreloop.drivers.rig import Rig, RigSettings
    from poreloop.errors import PoreloopError
    from poreloop.programs import Pore
    from poreloop.recordings.contents import Channel, Contents
    from poreloop.recordings.formats import open_recording as open
    from poreloop.recordings.recording import Recording
    from poreloop.records import Scaling, Source
    from poreloop.units import Seconds
    from poreloop.wire.client import Client, connect
    from poreloop.wire.feeds import MissedWarning
    from poreloop.wire.launch import start

__all__ = [
    "Amplifier",
    "Channel",
    "Client",
    "Contents",
    "MissedWarning",
    "Pore",
    "PoreloopError",
    "Recording",
    "Rig",
    "RigSettings",
    "Scaling",
    "Seconds",
    "Source",
    "classify",
    "connect",
    "detect",
    "export",
    "identify",
    "kinetics",
    "models",
    "open",
    "report",
    "start",
    "train",
]
__version__ = "0.2.0"

# Imported on first use, so that `poreloop --help` loads nothing heavy.
_HOMES = {
    "Amplifier": "drivers.amplifier",
    "Channel": "recordings.contents",
    "Client": "wire.client",
    "Contents": "recordings.contents",
    "MissedWarning": "wire.feeds",
    "Pore": "programs",
    "PoreloopError": "errors",
    "Recording": "recordings.recording",
    "Rig": "drivers.rig",
    "RigSettings": "drivers.rig",
    "Scaling": "records",
    "Seconds": "units",
    "Source": "records",
    "classify": "analysis.classify",
    "connect": "wire.client",
    "detect": "analysis.events",
    "export": "analysis.export",
    "identify": "analysis.proteins.search",
    "kinetics": "analysis.kinetics",
    "open": "recordings.formats:open_recording",
    "report": "analysis.report.page",
    "start": "wire.launch",
    "train": "analysis.train",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:  # so that an editor flags a name that is not here

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'poreloop' has no attribute {name!r}")
        if name not in _HOMES:
            return import_module(f"poreloop.{name}")
        module, _, attribute = _HOMES[name].partition(":")
        return getattr(import_module(f"poreloop.{module}"), attribute or name)
