"""What the detector says of the pore at a moment."""

import warnings

import numpy as np
import pytest
from engine.traces import Sketch

from poreloop.engine.detector import Detector
from poreloop.errors import PoreloopError
from poreloop.records import Gap, Scaling, Source, VoltageChange

RAILED = Source(250e3, scaling=Scaling(rails=(-1000, 1000)), bias_mv=120.0)


def after(*parts, source=RAILED):
    """A detector that has seen a fifth of a second of each voltage and current. None leaves the voltage as it is."""
    sketch, detector = Sketch(len(parts) / 5, open_pa=1), Detector(source)
    sketch.baseline[:] = np.repeat([pa for _, pa in parts], 50_000)
    marks = [VoltageChange(50_000 * index, mv) for index, (mv, _) in enumerate(parts) if mv is not None]
    detector.feed(sketch.record(rail_pa=1000).pa, marks)
    return detector


@pytest.mark.parametrize(
    ("parts", "pore"),
    [
        ([(0.0, 4)], "open"),
        ([(0.0, 0)], "absent"),
        ([(None, 4.5)], "absent"),
        ([(120.0, 0), (0.0, 4)], "absent"),
        ([(120.0, 120), (0.0, 0)], "open"),
        ([(120.0, 120), (1.0, 1)], "open"),
        ([(120.0, 120), (100.0, 100), (0.0, 0), (120.0, 120)], "open"),
        ([(120.0, 5000)], "railed"),
        ([(120.0, 120), (None, 5000)], "railed"),
        ([(-120.0, -120), (None, -5000)], "railed"),
        ([(120.0, 5000), (None, 120)], "open"),
        ([(120.0, 990), (None, 5000)], "railed"),
    ],
)
def test_the_state_of_the_pore(parts, pore):
    assert after(*parts).pore == pore


def test_a_current_that_creeps_to_a_rail_is_railed():
    sketch, detector = Sketch(3, open_pa=990), Detector(RAILED)
    sketch.baseline[:] = np.linspace(1, 1.03, 750_000)
    detector.feed(sketch.record(rail_pa=1000).pa)
    assert detector.pore == "railed"


def test_the_noise_is_known_where_the_open_current_is():
    assert after((120.0, 120), (0.0, 4)).noise_pa == pytest.approx(2.7, abs=0.3)
    assert np.isnan(after((120.0, 0)).noise_pa)


def test_the_conductance_is_the_present_one_or_else_the_last_and_leaves_out_the_offset():
    assert after((0.0, 10), (100.0, 110), (None, 130)).reading().conductance_ns == pytest.approx(1.2, abs=0.01)
    assert after((0.0, 10), (100.0, 110), (0.0, 10)).reading().conductance_ns == pytest.approx(1, abs=0.01)
    assert np.isnan(after((0.0, 110)).reading().conductance_ns)
    assert np.isnan(after((None, 110), source=Source(250e3)).reading().conductance_ns)


def test_the_conductance_follows_a_drift_and_is_not_that_of_a_transient():
    detector, pa = Detector(RAILED), Sketch(2).record(drift=0.1).pa
    detector.feed(pa[:150_000])
    assert detector.reading().conductance_ns == pytest.approx(1.1, abs=0.01)
    detector.feed(pa[150_000:150_010], [VoltageChange(150_000, 60.0)])
    assert detector.reading().conductance_ns == pytest.approx(1.1, abs=0.01)


def test_before_any_sample_nothing_is_known_or_in_doubt():
    detector = Detector(RAILED)
    with warnings.catch_warnings(action="error"):
        assert np.isnan([*detector.reading(), detector.residual]).all()
    assert not detector.direction_in_doubt


def test_an_open_pore_has_a_residual_of_one_after_an_event_too():
    assert after((120.0, 120), (None, 40), (None, 120)).residual == 1


def test_the_moment_at_which_a_level_was_met_stays():
    detector, pa = Detector(RAILED), Sketch(0.5).event(0.3, 0.01, 0.4).record().pa
    detector.feed(pa[:50_000])
    detector.watch_level(0.9, 1.1, 1000)
    detector.feed(pa[50_000:], [Gap(60_000, 0)])
    assert detector.level_met_at == 51_000


def test_several_channels_are_refused():
    with pytest.raises(PoreloopError, match="one channel"):
        Detector(RAILED).feed(np.zeros((100, 2)))
