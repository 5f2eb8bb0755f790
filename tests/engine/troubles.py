"""One trace for each kind of trouble, with values drawn from a seed. Odd seeds have a negative current."""

import numpy as np
from engine.traces import Sketch, Trace


class Setup:
    """A bench drawn at random: its rate, filter, open current and noise."""

    def __init__(self, seed, rates=(50e3, 100e3, 250e3)):
        self.seed, self.rng = seed, np.random.default_rng([seed, 1])
        self.rate_hz = float(self.rng.choice(rates))
        self.filter_hz = self.rate_hz / self.rng.choice([5, 10, 25])
        self.open_pa = (-1) ** seed * 10 ** self.rng.uniform(1.7, 3.7)
        self.noise = self.rng.uniform(0.008, 0.025)  # ÷ the open current

    def sketch(self, seconds):
        return Sketch(seconds, seed=self.seed, rate_hz=self.rate_hz, open_pa=self.open_pa)

    def scatter(self, sketch, gap_s=0.04, depth=None):
        if depth is None:
            middle = self.rng.uniform(0.45, 0.7)
            depth = (middle - (spread := self.rng.choice([0, 0.05, 0.15])), middle + spread)
        return sketch.scatter(gap_s, (0.001, 0.006), depth, least_gap_s=0.002)

    def record(self, sketch, **options):
        return sketch.record(self.noise * abs(self.open_pa), self.filter_hz, **options)

    def plain(self, seconds=3):
        return self.record(self.scatter(self.sketch(seconds)))


def with_pa(trace, pa):
    return trace._replace(pa=pa.astype(np.float32))


def hum(rng, samples, rate_hz, size_pa):
    """Odd harmonics of a mains frequency that wanders."""
    seconds = np.arange(samples) / rate_hz
    hz = rng.choice([50, 60]) + rng.uniform(0, 0.3) * np.sin(seconds * rng.uniform(0.3, 1.5) + rng.uniform(0, 6))
    phase = 2 * np.pi * np.cumsum(hz) / rate_hz
    orders = range(1, rng.choice([2, 4, 10]), 2)
    return sum(size_pa / order * np.sin(order * phase + rng.uniform(0, 6)) for order in orders)


def second_pore_for_a_while(b):
    sketch, at = b.sketch(4), b.rng.uniform(0.3, 1.5)
    more = abs(b.open_pa) * b.rng.choice([1, 1, 0.6, 2])
    return b.record(b.scatter(sketch.step(at, more).step(at + b.rng.choice([0.02, 0.06, 0.1, 0.4, 1.5]), -more)))


def shallow_events(b):
    depth = 10 ** b.rng.uniform(-3, -1.6)
    b.noise = depth / b.rng.uniform(8, 20)
    return b.record(b.scatter(b.sketch(3), depth=(depth, 1.5 * depth)), flicker_pa=b.noise * abs(b.open_pa) / 3)


def mains_hum(b):
    trace = b.plain()
    return with_pa(trace, trace.pa + hum(b.rng, len(trace.pa), b.rate_hz, b.rng.uniform(0.04, 0.3) * b.open_pa))


def faint_events_under_hum(b):
    trace = b.record(b.scatter(b.sketch(3), depth=(6 * b.noise, 9 * b.noise)))
    size_pa = b.rng.uniform(2, 10) * b.noise * b.open_pa
    return with_pa(trace, trace.pa + hum(b.rng, len(trace.pa), b.rate_hz, size_pa))


def blocked_start(b):
    sketch = b.sketch(4).clog(0, b.rng.choice([0.1, 0.3, 1, 2.5]), b.rng.uniform(0.1, 0.8))
    return b.record(b.scatter(sketch, 0.2))


def long_flat_blockade(b):
    dwell_s = b.rng.uniform(2, 6)
    return b.record(b.scatter(b.sketch(dwell_s + 2).clog(1, dwell_s, b.rng.uniform(0.1, 0.85)), 0.2))


def falling_baseline(b):
    sketch, share = b.sketch(5), b.rng.uniform(0.15, 0.5)
    over = sketch.at(b.rng.choice([0, 0.05, 1])) + 1
    first = sketch.at(b.rng.uniform(0.5, 2))
    sketch.baseline[first:] -= share * np.minimum(np.arange(1, len(sketch.baseline) - first + 1) / over, 1)
    return b.record(b.scatter(sketch))


def clipped_open_level(b):
    trace = b.plain()
    rail_pa = abs(b.open_pa) * (1 + b.noise * b.rng.uniform(-2.5, 2.5))
    return with_pa(trace, np.clip(trace.pa, -rail_pa, rail_pa))


