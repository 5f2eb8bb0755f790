"""Models of the signal from four residues. Each ends as one table, so predicting is a look-up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement, permutations
from pathlib import Path
from typing import Any, Literal

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.models.archive import read_archive, write_archive
from poreloop.models.proteins.kernels import look_up
from poreloop.models.proteins.residues import ABSENT, HYDROPHILICITY, SYMBOLS, VOLUME_A3, Codes

Regressor = Literal["additive", "rf", "svr", "mv"]

_KIND = "protein"
_SHAPE = (SYMBOLS,) * 4
_ORDERS = np.array(list(permutations(range(4))))
_MISFIT_VARIANCE = 0.4  # of a normalised nanospectrum, allowing for errors that neighbouring positions share
_GROUP_EDGES_A3 = (110, 150, 200)  # minuscule, small, intermediate, large


@dataclass(frozen=True)
class QuadromerModel:
    """`table[a, b, c, d]` rises with the share of the current that those residues block. Its scale is free."""

    regressor: str
    table: np.ndarray

    def predict(self, codes: Codes) -> np.ndarray:
        """The theoretical nanospectrum: a value for each of the chain's length + 3 positions."""
        predicted = np.empty(len(codes) + 3, np.float32)
        look_up(self.table.ravel(), codes, predicted)
        return predicted

    def save(self, path: Path | str) -> None:
        write_archive(path, _KIND, {"regressor": self.regressor}, {"table": self.table})

    @classmethod
    def load(cls, path: Path | str) -> "QuadromerModel":
        header, arrays = read_archive(path, _KIND)
        table = arrays.get("table", np.empty(0))
        if table.shape != _SHAPE or not (np.abs(table) < 1e6).all():
            raise PoreloopError(f"{path} is damaged: it has no whole table of quadromers.")
        return cls(str(header.get("regressor")), np.ascontiguousarray(table, np.float32))


def load_or_mean_volume(path: Path | str | None) -> QuadromerModel:
    return mean_volume() if path is None else QuadromerModel.load(path)


@cache
def mean_volume() -> QuadromerModel:
    """The model that needs no training."""
    volumes, present = np.append(VOLUME_A3, 0), np.append(np.ones(ABSENT), 0)
    total, count = (np.add.outer(pair := np.add.outer(each, each), pair) for each in (volumes, present))
    return QuadromerModel("mv", (total / np.maximum(count, 1)).astype(np.float32))


def quadromers_of(codes: Codes) -> np.ndarray:
    """The four residues in the pore at each position, one position to a row."""
    return np.lib.stride_tricks.sliding_window_view(np.pad(codes, 3, constant_values=ABSENT), 4)


def volume_groups(quadromers: np.ndarray) -> np.ndarray:
    """How many of four residues are large, intermediate, small and minuscule. Shorter mers are scaled up to four."""
    group = np.append(3 - np.digitize(VOLUME_A3, _GROUP_EDGES_A3), -1)
    counts = (group[quadromers][..., None] == np.arange(4)).sum(axis=1)
    return 4 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def residue_features(quadromers: np.ndarray) -> np.ndarray:
    """Volume and hydrophilicity of each of four residues. An empty place takes the mean of the others."""
    features = np.vstack([np.column_stack([VOLUME_A3, HYDROPHILICITY]), [0, 0]])[quadromers]
    absent = (quadromers == ABSENT)[..., None]
    mean = features.sum(axis=1, keepdims=True) / np.maximum(4 - absent.sum(axis=1, keepdims=True), 1)
    return np.where(absent, mean, features).reshape(-1, 8)


def fit_forest(quadromers: np.ndarray, signal: np.ndarray) -> Any:
    """The paper's random forest, taught that order does not matter by seeing each quadromer in all 24 orders."""
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(100, max_features=0.25, min_samples_leaf=12, random_state=0)
    return forest.fit(residue_features(quadromers[:, _ORDERS].reshape(-1, 4)), np.repeat(signal, len(_ORDERS)))


def _shares(quadromers: np.ndarray) -> np.ndarray:
    """Each kind of residue's share of each quadromer."""
    counts = (quadromers[..., None] == np.arange(ABSENT)).sum(axis=1)
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def _fit_sizes(quadromers: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """An effective size for each kind of residue, by a Gaussian process.

    Sizes are expected to follow volume, and to stray from it alike for residues that are alike. So one protein is
    enough to learn from, and a residue that it lacks still gets a fair size.
    """
    volume, water = ((each - each.mean()) / each.std() for each in (VOLUME_A3, np.log(HYDROPHILICITY)))
    alike = sum(np.exp(-0.5 * np.subtract.outer(each, each) ** 2) for each in (volume, water))
    prior = 10 + 4 * np.outer(volume, volume) + 0.5 * alike + 0.1 * np.eye(ABSENT)
    shares = _shares(quadromers)
    return np.linalg.solve(shares.T @ shares + _MISFIT_VARIANCE * np.linalg.inv(prior), shares.T @ signal)


def fit_model(regressor: Regressor, chains: Sequence[Codes], nanospectra: Sequence[np.ndarray]) -> QuadromerModel:
    """Learn from known proteins. Each nanospectrum has its chain's length + 3 values, from the N terminus on."""
    if regressor == "mv":
        return mean_volume()
    quadromers = np.concatenate([quadromers_of(codes) for codes in chains])
    # Each nanospectrum was normalised by itself. Mean volume puts proteins of unlike make-up back on one scale.
    volumes = [mean_volume().predict(codes) for codes in chains]
    signal = np.concatenate([each * v.std() + v.mean() for each, v in zip(nanospectra, volumes, strict=True)])
    signal = (signal - signal.mean()) / (signal.std() or 1)

    unordered = np.array(list(combinations_with_replacement(range(SYMBOLS), 4)))
    if regressor == "additive":
        values = _shares(unordered) @ _fit_sizes(quadromers, signal)
    elif regressor == "rf":
        values = fit_forest(quadromers, signal).predict(residue_features(unordered))
    else:
        from sklearn.svm import SVR

        svr = SVR(C=1000, gamma=0.001, epsilon=0.01).fit(volume_groups(quadromers), signal)
        values = svr.predict(volume_groups(unordered))
    table = np.empty(_SHAPE, np.float32)
    for order in _ORDERS:
        table[tuple(unordered[:, order].T)] = values
    return QuadromerModel(regressor, table)
