"""Make the pictures of monitor.md by going through its practice day. It takes six minutes.

xvfb-run python docs/scripts/screenshots.py
"""

import os
import tempfile
from pathlib import Path

from PyQt5.QtCore import QEventLoop, QPointF, QTimer

import poreloop
from poreloop.gui.app import application
from poreloop.gui.live.finder import Finder
from poreloop.gui.live.window import LiveWindow
from poreloop.wire.keys import load_key

DOCS = Path(__file__).parents[1] / "pictures"


def wait(seconds):
    loop = QEventLoop()
    QTimer.singleShot(round(1000 * seconds), loop.quit)
    loop.exec()


def until(condition):
    while not condition():
        wait(0.1)


def save(window, name, *panels):
    for panel in panels:
        window.bring_forward(panel)
    window.show_message("")
    wait(1.2)
    window.grab().save(str(DOCS / name))


def press(button):
    until(button.isEnabled)
    button.click()
    wait(0.5)


def go_through_the_day(window):
    state, controls = window.state, window.controls

    def run_until(seconds):
        until(lambda: state.status.summary.samples > seconds * state.status.rate_hz)

    def start_program(name):
        window.program_tab.choice.setCurrentText(name)
        press(window.program_tab.apply)

    run_until(8)
    for name in ("offset", "noise", "iv"):
        press(window.pore_tab.buttons[name])
        until(lambda name=name: name in state.experiment.results)
    save(window, "monitor-pore.png", window.histogram, window.notes)
    for sample, begin_s, end_s in (("9GC", 62, 148), ("9TA", 152, 238)):
        run_until(begin_s)
        window.record_tab.sample.setText(sample)
        press(window.record_tab.record)
        run_until(end_s)
        press(window.record_tab.stop)
    press(window.model_tab.train)
    until(lambda: not window.model_tab.job.busy)
    press(window.model_tab.load)
    until(lambda: state.status.classes)
    controls.tabs.setCurrentWidget(window.model_tab)
    save(window, "monitor-model.png", window.dwell, window.counts)
    window.record_tab.sample.setText("mixture")
    press(window.record_tab.record)
    controls.tabs.setCurrentWidget(window.program_tab)
    press(window.program_tab.keep["9TA"])
    wait(25)
    save(window, "monitor.png", window.capture, window.scatter, window.counts)
    window.scatter.draw_box(QPointF(-1.5, 0.36), QPointF(0, 0.5))
    wait(0.5)
    start_program("threshold")
    wait(3)
    start_program("ramp")
    wait(25)
    state.zoom_to(2)
    save(window, "monitor-ramp.png", window.results)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PORELOOP_HOME"] = scratch
        app = application()
        window = LiveWindow(Finder(None, None, load_key()))
        window.resize(1350, 690)
        window.show()
        page = window.start_page
        page.tabs.setCurrentIndex(1)
        page.card.file.field.setText("~/Documents/poreloop/bench.toml")
        page.folder.field.setText("~/Documents/poreloop")
        wait(0.5)
        page.tabs.parentWidget().grab().copy(0, 0, 900, 530).save(str(DOCS / "monitor-start.png"))
        page.tabs.setCurrentIndex(0)
        page.folder.field.setText(scratch)
        press(page.go)
        until(lambda: window.connection.live)
        with poreloop.connect() as daemon:
            try:
                go_through_the_day(window)
            finally:
                daemon.stop()
        app.closeAllWindows()


if __name__ == "__main__":
    main()
