"""The sets of events that a report compares: files or pores, the classes of a run, and voltages."""

import math
import os
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from poreloop.analysis.report.statistics import LEAST_TO_FIT, DwellFit, Estimate, fit_dwells, median
from poreloop.analysis.report.summary import Rate, Summary
from poreloop.palette import CLASS_COLOURS, UNLABELLED_COLOUR
from poreloop.records import UNKNOWN

NO_CALL = "no call"
_DASHES = ("solid", "dashed", "dotted")
MOST_TOLD_APART = len(CLASS_COLOURS) * len(_DASHES)


class Group(NamedTuple):
    name: str
    colour: str
    dashes: str  # tells groups apart once the colours have run out
    events: pd.DataFrame  # those at the capture voltage
    fit: DwellFit | None


def groups_of(summaries: list[Summary]) -> list[Group]:
    files = file_groups(summaries)
    (first, *others) = summaries
    if len(files) > MOST_TOLD_APART:
        events = pd.concat(file.events for file in files)
        slowest = max(summaries, key=lambda each: each.rise_s or 0)
        return [Group(f"all {len(files)} together", CLASS_COLOURS[0], "solid", events, _fit(events, slowest))]
    if others or first.events["label"].isna().all():
        return [file._replace(fit=_fit(file.events, each)) for file, each in zip(files, summaries, strict=True)]
    colours = class_colours(first)
    by_label = files[0].events.groupby(files[0].events["label"].fillna(NO_CALL))
    groups = [Group(str(name), colours[str(name)], "solid", events, _fit(events, first)) for name, events in by_label]
    return sorted(groups, key=lambda group: list(colours).index(group.name))


def file_groups(summaries: list[Summary]) -> list[Group]:
    groups = []
    for index, (name, each) in enumerate(zip(_short_names(summaries), summaries, strict=True)):
        lap, colour = divmod(index, len(CLASS_COLOURS))
        events = each.events[each.events["at_voltage"]]
        groups.append(Group(name, CLASS_COLOURS[colour], _DASHES[lap % len(_DASHES)], events, None))
    return groups


def class_colours(summary: Summary) -> dict[str, str]:
    names = sorted(set(summary.run["label"].dropna()) - {UNKNOWN}) if summary.run is not None else []
    colours = {name: CLASS_COLOURS[index % len(CLASS_COLOURS)] for index, name in enumerate(names)}
    return colours | {UNKNOWN: "#4d4d4d", NO_CALL: UNLABELLED_COLOUR}


def _fit(events: pd.DataFrame, summary: Summary) -> DwellFit | None:
    # Dwells are whole samples, and those of a few samples are too coarse a measure.
    shortest = max(round(2 * (summary.rise_s or 0) * summary.rate_hz), 4) - 0.5
    molecules = events[events["end"] != "clog"]
    ended = (molecules["end"] == "natural").to_numpy(bool)
    return fit_dwells(molecules["dwell_s"].to_numpy(), ended, shortest / summary.rate_hz)


def _short_names(summaries: list[Summary]) -> list[str]:
    """Each pore's name, with its file's and as many folders as it takes to tell them apart."""
    parts = [Path(os.path.normpath(each.path.absolute())).parts for each in summaries]
    if len(set(parts)) == 1 and len(summaries) > 1 and all(each.channel for each in summaries):
        return [str(each.channel) for each in summaries]
    depth = 1
    while len({each[-depth:] for each in parts}) < len(set(parts)):
        depth += 1
    files = [str(Path(*each[-depth:])) for each in parts]
    return [f"{file}, {each.channel}" if each.channel else file for file, each in zip(files, summaries, strict=True)]


class AtVoltage(NamedTuple):
    mv: float
    rate: Rate
    dwell_s: Estimate  # medians
    residual: Estimate


def by_voltage(summaries: list[Summary]) -> list[AtVoltage]:
    """The recordings taken together, at each known voltage with enough captures; none unless there are several."""
    found = []
    for mv in sorted({mv for each in summaries for mv in each.rates if math.isfinite(mv)}):
        rates = [each.rates[mv] for each in summaries if mv in each.rates]
        rate = Rate(sum(each.captures for each in rates), sum(each.open_s for each in rates))
        if rate.captures >= LEAST_TO_FIT and rate.open_s:
            events = pd.concat(each.events[each.events["voltage"] == mv] for each in summaries).query("end != 'clog'")
            dwell_s = median(events["dwell_s"], events["end"] == "natural")
            found.append(AtVoltage(mv, rate, dwell_s, median(best_values(events)[1])))
    return found if len(found) > 1 else []


def best_values(events: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Dwell and residual: corrected for the filter where that was possible, and else as measured."""
    return events["corrected_dwell_s"].fillna(events["dwell_s"]), events["corrected_residual"].fillna(
        events["residual"]
    )
