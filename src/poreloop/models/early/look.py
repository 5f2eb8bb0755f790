"""The weighing of one molecule by its levels and kinetics: when to look, and when to call."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from poreloop.models.classifier import Call, call_of
from poreloop.models.early import rules
from poreloop.models.early.depth import LONG_FRAMES, DepthScale
from poreloop.models.early.model import SHAPE_POINTS, Model, shape_of
from poreloop.models.early.reading import Reading
from poreloop.records import UNKNOWN, Samples

WorthKeeping = Callable[[Sequence[float], float], bool]  # from each class's chance, and the seconds so far


class EarlyLook:
    def __init__(
        self, model: Model, classes: list[str], error_rate: float | None, rate_hz: float, noise: float
    ) -> None:
        self._model = model
        self._classes = classes
        self._revision_risk = rules.revision_risk(error_rate)
        self._rate_hz = rate_hz
        self._noise = noise
        self._reading = Reading(model.framing, noise)
        self._pieces: list[Samples] = []  # the frames as recorded: for the depth scale, or for a whole blockade's shape
        self._latest: Call | None = None
        self._samples = 0
        self._depth: DepthScale | None = None  # until it has learnt from this molecule
        self._open_pa, self._factor = 0.0, 1.0
        self._least_frames = 0  # before a first call may name a class
        self._teaches_first = False  # whether the depth scale learns from this molecule before it is weighed
        self._worth_keeping: WorthKeeping | None = None
        self.chances: tuple[float, ...] = ()  # from all of the signal so far
        self.due: int | None = None
        self._ask_for(int(model.stages.checkpoints[0]))

    def adapt(self, depth: DepthScale, open_pa: float, factor: float, worth_keeping: WorthKeeping | None) -> None:
        """Take what a run has learnt from its earlier molecules, before the first weighing. The look's noise is
        that of the signal once its depth is scaled by the `factor`."""
        self._depth, self._open_pa, self._factor = depth, open_pa, factor
        # A blockade that soon ends by itself costs no time to keep, so its label alone decides.
        self._worth_keeping = None if self._model.knows_whole(0) else worth_keeping
        self._least_frames = depth.least_frames
        if depth.wants_long_look(open_pa):
            checkpoints = self._model.stages.checkpoints
            wanted = checkpoints[:-1].searchsorted(LONG_FRAMES + 2 * self._model.framing.settle)
            self._teaches_first = True
            self._ask_for(int(checkpoints[wanted]))

    def teach_depth(self) -> None:
        """Let the run's depth scale learn from this molecule, unless it has."""
        if self._depth and self._pieces:
            frames = np.concatenate(self._pieces)
            self._depth.learn(
                self._model, frames, self._reading.noise / self._factor, self._open_pa, self._teaches_first
            )
        self._depth = None

    def weigh(self, fraction: Samples) -> Call | None:
        stages = self._model.stages
        frames = self._take(fraction)
        self._reading.add(frames)
        at, verdict = stages.verdict(self._reading)
        *log_chances, strangeness = verdict.tolist()
        risk = -math.expm1(max(log_chances))
        if self._latest is None:
            last = at + 1 == len(stages.checkpoints)
            may_name = self._reading.frames >= self._least_frames
            if not (ready := rules.first_call_is_due(risk, stages.risks[at], strangeness, may_name, last)):
                self._ask_for(int(stages.checkpoints[at + 1]))
                return None
        else:
            refuted = self._latest.label not in (UNKNOWN, self._classes[log_chances.index(max(log_chances))])
            ready = rules.revision_is_due(risk, self._revision_risk, strangeness, refuted)
        self._ask_for(rules.next_revision(stages.checkpoints, self._reading.frames, self._model.framing.frame_s))
        call = call_of(self._classes, log_chances, strangeness if ready else 0.0, self._samples)
        self.chances = call.chances
        if self._worth_keeping and call.chances:
            call.worth_keeping = self._worth_keeping(call.chances, self._samples / self._rate_hz)
            if self._latest and self._latest.worth_keeping and not call.worth_keeping:
                if not ready:  # the label stands, since labels must not depend on what is wanted
                    chance = call.chances[self._classes.index(self._latest.label)]
                    call = Call(self._latest.label, chance, call.samples).with_chances(call.chances, False)
                self._latest = call
                return call
        return self._if_new(call) if ready else None

    def finish(self, fraction: Samples, whole: bool) -> Call | None:
        self.due = None
        frames = self._take(fraction)
        self._reading.add_last(frames, whole)
        if self._latest and not (whole and self._model.knows_whole(self._reading.frames)):
            return None
        if not self._reading.frames:
            return Call(UNKNOWN, 0.0, self._samples)
        at, verdict = self._model.stages.verdict(self._reading)
        if whole:
            reading, shape = self._reading, np.zeros(SHAPE_POINTS)
            if self._model.knows_whole(0):
                shape = shape_of(self._scaled(np.concatenate(self._pieces)))
            seen = at, verdict, reading.features(), reading.frames, reading.noisier, shape
            (verdict,) = self._model.ending_verdicts(*(np.array([each]) for each in seen))
        *log_chances, strangeness = verdict.tolist()
        in_doubt = self._latest and rules.end_is_in_doubt(strangeness)
        call = call_of(self._classes, log_chances, strangeness, self._samples)
        self.chances = call.chances
        return None if in_doubt else self._if_new(call)

    def _take(self, fraction: Samples) -> Samples:
        self._samples += len(fraction)
        frames = self._model.framing.frames(fraction, self._rate_hz, entire=not self._reading.frames)
        seen = self._reading.frames
        if self._latest is None or seen < 2 * LONG_FRAMES or self._model.knows_whole(seen):
            self._pieces.append(frames)
        if self._teaches_first and (depth := self._depth):
            self.teach_depth()
            before, self._factor = self._factor, float(depth.factor(self._open_pa))
            self._reading = Reading(self._model.framing, self._noise * self._factor / before)
        return self._scaled(frames)

    def _scaled(self, frames: Samples) -> Samples:
        return frames if self._factor == 1 else 1 - (1 - frames) * np.float32(self._factor)

    def _ask_for(self, frames: int) -> None:
        """Counted from the frames in hand, so that rounding at another rate never leaves a checkpoint unmet."""
        wanted = max(frames - self._reading.frames, 1)
        self.due = self._samples + self._model.framing.samples(wanted, self._rate_hz)

    def _if_new(self, call: Call) -> Call | None:
        if self._latest and call.label == self._latest.label:
            return None
        self._latest = call
        return call
