"""From journal entries to what the plots and captions say."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poreloop.gui import statistics
from poreloop.gui.data.experiment import Experiment
from poreloop.gui.data.pyramid import Pyramid
from poreloop.gui.views.captions import call_of, fate_of, measures_of
from poreloop.gui.wording import duration
from poreloop.recordings.formats import array_recording
from poreloop.records import Action, Alarm, Capture, Decision, Event, Gap, Note, VoltageChange


def experiment_of(entries, samples=100_000):
    experiment = Experiment(Pyramid(array_recording(np.zeros(samples, np.float32), 1000)), 1000, 1000)
    for entry in entries:
        experiment.add(entry)
    return experiment


def event(start, stop, end="natural"):
    return Event(start, stop, 120.0, 2.0, 0.35, 120.0, end)


SECOND_THOUGHTS = [
    Capture(100, 120.0, 2.0),
    Decision(130, 100, "keep", "wanted", "9GC", 0.8),
    Decision(190, 100, "eject", "not wanted", "9TA", 0.99),
    Action(191, 100, "none", "too many pulses"),
    Action(200, 100, "eject", "late: too many pulses"),
    event(100, 201, "ejected"),
    Action(230, 100, "retry", "the pore did not reopen"),
]


@given(st.permutations(SECOND_THOUGHTS * 2))
def test_entries_may_come_twice_and_in_any_order(entries):
    experiment = experiment_of(entries)
    assert len(experiment.events) == 1
    assert call_of(experiment, 0) == "9GC, confidence 0.80, after 30 ms; later 9TA"
    assert fate_of(experiment, 0) == "Ejected: not wanted"
    assert measures_of(experiment, 0) == "at 0.100 s · 101 ms · residual 0.350"


REJECTED = Decision(30, 0, "eject", "not wanted", "9TA", 0.9)
WANTED = Decision(30, 0, "keep", "wanted", "9GC", 0.9)
HOLD_OVER = Decision(90, 0, "release", "its hold is over")


@pytest.mark.parametrize(
    ("entries", "fate"),
    [
        ([REJECTED, Action(31, 0, "none", "dry run")], "Rejected: not wanted; not ejected: dry run"),
        ([WANTED], "Kept: wanted"),
        ([WANTED, HOLD_OVER, Action(91, 0, "release")], "Kept, then released: wanted"),
        ([WANTED, Action(50, 0, "manual")], "Ejected by hand"),
        ([Decision(30, 0, "keep", "wanted", "9GC", 0.9, control=True)], "Kept: wanted (control group)"),
        ([Decision(30, 0, "look", "like no known class", "unknown", 0.2)], "Looked at again: like no known class"),
        ([], ""),
    ],
)
def test_what_was_done_is_told_apart_from_what_was_decided(entries, fate):
    assert fate_of(experiment_of([Capture(0, 120.0, 2.0), *entries]), 0) == fate


def test_a_withdrawn_capture_and_one_whose_end_was_missed_cover_nothing():
    captures = [Capture(start, 120.0, 2.0) for start in (10, 50, 90)]
    experiment = experiment_of([*captures, event(10, 40, "withdrawn")], samples=200)
    assert [experiment.extent(row) for row in range(3)] == [(10, 10), (50, 50), (90, 200)]
    assert not len(experiment.finished())


def test_a_note_does_not_hide_an_alarm_at_the_same_sample():
    entries = [Alarm(500, "rupture", "The membrane has broken."), Note(500, "Stopped.")]
    assert experiment_of(entries * 2).notes["text"].tolist() == ["The membrane has broken. · Stopped."]


def test_rate_and_enrichment_follow_their_definitions():
    entries = []
    for start in range(0, 100_000, 1000):  # each second: kept for 0.45 s, rejected for 0.05 s, a pulse of 0.1 s
        entries += [event(start, start + 450), Decision(start + 9, start, "keep", "")]
        entries += [event(start + 600, start + 650), Decision(start + 609, start + 600, "eject", "")]
        entries += [VoltageChange(start + 650, -120.0, pulse=True), VoltageChange(start + 750, 120.0)]
    trends = statistics.trends(experiment_of(entries))
    assert trends.capture_rate_hz == pytest.approx(2 / 0.4)
    assert trends.enrichment == pytest.approx(0.9 / 0.5)


def test_the_spectrum_is_taken_clear_of_events_steps_and_gaps():
    experiment = experiment_of(
        [event(1000, 50_000), VoltageChange(60_000, 80.0), Gap(85_000, 5), event(99_000, 99_100)]
    )
    start, stop = statistics.quietest_stretch(experiment, 0, 100_000)
    assert 62_000 < start < 70_000 and 80_000 < stop <= 85_000
    assert np.diff(statistics.quietest_stretch(experiment, 2000, 3000)) == 0


@pytest.mark.parametrize("step_pa", [0.0305, 0.305, 1.0, 1e-6])
def test_the_histogram_of_a_converters_steps_is_no_comb(step_pa):
    pa = (np.random.default_rng(1).uniform(0, 300, 1_000_000) // step_pa * step_pa).astype(np.float32)
    edges, counts = statistics.all_points(Pyramid(array_recording(pa, 1000)), 0, len(pa))
    assert counts.sum() == len(pa)
    assert np.abs(counts - np.histogram(pa, edges)[0]).max() <= 2
    assert counts[1:-1].max() < 1.25 * counts[1:-1].min()


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(4e-6, "4 µs"), (0.00099999, "1 ms"), (0.25, "250 ms"), (90, "90 s"), (600, "10 min"), (9e7, "1,042 days")],
)
def test_durations(seconds, words):
    assert duration(seconds) == words
