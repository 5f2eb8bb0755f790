"""Searching a database for the proteins in a sample.

A large database is screened down to a few finalists, and each finalist is tried against its own shuffles.
"""

from collections.abc import Sequence
from functools import partial
from typing import Literal, get_args

import numpy as np
from msgspec import Struct

from poreloop.analysis.proteins.decoys import FIRST_DECOYS, Progress, Scorer, Workers, count_better, screen, with_decoys
from poreloop.analysis.proteins.naming import FALSE_MATCH_RATE, Finalist, group_finalists, look_alike, name_proteins
from poreloop.analysis.proteins.shares import estimate_shares
from poreloop.errors import PoreloopError, suggest
from poreloop.models.classifier import Blockade
from poreloop.models.proteins.consensus import Consensus, TemperedConsensus
from poreloop.models.proteins.fasta import Sequences
from poreloop.models.proteins.quadromers import QuadromerModel, mean_volume
from poreloop.models.proteins.residues import Codes
from poreloop.models.proteins.significance import Trial, corrected
from poreloop.models.proteins.warping import Warping

Method = Literal["best", "consensus"]

MAX_WEIGHED = 100  # molecules; more would add time and little else, since the model's error does not average out
MAX_DECOYS = 1_000_000_000
MAX_TOP = 200

_SPARE_FINALISTS = 4
_SCREEN_DEPTH = 500
_SETTLED = 100  # better decoys, after which more would change nothing that matters


class Hit(Struct):
    name: str
    score: float  # above its own shuffles, in standard deviations of unrelated proteins of its length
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
    if method not in get_args(Method):
        raise PoreloopError(f"There is no method {method!r}. {suggest(method, get_args(Method))}")
    check_sizes(decoys, top)
    model, workers = model or mean_volume(), workers or Workers()
    weighed = [molecules[i] for i in np.linspace(0, len(molecules) - 1, min(len(molecules), MAX_WEIGHED)).astype(int)]
    scorer: Scorer = Warping(weighed, model) if method == "best" else TemperedConsensus(molecules, model)
    more_decoys = max((decoys or scorer.default_decoys) - FIRST_DECOYS, 0)
    names, chains = list(database), list(database.values())
    screened = len(names) > 2 * (top + _SPARE_FINALISTS)
    screening, testing, counting = _stages(progress, screened * len(names), top * FIRST_DECOYS, top * more_decoys)

    chosen = _varied(screen(scorer, chains, workers, screening), chains, model, top) if screened else range(len(names))
    evidence = workers.map(partial(with_decoys, scorer), [chains[index] for index in chosen], testing)
    finalists = [Finalist(names[i], chains[i], each) for i, each in zip(chosen, evidence, strict=True)]
    named = name_proteins(finalists, len(names), model)
    ranked = sorted(finalists, key=lambda each: -each.score)
    group_finalists(ranked, model)
    listed = [each for rank, each in enumerate(ranked) if rank < top or each.named]

    trials = {each: each.trial for each in listed}
    if method == "consensus":  # its p-values are the paper's, of plain R²
        scorer = Consensus(molecules, model)
        trials = {each: Trial(with_decoys(scorer, each.codes)) for each in listed}
    # A later protein of a mixture was tried on some of the molecules only, which further decoys would not be.
    unsettled = [each for each in listed if trials[each].better < _SETTLED and each.trial is each.on_all]
    counts = count_better(scorer, [(each.codes, trials[each]) for each in unsettled], more_decoys, workers, counting)
    more = {each: (count, more_decoys) for each, count in zip(unsettled, counts, strict=True)}
    hits = {each: _hit(each, len(names), trials[each], *more.get(each, (0, 0))) for each in listed}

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


def _stages(progress: Progress, *costs: int) -> list[Progress]:
    """One bar's function for each stage of the work."""

    def advance(before: int, cost: int, share: float) -> None:
        progress((before + cost * share) / sum(costs))

    return [partial(advance, sum(costs[:index]), cost) for index, cost in enumerate(costs)]


def _varied(rough_scores: np.ndarray, chains: Sequence[Codes], model: QuadromerModel, top: int) -> list[int]:
    """The head of a ranking, with room for unlike proteins, so that one large family cannot crowd out a mixture."""
    chosen: list[int] = []
    unlike = 0
    for index in np.argsort(-rough_scores, kind="stable")[:_SCREEN_DEPTH].tolist():
        new = not any(look_alike(chains[index], chains[other], model) for other in chosen)
        if new or len(chosen) < top + _SPARE_FINALISTS:
            chosen.append(index)
        unlike += new
        if unlike >= top + _SPARE_FINALISTS:
            break
    return chosen


def _hit(finalist: Finalist, proteins: int, trial: Trial, more_better: int, more_decoys: int) -> Hit:
    leader = finalist.leader or finalist
    p_value = trial.p_value(more_better, more_decoys)
    p_corrected = corrected(max(p_value, finalist.trial.p_value(spread=finalist.spread)), proteins)
    return Hit(
        name=finalist.name,
        score=finalist.score,
        p_value=p_value,
        p_corrected=p_corrected,
        group=leader.name,
        confident=leader.named and p_corrected <= FALSE_MATCH_RATE,
        length=len(finalist.codes),
        decoys=trial.decoys + more_decoys,
    )
