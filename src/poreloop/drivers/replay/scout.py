"""Looking ahead in a recording for the place where its pore is open again."""

import numpy as np

from poreloop.engine.detector import ENDS, Detector, warm_up
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.recordings.recording import BLOCK_SAMPLES, Recording

_MOST_SAMPLES_A_CALL = 1 << 22  # some tens of milliseconds of work, so that the loop is never silent for long
_STRIDE_S = 0.1
_EDGE_S = 0.0002  # for the current to finish rising, where the filter is unknown
_NATURAL, _WITHDRAWN = ENDS.index("natural"), ENDS.index("withdrawn")


class Scout:
    """Runs the detector over the untouched source, only as far as it is asked to."""

    def __init__(self, recording: Recording, settings: DetectorSettings) -> None:
        warm_up()
        self._recording = recording
        self._detector = Detector(recording.source, settings)
        self._ahead = self._detector.feed(np.empty(0, np.float32))  # events that end past the place last asked about
        filter_hz = recording.source.filter_hz
        self._edge = max(2, round(recording.rate_hz * (2 / filter_hz if filter_hz else _EDGE_S)))
        self._searching_from: int | None = None
        self.open_pa = np.nan  # about the place last asked about

    def keep_up(self, at: int) -> None:
        """Spread the work over a paced run, so that little is left to do at an ejection."""
        if at - self._detector.position >= BLOCK_SAMPLES // 4:
            self._feed(min(at - self._detector.position, BLOCK_SAMPLES), at)

    def reopening(self, at: int) -> int | None:
        """The first sample from `at` on that is open pore, or else the recording's length. None means: ask again."""
        detector, total = self._detector, self._recording.samples
        stride = max(1, round(_STRIDE_S * self._recording.rate_hz))
        give_up = detector.position + _MOST_SAMPLES_A_CALL
        sure = min(at + self._edge, total)
        while detector.position < sure:
            self._feed(min(sure - detector.position, BLOCK_SAMPLES), at)
            if detector.position > give_up:
                return None
        self._ahead = self._ahead[self._ahead["stop"] > at]
        if self._searching_from != at:
            self.open_pa = detector.open_pa
            if self._open_at(at):
                return at
            self._searching_from = at
        while not (ends := self._ahead["stop"][self._ahead["end"] == _NATURAL]).size:
            if (detector.pore == "open" and detector.residual == 1) or detector.position == total:  # not at 0 mV
                return detector.position
            self._feed(stride if detector.capture else stride // 10 + 1, at)
            if detector.position > give_up:
                return None
        return min(int(ends[0]) + self._edge, total)

    def _open_at(self, at: int) -> bool:
        """The detector may be up to a stride past this place, after the last search."""
        if len(self._ahead):
            return bool(self._ahead[0]["start"] > at)
        capture = self._detector.capture
        return capture.start > at if capture else self._detector.pore == "open"

    def _feed(self, count: int, at: int) -> None:
        start = self._detector.position
        block = self._recording.block(start, min(start + count, self._recording.samples))
        events = self._detector.feed(block.pa, block.marks)
        if len(events):
            events = np.concatenate([self._ahead, events], dtype=events.dtype)
            self._ahead = events[(events["stop"] > at) & (events["end"] != _WITHDRAWN)]
