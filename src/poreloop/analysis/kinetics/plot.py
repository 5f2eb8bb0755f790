"""One page of plots: a decoded stretch, each level's dwells, and the spike count against its threshold."""

import math
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from poreloop.analysis.kinetics.results import Kinetics, Spikes
from poreloop.analysis.plots import INK, figure, save_figure
from poreloop.models.dwell.likelihood import Decoding
from poreloop.palette import UNLABELLED_COLOUR

_SHOWN_FRAMES = 3000


def plot_kinetics(found: Kinetics, example: Decoding, path: Path) -> None:
    with figure(10, 6) as drawing:
        axes = drawing.subplot_mosaic([["trace"] * 3, ["dwells", "survival", "spikes"]])
        _trace(axes["trace"], example, found)
        _dwells(axes["dwells"], axes["survival"], found)
        _spikes(axes["spikes"], found.spikes, found.spikes_per_s)
        save_figure(drawing, path)


def _trace(axes: Axes, example: Decoding, found: Kinetics) -> None:
    molecules = example.molecules
    shown = int(np.minimum(np.diff(molecules.bounds), _SHOWN_FRAMES).argmax())
    start, stop = molecules.bounds[shown : shown + 2]
    frames = slice(start, min(stop, start + _SHOWN_FRAMES))
    times_ms = np.arange(frames.stop - start) * molecules.frame_s * 1e3
    axes.plot(times_ms, molecules.frames[frames], color=UNLABELLED_COLOUR, linewidth=0.4)
    axes.plot(times_ms, example.means[shown, example.path[frames]], color=INK, linewidth=0.9)
    for index, level in enumerate(found.levels):
        axes.axhline(level.residual, color=f"C{index}", linestyle=":")
    axes.set(
        title=f"One of {found.blockades:,} blockades, decoded", xlabel="time (ms)", ylabel="current ÷ open current"
    )
    axes.margins(x=0)


def _dwells(histogram: Axes, survival: Axes, found: Kinetics) -> None:
    for index, level in enumerate(found.levels):
        dwells, colour = level.distribution, f"C{index}"
        edges_ms = np.array(dwells.edges_s) * 1e3
        histogram.stairs(dwells.ended, edges_ms, color=colour, linewidth=1.3)
        mean = f"{level.mean_dwell_s * 1e3:,.4g} ms" if math.isfinite(level.mean_dwell_s) else "never ended"
        survival.plot(
            edges_ms, dwells.surviving, "o", color=colour, markersize=3, label=f"{level.residual:.3f}: {mean}"
        )
        times_ms = np.geomspace(edges_ms[0], edges_ms[-1], 100)
        survival.plot(times_ms, np.exp(-times_ms / (level.mean_dwell_s * 1e3)), color=colour, linewidth=0.9)
    histogram.set(title="Dwells that ended", xlabel="dwell (ms)", ylabel="dwells", xscale="log")
    survival.set(title="Survival, and the mean's exponential", xlabel="dwell (ms)", xscale="log", ylim=(-0.02, 1.3))
    survival.set(ylabel="share still at the level", yticks=np.linspace(0, 1, 6))
    survival.legend(loc="upper center", ncols=2, fontsize=8, handletextpad=0, columnspacing=0.5)


def _spikes(axes: Axes, spikes: Spikes, per_s: float) -> None:
    line = spikes.line
    axes.plot(spikes.thresholds, spikes.counts, ".-", label="drops counted")
    ends = np.array([0.0, line.last])
    axes.plot(ends, line.total + line.slope * ends, color="C5", label=f"extrapolated: {line.total:,.0f}")
    axes.axvspan(line.first, line.last, color="C5", alpha=0.12, linewidth=0)
    axes.set(title=f"{per_s:.3g} spikes a second of lowest level", xlabel="threshold (noise units)", ylabel="drops")
    axes.set(xlim=(0, None), ylim=(0, 2 * line.total + 10))
    axes.legend(loc="upper right", frameon=True, edgecolor="none", framealpha=0.9)
