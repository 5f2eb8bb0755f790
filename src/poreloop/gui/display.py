"""Whether a window can be opened. Nothing here imports Qt, so that any command can ask cheaply."""

import os
import sys


def has_display() -> bool:
    """True where a person could see a window."""
    if sys.platform in ("win32", "darwin"):
        return True
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
