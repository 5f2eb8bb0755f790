"""A trained early model, which is plain arrays, and what it makes of a reading."""

from typing import NamedTuple

import numpy as np

from poreloop.models.early.kernels import PLAIN, judge, standardised, weigh_tallies
from poreloop.models.early.reading import Framing, Reading
from poreloop.records import Samples

SHAPE_POINTS = 48
WHOLE_REACH = 1.25  # times the last checkpoint: a blockade that ends by then is also judged as a whole
_EVIDENCE_REACH = 8  # times the last checkpoint: the most signal that counts in full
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
            found[0, 0] = weigh_tallies(*seen, _EVIDENCE_REACH * longest, *profiles, self.clouds[at])[0, 0]
        found[0, 1, :, PLAIN] /= reading.noisier
        return at, judge(found, features, self.kinds[at], self.scaling[at], self.slopes[at], self.classes)[0]


class Neighbours(NamedTuple):
    """Kernel ridge regression of the class on a description of a whole blockade."""

    examples: np.ndarray  # example × dimension
    votes: np.ndarray  # example × class
    reach: np.ndarray  # the kernel's squared width, and the squared distance past which a blockade is strange

    def weigh(self, description: np.ndarray) -> tuple[np.ndarray, float]:
        """Each class's score, and the strangeness."""
        differences = self.examples - description.astype(np.float32)
        distances = np.einsum("ij,ij->i", differences, differences)
        nearest = float(distances.min()) if len(distances) else 0.0
        return np.exp(distances / -self.reach[0]) @ self.votes, (nearest / float(self.reach[1])) ** 0.5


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

    def knows_whole(self, frames: int) -> bool:
        """Whether it was trained on whole blockades, and on ones that may be this long."""
        return bool(len(self.summaries.examples) and frames < WHOLE_REACH * self.stages.checkpoints[-1])

    def ending_verdict(self, at: int, running: np.ndarray, reading: Reading, frames: Samples) -> np.ndarray:
        """Add to the `running` verdict what only the whole blockade shows: its length and its shape."""
        by_summary, strangeness = self.summaries.weigh(summary_of(reading, self.ending.scaling))
        by_shape, _ = self.shapes.weigh(shape_of(frames))
        evidence = np.stack([running[:-1], self.ending.hazards[at], by_summary, by_shape], -1)
        scores = evidence @ self.ending.weights + self.ending.constants
        strangeness = strangeness / reading.noisier if len(self.summaries.examples) else running[-1]
        return np.append(scores - np.logaddexp.reduce(scores), strangeness)


def summary_of(reading: Reading, scaling: np.ndarray) -> np.ndarray:
    return np.append(standardised(reading.features()[None], scaling), np.log(reading.frames))


def shape_of(frames: Samples) -> np.ndarray:
    """The blockade stretched to a fixed length."""
    area = np.concatenate([[0.0], np.cumsum(frames, dtype=float)])
    edges = np.interp(np.arange(SHAPE_POINTS + 1) * (len(frames) / SHAPE_POINTS), np.arange(len(area)), area)
    return (edges[1:] - edges[:-1]) * (SHAPE_POINTS / len(frames))
