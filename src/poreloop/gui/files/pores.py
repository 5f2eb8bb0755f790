"""An overview of a file with several pores. A click opens one of them."""

import math
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from PyQt5.QtCore import QLineF, QRectF, QSize, Qt, QTimer
from PyQt5.QtGui import QCloseEvent, QColor, QIcon, QPainter, QPixmap
from PyQt5.QtWidgets import QListWidget, QListWidgetItem, QMainWindow, QWidget

from poreloop.engine.detector_settings import DetectorSettings
from poreloop.errors import PoreloopError
from poreloop.gui.files.window import FileWindow
from poreloop.gui.theme import DESK, INK, MUTED, RULE, column, label, tip
from poreloop.gui.wording import counted, duration, quantity
from poreloop.gui.worker import Worker
from poreloop.recordings.formats import RecordedPore
from poreloop.recordings.recording import Recording

_PICTURES = {4: QSize(1240, 104), 16: QSize(610, 100), math.inf: QSize(240, 70)}  # for up to so many pores
_PIECE = 2048  # samples that are read for each column of a picture


class _Sketch(NamedTuple):
    low: np.ndarray
    high: np.ndarray


def with_settings(recording: Recording, detection: dict[str, Any]) -> tuple[Recording, DetectorSettings | None]:
    """With no option for detection, there are no settings, so that a run shows the events of its journal."""
    if not detection:
        return recording, None
    from poreloop.analysis.events import prepared

    return prepared(recording, **detection)


def _sketch(pore: RecordedPore, columns: int) -> _Sketch:
    recording = pore.open()
    edges = np.linspace(0, recording.samples, columns + 1).astype(int).tolist()
    pieces = [recording.read(at, min(max(end, at + 1), at + _PIECE)) for at, end in pairwise(edges)]
    return _Sketch(np.array([pa.min() for pa in pieces]), np.array([pa.max() for pa in pieces]))


def _figures(pore: RecordedPore, detection: dict[str, Any]) -> tuple[int, str]:
    from poreloop.analysis.events import find_events, prepared

    recording, settings = prepared(pore.open(), **detection)
    if not len(rows := find_events(recording, settings)):
        return 0, "no events"
    open_pa, dwell_s = np.median(rows["open_pa"]), np.median(rows["stop"] - rows["start"]) / recording.rate_hz
    return len(rows), f"{counted(len(rows), 'event')}, {duration(dwell_s)}; open {quantity(open_pa, 'pA', ',.0f')}"


def _picture(size: QSize, sketch: _Sketch | None = None) -> QIcon:
    picture = QPixmap(size)
    picture.fill(QColor(DESK))
    if sketch is not None:
        bottom, top = min(np.quantile(sketch.low, 0.02), 0.0), max(np.quantile(sketch.high, 0.98), 0.0)
        scale = (size.height() - 8) / ((top - bottom) or 1.0)
        low_px, high_px = ((4 + (top - pa) * scale).clip(-1, size.height()).tolist() for pa in sketch)
        with QPainter(picture) as painter:
            painter.fillRect(QRectF(0, 4 + top * scale, size.width(), 1), QColor(RULE))
            painter.setPen(QColor(INK))
            painter.drawLines(
                *(QLineF(x, low, x, high - 0.5) for x, (low, high) in enumerate(zip(low_px, high_px, strict=True)))
            )
            words = f"{quantity(bottom, '', ',.0f')} to {quantity(top, 'pA', ',.0f')}"
            area = QRectF(painter.fontMetrics().boundingRect(words)).translated(3, size.height() - 4)
            painter.fillRect(area, QColor(DESK))
            painter.setPen(QColor(MUTED))
            painter.drawText(3, size.height() - 4, words)
    return QIcon(picture)


class PoresWindow(QMainWindow):
    def __init__(self, pores: list[RecordedPore], detection: dict[str, Any], arguments: list[str]) -> None:
        super().__init__()
        self.opened: dict[int, FileWindow] = {}
        self.events: dict[int, int] = {}  # of each pore that has been searched
        self._pores, self._detection, self._arguments = pores, detection, arguments
        self._closed = False
        self._scanner, self._opener = Worker(), Worker()
        self.message = label()
        size = next(size for most, size in _PICTURES.items() if len(pores) <= most)
        self.tiles = QListWidget()
        self.tiles.setViewMode(QListWidget.ViewMode.IconMode)
        self.tiles.setMovement(QListWidget.Movement.Static)
        self.tiles.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.tiles.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self.tiles.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.tiles.setIconSize(size)
        self.tiles.setGridSize(size + QSize(20, 48))
        self.tiles.itemClicked.connect(lambda item: self._open(self.tiles.row(item)))
        items = [QListWidgetItem(_picture(size), f"{pore.channel}\n…", self.tiles) for pore in pores]
        for pore, item in zip(pores, items, strict=True):
            self._scan(
                partial(_sketch, pore, size.width()),
                lambda sketch, item=item: item.setIcon(_picture(size, sketch)),
                lambda _: None,
            )
        for place, pore in enumerate(pores):
            show = partial(self._show_figures, place)
            self._scan(partial(_figures, pore, detection), show, lambda why, show=show: show((0, why)))
        self.setCentralWidget(whole := QWidget())
        whole.setLayout(column(self.message, self.tiles, margin=6))
        self.setWindowTitle(f"{pores[0].path.name} – poreloop")
        self.resize(1340, 690)
        self._show_totals()
        self._timer = QTimer(self)
        for worker in (self._scanner, self._opener):
            self._timer.timeout.connect(worker.deliver)
        self._timer.start(50)

    def show_message(self, text: str, *, ok: bool = True) -> None:
        self.message.setText(text)

    def closeEvent(self, event: QCloseEvent | None) -> None:
        if event and not all([window.close() for window in self.opened.values()]):  # noqa: C419
            return event.ignore()
        self._closed = True
        self._timer.stop()
        for worker in (self._scanner, self._opener):
            worker.close()
        super().closeEvent(event)

    def _scan(self, job: Any, done: Any, failed: Any) -> None:
        def unless_closed() -> Any:
            if self._closed:
                raise PoreloopError("The window was closed.")
            return job()

        self._scanner.submit(unless_closed, done, failed)

    def _show_figures(self, place: int, figures: tuple[int, str]) -> None:
        self.events[place], words = figures
        if item := self.tiles.item(place):
            item.setText(f"{self._pores[place].channel}\n{words[:44]}")
            item.setToolTip(tip(words))
        self._show_totals()

    def _show_totals(self) -> None:
        done, busy = len(self.events), sum(map(bool, self.events.values()))
        searched = f"{done} searched so far, " if done < len(self._pores) else ""
        self.show_message(
            f"{len(self._pores)} pores: {searched}{busy} with events. Each shows the whole recording, "
            "the median dwell and the open current. Click one to open it."
        )

    def _open(self, place: int) -> None:
        def show(opened: tuple[Recording, DetectorSettings | None]) -> None:
            others = [one for one in self._arguments if not one.startswith("--channel=")]
            self.opened[place] = FileWindow(*opened, [*others, f"--channel={self._pores[place].channel}"])
            self.opened[place].show()

        if place in self.opened and self.opened[place].isVisible():
            self.opened[place].activateWindow()
        elif not self._opener.busy:
            self._opener.submit(
                lambda: with_settings(self._pores[place].open(), self._detection), show, self.show_message
            )
