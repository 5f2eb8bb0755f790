import numpy as np
import pytest
from recordings.makers import pore

import poreloop
from poreloop import PoreloopError

TWO = np.stack([pore(), pore(seed=1)])


@pytest.mark.parametrize("table", [TWO, TWO.T, TWO.T.copy(), np.asfortranarray(TWO), TWO.astype(">f8")])
def test_any_layout(tmp_path, table):
    np.save(path := tmp_path / "a.npy", table)
    for channel in (0, 1):
        np.testing.assert_array_equal(
            poreloop.open(path, rate_hz=1e5, channel=channel).read(3, 999), TWO[channel, 3:999]
        )


def test_a_column_of_times_is_not_taken_for_the_current(tmp_path):
    np.save(path := tmp_path / "a.npy", np.column_stack([np.arange(20_000) / 1e5, pore()]))
    np.testing.assert_array_equal(poreloop.open(path, rate_hz=1e5).read(), pore())


def test_truncated(tmp_path):
    np.save(path := tmp_path / "a.npy", pore())
    path.write_bytes(path.read_bytes()[:-6])
    recording = poreloop.open(path, rate_hz=1e5)
    assert (recording.samples, "truncated" in recording.notes[0]) == (19_998, True)
    path.write_bytes(path.read_bytes()[:30])
    with pytest.raises(PoreloopError, match="header is damaged or truncated"):
        poreloop.open(path, rate_hz=1e5)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.array([{}]), "not samples"),
        (np.ones((3, 3, 3)), "shape"),
        (np.ones((999, 999)), "shape"),
        (np.array(1), "shape"),
    ],
)
def test_other_arrays_are_refused(tmp_path, values, cause):
    np.save(path := tmp_path / "a.npy", values)
    with pytest.raises(PoreloopError, match=cause):
        poreloop.open(path, rate_hz=1e5)
