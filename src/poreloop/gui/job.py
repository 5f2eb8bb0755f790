"""A poreloop command in a process of its own, so that long work can neither slow the window nor crash it."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import psutil
from PyQt5.QtCore import QProcess, QProcessEnvironment
from PyQt5.QtWidgets import QProgressBar, QWidget

from poreloop.gui.theme import button, row

_BEHIND_THE_LOOP = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 2)


class Job(QWidget):
    """A progress bar with a Cancel button, on show while its command runs."""

    def __init__(self) -> None:
        super().__init__()
        self.bar, self.cancel = QProgressBar(), button("Cancel")
        self.cancel.clicked.connect(self.stop)
        self.setLayout(row(self.bar, self.cancel))
        self._process: QProcess | None = None
        self._log: list[str] = []
        self._cancelled = False
        self.hide()

    @property
    def busy(self) -> bool:
        return self._process is not None

    def run(self, arguments: list[str], done: Callable[[bytes], None], failed: Callable[[str], None]) -> None:
        """`done` gets what the command printed. `failed` gets its message, if it printed nothing and failed."""
        if self.busy:
            return
        process = self._process = QProcess(self)
        self._log, self._cancelled = [], False
        environment = QProcessEnvironment.systemEnvironment()
        environment.insert("PORELOOP_PROGRESS", "1")
        process.setProcessEnvironment(environment)
        process.setReadChannel(QProcess.ProcessChannel.StandardError)
        process.readyRead.connect(self._read_log)
        process.started.connect(self._lower_priority)
        process.finished.connect(lambda: self._finish(done, failed))
        process.errorOccurred.connect(partial(self._not_started, failed))
        self._show_progress(0.0, "Starting")
        self.show()
        process.start(sys.executable, ["-P", "-X", "utf8", "-m", "poreloop", *arguments])

    def stop(self) -> None:
        """Outputs appear whole or not at all, so a kill leaves no half of one."""
        if self._process:
            self._cancelled = True
            with suppress(psutil.Error):
                for child in psutil.Process(pid).children(recursive=True) if (pid := self._process.processId()) else ():
                    child.kill()
            self._process.kill()

    def _not_started(self, failed: Callable[[str], None], error: QProcess.ProcessError) -> None:
        if self._process and error == QProcess.ProcessError.FailedToStart:
            failed(f"Python could not be started: {self._process.errorString()}.")
            self._process = None
            self.hide()

    def _lower_priority(self) -> None:
        with suppress(psutil.Error):
            if self._process:
                psutil.Process(self._process.processId()).nice(_BEHIND_THE_LOOP)

    def _read_log(self) -> None:
        while self._process and self._process.canReadLine():
            line = bytes(self._process.readLine()).decode(errors="replace").rstrip()
            match line.split("\t"):
                case ["progress", share, title]:
                    self._show_progress(float(share), title)
                case _:
                    self._log.append(line)

    def _show_progress(self, share: float, title: str) -> None:
        self.bar.setFormat(f"{title}: %p%")
        self.bar.setValue(round(100 * share))

    def _finish(self, done: Callable[[bytes], None], failed: Callable[[str], None]) -> None:
        self._read_log()
        process, self._process = self._process, None
        assert process
        process.deleteLater()
        self.hide()
        printed = process.readAllStandardOutput().data()
        ended = process.exitStatus() == QProcess.ExitStatus.NormalExit
        if self._cancelled:
            failed("Cancelled.")
        elif ended and (printed or process.exitCode() == 0):
            done(printed)
        else:
            words = " ".join(self._log[-4:]).replace("poreloop: ", "")
            failed(words or f"It ended without a word: {process.errorString()}.")
