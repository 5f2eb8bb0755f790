"""Starting another of poreloop's processes."""

import subprocess
import sys
from typing import Any

# Keywords of `Popen` for a process group of its own, out of the reach of the terminal's Ctrl-C, Ctrl-Z and closing.
APART: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
