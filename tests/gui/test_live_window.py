"""The real widgets against real daemons, on a simulated pore."""

import os
import threading
import time

import numpy as np
import pytest
from daemon.harness import PATIENT, SIM, daemon
from msgspec.structs import replace
from PyQt5.QtCore import Qt
from PyQt5.QtTest import QTest
from PyQt5.QtWidgets import QApplication, QFileDialog, QLabel, QLineEdit, QMenu, QMessageBox

import poreloop
from poreloop.drivers.sim import hairpin_blockades
from poreloop.gui.files.window import FileWindow
from poreloop.gui.live.finder import Finder
from poreloop.gui.live.window import LiveWindow
from poreloop.gui.views.captions import call_of, outcome_of
from poreloop.models.classifier import Conditions
from poreloop.models.early import EarlyClassifier
from poreloop.models.store import save_model
from poreloop.records import Alarm, Note
from poreloop.wire import messages
from poreloop.wire.client import Client
from poreloop.wire.keys import load_key
from poreloop.wire.registry import Listing, announce, claim_name

SORTING = f"""
{PATIENT}
[rig]
kind = "sim"
buffer = "60s"
capture_rate_hz = 6
[rig.mixture]
9GC = 1
8GC = 1
[rules]
keep = ["9GC"]
hold = "200ms"
"""


@pytest.fixture(scope="module")
def shared_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sorting")
    blockades = [one for species in ("8GC", "9GC") for one in hairpin_blockades(species, 40, 0.1, seed=1)]
    classifier = EarlyClassifier(longest_s=0.06).fit(blockades, ["8GC"] * 40 + ["9GC"] * 40)
    classifier.conditions_ = Conditions(250_000, 10_000, 120)
    save_model(folder / "model.npz", classifier)
    with daemon(folder, SORTING, "--model", "model.npz", "--seed", 1) as run:
        yield run


@pytest.fixture
def run(shared_run):
    shared_run.client.ask(messages.Resume(), 60)
    for command in (messages.Bias(120), messages.Keep(["9GC"]), messages.Arm()):
        assert shared_run.client.ask(command, 60).ok
    return shared_run


def watch(user, run, **options):
    window = user.open(LiveWindow(Finder(run.client.address, None, run.client.key), **options))
    user.until(lambda: window.strip.badge.text() == "ARMED")
    return window


@pytest.fixture
def window(user, run):
    return watch(user, run)


@pytest.fixture
def hold_back(monkeypatch):
    """Make one kind of command slow: it is not sent until the event that is returned is set."""
    ask, release = Client.ask, threading.Event()

    release.awaited = threading.Event()

    def hold_back(kind):
        def slow(client, command, *patience):
            if isinstance(command, kind):
                release.awaited.set()
                release.wait()
            return ask(client, command, *patience)

        monkeypatch.setattr(Client, "ask", slow)
        return release

    yield hold_back
    release.set()


def test_a_late_joiner_sees_what_the_recording_holds(user, run):
    before = run.until(lambda status: status.summary.ejections >= 3 and status.summary.releases >= 2).summary
    window = watch(user, run)
    # A snapshot reaches back 10 s, which a busy machine may have spent on opening the window.
    assert window.state.signal.first < max(before.samples, window.state.signal.end - 9 * 250_000)
    user.until(lambda: window.state.status.summary.captures > before.captures + 3 and len(window.capture.levels))
    user.click(window.pause)
    signal, live = window.state.signal, window.state.experiment
    user.until(lambda: window.state.status.summary.samples > signal.end + 100_000)
    user.until(lambda: poreloop.open(run.out).samples > signal.end + 100_000)
    assert window.state.signal.end == signal.end < live.signal.end

    window.state.look_at(signal.end / 250_000 - 0.01, 0.001)
    user.settle(window)
    outline = window.trace.outline
    assert outline.step == 1
    assert np.array_equal(outline.low, poreloop.open(run.out).read(outline.start, outline.edges[-1]))

    browser = user.open(FileWindow(poreloop.open(run.out)))
    user.until(lambda: browser.labelling)
    filed = browser.state.experiment

    def told(experiment):
        rows = [row for row in experiment.finished() if experiment.events["stop"][row] < signal.end]
        return [(experiment.extent(row), call_of(experiment, row), outcome_of(experiment, row)) for row in rows]

    user.until(lambda: told(live) == told(filed))
    assert {"Ejected: not wanted", "Kept, then released: wanted"} <= {outcome for *_, outcome in told(live)}
    assert filed.classes.colours[filed.classes.code("9GC")] == live.classes.colours[live.classes.code("9GC")]
    user.click(window.pause)
    user.until(lambda: window.state.span[1] > signal.end and window.state.span_s == 10)


