"""A whole day at the bench, from the window alone, in one run: on the rough simulator and on the stand-in card."""

import tomllib
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import psutil
import pytest
from PyQt5.QtCore import Qt
from PyQt5.QtGui import QDesktopServices
from PyQt5.QtWidgets import QMessageBox
from standin.fixtures import new_card  # noqa: F401

import poreloop
from poreloop.daemon.schema import from_text
from poreloop.drivers.settings import SimSettings
from poreloop.gui.live.finder import Finder
from poreloop.gui.live.window import LiveWindow
from poreloop.gui.views.captions import outcome_of
from poreloop.records import Action
from poreloop.wire.keys import load_key
from poreloop.wire.registry import living_daemons

pytestmark = pytest.mark.timeout(600)  # about a minute each, and several on a busy machine

OFFSET_MV = 6
SAMPLE_A_S, SAMPLE_B_S, MIXTURE_S = 20, 28, 34
PATIENT = '[limits]\nhang_after = "60s"  # for a busy test machine\n[rules]\nhold = "150ms"\n'
BENCH = f"""
profile = "rough"
rate_hz = 50_000
offset_mv = {OFFSET_MV}
capture_rate_hz = 30
unzip_time = "2e6s"
unzip_mv = 8
hairpins = {{ 8GC = {{ stay = "0.3s" }}, 9GC = {{ stay = "0.3s" }} }}
mixture = {{}}
troubles = [
    {{ at = "3s", what = "insertion" }},
    {{ at = "{SAMPLE_A_S}s", what = "sample", mixture = {{ 9GC = 1 }} }},
    {{ at = "{SAMPLE_B_S}s", what = "sample", mixture = {{ 8GC = 1 }} }},
    {{ at = "{MIXTURE_S}s", what = "sample", mixture = {{ 8GC = 1, 9GC = 1 }} }},
]
"""


@pytest.fixture
def window(user, tmp_path, monkeypatch):
    window = user.open(LiveWindow(Finder(None, None, load_key())))
    window.start_page.folder.field.setText(str(tmp_path))
    window.browsed = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: window.browsed.append(Path(url.toLocalFile())))
    yield window
    for listing in living_daemons():
        with suppress(psutil.NoSuchProcess):
            psutil.Process(listing.pid).terminate()


def test_a_day_on_the_rough_simulator(user, window, tmp_path, monkeypatch):
    monkeypatch.setattr("poreloop.gui.start.page.start", partial(poreloop.start, seed=1))  # as the stand-in's pore has
    (tmp_path / "day.toml").write_text(f'{PATIENT}[rig]\nkind = "sim"\nbuffer = "60s"\n{BENCH}')
    page = window.start_page
    user.reveal(page.settings).field.setText(str(tmp_path / "day.toml"))
    user.click(page.go)
    Day(user, window).go_through()


def test_a_day_on_the_stand_in_card(user, window, tmp_path, new_card):  # noqa: F811
    card = new_card(pore=msgspec.convert(tomllib.loads(BENCH), SimSettings, dec_hook=from_text))
    (settings := tmp_path / "bench.toml").write_text(f'{PATIENT}[rig]\nkind = "ni"\n')
    page = window.start_page
    form = user.reveal(page.card)
    user.enter(form.file.field, str(settings))
    typed = {"bias_mv": 120, "rig.device": "Dev9", "rig.rate_hz": 50_000, "rig.command_mv_per_v": 20}
    for name, value in (typed | {"rig.gain_telegraph": "ai1", "rig.filter_hz": 10_000}).items():
        user.enter(form.fields[name], str(value))
    user.click(page.go)
    user.until(lambda: "Dev9" in page.message.text())
    assert not living_daemons()
    user.enter(form.fields["rig.device"], "Dev1")
    user.click(page.go)
    Day(user, window).go_through()
    assert card.output_mv == 0 and "for a busy test machine" in settings.read_text()


