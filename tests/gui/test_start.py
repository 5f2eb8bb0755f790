"""The start screen: the card's form, replays, and opening recordings."""

import tomllib

import numpy as np
import pytest
from PyQt5.QtCore import Qt
from PyQt5.QtTest import QTest

import poreloop
from poreloop.analysis.labels import read_labels
from poreloop.gui.files.window import FileWindow
from poreloop.gui.live.finder import Finder
from poreloop.gui.live.window import LiveWindow
from poreloop.recordings.formats import pores_in
from poreloop.shipped import shipped_config
from poreloop.wire.keys import load_key


@pytest.fixture
def window(user, tmp_path):
    window = user.open(LiveWindow(Finder(None, None, load_key())))
    window.start_page.folder.field.setText(str(tmp_path))
    yield window
    user.windows += window.opener.windows


@pytest.fixture
def page(window):
    return window.start_page


@pytest.fixture
def signal(tmp_path):
    pa = np.random.default_rng(0).normal(100, 1, 1_000_000).astype(np.float32)
    pa.reshape(-1, 10_000)[:, 9000:9500] -= 60
    np.save(tmp_path / "signal.npy", pa)
    return tmp_path / "signal.npy"


def test_the_form_changes_its_own_keys_and_keeps_the_rest_of_a_file(user, page, tmp_path):
    before = shipped_config("ni-axopatch.toml").read_text("utf-8")
    (path := tmp_path / "bench.toml").write_text(before, "utf-8")
    form = user.reveal(page.card)
    user.enter(form.file.field, str(path))
    assert form.fields["rig.gain_telegraph"].text() == "ai1" and form.fields["bias_mv"].text() == "120"
    for typed, answer in (("", "Fill in “Command, mV per V”"), ("2,0", "not a number")):
        user.enter(form.fields["rig.command_mv_per_v"], typed)
        user.click(form.check)
        assert answer in page.message.text() and path.read_text("utf-8") == before
    user.enter(form.fields["rig.command_mv_per_v"], "20")
    form.fields["rig.amplifier"].setCurrentText("plain")
    user.enter(form.fields["rig.pa_per_v"], "100")
    user.enter(form.fields["bias_mv"], "250")
    user.click(form.check)
    user.until(lambda: "the cap is ±200 mV" in page.message.text())
    expected = tomllib.loads(before) | {"bias_mv": 250}
    expected["rig"] |= {"command_mv_per_v": 20, "amplifier": "plain", "pa_per_v": 100}
    del expected["rig"]["gain_telegraph"]
    assert tomllib.loads(after := path.read_text("utf-8")) == expected and "# as NI MAX calls it" in after


@pytest.mark.parametrize(
    ("text", "answer"), [('[rig]\nkind = "sim"', "not for an NI card"), ("[rig", "not valid TOML")]
)
def test_the_form_does_not_overwrite_another_kind_of_file(user, page, tmp_path, text, answer):
    (path := tmp_path / "other.toml").write_text(text)
    user.enter(user.reveal(page.card).file.field, str(path))
    user.click(page.go)
    assert answer in page.message.text() and path.read_text() == text


def test_a_replay_is_refused_in_words_then_runs_and_outlives_the_window(user, window, page, signal):
    user.enter(user.reveal(page.replay).file.field, f'"{signal}"')
    user.click(page.go)
    user.until(lambda: "rate" in page.message.text())
    user.enter(page.replay.form.fields["rate"], "10000")
    user.click(page.go)
    user.until(lambda: window.connection.live and window.trace.isVisible())
    with poreloop.connect() as daemon:
        window.close()
        assert daemon.status().running and daemon.status().rig == "replay"
        daemon.stop()


def test_f12_while_a_run_is_starting_holds_it_at_0_v(user, window, page):
    user.click(page.go)
    user.press(window, Qt.Key_F12)
    user.until(lambda: window.connection.live)
    with poreloop.connect() as daemon:
        try:
            user.until(lambda: window.strip.badge.text() == "HELD AT 0 V")
        finally:
            daemon.stop()
    user.until(lambda: window.end.text() == "Start another run")
    user.click(window.end)
    user.click(page.go)
    user.until(lambda: window.connection.live)
    with poreloop.connect() as daemon:
        daemon.stop()
    assert not window.state.status.zeroed and not window.controls.answer.text()


def test_a_recording_opens_in_a_window_of_its_own(user, window, page, signal):
    user.enter(user.reveal(page.recording).file.field, str(signal))
    user.enter(page.recording.form.fields["rate"], "50000")
    user.click(page.go)
    user.until(lambda: window.opener.windows and window.opener.windows[0].labelling)
    assert len(window.opener.windows[0].state.experiment.events) == 100


def test_a_file_with_several_pores_has_an_overview(user, window, page, data):
    path = data / "fast5" / "bulk_fast5_dummy.fast5"
    user.enter(user.reveal(page.recording).file.field, str(path))
    user.click(page.go)
    user.until(lambda: window.opener.windows)
    (overview,) = window.opener.windows
    user.until(lambda: len(overview.events) == overview.tiles.count())
    user.photograph(overview, "pores")
    counts = poreloop.detect(path, channel="all").groupby("channel", observed=True).size()
    assert sorted(filter(None, overview.events.values())) == sorted(counts)
    QTest.mouseClick(
        overview.tiles.viewport(), Qt.LeftButton, pos=overview.tiles.visualItemRect(overview.tiles.item(1)).center()
    )
    user.until(lambda: overview.opened and overview.opened[1].labelling)
    assert len(overview.opened[1].state.experiment.events) == overview.events[1]


def test_the_pores_of_a_file_share_a_labels_file(user, data, tmp_path):
    pores = pores_in(data / "fast5" / "bulk_fast5_dummy.fast5")[::2]
    for pore, name in zip(pores, "AB", strict=True):
        window = user.open(FileWindow(pore.open()))
        user.until(lambda window=window: window.labelling)
        user.enter(window.name, name)
        window.save_labels(tmp_path / "labels.csv")
    labels = read_labels(tmp_path / "labels.csv")
    assert labels[["channel", "label"]].to_numpy().tolist() == [["Channel_1", "A"], ["Channel_3", "B"]]
