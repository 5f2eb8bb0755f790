"""The window that live and file modes share: the plots, their layout, the menus and the frame clock."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from PyQt5.QtCore import QSettings, QSize, Qt, QTimer
from PyQt5.QtGui import QCloseEvent, QKeySequence
from PyQt5.QtWidgets import (
    QAction,
    QComboBox,
    QFileDialog,
    QFrame,
    QHBoxLayout,
    QMainWindow,
    QMenu,
    QMessageBox,
    QSplitter,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from poreloop.errors import PoreloopError
from poreloop.files import check_output
from poreloop.gui.data.state import ViewState
from poreloop.gui.forms import file_dialog
from poreloop.gui.job import Job
from poreloop.gui.strip import Strip
from poreloop.gui.theme import DANGER, button, label, row, tip
from poreloop.gui.views.capture import CaptureView
from poreloop.gui.views.charts import CountsView, DwellView, HistogramView, LatencyView, SpectrumView, TrendsView
from poreloop.gui.views.confusion import ConfusionView
from poreloop.gui.views.notes import NotesList
from poreloop.gui.views.panel import Panel
from poreloop.gui.views.results import MeasurementView, ResultsView
from poreloop.gui.views.scatter import ScatterView
from poreloop.gui.views.trace import SCALES, TraceView
from poreloop.gui.wording import duration, frequency
from poreloop.home import home

FRAME_MS = 30
_MESSAGE_S = 60.0
_SIDE_WIDTH = 272
_CUTOFFS_HZ = [step * 10**power for power in range(6, 0, -1) for step in (5, 2, 1)]
_SIZE = QSize(1600, 950)
_FRAME = QSize(16, 40)  # left for the window's border and title bar
_MOUSE = {
    "Wheel": "Zoom; over an axis, that axis alone",
    "Drag": "Pan",
    "Drag a cursor": "Move it",
    "Click a capture or a point": "Show that event",
    "Double-click the scatter plot": "Show all points",
}


class Window(QMainWindow):
    """A subclass brings the state up to date in `advance`, and fills `side`, `tools` and the menus."""

    def __init__(self, state: ViewState, strip: Strip, *, mode: str) -> None:
        super().__init__()
        self.state = state
        self.strip = strip
        self.inputs: list[Path] = []  # that no output may replace
        self.folder = Path.cwd()  # where dialogs begin
        self.keys = dict(_MOUSE)
        self.trace = TraceView(state)
        self.capture = CaptureView(state)
        self.scatter = ScatterView(state, selectable=mode == "file")
        self.histogram, self.spectrum = HistogramView(state), SpectrumView(state)
        self.counts, self.trends, self.latency = CountsView(state), TrendsView(state), LatencyView(state)
        self.dwell, self.results = DwellView(state), ResultsView(state)
        self.measurement, self.confusion = MeasurementView(state), ConfusionView(state)
        self.notes = NotesList(state, self.show_message)
        groups: list[list[Panel | NotesList]] = [
            [self.capture, self.measurement, self.confusion],
            [self.scatter, self.dwell, self.histogram, self.spectrum],
            [self.counts, self.results, self.trends, self.latency, self.notes],
        ]
        self.panels = [self.trace, *(panel for group in groups for panel in group if isinstance(panel, Panel))]
        self._tabs = [_tabbed(group) for group in groups]
        self.filter = QComboBox()
        self.cursors = button("Cursors", "Two lines to drag along the trace, with the differences between them (C)")
        self._filter_rate_hz = self._message_until_s = 0.0
        self._current: int | None = None
        self.side, self.tools = QVBoxLayout(), QHBoxLayout()
        self.message = label(wrap=True)
        self.pointer = label(style="small")
        self._span, self._scale = label(), QComboBox()
        self._rows, self._columns = QSplitter(Qt.Orientation.Vertical), QSplitter(Qt.Orientation.Horizontal)
        self._lay_out()
        self.file_menu, self.view_menu = self.add_menu("&File"), self.add_menu("&View")
        self._fill_menus()
        self._settings = QSettings(str(home() / "monitor.ini"), QSettings.Format.IniFormat)
        self._settings.beginGroup(mode)
        self._restore_layout()
        self.frames = QTimer(self)
        self.frames.setTimerType(Qt.TimerType.PreciseTimer)
        self.frames.timeout.connect(self.frame)
        self.frames.start(FRAME_MS)

    def advance(self) -> None:
        raise NotImplementedError

    def frame(self) -> None:
        """Draw the trace and at most one other plot, so that no frame takes much longer than the rest."""
        self.advance()
        now_s = time.monotonic()
        if self.trace.is_due(now_s):
            self.trace.refresh(now_s)
            if not self.trace.underMouse():
                self.pointer.clear()
            self._span.setText(f"{duration(self.state.span_s)} in view")
            self._scale.setCurrentText(self.trace.scale)
            self.cursors.setChecked(bool(self.state.cursors_s))
            self._offer_filters()
        self.notes.refresh()
        if self.state.current != self._current:
            self._current = self.state.current
            if self._current is not None:
                self.bring_forward(self.capture)
        if self.message.text() and now_s > self._message_until_s:
            self.show_message("")
        if due := [panel for panel in self.panels[1:] if panel.is_due(now_s)]:
            min(due, key=lambda panel: panel.drawn_s).refresh(now_s)

    def bring_forward(self, panel: QWidget) -> None:
        for tabs in self._tabs:
            if tabs.indexOf(panel) >= 0:
                tabs.setCurrentWidget(panel)

    def show_message(self, text: str, *, ok: bool = True) -> None:
        self.message.setText(text.replace("\n", " ")[:400])
        self.message.setToolTip(tip(text))
        self._message_until_s = time.monotonic() + _MESSAGE_S
        self.message.setStyleSheet("" if ok else f"color: {DANGER}; font-weight: bold")

    def add_menu(self, title: str) -> QMenu:
        bar = self.menuBar()
        assert bar
        menu = QMenu(title, self)
        bar.addMenu(menu)
        return menu

    def add_action(self, menu: QMenu, text: str, act: Callable[[], Any], *keys: str) -> QAction:
        action = QAction(text, self)
        action.setShortcuts([QKeySequence(key) for key in keys])
        action.triggered.connect(lambda: act())
        menu.addAction(action)
        if keys:
            self.keys[keys[0]] = text.replace("&", "").rstrip("…")
        return action

    def choose_file(self, title: str, kinds: Iterable[str], use: Callable[[Path], None], save_as: Path | None) -> None:
        """Ask for a file, to write if `save_as` suggests one."""
        dialog = file_dialog(self, title, kinds, self.folder)
        if save_as:
            dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
            dialog.setDefaultSuffix(save_as.suffix)
            dialog.setDirectory(str(save_as.parent))
            dialog.selectFile(save_as.name)
            dialog.setFileMode(QFileDialog.FileMode.AnyFile)
        dialog.fileSelected.connect(lambda name: self.attempt(partial(use, Path(name))))
        dialog.show()

    def show_beside(self, box: QMessageBox) -> None:
        """Show a dialog that leaves the window's buttons within reach."""
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.setModal(False)
        box.show()

    def attempt(self, act: Callable[[], None]) -> None:
        try:
            act()
        except (PoreloopError, OSError) as error:
            self.show_message(str(error), ok=False)

    def export(self, panel: Panel, path: Path) -> None:
        check_output(path, self.inputs)
        panel.export(path)
        self.show_message(f"Saved {path}")

    def closeEvent(self, event: QCloseEvent | None) -> None:
        self.frames.stop()
        for panel in self.panels:
            panel.close_workers()
        for job in self.findChildren(Job):
            job.stop()
        self._settings.setValue("geometry", self.saveGeometry())
        self._settings.setValue("rows", self._rows.saveState())
        self._settings.setValue("columns", self._columns.saveState())
        for place, tabs in enumerate(self._tabs):
            self._settings.setValue(f"tab{place}", tabs.tabText(tabs.currentIndex()))
        self._settings.sync()
        super().closeEvent(event)

    def _restore_layout(self) -> None:
        screen = self.screen()
        assert screen
        self.resize(_SIZE.boundedTo(screen.availableSize() - _FRAME))
        self._reset_layout()
        restorers = {
            "geometry": self.restoreGeometry,
            "rows": self._rows.restoreState,
            "columns": self._columns.restoreState,
        }
        for name, restore in restorers.items():
            if isinstance(saved := self._settings.value(name), type(self.saveGeometry())):
                restore(saved)
        chosen = [self._settings.value(f"tab{place}") for place in range(len(self._tabs))]
        for panel in self.panels:
            if panel.title in chosen:
                self.bring_forward(panel)

    def _reset_layout(self) -> None:
        self._rows.setSizes([5600, 4400])
        self._columns.setSizes([1000, 1000, 1000])

    def _lay_out(self) -> None:
        self.pointer.setMinimumWidth(1)
        self.trace.scene().sigMouseMoved.connect(lambda point: self.pointer.setText(self.trace.reading_at(point)))
        self._scale.addItems(SCALES)
        self._scale.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._scale.textActivated.connect(partial(setattr, self.trace, "scale"))
        bar = QHBoxLayout()
        bar.setContentsMargins(6, 4, 6, 0)
        bar.setSpacing(6)
        bar.addLayout(self.tools)
        for text, factor in (("−", 2.0), ("+", 0.5)):
            zoom = button(text, "Zoom out" if factor > 1 else "Zoom in")
            zoom.setFixedWidth(28)
            zoom.clicked.connect(lambda _, factor=factor: self._zoom(factor))
            bar.addWidget(zoom)
        self._span.setMinimumWidth(96)
        self.cursors.setCheckable(True)
        self.cursors.clicked.connect(self.state.toggle_cursors)
        self.filter.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.filter.setToolTip("A low-pass filter for the display. It changes neither the recording nor the detection")
        self.filter.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.filter.currentIndexChanged.connect(lambda: setattr(self.state, "cutoff_hz", self.filter.currentData()))
        for widget in (self._span, self.filter, self.cursors):
            bar.addWidget(widget)
        bar.addWidget(self.pointer, 1)
        key = label(style="small")
        key.setTextFormat(Qt.TextFormat.RichText)
        key.setText(f"▼ ejected &nbsp; ▽ released &nbsp; <span style='color: {DANGER}'>■</span> clipped &nbsp;")
        bar.addWidget(key)
        bar.addWidget(self._scale)
        upper = QFrame()
        upper.setObjectName("card")
        stack = QVBoxLayout(upper)
        stack.setContentsMargins(1, 1, 1, 1)
        stack.setSpacing(0)
        stack.addLayout(bar)
        stack.addWidget(self.trace)
        for tabs in self._tabs:
            self._columns.addWidget(tabs)
        self._rows.addWidget(upper)
        self._rows.addWidget(self._columns)
        side = QWidget()
        side.setFixedWidth(_SIDE_WIDTH)
        side.setLayout(self.side)
        self.side.setContentsMargins(2, 0, 0, 0)
        middle = QHBoxLayout()
        middle.addLayout(plots := QVBoxLayout(), 1)
        plots.addWidget(self.strip.banner)
        plots.addWidget(self._rows, 1)
        middle.addWidget(side)
        self.message.setMinimumWidth(1)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setCentralWidget(whole := QWidget())
        column = QVBoxLayout(whole)
        column.setContentsMargins(6, 2, 6, 3)
        column.setSpacing(4)
        column.addWidget(self.strip)
        column.addLayout(middle, 1)
        column.addLayout(foot := row(self.message, self.strip.footer))
        foot.setStretch(0, 1)
        self.trace.setFocus()

    def _fill_menus(self) -> None:
        for kind in ("png", "svg"):
            self.file_menu.addMenu(menu := QMenu(f"Export a plot as {kind.upper()}", self))
            for panel in self.panels:
                self.add_action(menu, f"{panel.title}…", partial(self._ask_export, panel, kind))
        self.add_action(self.file_menu, "&Close", self.close, "Ctrl+Q")
        state = self.state
        for text, act, *keys in (
            ("Zoom in", partial(self._zoom, 0.5), "+", "=", "Up"),
            ("Zoom out", partial(self._zoom, 2.0), "-", "Down"),
            ("Earlier", lambda: state.pan(-0.8 * state.span_s), "PgUp"),
            ("Later", lambda: state.pan(0.8 * state.span_s), "PgDown"),
            ("Previous event", partial(state.step, -1), "Left"),
            ("Cursors", state.toggle_cursors, "C"),
            ("Next event", partial(state.step, 1), "Right"),
        ):
            self.add_action(self.view_menu, text, act, *keys)
        self.add_action(self.view_menu, "Reset the layout", self._reset_layout)
        self.add_action(self.view_menu, "List the keys", self._list_keys, "F1")

    def _offer_filters(self) -> None:
        if (rate_hz := self.state.signal.rate_hz) != self._filter_rate_hz:
            self._filter_rate_hz = rate_hz
            self.filter.clear()
            self.filter.addItem("No filter", None)
            for hz in (hz for hz in _CUTOFFS_HZ if rate_hz / 25_000 <= hz <= rate_hz / 8):
                self.filter.addItem(f"Filter {frequency(hz)}", hz)

    def _zoom(self, factor: float) -> None:
        self.state.zoom_to(self.state.span_s * factor)

    def _ask_export(self, panel: Panel, kind: str) -> None:
        self.bring_forward(panel)
        name = self.folder / f"{panel.title.lower().replace(' ', '-')}.{kind}"
        self.choose_file(f"Export: {panel.title}", [f"{kind.upper()} (*.{kind})"], partial(self.export, panel), name)

    def _list_keys(self) -> None:
        rows = "".join(f"<tr><td><b>{key}</b> &nbsp;</td><td>{what}</td></tr>" for key, what in self.keys.items())
        self.show_beside(QMessageBox(QMessageBox.Icon.NoIcon, "Keys and mouse", f"<table>{rows}</table>", parent=self))


def _tabbed(panels: Iterable[Panel | NotesList]) -> QTabWidget:
    tabs = QTabWidget()
    tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    for panel in panels:
        tabs.setTabToolTip(tabs.addTab(panel, panel.title), panel.hint)
    return tabs
