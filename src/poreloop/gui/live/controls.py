"""Steering a run. A click only asks: what a control shows comes from the daemon's status."""

import math
from collections.abc import Callable
from functools import partial

from PyQt5.QtCore import Qt
from PyQt5.QtGui import QKeySequence
from PyQt5.QtWidgets import QCheckBox, QHBoxLayout, QLineEdit, QPushButton, QScrollArea, QShortcut, QVBoxLayout, QWidget

from poreloop.gui.live.connection import Connection
from poreloop.gui.theme import DANGER, MUTED, button, label, swatch
from poreloop.wire import messages
from poreloop.wire.messages import Command, Reply

_CLASSES_ON_SHOW = 6  # more are scrolled to
KEYS = {
    "F12": "0 V",
    "F8": "Eject",
    "F5, F6": "Arm, disarm",
    "F2": "Type a bias",
    "F3": "Type a note",
    "Ctrl+1 … Ctrl+9": "Keep a class, or stop keeping it",
}


class _ConfirmedBox(QCheckBox):
    def nextCheckState(self) -> None:
        """A click does not tick it."""


class _ConfirmedButton(QPushButton):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.setCheckable(True)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)

    def nextCheckState(self) -> None:
        """A click does not latch it."""


class Controls(QWidget):
    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection
        self._keep_asked: list[str] | None = None
        self._colours = connection.state.experiment.classes
        self._last_asked: Command | None = None
        self.zero = button("0 V", "Put out 0 V at once, and stop ejecting until a bias is set (F12)")
        self.zero.setObjectName("zero")
        self.eject = button("Eject now (F8)")
        self.arm, self.disarm = _ConfirmedButton("Arm (F5)"), _ConfirmedButton("Disarm (F6)")
        self.bias, self.set_bias = QLineEdit(), button("Set")
        self.note = QLineEdit()
        self.note.setPlaceholderText("Type, then Enter (F3)")
        self.keep: dict[str, QCheckBox] = {}
        self.answer = label(wrap=True)
        self._keep_column = QVBoxLayout()
        self._keep_heading = label("Keep", "heading")
        self._while_live = QWidget()
        self._lay_out()
        self._connect()
        self._list_classes([])

    def _lay_out(self) -> None:
        boxes = QWidget()
        boxes.setLayout(self._keep_column)
        self._keep_column.setContentsMargins(0, 0, 0, 0)
        self._keep_column.setSpacing(2)
        self._keep_column.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._scroll = QScrollArea()
        self._scroll.setWidget(boxes)
        self._scroll.setWidgetResizable(True)
        self._scroll.setFrameShape(QScrollArea.Shape.NoFrame)
        self._scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._scroll.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.set_bias.setFixedWidth(48)
        rest = QVBoxLayout(self._while_live)
        rest.setContentsMargins(0, 4, 0, 0)
        rest.setSpacing(4)
        rest.setSizeConstraint(QVBoxLayout.SizeConstraint.SetMinimumSize)
        rest.addWidget(self.eject)
        rest.addLayout(_row(self.arm, self.disarm))
        rest.addWidget(label("Bias, mV", "heading"))
        rest.addLayout(_row(self.bias, self.set_bias))
        for widget in (self._keep_heading, self._scroll, label("Note in the journal", "heading"), self.note):
            rest.addWidget(widget)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        for widget in (self.zero, self._while_live, self.answer):
            column.addWidget(widget)

    def _connect(self) -> None:
        for key, control, command, words in (
            ("F12", self.zero, messages.Zero(), "0 V"),
            ("F8", self.eject, messages.Eject(), "Eject"),
            ("F5", self.arm, messages.Arm(), "Arm"),
            ("F6", self.disarm, messages.Disarm(), "Disarm"),
        ):
            control.clicked.connect(lambda _, command=command, words=words: self.ask(command, words))
            self._bind(key, control.click)
        for key, field in (("F2", self.bias), ("F3", self.note)):
            field.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
            self._bind(key, field.setFocus)
        for place in range(9):
            self._bind(f"Ctrl+{place + 1}", partial(self._click_class, place))
        self.bias.returnPressed.connect(self._ask_bias)
        self.set_bias.clicked.connect(self._ask_bias)
        self.note.returnPressed.connect(self._ask_note)

    def _bind(self, key: str, action: Callable[[], None]) -> None:
        shortcut = QShortcut(QKeySequence(key), self)
        shortcut.setAutoRepeat(False)
        shortcut.activated.connect(action)

    def ask(self, command: Command, words: str, then: Callable[[Reply], None] | None = None) -> None:
        def answered(reply: Reply) -> None:
            # Whatever else fails or succeeds later, the answer to 0 V stays until the user asks something new.
            if self._last_asked is command or not isinstance(self._last_asked, messages.Zero):
                self._show_answer(reply.message if reply.ok else f"{words}: {reply.message}", reply.ok)
            if then:
                then(reply)
            self.refresh()

        self._last_asked = command
        self._show_answer(f"{words}: waiting for the daemon…", True)
        self._connection.send(command, answered)

    def refresh(self) -> None:
        status = self._connection.state.status
        self.zero.setEnabled(status is not None and status.running)  # worth trying even when the data is stale
        self._while_live.setEnabled(self._connection.live)
        classes = status.classes if status else []
        if list(self.keep) != classes or self._colours is not self._connection.state.experiment.classes:
            self._list_classes(classes)
        if status:
            self.arm.setChecked(status.armed)
            self.disarm.setChecked(not status.armed)
            self.bias.setPlaceholderText(f"up to ±{status.cap_mv:g} (F2)")
            for name, box in self.keep.items():
                box.setChecked(name in status.keep)

    def _list_classes(self, classes: list[str]) -> None:
        while item := self._keep_column.takeAt(0):
            if widget := item.widget():
                widget.hide()
                widget.deleteLater()
        known = self._colours = self._connection.state.experiment.classes
        self.keep = {name: _ConfirmedBox(name.replace("&", "&&")) for name in classes}
        for name, box in self.keep.items():
            box.setIcon(swatch(known.colours[known.code(name)]))
            box.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            box.clicked.connect(lambda _, name=name: self._ask_keep(name))
            self._keep_column.addWidget(box)
        on_show = list(self.keep.values())[:_CLASSES_ON_SHOW]
        self._scroll.setFixedHeight(sum(box.sizeHint().height() + self._keep_column.spacing() for box in on_show))
        for part in (self._keep_heading, self._scroll):
            part.setVisible(bool(classes))

    def _click_class(self, place: int) -> None:
        for box in list(self.keep.values())[place : place + 1]:
            box.click()

    def _ask_keep(self, name: str) -> None:
        status = self._connection.state.status
        assert status
        before = status.keep if self._keep_asked is None else self._keep_asked  # a second click builds on the first
        asked = self._keep_asked = [other for other in self.keep if (other in before) != (other == name)]

        def settled(_: Reply) -> None:
            if self._keep_asked is asked:
                self._keep_asked = None

        self.ask(messages.Keep(asked), "Keep", settled)

    def _ask_bias(self) -> None:
        # Not a spin box: one with a cap of 300 turns a typed 1500 into 150, and that would go to the membrane.
        typed = self.bias.text()
        try:
            mv = float(typed.lower().replace("−", "-").strip().removesuffix("mv"))
        except ValueError:
            mv = math.nan
        if not math.isfinite(mv):
            return self._show_answer(f"{typed!r} is not a bias: type millivolts, such as 120 or -80.5.", False)
        self.ask(messages.Bias(mv), "Bias", partial(_clear_if_taken, self.bias, typed))

    def _ask_note(self) -> None:
        if (typed := self.note.text()).strip():
            self.ask(messages.AddNote(typed.strip()), "Note", partial(_clear_if_taken, self.note, typed))

    def _show_answer(self, text: str, ok: bool) -> None:
        self.answer.setText(text[:300])
        self.answer.setStyleSheet(f"color: {MUTED}" if ok else f"color: {DANGER}; font-weight: bold")


def _clear_if_taken(field: QLineEdit, typed: str, reply: Reply) -> None:
    if reply.ok and field.text() == typed:
        field.clear()
        field.clearFocus()


def _row(*widgets: QWidget) -> QHBoxLayout:
    row = QHBoxLayout()
    row.setSpacing(4)
    for widget in widgets:
        row.addWidget(widget)
    return row
