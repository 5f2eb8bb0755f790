"""Simulated runs in which the sample, the voltage, the troubles and the settings are all drawn from one seed."""

from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from engine import troubles
from engine.traces import Sketch

from poreloop.drivers.settings import FIVE_HAIRPINS, HairpinSettings, SimSettings, Trouble
from poreloop.drivers.sim import simulate
from poreloop.records import Blank, GainChange, Gap, Scaling, Source, VoltageChange

RATE_HZ = 50e3


class Bench(NamedTuple):
    pa: np.ndarray
    source: Source
    truth: list  # the start and stop of each event
    marks: list = ()
    settings: tuple = ()  # the detector's, as pairs
    cuts: list = ()  # where a reversal or a gap ends any event
    alarms: tuple = ()  # the true ones: `gain` or `second-pore`
    drive: np.ndarray | None = None  # in each millisecond: the voltage ÷ the capture voltage, between 0 and 1


def _voltages(rng, bias_mv, seconds, ramps):
    changes, at_s = [], rng.uniform(0.02, 1)
    while at_s < seconds:
        mv = bias_mv * rng.choice([1, 1, 1, 0.3, 0.6, 1.4, -1, 0])
        ramp_s = rng.choice([0, 0.02, 0.3]) if ramps else 0
        changes.append(VoltageChange(round(at_s * RATE_HZ), mv, ramp_samples=round(ramp_s * RATE_HZ)))
        at_s += ramp_s + rng.choice([0.03, 0.3, 1.0]) * rng.uniform(0.5, 1.5)
    return changes


def _drive(voltages, bias_mv, seconds):
    mv, samples = np.full(1000 * seconds, bias_mv), np.arange(1000 * seconds) * RATE_HZ / 1000
    for change in voltages:
        mv += (change.mv - mv) * np.clip((samples - change.sample + 1) / (change.ramp_samples + 1), 0, 1)
    return np.clip(mv / bias_mv, 0, 1)


def simulated(seed):
    """Hairpins in the simulated pore."""
    rng, seconds = np.random.default_rng([seed, 2]), 8
    name, bias_mv = str(rng.choice(FIVE_HAIRPINS)), 120.0 * (-1) ** seed
    what = str(rng.choice(["none", "none", "none", "gain", "second-pore", "insertion"]))
    trouble = Trouble(rng.uniform(0.1, 4), what, factor=rng.choice([0.2, 0.5, 2])) if what != "none" else None
    sim = SimSettings(
        profile=str(rng.choice(["clean", "rough", "rough"])),
        rate_hz=RATE_HZ,
        capture_mv=bias_mv,
        capture_rate_hz=float(rng.choice([1, 4, 15, 60])),
        mixture={name: 1.0},
        hairpins={name: HairpinSettings(stay=float(rng.choice([0.005, 0.1, 2.0])))},
        second_pore_every=float(rng.choice([0, 2])),
        troubles=(trouble,) if trouble else (),
    )
    output = rng.choice(["steady", "pulses", "steps", "ramps"])
    hold_s = float(rng.choice([0.03, 0.3])) if output == "pulses" else None
    voltages = _voltages(rng, bias_mv, seconds, output == "ramps") if output in ("steps", "ramps") else ()
    recording, truth = simulate(sim, seconds, seed=seed, bias_mv=bias_mv, hold_s=hold_s, voltages=voltages)
    told = output == "ramps" or rng.random() < 0.7
    return Bench(
        recording.read(),
        recording.source if told else Source(RATE_HZ),
        [(visit.start, visit.stop) for visit in truth],
        recording.marks * told,
        cuts=[visit.stop for visit in truth if visit.ejected],
        alarms=("second-pore",) * len(truth.second_pores) + (what,) * (what in ("gain", "second-pore")),
        drive=_drive(voltages, bias_mv, seconds),
    )


