import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from analysis.pulses import staircases, trace

import poreloop
from poreloop.analysis.events import find_events
from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim import simulate
from poreloop.engine.detector import as_events
from poreloop.recordings.formats import array_recording
from poreloop.recordings.native.folder import RecordingWriter
from poreloop.records import Action, Curve, Decision, Note, Plot, Result, Source, VoltageChange
from poreloop.units import Seconds

ODD = r"<script>$\frac$ & 孔"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.words, self.links, self.sections = set(), [], [], []
        self.feed(path.read_text(encoding="utf-8"))
        pictures = [base64.b64decode(link.partition(",")[2]) for link in self.links if link.startswith("data:")]
        self.drawn = "".join(text for svg in pictures for text in ElementTree.fromstring(svg).itertext())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        self.sections += [value for name, value in attributes if name == "id"]

    def handle_data(self, text):
        self.words.append(text.strip())


@pytest.fixture
def run(tmp_path):
    pa = trace(staircases(41)).pa
    entries = [Note(0, ODD)]
    for index, event in enumerate(as_events(find_events(array_recording(pa, 250e3)))):
        start, wanted = event.sample, index % 2
        entries.append(Decision(start + 50, start, "keep" if wanted else "eject", "", ODD if wanted else "B", 0.9))
        entries += [event] if wanted else [Action(start + 60, start, "none", "dry run"), event]
    with RecordingWriter(tmp_path / "run", Source(250e3, bias_mv=120.0), {"user": {"buffer": ODD}}) as writer:
        writer.write(pa, entries)
    return tmp_path / "run"


def test_a_runs_page_is_complete_self_contained_and_keeps_text_as_text(cli, run, tmp_path):
    assert cli("report", run, "--out", tmp_path / "r.html").code == 0
    page = Page(tmp_path / "r.html")
    assert page.sections == [
        "overview",
        "enrichment",
        "events",
        "dwells",
        "rate",
        "classes",
        "noise",
        "health",
        "settings",
    ]
    assert any("nothing was enriched" in words for words in page.words)
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert "script" not in page.tags
    assert {"41", "21", "20", "+120 mV", ODD, "user.buffer", "min_depth"} <= set(page.words)
    assert any("dry run (21)" in words for words in page.words)
    assert ODD in page.drawn


def test_a_comparison_takes_files_without_events_and_names_a_bad_one(cli, run, tmp_path):
    (tmp_path / "other").mkdir()
    trace([]).pa.tofile(tmp_path / "x.f32")
    np.zeros(3, "f4").tofile(tmp_path / "other" / "x.f32")
    files = [run, tmp_path / "x.f32", tmp_path / "other" / "x.f32", tmp_path / "absent.f32"]
    assert cli("report", *files, "--rate", 250e3, "--out", tmp_path / "r.html").code != 0
    page = Page(tmp_path / "r.html")
    words = "\n".join(page.words).replace("\\", "/")
    assert all(each in words for each in ("3 recordings compared", "other/x.f32", "absent.f32", "No events were found"))
    assert "picture" not in page.tags and page.drawn.count("Share of the time") == 3


def test_a_page_is_only_written_as_html(cli, run, tmp_path):
    assert ".html" in cli("report", run, "--out", tmp_path / "r.pdf").err


def test_the_pores_of_a_file_are_compared_and_a_dead_one_is_named(data, tmp_path):
    page = Page(poreloop.report(data / "fast5" / "bulk_fast5_dummy.fast5", tmp_path / "r.html", channel="all"))
    assert {"2 pores compared", "Channel_1", "Channel_3", "−180 mV"} <= set(page.words)
    assert any("dead" in words and "Channel_2" in words for words in page.words)


def test_a_run_of_ramps_has_its_escape_voltages_and_measurements(tmp_path):
    unzipping = SimSettings(rate_hz=50e3, capture_rate_hz=100, unzip_time=Seconds(200.0), unzip_mv=22.0)
    changes = [
        VoltageChange(start + offset, mv, ramp_samples=ramp)
        for start in range(10_000, 500_000, 10_000)
        for offset, mv, ramp in ((0, 300.0, 4500), (5000, 120.0, 0))
    ]
    recording, _ = simulate(unzipping, 10.0, seed=1, voltages=changes)
    result = Result(9, "iv", ODD, {}, [Plot(ODD, "pA", [Curve([0, 1], [0, 2], ODD)], log_y=True)])
    with RecordingWriter(tmp_path / "run", recording.source, {}) as writer:
        writer.write(recording.read_raw(0, recording.samples), [result, *changes])
    page = Page(poreloop.report(tmp_path / "run", tmp_path / "r.html"))
    assert {"escapes", "results"} <= set(page.sections) and ODD in page.words and ODD in page.drawn
    fitted = next(words for words in page.words if words.startswith("= ") and words.endswith(" mV"))
    assert float(fitted.split()[1]) == pytest.approx(22, abs=6)
