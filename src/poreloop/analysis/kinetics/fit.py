"""From recordings to their kinetics: find the blockades, fit a scheme to a sample of them, then decode them all."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial, reduce
from os import PathLike
from typing import Any

from poreloop.analysis.batch import Batch, Recordings
from poreloop.analysis.captures import capture_voltage
from poreloop.analysis.events import prepared
from poreloop.analysis.jobs import Failure, stream_jobs
from poreloop.analysis.kinetics.blockades import Blockades, Sampled, find_blockades
from poreloop.analysis.kinetics.results import Kinetics, summarise
from poreloop.analysis.kinetics.scheme import Method, Scheme, check_method, fit_scheme
from poreloop.analysis.kinetics.totals import Totals, combined, totals_of
from poreloop.errors import PoreloopError, as_path
from poreloop.models.store import same_bias
from poreloop.recordings.formats import RecordedPore
from poreloop.recordings.recording import Recording

Job = tuple[RecordedPore, Blockades]


def kinetics(
    *recordings: Recordings,
    method: Method = "likelihood",
    eva_factor: float | None = None,
    plot: str | PathLike[str] | None = None,
    **options: Any,
) -> Kinetics:
    """The levels inside the blockades of one kind of molecule, how long each lasts, and the rates between them.

    `recordings` are paths or open recordings, and are taken together. Kinetics depend on the voltage, so only one is
    taken: `bias_mv`, or else the capture voltage. `method` is "likelihood", "duration" or "eva". `plot` names a picture
    to draw. The other keywords are those of `poreloop.detect`.
    """
    check_method(method, eva_factor)
    batch = Batch.of(recordings[0] if len(recordings) == 1 else recordings, **options)  # type: ignore[arg-type]
    if plot is not None:
        from poreloop.analysis.plots import check_figure_output

        check_figure_output(plot := as_path(plot, "plot"), batch.files)
    find = partial(find_blockades, len(batch.pores), replace(batch.choice, bias_mv=None), batch.detection)
    found = [(pore, each) for pore, groups in batch.run(find, "Finding blockades") for each in groups]
    bias_mv, found, notes = _at_one_bias(found, batch.choice.bias_mv)
    samples = [each.sample for _, each in found]
    scheme = fit_scheme(samples, method, eva_factor)
    jobs = [(pore, share) for pore, each in found for share in each.blockades.shares()]
    count = sum(len(each.blockades.events) for _, each in found)
    result = summarise(reduce(combined, _decode_all(batch, jobs, scheme)), count, bias_mv, method, notes + scheme.notes)
    if plot is not None:
        from poreloop.analysis.kinetics.plot import plot_kinetics

        plot_kinetics(result, scheme.decode(samples[0])[0], plot)
    return result


def _at_one_bias(
    found: Sequence[tuple[RecordedPore, Sampled]], bias_mv: float | None
) -> tuple[float | None, list[tuple[RecordedPore, Sampled]], list[str]]:
    """Files that do not state their voltage are taken to be at the chosen one."""
    if not found:
        raise PoreloopError("There are no blockades in the signal, so it has no kinetics.")
    counts: Counter[float] = Counter()
    presence: Counter[float] = Counter()
    for _, each in found:
        if (mv := each.blockades.bias_mv) is not None:
            counts[mv] += len(each.blockades.events)
            presence[mv] += each.presence_s  # type: ignore[assignment]
    chosen = capture_voltage(presence) if bias_mv is None else bias_mv
    others = [mv for mv in sorted(counts) if chosen is not None and not same_bias(mv, chosen)]
    listed = ", ".join(f"{counts[mv]:,} at {mv:g} mV" for mv in others)
    kept = [(pore, each) for pore, each in found if each.blockades.bias_mv not in others]
    if not kept:
        raise PoreloopError(f"There are no blockades at {chosen:g} mV, but {listed}.")
    notes = [f"Took the blockades at {chosen:g} mV, and left out {listed}; --bias chooses."] if others else []
    return chosen, kept, notes


def _decode_all(batch: Batch, jobs: list[Job], scheme: Scheme) -> Iterator[Totals]:
    with batch.progress("Reading dwells") as advance:
        if batch.scheduler and not any(pore.opened for pore, _ in jobs):
            work = partial(_decode_job, batch.detection, scheme)
            outcomes = stream_jobs(work, jobs, scheduler=batch.scheduler, progress=advance)
            for (pore, _), totals in zip(jobs, outcomes, strict=True):
                if isinstance(totals, Failure):
                    raise PoreloopError(f"{pore} could not be read a second time: {totals.message}")
                yield from totals
            return

        def opened() -> Iterator[tuple[Recording, Blockades]]:
            reopen = lru_cache(1)(partial(_reopen, batch.detection))  # a text file is parsed as it opens
            for done, (pore, share) in enumerate(jobs):
                advance(done / len(jobs))
                yield reopen(pore), share

        yield from totals_of(opened(), scheme)


def _decode_job(detection: dict[str, Any], scheme: Scheme, job: Job) -> list[Totals]:
    pore, share = job
    return list(totals_of([(_reopen(detection, pore), share)], scheme))


def _reopen(detection: dict[str, Any], pore: RecordedPore) -> Recording:
    return prepared(pore.open(), **detection)[0]
