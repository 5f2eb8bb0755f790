"""The paper's analyses of a known protein: how its p-value falls with more molecules, and where a model errs."""

from collections.abc import Sequence

import numpy as np

from poreloop.analysis.proteins.settings import Method
from poreloop.models.classifier import Blockade
from poreloop.models.proteins.binning import normalised
from poreloop.models.proteins.consensus import Consensus
from poreloop.models.proteins.kinds import one_kind
from poreloop.models.proteins.matching import Matching
from poreloop.models.proteins.quadromers import QuadromerModel, quadromers_of
from poreloop.models.proteins.residues import ABSENT, Codes
from poreloop.models.proteins.significance import DecoyTest

_TAIL_DECOYS = 2000


def median_p_value(
    molecules: Sequence[Blockade], codes: Codes, model: QuadromerModel, method: Method, size: int, groups: int = 9
) -> float:
    """Over up to `groups` separate sets of `size` molecules."""
    p_values = []
    for first in range(0, len(molecules) - size + 1, size)[:groups]:
        each = molecules[first : first + size]
        test = DecoyTest(Matching(one_kind(each), model) if method == "best" else Consensus(each, model), codes)
        test.tail = test.estimate_tail(_TAIL_DECOYS)
        p_values.append(test.p_value())
    return float(np.median(p_values))


def residue_errors(molecules: Sequence[Blockade], codes: Codes, model: QuadromerModel) -> np.ndarray:
    """For each kind of residue, the mean of measured minus predicted over its quadromers; NaN where it is absent."""
    measured, predicted = Consensus(molecules, model).along(codes), normalised(model.predict(codes))
    # Scaled to fit, or else noise alone would make every model seem to overrate the large residues.
    errors = measured - np.mean(measured * predicted) * predicted
    residues = quadromers_of(codes).ravel()
    totals, counts = (np.bincount(residues, weights, ABSENT + 1)[:ABSENT] for weights in (errors.repeat(4), None))
    return np.divide(totals, counts, out=np.full(ABSENT, np.nan), where=counts > 0)
