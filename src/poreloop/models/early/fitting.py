"""Training the early classifier."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.models.classifier import Blockade
from poreloop.models.dwell_levels import edge_width, find_levels, frame_width, noise_of
from poreloop.models.early.calibration import fit_neighbours, fit_weights, stopping_risks, survival
from poreloop.models.early.kernels import FEATURES, KINDS, judge, standardised, weigh_tallies
from poreloop.models.early.model import SHAPE_POINTS, Ending, Model, Neighbours, Stages, shape_of, summary_of
from poreloop.models.early.profiles import fit_clouds, fit_profiles
from poreloop.models.early.reading import Framing, Reading
from poreloop.models.resample import resample
from poreloop.records import Samples

_FOLDS = 5
_LEVEL_FRAMES = 400_000  # from which the levels are found
_STEPS_S = (0.002, 0.005)  # between checkpoints, at first and later
_LEAST_LIMITS = np.array([4.5, 4.2, 7.0])  # of misfit, for each kind of evidence
_FEWEST_WHOLE = 10  # in each of two classes, for whole blockades to be learnt from
_SECONDS_PER_ERROR = 0.8  # the default price of time: 8 ms more must save one error in a hundred
_LENGTHS_PER_ERROR = 30  # the same, where blockades are so short that a call would come too late


class _Molecules(NamedTuple):
    frames: list[Samples]
    lengths: np.ndarray  # in frames
    whole: np.ndarray
    member: np.ndarray  # class × molecule, 1 where it belongs
    open_noises: list[float]


class _Readings(NamedTuple):
    tallies: list[np.ndarray]  # at each checkpoint, of the molecules that reach it
    features: list[np.ndarray]
    ends: list[Reading]  # of every molecule, at its end


def fit_model(blockades: Sequence[Blockade], classes: np.ndarray, error_rate: float | None, longest_s: float) -> Model:
    """`classes` is each blockade's class, numbered from 0."""
    framing, molecules = _frame(blockades, classes)
    checkpoints, staying, hazards = _checkpoints(molecules, framing, longest_s)
    readings = _read(molecules, framing, checkpoints)
    stages, risks = _fit_stages(molecules, readings, checkpoints, staying)
    ending, summaries, shapes, final_risks = _fit_ending(molecules, readings.ends, stages, hazards)
    if error_rate is None:
        price = 1 / min(_SECONDS_PER_ERROR / framing.frame_s, _LENGTHS_PER_ERROR * np.median(molecules.lengths))
        weights = (1 / molecules.member.sum(1)) @ molecules.member
        bars = stopping_risks(
            risks + price * checkpoints[:, None], risks, final_risks + price * molecules.lengths, weights
        )
    else:
        bars = np.full(len(checkpoints), error_rate)
    return Model(framing, stages._replace(risks=bars), ending, summaries, shapes)


