"""Identifying proteins from sub-nanopore blockades, offline and in a run."""
