"""Watching the pore's health: insertion, rupture, a second pore, a turned gain knob, a wrong voltage."""

from collections import deque
from collections.abc import Iterator

from poreloop.engine.detector import Detector
from poreloop.records import Alarm, Note

WATCH_EVERY_S = 0.02

_RUPTURE_S = 0.25  # of rail, beyond what the detector takes to call it lasting
_ABSENT_S = 0.5
_ESTABLISHED_S = 1.0  # of open pore; a shorter level may have been a blockade that the run began in
_CONFIRM_S = 0.1  # of open pore at a new level, for the detector to learn its noise
_VOLTAGE_SLACK_MV = 10.0
_WRONG_VOLTAGE_S = 0.3
_GAIN_STEP = 1.7  # the least step of a gain knob is 2
_LEAST_SECOND_PORE = 1.28  # a second pore doubles the current, but a molecule may be in one of the two
_MOST_SECOND_PORE = 2.3
_LONGEST_FIRST_BLOCKADE_S = 120.0  # a molecule that enters as the voltage is applied passes for the open pore


class PoreWatch:
    def __init__(self, detector: Detector, rate_hz: float) -> None:
        self._detector = detector
        self._rate_hz = rate_hz
        self._pore = detector.pore
        self._since = self._level_since = self._voltage_right_at = 0
        self.waiting = False  # for a pore to insert
        self._levels: deque[tuple[int, float, float]] = deque()  # open samples so far, open current, noise
        self._jumped_at: int | None = None

    def forget(self) -> None:
        """The bias or the gain has changed by a known hand, so the open current will too."""
        self._levels.clear()
        self._jumped_at = None
        self._since = self._level_since = self._detector.position

    def look(self, biased: bool) -> Iterator[Alarm | Note]:
        pore, now = self._detector.pore, self._detector.position
        if pore != self._pore:
            self._pore, self._since = pore, now
        lasted_s = (now - self._since) / self._rate_hz
        if not biased:
            return
        if pore == "railed" and lasted_s > _RUPTURE_S:
            text = "The current stands at the rail: the membrane may have ruptured. The output is latched at 0 V."
            yield Alarm(now, "rupture", text, disarm=True)
        elif pore == "absent" and lasted_s > _ABSENT_S and not self.waiting:
            self.waiting = True
            self.forget()
            yield Alarm(now, "no-pore", "No current flows. Waiting for a pore.")
        elif pore == "open":
            if self.waiting:
                self.waiting = False
                yield Note(now, f"A pore has inserted: {self._detector.open_pa:.4g} pA.")
            yield from self._compare_level(now)

    def compare_voltage(self, bias_mv: float | None, measured_mv: float | None) -> Iterator[Alarm]:
        """A wrong command scale, or the amplifier's own holding knob, takes the voltage past the gate."""
        now = self._detector.position
        if not bias_mv or measured_mv is None or abs(measured_mv - bias_mv) <= _VOLTAGE_SLACK_MV + 0.1 * abs(bias_mv):
            self._voltage_right_at = now
        elif now - self._voltage_right_at > _WRONG_VOLTAGE_S * self._rate_hz:
            text = (
                f"The voltage channel reads {measured_mv:.0f} mV for a bias of {bias_mv:g} mV: check command_mv_per_v "
                "and the amplifier's holding command. The output is latched at 0 V."
            )
            yield Alarm(now, "voltage", text, disarm=True)

    def _compare_level(self, now: int) -> Iterator[Alarm | Note]:
        seen, open_pa, noise_pa = level = (self._detector.open_samples, self._detector.open_pa, self._detector.noise_pa)
        established = _ESTABLISHED_S * self._rate_hz
        then, was_pa, noise_was_pa = self._levels[0] if self._levels else level
        ratio = open_pa / was_pa if was_pa else 1.0
        if 1 / _GAIN_STEP < ratio < _LEAST_SECOND_PORE:
            self._jumped_at = None
            self._levels.append(level)
            while len(self._levels) > 1 and seen - self._levels[1][0] >= established:
                self._levels.popleft()
        elif not ratio > 0 or self._levels[-1][0] - then < established / 2:
            self.forget()
        elif self._jumped_at is None:
            self._jumped_at = seen
        elif seen - self._jumped_at >= _CONFIRM_S * self._rate_hz:
            may_have_been_blocked = now - self._level_since < _LONGEST_FIRST_BLOCKADE_S * self._rate_hz
            self.forget()
            change = f"The open current went from {was_pa:.4g} to {open_pa:.4g} pA"
            # A gain knob scales the noise with the current. More pores add little to the amplifier's own.
            if ratio < 1 or (ratio > _GAIN_STEP and noise_pa > 0.8 * ratio * noise_was_pa):
                text = f"{change}: was the gain turned? Disarmed until `poreloop ctl gain MV_PER_PA`."
                yield Alarm(now, "gain", text, disarm=True)
            elif ratio >= _MOST_SECOND_PORE and may_have_been_blocked:
                yield Note(now, f"{change}: a molecule may have been in the pore when its level was learnt.")
            else:
                yield Alarm(now, "second-pore", f"{change}: a second pore may have inserted. Disarmed.", disarm=True)
