"""Panels with linear axes, written straight as SVG, in the style of `plots.py`.

They serve the figures that each recording has. matplotlib takes 40 ms over a panel, and a recording has thirteen.
"""

from collections.abc import Callable, Iterable
from html import escape
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from poreloop.analysis.plots import AXIS_COLOUR, GRID_COLOUR, INK, TICK_COLOUR

_UNITS = 4  # to a point; places are whole numbers of them
_LAYERS = 6  # of dots: those of one path do not darken each other


class Box(NamedTuple):
    """In points, from the figure's top left corner."""

    left: float
    top: float
    width: float
    height: float


class Scale(NamedTuple):
    low: float
    high: float
    ticks: dict[float, str]
    label: str = ""

    def unlabelled(self) -> "Scale":
        return Scale(self.low, self.high, dict.fromkeys(self.ticks, ""))

    def shares(self, values: ArrayLike) -> np.ndarray:
        return (np.asarray(values, float) - self.low) / (self.high - self.low)


def scale(
    low: float, high: float, most: int, label: str = "", write: Callable[[float], str] = "{:z.6g}".format, **how: Any
) -> Scale:
    """With at most so many intervals between round ticks. An empty or unknown range becomes one that can be drawn."""
    locator = MaxNLocator(most, steps=[1, 2, 5, 10], **how)
    low, high = (low, high) if low < high < np.inf else (np.nan_to_num(low), np.nan_to_num(low) + 1)
    slack = 1e-9 * (high - low)
    ticks = [float(tick) for tick in locator.tick_values(low, high) if low - slack <= tick <= high + slack]
    return Scale(low, high, {tick: write(tick).replace("-", "−") for tick in ticks}, label)


class Panel:
    """What is not a number is left out, and what lies beyond the scales is cut off."""

    def __init__(self, box: Box, x: Scale, y: Scale, title: str = "", title_size: float = 10) -> None:
        self._box, self._x, self._y = box, x, y
        self._marks: list[str] = []
        self._words = [_text(box.left, box.top - 6, title, "start", INK, f'font-size="{title_size}"')]

    def line(self, x: ArrayLike, y: ArrayLike, colour: str, width: float = 1.3) -> None:
        if path := "".join(map(_joined, _runs(self._places(x, y)))):
            self._marks.append(f'<path d="{path}" stroke="{colour}" stroke-width="{width * _UNITS:g}"/>')

    def steps(self, edges: ArrayLike, values: ArrayLike, colour: str, width: float = 1.3) -> None:
        self.line(np.repeat(edges, 2)[1:-1], np.repeat(values, 2), colour, width)

    def band(self, edges: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str, opacity: float) -> None:
        """Filled between two values in each column."""
        x = np.repeat(edges, 2)[1:-1]
        sides = np.hstack([self._places(x, np.repeat(side, 2)) for side in np.broadcast_arrays(low, high)])
        if path := "".join(_joined(np.vstack([run[:, :2], run[::-1, 2:]])) for run in _runs(sides)):
            self._marks.append(f'<path d="{path}" fill="{colour}" opacity="{opacity:.2g}"/>')

    def dots(self, x: ArrayLike, y: ArrayLike, colour: str, size: float, opacity: float = 1) -> None:
        places = self._places(x, y)
        places = places[np.isfinite(places).all(1)].astype(int)
        layers = min(len(places), _LAYERS if opacity < 1 else 1)
        style = f'stroke="{colour}" stroke-width="{size * _UNITS:.3g}" stroke-linecap="round" opacity="{opacity:.2g}"'
        for layer in range(layers):
            moves = np.diff(places[layer::layers], axis=0, prepend=0)
            self._marks.append(f'<path d="{("m{} {}h0" * len(moves)).format(*moves.ravel().tolist())}" {style}/>')

    def legend(self, colours: dict[str, str], opacity: float) -> None:
        """Above the right end."""
        left, top = self._box.left + self._box.width - 70 * len(colours), self._box.top - 12
        for index, (name, colour) in enumerate(colours.items()):
            at = left + 70 * index
            self._words.append(f'<path d="M{at:g} {top:g}h18v6h-18" fill="{colour}" opacity="{opacity}"/>')
            self._words.append(_text(at + 24, top + 6, name, "start", INK))

    def svg(self) -> str:
        left, top, width, height = self._box
        bottom = top + height
        across, up = left + width * self._x.shares([*self._x.ticks]), bottom - height * self._y.shares([*self._y.ticks])
        grid = [f"M{x:.1f} {top:g}V{bottom:g}" for x in across] + [f"M{left:g} {y:.1f}h{width:g}" for y in up]
        ticks = [f"M{x:.1f} {bottom:g}v3.5" for x in across] + [f"M{left:g} {y:.1f}h-3.5" for y in up]
        beside = left - 14 - 5.5 * max(map(len, self._y.ticks.values()), default=0), top + height / 2
        return "".join(
            [
                f'<path d="{"".join(grid)}" stroke="{GRID_COLOUR}"/>',
                f'<svg x="{left:g}" y="{top:g}" width="{width:g}" height="{height:g}">',
                f'<g transform="scale({1 / _UNITS})">{"".join(self._marks)}</g></svg>',
                f'<path d="M{left:g} {top:g}V{bottom:g}h{width:g}{"".join(ticks)}" stroke="{AXIS_COLOUR}"/>',
                *(_text(x, bottom + 14, words) for x, words in zip(across, self._x.ticks.values(), strict=True)),
                *(_text(left - 7, y + 3, words, "end") for y, words in zip(up, self._y.ticks.values(), strict=True)),
                _text(left + width / 2, bottom + 27, self._x.label, colour=INK),
                _text(*beside, self._y.label, "middle", INK, 'transform="rotate(-90 {:g} {:g})"'.format(*beside)),
                *self._words,
            ]
        )

    def _places(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        shares = np.column_stack([self._x.shares(x), 1 - self._y.shares(y)]).clip(-100, 100)
        return np.round(shares * [_UNITS * self._box.width, _UNITS * self._box.height])


def figure_of(panels: Iterable[Panel], width: float, height: float) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:g}pt" height="{height:g}pt" '
        f'viewBox="0 0 {width:g} {height:g}" font-family="DejaVu Sans, Verdana, sans-serif" font-size="9" '
        f'fill="none" stroke-width="0.8" stroke-linejoin="round">{"".join(each.svg() for each in panels)}</svg>'
    )


def _runs(rows: np.ndarray) -> list[np.ndarray]:
    """The stretches of rows that hold only numbers."""
    bounds = np.flatnonzero(np.diff(np.isfinite(rows).all(1), prepend=False, append=False))
    return [rows[first:last].astype(int) for first, last in bounds.reshape(-1, 2)]


def _joined(places: np.ndarray) -> str:
    moves = np.diff(places, axis=0)
    return "M{} {}l0 0 ".format(*places[0]) + " ".join(map(str, moves[moves.any(1)].ravel().tolist()))


def _text(x: float, y: float, words: str, anchor: str = "middle", colour: str = TICK_COLOUR, more: str = "") -> str:
    legible = escape("".join(filter(str.isprintable, words)))
    return words and f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}" {more}>{legible}</text>'
