"""Using windows as a person does, with patience enough for a busy machine."""

import os

from PyQt5.QtCore import QEvent, QPoint, QPointF, Qt
from PyQt5.QtGui import QMouseEvent, QWheelEvent
from PyQt5.QtTest import QTest
from PyQt5.QtWidgets import QAction, QApplication, QFileDialog, QLineEdit, QStackedWidget, QTabWidget

from poreloop.gui.theme import apply_theme

PATIENCE_MS = 1000 * int(os.environ.get("PORELOOP_TEST_PATIENCE_S", 120))


class User:
    def __init__(self, qtbot):
        self.qtbot = qtbot
        self.windows = []
        if not QApplication.instance().styleSheet():
            apply_theme(QApplication.instance())

    def open(self, window):
        self.windows.append(window)
        window.resize(1350, 690)
        window.show()
        return window

    def leave(self):
        for window in self.windows:
            if window.isVisible():
                self.photograph(window, "last")
            window.labelling = None  # so that it asks no question
            window.close()
            window.deleteLater()

    def until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_MS)

    def settle(self, window):
        """Wait until every plot on show is up to date."""
        self.until(lambda: not any(panel.is_due(float("inf")) or panel.worker.busy for panel in window.panels))

    def reveal(self, widget):
        """Bring forward the tabs that it lies on."""
        part = widget
        while (parent := part.parentWidget()) is not None:
            if isinstance(parent, QStackedWidget) and isinstance(parent.parentWidget(), QTabWidget):
                parent.parentWidget().setCurrentWidget(part)
            part = parent
        return widget

    def photograph(self, window, name):
        """With PORELOOP_SCREENS set to a folder, keep a picture of the window there."""
        if folder := os.environ.get("PORELOOP_SCREENS"):
            self.qtbot.wait(300)
            window.grab().save(f"{folder}/{name}.png")

    def click(self, button):
        self.reveal(button)
        self.until(lambda: button.isEnabled() and button.isVisible())
        QTest.mouseClick(button, Qt.LeftButton, pos=QPoint(8, button.height() // 2))

    def type(self, field, text):
        self.until(self.reveal(field).isEnabled)
        field.clear()
        QTest.keyClicks(field, text)

    def enter(self, field, text):
        self.type(field, text)
        QTest.keyClick(field, Qt.Key_Return)

    def press(self, window, key, modifier=Qt.NoModifier, *, once=lambda: True):
        window.activateWindow()
        self.until(lambda: window.isActiveWindow() and once())
        QTest.keyClick(window.focusWidget() or window, key, modifier)

    def choose(self, window, text, nth=0):
        """Pick an item from the menus."""
        [action for action in window.findChildren(QAction) if action.text().replace("&", "") == text][nth].trigger()

    def answer_file_dialog(self, window, path):
        (dialog,) = (dialog for dialog in window.findChildren(QFileDialog) if dialog.isVisible())
        assert not dialog.isModal()
        dialog.setOption(QFileDialog.DontConfirmOverwrite)
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()

    def click_at(self, panel, x, y):
        """Click a point of a plot, given in its own units."""
        QTest.mouseClick(panel.viewport(), Qt.LeftButton, pos=_pixel(panel, x, y))

    def drag(self, panel, points, modifier=Qt.NoModifier):
        first, *rest = (_pixel(panel, x, y) for x, y in points)
        _mouse(panel, QEvent.MouseButtonPress, first, Qt.LeftButton, Qt.LeftButton, modifier)
        for point in rest:
            QTest.qSleep(15)  # pyqtgraph passes over moves that come faster than 100 a second
            _mouse(panel, QEvent.MouseMove, point, Qt.NoButton, Qt.LeftButton, modifier)
        _mouse(panel, QEvent.MouseButtonRelease, rest[-1], Qt.LeftButton, Qt.NoButton, modifier)

    def scroll(self, panel, x, y, notches):
        point = _pixel(panel, x, y)
        places = QPointF(point), QPointF(panel.viewport().mapToGlobal(point))
        turn = QPoint(), QPoint(0, 120 * notches), Qt.NoButton, Qt.NoModifier, Qt.NoScrollPhase, False
        QApplication.sendEvent(panel.viewport(), QWheelEvent(*places, *turn))


def _pixel(panel, x, y):
    return panel.mapFromScene(panel.box.mapViewToScene(QPointF(x, y)))


def _mouse(panel, kind, point, button, held, modifier):
    places = QPointF(point), QPointF(panel.viewport().mapToGlobal(point))
    QApplication.sendEvent(panel.viewport(), QMouseEvent(kind, *places, button, held, modifier))
