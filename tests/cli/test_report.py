import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from analysis.pulses import staircases, trace

from poreloop.analysis.events import find_events
from poreloop.engine.detector import as_events
from poreloop.recordings.formats import array_recording
from poreloop.recordings.native.folder import RecordingWriter
from poreloop.records import Action, Decision, Note, Source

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
