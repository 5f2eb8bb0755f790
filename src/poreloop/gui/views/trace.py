"""Current and voltage against time, with what happened marked on them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import QLineF, QPointF, QRect, QRectF, Qt
from PyQt5.QtGui import QColor, QFont, QPolygonF

from poreloop.gui.data.low_pass import LowPassed
from poreloop.gui.data.signal import Outline, Signal, sampled
from poreloop.gui.data.state import ViewState
from poreloop.gui.theme import ACCENT, CAUTION, CURSOR, DANGER, INK, MUTED, PAPER, translucent
from poreloop.gui.views.current import draw_outline, pore_range
from poreloop.gui.views.panel import Axis, Canvas, Layer, Panel
from poreloop.gui.wording import duration, quantity
from poreloop.gui.worker import Worker

SCALES = ("Fit the pore", "Fit everything", "Fixed scale")
_HEADROOM = 0.14  # of the current's range, for the marks along the top
_RIBBON_PX = 4
_MARK_PX = 9  # marks closer than this are drawn as one
_GRIP_PX = 8  # a drag that begins this near a cursor moves it
_RETRIES_S = 0.2  # a pulse this soon after a capture's end belongs to it
_TRIANGLE = QPolygonF([QPointF(-4, 0), QPointF(4, 0), QPointF(0, 7)])


class _TimeBox(pg.ViewBox):
    """Turns the mouse into moves of the state. On the axis of current, it works as in any plot."""

    def __init__(self, view: "TraceView") -> None:
        super().__init__(enableMenu=False)
        self._view = view
        self._cursor: int | None = None  # which is being dragged
        self.disableAutoRange()

    def wheelEvent(self, ev: Any, axis: int | None = None) -> None:
        if axis == 1:
            return super().wheelEvent(ev, axis)
        ev.accept()
        state = self._view.state
        state.zoom_to(state.span_s * 0.7 ** (ev.delta() / 120), self.mapFromScene(ev.scenePos()).x() / self.width())

    def mouseDragEvent(self, ev: Any, axis: int | None = None) -> None:
        if axis == 1:
            return super().mouseDragEvent(ev, axis)
        ev.accept()
        state = self._view.state
        if ev.isStart():
            away_s = np.abs(np.subtract(state.cursors_s, self.mapSceneToView(ev.buttonDownScenePos()).x()))
            gripped = (away_s < _GRIP_PX * state.span_s / self.width()).any()
            self._cursor = int(away_s.argmin()) if gripped else None
        if self._cursor is not None and state.cursors_s:
            time_s = self.mapSceneToView(ev.scenePos()).x()
            state.cursors_s[self._cursor] = float(np.clip(time_s, state.start_s, state.start_s + state.span_s))
        else:
            state.pan((ev.lastScenePos().x() - ev.scenePos().x()) / self.width() * state.span_s)

    def mouseClickEvent(self, ev: Any) -> None:
        ev.accept()
        self._view.pick_near(self.mapSceneToView(ev.scenePos()).x(), 3 * self._view.state.span_s / self.width())


class TraceView(Panel):
    title = "Trace"
    period_s = 0.0

    def __init__(self, state: ViewState) -> None:
        super().__init__(state, caption_lines=0)
        self.scale = SCALES[0]
        self.outline = Outline(0, 1, np.empty(0, np.float32), np.empty(0, np.float32))
        self.voltage = self.outline
        self.warning = ""  # written across the plot
        self._filter_worker = Worker()
        self.box, self._voltage_box = _TimeBox(self), _TimeBox(self)
        self._notes_box = _TimeBox(self)
        self.add_plot(Axis("left", "Current (pA)"), Axis("bottom"), self.box).hideAxis("bottom")
        lane = self.add_plot(Axis("left"), Axis("bottom"), self._notes_box)
        lane.hideAxis("bottom")
        lane.getAxis("left").setTicks([[]])
        lane.getAxis("left").setPen(PAPER)
        lane.setFixedHeight(18)
        self.add_plot(Axis("left", "mV"), Axis("bottom", unit="s"), self._voltage_box).setFixedHeight(92)
        self.ci.setSpacing(0)
        self.box.sigRangeChangedManually.connect(self._fix_scale)
        self._layers = [
            Layer(self.box, self._paint_current),
            Layer(self._notes_box, partial(self._mark_gaps_and_notes, with_words=True)),
            Layer(self._voltage_box, self._paint_voltage),
        ]

    def stamp(self) -> object:
        state = self.state
        shown = state.signal, state.displayed, state.displayed.progress, state.start_s, state.span_s, state.current
        return state.stamp, shown, self.scale, self.box.width(), tuple(state.cursors_s), self.warning

    def is_due(self, now_s: float) -> bool:
        self._filter_worker.deliver()
        signal = self.state.displayed
        if isinstance(signal, LowPassed) and signal.is_behind and not self._filter_worker.busy:
            self._filter_worker.submit(signal.extend, lambda _: None, lambda _: None)
        return super().is_due(now_s)

    def close_workers(self) -> None:
        self._filter_worker.close()
        super().close_workers()

    def draw(self) -> None:
        state = self.state
        start, stop = state.span
        columns = self.box.width() * self.devicePixelRatioF() * (stop - start) / (state.span_s * state.signal.rate_hz)
        self.outline = state.displayed.outline(start, stop, max(round(columns), 1))
        self.voltage = self._voltage_outline()
        for box in (self.box, self._notes_box, self._voltage_box):
            box.setXRange(state.start_s, state.start_s + state.span_s, padding=0)
        self._fit_current()
        if np.isfinite(self.voltage.low).any():
            low, high = float(np.nanmin(self.voltage.low, initial=0)), float(np.nanmax(self.voltage.high, initial=0))
            _fit(self._voltage_box, low - 0.1 * (high - low) - 1, high + 0.1 * (high - low) + 1)
        if state.cursors_s:
            self.compute(partial(_between_cursors, state.displayed, *state.cursors_s), self.caption.set_lines)
        elif self.caption.lines:
            self.caption.set_lines()
        for layer in self._layers:
            layer.update()

    def pick_near(self, time_s: float, reach_s: float) -> None:
        experiment = self.state.experiment
        row = int(experiment.events.row_at(round((time_s + reach_s) * experiment.rate_hz)))
        if row >= 0 and experiment.extent(row)[1] > (time_s - reach_s) * experiment.rate_hz:
            self.state.pick(row, reveal=False)

    def reading_at(self, point: QPointF) -> str:
        """The time and current under the mouse."""
        if not self.box.sceneBoundingRect().contains(point):
            return ""
        place = self.box.mapSceneToView(point)
        decimals = int(np.clip(np.ceil(-np.log10(self.state.span_s / 1000)), 0, 9))
        return f"{quantity(place.x(), 's', f',.{decimals}f')}, {quantity(place.y(), 'pA', ',.1f')}"

    def _fix_scale(self) -> None:
        self.scale = SCALES[2]

    def _fit_current(self) -> None:
        known = np.isfinite(self.outline.low) & np.isfinite(self.outline.high)
        if self.scale == SCALES[2] or not known.any():
            return
        lows, highs = self.outline.low[known], self.outline.high[known]
        low, high = float(lows.min()), float(highs.max())
        if self.scale == SCALES[0] and (pore := self._pore_bounds()):
            # A pulse's transient may leave the plot, but the bulk of the signal may not: the membrane may have gone.
            low, high = min(*pore, float(np.median(lows))), max(*pore, float(np.median(highs)))
        size = high - low or 1.0
        _fit(self.box, low - 0.02 * size, high + _HEADROOM * size)

    def _pore_bounds(self) -> list[float]:
        """Currents that must be on the plot: those of the open pore and of the blockades, in view or nearby."""
        state, events = self.state, self.state.experiment.events
        bounds: list[float] = []
        if state.following and state.status and state.status.open_pa:
            bounds += pore_range(state.status.open_pa, state.status.noise_pa or 0.0)
        if len(events):
            first, last = events.row_at(state.span).clip(0)
            rows = slice(first, last + 1, (last - first) // 200 + 1)
            open_pa, noise_pa = events["open_pa"][rows], np.fmin.reduce(events["noise_pa"][rows])
            levels = np.r_[open_pa, open_pa * events["residual"][rows]]
            if len(levels := levels[np.isfinite(levels)]):
                bounds += [*pore_range(levels.min(), noise_pa), *pore_range(levels.max(), noise_pa)]
        return bounds

    def _voltage_outline(self) -> Outline:
        """Each step spans the voltages at its two ends, and those before and after each change within it."""
        experiment, edges = self.state.experiment, self.outline.edges
        voltages, bounds = experiment.voltages, experiment.voltages["sample"].searchsorted(edges)
        changes, changing = slice(bounds[0], bounds[-1]), np.diff(bounds) > 0
        before_mv = voltages["before_mv"][changes]
        after_mv = np.where(voltages["ramp"][changes], before_mv, voltages["mv"][changes])
        ends_mv = experiment.voltage_at(edges[:-1]), experiment.voltage_at(edges[1:] - 1)
        low, high = np.fmin(*ends_mv), np.fmax(*ends_mv)
        for mv, pick in ((low, np.fmin), (high, np.fmax)) if changing.any() else ():
            within = pick.reduceat(pick(before_mv, after_mv), bounds[:-1][changing] - bounds[0])
            mv[changing] = pick(mv[changing], within)
        return self.outline._replace(low=low, high=high)

    def _seconds(self, samples: Any) -> Any:
        return samples / self.state.experiment.rate_hz

    def _paint_voltage(self, canvas: Canvas) -> None:
        if np.isfinite(self.voltage.low).any():
            canvas.zero_line()
            draw_outline(canvas, self.voltage._replace(step=2), self._seconds(self.voltage.edges[:-1]), ACCENT)
            self._label_voltages(canvas)
        elif len(self.outline.low):
            canvas.text(8, canvas.height / 2 + 4, "The voltage is not known here.", MUTED)
        self._mark_cursors(canvas)

    def _label_voltages(self, canvas: Canvas) -> None:
        """Write its value on each level that is held for long enough, on the side that faces 0 mV."""
        held = np.where(self.voltage.low == self.voltage.high, self.voltage.low, np.nan)
        bounds = np.r_[0, np.flatnonzero(np.diff(held) != 0) + 1, len(held)]
        x_px, last_mv = canvas.x(self._seconds(self.voltage.edges[bounds])).clip(0), None
        for run in np.flatnonzero(np.diff(x_px) > 56)[::-1].tolist():
            if np.isfinite(mv := held[bounds[run]]) and mv != last_mv:
                words, y_px, last_mv = quantity(mv, "mV", ".4g"), canvas.y(mv), mv
                y_px += 13 if y_px < canvas.height / 2 else -4
                canvas.text(x_px[run + 1] - canvas.text_width(words) - 5, y_px, words, ACCENT)

    def _mark_cursors(self, canvas: Canvas) -> None:
        for time_s in self.state.cursors_s:
            canvas.painter.fillRect(QRectF(canvas.x(time_s) - 1, 0, 2, canvas.height), QColor(CURSOR))

    def _write_over(self, canvas: Canvas) -> None:
        painter = canvas.painter
        for number, time_s in enumerate(self.state.cursors_s, 1):
            painter.fillRect(QRectF(canvas.x(time_s) - 7, 0, 14, 15), QColor(CURSOR))
            canvas.text(canvas.x(time_s) - 4, 12, str(number), PAPER)
        if self.warning:
            font = QFont(painter.font())
            font.setBold(True)
            painter.setFont(font)
            painter.fillRect(QRectF(0, canvas.height - 19, canvas.text_width(self.warning) + 12, 19), QColor(CAUTION))
            canvas.text(6, canvas.height - 5, self.warning)

    def _paint_current(self, canvas: Canvas) -> None:
        if not len(self.outline.low):
            return
        canvas.zero_line()
        self._shade_captures(canvas)
        draw_outline(canvas, self.outline, self._seconds(self.outline.edges[:-1]), INK)
        self._mark_clipping(canvas)
        self._mark_pulses(canvas)
        self._mark_gaps_and_notes(canvas, with_words=False)
        if (row := self.state.current_row) is not None:
            self._frame_event(canvas, row)
        self._mark_cursors(canvas)
        self._write_over(canvas)

    def _frame_event(self, canvas: Canvas, row: int) -> None:
        left, right = canvas.x(self._seconds(np.array(self.state.experiment.extent(row)))).clip(-1, canvas.width + 1)
        if right >= 0 and left <= canvas.width:
            canvas.painter.setPen(pg.mkPen(INK, style=Qt.PenStyle.DashLine))
            canvas.painter.setBrush(Qt.BrushStyle.NoBrush)
            canvas.painter.drawRect(QRectF(left - 1, 0, right - left + 2, canvas.height - 1))

    def _shade_captures(self, canvas: Canvas) -> None:
        """Tint the pixels that lie in a capture. The work goes with the pixels, however many events there are."""
        experiment, painter = self.state.experiment, canvas.painter
        if not len(experiment.events):
            return
        edges = np.linspace(canvas.left, canvas.right, int(canvas.width) + 1)
        edges = np.ceil(edges * experiment.rate_hz).astype(np.int64)
        rows = experiment.events.row_at(np.maximum(edges[1:] - 1, edges[:-1]))
        inside = (rows >= 0) & (experiment.stops(rows) > edges[:-1]) & (edges[:-1] < self.state.signal.end)
        codes = np.where(inside, self.state.class_codes[rows], -1)
        lefts = np.r_[0, np.flatnonzero(np.diff(codes)) + 1]
        runs, codes = np.column_stack([lefts, np.diff(lefts, append=len(codes))]), codes[lefts]
        for code in np.unique(codes[codes >= 0]).tolist():
            name, colour = experiment.classes.names[code], experiment.classes.colours[code]
            own = runs[codes == code]
            painter.setPen(Qt.PenStyle.NoPen)
            for tint, height in ((translucent(colour, 42), int(canvas.height)), (QColor(colour), _RIBBON_PX)):
                painter.setBrush(tint)
                painter.drawRects(*(QRect(left, 0, width, height) for left, width in own.tolist()))
            for left in own[own[:, 1] > canvas.text_width(name) + 12, 0].tolist() if name else ():
                canvas.text(left + 6, _RIBBON_PX + 13, name)

    def clipped_steps(self) -> tuple[np.ndarray, np.ndarray]:
        """Which steps of the outline touch the lower and the upper rail."""
        rails = self.state.experiment.rails
        if not len(rails):
            return np.zeros(len(self.outline.low), bool), np.zeros(len(self.outline.low), bool)
        rows = rails.row_at(self.outline.edges[:-1]).clip(0)
        return self.outline.low <= rails["low"][rows], self.outline.high >= rails["high"][rows]

    def _mark_clipping(self, canvas: Canvas) -> None:
        x_px = canvas.x(self._seconds(self.outline.edges[:-1]))
        for clipped, y_px in zip(self.clipped_steps(), (canvas.height - 3, 0), strict=True):
            for x in np.unique(x_px[clipped] // 2 * 2).tolist():
                canvas.painter.fillRect(QRectF(x - 1, y_px, 4, 3), QColor(DANGER))

    def _marks(self, canvas: Canvas, samples: np.ndarray) -> Iterator[tuple[float, int]]:
        """The place and row of those in view, thinned to one for each few pixels."""
        slot = max(self.state.span_s * self.state.experiment.rate_hz * _MARK_PX / canvas.width, 1)
        start, stop = self.state.span
        edges = np.minimum(np.arange(start // slot, stop // slot + 2) * slot, stop).astype(np.int64)
        rows = samples.searchsorted(edges)
        rows = rows[:-1][np.diff(rows) > 0]
        return zip(canvas.x(self._seconds(samples[rows])).tolist(), rows.tolist(), strict=True)

    def _mark_pulses(self, canvas: Canvas) -> None:
        experiment = self.state.experiment
        pulses, events = experiment.pulses["sample"], experiment.events
        canvas.painter.setPen(QColor(INK))
        for x, row in self._marks(canvas, pulses):
            event = events.row_at(pulses[row])
            ended_it = event >= 0 and self._seconds(pulses[row] - events["stop"][event]) < _RETRIES_S
            canvas.painter.setBrush(
                QColor(PAPER if ended_it and experiment.outcome(event).action == "release" else INK)
            )
            canvas.painter.drawPolygon(_TRIANGLE.translated(round(x), _RIBBON_PX + 2))

    def _mark_gaps_and_notes(self, canvas: Canvas, *, with_words: bool) -> None:
        gaps, notes = self.state.experiment.gaps, self.state.experiment.notes
        marks = self._marks(canvas, notes["sample"])
        flags = [(x, notes["text"][row], DANGER if notes["alarm"][row] else ACCENT) for x, row in marks]
        for x, row in self._marks(canvas, gaps["sample"]):
            lost_s = self._seconds(gaps["lost"][row])
            flags.append((x, f"gap: {duration(lost_s)} lost", DANGER) if lost_s else (x, "", MUTED))
        room_until = canvas.width
        for x, text, colour in sorted(flags, reverse=True):
            canvas.painter.setPen(pg.mkPen(colour, style=Qt.PenStyle.DashLine))
            canvas.painter.drawLine(QLineF(x, 0, x, canvas.height))
            if with_words and text and room_until - x > 40:
                text = canvas.shortened(text, min(room_until - x - 8, 400))
                canvas.text(x + 4, canvas.height - 4, text, colour)
            room_until = x if text else room_until


def _between_cursors(signal: Signal, first_s: float, second_s: float) -> str:
    places = np.clip(np.round(np.array([first_s, second_s]) * signal.rate_hz), 0, max(signal.end - 1, 0)).astype(int)
    first_pa, second_pa = (float(signal.read(place, place + 1)[0]) for place in places.tolist())
    apart_s = abs(places[1] - places[0]) / signal.rate_hz
    parts = [f"1: {quantity(first_pa, 'pA', ',.1f')}", f"2: {quantity(second_pa, 'pA', ',.1f')}"]
    parts += [f"ΔI {quantity(second_pa - first_pa, 'pA', ',.1f')}", f"Δt {duration(apart_s)}"]
    if len(pa := sampled(signal, int(places.min()), int(places.max()) + 1)):
        mean, spread = quantity(pa.mean(dtype=float), "pA", ",.1f"), quantity(pa.std(dtype=float), "pA", ",.2f")
        parts.append(f"between them: mean {mean}, s.d. {spread}")
    return "     ".join(parts)


def _fit(box: pg.ViewBox, low: float, high: float) -> None:
    """Show this range, but leave one alone that is near enough, so that the axis does not tremble."""
    shown_low, shown_high = box.viewRange()[1]
    if max(abs(shown_low - low), abs(shown_high - high)) > 0.04 * (high - low):
        box.setYRange(float(low), float(high), padding=0)
