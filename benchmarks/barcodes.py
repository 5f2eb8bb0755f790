"""Classifying by shape, beside aeon's general methods on the same folds. It takes about ten minutes at first.

python benchmarks/barcodes.py [FOLDER OF REAL DATA] [--alone]

The peers' calls are kept with their environment, so a second run takes two minutes. --alone leaves the peers out.
"""

import argparse
import hashlib
import subprocess
import time
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from peers_environments import FOLDER, python_of

from poreloop.analysis.blockades import blockade_of
from poreloop.analysis.events import find_events
from poreloop.daemon.settings import load_settings
from poreloop.drivers.sim import simulate
from poreloop.models import Blockade, EarlyClassifier
from poreloop.models.adaptation import Adaptation
from poreloop.models.folds import split_folds
from poreloop.models.scores import balanced_accuracy
from poreloop.recordings.formats import array_recording
from poreloop.shipped import shipped_config

PEERS = ("MiniRocket", "MiniRocket on the start", "forest", "TEASER")
CODES = [f"{number:03b}" for number in range(8)]
RATE_HZ = 250e3  # assumed for the real barcodes


class Events(NamedTuple):
    blockades: list
    labels: np.ndarray
    pores: np.ndarray


def detected(recording, starts, stops):
    """For each true event that was found, its number and the longest blockade that overlaps it."""
    rows = find_events(recording)
    for number, (start, stop) in enumerate(zip(starts, stops, strict=True)):
        overlaps = np.minimum(rows["stop"], stop) - np.maximum(rows["start"], start)
        if overlaps.max() > 0:
            yield number, blockade_of(recording, rows[overlaps.argmax()], None)


def simulated(pores):
    """`pores` gives the seed of each, its barcodes and its number of molecules."""
    settings, found = load_settings(shipped_config("sim-barcodes.toml")), []
    for seed, codes, count in pores:
        rig = replace(settings.rig, mixture=dict.fromkeys(codes, 1.0))
        recording, truth = simulate(rig, 1.05 * count / rig.capture_rate_hz, seed=seed, bias_mv=settings.bias_mv)
        spans = [each.start for each in truth], [each.stop for each in truth]
        found += [(blockade, truth[number].species, seed) for number, blockade in detected(recording, *spans)]
    blockades, labels, seeds = zip(*found, strict=True)
    return Events(list(blockades), np.array(labels), np.array(seeds))


def real(data):
    """As whole snippets, and as the events that the detector finds once the snippets are set in open pore."""
    file = np.load(data / "quipunet" / "events.npz")
    passed = np.flatnonzero(file["passed_filter"])
    snippets = [np.split(1 + file["samples"], file["offsets"][1:-1])[row] for row in passed]
    labels, pores = file["barcode"][passed], file["pore"][passed]
    noise, gap = np.median([each[:30].std() for each in snippets]), 5000
    stops = 50_000 + np.cumsum([len(each) + gap for each in snippets])
    starts = stops - [len(each) for each in snippets]
    trace = 1 + np.convolve(np.random.default_rng(0).normal(0, noise, stops[-1] + gap), np.full(3, 3**-0.5), "same")
    for start, each in zip(starts, snippets, strict=True):
        trace[start : start + len(each)] = each
    rows, blockades = map(list, zip(*detected(array_recording(1000 * trace, RATE_HZ), starts, stops), strict=True))
    whole = Events([Blockade(each, RATE_HZ, 0.0, True) for each in snippets], labels, pores)
    return whole, Events(blockades, labels[rows], pores[rows])


def ours(events, folds):
    """The first and last calls on the events that each fold holds out, and the time of one weighing."""
    calls = []
    for trained_on in folds:
        blockades = list(compress(events.blockades, trained_on))
        model = EarlyClassifier().fit(blockades, events.labels[trained_on], events.pores[trained_on])
        runs = {pore: Adaptation(model, RATE_HZ) for pore in np.unique(events.pores)}
        calls += [runs[events.pores[row]].calls(events.blockades[row]) for row in np.flatnonzero(~trained_on)]
    began = time.process_time()
    for each in blockades[:200]:
        model.look(RATE_HZ, 0.0).finish(each.fraction, True)
    call_s = (time.process_time() - began) / 200
    first, last = (np.array([each[at].label for each in calls]) for at in (0, -1))
    return {
        "poreloop, last call": {"called": last, "seen": np.inf, "call_s": call_s},
        "poreloop, first call": {"called": first, "seen": [each[0].samples for each in calls], "call_s": call_s},
    }


