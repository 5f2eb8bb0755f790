import pytest

from poreloop.daemon.tally import Tally
from poreloop.records import Capture, Decision, Event


def molecules(label, confidence, count):
    one = [Capture(0, 120, 2), Decision(5, 0, "keep", "", label, confidence), Event(0, 9, 120, 2, 0.3, 120, "natural")]
    return one * count


def test_the_last_fifteen_molecules_vote_by_their_confidence():
    tally = Tally(1000)
    assert tally.summary(0).vote is None
    tally.add(molecules("9TA", 0.5, 100) + molecules("9GC", 1.0, 6))
    assert tally.summary(0).vote == ("9GC", pytest.approx(6 / (6 + 9 * 0.5)))
