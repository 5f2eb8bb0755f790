"""Offline analysis: event tables, sub-levels, kinetics, reports and batches."""
