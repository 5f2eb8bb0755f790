"""A recording's signal, with outlines at every scale, so that an hour is drawn as fast as a minute."""

from collections.abc import Callable

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.gui.data.signal import Outline, extremes, steps_over
from poreloop.recordings.recording import Recording
from poreloop.records import Samples

_FINEST_BIN = 512  # finer views read the file; this keeps the pyramid to 16 MB an hour at 250 kHz
_FACTOR = 8
_BLOCK = _FINEST_BIN * _FACTOR**3
_BINS = (_FINEST_BIN, _FINEST_BIN * _FACTOR, _FINEST_BIN * _FACTOR**2, _BLOCK)


class Pyramid:
    """A `Signal` over a recording. Wide views fill in from the left while `build` runs on another thread."""

    first = first_sampled = 0

    def __init__(self, recording: Recording) -> None:
        self.rate_hz = recording.rate_hz
        self.end = self.last_sampled = recording.samples
        self.progress = 0
        self.error_text = ""  # why some of the file could not be read
        self._recording = recording
        self._levels = {size: np.full((2, -(-self.end // size)), np.nan, np.float32) for size in _BINS}

    def read(self, start: int, stop: int) -> Samples:
        try:
            return self._recording.read(start, stop)
        except (PoreloopError, OSError) as error:  # the rest of a damaged file is still worth a look
            self.error_text = str(error)
            return np.full(min(stop, self.end) - start, np.nan, np.float32)

    def build(self, report: Callable[[float], None]) -> None:
        for start in range(0, self.end, _BLOCK):
            low = high = self.read(start, start + _BLOCK)
            group = _FINEST_BIN
            for size, level in self._levels.items():
                low, high = extremes(low, high, group)
                level[:, start // size : start // size + len(low)] = low, high
                group = _FACTOR
            self.progress = min(start + _BLOCK, self.end)
            report(self.progress / self.end)

    def outline(self, start: int, stop: int, columns: int) -> Outline:
        step = max((stop - start) // columns, 1)
        size = max((size for size in _BINS if size <= step), default=1)
        step -= step % size
        start, stop = steps_over(start, stop, step)
        if size == 1:
            low = high = self.read(start, stop)
        else:
            low, high = self._levels[size][:, start // size : stop // size]
        return Outline(start, step, *extremes(low, high, step // size))
