"""Choosing what the loop does to each molecule, and changing its parameters and the pulse."""

from functools import partial
from typing import Any

from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QGridLayout, QWidget

from poreloop.gui.data.state import Box
from poreloop.gui.forms import Choices, Form
from poreloop.gui.live.sender import ConfirmedBox, Sender
from poreloop.gui.theme import button, column, label, row, scrolling, swatch, tip
from poreloop.wire import messages
from poreloop.wire.messages import Offer, Parameter, ProgramState, Status

_NONE = Offer("none", "Watch and record only. Choose a program to act on the molecules.", [])
_PULSE = (
    Parameter("pulse_mv", "number", help="Its size. It opposes the bias. If blank, the size of the bias"),
    Parameter("duration", "time", help="With its unit, such as 5ms"),
)


class ProgramTab(QWidget):
    """The form shows the values that are in force, and the user's edits until Apply sends them."""

    title = "Program"

    def __init__(self, sender: Sender) -> None:
        super().__init__()
        self._sender = sender
        self._offers: list[Offer] = []
        self._run = self._in_charge = ""
        self._keep_asked: list[str] | None = None
        self._box: Box | None = None
        self._last_used: dict[str, dict[str, Any]] = {}  # the parameters of each program
        self.choice = Choices()
        self.choice.setToolTip("What the loop does to each molecule")
        self.apply = button("Start", "Send what you have changed here")
        self.help = label(style="small", wrap=True)
        self.keep: dict[str, ConfirmedBox] = {}
        self._keep_grid, self._keeping = QGridLayout(), QWidget()
        self._keep_grid.setSpacing(2)
        self._keeping.setLayout(column(label("Keep (all else is ejected)"), self._keep_grid))
        self.form = Form([])
        self.pulse = Form(_PULSE, {"pulse_mv": "Pulse, mV", "duration": "Pulse length"})
        self._column = column(self.help, self._keeping, self.pulse, self.form)
        self._column.addStretch(1)
        (inner := QWidget()).setLayout(self._column)
        self.setLayout(column(row(self.choice, self.apply), scrolling(inner), margin=6))
        self.choice.currentIndexChanged.connect(self._make_form)
        self.apply.clicked.connect(self._apply)
        self.pulse.submitted.connect(self._apply)

    def refresh(self, status: Status) -> None:
        self.setEnabled(self._sender.connection.live)
        if (offers := [_NONE, *status.programs]) != self._offers or status.run != self._run:
            self._offers, self._run, self._in_charge, self._last_used = offers, status.run, "", {}
            self.choice.clear()
            self.choice.addItems(offer.name for offer in sorted(offers, key=lambda offer: offer.measurement))
        program = status.program or ProgramState(_NONE.name, {}, "")
        if not self._offer(program.name).measurement:
            self._last_used[program.name] = program.parameters
            if program.name != self._in_charge:
                self._in_charge = program.name
                self.choice.setCurrentText(program.name)
        if running := self._is_running(status):
            self.form.fill(program.parameters, keep_edits=True)
        self.pulse.fill(status.ejection, keep_edits=True)
        self._take_box(status)
        self._show_classes(status)
        self.apply.setText("Apply" if running else "Start")
        self.apply.setEnabled(not running or bool(self.form.edited() or self.pulse.edited()))

    def click_class(self, place: int) -> None:
        for box in list(self.keep.values())[place : place + 1]:
            box.click()

    def _offer(self, name: str) -> Offer:
        return next((offer for offer in self._offers if offer.name == name), Offer(name, "", []))

    def _is_running(self, status: Status) -> bool:
        program = status.program or ProgramState(_NONE.name, {}, "")
        return program.name == self.choice.currentText() and (program.running or status.zeroed)

    @property
    def _sorts(self) -> bool:
        return self.choice.currentText() == "sort"

    def _make_form(self) -> None:
        offer, old = self._offer(self.choice.currentText()), self.form
        self.help.setText(offer.help)
        typed = (one for one in offer.parameters if one.required or one.type != "other")
        self.form = Form(one for one in typed if not (self._sorts and one.name == "keep"))
        self.form.fill(self._last_used.get(offer.name, {}))
        self.form.submitted.connect(self._apply)
        self._column.insertWidget(self._column.indexOf(self.pulse), self.form)
        old.hide()
        old.deleteLater()
        self.pulse.setVisible(not offer.measurement)

    def _take_box(self, status: Status) -> None:
        """A box that is drawn on the scatter plot fills in the form of `threshold`, and that form draws the box."""
        state = self._sender.connection.state
        if state.box is not None and state.box != self._box:
            self.choice.setCurrentText("threshold")
            for name, value in (("low", state.box.low), ("high", state.box.high), ("after", f"{state.box.after_s}s")):
                self.form.enter(name, value)
        shown = self.form.values() if self.choice.currentText() == "threshold" else {}
        if not shown and status.program and status.program.name == "threshold":
            shown = status.program.parameters
        state.box = self._box = Box.of(shown)

    def _show_classes(self, status: Status) -> None:
        if list(self.keep) != status.classes:
            for box in self.keep.values():
                box.hide()
                box.deleteLater()
            self.keep = {name: ConfirmedBox(name[:14].replace("&", "&&")) for name in status.classes}
            for place, (name, box) in enumerate(self.keep.items()):
                box.setIcon(swatch(self._sender.connection.state.experiment.classes.colour(name)))
                box.setToolTip(tip(name))
                box.setFocusPolicy(Qt.FocusPolicy.NoFocus)
                box.clicked.connect(partial(self._send_keep, name))
                self._keep_grid.addWidget(box, *divmod(place, 2))
        self._keeping.setVisible(bool(self.keep) and self._sorts)
        for name, box in self.keep.items():
            box.setChecked(name in status.keep)
        if not self._sender.connection.sending:
            self._keep_asked = None

    def _send_keep(self, name: str) -> None:
        status = self._sender.status
        assert status
        before = status.keep if self._keep_asked is None else self._keep_asked  # a second click builds on the first
        self._keep_asked = [other for other in self.keep if (other in before) != (other == name)]
        self._sender.send(messages.Keep(self._keep_asked), "Keep")

    def _apply(self) -> None:
        status, name, form = self._sender.status, self.choice.currentText(), self.form
        assert status
        if pulse := self.pulse.edited():
            self._sender.send(
                messages.Set({f"ejection.{key}": value for key, value in pulse.items()}),
                "Pulse",
                partial(self._show_taken, self.pulse),
            )
        if not self._is_running(status):
            self._sender.send(messages.Program(name, form.values()), name, partial(self._show_taken, form))
        elif edited := form.edited():
            self._sender.send(messages.Set(edited), name, partial(self._show_taken, form))

    def _show_taken(self, form: Form) -> None:
        status = self._sender.status
        assert status
        if form is self.pulse:
            form.fill(status.ejection)
        elif form is self.form and status.program and self._is_running(status):
            form.fill(status.program.parameters)
