"""Emission variance amplification (EVA), and the small automaton that reads dwells from what it leaves."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from poreloop.compiled import kernel
from poreloop.models.dwell.viterbi import Chain
from poreloop.models.hmm.baum_welch import STATES, fit_hmm
from poreloop.models.hmm.features import quantise
from poreloop.records import Samples

FACTOR = 12.0

_LEARNT_FROM = 200_000  # samples; EM holds them all in memory
_BIN = 0.01  # of the open current


class Eva:
    """The paper's 50-state HMM, decoded with Gaussian emissions whose variance is multiplied by `factor`.

    Wide emissions let the transitions draw the path to the dominant levels, so the noise about each shrinks and the
    switches between them stay. Too large a factor draws close levels together. The transitions are learnt first, at
    unit variance: EM would undo an amplification made before it.
    """

    def __init__(self, levels: np.ndarray, factor: float = FACTOR, hold: int = 3) -> None:
        self.levels = levels
        self.factor = factor
        self.hold = hold

    def fit(self, signals: Sequence[Samples]) -> Self:
        spacing = max(_BIN, float(np.ptp(self.levels)) / (STATES - 16))
        low = float(np.min(self.levels) + np.max(self.levels) - STATES * spacing) / 2
        states = np.arange(STATES)
        self.window_ = (low, low + STATES * spacing)
        self.currents_ = low + (states + 0.5) * spacing
        share = max(_LEARNT_FROM // len(signals), 1000)
        signal = np.concatenate([each[:share] for each in signals])[:_LEARNT_FROM]
        onward = fit_hmm(quantise(signal, self.window_)).transitions * (1 - np.eye(STATES))
        leaving = onward.sum(1, keepdims=True)
        emissions = np.exp(-((states[:, None] - states) ** 2) / (2 * self.factor))
        # A state that training never saw has no transitions, and must not become a trap.
        self.chain_ = Chain(emissions, np.where(leaving > 0, leaving, 1.0), onward / np.maximum(leaving, 1e-30))
        return self

    def transform(self, signal: Samples) -> np.ndarray:
        """The signal with its noise reduced."""
        return self.currents_[self.chain_.decode(quantise(signal, self.window_))]

    def predict(self, signal: Samples) -> np.ndarray:
        """The index of each sample's level."""
        return read_levels(self.transform(signal), np.asarray(self.levels, float), self.hold)


@kernel()
def read_levels(currents: np.ndarray, levels: np.ndarray, hold: int) -> np.ndarray:
    """The automaton. It knows only the present reading and a count: after `hold` readings in a row nearest to
    another level, that level's dwell is taken to have begun with the first of them."""
    path = np.empty(len(currents), np.uint8)
    level = candidate = count = 0
    for sample in range(len(currents)):
        nearest = 0
        for other in range(len(levels)):
            if abs(currents[sample] - levels[other]) < abs(currents[sample] - levels[nearest]):
                nearest = other
        count = count + 1 if nearest == candidate else 1
        candidate = nearest
        if sample == 0 or (count == hold and candidate != level):
            level = candidate
            path[sample + 1 - count : sample] = level
        path[sample] = level
    return path
