"""Recordings: the native format, readers for other formats, and export."""
