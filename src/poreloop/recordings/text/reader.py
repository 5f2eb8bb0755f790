"""A trace as CSV or other text: one row a sample. It is read whole, and kept in memory as numbers."""

import math
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.recordings.contents import Contents, given_rate, sample_type
from poreloop.recordings.quantities import heading_unit, quantity_named, unit_size
from poreloop.recordings.recording import ReadOptions
from poreloop.recordings.text import labview
from poreloop.recordings.text.layout import Layout, find_layout
from poreloop.recordings.text.missing import column_channel, with_times_filled
from poreloop.recordings.text.rows import line_finder, read_rows, top_lines
from poreloop.recordings.text.sweeps import Section, Sweep, find_sections, join_sweeps, side_by_side, sweep_column
from poreloop.recordings.text.times import UNNAMED_UNITS_S, rate_of_times, rises_steadily

_SURELY_SECONDS_HZ = 10_000  # were such times in milliseconds, no amplifier would be fast enough
_COUNTER = re.compile(
    r"(?i)(?:index|idx|samples?|points?|rows?|n|nr|no|id|#|unnamed: 0)(?:[\s_]*(?:index|number|no|#))?\.?"
)


def read_contents(path: Path, options: ReadOptions) -> Contents:
    """Text (`.csv`, `.tsv`, `.txt`, `.atf`, `.asc`, `.lvm`)

    Any file of text is tried, and is read whole. Give `--rate` if it has no times.

    Separators may be commas, semicolons, tabs, bars or blanks. The decimal mark may be a point or a comma, and the
    encoding UTF-8, UTF-16 or Windows-1252. Title lines, empty rows, `#` comments, an index column and columns of words
    are passed over. Samples must begin within 600 lines. In a file of one column, a first line that names no quantity
    or unit is taken for a heading, and a note quotes it.

    - **Units** come from the header, or from a row under it, in any letter case: `I [nA]`, `Time (ms)`, `t/µs`.
    - **Times** may start anywhere, and must be even to within their rounding. Times that are rounded to half a step or
      more need `--rate`. Times with no unit are taken as seconds only if that gives 10 kHz or more. With no header, a
      first column that rises is the time.
    - **Sweeps** may stand side by side, in columns such as `Trace #1 (pA)`. They may also be stacked, with the time
      starting again or the header repeated. A gap parts them, unless the times show that one runs on into the next.
      A column named `sweep` may number them instead.
    - **Empty and NaN cells** become gaps. Each keeps its place, so later times stay the file's own.

    Tried on one real ATF, against pyabf, and on three real `.lvm` files, none of a current.
    """
    lines = top_lines(path)
    if any(line.lstrip('"').startswith("***End_of_Header***") for line in lines):
        return labview.read_lvm(path, lines, options)
    layout = find_layout(lines, path)
    notes: list[str] = []
    if layout.doubtful and len(layout.places) == 1:
        notes.append(f"{path.name}: {layout.doubtful[:40]!r} is taken for a heading, and the samples begin below it.")
    rows = read_rows(path, layout, notes)
    numbered = sweep_column(layout, rows.columns)
    clock, signals = _roles(layout, rows.columns, numbered, path, options)
    times = None if clock is None else with_times_filled(rows.columns[clock])
    sections = find_sections(rows, layout, times, None if numbered is None else rows.columns[numbered], path)
    # Text has no sample type of its own.
    dtype = "float64" if options.dtype and sample_type(options.dtype).name == "float64" else "float32"
    rates_hz: list[float] = []
    stacked: dict[int, list[Sweep]] = {}
    for section in sorted(sections, key=lambda each: each.rows.start - each.rows.stop):  # the longest knows best
        line_of = line_finder(section.rows.start, path, layout)
        if clock is None or times is None:
            rate_hz, starts_s = given_rate(path, options), (math.nan,)
        else:
            heading, own = section.headings[clock], times[section.rows]
            rate_hz = _rate(heading, own, rates_hz, path, line_of, options)
            starts_s = (own[0] * (unit_size(heading_unit(heading), "time") or 1) if numbered is None else math.nan,)
        stacked[section.rows.start] = [
            Sweep(
                column_channel(name, unit, rate_hz, rows.columns[at][section.rows].astype(dtype), path, line_of),
                starts_s,
            )
            for at, name, unit in _named(section, signals, layout)
        ]
    sweeps = [each for _, each in sorted(stacked.items())]
    channels, count = join_sweeps(side_by_side(sweeps[0], layout.title) if len(sweeps) == 1 else sweeps, path)
    return Contents(path, "text", channels, count, notes=notes)


