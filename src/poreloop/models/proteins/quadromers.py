"""Models of the signal from four residues. Each ends as one table, so predicting is a look-up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement, permutations
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from msgspec import ValidationError, convert, to_builtins

from poreloop.errors import PoreloopError
from poreloop.models.archive import read_archive, write_archive
from poreloop.models.proteins.kernels import look_up
from poreloop.models.proteins.lengths import LengthScale
from poreloop.models.proteins.residues import ABSENT, HYDROPHILICITY, SYMBOLS, VOLUME_A3, Codes

Regressor = Literal["additive", "rf", "svr", "mv"]

_KIND = "protein"
_SHAPE = (SYMBOLS,) * 4
_ORDERS = np.array(list(permutations(range(4))))
_USUAL_CORRELATION = 0.4  # of a nanospectrum with mean volume
_FOLDS = 5
_GROUP_EDGES_A3 = (110, 150, 200)  # minuscule, small, intermediate, large


@dataclass(frozen=True)
class QuadromerModel:
    """`table[a, b, c, d]` rises with the share of the current that those residues block. Its scale is free."""

    regressor: str
    table: np.ndarray
    length_scale: LengthScale | None = None

    def predict(self, codes: Codes) -> np.ndarray:
        """The theoretical nanospectrum: a value for each of the chain's length + 3 positions."""
        predicted = np.empty(len(codes) + 3, np.float32)
        look_up(self.table.ravel(), codes, predicted)
        return predicted

    def save(self, path: Path | str) -> None:
        write_archive(
            path, _KIND, {"regressor": self.regressor, "lengths": to_builtins(self.length_scale)}, {"table": self.table}
        )

    @classmethod
    def load(cls, path: Path | str) -> "QuadromerModel":
        header, arrays = read_archive(path, _KIND)
        table = arrays.get("table", np.empty(0))
        if table.shape != _SHAPE or not (np.abs(table) < 1e6).all():
            raise PoreloopError(f"{path} is damaged: it has no whole table of quadromers.")
        try:
            length_scale = convert(header.get("lengths"), LengthScale | None)
        except ValidationError as error:
            raise PoreloopError(f"{path} has a damaged scale of lengths: {error}.") from error
        return cls(str(header.get("regressor")), np.ascontiguousarray(table, np.float32), length_scale)


def load_or_mean_volume(model: QuadromerModel | str | PathLike[str] | None) -> QuadromerModel:
    if isinstance(model, str | PathLike):
        return QuadromerModel.load(Path(model))
    if not isinstance(model, QuadromerModel | None):
        raise PoreloopError(f"A protein model is a file from `poreloop protein train`, not {type(model).__name__}.")
    return model or mean_volume()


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


def _fit_sizes(quadromers: np.ndarray, signal: np.ndarray, slope: float = 2.0, misfit: float = 0.4) -> np.ndarray:
    """An effective size for each kind of residue, by a Gaussian process.

    Sizes are expected to follow volume, by up to about `slope`, and to stray from it alike for residues that are alike.
    So one protein is enough to learn from, and a residue that it lacks still gets a fair size. `misfit` is the variance
    that no size explains, allowing for errors that neighbouring positions share.
    """
    volume, water = ((each - each.mean()) / each.std() for each in (VOLUME_A3, np.log(HYDROPHILICITY)))
    alike = sum(np.exp(-0.5 * np.subtract.outer(each, each) ** 2) for each in (volume, water))
    prior = 10 + slope**2 * np.outer(volume, volume) + 0.5 * alike + 0.1 * np.eye(ABSENT)
    shares = _shares(quadromers)
    return np.linalg.solve(shares.T @ shares + misfit * np.linalg.inv(prior), shares.T @ signal)


def from_n_terminus(nanospectrum: np.ndarray, codes: Codes) -> np.ndarray:
    """A known protein's normalised nanospectrum, turned the way that some set of sizes explains best.

    Mean volume alone turns one protein in six the wrong way, at the paper's quality of signal.
    """
    quadromers, volumes = quadromers_of(codes), mean_volume().predict(codes)
    expected = _USUAL_CORRELATION * (volumes - volumes.mean()) / (volumes.std() or 1)

    def unexplained(signal: np.ndarray) -> float:
        rest = signal - expected
        return float(rest @ (rest - _shares(quadromers) @ _fit_sizes(quadromers, rest, slope=0.5, misfit=2.0)))

    return min(nanospectrum, nanospectrum[::-1], key=unexplained)


def fit_model(regressor: Regressor, chains: Sequence[Codes], nanospectra: Sequence[np.ndarray]) -> QuadromerModel:
    """Learn from known proteins. Each nanospectrum has its chain's length + 3 values, from the N terminus on."""
    if regressor == "mv":
        return mean_volume()
    unordered = np.array(list(combinations_with_replacement(range(SYMBOLS), 4)))
    values = _regression(regressor, *_examples(chains, nanospectra))(unordered)
    table = np.empty(_SHAPE, np.float32)
    for order in _ORDERS:
        table[tuple(unordered[:, order].T)] = values
    return QuadromerModel(regressor, table)


def held_out_fit(regressor: Regressor, chains: Sequence[Codes], nanospectra: Sequence[np.ndarray]) -> list[float]:
    """Each nanospectrum's correlation with its prediction, where each fifth is predicted without having been seen."""
    quadromers, signal = _examples(chains, nanospectra)
    sizes = [len(each) for each in nanospectra]
    folds = np.concatenate([np.arange(size) * _FOLDS // size for size in sizes])
    predicted = np.zeros(len(signal))
    for fold in np.unique(folds):
        held = folds == fold
        apart = np.convolve(held, np.ones(7))[3:-3] == 0  # nearer positions share residues with the held ones
        if apart.any():
            predicted[held] = _regression(regressor, quadromers[apart], signal[apart])(quadromers[held])
    parts = zip(np.split(predicted, np.cumsum(sizes)[:-1]), nanospectra, strict=True)
    return [float(np.corrcoef(part, each)[0, 1]) if part.std() * each.std() > 0 else 0.0 for part, each in parts]


def _examples(chains: Sequence[Codes], nanospectra: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    # Each nanospectrum was normalised by itself. Mean volume puts proteins of unlike make-up back on one scale.
    volumes = [mean_volume().predict(codes) for codes in chains]
    signal = np.concatenate([each * v.std() + v.mean() for each, v in zip(nanospectra, volumes, strict=True)])
    return np.concatenate([quadromers_of(codes) for codes in chains]), (signal - signal.mean()) / (signal.std() or 1)


def _regression(regressor: Regressor, quadromers: np.ndarray, signal: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The fitted function from quadromers, in rows, to their signal."""
    if regressor == "mv":
        return lambda rows: mean_volume().table[tuple(rows.T)]
    if regressor == "additive":
        sizes = _fit_sizes(quadromers, signal)
        return lambda rows: _shares(rows) @ sizes
    if regressor == "rf":
        forest = fit_forest(quadromers, signal)
        return lambda rows: forest.predict(residue_features(rows))
    from sklearn.svm import SVR

    svr = SVR(C=1000, gamma=0.001, epsilon=0.01).fit(volume_groups(quadromers), signal)
    return lambda rows: svr.predict(volume_groups(rows))
