"""The simulated pore: what is in it, and how that answers to voltage."""

import math

import numpy as np
from msgspec import Struct

from poreloop.drivers.settings import SimSettings, Trouble
from poreloop.drivers.sim.analyte import Levels
from poreloop.drivers.sim.circuit import Circuit
from poreloop.drivers.sim.mixture import Mixture
from poreloop.records import Samples

NEVER = 1 << 62
CLOG = "clog"  # the species of a clog in the ground truth
TRUTH_LIMIT = 20_000  # past this many visits, a running pore forgets the older half

_CLOG_RESIDUAL = 0.08
_RUPTURE_NS = 1e5
_CAPTURE_THRESHOLD = 0.25  # of the capture voltage: below it nothing enters, and what is inside drifts out
_EJECTION_STEEPNESS = 3.0  # e-folds of the rate of leaving for each capture voltage of reverse bias
_OPEN = (np.array([NEVER]), np.ones(1))


class Visit(Struct):
    """The ground truth of one blockade, in recorded samples, where its edges cross half-way."""

    start: int
    stop: int  # while the molecule is still inside, when it would leave by itself
    species: str
    ejected: bool = False


class Pore:
    """Gives the current sample by sample. It has no clock: `position` is its time."""

    def __init__(
        self, settings: SimSettings, seed: int | None, *, bias_mv: float = 0.0, truth_limit: int = TRUTH_LIMIT
    ) -> None:
        self.position = 0
        self.truth: list[Visit] = []
        self.gain_mv_per_pa = settings.gain_mv_per_pa  # where the amplifier's knob is
        self._settings = settings
        self._truth_limit = truth_limit
        # With streams of their own, the same molecules come in the same order whatever is done to them.
        noise, self._molecules, self._chance = np.random.default_rng(seed).spawn(3)
        self._circuit = Circuit(settings, noise)
        self.delay_samples = self._circuit.delay_samples
        self._mixture = Mixture(settings)
        self._troubles = sorted(settings.troubles, key=lambda trouble: trouble.at)
        self._pores = 0 if any(trouble.what == "insertion" for trouble in self._troubles) else 1
        self._leak_ns = 0.0
        self._mv = bias_mv + settings.offset_mv
        self._unrecorded = 0
        self._visit: Visit | None = None
        self._ends, self._residuals = _OPEN
        self._grip = 1.0
        self._plan()
        self._circuit.settle(self._pore_pa + self._beside_pa)

    @property
    def occupant(self) -> Visit | None:
        return self._visit

    def set_voltage(self, mv: float) -> None:
        mv += self._settings.offset_mv
        self._circuit.step(mv - self._mv)
        self._mv = mv
        self._plan()

    def current(self, count: int) -> Samples:
        """The next samples in pA, as an amplifier that is set as the settings say would report them."""
        signal = self._circuit.white_noise(count)
        start = self.position
        while self.position < start + count:
            until = min(start + count, self._next_change())
            piece = signal[self.position - start : until - start]
            self._circuit.fill(piece, self.position, self._ends, self._residuals, self._pore_pa, self._beside_pa)
            if self.gain_mv_per_pa != self._settings.gain_mv_per_pa:
                piece *= self.gain_mv_per_pa / self._settings.gain_mv_per_pa
            self.position = until
        return signal

    def skip(self, count: int) -> None:
        """Let time pass unrecorded."""
        stop = self.position + count
        while self.position < stop:
            until = min(stop, self._next_change())
            self._unrecorded += until - self.position
            self.position = until
        if self._visit and self._ends[-1] < NEVER:
            self._visit.stop = self._recorded(self._ends[-1])
        step = min(int(np.searchsorted(self._ends, stop)), len(self._ends) - 1)
        self._circuit.settle(self._pore_pa * self._residuals[step] + self._beside_pa)

    def admit(self, species: str, levels: Levels, grip: float = 1.0) -> None:
        """Put a molecule in now. It is ejected `grip` times as slowly as most."""
        self.clear()
        ends = np.minimum(np.cumsum(levels.dwells_s) * self._settings.rate_hz + (self.position + 0.5), NEVER)
        self._ends, self._residuals = ends.astype(np.int64), np.ascontiguousarray(levels.residuals, np.float64)
        self._grip = grip
        self._visit = Visit(self._recorded(self.position), self._recorded(self._ends[-1]), species)
        if len(self.truth) >= self._truth_limit:
            del self.truth[: self._truth_limit // 2]
        self.truth.append(self._visit)
        self._plan()

    def clear(self) -> None:
        """Empty the pore now."""
        if self._visit:
            self._visit.stop = self._recorded(self.position)
            self._visit.ejected = bool(self.position < self._ends[-1])
        self._visit = None
        self._ends, self._residuals = _OPEN
        self._plan()

    def _recorded(self, position: int) -> int:
        return int(position) - self._unrecorded + self.delay_samples

    def _next_change(self) -> int:
        """Carry out what is due, and say when the next thing is."""
        while self._troubles and self._sample_of(self._troubles[0]) <= self.position:
            self._befall(self._troubles.pop(0))
        while self._turnover <= self.position:
            if self._visit:
                self.clear()
            else:
                stubborn = self._molecules.random() < self._settings.stubborn_share
                self.admit(*self._mixture.draw(self._molecules), self._settings.stubborn_factor if stubborn else 1.0)
        return min(self._turnover, self._sample_of(self._troubles[0])) if self._troubles else self._turnover

    def _sample_of(self, trouble: Trouble) -> int:
        return round(trouble.at * self._settings.rate_hz)

    def _befall(self, trouble: Trouble) -> None:
        if trouble.what == "gain":
            self.gain_mv_per_pa *= trouble.factor
        elif trouble.what == "clog":
            self.admit(CLOG, Levels(np.array([_CLOG_RESIDUAL]), np.array([math.inf])), trouble.factor)
        elif trouble.what == "rupture":
            self._pores, self._leak_ns = 0, _RUPTURE_NS
            self.clear()
        else:
            self._pores += 1
            self._plan()

    def _plan(self) -> None:
        """Work out the currents, and when a molecule next enters or leaves. Waits have no memory, so draw anew."""
        settings = self._settings
        drive = self._mv / settings.capture_mv
        one_pore_pa = self._mv * settings.conductance_ns * (1.0 if drive > 0 else settings.rectification)
        self._pore_pa = one_pore_pa * min(self._pores, 1)
        self._beside_pa = one_pore_pa * max(self._pores - 1, 0) + self._mv * self._leak_ns
        if not self._visit:
            rate_hz = settings.capture_rate_hz * drive * self._pores if drive >= _CAPTURE_THRESHOLD else 0.0
        elif drive < _CAPTURE_THRESHOLD:
            rate_hz = math.exp(min(_EJECTION_STEEPNESS * (-drive - 1), 100)) / (settings.eject_time * self._grip)
        else:
            rate_hz = 0.0
        wait = min(self._chance.standard_exponential() / rate_hz * settings.rate_hz, NEVER) if rate_hz else NEVER
        self._turnover = min(self.position + 1 + int(wait), int(self._ends[-1]))
