"""The four-pole Bessel low-pass filter of a patch-clamp amplifier. Times are in units of its delay."""

import numpy as np

CORNER = 2.1139176749  # the angular frequency at which it is 3 dB down
_POLYNOMIAL = np.array([1.0, 10.0, 45.0, 105.0, 105.0])

# Its response to a step is 1 plus the real part of the sum of WEIGHTS × exp(POLES × time). Conjugates are left out.
POLES = np.array([pole for pole in np.roots(_POLYNOMIAL) if pole.imag > 0])
WEIGHTS = 2 * _POLYNOMIAL[-1] / (POLES * np.polyval(np.polyder(_POLYNOMIAL), POLES))


def step_response(times: np.ndarray) -> np.ndarray:
    return 1 + (np.exp(np.outer(times, POLES)) @ WEIGHTS).real
