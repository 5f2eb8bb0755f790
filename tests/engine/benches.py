"""Simulated runs in which the sample, the voltage and the troubles are all drawn from one seed."""

from typing import NamedTuple

import numpy as np
from engine import troubles
from engine.detecting import detect, spans
from engine.traces import match

from poreloop.drivers.settings import FIVE_HAIRPINS, HairpinSettings, SimSettings, Trouble
from poreloop.drivers.sim import simulate
from poreloop.records import Source, VoltageChange

RATE_HZ = 50e3


class Bench(NamedTuple):
    pa: np.ndarray
    marks: list
    source: Source
    truth: list  # the start and stop of each event
    drive: np.ndarray | None = None  # in each millisecond: the voltage ÷ the capture voltage, between 0 and 1


def _drive(voltages, bias_mv, seconds):
    mv, samples = np.full(1000 * seconds, bias_mv), np.arange(1000 * seconds) * RATE_HZ / 1000
    for change in voltages:
        later = samples >= change.sample
        mv[later] += (change.mv - mv[later]) * np.minimum(
            (samples[later] - change.sample + 1) / (change.ramp_samples + 1), 1
        )
    return np.clip(mv / bias_mv, 0, 1)


def _voltages(rng, bias_mv, seconds, ramps):
    changes, at_s = [], rng.uniform(0.02, 1)
    while at_s < seconds:
        mv = bias_mv * rng.choice([1, 1, 1, 0.3, 0.6, 1.4, -1, 0])
        ramp_s = rng.choice([0, 0.02, 0.3]) if ramps else 0
        changes.append(VoltageChange(round(at_s * RATE_HZ), mv, ramp_samples=round(ramp_s * RATE_HZ)))
        at_s += ramp_s + rng.choice([0.03, 0.3, 1.0]) * rng.uniform(0.5, 1.5)
    return changes


def _simulated(seed):
    rng, seconds = np.random.default_rng([seed, 2]), 8
    name, bias_mv = str(rng.choice(FIVE_HAIRPINS)), 120.0 * (-1) ** seed
    what = rng.choice(["none", "none", "none", "gain", "second-pore", "insertion"])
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
    source = recording.source if told else Source(RATE_HZ)
    visits = [(visit.start, visit.stop) for visit in truth]
    return Bench(recording.read(), recording.marks * told, source, visits, _drive(voltages, bias_mv, seconds))


def bench(kind, seed):
    """`kind` is "simulated", or a function of `troubles`."""
    if kind == "simulated":
        return _simulated(seed)
    trace = getattr(troubles, kind)(seed if kind == "mixture" else troubles.Setup(seed))
    return Bench(trace.pa, [], Source(trace.rate_hz), trace.events.tolist())


def mistakes(pa, marks, source, truth, drive=None):
    """How many rows are false or have an edge over 5 ms from the truth, and how many events have no row.

    Time counts for as much as its voltage does, since no signal shows when a molecule leaves at 0 mV.
    """
    found = spans(detect(pa, marks=marks, source=source)).tolist()
    pairs = match(found, truth)
    ms = np.array([(found[row], truth[event]) for row, event in pairs]).reshape(-1, 2, 2) * (1000 / source.rate_hz)
    if drive is not None:
        ms = np.interp(ms, np.arange(len(drive)), drive.cumsum())
    far = np.sum(np.abs(ms[:, 0] - ms[:, 1]).max(axis=1) > 5)
    return int(len(found) + len(truth) - 2 * len(pairs) + far)
