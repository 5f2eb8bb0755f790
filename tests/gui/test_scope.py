"""The display's filter, the cursors, the lists and the captions."""

import numpy as np
import pytest
from PyQt5.QtCore import Qt
from PyQt5.QtTest import QTest
from scipy.ndimage import gaussian_filter1d

import poreloop
from poreloop.dsp.gaussian import gaussian_low_pass
from poreloop.gui.data.low_pass import LowPassed
from poreloop.gui.data.rings import Rings
from poreloop.gui.files.window import FileWindow
from poreloop.recordings.native.folder import RecordingWriter
from poreloop.records import (
    Action,
    Alarm,
    Annotation,
    Curve,
    Decision,
    Event,
    Note,
    Plot,
    Result,
    Source,
    VoltageChange,
)

RATE_HZ = 50_000
NOISE = np.random.default_rng(0).normal(100, 5, 20 * RATE_HZ).astype(np.float32)
WHY = "the limit of twenty pulses a second had been reached, and the loop was behind the signal as well"


@pytest.mark.parametrize("cutoff_hz", [10, 300, 6000])
def test_the_filter_is_scipys_gaussian_and_3_db_down_at_its_cutoff(cutoff_hz):
    pa = NOISE[:20_001]
    expected = gaussian_filter1d(pa.astype(float), 0.13250 * RATE_HZ / cutoff_hz, truncate=6)
    assert gaussian_low_pass(pa, RATE_HZ, cutoff_hz) == pytest.approx(expected, abs=0.02)
    wave = np.sin(2 * np.pi * cutoff_hz / RATE_HZ * np.arange(RATE_HZ))
    assert gaussian_low_pass(wave, RATE_HZ, cutoff_hz)[10_000:40_000].std() == pytest.approx(0.5, rel=0.01)


def test_a_live_signal_is_filtered_as_if_it_had_come_at_once():
    rings, whole = Rings(RATE_HZ, 50), gaussian_low_pass(NOISE, RATE_HZ, 200)
    filtered = LowPassed(rings, 200)
    for start in range(0, len(NOISE), 12_500):
        rings.add_raw(start, NOISE[start : start + 12_500])
        rings.add_envelope(start, np.tile(np.float32([80, 120]), 250))
        while filtered.is_behind:
            filtered.extend()
    assert filtered.read(400_000, 400_100) == pytest.approx(whole[400_000:400_100], abs=1e-3)
    for start in (0, 990_000):
        outline = filtered.outline(start, len(NOISE), 500)
        assert outline.high == pytest.approx(np.maximum.reduceat(whole, outline.edges[:-1]), abs=0.5)


@pytest.fixture
def window(user, tmp_path):
    pa, entries = NOISE.copy(), []
    for number, start in enumerate(range(100_000, 900_000, 20_000)):
        stop, fast = start + (5000 if number % 4 else 500), number % 2
        pa[start:stop] -= 70
        entries += [Event(start, stop, 100.0, 5.0, 0.3, 120.0, "natural")]
        entries += [Annotation(stop, start, {"ramp_v_per_s": 1 + 9 * fast, "escape_mv": 150 + number})]
    entries += [Decision(100_100, 100_000, "eject", "not wanted", "9TA", 0.9), Action(100_101, 100_000, "none", WHY)]
    entries += [
        Note(250_000, "<i>more salt"),
        Alarm(700_000, "clog", "Clogged."),
        VoltageChange(950_000, 20.0, 0, False, 25_000),
    ]
    iv = Plot("<b>Voltage (mV)", "Current (pA)", [Curve([-100, 0, 100], [-80, 0, 100], points=True)])
    entries += [Result(50_000, "iv", "1 nS", {}, [iv]), Result(40_000, "mine", "No plot.", {})]
    with RecordingWriter(tmp_path / "run", Source(RATE_HZ, bias_mv=120.0), {}) as writer:
        writer.write(pa, sorted(entries, key=lambda entry: entry.sample))
    window = user.open(FileWindow(poreloop.open(tmp_path / "run")))
    user.until(lambda: window.labelling)
    user.settle(window)
    return window


def test_the_filter_quietens_the_trace_at_any_zoom(user, window):
    window.filter.setCurrentText("Filter 500 Hz")
    for span_s in (20, 1.5, 0.01):
        window.state.look_at(0, span_s)
        user.until(lambda: not window.state.displayed.is_behind)
        user.settle(window)
        assert 100 < window.trace.outline.high.max() < 104
    window.filter.setCurrentText("No filter")
    user.settle(window)
    assert window.trace.outline.high.max() > 110


def test_cursors_give_their_differences(user, window):
    window.filter.setCurrentText("Filter 100 Hz")
    window.state.look_at(2.2, 0.6)
    user.click(window.cursors)
    user.settle(window)
    user.drag(window.trace, [(2.4, 50), (2.42, 50), (2.45, 50)])
    user.settle(window)
    assert window.state.start_s == 2.2 and window.state.cursors_s == pytest.approx([2.45, 2.6], abs=1e-3)
    words = window.trace.caption.lines[0].split()
    assert float(words[words.index("ΔI") + 1]) == pytest.approx(70, abs=2)
    assert float(words[words.index("Δt") + 1]) == pytest.approx(150, abs=1)
    assert float(words[words.index("mean") + 1]) == pytest.approx(100 - 70 / 3, abs=1)


def test_a_note_leads_to_its_time(user, window):
    notes = user.reveal(window.notes)
    user.until(notes.count)
    assert [notes.item(row).text() for row in range(2)] == ["0:00:14  Alarm: Clogged.", "0:00:05  <i>more salt"]
    QTest.mouseClick(notes.viewport(), Qt.LeftButton, pos=notes.visualItemRect(notes.item(0)).center())
    assert window.state.start_s + window.state.span_s / 2 == pytest.approx(14)


def test_dwells_and_escape_voltages_are_counted(user, window):
    for panel in (window.dwell, window.results):
        user.reveal(panel)
    user.settle(window)
    heights = window.dwell.heights[""]
    assert heights[heights > 0] == pytest.approx([9, 30], rel=0.01) and window.dwell.heights["9TA"].any()
    assert sorted(window.results.values) == list(range(150, 190))
    assert [name for name, _ in window.results.legend] == ["1", "10"]


def test_a_runs_measurements_and_ramps_are_drawn(user, window):
    view = user.reveal(window.measurement)
    user.settle(window)
    assert view.plot.listDataItems()[0].getData()[1].tolist() == [-80, 0, 100]
    assert view.bottom.label.toPlainText().strip() == "<b>Voltage (mV)"
    view.chooser.setCurrentText("mine")
    user.until(lambda: "No plot." in view.caption.lines)
    voltage = window.trace.voltage
    assert voltage.high == pytest.approx(np.interp(voltage.edges[:-1], [950_000, 975_000], [120, 20]), abs=0.01)


def test_a_caption_is_never_cut_off(user, window):
    caption = window.capture.caption
    assert WHY in caption.lines[1]
    for size in ((1350, 690), (1100, 690)):
        window.resize(*size)
        user.settle(window)
        areas = [area for *_, area in caption.laid_out()]
        assert areas[1].height() > 20 and areas[-1].bottom() <= caption.size().height()
