"""Training the early classifier."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from poreloop.dsp.resample import resample
from poreloop.errors import PoreloopError
from poreloop.models.classifier import Blockade
from poreloop.models.dwell.levels import edge_width, find_levels, frame_width, noise_of, typical_length
from poreloop.models.early.calibration import fit_neighbours, fit_weights, stopping_risks, survival
from poreloop.models.early.kernels import FEATURES
from poreloop.models.early.model import (
    SHAPE_POINTS,
    WHOLE_REACH,
    Ending,
    Model,
    Neighbours,
    Stages,
    shape_of,
    summaries_of,
)
from poreloop.models.early.profiles import Tallies, split_class
from poreloop.models.early.reading import Framing, Reading
from poreloop.models.early.stages import Groups, fit_stages, risk_of, scaling_of
from poreloop.records import Samples

_LEVEL_FRAMES = 400_000  # from which the levels are found
_STEPS_S = (0.002, 0.005)  # between checkpoints, at first and later
_FEWEST_WHOLE = 10  # of one class, for whole blockades to be learnt from
_CAUTION = 0.7  # of a set error rate: chances learnt from a few hundred molecules come out a little bold

# What waiting costs when no error rate is set, counted in wrong calls.
_SECONDS_PER_ERROR = 0.7  # so 7 ms more must save one error in a hundred
_LENGTHS_PER_ERROR = 30  # the same for a brief blockade, in its own lengths
_TOO_LATE = 0.42  # a call that comes once the molecule has left; far less where even those calls are often wrong
_EJECTABLE_S = 0.002  # a briefer blockade is gone before any call could be acted on
# Classes that overlap gain a little from every millisecond. Time then costs more, at a bounded cost in errors.
_MEAN_LOOK_S, _MOST_EXTRA_ERRORS, _DEAREST = 0.058, 0.06, 3.0
# On a noisier day it costs less, so that a longer look makes up for all but so many of the errors that noise adds.
_NOISE_ERRORS, _CHEAPEST = 0.025, 0.3


class _Molecules(NamedTuple):
    frames: list[Samples]
    lengths: np.ndarray  # in frames
    whole: np.ndarray
    member: np.ndarray  # class × molecule, 1 where it belongs
    open_noises: list[float]


def fit_models(
    blockades: Sequence[Blockade],
    classes: np.ndarray,
    error_rate: float | None,
    longest_s: float,
    noisier: Sequence[float] = (),
) -> list[Model]:
    """A model of these blockades, and one for each day that is `noisier` by a factor, since noise hides brief dwells
    and spikes. `classes` is each blockade's class, numbered from 0."""
    framing, molecules = _frame(blockades, classes)
    days = [(framing, molecules), *(_noisier(framing, molecules, factor) for factor in noisier if framing.open_noise)]
    model, errors = _fit_model(*days[0], error_rate, longest_s, None)
    return [model, *(_fit_model(*day, error_rate, longest_s, errors)[0] for day in days[1:])]


def _noisier(framing: Framing, molecules: _Molecules, factor: float) -> tuple[Framing, _Molecules]:
    rng, added = np.random.default_rng(0), float(framing.frame_noise * np.sqrt(factor**2 - 1))
    frames = [each + added * rng.standard_normal(len(each), np.float32) for each in molecules.frames]
    return (
        framing._replace(frame_noise=factor * framing.frame_noise, open_noise=factor * framing.open_noise),
        molecules._replace(frames=frames, open_noises=[factor * framing.open_noise] * len(frames)),
    )


def _fit_model(
    framing: Framing, molecules: _Molecules, error_rate: float | None, longest_s: float, usual_errors: float | None
) -> tuple[Model, float]:
    """The model, and the share of errors that it expects. For a noisier day, `usual_errors` is that of training."""
    checkpoints = _checkpoints(molecules, framing, longest_s)
    passing, readings = _read(molecules, framing, checkpoints)
    ends = _stacked([(index, each.tally, each.features(), each.noise) for index, each in enumerate(readings)])
    stages, risks = fit_stages(checkpoints, passing, ends, _groups(molecules, ends, checkpoints))
    ending, summaries, shapes, final_risks = _fit_ending(molecules, readings, stages)
    if error_rate is None:
        bars, errors = _priced_risks(molecules, framing.frame_s, checkpoints, risks, final_risks, usual_errors)
    else:
        bars, errors = np.full(len(checkpoints), _CAUTION * error_rate), error_rate
    return Model(framing, stages._replace(risks=bars), ending, summaries, shapes), errors


