"""Starting a run, watching it and steering it."""

import time
from functools import partial
from pathlib import Path

from PyQt5.QtGui import QCloseEvent
from PyQt5.QtWidgets import QMessageBox, QStackedWidget

from poreloop.gui import commands
from poreloop.gui.data.state import LIVE_SPAN_S, ViewState
from poreloop.gui.files.opening import Opener
from poreloop.gui.job import Job
from poreloop.gui.live.candidates import Candidates
from poreloop.gui.live.connection import Connection
from poreloop.gui.live.controls import KEYS, Controls
from poreloop.gui.live.finder import Finder
from poreloop.gui.live.readings import Readings
from poreloop.gui.live.sender import Sender
from poreloop.gui.live.tabs.model import ModelTab
from poreloop.gui.live.tabs.pore import PoreTab
from poreloop.gui.live.tabs.program import ProgramTab
from poreloop.gui.live.tabs.record import RecordTab
from poreloop.gui.start.page import StartPage
from poreloop.gui.theme import button, label, row, scrolling
from poreloop.gui.window import Window
from poreloop.gui.worker import Worker
from poreloop.wire import messages
from poreloop.wire.launch import Run
from poreloop.wire.messages import Status

_READINGS_EVERY_S = 0.2
_RIGS = {"sim": "simulated", "ni": "NI-DAQmx"}


