"""Which of a search's finalists are present, and which the data cannot tell apart."""

import numpy as np

from poreloop.models.proteins.kernels import profiles
from poreloop.models.proteins.quadromers import QuadromerModel
from poreloop.models.proteins.residues import Codes
from poreloop.models.proteins.significance import Trial, corrected, natural_spread

FALSE_MATCH_RATE = 0.01

_LOOK_ALIKE = 0.85  # predictions that correlate so well differ by less than a model's own error
_AS_GOOD = 1.0  # standard deviations
_EXPLAINED = 2.5  # the score at which one molecule is put down to a protein


class Finalist:
    def __init__(self, name: str, codes: Codes, evidence: np.ndarray) -> None:
        self.name = name
        self.codes = codes
        self.evidence = evidence  # its own, then its decoys'
        self.on_all = Trial(evidence)
        self.trial = self.on_all  # for a later protein of a mixture, on the molecules that the earlier ones left
        self.spread = natural_spread(len(codes))
        self.named = False
        self.leader: Finalist | None = None  # of its group, if that is another protein

    @property
    def score(self) -> float:
        return self.trial.score / self.spread

    def tried_on(self, molecules: np.ndarray) -> Trial:
        return self.on_all if len(molecules) == self.evidence.shape[1] else Trial(self.evidence[:, molecules])


def look_alike(one: Codes, other: Codes, model: QuadromerModel) -> bool:
    """Whether two chains should give much the same signal, in either direction."""
    short, long = sorted((len(one) + 3, len(other) + 3))
    if long > 1.25 * short:
        return False
    first, second = (profiles(model.table.ravel(), codes[None], short)[0] for codes in (one, other))
    return bool(max(first @ second, first @ second[::-1]) >= _LOOK_ALIKE * short)


def name_proteins(finalists: list[Finalist], proteins: int, model: QuadromerModel) -> list[Finalist]:
    """Mark the proteins that are present, and return them in the order found.

    The best, if it is significant, takes the molecules that it explains, and the rest are asked again. As in Holm's
    procedure, each round is corrected for the database's `proteins` alone, since the first failure ends the search.
    """
    named: list[Finalist] = []
    left = np.arange(finalists[0].evidence.shape[1])
    while len(left) and finalists:
        trials = {each: each.tried_on(left) for each in finalists}
        passed = [f for f in finalists if corrected(trials[f].p_value(spread=f.spread), proteins) <= FALSE_MATCH_RATE]
        if not passed:
            break
        best = max(passed, key=lambda each: trials[each].score / each.spread)
        is_explained = trials[best].molecule_scores >= _EXPLAINED
        explained = left[is_explained] if is_explained.any() else left
        bar = best.tried_on(explained).score - _AS_GOOD
        for rival in finalists:
            tied = rival in passed and rival.tried_on(explained).score >= bar
            if rival is not best and (tied or look_alike(rival.codes, best.codes, model)):
                rival.leader = best
        best.named = True
        for each in finalists:
            if best in (each, each.leader):
                each.trial = trials[each]
        named.append(best)
        finalists = [each for each in finalists if not each.named and each.leader is None]
        left = np.setdiff1d(left, explained)
    return named


def group_finalists(ranked: list[Finalist], model: QuadromerModel) -> None:
    """Among those that no named protein has taken, put each under the first that it looks like."""
    leaders: list[Finalist] = []
    for finalist in ranked:
        if not finalist.named and finalist.leader is None:
            finalist.leader = next((each for each in leaders if look_alike(finalist.codes, each.codes, model)), None)
            if finalist.leader is None:
                leaders.append(finalist)
