"""From the pore's conductance and the applied voltage to the current that leaves the amplifier's filter."""

import math
from typing import NamedTuple

import numpy as np

from poreloop.compiled import kernel
from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim.waveform import Waveform
from poreloop.dsp import bessel
from poreloop.records import Samples

# Relaxations a decade apart, of equal variance, add up to a 1/f spectrum between the first and the last.
_FLICKER_CORNERS_HZ = (0.1, 1.0, 10.0, 100.0, 1000.0)
_DRIFT_TIME_S = 60.0
_WANDER_RATE_HZ = 10_000.0  # how often flicker and drift move

# All of these are assumed, but for the length of a reset, which is the Axopatch 200B's.
_HARMONICS = ((1, 1.0), (2, 0.15), (3, 0.4), (5, 0.2), (7, 0.1))  # each one's number, and its share of `hum_pa`
_MAINS_WANDER_TIME_S = 10.0
_OFFSET_DRIFT_TIME_S = 30.0
_RESET_S = 50e-6


class Conductance(NamedTuple):
    """At the capture polarity. The pore has `residuals[i]` of `pore_ns` until the sample `ends[i]`."""

    ends: np.ndarray
    residuals: np.ndarray
    pore_ns: float
    beside_ns: float


# The places in a circuit's array of numbers: what is fixed, then what changes.
_WHITE_PA, _POLARITY, _RECTIFICATION, _HUM_PA, _MAINS_TURN, _RESET_CHARGE, _RESET_SAMPLES = range(7)
_HUM_PHASE, _HUM_FROM_PA, _HUM_TO_PA, _CHARGE, _RESET_UNTIL = range(7, 12)
_MAINS, _OFFSET = range(2)  # the relaxations of interference: radians a sample, and mV


class Circuit:
    """Noise, hum, capacitance and filter. A sample depends on its index alone, however the calls cut the signal."""

    def __init__(self, settings: SimSettings, rng: np.random.Generator, interference: np.random.Generator) -> None:
        rate_hz = settings.rate_hz
        delay = bessel.CORNER / (2 * math.pi * settings.filter_hz) * rate_hz
        self.delay_samples = round(delay)  # from a step to its half-way crossing

        # The filter as two complex one-pole sections, exact for an input that is constant over each sample.
        poles = np.exp(bessel.POLES / delay)
        gains = bessel.WEIGHTS * (poles - 1)
        self._filter = np.array([poles, gains, np.zeros(2)])
        impulse_response = (gains * poles ** np.arange(20 * self.delay_samples + 20)[:, None]).sum(axis=1).real
        self._numbers = numbers = np.zeros(_RESET_UNTIL + 1)
        numbers[_WHITE_PA] = settings.noise_pa / math.sqrt(np.square(impulse_response).sum())

        decays = np.exp(-1 / (rate_hz * np.array([settings.charging_time, settings.tail_time])))
        # The first sample's current is such that the samples add up to the charge C·ΔV at any rate.
        charging_pa_per_mv = 1e-3 * settings.capacitance_pf * rate_hz * (1 - decays[0])
        self._transients = np.array([decays, np.zeros(2), [charging_pa_per_mv, settings.tail_pa_per_mv]])

        self._wander_every = max(1, round(rate_hz / _WANDER_RATE_HZ))
        corners = np.array([*_FLICKER_CORNERS_HZ, 1 / (2 * math.pi * _DRIFT_TIME_S)])
        sizes = np.full(len(corners), settings.flicker / math.sqrt(len(_FLICKER_CORNERS_HZ)))
        sizes[-1] = settings.drift
        self._wander = _relaxations(corners * self._wander_every / rate_hz, sizes)
        corners = 1 / (2 * math.pi * np.array([_MAINS_WANDER_TIME_S, _OFFSET_DRIFT_TIME_S]))
        sizes = np.array([2 * math.pi * settings.mains_wander_hz / rate_hz, settings.offset_drift_mv or 0.0])
        self._interference = _relaxations(corners * self._wander_every / rate_hz, sizes)
        self._random = np.array([stream.integers(1, 1 << 63, 1, np.uint64) for stream in (rng, interference)])
        self._interference[2, _MAINS] = interference.normal(0, sizes[_MAINS])

        numbers[_POLARITY], numbers[_RECTIFICATION] = settings.capture_mv, settings.rectification
        numbers[_HUM_PA], numbers[_MAINS_TURN] = settings.hum_pa or 0.0, 2 * math.pi * settings.mains_hz / rate_hz
        numbers[_HUM_PHASE] = interference.uniform(0, 2 * math.pi)
        numbers[_HUM_TO_PA] = numbers[_HUM_PA] * _hum(numbers[_HUM_PHASE])
        numbers[_RESET_CHARGE] = (settings.reset_charge_pc or math.inf) * rate_hz  # in pA times samples
        numbers[_RESET_SAMPLES] = max(1, round(_RESET_S * rate_hz))
        self._rng = rng
        self._position = 0
        nothing = Conductance(np.ones(1, np.int64), np.ones(1), 0.0, 0.0)
        self.fill(self.white_noise(0), 0, Waveform(0, 0, 0.0, 0.0), nothing)  # compiles

    def white_noise(self, count: int) -> Samples:
        return self._rng.standard_normal(count, np.float32)

    def step(self, by_mv: float) -> None:
        self._transients[1] += by_mv * self._transients[2]

    def settle(self, sample: int, mv: float, conductance: Conductance) -> None:
        """Go on at this sample, as if its current had flowed for a long time."""
        ends, residuals, pore_ns, beside_ns = conductance
        numbers = self._numbers
        ns = pore_ns * residuals[min(int(np.searchsorted(ends, sample)), len(ends) - 1)] + beside_ns
        pa = mv * ns * (1.0 if mv * numbers[_POLARITY] > 0 else numbers[_RECTIFICATION])
        poles, gains, _ = self._filter
        self._filter[2] = gains * pa / (1 - poles)
        self._transients[1] = 0
        numbers[_HUM_PHASE] += (sample - self._position) * numbers[_MAINS_TURN]
        self._position = sample

    def fill(self, signal: Samples, start: int, voltage: Waveform, conductance: Conductance) -> tuple[int, int]:
        """Turn `white_noise` into current, in place, on one straight part of the voltage.

        It stops where a reset of the headstage begins. Returns the samples done, and those of that reset or 0.
        """
        done, reset_samples = _fill(
            signal,
            start,
            *conductance,
            float(voltage.to_mv),
            voltage.slope(start),
            voltage.stop,
            self._numbers,
            self._filter,
            self._transients,
            self._wander,
            self._interference,
            self._wander_every,
            self._random,
        )
        self._position = start + done
        return done, reset_samples


