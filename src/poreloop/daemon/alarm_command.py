"""The user's own command, which tells them of an alarm when no one is at the bench."""

import math
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import msgspec

from poreloop.errors import describe
from poreloop.processes import APART
from poreloop.records import Alarm

REPEAT_S = 60.0  # within which an alarm of the same kind does not run it again
PATIENCE_S = 30.0


class AlarmCommand:
    """Runs in the daemon's main process, with no shell. The alarm's words are never part of the command line."""

    def __init__(self, words: Sequence[str], complain: Callable[[str], None]) -> None:
        self._words, self._complain = list(words), complain
        self._workers = ThreadPoolExecutor(4)
        self._last_s: dict[str, float] = {}

    def tell(self, alarm: Alarm, daemon: str) -> None:
        now_s = time.monotonic()
        if self._words and now_s - self._last_s.get(alarm.code, -math.inf) >= REPEAT_S:
            self._last_s[alarm.code] = now_s
            self._workers.submit(self._run, {"code": alarm.code, "text": alarm.text, "daemon": daemon})

    def close(self) -> None:
        """Wait for those under way: the last alarm of a run is the one that matters most."""
        self._workers.shutdown()

    def _run(self, fields: dict[str, str]) -> None:
        variables = {f"PORELOOP_ALARM_{key.upper()}": value.replace("\0", "") for key, value in fields.items()}
        try:
            subprocess.run(
                self._words,
                input=msgspec.json.encode(fields) + b"\n",
                stdout=subprocess.DEVNULL,
                env=os.environ | variables,
                timeout=PATIENCE_S,
                check=True,
                **APART,
            )
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            self._complain(f"The on_alarm command failed: {describe(error)}")
