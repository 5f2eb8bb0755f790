import pytest
from hypothesis import given
from hypothesis import strategies as st

from poreloop import PoreloopError
from poreloop.recordings.text.decoding import read_text
from poreloop.recordings.text.table import parse_number, read_rows


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["µ", 'who = "Müller"\r\n', "Zeit [µs];I\r\n" + "1,0;2,3\r\n" * 999, ""], ids=len)
def test_text_as_windows_saves_it(tmp_path, text, encoding):
    (path := tmp_path / "a.txt").write_bytes(text.encode(encoding))
    assert read_text(path) == text.replace("\r\n", "\n")


@given(st.text(st.characters(exclude_categories=["C"])))
def test_utf8_is_never_taken_for_another_encoding(tmp_path, text):
    (path := tmp_path / "a.txt").write_bytes(text.encode())
    assert read_text(path) == text


def test_what_is_not_text_or_too_large(tmp_path):
    (path := tmp_path / "a.txt").write_bytes(bytes(range(256)))
    with pytest.raises(PoreloopError, match="not text"):
        read_text(path)
    with pytest.raises(PoreloopError, match="larger than"):
        read_text(path, max_bytes=255)


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("1,5", 1.5),
        (" −2e3 ", -2000),
        ("1.234,5", 1234.5),
        ("1,234.5", 1234.5),
        ("1_0", None),
        ("1,2,3", None),
        ("", None),
    ],
)
def test_numbers(cell, number):
    assert parse_number(cell) == number


def test_rows_by_name(tmp_path):
    (path := tmp_path / "a.csv").write_text('My table\n\nLABEL;Other;Start s\n"a;b";x;1,5\n;;\nc\nd;;;;extra\n')
    rows = read_rows(path, ["start_s", "label"])
    assert [next(rows), next(rows)] == [(4, ["1,5", "a;b"]), (6, ["", "c"])]
    with pytest.raises(PoreloopError, match="line 7: it has more cells"):
        next(rows)
    with pytest.raises(PoreloopError, match="no header with the columns file"):
        next(read_rows(path, ["file"]))
