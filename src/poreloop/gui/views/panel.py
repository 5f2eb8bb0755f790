"""What all plots share: when to draw, how to draw in pixels, and saving as a picture."""

import math
from collections.abc import Callable, Iterator, Sequence
from html import escape
from itertools import accumulate
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import QPointF, QRectF, Qt
from PyQt5.QtGui import QColor, QFont, QFontMetricsF, QHideEvent, QPainter
from PyQt5.QtWidgets import QComboBox, QGraphicsItem, QGraphicsSceneResizeEvent, QGraphicsWidget, QHBoxLayout, QWidget

from poreloop.errors import PoreloopError
from poreloop.files import whole_file
from poreloop.gui.data.state import ViewState
from poreloop.gui.theme import INK, MUTED, PAPER, RULE, tip, translucent
from poreloop.gui.wording import quantity
from poreloop.gui.worker import Worker

_PNG_SCALE = 2
_LINE_HEIGHT = 16
_MOST_CAPTION = 400  # characters in a line
_WRAPPED = int(Qt.TextFlag.TextWordWrap)
_CHOOSER_PX = 130
_ONE_JOB = Lock()  # plots take one spare core at most, and never import the same library at once

_Result = TypeVar("_Result")


class Canvas:
    """A painter over a plot's area, with the way from data to its pixels."""

    def __init__(self, box: pg.ViewBox, painter: QPainter) -> None:
        self.painter = painter
        self.width, self.height = box.width(), box.height()
        (self.left, self.right), (self.bottom, self.top) = box.viewRange()

    def x(self, values: Any) -> Any:
        return (values - self.left) * (self.width / (self.right - self.left))

    def y(self, values: Any) -> Any:
        return (self.top - values) * (self.height / (self.top - self.bottom))

    def line(self, x_px: np.ndarray, y_px: np.ndarray, colour: str, width: int = 1) -> None:
        """Join points, leaving out those that are NaN."""
        if len(x_px) < 2:
            return
        # Qt is slow with lines that leave the plot by far, and with wide pens; thin lines side by side are quick.
        path = pg.arrayToQPath(x_px.clip(-self.width, 2 * self.width), y_px.clip(-2, self.height + 2), "finite")
        self.painter.setPen(pg.mkPen(colour))
        self.painter.setBrush(Qt.BrushStyle.NoBrush)
        for shift in range(width):
            self.painter.drawPath(path.translated(0, -shift))

    def zero_line(self) -> None:
        self.painter.fillRect(QRectF(0, round(self.y(0.0)), self.width, 1), QColor(RULE))

    def text(self, x_px: float, y_px: float, text: str, colour: str = INK) -> None:
        self.painter.setPen(QColor(colour))
        self.painter.drawText(QPointF(x_px, y_px), text)

    def text_width(self, text: str) -> int:
        return self.painter.fontMetrics().horizontalAdvance(text)

    def shortened(self, text: str, width: float) -> str:
        return self.painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, int(width))

    def legend(self, entries: Sequence[tuple[str, str]], *, on_left: bool = False) -> None:
        """Names and their colours, in a corner at the top."""
        entries = [(self.shortened(name, 110), colour) for name, colour in entries[:12]]
        if not entries:
            return
        widths = [self.text_width(name) + 24 for name, _ in entries]
        if sum(widths) <= self.width:  # one row hides the least
            lefts, tops, width = list(accumulate(widths[:-1], initial=0)), [0] * len(widths), sum(widths)
        else:
            lefts, tops, width = [0] * len(widths), [15 * place for place in range(len(widths))], max(widths)
        corner = 2 if on_left else self.width - width
        self.painter.fillRect(QRectF(corner, 0, width, tops[-1] + 17), translucent(PAPER, 215))
        for left, top, (name, colour) in zip(lefts, tops, entries, strict=True):
            self.painter.fillRect(QRectF(corner + left + 4, top + 4, 9, 9), QColor(colour))
            self.text(corner + left + 17, top + 13, name)


