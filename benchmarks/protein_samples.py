"""Samples for the protein benchmark: simulated proteins, and signals that are no protein's."""

from functools import cache
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from scipy import signal

from poreloop.analysis.proteins.nanospectra import sample_of
from poreloop.analysis.proteins.settings import Selection
from poreloop.daemon.settings import load_settings
from poreloop.drivers.sim import simulate
from poreloop.models.proteins.fasta import read_fasta, within_lengths
from poreloop.models.proteins.residues import LETTERS
from poreloop.recordings.formats import array_recording
from poreloop.shipped import shipped_config

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
TARGETS = read_fasta(DATA / "proteins" / "targets.fasta")
HUMAN = read_fasta(DATA / "proteins" / "human.fasta.gz")
SHORT = within_lengths(HUMAN, 100, 160)
SHIPPED = load_settings(shipped_config("sim-proteins.toml"))

# Changes to the shipped `[rig.proteins]`.
QUALITIES = {
    "paper's": {},
    "paper's misfit, alike molecules": {"jitter": 0.1},
    "clean": {"learnable_misfit": 0.2, "unlearnable_misfit": 0.0, "jitter": 0.1},
}
_ANY = Selection(keep_folded=True, max_depth=0.9)


def letters(codes):
    return "".join(LETTERS[code] for code in codes)


def record(mixture, count, seed, quality="paper's", unevenness=0.3, noise_pa=12.0, sequences=None, **changes):
    """A sample of `count` usable molecules from the simulated pore and the detector, and what each of them was."""
    sequences = {name: letters(codes) for name, codes in (sequences or {}).items()}
    proteins = replace(SHIPPED.rig.proteins, unevenness=unevenness, sequences=sequences, **QUALITIES[quality] | changes)
    rig = replace(SHIPPED.rig, mixture=mixture, proteins=proteins, noise_pa=noise_pa, capture_rate_hz=30.0)
    recording, truth = simulate(rig, 1 + count / 14, seed=seed, bias_mv=SHIPPED.bias_mv)
    sample = sample_of(recording, limit=count)
    assert len(sample.molecules) == count, sample.describe()
    stops_s = np.array([visit.stop for visit in truth]) / rig.rate_hz
    return sample, [truth[np.searchsorted(stops_s, start_s + 2e-4)].species for _, start_s in sample.origins]


def molecules_of(codes, count, seed, *conditions, **changes):
    return record({"it": 1.0}, count, seed, *conditions, sequences={"it": codes}, **changes)[0].molecules


def _detected(shapes, rate_hz, rng, noise):
    """Blocked shares of the current, set between stretches of open pore and found again."""
    gap = np.zeros(round(0.02 * rate_hz))
    blocked = np.concatenate([*[gap] * 5, *(piece for shape in shapes for piece in (shape, gap))])
    pa = 500 * (1 - blocked + rng.normal(0, noise, len(blocked)))
    return sample_of(array_recording(pa, rate_hz), _ANY).molecules


@cache
def _barcodes():
    return dict(np.load(DATA / "quipunet" / "events.npz"))


def dna(rng):
    """Real barcodes of one code, read at 100 kHz."""
    data = _barcodes()
    alike = np.flatnonzero((data["barcode"] == rng.choice(np.unique(data["barcode"]))) & (data["passed_filter"] > 0))
    events = [data["samples"][data["offsets"][i] : data["offsets"][i + 1]] / data["unfolded_level"][i] for i in alike]
    chosen = rng.choice(len(events), rng.choice([5, 10, 20, 40]), replace=False)
    return _detected([0.15 * events[index] for index in chosen], 100e3, rng, 0.008)


@cache
def _peg():
    pa = np.fromfile(DATA / "mosaic" / "peg_500khz.f32", "<f4")
    return sample_of(array_recording(pa, 10e3), _ANY).molecules


def peg(rng):
    """Real PEG, read 50 times too slowly so that it lasts as long as a protein."""
    return [_peg()[index] for index in rng.choice(len(_peg()), rng.choice([5, 10, 20, 40]), replace=False)]


def _repeated(shape, rng):
    """Strands of one shape, which is a function on 0 to 1, with their own direction, depth and speed."""
    unevenness, shapes = rng.choice([0.01, 0.1, 0.3]), []
    for _ in range(rng.choice([1, 3, 10, 20])):
        times = np.append(0, rng.gamma(unevenness**-2, size=100).cumsum())
        places = np.interp(np.linspace(0, times[-1], round(250 * 20 ** rng.uniform(0.1, 0.95))), times, np.arange(101))
        shapes.append(rng.uniform(0.2, 0.3) * (1 + shape(places / 100))[:: rng.choice([-1, 1])])
    return _detected(shapes, 250e3, rng, rng.choice([0.002, 0.024]))


def steps(rng):
    edges = np.sort(rng.random(rng.integers(1, 20)))
    levels = rng.uniform(-0.3, 0.3, len(edges) + 1)
    return _repeated(lambda x: levels[np.searchsorted(edges, x)], rng)


def bumps(rng):
    centres, width, power = rng.uniform(0.05, 0.95, rng.integers(1, 9)), 0.004 * 15 ** rng.random(), rng.choice([2, 8])
    height = rng.choice([-0.3, 0.4, 0.8])
    return _repeated(lambda x: height * np.exp(-(((x[:, None] - centres) / width) ** power)).max(axis=1), rng)


def periodic(rng):
    wave, cycles = rng.choice([np.sin, signal.square, signal.sawtooth]), 2 * 40 ** rng.random()
    return _repeated(lambda x: 0.2 * wave(2 * np.pi * cycles * x), rng)


def clean_sample(codes, rng):
    """On the clean signal, where a false match is likeliest."""
    return molecules_of(codes, rng.choice([3, 10]), int(rng.integers(1 << 30)), "clean", rng.choice([0.3, 0.9]))


def shuffled_protein(rng):
    chains = list(within_lengths(HUMAN, 50, 600).values())
    return clean_sample(rng.permutation(chains[rng.integers(len(chains))]), rng)
