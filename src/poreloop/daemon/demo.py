"""The demonstration: a model trained on simulated molecules, and a run scored against what the simulator knows."""

from bisect import bisect_left
from collections import Counter
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from poreloop.analysis.tables.runs import run_columns
from poreloop.compiled import compiling_alongside
from poreloop.daemon.rehearsal import run_once
from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim import hairpin_blockades, simulate
from poreloop.engine.detector import warm_up
from poreloop.models.classifier import Conditions
from poreloop.models.store import save_model
from poreloop.models.training import new_classifier
from poreloop.recordings.formats import open_recording
from poreloop.shipped import shipped_config

TRAINING_MOLECULES = 150
TRAINING_PROTEINS = ("ubiquitin", "thioredoxin", "cytochrome-c")  # none of which is in the run
_SAME_START_S = 0.001


class Score(Struct):
    kept: dict[str, int]  # by true species
    ejected: dict[str, int]
    accuracy: float | None  # the share of judged molecules that met the right action
    mean_decided_s: float | None


@compiling_alongside(warm_up)
def train_on_simulation(sim: SimSettings, method: str, seed: int | None, path: Path) -> None:
    """Train on molecules of each species in the mixture. No run draws the same ones."""
    classifier = new_classifier(method)
    blockades, labels = [], []
    for species in sim.mixture:
        blockades += hairpin_blockades(species, TRAINING_MOLECULES, classifier.train_s, seed=seed, settings=sim)
        labels += [species] * TRAINING_MOLECULES
    classifier.fit(blockades, labels)
    classifier.conditions_ = Conditions(sim.rate_hz, sim.filter_hz, sim.capture_mv)
    save_model(path, classifier)
    run_once(classifier, sim.rate_hz)  # or the loop would compile this after it has waited for the detector


def train_on_proteins(sim: SimSettings, path: Path) -> None:
    from poreloop.analysis.proteins.nanospectra import sample_of
    from poreloop.analysis.proteins.training import train
    from poreloop.models.proteins.fasta import read_fasta

    molecules = {}
    for name in TRAINING_PROTEINS:
        pure = replace(sim, mixture={name: 1.0}, capture_rate_hz=30.0)
        molecules[name] = sample_of(simulate(pure, 2.0, seed=0, bias_mv=sim.capture_mv)[0]).molecules
    train(molecules, read_fasta(shipped_config("sim-proteins.fasta")))[0].save(path)


def score_run(folder: Path, truth: list[tuple[int, str]], wanted: str) -> Score:
    """Set what was done to each molecule that the rules judged beside its true species."""
    recording = open_recording(folder)
    table = run_columns(recording)
    starts_s = [start / recording.rate_hz for start, _ in truth]
    kept: Counter[str] = Counter()
    ejected: Counter[str] = Counter()
    decided_s = []
    columns = (table[name] for name in ("start_s", "decision", "action", "decided_s"))
    for start_s, decision, action, after_s in zip(*columns, strict=True):
        index = bisect_left(starts_s, start_s - _SAME_START_S)
        if decision and index < len(truth) and starts_s[index] <= start_s + _SAME_START_S:
            (ejected if action == "eject" else kept)[truth[index][1]] += 1
            decided_s.append(float(after_s))
    if not decided_s:
        return Score({}, {}, None, None)
    right = kept[wanted] + ejected.total() - ejected[wanted]
    return Score(
        dict(kept.most_common()), dict(ejected.most_common()), right / len(decided_s), sum(decided_s) / len(decided_s)
    )
