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
from poreloop.models.proteins.consensus import Consensus
from poreloop.models.proteins.kernels import shuffles
from poreloop.models.proteins.residues import Codes
from poreloop.models.proteins.significance import Null, Trial, natural_spread
from poreloop.models.proteins.warping import Warping

Item = TypeVar("Item")
Result = TypeVar("Result")
Scorer = Consensus | Warping
Progress = Callable[[float], None]

FIRST_DECOYS = 1000  # these set a protein's score, and the shape of its tail

_SCREEN_DECOYS = 128
_LENGTH_STEP = 1.1  # proteins within this factor are screened side by side, against the same decoys
_JOB_RESIDUES = 1_000_000
_BLOCK_CELLS = 500_000  # residues × molecules of the decoys that are in memory at once
_JOBS_PER_PROTEIN = 32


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


def screen(scorer: Scorer, chains: Sequence[Codes], workers: Workers, progress: Progress) -> np.ndarray:
    """A rough score for every chain, against a few decoys of about its length."""
    order = sorted(range(len(chains)), key=lambda index: len(chains[index]))
    jobs = []
    for _, members in groupby((chains[i] for i in order), lambda codes: np.log(len(codes)) // np.log(_LENGTH_STEP)):
        alike = list(members)
        size = max(_JOB_RESIDUES // len(alike[0]), 8 * _SCREEN_DECOYS)
        jobs += [alike[first : first + size] for first in range(0, len(alike), size)]
    scores = np.empty(len(chains))
    scores[order] = np.concatenate(workers.map(partial(_screen_alike, scorer), jobs, progress))
    return scores / [natural_spread(len(codes)) for codes in chains]


def _screen_alike(scorer: Scorer, chains: list[Codes]) -> np.ndarray:
    parents = [chains[len(chains) * eighths // 8] for eighths in (4, 0, 1, 2, 3, 5, 6, 7)]  # the first sets the length
    decoys = [shuffles(codes, seed, _SCREEN_DECOYS // len(parents)) for seed, codes in enumerate(parents)]
    evidence = scorer.evidence(decoys + [np.array(list(same)) for _, same in groupby(chains, len)])
    return Null(evidence[..., :_SCREEN_DECOYS]).scores(evidence[..., _SCREEN_DECOYS:])


def with_decoys(scorer: Scorer, codes: Codes, count: int = FIRST_DECOYS) -> np.ndarray:
    """The evidence for a chain, and after it for its shuffles. Chains of one length are shuffled alike."""
    return scorer.evidence([codes[None], shuffles(codes, 0, count)])


def count_better(
    scorer: Scorer, proteins: Sequence[tuple[Codes, Trial]], decoys: int, workers: Workers, progress: Progress
) -> list[int]:
    """How many of `decoys` further shuffles of each protein reach its score. Memory does not grow with their number."""
    pieces = min(_JOBS_PER_PROTEIN, 1 + decoys // 20_000)
    jobs = [
        (*protein, piece, (decoys + piece) // pieces) for protein in proteins if decoys > 0 for piece in range(pieces)
    ]
    counts = workers.map(partial(_count_piece, scorer), jobs, progress)
    return [sum(counts[index * pieces : (index + 1) * pieces]) for index in range(len(proteins))]


def _count_piece(scorer: Scorer, job: tuple[Codes, Trial, int, int]) -> int:
    codes, trial, piece, decoys = job
    block = max(32, _BLOCK_CELLS // (len(codes) * len(trial.molecule_scores)))
    better = 0
    for done in range(0, decoys, block):
        chains = shuffles(codes, 1 + piece + done * _JOBS_PER_PROTEIN, min(block, decoys - done))
        better += trial.count_better(trial.null.scores(scorer.evidence([chains])))
    return better
