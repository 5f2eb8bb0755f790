"""Fitting what judges a molecule that is still in the pore, checkpoint by checkpoint."""

from typing import NamedTuple

import numpy as np

from poreloop.models.early.calibration import fit_weights
from poreloop.models.early.kernels import FEATURES, KINDS, judge, standardised, weigh_tallies
from poreloop.models.early.model import Stages
from poreloop.models.early.profiles import Tallies, fit_clouds, fit_profiles

_FOLDS = 5
_TRUSTED = np.array([0.8, 0.8, 0.1])  # weight of each kind of evidence before any is seen; the last repeats the others
_LEAST_LIMITS = np.array([4.5, 4.2, 7.0])  # of each kind's misfit


class Groups(NamedTuple):
    """Classes, split where one holds several kinds of molecule."""

    member: np.ndarray  # group × molecule, 1 where it belongs
    classes: np.ndarray  # of each group
    staying: np.ndarray  # checkpoint × group: the share of its class that is in it and still in the pore


def scaling_of(features: np.ndarray) -> np.ndarray:
    return np.array([features.mean(0), features.std(0) + 1e-4])


def fit_stages(
    checkpoints: np.ndarray, passing: list[Tallies], ends: Tallies, groups: Groups
) -> tuple[Stages, np.ndarray]:
    """The stages but for their `risks`, and each molecule's chance of a wrong call at each (NaN once it is gone).

    Weights and limits are fitted to evidence from profiles that did not see the molecule, or they would be too bold.
    """
    member = groups.member
    folds = (member.cumsum(1) * member).sum(0).astype(int) % _FOLDS
    views = [member * (folds != fold) for fold in range(_FOLDS)] + [member]
    profiles = [fit_profiles(ends, view) for view in views]
    moments: list[np.ndarray | None] = [None] * len(views)
    risks = np.full((len(checkpoints), len(folds)), np.nan)
    rows, fitted = [], None
    for at, here in enumerate(passing):
        found = np.empty((len(here.molecules), 2, len(member), KINDS))
        for fold, view in enumerate(views):
            clouds, moments[fold] = fit_clouds(here.features, view[:, here.molecules], moments[fold])
            out = folds[here.molecules] == fold
            held_out = here.tallies[out], here.features[out], here.noises[out]
            found[out] = weigh_tallies(*held_out, checkpoints[-1], *profiles[fold], clouds)
        own, scaling, prior = member[:, here.molecules], scaling_of(here.features), np.log(groups.staying[at])
        shares = (groups.staying[at] / np.maximum(own.sum(1), 1)) @ own
        fitted = fit_weights(found[:, 0], standardised(here.features, scaling), prior, own, shares, _TRUSTED, fitted)
        misfits = found[np.arange(len(found)), 1, own.argmax(0)]
        limits = np.maximum(1.1 * np.quantile(misfits, 0.99, axis=0), _LEAST_LIMITS)
        kinds, slopes = np.array([fitted[0], limits]), fitted[1].copy()
        slopes[:, FEATURES] += prior
        verdicts = judge(found, here.features, kinds, scaling, slopes, groups.classes)
        risks[at, here.molecules] = risk_of(verdicts[:, :-1])
        rows.append((clouds, kinds, scaling, slopes))
    clouds, kinds, scaling, slopes = (np.array(column) for column in zip(*rows, strict=True))
    unset = np.zeros(len(checkpoints))
    return Stages(groups.classes, *profiles[-1], checkpoints, clouds, kinds, scaling, slopes, unset), risks


def risk_of(scores: np.ndarray) -> np.ndarray:
    """The chance that the best class is wrong, from each molecule's log odds."""
    return -np.expm1(scores.max(1) - np.logaddexp.reduce(scores, 1))
