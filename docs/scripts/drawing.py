"""The look that the manual's pictures share."""

import io
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from poreloop.palette import CLASS_COLOURS

PICTURES = Path(__file__).parents[1] / "pictures"
BLUE, ORANGE, GREEN, _, _, RED, _ = CLASS_COLOURS
INK, GREY = "#22282e", "#6b747d"

matplotlib.rcParams.update({"font.size": 10, "axes.spines.top": False, "axes.spines.right": False})


def figure(height, width=8.5):
    return Figure(figsize=(width, height), dpi=110, layout="constrained")


def save(drawing, name):
    drawing.savefig(drawn := io.BytesIO(), format="png")
    save_small(drawn, name)


def save_small(png, name):
    """With a palette, which takes a third of the bytes. The colours of large areas stay exact."""
    image = Image.open(png).convert("RGB")
    common = [colour for _, colour in sorted(image.getcolors(1 << 24), reverse=True)[:32]]
    rest = image.quantize(256 - len(common), Image.Quantize.MAXCOVERAGE)
    pixels, indices = np.asarray(image), np.asarray(rest) + np.uint8(len(common))
    for index, colour in enumerate(common):
        indices[(pixels == colour).all(axis=2)] = index
    small = Image.fromarray(indices)
    small.putpalette([*np.ravel(common), *rest.getpalette()][: 3 * 256])
    small.save(PICTURES / name, optimize=True)


def arrow(axes, start, stop, style="-|>", colour=INK, **more):
    return axes.annotate(
        "", stop, start, arrowprops={"arrowstyle": style, "color": colour, "shrinkA": 0, "shrinkB": 0} | more
    )
