"""Protein blockades by a recipe that shares no code with the simulator or the models."""

import numpy as np
from scipy.signal import bessel, sosfilt

from poreloop.models.classifier import Blockade
from poreloop.models.proteins.fasta import read_fasta
from poreloop.models.proteins.residues import HYDROPHILICITY, VOLUME_A3
from poreloop.shipped import shipped_config

RATE_HZ = 250_000
FASTA = shipped_config("sim-proteins.fasta")
KNOWN = read_fasta(FASTA)


def levels(name, water=0.0):
    sizes = (VOLUME_A3 + water * (HYDROPHILICITY < 0.5))[KNOWN[name]]
    window = np.convolve(sizes, np.ones(4)) / np.convolve(np.ones(len(sizes)), np.ones(4))
    return window / window.mean()


def blocked(name, rng, water=0.0, **options):
    """One molecule's blocked share of the current, without noise. With no name, it is flat."""
    return stretched(levels(name, water) if name else np.ones(1), rng, **options)


def stretched(steps, rng, unevenness=0.3, depth=(0.15, 0.4), dwell_s=(0.0011, 0.02)):
    steps = steps[:: rng.choice([-1, 1])]
    ends = rng.gamma(unevenness**-2, size=len(steps)).cumsum()
    samples = int(RATE_HZ * np.exp(rng.uniform(*np.log(dwell_s))))
    return rng.uniform(*depth) * steps[np.searchsorted(ends, (np.arange(samples) + 0.5) * ends[-1] / samples)]


def misfitted(name, count, seed, correlation=0.4):
    """Molecules that share one signal, of which mean volume explains as little as it did in the paper."""
    rng, own = np.random.default_rng(seed), levels(name)
    misfit = np.convolve(rng.normal(size=len(own) + 3), np.ones(4) / 2, "valid") * own.std()
    steps = 1 + correlation * (own - 1) + (1 - correlation**2) ** 0.5 * misfit
    return [blockade(stretched(steps, rng), rng) for _ in range(count)]


def blockade(shape, rng, noise=0.024):
    return Blockade((1 - shape + rng.normal(0, noise, len(shape))).astype(np.float32), RATE_HZ, noise, True)


def molecules(names, seed=0, noise=0.024, **options):
    rng = np.random.default_rng(seed)
    return [blockade(blocked(name, rng, **options), rng, noise) for name in names]


def trace(shapes, seed=0, open_pa=-500.0, filter_hz=None):
    """Blockades between stretches of open pore, in pA, with 12 pA of noise."""
    pieces = [np.zeros(25_000), *(piece for shape in shapes for piece in (shape, np.zeros(5000)))]
    change = -open_pa * np.concatenate(pieces)
    noise = np.random.default_rng(seed).normal(size=len(change))
    if filter_hz:
        change, noise = sosfilt(bessel(4, filter_hz, fs=RATE_HZ, norm="mag", output="sos"), [change, noise])
    return (open_pa + change + 12 * noise / noise.std()).astype(np.float32)


def write_trace(path, names, seed=0, **options):
    rng = np.random.default_rng(seed)
    trace([blocked(name, rng, **options) for name in names], seed).tofile(path)
    return path


def random_proteins(count, seed=0, lengths=(60, 160)):
    rng = np.random.default_rng(seed)
    return {f"random{n}": rng.integers(20, size=rng.integers(*lengths), dtype=np.uint8) for n in range(count)}
