"""Training the shape model, on copies of the blockades as other passages through other pores might have given them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, uniform_filter1d
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from poreloop.dsp.resample import frames_of
from poreloop.models.classifier import Blockade
from poreloop.models.dwell.levels import noise_of
from poreloop.models.shape.model import OTHER, PASSED, STEP, Calibration, Shape
from poreloop.models.shape.network import Learner, Network
from poreloop.models.shape.outline import EVEN, POINTS, outline_of
from poreloop.records import Samples

_BATCH, _ROUNDS, _STEPS, _RATE = 38, 250, (600, 1600), 0.02  # copies a step; rounds through the data; limits on steps
_SMOOTHING = 0.05  # of each label, spread over all classes
_MADE_UP = 500
_MOST_FRAMES = 8 * POINTS

# How the copies differ. Each is a standard deviation unless it says otherwise, and heights are for outlines of
# the usual height.
_USUAL_HEIGHT, _LEAST_HEIGHT = 0.25, 0.02  # of an outline, rms; fainter ones are magnified to the first
_KNOTS = np.array([np.interp(np.linspace(0, 7, POINTS), np.arange(8), row) for row in np.eye(8)], np.float32)
_UNEVEN_SPEED, _BUMP_HEIGHT, _WANDER = 0.27, 0.15, 0.1
_FOLD_HEIGHT = 0.4  # half of the copies start with a step, as a folded molecule does
_MOST_NOISE, _MOST_BLUR, _MOST_TRIMMED = 0.3, 0.33, 0.03
_PARTIAL, _LEAST_SHOWN = 0.6, 0.15  # the share of copies that show only the start, and the least of it that they show
# Copies of no class, in each step: made-up shapes, and training blockades with a bump taken out or put in.
_OTHERS, _EDITED = 2, 8
_FURTHEST_BUMP = 0.15  # a new bump lies within this share of the blockade from the one that it copies

_RISK = 0.02
_LEAST_OTHER = 0.25  # for `Calibration.usual_other`, which a few held-out blockades may put too low
_IN_TIME = 0.94  # the share of first calls that come while the molecule is in the pore, if no error rate is set
_FIRST, _LAST = 0.35, 4.0  # weighings, in lengths of a short and of a long training blockade


class _Parts(NamedTuple):
    """The network's outputs at every weighing of some molecules."""

    molecules: np.ndarray
    times_s: np.ndarray
    outputs: np.ndarray