def _roles(
    layout: Layout, columns: list[np.ndarray], numbered: int | None, path: Path, options: ReadOptions
) -> tuple[int | None, list[int]]:
    """Which column has the times, and which the signals."""
    places = [at for at in range(len(columns)) if at != numbered]
    if len(places) > 1 and _is_counter(layout.headings[places[0]], columns[places[0]]):
        del places[0]
    clocks = [at for at in places if _is_time(layout.headings[at], columns[at], at == places[0] != places[-1])]
    if layout.passed_over and (len(clocks) == len(places) or not (clocks or options.rate_hz)):
        raise PoreloopError(
            f"{path} has a column of cells such as {layout.passed_over[:40]!r}, which are not plain numbers."
            + ("" if clocks else " If those are times, give --rate.")
        )
    if len(clocks) == len(places):
        raise PoreloopError(f"{path} has no column of current.")
    return next(iter(clocks), None), [at for at in places if at not in clocks]


def _named(section: Section, signals: list[int], layout: Layout) -> list[tuple[int, str, str]]:
    headings = [section.headings[at] for at in signals]
    return [
        (at, name or str(n), _unit(name, layout)) for n, (at, name) in enumerate(zip(signals, headings, strict=True))
    ]


def _unit(heading: str, layout: Layout) -> str:
    """A column's unit. Where only the title speaks of one, the user has to say whether it is the column's."""
    if unit := heading_unit(heading):
        return unit
    words = re.findall(r"[^\W\d_]{2,}|(?<=[(\[])A(?=[)\]])", layout.title)
    others = [word for word in words if unit_size(word, "current") not in (None, 1)]
    return f"{others[0]}, if the title is right" if others and quantity_named(heading) in (None, "current") else ""


def _is_counter(heading: str, values: np.ndarray) -> bool:
    """An index of rows, which may start again with each sweep."""
    if heading and not _COUNTER.fullmatch(heading):
        return False
    counts_on = np.diff(values) == 1
    return bool((counts_on | (values[1:] == values[0])).all() and (counts_on.any() or len(values) < 2))


def _is_time(heading: str, values: np.ndarray, first: bool) -> bool:
    unit = heading_unit(heading)
    if unit_size(unit, "current") or unit_size(unit, "voltage"):
        return False
    if named := quantity_named(heading):
        return named == "time"
    return bool(unit_size(unit, "time") or (first and rises_steadily(values[:4096])))


def _rate(
    heading: str,
    times: np.ndarray,
    known_hz: list[float],
    path: Path,
    line_of: Callable[[int], int],
    options: ReadOptions,
) -> float:
    """A sweep's rate: that of a longer one, if its times fit that. A new one is added to those known."""
    own_hz = _own_rate(heading, times, path, line_of, options) if len(times) > 1 else None
    for rate_hz in known_hz:
        if own_hz is None or abs(own_hz / rate_hz - 1) * len(times) < 1:
            return rate_hz
    known_hz.append(own_hz or given_rate(path, options))
    return known_hz[-1]


def _own_rate(
    heading: str, times: np.ndarray, path: Path, line_of: Callable[[int], int], options: ReadOptions
) -> float:
    unit = heading_unit(heading)
    named_s = unit_size(unit, "time")
    rate_hz = rate_of_times(times, named_s, path, line_of, options.rate_hz)
    if named_s:
        return rate_hz
    if options.rate_hz is not None:
        unit_s = rate_hz / options.rate_hz
        counts_samples = math.isclose(rate_hz, 1)
        if unit or counts_samples or any(math.isclose(unit_s, s, rel_tol=1e-3) for s in UNNAMED_UNITS_S):
            return options.rate_hz
    elif unit or rate_hz < _SURELY_SECONDS_HZ:
        readings = f"the rate is {rate_hz:.7g} Hz if they are seconds, and {1e3 * rate_hz:.7g} Hz if milliseconds"
        cause = f"{unit!r} is not a known unit of time" if unit else f"its times have no unit: {readings}"
        raise PoreloopError(f"{path}: {cause}. Name one in the header, as in 'time (ms)', or give --rate.")
    return rate_hz
