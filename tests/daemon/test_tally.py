import numpy as np
import pytest

from poreloop.daemon.tally import Tally
from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim import simulate
from poreloop.records import Action, Capture, Decision, Event


def molecules(label, confidence, count):
    one = [Capture(0, 120, 2), Decision(5, 0, "keep", "", label, confidence), Event(0, 9, 120, 2, 0.3, 120, "natural")]
    return one * count


def test_the_last_fifteen_molecules_vote_by_their_confidence():
    tally = Tally(1000)
    assert tally.summary(0).vote is None
    tally.add(molecules("9TA", 0.5, 100) + molecules("9GC", 1.0, 6))
    assert tally.summary(0).vote == ("9GC", pytest.approx(6 / (6 + 9 * 0.5)))


def test_a_dry_run_claims_no_enrichment():
    tally = Tally(1000)
    lasting = [Capture(0, 120, 2), Decision(5, 0, "keep", "", "9GC", 1.0), Event(0, 27, 120, 2, 0.3, 120, "natural")]
    tally.add([*lasting, *molecules("9TA", 1.0, 1), Action(6, 0, "none", "dry run")])
    assert tally.summary(0, ["9GC"]).enrichment is None
    tally.add([Action(7, 0, "eject")])
    assert tally.summary(0, ["9GC"]).enrichment == pytest.approx(1.5)


def test_the_rate_is_right_at_a_hundred_a_second_with_pulses_and_a_late_pore():
    settings = SimSettings(rate_hz=20e3, capture_rate_hz=100, mixture={"8GC": 1}, stubborn_share=0)
    recording, truth = simulate(settings, 60.0, seed=1, hold_s=0.005)
    entries = [(mark.sample, mark) for mark in recording.marks]
    for visit in truth:
        entries.append((visit.start + 20, Capture(visit.start, 120, 2)))
        entries.append((visit.stop + 21, Event(visit.start, visit.stop, 120, 2, 0.3, 120, "ejected")))
    entries.sort(key=lambda pair: pair[0])
    ends = np.arange(600, recording.samples + 1, 600)
    batches = np.split([entry for _, entry in entries], np.searchsorted([at for at, _ in entries], ends))
    tally = Tally(20e3, 120.0)
    for end, batch in zip(ends.tolist(), batches, strict=False):
        tally.add(batch)
        tally.capture_counter.advance(end, "open")
    for end in range(recording.samples, 2 * recording.samples, 600):
        tally.capture_counter.advance(end, "absent")
    assert tally.summary(0).capture_rate_hz == pytest.approx(100, rel=0.04)
