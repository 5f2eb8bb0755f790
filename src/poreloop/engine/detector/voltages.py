"""What has been seen at each voltage, and what that lets one expect at another."""

import math
from collections import Counter
from typing import NamedTuple

from poreloop.engine.detector.levels import Level
from poreloop.engine.detector.open_level import FRESH_MEASUREMENTS
from poreloop.engine.detector.tuning import T

_MOST_VOLTAGES = 1000


class Expected(NamedTuple):
    level: Level
    doubt: float  # the share by which it may be too high; 0 if it has been seen at this voltage


class Voltages:
    def __init__(self) -> None:
        self.mv: float | None = None  # the present one; None if it is not told, or on a ramp
        self.since = 0
        self.zero_pa = 0.0  # the current at 0 mV
        self.has_offset = False  # whether the last quiet current stood out of its noise
        self._levels: dict[tuple[float | None, float], Level] = {}  # by voltage and polarity, the latest last
        self._quiet: dict[float | None, Level] = {}  # what was seen where no pore current flowed
        self._held: Counter[float | None] = Counter()  # samples at each voltage, up to `since`

    def set(self, mv: float | None, now: int) -> None:
        self._held[self.mv] += now - self.since
        self.mv, self.since = mv, now
        if len(self._held) > _MOST_VOLTAGES:
            self._levels, self._quiet, self._held = dict(list(self._levels.items())[-2:]), {}, Counter()

    def held(self, now: int) -> int:
        """For how many samples the present voltage has been held, in all."""
        return self._held[self.mv] + now - self.since

    def keep(self, level: Level) -> None:
        self._levels.pop((self.mv, level.polarity), None)
        self._levels[self.mv, level.polarity] = level
        self._quiet.pop(self.mv, None)

    def scale(self, factor: float) -> None:
        """The gain has changed."""
        self._levels = {key: level.scaled(factor) for key, level in self._levels.items()}

    def share_change(self, before_pa: float, ratio: float) -> None:
        """The pore has changed, and so at each other voltage that had about the same conductance."""
        for (mv, polarity), seen in self._levels.items():
            share = seen.pa * abs(self.mv / mv) / before_pa if mv and self.mv else 1.0
            if 1 - T.guess_doubt < share < 1 / (1 - T.guess_doubt):
                self._levels[mv, polarity] = seen._replace(pa=seen.pa * ratio)

    def expected(self, polarity: float, mv: float | None) -> Expected | None:
        """The level seen at a voltage, or else Ohm's law from the nearest voltage of that sign."""
        if level := self._levels.get((mv, polarity)):
            return Expected(level, 0.0)
        ratios = {
            mv / seen_mv: level
            for (seen_mv, sign), level in self._levels.items()
            if mv and seen_mv and mv * seen_mv > 0 and sign == polarity
        }
        if not ratios:
            return None
        ratio = min(ratios, key=lambda ratio: abs(math.log(ratio)))
        zero_pa = polarity * self.zero_pa
        seen = ratios[ratio]
        level = seen._replace(  # part of the noise grows with the current
            pa=zero_pa + (seen.pa - zero_pa) * ratio,
            variances=seen.variances * min(max(ratio, 1.0), T.louder_level) ** 2,
            measurements=min(seen.measurements, FRESH_MEASUREMENTS),
        )
        return Expected(level, min(T.known_doubt / 2 + abs(math.log(ratio)), T.guess_doubt))

    def expected_either(self, mv: float | None) -> Expected | None:
        """The same for the polarity that the current has at that voltage, which in some files is the opposite one."""
        found = filter(None, (self.expected(1.0, mv), self.expected(-1.0, mv)))
        return max(found, key=lambda one: (-one.doubt, one.level.pa), default=None)

    @property
    def last_conductance_ns(self) -> float:
        seen = [abs((sign * level.pa - self.zero_pa) / mv) for (mv, sign), level in self._levels.items() if mv]
        return seen[-1] if seen else math.nan

    def is_as_usual(self, size_pa: float) -> bool:
        """Whether this current gives the conductance that was seen at the voltage that was held longest."""
        seen = [(self._held[mv], level.pa / abs(mv)) for (mv, _), level in self._levels.items() if mv]
        usual_pa = max(seen, default=(0, 0.0))[1] * abs(self.mv or 0.0)
        return abs(size_pa - usual_pa) < T.guess_doubt * usual_pa

    # No current.

    def least_pore_pa(self, level: Level) -> float:
        # A file may say 0 mV of a bias that came from the amplifier's knob, so the current has the last word.
        return (T.knob_bias_sd if self.mv == 0 else T.least_pore_sd) * level.noise_pa

    @property
    def is_undriven(self) -> bool:
        """Whether a lack of current is the voltage's doing: it is zero, or a pore has been seen at a higher one."""
        return self.mv == 0 or self.expected_either(self.mv) is not None

    @property
    def quiet(self) -> Level | None:
        """What was seen at this voltage, if it was no pore's current."""
        return self._quiet.get(self.mv)

    def keep_quiet(self, level: Level, mean_pa: float) -> None:
        self._quiet[self.mv], self.has_offset = level, level.pa > level.noise_pa / 2
        if self.mv == 0:
            self.zero_pa = mean_pa