def test_every_plot_fills(user, window):
    user.until(lambda: window.counts.counts.get("9GC") and window.counts.counts.get("8GC"))
    user.until(lambda: "confidence" in window.capture.caption.lines[0])
    curves = window.histogram.curve, window.spectrum.curve, window.trends.enrichment, window.latency.curve
    for panel, curve in zip((window.histogram, window.spectrum, window.trends, window.latency), curves, strict=True):
        window.bring_forward(panel)
        user.until(lambda curve=curve: curve.getData()[0] is not None and len(curve.getData()[0]))
    user.until(lambda: window.strip.readings["Open current"].text().startswith(("11", "12")))
    assert window.strip.readings["Samples lost"].text() == "0"


def test_the_buttons_steer(user, run, window):
    controls, strip = window.controls, window.strip
    user.click(controls.disarm)
    user.until(lambda: strip.badge.text() == "DISARMED" and controls.disarm.isChecked())
    assert not run.status().armed
    pulses = run.play(0.3).summary.pulses
    user.click(controls.eject)
    user.until(lambda: window.state.status.summary.pulses > pulses)
    user.enter(controls.bias, "-90.5 mV")
    user.until(lambda: strip.readings["Bias"].text() == "−90.5 mV" and not controls.bias.text())
    user.until(lambda: window.trace.voltage.high[-1] == -90.5)
    user.enter(controls.note, "<b>more KCl")
    user.until(lambda: "<b>more KCl" in window.state.experiment.notes["text"])
    user.until(lambda: any(isinstance(one, Note) and "KCl" in one.text for one in poreloop.open(run.out).journal()))
    user.click(controls.zero)
    user.until(lambda: strip.badge.text() == "HELD AT 0 V")
    assert run.status().bias_mv == 0 and not controls.bias.isEnabled()
    user.until(lambda: controls.resume.text() == "Resume at −90.5 mV")
    user.click(controls.resume)
    user.until(lambda: strip.badge.text() == "DISARMED" and strip.readings["Bias"].text() == "−90.5 mV")


def _menu(user, window):
    (menu := window.findChild(QMenu)).popup(window.pos())
    return menu


def _list(user, window):
    window.filter.showPopup()
    return window.filter.view()


def _file_dialog(user, window):
    user.click(window.model_tab.load_other)
    return window.findChild(QFileDialog)


def _modal_dialog(user, window):
    (box := QMessageBox(window)).setModal(True)
    box.show()
    return box


def _a_recordings_window(user, window):
    return user.open(FileWindow(poreloop.open(window.state.status.recording))).name


@pytest.mark.parametrize("open_it", [_menu, _list, _file_dialog, _modal_dialog, _a_recordings_window])
def test_f12_works_whatever_has_the_keys(user, run, window, open_it):
    opened = open_it(user, window)
    user.until(opened.isVisible)
    QTest.keyClick(opened.window().windowHandle(), Qt.Key_F12)
    user.until(lambda: window.state.status.zeroed)
    (QApplication.activePopupWidget() or opened).close()


