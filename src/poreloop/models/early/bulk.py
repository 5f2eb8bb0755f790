"""Weighing many blockades at once, for files of brief events. The calls are those that `EarlyLook` makes one by one."""

import math

import numpy as np

from poreloop.compiled import kernel
from poreloop.dsp.resample import frames_of
from poreloop.models.classifier import Weighed, unknown_confidence
from poreloop.models.dwell.levels import follow_levels
from poreloop.models.early import rules
from poreloop.models.early.kernels import FEATURES, PLAIN, add_frames, empty_tally, judge, plain_features, weigh_tallies
from poreloop.models.early.model import EVIDENCE_REACH, SHAPE_POINTS, Model, Stages, shape_of
from poreloop.models.early.reading import WILDEST
from poreloop.records import Samples

# Where a blockade lies in the signal, and what its run has learnt by then. The noise is as for `EarlyLook.adapt`.
BLOCKADE = np.dtype(
    [(name, "i8") for name in ("start", "stop", "whole", "least_frames")]
    + [(name, "f8") for name in ("open_pa", "factor", "noise")]
)

_FIRST, _LATEST, _END = range(3)  # the verdicts that are kept
_DECIDED, _CALLED, _AT, _FRAMES = range(
    4
)  # samples at the first call; the last label; checkpoint and frames at the end
_NOT_YET, _UNKNOWN = -2, -1

_first_call_is_due = kernel()(rules.first_call_is_due)
_revision_is_due = kernel()(rules.revision_is_due)
_next_revision = kernel()(rules.next_revision)


def weigh_many(model: Model, error_rate: float | None, pa: Samples, step: int, blockades: np.ndarray) -> Weighed:
    """The signal's rate is `step` times the model's. No blockade may be empty."""
    framing, count, classes = model.framing, len(blockades), len(model.ending.constants)
    noises = framing.noise(blockades["noise"])
    verdicts, marks = np.zeros((3, count, classes + 1)), np.zeros((4, count), np.int64)
    features, shapes = np.zeros((count, FEATURES)), np.zeros((count, SHAPE_POINTS))
    sizes = step, framing.width, framing.settle, float(framing.frame_noise), framing.frame_s, float(model.whole_frames)
    risk, tally = rules.revision_risk(error_rate), empty_tally(len(framing.levels))[None]
    _weigh(pa, blockades, noises, sizes, framing.levels, model.stages, risk, tally, verdicts, marks, features, shapes)

    (first, latest, end), (decided, called, at, frames) = verdicts, marks
    left = np.flatnonzero((frames > 0) & (blockades["whole"] > 0))
    noisier = np.maximum(noises[left] / framing.frame_noise, 1.0)
    end[left] = model.ending_verdicts(at[left], end[left], features[left], frames[left], noisier, shapes[left])
    late = called == _NOT_YET
    first[late], decided[late] = end[late], (blockades["stop"] - blockades["start"])[late]
    latest[frames > 0] = end[frames > 0]
    called = np.where(late | ((frames > 0) & ~rules.end_is_in_doubt(end[:, -1])), _labels(end), called)
    chances = np.where(verdicts[:_END, :, -1:] > 1, np.nan, np.minimum(np.exp(verdicts[:_END, :, :-1]), 1.0))
    confidence = chances[_FIRST].max(1)
    confidence[first[:, -1] > 1] = [*map(unknown_confidence, first[first[:, -1] > 1, -1].tolist())]
    return Weighed(_labels(first), called, confidence, decided, *chances)


def _labels(verdicts: np.ndarray) -> np.ndarray:
    return np.where(verdicts[:, -1] > 1, _UNKNOWN, verdicts[:, :-1].argmax(1))