def _frame(blockades: Sequence[Blockade], classes: np.ndarray) -> tuple[Framing, _Molecules]:
    rate_hz = min(blockade.rate_hz for blockade in blockades)
    some = blockades[:: max(len(blockades) // 100, 1)]
    edge = edge_width([resample(blockade.fraction, blockade.rate_hz, rate_hz) for blockade in some], rate_hz)
    durations = np.array([len(blockade.fraction) / blockade.rate_hz for blockade in blockades]) * rate_hz
    typical = min(np.median(durations[classes == group]) for group in np.unique(classes))  # of the briefest class
    width = frame_width(edge, rate_hz, typical)
    settle = round(min(2 * edge, typical / 8) / width)
    open_noise = float(np.nan_to_num(np.median([blockade.noise for blockade in blockades]), posinf=0.0))
    framing = Framing(rate_hz, width, settle, 1.0, max(open_noise, 0.0), np.zeros(1))

    framed = [framing.frames(blockade.fraction, blockade.rate_hz) for blockade in blockades]
    usable = np.flatnonzero([len(frames) for frames in framed])
    member = (classes[usable] == np.unique(classes)[:, None]).astype(float)
    if member.sum(1).min() < 2:
        raise PoreloopError("Training needs at least two blockades with some signal in every class.")
    frames = [framed[index] for index in usable]
    inner = [each[settle : len(each) - settle][: max(_LEVEL_FRAMES // len(frames), 200)] for each in frames]
    noise = noise_of(inner, -(-edge // width))
    levels = find_levels([each for each in inner if len(each)], noise)
    lengths, whole = np.array([len(each) for each in frames]), np.array([blockades[i].whole for i in usable], bool)
    molecules = _Molecules(frames, lengths, whole, member, [blockades[index].noise for index in usable])
    return framing._replace(frame_noise=noise, levels=levels), molecules


def _checkpoints(molecules: _Molecules, framing: Framing, longest_s: float) -> tuple[np.ndarray, ...]:
    """The checkpoints, and at each one every class's share that is still in the pore and its log hazard."""
    lengths, member = molecules.lengths, molecules.member
    fine, coarse = (step / framing.frame_s for step in _STEPS_S)
    fine = max(min(fine, min(np.median(lengths[own > 0]) for own in member) / 16), 2)
    points = [framing.settle + round(fine)]
    last = max(round(longest_s / framing.frame_s), points[0])
    while points[-1] < last:
        points.append(min(points[-1] + round(max(fine, min(points[-1] / 4, coarse), points[-1] / 16)), last))
    checkpoints = np.array(points, np.int64)
    staying, hazards = survival(checkpoints, lengths, molecules.whole, member)
    # Looks end where the training data do: where a class is cut off while still in the pore, or hardly any is left.
    present = (lengths >= checkpoints[:, None]) @ member.T
    known = ((present >= np.minimum(member.sum(1) / 2, 5)) | (staying < 0.2)).all(1) & (present.sum(1) >= 4)
    if not present[0].any():
        raise PoreloopError("These blockades are too short to train on: they have only a few samples each.")
    count = max(int(np.cumprod(known).sum()), 1)
    return checkpoints[:count], staying[:count], hazards[:count]


def _read(molecules: _Molecules, framing: Framing, checkpoints: np.ndarray) -> _Readings:
    tallies: list[list[np.ndarray]] = [[] for _ in checkpoints]
    features: list[list[np.ndarray]] = [[] for _ in checkpoints]
    ends = []
    for frames, whole, noise in zip(molecules.frames, molecules.whole.tolist(), molecules.open_noises, strict=True):
        reading = Reading(framing, noise)
        for at, checkpoint in enumerate(checkpoints[checkpoints <= len(frames)].tolist()):
            reading.add(frames[reading.frames : checkpoint])
            tallies[at].append(reading.tally.copy())
            features[at].append(reading.features())
        reading.add_last(frames[reading.frames :], whole)
        ends.append(reading)
    return _Readings([np.array(each) for each in tallies], [np.array(each) for each in features], ends)


def _fit_stages(
    molecules: _Molecules, readings: _Readings, checkpoints: np.ndarray, staying: np.ndarray
) -> tuple[Stages, np.ndarray]:
    """The stages, and each molecule's chance of a wrong call at each checkpoint (NaN once it is gone).

    Weights and limits are fitted to evidence from profiles that did not see the molecule, or they would be too bold.
    """
    member = molecules.member
    folds = (member.cumsum(1) * member).sum(0).astype(int) % _FOLDS
    views = [member * (folds != fold) for fold in range(_FOLDS)] + [member]
    ends, noises = np.array([end.tally for end in readings.ends]), np.array([end.noise for end in readings.ends])
    profiles = [fit_profiles(ends[seen], noises[seen], view[:, seen]) for view in views for seen in [view.any(0)]]
    moments: list[np.ndarray | None] = [None] * len(views)
    risks = np.full((len(checkpoints), len(folds)), np.nan)
    rows, fitted = [], None
    for at, (tallies, features) in enumerate(zip(readings.tallies, readings.features, strict=True)):
        here = np.flatnonzero(molecules.lengths >= checkpoints[at])
        found = np.empty((len(here), 2, len(member), KINDS))
        for fold, view in enumerate(views):
            clouds, moments[fold] = fit_clouds(features, view[:, here], moments[fold])
            out = folds[here] == fold
            found[out] = weigh_tallies(
                tallies[out], features[out], noises[here[out]], checkpoints[-1], *profiles[fold], clouds
            )
        own = member[:, here]
        scaling = np.array([features.mean(0), features.std(0) + 1e-4])
        shares = (staying[at] / np.maximum(own.sum(1), 1)) @ own
        prior = np.log(staying[at])
        standard = standardised(features, scaling)
        fitted = fit_weights(found[:, 0], standard, prior, own, shares, np.array([0.8, 0.8, 0.1]), fitted)
        misfits = found[np.arange(len(here)), 1, own.argmax(0)]
        limits = np.maximum(1.1 * np.quantile(misfits, 0.99, axis=0), _LEAST_LIMITS)
        kinds, slopes = np.array([fitted[0], limits]), fitted[1].copy()
        slopes[:, FEATURES] += prior
        risks[at, here] = -np.expm1(judge(found, features, kinds, scaling, slopes)[:, :-1].max(1))
        rows.append((clouds, kinds, scaling, slopes))
    columns = (np.array(column) for column in zip(*rows, strict=True))
    return Stages(*profiles[-1], checkpoints, *columns, np.zeros(len(checkpoints))), risks


def _fit_ending(
    molecules: _Molecules, ends: list[Reading], stages: Stages, hazards: np.ndarray
) -> tuple[Ending, Neighbours, Neighbours, np.ndarray]:
    """What judges a whole blockade, and each molecule's chance of a wrong call at its end."""
    member = molecules.member
    passed, verdicts = (np.array(column) for column in zip(*map(stages.verdict, ends), strict=True))
    risks = -np.expm1(verdicts[:, :-1].max(1))
    left = np.flatnonzero(molecules.whole)
    trusted = np.array([1.0, 1.0, 0.0, 0.0])
    if np.count_nonzero(molecules.whole @ member.T >= np.maximum(_FEWEST_WHOLE, member.sum(1) / 2)) < 1:
        none = [
            Neighbours(np.empty((0, size), np.float32), np.empty((0, len(member))), np.ones(2))
            for size in (FEATURES + 1, SHAPE_POINTS)
        ]
        return Ending(hazards, stages.scaling[0], trusted, np.zeros(len(member))), none[0], none[1], risks
    features = np.array([ends[index].features() for index in left])
    scaling = np.array([features.mean(0), features.std(0) + 1e-4])
    own = member[:, left]
    shares = (1 / member.sum(1)) @ own
    summaries, by_summary = fit_neighbours(np.array([summary_of(ends[index], scaling) for index in left]), own)
    shapes, by_shape = fit_neighbours(np.array([shape_of(molecules.frames[index]) for index in left]), own)
    evidence = np.stack([verdicts[left, :-1], hazards[passed[left]], by_summary, by_shape], -1)
    weights, slopes = fit_weights(evidence, np.empty((len(left), 0)), np.zeros(len(member)), own, shares, trusted)
    scores = evidence @ weights + slopes[:, 0]
    risks[left] = -np.expm1(scores.max(1) - np.logaddexp.reduce(scores, 1))
    return Ending(hazards, scaling, weights, slopes[:, 0].copy()), summaries, shapes, risks