def test_an_answer_goes_when_the_state_that_it_tells_of_does(user, run, window):
    user.click(window.controls.disarm)
    user.until(lambda: window.controls.answer.text() == "Disarmed.")
    run.client.arm()
    user.until(lambda: window.strip.badge.text() == "ARMED")
    assert not window.controls.answer.text()


def test_the_keys_steer_even_while_typing(user, run, window):
    def press(key, modifier=Qt.NoModifier):
        user.press(window, key, modifier, once=window.controls.arm.isEnabled)

    press(Qt.Key_F6)
    user.until(lambda: not window.state.status.armed)
    press(Qt.Key_F5)
    user.until(lambda: window.state.status.armed)
    press(Qt.Key_1, Qt.ControlModifier)
    user.until(lambda: window.state.status.keep == ["8GC", "9GC"])
    press(Qt.Key_F3)
    assert window.controls.note.hasFocus()
    press(Qt.Key_F12)
    user.until(lambda: window.state.status.zeroed)


@pytest.mark.parametrize(("typed", "answer"), [("1500", "cap"), ("1,5", "not a bias"), ("nan", "not a bias")])
def test_a_bad_bias_is_refused_and_never_clamped(user, run, window, typed, answer):
    user.enter(window.controls.bias, typed)
    user.until(lambda: answer in window.controls.answer.text())
    assert run.status().bias_mv == 120 and window.strip.readings["Bias"].text() == "120 mV"


def test_controls_show_what_was_confirmed_and_not_what_was_asked(user, run, window, hold_back):
    controls, keep, release = window.controls, window.program_tab.keep, hold_back(messages.Keep)
    other = watch(user, run, view_only=True)
    user.click(keep["8GC"])
    user.click(keep["9GC"])
    user.click(controls.disarm)
    assert [box.isChecked() for box in (*keep.values(), controls.disarm)] == [False, True, False]
    assert "waiting" in controls.answer.text()
    release.set()
    user.until(lambda: [box.isChecked() for box in (*keep.values(), controls.disarm)] == [True, False, True])
    user.until(lambda: other.state.status.keep == ["8GC"] and other.strip.badge.text() == "DISARMED")


@pytest.mark.parametrize("slow", [messages.AddNote, messages.Bias])
def test_zero_volts_overtakes_a_slow_command_and_no_earlier_one_undoes_it(user, run, window, hold_back, slow):
    release = hold_back(slow)
    user.enter(window.controls.note, "first")
    user.enter(window.controls.bias, "150")
    user.until(release.awaited.is_set)
    user.click(window.controls.zero)
    user.until(lambda: window.strip.badge.text() == "HELD AT 0 V")
    release.set()
    user.click(window.controls.disarm)  # it is behind the others
    user.until(lambda: window.controls.answer.text() == "Disarmed.")
    assert run.status().zeroed and run.status().bias_mv == 0


def test_view_only_sends_nothing(user, run, monkeypatch):
    sent, ask = [], Client.ask
    monkeypatch.setattr(
        Client, "ask", lambda client, command, *rest: sent.append(command) or ask(client, command, *rest)
    )
    window = watch(user, run, view_only=True)
    for key in (Qt.Key_F12, Qt.Key_F8, Qt.Key_F6):
        user.press(window, key)
    seq = window.state.status.seq
    user.until(lambda: window.state.status.seq > seq + 1)
    assert not window.findChildren(QLineEdit) and {type(command) for command in sent} == {messages.GetStatus}


def test_a_frozen_monitor_costs_no_sample_and_catches_up(user, run, window):
    window.frames.stop()
    status = run.until(lambda now: now.summary.captures > window.state.status.summary.captures + 4)
    while window.connection._subscriber.receive(0):  # as when its queues overflow
        pass
    window.frames.start()
    user.until(lambda: window.state.signal.end > status.summary.samples)
    experiment = window.state.experiment
    user.until(lambda: abs(len(experiment.finished()) - window.state.status.summary.captures) <= 1)
    user.until(lambda: np.isfinite(window.trace.outline.low[:-1]).all())
    assert status.summary.samples_lost == 0


