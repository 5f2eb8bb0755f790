"""The figures that a report has once, however many recordings it compares. Each function draws on an empty figure."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator, PercentFormatter

from poreloop.analysis.plots import plain
from poreloop.analysis.report.experiments import EscapeFit
from poreloop.analysis.report.groups import AtVoltage, Group, best_values
from poreloop.analysis.report.health import FRACTION_EDGES
from poreloop.analysis.report.noise import OpenNoise
from poreloop.analysis.report.statistics import Estimate
from poreloop.analysis.report.summary import Summary
from poreloop.analysis.ticks import power_of_ten
from poreloop.dsp.histogram import log_bins
from poreloop.dsp.survival import uncensored_histogram
from poreloop.palette import CLASS_COLOURS
from poreloop.records import Plot

MOST_POINTS = 20_000
MOST_NAMED = 40
TRACE = "#9aa7b3"
BLUE, _, GREEN, _, _, RED, _ = CLASS_COLOURS
_RESIDUAL = "Residual current (I ÷ I₀)"


def scatter(drawing: Figure, groups: list[Group]) -> None:
    cloud, side = drawing.subplots(1, 2, sharey=True, width_ratios=(3.2, 1))
    every = pd.concat(group.events for group in groups)
    low, high = best_values(every)[1].quantile([0.001, 0.999])
    margin = 0.05 * (high - low) + 0.12 * max(abs(1 - low), abs(1 - high)) + 1e-3
    low, high = low - margin, high + margin
    edges = np.linspace(low, high, int(np.clip(4 * np.sqrt(max(len(group.events) for group in groups)), 40, 160)))
    for group in groups:
        events = thinned(group.events, MOST_POINTS / len(every) * len(group.events))
        natural = events["end"] == "natural"
        for some, marker in ((events[natural], "o"), (events[~natural], ">")):
            dots = dot_style(min(len(every), MOST_POINTS))
            cloud.scatter(*best_values(some), c=group.colour, marker=marker, **dots)
        counts, _ = np.histogram(best_values(group.events)[1], edges)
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


def all_points(drawing: Figure, summaries: list[Summary], files: list[Group]) -> None:
    axes = drawing.subplots()
    drawn = [
        (each.all_points, file) for each, file in zip(summaries, files, strict=True) if each.all_points is not None
    ]
    shares = [counts / max(counts.sum(), 1) for counts, _ in drawn]
    first, last = np.searchsorted(np.cumsum(np.mean(shares, axis=0)), [1e-5, 1 - 1e-5]).clip(0, len(shares[0]) - 1)
    # Clear of the transients of voltage steps.
    highest = max([1.0, *(each.events["deepest_residual"].quantile(0.99) for each in summaries if len(each.events))])
    first, last = np.clip([first, last], *np.searchsorted(FRACTION_EDGES, [-0.2, highest + 0.25]))
    step = (last - first) // 130 + 1  # wider than the converter's steps, which would show as a comb
    starts = np.arange(max(first - 4 * step, 0), min(last + 4 * step, len(shares[0])) + 1, step)
    for share, (_, file) in zip(shares, drawn, strict=True):
        binned = np.diff(np.append(0, np.cumsum(share))[starts])
        axes.stairs(binned, FRACTION_EDGES[starts], color=file.colour, ls=file.dashes, lw=1.3)
    axes.set(yscale="log", ylim=(1e-6, 1), xlabel="Current ÷ open current", ylabel="Share of samples")
    _powers(axes.yaxis)


def spectra(drawing: Figure, summaries: list[Summary], files: list[Group]) -> None:
    density, total = drawing.subplots(1, 2, sharex=True)
    for each, file in zip(summaries, files, strict=True):
        if isinstance(noise := each.noise, OpenNoise):
            style = {"color": file.colour, "ls": file.dashes}
            density.loglog(noise.frequency_hz, noise.density, lw=1, **style)
            total.semilogx(noise.frequency_hz, noise.rms_pa, **style)
    top = max(each.noise.density.max() for each in summaries if isinstance(each.noise, OpenNoise))
    density.set(
        xlabel="Frequency", ylabel="Power density (pA²/Hz)", ylim=(max(density.get_ylim()[0], top / 1e7), 3 * top)
    )
    _powers(density.yaxis)
    total.set(xlabel="Bandwidth", ylabel="Noise (pA rms)", ylim=(0, None))
    _log_axis(density.xaxis, "Hz")


def comparison(drawing: Figure, files: list[Group], headlines: list[dict[str, Any]]) -> None:
    """A row for each recording or pore."""
    panels = {
        "rate": "Captures a second",
        "dwell_s": "Median dwell",
        "residual": "Median residual",
        "open_pa": "Open current (pA)",
        "noise_pa": "Noise (pA rms)",
    }
    grid, places = drawing.subplots(1, len(panels), sharey=True), np.arange(len(files))
    for axes, (key, title) in zip(grid, panels.items(), strict=True):
        values = np.array([headline[key] for headline in headlines], float).reshape(len(files), -1).T
        axes.scatter(values[0], places, c=[file.colour for file in files], s=max(30 - len(files) / 4, 6), zorder=3)
        if len(values) > 1:
            axes.hlines(places, *values[1:], color=[file.colour for file in files], lw=1)
        axes.update_datalim([(0, 0)])
        axes.set_title(title)
        axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    grid[1].xaxis.set_major_formatter(EngFormatter("s"))
    named = places[:: len(files) // MOST_NAMED + 1]
    grid[0].set_yticks(named, [plain(files[place].name[-40:]) for place in named])
    grid[0].set_ylim(len(files) - 0.4, -0.6)


def voltages(drawing: Figure, found: list[AtVoltage]) -> None:
    dwell, depth, rate = drawing.subplots(1, 3, sharex=True)
    mv = [each.mv for each in found]
    _estimates(dwell, mv, [each.dwell_s for each in found])
    dwell.set(title="Median dwell", xlabel="Voltage (mV)")
    if any(np.isfinite(each.dwell_s.value) for each in found):
        dwell.set_yscale("log")
        _log_axis(dwell.yaxis, "s")
    _estimates(depth, mv, [each.residual for each in found])
    middle = np.median([each.residual.value for each in found])
    depth.update_datalim([(mv[0], middle + share * (1 - middle)) for share in (-0.1, 0.1)])  # noise is no trend
    depth.set(title="Median residual current", xlabel="Voltage (mV)")
    _estimates(rate, mv, [each.rate.per_s for each in found])
    rate.set(title="Captures a second of open pore", xlabel="Voltage (mV)", ylim=(0, None))


def escapes(
    drawing: Figure, ramps: pd.DataFrame, medians: list[tuple[float, int, int, Estimate]], fit: EscapeFit | None
) -> None:
    axes = drawing.subplots()
    ramps = thinned(ramps, 3000)
    apart = np.exp(np.random.default_rng(0).uniform(-0.05, 0.05, len(ramps))) * ramps["v_per_s"]
    for escaped, marker in ((True, "o"), (False, "^")):
        some = ramps["escaped"] == escaped
        axes.scatter(apart[some], ramps["mv"][some], c=TRACE, marker=marker, **dot_style(len(ramps)))
    _estimates(axes, [row[0] for row in medians], [row[-1] for row in medians])
    v_per_s = np.geomspace(medians[0][0] / 1.5, medians[-1][0] * 1.5, 100)
    if fit:
        axes.plot(v_per_s, fit.median_mv(v_per_s, ramps["from_mv"].median()), color=RED)
    axes.set(xscale="log", xlim=v_per_s[[0, -1]], xlabel="Ramp rate", ylabel="Escape voltage (mV)")
    _log_axis(axes.xaxis, "V/s")


def recaptures(drawing: Figure, chances: list[tuple[float, int, int, Estimate]]) -> None:
    axes = drawing.subplots()
    _estimates(axes, [row[0] for row in chances], [row[-1] for row in chances])
    axes.set(xlabel="Delay before the reversal", ylabel="Chance of recapture", xlim=(0, None), ylim=(0, 1.02))
    axes.xaxis.set_major_formatter(EngFormatter("s"))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def measurement(drawing: Figure, plots: list[Plot]) -> None:
    for axes, plot in zip(drawing.subplots(1, max(len(plots), 2)), [*plots, None], strict=False):
        if plot is None:
            axes.set_visible(False)
            continue
        for curve in plot.curves:
            x, y = np.array(list(zip(curve.x, curve.y, strict=False)), float).reshape(-1, 2).T
            shown = ((x > 0) | (not plot.log_x)) & ((y > 0) | (not plot.log_y))
            axes.plot(x[shown], y[shown], "o" if curve.points else "-", ms=4, label=plain(curve.label))
        axes.set(title=plain(plot.title), xlabel=plain(plot.x_label), ylabel=plain(plot.y_label))
        for log, set_scale, axis in (
            (plot.log_x, axes.set_xscale, axes.xaxis),
            (plot.log_y, axes.set_yscale, axes.yaxis),
        ):
            if log and any(len(line.get_xdata()) for line in axes.lines):
                set_scale("log")
                _powers(axis)
        if any(curve.label for curve in plot.curves):
            axes.legend()


def _estimates(axes: Axes, places: list[float], estimates: list[Estimate]) -> None:
    value, low, high = np.array(estimates).T
    axes.errorbar(places, value, [value - low, high - value], fmt="o", color=BLUE, ms=5, capsize=3, zorder=3)


def thinned(events: pd.DataFrame, most: float = MOST_POINTS) -> pd.DataFrame:
    return events if len(events) <= most else events.sample(int(most), random_state=0)


def dot_style(count: int) -> dict[str, Any]:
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
