"""Browsing and labelling, with the mouse and keys."""

from xml.etree import ElementTree

import numpy as np
import pytest
from PyQt5.QtCore import QPointF, Qt
from PyQt5.QtGui import QColor, QImage
from PyQt5.QtWidgets import QMessageBox

import poreloop
from poreloop.analysis.labels import read_labels
from poreloop.gui.files.window import FileWindow
from poreloop.palette import CLASS_COLOURS
from poreloop.recordings.native.folder import RecordingWriter
from poreloop.records import Event, Gap, Note, Scaling, Source, VoltageChange

RATE_HZ = 50_000
STARTS = 25_000 + 5000 * np.arange(80)
SHORT_CLOUD = [(-3.0, 0.45), (-2.4, 0.45), (-2.4, 0.75), (-3.0, 0.75)]  # in log10(dwell) and residual
LONG_CLOUD = [(-2.0, 0.1), (-1.5, 0.1), (-1.5, 0.4), (-2.0, 0.4)]


@pytest.fixture
def path(tmp_path):
    """Short shallow blockades in turn with long ones of two levels."""
    rng = np.random.default_rng(0)
    pa = np.full(450_000, 100.0)
    for start in STARTS[0::2]:
        pa[start : start + rng.integers(80, 130)] = rng.uniform(57, 63)
    for start in STARTS[1::2]:
        pa[start : start + rng.integers(800, 1100)] = rng.uniform(17, 23)
        pa[start : start + 400] += 15
    np.save(tmp_path / "mixed.npy", (pa + rng.normal(0, 2, len(pa))).astype(np.float32))
    return tmp_path / "mixed.npy"


def browse(user, path, **options):
    arguments = [f"--rate={rate_hz}" for rate_hz in options.values()]
    window = user.open(FileWindow(poreloop.open(path, **options), None, arguments))
    user.until(lambda: window.labelling)
    user.settle(window)
    return window


@pytest.fixture
def window(user, path):
    return browse(user, path, rate_hz=RATE_HZ)


def ink(panel):
    """Which pixels of a plot are dark."""
    image = panel.grab().toImage().convertToFormat(QImage.Format_Grayscale8)
    return np.frombuffer(image.bits().asstring(image.sizeInBytes()), np.uint8).reshape(image.height(), -1) < 80


def test_from_a_mixed_recording_to_a_model(user, window, path):
    user.drag(window.scatter, SHORT_CLOUD)
    assert window.state.selected.tolist() == list(range(0, 80, 2))
    user.enter(window.name, "<b>short & shallow")
    user.settle(window)
    user.drag(window.scatter, LONG_CLOUD)
    user.enter(window.name, "long")
    user.settle(window)
    assert window.counts.counts == {"<b>short & shallow": 40, "long": 40}
    user.click(window.save)
    user.answer_file_dialog(window, saved := path.with_name("labels.csv"))
    labels = read_labels(saved)
    assert labels["label"].tolist() == ["<b>short & shallow", "long"] * 40
    assert labels["start_s"].to_numpy() == pytest.approx(STARTS / RATE_HZ, abs=1e-4)
    user.click(window.train)
    user.until(lambda: not window.job.busy)
    assert window.confusion.trained, window.message.text()
    assert window.confusion.trained.confusion == [[40, 0, 0], [0, 40, 0]]
    assert path.with_name("model-1.npz").is_file()


def test_names_can_be_added_to_undone_and_taken_up_again(user, window, path):
    user.drag(window.scatter, SHORT_CLOUD)
    user.enter(window.name, "9GC")
    user.settle(window)
    user.drag(window.scatter, LONG_CLOUD)
    user.enter(window.name, "9gc")
    user.until(lambda: window.counts.counts == {"9GC": 80})
    user.press(window, Qt.Key_Z, Qt.ControlModifier)
    user.until(lambda: window.counts.counts == {"9GC": 40, "": 40})
    user.drag(window.scatter, SHORT_CLOUD)
    user.settle(window)
    user.drag(window.scatter, LONG_CLOUD, Qt.ShiftModifier)
    assert len(window.state.selected) == 80
    user.enter(window.name, "Unknown")
    assert "choose another name" in window.message.text()

    saved = path.with_name("mixed-labels.csv")
    saved.write_text("file,start_s,dwell_s,label\nother.abf,1,0.5,9TA\n")
    user.press(window, Qt.Key_S, Qt.ControlModifier)
    user.answer_file_dialog(window, saved)
    assert read_labels(saved)["label"].value_counts().to_dict() == {"9GC": 40, "9TA": 1}
    again = browse(user, path, rate_hz=RATE_HZ)
    assert again.counts.counts == {"9GC": 40, "": 40} and not again.labelling.unsaved


