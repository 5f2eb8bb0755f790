"""The weighing of one molecule: when to look, and when to speak."""

import math

import numpy as np

from poreloop.models.classifier import Call
from poreloop.models.early.model import Model
from poreloop.models.early.reading import Reading
from poreloop.records import UNKNOWN, Samples

# Strangeness is 1 at the limit for one look. Looking many times needs a margin on both sides of it.
_FAMILIAR, _STRANGE = 0.85, 1.3
_STRANGE_AFTER_CALL = 1.5
_REVISION_RISK = 0.1
_REVISION_GAPS_S = (0.02, 0.05)


class EarlyLook:
    def __init__(
        self, model: Model, classes: list[str], error_rate: float | None, rate_hz: float, noise: float
    ) -> None:
        self._model = model
        self._classes = classes
        self._revision_risk = min(error_rate or 1.0, _REVISION_RISK)
        self._rate_hz = rate_hz
        self._reading = Reading(model.framing, noise)
        self._pieces: list[Samples] = []  # the frames, for as long as they may prove to be a whole blockade
        self._label: str | None = None
        self._samples = 0
        self.due: int | None = None
        self._ask_for(int(model.stages.checkpoints[0]))

    def weigh(self, fraction: Samples) -> Call | None:
        stages, reading = self._model.stages, self._reading
        frames = self._take(fraction)
        reading.add(frames)
        at, verdict = stages.verdict(reading)
        *log_chances, strangeness = verdict.tolist()
        risk = -math.expm1(max(log_chances))
        if self._label is None or self._model.knows_whole(reading.frames):
            self._pieces.append(frames)
        if self._label is None:
            last = at + 1 == len(stages.checkpoints)
            ready = last or strangeness > _STRANGE or (risk <= stages.risks[at] and strangeness < _FAMILIAR)
            if not ready:
                self._ask_for(int(stages.checkpoints[at + 1]))
                return None
        else:
            refuted = self._label not in (UNKNOWN, self._classes[log_chances.index(max(log_chances))])
            sure = risk <= self._revision_risk and (refuted or strangeness < _FAMILIAR)
            ready = sure or strangeness > _STRANGE_AFTER_CALL
        self._ask_for(self._next_revision())
        return self._call(verdict) if ready else None

    def finish(self, fraction: Samples, whole: bool) -> Call | None:
        self.due = None
        frames = self._take(fraction)
        self._reading.add_last(frames, whole)
        if self._label is not None and not (whole and self._model.knows_whole(self._reading.frames)):
            return None
        if not self._reading.frames:
            return Call(UNKNOWN, 0.0, self._samples)
        at, verdict = self._model.stages.verdict(self._reading)
        if whole:
            verdict = self._model.ending_verdict(at, verdict, self._reading, np.concatenate([*self._pieces, frames]))
        # Such a blockade has now shown all that it has, which outweighs a call on its start.
        in_doubt = self._label is not None and _FAMILIAR <= verdict[-1] <= _STRANGE_AFTER_CALL
        return None if in_doubt else self._call(verdict)

    def _take(self, fraction: Samples) -> Samples:
        self._samples += len(fraction)
        return self._model.framing.frames(fraction, self._rate_hz, entire=not self._reading.frames)

    def _ask_for(self, frames: int) -> None:
        """Counted from the frames in hand, so that rounding at another rate never leaves a checkpoint unmet."""
        wanted = max(frames - self._reading.frames, 1)
        self.due = self._samples + self._model.framing.samples(wanted, self._rate_hz)

    def _next_revision(self) -> int:
        checkpoints, seen = self._model.stages.checkpoints, self._reading.frames
        shortest, longest = (gap / self._model.framing.frame_s for gap in _REVISION_GAPS_S)
        wanted = seen + math.ceil(min(max(min(shortest, checkpoints[-1] / 8), seen / 4), longest))
        return int(checkpoints[checkpoints.searchsorted(wanted)]) if wanted < checkpoints[-1] else wanted

    def _call(self, verdict: np.ndarray) -> Call | None:
        """The call that a verdict makes, if its label is new."""
        best, strangeness = int(verdict[:-1].argmax()), float(verdict[-1])
        if strangeness > 1:
            label, confidence = UNKNOWN, 1 - 0.5 ** (strangeness**4)
        else:
            label, confidence = self._classes[best], math.exp(verdict[best])
        if label == self._label:
            return None
        self._label = label
        return Call(label, min(confidence, 1.0), self._samples)
