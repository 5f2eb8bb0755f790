"""The controls that are always at hand. A click only asks: what a control shows comes from the run's status."""

import math
from collections.abc import Callable
from functools import partial

from PyQt5.QtCore import Qt
from PyQt5.QtGui import QKeySequence
from PyQt5.QtWidgets import QApplication, QLineEdit, QShortcut, QTabWidget, QWidget

from poreloop.gui.live.sender import Sender, confirmed_button
from poreloop.gui.live.stop_key import StopKey
from poreloop.gui.theme import button, column, label, row, tip
from poreloop.gui.wording import quantity
from poreloop.wire import messages
from poreloop.wire.messages import Command, Status

KEYS = {
    "F12": "Go to 0 V",
    "F8": "Eject",
    "F5, F6, F7": "Arm, disarm, dry run",
    "F2": "Type a bias",
    "F3": "Type a note",
    "Ctrl+1 … Ctrl+9": "Keep a class, or stop keeping it",
}


class Controls(QWidget):
    def __init__(self, sender: Sender) -> None:
        super().__init__()
        self._sender = sender
        self.answer = sender.answer
        self.zero_presses = 0
        self.zero = button("Go to 0 V (F12)", "Put out 0 V at once, and stay there until you press Resume")
        self.zero.setObjectName("zero")
        self.resume = button("Resume", "Leave 0 V and return to the bias, disarmed")
        self.eject = button("Eject now (F8)", "Play one ejection pulse")
        self.disarm = confirmed_button("Disarm", "Hold the bias. The program changes nothing (F6)")
        self.dry_run = confirmed_button(
            "Dry run", "The program decides and shows what it would do, but does nothing (F7)"
        )
        self.arm = confirmed_button("Arm", "Let the program eject molecules and change the voltage (F5)")
        self.bias, self.set_bias = QLineEdit(), button("Set")
        self.bias.setToolTip("The holding voltage. One past the limit is refused")
        self.step = label()
        self.step.setMinimumWidth(1)
        self.tabs = QTabWidget()
        self.tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.tabs.setObjectName("steps")
        self.note = QLineEdit()
        self.note.setPlaceholderText("A note for the journal, then Enter (F3)")
        self.set_bias.setFixedWidth(48)
        self._switches = QWidget()
        self._switches.setLayout(
            column(
                row(self.resume, self.eject),
                row(label("Bias, mV"), self.bias, self.set_bias),
                row(self.disarm, self.dry_run, self.arm),
            )
        )
        self.setLayout(layout := column(self.zero, self._switches, self.step, self.tabs, self.note, self.answer))
        layout.setStretchFactor(self.tabs, 1)
        self._stop_key = StopKey(self, self.go_to_zero)
        self._connect()

    def go_to_zero(self) -> None:
        self.zero_presses += 1
        self._sender.send(messages.Zero(), "0 V")

    def release_stop_key(self) -> None:
        if app := QApplication.instance():
            app.removeEventFilter(self._stop_key)

    def bind(self, key: str, action: Callable[[], None]) -> None:
        shortcut = QShortcut(QKeySequence(key), self)
        shortcut.setAutoRepeat(False)
        shortcut.activated.connect(action)

    def refresh(self) -> None:
        status, live = self._sender.status, self._sender.connection.live
        self._sender.refresh()
        self.zero.setEnabled(status is not None and status.running)  # worth trying even when the data is stale
        for widget in (self._switches, self.note):
            widget.setEnabled(live)
        if status is None:
            return
        for control in (self.eject, self.bias, self.set_bias, self.arm, self.dry_run):
            control.setEnabled(not status.zeroed)
        self.resume.setEnabled(status.zeroed)
        at = f" at {quantity(status.resume_mv, 'mV', 'g')}" if status.zeroed and status.resume_mv is not None else ""
        self.resume.setText(f"Resume{at}")
        self.dry_run.setChecked(status.dry_run and not status.zeroed)
        self.arm.setChecked(status.armed and status.running and not status.dry_run)
        self.disarm.setChecked(not (self.arm.isChecked() or self.dry_run.isChecked()))
        self.bias.setPlaceholderText(f"up to ±{status.cap_mv:g} (F2)")
        self.step.setText(step := _step_of(status))
        self.step.setToolTip(tip(step))

    def _connect(self) -> None:
        if app := QApplication.instance():
            app.installEventFilter(self._stop_key)
        send = self._sender.send
        self.zero.clicked.connect(self.go_to_zero)
        self.resume.clicked.connect(lambda: send(messages.Resume(), "Resume"))
        self.eject.clicked.connect(lambda: send(messages.Eject(), "Eject"))
        self.disarm.clicked.connect(lambda: self._leave_dry_run(messages.Disarm(), "Disarm"))
        self.dry_run.clicked.connect(lambda: send(messages.Set({"dry_run": True}), "Dry run"))
        self.arm.clicked.connect(lambda: self._leave_dry_run(messages.Arm(), "Arm"))
        for key, control in (("F8", self.eject), ("F5", self.arm), ("F6", self.disarm), ("F7", self.dry_run)):
            self.bind(key, control.click)
        for key, field in (("F2", self.bias), ("F3", self.note)):
            field.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
            self.bind(key, field.setFocus)
        self.bias.returnPressed.connect(self._send_bias)
        self.set_bias.clicked.connect(self._send_bias)
        self.note.returnPressed.connect(self._send_note)

    def _leave_dry_run(self, command: Command, title: str) -> None:
        if self._sender.status and self._sender.status.dry_run:
            self._sender.send(messages.Set({"dry_run": False}), title)  # which leaves the run disarmed
        self._sender.send(command, title)

    def _send_bias(self) -> None:
        # Not a spin box: one with a cap of 300 turns a typed 1500 into 150, and that would go to the membrane.
        typed = self.bias.text()
        try:
            mv = float(typed.lower().replace("−", "-").strip().removesuffix("mv"))
        except ValueError:
            mv = math.nan
        if math.isfinite(mv):
            self._sender.send(messages.Bias(mv), "Bias", partial(_clear_if_unchanged, self.bias, typed))
        else:
            self._sender.show_answer(f"{typed!r} is not a bias: type millivolts, such as 120 or -80.5.", ok=False)

    def _send_note(self) -> None:
        if (typed := self.note.text()).strip():
            self._sender.send(messages.AddNote(typed.strip()), "Note", partial(_clear_if_unchanged, self.note, typed))


def _step_of(status: Status) -> str:
    if status.program is None or not status.running:
        return "No program is running"
    return f"{status.program.name}: {status.program.step}"


def _clear_if_unchanged(field: QLineEdit, typed: str) -> None:
    if field.text() == typed:
        field.clear()
        field.clearFocus()
