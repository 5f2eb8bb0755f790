"""Browsing a recording, and labelling its events."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PyQt5.QtCore import Qt
from PyQt5.QtGui import QCloseEvent
from PyQt5.QtWidgets import QAction, QComboBox, QLineEdit, QMessageBox, QProgressBar, QWidget

from poreloop.engine.detector_settings import DetectorSettings
from poreloop.errors import PoreloopError
from poreloop.files import check_output
from poreloop.gui import commands
from poreloop.gui.data.experiment import Experiment
from poreloop.gui.data.loading import with_events
from poreloop.gui.data.pyramid import Pyramid
from poreloop.gui.data.state import ViewState
from poreloop.gui.files.labelling import Labelling
from poreloop.gui.job import Job
from poreloop.gui.strip import Strip
from poreloop.gui.theme import DANGER, MUTED, button, label
from poreloop.gui.window import Window
from poreloop.gui.wording import counted, duration, quantity
from poreloop.gui.worker import Worker
from poreloop.recordings.recording import Recording

_COLOURINGS = {"Colour by your labels": "name", "Colour by the model's labels": "label"}
_LABEL_FILES = ["Labels (*.csv)"]
_HOW = (
    "1. Drag around a cloud of points in “Dwell and residual”; Shift adds more. ← and → step through them.\n\n"
    "2. Type a label, then Enter. With nothing selected, the event on show gets it.\n\n"
    "3. With two classes or more, press Train."
)
_READINGS = {
    "Length": "Of the recording",
    "Sample rate": "Samples a second",
    "Events": "Blockades that were found",
    "Open current": "The current through the empty pore: the median over all events",
    "Noise (rms)": "Of the open pore: the median over all events",
    "Median dwell": "Half of the events are shorter than this",
    "Gaps": "Places at which samples were lost",
    "Labelled": "Events that you have given a label",
}


class FileWindow(Window):
    def __init__(
        self, recording: Recording, detection: DetectorSettings | None = None, arguments: Sequence[str] = ()
    ) -> None:
        """`arguments` are the options by which a command finds the same events in this file."""
        assert recording.path
        self.path, self.recording = recording.path, recording
        self.signal = Pyramid(self.recording)
        state = ViewState(Experiment(self.signal), span_s=max(recording.duration_s, 1e-3), colour_by="name")
        super().__init__(state, Strip(_READINGS), mode="file")
        self.folder = self.path.absolute().parent
        self.inputs = [self.path]
        self.labelling: Labelling | None = None
        self._labels_path = self.path.absolute().with_name(f"{self.path.stem}-labels.csv")
        self._detection, self._arguments = detection, arguments
        self._closed = False
        self._shown: object = None
        self._done = 0.0
        self._failure = ""
        self._loader = Worker()
        self._build_side()
        self._add_actions()
        self.setWindowTitle(" – ".join(filter(None, [self.path.name, recording.channel, "poreloop"])))
        self.strip.badge.show_state("READING…", MUTED)
        self.strip.show_reading("Length", duration(recording.duration_s))
        self.strip.show_reading("Sample rate", quantity(recording.rate_hz / 1000, "kHz", "g"))
        self.show_message(" ".join([str(self.path), *recording.notes]))
        self._loader.submit(self._load, self._loaded, self._not_loaded)

    def advance(self) -> None:
        self._loader.deliver()
        if error_text := self._failure or self.signal.error_text:
            self.strip.show_banner([error_text], DANGER)
        self.progress.setVisible(self._loader.busy)
        self.progress.setValue(round(100 * self._done))
        if self._shown != (stamp := (self.state.stamp, self.state.current, len(self.state.selected))):
            self._shown = stamp
            chosen = len(self._chosen())
            self.give.setText(f"Label {counted(chosen, 'event')}" if chosen else "Label the selection")
            for control in (self.give, self.unname):
                control.setEnabled(chosen > 0)
            self.strip.show_reading("Labelled", f"{np.count_nonzero(self.state.experiment.events['name']):,}")

    def save_labels(self, path: Path) -> None:
        assert self.labelling
        check_output(path, self.inputs)
        count = self.labelling.save(path)
        self._labels_path = path
        self.show_message(f"Saved {counted(count, 'label')} in {path}.")

    def open_labels(self, path: Path) -> None:
        assert self.labelling
        taken, unmatched = self.labelling.load(path)
        self._labels_path = path
        self._colour_by_names()
        rest = f" {unmatched:,} more fit no event here, and saving to that file would drop them." if unmatched else ""
        self.show_message(f"Read {counted(taken, 'label')} from {path}.{rest}", ok=not unmatched)

    def closeEvent(self, event: QCloseEvent | None) -> None:
        if event and self.labelling and self.labelling.unsaved and not self._may_drop_names():
            return event.ignore()
        self._closed = True
        self._loader.close()
        super().closeEvent(event)

    def _may_drop_names(self) -> bool:
        buttons = QMessageBox.StandardButton
        choices = QMessageBox.StandardButtons(buttons.Save) | buttons.Discard | buttons.Cancel
        box = QMessageBox(QMessageBox.Icon.Warning, "poreloop", "Your labels are not saved.", choices, self)
        box.setWindowModality(Qt.WindowModality.WindowModal)  # a run's window stays within reach
        choice = box.exec()
        if choice == buttons.Save:
            self._ask_to_save()
        return choice == buttons.Discard

    def _load(self) -> Experiment:
        def report(offset: float, share: float) -> None:
            if self._closed:
                raise PoreloopError("The window was closed.")
            self._done = offset + share / 2

        self.signal.build(partial(report, 0.0))
        return with_events(self.recording, self.signal, self._detection, partial(report, 0.5))

    def _loaded(self, experiment: Experiment) -> None:
        self.state.experiment = experiment
        self.labelling = Labelling(experiment, self.path, self.recording.channel)
        events, strip = experiment.events, self.strip
        strip.badge.show_state("FILE" if self.recording.journal is None else "PAST RUN", MUTED)
        strip.show_reading("Events", f"{len(events):,}")
        strip.show_reading(
            "Gaps", f"{np.count_nonzero(experiment.gaps['lost']):,}", warning=bool(experiment.gaps["lost"].any())
        )
        if len(events):
            strip.show_reading("Open current", quantity(float(np.median(events["open_pa"])), "pA", ",.1f"))
            strip.show_reading("Noise (rms)", quantity(float(np.median(events["noise_pa"])), "pA", ",.2f"))
            strip.show_reading(
                "Median dwell", duration(np.median(events["stop"] - events["sample"]) / experiment.rate_hz)
            )
            self.state.current = int(events["sample"][0])
        if events["label"].any():
            self.colouring.show()
            self.colouring.setCurrentIndex(1)
        for control in self._once_loaded:
            control.setEnabled(True)
        if self._labels_path.is_file():  # carry on from the last sitting, so that saving does not drop its names
            self.attempt(partial(self.open_labels, self._labels_path))

    def _not_loaded(self, message: str) -> None:
        self.strip.badge.show_state("FAILED", DANGER)
        self._failure = message

    def _build_side(self) -> None:
        self.name = QLineEdit()
        self.name.setPlaceholderText("A label, such as 9GC (N)")
        self.name.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.name.returnPressed.connect(self._give_typed_name)
        self.give, self.unname, self.save = (
            button(""),
            button("Remove their labels", "Of the selected events (Delete)"),
            button("Save labels…"),
        )
        self.give.clicked.connect(self._give_typed_name)
        self.unname.clicked.connect(lambda: self._give(""))
        self.save.clicked.connect(self._ask_to_save)
        self.colouring = QComboBox()
        self.colouring.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.colouring.addItems(_COLOURINGS)
        self.colouring.currentTextChanged.connect(lambda text: setattr(self.state, "colour_by", _COLOURINGS[text]))
        self.progress = QProgressBar()
        self.train = button("Train", "Save the labels, and train a model on them")
        self.report = button("Report", "Write a page on this recording, and open it")
        self.job = Job()
        self.train.clicked.connect(lambda: self.attempt(self._train))
        self.report.clicked.connect(lambda: commands.report(self, self.job, [*self._arguments, "--", str(self.path)]))
        heading, how = label("Label events to train on", "heading"), label(_HOW, "small", wrap=True)
        for widget in (heading, self.name, self.give, self.unname, self.save, self.train, self.colouring, how):
            self.side.addWidget(widget)
        self.colouring.hide()
        self.side.addStretch(1)
        for widget in (self.progress, self.job, self.report):
            self.side.addWidget(widget)
        whole = button("Whole recording", "Home")
        whole.clicked.connect(self._show_all)
        self.tools.addWidget(whole)

    def _add_actions(self) -> None:
        menu = self.add_menu("&Labels")
        self.add_action(self.view_menu, "The whole recording", self._show_all, "Home")
        self._once_loaded: list[QWidget | QAction] = [
            self.save,
            self.train,
            self.add_action(menu, "Type a label", self._type_name, "N"),
            self.add_action(menu, "Give the label again", self._give_typed_name, "Space"),
            self.add_action(menu, "Remove labels", partial(self._give, ""), "Del"),
            self.add_action(
                menu, "Select all events", lambda: self._select(self.state.experiment.finished()), "Ctrl+A"
            ),
            self.add_action(menu, "Select none", lambda: self._select(self.state.selected[:0]), "Esc"),
            self.add_action(menu, "&Undo", self._undo, "Ctrl+Z"),
            self.add_action(menu, "&Open labels…", self._ask_to_open, "Ctrl+O"),
            self.add_action(menu, "&Save labels…", self._ask_to_save, "Ctrl+S"),
        ]
        for control in self._once_loaded:
            control.setEnabled(False)

    def _train(self) -> None:
        self.save_labels(self._labels_path)
        commands.train(self, self.job, [*self._arguments, "--", str(self._labels_path)], lambda _: None)

    def _show_all(self) -> None:
        self.state.look_at(0.0, self.recording.duration_s)

    def _select(self, rows: np.ndarray) -> None:
        self.state.selected = rows

    def _chosen(self) -> np.ndarray:
        row = self.state.current_row
        return self.state.selected if len(self.state.selected) or row is None else np.array([row])

    def _type_name(self) -> None:
        self.name.setFocus()
        self.name.selectAll()

    def _give_typed_name(self) -> None:
        if name := self.name.text().strip():
            self.attempt(partial(self._give, name))
        else:
            self._type_name()

    def _give(self, name: str) -> None:
        rows = self._chosen()
        if self.labelling and len(rows):
            name = self.labelling.give(rows, name)
            self.show_message(f"{counted(len(rows), 'event')}: {name or 'no label'}. Ctrl+Z undoes it.")
            self._select(rows[:0])
            self._colour_by_names()
            self.trace.setFocus()

    def _undo(self) -> None:
        assert self.labelling
        self.labelling.undo()

    def _colour_by_names(self) -> None:
        self.colouring.setCurrentIndex(0)

    def _ask_to_save(self) -> None:
        self.choose_file("Save labels", _LABEL_FILES, self.save_labels, self._labels_path)

    def _ask_to_open(self) -> None:
        self.choose_file("Open labels", _LABEL_FILES, self.open_labels, None)
