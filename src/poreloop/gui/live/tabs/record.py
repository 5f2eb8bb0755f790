"""Recording a sample, with its name and description."""

from typing import Any

from PyQt5.QtWidgets import QGridLayout, QLineEdit, QWidget

from poreloop.gui.live.sender import Sender
from poreloop.gui.theme import button, column, label, row, tip
from poreloop.gui.wording import last_part
from poreloop.wire import messages
from poreloop.wire.messages import Status

_USUAL_DETAILS = ("concentration", "buffer", "pore", "")


class RecordTab(QWidget):
    """The form describes the next recording. It is emptied once that has begun, so that nothing is carried over."""

    title = "Record"

    def __init__(self, sender: Sender) -> None:
        super().__init__()
        self._sender = sender
        self._last: dict[str, Any] = {}
        self.sample = QLineEdit()
        self.sample.setPlaceholderText("Its name, such as 9GC")
        self.sample.returnPressed.connect(self._record)
        self.details: list[tuple[QLineEdit, QLineEdit]] = []
        self._grid = QGridLayout()
        self._grid.setSpacing(3)
        for key in _USUAL_DETAILS:
            self._add_detail(key)
        self.copy = button("Copy the last details", "Fill in the details of the last recording")
        self.record = button(
            "Record", "Begin a recording. It reaches back up to a minute, to the last one's end at most"
        )
        self.stop = button("Stop recording", "End the recording. The run goes on")
        self.now = label(style="small", wrap=True)
        self.copy.clicked.connect(self._copy_last)
        self.record.clicked.connect(self._record)
        self.stop.clicked.connect(lambda: sender.send(messages.Record(off=True), "Stop recording"))
        rows = row(label("Sample"), self.sample), self._grid, self.copy, row(self.record, self.stop), self.now
        self.setLayout(layout := column(*rows, margin=6))
        layout.addStretch(1)

    def refresh(self, status: Status) -> None:
        self.setEnabled(self._sender.connection.live)
        self._last = status.metadata if status.recording else self._last
        self.copy.setEnabled(bool(self._last.keys() - {"sample"}))
        self.stop.setEnabled(bool(status.recording))
        self.record.setText("Record the next" if status.recording else "Record")
        details = [f"{key}: {value}" for key, value in status.metadata.items()]
        now = "; ".join([f"Recording to {last_part(status.recording)}", *details]) if status.recording else ""
        self.now.setText(now[:300])
        self.now.setToolTip(tip("\n".join([status.recording, *details])))

    def _add_detail(self, key: str) -> None:
        fields = QLineEdit(key), QLineEdit()
        fields[0].setPlaceholderText("another detail")
        fields[0].textChanged.connect(self._keep_a_row_free)
        for place, field in enumerate(fields):
            self._grid.addWidget(field, len(self.details), place)
        self.details.append(fields)

    def _keep_a_row_free(self) -> None:
        if all(key.text() for key, _ in self.details):
            self._add_detail("")

    def _copy_last(self) -> None:
        for name, value in self._last.items():
            if name != "sample":
                key, field = min(self.details, key=lambda pair: (pair[0].text() != name, bool(pair[0].text())))
                key.setText(name)
                field.setText(str(value))

    def _record(self) -> None:
        typed = [("sample", self.sample.text()), *((key.text(), value.text()) for key, value in self.details)]
        given = [(key.strip(), value.strip()) for key, value in typed if value.strip()]
        if "" in dict(given) or len(dict(given)) < len(given):
            return self._sender.show_answer("Give each detail a name of its own, on its left.", ok=False)
        self._sender.send(messages.Record(meta=dict(given)), "Record", self._clear)

    def _clear(self) -> None:
        for field in (self.sample, *(value for _, value in self.details)):
            field.clear()
            field.clearFocus()
