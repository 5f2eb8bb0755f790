"""The plots. Each draws the `ViewState`, and does not know whether a daemon or a file is behind it."""