class Layer(QGraphicsItem):
    """Fills a plot's area, and paints by calling a function. Far cheaper than an item for each thing drawn."""

    def __init__(self, box: pg.ViewBox, draw: Callable[[Canvas], None]) -> None:
        super().__init__(box)
        self._box, self._draw = box, draw
        self.setZValue(10)
        self.setAcceptedMouseButtons(Qt.MouseButton.NoButton)
        box.sigResized.connect(lambda: self.prepareGeometryChange())

    def boundingRect(self) -> QRectF:
        return self._box.rect()

    def paint(self, painter: QPainter | None, *_: Any) -> None:
        if painter and self._box.width() > 1 and self._box.height() > 1:
            self._draw(Canvas(self._box, painter))


class Caption(QGraphicsWidget):
    """Plain text above a plot, and so in its picture too. Long lines wrap. Of several, the first is bold."""

    def __init__(self, lines: int) -> None:
        super().__init__()
        self.lines: tuple[str, ...] = ()
        self.reserved_px = 0  # on the right of the first line, for a widget that lies over it
        self._least_px = lines * _LINE_HEIGHT
        self._set_height(self._least_px)

    def set_lines(self, *lines: str) -> None:
        self.lines = tuple(line[:_MOST_CAPTION] for line in lines if line)
        self.setToolTip(tip("\n".join(self.lines)))
        # It seldom shrinks, so that the plot does not jump with each caption.
        if not 0 <= self.minimumHeight() - (needed_px := self._needed_px()) <= _LINE_HEIGHT * bool(self.lines):
            self._set_height(needed_px)
        self.update()

    def resizeEvent(self, event: QGraphicsSceneResizeEvent | None) -> None:
        if event and event.oldSize().width() != event.newSize().width():
            self._set_height(self._needed_px())

    def paint(self, painter: QPainter | None, *_: Any) -> None:
        assert painter
        for line, font, area in self.laid_out():
            painter.setFont(font)
            painter.setPen(QColor(INK if font.bold() else MUTED))
            painter.drawText(area, _WRAPPED, line)

    def laid_out(self) -> Iterator[tuple[str, QFont, QRectF]]:
        top = 0.0
        for place, line in enumerate(self.lines):
            font = QFont(self.font())
            font.setBold(self._least_px > _LINE_HEIGHT and place == 0)
            reserved_px = 0 if place else self.reserved_px
            area = QRectF(0, top, max(self.size().width() - reserved_px, 100), 10_000)
            least_px = _LINE_HEIGHT + (6 if reserved_px else 0)
            area.setHeight(max(QFontMetricsF(font).boundingRect(area, _WRAPPED, line).height(), least_px))
            yield line, font, area
            top = area.bottom()

    def _needed_px(self) -> float:
        return max([self._least_px, *(area.bottom() for *_, area in self.laid_out())])

    def _set_height(self, height_px: float) -> None:
        self.setMinimumHeight(height_px)
        self.setMaximumHeight(height_px)


class Axis(pg.AxisItem):
    """A few round ticks, however short the axis."""

    def __init__(self, side: str, title: str = "", unit: str = "", log: Callable[[float], str] | None = None) -> None:
        """`unit` follows each tick. With `log`, which puts a tick into words, values are logarithms."""
        super().__init__(side, pen=RULE, textPen=MUTED, tickPen=MUTED, maxTickLength=3)
        self._unit = unit
        self._least_px = 20 if side == "left" else 110 if unit else 52
        self.enableAutoSIPrefix(False)
        self.retitle(title, log)
        if side == "left":
            self.setWidth(60)

    def retitle(self, title: str, log: Callable[[float], str] | None = None) -> None:
        self._log = log
        self.setLabel(escape(title) or None, color=MUTED)

    def tickValues(self, minVal: float, maxVal: float, size: float) -> list[tuple[float, list[float]]]:
        low, high = sorted(np.clip([minVal, maxVal], -30, 30) if self._log else [minVal, maxVal])
        least = (high - low) / max(size / self._least_px, 3.9)
        if not least > 0:
            return []
        if self._log:
            steps = np.log10([1, 2, 5] if least < 0.3 else [1, 3] if least < 0.47 else [1])
            decades = range(math.floor(low), math.ceil(high) + 1, math.ceil(least))
            return [(1.0, [decade + step for decade in decades for step in steps if low <= decade + step <= high])]
        decade = 10.0 ** math.floor(math.log10(least))
        spacing = next(decade * factor for factor in (1, 2, 5, 10, 20) if decade * factor >= least)
        return [(spacing, [spacing * tick for tick in range(math.ceil(low / spacing), math.floor(high / spacing) + 1)])]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        if self._log:
            return [self._log(10.0**value) for value in values]
        decimals = max(-math.floor(math.log10(spacing) + 1e-9), 0)  # single samples, hours into a run, need ten digits
        return [quantity(value, self._unit, f",.{decimals}f") for value in values]