def test_unsaved_names_are_not_dropped_without_a_word(user, window, monkeypatch):
    user.enter(window.name, "first")
    monkeypatch.setattr(QMessageBox, "exec", lambda *_: QMessageBox.Cancel)
    assert not window.close() and window.isVisible()
    monkeypatch.setattr(QMessageBox, "exec", lambda *_: QMessageBox.Discard)
    assert window.close()


def test_a_point_leads_to_its_event_and_keys_to_the_next(user, window, path):
    events = poreloop.detect(path, rate_hz=RATE_HZ)
    row = events["dwell_s"].idxmax()
    user.click_at(window.scatter, np.log10(events["dwell_s"][row]) + 0.01, events["residual"][row])
    user.settle(window)
    row = window.state.current_row
    assert events["dwell_s"][row] > 0.02 and window.capture.start == round(events["start_s"][row] * RATE_HZ)
    assert window.state.start_s < events["start_s"][row] < window.state.start_s + window.state.span_s < 9
    assert np.diff(window.capture.levels[:, 2]) == pytest.approx([-15], abs=1)
    for key, moved in ((Qt.Key_Left, -1), (Qt.Key_Right, 0)):
        user.press(window, key)
        assert window.state.current_row == row + moved
    user.press(window, Qt.Key_Home)
    user.settle(window)
    user.click_at(window.trace, (STARTS[11] + 400) / RATE_HZ, 50)
    assert window.state.current_row == 11


def test_the_wheel_zooms_down_to_single_samples_and_a_drag_pans(user, window, path):
    user.scroll(window.trace, 4.5, 50, notches=40)
    user.settle(window)
    outline = window.trace.outline
    assert outline.step == 1 and len(outline.low) <= 12 and outline.start == pytest.approx(4.5 * RATE_HZ, abs=500)
    assert np.array_equal(outline.low, np.load(path)[outline.start :][: len(outline.low)])
    user.scroll(window.trace, window.state.start_s + window.state.span_s / 2, 50, notches=-24)
    user.settle(window)
    start_s, span_s = window.state.start_s, window.state.span_s
    user.drag(window.trace, [(start_s + share * span_s, 50) for share in (0.75, 0.5, 0.25)])
    assert window.state.start_s == pytest.approx(start_s + span_s / 2, abs=span_s / 100)


def test_a_spike_of_one_sample_shows_in_the_whole_recording(user, tmp_path):
    pa = np.random.default_rng(0).normal(100, 1, 3_000_000).astype(np.float32)
    pa[2_000_001] = 160
    np.save(tmp_path / "spike.npy", pa)
    trace = browse(user, tmp_path / "spike.npy", rate_hz=RATE_HZ).trace
    spike = trace.mapFromScene(trace.box.mapViewToScene(QPointF(40, 150)))
    (columns,) = np.nonzero(ink(trace)[spike.y(), 80 : trace.width()])
    assert len(columns) and np.abs(columns + 80 - spike.x()).max() <= 3


def test_histogram_and_spectrum_are_of_what_is_in_view(user, window):
    window.state.look_at(0, 0.45)
    window.bring_forward(window.histogram)
    user.settle(window)
    pa, log_counts = window.histogram.curve.getData()
    assert pa[log_counts.argmax()] == pytest.approx(100, abs=1) and pa.min() > 85
    window.bring_forward(window.spectrum)
    user.settle(window)
    assert np.median(10 ** window.spectrum.curve.getData()[1]) == pytest.approx(2**2 / (RATE_HZ / 2), rel=0.15)


