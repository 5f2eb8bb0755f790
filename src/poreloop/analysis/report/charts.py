"""The report's figures. Each function draws on an empty figure."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator, PercentFormatter

from poreloop.analysis.plots import plain
from poreloop.analysis.report.groups import NO_CALL, Group, class_colours
from poreloop.analysis.report.health import FRACTION_EDGES
from poreloop.analysis.report.statistics import capture_rate
from poreloop.analysis.report.survey import EXAMPLES, Survey
from poreloop.analysis.ticks import power_of_ten
from poreloop.dsp.histogram import log_bins
from poreloop.dsp.survival import uncensored_histogram
from poreloop.palette import CLASS_COLOURS

MOST_POINTS = 20_000
_TRACE = "#9aa7b3"
_BLUE, _, _GREEN, _, _, _RED, _ = CLASS_COLOURS
_RESIDUAL = "Residual current (I ÷ I₀)"


def overview(drawing: Figure, survey: Survey, colour: str | None) -> None:
    """Events are in the file's colour if it has one, and else in their classes'."""
    axes = drawing.subplots()
    lowest, highest = (np.append(pa, pa[-1]) for pa in survey.envelope_pa)
    axes.fill_between(survey.edges_s, lowest, highest, step="post", color=_TRACE, alpha=0.55, lw=0, rasterized=True)
    events = _thinned(survey.events)
    mean_pa = events["residual"] * events["open_pa"]
    by_label = not colour and events["label"].notna().any()
    colours = events["label"].fillna(NO_CALL).map(class_colours(survey)) if by_label else colour or _BLUE
    axes.scatter(events["start_s"], mean_pa, c=colours, **_dots(len(events)))
    clogs = survey.events[survey.events["end"] == "clog"]
    spans = list(zip(clogs["start_s"], clogs["dwell_s"], strict=True))
    axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), color=_RED, alpha=0.18, lw=0, rasterized=True)
    if survey.open_range_pa:  # transients would flatten everything else
        noise_pa = np.nan_to_num(pd.Series(survey.series.noise_pa).median())
        currents = [*survey.open_range_pa, *(mean_pa.quantile([0, 1]) if len(events) else [])]
        margin = 0.12 * np.ptp(currents) + 6 * noise_pa + 1e-3 * np.abs(currents).max() + 1e-6
        axes.set_ylim(min(currents) - margin, max(currents) + margin)
    axes.set(ylabel="Current (pA)")
    _time_axis(axes, survey)


def examples(drawing: Figure, survey: Survey) -> None:
    grid = drawing.subplots(-(-len(survey.examples) // (EXAMPLES // 2)), EXAMPLES // 2, sharey=True, squeeze=False)
    for axes in grid.flat[len(survey.examples) :]:
        axes.set_visible(False)
    for axes, example in zip(grid.flat, survey.examples, strict=False):
        event = survey.events.iloc[example.row]
        axes.plot(example.times_s, example.pa, color=_TRACE, lw=0.7, rasterized=len(example.pa) > 2000)
        axes.stairs(example.level_pa, example.level_edges_s, baseline=None, color=_BLUE, lw=1.4, zorder=3)
        words = [f"at {event['start_s']:.3f} s", event["label"], event["end"] != "natural" and event["end"]]
        axes.set_title(plain(", ".join(word for word in words if isinstance(word, str))), size=8.5)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(EngFormatter("s"))
    for axes in grid[:, 0]:
        axes.set_ylabel("Current (pA)")
    # A pulse's transient may follow an event, so the levels set the scale.
    shown = survey.events.iloc[[example.row for example in survey.examples]]
    currents = np.concatenate([shown["open_pa"], *(example.level_pa for example in survey.examples)])
    margin = 0.1 * np.ptp(currents) + 4 * shown["noise_pa"].max()
    grid[0, 0].set_ylim(currents.min() - margin, currents.max() + margin)


def scatter(drawing: Figure, groups: list[Group]) -> None:
    cloud, side = drawing.subplots(1, 2, sharey=True, width_ratios=(3.2, 1))
    every = pd.concat(group.events for group in groups)
    low, high = every["corrected_residual"].quantile([0.001, 0.999])
    margin = 0.05 * (high - low) + 0.12 * max(abs(1 - low), abs(1 - high)) + 1e-3
    low, high = low - margin, high + margin
    edges = np.linspace(low, high, int(np.clip(4 * np.sqrt(max(len(group.events) for group in groups)), 40, 160)))
    for group in groups:
        events = _thinned(group.events, MOST_POINTS / len(every) * len(group.events))
        natural = events["end"] == "natural"
        for some, marker in ((events[natural], "o"), (events[~natural], ">")):
            dots = _dots(min(len(every), MOST_POINTS))
            cloud.scatter(some["corrected_dwell_s"], some["corrected_residual"], c=group.colour, marker=marker, **dots)
        counts, _ = np.histogram(group.events["corrected_residual"], edges)
        side.stairs(counts, edges, orientation="horizontal", fill=True, color=group.colour, alpha=0.2, lw=0)
        side.stairs(counts, edges, orientation="horizontal", color=group.colour, ls=group.dashes)
    cloud.set(xscale="log", xlabel="Dwell", ylabel=_RESIDUAL, ylim=(low, high))
    _log_axis(cloud.xaxis, "s")
    side.set(xlabel="Events")
    side.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=True))


def dwells(drawing: Figure, groups: list[Group], rate_hz: float) -> None:
    axes = drawing.subplots()
    bins = int(np.clip(1.5 * np.sqrt(max(len(group.events) for group in groups)), 10, 60))
    edges, weights = log_bins(np.concatenate([group.events["dwell_s"] for group in groups]), rate_hz, bins)
    for group in groups:
        events = group.events[group.events["end"] != "clog"]
        ended = (events["end"] == "natural").to_numpy(bool)
        counts = uncensored_histogram(events["dwell_s"].to_numpy(), ended, edges) * weights
        axes.stairs(counts, edges, fill=True, color=group.colour, alpha=0.3 / len(groups) ** 0.5)
        axes.stairs(counts, edges, color=group.colour, lw=0.6, alpha=0.7)
        if fit := group.fit:
            times = np.geomspace(max(fit.shortest_s, edges[0]), edges[-1], 200)
            expected = (
                -np.diff(fit.survival(times)) * fit.events * np.log(edges[-1] / edges[-2]) / np.diff(np.log(times))
            )
            axes.plot(np.sqrt(times[1:] * times[:-1]), expected, color=group.colour, ls=group.dashes, lw=1.8)
    axes.set(xscale="log", xlabel="Dwell", ylabel="Events", ylim=(0, None))
    _log_axis(axes.xaxis, "s")


def all_points(drawing: Figure, surveys: list[Survey], files: list[Group]) -> None:
    axes = drawing.subplots()
    drawn = [(each.all_points, file) for each, file in zip(surveys, files, strict=True) if each.all_points is not None]
    shares = [counts / max(counts.sum(), 1) for counts, _ in drawn]
    first, last = np.searchsorted(np.cumsum(np.mean(shares, axis=0)), [1e-5, 1 - 1e-5]).clip(0, len(shares[0]) - 1)
    # Clear of the transients of voltage steps.
    highest = max([1.0, *(each.events["deepest_residual"].quantile(0.99) for each in surveys if len(each.events))])
    first, last = np.clip([first, last], *np.searchsorted(FRACTION_EDGES, [-0.2, highest + 0.25]))
    step = (last - first) // 130 + 1  # wider than the converter's steps, which would show as a comb
    starts = np.arange(max(first - 4 * step, 0), min(last + 4 * step, len(shares[0])) + 1, step)
    for share, (_, file) in zip(shares, drawn, strict=True):
        binned = np.diff(np.append(0, np.cumsum(share))[starts])
        axes.stairs(binned, FRACTION_EDGES[starts], color=file.colour, ls=file.dashes, lw=1.3)
    axes.set(yscale="log", ylim=(1e-6, 1), xlabel="Current ÷ open current", ylabel="Share of samples")
    _powers(axes.yaxis)


def spectra(drawing: Figure, surveys: list[Survey], files: list[Group]) -> None:
    density, total = drawing.subplots(1, 2, sharex=True)
    for each, file in zip(surveys, files, strict=True):
        if spectrum := each.spectrum:
            frequency_hz, smooth = spectrum.in_bands()
            style = {"color": file.colour, "ls": file.dashes}
            density.loglog(frequency_hz, smooth, lw=1, **style)
            total.semilogx(frequency_hz, np.interp(frequency_hz, spectrum.frequency_hz, spectrum.rms_pa), **style)
    top = max(each.spectrum.density.max() for each in surveys if each.spectrum)
    density.set(
        xlabel="Frequency", ylabel="Power density (pA²/Hz)", ylim=(max(density.get_ylim()[0], top / 1e7), 3 * top)
    )
    _powers(density.yaxis)
    total.set(xlabel="Bandwidth", ylabel="Noise (pA rms)", ylim=(0, None))
    _log_axis(density.xaxis, "Hz")


def rates(drawing: Figure, surveys: list[Survey], files: list[Group]) -> None:
    axes = drawing.subplots()
    for place, (each, file) in enumerate(zip(surveys, files, strict=True)):
        value, low, high = each.rates[each.voltage][2]
        axes.errorbar(value, place, xerr=[[value - low], [high - value]], fmt="o", color=file.colour, capsize=3)
    axes.set_yticks(range(len(files)), [plain(file.name[-60:]) for file in files])
    axes.set(xlabel="Captures a second of open pore", xlim=(0, None), ylim=(len(files) - 0.4, -0.6))


def health(drawing: Figure, survey: Survey) -> None:
    current, noise, share, rate = drawing.subplots(4, 1, sharex=True)
    series, edges_s = survey.series, survey.edges_s
    middles = (edges_s[1:] + edges_s[:-1]) / 2
    current.plot(middles, series.open_pa, ".", ms=2.5, color=_BLUE, rasterized=True)
    current.set_title("Open current (pA)")
    noise.plot(middles, series.noise_pa, ".", ms=2.5, color=_BLUE, rasterized=True)
    noise.set_title("Noise of the open pore (pA rms)")
    if np.isfinite(series.open_pa).any():
        # Never so magnified that a steady pore looks as if it wandered.
        low, middle, high = np.nanpercentile(series.open_pa, [0.5, 50, 99.5])
        current.set_ylim(low - 0.04 * abs(middle) - 1e-6, high + 0.04 * abs(middle) + 1e-6)
        noise.set_ylim(0, 1.4 * np.nanpercentile(series.noise_pa, 99) + 1e-6)
    current.ticklabel_format(axis="y", useOffset=False)

    events = survey.events[survey.events["at_voltage"]]
    cuts = np.unique(np.linspace(0, len(middles), 121).astype(int))
    held_s = np.maximum(np.add.reduceat(series.samples, cuts[:-1]), 1) / survey.rate_hz
    clogs = events["end"] == "clog"
    below = np.zeros(len(held_s))
    for name, colour, seconds in (
        ("open", _GREEN, np.add.reduceat(series.open_samples, cuts[:-1]) / survey.rate_hz),
        ("blocked", _BLUE, _covered(events[~clogs], edges_s[cuts])),
        ("clogged", _RED, _covered(events[clogs], edges_s[cuts])),
    ):
        above = np.minimum(below + seconds / held_s, 1)
        share.stairs(above, edges_s[cuts], baseline=below, fill=True, color=colour, alpha=0.7, lw=0, label=name)
        below = above
    share.set(ylim=(0, 1), title="Share of the time")
    share.yaxis.set_major_formatter(PercentFormatter(1))
    share.legend(ncols=3, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, borderpad=0.2)

    cuts = np.unique(np.linspace(0, len(middles), int(np.clip(len(events) // 25, 1, 30)) + 1).astype(int))
    counts, _ = np.histogram(events["start_s"][~clogs], edges_s[cuts])
    open_s = np.add.reduceat(series.open_samples, cuts[:-1]) / survey.rate_hz
    open_s[open_s < 0.02 * open_s.mean()] = 0  # too little to say anything
    value, low, high = np.array(list(map(capture_rate, counts, open_s))).T
    rate.fill_between(edges_s[cuts], np.append(low, low[-1]), np.append(high, high[-1]), step="post", alpha=0.2, lw=0)
    rate.stairs(value, edges_s[cuts], baseline=None, color=_BLUE, lw=1.3)
    rate.set(title="Captures a second of open pore, with the 95% interval", ylim=(0, None))
    if np.isfinite(high).any():
        rate.set_ylim(0, min(1.1 * np.nanmax(high), 1.5 * max(np.nanmax(value), np.nanmedian(high))))
    _time_axis(rate, survey)


def classes(drawing: Figure, survey: Survey) -> None:
    assert survey.run is not None
    captured, timing = drawing.subplots(1, 2)
    labels = survey.run["label"].fillna(NO_CALL)
    for name, colour in class_colours(survey).items():
        if len(events := survey.run[labels == name]):
            counts = np.searchsorted(events["start_s"], survey.edges_s)
            captured.plot(survey.edges_s, counts, color=colour, drawstyle="steps-post")
            if len(decided := events["decided_s"].dropna()):
                shares = np.linspace(0, 1, 201)
                timing.plot(np.quantile(decided, shares, method="inverted_cdf"), shares, color=colour)
    captured.set(ylabel="Captures so far", ylim=(0, None))
    captured.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    _time_axis(captured, survey)
    timing.set(xlabel="Signal used for the first call", ylabel="Share called", xlim=(0, None), ylim=(0, 1.02))
    timing.xaxis.set_major_locator(MaxNLocator(6))
    timing.xaxis.set_major_formatter(EngFormatter("s"))
    timing.yaxis.set_major_formatter(PercentFormatter(1))


def _covered(events: pd.DataFrame, edges_s: np.ndarray) -> np.ndarray:
    """The seconds of each bin that lie in these events."""
    if events.empty:
        return np.zeros(len(edges_s) - 1)
    so_far = np.cumsum(events["dwell_s"])
    corners = np.stack([events["start_s"], events["start_s"] + events["dwell_s"]], 1).ravel()
    return np.diff(np.interp(edges_s, corners, np.stack([so_far - events["dwell_s"], so_far], 1).ravel()))


def _thinned(events: pd.DataFrame, most: float = MOST_POINTS) -> pd.DataFrame:
    return events if len(events) <= most else events.sample(int(most), random_state=0)


def _dots(count: int) -> dict[str, Any]:
    """Smaller and fainter as they get more crowded."""
    crowd = np.log10(max(count, 100) / 100)
    return {"s": 18 / (1 + crowd) ** 1.4, "alpha": 0.85 / (1 + 0.5 * crowd), "lw": 0, "rasterized": True}


def _log_axis(axis: Axis, unit: str) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high / low > 200 else (1, 2, 5), numticks=12))
    axis.set_major_formatter(EngFormatter(unit))
    axis.set_minor_locator(NullLocator())


def _powers(axis: Axis) -> None:
    """matplotlib's own labels are formulas, which took a sixth of a report's drawing to typeset."""
    axis.set_major_formatter(lambda value, _: power_of_ten(value))
    axis.set_minor_locator(NullLocator())


def _time_axis(axes: Axes, survey: Survey) -> None:
    unit, seconds = (
        ("h", 3600) if survey.duration_s > 4 * 3600 else ("min", 60) if survey.duration_s > 900 else ("s", 1)
    )
    ticks = np.array(MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(0, survey.duration_s / seconds))
    axes.set_xticks(ticks * seconds, [f"{tick:g}" for tick in ticks])
    axes.set(xlabel=f"Time ({unit})", xlim=(0, survey.edges_s[-1]))
