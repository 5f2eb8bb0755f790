"""Blanking the breaks in the trace that a capacitor-feedback headstage makes as it resets."""

import numpy as np

_LOGIC_HIGH_V = 2.0


class ResetBlanker:
    """While DATA NOT VALID is high, and until the filter has settled, the last good sample is repeated."""

    def __init__(self, volts: np.polynomial.Polynomial, settling_samples: int) -> None:
        self._high = (_LOGIC_HIGH_V - volts.coef[0]) / volts.coef[1]
        self._settling = settling_samples
        self._left = 0  # samples still to blank from the last block's reset
        self._last_good = 0

    def blank(self, current: np.ndarray, not_valid: np.ndarray) -> list[tuple[int, int]]:
        """Change `current` in place, and return the start and length of each stretch that was changed."""
        stretches = [[0, self._left]] if self._left else []
        for index in np.flatnonzero(not_valid > self._high).tolist():
            if stretches and index <= stretches[-1][1]:
                stretches[-1][1] = index + 1 + self._settling
            else:
                stretches.append([index, index + 1 + self._settling])
        for start, stop in stretches:
            current[start:stop] = current[start - 1] if start else self._last_good
        self._left = max(0, stretches[-1][1] - len(current)) if stretches else 0
        self._last_good = current[-1]
        return [(start, min(stop, len(current)) - start) for start, stop in stretches]
