"""From surveys of recordings to their kinetics."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Literal, NamedTuple, TypeVar, get_args

import numpy as np

from poreloop.analysis.kinetics.results import Kinetics, summarise
from poreloop.analysis.kinetics.survey import Blockades, Survey, survey
from poreloop.analysis.kinetics.tally import Scheme, Tally, combined, tallies_of
from poreloop.errors import PoreloopError, suggest
from poreloop.models.dwell.duration import DurationHmm
from poreloop.models.dwell.eva import FACTOR, Eva
from poreloop.models.dwell.levels import find_levels
from poreloop.models.dwell.likelihood import Decoding, Molecules, fit_rates
from poreloop.models.store import same_bias
from poreloop.recordings.recording import Recording

Method = Literal["likelihood", "duration", "eva"]
File = TypeVar("File")

_SPIKE_S = 5e-4  # a deepest level that molecules come back from sooner than this is their spikes
_LEAST_FRAMES = 2.0  # a level whose mean dwell is shorter is made of edges


class Reader(NamedTuple):
    """How dwells are read."""

    method: Method
    eva_factor: float


def reader_of(method: Method, eva_factor: float | None) -> Reader:
    if method not in get_args(Method):
        raise PoreloopError(f"There is no method {method!r}. {suggest(method, get_args(Method))}")
    if eva_factor is not None and method != "eva":
        raise PoreloopError("An EVA factor goes with the method eva: add --method eva.")
    if eva_factor is not None and not 0 < eva_factor <= 1000:
        raise PoreloopError(f"The EVA factor is over 0 and at most 1000, not {eva_factor:g}.")
    return Reader(method, eva_factor or FACTOR)


def kinetics(
    *recordings: Recording, bias_mv: float | None = None, method: Method = "likelihood", eva_factor: float | None = None
) -> Kinetics:
    """The kinetics of the blockades in these recordings, taken together."""
    reader = reader_of(method, eva_factor)
    surveys = [(each, found) for each in recordings for found in survey(each, files=len(recordings))]
    return fit_kinetics(surveys, tallies_of, bias_mv, reader)[0]


def fit_kinetics(
    surveys: Sequence[tuple[File, Survey]],
    tally: Callable[[list[tuple[File, Blockades]], Scheme], Iterable[Tally]],
    bias_mv: float | None,
    reader: Reader,
) -> tuple[Kinetics, Decoding]:
    """The kinetics, and a decoded sample to show. `tally` does the second pass, wherever it likes."""
    bias_mv, surveys, notes = _at_one_bias(surveys, bias_mv)
    samples = [each.sample for _, each in surveys]
    frames = [each for sample in samples for each in sample.each()]
    noise = float(np.median([sample.noise() for sample in samples]))
    scheme = _fit_scheme(samples, find_levels(frames, noise))
    if reader.method == "eva":
        scheme = scheme._replace(predict=Eva(scheme.levels, reader.eva_factor).fit(frames).predict)
    elif reader.method == "duration":
        scheme = scheme._replace(predict=DurationHmm(scheme.levels, noise).fit(frames).predict)
    total = reduce(
        combined, tally([(file, share) for file, each in surveys for share in each.blockades.shares()], scheme)
    )
    count = sum(len(each.blockades.events) for _, each in surveys)
    return summarise(total, count, bias_mv, reader.method, notes), scheme.decode(samples[0])[0]


def _at_one_bias(
    surveys: Sequence[tuple[File, Survey]], bias_mv: float | None
) -> tuple[float | None, list[tuple[File, Survey]], list[str]]:
    """Kinetics depend on the voltage, so only one is taken: by default, that of the most blockades.

    Files that do not state theirs are taken to be at it."""
    if not surveys:
        raise PoreloopError("There are no blockades in the signal, so it has no kinetics.")
    counts: Counter[float] = Counter()
    for _, (blockades, _) in surveys:
        if blockades.bias_mv is not None:
            counts[blockades.bias_mv] += len(blockades.events)
    chosen = max(counts, key=counts.__getitem__, default=None) if bias_mv is None else bias_mv
    others = [mv for mv in sorted(counts) if chosen is not None and not same_bias(mv, chosen)]
    listed = ", ".join(f"{counts[mv]:,} at {mv:g} mV" for mv in others)
    kept = [(file, each) for file, each in surveys if each.blockades.bias_mv not in others]
    if not kept:
        raise PoreloopError(f"There are no blockades at {chosen:g} mV, but {listed}.")
    notes = [f"Took the blockades at {chosen:g} mV, and left out {listed}; --bias chooses."] if others else []
    return chosen, kept, notes


def _fit_scheme(samples: list[Molecules], levels: np.ndarray) -> Scheme:
    """Fit the rates, dropping one by one the levels that prove to be spikes or edges."""
    while True:
        rates = fit_rates([Decoding(sample, levels) for sample in samples])
        shortest_s = np.full(len(levels), _LEAST_FRAMES * max(sample.frame_s for sample in samples))
        shortest_s[0] = max(shortest_s[0], _SPIKE_S)
        brevity = rates.sum(1) * shortest_s
        if brevity.max() <= 1:
            return Scheme(levels, rates)
        levels = np.delete(levels, brevity.argmax())
