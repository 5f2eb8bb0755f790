"""The early method beside the paper's, on molecules that neither was trained on. It takes about two minutes.

python benchmarks/early.py [FOLDER OF REAL DATA]
"""

import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedKFold

from poreloop.analysis.blockades import blockade_of
from poreloop.analysis.events import find_events
from poreloop.drivers.settings import FIVE_HAIRPINS, SimSettings
from poreloop.drivers.sim import hairpin_blockades
from poreloop.models.scores import balanced_accuracy, first_call
from poreloop.models.training import new_classifier
from poreloop.recordings.formats import open_recording

METHODS = ("early", "paper")
TAUGHT, TESTED = 150, 400  # molecules of each species
PAIR = ("9GC", "9TA")
NINES = tuple(name for name in FIVE_HAIRPINS if name != "8GC")


@cache
def species(name, count, seed, current=1.0, rate_hz=50e3):
    settings = SimSettings(rate_hz=rate_hz, conductance_ns=SimSettings().conductance_ns * current)
    return hairpin_blockades(name, count, 0.45 if seed == 1 else 0.31, seed=seed, settings=settings)


def hairpins(names, count=TESTED, seed=2, **changes):
    return [each for name in names for each in species(name, count, seed, **changes)], np.repeat(names, count)


@cache
def trained(method, names, error_rate=None):
    return new_classifier(method, error_rate, **({"noisier": ()} if error_rate else {})).fit(
        *hairpins(names, TAUGHT, 1)
    )


def calls_of(model, blockades):
    """The label of each first call, its time in ms, and whether the molecule was still there."""
    calls = [first_call(model, each) for each in blockades]
    samples, lengths = np.array([call.samples for call in calls]), [len(each.fraction) for each in blockades]
    return np.array([call.label for call in calls]), samples / blockades[0].rate_hz * 1e3, samples < lengths


def accuracy(model, blockades, labels):
    called, ms, _ = calls_of(model, blockades)
    return f"{balanced_accuracy(called, labels):.3f} after {ms.mean():.0f} ms"


def unknown(model, names):
    return f"{np.mean(calls_of(model, hairpins(names)[0])[0] == 'unknown'):.1%}"


def cross_validated(method, blockades, labels):
    called, ms, in_time = np.empty(len(labels), object), np.empty(len(labels)), np.empty(len(labels))
    for taught, held_out in StratifiedKFold(5, shuffle=True, random_state=0).split(labels, labels):
        model = new_classifier(method).fit([blockades[row] for row in taught], labels[taught])
        called[held_out], ms[held_out], in_time[held_out] = calls_of(model, [blockades[row] for row in held_out])
    return f"{balanced_accuracy(called, labels):.3f} after {ms.mean():.1f} ms, {in_time.mean():.0%} before the end"


def fit_time(method):
    blockades, labels = hairpins(FIVE_HAIRPINS, TAUGHT, 1)
    began = time.process_time()
    new_classifier(method).fit(blockades, labels)
    return f"{time.process_time() - began:.1f} s"


def weighing_time(method):
    model, times = trained(method, FIVE_HAIRPINS), []
    for blockade in species("9GC", 100, 3, rate_hz=250e3):
        look, fed = model.look(blockade.rate_hz, blockade.noise), 0
        while look.due is not None and look.due <= len(blockade.fraction):
            piece, fed, began = blockade.fraction[fed : look.due], look.due, time.perf_counter()
            look.weigh(piece)
            times.append(time.perf_counter() - began)
    return f"{np.median(times) * 1e6:,.0f} µs"


def proteins(data):
    recording = open_recording(data / "nanotrace" / "test_protein.abf")
    events = find_events(recording)
    events = events[(events["bias_mv"] < 0) & (events["stop"] - events["start"] >= recording.rate_hz / 1000)]
    return [blockade_of(recording, each, 0.45) for each in events], np.where(
        events["residual"] < 0.2, "deep", "shallow"
    )


def row(title, measure):
    print(f"| {title} | {' | '.join(measure(method) for method in METHODS)} |", flush=True)


def main():
    print(f"| | {' | '.join(METHODS)} |\n|---|---|---|")
    row("9GC against 9TA", lambda method: accuracy(trained(method, PAIR), *hairpins(PAIR)))
    for current in (1.0, 0.88, 1.12):
        title = "five ways" if current == 1 else f"five ways, open current {current - 1:+.0%}"
        tested = hairpins(FIVE_HAIRPINS, current=current) if current != 1 else hairpins(FIVE_HAIRPINS)
        row(title, lambda method, tested=tested: accuracy(trained(method, FIVE_HAIRPINS), *tested))
    row("`unknown`: the five known species", lambda method: unknown(trained(method, FIVE_HAIRPINS), FIVE_HAIRPINS))
    row("`unknown`: 8GC, trained on the other four", lambda method: unknown(trained(method, NINES), ("8GC",)))
    for name in ("8GC", "9CG", "9AT"):
        row(f"`unknown`: {name}, trained on 9GC and 9TA", lambda method, n=name: unknown(trained(method, PAIR), (n,)))
    row("one fit, five classes", fit_time)
    row("one weighing at 250 kHz, median", weighing_time)
    if len(sys.argv) > 1:
        events = proteins(Path(sys.argv[1]))
        row("real: deep against shallow protein", lambda method: cross_validated(method, *events))

    print("\n| error rate | 9GC against 9TA | five ways |\n|---|---|---|")
    for rate in (0.2, 0.1, 0.05, 0.02, 0.005):
        cells = (accuracy(trained("early", names, rate), *hairpins(names)) for names in (PAIR, FIVE_HAIRPINS))
        print(f"| {rate:g} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
