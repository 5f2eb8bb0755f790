from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings.makers import pore, voltages

import poreloop
from poreloop import PoreloopError
from poreloop.recordings.text import rows as trace_rows

PA = np.round(pore(700).astype(float), 2)
TIME_S = np.arange(700) / 250_000


@pytest.fixture
def read(tmp_path):
    def write_and_open(text, encoding="utf-8", **options):
        (path := tmp_path / "trace.csv").write_bytes(text.encode(encoding))
        return poreloop.open(path, **options)

    return write_and_open


def table(header, *columns, separator=","):
    rows = (separator.join(f"{value:.15g}" for value in row) for row in zip(*columns, strict=True))
    return "\n".join([header, *rows, ""]).lstrip("\n")


def assert_true(recording):
    assert recording.rate_hz == 250_000
    np.testing.assert_allclose(recording.read(), PA, rtol=1e-6)


@pytest.mark.parametrize(
    ("header", "per_s", "per_pa"),
    [
        ("Time (ms),I [nA]", 1e3, 1e-3),
        ("TIME_SECONDS,CURRENT_PICOAMPS", 1, 1),
        ("t/µs,I/µA", 1e6, 1e-6),
        ("time in milliseconds,current in nano amperes", 1e3, 1e-3),
        ("timeMs,currentNA", 1e3, 1e-3),
        ('"Time, s","Current, A"', 1, 1e-12),
        ("Zeit [min],Trace #1 (filtered) (fA)", 1 / 60, 1e3),
        ("time,current\nms,nA", 1e3, 1e-3),
        ("time,current\n(us),(A)", 1e6, 1e-12),
        ("ms,nA", 1e3, 1e-3),
        ("Time M S,current_n_a", 1e3, 1e-3),
        ("time,current_nA\nms,-", 1e3, 1e-3),
        ("t（ms）,I（nA）", 1e3, 1e-3),
        ("# t_s, ch1_nA", 1, 1e-3),
        ("time,current", 1, 1),
        ("Timestamp (sec),Ionic current", 1, 1),
        ("time_s,pore A", 1, 1),
        ("", 1, 1),
    ],
)
def test_units_come_from_the_header(read, header, per_s, per_pa):
    assert_true(read(table(header, TIME_S * per_s, PA * per_pa)))


CLEAN = table("Time (µs),I (nA)", TIME_S * 1e6 + 0.5, PA / 1000)
SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "blanks and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": '"' + CLEAN.replace(",", '","').replace(".", ",").replace("\n", '"\n"')[:-1],
    "aligned": CLEAN.replace(",", "    ").replace("\n", " \n  "),
    "padded": CLEAN.replace(",", " , "),
    "titles": "Pore 7, 1 M KCl\nRange,20 pA\n2024,5\n\n" + CLEAN,
    "empty rows": "\n,\n" + CLEAN.replace("5\n", "5\n\n,\n") + "\n\n",
    "comments": CLEAN.replace("7\n", "7\n# added salt, 5 ml\n"),
    "empty columns": "," + CLEAN.replace("\n", ",,\n,")[:-1],
    "a column of words": CLEAN.replace("\n", ",ok\n"),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "pandas index": table(",Time (s),I (pA)", range(700), TIME_S, PA),
    "time last": table("I (pA),t (s)", PA, TIME_S),
    "axon text": 'ATF\t1.0\n1\t2\n"Comment="\n' + CLEAN.replace(",", "\t"),
}


