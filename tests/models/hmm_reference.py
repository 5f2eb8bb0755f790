"""The paper's HMM by hmmlearn, for tests and benchmarks to compare with."""

import logging

import numpy as np
from hmmlearn.hmm import CategoricalHMM

logging.getLogger("hmmlearn").setLevel(logging.ERROR)  # it warns of every state that a look never visits


class _Plain(CategoricalHMM):
    def _check(self):
        """States that are never visited have rows of zeros, which hmmlearn would refuse to decode with."""


class _Inverted(_Plain):
    def _compute_likelihood(self, X):
        return self.emissionprob_[X[:, 0]]


def hmmlearn_fit(symbols, inverted=False):
    """The Viterbi path, and the model after five rounds."""
    model = (_Inverted if inverted else _Plain)(
        50, n_features=50, n_iter=5, tol=-np.inf, init_params="", implementation="scaling"
    )
    levels = np.arange(50)
    gaussians = np.exp(-((levels[:, None] - levels) ** 2) / 2)
    model.emissionprob_ = gaussians / gaussians.sum(axis=1, keepdims=True)
    model.startprob_ = np.full(50, 1 / 50)
    model.transmat_ = np.full((50, 50), 1 / 50)
    column = symbols.astype(int)[:, None]
    return model.fit(column).predict(column), model


def log_probability(model, symbols, path):
    """Of one path and its symbols."""
    emitted = model._compute_likelihood(symbols.astype(int)[:, None])[np.arange(len(path)), path]
    return np.log([model.startprob_[path[0]], *model.transmat_[path[:-1], path[1:]], *emitted]).sum()