def test_a_silent_daemon_shows_as_stale_and_holds_nothing_up(user, run, window):
    zero_at = window.controls.zero.mapTo(window, window.controls.zero.rect().center())
    run.processes["main"].suspend()
    try:
        user.until(lambda: window.strip.badge.text() == "NO SIGNAL")
        assert "are old" in window.strip.banner.text() and not window.controls.arm.isEnabled()
        user.click(window.controls.zero)
        user.until(lambda: window.strip.banner.height() > 10)
        assert "waiting" in window.controls.answer.text()
        assert window.controls.zero.mapTo(window, window.controls.zero.rect().center()) == zero_at
    finally:
        run.processes["main"].resume()
    user.until(lambda: window.strip.badge.text() == "HELD AT 0 V")
    assert "are old" not in window.strip.banner.text()
    # A busy machine or a small disk raises alarms of its own.
    user.until(lambda: window.strip.banner.isVisible() == bool(window.state.status.alarms))


def test_it_starts_first_and_finds_its_own_daemon_again(user, tmp_path, shared_run):
    window = user.open(LiveWindow(Finder(None, None, load_key())))
    assert window.start_page.isVisible() and not window.controls.zero.isEnabled()
    with daemon(tmp_path / "first", SIM, "--name", "bench", "--dry-run", connect=False) as first:
        user.until(lambda: window.strip.badge.text() == "DRY RUN")
        experiment, status = window.state.experiment, window.state.status
        user.click(window.record_tab.record)
        user.until(lambda: window.state.status.recording != status.recording)
        end = window.state.signal.end
        user.until(lambda: window.state.signal.end > end)
        assert window.state.experiment is experiment

        with claim_name("bystander", exactly=True):
            announce(Listing("bystander", os.getpid(), shared_run.client.address, ""))
            first.process.kill()
            user.until(lambda: "bench is not running" in window.strip.banner.text())
            assert window.strip.badge.text() == "NO SIGNAL"
            with daemon(tmp_path / "second", SIM, "--name", "bench", connect=False):
                user.until(lambda: window.connection.live and window.state.status.run != status.run)
                assert window.state.experiment is not experiment
                Client(name="bench").ask(messages.Stop(), 60)
                user.until(lambda: window.strip.badge.text() == "ENDED")


def test_a_wrong_key_is_named_as_a_possible_cause(user, run):
    window = user.open(LiveWindow(Finder(run.client.address, None, load_key())))  # this test's home has another
    user.until(lambda: "key" in window.strip.banner.text())
    assert window.state.status is None


def test_alarms_and_candidates_are_plain_text_and_fit_a_laptop(user, window, monkeypatch):
    monkeypatch.setattr(window.connection, "poll", lambda: setattr(window.connection, "_fresh_s", time.monotonic()))
    assert not window.candidates.isVisible()
    window.state.status = replace(
        window.state.status,
        alarms=[Alarm(0, "rupture", "<h1>The membrane has broken.")] + [Alarm(0, "disk", "full " * 20)] * 3,
        candidates=[messages.Candidate("<b>H3.3", 7.5, 2e-6, True), messages.Candidate("H4" * 99, 1.2, 0.3, False)],
        molecules=12,
        recording="x" * 200,
    )
    user.until(window.candidates.isVisible)
    assert [window.candidates.list.topLevelItem(0).text(column) for column in range(3)] == ["✓ <b>H3.3", "7.5", "2e-06"]
    assert "12 molecules" in window.candidates.verdict.text()
    assert "<h1>The membrane has broken." in window.strip.banner.text()
    assert all(one.textFormat() == Qt.PlainText for one in window.findChildren(QLabel) if "<h1>" in one.text())
    assert window.minimumSizeHint().width() <= 1280 and window.minimumSizeHint().height() <= 690
    assert window.controls.eject.height() >= window.controls.eject.sizeHint().height()