class Day:
    def __init__(self, user, window):
        self.user, self.window, self.controls = user, window, window.controls

    @property
    def status(self):
        return self.window.state.status

    @property
    def time_s(self):
        return self.status.summary.samples / self.status.rate_hz

    def reading(self, name):
        number = self.window.strip.readings[name].text().split()[0].replace("−", "-").replace(",", "")
        return np.nan if number == "–" else float(number)

    def armed_until(self, condition):
        """The rough bench has a second pore now and then, which disarms the run until it has gone."""

        def arm_again():
            one_pore = self.reading("Conductance") < 1.25 * self.conductance_ns
            if one_pore and not self.status.armed and not self.window.connection.sending:
                self.controls.arm.click()
            return condition()

        self.user.until(arm_again)

    def go_through(self):
        self.user.until(lambda: self.window.connection.live)
        run = self.status.run
        steps = self.watch, self.measure, self.record, self.train, self.sort, self.threshold, self.ramp, self.end
        for step in steps:
            step()
            self.user.photograph(self.window, step.__name__)
        assert self.status.run == run

    def watch(self):
        user, window = self.user, self.window
        assert window.strip.recording.text() == "NOT RECORDING" and "NOT RECORDING" in window.windowTitle()
        user.click(self.controls.disarm)
        user.until(lambda: self.status.pore == "open" and 0.6 < self.reading("Conductance") < 1.5)
        user.enter(self.controls.bias, "0")
        user.until(lambda: self.status.bias_mv == 0 and 2 < self.reading("Mean current") < 12)
        user.until(lambda: 2 < self.reading("Noise (rms)") < 8 and 0.6 < self.reading("Conductance") < 1.5)
        assert not self.status.recordings

    def measure(self):
        user, window, buttons = self.user, self.window, self.window.pore_tab.buttons
        results = window.state.experiment.results
        user.click(buttons["offset"])
        user.until(lambda: self.status.offset_mv and not buttons["offset"].isChecked())
        assert self.status.offset_mv == pytest.approx(-OFFSET_MV, abs=3)
        user.until(lambda: abs(self.reading("Mean current")) < 1)
        user.enter(self.controls.bias, "120")
        for name in ("iv", "noise", "capacitance"):
            user.click(buttons[name])
            user.until(lambda name=name: name in results and window.measurement.shown in results[name].plots)
            assert window.measurement.isVisible() and window.measurement.plot.listDataItems()
            user.photograph(window, name)
        self.conductance_ns = results["iv"].values["positive_ns"]
        assert 0.5 < self.conductance_ns < 3
        first = results["capacitance"]
        user.until(lambda: results["capacitance"] is not first)
        user.click(buttons["capacitance"])
        user.until(lambda: not buttons["capacitance"].isChecked())

    def record(self):
        user, tab = self.user, self.window.record_tab
        user.click(self.controls.arm)
        user.reveal(tab).details[1][1].setText("1 M KCl")
        user.enter(tab.sample, "A")
        user.until(lambda: self.window.strip.recording.text() == "● RECORDING\nA")
        self.collect(until_s=SAMPLE_B_S)
        user.enter(tab.sample, "B & <b>")
        user.until(lambda: len(self.status.recordings) == 2)
        self.collect(until_s=MIXTURE_S)
        user.click(tab.stop)
        user.until(lambda: not self.status.recording)
        described = [poreloop.open(folder).metadata["user"] for folder in self.status.recordings]
        assert described == [{"sample": "A", "buffer": "1 M KCl"}, {"sample": "B & <b>"}]

    def collect(self, until_s):
        enough = self.status.summary.captures + 20
        self.armed_until(lambda: self.status.summary.captures > enough and self.time_s > until_s)

    def train(self):
        user, window, tab = self.user, self.window, self.window.model_tab
        user.until(lambda: tab.samples.topLevelItem(1).text(0))
        user.click(tab.train)
        user.click(tab.job.cancel)
        user.until(lambda: "Cancelled" in window.message.text())
        assert not list(window.folder.glob("*.npz"))
        user.click(tab.train)
        self.armed_until(lambda: tab.job.bar.value() > 0 or not tab.job.busy)
        self.armed_until(lambda: not tab.job.busy)
        trained = window.confusion.trained
        assert trained and window.confusion.isVisible(), window.message.text()
        assert trained.classes == ["A", "B & <b>"]
        assert np.sum(trained.confusion, axis=1).min() >= 10
        user.click(tab.load)
        user.until(lambda: self.status.classes == trained.classes)

    def sort(self):
        user, window, tab = self.user, self.window, self.window.program_tab
        user.click(self.controls.dry_run)
        user.until(lambda: window.strip.badge.text() == "DRY RUN")
        user.click(window.record_tab.record)
        user.click(tab.keep["B & <b>"])
        user.until(lambda: self.status.keep == ["A"])
        before, experiment = self.status.summary, window.state.experiment
        user.until(lambda: any("dry run" in outcome_of(experiment, row) for row in experiment.finished()[-10:]))
        assert self.status.summary.pulses == before.pulses
        user.click(self.controls.arm)
        self.armed_until(lambda: window.strip.badge.text() == "ARMED" and self.reading("Ejected") > before.ejections)
        user.type(tab.form.fields["hold"], "80ms")
        user.type(tab.form.fields["min_confidence"], "0.6")
        user.type(tab.pulse.fields["pulse_mv"], "140")
        user.click(tab.apply)
        user.until(lambda: self.status.program.parameters["min_confidence"] == 0.6 and not tab.apply.isEnabled())
        assert self.status.program.parameters["hold"] == "0.08s" and tab.form.values()["hold"] == "80ms"
        self.armed_until(lambda: (window.state.experiment.voltages["mv"] == -140).any())

    def threshold(self):
        user, window, tab = self.user, self.window, self.window.program_tab
        user.reveal(window.pore_tab)
        user.drag(user.reveal(window.scatter), [(-1.7, 0.1), (-1.2, 0.3), (-1.0, 0.6)])
        user.until(lambda: tab.isVisible() and tab.choice.currentText() == "threshold")
        user.click(tab.apply)
        user.until(lambda: self.status.program.name == "threshold")
        assert window.state.box == pytest.approx((0.1, 0.6, 0.02), rel=0.2)
        assert self.status.program.parameters["high"] == window.state.box.high
        ejections = self.status.summary.ejections
        self.armed_until(lambda: self.status.summary.ejections > ejections + 3)

    def ramp(self):
        user, window, tab = self.user, self.window, self.window.program_tab
        tab.choice.setCurrentText("ramp")
        user.type(tab.form.fields["rates_v_per_s"], "2, 8")
        user.click(tab.apply)
        user.reveal(window.results)
        self.armed_until(
            lambda: window.results.chooser.currentText() == "Escape, mV" and len(window.results.values) > 8
        )
        assert self.controls.step.text().startswith("ramp: ")
        assert 120 < np.median(window.results.values) < 200

    def end(self):
        user, window = self.user, self.window
        user.click(window.end)
        (question,) = window.findChildren(QMessageBox)
        user.press(question, Qt.Key_F12)
        user.until(lambda: self.status.zeroed)
        user.click(question.button(QMessageBox.Yes))
        user.until(lambda: window.strip.badge.text() == "ENDED")
        user.click(window.report)
        user.until(lambda: not window.report_job.busy)
        (page,) = window.browsed
        assert all(Path(folder).name in page.read_text("utf-8") for folder in self.status.recordings)
        journal = poreloop.open(self.status.recordings[-1]).journal()
        assert any(isinstance(entry, Action) and entry.action == "eject" for entry in journal)
        assert window.end.text() == "Start another run"
