"""The simulated pore: what is in it, and how that answers to voltage."""

import math
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from poreloop.drivers.settings import SimSettings, Trouble
from poreloop.drivers.sim.analyte import Levels
from poreloop.drivers.sim.circuit import Circuit, Conductance
from poreloop.drivers.sim.mixture import Mixture
from poreloop.drivers.sim.truth import CLOG, Truth, Visit
from poreloop.drivers.sim.variation import draw_pore
from poreloop.drivers.sim.waveform import Waveform
from poreloop.records import Samples

NEVER = 1 << 62
TRUTH_LIMIT = 20_000  # of a running pore

_CLOG_RESIDUAL = 0.08
_RUPTURE_NS = 1e5
_CAPTURE_THRESHOLD = 0.25  # of the capture voltage: below it nothing enters, and what is inside drifts out
_EJECTION_STEEPNESS = 3.0  # e-folds of the rate of leaving for each capture voltage of reverse bias
_LARGEST_EXPONENT = 100.0  # of a rate, which keeps it finite
_RAMP_PARTS = 1024  # in which a rate is summed along a ramp
_RETURN_SHAPE = 4.0  # of the gamma distribution of the time that a molecule takes to come back (assumed)
_OPEN = (np.array([NEVER]), np.ones(1))


class _Molecule(NamedTuple):
    species: str
    levels: Levels
    eject_factor: float = 1.0  # it is ejected this many times as slowly as most
    returns: int = 0

    @property
    def heading(self) -> int:
        """1 if the capture polarity drives it through the pore, and -1 if the other does."""
        return -1 if self.returns % 2 else 1


class _Nearby(NamedTuple):
    """The molecule that passed last, as it would come back."""

    molecule: _Molecule
    left: int
    lost: int  # unless the voltage has been reversed by then


