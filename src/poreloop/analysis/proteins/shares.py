"""How much of a mixture each named protein is."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from poreloop.analysis.proteins.decoys import Workers, with_decoys
from poreloop.models.classifier import Blockade
from poreloop.models.proteins.quadromers import QuadromerModel
from poreloop.models.proteins.residues import Codes
from poreloop.models.proteins.significance import Trial
from poreloop.models.proteins.warping import Warping

_DECOYS = 127
_JOB_MOLECULES = 100
_LIFTS = (1.0, 4.5)  # past this, a molecule that scores 3 would count against its protein


def estimate_shares(
    molecules: Sequence[Blockade], chains: Sequence[Codes], model: QuadromerModel, workers: Workers
) -> np.ndarray:
    """Each protein's share of the molecules. What is missing from 1 fits none of them.

    A molecule's score for a wrong protein is about standard normal, and for the right one it is lifted, the more so
    the clearer the molecule is. Lifts and shares are fitted by expectation-maximisation.
    """
    jobs = [molecules[first : first + _JOB_MOLECULES] for first in range(0, len(molecules), _JOB_MOLECULES)]
    scores, clarity = np.concatenate(workers.map(partial(_weigh, chains, model), jobs, lambda share: None), axis=2)
    clarity /= clarity.mean(axis=1, keepdims=True)
    shares = np.full(len(chains) + 1, 1 / (len(chains) + 1))
    lifts = np.full((len(chains), 1), 3.0)
    for _ in range(200):
        expected = lifts * clarity
        odds = np.exp(np.clip(expected * scores - expected**2 / 2, -200, 200))
        belonging = shares[:, None] * np.vstack([odds, np.ones(len(molecules))])
        belonging /= belonging.sum(axis=0)
        shares = belonging.mean(axis=1)
        weights = belonging[:-1] * clarity + 1e-12
        lifts = np.clip((weights * scores).sum(axis=1) / (weights * clarity).sum(axis=1), *_LIFTS)[:, None]
    return shares[:-1]


def _weigh(chains: Sequence[Codes], model: QuadromerModel, molecules: Sequence[Blockade]) -> np.ndarray:
    scorer = Warping(molecules, model)
    scores = [Trial(with_decoys(scorer, codes, _DECOYS)).molecule_scores for codes in chains]
    return np.array([scores, [scorer.clarity(codes) for codes in chains]])
