"""The kinetic scheme: which levels there are and the rates between them, fitted to a sample of the blockades."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Literal, NamedTuple, get_args

import numpy as np

from poreloop.errors import PoreloopError, suggest
from poreloop.models.dwell.levels import MAD_TO_SD, OUTLIER, SWITCH_COST, find_levels, follow_levels
from poreloop.models.dwell.likelihood import Decoding, Molecules, fit_rates
from poreloop.models.dwell.switching import has_switching
from poreloop.models.dwell_duration import DurationHmm
from poreloop.models.dwell_eva import FACTOR, Eva
from poreloop.records import Samples

Method = Literal["likelihood", "duration", "eva"]

_SPIKE_S = 5e-4  # a deepest level that molecules come back from sooner than this is their spikes
_LEAST_FRAMES = 2.0  # a level whose mean dwell is shorter is made of edges
_MOST_MISFIT = 1.5  # noise units, of the typical frame from its level
_MOST_INFERRED = 3.0  # switches for each clear one
_LINKED = 0.5  # share of its switches that go to a neighbour, from which a level may be that neighbour's noise
_CLOSE_NOISES = 10.0  # and the distance to that neighbour


class Scheme(NamedTuple):
    """Without `predict`, dwells are counted by likelihood."""

    levels: np.ndarray
    rates: np.ndarray
    notes: list[str]
    predict: Callable[[Samples], np.ndarray] | None = None

    def decode(self, molecules: Molecules) -> tuple[Decoding, np.ndarray, np.ndarray]:
        """The decoding, with each molecule's seconds at each level and its switches between them."""
        if self.predict:
            decoding = Decoding(molecules, self.levels, np.concatenate([*map(self.predict, molecules.each())]))
            return decoding, *decoding.seen()
        if len(self.levels) == 1:
            decoding = Decoding(molecules, self.levels, np.zeros(len(molecules.frames), np.uint8))
            return decoding, *decoding.seen()
        decoding = Decoding(molecules, self.levels)
        decoding.refine_and_reassign(self.rates)
        decoding.refine(self.rates)
        return decoding, *decoding.expected(self.rates)


def check_method(method: Method, eva_factor: float | None) -> None:
    if method not in get_args(Method):
        raise PoreloopError(f"There is no method {method!r}. {suggest(str(method), get_args(Method))}")
    if eva_factor is not None and method != "eva":
        raise PoreloopError("An EVA factor goes with the method eva: add --method eva.")
    if eva_factor is not None and not (isinstance(eva_factor, Real) and 0 < eva_factor <= 1000):
        raise PoreloopError(f"The EVA factor is over 0 and at most 1000, not {eva_factor!r}.")


def fit_scheme(samples: list[Molecules], method: Method, eva_factor: float | None) -> Scheme:
    frames = [each for sample in samples for each in sample.each()]
    noise = float(np.median([sample.noise() for sample in samples]))
    levels = find_levels(frames, noise)
    if len(levels) > 1 and not has_switching(frames, levels, noise):
        return _flat_scheme(frames, noise)
    scheme = _without_false_levels(samples, levels, noise)
    if method == "likelihood":
        return scheme
    model = Eva(scheme.levels, eva_factor or FACTOR) if method == "eva" else DurationHmm(scheme.levels, noise)
    return scheme._replace(notes=[], predict=model.fit(frames).predict)


def _flat_scheme(frames: list[Samples], noise: float) -> Scheme:
    """Each molecule has one level. There may still be several kinds."""
    spread = max(float(np.median([each.std() for each in frames])), noise)
    levels = find_levels([np.full_like(each, np.median(each)) for each in frames], spread)
    note = "Molecules do not switch between levels more clearly than noise would, so each is taken to have one."
    return Scheme(levels, np.zeros((len(levels), len(levels))), [note], partial(_nearest_level, levels))


def _nearest_level(levels: np.ndarray, frames: Samples) -> np.ndarray:
    return np.full(len(frames), np.abs(levels - frames.mean()).argmin(), np.uint8)


