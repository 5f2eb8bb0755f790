"""Dwell against residual current: a point for each event."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import QPointF, QRectF, Qt, pyqtSignal
from PyQt5.QtGui import QColor, QImage, QPainter, QPolygonF

from poreloop.gui.data.state import Box, ViewState
from poreloop.gui.theme import ACCENT, DANGER, INK, SECOND_PORE, translucent
from poreloop.gui.views.panel import Axis, Canvas, Layer, Panel
from poreloop.gui.wording import counted, duration

_PICK_PX = 8
_SELECTED = QColor("#000000")


class _Box(pg.ViewBox):
    def __init__(self, view: "ScatterView") -> None:
        super().__init__(enableMenu=False)
        self._view = view
        self.disableAutoRange()

    def mouseClickEvent(self, ev: Any) -> None:
        ev.accept()
        if ev.double():
            self._view.fit_all()
        else:
            self._view.pick_near(self.mapFromScene(ev.scenePos()))

    def mouseDragEvent(self, ev: Any, axis: int | None = None) -> None:
        view = self._view
        if not (view.selectable or view.drag_draws_box) or axis is not None or ev.button() != Qt.MouseButton.LeftButton:
            return super().mouseDragEvent(ev, axis)
        ev.accept()
        if view.drag_draws_box:
            return view.draw_box(*map(self.mapSceneToView, (ev.buttonDownScenePos(), ev.scenePos())))
        if ev.isStart():
            self._view.extend_lasso(self.mapFromScene(ev.buttonDownScenePos()))
        self._view.extend_lasso(self.mapFromScene(ev.scenePos()))
        if ev.isFinish():
            self._view.close_lasso(add=bool(ev.modifiers() & Qt.KeyboardModifier.ShiftModifier))


class ScatterView(Panel):
    """The points are put into one image with NumPy, since Qt takes seconds over 100,000 symbols."""

    title = "Dwell and residual"
    hint = "A point for each event. The residual is its current ÷ the open current"
    box_drawn = pyqtSignal()

    def __init__(self, state: ViewState, *, selectable: bool) -> None:
        super().__init__(state)
        self.selectable = selectable
        self.drag_draws_box = False
        self.box = _Box(self)
        self.add_plot(Axis("left", "Residual current"), Axis("bottom", "Dwell", log=duration), self.box)
        self.box.setRange(xRange=(-4, 1), yRange=(0, 1), padding=0)
        self.box.sigRangeChangedManually.connect(self._stop_fitting)
        self._fitting = True
        self._layer = Layer(self.box, self._paint)
        self._lasso: list[QPointF] = []
        self._image, self._image_of = QImage(), object()
        self._rows = self._starts = self._codes = np.empty(0, np.intp)
        self._log_dwell = self._residual = np.empty(0, np.float32)
        self._selected = self._doubtful = np.empty(0, bool)
        self._legend: list[tuple[str, str]] = []

    def stamp(self) -> object:
        return self.state.stamp, self.state.current, self.state.selected.tobytes(), self._fitting, self.state.box

    def draw(self) -> None:
        state, experiment = self.state, self.state.experiment
        events, rows = experiment.events, experiment.finished()
        self._rows = rows = rows[np.isfinite(events["residual"][rows])]
        self._starts, self._codes, self._residual = (
            events["sample"][rows],
            state.class_codes[rows],
            events["residual"][rows],
        )
        self._log_dwell = np.log10(((events["stop"][rows] - self._starts) / experiment.rate_hz).astype(np.float32))
        self._selected = np.isin(rows, state.selected, kind="table")
        self._doubtful = np.isin(rows, experiment.with_second_pore(), kind="table")
        present = np.flatnonzero(np.bincount(self._codes[~self._doubtful])).tolist()
        names, colours = experiment.classes.names, experiment.classes.colours
        self._legend = [(names[code] or "no label", colours[code]) for code in present] if any(present) else []
        doubtful = int(self._doubtful.sum())
        self._legend += [("second pore", SECOND_PORE)] if doubtful else []
        hint = "drag around some to select them" if self.selectable else "click one to see it"
        if self.drag_draws_box:
            hint = "drag a box around those to eject"
        if len(state.selected):
            hint = f"{len(state.selected):,} selected"
        words = counted(len(rows) - doubtful, "event") + (f", and {doubtful:,} with a second pore" if doubtful else "")
        self.caption.set_lines(words + (f" · {hint}" if len(rows) else ""))
        if self._fitting and len(rows):
            self._fit()
        self._image_of = None
        self._layer.update()

    def fit_all(self) -> None:
        self._fitting = True

    def _stop_fitting(self) -> None:
        self._fitting = False

    def _fit(self) -> None:
        """In round steps, so that the axes seldom move, and with room for the legend."""
        left, right = np.floor(2 * self._log_dwell.min() - 0.2) / 2, np.ceil(2 * self._log_dwell.max() + 0.2) / 2
        bottom, top = min(np.floor(10 * self._residual.min()) / 10, 0), np.ceil(10 * self._residual.max() + 2) / 10
        self.box.setRange(xRange=(float(left), float(right)), yRange=(float(bottom), float(top)), padding=0.02)

    def pixels(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each point lies in the plot's area."""
        canvas = Canvas(self.box, QPainter())
        return canvas.x(self._log_dwell), canvas.y(self._residual)

    def pick_near(self, point: QPointF) -> None:
        x_px, y_px = self.pixels()
        distance = np.hypot(x_px - point.x(), y_px - point.y())
        if not len(distance) or distance.min() > _PICK_PX:
            self.state.selected = self.state.selected[:0]
        elif (row := self.state.experiment.events.find(self._starts[distance.argmin()])) is not None:
            self.state.pick(row, reveal=True)

    def draw_box(self, corner: QPointF, other: QPointF) -> None:
        """It has no right edge: a molecule is ejected as soon as it has stayed for the time at the left one."""
        low, high = sorted(round(point.y(), 3) for point in (corner, other))
        self.state.box = Box(low, high, float(f"{10 ** np.clip(min(corner.x(), other.x()), -6, 4):.2g}"))
        self._layer.update()
        self.box_drawn.emit()

    def extend_lasso(self, point: QPointF) -> None:
        self._lasso.append(point)
        self._layer.update()

    def close_lasso(self, *, add: bool) -> None:
        x_px, y_px = self.pixels()
        inside = np.zeros(len(x_px), bool)
        for a, b in zip(self._lasso, self._lasso[1:] + self._lasso[:1], strict=True):
            if a.y() != b.y():  # a point is inside if a ray from it crosses the line an odd number of times
                crossing = a.x() + (y_px - a.y()) * ((b.x() - a.x()) / (b.y() - a.y()))
                inside ^= ((a.y() > y_px) != (b.y() > y_px)) & (x_px < crossing)
        self.state.selected = self._rows[inside | (self._selected & add)]
        self._lasso = []
        self._layer.update()

    def _paint(self, canvas: Canvas) -> None:
        painter = canvas.painter
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if self.exporting_vectors:
            self._paint_vectors(canvas)
        else:
            key = canvas.left, canvas.right, canvas.bottom, canvas.top, canvas.width, canvas.height
            if key != self._image_of:
                self._image, self._image_of = self._rasterised(canvas), key
            painter.drawImage(QRectF(0, 0, int(canvas.width), int(canvas.height)), self._image)
        for place in np.flatnonzero(self._starts == self.state.current) if self.state.current is not None else ():
            painter.setPen(pg.mkPen(INK, width=1.5))
            painter.drawEllipse(QPointF(canvas.x(self._log_dwell[place]), canvas.y(self._residual[place])), 7, 7)
        if self._lasso:
            painter.setPen(pg.mkPen(ACCENT))
            painter.setBrush(translucent(ACCENT, 40))
            painter.drawPolygon(QPolygonF(self._lasso))
        if box := self.state.box:
            left = float(np.clip(canvas.x(np.log10(max(box.after_s, 1e-9))), -2, canvas.width))
            top, bottom = canvas.y(np.array([box.high, box.low])).clip(-2, canvas.height + 2)
            painter.setPen(pg.mkPen(DANGER))
            painter.setBrush(translucent(DANGER, 30))
            painter.drawRect(QRectF(left, top, canvas.width + 2 - left, bottom - top))
        canvas.legend(self._legend)

    @property
    def _radius_px(self) -> float:
        return 2.6 if len(self._rows) < 2000 else 1.6 if len(self._rows) < 30_000 else 1.0

    def _grid(self, canvas: Canvas, zoom: float) -> tuple[np.ndarray, list[QColor]]:
        """For each pixel, which colour its newest point has, or 0; and the colours."""
        colours = [
            QColor(0, 0, 0, 0),
            *map(QColor, self.state.experiment.classes.colours),
            QColor(SECOND_PORE),
            _SELECTED,
        ]
        height, width = int(canvas.height * zoom), int(canvas.width * zoom)
        x_px, y_px = canvas.x(self._log_dwell) * zoom, canvas.y(self._residual) * zoom
        places = y_px.clip(-1, height).astype(np.int32) * width + x_px.clip(-1, width).astype(np.int32)
        places[(x_px < 0) | (x_px >= width) | (y_px < 0) | (y_px >= height)] = height * width
        grid = np.zeros(height * width + 1, np.int32)  # the last cell takes what is out of view
        grid[places] = np.where(self._doubtful, len(colours) - 2, self._codes + 1)
        grid[places[self._selected]] = len(colours) - 1
        return grid[:-1].reshape(height, width), colours

    def _rasterised(self, canvas: Canvas) -> QImage:
        zoom = 2.0 if len(self._rows) < 2000 else min(self.devicePixelRatioF(), 2.0)  # few points can be round
        grid, colours = self._grid(canvas, zoom)
        reach = int(self._radius_px * zoom)
        height, width = grid.shape
        stride = width + 2 * reach
        rows, columns = np.nonzero(grid)
        places, rgba = rows * stride + columns, np.array([colour.rgba() for colour in colours], np.uint32)
        shades, pixels = rgba[grid[rows, columns]], np.zeros((height + 2 * reach, stride), np.uint32)
        for down, across in _disc(reach):
            pixels.ravel()[places + (down + reach) * stride + across + reach] = shades
        image = QImage(pixels.tobytes(), stride, len(pixels), QImage.Format.Format_ARGB32_Premultiplied)
        size = int(canvas.width * self.devicePixelRatioF()), int(canvas.height * self.devicePixelRatioF())
        smooth = Qt.AspectRatioMode.IgnoreAspectRatio, Qt.TransformationMode.SmoothTransformation
        return image.copy(reach, reach, width, height).scaled(*size, *smooth)

    def _paint_vectors(self, canvas: Canvas) -> None:
        grid, colours = self._grid(canvas, 2.0)
        canvas.painter.setPen(Qt.PenStyle.NoPen)
        for shade in np.unique(grid[grid > 0]).tolist():
            canvas.painter.setBrush(colours[shade])
            for y_px, x_px in ((np.argwhere(grid == shade) + 0.5) / 2).tolist():
                canvas.painter.drawEllipse(QPointF(x_px, y_px), self._radius_px, self._radius_px)
        canvas.painter.setBrush(Qt.BrushStyle.NoBrush)


def _disc(radius: int) -> Iterator[tuple[int, int]]:
    """The offsets that make a dot, its centre last, so that no point is hidden by the rim of another."""
    span = range(-radius, radius + 1)
    offsets = sorted(((down**2 + across**2, down, across) for down in span for across in span), reverse=True)
    return ((down, across) for square, down, across in offsets if square <= radius * (radius + 0.8))
