"""LabVIEW's measurement files (.lvm): segments of rows, each under a header of keys and values."""

import math
import re
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Contents, NoCurrent, given_rate
from poreloop.recordings.quantities import heading_unit
from poreloop.recordings.recording import ReadOptions
from poreloop.recordings.text.layout import Layout, is_blank
from poreloop.recordings.text.missing import column_channel, with_times_filled
from poreloop.recordings.text.rows import line_finder, read_rows
from poreloop.recordings.text.sweeps import Sweep, find_sections, join_sweeps
from poreloop.recordings.text.table import parse_number, split_cells
from poreloop.recordings.text.times import follow_rate, rate_of_times, roundest

_TIME = "X_Value"


def read_lvm(path: Path, top_lines: list[str], options: ReadOptions) -> Contents:
    layout = _find_layout(top_lines, path)
    notes: list[str] = []
    rows = read_rows(path, layout, notes)
    rows = rows._replace(
        columns=[with_times_filled(v) if h == _TIME else v for h, v in zip(layout.headings, rows.columns, strict=True)]
    )
    fields = _fields(layout.title, layout)
    rates_hz: dict[tuple[int, str], float] = {}
    segments = []
    for section in find_sections(rows, layout, rows.columns[0] if layout.headings[0] == _TIME else None, None, path):
        own = _fields(section.words, layout)
        fields |= own
        sweeps, times = [], None
        for place, heading, column in zip(layout.places, section.headings, rows.columns, strict=True):
            if heading == _TIME:
                times = column[section.rows]
                continue
            line = line_finder(section.rows.start, path, layout)
            step = _cell(fields, "Delta_X", place)
            rate_hz, flaw = rates_hz.get((place, step)), None
            try:
                if rate_hz is None:
                    rate_hz = rates_hz[place, step] = _rate_hz(step, times, path, line, options)
                elif times is not None and len(times) > 1 and not follow_rate(times, 1, rate_hz):
                    rate_of_times(times, 1, path, line, None)
            except PoreloopError as uneven:  # as a log that is timed by software has; it can still be described
                if not 0 < _number(step) < math.inf:
                    raise
                rate_hz, flaw = rate_hz or options.rate_hz or 1 / _number(step), partial(NoCurrent, str(uneven))
            unit = _cell(fields, "Y_Unit_Label", place) or heading_unit(heading)
            channel = column_channel(heading, unit, rate_hz, column[section.rows].astype(np.float32), path, line)
            channel.flaw = flaw or channel.flaw
            first_s = _number(_cell(own, "X0", place)) if times is None else float(times[0])
            clock_s = _seconds_of_day(_cell(own, "Time", place))
            sweeps.append(Sweep(channel, (first_s, clock_s + first_s)))
        segments.append(sweeps)
    channels, count = join_sweeps(segments, path)
    return Contents(path, "LabVIEW text", channels, count, notes=notes)


def _find_layout(lines: list[str], path: Path) -> Layout:
    header = next((number for number, line in enumerate(lines) if line.lstrip('"').startswith(_TIME)), None)
    body = [] if header is None else [line for line in lines[header + 1 :] if not is_blank(line)]
    if header is None or not body:
        raise PoreloopError(f"{path} is a LabVIEW file with no samples under a line that begins with {_TIME}.")
    separator = lines[header].lstrip('"')[len(_TIME) :].lstrip('"')[:1]
    names = split_cells(lines[header], separator) if separator in "\t,;" else []
    has_times = parse_number(split_cells(body[0], separator)[0]) is not None if names else False
    places = [at for at, name in enumerate(names) if name not in ("", "Comment") and (at or has_times)]
    if not any(names[at] != _TIME for at in places):
        raise PoreloopError(f"{path}, line {header + 1}: the header names no channel.")
    rows = [split_cells(line, separator) for line in body if not line[:1].isalpha()] or [names]
    width = max(Counter(map(len, rows)).most_common(1)[0][0], places[-1] + 1)
    decimal = "," if any("," in cell for cells in rows for cell in cells[: places[-1] + 1]) else "."
    headings, title = [names[at] for at in places], "".join(lines[:header])
    return Layout(separator, decimal, header + 1, width, places, headings, title, has_comments=True)


def _fields(words: str, layout: Layout) -> dict[str, list[str]]:
    return {cells[0]: cells for line in words.splitlines() if (cells := split_cells(line, layout.separator))}


def _cell(fields: dict[str, list[str]], key: str, place: int) -> str:
    return "".join(fields.get(key, [])[place : place + 1])


def _number(cell: str) -> float:
    return math.nan if (number := parse_number(cell)) is None else number


def _seconds_of_day(cell: str) -> float:
    match = re.fullmatch(r"(\d+):(\d+):([\d.,]+)", cell)
    return 3600 * _number(match[1]) + 60 * _number(match[2]) + _number(match[3]) if match else math.nan


def _rate_hz(
    step: str, times: np.ndarray | None, path: Path, line: Callable[[int], int], options: ReadOptions
) -> float:
    """LabVIEW prints its step to six decimals, so the times, or else --rate, may know better. A step of 1 is none."""
    step_s, stated_hz = _number(step), None
    if 0 < step_s < math.inf and step_s != 1:
        last_place = 10.0 ** int(Decimal(step.replace(",", ".")).as_tuple().exponent)
        doubt = max(last_place / 2 / step_s, 1e-12)
        agrees = options.rate_hz and abs(options.rate_hz * step_s - 1) <= doubt
        stated_hz = options.rate_hz if agrees else roundest(1 / step_s, doubt)
    if times is None or len(times) < 2 or (step_s == 1 and (np.diff(times) == 1).all()):
        return stated_hz or given_rate(path, options)
    if stated_hz and follow_rate(times, 1, stated_hz):
        return stated_hz
    return rate_of_times(times, 1, path, line, options.rate_hz)
