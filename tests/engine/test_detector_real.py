"""The detector on public recordings."""

import numpy as np
import pandas
import pyabf
import pytest
from engine.detecting import blocks, detect, ends, spans
from engine.traces import match, score
from scipy import ndimage

import poreloop
from poreloop.engine.detector import Detector
from poreloop.records import Source, VoltageChange

SWEEP = 127_500
STEPS = {1992: 180.0, 24_492: -100.0, 124_492: 0.0}
MARKS = [VoltageChange(sweep * SWEEP + at, mv) for sweep in range(101) for at, mv in STEPS.items()]
SHUT_FROM_THE_STEP = set(range(87, 101))
SHUT = SHUT_FROM_THE_STEP | {5, 17, 23, 46, 52, 54, 55, 56, 71, 72, 73}


def test_peg_events_agree_with_mosaic(data):
    rows = detect(np.fromfile(data / "mosaic" / "peg_500khz.f32", "<f4"), 5e5)
    reference = pandas.read_csv(data / "mosaic" / "peg_events.csv").query("ResTime > 0")
    apart_ms = np.abs(rows["start"][:, None] / 500 - reference.AbsEventStart.to_numpy())
    assert np.mean(apart_ms.min(axis=0) < 0.01) >= 0.97
    assert np.mean(apart_ms.min(axis=1) < 0.01) >= 0.95


@pytest.fixture(scope="module")
def protein(data):
    return pyabf.ABF(data / "nanotrace" / "test_protein.abf").data[0]


@pytest.mark.parametrize("told", [True, False])
def test_protein_blockades_are_found_none_on_a_step_and_shut_sweeps_are_marked(protein, told):
    rows = detect(protein, 5e4, MARKS if told else ())
    sweep, start = np.divmod(rows["start"], SWEEP)
    stop = rows["stop"] - sweep * SWEEP
    # A molecule may enter on a tail, but no row holds the clipped transient of the first millisecond.
    assert (((start > 1992 + 50) & (stop <= 24_494)) | ((start > 24_492 + 50) & (stop <= 124_494))).all()
    clogged = set(sweep[(np.array(ends(rows)) == "clog") & (start > 24_492)].tolist())
    assert len(clogged & SHUT_FROM_THE_STEP) >= 11  # in the others the molecule is seen to enter
    assert clogged <= SHUT <= set(sweep[(stop - start > 90_000)].tolist())

    # By a plain rule: under half of the open current somewhere, under 80% for 1 ms, and clear of the steps.
    by_rule = []
    for first in range(27_500, len(protein), SWEEP):
        pa = protein[first : first + 96_990]
        for (span,) in ndimage.find_objects(ndimage.label(pa > -0.8 * 136)[0]):
            if span.start > 0 and span.start + 50 <= span.stop < len(pa) and pa[span].max() > -68:
                by_rule.append((first + span.start, first + span.stop))
    assert len(match(spans(rows).tolist(), by_rule)) >= 0.98 * len(by_rule) > 650
    assert np.mean(rows["residual"] > 0.93) < 0.03


@pytest.mark.parametrize(("name", "least"), [("outfinaltest10", 0.97), ("outfinaltest78", 0.95)])
def test_bursts_of_brief_events_with_and_without_hum(data, name, least):
    _, pa, state = np.loadtxt(data / "deep-channel" / f"{name}.csv", delimiter=",").T
    result = score(spans(detect(pa, 1e4)), (np.flatnonzero(np.diff(state)) + 1).reshape(-1, 2))
    assert min(result.precision, result.recall) >= least


@pytest.mark.parametrize(
    ("channel", "captures"), [(1, [(201_392, 84_158), (370_535, 65_233)]), (3, [(52_872, 82_508), (367_644, 68_124)])]
)
def test_the_authors_minion_captures_are_events(data, channel, captures):
    recording = poreloop.open(data / "fast5" / "bulk_fast5_dummy.fast5", channel=f"Channel_{channel}")
    rows = detect(recording.read(), marks=recording.marks, source=recording.source)
    rows = rows[(rows["bias_mv"] == -180) & (rows["stop"] - rows["start"] > 10_000)]
    assert np.abs(spans(rows) - np.cumsum(captures, axis=1)).max() < 15
    assert ends(rows) == ["ejected"] * 2


@pytest.mark.parametrize("told", [True, False])
def test_the_tails_of_a_real_pore_are_no_second_pores(protein, told):
    detector, whys = Detector(Source(5e4)), []
    for block in blocks(protein, MARKS * told, [SWEEP]):
        assert not detector.feed(*block)["second_pore"].any()
        whys += [change.why for change in detector.take_changes()]
    assert whys.count("second-pore") <= 2  # twice, its current stays a third higher for a sweep