class Panel(pg.GraphicsLayoutWidget):
    """A plot of the state. A subclass says what it depends on in `stamp`, and brings itself up to date in `draw`."""

    title = ""
    hint = ""
    period_s = 0.5  # the least time between draws while the state follows a run

    def __init__(self, state: ViewState, caption_lines: int = 1) -> None:
        super().__init__()
        self.state = state
        self.worker = Worker()
        self.exporting_vectors = False
        self._drawn: object = None
        self.drawn_s = -math.inf
        self.setBackground(PAPER)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setMinimumSize(160, 120)
        self.ci.setContentsMargins(6, 4, 12, 2)
        self.ci.setSpacing(5)
        self.caption = Caption(caption_lines)
        self.ci.addItem(self.caption)

    def add_plot(self, left: Axis, bottom: Axis, box: pg.ViewBox | None = None) -> pg.PlotItem:
        self.ci.nextRow()
        plot = self.ci.addPlot(axisItems={"left": left, "bottom": bottom}, viewBox=box, enableMenu=False)
        if box:
            plot.hideButtons()
        return plot

    def add_chooser(self, hint: str) -> QComboBox:
        """A list beside the caption, of what the plot can show."""
        chooser = QComboBox()
        chooser.setToolTip(hint)
        chooser.setFixedWidth(_CHOOSER_PX)
        chooser.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        chooser.hide()
        if names := chooser.view():
            names.setMinimumWidth(2 * _CHOOSER_PX)
        corner = QHBoxLayout(self)
        corner.setContentsMargins(0, 2, 4, 0)
        corner.addWidget(chooser, 0, Qt.AlignmentFlag.AlignTop | Qt.AlignmentFlag.AlignRight)  # type: ignore[arg-type]
        self.caption.reserved_px = _CHOOSER_PX
        return chooser

    def stamp(self) -> object:
        """A value that changes whenever the plot should."""
        return self.state.stamp

    def draw(self) -> None:
        raise NotImplementedError

    def compute(self, job: Callable[[], _Result], show: Callable[[_Result], None]) -> None:
        """Work something out off the window's thread. If that fails, the caption says why."""

        def in_turn() -> _Result:
            with _ONE_JOB:
                return job()

        self.worker.submit(in_turn, show, self.caption.set_lines)

    def is_due(self, now_s: float) -> bool:
        self.worker.deliver()
        rested = now_s - self.drawn_s >= (self.period_s if self.state.following else min(self.period_s, 0.1))
        return rested and QWidget.isVisible(self) and not self.worker.busy and self.stamp() != self._drawn

    def refresh(self, now_s: float) -> None:
        self._drawn, self.drawn_s = self.stamp(), now_s
        self.draw()

    def close_workers(self) -> None:
        self.worker.close()

    def hideEvent(self, event: QHideEvent) -> None:
        self._drawn = None  # a stamp may hold the whole signal of a run that has ended
        super().hideEvent(event)

    def export(self, path: Path) -> None:
        from pyqtgraph.exporters import ImageExporter, SVGExporter

        suffix = path.suffix.lower()
        if suffix not in (".png", ".svg"):
            raise PoreloopError(
                f"Cannot tell what kind of picture {path.name} should be: end its name in .png or .svg."
            )
        with whole_file(path) as scratch:
            if suffix == ".png":
                exporter = ImageExporter(self.scene())
                exporter.parameters()["width"] *= _PNG_SCALE
                if not exporter.export(toBytes=True).save(str(scratch)):
                    raise PoreloopError(f"Cannot write {path}.")
                return
            self.exporting_vectors = True
            try:
                scratch.write_bytes(SVGExporter(self.scene()).export(toBytes=True))
            finally:
                self.exporting_vectors = False
