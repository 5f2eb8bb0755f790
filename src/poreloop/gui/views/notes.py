"""The notes and alarms of a run, as a list that leads to each."""

from collections.abc import Callable

from PyQt5.QtCore import Qt
from PyQt5.QtGui import QColor
from PyQt5.QtWidgets import QListWidget, QListWidgetItem

from poreloop.gui.data.state import ViewState
from poreloop.gui.theme import DANGER, tip
from poreloop.gui.wording import clock

_MOST_LISTED = 1000


class NotesList(QListWidget):
    title = "Notes"
    hint = "Notes, alarms and changes of program, the newest first. Click one to go there"

    def __init__(self, state: ViewState, show_message: Callable[[str], None]) -> None:
        super().__init__()
        self._state, self._show_message = state, show_message
        self._listed: list[tuple[int, str, bool]] = []
        self._stamp: object = None
        self.setWordWrap(True)
        self.setFrameShape(QListWidget.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.itemClicked.connect(self._jump)

    def refresh(self) -> None:
        if not self.isVisible() or self._stamp == self._state.stamp:
            return
        self._stamp, experiment = self._state.stamp, self._state.experiment
        columns = (experiment.notes[name][-_MOST_LISTED:].tolist() for name in ("sample", "text", "alarm"))
        if (listed := list(zip(*columns, strict=True))) == self._listed:
            return
        if listed[: len(self._listed)] != self._listed:
            self.clear()
        self._listed = listed
        for sample, text, alarm in listed[self.count() :]:
            item = QListWidgetItem(f"{clock(sample / experiment.rate_hz)}  {'Alarm: ' if alarm else ''}{text[:400]}")
            item.setData(Qt.ItemDataRole.UserRole, sample)
            item.setToolTip(tip(text))
            if alarm:
                item.setForeground(QColor(DANGER))
            self.insertItem(0, item)

    def _jump(self, item: QListWidgetItem) -> None:
        if not self._state.jump_to(item.data(Qt.ItemDataRole.UserRole)):
            self._show_message("The window no longer has the signal of that time. Open the recording to see it.")
