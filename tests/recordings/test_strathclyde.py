import numpy as np
import pytest
from neo.rawio import WinWcpRawIO
from recordings.makers import gaps, wcp

import poreloop

ROWS = np.column_stack([np.arange(512), np.full(512, 12_000)])


def test_a_real_edr_file_agrees_with_its_csv(data, tmp_path):
    path = data / "deep-channel/outfinaltest78.EDR"
    expected = np.loadtxt(path.with_suffix(".csv"), delimiter=",", usecols=1, max_rows=5000)
    (odd := tmp_path / "odd.bin").write_bytes(path.read_bytes().replace(b"ID=\r\nWCPFNAM=", b"ID=\xe4=1\r\nWCPF="))
    for recording in map(poreloop.open, (path, odd)):
        assert (recording.samples, recording.channels, round(recording.rate_hz, 1)) == (99_999, 2, 9986.4)
        np.testing.assert_allclose(recording.read(0, 5000), expected, atol=2e-4)
        assert "has no unit" in recording.notes[-1]
    odd.write_bytes(path.read_bytes()[:6049])
    assert (poreloop.open(odd).samples, "truncated" in poreloop.open(odd).notes[0]) == (1000, True)


def test_records_agree_with_neo(tmp_path):
    path = wcp(tmp_path / "a.wcp", [ROWS, ROWS[::-1]])
    (peer := WinWcpRawIO(str(path))).parse_header()
    expected = [peer.rescale_signal_raw_to_float(peer.get_analogsignal_chunk(0, record))[:, 0] for record in (0, 1)]
    recording = poreloop.open(path)
    np.testing.assert_allclose(recording.read(), np.concatenate(expected), rtol=1e-6)
    assert (recording.rate_hz, recording.sweeps, recording.first_bias_mv, gaps(recording)) == (1e4, 2, 120, [(512, 0)])


@pytest.mark.parametrize("options", [{"date": "1/31/2024 9:00:00 AM"}, {"order": (1, 0)}, {"ranges_v": [10, 5]}])
def test_other_locales_orders_and_ranges(tmp_path, options):
    recording = poreloop.open(wcp(tmp_path / "a.wcp", [ROWS, ROWS], **options))
    assert recording.read()[[8, 520]] == pytest.approx([1, 0.5 if "ranges_v" in options else 1])
