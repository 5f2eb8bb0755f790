"""Traces and tables saved as text."""
