"""The windows on a recording."""
