"""Rigs: the sources of signal and the sinks of voltage, behind one protocol."""
