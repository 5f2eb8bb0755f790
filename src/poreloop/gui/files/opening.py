"""Opening a recording from a window."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QDialog, QWidget

from poreloop.errors import PoreloopError
from poreloop.gui.files.pores import PoresWindow, with_settings
from poreloop.gui.files.window import FileWindow
from poreloop.gui.forms import Form, PathField, number
from poreloop.gui.theme import DANGER, button, column, label, row
from poreloop.gui.worker import Worker
from poreloop.recordings.formats import RecordedPore, open_with, pores_in
from poreloop.recordings.recording import ReadOptions, Recording
from poreloop.wire.launch import as_arguments
from poreloop.wire.messages import Parameter

_OPTIONS = {
    "Sample rate, Hz": Parameter("rate", "number"),
    "Sample type": Parameter("dtype", "choice", help="Of a raw binary file", choices=["float32", "float64", "int16"]),
    "pA per stored unit": Parameter("scale", "number"),
    "Channel": Parameter("channel", "text", help="By name, or by number from 0"),
    "Offset, pA": Parameter("offset", "number", help="The current that was subtracted from the file"),
    "Header, bytes": Parameter("header_bytes", "integer", help="To skip at the start of a raw binary file"),
    "Interleaved channels": Parameter("interleaved", "integer", help="Of a raw binary file"),
    "Join numbered parts": Parameter("join", "boolean", help="Read pore_000.abf, pore_001.abf and so on as one"),
}
_KEYWORDS = {"rate": "rate_hz", "offset": "offset_pa"}


def read_pores(path: Path, options: ReadOptions) -> Recording | list[RecordedPore]:
    """The recording or, if the file has several pores and none was chosen, all of those."""
    if (options.channel is None or options.all_channels) and not path.is_dir():
        try:
            if len(pores := pores_in(path, options)) > 1:
                return pores
        except PoreloopError:
            pass  # opening it says what is wrong
    return open_with(path, options)


class RecordingForm(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.file = PathField("a recording")
        self.file.setToolTip("For a recording by poreloop, choose manifest.json in its folder")
        self.form = Form(_OPTIONS.values(), {one.name: title for title, one in _OPTIONS.items()})
        hint = label("Most files need nothing more. Fill these in for one that does not describe itself.", "small")
        self.setLayout(column(row(label("Recording"), self.file), hint, self.form))

    def options(self) -> dict[str, Any]:
        """By their names on the command line."""
        typed = self.form.values()
        given = ((title, one, typed[one.name]) for title, one in _OPTIONS.items() if typed.get(one.name))
        return {
            one.name: number(text, title) if one.type in ("number", "integer") else text for title, one, text in given
        }


class Opener:
    """Opens each recording in a window of this process, so that F12 works there too."""

    def __init__(self) -> None:
        self.windows: list[QWidget] = []
        self._worker = Worker()

    def ask(self, parent: QWidget, folder: Path) -> None:
        dialog, form, go, message = QDialog(parent), RecordingForm(), button("Open"), label(wrap=True)
        dialog.setWindowTitle("Open a recording")
        dialog.setLayout(column(form, message, row(1, go), margin=12))
        form.file.folder = folder

        def show_message(text: str, *, ok: bool = True) -> None:
            message.setText(text)
            message.setStyleSheet("" if ok else f"color: {DANGER}; font-weight: bold")
            dialog.setVisible(bool(text))

        def open_it() -> None:
            try:
                self.open(form.file.path(), form.options(), show_message)
            except PoreloopError as error:
                show_message(str(error), ok=False)

        go.clicked.connect(open_it)
        dialog.show()

    def open(self, path: Path, options: dict[str, Any], show_message: Callable[..., None]) -> None:
        def show(opened: Recording | list[RecordedPore]) -> None:
            window = window_on(opened, as_arguments(options))
            window.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            window.destroyed.connect(lambda: self.windows.remove(window))
            self.windows.append(window)
            window.show()
            show_message("")

        reading = ReadOptions(**{_KEYWORDS.get(name, name): value for name, value in options.items()})
        show_message(f"Opening {path.name}…")
        self._worker.submit(partial(read_pores, path, reading), show, partial(show_message, ok=False))

    def deliver(self) -> None:
        self._worker.deliver()

    def close(self) -> None:
        self._worker.close()


def window_on(
    opened: Recording | list[RecordedPore], arguments: list[str], **detection: Any
) -> FileWindow | PoresWindow:
    """`arguments` are the options of the command line by which the file was read, and `detection` is for `prepared`."""
    if isinstance(opened, Recording):
        return FileWindow(*with_settings(opened, detection), arguments)
    return PoresWindow(opened, detection, arguments)
