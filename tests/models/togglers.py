"""Quick stand-ins for molecules. RandomState's stream never changes, so stored models can be checked against them."""

import numpy as np

from poreloop.models.classifier import Blockade

RATE_HZ = 50_000.0
LEVELS = {"deep": (0.25, 0.35), "middle": (0.35, 0.45), "shallow": (0.45, 0.6)}


def toggler(levels, samples, random, noise=0.02):
    """Current ÷ open current that jumps between levels about every 50 samples."""
    jumps = np.cumsum(random.random_sample(samples) < 0.02)
    return (np.take(levels, jumps % len(levels)) + noise * random.standard_normal(samples)).astype(np.float32)


def togglers(names, count, samples=500, seed=0, whole=False):
    random = np.random.RandomState(seed)
    labels = np.repeat(names, count)
    return [Blockade(toggler(LEVELS[name], samples, random), RATE_HZ, 0.02, whole) for name in labels], labels


def trace_pa(names, samples=1000, seed=0, open_pa=100.0):
    """One molecule of each name in turn, with 20 ms of open pore after each and 0.2 s before the first."""
    random = np.random.RandomState(seed)
    pieces = [toggler([1.0], 10_000, random)]
    for name in names:
        pieces += [toggler(LEVELS[name], samples, random), toggler([1.0], 1000, random)]
    return np.concatenate(pieces) * np.float32(open_pa)
