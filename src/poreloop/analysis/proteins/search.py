"""Searching a database for the proteins in a sample.

The molecules are sorted into kinds and averaged. A large database is screened down to a few candidates for each kind,
and each candidate is tested against its own shuffles.
"""

from collections.abc import Sequence
from functools import partial
from numbers import Integral
from os import PathLike
from typing import Any, get_args

import numpy as np

from poreloop.analysis.proteins.decoys import Progress, Ranker, Workers, add_decoys, add_tails, screen
from poreloop.analysis.proteins.naming import Candidate, groups_of
from poreloop.analysis.proteins.resemblance import resemblance
from poreloop.analysis.proteins.results import Hit, Identification, verdict_on
from poreloop.analysis.proteins.samples import Molecules, read_sample
from poreloop.analysis.proteins.settings import Method
from poreloop.errors import PoreloopError, suggest
from poreloop.models.classifier import Blockade
from poreloop.models.proteins.alignment import FINE_BINS
from poreloop.models.proteins.binning import bins_for
from poreloop.models.proteins.consensus import Consensus, TemperedConsensus
from poreloop.models.proteins.fasta import Database, Sequences, as_sequences, within_lengths
from poreloop.models.proteins.kernels import profiles
from poreloop.models.proteins.kinds import Kind, kinds_in
from poreloop.models.proteins.matching import Matching
from poreloop.models.proteins.quadromers import QuadromerModel, load_or_mean_volume
from poreloop.models.proteins.residues import Codes
from poreloop.models.proteins.shares import shares_of
from poreloop.models.proteins.significance import ENOUGH_BETTER, FIRST_DECOYS, DecoyTest, Scorer, corrected

MAX_DECOYS = 1_000_000_000
MAX_TOP = 200

_CONSENSUS_DECOYS = 100_000
_BEST_HIT_BINS = 10_000_000  # decoys × bins that are counted for the best hit, since a count needs no margin
_COUNTABLE_SCORE = 4.2
_SPARE_CANDIDATES = 6  # for each kind, since the screen's order is rough


def identify(
    molecules: Molecules,
    database: Database | None = None,
    model: QuadromerModel | str | PathLike[str] | None = None,
    *,
    method: Method = "best",
    decoys: int | None = None,
    top: int = 10,
    min_length: int | None = None,
    max_length: int | None = None,
    workers: Workers | None = None,
    progress: Progress = lambda share: None,
    **options: Any,
) -> Identification:
    """Search for the proteins in a sample, as `poreloop protein identify` does.

    `molecules` is a path or a recording, several of them, or blockades that are already cut out. `database` is a FASTA
    file, or sequences by name; .mat files that state their peptide need none. `model` is a file from
    `poreloop protein train`; without one, proteins are scored by mean volume. `options` are those of `read_sample`.

    The result has the `top` hits and any other protein that is named, best first, and a `verdict` in words. The same
    input always gives the same answer.
    """
    _check(method, decoys, top)
    table = load_or_mean_volume(model)
    sequences = {} if database is None else within_lengths(as_sequences(database), min_length, max_length)
    sample = read_sample(molecules, **options)
    labels = sample.labels(sequences)
    if not (sequences := sequences or dict(labels.values())):
        raise PoreloopError("Give a database to search (--database): a FASTA file of protein sequences.")
    workers = workers or Workers(options.get("scheduler"))
    (found,) = identify_each(
        [sample.molecules], sequences, table, method=method, decoys=decoys, top=top, workers=workers, progress=progress
    )
    found.set_aside, found.labels = dict(sample.set_aside), [name for name, _ in labels.values()]
    if table.length_scale:
        found.length = table.length_scale.estimate(sample.molecules)
    if sample.origins:
        found.resemblance = resemblance(sample.molecules, sample.open_pore)
    return found


def identify_each(
    samples: Sequence[Sequence[Blockade]],
    database: Sequences,
    model: QuadromerModel,
    *,
    method: Method = "best",
    decoys: int | None = None,
    top: int = 10,
    workers: Workers | None = None,
    progress: Progress = lambda share: None,
) -> list[Identification]:
    """Several separate searches, which share the work of predicting the database."""
    workers = workers or Workers()
    decoys = decoys or (_CONSENSUS_DECOYS if method == "consensus" else None)
    searches = [_Search(molecules, database, model, method, workers) for molecules in samples]
    rankers = [ranker for search in searches for ranker in search.rankers]
    screened = len(database) > top + _SPARE_CANDIDATES
    screening, *stages = _stages(progress, screened * len(database), *[top * (decoys or FIRST_DECOYS)] * len(searches))
    rough = screen(rankers, list(database.values()), workers, screening) if screened else np.zeros((len(rankers), 0))
    parts = np.split(rough, np.cumsum([len(search.rankers) for search in searches])[:-1])
    return [
        search.finish(part, top, decoys, stage) for search, part, stage in zip(searches, parts, stages, strict=True)
    ]


