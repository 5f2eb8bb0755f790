"""Watching and steering a run."""

import time

from PyQt5.QtGui import QCloseEvent

from poreloop.gui.data.state import LIVE_SPAN_S, ViewState
from poreloop.gui.live.candidates import Candidates
from poreloop.gui.live.connection import Connection
from poreloop.gui.live.controls import KEYS, Controls
from poreloop.gui.live.finder import Finder
from poreloop.gui.live.readings import RIGS, Readings
from poreloop.gui.theme import button, label
from poreloop.gui.window import Window
from poreloop.wire import messages

_READINGS_EVERY_S = 0.2


class LiveWindow(Window):
    def __init__(self, finder: Finder, *, view_only: bool = False) -> None:
        self.strip = Readings()
        super().__init__(ViewState(following=True), self.strip, mode="live")
        self.connection = Connection(self.state, finder)
        self.controls = None if view_only else Controls(self.connection)
        self.candidates = Candidates()
        self.about = label(style="small", wrap=True)
        self.pause = button("Pause", "Hold the trace still; the run goes on (Space)")
        self.pause.setCheckable(True)
        self.pause.setFixedWidth(130)
        self.pause.clicked.connect(self._pause_or_resume)
        self.tools.addWidget(self.pause)
        self._span_s = LIVE_SPAN_S  # to come back to after a pause
        self._read_s = 0.0
        self.side.addWidget(self.controls or label("View only: this window sends no commands.", "heading", wrap=True))
        self.side.addWidget(self.candidates, 100)
        self.side.addStretch(1)
        self.side.addWidget(self.about)
        self.add_action(self.view_menu, "Pause or resume", self._pause_or_resume, "Space")
        self.add_action(self.view_menu, "The last 10 s", lambda: self.state.follow(LIVE_SPAN_S), "Home")
        if self.controls:
            self._add_run_menu(self.controls)
        self._show_status()

    def advance(self) -> None:
        self.connection.poll()
        if self.state.following:
            self._span_s = self.state.span_s
            self.state.zoom_to(self._span_s)
        if time.monotonic() - self._read_s >= _READINGS_EVERY_S:
            self._show_status()

    def closeEvent(self, event: QCloseEvent | None) -> None:
        self.connection.close()
        super().closeEvent(event)

    def _pause_or_resume(self) -> None:
        if self.state.following:
            self.state.pause()
        else:
            self.state.follow(self._span_s)
        self._show_status()

    def _show_status(self) -> None:
        self._read_s = time.monotonic()
        status = self.state.status
        self.strip.refresh(self.connection)
        self.candidates.refresh(status)
        if self.controls:
            self.controls.refresh()
        self.pause.setChecked(not self.state.following)
        self.pause.setText("Pause" if self.state.following else "Paused: resume")
        self.setWindowTitle(
            f"{status.name} ({RIGS.get(status.rig, status.rig)}) – poreloop" if status else "poreloop monitor"
        )
        if status:
            lines = [
                f"{status.name}: {RIGS.get(status.rig, status.rig)}, {status.rate_hz / 1000:g} kHz",
                f"Model: {_last_part(status.model or 'none')}",
                f"Recording: {_last_part(status.recording)}",
            ]
            self.about.setText("\n".join(lines))

    def _add_run_menu(self, controls: Controls) -> None:
        def choose_model() -> None:
            def load(path: object) -> None:
                controls.ask(messages.Model(str(path)), "Load the model")

            self.choose_file("Load a model", ["Models (*.npz)"], load, None)

        menu = self.add_menu("&Run")
        self.add_action(menu, "Load a &model…", choose_model)
        self.add_action(menu, "Begin a new &recording", lambda: controls.ask(messages.Record(), "New recording"))
        self.keys.update(KEYS)


def _last_part(path: str) -> str:
    """Of a path on the daemon's machine, which may have another system than this one."""
    return path.replace("\\", "/").rstrip("/").rpartition("/")[2]
