"""Measuring the membrane and the pore."""

from functools import partial

from PyQt5.QtWidgets import QLineEdit, QWidget

from poreloop.errors import PoreloopError
from poreloop.gui.forms import number
from poreloop.gui.live.sender import Sender, confirmed_button
from poreloop.gui.theme import column, label, row
from poreloop.gui.wording import quantity
from poreloop.wire import messages
from poreloop.wire.messages import Status

_MEASUREMENTS = {
    "capacitance": ("Membrane test", "Measure the capacitance over and over, until you press again", {"repeat": True}),
    "offset": ("Null the offset", "Find the voltage at which no current flows, and make it 0 mV", {"apply": True}),
    "iv": ("I-V curve", "Step through voltages, for the conductance and the rectification", {}),
    "noise": ("Noise spectrum", "Measure the noise at 0 mV and at the bias", {}),
}


class PoreTab(QWidget):
    title = "Pore"

    def __init__(self, sender: Sender) -> None:
        super().__init__()
        self._sender = sender
        self.buttons = {name: confirmed_button(text, hint) for name, (text, hint, _) in _MEASUREMENTS.items()}
        for name, widget in self.buttons.items():
            widget.clicked.connect(partial(self._start_or_stop, name))
        self.offset = label()
        self.gain = QLineEdit()
        self.gain.setPlaceholderText("if you turn the knob")
        self.gain.setToolTip("With no gain telegraph, type the new gain (α times β) here, then Enter")
        self.gain.returnPressed.connect(self._send_gain)
        self.results = label(style="small", wrap=True)
        first, second, third, fourth = self.buttons.values()
        rows = row(first, second), row(third, fourth), row(label("Gain, mV/pA"), self.gain), self.offset, self.results
        self.setLayout(layout := column(*rows, margin=6))
        layout.addStretch(1)

    def refresh(self, status: Status) -> None:
        offered = {offer.name for offer in status.programs}
        for name, widget in self.buttons.items():
            widget.setChecked(bool(status.program and status.program.running and status.program.name == name))
            widget.setEnabled(self._sender.connection.live and name in offered and not status.zeroed)
        self.offset.setText(f"Offset applied: {quantity(status.offset_mv, 'mV', '.2f')}")
        results = self._sender.connection.state.experiment.results.values()
        latest = sorted(results, key=lambda result: -result.sample)
        hint = "Each returns to the bias when it is done. For other voltages or times, start it under Program."
        self.results.setText("\n\n".join(result.text[:400] for result in latest) or hint)

    def _send_gain(self) -> None:
        try:
            self._sender.send(messages.Gain(number(self.gain.text(), "Gain")), "Gain", self.gain.clear)
        except PoreloopError as error:
            self._sender.show_answer(str(error), ok=False)

    def _start_or_stop(self, name: str) -> None:
        text, _, parameters = _MEASUREMENTS[name]
        running = self.buttons[name].isChecked()
        self._sender.send(messages.Program("none") if running else messages.Program(name, parameters), text)