class _Search:
    def __init__(
        self,
        molecules: Sequence[Blockade],
        database: Sequences,
        model: QuadromerModel,
        method: Method,
        workers: Workers,
    ) -> None:
        self._molecules, self._database, self._model, self._method = molecules, database, model, method
        self._workers = workers
        self.rankers: list[Ranker]
        self._kinds: list[Kind] = []
        self._consensus = Consensus(molecules, model) if method == "consensus" else None
        self._also: list[Scorer] = []  # for `Candidate.reported` and `.equalised`, where the ranker is not both
        if self._consensus:
            self.rankers = [TemperedConsensus(molecules, model)]
            self._also = [self._consensus, Matching(Kind(self._consensus.nanospectrum(FINE_BINS), molecules), model)]
        else:
            self._kinds = kinds_in(molecules)
            self.rankers = [Matching(kind, model) for kind in self._kinds]

    def finish(self, rough: np.ndarray, top: int, decoys: int | None, progress: Progress) -> Identification:
        testing, counting, estimating = _stages(progress, FIRST_DECOYS, decoys or FIRST_DECOYS, FIRST_DECOYS)
        ranked = sorted(self._candidates(rough, top, testing), key=lambda each: -each.score)
        best_of_kinds, best_of_names = (_firsts(ranked, key) for key in ("kind", "name"))
        leading, others = best_of_kinds, [each for each in best_of_names[:top] if each not in best_of_kinds]
        if decoys:
            add_decoys([each.reported for each in leading + others], decoys, self._workers, counting)
        elif (best := ranked[0].reported).better < ENOUGH_BETTER and best.score < _COUNTABLE_SCORE:
            add_decoys([best], _BEST_HIT_BINS // bins_for(max(len(best.codes), 100)), self._workers, counting)
        add_tails(_tests(leading), _tests(others), self._workers, estimating)

        named = [each for each in leading if each.significant]
        listed = _firsts(best_of_names[:top] + named, "name")
        groups = groups_of(listed, named, self._model)
        present = {groups[each.name] for each in named}
        shares = self._shares(named, groups) if named and self._kinds else {}
        ranges = {name: tuple(np.quantile(draws, [0.025, 0.975]).tolist()) for name, draws in shares.items()}
        hits = [
            Hit(
                name=each.name,
                score=each.score,
                p_value=corrected(each.reported.p_value(), len(self.rankers)),
                p_corrected=each.p_corrected,
                group=groups[each.name],
                confident=groups[each.name] in present and each.significant,
                length=len(each.codes),
                decoys=each.reported.decoys,
                share=float(shares[each.name].mean()) if each.name in shares else None,
                share_range=ranges.get(each.name),
                r_squared=self._consensus.r_squared(each.codes) if self._consensus else None,
            )
            for each in listed
        ]
        progress(1)
        proteins, regressor = len(self._database), self._model.regressor
        return Identification(hits, len(self._molecules), proteins, self._method, regressor, verdict_on(hits))

    def _shares(self, named: list[Candidate], groups: dict[str, str]) -> dict[str, np.ndarray]:
        """By confident group, equally likely values of its share."""
        members: dict[str, list[int]] = {}
        for each in named:
            members.setdefault(groups[each.name], []).extend(self._kinds[each.kind].members.tolist())
        chains = [self._database[name] for name in members]
        predicted = [profiles(self._model.table.ravel(), codes[None], bins_for(len(codes)))[0] for codes in chains]
        draws = shares_of(self._molecules, [np.unique(each) for each in members.values()], predicted)
        return dict(zip(members, draws, strict=True))

    def _candidates(self, rough: np.ndarray, top: int, progress: Progress) -> list[Candidate]:
        """The best of the screen, each on the kind that suits it, and a few for every kind. With no screen, all."""
        names, kinds = list(self._database), range(len(self.rankers))
        pairs = {(kind, index) for kind in kinds for index in range(len(names))} if not rough.size else set()
        if rough.size:
            overall = np.argsort(-rough.max(axis=0), kind="stable")[: top + _SPARE_CANDIDATES]
            pairs |= set(zip(rough[:, overall].argmax(axis=0).tolist(), overall.tolist(), strict=True))
            for kind, row in enumerate(np.argsort(-rough, kind="stable")[:, :_SPARE_CANDIDATES].tolist()):
                pairs |= {(kind, index) for index in row}
        chosen = [(kind, names[index]) for kind, index in sorted(pairs)]
        jobs = [([self.rankers[kind], *self._also], self._database[name]) for kind, name in chosen]
        candidates = []
        for (kind, name), tests in zip(chosen, self._workers.map(_test, jobs, progress), strict=True):
            ranking, reported, equalised = tests if self._also else tests * 3
            candidates.append(Candidate(name, kind, ranking, reported, equalised, len(names) * len(kinds)))
        return candidates


def _test(job: tuple[list[Scorer], Codes]) -> list[DecoyTest]:
    return [DecoyTest(scorer, job[1]) for scorer in job[0]]


def _tests(candidates: list[Candidate]) -> list[DecoyTest]:
    return list(dict.fromkeys(test for each in candidates for test in (each.reported, each.equalised)))


def _firsts(candidates: list[Candidate], key: str) -> list[Candidate]:
    firsts: dict[object, Candidate] = {}
    for each in candidates:
        firsts.setdefault(getattr(each, key), each)
    return list(firsts.values())


def _check(method: Method, decoys: int | None, top: int) -> None:
    if method not in get_args(Method):
        raise PoreloopError(f"There is no method {method!r}. {suggest(str(method), get_args(Method))}")
    if decoys is not None and not (isinstance(decoys, Integral) and 1 <= decoys <= MAX_DECOYS):
        raise PoreloopError(f"The number of decoys must be a whole number from 1 to {MAX_DECOYS:,}.")
    if not (isinstance(top, Integral) and 1 <= top <= MAX_TOP):
        raise PoreloopError(f"The number of hits to list must be a whole number from 1 to {MAX_TOP}.")


def _stages(progress: Progress, *costs: int) -> list[Progress]:
    """One bar's function for each stage of the work."""

    def advance(before: int, cost: int, share: float) -> None:
        progress((before + cost * share) / sum(costs))

    return [partial(advance, sum(costs[:index]), cost) for index, cost in enumerate(costs)]
