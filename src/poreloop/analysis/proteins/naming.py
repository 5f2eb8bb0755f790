"""Which of a search's candidates are present, and which the data cannot tell apart."""

from collections.abc import Sequence
from dataclasses import dataclass

from poreloop.models.proteins.kernels import profiles
from poreloop.models.proteins.quadromers import QuadromerModel
from poreloop.models.proteins.residues import Codes
from poreloop.models.proteins.significance import DecoyTest, corrected, natural_spread

FALSE_MATCH_RATE = 0.01

_LOOK_ALIKE = 0.85  # predictions that correlate so well differ by less than a model's own error
_AS_GOOD = 1.0  # standard deviations


@dataclass(eq=False)
class Candidate:
    """A protein, tested on one kind of molecule. The three tests are one and the same, but for the consensus."""

    name: str
    kind: int
    ranking: DecoyTest
    reported: DecoyTest  # gives `p_value`
    equalised: DecoyTest  # which a signal that is no protein's does not pass
    tries: int  # proteins × kinds

    @property
    def codes(self) -> Codes:
        return self.ranking.codes

    @property
    def score(self) -> float:
        return self.ranking.score / natural_spread(len(self.codes))

    @property
    def p_corrected(self) -> float:
        return corrected(max(self.reported.p_value(), self.equalised.p_natural()), self.tries)

    @property
    def significant(self) -> bool:
        return self.p_corrected <= FALSE_MATCH_RATE


def look_alike(one: Codes, other: Codes, model: QuadromerModel) -> bool:
    """Whether two chains should give much the same signal, in either direction."""
    short, long = sorted((len(one) + 3, len(other) + 3))
    if long > 1.25 * short:
        return False
    first, second = (profiles(model.table.ravel(), codes[None], short)[0] for codes in (one, other))
    return bool(max(first @ second, first @ second[::-1]) >= _LOOK_ALIKE * short)


def groups_of(listed: Sequence[Candidate], named: Sequence[Candidate], model: QuadromerModel) -> dict[str, str]:
    """For each name, the best protein that it cannot be told from. Both lists come best first."""
    leaders: list[Candidate] = []
    groups: dict[str, str] = {}
    for each in (*named, *listed):
        if each.name in groups:
            continue
        tied = (one for one in named if one.kind == each.kind and each.score >= one.score - _AS_GOOD)
        alike = (one for one in leaders if look_alike(each.codes, one.codes, model))
        leader = (each.significant and each not in named and next(tied, None)) or next(alike, each)
        groups[each.name] = groups.get(leader.name, leader.name)
        if leader is each:
            leaders.append(each)
    return groups
