"""From the pore's conductance and the applied voltage to the current that leaves the amplifier's filter."""

import math

import numpy as np

from poreloop.compiled import kernel
from poreloop.drivers.settings import SimSettings
from poreloop.records import Samples

# Relaxations a decade apart, of equal variance, add up to a 1/f spectrum between the first and the last.
_FLICKER_CORNERS_HZ = (0.1, 1.0, 10.0, 100.0, 1000.0)
_DRIFT_TIME_S = 60.0
_WANDER_RATE_HZ = 10_000.0  # how often flicker and drift move

_BESSEL_POLYNOMIAL = (1.0, 10.0, 45.0, 105.0, 105.0)  # of four poles and unit delay
_BESSEL_CORNER = 2.1139176749  # the angular frequency at which that filter is 3 dB down


class Circuit:
    """Noise, capacitance and filter. Every sample depends on its index alone, however the calls cut the signal."""

    def __init__(self, settings: SimSettings, rng: np.random.Generator) -> None:
        rate_hz = settings.rate_hz
        delay = _BESSEL_CORNER / (2 * math.pi * settings.filter_hz) * rate_hz
        self.delay_samples = round(delay)  # from a step to its half-way crossing

        # The filter as two complex one-pole sections, exact for an input that is constant over each sample.
        roots = np.roots(_BESSEL_POLYNOMIAL)
        roots = roots[roots.imag > 0]
        residues = _BESSEL_POLYNOMIAL[-1] / np.polyval(np.polyder(np.array(_BESSEL_POLYNOMIAL)), roots)
        poles = np.exp(roots / delay)
        gains = 2 * residues * (poles - 1) / roots
        self._filter = np.array([poles, gains, np.zeros(2)])
        impulse_response = (gains * poles ** np.arange(20 * self.delay_samples + 20)[:, None]).sum(axis=1).real
        self._white_pa = settings.noise_pa / math.sqrt(np.square(impulse_response).sum())

        decays = np.exp(-1 / (rate_hz * np.array([settings.charging_time, settings.tail_time])))
        self._transients = np.array([decays, np.zeros(2)])
        # The first sample's current is such that the samples add up to the charge C·ΔV at any rate.
        charging_pa_per_mv = 1e-3 * settings.capacitance_pf * rate_hz * (1 - decays[0])
        self._transients_pa_per_mv = np.array([charging_pa_per_mv, settings.tail_pa_per_mv])

        self._wander_every = max(1, round(rate_hz / _WANDER_RATE_HZ))
        corners = np.array([*_FLICKER_CORNERS_HZ, 1 / (2 * math.pi * _DRIFT_TIME_S)])
        sizes = np.full(len(corners), settings.flicker / math.sqrt(len(_FLICKER_CORNERS_HZ)))
        sizes[-1] = settings.drift
        memories = np.exp(-2 * math.pi * corners * self._wander_every / rate_hz)
        self._wander = np.array([memories, sizes * np.sqrt(1 - memories**2), np.zeros(len(corners))])
        self._wander_random = rng.integers(1, 1 << 63, 1, np.uint64)
        self._rng = rng
        self.fill(self.white_noise(0), 0, np.ones(1, np.int64), np.ones(1), 0.0, 0.0)  # compiles

    def white_noise(self, count: int) -> Samples:
        return self._rng.standard_normal(count, np.float32)

    def step(self, by_mv: float) -> None:
        self._transients[1] += by_mv * self._transients_pa_per_mv

    def settle(self, pa: float) -> None:
        """Be as if this current had flowed for a long time."""
        poles, gains, _ = self._filter
        self._filter[2] = gains * pa / (1 - poles)
        self._transients[1] = 0

    def fill(
        self, signal: Samples, start: int, ends: np.ndarray, residuals: np.ndarray, pore_pa: float, beside_pa: float
    ) -> None:
        """Turn `white_noise` into current, in place. The pore passes `residuals[i]` of `pore_pa` until `ends[i]`."""
        _fill(
            signal,
            start,
            ends,
            residuals,
            pore_pa,
            beside_pa,
            self._white_pa,
            self._filter,
            self._transients,
            self._wander,
            self._wander_every,
            self._wander_random,
        )


@kernel()
def _fill(
    signal: Samples,
    start: int,
    ends: np.ndarray,
    residuals: np.ndarray,
    pore_pa: float,
    beside_pa: float,
    white_pa: float,
    bessel: np.ndarray,
    transients: np.ndarray,
    wander: np.ndarray,
    wander_every: int,
    random: np.ndarray,
) -> None:
    pole_a, gain_a, state_a = bessel[0, 0], bessel[1, 0], bessel[2, 0]
    pole_b, gain_b, state_b = bessel[0, 1], bessel[1, 1], bessel[2, 1]
    fast_decay, fast_pa = transients[0, 0], transients[1, 0]
    slow_decay, slow_pa = transients[0, 1], transients[1, 1]
    step, done = np.searchsorted(ends, start, side="right"), 0
    while done < len(signal):
        phase = (start + done) % wander_every
        if phase == 0:
            _move(wander, random)
            # Left to decay into denormal numbers, these would slow every sample down.
            fast_pa = fast_pa if abs(fast_pa) > 1e-9 else 0.0
            slow_pa = slow_pa if abs(slow_pa) > 1e-9 else 0.0
        while ends[step] <= start + done:
            step += 1
        steady_pa = (pore_pa * residuals[step] + beside_pa) * (1.0 + wander[2].sum())
        until = min(len(signal), done + wander_every - phase, ends[step] - start)
        for index in range(done, until):
            pa = steady_pa + fast_pa + slow_pa + white_pa * signal[index]
            fast_pa *= fast_decay
            slow_pa *= slow_decay
            state_a = pole_a * state_a + gain_a * pa
            state_b = pole_b * state_b + gain_b * pa
            signal[index] = state_a.real + state_b.real
        done = until
    bessel[2, 0], bessel[2, 1] = state_a, state_b
    transients[1, 0], transients[1, 1] = fast_pa, slow_pa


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
