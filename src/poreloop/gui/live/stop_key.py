"""F12, whatever else is open."""

from collections.abc import Callable

from PyQt5.QtCore import QEvent, QObject, Qt
from PyQt5.QtGui import QKeyEvent

_KEY_EVENTS = (QEvent.Type.KeyPress, QEvent.Type.ShortcutOverride)


class StopKey(QObject):
    """A filter for the whole application. A shortcut would be dead while a menu, a list or a dialog has the keys."""

    def __init__(self, parent: QObject, pressed: Callable[[], None]) -> None:
        super().__init__(parent)
        self._pressed = pressed

    def eventFilter(self, _: QObject | None, event: QEvent | None) -> bool:
        if not isinstance(event, QKeyEvent) or event.key() != Qt.Key.Key_F12 or event.type() not in _KEY_EVENTS:
            return False
        if event.type() == QEvent.Type.KeyPress and not event.isAutoRepeat():
            self._pressed()
        event.accept()
        return True
