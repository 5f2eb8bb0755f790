from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poreloop import PoreloopError
from poreloop.analysis.labels import read_labels, write_labels

HEADER = "file,start_s,dwell_s,label\n"


def test_labels_move_with_their_recording(tmp_path):
    (folder := tmp_path / "old").mkdir()
    names = ["001", "NA", "=x", None]
    table = pd.DataFrame({"file": str(folder / "a.abf"), "start_s": 7200.000004, "dwell_s": 0.5, "label": names})
    write_labels(table, folder / "labels.csv")
    moved = folder.rename(tmp_path / "new")
    expected = [[str(moved / "a.abf"), 7200.000004, 0.5, name] for name in names[:3]]
    assert read_labels(moved / "labels.csv").to_numpy().tolist() == expected


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffFile;Start_s;Dwell_s;Label\r\na.abf;1,5;2,5E-01;deep\r\n;;;\r\n",
        "My labels\n\nlabel\tnote\tfile\tstart_s\tdwell_s\ndeep\t\ta.abf\t1.5\t0.25\n\t\ta.abf\t2\t1\n",
        'file, start_s, dwell_s, label\n\n"a.abf", 1.5, .25, "deep"',
    ],
)
def test_a_spreadsheets_ways_give_the_same_labels(tmp_path, text):
    (tmp_path / "l.csv").write_bytes(text.encode())
    assert read_labels(tmp_path / "l.csv").to_numpy().tolist() == [[str(tmp_path / "a.abf"), 1.5, 0.25, "deep"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,start_s,label\n", "no header with the columns"),
        (HEADER + "a.abf,soon,1,deep\n", "line 2: 'soon'"),
        (HEADER + "a.abf,1,5,0,25,deep\n", "line 2: it has more cells"),
        (HEADER + ",1,1,deep\n", "names no file"),
    ],
)
def test_a_fault_is_named(tmp_path, text, message):
    (tmp_path / "l.csv").write_text(text)
    with pytest.raises(PoreloopError, match=message):
        read_labels(tmp_path / "l.csv")


@settings(max_examples=80)
@given(st.lists(st.sampled_from([",", ",1,1,a\n", '"', "\n", "\r", "\0", "nan", "-1", "a", "é" * 300]), max_size=12))
def test_any_text_gives_labels_or_a_message(tmp_path, pieces):
    (tmp_path / "l.csv").write_bytes((HEADER + "".join(pieces)).encode())
    with suppress(PoreloopError):
        assert (read_labels(tmp_path / "l.csv")["start_s"] >= 0).all()


def test_an_accent_is_one_letter_however_it_is_spelt(tmp_path):
    (tmp_path / "labels.csv").write_text(f"{HEADER}a.abf,1,1,pr\u00e9\na.abf,3,1,pre\u0301\n", encoding="utf-8")
    assert read_labels(tmp_path / "labels.csv")["label"].tolist() == ["pré", "pré"]