def _frame(blockades: Sequence[Blockade], classes: np.ndarray) -> tuple[Framing, _Molecules]:
    rate_hz = min(blockade.rate_hz for blockade in blockades)
    durations = np.array([len(blockade.fraction) / blockade.rate_hz for blockade in blockades]) * rate_hz
    longest = [blockades[index] for index in np.argsort(durations)[-40:]]
    edge = edge_width([resample(each.fraction, each.rate_hz, rate_hz) for each in longest], rate_hz)
    typical = min(typical_length(durations[classes == group]) for group in np.unique(classes))  # of the briefest
    width = frame_width(edge, rate_hz, typical)
    settle = round(min(2 * edge, typical / 8) / width)
    open_noise = float(np.nan_to_num(np.median([blockade.noise for blockade in blockades]), posinf=0.0))
    open_pa = float(np.median([abs(blockade.open_pa) for blockade in blockades]))
    framing = Framing(rate_hz, width, settle, 1.0, max(open_noise, 0.0), np.zeros(1), open_pa)

    framed = [framing.frames(blockade.fraction, blockade.rate_hz, entire=True) for blockade in blockades]
    usable = np.flatnonzero([len(frames) for frames in framed]).tolist()
    member = (classes[usable] == np.unique(classes)[:, None]).astype(float)
    if member.sum(1).min() < 2:
        raise PoreloopError("Training needs at least two blockades with some signal in every class.")
    frames = [framed[index] for index in usable]
    inner = [each[settle : len(each) - settle][: max(_LEVEL_FRAMES // len(frames), 200)] for each in frames]
    noise = noise_of(inner, -(-edge // width))
    levels = find_levels([each for each in inner if len(each)], noise)
    lengths, whole = np.array([len(each) for each in frames]), np.array([blockades[i].whole for i in usable])
    molecules = _Molecules(frames, lengths, whole, member, [blockades[index].noise for index in usable])
    return framing._replace(frame_noise=noise, levels=levels), molecules


def _checkpoints(molecules: _Molecules, framing: Framing, longest_s: float) -> np.ndarray:
    lengths, member = molecules.lengths, molecules.member
    fine, coarse = (step / framing.frame_s for step in _STEPS_S)
    fine = max(min(fine, min(np.median(lengths[own > 0]) for own in member) / 16), 2)
    points = [framing.settle + round(fine)]
    last = max(round(longest_s / framing.frame_s), points[0])
    while points[-1] < last:
        points.append(min(points[-1] + round(max(fine, min(points[-1] / 4, coarse), points[-1] / 16)), last))
    checkpoints = np.array(points, np.int64)
    staying, _ = survival(checkpoints, lengths, molecules.whole, member)
    # Looks end where the training data do: where a class is cut off while still in the pore, or hardly any is left.
    present = (lengths >= checkpoints[:, None]) @ member.T
    known = ((present >= np.minimum(member.sum(1) / 2, 5)) | (staying < 0.2)).all(1) & (present.sum(1) >= 4)
    if not present[0].any():
        raise PoreloopError("These blockades are too short to train on: they have only a few samples each.")
    return checkpoints[: max(int(np.cumprod(known).sum()), 1)]


def _read(molecules: _Molecules, framing: Framing, checkpoints: np.ndarray) -> tuple[list[Tallies], list[Reading]]:
    """The tallies at each checkpoint, and every molecule's reading at its end."""
    passing: list[list[tuple]] = [[] for _ in checkpoints]
    readings = [Reading(framing, noise) for noise in molecules.open_noises]
    for index, (reading, frames) in enumerate(zip(readings, molecules.frames, strict=True)):
        for at, checkpoint in enumerate(checkpoints[checkpoints <= len(frames)].tolist()):
            reading.add(frames[reading.frames : checkpoint])
            passing[at].append((index, reading.tally.copy(), reading.features(), reading.noise))
        reading.add_last(frames[reading.frames :], bool(molecules.whole[index]))
    return [_stacked(rows) for rows in passing], readings


def _stacked(rows: list[tuple]) -> Tallies:
    return Tallies._make(np.array(column) for column in zip(*rows, strict=True))


def _groups(molecules: _Molecules, ends: Tallies, checkpoints: np.ndarray) -> Groups:
    split = [split_class(ends, own > 0) for own in molecules.member]
    member = np.array([group for groups in split for group in groups], float)
    classes = np.repeat(np.arange(len(split), dtype=np.int64), [len(groups) for groups in split])
    staying, _ = survival(checkpoints, molecules.lengths, molecules.whole, member)
    return Groups(member, classes, staying * member.sum(1) / molecules.member.sum(1)[classes])


def _fit_ending(
    molecules: _Molecules, readings: list[Reading], stages: Stages
) -> tuple[Ending, Neighbours, Neighbours, np.ndarray]:
    """What judges a whole blockade, and each molecule's chance of a wrong call at its end."""
    member, classes = molecules.member, len(molecules.member)
    _, hazards = survival(stages.checkpoints, molecules.lengths, molecules.whole, member)
    passed, verdicts = (np.array(column) for column in zip(*map(stages.verdict, readings), strict=True))
    risks = risk_of(verdicts[:, :-1])
    trusted = np.array([1.0, 1.0, 0.0, 0.0])
    left = np.flatnonzero(molecules.whole & (molecules.lengths < WHOLE_REACH * stages.checkpoints[-1]))
    own = member[:, left]
    if (own.sum(1) < np.maximum(_FEWEST_WHOLE, member.sum(1) / 2)).all():
        summaries, shapes = (
            Neighbours(np.empty((0, size), np.float32), np.empty((0, classes)), np.ones(2))
            for size in (FEATURES + 1, SHAPE_POINTS)
        )
        return Ending(hazards, stages.scaling[0], trusted, np.zeros(classes)), summaries, shapes, risks
    scaling = scaling_of(features := np.array([readings[index].features() for index in left]))
    summaries, by_summary = fit_neighbours(summaries_of(features, molecules.lengths[left], scaling), own)
    shapes, by_shape = fit_neighbours(np.array([shape_of(molecules.frames[index]) for index in left]), own)
    evidence = np.stack([verdicts[left, :-1], hazards[passed[left]], by_summary, by_shape], -1)
    shares = (1 / member.sum(1)) @ own
    weights, constants = fit_weights(evidence, np.empty((len(left), 0)), np.zeros(classes), own, shares, trusted)
    risks[left] = risk_of(evidence @ weights + constants.ravel())
    return Ending(hazards, scaling, weights, constants.ravel()), summaries, shapes, risks


def _priced_risks(
    molecules: _Molecules,
    frame_s: float,
    checkpoints: np.ndarray,
    risks: np.ndarray,
    final_risks: np.ndarray,
    usual_errors: float | None,
) -> tuple[np.ndarray, float]:
    """At each checkpoint, the chance of error under which waiting no longer pays; and the share of errors then."""
    lengths, whole, member = molecules.lengths, molecules.whole, molecules.member
    shares = (1 / member.sum(1)) @ member
    skill = 1 - np.average(final_risks, weights=shares) / (1 - 1 / len(member))
    prices = 1 / np.minimum(np.where(whole, _LENGTHS_PER_ERROR * lengths, np.inf), _SECONDS_PER_ERROR / frame_s)
    final_costs = final_risks + _TOO_LATE * skill**2 * (whole & (lengths * frame_s > _EJECTABLE_S))

    def rule(dearer: float) -> tuple[np.ndarray, float, float]:
        """The bars if time is so much dearer, and the mean look and share of errors that they give."""
        costs = risks + dearer * prices * checkpoints[:, None]
        bars = stopping_risks(costs, risks, final_costs + dearer * prices * lengths, shares)
        stops = np.vstack([risks <= bars[:, None], np.ones(len(lengths), bool)]).argmax(0)
        looks = np.minimum(np.append(checkpoints, lengths.max())[stops], lengths)
        errors = np.vstack([risks, final_risks])[stops, np.arange(len(stops))]
        return bars, np.average(looks, weights=shares) * frame_s, np.average(errors, weights=shares)

    if usual_errors is not None:
        for dearer in np.geomspace(_DEAREST, _CHEAPEST, 30):
            bars, _, errors = rule(dearer)
            if errors <= usual_errors + _NOISE_ERRORS * (dearer <= 1):
                break
        return bars, errors
    bars, look_s, errors = rule(1.0)
    most_errors = errors + _MOST_EXTRA_ERRORS
    for dearer in np.geomspace(1.05, _DEAREST, 20):
        quicker = rule(dearer)
        if look_s <= _MEAN_LOOK_S or quicker[2] > most_errors:
            break
        bars, look_s, errors = quicker
    return bars, errors
