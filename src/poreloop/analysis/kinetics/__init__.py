"""The levels inside blockades, how long each lasts, and what follows it. docs/kinetics.md describes the method."""

from poreloop.analysis.kinetics.fit import kinetics

__all__ = ["kinetics"]
