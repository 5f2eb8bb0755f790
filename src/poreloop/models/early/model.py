"""A trained early model, which is plain arrays, and what it makes of a reading."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from poreloop.compiled import kernel
from poreloop.models.early.kernels import PLAIN, judge, standardised, weigh_tallies
from poreloop.models.early.reading import Framing, Reading
from poreloop.records import Samples

SHAPE_POINTS = 48
WHOLE_REACH = 1.25  # times the last checkpoint: a blockade that ends by then is also judged as a whole
EVIDENCE_REACH = 8  # times the last checkpoint: the most signal that counts in full
_AT_ONCE = 128  # blockades, whose distances then stay in the processor's cache
ENDING_KINDS = 4  # the running verdict, the dwell, the nearest summaries, the nearest shapes


class Stages(NamedTuple):
    """For a molecule that is still in the pore. All but the first three have a row for each checkpoint."""

    classes: np.ndarray  # of each group: a class is one group, or several if it holds several kinds of molecule
    rates: np.ndarray
    offsets: np.ndarray
    checkpoints: np.ndarray  # in frames from the capture's start
    clouds: np.ndarray
    kinds: np.ndarray
    scaling: np.ndarray
    slopes: np.ndarray
    risks: np.ndarray  # the chance of error at or under which a first call is made

    def verdict(self, reading: Reading) -> tuple[int, np.ndarray]:
        """The last checkpoint passed, and `kernels.judge`'s verdict there."""
        at = max(int(self.checkpoints.searchsorted(reading.frames, "right")) - 1, 0)
        features, longest = reading.features()[None], self.checkpoints[-1]
        seen, profiles = (reading.tally[None], features, np.array([reading.noise])), (self.rates, self.offsets)
        found = weigh_tallies(*seen, longest, *profiles, self.clouds[at])
        if reading.frames > longest:  # the evidence goes on growing, but no limit of misfit was learnt this far
            found[0, 0] = weigh_tallies(*seen, EVIDENCE_REACH * longest, *profiles, self.clouds[at])[0, 0]
        found[0, 1, :, PLAIN] /= reading.noisier
        return at, judge(found, features, self.kinds[at], self.scaling[at], self.slopes[at], self.classes)[0]


class _Neighbours(NamedTuple):
    examples: np.ndarray  # example × dimension
    votes: np.ndarray  # example × class
    reach: np.ndarray  # the kernel's squared width, and the squared distance past which a blockade is strange


class Neighbours(_Neighbours):
    """Kernel ridge regression of the class on a description of a whole blockade."""

    def weigh(self, descriptions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each description, each class's score and the strangeness."""
        scores, nearest = np.zeros((len(descriptions), self.votes.shape[1])), np.zeros(len(descriptions))
        if not len(self.examples):
            return scores, nearest
        (rows, squares), votes = self._placed(descriptions), self.votes.astype(np.float32)
        rows = np.column_stack([2 * rows, -squares, np.ones(len(rows), np.float32)])
        for first in range(0, len(rows), _AT_ONCE):
            exponents = rows[first : first + _AT_ONCE] @ self._columns
            nearest[first : first + _AT_ONCE] = -exponents.max(1)
            exponents.clip(-50, 0, out=exponents)  # denormal numbers are slow
            scores[first : first + _AT_ONCE] = np.exp(exponents, out=exponents) @ votes
        return scores, np.sqrt(np.maximum(nearest, 0) * self.reach[0] / self.reach[1])

    @cached_property
    def _columns(self) -> np.ndarray:
        """With these, −|a − b|² for every example is one matrix product."""
        rows, squares = self._placed(self.examples)
        return np.ascontiguousarray(np.vstack([rows.T, np.ones(len(rows), np.float32), -squares]))

    def _placed(self, descriptions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In widths from an example, which keeps rounding small; and the squared lengths."""
        rows = ((descriptions - self.examples[0]) / self.reach[0] ** 0.5).astype(np.float32)
        return rows, np.einsum("ij,ij->i", rows, rows)


class Ending(NamedTuple):
    """For a molecule that left by itself."""

    hazards: np.ndarray  # checkpoint × class: the log chance of leaving before the next one
    scaling: np.ndarray  # of the plain features
    weights: np.ndarray  # of each of the `ENDING_KINDS`
    constants: np.ndarray  # of each class


class Model(NamedTuple):
    framing: Framing
    stages: Stages
    ending: Ending
    summaries: Neighbours
    shapes: Neighbours

    @property
    def whole_frames(self) -> float:
        """A blockade of fewer frames is judged anew as a whole. It is 0 for a model that learnt from no whole ones."""
        return WHOLE_REACH * self.stages.checkpoints[-1] if len(self.summaries.examples) else 0.0

    def knows_whole(self, frames: int) -> bool:
        return bool(frames < self.whole_frames)

    def ending_verdicts(
        self,
        at: np.ndarray,
        running: np.ndarray,
        features: np.ndarray,
        frames: np.ndarray,
        noisier: np.ndarray,
        shapes: np.ndarray,
    ) -> np.ndarray:
        """Add to each `running` verdict what only the whole blockade shows: its length and its shape."""
        by_summary, strangeness = self.summaries.weigh(summaries_of(features, frames, self.ending.scaling))
        evidence = running[:, :-1], self.ending.hazards[at], by_summary, self.shapes.weigh(shapes)[0]
        scores = sum(map(np.multiply, evidence, self.ending.weights), self.ending.constants)
        strangeness = strangeness / noisier if len(self.summaries.examples) else running[:, -1]
        return np.column_stack([scores - np.logaddexp.reduce(scores, 1, keepdims=True), strangeness])


def summaries_of(features: np.ndarray, frames: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    return np.column_stack([standardised(features, scaling), np.log(frames)])


@kernel()
def shape_of(frames: Samples) -> np.ndarray:
    """The blockade stretched to a fixed length."""
    shape, span = np.empty(SHAPE_POINTS), len(frames) / SHAPE_POINTS
    for point in range(SHAPE_POINTS):
        low, high, area = point * span, (point + 1) * span, 0.0
        for index in range(int(low), min(int(high) + 1, len(frames))):
            area += frames[index] * (min(index + 1, high) - max(index, low))
        shape[point] = area / span
    return shape
