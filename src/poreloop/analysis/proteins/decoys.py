"""The heavy jobs of a search: scoring a database and shuffles of its proteins, on all cores or on a cluster."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import TypeVar

import numpy as np

from poreloop.analysis.jobs import Failure, run_jobs
from poreloop.cores import usable_cores
from poreloop.errors import PoreloopError
from poreloop.models.proteins.binning import bins_for
from poreloop.models.proteins.consensus import TemperedConsensus
from poreloop.models.proteins.kernels import profiles, shuffles
from poreloop.models.proteins.matching import Matching
from poreloop.models.proteins.residues import Codes
from poreloop.models.proteins.significance import ENOUGH_BETTER, FIRST_DECOYS, DecoyTest, Null, Tail, natural_spread

Item = TypeVar("Item")
Result = TypeVar("Result")
Ranker = Matching | TemperedConsensus
Progress = Callable[[float], None]

_SCREEN_DECOYS = 256
_LENGTH_STEP = 1.04  # proteins within this factor are screened side by side, against the same decoys
_JOB_RESIDUES = 1_000_000
_BLOCK_RESIDUES = 500_000  # of the decoys that are in memory at once
_JOBS_PER_PROTEIN = 32
_SETTLED = 100  # better decoys, after which more would change nothing that matters
_TAIL_DECOYS = (300, 12_000)  # to a stage: the fewest, and the most
_TAIL_BINS = (2_000_000, 700_000)  # decoys × bins to a stage: for each leading hit, and for all others together
_FAR_OUT = 6.5  # a score whose p-value is so small that a rough one will do


@dataclass(frozen=True)
class Workers:
    """Where jobs run. The kernels let go of the interpreter lock, so threads use all cores and start at once."""

    scheduler: str | None = None
    threads: int | None = None

    def map(self, function: Callable[[Item], Result], items: Sequence[Item], progress: Progress) -> list[Result]:
        results = []
        if self.scheduler and items:
            for outcome in run_jobs(function, items, scheduler=self.scheduler, progress=progress):
                if isinstance(outcome, Failure):
                    raise PoreloopError(f"A part of the search failed on the cluster: {outcome.message}")
                results.append(outcome)
            return results
        threads = self.threads or usable_cores()
        with ThreadPoolExecutor(threads) as pool:
            for result in pool.map(function, items) if threads > 1 else map(function, items):
                results.append(result)
                progress(len(results) / len(items))
        return results


def screen(rankers: Sequence[Ranker], chains: Sequence[Codes], workers: Workers, progress: Progress) -> np.ndarray:
    """A rough score by ranker and chain, against a few decoys of about its length. The rankers share one model."""
    lengths = np.array([len(codes) for codes in chains])
    order = np.argsort(lengths, kind="stable")
    bands = np.log(lengths[order]) // np.log(_LENGTH_STEP)
    jobs = []
    for alike in np.split(order, np.flatnonzero(np.diff(bands)) + 1):
        size = max(_JOB_RESIDUES // lengths[alike[0]], 4 * _SCREEN_DECOYS)
        jobs += [[chains[index] for index in alike[first : first + size]] for first in range(0, len(alike), size)]
    scores = np.empty((len(rankers), len(chains)))
    scores[:, order] = np.hstack(workers.map(partial(_screen_alike, rankers), jobs, progress))
    return scores / [natural_spread(length) for length in lengths.tolist()]


def _screen_alike(rankers: Sequence[Ranker], chains: list[Codes]) -> np.ndarray:
    parents = [chains[len(chains) * part // 16] for part in range(16)]
    decoys = [shuffles(codes, seed, _SCREEN_DECOYS // len(parents)) for seed, codes in enumerate(parents)]
    blocks = decoys + [np.array(list(same)) for _, same in groupby(chains, len)]
    table, bins = rankers[0].model.table.ravel(), bins_for(len(chains[len(chains) // 2]))
    predicted = np.concatenate([profiles(table, block, bins) for block in blocks])
    scores = []
    for ranker in rankers:
        evidence = ranker.weigh(predicted)
        scores.append(Null(evidence[..., :_SCREEN_DECOYS], ranker.handicaps).scores(evidence[..., _SCREEN_DECOYS:]))
    return np.array(scores)


def add_decoys(tests: Sequence[DecoyTest], decoys: int, workers: Workers, progress: Progress) -> None:
    """Count further shuffles, up to `decoys` in all, for each test that needs them. Memory does not grow with them."""
    tests = [test for test in tests if test.better < _SETTLED and test.decoys < decoys]
    pieces = min(_JOBS_PER_PROTEIN, 1 + decoys // 20_000)
    jobs = [(test, piece, (decoys - test.decoys + piece) // pieces) for test in tests for piece in range(pieces)]
    for (test, _, drawn), better in zip(jobs, workers.map(_count_piece, jobs, progress), strict=True):
        test.decoys += drawn
        test.better += better


def _count_piece(job: tuple[DecoyTest, int, int]) -> int:
    test, piece, decoys = job
    block = max(32, _BLOCK_RESIDUES // len(test.codes))
    return sum(
        test.count_better(1 + piece + done * _JOBS_PER_PROTEIN, min(block, decoys - done))
        for done in range(0, decoys, block)
    )


def add_tails(leading: Sequence[DecoyTest], others: Sequence[DecoyTest], workers: Workers, progress: Progress) -> None:
    """Estimate the tail of each test that is beyond counting. Fewer decoys make a tail err higher, never lower."""
    jobs = []
    for group, budget in (*(([test], _TAIL_BINS[0]) for test in leading), (others, _TAIL_BINS[1])):
        needy = [test for test in group if test.first_better < ENOUGH_BETTER]
        bins = sum(bins_for(len(test.codes)) for test in needy)
        decoys = int(np.clip(budget // max(bins, 1), *_TAIL_DECOYS))
        jobs += [(test, min(decoys, FIRST_DECOYS) if test.score > _FAR_OUT else decoys) for test in needy]
    for (test, _), tail in zip(jobs, workers.map(_tail, jobs, progress), strict=True):
        test.tail = tail


def _tail(job: tuple[DecoyTest, int]) -> Tail:
    return job[0].estimate_tail(job[1])
