import numpy as np
import pyabf
import pytest
from recordings.makers import gaps, pore, voltages

import poreloop
from poreloop import PoreloopError
from poreloop.recordings.formats import contents_of
from poreloop.recordings.recording import ReadOptions
from poreloop.recordings.text import rows as trace_rows

PA = np.round(pore(600).astype(float), 2)
SWEEPS = np.split(PA, 3)


@pytest.fixture(params=[1 << 20, 700], ids=["whole", "in batches"])
def read(tmp_path, monkeypatch, request):
    monkeypatch.setattr(trace_rows, "_BATCH_CHARACTERS", request.param)

    def write_and_open(text, **options):
        (path := tmp_path / "trace.txt").write_bytes(text.encode("cp1252"))
        return poreloop.open(path, **options)

    return write_and_open


def rows(template, pa, start_s=0.0, rate_hz=20_000):
    return "".join(template.format(n=n, t=start_s + n / rate_hz, pa=i, a=i * 1e-12) + "\n" for n, i in enumerate(pa))


def assert_true(recording, expected_gaps=((200, 0), (400, 0))):
    np.testing.assert_allclose(recording.read(), PA, rtol=1e-6)
    assert (recording.rate_hz, gaps(recording)) == (20_000, list(expected_gaps))


def test_a_real_atf_agrees_with_pyabf(data):
    peer, recording = pyabf.ATF(path := data / "atf/model_vc_step.atf"), poreloop.open(path, channel="IN 0")
    np.testing.assert_allclose(recording.read(), np.ravel(peer.data), rtol=1e-6)
    assert (recording.sweeps, recording.channels, recording.rate_hz, gaps(recording)) == (20, 1, 20_000, [])


def test_columns_of_sweeps_with_their_voltages(read):
    header = "Time (s)" + "".join(f",Sweep {n} (pA),Sweep {n} (mV)" for n in (1, 2, 3)) + "\n"
    body = "".join(f"{n / 20_000},{a},50,{b},50,{c},80\n" for n, (a, b, c) in enumerate(zip(*SWEEPS, strict=True)))
    assert_true(recording := read(header + body))
    assert (recording.first_bias_mv, voltages(recording)) == (50, [(400, 80)])


@pytest.mark.parametrize("between", ["", "\n", "Sweep 2\n", "time (s),current (pA)\n"])
def test_stacked_sweeps(read, between):
    assert_true(read("time (s),current (pA)\n" + between.join(rows("{t:.5f},{pa}", pa) for pa in SWEEPS)))


HEKA_TITLE = 'Sweep_1_2_{},  6.114596920E+04, 16:59:05.969, "YLP"\n"Index", "Time[s]"       , '


@pytest.mark.parametrize(
    ("apart_s", "expected_gaps"), [(0, [(200, 0), (400, 0)]), (0.01, []), (1, [(200, 0), (400, 0)])]
)
def test_patchmaster_text(read, apart_s, expected_gaps):
    header = HEKA_TITLE + '"Imon-1[A]"     , "Time[s]"       , "Vmon-1[V]"\n'
    row = "{n:6d}, {t: .9E}, {a: .9E}, {t: .9E},  1.200000000E-01"
    sweeps = [header.format(n + 1) + rows(row, pa, n * apart_s) for n, pa in enumerate(SWEEPS)]
    assert_true(recording := read("Series_1_2\n" + "\n".join(sweeps)), expected_gaps)
    assert (recording.first_bias_mv, recording.sweeps) == (120, 3)


def test_stacked_traces_of_other_signals_are_not_taken_for_sweeps(read):
    current, voltage = HEKA_TITLE + '"I-mon[A]"\n', HEKA_TITLE + '"V-mon[V]"\n'
    blocks = (current + rows("{n}, {t:E}, {a:E}", pa) + voltage + rows("{n}, {t:E}, 0.1", pa) for pa in SWEEPS)
    assert_true(recording := read("".join(blocks)))
    assert recording.first_bias_mv == 100


def test_sweeps_at_another_rate_are_another_channel(read):
    text = "t (s),I (pA)\n" + rows("{t},{pa}", PA) + rows("{t},{pa}", PA[:50], rate_hz=1000)
    assert_true(read(text), [])
    assert read(text, channel=1).rate_hz == 1000


def test_a_bad_time_is_no_new_sweep(read):
    lines = rows("{t:.5f},{pa}", PA).splitlines()
    lines[300] = "0,120"
    with pytest.raises(PoreloopError, match="line 303: the times are uneven"):
        read("\n".join(["t (s),I (pA)", *lines, ""]))


