"""Training a model on the day's recordings, and loading one."""

from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QFileDialog, QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from poreloop.gui import commands
from poreloop.gui.forms import file_dialog
from poreloop.gui.job import Job
from poreloop.gui.live.sender import Sender
from poreloop.gui.theme import button, column, label, row, tip
from poreloop.gui.views.confusion import Trained
from poreloop.gui.window import Window
from poreloop.gui.wording import last_part
from poreloop.gui.worker import Worker
from poreloop.wire import messages
from poreloop.wire.messages import Status

_PATH = Qt.ItemDataRole.UserRole


class ModelTab(QWidget):
    title = "Model"

    def __init__(self, sender: Sender, window: Window) -> None:
        super().__init__()
        self._sender, self._window = sender, window
        self._listed: set[str] = set()
        self._trained = ""  # the file of the model
        self.worker = Worker()
        self.samples = QTreeWidget()
        self.samples.setHeaderLabels(["Class", "Recording"])
        self.samples.setRootIsDecorated(False)
        self.samples.setTextElideMode(Qt.TextElideMode.ElideLeft)
        self.samples.setMinimumHeight(70)
        self.samples.setSizeAdjustPolicy(QTreeWidget.SizeAdjustPolicy.AdjustToContentsOnFirstShow)
        self.samples.setToolTip("Tick recordings of pure samples. Double-click one to name its class")
        self.samples.setEditTriggers(QTreeWidget.EditTrigger.NoEditTriggers)
        self.samples.itemDoubleClicked.connect(lambda item: self.samples.editItem(item, 0))
        if header := self.samples.header():
            header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.add = button("Add files…", "Add recordings of another day")
        self.train = button("Train", "Train a model on the ticked recordings. The run goes on")
        self.job = Job()
        self.load = button("Load this model", "Use the model that was just trained, from the next molecule on")
        self.load_other = button("Load another…", "Use a model from a file")
        self.loaded = label(style="small", wrap=True)
        self.add.clicked.connect(self._ask_for_files)
        self.train.clicked.connect(self._train)
        self.load.clicked.connect(lambda: self._load(self._trained))
        self.load_other.clicked.connect(self._ask_for_model)
        rows = self.samples, row(self.add, self.train), self.job, row(self.load, self.load_other), self.loaded
        self.setLayout(column(*rows, margin=6))

    def refresh(self, status: Status) -> None:
        self.worker.deliver()
        self._list_all(status.recordings)
        self.train.setEnabled(not self.job.busy)
        self.load.setEnabled(self._sender.connection.live and bool(self._trained))
        self.load_other.setEnabled(self._sender.connection.live)
        known = f"In use: {last_part(status.model or '')}, which knows {', '.join(status.classes)}."
        self.loaded.setText(known[:200] if status.model else "No model is in use.")

    def _list_all(self, paths: list[str]) -> None:
        for path in paths:
            if path not in self._listed:
                self._list(path)

    def _list(self, path: str) -> None:
        self._listed.add(path)
        item = QTreeWidgetItem(self.samples, ["", last_part(path)])
        item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
        item.setCheckState(0, Qt.CheckState.Unchecked)
        item.setData(0, _PATH, path)
        item.setToolTip(1, tip(path))

        def name_it(sample: str) -> None:
            item.setText(0, item.text(0) or sample)
            item.setCheckState(0, Qt.CheckState.Checked if sample else Qt.CheckState.Unchecked)

        self.worker.submit(lambda: _sample_in(path), name_it, lambda _: None)

    def _train(self) -> None:
        items = filter(None, map(self.samples.topLevelItem, range(self.samples.topLevelItemCount())))
        ticked = [(item.text(0).strip(), item.data(0, _PATH)) for item in items if item.checkState(0)]
        names = {name for name, _ in ticked}
        if len(names) < 2 or any(not name or "=" in name for name in names):
            why = "Tick two classes or more. Double-click one to name its class, with no = in the name."
            return self._sender.show_answer(why, ok=False)
        sources = (f"{name}={path}" for name, path in ticked)
        commands.train(self._window, self.job, ["--", *sources], self._keep)

    def _keep(self, trained: Trained) -> None:
        self._trained = trained.model

    def _load(self, path: str) -> None:
        self._sender.send(messages.Model(path), "Load the model")

    def _ask_for_files(self) -> None:
        dialog = file_dialog(self, "Add recordings of pure samples", folder=self._window.folder)
        dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
        dialog.filesSelected.connect(self._list_all)
        dialog.show()

    def _ask_for_model(self) -> None:
        self._window.choose_file("Load a model", ["Models (*.npz)"], lambda path: self._load(str(path)), None)


def _sample_in(path: str) -> str:
    from poreloop.recordings.formats import open_recording

    return str(open_recording(path).metadata.get("user", {}).get("sample", ""))
