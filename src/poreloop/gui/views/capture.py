"""One capture, large: the latest, or the one that the user picked."""

from functools import partial

import numpy as np
from PyQt5.QtCore import QRectF
from PyQt5.QtGui import QColor

from poreloop.gui.data.experiment import UNDER_WAY
from poreloop.gui.data.signal import Signal
from poreloop.gui.data.state import ViewState
from poreloop.gui.theme import INK, MUTED, translucent
from poreloop.gui.views.captions import call_of, measures_of, outcome_of
from poreloop.gui.views.current import draw_outline, pore_range
from poreloop.gui.views.panel import Axis, Canvas, Layer, Panel
from poreloop.gui.wording import counted
from poreloop.models.classifier import as_fraction, relative_noise
from poreloop.records import Samples

MOST_FITTED = 1 << 21  # samples; of a longer capture, levels are shown for this many
_HUM_LOOK_S = 2.0
_RECENT = 50  # rows searched for the latest capture that has something to show
_SIGNAL_COLOUR = "#aab2ba"
_NO_LEVELS = np.empty((0, 3))


def _fit(signal: Signal, start: int, stop: int, open_pa: float, noise_pa: float) -> np.ndarray:
    """Rows of start and stop in seconds from the capture's start, and pA."""
    from poreloop.analysis.levels.fit import fit_levels

    pa = signal.read(start, min(stop, start + MOST_FITTED, signal.end))
    if not np.isfinite(pa).all():  # its samples are no longer kept, or were never received
        return _NO_LEVELS
    fraction = as_fraction(_less_its_hum(signal, start, pa), open_pa)
    levels = fit_levels(fraction, signal.rate_hz, relative_noise(noise_pa, open_pa))
    return np.column_stack([levels["start_s"], levels["start_s"] + levels["dwell_s"], levels["residual"] * open_pa])


def _less_its_hum(signal: Signal, start: int, pa: Samples) -> Samples:
    """An event's record does not hold its hum, so the detector finds that again in the signal before it."""
    from poreloop.analysis.hum import without_hum
    from poreloop.engine.detector import Detector
    from poreloop.recordings.formats import array_recording

    before = signal.read(max(start - min(round(_HUM_LOOK_S * signal.rate_hz), MOST_FITTED), signal.first), start)
    before = before[np.flatnonzero(~np.isfinite(before)).max(initial=-1) + 1 :]
    recording = array_recording(np.concatenate([before, pa]), signal.rate_hz)
    detector = Detector(recording.source)
    rows = np.concatenate([detector.feed(recording.read()), detector.finish()])
    rows = rows[rows["stop"] > len(before)]
    return without_hum(recording, rows[0], pa, len(before)) if len(rows) else pa


class CaptureView(Panel):
    title = "Capture"
    hint = "The latest molecule, or the one that you clicked, and what was done with it"
    period_s = 0.4

    def __init__(self, state: ViewState) -> None:
        super().__init__(state, caption_lines=3)
        self.start: int | None = None
        self.levels = _NO_LEVELS
        self._stop = 0
        self._under_way = False
        self._colour = INK
        self._signal = state.signal
        self.plot = self.add_plot(Axis("left", "Current (pA)"), Axis("bottom", "Time from capture (ms)"))
        self.plot.hideButtons()
        self._layer = Layer(self.plot.vb, self._paint)

    def _row(self) -> int | None:
        state, events = self.state, self.state.experiment.events
        if state.current is not None:
            return state.current_row
        newest = int(events.row_at(state.signal.end - 1))
        for row in range(newest, max(newest - _RECENT, -1), -1):
            stop = events["stop"][row]
            if stop > events["sample"][row] or (stop == UNDER_WAY and row == len(events) - 1):
                return row if np.isfinite(events["open_pa"][row]) else None
        return None

    def stamp(self) -> object:
        experiment, row = self.state.experiment, self._row()
        if row is None:
            return experiment
        start, stop = experiment.extent(row)
        words = call_of(experiment, row), outcome_of(experiment, row)
        return experiment, start, min(stop, self.state.signal.end), words, self.state.colour_by

    def draw(self) -> None:
        experiment, row = self.state.experiment, self._row()
        self._layer.update()
        if row is None:
            self.start = None
            return self.caption.set_lines("No capture yet")
        start, stop = experiment.extent(row)
        stop = max(min(stop, self.state.signal.end), start + 1)
        open_pa, noise_pa = (float(experiment.events[column][row]) for column in ("open_pa", "noise_pa"))
        self.caption.set_lines(call_of(experiment, row), outcome_of(experiment, row), measures_of(experiment, row))
        if start != self.start:
            self.levels = _NO_LEVELS
        if (start, stop) != (self.start, self._stop):
            length_ms = 1000 * (stop - start) / experiment.rate_hz
            margin_ms = max(0.1 * length_ms, 20_000 / experiment.rate_hz)
            blocked_pa = float(np.nan_to_num(experiment.events["residual"][row] * open_pa))
            bounds = [*pore_range(open_pa, noise_pa), *pore_range(blocked_pa, noise_pa)]
            self.plot.setRange(xRange=(-margin_ms, length_ms + margin_ms), yRange=(min(bounds), max(bounds)), padding=0)
        self.start, self._stop, self._signal = start, stop, self.state.signal
        self._under_way = experiment.events["stop"][row] == UNDER_WAY
        code = self.state.class_codes[row]
        self._colour = experiment.classes.colours[code] if code else INK
        self.compute(partial(_fit, self._signal, start, stop, open_pa, noise_pa), self._show_levels)

    def _show_levels(self, levels: np.ndarray) -> None:
        self.levels = levels
        self._layer.update()

    def _paint(self, canvas: Canvas) -> None:
        if self.start is None:
            return
        signal, per_ms = self._signal, self._signal.rate_hz / 1000
        if self._stop <= signal.first:
            return canvas.text(8, canvas.height / 2, "Its signal is in the recording only.", MUTED)
        left, right = canvas.x(np.array([0, (self._stop - self.start) / per_ms])).clip(0, canvas.width)
        canvas.painter.fillRect(QRectF(left, 0, right - left, canvas.height), translucent(self._colour, 18))
        wanted = self.start + np.array([canvas.left, canvas.right]) * per_ms + [-1, 2]
        start, stop = wanted.clip(signal.first, self._stop if self._under_way else signal.end).astype(np.int64).tolist()
        outline = signal.outline(start, stop, int(canvas.width))
        colour = _SIGNAL_COLOUR if len(self.levels) else MUTED
        draw_outline(canvas, outline, (outline.edges[:-1] - self.start) / per_ms, colour)
        if len(self.levels):
            x_px, y_px = canvas.x(1000 * self.levels[:, :2].ravel()), canvas.y(self.levels[:, 2].repeat(2))
            canvas.line(x_px, y_px, QColor(self._colour).darker(135).name(), width=2)
            words = counted(len(self.levels), "segment")
            canvas.text((canvas.width - canvas.text_width(words)) / 2, 14, words, MUTED)
