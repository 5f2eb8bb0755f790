"""The stores behind the plots, against plain Python and NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poreloop.gui.data.pyramid import Pyramid
from poreloop.gui.data.rings import Ring, Rings
from poreloop.gui.data.table import Table
from poreloop.recordings.formats import array_recording

PA = np.random.default_rng(0).normal(100, 3, 2_400_123).astype(np.float32)


def assert_exact(outline, start, stop, columns, pa=PA):
    edges = outline.edges
    assert edges[0] <= start and edges[-1] >= stop
    assert min(columns, stop - start) <= len(outline.low) <= 2 * columns + 2
    assert np.array_equal(outline.low, np.minimum.reduceat(pa[: edges[-1]], edges[:-1]))
    assert np.array_equal(outline.high, np.maximum.reduceat(pa[: edges[-1]], edges[:-1]))


@pytest.fixture(scope="module")
def pyramid():
    pyramid = Pyramid(array_recording(PA, 250_000))
    pyramid.build(lambda share: None)
    return pyramid


@given(st.integers(0, len(PA) - 1), st.floats(0, 6.5), st.integers(1, 1500))
def test_a_pyramid_keeps_every_extreme_at_every_zoom(pyramid, start, decades, columns):
    stop = min(start + round(10**decades), len(PA))
    assert_exact(pyramid.outline(start, stop, columns), start, stop, columns)


def test_a_wide_view_reads_nothing_from_the_file():
    recording, asked = array_recording(PA, 250_000), []
    read_raw = recording.read_raw
    recording.read_raw = lambda start, stop: asked.append(stop - start) or read_raw(start, stop)
    pyramid = Pyramid(recording)
    assert np.isnan(pyramid.outline(0, len(PA), 1000).low).all()
    pyramid.build(lambda share: None)
    asked.clear()
    assert pyramid.outline(0, len(PA), 1000).low.min() == PA.min()
    assert not asked


def envelope_of(pa, size=250):
    return np.column_stack([pa.reshape(-1, size).min(1), pa.reshape(-1, size).max(1)]).ravel()


@pytest.fixture(scope="module")
def rings():
    rings = Rings(250_000, 250)
    for start in range(0, 2_400_000, 5000):
        rings.add_raw(start, PA[start : start + 5000])
        rings.add_envelope(start, envelope_of(PA[start : start + 5000]))
    return rings


@given(st.integers(0, 2_399_999), st.floats(0, 6.5), st.integers(1, 1500))
def test_a_live_signal_keeps_every_extreme_at_every_zoom(rings, start, decades, columns):
    stop = min(start + round(10**decades), 2_400_000)
    assert_exact(rings.outline(start, stop, columns), start, stop, columns, PA[:2_400_000])


def test_before_joining_there_is_an_envelope_but_no_samples():
    start = 250 * 2**25  # past 2³²
    rings = Rings(250_000, 250)
    rings.add_envelope(start, envelope_of(PA[:5000]))
    assert (rings.first, rings.end) == (start, start + 5000)
    assert np.isnan(rings.read(start, start + 5000)).all()
    assert rings.outline(start, start + 5000, 1000).low.min() == PA[:5000].min()


def test_a_frozen_signal_outlasts_the_rings():
    rings = Rings(10, 1)
    rings.add_raw(0, PA[:100])
    frozen = rings.frozen()
    rings.add_raw(100, PA[100:2000])
    assert np.array_equal(frozen.read(0, 100), PA[:100]) and frozen.end == 100
    assert np.isnan(rings.read(0, 100)).all()


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 30)), max_size=8))
def test_a_ring_never_passes_old_values_off_as_new(writes):
    ring, expected, end = Ring(16), np.full(100, np.nan, np.float32), 0
    for start, length in writes:
        values = np.arange(start, start + length, dtype=np.float32)
        ring.write(start, values)
        expected[start : start + length] = values
        end = max(end, start + length)
    expected[: max(end - 16, 0)] = np.nan
    assert np.array_equal(ring.read(0, 100), expected, equal_nan=True)


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 9))))
def test_a_table_is_a_sorted_dictionary(puts):
    table = Table({"value": np.int64(-1)}, 50)
    for sample, value in puts:
        table.put(sample, value=value)
    assert list(zip(table["sample"], table["value"], strict=True)) == sorted(dict(puts).items())


def test_a_full_table_forgets_its_oldest_rows():
    table = Table({"text": None}, 100)
    for sample in range(1000):
        table.put(sample, **({"text": "odd"} if sample % 2 else {}))
    assert 90 < len(table) <= 100
    assert table["sample"].tolist() == list(range(1000 - len(table), 1000))
    assert table["text"][-2:].tolist() == [None, "odd"]
