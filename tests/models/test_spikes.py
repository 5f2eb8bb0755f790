import numpy as np
import pytest
from models.toggles import blockade, hairpin

from poreloop.models.dwell.spikes import THRESHOLDS, extrapolate, spike_density


@pytest.mark.parametrize(("rate", "fixed"), [(3.6, False), (17.6, False), (17.6, True)])
def test_the_density_is_of_time_at_the_lower_level(rate, fixed):
    molecule, path = blockade(hairpin(0.03, rate, fixed_spikes=fixed), 30.0, np.random.default_rng(1))
    true = np.count_nonzero(np.diff(np.minimum(path, 0)) < 0) / (np.count_nonzero(path % 3 == 2) / molecule.rate_hz)
    assert spike_density(molecule.fraction, molecule.rate_hz) == pytest.approx(true, rel=0.15)


def test_noise_alone_has_no_spikes():
    molecule, _ = blockade(hairpin(0.16, 0.0), 10.0, np.random.default_rng(2))
    assert spike_density(molecule.fraction, molecule.rate_hz) < 0.3


def test_a_straight_count_is_extended_to_zero():
    noise = 5000 * np.exp(-(THRESHOLDS**2 - 4) / 2)
    assert extrapolate(noise + np.maximum(1000 - 50 * THRESHOLDS, 0)).total == pytest.approx(1000, rel=0.01)


@pytest.mark.parametrize("fraction", [[], [0.3], [0.3] * 5000, [0.1, 0.5] * 30, np.linspace(0, 1, 777)])
@pytest.mark.parametrize("rate_hz", [1e3, 50e3])
def test_odd_signals_have_no_spikes(fraction, rate_hz):
    assert spike_density(np.array(fraction, np.float32), rate_hz) == 0
