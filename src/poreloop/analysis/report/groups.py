"""The sets of events that a report compares: files if there are several, and else the classes of a run."""

import os
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from poreloop.analysis.report.statistics import DwellFit, fit_dwells
from poreloop.analysis.report.survey import Survey
from poreloop.palette import CLASS_COLOURS, UNLABELLED_COLOUR
from poreloop.records import UNKNOWN

NO_CALL = "no call"
_DASHES = ("solid", "dashed", "dotted")


class Group(NamedTuple):
    name: str
    colour: str
    dashes: str  # tells groups apart once the colours have run out
    events: pd.DataFrame  # those at the capture voltage
    fit: DwellFit | None


def groups_of(surveys: list[Survey]) -> list[Group]:
    files = file_groups(surveys)
    (first, *others) = surveys
    if others or first.events["label"].isna().all():
        return [file._replace(fit=_fit(file.events, each)) for file, each in zip(files, surveys, strict=True)]
    colours = class_colours(first)
    by_label = files[0].events.groupby(files[0].events["label"].fillna(NO_CALL))
    groups = [Group(str(name), colours[str(name)], "solid", events, _fit(events, first)) for name, events in by_label]
    return sorted(groups, key=lambda group: list(colours).index(group.name))


def file_groups(surveys: list[Survey]) -> list[Group]:
    groups = []
    for index, (name, each) in enumerate(zip(_short_names([each.path for each in surveys]), surveys, strict=True)):
        lap, colour = divmod(index, len(CLASS_COLOURS))
        events = each.events[each.events["at_voltage"]]
        groups.append(Group(name, CLASS_COLOURS[colour], _DASHES[lap % len(_DASHES)], events, None))
    return groups


def class_colours(survey: Survey) -> dict[str, str]:
    names = sorted(set(survey.run["label"].dropna()) - {UNKNOWN}) if survey.run is not None else []
    colours = {name: CLASS_COLOURS[index % len(CLASS_COLOURS)] for index, name in enumerate(names)}
    return colours | {UNKNOWN: "#4d4d4d", NO_CALL: UNLABELLED_COLOUR}


def _fit(events: pd.DataFrame, survey: Survey) -> DwellFit | None:
    # Dwells are whole samples, and those of a few samples are too coarse a measure.
    shortest = max(round(2 * (survey.rise_s or 0) * survey.rate_hz), 4) - 0.5
    molecules = events[events["end"] != "clog"]
    ended = (molecules["end"] == "natural").to_numpy(bool)
    return fit_dwells(molecules["dwell_s"].to_numpy(), ended, shortest / survey.rate_hz)


def _short_names(paths: list[Path]) -> list[str]:
    """Each file's name, with as many of its folders as it takes to tell the files apart."""
    parts = [Path(os.path.normpath(path.absolute())).parts for path in paths]
    depth = 1
    while len({each[-depth:] for each in parts}) < len(set(parts)):
        depth += 1
    return [str(Path(*each[-depth:])) for each in parts]
