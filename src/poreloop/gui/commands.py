"""Training a model, and making a report, from a window."""

from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path

import msgspec
from PyQt5.QtCore import QUrl
from PyQt5.QtGui import QDesktopServices

from poreloop.gui.job import Job
from poreloop.gui.views.confusion import Trained
from poreloop.gui.window import Window
from poreloop.gui.wording import without_commands, without_folder


def train(window: Window, job: Job, arguments: Iterable[str], then: Callable[[Trained], None]) -> None:
    """Run `poreloop train`, and show its confusion matrix."""

    def done(printed: bytes) -> None:
        trained = msgspec.json.decode(printed, type=Trained)
        window.confusion.show_result(trained)
        window.bring_forward(window.confusion)
        words = " ".join([f"The model is saved as {trained.model}.", *trained.notes])
        window.show_message(without_folder(without_commands(words), str(window.folder)))
        then(trained)

    window.show_message("")
    command = ["train", f"--out={_unused(window.folder, 'model', '.npz')}", "--json", *arguments]
    job.run(command, done, lambda why: window.show_message(f"No model was trained. {why}", ok=False))


def report(window: Window, job: Job, arguments: Iterable[str]) -> None:
    """Run `poreloop report`, and open its page in the browser."""
    page = _unused(window.folder, "report", ".html")

    def done(_: bytes) -> None:
        window.show_message(f"The report is saved as {page}.")
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(page)))

    window.show_message("")
    command = ["report", f"--out={page}", *arguments]
    job.run(command, done, lambda why: window.show_message(f"The report: {why}", ok=False))


def _unused(folder: Path, stem: str, suffix: str) -> Path:
    return next(path for number in count(1) if not (path := folder / f"{stem}-{number}{suffix}").exists())
