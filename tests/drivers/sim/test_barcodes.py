import numpy as np
import pytest
from msgspec.structs import replace
from scipy.signal import find_peaks

from poreloop.daemon.settings import load_settings
from poreloop.drivers.settings import BarcodeSettings
from poreloop.drivers.sim import simulate
from poreloop.drivers.sim.barcodes import Barcode
from poreloop.errors import PoreloopError
from poreloop.shipped import shipped_config

RIG = replace(load_settings(shipped_config("sim-barcodes.toml")).rig, capture_rate_hz=500)


@pytest.mark.parametrize("code", ["000", "010", "1111"])
def test_each_one_is_a_label_between_two_marks_and_either_end_goes_first(code):
    rng, barcode = np.random.default_rng(0), Barcode(code, BarcodeSettings(folded_share=0))
    peaks = [find_peaks(-barcode.draw(rng).residuals, prominence=0.01)[0] for _ in range(20)]
    assert {len(each) for each in peaks} == {2 + code.count("1")}
    assert {bool(each[0] < 200) for each in peaks} == {True, False}


def test_each_run_has_a_pore_of_its_own_depth_and_speed():
    pores = []
    for seed in range(30):
        recording, truth = simulate(RIG, 0.06, seed=seed, bias_mv=600)
        pa = recording.read()
        depths = [1 - np.median(pa[each.start : each.stop]) / 1200 for each in truth[:-1]]
        pores.append((np.median(depths), np.median([each.stop - each.start for each in truth[:-1]])))
    np.testing.assert_allclose(np.log(pores).std(0), 0.3, atol=0.1)


def test_a_name_that_is_no_barcode_is_refused():
    with pytest.raises(PoreloopError, match="bits"):
        simulate(replace(RIG, mixture={"9GC": 1}), 0.01, seed=0)
