"""Watching the pore's health: insertion, rupture, a second pore, a turned gain knob, a wrong voltage."""

import math
from collections import deque
from collections.abc import Iterator

from poreloop.engine.detector import Detector, LevelChange
from poreloop.records import Alarm, Note

WATCH_EVERY_S = 0.02

_RUPTURE_S = 0.25  # of rail, beyond what the detector takes to call it lasting
_CLIPPED_S = 0.35  # the same where changes of voltage keep the detector from calling it so
_ABSENT_S = 0.5
_SECOND_PORE_S = 0.15
_ONE_INSERTION_S = 5.0  # with a molecule in one of the two pores, the current gets to its new level in steps
_NOTABLE_CHANGE = 0.2
_VOLTAGE_SLACK_MV = 10.0
_WRONG_VOLTAGE_S = 0.3


class PoreWatch:
    def __init__(self, detector: Detector, rate_hz: float) -> None:
        self._detector = detector
        self._rate_hz = rate_hz
        self._pore = detector.pore
        self._since = self._voltage_right_at = 0
        self.waiting = False  # for a pore to insert
        self._second_pore: LevelChange | None = None
        self._alarm_at = math.inf
        self._clipping: deque[tuple[int, int, bool]] = deque()  # position, clipped samples, and whether biased

    def forget(self) -> None:
        """The bias or the gain has changed by a known hand, so the pore gets time to settle."""
        self._since = self._detector.position

    def look(self, biased: bool) -> Iterator[Alarm | Note]:
        pore, now = self._detector.pore, self._detector.position
        if pore != self._pore:
            self._pore, self._since = pore, now
        lasted_s = (now - self._since) / self._rate_hz
        clipped = self._is_mostly_clipped(now, biased)
        if not biased and not clipped:
            return
        if clipped or (pore == "railed" and lasted_s > _RUPTURE_S):
            self._clipping.clear()
            text = "The current stands at the rail: the membrane may have ruptured. The output is latched at 0 V."
            yield Alarm(now, "rupture", text, disarm=True)
        elif pore == "absent" and lasted_s > _ABSENT_S and not self.waiting:
            self.waiting = True
            yield Alarm(now, "no-pore", "No current flows. Waiting for a pore.")
        elif pore == "open" and self.waiting:
            self.waiting = False
            yield Note(now, f"A pore has inserted: {self._detector.open_pa:.4g} pA.")
        yield from self._tell_of_changes(now)

    def _is_mostly_clipped(self, now: int, biased: bool) -> bool:
        """Whatever the voltage does, and so whatever the detector makes of the signal."""
        looks, clipped = self._clipping, self._detector.clipped_samples
        looks.append((now, clipped, biased))
        while len(looks) > 1 and now - looks[1][0] >= _CLIPPED_S * self._rate_hz:
            looks.popleft()
        then, clipped_then, _ = looks[0]
        mostly = now - then >= _CLIPPED_S * self._rate_hz and clipped - clipped_then > (now - then) / 2
        return mostly and self._detector.pore != "open" and any(was_biased for *_, was_biased in list(looks)[-3:])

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

    def _tell_of_changes(self, now: int) -> Iterator[Alarm | Note]:
        """The pore model says why the open current changed. A second pore must stay a while to be worth an alarm."""
        for change in self._detector.take_changes():
            if change.why == "gain":
                text = f"{_in_words(change)}: was the gain turned? Disarmed until `poreloop ctl gain MV_PER_PA`."
                yield Alarm(now, "gain", text, disarm=True)
            elif change.why == "second-pore":
                if not self._second_pore:
                    self._second_pore, self._alarm_at = change, change.sample + _SECOND_PORE_S * self._rate_hz
            elif change.why == "molecule":
                yield Note(now, f"{_in_words(change)}: a molecule was in the pore when its level was learnt.")
            elif abs(change.after_pa / change.before_pa - 1) > _NOTABLE_CHANGE:
                if change.why == "return":
                    self._second_pore, self._alarm_at = None, math.inf
                what = "it is back at its earlier level" if change.why == "return" else "this is the new baseline"
                yield Note(now, f"{_in_words(change)}: {what}.")
        if self._second_pore and now >= self._alarm_at:
            self._alarm_at = math.inf
            text = f"{_in_words(self._second_pore)}: a second pore may have inserted. Disarmed."
            yield Alarm(now, "second-pore", text, disarm=True)
        if self._second_pore and now > self._second_pore.sample + _ONE_INSERTION_S * self._rate_hz:
            self._second_pore = None


def _in_words(change: LevelChange) -> str:
    return f"The open current went from {change.before_pa:.4g} to {change.after_pa:.4g} pA"
