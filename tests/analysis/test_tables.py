import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poreloop import PoreloopError
from poreloop.analysis.tables.writing import as_cell, from_cell, table_writer, write_table

FRAME = pd.DataFrame(
    {
        "label": ['a,"b"\nc', None, "µ 孔"],
        "residual": [0.25, np.nan, -1.5],
        "levels": [1, 2, 3],
        "control": [True, False, True],
    }
)


@pytest.mark.parametrize(("name", "read"), [("t.csv", pd.read_csv), ("t.PARQUET", pd.read_parquet)])
def test_pandas_reads_back_what_was_written_in_pieces(tmp_path, name, read):
    with table_writer(tmp_path / name) as append:
        for piece in (FRAME[:0], FRAME[:1], FRAME[1:2], FRAME[2:]):
            append(piece)
    pd.testing.assert_frame_equal(read(tmp_path / name), FRAME)


@given(st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=5))
def test_any_number_keeps_seven_digits(tmp_path, numbers):
    write_table({"a": np.array(numbers), "b": np.arange(len(numbers))}, tmp_path / "t.csv")
    read = pd.read_csv(tmp_path / "t.csv")
    assert read["a"].tolist() == pytest.approx(numbers, rel=1e-6, abs=1e-290)


def test_a_start_names_its_sample_after_days(tmp_path):
    samples = 3 * 86_400 * 4_166_667 + np.arange(1000)
    write_table({"start_s": samples / 4_166_667}, tmp_path / "t.csv")
    assert np.array_equal(np.round(pd.read_csv(tmp_path / "t.csv")["start_s"] * 4_166_667), samples)


def test_text_is_no_formula_and_numbers_stay_numbers(tmp_path):
    write_table(pd.DataFrame({"label": ["=1+1", "@x", "-ve", "+ve"], "open_pa": -120.0}), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="") as file:
        assert list(csv.reader(file))[1:] == [[text, "-120"] for text in ("'=1+1", "'@x", "'-ve", "'+ve")]


@given(st.text("'=-a \t"))
def test_the_mark_of_text_comes_off_again(text):
    assert from_cell(as_cell(text)) == text


def test_a_failure_leaves_the_old_table(tmp_path):
    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), table_writer(tmp_path / "t.csv") as append:
        append(FRAME)
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_unknown_kind_is_refused(tmp_path):
    with pytest.raises(PoreloopError, match=r"\.csv or \.parquet"):
        write_table(FRAME, tmp_path / "t.xlsx")
