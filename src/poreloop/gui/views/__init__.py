"""The plots. Each draws a `Board`, and does not know whether a daemon or a file is behind it."""
