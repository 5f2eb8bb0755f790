"""What `poreloop kinetics` reports, and how it follows from the totals."""

import math
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from poreloop.analysis.kinetics.totals import BIN_EDGES_S, ESCAPES, STAY, SWITCHES, TIME, Totals
from poreloop.dsp.survival import kaplan_meier
from poreloop.models.dwell.spikes import THRESHOLDS, SpikeLine, extrapolate


class Dwells(Struct):
    """A histogram of the dwells as they show, and the share that outlasts each edge (Kaplan and Meier's estimate)."""

    edges_s: list[float]
    ended: list[int]
    cut_short: list[int]
    surviving: list[float]


class Level(Struct):
    """Intervals are of 95%. A level that was never seen to end has an infinite mean, and only a lower bound."""

    residual: float
    """Current ÷ open current."""
    mean_dwell_s: float
    """All time at the level ÷ the switches away from it. Spikes do not end a dwell."""
    mean_dwell_interval_s: tuple[float, float]
    """From counting or from the scatter between molecules, whichever is wider."""
    half_life_s: float
    """The mean × ln 2."""
    half_life_interval_s: tuple[float, float]
    """Its interval."""
    median_dwell_s: float
    """Of the dwells as they show; NaN if most were cut short. If it is far under the half-life, the dwells are not
    exponential.
    """
    dwells: int
    """How many ended."""
    time_share: float
    """Its share of all blockade time."""
    escapes_per_s: float
    """The rate at which molecules leave the pore from this level by themselves."""
    distribution: Dwells
    """Histograms over `edges_s` of the dwells that `ended` and were `cut_short`, and the Kaplan-Meier share `surviving`
    each edge. Dwells that are too brief to see are not in them.
    """


class Spikes(Struct):
    lower_s: float  # time at the lowest level
    thresholds: list[float]  # in units of its noise
    counts: list[int]
    line: SpikeLine


class Kinetics(Struct):
    """The levels of one kind of molecule, and the rates between them."""

    levels: list[Level]
    """From the deepest up."""
    rates_per_s: list[list[float]]
    """From the row's level to the column's."""
    spikes_per_s: float
    """Spikes in each second at the lowest level."""
    spikes: Spikes
    """That time (`lower_s`), the `counts` at each of the `thresholds`, and the `line` that was fitted to them."""
    blockades: int
    """How many were taken."""
    blockade_s: float
    """Their total time."""
    bias_mv: float | None
    """The voltage at which they were taken."""
    method: str
    """How dwells were read."""
    notes: list[str]
    """Cautions, which also go to standard error."""


def summarise(totals: Totals, blockades: int, bias_mv: float | None, method: str, notes: list[str]) -> Kinetics:
    times = totals.sums[:, TIME]
    seen = np.flatnonzero(totals.molecules)
    line = extrapolate(totals.spikes)
    shown = slice(np.count_nonzero(totals.spikes) + 1)
    levels = [_level(totals, index) for index in seen.tolist()]
    return Kinetics(
        levels=levels,
        rates_per_s=(totals.switches[seen][:, seen] / times[seen, None]).tolist(),
        spikes_per_s=line.total / totals.lower_s if totals.lower_s else 0.0,
        spikes=Spikes(totals.lower_s, THRESHOLDS[shown].tolist(), totals.spikes[shown].astype(int).tolist(), line),
        blockades=blockades,
        blockade_s=float(times.sum()),
        bias_mv=bias_mv,
        method=method,
        notes=[*notes, *_cautions(levels, line)],
    )


def _cautions(levels: list[Level], line: SpikeLine) -> Iterator[str]:
    for level in levels:
        if level.dwells >= 50 and level.median_dwell_s < level.half_life_s / 2:
            yield (
                f"Dwells at {level.residual:.3f} are far from exponential: half end within "
                f"{level.median_dwell_s * 1e3:.3g} ms, well before the half-life that their mean gives."
            )
    if line.total >= 10 and line.first == line.last:
        yield "The spike count has no straight stretch to extrapolate from, and may be the tail of the noise."


def _level(totals: Totals, index: int) -> Level:
    sums = totals.sums[index].tolist()
    # A level that switches is timed until it does, so that the blockade's own end, which in a file without voltages
    # may be an ejection, does not shorten it. One that all but never switches lasts until the molecule leaves.
    flat = sums[ESCAPES] > 10 * sums[SWITCHES]
    time, ends = (sums[STAY], sums[SWITCHES] + sums[ESCAPES]) if flat else (sums[TIME], sums[SWITCHES])
    if ends < 0.5:
        mean, low, high = math.inf, time / 3, math.inf
    else:
        mean = max(time, sums[TIME] / 2) / ends
        # Molecules differ, so the scatter between them counts where it is more than that of counting.
        excess = np.array([0, 1, -1 / mean, 1] if flat else [-1 / mean, 1, 0, 0])
        others = max(int(totals.molecules[index]) - 1, 1)
        scatter = (1.96 + 2.6 / others) * math.sqrt(max(excess @ totals.products[index] @ excess, 0) * (1 + 1 / others))
        factor = math.exp(max(scatter, 1.96 * math.sqrt(ends)) / ends)
        low, high = mean / factor, mean * factor
    switched, escaped, cut = totals.dwells[index]
    shown = _distribution(switched + escaped, cut) if flat else _distribution(switched, cut + escaped)
    log_median = np.interp(-0.5, np.negative(shown.surviving), np.log(shown.edges_s), right=np.nan)
    return Level(
        residual=float(totals.current[index]) / sums[TIME],
        mean_dwell_s=mean,
        mean_dwell_interval_s=(low, high),
        half_life_s=mean * math.log(2),
        half_life_interval_s=(low * math.log(2), high * math.log(2)),
        median_dwell_s=math.exp(log_median),
        dwells=round(ends),
        time_share=sums[TIME] / float(totals.sums[:, TIME].sum()),
        escapes_per_s=sums[ESCAPES] / max(sums[STAY], sums[TIME] / 2),
        distribution=shown,
    )


def _distribution(ended: np.ndarray, cut: np.ndarray) -> Dwells:
    used = np.flatnonzero(ended + cut)
    first, last = (used[0], used[-1] + 1) if len(used) else (0, 0)
    ended, cut = ended[first:last], cut[first:last]
    at_risk = np.cumsum((ended + cut)[::-1])[::-1] - cut / 2
    surviving = np.append(1.0, kaplan_meier(ended, at_risk))
    edges = BIN_EDGES_S[first : last + 1]
    return Dwells(edges.tolist(), ended.astype(int).tolist(), cut.astype(int).tolist(), surviving.tolist())