def test_a_runs_marks_are_shown(user, tmp_path):
    raw = np.full(100_000, 1000, np.int16)
    raw[70_000] = 32767
    source = Source(RATE_HZ, "int16", Scaling((0.0, 0.1), (-32768, 32767)), bias_mv=120.0)
    pulse = [VoltageChange(20_000, -120.0, pulse=True), VoltageChange(20_003, 120.0)]
    with RecordingWriter(tmp_path / "run", source, {}) as writer:
        ejected = Event(10_000, 20_000, 100.0, 1.0, 0.3, 120.0, "ejected")
        writer.write(raw, [ejected, *pulse, Gap(50_000, 500), Note(60_000, "<i>salt")])
    window = browse(user, tmp_path / "run")
    trace, experiment = window.trace, window.state.experiment
    assert experiment.extent(0) == (10_000, 20_000)
    assert experiment.notes["text"].tolist() == ["<i>salt"] and window.strip.readings["Gaps"].text() == "1 !"
    for marked, sample in ((trace.clipped_steps()[1], 70_000), (trace.voltage.low == -120, 20_000)):
        assert np.flatnonzero(marked).tolist() == [sample // trace.outline.step]
    assert (trace.voltage.high == 120).all()


@pytest.mark.parametrize("kind", ["png", "svg"])
def test_every_plot_is_exported(user, window, tmp_path, kind):
    user.drag(window.scatter, LONG_CLOUD)
    user.enter(window.name, "a<b&c")
    for panel in window.panels:
        user.choose(window, f"{panel.title}…", nth=kind == "svg")
        user.settle(window)
        user.answer_file_dialog(window, saved := tmp_path / f"{panel.title}.{kind}")
        if kind == "png":
            assert QImage(str(saved)).width() == pytest.approx(2 * panel.width(), abs=4)
        else:
            assert ElementTree.parse(saved).getroot().tag.endswith("svg")
    if kind == "svg":
        drawing = ElementTree.parse(tmp_path / "Dwell and residual.svg")
        assert "a<b&c" in "".join(drawing.getroot().itertext())
        assert len(drawing.findall(".//{*}circle")) >= 75 and not drawing.findall(".//{*}image")
    else:
        picture = QImage(str(tmp_path / "Classes.png"))
        assert QColor(CLASS_COLOURS[0]) in (picture.pixelColor(200, y) for y in range(picture.height()))


def test_no_output_replaces_the_recording(user, window, path):
    before = path.read_bytes()
    user.enter(window.name, "first")
    for open_dialog in (window.save.click, lambda: user.choose(window, "Trace…")):
        window.show_message("")
        open_dialog()
        user.answer_file_dialog(window, path)
        assert "would be overwritten" in window.message.text()
    assert path.read_bytes() == before


def test_the_layout_is_remembered(user, window, path):
    window.bring_forward(window.spectrum)
    user.settle(window)
    usual = window.capture.width()
    window.capture.parent().parent().parent().setSizes([600, 200, 300])
    user.settle(window)
    width = window.capture.width()
    window.close()
    again = browse(user, path, rate_hz=RATE_HZ)
    assert again.spectrum.isVisible() and again.capture.width() == pytest.approx(width, abs=8)
    assert width > usual + 50


@pytest.mark.parametrize("pa", [np.zeros(3), np.zeros(5000)])
def test_odd_signals_open(user, tmp_path, pa):
    np.save(tmp_path / "odd.npy", pa.astype(np.float32))
    window = browse(user, tmp_path / "odd.npy", rate_hz=RATE_HZ)
    for panel in window.panels:
        window.bring_forward(panel)
        user.settle(window)
        panel.grab()
        assert not any("error" in line for line in panel.caption.lines)
    user.press(window, Qt.Key_Right)
    assert window.strip.readings["Events"].text() == "0"


def test_a_damaged_file_is_named_and_the_rest_can_be_seen(user, tmp_path):
    np.save(tmp_path / "damaged.npy", np.r_[np.ones(5000), np.inf, np.ones(5000)].astype(np.float32))
    window = user.open(FileWindow(poreloop.open(tmp_path / "damaged.npy", rate_hz=RATE_HZ)))
    user.until(lambda: window.strip.badge.text() == "FAILED" and "sample 5,000" in window.strip.banner.text())
    window.state.look_at(0, 0.05)
    user.settle(window)
    assert (window.trace.outline.low == 1).all()


def test_a_real_recording_has_the_events_that_detect_finds(user, data):
    path = data / "mosaic" / "peg_500khz.f32"
    window = browse(user, path, rate_hz=500_000)
    starts = window.state.experiment.events["sample"]
    assert starts / 500_000 == pytest.approx(poreloop.detect(path, rate_hz=500_000)["start_s"].to_numpy())
    assert len(starts) > 350


def test_mains_hum_is_not_drawn_as_segments(user, tmp_path):
    time_s = np.arange(4 * RATE_HZ) / RATE_HZ
    pa = np.random.default_rng(0).normal(100, 2, len(time_s)) + 4 * np.sin(2 * np.pi * 50.1 * time_s)
    pa -= 60 * (abs(time_s - 3) < 0.1) + 15 * (abs(time_s - 3.05) < 0.05)
    np.save(tmp_path / "hum.npy", pa.astype(np.float32))
    window = browse(user, tmp_path / "hum.npy", rate_hz=RATE_HZ)
    assert window.capture.levels[:, 2] == pytest.approx([40, 25], abs=0.5)
