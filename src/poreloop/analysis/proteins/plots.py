"""Pictures of a known protein's fit, and of a split mixture."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from poreloop.analysis.plots import INK, figure, plain, save_figure
from poreloop.analysis.proteins.diagnostics import median_p_value, residue_errors
from poreloop.analysis.proteins.settings import Method
from poreloop.models.classifier import Blockade
from poreloop.models.proteins.binning import normalised
from poreloop.models.proteins.consensus import Consensus
from poreloop.models.proteins.quadromers import QuadromerModel
from poreloop.models.proteins.residues import HYDROPHILICITY, LETTERS, VOLUME_A3, Codes
from poreloop.palette import CLASS_COLOURS, UNLABELLED_COLOUR

_SIZES = (1, 2, 3, 5, 10, 20)
_METHODS: tuple[Method, ...] = ("best", "consensus")


def plot_fit(molecules: Sequence[Blockade], name: str, codes: Codes, model: QuadromerModel, path: Path) -> None:
    """Measured against predicted nanospectrum, p-value against molecules, and error by volume and hydrophilicity."""
    consensus = Consensus(molecules, model)
    errors = residue_errors(molecules, codes, model)
    with figure(11, 6.5) as drawing:
        axes = drawing.subplot_mosaic("sss;pvh")
        axes["s"].plot(consensus.along(codes), color=INK, label=f"consensus of {len(molecules)} molecules")
        axes["s"].plot(normalised(model.predict(codes)), label=plain(f"predicted ({model.regressor})"))
        axes["s"].set(
            title=plain(f"{name}: R² = {consensus.r_squared(codes):.2f}"),
            xlabel="Position from the N terminus",
            ylabel="Blockade (standard deviations)",
        )
        axes["s"].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2)

        sizes = [size for size in _SIZES if size <= len(molecules)]
        for method in _METHODS:
            medians = [median_p_value(molecules, codes, model, method, size) for size in sizes]
            axes["p"].semilogy(sizes, medians, "o-", label=method)
        axes["p"].set(title="Against shuffles", xlabel="Molecules", ylabel="Median p-value", xticks=sizes)
        axes["p"].legend()

        _errors(axes["v"], VOLUME_A3, errors, "Error by volume", "Residue volume (Å³)")
        _errors(axes["h"], HYDROPHILICITY, errors, "Error by hydrophilicity", "Buried ÷ exposed (low seeks water)")
        save_figure(drawing, path)


def _errors(axes: Axes, feature: np.ndarray, errors: np.ndarray, title: str, label: str) -> None:
    seen = np.flatnonzero(np.isfinite(errors))
    axes.axhline(0, color=UNLABELLED_COLOUR, linewidth=0.8)
    axes.plot(feature[seen], errors[seen], "o", markersize=4)
    for code in seen:
        axes.annotate(LETTERS[code], (feature[code], errors[code]), xytext=(3, 3), textcoords="offset points")
    if len(seen) > 2:
        ends = np.array([feature[seen].min(), feature[seen].max()])
        axes.plot(ends, np.polyval(np.polyfit(feature[seen], errors[seen], 1), ends), "--")
    axes.set(title=title, xlabel=label, ylabel="Measured − predicted")


def plot_clusters(table: Mapping[str, np.ndarray], path: Path) -> None:
    """Fluctuation frequency by cluster, and against dwell beside its control. Small clusters share one colour."""
    dwells_s, frequencies_hz, controls_hz = table["dwell_s"], table["fluctuation_hz"], table["control_hz"]
    shown = np.minimum(table["cluster"], len(CLASS_COLOURS))
    groups = [shown == cluster for cluster in range(shown.max() + 1)]
    colours = [*CLASS_COLOURS, INK][: len(groups)]
    labels = [*(f"cluster {cluster}" for cluster in range(len(CLASS_COLOURS))), "others"]
    with figure(10, 4) as drawing:
        histogram, scatter = drawing.subplots(1, 2)
        histogram.hist([frequencies_hz[group] / 1000 for group in groups], 30, stacked=True, color=colours)
        histogram.set(title="Fluctuation frequency", xlabel="Peaks per ms", ylabel="Molecules")
        scatter.semilogx(dwells_s * 1000, controls_hz / 1000, "+", color=UNLABELLED_COLOUR, label="shuffled (control)")
        for group, colour, label in zip(groups, colours, labels, strict=False):
            scatter.plot(dwells_s[group] * 1000, frequencies_hz[group] / 1000, ".", color=colour, label=label)
        scatter.set(title="A slope here is dwell, not length", xlabel="Dwell (ms)", ylabel="Peaks per ms")
        scatter.xaxis.set_major_formatter("{x:g}")
        drawing.legend(loc="outside right upper")
        save_figure(drawing, path)
