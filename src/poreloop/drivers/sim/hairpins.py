"""DNA hairpins in the vestibule of α-hemolysin: intermediate ↔ upper ↔ lower ↔ spike."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from msgspec.structs import asdict

from poreloop.compiled import kernel
from poreloop.drivers.settings import HairpinSettings
from poreloop.drivers.sim.analyte import Levels
from poreloop.errors import PoreloopError, suggest

_INTERMEDIATE, _UPPER, _LOWER, _SPIKE = range(4)
_MOST_STEPS = 1 << 18  # a molecule leaves after this many, which bounds memory; the fastest built-in takes minutes


@dataclass(frozen=True)
class Hairpin:
    """A species. Times are in seconds; docs/methods/simulator.md says which values are published."""

    lower_dwell: float
    spikes_per_s: float
    intermediate: float = 0.35
    upper: float = 0.48
    lower: float = 0.32
    spike: float = 0.14
    intermediate_dwell: float = 0.003
    upper_dwell: float = 0.003
    spike_dwell: float = 0.0001
    stay: float = 8.0
    level_spread: float = 0.003
    rate_spread: float = 1.5

    def draw(self, rng: np.random.Generator) -> Levels:
        levels = np.array([self.intermediate, self.upper, self.lower, self.spike])
        levels += rng.normal(0, self.level_spread, len(levels))
        dwells_s = (self.intermediate_dwell, self.upper_dwell, self.lower_dwell, self.spike_dwell)
        rates = np.array([*(1 / dwell_s for dwell_s in dwells_s), self.spikes_per_s])
        sigma = math.log(self.rate_spread)
        rates *= rng.lognormal(-(sigma**2) / 2, sigma, len(rates))  # the mean over molecules stays the species' rate
        return Levels(*_toggle(rng, levels, rates[:-1], rates[-1], rng.exponential(self.stay)))


_9GC = Hairpin(lower_dwell=0.160, spikes_per_s=3.58)
HAIRPINS = {
    "8GC": Hairpin(0.005, 10.0, intermediate=0.40, upper=0.53, lower=0.37, upper_dwell=0.030, stay=3.0),
    "9GC": _9GC,
    "9GC-ox": replace(_9GC, spikes_per_s=17.6),
    "9CG": Hairpin(0.050, 10.0, intermediate=0.353, upper=0.476, lower=0.324),
    "9AT": Hairpin(0.043, 35.0, intermediate=0.346, upper=0.483, lower=0.317),
    "9TA": Hairpin(0.007, 90.0, intermediate=0.354, upper=0.484, lower=0.322),
}


def hairpin(name: str, overrides: Mapping[str, HairpinSettings]) -> Hairpin:
    """A built-in species, or one that the settings change or add."""
    if name not in HAIRPINS and name not in overrides:
        raise PoreloopError(f"The simulator has no species {name!r}. {suggest(name, [*HAIRPINS, *overrides])}")
    given = {key: value for key, value in asdict(overrides.get(name, HairpinSettings())).items() if value is not None}
    like = given.pop("like", name)
    if like not in HAIRPINS:
        raise PoreloopError(
            f"[rig.hairpins.{name}] needs `like`, a built-in species to start from. {suggest(like, HAIRPINS)}"
        )
    return replace(HAIRPINS[like], **given)


@kernel()
def _toggle(
    rng: np.random.Generator, levels: np.ndarray, exit_rates: np.ndarray, spike_rate: float, stay_s: float
) -> tuple[np.ndarray, np.ndarray]:
    room = min(_MOST_STEPS, 64 + int(4 * stay_s * (exit_rates[_INTERMEDIATE] + exit_rates[_UPPER] + spike_rate)))
    residuals, dwells_s = np.empty(room), np.empty(room)
    state, steps = _INTERMEDIATE, 0
    while stay_s > 0 and steps < room:
        rate = exit_rates[state] + (spike_rate if state == _LOWER else 0.0)
        residuals[steps] = levels[state]
        dwells_s[steps] = min(stay_s, rng.standard_exponential() / rate)
        stay_s -= dwells_s[steps]
        steps += 1
        if state == _UPPER:
            state = _LOWER if rng.random() < 0.5 else _INTERMEDIATE
        elif state == _LOWER:
            state = _SPIKE if rng.random() * rate < spike_rate else _UPPER
        else:
            state = _LOWER if state == _SPIKE else _UPPER
    return residuals[:steps], dwells_s[:steps]