def coarse_converter(b):
    trace, step_pa = b.plain(), b.noise * abs(b.open_pa) * b.rng.uniform(1, 5)
    return with_pa(trace, np.round(trace.pa / step_pa) * step_pa)


def heavy_oversampling(b):
    b.rate_hz, b.filter_hz = 1e6, b.rng.uniform(500, 4000)
    edge_s = 1 / b.filter_hz
    return b.record(b.sketch(1.5).scatter(0.06, (3 * edge_s, 8 * edge_s), (0.4, 0.7), least_gap_s=4 * edge_s))


def regular_resets(b):
    b.rate_hz, b.filter_hz = 250e3, b.rng.choice([1e4, 2e4])
    sketch = b.scatter(b.sketch(4), 0.03)
    flowed = np.cumsum(sketch.residual, dtype=float) if b.seed % 4 < 2 else np.arange(len(sketch.residual))
    length, size = sketch.at(b.rng.uniform(4e-5, 1e-4)), b.rng.choice([-1, -1, -1.5, -4, 5])
    for start in np.flatnonzero(np.diff(flowed // sketch.at(b.rng.uniform(0.02, 0.2)))):
        sketch.added[start : start + length] = size * sketch.residual[start]
    return b.record(sketch)


def zero_offset(b):
    trace = b.record(b.scatter(b.sketch(3), depth=(0.6, 0.9)))
    return with_pa(trace, trace.pa - b.open_pa * b.rng.uniform(0.2, 0.45))


def sloping_foot(b):
    b.rate_hz, b.filter_hz = 250e3, 2e4
    sketch, depth = b.sketch(3), b.rng.uniform(0.4, 0.7)
    foot = 1 - np.linspace(0, depth * b.rng.uniform(0.08, 0.35), sketch.at(b.rng.uniform(0.002, 0.008)))
    for at in np.arange(0.1, 2.9, 0.05) + b.rng.uniform(0, 0.02, 56):
        start, stop = sketch.event(at, 0.0008, 1 - depth).events[-1]
        if b.seed % 6 < 4:
            sketch.residual[start - len(foot) : start] = foot
        if b.seed % 6 > 1:
            sketch.residual[stop : stop + len(foot)] = foot[::-1]
    return b.record(sketch)


def bursts(b):
    """Events at five times the noise, as brief as the filter lets through, in bursts."""
    sketch, resolved_s = b.sketch(3), 1 / b.filter_hz
    for now in np.arange(0.3, 2.8, 0.25):
        for _ in range(30):
            dwell_s, gap_s = resolved_s * (1 + b.rng.exponential(1.5, 2))
            sketch.event(now, dwell_s, 1 - 5 * b.noise)
            now += dwell_s + gap_s
    return b.record(sketch)


KINDS = [
    *(second_pore_for_a_while, shallow_events, mains_hum, faint_events_under_hum, blocked_start, long_flat_blockade),
    *(falling_baseline, clipped_open_level, coarse_converter, heavy_oversampling, regular_resets, zero_offset),
    *(sloping_foot, bursts),
]


def mixture(seed) -> Trace:
    """Several troubles on one trace."""
    b = Setup(seed)
    has = b.rng.random(8) < 0.4
    sketch, size_pa = b.sketch(6), abs(b.open_pa)
    if has[0]:
        sketch.clog(0, b.rng.uniform(0.05, 0.6), b.rng.uniform(0.1, 0.4))
    if has[1]:
        sketch.step(1.2, size_pa).step(1.2 + b.rng.uniform(0.03, 0.5), -size_pa)
    if has[2]:
        sketch.clog(2.2, b.rng.uniform(0.3, 1.8), b.rng.uniform(0.1, 0.75))
    if has[3]:
        sketch.step(4.5, -size_pa * b.rng.uniform(0.1, 0.4))
    b.scatter(sketch, 0.025)
    if has[4]:
        sketch.added[np.arange(len(sketch.added)) % sketch.at(0.11) > sketch.at(0.11) - 2 - sketch.at(4e-5)] = -20
    pa = b.record(sketch, flicker_pa=0.002 * size_pa, drift=0.02).pa
    if has[5]:
        pa = pa + hum(b.rng, len(pa), b.rate_hz, b.rng.uniform(0.01, 0.15) * size_pa)
    if has[6]:
        pa = pa - b.open_pa * b.rng.uniform(-0.1, 0.1)
    if has[7]:
        pa = np.round(pa / (step_pa := b.noise * size_pa * b.rng.uniform(0.5, 2))) * step_pa
    return with_pa(b.record(sketch), pa)
