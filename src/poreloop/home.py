"""The per-user folder that holds the key and the list of daemons."""

import os
from pathlib import Path

from platformdirs import user_state_path


def home() -> Path:
    folder = Path(os.environ.get("PORELOOP_HOME") or user_state_path("poreloop", appauthor=False))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
