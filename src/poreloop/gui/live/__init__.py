"""The window on a run: the connection to its daemon, its readings and its controls."""
