"""Reading one sample's molecules from recordings and .mat files."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypeAlias

from poreloop.analysis.batch import Batch, Recordings
from poreloop.analysis.choice import EVERY_EVENT, EventChoice
from poreloop.analysis.proteins import matlab
from poreloop.analysis.proteins.nanospectra import Sample, sample_of, select
from poreloop.analysis.proteins.settings import Selection
from poreloop.errors import PoreloopError
from poreloop.models.classifier import Blockade
from poreloop.units import Seconds

Molecules: TypeAlias = "Recordings | Sample | Sequence[Blockade]"


def read_sample(
    recordings: Molecules,
    *,
    limit: int | None = None,
    min_depth: float | None = None,
    max_depth: float | None = None,
    keep_folded: bool = False,
    **options: Any,
) -> Sample:
    """The usable molecules of several files as one sample, or the first `limit` of them.

    `options` say how files are read (`rate_hz`, `channel`, ...) and which events are chosen (`min_dwell_s`, `bias_mv`,
    ...). An answer from part of the files would mislead, so all must open.
    """
    if limit is not None and not (isinstance(limit, Integral) and limit >= 1):
        raise PoreloopError("The number of molecules to use (--molecules, or limit) must be at least 1.")
    if isinstance(recordings, Sample) or _are_blockades(recordings):
        if options or keep_folded or (limit, min_depth, max_depth) != (None,) * 3:
            raise PoreloopError("Molecules that are already chosen take no options of reading or choosing.")
        return recordings if isinstance(recordings, Sample) else Sample(list(recordings))  # type: ignore[arg-type]

    batch = Batch.of(recordings, **options)  # type: ignore[arg-type]
    selecting = partial(_selection, batch.choice, min_depth, max_depth, keep_folded)
    when = replace(batch.choice, min_dwell_s=None, max_dwell_s=None, min_residual=None, max_residual=None)
    pores = batch.pores = list(dict.fromkeys(batch.pores))
    parts = {}
    for pore in (pore for pore in pores if not pore.opened and _is_cut_out(pore.path)):
        if when != EVERY_EVENT:
            raise PoreloopError(f"{pore.path} gives no times or voltages: leave out --start, --stop and --bias.")
        selection = selecting(matlab.MIN_DWELL_S)
        parts[pore] = select(matlab.read_blockades(pore.path), str(pore.path), selection, limit)
    batch.pores = [pore for pore in pores if pore not in parts]
    if batch.pores:
        selection = selecting(Selection().min_dwell)
        parts |= batch.run(partial(sample_of, selection=selection, limit=limit, choice=when), "Finding blockades")
    if unread := [str(pore.path) for pore in pores if pore not in parts and pore not in batch.dead]:
        raise PoreloopError(f"Mend or leave out {', '.join(dict.fromkeys(unread))}, and try again.")
    batch.finish()
    sample = Sample()
    for pore in (pore for pore in pores if pore in parts):
        sample.extend(parts[pore], limit)
    source = ", ".join(dict.fromkeys(str(pore.path) for pore in pores))
    if not sample.molecules and not sample.set_aside and batch.left_out:
        raise PoreloopError(f"No usable blockade in {source}: --start, --stop and --bias leave out every event.")
    sample.require_molecules(source, selection)
    return sample


def _are_blockades(recordings: object) -> bool:
    return isinstance(recordings, list | tuple) and {type(each) for each in recordings} == {Blockade}


def _is_cut_out(path: Path) -> bool:
    return path.suffix.lower() == ".mat" and not path.with_suffix(".log").exists()  # that pair is a Chimera's


def _selection(
    choice: EventChoice, min_depth: float | None, max_depth: float | None, keep_folded: bool, usual_min_dwell_s: float
) -> Selection:
    """The usual limits, but for those that are given. A residual is 1 − depth."""
    if not all(depth is None or isinstance(depth, Real) for depth in (min_depth, max_depth)):
        raise PoreloopError("Depths are numbers: shares of the open current, from 0 to 1.")
    usual = Selection()
    least, most = (
        [each for each in (depth, None if residual is None else min(max(1 - residual, 0), 1)) if each is not None]
        for depth, residual in ((min_depth, choice.max_residual), (max_depth, choice.min_residual))
    )
    return Selection(
        min_dwell=Seconds(usual_min_dwell_s if choice.min_dwell_s is None else choice.min_dwell_s),
        max_dwell=Seconds(usual.max_dwell if choice.max_dwell_s is None else choice.max_dwell_s),
        min_depth=max(least, default=usual.min_depth),
        max_depth=min(most, default=usual.max_depth),
        keep_folded=keep_folded,
    )
