"""Current and voltage against time, with what happened marked on them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import QLineF, QPointF, QRectF, Qt
from PyQt5.QtGui import QColor, QPolygonF

from poreloop.gui.board import Board
from poreloop.gui.signal import Outline
from poreloop.gui.theme import ACCENT, DANGER, INK, MUTED, PAPER, translucent
from poreloop.gui.views.current import draw_outline, pore_range
from poreloop.gui.views.panel import Axis, Canvas, Layer, Panel
from poreloop.gui.wording import duration

SCALES = ("Fit the pore", "Fit everything", "Fixed scale")
_HEADROOM = 0.14  # of the current's range, for the marks along the top
_RIBBON_PX = 4
_MARK_PX = 9  # marks closer than this are drawn as one
_TRIANGLE = QPolygonF([QPointF(-4, 0), QPointF(4, 0), QPointF(0, 7)])


class _TimeBox(pg.ViewBox):
    """Turns the mouse into moves of the board. On the axis of current, it works as in any plot."""

    def __init__(self, view: "TraceView") -> None:
        super().__init__(enableMenu=False)
        self._view = view
        self.disableAutoRange()

    def wheelEvent(self, ev: Any, axis: int | None = None) -> None:
        if axis == 1:
            return super().wheelEvent(ev, axis)
        ev.accept()
        board = self._view.board
        board.zoom_to(board.span_s * 0.7 ** (ev.delta() / 120), self.mapFromScene(ev.scenePos()).x() / self.width())

    def mouseDragEvent(self, ev: Any, axis: int | None = None) -> None:
        if axis == 1:
            return super().mouseDragEvent(ev, axis)
        ev.accept()
        board = self._view.board
        board.pan((ev.lastScenePos().x() - ev.scenePos().x()) / self.width() * board.span_s)

    def mouseClickEvent(self, ev: Any) -> None:
        ev.accept()
        self._view.pick_near(self.mapSceneToView(ev.scenePos()).x(), 3 * self._view.board.span_s / self.width())


class TraceView(Panel):
    title = "Trace"
    period_s = 0.0

    def __init__(self, board: Board) -> None:
        super().__init__(board, caption_lines=0)
        self.scale = SCALES[0]
        self.outline = Outline(0, 1, np.empty(0, np.float32), np.empty(0, np.float32))
        self.voltage = self.outline
        self.box, self._voltage_box = _TimeBox(self), _TimeBox(self)
        self.add_plot(Axis("left", "Current (pA)"), Axis("bottom", ""), self.box).hideAxis("bottom")
        self.add_plot(Axis("left", "mV"), Axis("bottom", "Time (s)"), self._voltage_box).setFixedHeight(92)
        self.ci.setSpacing(8)
        self.box.sigRangeChangedManually.connect(self._fix_scale)
        self._layers = [Layer(self.box, self._paint_current), Layer(self._voltage_box, self._paint_voltage)]

    def stamp(self) -> object:
        board = self.board
        shown = board.signal, board.signal.progress, board.start_s, board.span_s, board.current
        return board.stamp, shown, self.scale, self.box.width()

    def draw(self) -> None:
        board = self.board
        start, stop = board.span
        columns = self.box.width() * self.devicePixelRatioF() * (stop - start) / (board.span_s * board.signal.rate_hz)
        self.outline = board.signal.outline(start, stop, max(round(columns), 1))
        self.voltage = self._voltage_outline()
        for box in (self.box, self._voltage_box):
            box.setXRange(board.start_s, board.start_s + board.span_s, padding=0)
        self._fit_current()
        if np.isfinite(self.voltage.low).any():
            low, high = min(np.nanmin(self.voltage.low), 0), max(np.nanmax(self.voltage.high), 0)
            _fit(self._voltage_box, low - 0.15 * (high - low) - 1, high + 0.15 * (high - low) + 1)
        for layer in self._layers:
            layer.update()

    def pick_near(self, time_s: float, reach_s: float) -> None:
        experiment = self.board.experiment
        row = int(experiment.events.row_at(round((time_s + reach_s) * experiment.rate_hz)))
        if row >= 0 and experiment.extent(row)[1] > (time_s - reach_s) * experiment.rate_hz:
            self.board.pick(row, reveal=False)

    def _fix_scale(self) -> None:
        self.scale = SCALES[2]

    def _fit_current(self) -> None:
        known = np.isfinite(self.outline.low) & np.isfinite(self.outline.high)
        if self.scale == SCALES[2] or not known.any():
            return
        lows, highs = self.outline.low[known], self.outline.high[known]
        low, high = float(lows.min()), float(highs.max())
        if self.scale == SCALES[0] and (pore := self._pore()):
            # A pulse's transient may leave the plot, but the bulk of the signal may not: the membrane may have gone.
            low, high = pore_range(*pore)
            low, high = min(low, float(np.median(lows))), max(high, float(np.median(highs)))
        size = high - low or 1.0
        _fit(self.box, low - 0.02 * size, high + _HEADROOM * size)

    def _pore(self) -> tuple[float, float] | None:
        """The open current and its noise, about the end of the view."""
        board, events = self.board, self.board.experiment.events
        if board.following and board.status and board.status.open_pa:
            return board.status.open_pa, board.status.noise_pa or 0.0
        row = max(int(events.row_at(board.span[1])), 0)
        if row < len(events) and np.isfinite(events["open_pa"][row]):
            return float(events["open_pa"][row]), float(events["noise_pa"][row])
        return None

    def _voltage_outline(self) -> Outline:
        voltages, edges = self.board.experiment.voltages, self.outline.edges
        first, last = voltages.row_at(edges[:-1]), voltages.row_at(edges[1:] - 1)
        if not len(first) or last[-1] < 0:
            return Outline(0, 1, np.empty(0, np.float32), np.empty(0, np.float32))
        mv = np.r_[np.float32("nan"), voltages["mv"][max(first[0], 0) : last[-1] + 1]]
        first, last = (rows + 1 - max(first[0], 0) for rows in (first, last))
        # Each step has the voltage that it began with, and all that came during it.
        within = np.column_stack([first, last]).ravel()
        low, high = (pick(pick.reduceat(mv, within)[::2], mv[last]) for pick in (np.fmin, np.fmax))
        return self.outline._replace(low=low, high=high)

    def _seconds(self, samples: Any) -> Any:
        return samples / self.board.experiment.rate_hz

    def _paint_voltage(self, canvas: Canvas) -> None:
        if np.isfinite(self.voltage.low).any():
            draw_outline(canvas, self.voltage._replace(step=2), self._seconds(self.voltage.edges[:-1]), ACCENT)
        elif len(self.outline.low):
            canvas.text(8, canvas.height / 2 + 4, "The voltage is not known here.", MUTED)

    def _paint_current(self, canvas: Canvas) -> None:
        if not len(self.outline.low):
            return
        for left, right, code in self.shaded_runs(canvas):
            self._shade(canvas, left, right, code)
        draw_outline(canvas, self.outline, self._seconds(self.outline.edges[:-1]), INK)
        self._mark_clipping(canvas)
        self._mark_pulses(canvas)
        self._mark_gaps_and_remarks(canvas)
        if (row := self.board.current_row) is not None:
            left, right = canvas.x(self._seconds(np.array(self.board.experiment.extent(row)))).clip(
                -9, canvas.width + 9
            )
            canvas.painter.setPen(pg.mkPen(INK, style=Qt.PenStyle.DashLine))
            canvas.painter.setBrush(Qt.BrushStyle.NoBrush)
            canvas.painter.drawRect(QRectF(left - 1, 0, right - left + 2, canvas.height - 1))

    def shaded_runs(self, canvas: Canvas) -> Iterator[tuple[float, float, int]]:
        """Stretches of pixels that lie in captures of one class. The work goes with the pixels, not the events."""
        experiment = self.board.experiment
        if not len(experiment.events):
            return
        width = int(canvas.width)
        edges = np.ceil(np.linspace(canvas.left, canvas.right, width + 1) * experiment.rate_hz).astype(np.int64)
        rows = experiment.events.row_at(np.maximum(edges[1:] - 1, edges[:-1]))
        inside = (rows >= 0) & (experiment.stops(rows) > edges[:-1]) & (edges[:-1] < self.board.signal.end)
        codes = np.where(inside, self.board.class_codes[rows], -1)
        bounds = [0, *(np.flatnonzero(np.diff(codes)) + 1).tolist(), width]
        for left, right, code in zip(bounds, bounds[1:], codes[bounds[:-1]].tolist(), strict=False):
            if code >= 0:
                yield left, right, code

    def _shade(self, canvas: Canvas, left: float, right: float, code: int) -> None:
        classes = self.board.experiment.classes
        name, colour = classes.names[code], classes.colours[code]
        canvas.painter.fillRect(QRectF(left, 0, right - left, canvas.height), translucent(colour, 42))
        canvas.painter.fillRect(QRectF(left, 0, right - left, _RIBBON_PX), QColor(colour))
        if right - left > 20 and right - left > canvas.text_width(name) + 10:
            canvas.text(left + 4, _RIBBON_PX + 13, name)

    def clipped_steps(self) -> tuple[np.ndarray, np.ndarray]:
        """Which steps of the outline touch the lower and the upper rail."""
        rails = self.board.experiment.rails
        if not len(rails):
            return np.zeros(len(self.outline.low), bool), np.zeros(len(self.outline.low), bool)
        rows = rails.row_at(self.outline.edges[:-1]).clip(0)
        return self.outline.low <= rails["low"][rows], self.outline.high >= rails["high"][rows]

    def _mark_clipping(self, canvas: Canvas) -> None:
        x_px = canvas.x(self._seconds(self.outline.edges[:-1]))
        for clipped, y_px in zip(self.clipped_steps(), (canvas.height - 6, _RIBBON_PX + 11), strict=True):
            for x in np.unique(x_px[clipped] // 4 * 4).tolist():
                canvas.painter.fillRect(QRectF(x, y_px, 4, 6), QColor(DANGER))

    def _marks(self, canvas: Canvas, samples: np.ndarray) -> Iterator[tuple[float, int]]:
        """The place and row of those in view, thinned to one for each few pixels."""
        slot = max(self.board.span_s * self.board.experiment.rate_hz * _MARK_PX / canvas.width, 1)
        start, stop = self.board.span
        edges = np.minimum(np.arange(start // slot, stop // slot + 2) * slot, stop).astype(np.int64)
        rows = samples.searchsorted(edges)
        rows = rows[:-1][np.diff(rows) > 0]
        return zip(canvas.x(self._seconds(samples[rows])).tolist(), rows.tolist(), strict=True)

    def _mark_pulses(self, canvas: Canvas) -> None:
        pulses, events = self.board.experiment.pulses["sample"], self.board.experiment.events
        canvas.painter.setPen(QColor(INK))
        for x, row in self._marks(canvas, pulses):
            event = events.row_at(pulses[row])
            canvas.painter.setBrush(QColor(PAPER if event >= 0 and events["action"][event] == "release" else INK))
            canvas.painter.drawPolygon(_TRIANGLE.translated(round(x), _RIBBON_PX + 2))

    def _mark_gaps_and_remarks(self, canvas: Canvas) -> None:
        gaps, remarks = self.board.experiment.gaps, self.board.experiment.remarks
        flags = [(x, remarks["text"][row], ACCENT) for x, row in self._marks(canvas, remarks["sample"])]
        for x, row in self._marks(canvas, gaps["sample"]):
            lost_s = self._seconds(gaps["lost"][row])
            flags.append((x, f"gap: {duration(lost_s)} lost", DANGER) if lost_s else (x, "", MUTED))
        room_until = canvas.width
        for x, text, colour in sorted(flags, reverse=True):
            canvas.painter.setPen(pg.mkPen(colour, style=Qt.PenStyle.DashLine))
            canvas.painter.drawLine(QLineF(x, _RIBBON_PX, x, canvas.height))
            if text and room_until - x > 40:
                text = canvas.shortened(text, min(room_until - x - 8, 400))
                backing = QRectF(x + 2, canvas.height - 24, canvas.text_width(text) + 4, 16)
                canvas.painter.fillRect(backing, translucent(PAPER, 225))
                canvas.text(x + 4, canvas.height - 12, text, colour)
            room_until = x if text else room_until


def _fit(box: pg.ViewBox, low: float, high: float) -> None:
    """Show this range, but leave one alone that is near enough, so that the axis does not tremble."""
    shown_low, shown_high = box.viewRange()[1]
    if max(abs(shown_low - low), abs(shown_high - high)) > 0.04 * (high - low):
        box.setYRange(float(low), float(high), padding=0)