def _without_false_levels(samples: list[Molecules], levels: np.ndarray, noise: float) -> Scheme:
    """Fit the rates, dropping one by one the levels that prove to be spikes, edges or a neighbour's noise."""
    while len(levels) > 1:
        decodings = [Decoding(sample, levels) for sample in samples]
        rates = fit_rates(decodings)
        shortest_s = np.full(len(levels), _LEAST_FRAMES * max(sample.frame_s for sample in samples))
        shortest_s[0] = max(shortest_s[0], _SPIKE_S)
        brevity = rates.sum(1) * shortest_s
        if brevity.max() > 1:
            levels = np.delete(levels, brevity.argmax())
        elif (joined := _join_noise(decodings, levels, rates, noise)) is not None:
            levels = joined
        else:
            return _unless_wandering(Scheme(levels, rates, []), decodings, noise)
    return Scheme(levels, np.zeros((1, 1)), [])


def _unless_wandering(scheme: Scheme, decodings: list[Decoding], noise: float) -> Scheme:
    """The likelihood counts switches that are too brief to see. Where the current wanders, it makes them up."""
    levels, molecules = scheme.levels, [each for decoding in decodings for each in decoding.molecules.each()]
    paths = [_clear_levels(levels, noise, each) for each in molecules]
    misfits = np.abs(np.concatenate(molecules) - levels[np.concatenate(paths)])
    spread = max(MAD_TO_SD * float(np.median(misfits)), noise)
    predict = partial(_clear_levels, levels, spread)
    inferred = sum(decoding.expected(scheme.rates)[1].sum(0) for decoding in decodings)
    if spread > _MOST_MISFIT * noise:
        paths = list(map(predict, molecules))
    else:  # only those count that would have been clear
        inferred = inferred * _share_clear(scheme, spread, max(decoding.molecules.frame_s for decoding in decodings))
    clear = sum(np.count_nonzero(np.diff(path)) for path in paths)
    if np.sum(inferred) <= _MOST_INFERRED * (clear + 1):
        return scheme
    note = "The current wanders off these levels, so only clear switches are counted, and brief dwells are missed."
    return scheme._replace(notes=[note], predict=predict)


def _share_clear(scheme: Scheme, noise: float, frame_s: float) -> np.ndarray:
    """Of the switches between each two levels, those whose dwells on both sides are long enough to stand out."""
    steps = np.abs(np.subtract.outer(scheme.levels, scheme.levels)) / noise
    needed_s = (4 * SWITCH_COST / np.clip(steps, 1e-3, OUTLIER) ** 2 + 1) * frame_s
    leaving_per_s = scheme.rates.sum(1)
    return np.exp(-needed_s * np.add.outer(leaving_per_s, leaving_per_s))


def _clear_levels(levels: np.ndarray, noise: float, frames: Samples) -> np.ndarray:
    return follow_levels(frames, levels, noise, np.zeros(len(levels)))


def _join_noise(decodings: list[Decoding], levels: np.ndarray, rates: np.ndarray, noise: float) -> np.ndarray | None:
    """The levels with two neighbours as one, if molecules that switch elsewhere only seem to between those."""
    for low, high in zip(range(len(levels)), range(1, len(levels)), strict=False):
        linked = rates[low, high] > _LINKED * rates[low].sum() or rates[high, low] > _LINKED * rates[high].sum()
        if not (linked and levels[high] - levels[low] < _CLOSE_NOISES * noise):
            continue
        frames = [
            each[(path == low) | (path == high)]
            for decoding in decodings
            for each, path in zip(
                decoding.molecules.each(), np.split(decoding.path, decoding.molecules.bounds[1:-1]), strict=True
            )
        ]
        if not has_switching(frames, levels[low : high + 1], noise):
            return np.concatenate([levels[:low], [np.concatenate(frames).mean()], levels[high + 1 :]])
    return None
