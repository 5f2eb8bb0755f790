import numpy as np

import poreloop
from poreloop.daemon.recorder import Recorder
from poreloop.records import Result, Source


def test_a_measurement_from_before_a_recording_is_in_the_first_that_follows(tmp_path):
    recorder, minute = Recorder(Source(1000.0), dict, 100), np.zeros(60_000, np.float32)
    recorder.put(minute, [Result(5, "iv", "earlier", {}), Result(9, "iv", "later", {})])
    recorder.put(minute, [Result(60_005, "noise", "within the minute", {})])
    for name in "AB":
        recorder.record(tmp_path / name, {})
        recorder.put(minute, [])
    recorder.close()
    journals = (poreloop.open(tmp_path / name).journal() for name in "AB")
    kept = [[entry.text for entry in journal if isinstance(entry, Result)] for journal in journals]
    assert kept == [["later", "within the minute"], []]
