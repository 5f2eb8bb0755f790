"""Searching a database for the proteins in a sample.

A large database is screened down to a few finalists. Each finalist is scored against its own shuffles. The best, if
it is significant, takes the molecules that it explains, and the rest are asked again: so a mixture is named.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from msgspec import Struct

from poreloop.analysis.proteins.decoys import FIRST_DECOYS, Progress, Scorer, Workers, count_better, screen, with_decoys
from poreloop.analysis.proteins.shares import estimate_shares
from poreloop.errors import PoreloopError
from poreloop.models.classifier import Blockade
from poreloop.models.proteins.consensus import Consensus, TemperedConsensus
from poreloop.models.proteins.fasta import Sequences
from poreloop.models.proteins.kernels import profiles
from poreloop.models.proteins.quadromers import QuadromerModel, mean_volume
from poreloop.models.proteins.residues import Codes
from poreloop.models.proteins.significance import Null, corrected
from poreloop.models.proteins.warping import Warping

Method = Literal["best", "consensus"]

FALSE_MATCH_RATE = 0.01
MAX_WEIGHED = 100  # molecules; more would add time and little else, since the model's error does not average out
MAX_DECOYS = 1_000_000_000
MAX_TOP = 200

_SPARE_FINALISTS = 4
_LOOK_ALIKE = 0.85  # predictions that correlate so well differ by less than a model's own error
_AS_GOOD = 1.0  # standard deviations
_EXPLAINED = 2.5  # the score at which one molecule is put down to a protein
_SETTLED = 100  # better decoys, after which more would change nothing that matters
_PEERS = 300  # proteins of about the same length, which show how far real sequences stray from shuffled ones


class Hit(Struct):
    name: str
    score: float  # standard deviations above its own shuffles
    p_value: float  # against those shuffles
    p_corrected: float  # the chance of so good a hit anywhere in a database that lacks the protein
    group: str  # the best of the proteins that the data cannot tell from this one
    confident: bool
    length: int
    decoys: int
    share: float | None = None  # of the molecules, for the best of a confident group
    r_squared: float | None = None  # for the consensus


class Identification(Struct):
    hits: list[Hit]
    molecules: int
    proteins: int  # in the database


@dataclass(eq=False)
class _Finalist:
    name: str
    codes: Codes
    evidence: np.ndarray  # its own, then its decoys'
    peers: np.ndarray  # the screen's scores of proteins of about its length; none for a small database
    tries: int  # the chances that the search had of finding so good a protein

    def __post_init__(self) -> None:
        self.leader: _Finalist | None = None
        self.named = False
        self.null, self.score = self.on(slice(None))

    def on(self, molecules: np.ndarray | slice) -> tuple[Null, float]:
        return _trial(self.evidence[:, molecules])

    def p_corrected(self, null: Null, score: float) -> float:
        """For the database's size, and for how much further chance takes its real proteins than shuffled ones."""
        if len(self.peers):
            (middle, high), (usual, rare) = np.quantile([self.peers, null.decoy_scores[:_PEERS]], [0.5, 0.95], axis=1).T
            stretch = np.clip((high - middle) / max(rare - usual, 1e-9), 1, 1.5)
            score = min(score, (score - np.clip(middle - usual, 0, 0.5)) / stretch)
        return corrected(null.p_value(score), self.tries)


def identify(
    molecules: Sequence[Blockade],
    database: Sequences,
    model: QuadromerModel | None = None,
    *,
    method: Method = "best",
    decoys: int | None = None,
    top: int = 10,
    workers: Workers | None = None,
    progress: Progress = lambda share: None,
) -> Identification:
    """The `top` proteins, and any other that is named, best first. The same input always gives the same answer."""
    if not molecules or not database:
        raise PoreloopError("A search needs at least one molecule and one sequence.")
    check_sizes(decoys, top)
    model, workers = model or mean_volume(), workers or Workers()
    weighed = [molecules[i] for i in np.linspace(0, len(molecules) - 1, min(len(molecules), MAX_WEIGHED)).astype(int)]
    scorer: Scorer = Warping(weighed, model) if method == "best" else TemperedConsensus(molecules, model)
    more_decoys = max((decoys or scorer.default_decoys) - FIRST_DECOYS, 0)
    names, chains = list(database), list(database.values())
    screened = len(names) > 2 * (top + _SPARE_FINALISTS)
    screening, testing, counting = _stages(progress, screened * len(names), top * FIRST_DECOYS, top * more_decoys)

    rough = screen(scorer, chains, workers, screening) if screened else np.empty(0)
    chosen = _varied(np.argsort(-rough, kind="stable"), chains, model, top) if screened else range(len(names))
    evidence = workers.map(partial(with_decoys, scorer), [chains[index] for index in chosen], testing)
    lengths = np.log([len(codes) for codes in chains])
    finalists = [
        _Finalist(names[index], chains[index], each, _peers(rough, lengths, index), len(names))
        for index, each in zip(chosen, evidence, strict=True)
    ]
    named = _name(finalists, model)
    ranked = sorted(finalists, key=lambda each: -each.score)
    _group(ranked, named, model)
    listed = [each for rank, each in enumerate(ranked) if rank < top or each.named]

    if method == "consensus":  # its p-values are the paper's, of plain R²
        scorer = Consensus(molecules, model)
        trials = [_trial(with_decoys(scorer, each.codes)) for each in listed]
    else:
        trials = [(each.null, each.score) for each in listed]
    # A later protein of a mixture was tried on some of the molecules only, which further decoys would not be.
    unsettled = {
        each: (each.codes, null, score)
        for each, (null, score) in zip(listed, trials, strict=True)
        if null.better(score) < _SETTLED and each not in named[1:]
    }
    counts = count_better(scorer, list(unsettled.values()), more_decoys, workers, counting)
    better = dict(zip(unsettled, counts, strict=True))
    hits = {}
    for each, (null, score) in zip(listed, trials, strict=True):
        more = more_decoys * (each in better)
        hits[each] = _hit(each, null.p_value(score, better.get(each, 0), more), FIRST_DECOYS + more)

    if isinstance(scorer, Consensus):
        for finalist, hit in hits.items():
            hit.r_squared = scorer.r_squared(finalist.codes)
    elif named:
        shares = estimate_shares(molecules, [each.codes for each in named], model, workers)
        for finalist, share in zip(named, shares.tolist(), strict=True):
            hits[finalist].share = share if hits[finalist].confident else None
    return Identification(list(hits.values()), len(molecules), len(names))