class LiveWindow(Window):
    def __init__(self, finder: Finder, *, view_only: bool = False) -> None:
        self.readings = Readings()
        super().__init__(ViewState(following=True), self.readings, mode="live")
        self.connection = Connection(self.state, finder)
        self.opener = Opener()
        self.candidates = Candidates()
        self.pause = button("Pause", "Hold the trace still; the run goes on (Space)")
        self.pause.setCheckable(True)
        self.pause.setFixedWidth(96)
        self.pause.clicked.connect(self._pause_or_follow)
        self.tools.addWidget(self.pause)
        self.controls: Controls | None = None
        self.start_page: StartPage | None = None
        self._finder, self._sender = finder, Sender(self.connection)
        self._span_s = LIVE_SPAN_S  # to come back to after a pause
        self._read_s = 0.0
        self._shown: Status | None = None
        self._results: dict[str, int] = {}
        self._failures: dict[str, str] = {}  # of the runs that this window started
        self._zero_presses = 0  # when Start was last pressed
        self._waiters: list[Worker] = []
        self.add_action(self.view_menu, "Pause or follow the signal", self._pause_or_follow, "Space")
        self.add_action(self.view_menu, "The last 10 s", lambda: self.state.follow(LIVE_SPAN_S), "Home")
        if view_only:
            self.side.addWidget(label("View only: this window sends no commands.", "heading", wrap=True))
            self.side.addWidget(self.candidates, 100)
            self.side.addStretch(1)
        else:
            self._add_controls()
            if finder.is_local:
                self._add_start_page()
        self._show_status()

    def advance(self) -> None:
        self.connection.poll()
        if self.state.following:
            self._span_s = self.state.span_s
            self.state.zoom_to(self._span_s)
        if time.monotonic() - self._read_s >= _READINGS_EVERY_S or self.state.status is not self._shown:
            self._show_status()

    def closeEvent(self, event: QCloseEvent | None) -> None:
        self.connection.close()
        self.opener.close()
        for worker in self._waiters:
            worker.close()
        if self.controls:
            self.controls.release_stop_key()
            self.model_tab.worker.close()
        if self.start_page:
            self.start_page.worker.close()
        super().closeEvent(event)

    def _add_controls(self) -> None:
        controls = self.controls = Controls(sender := self._sender)
        self.pore_tab, self.record_tab = PoreTab(sender), RecordTab(sender)
        self.model_tab, self.program_tab = ModelTab(sender, self), ProgramTab(sender)
        for tab in (self.pore_tab, self.record_tab):
            controls.tabs.addTab(scrolling(tab), tab.title)
        controls.tabs.addTab(self.model_tab, self.model_tab.title)
        controls.tabs.addTab(self.program_tab, self.program_tab.title)
        for place in range(9):
            controls.bind(f"Ctrl+{place + 1}", partial(self.program_tab.click_class, place))
        self.scatter.drag_draws_box = True
        self.scatter.box_drawn.connect(lambda: controls.tabs.setCurrentWidget(self.program_tab))
        self.end = button("End the run…", "Go to 0 V, finish the recording, and let go of the amplifier")
        self.report = button("Report", "Write a page on all of this run's recordings, and open it")
        self.report_job = Job()
        self.end.clicked.connect(self._end_or_start)
        self.report.clicked.connect(self._write_report)
        self.side.addWidget(controls, 3)
        self.side.addWidget(self.candidates, 1)
        self.side.addWidget(self.report_job)
        self.side.addLayout(row(self.end, self.report))
        self.keys.update(KEYS)

    def _add_start_page(self) -> None:
        self.start_page = StartPage(self.opener, self._started)
        self.start_page.back.clicked.connect(lambda: self._pages.setCurrentIndex(0))
        self.start_page.go.clicked.connect(self._count_zero_presses)
        self._pages = QStackedWidget()
        self._pages.addWidget(self.takeCentralWidget())
        self._pages.addWidget(self.start_page)
        self._pages.setCurrentWidget(self.start_page)
        self.setCentralWidget(self._pages)
        action = self.add_action(self.file_menu, "&Open a recording…", self._ask_to_open, "Ctrl+O")
        self.file_menu.insertAction(self.file_menu.actions()[0], action)

    def _ask_to_open(self) -> None:
        self.opener.ask(self, self.folder)

    def _count_zero_presses(self) -> None:
        self._zero_presses = self.controls.zero_presses if self.controls else 0

    def _started(self, run: Run) -> None:
        assert run.last_status
        self.connection.turn_to(run)
        if self.controls and self.controls.zero_presses > self._zero_presses:  # F12 came while it was starting
            self.controls.go_to_zero()
        self._waiters.append(waiter := Worker())
        waiter.submit(run.wait, lambda _: None, partial(self._failures.__setitem__, run.last_status.run))

    def _end_or_start(self) -> None:
        if self._is_over():
            return self._pages.setCurrentIndex(1)
        words = "End the run? The output goes to 0 V, and the recording is finished."
        question = QMessageBox(QMessageBox.Icon.Question, "End the run", words, parent=self)
        question.setStandardButtons(QMessageBox.StandardButtons(QMessageBox.Yes) | QMessageBox.No)
        question.setDefaultButton(QMessageBox.No)
        if yes := question.button(QMessageBox.Yes):
            yes.clicked.connect(lambda: self._sender.send(messages.Stop(), "End the run"))
        self.show_beside(question)

    def _is_over(self) -> bool:
        status = self.state.status
        return status is None or not status.running or status.run in self._failures or self._finder.is_gone

    def _write_report(self) -> None:
        status = self.state.status
        assert status
        commands.report(self, self.report_job, ["--", *status.recordings])

    def _pause_or_follow(self) -> None:
        if self.state.following:
            self.state.pause()
        else:
            self.state.follow(self._span_s)
        self._show_status()

    def _show_status(self) -> None:
        self._read_s = time.monotonic()
        before, status = self._shown, self.state.status
        self._shown = status
        self.opener.deliver()
        for worker in self._waiters:
            worker.deliver()
        self.readings.refresh(self.connection, self._failures.get(status.run, "") if status else "")
        self.candidates.refresh(status)
        self.pause.setChecked(not self.state.following)
        self.pause.setText("Pause" if self.state.following else "Paused")
        if status and (before is None or status.run != before.run):
            self._begin_run()
        if self.start_page:
            self.start_page.refresh(can_go_back=status is not None)
            if action := self.view_menu.menuAction():  # its keys, such as Space, are the forms' on the start screen
                action.setEnabled(self._pages.currentWidget() is not self.start_page)
        if self.controls:
            self._refresh_controls(self.controls, status)
        if status is None:
            return self.setWindowTitle("poreloop")
        self.folder = Path(status.folder)
        self.trace.warning = "NOT RECORDING" if status.running and not status.recording else ""
        words = f"{status.name} ({_RIGS.get(status.rig, status.rig)}, {status.rate_hz / 1000:g} kHz)"
        self.setWindowTitle(" – ".join(filter(None, [self.trace.warning, words, "poreloop"])))
        self._show_new_results()

    def _begin_run(self) -> None:
        self.show_message("")
        self._results = {}
        if self.start_page:
            self._pages.setCurrentIndex(0)
            self.trace.setFocus()

    def _refresh_controls(self, controls: Controls, status: Status | None) -> None:
        controls.refresh()
        controls.tabs.setEnabled(status is not None)
        over = self._is_over()
        self.end.setText("Start another run" if over and self.start_page else "End the run…")
        self.end.setEnabled(not over or self.start_page is not None)
        self.report.setEnabled(bool(status and status.recordings) and not self.report_job.busy)
        for tab in (self.pore_tab, self.record_tab, self.model_tab, self.program_tab) if status else ():
            assert status
            tab.refresh(status)

    def _show_new_results(self) -> None:
        """Bring a measurement's plot forward, but not over and over while it repeats."""
        rate_hz = self.state.experiment.rate_hz
        for name, result in self.state.experiment.results.items():
            if result.sample - self._results.get(name, -2 * rate_hz) >= 2 * rate_hz:
                self.bring_forward(self.measurement)
            self._results[name] = result.sample
