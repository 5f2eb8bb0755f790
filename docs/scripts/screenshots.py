"""Make the pictures of the monitor by following the tutorials. It takes six minutes.

xvfb-run -s "-screen 0 1600x900x24" python docs/scripts/screenshots.py test_protein.abf
"""

import os
import sys
import tempfile

from drawing import PICTURES, save_small
from PyQt5.QtCore import QEventLoop, QTimer

import poreloop
from poreloop.gui.app import application
from poreloop.gui.files.window import FileWindow
from poreloop.gui.live.finder import Finder
from poreloop.gui.live.window import LiveWindow
from poreloop.wire.keys import load_key


def wait(seconds):
    loop = QEventLoop()
    QTimer.singleShot(round(1000 * seconds), loop.quit)
    loop.exec()


def until(condition):
    while not condition():
        wait(0.1)


def keep(picture, name):
    picture.save(str(PICTURES / name))
    save_small(PICTURES / name, name)


def save(window, name, *panels):
    for panel in panels:
        window.bring_forward(panel)
    window.show_message("")
    wait(1.2)
    keep(window.grab(), name)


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
    press(controls.zero)
    press(controls.resume)
    for name in ("offset", "noise", "iv"):
        press(window.pore_tab.buttons[name])
        until(lambda name=name: name in state.experiment.results)
    save(window, "monitor-pore.png", window.histogram, window.notes)
    press(controls.arm)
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
    start_program("ramp")
    wait(25)
    state.zoom_to(2)
    save(window, "monitor-ramp.png", window.results)


def browse(path):
    window = FileWindow(poreloop.open(path), None, [])
    window.resize(1350, 690)
    window.show()
    until(lambda: window.labelling)
    window.state.look_at(0.5, 0.5)
    window.state.pick(1, reveal=False)
    save(window, "monitor-file.png", window.capture, window.scatter)
    window.close()


def main(real_file):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PORELOOP_HOME"] = scratch
        app = application()
        browse(real_file)
        window = LiveWindow(Finder(None, None, load_key()))
        window.resize(1350, 690)
        window.show()
        page = window.start_page
        page.tabs.setCurrentIndex(1)
        page.card.file.field.setText("~/Documents/poreloop/bench.toml")
        page.folder.field.setText("~/Documents/poreloop")
        wait(0.5)
        keep(page.tabs.parentWidget().grab().copy(0, 0, 900, 530), "monitor-card.png")
        page.tabs.setCurrentIndex(0)
        wait(0.5)
        keep(page.tabs.parentWidget().grab().copy(0, 0, 900, 530), "monitor-start.png")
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
    main(sys.argv[1])