def check_sizes(decoys: int | None, top: int) -> None:
    if decoys is not None and not 1 <= decoys <= MAX_DECOYS:
        raise PoreloopError(f"The number of decoys must be from 1 to {MAX_DECOYS:,}.")
    if not 1 <= top <= MAX_TOP:
        raise PoreloopError(f"The number of hits to list must be from 1 to {MAX_TOP}.")


def look_alike(one: Codes, other: Codes, model: QuadromerModel) -> bool:
    """Whether two chains should give much the same signal, in either direction."""
    short, long = sorted((len(one) + 3, len(other) + 3))
    if long > 1.25 * short:
        return False
    first, second = (profiles(model.table.ravel(), codes[None], short)[0] for codes in (one, other))
    return bool(max(first @ second, first @ second[::-1]) >= _LOOK_ALIKE * short)


def _trial(evidence: np.ndarray) -> tuple[Null, float]:
    null = Null(evidence[..., 1:])
    return null, float(null.scores(evidence[..., :1])[0])


def _stages(progress: Progress, *costs: int) -> list[Progress]:
    """One bar's function for each stage of the work."""

    def advance(before: int, cost: int, share: float) -> None:
        progress((before + cost * share) / sum(costs))

    return [partial(advance, sum(costs[:index]), cost) for index, cost in enumerate(costs)]


def _varied(ranking: np.ndarray, chains: Sequence[Codes], model: QuadromerModel, top: int) -> list[int]:
    """The head of a ranking, with room for unlike proteins, so that one large family cannot crowd out a mixture."""
    chosen: list[int] = []
    unlike = 0
    for index in ranking[:500].tolist():
        new = not any(look_alike(chains[index], chains[other], model) for other in chosen)
        if new or len(chosen) < top + _SPARE_FINALISTS:
            chosen.append(index)
        unlike += new
        if unlike >= top + _SPARE_FINALISTS:
            break
    return chosen


def _peers(rough: np.ndarray, log_lengths: np.ndarray, index: int) -> np.ndarray:
    if len(rough) < _PEERS:
        return np.empty(0)
    return rough[np.argsort(np.abs(log_lengths - log_lengths[index]), kind="stable")[:_PEERS]]


def _name(finalists: list[_Finalist], model: QuadromerModel) -> list[_Finalist]:
    """The proteins that are present. Each must be significant on the molecules that those before it leave."""
    named: list[_Finalist] = []
    left = np.arange(finalists[0].null.molecules)
    while len(left):
        unlike = [f for f in finalists if not any(f is n or look_alike(f.codes, n.codes, model) for n in named)]
        trials = [(each, *each.on(left)) for each in unlike]
        passed = [trial for trial in trials if trial[0].p_corrected(*trial[1:]) * 2 ** len(named) <= FALSE_MATCH_RATE]
        if not passed:
            break
        best, null, score = max(passed, key=lambda trial: trial[2])
        if named:
            best.null, best.score, best.tries = null, score, best.tries * 2 ** len(named)
        best.leader, best.named = best, True
        named.append(best)
        explained = null.molecule_scores(best.evidence[:, left, :1]) >= _EXPLAINED
        if explained.any():
            bar = best.on(left[explained])[1] - _AS_GOOD
            for rival, _, _ in passed:
                if rival.leader is None and rival.on(left[explained])[1] >= bar:
                    rival.leader = best
        left = left[~explained]
    return named


def _group(ranked: list[_Finalist], named: list[_Finalist], model: QuadromerModel) -> None:
    leaders = list(named)
    for finalist in ranked:
        if finalist.leader is None:
            finalist.leader = next((f for f in leaders if look_alike(finalist.codes, f.codes, model)), finalist)
            if finalist.leader is finalist:
                leaders.append(finalist)


def _hit(finalist: _Finalist, p_value: float, decoys: int) -> Hit:
    assert finalist.leader is not None
    p_corrected = max(corrected(p_value, finalist.tries), finalist.p_corrected(finalist.null, finalist.score))
    return Hit(
        name=finalist.name,
        score=finalist.score,
        p_value=p_value,
        p_corrected=p_corrected,
        group=finalist.leader.name,
        confident=finalist.leader.named and p_corrected <= FALSE_MATCH_RATE,
        length=len(finalist.codes),
        decoys=decoys,
    )