def has_shape(blockades: Sequence[Blockade]) -> bool:
    """Whether most of these blockades have bumps or steps that stand clear of their own noise."""
    some = [each.fraction for each in blockades[:: len(blockades) // 40 + 1]]
    return 2 * sum(len(fraction) >= 48 and _stands_clear(fraction) for fraction in some) > len(some)


def _stands_clear(fraction: Samples) -> bool:
    inner = frames_of(np.ascontiguousarray(fraction, np.float32), len(fraction) // 48)[3:-3]
    return bool(np.abs(inner - np.median(inner)).max() > 4.5 * noise_of([inner]))


class ShapeFitting:
    """Learns from the blockades in `trained_on` first, so that those in `held_out` can calibrate and judge it."""

    def __init__(
        self, blockades: Sequence[Blockade], classes: np.ndarray, trained_on: np.ndarray, held_out: np.ndarray
    ) -> None:
        fractions = (np.ascontiguousarray(each.fraction, np.float32) for each in blockades)
        self._frames = [frames_of(each, -(-len(each) // _MOST_FRAMES)) for each in fractions]
        self._lengths_s = np.array([len(each.fraction) / each.rate_hz for each in blockades])
        self._classes, self._held_out = classes, held_out
        heights = [outline_of(frames, EVEN)[0][POINTS // 16 : -POINTS // 16].std() for frames in self._frames]
        self._gain = _USUAL_HEIGHT / float(np.clip(np.quantile(heights, 0.75), _LEAST_HEIGHT, _USUAL_HEIGHT))
        self._rng = np.random.default_rng(0)
        self._frames += [_any_shape(self._rng) for _ in range(_MADE_UP)]
        self._network = Network.untrained(classes.max() + 3, self._rng)
        self._steps = int(np.clip(_ROUNDS * len(classes) / _BATCH, *_STEPS))
        self._learn(trained_on, self._steps, _RATE)
        self._outputs = self._run([outline_of(self._frames[row], EVEN)[0] for row in held_out], True)
        self.held_out_calls = self._outputs[:, :OTHER].argmax(1)

    def finish(self, pores: np.ndarray, error_rate: float | None, longest_s: float) -> Shape:
        """Calibrate on the blockades that were held out, and then learn from those too."""
        short_s, usual_s, long_s = np.quantile(self._lengths_s, [0.1, 0.5, 0.9]).tolist()
        last_s = min(_LAST * long_s, longest_s)
        first_s = min(_FIRST * short_s, last_s)
        parts = self._parts(first_s, last_s)
        sharpness = (
            _sharpness(parts.outputs, self._classes[parts.molecules], len(self._held_out)),
            _sharpness(self._outputs, self._classes[self._held_out], len(self._held_out)),
        )
        risk = error_rate or _RISK
        other = max(float(np.quantile(softmax(self._outputs[:, :PASSED], 1)[:, -1], 0.9)), _LEAST_OTHER)
        leaving = (0.0, 0.0, -1.0) if error_rate else self._leaving(parts, pores, sharpness[0], risk)
        self._learn(np.arange(len(self._classes)), self._steps // 2, _RATE / 2)
        depths = [outline_of(frames, EVEN)[1] for frames in self._frames[:-_MADE_UP]]
        low, high = np.quantile(depths, [0.02, 0.98]).tolist()
        self._network.weights[0] *= self._gain
        return Shape(self._network, Calibration(first_s, last_s, usual_s, sharpness, risk, leaving, (low, high), other))

    def _learn(self, rows: np.ndarray, steps: int, rate: float) -> None:
        learner, classes = Learner(self._network), self._classes
        chances = 1 / np.bincount(classes[rows])[classes[rows]]
        known = self._rng.choice(rows, (steps, _BATCH - _OTHERS), p=chances / chances.sum())
        others = len(classes) + self._rng.integers(_MADE_UP, size=(steps, _OTHERS))
        kinds = classes.max() + 2
        targets = (1 - _SMOOTHING) * np.eye(kinds)[np.append(classes, [kinds - 1] * _MADE_UP)] + _SMOOTHING / kinds
        for step, batch in enumerate(np.hstack([known, others])):
            outlines, flags, shown = self._copies(batch)
            tape: list[object] = []
            outputs = self._network.run(outlines, flags, tape)
            misses = (outputs[:, PASSED] - np.log(shown)) * (batch < len(classes))
            wanted = targets[batch]
            wanted[:_EDITED] = targets[-1]
            slopes = np.column_stack([softmax(outputs[:, :PASSED], 1) - wanted, misses])
            gradients = self._network.gradients(tape, slopes.astype(np.float32))
            learner.step(gradients, rate * min(1, (step + 1) / 20, 1.5 * (1 - step / steps)))

    def _copies(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An altered outline of each, the network's flags, and the share of the blockade that it shows. The first
        few are edited."""
        rng, count = self._rng, len(rows)

        def normal(spread: float, columns: int) -> np.ndarray:
            return spread * rng.standard_normal((count, columns), np.float32)

        edges = np.zeros((count, POINTS + 1))
        np.cumsum(np.exp(normal(_UNEVEN_SPEED, len(_KNOTS)) @ _KNOTS), 1, out=edges[:, 1:])
        whole, start = rng.random(count) > _PARTIAL, _MOST_TRIMMED * rng.random(count)
        shown = 1 - rng.random(count) ** 1.3 * np.where(whole, _MOST_TRIMMED, 1 - _LEAST_SHOWN)
        edges = start[:, None] + edges * ((shown - start) / edges[:, -1])[:, None]
        outlines = np.array([outline_of(self._frames[row], each)[0] for row, each in zip(rows, edges, strict=True)])
        for outline, share in zip(outlines[:_EDITED], shown, strict=False):
            _edit(outline, _FURTHEST_BUMP / share, rng)
        # The network is told of a copy that runs backwards, so it makes use of them only if the classes allow.
        backwards = whole & (rng.random(count) < 0.5)
        outlines[backwards] = outlines[backwards, ::-1]
        outlines *= self._gain * np.exp(normal(_BUMP_HEIGHT, 1))
        outlines += normal(_WANDER, len(_KNOTS)) @ _KNOTS
        # Noise of any colour, and a slower filter, hide the marks that a pore's depth and speed leave on an outline.
        noise = _smoothed(normal(_MOST_NOISE, POINTS), rng.uniform(0, _MOST_BLUR, (count, 1)))
        outlines = _smoothed(outlines, rng.uniform(0, _MOST_BLUR, (count, 1)))
        outlines += noise * rng.random((count, 1), np.float32)
        outlines += normal(_FOLD_HEIGHT, 1) * (np.arange(POINTS) < rng.uniform(-POINTS, POINTS, (count, 1)))
        return outlines, np.column_stack([whole, backwards]).astype(np.float32), shown

    def _run(self, outlines: list[Samples], whole: bool) -> np.ndarray:
        pieces = np.array_split(self._gain * np.array(outlines), len(outlines) // _BATCH + 1)
        flags = np.array([whole, 0], np.float32)
        return np.concatenate([self._network.run(each, np.tile(flags, (len(each), 1))) for each in pieces])

    def _parts(self, first_s: float, last_s: float) -> _Parts:
        times_s = first_s * STEP ** np.arange(math.floor(math.log(last_s / first_s, STEP)) + 1)
        shown = times_s / self._lengths_s[self._held_out, None]
        shown[:, 0] = np.minimum(shown[:, 0], 1.0)
        rows, steps = np.nonzero(shown <= 1)
        molecules = self._held_out[rows]
        outlines = [
            outline_of(self._frames[m], EVEN * s)[0] for m, s in zip(molecules, shown[rows, steps], strict=True)
        ]
        return _Parts(molecules, times_s[steps], self._run(outlines, False))

    def _leaving(self, parts: _Parts, pores: np.ndarray, sharpness: float, risk: float) -> tuple[float, float, float]:
        """The weights that tell how much of a blockade has passed, less the share at which a call must come."""
        passed = np.log(parts.times_s / self._lengths_s[parts.molecules])
        usual_s = {pore: np.median(self._lengths_s[pores == pore]) for pore in np.unique(pores)}
        times = np.log(parts.times_s / [usual_s[pore] for pore in pores[parts.molecules]])
        clues = np.column_stack([parts.outputs[:, PASSED], times, np.ones(len(passed))])
        weights = np.linalg.lstsq(clues, passed)[0]
        sure = softmax(sharpness * parts.outputs[:, :OTHER], 1).max(1) >= 1 - risk
        starts = np.flatnonzero(np.diff(parts.molecules, prepend=-1))
        furthest = np.maximum.reduceat(np.where(sure, 0.0, clues @ weights), starts)
        weights[2] -= np.quantile(furthest, 1 - _IN_TIME, method="lower")
        return float(weights[0]), float(weights[1]), float(weights[2])


def _smoothed(rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each point takes this share from either neighbour, twice."""
    for _ in range(2):
        rows[:, 1:-1] += shares.astype(np.float32) * np.diff(rows, 2)
    return rows


def _edit(outline: Samples, reach: float, rng: np.random.Generator) -> None:
    """Take a bump out, or put in another like it, as in a barcode that was not trained on.

    Some edits give a trained class. That class's own copies far outnumber them, so it keeps its name.
    """
    heights = np.abs(uniform_filter1d(outline, 3) - median_filter(outline, POINTS // 4))
    heights[: POINTS // 32] = heights[-POINTS // 32 :] = 0
    weights = np.cumsum(heights.astype(float) ** 4)
    middle = min(int(weights.searchsorted(rng.random() * weights[-1])), POINTS - 1)
    low = np.flatnonzero(heights <= heights[middle] / 3)
    first, stop = low[low <= middle].max() - 1, low[low >= middle].min() + 2
    if (width := min(stop, POINTS) - (first := max(first, 0))) > POINTS // 4:
        return
    places = np.arange(POINTS // 32, POINTS - POINTS // 32 - width)
    tallest = maximum_filter1d(heights, width)[places + width // 2]
    tallest += 0.3 * heights[middle] * rng.random(len(places)) + (np.abs(places - first) > reach * POINTS)
    source, target = rng.permutation([first, places[tallest.argmin()]])
    piece = outline[source : source + width]
    outline[target : target + width] = piece - piece[[0, -1]].mean() + outline[[target, target + width - 1]].mean()


def _any_shape(rng: np.random.Generator) -> Samples:
    """A flat blockade, or one that jumps at random among a few depths."""
    depths = rng.lognormal(0, 0.5, rng.integers(1, 5))
    jumps = np.cumsum(rng.random(POINTS) < rng.uniform(0, 0.12))
    return (1 - 0.1 * depths[jumps % len(depths)]).astype(np.float32)


def _sharpness(outputs: np.ndarray, classes: np.ndarray, molecules: int) -> float:
    """The factor on the scores that makes their chances honest. Where few molecules say, it stays near 1."""
    shares = 1 / np.bincount(classes)[classes]

    def loss(log_factor: float) -> float:
        right = log_softmax(math.exp(log_factor) * outputs[:, :OTHER], 1)[np.arange(len(classes)), classes]
        return -molecules * np.average(right, weights=shares) + 4 * log_factor**2

    return math.exp(minimize_scalar(loss, bounds=(-3, 1), method="bounded").x)
