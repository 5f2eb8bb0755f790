"""The one style in which figures are drawn and saved. No window is opened, and matplotlib's settings stay as they are.

with figure(8, 4) as drawing:
    drawing.subplots().plot(x, y, label=plain(name))
    save_figure(drawing, path)
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from poreloop.errors import PoreloopError
from poreloop.files import check_output, whole_file
from poreloop.palette import CLASS_COLOURS

INK, TICK_COLOUR, AXIS_COLOUR, GRID_COLOUR = "#22282e", "#56606a", "#8a949e", "#e8ebee"
_FORMATS = (".png", ".svg", ".pdf")
_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": AXIS_COLOUR,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.prop_cycle": cycler(color=CLASS_COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "font.size": 9,
    "grid.color": GRID_COLOUR,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "savefig.dpi": 150,
    "text.color": INK,
    "xtick.color": TICK_COLOUR,
    "ytick.color": TICK_COLOUR,
}


@contextmanager
def figure(width_in: float = 7.0, height_in: float = 4.0) -> Iterator[Figure]:
    """Yield an empty figure. The style holds inside the block, so draw and save there."""
    with mpl.rc_context(_STYLE):
        yield Figure(figsize=(width_in, height_in), layout="constrained")


def plain(text: str) -> str:
    """A user's text as a title or label. matplotlib would read `$…$` as a formula, and hide a label like `_a`."""
    return ("\u200b" if text.startswith("_") else "") + text.replace("$", r"\$")


def check_figure_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, a figure that cannot be written or would replace an input."""
    check_output(path, inputs)
    if path.suffix.lower() not in _FORMATS:
        raise PoreloopError(f"Cannot tell what kind of picture {path} should be: end its name in .png, .svg or .pdf.")


def save_figure(drawing: Figure, path: Path) -> None:
    check_figure_output(path)
    with whole_file(path) as scratch:
        drawing.savefig(scratch)
