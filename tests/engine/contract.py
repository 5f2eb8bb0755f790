"""Signals with every trouble at once, and what must hold for them as for any signal."""

import numpy as np
from engine.detecting import all_rows, blocks, spans
from engine.traces import Sketch

from poreloop.engine.detector import ENDS, Detector
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.records import Blank, GainChange, Gap, Scaling, Source, VoltageChange


def chaos(seed, samples=40_000):
    """Every kind of trouble at once, at a rate that may be low enough for steps and clogs to fit in."""
    rng = np.random.default_rng(seed)
    rate_hz = float(rng.choice([800, 5e3, 2e4, 2.5e5]))
    seconds = samples / rate_hz
    sketch = Sketch(seconds, seed=seed, rate_hz=rate_hz, open_pa=rng.choice([120, -120, 4, 2e4]))
    for at in rng.uniform(0, 0.9 * seconds, rng.integers(4)):
        sketch.step(at, rng.uniform(-0.3, 0.8) * abs(sketch.open_pa))
    for at in rng.uniform(0.1 * seconds, 0.9 * seconds, rng.integers(4)):
        length, tail = 10 ** rng.uniform(0, 3.5, 2) / rate_hz
        sketch.reversal(at, length, spike=rng.uniform(-2, 9), tail_s=tail / 10 + 1 / rate_hz)
    for at in rng.uniform(0, seconds, rng.integers(3)):
        sketch.clog(at, seconds * rng.uniform(0, 0.3), rng.uniform(-0.05, 1.5))
    longest = 10 ** rng.uniform(0.5, 3.5) / rate_hz
    gap_s = 10 ** rng.uniform(1, 3.7) / rate_hz
    sketch.scatter(gap_s, (1 / rate_hz, longest), (0.02, 1), levels=rng.integers(1, 5), least_gap_s=0)
    size = abs(sketch.open_pa)
    rail = rng.choice([1.05, 2, 8]) * size
    filter_hz = rng.choice([0, 0.01, 0.04, 0.2]) * rate_hz
    pa = sketch.record(rng.choice([0, 0.005, 0.02, 0.2]) * size, filter_hz, rail_pa=rail).pa
    pa[rng.integers(samples, size=rng.integers(3))] = rng.choice([np.nan, np.inf, -1e30, 0])
    scaling = Scaling(rails=(-rail, rail)) if rng.random() < 0.5 else Scaling()
    marks = []
    for at in rng.integers(samples, size=rng.integers(6)).tolist():
        later = at + int(10 ** rng.uniform(0, 3))
        marks += [
            [VoltageChange(at, -120.0, pulse=True), VoltageChange(later, 120.0, uncertainty=int(rng.integers(50)))],
            [VoltageChange(at, [None, 0.0, 120.0, 110.0][rng.integers(4)])],
            [Gap(at, 5), Gap(later, 0)],
            [GainChange(at, Scaling((0.0, 2.0)))],
            [Blank(at, 40)],
        ][rng.integers(5)]
    direction = str(rng.choice(["blockade", "blockade", "enhancement", "both"]))
    return pa, Source(rate_hz, scaling=scaling, bias_mv=120.0), sorted(marks, key=lambda mark: mark.sample), direction


def check_contract(pa, source, marks, direction, sizes):
    detector = Detector(source, DetectorSettings(direction=direction))
    rows, shown, open_samples = [], None, 0
    for block in [*blocks(pa, marks, sizes), None]:
        before = detector.position
        for row in detector.feed(*block) if block else detector.finish():
            rows.append(row.tobytes())
            assert 0 <= row["start"] < row["stop"] <= detector.position
            assert np.isfinite([row["open_pa"], row["noise_pa"], row["residual"]]).all()
            if shown:
                assert (row["live"], row["start"], row["open_pa"]) == (True, shown.start, shown.open_pa)
                assert row["stop"] >= shown.sure_until
                shown = None
            elif row["live"]:
                assert before - row["start"] <= detector.lookback
        capture = detector.capture
        if shown:
            assert capture[:3] == shown[:3]
            assert shown.sure_until <= capture.sure_until
        elif capture:
            assert before - capture.start <= detector.lookback
        assert not capture or capture.sure_until <= detector.position
        assert detector.open_samples >= open_samples
        shown, open_samples = capture, detector.open_samples
    assert shown is None
    whole = all_rows(pa, source, marks, direction=direction)
    assert b"".join(rows) == whole.tobytes()
    edges = spans(whole[whole["end"] != ENDS.index("withdrawn")]).ravel()
    assert (np.diff(edges) >= 0).all()
