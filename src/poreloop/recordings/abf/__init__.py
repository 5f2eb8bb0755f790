"""Axon Binary Files: reading and export."""
