"""The figures that each recording has to itself. Each function fills a figure of so many points with panels."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.ticker import EngFormatter

from poreloop.analysis.report.charts import BLUE, GREEN, MOST_POINTS, RED, TRACE, dot_style, thinned
from poreloop.analysis.report.groups import NO_CALL, class_colours
from poreloop.analysis.report.statistics import capture_rate
from poreloop.analysis.report.summary import EXAMPLES, Summary
from poreloop.analysis.report.svg import Box, Panel, Scale, scale

_LEFT, _RIGHT = 58, 12  # margins
_MOST_POINTS_OF_ONE_AMONG_MANY = 3000
_EXAMPLE_COLUMNS = 300
_CURRENT = "Current (pA)"
_seconds = EngFormatter("s").format_data
_percent = "{:.0%}".format


def overview(width: float, height: float, summary: Summary, colour: str | None) -> Iterator[Panel]:
    """Events are in the file's colour if it has one, and else in their classes'."""
    events = thinned(summary.events, _MOST_POINTS_OF_ONE_AMONG_MANY if colour else MOST_POINTS).sort_index()
    starts_s, mean_pa = events["start_s"].to_numpy(), events["residual"].to_numpy() * events["open_pa"].to_numpy()
    currents, noise_pa = np.concatenate(summary.envelope_pa), 0.0
    if summary.open_range_pa:  # transients would flatten everything else
        currents = np.append(summary.open_range_pa, mean_pa)
        noise_pa = np.nan_to_num(pd.Series(summary.series.noise_pa).median())
    low, high = _span(currents)
    margin = 0.12 * (high - low) + 6 * noise_pa + 1e-3 * max(-low, high) + 1e-6
    current = scale(low - margin, high + margin, round(height / 27), _CURRENT)
    panel = Panel(Box(_LEFT, 6, width - _LEFT - _RIGHT, height - 38), _time_scale(summary), current)
    panel.band(summary.edges_s, *summary.envelope_pa, TRACE, 0.55)
    clogs = summary.events.loc[summary.events["end"] == "clog", ["start_s", "dwell_s"]].to_numpy().cumsum(1)
    if len(clogs):
        panel.band(clogs.ravel(), current.low, np.tile([current.high, np.nan], len(clogs))[:-1], RED, 0.18)
    style, labels = dot_style(len(events)), events["label"].fillna(NO_CALL).to_numpy()
    by_label = not colour and (labels != NO_CALL).any()
    for name, shade in class_colours(summary).items() if by_label else [(None, colour or BLUE)]:
        some = labels == name if name else slice(None)
        panel.dots(starts_s[some], mean_pa[some], shade, style["s"] ** 0.5, style["alpha"])
    yield panel


def examples(width: float, height: float, summary: Summary) -> Iterator[Panel]:
    # A pulse's transient may follow an event, so the levels set the scale.
    shown = summary.events.iloc[[example.row for example in summary.examples]]
    low, high = _span(np.concatenate([shown["open_pa"], *(example.level_pa for example in summary.examples)]))
    margin = 0.1 * (high - low) + 4 * shown["noise_pa"].max()
    current, across = scale(low - margin, high + margin, 4, _CURRENT), EXAMPLES // 2
    wide, tall = (width - _LEFT) / across, height / -(-len(shown) // across)
    for index, (example, start_s, label, end) in enumerate(
        zip(summary.examples, shown["start_s"], shown["label"], shown["end"], strict=True)
    ):
        row, column = divmod(index, across)
        words = [f"at {start_s:.3f} s", label, end != "natural" and end]
        first_s, last_s = example.times_s[[0, -1]]
        panel = Panel(
            Box(_LEFT + column * wide, 18 + row * tall, wide - _RIGHT, tall - 40),
            scale(first_s - (last_s - first_s) / 20, last_s + (last_s - first_s) / 20, 4, write=_seconds),
            current.unlabelled() if column else current,
            ", ".join(word for word in words if isinstance(word, str)),
            title_size=8.5,
        )
        panel.line(*_outline(example.times_s, example.pa), TRACE, 0.7)
        panel.steps(example.level_edges_s, example.level_pa, BLUE, 1.4)
        yield panel


def health(width: float, height: float, summary: Summary) -> Iterator[Panel]:
    series, edges_s, time = summary.series, summary.edges_s, _time_scale(summary)
    middles, tall = (edges_s[1:] + edges_s[:-1]) / 2, (height - 26) / 4
    boxes = [Box(_LEFT, 20 + row * tall, width - _LEFT - _RIGHT, tall - 26) for row in range(4)]

    # Never so magnified that a steady pore looks as if it wandered.
    low, middle, high = pd.Series(series.open_pa).quantile([0.005, 0.5, 0.995])
    margin, loudest = 0.04 * abs(middle) + 1e-6, pd.Series(series.noise_pa).quantile(0.99)
    for box, title, values, lowest, highest in (
        (boxes[0], "Open current (pA)", series.open_pa, low - margin, high + margin),
        (boxes[1], "Noise of the open pore (pA rms)", series.noise_pa, 0, 1.4 * loudest + 1e-6),
    ):
        yield (panel := Panel(box, time.unlabelled(), scale(lowest, highest, 3), title))
        panel.dots(middles, values, BLUE, 2.2)

    yield (panel := Panel(boxes[2], time.unlabelled(), scale(0, 1, 2, write=_percent), "Share of the time"))
    colours = {"open": GREEN, "blocked": BLUE, "clogged": RED}
    panel.legend(colours, 0.7)
    cuts = np.unique(np.linspace(0, len(middles), 121).astype(int))
    below = np.zeros(len(cuts) - 1)
    for colour, seconds in zip(colours.values(), (series.open_s, series.blocked_s, series.clogged_s), strict=True):
        above = below + np.add.reduceat(seconds, cuts[:-1]) / np.diff(edges_s[cuts])
        panel.band(edges_s[cuts], below, above, colour, 0.7)
        below = above

    starts_s = summary.events["start_s"][summary.events["at_voltage"] & (summary.events["end"] != "clog")]
    cuts = np.unique(np.linspace(0, len(middles), int(np.clip(len(starts_s) // 25, 1, 30)) + 1).astype(int))
    open_s = np.add.reduceat(series.open_s, cuts[:-1])
    open_s[open_s < 0.02 * open_s.mean()] = 0  # too little to say anything
    rate, least, most = np.array(list(map(capture_rate, np.histogram(starts_s, edges_s[cuts])[0], open_s))).T
    top = min(1.1 * _span(most)[1], 1.5 * max(_span(rate)[1], pd.Series(most).median()))
    yield (panel := Panel(boxes[3], time, scale(0, top, 3), "Captures a second of open pore, with the 95% interval"))
    panel.band(edges_s[cuts], least, most, BLUE, 0.2)
    panel.steps(edges_s[cuts], rate, BLUE)


def classes(width: float, height: float, summary: Summary) -> Iterator[Panel]:
    assert summary.run is not None
    labels, shares = summary.run["label"].fillna(NO_CALL), np.linspace(0, 1, 201)
    left, right = (Box(_LEFT + side * width / 2, 6, width / 2 - _LEFT - _RIGHT, height - 38) for side in (0, 1))
    counts = scale(0, 1.05 * labels.value_counts().max(), 6, "Captures so far", "{:,.0f}".format, integer=True)
    used = scale(0, 1.05 * summary.run["decided_s"].max(), 6, "Signal used for the first call", _seconds)
    yield (captured := Panel(left, _time_scale(summary), counts))
    yield (timing := Panel(right, used, scale(0, 1.02, 6, "Share called", _percent)))
    for name, colour in class_colours(summary).items():
        if len(events := summary.run[labels == name]):
            captured.steps(summary.edges_s, np.searchsorted(events["start_s"], summary.edges_s[1:]), colour)
            if len(decided := events["decided_s"].dropna()):
                timing.line(np.quantile(decided, shares, method="inverted_cdf"), shares, colour)


def _span(values: np.ndarray) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    return (finite.min(), finite.max()) if len(finite) else (0, 0)


def _outline(times_s: np.ndarray, pa: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of a long signal, the least and greatest sample in each column."""
    if len(pa) <= 2 * _EXAMPLE_COLUMNS:
        return times_s, pa
    firsts = np.linspace(0, len(pa), _EXAMPLE_COLUMNS, endpoint=False).astype(int)
    extremes = np.minimum.reduceat(pa, firsts), np.maximum.reduceat(pa, firsts)
    return np.repeat(times_s[firsts], 2), np.column_stack(extremes).ravel()


def _time_scale(summary: Summary) -> Scale:
    length_s = summary.duration_s
    unit, seconds = ("h", 3600) if length_s > 4 * 3600 else ("min", 60) if length_s > 900 else ("s", 1)
    ticks = scale(0, length_s / seconds, 8).ticks
    return Scale(0, length_s, {tick * seconds: words for tick, words in ticks.items()}, f"Time ({unit})")
