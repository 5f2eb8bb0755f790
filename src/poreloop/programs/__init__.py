"""Experiments as programs: `async` functions of one `Pore`. docs/guides/programs.md says how to write one."""

from poreloop.programs.molecule import Molecule
from poreloop.programs.pore import Pore

__all__ = ["EXPERIMENTS", "MEASUREMENTS", "Molecule", "Pore"]

# Each is the function of that name in the module of that name, which may also have a `check` of its parameters.
EXPERIMENTS = ("sort", "threshold", "hold", "ramp", "recapture", "series")
MEASUREMENTS = ("offset", "iv", "noise", "capacitance")