@pytest.mark.parametrize("cell", ["", "NaN", "nan", "NA", "#N/A", "#DIV/0!", '""'])
def test_a_few_missing_cells_become_gaps(read, cell):
    lines = rows("{t:.5f},{pa},100", PA).splitlines()
    for row in (0, 300, 301, 599):
        lines[row] = f"{row / 20_000:.5f},{cell},{cell}"
    lines[450] = "NaN,NaN,NaN"
    recording = read("\n".join(["t (s),I (pA),V (mV)", *lines, ""]))
    assert (recording.samples, gaps(recording)) == (600, [(0, 1), (300, 2), (450, 1), (599, 1)])
    np.testing.assert_allclose(recording.read(302, 450), PA[302:450], rtol=1e-6)
    assert "5 cell(s) of 'I (pA)' are empty or NaN" in recording.notes[0]


def test_events_keep_their_times_across_missing_cells(tmp_path):
    pa = pore().astype(float)
    pa[[5000, 9000]], pa[12_500:13_000] = np.nan, np.nan
    (path := tmp_path / "a.csv").write_text("t (s),I (pA)\n" + rows("{t},{pa:.2f}", pa))
    assert poreloop.detect(path)["start_s"].tolist() == poreloop.detect(pore(), 20_000)["start_s"].tolist()


def lvm(segments, *, times=True, step="5.000000E-5", rate_hz=20_000):
    text = "LabVIEW Measurement\t\nSeparator\tTab\nDecimal_Separator\t.\nTime\t10:00:00\n***End_of_Header***\t\n"
    for pa, start_s in segments:
        text += f"\t\nChannels\t1\t\nSamples\t{len(pa)}\t\nTime\t10:00:{start_s:012.9f}\t\nY_Unit_Label\tµA\t\n"
        text += f"X0\t0.0E+0\t\nDelta_X\t{step}\t\n***End_of_Header***\t\t\nX_Value\tUntitled\tComment\n"
        text += rows(("{t:.6f}" if times else "") + "\t{pa:E}", pa / 1e6, 0, rate_hz).replace("\n", "\tsalt added\n", 1)
    return text


@pytest.mark.parametrize("times", [True, False])
@pytest.mark.parametrize("decimal", ".,")
def test_labview_segments_run_on_unless_their_clock_says_otherwise(read, times, decimal):
    assert_true(read(lvm(zip(SWEEPS, [1, 1.01, 5], strict=True), times=times).replace(".", decimal)), [(400, 0)])


@pytest.mark.parametrize(
    ("times", "given_hz", "rate_hz"), [(False, None, 3000), (False, 3001, 3001), (True, None, 3001)]
)
def test_labview_rounds_its_step(read, times, given_hz, rate_hz):
    assert read(lvm([(PA, 0)], times=times, step="0.000333", rate_hz=3001), rate_hz=given_hz).rate_hz == rate_hz


@pytest.mark.parametrize(
    ("name", "rate_hz", "units", "firsts"),
    [
        ("short", 25_600, ["Newtons", "m/s^2"], [0.914018, 1.204792]),
        ("multi_time_column", 51_200, ["Volts", "g"], [-0.035229, 0.532608]),
        ("with_comments", 1, ["MPa", "°C", "ml"], [1.833787, 5.479238, 0]),
    ],
)
def test_real_labview_files(data, name, rate_hz, units, firsts):
    channels = contents_of(data / f"lvm/{name}.lvm", ReadOptions()).channels
    assert [(channel.unit, channel.rate_hz) for channel in channels] == [(unit, rate_hz) for unit in units]
    assert [channel.read_raw(0, 1)[0] for channel in channels] == pytest.approx(firsts)


def test_an_export_keeps_its_gaps(tmp_path):
    pa = np.random.default_rng(0).normal(120, 2, 300).astype("f4")
    pa[150:153] = np.nan
    rows = [f"{at % 100 / 1e4},{value}" for at, value in enumerate(pa)]
    (tmp_path / "a.csv").write_text("\n".join(["time (s),current (pA)", *rows, ""]))
    poreloop.export(tmp_path / "a.csv", tmp_path / "b.csv")
    before, after = (poreloop.open(tmp_path / name) for name in ("a.csv", "b.csv"))
    assert [mark.sample for mark in after.marks] == [100, 150, 150, 200]
    assert (list(after.marks), after.rate_hz, after.channels) == (list(before.marks), 1e4, 1)
    np.testing.assert_array_equal(after.read(), before.read())
