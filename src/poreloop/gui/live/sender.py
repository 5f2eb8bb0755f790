"""Sending the user's commands, and showing the answer to the last."""

import time
from collections.abc import Callable

from PyQt5.QtWidgets import QCheckBox, QPushButton

from poreloop.gui.live.connection import Connection
from poreloop.gui.theme import DANGER, MUTED, button, label, tip
from poreloop.gui.wording import without_commands, without_folder
from poreloop.wire import messages
from poreloop.wire.messages import Command, Reply, Status

_SHOWN_S = 6.0  # an answer that is no refusal


class Sender:
    """An answer is shown only for as long as the run is in the state in which it was given."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.answer = label(wrap=True)
        self._last_sent: Command | None = None
        self._answered_in: object = None
        self._until_s = 0.0

    @property
    def status(self) -> Status | None:
        return self.connection.state.status

    def send(self, command: Command, title: str, then: Callable[[], None] | None = None) -> None:
        """`then` is called if the command was carried out."""

        def answered(reply: Reply) -> None:
            # Whatever else fails or succeeds later, the answer to 0 V stays until the user asks something new.
            if self._last_sent is command or not isinstance(self._last_sent, messages.Zero):
                self.show_answer(reply.message if reply.ok else f"{title}: {reply.message}", ok=reply.ok)
            if then and reply.ok:
                then()

        self._last_sent = command
        self.show_answer(f"{title}: waiting for the answer…")
        self._until_s = float("inf")
        self.connection.send(command, answered)

    def show_answer(self, text: str, *, ok: bool = True) -> None:
        text = without_folder(without_commands(text), self.status.folder if self.status else "")
        self.answer.setText(text if len(text) < 220 else f"{text[:200]}… (point here for the rest)")
        self.answer.setToolTip(tip(text))
        self.answer.setStyleSheet(f"QLabel {{ color: {MUTED if ok else DANGER}; font-weight: {400 if ok else 700} }}")
        self._answered_in, self._until_s = self._situation(), time.monotonic() + (_SHOWN_S if ok else 10 * _SHOWN_S)

    def refresh(self) -> None:
        if self.answer.text() and (self._situation() != self._answered_in or time.monotonic() > self._until_s):
            self.answer.clear()
            self.answer.setToolTip("")

    def _situation(self) -> object:
        if (status := self.status) is None:
            return None
        switches = status.running, status.armed, status.dry_run, status.zeroed
        program = status.program and (status.program.name, status.program.parameters, status.program.running)
        settings = status.bias_mv, status.offset_mv, status.model, status.keep, status.ejection
        return status.run, switches, program, settings, status.recording


class ConfirmedBox(QCheckBox):
    def nextCheckState(self) -> None:
        """A click only asks: the run's status ticks it."""


class _ConfirmedButton(QPushButton):
    def nextCheckState(self) -> None:
        """A click only asks: the run's status latches it."""


def confirmed_button(text: str, hint: str) -> QPushButton:
    widget = button(text, hint, _ConfirmedButton)
    widget.setCheckable(True)
    return widget
