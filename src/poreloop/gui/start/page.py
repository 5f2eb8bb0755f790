"""The start screen: choose what to run, or a recording to open."""

from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from platformdirs import user_documents_path
from PyQt5.QtCore import QSettings, Qt
from PyQt5.QtWidgets import QFileDialog, QHBoxLayout, QTabWidget, QWidget

from poreloop.errors import PoreloopError
from poreloop.gui.files.opening import Opener, RecordingForm
from poreloop.gui.forms import Choices, PathField
from poreloop.gui.start.card import CardForm
from poreloop.gui.theme import DANGER, button, column, label, row, scrolling
from poreloop.gui.worker import Worker
from poreloop.home import home
from poreloop.shipped import shipped_config
from poreloop.wire.launch import Run, start

_PRACTICE = "sim-day"
_OUTLIVES = "Closing this window does not end a run. Open it again to carry on."
_WIDTH_PX = 820
_ABOUT = {
    "Simulator": "Practise with no hardware. In sim-day, a pore inserts after 5 s. The hairpin 9GC is added at 1:00, "
    "9TA replaces it at 2:30, and from 4:00 on there is a mixture of the two.",
    "NI card": "An amplifier on an NI-DAQmx card. Point at a field to read what it means. "
    "poreloop has not been tried on a physical card: use a model cell before a membrane.",
    "Settings file": "Run any settings file, such as one for your laboratory's own amplifier or program.",
    "Replay": "Play a recording as if it were live, to try a model or a program on it.",
    "Open a recording": "Browse a recording, label its events, and train on them.",
}


class StartPage(QWidget):
    def __init__(self, opener: Opener, started: Callable[[Run], None]) -> None:
        super().__init__()
        self.worker = Worker()
        self._opener, self._started = opener, started
        self._remembered = QSettings(str(home() / "monitor.ini"), QSettings.Format.IniFormat)
        self._joining = False
        documents = user_documents_path() / "poreloop"
        self.message = label(wrap=True)
        self.message.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.simulation = Choices()
        self.simulation.addItems(sorted(path.stem for path in shipped_config("").glob("sim-*.toml")))
        self.simulation.setCurrentText(_PRACTICE)
        self.card = CardForm(Path(self._recall("card", documents / "bench.toml")), self.show_message)
        self.settings = PathField("a settings file", ["Settings (*.toml)"])
        self.settings.field.setText(self._recall("settings", ""))
        self.replay, self.recording = RecordingForm(), RecordingForm()
        self.folder = PathField("a folder for the recordings", mode=QFileDialog.FileMode.Directory)
        self.folder.field.setText(self._recall("folder", documents))
        self.folder.setToolTip("Each day gets a folder in here, for its recordings, models and reports")
        self.go, self.back = button("Start"), button("Back to the last run")
        self.go.setObjectName("go")
        self.tabs = QTabWidget()
        forms = self.simulation, self.card, self.settings, self.replay, self.recording
        for (title, about), form in zip(_ABOUT.items(), forms, strict=True):
            (page := QWidget()).setLayout(layout := column(label(about, wrap=True), form, 1, margin=12))
            layout.setSpacing(12)
            self.tabs.addTab(page, title)
        self._where = QWidget()
        self._where.setLayout(row(label("Save recordings in"), self.folder))
        parts = (
            label("What would you like to do?", "title"),
            self.tabs,
            self._where,
            row(self.back, label(_OUTLIVES, "small"), 1, self.go),
        )
        (middle := QWidget()).setLayout(layout := column(*parts, scrolling(self.message), margin=16))
        layout.setSpacing(10)
        layout.setStretch(len(parts), 1)
        middle.setMaximumWidth(_WIDTH_PX)
        QHBoxLayout(self).addWidget(middle)
        self.go.clicked.connect(self._go)
        self.tabs.currentChanged.connect(self._change_tab)
        self.tabs.setCurrentIndex(next((n for n, title in enumerate(_ABOUT) if title == self._recall("tab", "")), 0))

    def refresh(self, *, can_go_back: bool) -> None:
        self.worker.deliver()
        if self._joining and not self.isVisible():
            self._joining = False
            self.show_message("")
        self.back.setVisible(can_go_back)
        self.go.setEnabled(not (self.worker.busy or self.card.job.busy))

    def show_message(self, text: str, *, ok: bool = True) -> None:
        self.message.setText(text[:4000])
        self.message.setStyleSheet("" if ok else f"color: {DANGER}; font-weight: bold")

    def _recall(self, name: str, default: object) -> str:
        return str(self._remembered.value(f"start/{name}", default))

    def _shows(self, form: QWidget) -> bool:
        return self.tabs.currentWidget() is form.parent()

    def _change_tab(self) -> None:
        self.show_message("")
        self._where.setEnabled(not self._shows(self.recording))
        self.go.setText("Open" if self._shows(self.recording) else "Start")
        if self._shows(self.card):
            self.card.read()

    def _go(self) -> None:
        fields = {"card": self.card.file, "settings": self.settings, "folder": self.folder}
        for name, field in fields.items():
            self._remembered.setValue(f"start/{name}", field.field.text())
        self._remembered.setValue("start/tab", self.tabs.tabText(self.tabs.currentIndex()))
        self.go.setEnabled(False)
        try:
            if self._shows(self.recording):
                self._opener.open(self.recording.file.path(), self.recording.options(), self.show_message)
            elif self._shows(self.replay):
                self._start(None, replay=self.replay.file.path(), **self.replay.options())
            elif self._shows(self.card):
                self.folder.path()
                self.card.save_and_check(self._start)
            else:
                self._start(self.settings.path() if self._shows(self.settings) else self.simulation.currentText())
        except PoreloopError as error:
            self.show_message(str(error), ok=False)

    def _start(self, config: Path | str | None, **options: Any) -> None:
        folder = self.folder.path() / f"{date.today()}"
        self.show_message("Starting… The first start on a computer can take a minute.")
        job = partial(_start_in, folder, config, options)
        self.worker.submit(job, self._join, partial(self.show_message, ok=False))

    def _join(self, run: Run) -> None:
        self._joining = True
        self._started(run)


def _start_in(folder: Path, config: Path | str | None, options: dict[str, Any]) -> Run:
    folder.mkdir(parents=True, exist_ok=True)
    run = start(config, folder=folder, record=False, **options)
    run.close()  # the window listens by itself
    return run
