"""Another day and another sample: simulated hairpins, from the signal to the call. It takes about five minutes.

python benchmarks/adapting.py [days] [rough] [live] [rare]
"""

import sys
from functools import cache

import numpy as np
from early import PAIR, species, trained
from live import Bench, table

import poreloop
from poreloop.analysis.blockades import blockade_of
from poreloop.analysis.classify import make_up_of
from poreloop.analysis.events import find_events
from poreloop.drivers.settings import FIVE_HAIRPINS, SimSettings, Trouble
from poreloop.drivers.sim import hairpin_blockades, simulate
from poreloop.engine.policy import Rules
from poreloop.models import Conditions, EarlyClassifier, train
from poreloop.models.adaptation import Adaptation
from poreloop.recordings.formats import array_recording
from poreloop.records import Decision
from poreloop.units import Seconds
from poreloop.wire.messages import Arm

RATE_HZ, SECONDS = 50e3, 240
DAYS = {
    "as in training": ({}, 0, 0),
    "4 pA of hum": ({"hum_pa": 4}, 0, 0),
    "an offset of 3 pA": ({}, 3, 0),
    "an offset that swings by ±4 pA each minute": ({}, 0, 4),
    "an offset of 10 pA": ({}, 10, 0),
    "an offset of −20 pA": ({}, -20, 0),
    "three times the noise": ({"noise_pa": 8.1}, 0, 0),
    "hum, offset and noise together": ({"hum_pa": 4, "noise_pa": 8.1}, 3, 0),
}


def on_a_day(names, model, changes, offset_pa, swing_pa, seconds=SECONDS):
    settings = SimSettings(rate_hz=RATE_HZ, mixture=dict.fromkeys(names, 1.0), **changes)
    recording, truth = simulate(settings, seconds, seed=7, hold_s=0.3)
    pa = recording.read() + offset_pa + swing_pa * np.sin(2 * np.pi * np.arange(recording.samples) / (60 * RATE_HZ))
    signal = array_recording(pa.astype(np.float32), RATE_HZ)
    signal.marks = recording.marks
    return first_calls(signal, truth, model)


def first_calls(recording, truth, model):
    """The label and time of each molecule's first call, and its species. One that the detector missed is `unknown`."""
    calls = poreloop.classify(recording, model)
    starts_s, true_starts_s = calls["start_s"].to_numpy(), np.array([visit.start for visit in truth]) / RATE_HZ
    nearest = np.abs(starts_s - true_starts_s[:, None]).argmin(1)
    labels = np.where(np.abs(starts_s[nearest] - true_starts_s) < 0.03, calls["label"].to_numpy()[nearest], "unknown")
    return labels, calls["decided_s"].to_numpy()[nearest], np.array([visit.species for visit in truth])


def score(labels, decided_s, names):
    return f"{np.mean(labels == names):.2f} after {1000 * decided_s.mean():.0f} ms"


def day_row(title):
    right = [score(*on_a_day(each, trained("early", each), *DAYS[title])) for each in (PAIR, FIVE_HAIRPINS)]
    strangers, *_ = on_a_day(("8GC",), trained("early", PAIR), *DAYS[title], seconds=30)
    return title, *right, f"{np.mean(strangers == 'unknown'):.0%}"


@cache
def rough(names, seed, seconds):
    settings = SimSettings(profile="rough", rate_hz=RATE_HZ, mixture=dict.fromkeys(names, 1.0), capture_rate_hz=10)
    return simulate(settings, seconds, seed=seed, hold_s=0.3)


def rough_row(names):
    """Three models, each trained on a pore for each species, and tried on the same five other pores."""
    cells = []
    for first in (200, 210, 220):
        pure = {name: rough((name,), first + FIVE_HAIRPINS.index(name), 50)[0] for name in names}
        model, _ = poreloop.train(pure, noisier=())
        calls = [first_calls(*rough(names, seed, 40), model) for seed in range(300, 305)]
        cells.append(score(*map(np.concatenate, zip(*calls, strict=True))))
    return len(names), *cells


def live_row(seed):
    """Trained on two samples in one rough pore, and sorting for 9GC in the loop on another."""
    change = Trouble(Seconds(40), "sample", mixture={"9TA": 1.0})
    sim = {"profile": "rough", "rate_hz": RATE_HZ, "capture_rate_hz": 10}
    recording, _ = simulate(SimSettings(**sim, mixture={"9GC": 1.0}, troubles=(change,)), 80, seed=seed, hold_s=0.3)
    rows = find_events(recording)
    rows = rows[rows["open_pa"] < 1.35 * np.median(rows["open_pa"])]
    labels = np.where(rows["start"] < change.at * RATE_HZ, "9GC", "9TA")
    model = EarlyClassifier().fit([blockade_of(recording, row, 0.45) for row in rows], labels)
    rules = Rules(keep=("9GC",), hold=Seconds(0.3))
    bench = Bench(model, sim=sim | {"mixture": dict.fromkeys(PAIR, 1.0)}, rules=rules, seed=seed + 100)
    for _ in range(60):
        bench.play(1)
        bench.loop.obey(Arm())  # a second pore disarms the loop
    first = {each.capture: each.label for each in reversed(bench.all(Decision)) if each.label}
    starts = np.array([*first])
    called = [first[starts[np.abs(starts - visit.start).argmin()]] for visit in bench.rig.truth]
    return seed, len(called), float(np.mean(np.equal(called, [visit.species for visit in bench.rig.truth])))


def rare_row(names, count):
    """One 9GC in 100, among 3,000 molecules that are each seen for 0.3 s."""
    blockades = [each for name in names for each in species(name, 150, 1)[:count]]
    model, _ = train(blockades, np.repeat(names, count), conditions=Conditions(RATE_HZ), noisier=())
    counts = {name: 30 if name == "9GC" else 2970 // (len(names) - 1) for name in names}
    settings = SimSettings(rate_hz=RATE_HZ)
    sample = [(each, n) for n in names for each in hairpin_blockades(n, counts[n], 0.3, seed=3, settings=settings)]
    run, order = Adaptation(model, RATE_HZ), np.random.default_rng(0).permutation(len(sample))
    calls = [(run.calls(sample[row][0])[0], sample[row][1]) for row in order]
    confidence, right = np.mean([(call.confidence, name == "9GC") for call, name in calls if call.label == "9GC"], 0)
    called = {name: sum(call.label == name for call, _ in calls) for name in names}
    share = "{share:.1%} ({low:.1%} to {high:.1%})".format(**make_up_of(model, called)["9GC"])
    return len(names), count, float(confidence), float(right), f"{called['9GC'] / len(calls):.1%}", share


if __name__ == "__main__":
    parts = sys.argv[1:] or ["days", "rough", "live", "rare"]
    if "days" in parts:
        table(["day", "9GC against 9TA", "five ways", "8GC is `unknown`"], map(day_row, DAYS))
    if "rough" in parts:
        table(["species", "first model", "second", "third"], map(rough_row, (PAIR, FIVE_HAIRPINS)))
    if "live" in parts:
        table(["seed", "molecules", "right"], map(live_row, (400, 401, 402)))
    if "rare" in parts:
        header = ["species", "trained on", "confidence", "right", "called 9GC", "make-up"]
        table(header, (rare_row(names, count) for names in (PAIR, FIVE_HAIRPINS) for count in (150, 20)))
