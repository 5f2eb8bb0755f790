"""Blockades from a generator that shares nothing with the simulator: steps, white noise, a Bessel filter."""

from typing import NamedTuple

import numpy as np
from scipy import signal

from poreloop.models.classifier import Blockade

FINE = 4  # steps of time to a sample


class Kind(NamedTuple):
    """Levels in a chain: each leads to its neighbours alike. Spikes leave the last one."""

    levels: tuple
    dwells_s: tuple
    spikes_per_s: float = 0.0
    noise: float = 0.023
    stay_s: float = np.inf
    level_spread: float = 0.003
    rate_spread: float = 1.0
    spike_s: float = 1e-4
    fixed_spikes: bool = False


def hairpin(lower_s, spikes_per_s, shift=0.0, **more):
    return Kind((0.35 + shift, 0.48 + shift, 0.32 + shift), (0.003, 0.003, lower_s), spikes_per_s, **more)


def steps(kind, duration_s, rng):
    """The index of each step's level (−1 for a spike), and when it ends."""
    dwells = np.array(kind.dwells_s) * kind.rate_spread ** rng.normal(size=len(kind.levels))
    spike_rate = kind.spikes_per_s * kind.rate_spread ** rng.normal()
    last = len(kind.levels) - 1
    level, now, states, ends = 0, 0.0, [], []
    while now < duration_s:
        end = now + rng.exponential(dwells[level]) if last else duration_s
        while level == last and spike_rate and (now := now + rng.exponential(1 / spike_rate)) < end:
            width = kind.spike_s if kind.fixed_spikes else rng.exponential(kind.spike_s)
            states += [level, -1]
            ends += [now, now := min(now + width, end)]
        states.append(level)
        ends.append(now := end)
        level = 1 if level == 0 else last - 1 if level == last else level + rng.choice([-1, 1])
    return np.array(states), np.array(ends)


def filtered(ideal, noise, rate_hz, filter_hz, rng):
    """`ideal` is in fine steps of time. The noise has this rms after the filter."""
    sos = signal.bessel(4, filter_hz, norm="mag", fs=rate_hz * FINE, output="sos")
    gain = np.sqrt(np.sum(signal.sosfilt(sos, signal.unit_impulse(8000)) ** 2))
    noisy = ideal - ideal[0] + rng.standard_normal(len(ideal), np.float32) * (noise / gain)
    return (signal.sosfilt(sos, noisy)[::FINE] + ideal[0]).astype(np.float32)


def molecule(kind, duration_s, rng, rate_hz):
    """Its current and its level in fine steps of time, and whether it left by itself."""
    stay_s = 3e-4 + rng.exponential(kind.stay_s)
    states, ends = steps(kind, min(stay_s, duration_s), rng)
    levels = np.append(kind.levels + kind.level_spread * rng.normal(size=len(kind.levels)), kind.levels[-1] - 0.18)
    fine = round(min(stay_s, duration_s) * rate_hz) * FINE
    path = np.repeat(states, np.diff(np.minimum(np.ceil(ends * rate_hz * FINE), fine), prepend=0).astype(int))
    return levels[path], path, stay_s < duration_s


def blockade(kind, duration_s, rng, rate_hz=50e3, filter_hz=10e3):
    """One molecule, and the true level of each of its samples."""
    currents, path, whole = molecule(kind, duration_s, rng, rate_hz)
    return Blockade(filtered(currents, kind.noise, rate_hz, filter_hz, rng), rate_hz, 0.023, whole), path[::FINE]


def blockades(kind, count, duration_s, seed, **recording):
    rng = np.random.default_rng(seed)
    return [blockade(kind, duration_s, rng, **recording)[0] for _ in range(count)]


def labelled(kinds, count, duration_s, seed, **recording):
    made = [blockades(kind, count, duration_s, [seed, index], **recording) for index, kind in enumerate(kinds.values())]
    return [each for group in made for each in group], np.repeat(list(kinds), count)


def trace(kind, count, duration_s, seed, rate_hz=50e3, filter_hz=10e3):
    """Blockades in 120 pA of open pore; with the true mean dwells, deepest level first, and the true spike rate."""
    rng = np.random.default_rng(seed)
    levels = len(kind.levels)
    gap = np.ones(round(0.02 * rate_hz) * FINE)
    ideal, times, ended, spikes = [gap] * 15, np.zeros(levels), np.zeros(levels), 0
    for _ in range(count):
        currents, path, _ = molecule(kind, duration_s, rng, rate_hz)
        ideal += [currents, gap]
        spikes += np.count_nonzero(np.diff(np.minimum(path, 0)) < 0)
        path %= levels
        times += np.bincount(path, minlength=levels) / rate_hz / FINE
        ended += np.bincount(path[:-1][path[1:] != path[:-1]], minlength=levels) + (levels == 1)
    pa = 120 * filtered(np.concatenate(ideal), kind.noise, rate_hz, filter_hz, rng)
    return pa, (times / ended)[np.argsort(kind.levels)], spikes / times[-1]
