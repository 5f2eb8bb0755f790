"""The Gaussian low-pass filter, which neither delays a step nor rings after it."""

import math

import numpy as np

_WIDTH = math.sqrt(math.log(2)) / (2 * math.pi)  # the kernel's standard deviation in seconds, times the cutoff


def gaussian_reach(rate_hz: float, cutoff_hz: float) -> int:
    """How many samples on each side have a say in a filtered one."""
    return math.ceil(4 * _WIDTH * rate_hz / cutoff_hz)


def gaussian_low_pass(pa: np.ndarray, rate_hz: float, cutoff_hz: float) -> np.ndarray:
    """Filter, 3 dB down at the cutoff, in a time that does not depend on it. The signal is mirrored at its ends."""
    if not len(pa):
        return pa
    reach = gaussian_reach(rate_hz, cutoff_hz)
    unit = 1 << max((len(pa) + 2 * reach).bit_length() - 4, 0)
    size = -(-(len(pa) + 2 * reach) // unit) * unit  # has small factors only
    padded = np.pad(pa, (reach, size - len(pa) - reach), "symmetric")
    response = np.exp(-0.5 * math.log(2) * (np.fft.rfftfreq(size, cutoff_hz / rate_hz).astype(pa.dtype)) ** 2)
    return np.fft.irfft(np.fft.rfft(padded) * response, size)[reach : reach + len(pa)]