def sketched(seed):
    """Other laboratories' signals: any rate, molecules of any shape, and every kind of mark and setting."""
    rng = np.random.default_rng([seed, 3])

    def chance(share):
        return rng.random() < share

    def between(least, most):
        return np.exp(rng.uniform(np.log(least), np.log(most)))

    rate_hz = float(rng.choice([2e3, 1e4, 2e4, 5e4, 1e5, 2.5e5]))
    filter_hz, seconds = rate_hz / rng.choice([3, 5, 10, 25]), min(rng.choice([1e5, 3e5]) / rate_hz, 40)
    sketch = Sketch(seconds, seed=seed, rate_hz=rate_hz, open_pa=(-1) ** seed * between(30, 3000))
    size_pa, bias_mv, edge_s = abs(sketch.open_pa), (-1) ** seed * 120.0, 1 / filter_hz
    told, marks, cuts, alarms, settings = chance(0.6), [], [], [], {}
    direction = rng.choice(["blockade"] * 8 + ["enhancement", "both"])
    deepest = rng.choice([0.1, 0.3, 0.6, 0.8, 1])
    depth, noise = (deepest * rng.choice([0.5, 0.9]), deepest), min(deepest / between(9, 60), 0.04)

    # Each trouble has a part of the run to itself, and may or may not meet a molecule.
    parts = rng.integers(1, 7)
    for at in (np.arange(parts) + rng.uniform(0.1, 0.5, parts)) * seconds / parts:
        room, sample = 0.4 * seconds / parts, sketch.at(at)
        lasting = between(min(10 * edge_s, room / 2), room)
        what = rng.choice(["reversal", "reversal", "step", "gap", "second-pore", "baseline", "clog", "gain", "reset"])
        if what == "reversal":
            after_s = min(between(5 * edge_s, 0.3), room / 5) * (chance(0.5) and direction == "blockade")
            tail_s = min(between(edge_s / 2, 10 * edge_s), lasting / 8)
            sketch.reversal(at, lasting, spike=rng.choice([-1, 0, 3, 10]), tail_s=tail_s, after_s=after_s)
            early, pulse = int(rng.choice([0, 0, 20])), chance(0.7)
            marks += [VoltageChange(sample - early, -bias_mv, early, pulse)] * told
            marks += [VoltageChange(sketch.at(at + lasting) - early, bias_mv, early)] * told
            cuts.append(sample)
        elif what == "step" and told:
            share, tail = (
                rng.choice([0, 0.4, 0.7, 1.5]),
                np.exp(-np.arange(sketch.at(30 * edge_s)) / sketch.at(3 * edge_s)),
            )
            sketch.baseline[sample : sketch.at(at + lasting)] *= share * rng.uniform(0.85, 1.1)
            for edge, rise, mv in ((sample, share - 1, share * bias_mv), (sketch.at(at + lasting), 1 - share, bias_mv)):
                sketch.added[edge : edge + len(tail)] += 2 * rise * tail[: len(sketch.added) - edge]
                marks.append(VoltageChange(edge, mv))
            if not share:
                sketch.reserve(at, at + lasting + 30 * edge_s)
        elif what == "gap":
            marks.append(Gap(sample, 100))
        elif what == "second-pore" and direction == "blockade":
            sketch.added[sample : sketch.at(at + lasting)] += sketch.baseline[sample] * rng.uniform(0.85, 1.15)
            alarms.append("second-pore")
        elif what == "baseline":
            sketch.baseline[sample:] *= rng.uniform(0.7, 1.25)
        elif what == "clog" and direction == "blockade":
            sketch.clog(at * (at > seconds / parts or chance(0.5)), lasting, rng.uniform(0, 0.75))
        elif what == "gain":
            marks.append(GainChange(sample, Scaling((0.0, rng.choice([0.2, 2, 10])))))
        elif what == "reset":
            sketch.added[sample : sample + max(sketch.at(5e-5), 1)] = rng.choice([-8, -2, 6])
            marks += [Blank(sample - 1, sketch.at(5e-5 + 2 * edge_s))] * (chance(0.5) or rate_hz < 5e4)

    dwell_s = between(2 * edge_s, max(seconds / 30, 3 * edge_s))
    gap_s = max(dwell_s * between(0.3, 30), seconds / 300)
    sketch.scatter(gap_s, (dwell_s, 4 * dwell_s), depth, levels=rng.choice([1, 1, 3, 12]), least_gap_s=4 * edge_s)
    if direction != "blockade":
        settings["direction"] = str(direction)
        for start, stop in sketch.events[:: 1 + (direction == "both")]:
            sketch.residual[start:stop] = 2 - sketch.residual[start:stop]
    blocked = (sketch.residual != 1) & (sketch.residual > -0.5)
    sketch.added += blocked * rng.normal(0, rng.choice([0, 0, 4]) * noise, len(blocked))
    trace = sketch.record(
        noise * size_pa, filter_hz, flicker_pa=chance(0.3) * noise * size_pa / 3, drift=0.03 * chance(0.3)
    )
    pa = trace.pa + chance(0.25) * troubles.hum(rng, len(trace.pa), rate_hz, between(0.3, 4) * noise * size_pa)
    rail_pa = size_pa * rng.choice([3, 8, 100])
    pa = np.clip(pa, -rail_pa, rail_pa).astype(np.float32)
    gaps = [mark.sample for mark in marks if isinstance(mark, Gap | GainChange)]
    for mark in marks:
        if isinstance(mark, Blank):
            pa[mark.sample : mark.sample + mark.samples] = pa[mark.sample - 1]
    truth = [
        span
        for start, stop in trace.events.tolist()
        for edges in [[start, *(at for at in gaps if start < at < stop), min(stop, len(pa))]]
        for span in pairwise(edges)
    ]
    if chance(0.25):
        choices = {"threshold_pa": depth[0] * size_pa / 2, "threshold_sd": 6, "merge_gap": edge_s, "hum": False}
        choices |= {"min_depth": depth[0] / 2, "clog_after": seconds / 20, "open_pa": sketch.open_pa}
        name = rng.choice(list(choices))
        settings[str(name)] = choices[name]
    source = Source(
        rate_hz, scaling=Scaling(rails=(-rail_pa, rail_pa) if chance(0.5) else None), bias_mv=bias_mv if told else None
    )
    return Bench(
        pa, source, truth, sorted(marks, key=attrgetter("sample")), tuple(settings.items()), cuts + gaps, tuple(alarms)
    )


def troubled(seed):
    """One kind of trouble, or the mixture of them."""
    kind = [*troubles.KINDS, troubles.mixture][seed % 15]
    trace = kind(seed if kind is troubles.mixture else troubles.Setup(seed))
    alarms = ("second-pore",) * (kind is troubles.second_pore_for_a_while)
    return Bench(trace.pa, Source(trace.rate_hz), trace.events.tolist(), alarms=alarms)