def theirs(method, events, folds):
    depths, folds = [1 - each.fraction for each in events.blockades], np.array(folds)
    arrays = {"depths": np.concatenate(depths), "offsets": np.cumsum([0, *map(len, depths)]), "folds": folds}
    name = hashlib.sha256(method.encode() + b"".join(each.tobytes() for each in arrays.values())).hexdigest()[:16]
    python, calls = python_of("aeon", "1.6.0"), FOLDER / "aeon" / f"calls-{name}.npz"
    if not calls.exists():
        np.savez(given := calls.with_name(f"events-{name}.npz"), labels=events.labels, **arrays)
        worker = Path(__file__).with_name("barcodes_peers.py")
        subprocess.run([python, "-W", "ignore", worker, method, given, calls], check=True)
    return dict(np.load(calls))


def compare(title, events, folds, peers):
    """`folds` are masks of the events to train on."""
    results = ours(events, folds) | {name: theirs(name, events, folds) for name in peers}
    tested = np.concatenate([np.flatnonzero(~fold) for fold in folds])
    lengths = np.array([len(events.blockades[row].fraction) for row in tested])
    for method, calls in results.items():
        accuracy = balanced_accuracy(calls["called"], events.labels[tested])
        in_time, call_us = np.mean(calls["seen"] < lengths), 1e6 * calls["call_s"]
        print(f"| {title} | {method} | {accuracy:.3f} | {in_time:.0%} | {call_us:,.0f} |", flush=True)


def strangers(events, codes):
    """How many last calls are `unknown` for barcodes that were not trained on, as their share of the sample falls."""
    known = np.isin(events.labels, codes)
    taught = known & (events.pores < 100)
    model = EarlyClassifier().fit(list(compress(events.blockades, taught)), events.labels[taught], events.pores[taught])
    for rows in (~known, known | ~known, known | (np.arange(len(known)) % 4 == 0), known):
        rows = np.flatnonzero(rows & (events.pores >= 100))
        runs = {pore: Adaptation(model, RATE_HZ) for pore in np.unique(events.pores)}
        last = np.array([runs[events.pores[row]].calls(events.blockades[row])[-1].label for row in rows])
        outcomes = (last == "unknown")[~known[rows]], (last == events.labels[rows])[known[rows]]
        cells = (f"{each.mean():.0%}" if len(each) else "" for each in (~known[rows], *outcomes))
        print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--alone", action="store_true")
    given = parser.parse_args()
    peers = () if given.alone else PEERS
    print("| events | method | balanced accuracy | in time | µs a call |\n|---|---|---|---|---|")
    new_pores = [(seed, CODES, 80) for seed in range(100, 110)]
    for title, pores in {
        "simulated, three pores to train on": [(seed, CODES, 160) for seed in range(3)],
        "simulated, one pore to train on": [(3, CODES, 480)],
        "simulated, a pore for each barcode": [(10 + int(code, 2), [code], 60) for code in CODES],
    }.items():
        events = simulated(pores + new_pores)
        compare(title, events, [events.pores < 100], peers[:1] if "three" not in title else peers)
    if given.data:
        snippets, found = real(given.data)
        for title, events, methods in (("real, snippets", snippets, peers), ("real, detected", found, peers[:2])):
            splits = split_folds(events.labels, None, 5, 5).splits
            compare(title, events, [np.isin(np.arange(len(events.labels)), rows) for rows, _ in splits], methods)
        held_out = np.unique(snippets.pores[snippets.labels == "000"])
        compare("real, 000 on its held-out pore", snippets, [snippets.pores != pore for pore in held_out], peers[:1])
    print("\n| strangers in the sample | strangers called unknown | others called right |\n|---|---|---|")
    strangers(simulated([(seed, CODES, 160) for seed in range(3)] + new_pores), ["000", "011", "101", "110"])


if __name__ == "__main__":
    main()