def _relaxations(corners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The memory, kick and value of random walks with these corners, in cycles a step, and rms sizes."""
    memories = np.exp(-2 * math.pi * corners)
    return np.array([memories, sizes * np.sqrt(1 - memories**2), np.zeros(len(corners))])


@kernel()
def _fill(
    signal: Samples,
    start: int,
    ends: np.ndarray,
    residuals: np.ndarray,
    pore_ns: float,
    beside_ns: float,
    to_mv: float,
    slope: float,
    ramp_stop: int,
    numbers: np.ndarray,
    sections: np.ndarray,
    transients: np.ndarray,
    wander: np.ndarray,
    interference: np.ndarray,
    wander_every: int,
    random: np.ndarray,
) -> tuple[int, int]:
    pole_a, gain_a, state_a = sections[0, 0], sections[1, 0], sections[2, 0]
    pole_b, gain_b, state_b = sections[0, 1], sections[1, 1], sections[2, 1]
    fast_decay, fast_pa, fast_kick = transients[0, 0], transients[1, 0], transients[2, 0] * slope
    slow_decay, slow_pa, slow_kick = transients[0, 1], transients[1, 1], transients[2, 1] * slope
    white_pa, polarity, rectification = numbers[_WHITE_PA], numbers[_POLARITY], numbers[_RECTIFICATION]
    charge, reset_charge, reset_until = numbers[_CHARGE], numbers[_RESET_CHARGE], int(numbers[_RESET_UNTIL])
    step, done, reset_samples = np.searchsorted(ends, start, side="right"), 0, 0
    while done < len(signal) and not reset_samples:
        phase = (start + done) % wander_every
        if phase == 0:
            _move(wander, random[0])
            _move(interference, random[1])
            if numbers[_HUM_PA]:
                numbers[_HUM_PHASE] += wander_every * (numbers[_MAINS_TURN] + interference[2, _MAINS])
                numbers[_HUM_PHASE] %= 2 * math.pi
                numbers[_HUM_FROM_PA] = numbers[_HUM_TO_PA]
                numbers[_HUM_TO_PA] = numbers[_HUM_PA] * _hum(numbers[_HUM_PHASE])
            # Left to decay into denormal numbers, these would slow every sample down.
            fast_pa = fast_pa if abs(fast_pa) > 1e-9 else 0.0
            slow_pa = slow_pa if abs(slow_pa) > 1e-9 else 0.0
        while ends[step] <= start + done:
            step += 1
        ns = (pore_ns * residuals[step] + beside_ns) * (1.0 + wander[2].sum())
        held_mv, hum_pa = to_mv + interference[2, _OFFSET], numbers[_HUM_FROM_PA]
        hum_slope, hum_start = (numbers[_HUM_TO_PA] - hum_pa) / wander_every, done - phase
        until = min(len(signal), done + wander_every - phase, ends[step] - start)
        while done < until:
            mv = held_mv + slope * (start + done - ramp_stop)
            pa = mv * (ns if mv * polarity > 0 else ns * rectification) + fast_pa + slow_pa
            if start + done < reset_until:
                pa = 0.0
            charge += pa
            pa += hum_pa + hum_slope * (done - hum_start) + white_pa * signal[done]
            fast_pa = fast_pa * fast_decay + fast_kick
            slow_pa = slow_pa * slow_decay + slow_kick
            state_a = pole_a * state_a + gain_a * pa
            state_b = pole_b * state_b + gain_b * pa
            signal[done] = state_a.real + state_b.real
            done += 1
            if abs(charge) >= reset_charge:
                charge, reset_samples = 0.0, int(numbers[_RESET_SAMPLES])
                numbers[_RESET_UNTIL] = start + done + reset_samples
                break
    sections[2, 0], sections[2, 1] = state_a, state_b
    transients[1, 0], transients[1, 1] = fast_pa, slow_pa
    numbers[_CHARGE] = charge
    return done, reset_samples


@kernel()
def _hum(phase: float) -> float:
    total = 0.0
    for number, share in _HARMONICS:
        total += share * math.sin(number * (phase + number))  # each harmonic has a phase of its own
    return total


@kernel()
def _move(wander: np.ndarray, random: np.ndarray) -> None:
    """One step of each relaxation. The kicks come from Marsaglia's xorshift, since passing a Generator in is slow."""
    bits = random[0]
    for index in range(wander.shape[1]):
        bits ^= bits << np.uint64(13)
        bits ^= bits >> np.uint64(7)
        bits ^= bits << np.uint64(17)
        kick = (float(bits >> np.uint64(11)) / 2.0**53 - 0.5) * math.sqrt(12.0)
        wander[2, index] = wander[0, index] * wander[2, index] + wander[1, index] * kick
    random[0] = bits