class Pore:
    """Gives the current sample by sample. It has no clock: `position` is its time."""

    def __init__(
        self, settings: SimSettings, seed: int | None, *, bias_mv: float = 0.0, truth_limit: int = TRUTH_LIMIT
    ) -> None:
        # With streams of their own, the same molecules come in the same order whatever is done to them.
        streams = np.random.default_rng(seed).spawn(6)
        noise, self._molecules, self._chance, variation, interference, self._insertions = streams
        self._mixture = Mixture(settings)
        changes = [trouble for trouble in settings.troubles if trouble.mixture]
        self._later_mixtures = {change.at: Mixture(replace(settings, mixture=change.mixture)) for change in changes}
        settings, self._response = draw_pore(settings, variation)
        self._settings = settings
        self.position = 0
        self.truth = Truth(settings, truth_limit)
        self.gain_mv_per_pa = settings.gain_mv_per_pa  # where the amplifier's knob is
        self._circuit = Circuit(settings, noise, interference)
        self.delay_samples = self._circuit.delay_samples
        self._troubles = sorted(settings.troubles, key=lambda trouble: trouble.at)
        self._pores = 0 if any(trouble.what == "insertion" for trouble in self._troubles) else 1
        self._second_pore = False  # the one that comes and goes
        self._second_pore_due = self._after_wait(settings.second_pore_every, self._insertions)
        self._leak_ns = 0.0
        self._voltage = Waveform(0, 0, 0.0, bias_mv + settings.offset_mv)
        self._unrecorded = 0
        self._inside: tuple[Visit, _Molecule] | None = None
        self._nearby: _Nearby | None = None
        self._return_due = NEVER
        self._ends, self._residuals = _OPEN
        self._plan()
        self._circuit.settle(0, self._voltage.to_mv, self._conductance)

    @property
    def occupant(self) -> Visit | None:
        return self._inside and self._inside[0]

    def set_voltage(self, mv: float, ramp_samples: int = 0) -> None:
        """Step to this voltage now, or go there in a line from the present one."""
        present_mv, mv = self._voltage.mv(self.position), mv + self._settings.offset_mv
        if not ramp_samples:
            self._circuit.step(mv - present_mv)
        self._voltage = Waveform(self.position, self.position + ramp_samples, present_mv, mv)
        self._plan_return()
        self._plan()

    def current(self, count: int) -> Samples:
        """The next samples in pA, as an amplifier that is set as the settings say would report them."""
        signal = self._circuit.white_noise(count)
        start = self.position
        while self.position < start + count:
            until = min(start + count, self._next_change())
            piece = signal[self.position - start : until - start]
            done, reset_samples = self._circuit.fill(piece, self.position, self._voltage, self._conductance)
            if self.gain_mv_per_pa != self._settings.gain_mv_per_pa:
                piece[:done] *= self.gain_mv_per_pa / self._settings.gain_mv_per_pa
            self.position += done
            if reset_samples:
                self.truth.resets.append((self._recorded(self.position), self._recorded(self.position + reset_samples)))
        return signal

    def skip(self, count: int) -> None:
        """Let time pass unrecorded."""
        stop = self.position + count
        while self.position < stop:
            until = min(stop, self._next_change())
            self._unrecorded += until - self.position
            self.position = until
        if self.occupant and self._ends[-1] < NEVER:
            self.occupant.stop = self._recorded(self._ends[-1])
        self._circuit.settle(stop, self._voltage.mv(stop), self._conductance)

    def admit(self, species: str, levels: Levels, eject_factor: float = 1.0) -> None:
        """Put a molecule in now. It is ejected `eject_factor` times as slowly as most."""
        self._enter(_Molecule(species, self._response.apply(levels), eject_factor))

    def clear(self, passed: bool = False) -> None:
        """Empty the pore now. A molecule goes back the way that it came, unless it has `passed` or its stay is over."""
        if self._inside:
            visit, molecule = self._inside
            visit.stop = self._recorded(self.position)
            visit.ejected = not passed and bool(self.position < self._ends[-1])
            visit.exit_mv = self._voltage.mv(self.position) - self._settings.offset_mv
            if self._settings.recapture_time and not visit.ejected:
                turned = Levels(molecule.levels.residuals[::-1], molecule.levels.dwells_s[::-1])
                molecule = molecule._replace(levels=turned, returns=molecule.returns + 1)
                lost = self._after_wait(self._settings.recapture_time, self._chance)
                self._nearby = _Nearby(molecule, self.position, lost)
                self._plan_return()
        self._inside = None
        self._ends, self._residuals = _OPEN
        self._plan()

    def _enter(self, molecule: _Molecule) -> None:
        self.clear()
        self._nearby, self._return_due = None, NEVER
        residuals, dwells_s = molecule.levels
        ends = np.minimum(np.cumsum(dwells_s) * self._settings.rate_hz + (self.position + 0.5), NEVER)
        self._ends, self._residuals = ends.astype(np.int64), np.ascontiguousarray(residuals, np.float64)
        start, stop = self._recorded(self.position), self._recorded(self._ends[-1])
        visit = Visit(start, stop, molecule.species, returns=molecule.returns)
        self._inside = (visit, molecule)
        self.truth.add(visit)
        self._plan()

    def _recorded(self, position: int) -> int:
        return int(position) - self._unrecorded + self.delay_samples

    def _after_wait(self, mean_s: float | None, rng: np.random.Generator) -> int:
        return self.position + 1 + int(rng.exponential(mean_s) * self._settings.rate_hz) if mean_s else NEVER

    def _next_change(self) -> int:
        """Carry out what is due, and say when the next thing is."""
        while self._troubles and self._sample_of(self._troubles[0]) <= self.position:
            self._apply(self._troubles.pop(0))
        if self._second_pore_due <= self.position:
            self._switch_second_pore()
        if self._nearby and self._return_due <= self.position:
            self._enter(self._nearby.molecule)
        while self._turnover <= self.position:
            if self._inside:
                self.clear(passed=self._unzips(self._voltage.mv(self.position)))
            else:
                stubborn = self._molecules.random() < self._settings.stubborn_share
                self.admit(*self._mixture.draw(self._molecules), self._settings.stubborn_factor if stubborn else 1.0)
        trouble_due = self._sample_of(self._troubles[0]) if self._troubles else NEVER
        ramp_ends = self._voltage.stop if self._voltage.stop > self.position else NEVER
        return min(self._turnover, trouble_due, self._second_pore_due, self._return_due, ramp_ends)

    def _sample_of(self, trouble: Trouble) -> int:
        return round(trouble.at * self._settings.rate_hz)

    def _apply(self, trouble: Trouble) -> None:
        if trouble.what == "gain":
            self.gain_mv_per_pa *= trouble.factor
        elif trouble.what == "sample":
            before, self._mixture = self._mixture, self._later_mixtures[trouble.at]
            if not before.has_molecules:
                self._plan()
        elif trouble.what == "clog":
            self._enter(_Molecule(CLOG, Levels(np.array([_CLOG_RESIDUAL]), np.array([math.inf])), trouble.factor))
        elif trouble.what == "rupture":
            self._pores, self._leak_ns = 0, _RUPTURE_NS
            self.clear()
        else:
            self._pores += 1
            self._plan()

    def _switch_second_pore(self) -> None:
        self._second_pore = not self._second_pore
        mean_s = self._settings.second_pore_stay if self._second_pore else self._settings.second_pore_every
        self._second_pore_due = self._after_wait(mean_s, self._insertions)
        if self._second_pore and self._pores:
            self.truth.second_pores.append((self._recorded(self.position), self._recorded(self._second_pore_due)))
        self._plan()

    def _plan_return(self) -> None:
        """A molecule that is still near when the voltage turns comes back in about the time that it has been away."""
        if not self._nearby:
            return
        molecule, left, lost = self._nearby
        turned = self._voltage.stop
        if molecule.heading * self._voltage.to_mv / self._settings.capture_mv < _CAPTURE_THRESHOLD:
            self._return_due = NEVER
        elif self._return_due == NEVER and turned < lost:
            away = max(turned - left, 1)
            self._return_due = max(turned, left) + 1 + int(self._chance.gamma(_RETURN_SHAPE, away / _RETURN_SHAPE))

    def _plan(self) -> None:
        """Work out the conductance, and when a molecule next enters or leaves. Waits have no memory, so draw anew."""
        settings = self._settings
        pores = self._pores and self._pores + self._second_pore
        beside_ns = settings.conductance_ns * max(pores - 1, 0) + self._leak_ns
        self._conductance = Conductance(self._ends, self._residuals, settings.conductance_ns * min(pores, 1), beside_ns)
        self._turnover = min(self.position + 1 + int(self._draw_wait(pores)), int(self._ends[-1]))

    def _draw_wait(self, pores: int) -> float:
        """In samples. It is over when the rate, summed over time, reaches a threshold drawn from an exponential."""
        voltage, samples_per_s = self._voltage, self._settings.rate_hz
        final_hz, ramp_samples = self._rate_hz(voltage.to_mv, pores), max(voltage.stop - self.position, 0)
        if not (final_hz or ramp_samples):
            return NEVER
        threshold = self._chance.standard_exponential()
        if ramp_samples:
            edges, mv = voltage.remaining(self.position, _RAMP_PARTS)
            summed = np.append(0, np.cumsum(self._rate_hz(mv, pores)) * (edges[1] / samples_per_s))
            if threshold <= summed[-1]:
                return float(np.interp(threshold, summed, edges))
            threshold -= summed[-1]
        return min(ramp_samples + threshold / final_hz * samples_per_s, NEVER) if final_hz else NEVER

    def _rate_hz(self, mv: Any, pores: int) -> Any:
        """Of capture, or of leaving if the pore is occupied, at one voltage or at an array of them."""
        settings = self._settings
        drive = mv / settings.capture_mv
        if not self._inside:
            rate_hz = settings.capture_rate_hz * self._mixture.has_molecules
            return rate_hz * drive * pores * (drive >= _CAPTURE_THRESHOLD)
        molecule = self._inside[1]
        drive = drive * molecule.heading
        ejection_hz = _exp(_EJECTION_STEEPNESS * (-drive - 1)) / (settings.eject_time * molecule.eject_factor)
        ejection_hz = ejection_hz * (drive < _CAPTURE_THRESHOLD)
        if not (settings.unzip_mv and settings.unzip_time):
            return ejection_hz
        return np.where(self._unzips(mv), _exp(abs(mv) / settings.unzip_mv) / settings.unzip_time, ejection_hz)

    def _unzips(self, mv: Any) -> Any:
        """A molecule that can unzip is threaded, so that any voltage of its own polarity keeps it from backing out."""
        if not (self._inside and self._settings.unzip_time) or self._inside[1].species == CLOG:
            return False
        return mv * self._settings.capture_mv * self._inside[1].heading > 0


def _exp(exponent: Any) -> Any:
    return np.exp(np.minimum(exponent, _LARGEST_EXPONENT))