@pytest.mark.parametrize("name", SAVED)
def test_as_people_save_it(read, name):
    assert_true(read(SAVED[name]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    assert_true(read(CLEAN, encoding))


@pytest.mark.parametrize("header", ["", "current", "My pore\n\nI (pA)", "My pore"])
@pytest.mark.parametrize("decimal", ".,")
def test_one_column(read, header, decimal):
    text = table(header, PA).replace(".", decimal)
    assert_true(read(text, rate_hz=250_000))
    with pytest.raises(PoreloopError, match="give --rate"):
        read(text)


@pytest.mark.parametrize("first", ["overload", "--", "12O.5"])
def test_a_first_line_that_may_be_a_damaged_sample_is_not_dropped_in_silence(read, first):
    recording = read(table(first, PA), rate_hz=250_000)
    assert_true(recording)
    assert f"{first!r} is taken for a heading" in recording.notes[0]
    assert read(table("I (pA)", PA), rate_hz=250_000).notes == []


@pytest.mark.parametrize("start_s", [-0.001, 3600.123456, 1.7e9])
def test_times_may_start_anywhere(read, start_s):
    assert_true(read("t (s),I (pA)\n" + "".join(f"{start_s + t:.6f},{pa}\n" for t, pa in zip(TIME_S, PA, strict=True))))


def test_rounded_times_give_the_round_rate(read):
    assert read(table("t (s),I (pA)", np.round(np.arange(700) / 300_000, 6), PA)).rate_hz == 300_000


@pytest.mark.parametrize(("header", "per_s", "digits"), [("t (s),I (pA)", 1, 5), ("time,I", 1e3, 2)])
def test_coarsely_rounded_times_are_checked_against_the_given_rate(read, header, per_s, digits):
    times = np.round(TIME_S * per_s, digits)
    assert_true(read(table(header, times, PA), rate_hz=250_000))
    with pytest.raises(PoreloopError, match="give --rate"):
        read(table(header, times, PA))
    with pytest.raises(PoreloopError, match="uneven"):
        read(table(header, times, PA), rate_hz=200_000)
    with pytest.raises(PoreloopError, match="uneven"):
        read(table(header, np.delete(times, 300), np.delete(PA, 300)), rate_hz=250_000)


def test_a_missing_row_does_not_pass_for_rounding(read):
    with pytest.raises(PoreloopError, match="uneven"):
        read(table("t (ms),I (pA)", np.delete(np.arange(701), 300), PA), rate_hz=1000)


def test_counts_and_times_without_a_unit_need_the_rate(read):
    for text in (table("sample,I", range(700), PA), table("", range(700), PA), table("time,I", TIME_S * 1e3, PA)):
        assert_true(read(text, rate_hz=250_000))
        with pytest.raises(PoreloopError, match="give --rate"):
            read(text)


def test_a_voltage_column(read):
    recording = read(table("t (s),U (V),I (pA)", TIME_S, np.repeat([0.1, -0.1], 350), PA))
    assert_true(recording)
    assert (recording.source.bias_mv, voltages(recording)) == (100, [(350, -100)])


def with_line(number, line):
    lines = CLEAN.split("\n")
    lines[number - 1] = line
    return "\n".join(lines)


REFUSED = [
    (table("t (s),I (furlongs)", TIME_S, PA), "'furlongs' is not a known unit of current"),
    (table("t (s),current_counts", TIME_S, PA), "'counts' is not a known unit of current"),
    (table("t (s),U (mV)", TIME_S, PA), "no current channel"),
    (table("t (s),U (mV),flag", TIME_S, PA, PA), "no current channel"),
    (table("t (s),left,right", TIME_S, PA, PA), "--channel"),
    (table("t (ticks),I (pA)", TIME_S, PA), "'ticks' is not a known unit of time"),
    (table("Units: nA\nt (s),I", TIME_S, PA), "nA, if the title is right"),
    (table("t (s),I", TIME_S, PA * 1e-12), "too small for pA"),
    (table("t (s),I (pA)", TIME_S + np.random.default_rng(0).uniform(0, 4e-7, 700), PA), "uneven"),
    (table("t (s),I (pA)", TIME_S + TIME_S**2, PA), "uneven"),
    (table("t (s),I (pA)", TIME_S * 0, PA), "uneven"),
    (with_line(400, ""), "line 401: the times are uneven"),
    (with_line(3, "overload,overload"), "line 3: 'overload' is not a number"),
    (with_line(650, "2592.5,inf"), "line 650: 'inf' is infinite"),
    (with_line(650, "2592.5,1,2"), "line 650: it has 3 cells"),
    ("I (pA)\n120.5\n121.5\n122.5\n--\n120.5\n", "line 5: '--' is not a number"),
    ("t,I (pA)\n12:00:01,5\n12:00:02,6\n", "'12:00:02', which are not plain numbers"),
    ("120,5\n119,7\n121,3\n118,2\n", "decimal comma, or two numbers"),
    ("t (s),I (pA)\n", "no rows of numbers"),
    ("1.5," * 5000, "a row for each sample"),
]


@pytest.mark.parametrize(("text", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_refusals_name_the_cause(read, text, cause):
    with pytest.raises(PoreloopError, match=cause):
        read(text)


def test_options_against_the_header(read):
    assert_true(read(CLEAN, rate_hz=250_000, scale=1000))
    assert_true(read(table("t (s),I (counts)", TIME_S, PA / 2), scale=2))
    with pytest.raises(PoreloopError, match="its own rate"):
        read(CLEAN, rate_hz=100_000)


@pytest.mark.parametrize("cut", range(2, 15))
def test_a_truncated_last_line_is_left_out(read, cut):
    recording = read(
        ("t (s),I (pA)\n" + "".join(f"{t:.6f},{pa:.2f}\n" for t, pa in zip(TIME_S, PA, strict=True)))[:-cut]
    )
    np.testing.assert_allclose(recording.read(), PA[:-1], rtol=1e-6)
    assert "truncated" in recording.notes[0]


@pytest.mark.parametrize("later", ["ok", '5"'])
def test_a_quote_that_is_left_open_swallows_no_rows(read, later):
    remarks = ["ok"] * 620 + ['"open'] + ["ok"] * 20 + [later] + ["ok"] * 58
    rows = (f"{pa},{remark}\n" for pa, remark in zip(PA, remarks, strict=True))
    assert_true(read("I (pA),remark\n" + "".join(rows), rate_hz=250_000))


def test_a_long_title_is_not_searched_to_its_end(read):
    with pytest.raises(PoreloopError, match="no rows of numbers up to line 52"):
        read(("x" * 9999 + "\n") * 100 + CLEAN)


def test_batches_keep_rows_and_line_numbers(read, monkeypatch):
    monkeypatch.setattr(trace_rows, "_BATCH_CHARACTERS", 333)
    assert_true(read(SAVED["empty rows"].rstrip()))
    with pytest.raises(PoreloopError, match="line 650: 'x'"):
        read(with_line(650, "1,x"))


_PIECES = [
    "time (s)",
    "I (pA)",
    "mV",
    "0",
    "1",
    "2",
    "2.5",
    "1e999",
    "nan",
    *',,;\t "#(-|',
    "\n",
    "\n",
    "\n",
    "\r",
    "\0",
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(_PIECES) | st.text(max_size=2), max_size=40), st.sampled_from([None, 1.0]))
@pytest.mark.filterwarnings("error")
def test_any_text_opens_or_is_refused_by_name(read, pieces, rate_hz):
    with suppress(PoreloopError):
        recording = read("".join(pieces), rate_hz=rate_hz)
        assert np.isfinite(recording.read()).sum() == recording.samples > 0


@pytest.mark.parametrize("cell", ["#N/A", '""', "n/a"])
@pytest.mark.parametrize("line", [1, 4])
def test_too_many_missing_cells_are_refused(read, cell, line):
    cells = ["120.5"] * 5
    cells[line - 1] = cell
    with pytest.raises(PoreloopError, match=f"line {line}: .* too many"):
        read("\n".join([*cells, ""]), rate_hz=1000)
