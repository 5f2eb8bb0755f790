"""The levels inside blockades, how long each lasts, and what follows it. See docs/methods/kinetics.md."""

from poreloop.analysis.kinetics.fit import kinetics

__all__ = ["kinetics"]
