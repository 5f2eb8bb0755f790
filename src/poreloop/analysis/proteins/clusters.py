"""The paper's ways of splitting a mixture with no database: by fluctuation frequency, then by shape."""

import warnings
from collections.abc import Sequence
from typing import Literal

import numpy as np
from sklearn.cluster import AffinityPropagation
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from poreloop.analysis.proteins.nanospectra import Sample
from poreloop.errors import PoreloopError
from poreloop.models.classifier import Blockade
from poreloop.models.proteins.binning import binned, normalised
from poreloop.models.proteins.lengths import fluctuation_hz

Splitting = Literal["both", "frequency", "shape"]

MAX_MOLECULES = 3000
"""Molecules for `protein split --by shape`, which compares every pair."""

_MOST_COMPONENTS = 5
_MOLECULES_PER_COMPONENT = 10
_SHAPE_BINS = 24  # few enough that uneven speed moves little from one bin to the next


def split(molecules: Sequence[Blockade], by: Splitting = "shape") -> np.ndarray:
    """Each molecule's cluster, numbered from 0 for the largest. The data decide how many there are."""
    if by != "frequency" and len(molecules) > MAX_MOLECULES:
        raise PoreloopError(
            f"At most {MAX_MOLECULES:,} molecules can be split by shape; choose fewer with --molecules."
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # it then gives its best so far, or one cluster
        labels = np.zeros(len(molecules), int) if by == "shape" else _by_frequency(molecules)
        if by != "frequency":
            for cluster in np.unique(labels):
                members = np.flatnonzero(labels == cluster)
                labels[members] = labels.max() + 2 + _by_shape([molecules[index] for index in members.tolist()])
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[labels]


def molecule_table(sample: Sample, clusters: np.ndarray) -> dict[str, np.ndarray]:
    files, starts_s = zip(*sample.origins, strict=True)
    return {
        "file": np.array(files, object),
        "start_s": np.array(starts_s),
        "dwell_s": np.array([len(molecule.fraction) / molecule.rate_hz for molecule in sample.molecules]),
        "fluctuation_hz": np.array([fluctuation_hz(molecule) for molecule in sample.molecules]),
        "control_hz": np.array([fluctuation_hz(molecule, control=True) for molecule in sample.molecules]),
        "cluster": clusters,
    }


def _by_frequency(molecules: Sequence[Blockade]) -> np.ndarray:
    most = min(_MOST_COMPONENTS, len(molecules) // _MOLECULES_PER_COMPONENT)
    if most < 2:
        return np.zeros(len(molecules), int)
    khz = np.array([[fluctuation_hz(molecule) / 1000] for molecule in molecules])
    fits = [GaussianMixture(count, reg_covar=1e-3, random_state=0).fit(khz) for count in range(1, most + 1)]
    return min(fits, key=lambda fit: fit.bic(khz)).predict(khz)


def _by_shape(molecules: Sequence[Blockade]) -> np.ndarray:
    if len(molecules) < 3:
        return np.zeros(len(molecules), int)
    rows = normalised(binned(molecules, _SHAPE_BINS)).astype(float)
    similarity = np.maximum(rows @ rows.T, rows @ rows[:, ::-1].T) / _SHAPE_BINS - 1
    # What a new cluster costs. The usual median would cut a pure sample into more pieces the larger it is.
    preference = -(1 + 0.03 * len(molecules))
    search = AffinityPropagation(affinity="precomputed", preference=preference, damping=0.8, random_state=0)
    return search.fit_predict(similarity)
