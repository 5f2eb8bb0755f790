"""The replay rig: an ejection cuts the blockade short, plays a pulse, and goes on where the file's pore is open."""

from collections import deque
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from poreloop.drivers.replay.scout import Scout
from poreloop.drivers.software import SoftwareRig
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.errors import PoreloopError
from poreloop.recordings.recording import Recording
from poreloop.records import Block, GainChange, Jump, Mark, Scaling, VoltageChange

_READ_AHEAD_SAMPLES = 1 << 15


class ReplayRig(SoftwareRig):
    """A file waits for a slow reader, so nothing is ever lost. The file's voltage holds wherever no pulse does."""

    adjustable = False

    def __init__(self, recording: Recording, *, paced: bool, detector: DetectorSettings | None = None) -> None:
        super().__init__(recording.source, paced)
        self.recording = recording
        self._file_marks = deque(recording.marks)  # may take a pass through the file, which must not fall in the run
        self._scout = Scout(recording, detector or DetectorSettings())
        self._source_position = 0
        self._ahead = Block(0, np.empty(0, recording.source.dtype), np.empty(0, np.float32))
        self._pulse_mv: float | None = None  # while a pulse is being played
        self._interrupted = False  # from the start of a pulse until the source goes on
        self._resume_at: int | None = None
        self._scaling = self.source.scaling
        self._voltage = VoltageChange(0, self.source.bias_mv)  # the file's latest

    @property
    def ended(self) -> bool:
        return self._source_position >= self.recording.samples

    def read(self, count: int) -> Block:
        start = self._position
        if self.paced:
            self._pacer.wait_for(start + count - 1)
            if not self._interrupted:
                self._scout.keep_up(self._source_position)
        if not (self._interrupted or self.ended) and self._pending.first_before(start + count) == start + count:
            block = self._from_source(count)
            self._position += len(block.raw)
            return block
        pieces: list[Block] = []
        marks: list[Mark] = []
        while self._position < start + count and not self.ended and self._take_cues(marks):
            wanted = self._pending.first_before(start + count) - self._position
            pieces.append(self._from_source(wanted) if self._pulse_mv is None else self._from_pulse(wanted))
            marks += pieces[-1].marks
            self._position += len(pieces[-1].raw)
        if len(pieces) == 1:
            return Block(start, pieces[0].raw, pieces[0].pa, marks)
        raw = np.concatenate([np.empty(0, self.source.dtype), *(piece.raw for piece in pieces)])
        return Block(start, raw, np.concatenate([np.empty(0, np.float32), *(piece.pa for piece in pieces)]), marks)

    def set_gain(self, mv_per_pa: float) -> None:
        raise PoreloopError("A replay has no gain to set: the recording's own scaling holds.")

    def _take_cues(self, marks: list[Mark]) -> bool:
        """Begin or end a pulse, if one does so here. False if no sample can be given just now."""
        cues = self._pending.take(self._position + 1)
        self._interrupted |= any(isinstance(cue, VoltageChange) and cue.pulse for cue in cues)
        if self._interrupted and self._resume_at is None:
            self._resume_at = self._scout.reopening(self._source_position)
            if self._resume_at is None:
                for cue in cues:
                    self._pending.add(cue)
                return False
        for cue in cues:
            assert isinstance(cue, VoltageChange)
            self._pulse_mv = cue.mv if cue.pulse else None
            if cue.pulse:
                marks.append(cue)
        if self._resume_at is not None and self._pulse_mv is None:
            marks += self._resume(self._resume_at)
        return not self.ended

    def _resume(self, source_sample: int) -> list[Mark]:
        scaling = self._scaling
        for skipped in self._marks_before(source_sample):
            self._note(skipped)
        self._source_position, self._interrupted, self._resume_at = source_sample, False, None
        if self.ended:
            return []
        marks: list[Mark] = [Jump(self._position, source_sample)]
        marks.append(VoltageChange(self._position, self._voltage.mv, pulse=self._voltage.pulse))
        if self._scaling != scaling:
            marks.append(GainChange(self._position, self._scaling))
        return marks

    def _note(self, mark: Mark) -> None:
        if isinstance(mark, VoltageChange):
            self._voltage = mark
        elif isinstance(mark, GainChange):
            self._scaling = mark.scaling

    def _from_source(self, count: int) -> Block:
        start = self._source_position
        self._source_position = min(start + count, self.recording.samples)
        first, raw, pa, _ = self._ahead
        if self._source_position > first + len(raw):
            stop = min(start + max(count, _READ_AHEAD_SAMPLES), self.recording.samples)
            first, raw, pa, _ = self._ahead = self.recording.block(start, stop)
        marks: list[Mark] = []
        for mark in self._marks_before(self._source_position):
            self._note(mark)
            sample = mark.sample - start + self._position
            # A jump in a replay's own recording counts in another file, which is not this run's source.
            marks.append(Jump(sample, mark.sample) if isinstance(mark, Jump) else replace(mark, sample=sample))
        inside = slice(start - first, self._source_position - first)
        return Block(self._position, raw[inside], pa[inside], marks)

    def _marks_before(self, source_sample: int) -> Iterator[Mark]:
        while self._file_marks and self._file_marks[0].sample < source_sample:
            yield self._file_marks.popleft()

    def _from_pulse(self, count: int) -> Block:
        """An open pore's current by Ohm's law, and flat, so that nobody takes it for a measurement."""
        bias_mv = self._voltage.mv
        ratio = self._pulse_mv / bias_mv if bias_mv and self._pulse_mv is not None else -1.0
        stored = _stored_value(float(np.nan_to_num(self._scout.open_pa)) * ratio, self._scaling, self.source.dtype)
        raw = np.full(count, stored, self.source.dtype)
        return Block(self._position, raw, self._scaling.to_pa(raw))


def _stored_value(pa: float, scaling: Scaling, dtype: str) -> float:
    offset_pa, pa_per_unit = scaling.coefficients[:2]
    value = float(np.clip((pa - offset_pa) / pa_per_unit, *(scaling.rails or (-np.inf, np.inf))))
    if np.dtype(dtype).kind == "f":
        return value
    limits = np.iinfo(dtype)
    return min(max(round(value), limits.min), limits.max)