@kernel()
def _weigh(
    pa: Samples,
    blockades: np.ndarray,
    noises: np.ndarray,
    sizes: tuple[int, int, int, float, float, float],
    levels: np.ndarray,
    stages: Stages,
    revision_risk: float,
    tally: np.ndarray,
    verdicts: np.ndarray,
    marks: np.ndarray,
    features: np.ndarray,
    shapes: np.ndarray,
) -> None:
    step, width, settle, trained_noise, frame_s, whole_frames = sizes
    checkpoints, sums = stages.checkpoints, tally.reshape(-1)
    for row in range(len(blockades)):
        blockade, noise = blockades[row], noises[row]
        frames, costs = _frames(pa, blockade, step, width), np.zeros(len(levels))
        for index in range(len(sums)):
            sums[index] = 0.0
        seen, due, at, called, ended = 0, checkpoints[0], 0, _NOT_YET, False
        while not ended:
            first, stop = max(seen, settle), due
            ended = due * width * step > blockade["stop"] - blockade["start"]
            if ended:
                due, stop = len(frames), max(len(frames) - settle * blockade["whole"], 0)
                if called != _NOT_YET and not (blockade["whole"] and due < whole_frames):
                    break
                if not seen and first >= stop:
                    first, stop = due // 2, due // 2 + 1
            piece, seen = frames[first:stop], due
            add_frames(tally[0], piece, follow_levels(piece, levels, noise, costs), levels, noise)
            while at + 1 < len(checkpoints) and checkpoints[at + 1] <= seen:
                at += 1
            plain = plain_features(tally[0], noise, trained_noise).reshape(1, -1)
            verdict = _verdict(stages, at, seen, tally, plain, noises[row : row + 1], max(noise / trained_noise, 1.0))
            if ended:
                marks[_AT, row], marks[_FRAMES, row] = at, seen
                _copy(verdict, verdicts[_END, row])
                _copy(plain[0], features[row])
                _copy(shape_of(frames), shapes[row])
                break
            best = 0
            for index in range(len(verdict) - 1):
                best = index if verdict[index] > verdict[best] else best
            risk, strangeness = -math.expm1(verdict[best]), verdict[-1]
            if called == _NOT_YET:
                may_name, last = seen >= blockade["least_frames"], at + 1 == len(checkpoints)
                ready = _first_call_is_due(risk, stages.risks[at], strangeness, may_name, last)
                if not ready:
                    due = checkpoints[at + 1]
                    continue
                marks[_DECIDED, row] = seen * width * step
                _copy(verdict, verdicts[_FIRST, row])
            else:
                ready = _revision_is_due(risk, revision_risk, strangeness, called != _UNKNOWN and called != best)
            if ready:
                called = _UNKNOWN if strangeness > 1 else best
            verdict[-1] = strangeness if ready else 0.0
            _copy(verdict, verdicts[_LATEST, row])
            due = _next_revision(checkpoints, seen, frame_s)
        marks[_CALLED, row] = called


@kernel()
def _frames(pa: Samples, blockade: np.void, step: int, width: int) -> Samples:
    start, open_pa, factor = blockade["start"], np.float32(blockade["open_pa"]), np.float32(blockade["factor"])
    picked, one = np.empty((blockade["stop"] - start + step - 1) // step, np.float32), np.float32(1)
    for index in range(len(picked)):
        picked[index] = pa[start + index * step] / open_pa
    frames = frames_of(picked, min(width, len(picked)))
    for index in range(len(frames)):
        frame = min(frames[index], np.float32(WILDEST)) if frames[index] > -WILDEST else np.float32(-WILDEST)
        frames[index] = frame if blockade["factor"] == 1 else one - (one - frame) * factor
    return frames


@kernel()
def _verdict(
    stages: Stages, at: int, frames: int, tally: np.ndarray, plain: np.ndarray, noise: np.ndarray, noisier: float
) -> np.ndarray:
    """As `Stages.verdict`."""
    longest, clouds = stages.checkpoints[-1], stages.clouds[at]
    found = weigh_tallies(tally, plain, noise, longest, stages.rates, stages.offsets, clouds)
    if frames > longest:
        further = weigh_tallies(tally, plain, noise, EVIDENCE_REACH * longest, stages.rates, stages.offsets, clouds)
        _copy(further[0, 0].reshape(-1), found[0, 0].reshape(-1))
    for group in range(len(stages.classes)):
        found[0, 1, group, PLAIN] /= noisier
    return judge(found, plain, stages.kinds[at], stages.scaling[at], stages.slopes[at], stages.classes)[0]


@kernel()
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for index in range(len(source)):  # an array assignment is far slower to compile
        target[index] = source[index]
