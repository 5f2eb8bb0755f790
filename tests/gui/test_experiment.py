"""From journal entries to what the plots and captions say."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poreloop.gui.data.classes import Classes
from poreloop.gui.data.experiment import Experiment
from poreloop.gui.data.pyramid import Pyramid
from poreloop.gui.data.trends import History
from poreloop.gui.views.captions import call_of, measures_of, outcome_of
from poreloop.gui.wording import duration
from poreloop.recordings.formats import array_recording
from poreloop.records import Action, Alarm, Capture, Decision, Event, Gap, Note, VoltageChange


def experiment_of(entries, samples=100_000):
    experiment = Experiment(Pyramid(array_recording(np.zeros(samples, np.float32), 1000)))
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
    assert outcome_of(experiment, 0) == "Ejected: not wanted"
    assert measures_of(experiment, 0) == "at 0.100 s · 101 ms · residual 0.350"


REJECTED = Decision(30, 0, "eject", "not wanted", "9TA", 0.9)
WANTED = Decision(30, 0, "keep", "wanted", "9GC", 0.9)
HOLD_OVER = Decision(90, 0, "release", "its hold is over")


@pytest.mark.parametrize(
    ("entries", "outcome"),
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
def test_what_was_done_is_told_apart_from_what_was_decided(entries, outcome):
    assert outcome_of(experiment_of([Capture(0, 120.0, 2.0), *entries]), 0) == outcome


def test_a_withdrawn_capture_and_one_whose_end_was_missed_cover_nothing():
    captures = [Capture(start, 120.0, 2.0) for start in (10, 50, 90)]
    experiment = experiment_of([*captures, event(10, 40, "withdrawn")], samples=200)
    assert [experiment.extent(row) for row in range(3)] == [(10, 10), (50, 50), (90, 200)]
    assert not len(experiment.finished())


def test_a_note_does_not_hide_an_alarm_at_the_same_sample():
    entries = [Alarm(500, "rupture", "The membrane has broken."), Note(500, "Stopped.")]
    assert experiment_of(entries * 2).notes["text"].tolist() == ["The membrane has broken. · Stopped."]


def test_rate_and_enrichment_follow_their_definitions():
    entries = [VoltageChange(0, 120.0)]
    for start in range(0, 100_000, 1000):  # each second: kept for 0.45 s, rejected for 0.05 s, a pulse of 0.1 s
        entries += [event(start, start + 450), Decision(start + 9, start, "keep", "")]
        entries += [event(start + 600, start + 650), Decision(start + 609, start + 600, "eject", "")]
        entries += [Action(start + 650, start + 600, "eject")]
        entries += [VoltageChange(start + 650, -120.0, pulse=True), VoltageChange(start + 750, 120.0)]
    trends = History(experiment_of(entries)).trends()
    assert trends.capture_rate_hz == pytest.approx(2 / 0.4)
    assert trends.enrichment == pytest.approx(0.9 / 0.5)


def test_the_spectrum_is_taken_clear_of_events_steps_and_gaps():
    experiment = experiment_of(
        [event(1000, 50_000), VoltageChange(60_000, 80.0), Gap(85_000, 5), event(99_000, 99_100)]
    )
    start, stop = experiment.open_stretch(0, 100_000)
    assert 62_000 < start < 70_000 and 80_000 < stop <= 85_000
    assert np.diff(experiment.open_stretch(2000, 3000)) == 0


@pytest.mark.parametrize(
    ("open_pa", "alarm_at", "marked"),
    [
        ([100, 102, 200, 205, 198, 101, 99], 215, [2, 3, 4]),
        ([100, 200, 300, 200, 100, 150, 150], 90, [1, 2, 3]),  # a third pore; and a later rise with no alarm
        ([200, 200, 100], 5, [0, 1]),
        ([100, 100, 100], 150, []),  # it came and went between two molecules
    ],
)
def test_captures_with_a_second_pore_are_marked(open_pa, alarm_at, marked):
    events = [Event(100 * n + 10, 100 * n + 20, pa, 2.0, 0.5, 100.0, "natural") for n, pa in enumerate(open_pa)]
    assert not len(experiment_of(events).with_second_pore())
    experiment = experiment_of([*events, Alarm(alarm_at, "second-pore", "")])
    assert experiment.with_second_pore().tolist() == marked
    assert ["second pore" in measures_of(experiment, row) for row in range(len(events))].count(True) == len(marked)


RAMPS = [
    VoltageChange(0, 120.0),
    VoltageChange(100, 20.0),
    VoltageChange(200, 220.0, ramp_samples=200),
    VoltageChange(300, 0.0, ramp_samples=60),  # cuts the first short, at 120 mV
    VoltageChange(400, 120.0),
]


@given(st.permutations(RAMPS * 2))
def test_a_ramp_begins_where_the_voltage_stood(changes):
    samples = np.arange(500)
    knots = [0, 99, 100, 200, 300, 360, 399, 400], [120, 120, 20, 20, 120, 0, 0, 120]
    assert experiment_of(changes).voltage_at(samples) == pytest.approx(np.interp(samples, *knots))


def test_a_class_keeps_its_colour_in_every_window():
    labelling, replay = Classes(), Classes()
    labelling.codes(["9TA", "9GC"])
    replay.codes(["8GC", "9GC", "9TA"])
    assert [replay.colour(name) for name in ("9TA", "9GC")] == labelling.colours[1:]
    for day in range(20):  # more names than colours: those on show together still differ
        classes = Classes()
        classes.codes([f"new {day}", "9GC", f"new {day // 2}", "9TA"])
        assert len(set(classes.colours)) == len(classes.names)


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(4e-6, "4 µs"), (0.00099999, "1 ms"), (0.25, "250 ms"), (90, "90 s"), (600, "10 min"), (9e7, "1,042 days")],
)
def test_durations(seconds, words):
    assert duration(seconds) == words
